"""Finds areas of one exact value, and tells the surround from tissue that was clipped.

Blood and shadows often fall below the darkest level of the display. They fade into it along a
ragged line, while a surround or a panel begins at a smooth one. Were they left out, they would
stand in the smoothed tissue as jagged black holes.
"""

import numpy as np
from scipy import ndimage

from kpca_nlm._arrays.flat import find_flat_areas

from ._masks import Mask, Plane, grow, shrink, spread, steps_from

_BAY_RADIUS = 8  # Black that reaches into tissue through a gap of up to twice this is clipped.
_LEAST_PANEL = 49
_STEP = 24  # The least step from a panel to the tissue beside it.
_WIDEST_STROKE = 8
_GENTLE_SHARE = 0.2  # Saturated speckle has more of its rim within that step of white.


def find_flat(levels: Plane) -> Mask:
    """Return the areas of one exact value, but not the thin runs that dark tissue has too."""
    flat = find_flat_areas(levels[None], None)
    if flat is None:
        return np.zeros(levels.shape, bool)
    return flat.whole[0] & grow(shrink(flat.whole[0], 3), 6)


def find_saturated(levels: Plane) -> Mask:
    """Return the white areas that echoes rise into. A white panel or page begins abruptly."""
    white = levels == levels.max()
    thick = shrink(white, _WIDEST_STROKE // 2)
    if not thick.any():
        return thick
    labels, n_parts = ndimage.label(white)
    rim = grow(white, 1) & ~white & ~find_flat(levels)
    parts = ndimage.maximum_filter(labels, 3)[rim]
    length = np.bincount(parts, minlength=n_parts + 1)
    gentle = np.bincount(parts, levels.max() - levels[rim] < _STEP, n_parts + 1)
    is_saturated = (gentle > _GENTLE_SHARE * length) & np.isin(range(n_parts + 1), labels[thick])
    corners = labels[:: max(len(labels) - 1, 1), :: max(labels.shape[1] - 1, 1)]
    if corners.all():  # A page, whose rim compression has softened.
        is_saturated[corners] = False
    return is_saturated[labels]


def find_surround(levels: Plane, fan: Mask, grey_step: int, marks: Mask | None = None) -> Mask:
    """Return what lies outside `fan`, and the flat areas that reach into it from there."""
    flat = find_flat(levels)
    if not (flat & fan).any():
        return ~fan
    # Flat areas of other values are panels, saturated echoes, or terraces of few grey levels.
    outer = flat & ~np.pad(fan[1:-1, 1:-1], 1)[: len(fan), : fan.shape[1]]
    values, counts = np.unique(levels[outer], return_counts=True)
    flat &= np.isin(levels, [levels.min(), *values[counts.argsort()[-1:]]])
    echoes = fan & ~(flat if marks is None else flat | marks)
    closed = shrink(grow(np.pad(echoes, _BAY_RADIUS), _BAY_RADIUS), _BAY_RADIUS)
    bays = flat & closed[_BAY_RADIUS:-_BAY_RADIUS, _BAY_RADIUS:-_BAY_RADIUS]
    bays &= ~grow(_beside_a_step(levels, flat, grey_step), 2)
    # Closing also shaves the inside of a smooth curve, but by less than a bay's depth.
    bays = spread(shrink(bays, 1), bays, _BAY_RADIUS)
    return ~fan | ~ndimage.binary_fill_holes(echoes | bays)


def find_panels(levels: Plane, area: Mask, grey_step: int) -> Mask:
    """Return the flat parts of `area` that end abruptly, or that have no echo beside them."""
    flat = find_flat(levels)
    within = flat & area
    if not within.any():
        return within
    labels, n_parts = ndimage.label(within)
    size, white, outer, rim, abrupt = (
        np.bincount(labels[pixels], minlength=n_parts + 1)
        for pixels in (
            within,
            levels == 255,
            _beside(flat & ~area),
            _beside(area & ~flat),
            _beside_a_step(levels, flat, grey_step),
        )
    )
    is_panel = (size >= _LEAST_PANEL) | (outer > 0)
    # A white wall in a scaled-down scan ends abruptly in many places, but not in all.
    return within & (is_panel & (abrupt >= np.where(white, 0.9, 0.5) * rim))[labels]


def _beside(mask: Mask) -> Mask:
    return ndimage.binary_dilation(mask)


def _beside_a_step(levels: Plane, flat: Mask, grey_step: int) -> Mask:
    steps = np.maximum(steps_from(levels, 0), steps_from(levels, 1))
    return flat & (steps >= max(_STEP, 1.5 * grey_step))
