"""The Sequence of Ultrasound Regions (DICOM PS3.3, C.8.5.5): where tissue is, and its spacing."""

from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from ._source import Mask, positive_pair

_CORNERS = tuple(f"RegionLocation{name}" for name in ("MinY0", "MinX0", "MaxY1", "MaxX1"))
_FORMAT_2D = 1
_FORMATS_OVER_TIME = (2, 3, 4)  # M-mode, spectral Doppler and waveform.
_TYPES_WITH_TISSUE = (0, 1, 2)  # Not stated, tissue, and colour flow over tissue.
_CENTIMETRES = 3


class Regions(NamedTuple):
    tissue: Mask | None = None
    spacing: tuple[float, float] | None = None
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
    for region in pictures:
        tissue[_box(region)] = True
    for region in traces:
        # A trace may be drawn over the picture, but a small picture also over a spectrum.
        if 2 * np.count_nonzero(tissue[_box(region)]) < np.count_nonzero(tissue):
            tissue[_box(region)] = False
    spacings = {_spacing(region) for region in pictures} - {None}
    return Regions(tissue, spacings.pop() if len(spacings) == 1 else None)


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


def _spacing(region: Dataset) -> tuple[float, float] | None:
    if any(region.get(f"PhysicalUnits{axis}Direction") != _CENTIMETRES for axis in "YX"):
        return None
    return positive_pair(*(10 * abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "YX"))
