"""Reads a DICOM file: a still, a loop, or the volumes of an enhanced image."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DT

from srcl._common.decoder.dicom import cartesian_value, open_dicom
from srcl._common.decoder.stored import UnreadableError
from srcl._common.dicom import is_dicom

from .._geometry import Geometry, duration, length, numbers, positive
from .._stored import MAX_PLANE_PIXELS, Plane, StoredScan
from .dicom_derived import DicomOriginal, write
from .dicom_regions import Regions, physical_deltas, read_regions
from .dicom_slices import SliceOrder, order_slices
from .scaling import Scaling, widest

__all__ = ["read", "write"]

_TISSUE_TYPES = (None, "TISSUE_INTENSITY")


def read(path: Path) -> StoredScan:
    if not is_dicom(path):
        raise UnreadableError("The file is not DICOM, or is cut short in its header.")
    image = open_dicom(path, MAX_PLANE_PIXELS)
    groups, regions = _FunctionalGroups(image.header, image.n_planes), read_regions(image.header)
    frames = range(image.n_planes)
    tissue = [
        i for i in frames if groups.get(i, "ImageDataTypeSequence", "DataType") in _TISSUE_TYPES
    ]
    shown, depth, slices = _arrange(groups, tissue or list(frames))
    scalings = [groups.scaling(i) if image.channels == 1 else Scaling() for i in shown]
    original = DicomOriginal(image, shown, scalings)
    dtype = np.result_type(*{scaling.dtype_for(original.dtype) for scaling in scalings})
    ranges = [each.range_for(original.dtype, image.stored_range) for each in set(scalings)]

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        for index, plane in zip(indices, original.read([shown[i] for i in indices]), strict=False):
            yield scalings[index].applied(plane).astype(dtype, copy=False)

    warnings = [*image.warnings, *regions.warnings]
    if len(shown) < image.n_planes:
        warnings.append(
            f"{image.n_planes - len(shown):,} of the {image.n_planes:,} frames hold flow or other "
            "measurements. DICOM output keeps them as they are, and other formats leave them out."
        )
    geometry = slices.applied_to(_spacing(groups, shown[0], regions))
    return StoredScan.of(
        image,
        dtype=dtype,
        read=planes,
        n_planes=len(shown),
        depth=depth,
        stored_range=widest(ranges),
        geometry=_timed(geometry, groups, shown[::depth]),
        region=regions.tissue if tissue else np.zeros(image.shape[:2], bool),
        warnings=tuple(warnings),
        header=original,
    )


class _FunctionalGroups:
    """What an enhanced image says of each frame or of all, and a plain one at its top level."""

    def __init__(self, header: Dataset, n_frames: int) -> None:
        self.header = header
        self._shared = list(header.get("SharedFunctionalGroupsSequence") or [])
        own = header.get("PerFrameFunctionalGroupsSequence") or []
        self._own = own if len(own) == n_frames else None

    def get(self, frame: int, sequence: str, keyword: str) -> Any:
        for group in [self._own[frame], *self._shared] if self._own else self._shared:
            for item in group.get(sequence) or []:
                if keyword in item:
                    return item[keyword].value
        return self.header.get(keyword)

    def time_offset(self, frame: int) -> Any:
        return self.get(frame, "TemporalPositionSequence", "TemporalPositionTimeOffset")

    def scaling(self, frame: int) -> Scaling:
        slope, intercept = (
            self.get(frame, "PixelValueTransformationSequence", f"Rescale{name}")
            for name in ("Slope", "Intercept")
        )
        return Scaling(float(slope or 1), float(intercept or 0))


def _arrange(groups: _FunctionalGroups, frames: list[int]) -> tuple[list[int], int, SliceOrder]:
    """Return the frames by time and then by position, the slices in a volume, and their geometry.

    Frames that do not form equal, even stacks are a loop, in the order of the file.
    """
    header = groups.header
    if (depth := int(cartesian_value(header, 0x01, "<I") or 0)) and len(frames) % depth == 0:
        centimetres = positive(cartesian_value(header, 0x03, "<d"))
        return frames, depth, SliceOrder([], centimetres and 10 * centimetres)
    by_time: dict[float, list[int]] = {}
    for frame in frames:
        index = groups.get(frame, "FrameContentSequence", "TemporalPositionIndex")
        by_time.setdefault(float(index or groups.time_offset(frame) or 0), []).append(frame)
    volumes = [by_time[time] for time in sorted(by_time)]
    stacks = [stack for volume in volumes if (stack := _order_by_position(groups, volume))]
    if len(stacks) == len(volumes) and len({len(volume) for volume in volumes}) == 1:
        pairs = zip(volumes, stacks, strict=True)
        ordered = [volume[at] for volume, stack in pairs for at in stack.order]
        return ordered, len(volumes[0]), stacks[0]
    first = _order_by_position(groups, frames[:1]) or SliceOrder([])
    is_timed = len(volumes) > 1 or _timed(Geometry(), groups, frames).t.unit
    is_spaced = positive(header.get("SpacingBetweenSlices")) and not is_timed
    is_3d = header.get("DimensionOrganizationType") == "3D" or is_spaced
    has_positions = first.order and "PerFrameFunctionalGroupsSequence" in header
    return frames, len(frames) if is_3d and not has_positions else 1, first


def _order_by_position(groups: _FunctionalGroups, frames: list[int]) -> SliceOrder | None:
    """Return None unless the frames have positions, and these form an even stack."""

    def vectors(sequence: str, keyword: str, count: int) -> list[Any]:
        return [numbers(groups.get(frame, sequence, keyword), count) for frame in frames]

    with suppress(UnreadableError):
        for space, suffix in (("Patient", ""), ("Volume", "Volume")):
            positions = vectors(f"PlanePosition{suffix}Sequence", f"ImagePosition{space}", 3)
            if all(position is not None for position in positions):
                sides = vectors(f"PlaneOrientation{suffix}Sequence", f"ImageOrientation{space}", 6)
                stack = order_slices(positions, sides)
                return stack if space == "Patient" else stack._replace(place=None)
        locations = numbers(groups.header.get("SliceLocationVector"), len(frames))
        if locations is not None:
            return order_slices([np.array([0, 0, z]) for z in locations], [])
    return None


def _spacing(groups: _FunctionalGroups, frame: int, regions: Regions) -> Geometry:
    """Take a pixel's size from the first tag that has it, or else its shape."""
    z = length(groups.get(frame, "PixelMeasuresSequence", "SpacingBetweenSlices"))
    if found := regions.spacing or physical_deltas(groups.header):
        return Geometry(y=found[0], x=found[1], z=z)
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        sides = numbers(groups.get(frame, "PixelMeasuresSequence", keyword), 2)
        if sides is not None and sides.min() > 0:
            return Geometry(y=length(sides[0]), x=length(sides[1]), z=z)
    sides = numbers(groups.header.get("PixelAspectRatio"), 2)
    aspect = sides[0] / sides[1] if sides is not None and sides.min() > 0 else None
    return Geometry(y=length(aspect, None), z=z)


def _timed(geometry: Geometry, groups: _FunctionalGroups, frames: list[int]) -> Geometry:
    """Add the start of each of `frames` where the file has them, and else the frame time."""
    header = groups.header
    increments = numbers(header.get("FrameTimeVector"), len(frames))
    for starts in (
        [groups.time_offset(frame) for frame in frames],
        [] if increments is None else np.cumsum(increments) / 1000,
        _clock_times(groups, frames),
    ):
        if (timed := geometry.timed(starts)).times:
            return timed
    rate = positive(header.get("CineRate")) or positive(header.get("RecommendedDisplayFrameRate"))
    milliseconds = positive(header.get("FrameTime")) or (rate and 1000 / rate)
    return replace(geometry, t=duration(milliseconds, "ms"))


def _clock_times(groups: _FunctionalGroups, frames: list[int]) -> list[float]:
    stamps = [groups.get(i, "FrameContentSequence", "FrameReferenceDateTime") for i in frames]
    try:
        return [(DT(stamp) - DT(stamps[0])).total_seconds() for stamp in stamps]
    except (TypeError, ValueError):
        return []
