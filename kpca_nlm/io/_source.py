"""What every format's reader returns, and the limits that they share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_PLANE_PIXELS = 8192 * 8192
MAX_VOLUME_VOXELS = 512**3
MAX_PLANES = 100_000

Plane = NDArray[Any]
Mask = NDArray[np.bool_]


class ScanError(ValueError):
    """A reader's own refusal, whose message needs no more words."""


@dataclass(frozen=True)
class Source:
    """A file's header, and the way to its 2-D planes: the frames of a loop or a volume's slices."""

    shape: tuple[int, ...]  # Of a plane: rows, columns and, if there are several, channels.
    dtype: np.dtype[Any]
    read: Callable[[Sequence[int]], Iterator[Plane]]  # Takes rising indices.
    n_planes: int = 1
    depth: int = 1  # Planes in one volume; 1 for pictures and loops.
    pixel_spacing: tuple[float, float] | None = None  # Millimetres between rows, and columns.
    slice_spacing: float | None = None
    frame_times: tuple[float, ...] | None = None  # Seconds from the first frame.
    frame_time: float | None = None  # The mean length of a frame.
    stored_range: tuple[int, int] | None = None  # Where it is narrower than the dtype's.
    inverted: bool = False  # The lowest value shows as white.
    regions: Mask | None = None  # Where the header says that 2-D tissue is.
    warnings: tuple[str, ...] = ()
    header: Any = None  # The format's own, for its writer.

    def __post_init__(self) -> None:
        check_limits(self.shape, self.n_planes, self.depth)
        if self.dtype.kind not in "buif":
            raise ScanError(f"The pixels must be real numbers, not {self.dtype}.")
        if self.channels > 4:
            raise ScanError(f"A pixel has {self.channels} channels; at most 4 can be read.")

    @property
    def channels(self) -> int:
        return self.shape[2] if len(self.shape) == 3 else 1

    @property
    def n_frames(self) -> int:
        return self.n_planes // self.depth

    @property
    def value_range(self) -> tuple[float, float]:
        if self.stored_range is not None:
            return self.stored_range
        if self.dtype.kind in "ui":
            return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        return -np.inf, np.inf

    def invert(self, values: Plane) -> Plane:
        """Swap black and white."""
        if self.dtype.kind == "f":
            return -values
        low, high = self.value_range
        return (low + high - values.astype(np.float64)).astype(values.dtype)


def check_limits(shape: Sequence[int], n_planes: int = 1, depth: int = 1) -> None:
    """Refuse an empty image, or one past the limits, before any pixel is read."""
    rows, columns = int(shape[0]), int(shape[1])
    if min(*shape, n_planes) < 1:
        raise ScanError("The image is empty.")
    if rows * columns > MAX_PLANE_PIXELS:
        raise ScanError(
            f"A frame has {rows} x {columns} pixels; the limit is {MAX_PLANE_PIXELS:,} in all."
        )
    if n_planes > MAX_PLANES:
        raise ScanError(f"The file has {n_planes:,} frames; the limit is {MAX_PLANES:,}.")
    if rows * columns * depth > MAX_VOLUME_VOXELS:
        raise ScanError(
            f"The volume has {depth} x {rows} x {columns} voxels; "
            f"the limit is {MAX_VOLUME_VOXELS:,} in all."
        )


def positive(value: Any) -> float | None:
    """Return a header's length or time, or None where it is absent or means nothing."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if 0 < number < np.inf else None


def positive_pair(first: Any, second: Any) -> tuple[float, float] | None:
    """Return two lengths, or None unless both mean something."""
    first, second = positive(first), positive(second)
    return (first, second) if first and second else None


def swaps_axes(orientation: int) -> bool:
    """Tell whether an EXIF or TIFF orientation stores rows as columns."""
    return orientation in (5, 6, 7, 8)


def upright(plane: Plane, orientation: int) -> Plane:
    """Undo an EXIF or TIFF orientation."""
    if swaps_axes(orientation):
        plane = plane.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        plane = plane[:, ::-1]
    if orientation in (3, 4, 7, 8):
        plane = plane[::-1]
    return plane


def require_dtype(source: Source, format_name: str, *dtypes: str) -> None:
    """Refuse a format that would lose the source's bit depth."""
    if source.dtype.name not in dtypes:
        raise ValueError(
            f"{format_name} cannot hold {source.dtype.name} pixels. Write TIFF or NPY instead."
        )
