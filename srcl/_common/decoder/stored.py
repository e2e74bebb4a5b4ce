"""What every decoder returns, and how it refuses a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[Any]

MAX_PLANES = 100_000


class UnreadableError(ValueError):
    """A file that cannot be read right. The message is a sentence that gives the cause."""


@dataclass(frozen=True, kw_only=True)
class StoredImage:
    """What a file's header says of its 2-D planes, and the way to decode them.

    Planes come out upright, as grey or RGB, with alpha last if there is any.
    """

    shape: tuple[int, ...]  # Of a plane: rows, columns and, if there are several, channels.
    dtype: np.dtype[Any]
    read: Callable[[Sequence[int]], Iterator[Plane]]  # Takes rising indices.
    n_planes: int = 1
    stored_range: tuple[float, float] | None = None  # Where it is narrower than the dtype's.
    inverted: bool = False  # The lowest value shows as white.
    warnings: tuple[str, ...] = ()

    @property
    def channels(self) -> int:
        return self.shape[2] if len(self.shape) == 3 else 1

    @property
    def value_range(self) -> tuple[float, float]:
        if self.stored_range is not None:
            return self.stored_range
        if self.dtype.kind in "ui":
            return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        return -np.inf, np.inf

    def invert(self, plane: Plane) -> Plane:
        """Swap black and white. Values that have no fixed range change sign."""
        result = np.array(plane)
        shades = result[..., 0] if result.ndim == 3 and self.channels == 2 else result
        if self.dtype.kind == "b":
            shades[...] = shades == 0
        else:
            shades[...] = (0 if self.value_range[1] == np.inf else sum(self.value_range)) - shades
        return result


def check_size(rows: int, columns: int, max_pixels: int, n_planes: int = 1) -> None:
    """Refuse an empty image, or one past the limits, before any pixel is read."""
    if min(rows, columns, n_planes) < 1:
        raise UnreadableError("The image is empty.")
    if int(rows) * int(columns) > max_pixels:
        raise UnreadableError(
            f"A frame has {rows} x {columns} pixels, past the limit of {max_pixels:,} pixels."
        )
    if n_planes > MAX_PLANES:
        raise UnreadableError(f"The file has {n_planes:,} frames; the limit is {MAX_PLANES:,}.")


def cut_short(found: int, expected: int | None, unit: str = "frames") -> UnreadableError:
    """Return the error for a file that ends before its header says that it should."""
    if expected is None or expected <= found:
        return UnreadableError(f"The file is cut short after {found:,} {unit}.")
    return UnreadableError(f"The file is cut short: it holds {found:,} of its {expected:,} {unit}.")


@contextmanager
def decoding() -> Iterator[None]:
    """Give one type to the errors of every kind that libraries raise on bytes they cannot read."""
    try:
        yield
    except (UnreadableError, ImportError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UnreadableError(f"The file cannot be decoded: {cause}") from error


def looks_grey(shades: Plane, is_neutral: Plane) -> bool:
    """Tell whether neutral pixels make a picture: many of them, in more shades than a panel has."""
    return bool(is_neutral.mean() > 1 / 3 and len(np.unique(shades[is_neutral])) > 16)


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
    return np.ascontiguousarray(plane)
