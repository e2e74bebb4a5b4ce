"""Turn what users pass as images and eye sides into checked arrays, and resample them."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from srcl import _core
from srcl._common.photographs import read_photograph

Picture = ArrayLike | str | os.PathLike[str]
Pixels = NDArray[np.float32]
Box = tuple[float, float, float, float]  # top, left, bottom, right; pixel i spans i to i + 1

MIN_SIDE = 8
_EYES = {
    **dict.fromkeys(("od", "r", "re", "right", "righteye"), "right"),
    **dict.fromkeys(("os", "l", "le", "left", "lefteye"), "left"),
    # How None and the missing values of NumPy, pandas and tables are written.
    **dict.fromkeys(("", "none", "nan", "na")),
}


def is_path(picture: object) -> bool:
    return isinstance(picture, str | os.PathLike)


def one_per_image(values: Iterable[Any] | None, name: str, count: int) -> list[Any]:
    if values is None:
        return [None] * count
    if is_path(values):
        raise TypeError(f"{name} must be a list with one entry for each image, not {values!r}.")
    values = list(values)
    if len(values) != count:
        raise ValueError(f"There are {count} images but {len(values)} {name}.")
    return values


def as_image(picture: Any) -> NDArray[Any]:
    """Return (rows, columns, 3) as uint8, uint16, or floats from 0 to 1."""
    image = read_photograph(picture) if is_path(picture) else np.asarray(picture)
    if image.dtype.kind not in "buif":
        raise ValueError(f"an image holds real numbers, but this has dtype {image.dtype}")
    if image.ndim not in (2, 3) or (image.ndim == 3 and image.shape[2] not in (1, 3, 4)):
        raise ValueError(
            f"an image has shape (rows, columns) or (rows, columns, 3), not {image.shape}"
        )
    if min(image.shape[:2]) < MIN_SIDE:
        raise ValueError(
            f"an image needs {MIN_SIDE} pixels on each side, but this has shape {image.shape}; "
            "if that is one row of a single image, put the image in a list"
        )
    image = np.atleast_3d(image)[..., :3]
    if image.dtype.kind != "u" or image.dtype.itemsize > 2:
        image = _to_unit_range(image)
    image = np.require(image, image.dtype.newbyteorder("="), "A")
    return np.broadcast_to(image, (*image.shape[:2], 3))


def _to_unit_range(image: NDArray[Any]) -> Pixels:
    low, high = float(image.min()), float(image.max())
    if not np.isfinite(low + high):
        raise ValueError("the image holds NaN or infinity")
    # Interpolation overshoots a little, so the limits are loose.
    white = 1 if high <= 1.5 and image.dtype.kind in "bf" else 255
    if low < -0.25 * white or high > 1.5 * white:
        raise ValueError(
            f"its {image.dtype} values run from {low:g} to {high:g}, so black and white are "
            "unknown; pass uint8, uint16, or values from 0 to 1"
        )
    return np.clip(image.astype(np.float32) / white, 0, 1)


def mask_box(mask: NDArray[np.bool_], shape: tuple[int, ...]) -> Box:
    """Return the bounds, in the pixels of an image of `shape`, of the mask's largest piece."""
    window = mask_window(mask)
    rows, columns = mask_window(largest_piece(mask[window]))
    top, left = window[0].start, window[1].start
    down, across = shape[0] / mask.shape[0], shape[1] / mask.shape[1]
    return (
        (top + rows.start) * down,
        (left + columns.start) * across,
        (top + rows.stop) * down,
        (left + columns.stop) * across,
    )


def largest_piece(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Pixels that meet at a corner are joined."""
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    return mask if count < 2 else np.asarray(pieces == np.bincount(pieces[mask]).argmax())


def mask_window(mask: NDArray[np.bool_], margin: int = 0) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(mask.any(axis))[[0, -1]].tolist() for axis in (1, 0))
    return (
        slice(max(rows[0] - margin, 0), rows[1] + 1 + margin),
        slice(max(columns[0] - margin, 0), columns[1] + 1 + margin),
    )


def as_eye(eye: Any) -> str | None:
    """Return "left", "right", or None for a side that is not known."""
    name = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(eye)).lower()))
    if name not in _EYES:
        raise ValueError(f"the eye must be OD, OS, R, L, RE, LE, right or left, not {eye!r}")
    return _EYES[name]


def whole_box(image: NDArray[Any]) -> Box:
    return (0, 0, image.shape[0], image.shape[1])


def square_round(row: float, column: float, reach: float) -> Box:
    return (row - reach, column - reach, row + reach, column + reach)


def scale_box(box: Box, factor: float) -> Box:
    top, left, bottom, right = box
    down, across = (bottom - top) * (factor - 1) / 2, (right - left) * (factor - 1) / 2
    return (top - down, left - across, bottom + down, right + across)


def magnify_box(box: Box, factor: float) -> Box:
    """Return the box in a copy of its image that is `factor` times as large."""
    top, left, bottom, right = (float(edge) * factor for edge in box)
    return top, left, bottom, right


def fit_within(box: Box, longest: int) -> tuple[int, int]:
    """Return the shape that has the box's proportions and a longer side of `longest`."""
    height, width = box[2] - box[0], box[3] - box[1]
    scale = longest / max(height, width)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def resample(image: NDArray[Any], box: Box, shape: tuple[int, int]) -> Pixels:
    """Return the box of an `as_image` result at `shape`, from 0 to 1; the border is repeated."""
    planes = np.empty((3, *shape), np.float32)
    _core.resample(image, box, _white(image), planes)
    return planes.transpose(1, 2, 0)


def sample_pixels(image: NDArray[Any], box: Box, shape: tuple[int, int], side: int = 1) -> Pixels:
    """Like `resample`, but average only `side` by `side` pixels, so the size costs nothing."""
    rows, columns = _nearest(image.shape, image.shape, box, (side * shape[0], side * shape[1]))
    planes = np.empty((3, *shape), np.float32)
    _core.sample_pixels(image, rows, columns, _white(image), planes)
    return planes.transpose(1, 2, 0)


def _white(image: NDArray[Any]) -> int:
    return 1 if image.dtype.kind == "f" else (1 << 8 * image.itemsize) - 1


def resample_mask(
    mask: NDArray[np.bool_], image_shape: tuple[int, ...], box: Box, shape: tuple[int, int]
) -> NDArray[np.bool_]:
    """Return the mask under each pixel of ``resample(image, box, shape)``."""
    rows, columns = _nearest(mask.shape, image_shape, box, shape)
    return mask[rows].take(columns, axis=1)


def pixel_centres(box: Box, shape: tuple[int, int], axis: int) -> NDArray[np.float64]:
    """Return where the rows or columns of ``resample(image, box, shape)`` lie in the image."""
    return box[axis] + np.arange(0.5, shape[axis]) / shape[axis] * (box[axis + 2] - box[axis])


def _nearest(
    source_shape: tuple[int, ...], image_shape: tuple[int, ...], box: Box, shape: tuple[int, int]
) -> Iterator[NDArray[np.intp]]:
    for axis in (0, 1):
        scaled = pixel_centres(box, shape, axis) * source_shape[axis] / image_shape[axis]
        yield np.minimum(np.maximum(scaled.astype(np.intp), 0), source_shape[axis] - 1)
