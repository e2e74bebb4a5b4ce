"""The connected pieces of a mask."""

import numpy as np
from numpy.typing import NDArray

from srcl import _core

Mask = NDArray[np.bool_]


def largest_piece(mask: Mask) -> Mask:
    """Pixels that meet at a corner are joined."""
    piece = np.zeros(mask.shape, bool)
    _core.Pieces(_as_bytes(mask), diagonal=True).paint_largest(piece.view(np.uint8))
    return piece


def joined_to_border(mask: Mask) -> Mask:
    """Pixels that meet only at a corner are not joined."""
    joined = np.zeros(mask.shape, bool)
    _core.Pieces(_as_bytes(mask), diagonal=False).paint_at_border(joined.view(np.uint8))
    return joined


def _as_bytes(mask: Mask) -> NDArray[np.uint8]:
    # A boolean array may hold 255 for true, as Pillow's do.
    return np.not_equal(mask.view(np.uint8), 0, order="C").view(np.uint8)
