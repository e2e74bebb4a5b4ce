"""Finds what was drawn over a scan: text, callipers, boxes and traces.

Brightness cannot tell these from tissue, which may be as white. Sharpness can: an echo has passed
through the beam, so it is no sharper than the scan's other echoes, while a drawing steps at once.
In a scan that was scaled down the echoes are nearly as sharp, and it takes exact ink, or stillness
in a loop, to give a mark away. Brightness is in levels from 0 to 255 throughout.
"""

import numpy as np
from scipy import ndimage

from ._crests import STEP, find_crests, find_glyphs, sharp_both_ways
from ._flat import find_saturated
from ._masks import NEIGHBOURS, SQUARE, Mask, Plane, grow, shrink, spread

_LARGEST_SYMBOL = 80  # In pixels.
_SYMBOL_LEVEL = 128
_COARSEST_STEP = 64  # Steps that are all higher than this are those of a drawing.
_FEW_LEVELS, _RARE_LEVEL = 64, 0.005
_LINE_RADIUS = 5
_LONG_LINE_RADIUS = 15
_LINE_WIDTH = 3


def grey_step_of(samples: Plane) -> int:
    """Return the distance between grey levels: 8 if there are 32, and about 50 in a web palette."""
    steps = np.rint(np.abs(np.diff(samples, axis=1))).astype(np.intp)
    counts = np.bincount(steps.ravel(), minlength=256)[1:]
    step = 1 + int(np.argmax(counts >= counts.max() / 5))
    shares = np.bincount(np.rint(samples).astype(np.intp).ravel()) / samples.size
    used = np.flatnonzero(shares > _RARE_LEVEL)
    if len(used) > 2 and np.count_nonzero(shares) <= _FEW_LEVELS:  # A palette's steps are uneven.
        step = max(step, int(np.percentile(np.diff(used), 90)))
    return step if step <= _COARSEST_STEP else 1


def find_marks(levels: Plane, sharpest: tuple[float, float], grey_step: int) -> Mask:
    """Return the drawn pixels, with a margin for their outlines and shadows."""
    if min(levels.shape) < 3:
        return np.zeros(levels.shape, bool)
    levels = np.rint(levels).astype(np.int16)
    edges = _edges(levels, max(STEP, 2.5 * grey_step))
    smoothed = _smoothed_marks(levels, edges, sharpest)
    marks = _solid_marks(levels, edges, grey_step) | smoothed | _lone_marks(levels)
    if marks.any():  # The edge of a saturated fan is as sharp as that of a white panel.
        marks &= ~grow(find_saturated(levels), 2)
    return grow(marks, 2)


def _edges(levels: Plane, step: float) -> Mask:
    """Return the pixels that are a step brighter than a neighbour."""
    edges = np.zeros(levels.shape, bool)
    for before, after in NEIGHBOURS:
        rise = levels[after] - levels[before]
        edges[after] |= rise >= step
        edges[before] |= rise <= -step
    return edges


def _solid_marks(levels: Plane, edges: Mask, grey_step: int) -> Mask:
    """Find shapes of one exact value that end abruptly, unlike saturated tissue."""
    marks = np.zeros(levels.shape, bool)
    for ink in _ink_levels(levels[edges], max(8, 3 * grey_step // 2)):
        inked = levels == ink
        labels, n_shapes = ndimage.label(inked, SQUARE)
        shape_of_pixel = labels[inked]
        sides, abrupt_sides = (
            np.bincount(shape_of_pixel, counts, n_shapes + 1)
            for counts in _sides(levels, inked, edges)
        )
        sizes = np.bincount(shape_of_pixel, minlength=n_shapes + 1)
        drawn = (sizes >= 6) & (abrupt_sides > 0.7 * sides)
        if 4 * sides[drawn].sum() < sides[sizes >= 6].sum():
            # Most shapes of this value are saturated tissue, of which some end abruptly by chance.
            drawn &= (sizes >= 9) & (abrupt_sides > 0.85 * sides)
        # Where the value is mostly ink, its lone pixels are the dots of a dotted line.
        if abrupt_sides[drawn].sum() > 0.2 * abrupt_sides.sum():
            drawn |= abrupt_sides > 0.7 * sides
        marks[inked] |= drawn[shape_of_pixel]
    return marks


def _lone_marks(levels: Plane) -> Mask:
    """Find small shapes that stand alone on exact black, with none of an echo's dim halo."""
    lit = levels > levels.min()
    labels, _ = ndimage.label(lit, SQUARE)
    areas, totals = np.bincount(labels[lit]), np.bincount(labels[lit], levels[lit])
    drawn = (areas <= _LARGEST_SYMBOL) & (totals > _SYMBOL_LEVEL * areas)
    return drawn[labels] if drawn.any() else np.zeros_like(lit)


def _ink_levels(edge_levels: Plane, reach: int) -> Plane:
    """Return the levels that many more edges have than the levels near them do."""
    counts = np.bincount(edge_levels, minlength=256)
    nearby = ndimage.maximum_filter(
        counts, footprint=np.arange(-reach, reach + 1) != 0, mode="constant"
    )
    return np.flatnonzero(counts >= 6 + 1.5 * nearby)


def _sides(levels: Plane, inked: Mask, edges: Mask) -> tuple[Plane, Plane]:
    """Count, for each inked pixel, its sides that face another value, and the abrupt ones."""
    padded = np.pad(levels, 2, mode="edge")
    width, values = padded.shape[1], padded.ravel()
    at = np.flatnonzero(np.pad(inked, 2))
    offsets = np.array([[1], [-1], [width], [-width]])
    step = values[at] - values[at + offsets]
    next_step = values[at + offsets] - values[at + 2 * offsets]
    abrupt = edges[inked] & (step >= STEP) & (step > 2 * next_step)
    return np.count_nonzero(step, axis=0), np.count_nonzero(abrupt, axis=0)


def _smoothed_marks(levels: Plane, edges: Mask, sharpest: tuple[float, float]) -> Mask:
    """Find anti-aliased, scaled or compressed marks, whose values are not exact."""
    (sharp_down, keen_down), (sharp_across, keen_across) = (
        find_crests(levels, axis, sharpest[axis]) for axis in (0, 1)
    )
    seeds = sharp_both_ways(sharp_down, sharp_across)
    seeds |= _ruled(levels, sharp_down, axis=1) | _ruled(levels, sharp_across, axis=0)
    if not seeds.any():
        return seeds
    marks = spread(find_glyphs(seeds, keen_down | keen_across), edges, 1)
    lines = _straight_lines(levels) | _straight_lines(levels.T).T
    if not lines.any():
        return marks
    # The side of a box may cross tissue too sharp to show it, but its corner has been found.
    labels, _ = ndimage.label(grow(lines, _LINE_WIDTH))
    return marks | (lines & np.isin(labels, labels[marks & (labels > 0)]))


def _straight_lines(levels: Plane) -> Mask:
    """Return the long, thin, evenly bright lines that keep exactly to a row."""
    ridge = np.zeros(levels.shape, bool)
    beside = np.maximum(levels[: -2 * _LINE_WIDTH], levels[2 * _LINE_WIDTH :])
    ridge[_LINE_WIDTH:-_LINE_WIDTH] = levels[_LINE_WIDTH:-_LINE_WIDTH] - beside >= STEP / 2
    ridge[:, 1:] &= np.abs(np.diff(levels, axis=1)) < STEP
    return grow(shrink(ridge, _LONG_LINE_RADIUS, (1,)), _LONG_LINE_RADIUS + 1, (1,))


def _ruled(levels: Plane, sharp: Mask, axis: int) -> Mask:
    """Return the straight runs of `sharp` along `axis` whose brightness hardly changes."""
    before, after = NEIGHBOURS[axis]
    steady = sharp.copy()
    steady[after] &= np.abs(levels[after] - levels[before]) < STEP
    return grow(shrink(steady, _LINE_RADIUS, (axis,)), _LINE_RADIUS, (axis,)) & sharp
