"""Finding the parts of a picture that are drawn and not scanned: the surround, banners, rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SQUARE = 11
_LINE = 32
_NEARBY = 12
_RIM_WINDOW = 32
REACH = _LINE + _NEARBY + _RIM_WINDOW // 2 + 1


class FlatAreas(NamedTuple):
    """Where a picture has one value.

    ``squares`` are those of one value. The ``whole`` adds long lines, and the pixels of the same
    value nearby: the tips of a surround and the gaps in its text.
    """

    squares: NDArray[np.bool_]
    whole: NDArray[np.bool_]


def find_flat_areas(pixels: NDArray[Any], mask: NDArray[np.bool_] | None) -> FlatAreas | None:
    """Return the flat areas within a mask of (z, y, x) slices, or None if there are none.

    Each slice is judged alone, and each pixel from those within `REACH`.
    """
    same_below = pixels[:, 1:] == pixels[:, :-1]
    same_beside = pixels[:, :, 1:] == pixels[:, :, :-1]
    if mask is not None:
        same_below &= mask[:, 1:] & mask[:, :-1]
        same_beside &= mask[:, :, 1:] & mask[:, :, :-1]
    across = _fold(same_beside, 2, _SQUARE - 1)
    down = _fold(same_below, 1, _SQUARE - 1)
    if not (across.any() or down.any()):
        return None

    def covered(corners: NDArray[np.bool_], height: int, width: int) -> NDArray[np.bool_]:
        if not corners.any():
            return np.zeros(pixels.shape, bool)
        return _spread(corners, height - 1, width - 1, False, np.logical_or)

    squares = covered(_fold(across, 1, _SQUARE) & down[:, :, : across.shape[2]], _SQUARE, _SQUARE)
    flat = squares | covered(_fold(across, 2, _LINE - _SQUARE + 1), 1, _LINE)
    flat |= covered(_fold(down, 1, _LINE - _SQUARE + 1), _LINE, 1)
    if not flat.any():
        return None
    whole = flat | _matches_darkest_nearby(pixels, flat)
    return FlatAreas(squares, whole if mask is None else whole & mask)


def find_faded(
    pixels: NDArray[Any], flat: FlatAreas, usable: NDArray[np.bool_], step: float
) -> NDArray[np.bool_]:
    """Return the flat pixels that are tissue: clipped, saturated, or between coarse grey levels.

    Tissue fades into these, mostly by less than ``step``, while a drawing begins abruptly.
    """
    half = _RIM_WINDOW // 2
    votes = np.zeros(pixels.shape, np.int16)
    for near, far in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[..., :-1], np.s_[..., 1:])):
        rim = (flat.whole[near] | flat.whole[far]) & (pixels[near] != pixels[far])
        rim &= usable[near] & usable[far]
        rises = np.subtract(pixels[near][rim], pixels[far][rim], dtype=float)
        votes[near][rim] += np.where(np.abs(rises) <= step, 1, -1).astype(np.int16)
    votes = np.pad(votes, [(0, 0), (half, half - 1), (half, half - 1)])
    # The window is a power of two wide, so folding counts each vote once.
    votes = _fold(_fold(votes, 1, _RIM_WINDOW, np.add), 2, _RIM_WINDOW, np.add)
    return flat.whole & usable & (votes > 0)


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
    """Combine every run of ``length`` elements, by doubling; the axis shrinks to the runs.

    This runs on every frame of live video, for which SciPy's filters would be too slow.
    """
    before = (slice(None),) * axis
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        array = combine(array[*before, :-step], array[*before, step:])
        covered += step
    return array
