"""Measuring the speckle in a scan."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm._arrays.blocks import Blocks, Measures, spread_out, weighted_median
from kpca_nlm._arrays.stack import Stack
from srcl._common.checks import check_choice

__all__ = ["Speckle", "estimate_speckle"]

SCALES = ("auto", "bmode", "envelope")
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_USUAL_LONGEST_LAG = 12
_CROSS_LAG = 6
# At a lag of half the grain, doubling the lag raises the variance of differences by this factor.
_HALF_GRAIN_RISE = 1.8
_FULL_GRAIN_RISE = 1.08
# Over the first lags, log-compressed speckle rises by 2.4 at a grain of 4 and by 3 at a grain of 8.
# These bounds leave room for white noise on top of it.
_NEAR_RISES = 5
_LEAST_RISE_BY_GRAIN = (2, 4, 8), (2.1, 2.3, 2.6)
_PLATEAU_RISE = 1.2
_QUIET_SPREADS = 0.7
_PLATEAU_GRAINS = 1.5
_BANDS = 8
_BLOCKS_PER_BAND = 16
# Skewness over the asymmetry that blocks measure, for log-compressed speckle.
_SKEWNESS_PER_ASYMMETRY = 7.0
_ENVELOPE_CONTRAST = (0.42, 0.62)
# Smoothing lowers an envelope's contrast. It is then known by having more than a display's 256
# levels, and a peak this many times its 99th percentile, which compression never leaves.
_SMOOTHED_CONTRAST, _ENVELOPE_TAIL = 0.15, 2
# Between the brightest tenth of the pairs of pixels this many grains to each side, an envelope
# falls to half in a sixth of the places. Of generated ones, 98% have at least this share.
_DIP_GRAINS, _LEAST_DIPS = 0.6, 0.08


@dataclass(frozen=True)
class Speckle:
    """What `estimate_speckle` found.

    Attributes
    ----------
    level : float
        Standard deviation of the speckle in typical tissue, in the image's units.
        It is 0 if no speckle was found.
    grain : tuple of float
        Size of the speckle along each spatial axis, in pixels: the full width of its
        autocorrelation at half height. White noise has a grain of 1.
    skewness : float
        Roughly the skewness of the speckle: -1.1 when it is log-compressed and not
        otherwise processed, and positive in an envelope.
    scale : {"bmode", "envelope"}
        The kind of image, as given or as detected.
    brightness, levels : tuple of float
        Points of the curve that `level_at` follows.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import estimate_speckle, simulate
    >>> noisy = simulate.multiplicative(np.full((128, 128), 100.0), 0.1, random_state=0)
    >>> speckle = estimate_speckle(noisy)
    >>> round(speckle.level), round(float(speckle.level_at(100)))
    (10, 10)
    """

    level: float
    grain: tuple[float, ...]
    skewness: float
    scale: str
    brightness: tuple[float, ...]
    levels: tuple[float, ...]

    def level_at(self, brightness: ArrayLike) -> NDArray[np.float64]:
        """Return the speckle's standard deviation in tissue of this mean brightness.

        Parameters
        ----------
        brightness : array_like
            In the image's units.

        Returns
        -------
        ndarray
            In the same shape and units. Past the curve's ends it is constant.
        """
        return np.interp(np.asarray(brightness, float), self.brightness, self.levels)


def estimate_speckle(
    image: ArrayLike,
    *,
    scale: str = "auto",
    mask: ArrayLike | None = None,
    frame_axis: int | None = None,
) -> Speckle:
    """Measure the level and the grain of speckle, and how its level follows brightness.

    Real speckle is correlated, so estimates from the finest scale miss most of it. This one
    takes differences over growing distances until they level off. It uses medians over small
    blocks and skips flat areas, so a black surround, text and edges do not mislead it.

    Parameters
    ----------
    image : array_like
        A grey image or volume, or with ``frame_axis`` a loop of either.
    scale : {"auto", "bmode", "envelope"}, default="auto"
        In an envelope the level is taken to be in proportion to brightness. In a B-mode
        picture it may follow any curve.
    mask : array_like of bool, optional
        Where to measure, in the shape of the image or of one frame.
    frame_axis : int, optional
        The axis along which frames lie. A long loop is sampled.

    Returns
    -------
    Speckle
        The measurements.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import estimate_speckle, simulate
    >>> scan = simulate.bmode(np.full((256, 256), 0.1), (1, 2), random_state=0)
    >>> speckle = estimate_speckle(scan.noisy)
    >>> round(speckle.level, -1), [round(width) for width in speckle.grain], speckle.scale
    (20.0, [2, 4], 'bmode')
    """
    check_choice(scale, "scale", SCALES)
    stack = Stack.of(image, mask, frame_axis)
    return measure_speckle(Blocks(stack.sample()), stack, scale)


def measure_speckle(blocks: Blocks, stack: Stack, scale: str) -> Speckle:
    """`estimate_speckle` on blocks that were sampled from the stack."""
    if scale == "envelope" and blocks.low < 0:
        raise ValueError(
            f"An envelope cannot be negative, but the image goes down to {blocks.low:g}; "
            "for decibels use scale='bmode'."
        )
    grain, levels_off = zip(*(_grain(blocks, axis) for axis in range(3)), strict=True)
    # Where differences never level off, longer lags would measure the anatomy.
    plateau = [math.ceil(_PLATEAU_GRAINS * width) if all(levels_off) else 2 for width in grain]
    axis = blocks.longest_axis
    found = blocks.measure(axis, [plateau[axis]], plateau)
    level, weight = found.level[0], found.weight[0]
    kept = (weight > 0) & (level > 0)
    kind = "bmode" if scale == "auto" else scale
    no_speckle = Speckle(0.0, (1.0,) * stack.ndim, 0.0, kind, (blocks.low,), (0.0,))
    if not kept.any():
        return no_speckle
    found = Measures(*(column[0, kept] for column in found))
    scale, brightness, levels = _level_curve(found, blocks, scale, grain)
    quiet = _quiet_share(found, np.interp(found.brightness, brightness, levels), grain)
    levels = quiet * blocks.unit * levels
    if not levels.all():  # They have underflowed.
        return no_speckle
    return Speckle(
        quiet * blocks.unit * float(weighted_median(found.level, found.weight)),
        tuple(grain[axis] for axis in stack.places),
        _skewness(blocks, grain),
        scale,
        tuple(float(value) for value in blocks.centre + blocks.unit * brightness),
        tuple(float(value) for value in levels),
    )


def _grain(blocks: Blocks, axis: int) -> tuple[float, bool]:
    """Find the lag at which differences stop growing as a smooth signal's do, and if they do."""
    if blocks.longest_lag[axis] < 2:
        return 1.0, True
    starts, rise = _rises(blocks, axis, _USUAL_LONGEST_LAG)
    if rise[-1] > min(1.3, rise[:-1].min(initial=1.3) + 0.1):
        starts, rise = _rises(blocks, axis, _LAGS[-1])
    apparent = _crossing(starts, rise, _HALF_GRAIN_RISE)
    near = rise[:_NEAR_RISES]
    steep_enough = np.interp(apparent, *_LEAST_RISE_BY_GRAIN)
    if near.max() < steep_enough and near[2:].min(initial=np.inf) > _PLATEAU_RISE:
        # Differences start too slowly for speckle this coarse, and grow on at every scale, as those
        # of anatomy do in a scan that was scaled down. Only the first lag tells of its speckle.
        return _crossing(starts[:1], rise[:1], _HALF_GRAIN_RISE), False
    # Past one grain, only anatomy still makes differences grow. Discount that much at every lag.
    anatomy = max(float(np.interp(max(apparent, 2), starts, rise)) / _FULL_GRAIN_RISE, 1.0)
    if apparent > starts[-1]:
        anatomy = min(anatomy, 1.3)
    return max(_crossing(starts, rise, _HALF_GRAIN_RISE * anatomy), apparent / 2, 1.0), True


def _rises(blocks: Blocks, axis: int, longest: int) -> tuple[list[int], NDArray[Any]]:
    """Return some lags, and the factor by which doubling each raises the variance."""
    lags = [lag for lag in _LAGS if lag <= min(longest, blocks.longest_lag[axis])]
    starts = [lag for lag in lags if 2 * lag in lags]
    found = blocks.measure(axis, lags, [_CROSS_LAG] * 3)
    near, far = ([lags.index(factor * lag) for lag in starts] for factor in (1, 2))
    weight = np.minimum(found.weight[near], found.weight[far]) * (found.level[near] > 0)
    ratio = found.level[far] / np.maximum(found.level[near], 1e-30)
    return starts, weighted_median(ratio, weight) ** 2


def _crossing(lags: list[int], rise: NDArray[Any], target: float) -> float:
    """Return twice the lag at which the rise falls to the target."""
    # White noise on top of the speckle lowers the rise at the first lags and moves its peak.
    peak = int(rise.argmax()) if rise.max() > 1.5 else 0
    if peak:
        target = min(target, 0.95 * rise[peak])
    elif rise[0] <= target:
        return 1 + max(float(rise[0]) - 1, 0) / (target - 1)
    for index in range(peak + 1, len(lags)):
        if rise[index] <= target:
            share = (rise[index - 1] - target) / (rise[index - 1] - rise[index])
            return float(2 * lags[index - 1] * (lags[index] / lags[index - 1]) ** share)
    return 2.0 * lags[-1]


def _skewness(blocks: Blocks, grain: tuple[float, ...]) -> float:
    """Measure within one grain, where anatomy adds least."""
    lags = [math.ceil(0.45 * width) for width in grain]
    found = blocks.measure(blocks.longest_axis, [lags[blocks.longest_axis]], lags)
    return _SKEWNESS_PER_ASYMMETRY * float(weighted_median(found.asymmetry, found.weight)[0])


def _quiet_share(found: Measures, expected: NDArray[Any], grain: tuple[float, ...]) -> float:
    """Return the level of the blocks with no anatomy, as a share of the typical block's.

    Blocks differ by chance, the more so the fewer grains they hold. Any more than that is anatomy.
    """
    if len(expected) < _BLOCKS_PER_BAND:
        return 1.0
    deviation = np.abs(np.log(found.level / expected))
    spread = float(weighted_median(deviation, found.weight)) / 0.6745
    chance = 0.06 * (grain[1] * grain[2]) ** 0.375 / float(np.mean(found.weight)) ** 0.25
    return math.exp(-min(_QUIET_SPREADS * math.sqrt(max(spread**2 - chance**2, 0)), 0.5))


def _level_curve(
    found: Measures, blocks: Blocks, scale: str, grain: tuple[float, ...]
) -> tuple[str, NDArray[Any], NDArray[Any]]:
    """Return the scale, and the level at some values of brightness, in the blocks' units."""
    count = min(max(len(found.level) // _BLOCKS_PER_BAND, 1), _BANDS)
    order = found.brightness.argsort(kind="stable")
    bands = order[len(order) % count :].reshape(count, -1)
    brightness = found.brightness[bands].mean(1)
    levels = weighted_median(found.level[bands], found.weight[bands])
    low, high, zero = ((value - blocks.centre) / blocks.unit for value in (*blocks.range, 0.0))
    if scale != "bmode" and low >= zero:
        contrast = levels / np.maximum(brightness - zero, 1e-30)
        typical = float(np.sort(contrast)[count // 2])
        if scale == "envelope" or _is_envelope(contrast, found, blocks, grain):
            above_zero = np.array([0.05 * max(brightness[0] - zero, 1e-6), 4 * (high - zero)])
            return "envelope", zero + above_zero, typical * above_zero
    levels[1:-1] = (levels[:-2] + 2 * levels[1:-1] + levels[2:]) / 4
    levels = np.append(levels, levels[-1] + _upper_slope(found) * max(high - brightness[-1], 0))
    brightness = np.append(brightness, high)
    rising = np.append(True, brightness[1:] > brightness[:-1] + 1e-6)
    return "bmode", brightness[rising], levels[rising]


def _is_envelope(
    contrast: NDArray[Any], found: Measures, blocks: Blocks, grain: tuple[float, ...]
) -> bool:
    """Judge by the speckle's level over brightness, which is 0.52 in every band of a raw one."""
    typical = float(np.sort(contrast)[len(contrast) // 2])
    is_raw = (
        _ENVELOPE_CONTRAST[0] < typical < _ENVELOPE_CONTRAST[1]
        and contrast[-1] > _ENVELOPE_CONTRAST[0]
        and weighted_median(found.asymmetry, found.weight) > 0.01
        and _has_dips_where_bright(blocks, grain)
    )
    if is_raw or typical < _SMOOTHED_CONTRAST or contrast[-1] < typical / 2:
        return bool(is_raw)
    values = np.concatenate([piece.pixels[piece.tissue] for piece in blocks.pieces])
    values = np.sort(values[spread_out(len(values), 4096)])
    has_long_tail = blocks.range[1] / _ENVELOPE_TAIL > values[len(values) * 99 // 100]
    return bool(has_long_tail and np.count_nonzero(values[1:] != values[:-1]) > 256)


def _has_dips_where_bright(blocks: Blocks, grain: tuple[float, ...]) -> bool:
    """Tell an envelope from a small picture whose walls and cavities give it as much contrast."""
    flanks, middles = [], []
    for piece, axis in itertools.product(blocks.pieces, (1, 2)):
        lag = math.ceil(_DIP_GRAINS * grain[axis])
        pixels, tissue = (np.moveaxis(each, axis, 0) for each in (piece.pixels, piece.tissue))
        usable = tissue[: -2 * lag] & tissue[lag:-lag] & tissue[2 * lag :]
        flanks.append(np.minimum(pixels[: -2 * lag], pixels[2 * lag :])[usable])
        middles.append(pixels[lag:-lag][usable])
    flank, middle = np.concatenate(flanks), np.concatenate(middles)
    if len(flank) == 0:
        return False
    bright = flank.argpartition(len(flank) * 9 // 10)[len(flank) * 9 // 10 :]
    return bool(np.mean(middle[bright] < flank[bright] / 2) >= _LEAST_DIPS)


def _upper_slope(found: Measures) -> float:
    """The growth of level with brightness that the blocks prove, to go on with past them."""
    weight = found.weight / found.weight.sum()
    centred = found.brightness - weight @ found.brightness
    spread = weight @ centred**2
    if len(centred) < _BLOCKS_PER_BAND or spread <= 0:
        return 0.0
    slope = weight @ (centred * found.level) / spread
    scatter = found.level - weight @ found.level - slope * centred
    error = math.sqrt(weight**2 @ (centred * scatter) ** 2) / spread
    return float(max(slope - 4 * error**2 / slope, 0)) if slope > 0 else 0.0
