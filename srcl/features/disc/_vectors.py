"""From a patch round an optic disc to the numbers that tell how far its cup reaches."""

import math
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl import _core
from srcl.features._filters import close_vessels, gradient, quantiles, remove_glints, smooth
from srcl.features._pictures import Box, Pixels, resample, scale_box, whole_box

from ._frame import MARGIN

# Every disc is stretched to a circle in a square patch. Coordinates are in disc radii.
_SIDE = 96
_AXIS = ((np.arange(_SIDE) + 0.5) * 2 / _SIDE - 1).astype(np.float32) * MARGIN
_DOWN, _ACROSS = np.meshgrid(_AXIS, _AXIS, indexing="ij")
PATCH_RADII = np.hypot(_DOWN, _ACROSS)
_OUTWARD_DOWN, _OUTWARD_ACROSS = _DOWN / PATCH_RADII, _ACROSS / PATCH_RADII
_DISC, _MIDDLE = PATCH_RADII < 1, PATCH_RADII < 0.8
_INNER_RIM = (PATCH_RADII > 0.75) & (PATCH_RADII < 0.95)
_BEYOND_RIM = np.where(PATCH_RADII < 0.9, np.float32(0), -np.inf)


def mean_over(region: NDArray[np.bool_]) -> Pixels:
    """Return the weights whose product with a flat patch is its mean in the region."""
    return np.asarray(region.ravel() / np.count_nonzero(region), np.float32)


DISC_MEAN, _INNER_MEAN = mean_over(_DISC), mean_over(PATCH_RADII < 0.9)
# A level and two slopes, and their least squares fit to a ring, on which they are orthogonal.
_TILTS = np.array([np.ones_like(_DOWN), _DOWN, _ACROSS]).reshape(3, -1)
_FIT_TO_RIM = _TILTS * mean_over((PATCH_RADII > 0.85) & (PATCH_RADII < 1.1))
_FIT_TO_RIM /= (_FIT_TO_RIM * _TILTS).sum(axis=1, keepdims=True)

# In the patch's pixels, of which the disc spans 83.
_WIDEST_VESSEL = 13
_WIDEST_GLINT = 15
# How much brighter one half of the disc must be, in standard deviations, to overrule a stated side.
# On ORIGA's set A, 318 of 325 discs pass this for their side, and 2 for the other.
_CLEAR_SIDE = 0.15

_PAPER_SIDE = 50
_PALLOR_LEVELS = np.array([0.15, 0.3, 0.45, 0.6, 0.75], np.float32)
# Slopes then have about four times the variance of pallor between discs.
_SLOPE_WEIGHT, _PALLOR_WEIGHT = 0.13, 0.09
# Against the green surface; chosen by cross-validation on ORIGA's set A.
VESSEL_WEIGHT = 0.9
_COLOUR_WEIGHT, _WHITENESS_WEIGHT, _COURSE_WEIGHT, _OVALITY_WEIGHT = 0.67, 0.75, 0.7, 15.0
_MOST_OVALITY = 0.25
# The first guess then has about a third of the variance. From 8 to 16 does as well on set A.
GUESS_WEIGHT = 12.0


class _Maps(NamedTuple):
    """Two maps of a patch, and the usual size of their values."""

    first: Pixels
    second: Pixels
    usual: float


def disc_patch(
    image: NDArray[Any], box: Box, eye: str | None, *, is_doubtful: bool = False
) -> tuple[Pixels, str]:
    """Return the disc in RGB, with its temporal side to the right, and the eye.

    That is the given eye, unless a disc that is in no doubt clearly shows the other one.
    """
    patch = resample(image, scale_box(box, MARGIN), (_SIDE, _SIDE))
    # Red is often saturated over the whole disc.
    grey = smooth(patch[..., 1] + patch[..., 2], 0.7)
    if np.ptp(grey[_DISC]) < 1e-4:
        raise ValueError("the disc is blank")
    # The temporal half is the brighter one, and the trunks of the vessels avoid it.
    pallor = (2 * grey - close_vessels(grey, _WIDEST_VESSEL))[_MIDDLE]
    evidence = np.mean(pallor * np.sign(_ACROSS[_MIDDLE]))
    if eye is None or (not is_doubtful and abs(evidence) > _CLEAR_SIDE * pallor.std()):
        eye = "left" if evidence >= 0 else "right"
    return (patch[:, ::-1] if eye == "right" else patch), eye


def pixels(patch: Pixels) -> NDArray[np.float32]:
    surface = _level(close_vessels(smooth(patch[..., 1], 0.7), _WIDEST_VESSEL))
    image = np.broadcast_to(surface[..., None], (_SIDE, _SIDE, 3))
    values = resample(image, whole_box(image), (_PAPER_SIDE, _PAPER_SIDE))[..., 0].ravel()
    values = values - values.mean()
    return np.asarray(values / max(np.linalg.norm(values), np.float32(1e-6)))


def profiles(patch: Pixels, height_over_width: float) -> NDArray[np.float32]:
    """Describe brightness without vessels and with them, colour, and the unstretched shape."""
    red, green, blue = patch.transpose(2, 0, 1)
    smoothed = smooth(np.array([green, green / (red + 0.06 * patch.max()), green + blue]), 0.7)
    closed = close_vessels(smoothed, _WIDEST_VESSEL)
    surfaces = np.array([_level(surface) for surface in closed])
    surfaces[0] = remove_glints(surfaces[0], _WIDEST_GLINT)
    maps = [
        *(_slopes(surface, 2) for surface in surfaces),
        _slopes(smoothed[0], 1.5),
        _vessel_courses(smoothed[0], closed[0]),
    ]
    brightness, colour, whiteness, with_vessels, courses = _on_polar_grid(maps)
    pale_rows, coloured_rows = map(_pallor_by_row, smooth(surfaces[:2], 1.5))
    ovality = min(max(np.log(height_over_width), -_MOST_OVALITY), _MOST_OVALITY)
    blocks = [
        brightness,
        _levels_reached(pale_rows),
        VESSEL_WEIGHT * with_vessels,
        _COLOUR_WEIGHT * colour,
        _COLOUR_WEIGHT * _levels_reached(coloured_rows),
        np.array([_OVALITY_WEIGHT * ovality]),
        # Blue shows the cup where green is clipped. Sorted rows give its height wherever it lies.
        _WHITENESS_WEIGHT * whiteness,
        _levels_reached(np.sort(pale_rows)),
        _COURSE_WEIGHT * courses,
    ]
    return np.concatenate(blocks, dtype=np.float32)


def with_first_guess(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    """Append a linear guess at the ratio, which `training/starter` fits to generated discs.

    It draws discs with like cups together, so that a few near references are enough for a grade.
    """
    return np.append(vector, np.float32(GUESS_WEIGHT * (vector @ _guess_direction())))


@cache
def _guess_direction() -> NDArray[np.float64]:
    with (files(__package__) / "first_guess.npz").open("rb") as file, np.load(file) as stored:
        return np.asarray(stored["direction"], np.float64)


def _level(surface: Pixels) -> Pixels:
    """Return the values level round the rim, and of unit spread."""
    level = surface.ravel() - surface[_SIDE // 2, 0]  # Small values round less.
    level -= (_FIT_TO_RIM @ level) @ _TILTS
    spread = np.sqrt(DISC_MEAN @ (level - DISC_MEAN @ level) ** 2)
    return np.asarray(level / max(spread, 1e-5)).reshape(surface.shape)


def _gradient(surface: Pixels, sigma: float) -> tuple[Pixels, Pixels, Pixels]:
    """Return the slopes down and across, and the outward slope."""
    down, across = gradient(surface, sigma)
    return down, across, down * _OUTWARD_DOWN + across * _OUTWARD_ACROSS


def _slopes(surface: Pixels, sigma: float) -> _Maps:
    """Return the steepness and the inward slope, relative to the usual."""
    down, across, outward = _gradient(surface, sigma)
    squares = down**2 + across**2
    return _Maps(np.sqrt(squares), -outward, max(math.sqrt(_INNER_MEAN @ squares.ravel()), 1e-6))


def _vessel_courses(green: Pixels, closed: Pixels) -> _Maps:
    """Tell where vessels run outward and where they turn aside, as they do at the cup's wall."""
    vessels = np.sqrt((closed - green) / (closed + (0.025 * closed.max() + 1e-9)) + 1e-4)
    down, across, outward = _gradient(vessels, 1)
    around = down * _OUTWARD_ACROSS - across * _OUTWARD_DOWN
    steepness = np.sqrt(down**2 + across**2) + 1e-6
    # The angle is doubled, so that a vessel's two edges agree.
    cosine, sine = (outward**2 - around**2) / steepness, 2 * outward * around / steepness
    return _Maps(cosine, sine, _INNER_MEAN @ steepness.ravel())


def _on_polar_grid(maps: list[_Maps]) -> Pixels:
    """Return a row for each pair of maps."""
    planes = np.array([pair[:2] for pair in maps]).reshape(2 * len(maps), -1)
    starts, places, weights = _polar_grid()
    sums = np.empty((len(planes), len(starts) - 1), np.float32)
    _core.weigh_pixels(starts, places, weights, planes, sums)
    scales = np.array([[_SLOPE_WEIGHT / pair.usual] for pair in maps], np.float32)
    return sums.reshape(len(maps), -1) * scales


def _pallor_by_row(surface: Pixels) -> Pixels:
    """Return each row's palest value, where the rim has 0 and the peak 1."""
    rim, peak = quantiles(surface[_INNER_RIM], 0.5), quantiles(surface[_MIDDLE], 0.98)
    palest = (surface + _BEYOND_RIM).max(axis=1)[np.abs(_AXIS) < 0.89]
    return np.asarray((palest - rim) / max(peak - rim, 0.1), np.float32)


def _levels_reached(rows: Pixels) -> Pixels:
    reached = np.tanh((rows - _PALLOR_LEVELS[:, None]) / 0.12)
    return np.asarray(_PALLOR_WEIGHT * reached.reshape(-1, 2).mean(axis=1))


@cache
def _polar_grid() -> tuple[NDArray[np.intc], NDArray[np.intc], Pixels]:
    """Average a patch round 16 radii by 24 angles, the outer ones more.

    Return where each average starts, and the pixels and weights of all, one after another.
    """
    directions = np.arange(24)[:, None] * 2 * np.pi / 24
    turns = (1 - np.cos(np.arctan2(_DOWN, _ACROSS).ravel() - directions)) / 0.25**2
    counts, pixels, shares = [np.zeros(1, int)], [], []
    for radius in np.arange(0.05, 1.12, 0.07):
        offsets = ((PATCH_RADII.ravel() - radius) / 0.06) ** 2 / 2
        [near] = np.nonzero(offsets < 7)
        spread = offsets[near] + turns[:, near]
        cells, places = np.nonzero(spread < 7)
        weights = np.exp(-spread[cells, places])
        counts.append(np.bincount(cells))
        pixels.append(near[places])
        shares.append(weights * (radius**0.75 / np.bincount(cells, weights)[cells]))
    starts = np.concatenate(counts).cumsum(dtype=np.intc)
    return starts, np.concatenate(pixels, dtype=np.intc), np.concatenate(shares, dtype=np.float32)
