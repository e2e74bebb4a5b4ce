"""Finds the scanned area: the part of the screen whose brightness varies in both directions."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from ._flat import find_saturated
from ._masks import Mask, Plane, grow, shrink, spread, steps_from

_CORE_RADIUS = 4  # A piece of tissue is thicker than a line of small text.
_WIDEST_TERRACE = 32
_GAP = 20  # What a line and its margins take out of the core.
_ISLAND_RADIUS = 10  # A piece apart from the largest must be thicker than a toolbar,
_ISLAND_SHARE = 0.02  # and larger than an icon.
_TOOLBARS_PER_SCREEN = 24  # In a small picture a toolbar's radius is at most this part of it.


def find_fan(levels: Plane, marks: Mask, grey_step: int) -> Mask:
    """Return the convex outline of the speckled areas, so that dark tissue lies inside it."""
    varying = _varies(levels, 0, grey_step) & _varies(levels, 1, grey_step) | find_saturated(levels)
    textured = varying & ~grow(marks, 2)
    core = shrink(textured, _CORE_RADIUS)
    labels, n_pieces = ndimage.label(core)
    if n_pieces == 0 or min(levels.shape) < 2:
        # Too small to tell, or nothing but graphics.
        return np.full(levels.shape, min(levels.shape) <= 4 * _CORE_RADIUS)
    areas = np.bincount(labels[core])
    radius = np.clip(min(levels.shape) // _TOOLBARS_PER_SCREEN, _CORE_RADIUS, _ISLAND_RADIUS)
    # A toolbar lies along the screen's edge, which must not count towards its thickness.
    middles = shrink(np.pad(textured, 1), radius)[1:-1, 1:-1]
    thick = np.bincount(labels[middles], minlength=areas.size)
    kept = (areas == areas.max()) | ((areas >= _ISLAND_SHARE * areas.max()) & (thick > 0))
    if marks.any():  # A trace may cut a strip off the fan.
        kept[labels[core & spread(kept[labels], varying, _GAP)]] = True
    return grow(_convex_outline(spread(kept[labels], textured, 3 * _CORE_RADIUS)), 2)


def _varies(levels: Plane, axis: int, grey_step: int) -> Mask:
    """With few grey levels, smooth tissue is a map of terraces. Graphics take higher steps."""
    steps = steps_from(levels, axis)
    varies = grow(steps > 0, 2, (axis,))
    if grey_step > 2:
        terraces = (steps > 0) & (steps < 1.5 * grey_step)
        reach = min(grey_step + 2, _WIDEST_TERRACE // 2)
        varies |= shrink(grow(terraces, reach), reach - 2)
    return varies


def _convex_outline(mask: Mask) -> Mask:
    rows = np.flatnonzero(mask.any(axis=1))
    lefts, rights = mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    ends = np.column_stack([np.r_[lefts, rights], np.r_[rows, rows]])
    outline = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(outline).polygon(ends[ConvexHull(ends).vertices].ravel().tolist(), fill=1)
    return np.array(outline) | mask
