"""From measured speckle to every setting of `despeckle`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._blocks import Blocks, spread_out, weighted_median
from kpca_nlm._canvas import Plane
from kpca_nlm.filters._basis import Basis, Matrix, grid_of_taps, linear_basis
from kpca_nlm.filters._search import Search, half_window
from kpca_nlm.speckle import Speckle

Blur = tuple[Plane, Plane, Plane]


class PassRecipe(NamedTuple):
    """One pass. Lengths are in the unit of `_length_unit`, and h in the guide's noise."""

    patch_reach: int
    tap_step: float
    patch_sigma: float
    n_components: int
    h: float
    h_growth: float
    allowance: float
    search_sigma: float
    n_shifts: int
    own_weight: float
    near_bonus: float
    bend: float


class Recipe(NamedTuple):
    """The constants of `despeckle`, fitted to generated scenes."""

    grain_power: float
    shape_power: float
    rough_sigma: float
    guide_sigma: float
    bend_cap: float
    first: PassRecipe
    second: PassRecipe
    detail_sigma: float
    energy_sigma: float
    detail_threshold: float
    skewed_threshold: float
    near_sigma: float
    detail_floor: float


_SHEET = Recipe(
    grain_power=0.35,
    shape_power=0.7,
    rough_sigma=1.8,
    guide_sigma=1.5,
    bend_cap=1.7,
    first=PassRecipe(2, 3.4, 1.45, 6, 1.0, 0.0, 1.0, 9.0, 56, 0.7, 0.5, 0.66),
    second=PassRecipe(1, 1.3, 1.2, 3, 0.9, 0.3, 0.15, 8.0, 96, 2.0, 1.0, 0.83),
    detail_sigma=1.6,
    energy_sigma=2.4,
    detail_threshold=2.0,
    skewed_threshold=6.0,
    near_sigma=0.6,
    detail_floor=0.2,
)
_VOLUME = _SHEET._replace(
    rough_sigma=1.4,
    guide_sigma=1.1,
    first=PassRecipe(1, 2.6, 1.2, 4, 1.2, 0.0, 1.0, 4.0, 56, 0.7, 0.5, 0.66),
    second=PassRecipe(1, 1.3, 1.2, 4, 1.0, 0.3, 0.15, 4.0, 72, 2.0, 1.0, 0.83),
)
_USUAL_GRAIN = 2.75
_LOG_RAYLEIGH_SKEWNESS = -1.0
_BASIS_PATCHES = 384
_SEARCH_SIGMAS = 2.2
_FAR = 3e38


class Bend(NamedTuple):
    """The arguments of ``_core.unskew_box``."""

    bend: float
    cap: float
    mean: float
    slope: float


class Pass(NamedTuple):
    """One round of non-local means."""

    bend: Bend | None
    basis: Basis
    search: Search


@dataclass(frozen=True)
class Plan:
    """All that filtering needs. Kernels see an image as ``(pixels - centre) / unit``."""

    centre: float
    unit: float
    range: tuple[float, float]
    share: float
    level_curve: Plane
    guide_curve: Plane
    rough_blur: Blur
    guide_blur: Blur
    first: Pass
    second: Pass
    detail_blur: Blur
    energy_blur: Blur
    detail_threshold: float
    detail_floor: float

    def reaches(self) -> NDArray[np.intp]:
        """Return how far each step reads along z, y and x."""
        blurs = (self.rough_blur, self.guide_blur, self.detail_blur, self.energy_blur)
        rows: list[Any] = [[len(taps) // 2 for taps in blur] for blur in blurs]
        for one in (self.first, self.second):
            rows += [np.abs(one.basis.taps).max(0), one.search.reach]
        return np.array(rows, np.intp)


def make_plan(
    speckle: Speckle,
    blocks: Blocks,
    strength: float,
    spacing: Sequence[float] | None,
    frame_radius: int,
) -> Plan:
    """Choose the settings for speckle that was measured on these blocks."""
    grain = np.array((1.0, *speckle.grain)[-3:])
    extended = np.array(blocks.longest_lag) > 0
    extended[1:] |= not extended[0]
    recipe = _VOLUME if extended.all() else _SHEET
    typical_grain = float(np.exp(np.log(grain[extended]).mean()))
    length = np.zeros(3)
    steps = np.array((1.0, *(spacing or (1.0, 1.0, 1.0)))[-3:])
    length[extended] = _length_unit(grain[extended], steps[extended], recipe)
    texture = _texture(blocks, grain, speckle)
    brightness = (np.array(speckle.brightness) - blocks.centre) / blocks.unit
    levels = np.array(speckle.levels) / blocks.unit
    guide_knots, guide_values = _stabiliser(brightness, levels)
    guide_blur, detail_blur = (
        _blur(recipe.guide_sigma * length),
        _blur(recipe.detail_sigma * length),
    )
    guide_noise = math.sqrt(_noise_left(guide_blur, grain))
    skew = min(max(1.15 * speckle.skewness / _LOG_RAYLEIGH_SKEWNESS - 0.15, 0.0), 1.0)

    def make_pass(part: PassRecipe) -> Pass:
        taps, weights = _patch(part, length)
        patches = np.interp(_sample_patches(blocks, taps, length), guide_knots, guide_values)
        h = strength * part.h * guide_noise * (typical_grain / _USUAL_GRAIN) ** part.h_growth
        covariance = _steadied_covariance(patches, taps, weights)
        return Pass(
            _bend(skew * part.bend, recipe.bend_cap),
            linear_basis(taps, covariance, weights, part.n_components, 1 / max(h, 1e-6)),
            _search(
                part,
                length * min(max(strength, 1), 4) ** 0.5,
                recipe.near_sigma * grain,
                frame_radius,
            ),
        )

    # Unskewed speckle has a long bright tail, whose peaks would come back as false point targets.
    threshold = recipe.detail_threshold + skew * recipe.skewed_threshold
    return Plan(
        blocks.centre,
        blocks.unit,
        blocks.range,
        1 - (1 - min(strength, 1)) ** 2,
        _curve(brightness, levels, extend=False),
        _curve(guide_knots, guide_values, extend=True),
        _blur(recipe.rough_sigma * length),
        guide_blur,
        make_pass(recipe.first),
        make_pass(recipe.second),
        detail_blur,
        _blur(recipe.energy_sigma * length),
        threshold * max(strength, 0.5) * _noise_left(detail_blur, grain),
        min(recipe.detail_floor * texture / max(strength, 1) ** 2, 1),
    )


def _texture(blocks: Blocks, grain: Matrix, speckle: Speckle) -> float:
    """Return 0 if the typical block holds only speckle, and up to 1 as fine anatomy adds to it."""
    excess = []
    for axis in np.flatnonzero(blocks.longest_lag).tolist():
        found = blocks.measure(axis, [math.ceil(2 * grain[axis] + 3)], (0, 0, 0))
        expected = speckle.level_at(blocks.centre + blocks.unit * found.brightness[0])
        ratio = weighted_median(found.level[0] * blocks.unit / expected, found.weight[0])
        excess.append(float(ratio) ** 2)
    return min(math.log(max(float(np.mean(excess)), 1.0)), 1.0)


def _length_unit(grain: Matrix, spacing: Matrix, recipe: Recipe) -> Matrix:
    """Return pixels per unit: it grows with the grain, but more slowly, as anatomy does not."""
    log_grain, log_spacing = np.log(grain / _USUAL_GRAIN), np.log(spacing)
    physical = recipe.shape_power * (log_grain + log_spacing)
    # Along an axis of thick slices, one pixel of grain says nothing about the beam.
    physical = np.minimum(physical, physical.min() + math.log(2.5))
    shape = physical - log_spacing
    size = max(recipe.grain_power * log_grain.mean(), 0.8 * log_grain.mean() - 0.3)
    return np.exp(np.clip(shape - shape.mean() + size, -3, 1.5))


def _blur(sigmas: Matrix) -> Blur:
    def gaussian(sigma: float) -> Plane:
        reach = int(2.5 * sigma + 0.5)
        taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 0.1)) ** 2)
        return (taps / taps.sum()).astype(np.float32)

    return gaussian(sigmas[0]), gaussian(sigmas[1]), gaussian(sigmas[2])


def _noise_left(blur: Blur, grain: Matrix) -> float:
    """Return the share of the speckle's variance that passes a blur."""
    share = 1.0
    for taps, width in zip(blur, grain, strict=True):
        lags = np.arange(1 - len(taps), len(taps))
        share *= float(np.correlate(taps, taps, "full") @ 0.5 ** ((2 * lags / width) ** 2))
    return share


def _stabiliser(brightness: Matrix, levels: Matrix) -> tuple[Matrix, Matrix]:
    """Return points of the integral of 1 / level, along which speckle has unit variance."""
    knots = [brightness[0] - levels[0], brightness[0]]
    for index in range(1, len(levels)):
        low, ratio = brightness[index - 1], levels[index] / levels[index - 1]
        count = max(math.ceil(abs(math.log(ratio)) / math.log(1.6)), 1)
        shares = [(ratio ** (k / count) - 1) / (ratio - 1) for k in range(1, count)]
        knots += [low + share * (brightness[index] - low) for share in (*shares, 1.0)]
    x = np.array([*knots, brightness[-1] + levels[-1]])
    y = np.r_[0, np.cumsum(np.diff(x) / np.interp(x[:-1] / 2 + x[1:] / 2, brightness, levels))]
    return x, y - y[len(y) // 2]


def _curve(x: Matrix, y: Matrix, *, extend: bool) -> Plane:
    """Return the table of ``_core.map_box``; past its ends it goes on straight, or level."""
    slopes = np.diff(y) / np.maximum(np.diff(x), 1e-30)
    table = np.array([x, np.r_[slopes, y[0] - slopes @ x[:-1]]], np.float32)
    if extend:
        table[0, [0, -1]] = -_FAR, _FAR
    return table


def _bend(bend: float, cap: float) -> Bend | None:
    """Set the bend so that it keeps the mean, and the contrast, of log-compressed speckle."""
    if bend < 0.01:
        return None
    speckle = np.log(-np.log((np.arange(256) + 0.5) / 256))
    speckle = (speckle - speckle.mean()) / speckle.std()
    capped = np.minimum(speckle, cap)
    curved = np.exp(bend * capped)
    mean = np.mean(curved * (1 + bend * (speckle - capped)))
    return Bend(bend, cap, float(mean), bend * float(curved.mean()))


def _patch(part: PassRecipe, length: Matrix) -> tuple[NDArray[np.intp], Matrix]:
    step = part.tap_step * length
    grid = grid_of_taps(np.where(step > 0.3, part.patch_reach, 0))
    taps = np.rint(grid * np.maximum(step, 1)).astype(np.intp)
    weights = np.exp(-0.5 * ((taps / np.maximum(step, 0.3)) ** 2).sum(1) / part.patch_sigma**2)
    return taps, weights / weights.sum()


def _sample_patches(blocks: Blocks, taps: NDArray[np.intp], length: Matrix) -> Matrix:
    """Return patches of tissue, each tap the mean of a few pixels as the guide is smooth."""
    around = np.rint(np.r_[np.diag(length), -np.diag(length)][np.tile(length > 0, 2)] * 1.5)
    patches = []
    for canvas, values, valid, corners in blocks.samples:
        centres = corners[spread_out(len(corners), _BASIS_PATCHES // len(blocks.samples) + 1)]
        at = centres[:, None] + canvas.offsets(taps + np.array([0, 4, 4]))
        at = at + canvas.offsets(around.astype(np.intp))[:, None, None]
        counts = valid.take(at, mode="clip").sum(0)
        sums = values.take(at, mode="clip").sum(0)
        whole = counts.all(1)
        patches.append(sums[whole] / counts[whole])
    return np.concatenate(patches, dtype=float)


def _steadied_covariance(patches: Matrix, taps: NDArray[np.intp], weights: Matrix) -> Matrix:
    """Mix in the covariance of a smooth image, for scans with little anatomy or tissue."""
    grid = taps / np.maximum(np.abs(taps).max(0), 1)
    smooth = np.exp(-0.5 * ((grid[:, None] - grid) ** 2).sum(-1))
    centred = patches - patches.sum(0) / max(len(patches), 1)
    return centred.T @ centred / max(len(patches), 1) + 0.3 * smooth


def _search(part: PassRecipe, length: Matrix, near: Matrix, frame_radius: int) -> Search:
    """Pick a fixed number of shifts under a Gaussian, sparser and heavier with distance."""
    sigma = np.maximum(part.search_sigma * length, 0.1)
    reach = np.minimum(_SEARCH_SIGMAS * sigma, 16 if length.all() else 48).astype(np.intp)
    count = part.n_shifts
    if frame_radius:
        reach[0], sigma[0], count = frame_radius, 2.0 * frame_radius, count * (1 + frame_radius)
    shifts = half_window(reach)
    spread = (shifts**2) @ sigma**-2.0
    shifts, spread = shifts[spread <= _SEARCH_SIGMAS**2], spread[spread <= _SEARCH_SIGMAS**2]
    density = (0.3 + spread) ** -1.5
    # A low-discrepancy threshold spreads the chosen shifts evenly, yet on no lattice.
    ranks = (0.5 + shifts @ (0.4142135624, 0.7548776662, 0.5698402910)) % 1 / density
    cut = np.partition(ranks, count)[count] if len(ranks) > count else np.inf
    kept = ranks < cut
    shifts, spread, chance = shifts[kept], spread[kept], np.minimum(cut * density[kept], 1)
    ceilings = -0.5 * math.log2(math.e) * spread - np.log2(chance)
    nearness = np.exp(-0.5 * (shifts**2) @ near**-2.0)
    starts = ceilings + part.allowance + part.near_bonus * nearness
    return Search.of(shifts, starts, ceilings, own_weight=part.own_weight)
