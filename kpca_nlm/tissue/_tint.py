"""Tells the colours of B-mode, which follow brightness along a curve, from all others."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ._masks import Mask, Plane, grow

_RED, _BLUE = np.float32(0.299), np.float32(0.114)  # Their shares of luma, by ITU-R BT.601.
_LEVELS = np.arange(256)
_BAND = 4  # Levels of brightness that share one point of the curve.
_WINDOW = 12  # How far the curve may move from one band to the next.
_DARK = 24  # Below this level every tint is nearly grey.
_MAX_SAMPLES = 100_000
_EXACT = 0.5  # The tolerance of a picture whose colours were never compressed.
_RINGING_REACH = 16  # Compression smears a colour over its block of this many pixels,
_RINGING_SHARE = 0.25  # with up to this share of its strength.
_LEAST_DITHER = 0.002  # A smaller share of specks does no harm.
_DITHER_SIDE = 5
_SURE_COLOUR = 32  # A colour this far from the tint is never put down to that.


def split_colour(rgb: Plane) -> tuple[Plane, Plane]:
    """Return luma, and chroma as red and blue less green. Grey keeps its exact value."""
    exact = np.result_type(rgb, np.float32)
    if rgb.dtype.kind == "f":
        rgb = np.where(np.isfinite(rgb), rgb, np.nan)  # Unlike infinity, NaN subtracts quietly.
    red, green, blue = (rgb[..., channel].astype(exact) for channel in range(3))
    chroma = np.stack([red - green, blue - green])
    return green + _RED * chroma[0] + _BLUE * chroma[1], chroma


def join_colour(luma: Plane, chroma: Plane) -> Plane:
    """Undo `split_colour`."""
    green = luma - _RED * chroma[0] - _BLUE * chroma[1]
    return np.stack([green + chroma[0], green, green + chroma[1]], axis=-1)


@dataclass(frozen=True)
class Tint:
    """The chroma of B-mode at each of 256 levels of brightness, itself in levels."""

    curve: Plane
    tolerance: float
    is_dithered: bool = False

    @classmethod
    def fit(cls, levels: Plane, chroma: Plane, scanned: Mask) -> "Tint":
        """Learn the tint from the scanned pixels of some planes. A part of them may be Doppler."""
        tint, share = cls._fit_pixels(levels[scanned], chroma[:, scanned])
        if share < _LEAST_DITHER:
            return tint
        # Averaging spreads true colour, but cancels the specks of a dithered palette.
        even, left = cls._fit_pixels(_averaged(levels)[scanned], _averaged(chroma)[:, scanned])
        return cls(even.curve, _WINDOW, is_dithered=True) if left < share / 2 else tint

    @classmethod
    def _fit_pixels(cls, levels: Plane, chroma: Plane) -> tuple["Tint", float]:
        """Return the tint, and the share of the pixels that are plainly off it."""
        stride = levels.size // _MAX_SAMPLES + 1
        levels, chroma = levels[::stride], chroma[:, ::stride]
        tint = cls(_trace_curve(levels, chroma), _WINDOW / 2)
        lit = levels > _DARK
        off_curve = tint.is_colour(levels, chroma)[lit]
        is_grey = np.abs(chroma[:, lit]).max(axis=0) <= 2
        # Grey that the curve misses shows that the curve has followed a large Doppler signal.
        if np.count_nonzero(is_grey & off_curve) >= 0.1 * off_curve.size or is_grey.mean() > 0.9:
            tint = cls(np.zeros_like(tint.curve), 0.0)
        distance = tint.distance(levels, chroma)
        tolerance = _tolerance(distance)
        share = np.count_nonzero(distance > max(tolerance, _WINDOW / 3)) / max(distance.size, 1)
        return cls(tint.curve, tolerance), share

    def chroma(self, levels: Plane) -> Plane:
        if not self.curve.any():
            return np.zeros((2, *[1] * levels.ndim), np.float32)
        return self.curve.take(np.rint(levels).astype(np.intp), axis=1, mode="clip")

    def distance(self, levels: Plane, chroma: Plane) -> Plane:
        if self.is_dithered:
            levels, chroma = _averaged(levels), _averaged(chroma)
        return np.abs(chroma - self.chroma(levels)).max(axis=0)

    def is_colour(self, levels: Plane, chroma: Plane) -> Mask:
        return self.distance(levels, chroma) > self.tolerance

    def find_colour(self, levels: Plane, chroma: Plane) -> Mask:
        """Return a plane's Doppler and coloured marks, with the rim that blends into tissue."""
        distance = np.nan_to_num(self.distance(levels, chroma))
        colour = distance > self.tolerance
        if self.tolerance > _EXACT and colour.any() and _is_smeared(distance):
            strongest = ndimage.maximum_filter(distance, 2 * _RINGING_REACH + 1)
            colour &= distance > np.minimum(_RINGING_SHARE * strongest, _SURE_COLOUR)
            colour &= strongest > _WINDOW  # Compression tints grey a little by itself.
        return grow(colour, 1)


def _averaged(planes: Plane) -> Plane:
    return ndimage.uniform_filter(np.nan_to_num(planes), _DITHER_SIDE, axes=(-2, -1))


def _is_smeared(distance: Plane) -> bool:
    """Tell compression, which spreads faint colour far, from scaling, which only blends a rim."""
    sure = distance > _SURE_COLOUR
    return bool(4 * np.count_nonzero((distance > 1.5) & ~grow(sure, 2)) > np.count_nonzero(sure))


def _trace_curve(levels: Plane, chroma: Plane) -> Plane:
    """Follow the median chroma from the commonest brightness outwards, without jumps."""
    bands = (levels // _BAND).astype(np.intp)
    counts = np.bincount(bands, minlength=256 // _BAND)
    points = {0.0: np.zeros(2)}
    first_lit = _DARK // _BAND
    start = first_lit + int(counts[first_lit:].argmax())
    if counts[start]:
        for way in (range(start, -1, -1), range(start, counts.size)):
            last, window = np.median(chroma[:, bands == start], axis=1), _WINDOW
            for band in way:
                members = np.flatnonzero(bands == band)
                near = members[np.abs(chroma[:, members].T - last).max(axis=1) <= window]
                if near.size >= 3:
                    last, window = np.median(chroma[:, near], axis=1), _WINDOW
                    points[float(np.median(levels[near]))] = last
                elif members.size < 3:
                    window = min(window + _BAND // 2, 2 * _WINDOW)
    known = sorted(points)
    values = np.array([points[level] for level in known]).T
    return np.array([np.interp(_LEVELS, known, channel) for channel in values], np.float32)


def _tolerance(distances: Plane) -> float:
    """Return how far rounding and compression move tissue off the curve."""
    near = distances[distances <= 2 * _WINDOW]
    faint = np.count_nonzero((near > _EXACT) & (near < 3.5))
    # However small a compressed patch of colour is, it has more faint pixels round it than in it.
    is_rare = faint <= min(0.002 * near.size, (distances.size - near.size) / 2 or np.inf)
    if is_rare and np.count_nonzero(near > _EXACT) <= 0.1 * near.size:
        return _EXACT
    return float(np.clip(2 * np.percentile(near, 85), 4, _WINDOW))
