"""A small U-Net on the package's kernels, and its use to recognise an optic disc.

`training/disc_finder` fits those weights. The cup's tracer is the same network with others.
"""

import zlib
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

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


class UNet:
    """Four levels down and three up. Features are (row, column, channel).

    Each layer is a matrix of (row x column x input, output) under its name, and a bias.
    """

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.checksum = f"{zlib.crc32(weights['mask'].tobytes()):08x}"  # Any training changes it.
        self._packed: dict[tuple[str, bool], tuple[Pixels, Pixels, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy packs its weights anew, since the kernels need them aligned."""
        return UNet, (self.weights,)

    def middle_layers(self, view: Pixels) -> tuple[Pixels, Pixels]:
        """Return the features on the way down at half size, and on the way up at a quarter."""
        levels = [view]
        for level in range(4):
            halved = self.convolve(levels[-1], f"halve{level}", stride=2)
            levels.append(self.refine(halved, f"down{level}"))
        return levels[1], self._rise(self._rise(levels[4], levels[3], 2), levels[2], 1)

    def chances(self, fine: Pixels, middle: Pixels) -> Pixels:
        """Return the chance that each 2x2 block of the view lies inside what is sought."""
        return np.asarray(expit(self.mix(self._rise(middle, fine, 0), "mask")[..., 0]))

    def convolve(self, features: Pixels, layer: str, stride: int = 1, floor: float = 0) -> Pixels:
        """A convolution and a rectifier."""
        weights, bias, n_outputs = self._pack(layer, for_winograd=False)
        rows, columns, _ = features.shape
        result = np.empty((rows // stride, columns // stride, n_outputs), np.float32)
        _core.convolve(np.ascontiguousarray(features), weights, bias, floor, result)
        return result

    def refine(self, features: Pixels, layer: str) -> Pixels:
        """`convolve` for 3x3 windows at a stride of 1, in half of the products."""
        if features.size < _LEAST_FOR_WINOGRAD:
            return self.convolve(features, layer)
        weights, bias, n_outputs = self._pack(layer, for_winograd=True)
        result = np.empty((*features.shape[:2], n_outputs), np.float32)
        _core.convolve_by_winograd(features, weights, bias, result)
        return result

    def mix(self, features: Pixels, layer: str) -> Pixels:
        return self.convolve(features, layer, floor=-np.inf)

    def _rise(self, coarse: Pixels, fine: Pixels, level: int) -> Pixels:
        """Overwrites `fine`."""
        _core.add_doubled(self.mix(coarse, f"narrow{level}"), fine)
        return self.refine(fine, f"up{level}")

    def _pack(self, layer: str, *, for_winograd: bool) -> tuple[Pixels, Pixels, int]:
        if (layer, for_winograd) not in self._packed:
            weights, bias = (self.weights[n].astype(np.float32) for n in (layer, f"{layer}_bias"))
            if for_winograd:
                weights = (TAPS_TO_POINTS @ weights.reshape(3, -1)).reshape(-1, len(bias))
            filling = (0, -len(bias) % _WIDEST_VECTOR)
            aligned = aligned_empty(len(weights), len(bias) + filling[1])
            aligned[...] = np.pad(weights, ((0, 0), filling))
            self._packed[layer, for_winograd] = aligned, np.pad(bias, filling), len(bias)
        return self._packed[layer, for_winograd]


@cache
def shipped_network(name: str) -> UNet:
    with (files(__package__) / f"{name}.npz").open("rb") as file, np.load(file) as stored:
        return UNet(dict(stored))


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
    finder = shipped_network("disc_finder")
    return _read_votes(finder.mix(finder.middle_layers(view)[1], "vote"))


def segment(view: Pixels) -> tuple[Votes, Pixels]:
    """Also return the chance that each 2x2 block of the view lies in the disc."""
    finder = shipped_network("disc_finder")
    fine, middle = finder.middle_layers(view)
    return _read_votes(finder.mix(middle, "vote")), finder.chances(fine, middle)


def _read_votes(outputs: Pixels) -> Votes:
    log_odds, down, across, size = outputs.transpose(2, 0, 1)
    rows, columns = (np.arange(0.5, n, dtype=np.float32) * VOTE_STEP for n in log_odds.shape)
    rows, columns = rows[:, None] + UNIT_RADIUS * down, columns + UNIT_RADIUS * across
    return Votes(log_odds, rows, columns, UNIT_RADIUS * np.exp(size.clip(-2, 2)))
