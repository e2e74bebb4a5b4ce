"""Finds crests: pixels at which brightness bends down too sharply for an echo."""

import numpy as np
from scipy import ndimage

from ._masks import NEIGHBOURS, SQUARE, Mask, Plane, grow, spread

STEP = 24  # The least step from a mark to its background.
CREST = 60  # The least second difference on a smoothed mark,
_CREST_RATIO = 12  # and how many times the typical one round it.
_ECHO_RATIO = 10  # It must also be this many times the typical one of the scan's bright echoes,
_MOVING_ECHO_RATIO = 15  # or more in a loop, where stillness shows the marks that this misses.
_MOVING = 0.7  # Moving tissue falls below this share of its brightest.
FEWEST_FRAMES = 6
_BLOCK = 8
_STROKE_WIDTH = 4
_PANEL_STEP = 190  # A step this high is the edge of a white bar or panel, if that is even.


def sharpest_echo(samples: Plane) -> tuple[float, float]:
    """Return the second difference that the scan's echoes stay below, down and across.

    A wall between black chambers has no speckle round it to be compared with, so this follows the
    bright parts of all the samples. Thin strokes and flat panels count for nothing.
    """
    sums, total = np.zeros(2), 0.0
    for plane in samples if min(samples.shape[1:]) >= 3 else ():
        down, across = (np.abs(np.diff(plane, 2, axis)) for axis in (0, 1))
        bends = down[:, 1:-1], across[1:-1]
        body = np.minimum.reduce([plane[:-2], plane[1:-1], plane[2:]])
        body = np.minimum.reduce([body[:, :-2], body[:, 1:-1], body[:, 2:]])
        weights = np.square(body, dtype=np.float32) * (np.minimum(*bends) > 0)
        sums += [np.sum(weights * np.log1p(bend), dtype=float) for bend in bends]
        total += weights.sum(dtype=float)
    ratio = _MOVING_ECHO_RATIO if is_moving(samples) else _ECHO_RATIO
    down, across = ratio * np.expm1(sums / max(total, 1))
    return float(down), float(across)


def is_moving(samples: Plane) -> bool:
    """Tell whether most of what is lit in a loop changes much."""
    darkest, brightest = samples.min(axis=0), samples.max(axis=0)
    lit = brightest > STEP
    moving = np.count_nonzero(lit & (darkest < _MOVING * brightest))
    return len(samples) >= FEWEST_FRAMES and bool(2 * moving > np.count_nonzero(lit))


def find_crests(levels: Plane, axis: int, sharpest: float) -> tuple[Mask, Mask]:
    """Return where brightness bends down far more sharply than nearby, and less sharply."""
    bend = bend_of(levels, axis)
    threshold = np.maximum(CREST, _CREST_RATIO * _typical(np.abs(bend))).astype(np.int16)
    threshold = threshold.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[: bend.shape[0], : bend.shape[1]]
    keen = (2 * bend >= threshold) & (3 * bend >= sharpest)
    keen[keen] = falls_both_ways(levels, keen, axis)
    return keen & (bend >= threshold) & (bend >= sharpest), keen


def bend_of(levels: Plane, axis: int) -> Plane:
    before, after = NEIGHBOURS[axis]
    bend = np.zeros_like(levels)
    slope = levels[after] - levels[before]
    bend[after][before] = slope[before] - slope[after]
    return bend


def falls_both_ways(levels: Plane, crests: Mask, axis: int) -> Mask:
    """Tell a stroke from a step, such as the edge of the fan, which falls on one side only."""
    at = np.flatnonzero(crests)
    steps = np.arange(1, _STROKE_WIDTH + 1)[:, None] * (levels.shape[1] if axis == 0 else 1)
    drops = [levels.take(at) - levels.take(at + way, mode="clip").min(0) for way in (steps, -steps)]
    lesser, greater = np.minimum(*drops), np.maximum(*drops)
    has_twin = np.any(
        [levels.take(at + way, mode="clip") == levels.take(at) for way in (steps[0], -steps[0])],
        axis=0,
    )
    is_even = (lesser < STEP) | (has_twin & (levels.take(at) < 255))
    return (2 * lesser >= greater) | ((greater >= _PANEL_STEP) & is_even)


def sharp_both_ways(down: Mask, across: Mask) -> Mask:
    """A bright interface is sharp along the beam only. A glyph is sharp both ways."""
    return (down & grow(across, 3)) | (across & grow(down, 3))


def find_glyphs(seeds: Mask, strokes: Mask) -> Mask:
    """Return the strokes near many seeds. A point target has one crest; a glyph has many."""
    labels, n_shapes = ndimage.label(grow(strokes, 1), SQUARE)
    drawn = np.bincount(labels[seeds], minlength=n_shapes + 1) >= 6
    return spread(drawn[labels] & seeds, labels > 0, 8) & strokes


def _typical(magnitudes: Plane) -> Plane:
    """Return each block's geometric mean over its neighbourhood, which a mark hardly moves."""
    padded = np.pad(magnitudes, [(0, -size % _BLOCK) for size in magnitudes.shape], mode="edge")
    logs = np.log(padded + np.float32(1)).reshape(-1, _BLOCK, padded.shape[1]).mean(axis=1)
    logs = logs.reshape(len(logs), -1, _BLOCK).mean(axis=2)
    return np.expm1(ndimage.uniform_filter(logs, 3))
