"""The small U-Net that recognises an optic disc. `training/disc_finder` fits it."""

from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from srcl import _core
from srcl._runtime.memory import aligned_empty
from srcl._runtime.winograd import TAPS_TO_POINTS
from srcl.features._filters import gaussian_matrix
from srcl.features._pictures import Pixels

# A view's sides are multiples of BLOCK, and there is one vote for each square of VOTE_STEP.
BLOCK, VOTE_STEP = 16, 4
# A vote gives sizes and shifts in this unit, and the disc is outlined at the other radius.
UNIT_RADIUS, OUTLINE_RADIUS = 10.0, 20.0
_LIGHTING_SIGMA = 16.0
# A blur so wide has one singular value over 3e-5 for every 8 pixels, at most.
_PIXELS_PER_RANK = 8
_WIDEST_VECTOR = 16
# For fewer values, fetching twice the weights costs more than Winograd's method saves.
_LEAST_FOR_WINOGRAD = 5000


class Votes(NamedTuple):
    """What each part of a view says, in the view's pixels."""

    log_odds: Pixels  # That it lies in the middle of a disc.
    row: Pixels
    column: Pixels
    radius: Pixels


def normalise(rgb: Pixels, visible: NDArray[np.bool_]) -> Pixels:
    """Return the network's four channels: the colours less the lighting, and what is visible."""
    planes = np.ascontiguousarray(rgb.transpose(2, 0, 1), np.float32)
    weight = np.ascontiguousarray(visible, np.float32)
    view = np.empty((*visible.shape, 4), np.float32)
    rank = BLOCK * -(-max(visible.shape) // (BLOCK * _PIXELS_PER_RANK))
    down, (spread, gather) = (_blur_factors(size, rank) for size in visible.shape)
    _core.remove_lighting(planes, weight, *down, spread.T.copy(), gather.T.copy(), view)
    return view


@lru_cache(maxsize=32)
def _blur_factors(size: int, rank: int) -> tuple[Pixels, Pixels]:
    """Return a narrow matrix and a flat one, whose product is the lighting's blur of a column."""
    left, values, right = np.linalg.svd(gaussian_matrix(size, _LIGHTING_SIGMA).astype(float))
    spread, gather = np.zeros((size, rank), np.float32), np.zeros((rank, size), np.float32)
    spread[:, :size], gather[:size] = (left * values)[:, :rank], right[:rank]
    return spread, gather


def vote(view: Pixels) -> Votes:
    return _read_votes(_middle_layers(view)[1])


def segment(view: Pixels) -> tuple[Votes, Pixels]:
    """Also return the chance that each 2x2 block of the view lies in the disc."""
    fine, middle = _middle_layers(view)
    return _read_votes(middle), expit(_mix(_rise(middle, fine, 0), "mask")[..., 0])


def _middle_layers(view: Pixels) -> tuple[Pixels, Pixels]:
    """Return the features on the way down at half size, and on the way up at a quarter."""
    levels = [view]
    for level in range(4):
        levels.append(_refine(_convolve(levels[-1], f"halve{level}", 2), f"down{level}"))
    return levels[1], _rise(_rise(levels[4], levels[3], 2), levels[2], 1)


def _read_votes(features: Pixels) -> Votes:
    log_odds, down, across, size = _mix(features, "vote").transpose(2, 0, 1)
    rows, columns = (np.arange(0.5, n, dtype=np.float32) * VOTE_STEP for n in log_odds.shape)
    rows, columns = rows[:, None] + UNIT_RADIUS * down, columns + UNIT_RADIUS * across
    return Votes(log_odds, rows, columns, UNIT_RADIUS * np.exp(size.clip(-2, 2)))


def _rise(coarse: Pixels, fine: Pixels, level: int) -> Pixels:
    """Overwrites `fine`."""
    _core.add_doubled(_mix(coarse, f"narrow{level}"), fine)
    return _refine(fine, f"up{level}")


def _refine(features: Pixels, layer: str) -> Pixels:
    """`_convolve` for 3x3 windows at a stride of 1, in half of the products."""
    if features.size < _LEAST_FOR_WINOGRAD:
        return _convolve(features, layer)
    weights, bias, n_outputs = _kernel_layer(layer, for_winograd=True)
    result = np.empty((*features.shape[:2], n_outputs), np.float32)
    _core.convolve_by_winograd(features, weights, bias, result)
    return result


def _convolve(features: Pixels, layer: str, stride: int = 1, floor: float = 0) -> Pixels:
    """A convolution and a rectifier."""
    weights, bias, n_outputs = _kernel_layer(layer)
    rows, columns, _ = features.shape
    result = np.empty((rows // stride, columns // stride, n_outputs), np.float32)
    _core.convolve(np.ascontiguousarray(features), weights, bias, floor, result)
    return result


def _mix(features: Pixels, layer: str) -> Pixels:
    return _convolve(features, layer, floor=-np.inf)


@cache
def _kernel_layer(layer: str, *, for_winograd: bool = False) -> tuple[Pixels, Pixels, int]:
    weights, bias = _weights()[layer], _weights()[f"{layer}_bias"]
    if for_winograd:
        weights = (TAPS_TO_POINTS @ weights.reshape(3, -1)).reshape(-1, len(bias))
    filling = (0, -len(bias) % _WIDEST_VECTOR)
    aligned = aligned_empty(len(weights), len(bias) + filling[1])
    aligned[...] = np.pad(weights, ((0, 0), filling))
    return aligned, np.pad(bias, filling), len(bias)


@cache
def _weights() -> dict[str, Pixels]:
    with (files(__package__) / "disc_finder.npz").open("rb") as file, np.load(file) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}
