"""The Sequence of Ultrasound Regions (DICOM PS3.3, C.8.5.5): where tissue is, and its spacing."""

from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from .._geometry import Axis, length
from .._stored import Mask

_CORNERS = tuple(f"RegionLocation{name}" for name in ("MinY0", "MinX0", "MaxY1", "MaxX1"))
_FORMAT_2D = 1
_WAVEFORM = 4
_FORMATS_OVER_TIME = (2, 3, _WAVEFORM)  # M-mode, spectral Doppler and waveform.
_TYPES_WITH_TISSUE = (0, 1, 2)  # Not stated, tissue, and colour flow over tissue.
_CENTIMETRES = 3


class Regions(NamedTuple):
    tissue: Mask | None = None
    spacing: tuple[Axis, Axis] | None = None  # Down, and across.
    warnings: tuple[str, ...] = ()


def read_regions(dataset: Dataset) -> Regions:
    """Return what the regions say, or nothing where they are absent or do not fit the frame."""
    regions = [
        region
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if all(region.get(corner) is not None for corner in _CORNERS)
    ]
    pictures = [region for region in regions if _shows_tissue(region)]
    traces = [r for r in regions if r.get("RegionSpatialFormat") in _FORMATS_OVER_TIME]
    if not pictures and not traces:
        return Regions()
    shape = (dataset.Rows, dataset.Columns)
    if not all(_fits(region, shape) for region in pictures):
        message = (
            f"An ultrasound region overruns the frame of {shape[0]} x {shape[1]} pixels, so the "
            "picture was scaled or cropped. The regions and their spacing are not used."
        )
        return Regions(warnings=(message,))
    tissue = np.zeros(shape, bool)
    for picture in pictures:
        visible = np.zeros(shape, bool)
        visible[_box(picture)] = True
        for trace in traces:
            if _covers(trace, picture, shape):
                visible[_box(trace)] = False
        tissue |= visible
    spacings = {_spacing(region) for region in pictures} - {None}
    return Regions(tissue, spacings.pop() if len(spacings) == 1 else None)


def _covers(trace: Dataset, picture: Dataset, shape: tuple[int, int]) -> bool:
    """Tell whether the pixels that a trace's region shares with a picture's show the trace."""
    if _is_low_priority(trace) != _is_low_priority(picture):
        return _is_low_priority(picture)
    in_trace, in_picture = np.zeros((2, *shape), bool)
    in_trace[_box(trace)] = in_picture[_box(picture)] = True
    shared = np.count_nonzero(in_trace & in_picture)
    if trace.RegionSpatialFormat == _WAVEFORM:  # A thin line, whose region may span the screen.
        return bool(2 * shared < in_picture.sum())
    is_inset = shared == in_picture.sum() < in_trace.sum()  # A small picture on a spectrum.
    return not is_inset


def _is_low_priority(region: Dataset) -> bool:
    return bool((region.get("RegionFlags") or 0) & 1)


def _shows_tissue(region: Dataset) -> bool:
    is_2d = region.get("RegionSpatialFormat") == _FORMAT_2D
    return is_2d and region.get("RegionDataType", 0) in _TYPES_WITH_TISSUE


def _fits(region: Dataset, shape: tuple[int, int]) -> bool:
    top, left, bottom, right = (region.get(corner) for corner in _CORNERS)
    # The far corner is inclusive, but scanners often give the one past it.
    return 0 <= top <= bottom <= shape[0] and 0 <= left <= right <= shape[1]


def _box(region: Dataset) -> tuple[slice, slice]:
    top, left, bottom, right = (region.get(corner) for corner in _CORNERS)
    return slice(top, bottom + 1), slice(left, right + 1)


def _spacing(region: Dataset) -> tuple[Axis, Axis] | None:
    if any(region.get(f"PhysicalUnits{axis}Direction") != _CENTIMETRES for axis in "YX"):
        return None
    return physical_deltas(region)


def physical_deltas(dataset: Dataset) -> tuple[Axis, Axis] | None:
    """Return a pixel's height and width, which ultrasound gives in centimetres."""
    y, x = (length(abs(dataset.get(f"PhysicalDelta{axis}") or 0), "cm") for axis in "YX")
    return (y, x) if y.unit and x.unit else None
