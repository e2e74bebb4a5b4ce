"""Finding the parts of a picture that are drawn and not scanned: the surround, banners, rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SQUARE = 11
_LINE = 32
_NEARBY = 12
REACH = _LINE + _NEARBY


def find_tissue(pixels: NDArray[Any], mask: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
    """Return the pixels of (z, y, x) slices that lie in the mask and are not flat.

    Speckle never gives a square or a long line of one value. Pixels of that value near one are
    flat too, which covers the tips of a surround and the gaps in its text. Each slice is
    judged alone, and each pixel from those within `REACH`.
    """
    same_below = pixels[:, 1:] == pixels[:, :-1]
    same_beside = pixels[:, :, 1:] == pixels[:, :, :-1]
    if mask is not None:
        same_below &= mask[:, 1:] & mask[:, :-1]
        same_beside &= mask[:, :, 1:] & mask[:, :, :-1]
    across = _fold(same_beside, 2, _SQUARE - 1)
    down = _fold(same_below, 1, _SQUARE - 1)
    if not (across.any() or down.any()):
        return np.ones(pixels.shape, bool) if mask is None else mask
    flat = np.zeros(pixels.shape, bool)
    for corners, height, width in (
        (_fold(across, 1, _SQUARE) & down[:, :, : across.shape[2]], _SQUARE, _SQUARE),
        (_fold(across, 2, _LINE - _SQUARE + 1), 1, _LINE),
        (_fold(down, 1, _LINE - _SQUARE + 1), _LINE, 1),
    ):
        if corners.any():
            flat |= _spread(corners, height - 1, width - 1, False, np.logical_or)
    if flat.any():
        flat |= _matches_darkest_nearby(pixels, flat)
    return ~flat if mask is None else mask & ~flat


def _matches_darkest_nearby(pixels: NDArray[Any], flat: NDArray[np.bool_]) -> NDArray[np.bool_]:
    brightest = pixels.max(where=flat, initial=pixels.flat[flat.argmax()])
    levels = np.where(flat, pixels, brightest)
    darkest = _spread(levels, _NEARBY, _NEARBY, brightest, np.minimum, centred=True)
    return (pixels == darkest) & _spread(flat, _NEARBY, _NEARBY, False, np.logical_or, centred=True)


def _spread(
    array: NDArray[Any],
    rows: int,
    columns: int,
    fill: Any,
    combine: Callable[..., NDArray[Any]],
    *,
    centred: bool = False,
) -> NDArray[Any]:
    """Extend each element down and to the right, or to all sides if ``centred``."""
    depth, height, width = array.shape
    padded = np.full((depth, height + 2 * rows, width + 2 * columns), fill, array.dtype)
    padded[:, rows : rows + height, columns : columns + width] = array
    sides = 2 if centred else 1
    return _fold(_fold(padded, 1, sides * rows + 1, combine), 2, sides * columns + 1, combine)


def _fold(
    array: NDArray[Any],
    axis: int,
    length: int,
    combine: Callable[..., NDArray[Any]] = np.logical_and,
) -> NDArray[Any]:
    """Combine every run of ``length`` elements, by doubling; the axis shrinks to the runs."""
    before = (slice(None),) * axis
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        array = combine(array[*before, :-step], array[*before, step:])
        covered += step
    return array
