"""Finds the marks that stand still through a loop, however soft they are."""

import numpy as np
from scipy import ndimage

from ._crests import (
    CREST,
    FEWEST_FRAMES,
    STEP,
    bend_of,
    falls_both_ways,
    find_glyphs,
    is_moving,
    sharp_both_ways,
)
from ._masks import Mask, Plane, grow, shrink

_LASTING_SHARE = 0.25  # A crest that stays in one place need be only this share as sharp.
_INKED = 0.93  # Compression leaves the middle of a still mark this share of its brightest,
_STEADY = 0.8  # and tissue that shows through leaves its rim this.
_NEARLY_WHITE = 250  # Tissue is steady too where it saturates.
_LETTER_WIDTH = 8
_STILLER = 4  # How many times as much the tissue round such a mark changes.


def find_still_marks(samples: Plane, fan: Mask, sharpest: tuple[float, float]) -> Mask:
    """Return the marks that stay as they are through a loop whose tissue changes."""
    marks = np.zeros(fan.shape, bool)
    if len(samples) < FEWEST_FRAMES or min(fan.shape) < 3:
        return marks
    darkest, brightest = samples.min(axis=0), samples.max(axis=0)
    change, lit = brightest - darkest, fan & (brightest > STEP)
    if np.count_nonzero(change[lit]) >= 0.8 * np.count_nonzero(lit):
        frozen = lit & (change == 0) & (darkest < 255)  # A wall may be white in every frame.
        marks |= grow(frozen & (ndimage.uniform_filter(change, 15) > STEP / 3), 1)
    if is_moving(samples):
        steady = darkest >= _STEADY * brightest
        (sharp_down, keen_down), (sharp_across, keen_across) = (
            _lasting_crests(samples, axis, sharpest[axis]) & steady for axis in (0, 1)
        )
        inked = lit & (darkest >= _INKED * brightest)
        seeds = sharp_both_ways(sharp_down, sharp_across) & inked
        # Over a bright wall a stroke is no crest, but it alone is steady there.
        alone = inked & (_STILLER * change < ndimage.uniform_filter(change, 7))
        alone &= ~grow(shrink(inked, 1), 2)
        seeds |= alone & (brightest < _NEARLY_WHITE)
        strokes = keen_down | keen_across | alone
        # A plain letter beside the others has too few crests of its own.
        marks |= grow(strokes & grow(find_glyphs(seeds, strokes), _LETTER_WIDTH), 2)
    return marks


def _lasting_crests(samples: Plane, axis: int, sharpest: float) -> Mask:
    """Return the sharp and the keen crests that nearly all frames have. Speckle's come and go."""
    least = max(CREST, _LASTING_SHARE * sharpest)
    counts = np.zeros((2, *samples.shape[1:]), np.uint8)
    for levels in np.rint(samples).astype(np.int16):
        bend = bend_of(levels, axis)
        keen = 2 * bend >= least
        keen[keen] = falls_both_ways(levels, keen, axis)
        counts += np.array([keen & (bend >= least), keen])
    return np.asarray(counts >= 0.75 * len(samples))
