"""Whether a filter took too much from a scan, or too little; cheap enough to check every call."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.blocks import outlier_bounds, rescaled, spread_out, within
from kpca_nlm._arrays.canvas import Plane

Mask = NDArray[np.bool_]

ANATOMY_LIMIT = 0.08
# Below this `share_filtered`, almost nothing was filtered.
FILTERED_LIMIT = 0.1
MOST_SLICES = 8
_SAMPLE_PIXELS = 300_000
_POINTS = 6000
# Lengths are in cells of 2x2 pixels.
_SHORTEST_STEP = 4
_LONGEST_GRAIN = 8
_STEP_GRAINS = 1.6
# The slope of a Gaussian field keeps its sign for 0.77 widths of its autocorrelation (FWHM).
_GRAINS_PER_RUN = 1.3
# This share of all gradients, speckle's too, counts as anatomy, so that none at all gives 0.
_STEADYING = 0.1
_STANDARD_ERRORS = 2


def sample_slices(depth: int, height: int, width: int) -> NDArray[np.intp]:
    """Return the slices of a stack that are measured."""
    count = min(max(_SAMPLE_PIXELS // (height * width), 1), depth, MOST_SLICES)
    return (2 * np.arange(count) + 1) * depth // (2 * count)


def share_filtered(
    before: NDArray[Any], after: NDArray[Any], region: Mask, strength: float
) -> float:
    """Return the share of the steps between neighbouring pixels that changed by a third or more.

    A strength under 1 need change them by its square. Flat areas have no steps, and do not count.
    """
    at = spread_out(before.size - 1, _POINTS)
    at = at[region.take(at) & region.take(at + 1)]
    old, new = (np.subtract(a.take(at + 1), a.take(at), dtype=float) for a in (before, after))
    changed = np.abs(new - old) >= np.abs(old) * (min(strength, 1) ** 2 / 3)
    return float(changed[old != 0].mean()) if old.any() else 0.0


def share_removed(before: NDArray[Any], after: NDArray[Any], region: Mask) -> float:
    """`metrics.anatomy_removed` of (z, y, x) slices that are finite within the region."""
    if min(before.shape[1:]) < 16 or not region.any():
        return 0.0
    values = before.ravel() if region.all() else before[region]
    bounds = outlier_bounds(values)
    region = region & within(before, bounds)
    low, high = max(float(values.min()), bounds[0]), min(float(values.max()), bounds[1])
    unit = high / 2 - low / 2 or 1.0
    original, result = (_halved(rescaled(a, region, low, unit)) for a in (before, after))
    removed = original - result
    inside = _smoothed(_halved(region.view(np.uint8))) == 64
    inside = inside[:, :-2, 1:-1] & inside[:, 2:, 1:-1] & inside[:, 1:-1, :-2] & inside[:, 1:-1, 2:]
    smooth = _smoothed(original)
    edges, lost = (_gradient(p, inside).reshape(2, -1) for p in (smooth, _smoothed(removed)))
    points = np.flatnonzero(inside)
    chosen = points[spread_out(len(points), _POINTS)]
    _, rows, columns = np.unravel_index(chosen, inside.shape)
    here = edges.take(chosen, 1).astype(float)
    squares = (here**2).sum(0)
    grain = np.array(_grain(smooth))
    lengths = np.maximum(_STEP_GRAINS * grain, _SHORTEST_STEP)
    steps = np.rint(lengths[:, None] * [here[1], -here[0]] / np.sqrt(squares + 1e-60)).astype(int)
    in_original, in_removed = products = np.zeros((2, len(squares)))
    for down, across in (steps, -steps):
        y, x = rows + down, columns + across
        seen = (y >= 0) & (y < inside.shape[1]) & (x >= 0) & (x < inside.shape[2])
        further = chosen + seen * (down * inside.shape[2] + across)
        for sums, gradient in zip(products, (edges, lost), strict=True):
            sums += seen * (here * gradient.take(further, 1)).sum(0)
    # Points within one grain of each other do not vary independently.
    crowding = 1 + grain.prod() / 2 * len(squares) / max(len(points), 1)
    chance = _STANDARD_ERRORS * np.sqrt(crowding * (in_removed**2).sum())
    total = max(in_original.sum(), 0) + 2 * _STEADYING * squares.sum()
    return float(np.clip((in_removed.sum() - chance) / total, 0, 1)) if total else 0.0


def _halved(slices: NDArray[Any]) -> NDArray[Any]:
    rows = slices[:, :-1:2] + slices[:, 1::2]
    return rows[:, :, :-1:2] + rows[:, :, 1::2]


def _smoothed(slices: NDArray[Any]) -> NDArray[Any]:
    rows = slices[:, :-2] + 2 * slices[:, 1:-1] + slices[:, 2:]
    return rows[:, :, :-2] + 2 * rows[:, :, 1:-1] + rows[:, :, 2:]


def _gradient(slices: Plane, inside: Mask) -> Plane:
    gradient = np.empty((2, *inside.shape), np.float32)
    np.subtract(slices[:, 2:, 1:-1], slices[:, :-2, 1:-1], out=gradient[0])
    np.subtract(slices[:, 1:-1, 2:], slices[:, 1:-1, :-2], out=gradient[1])
    gradient *= inside
    return gradient


def _grain(slices: Plane) -> list[float]:
    """Return the speckle's width down and across, from how often a slope changes its sign.

    Anatomy hardly moves this count, however strong it is.
    """
    widths = []
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[..., :-1], np.s_[..., 1:])):
        slopes = slices[second] - slices[first]
        turns = slopes[first] * slopes[second]
        changes, same = np.count_nonzero(turns < 0), np.count_nonzero(turns > 0)
        widths.append(min(_GRAINS_PER_RUN * (same / (changes or 1) + 1), _LONGEST_GRAIN))
    return widths
