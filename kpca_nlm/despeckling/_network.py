"""A small U-Net that is told the speckle's level and grain. training/despeckling trains it."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane, split_evenly
from kpca_nlm.despeckling._mosaic import LocalMean
from srcl._runtime import checkpoint, with_helpers
from srcl._runtime.memory import aligned_empty
from srcl._runtime.winograd import TAPS_TO_POINTS

_DEPTHS = 4
# The convolutions reach 91 pixels from a cell, and the coarsest cell is 16 wide.
REACH = 91 + 15
RAMP_SLOPE = 1.5
USUAL_GRAIN = 2.5
_PIXELS_PER_THREAD = 8000
_VALUES_PER_BAND = 1_400_000
# The kernel takes 4x4 cells at a time.
_SITE = 4


class _Grid(enum.IntEnum):
    """The kernel's ``LayerKind``."""

    SAME = 0
    COARSER = 1
    FINER = 2


class _Outcome(enum.IntEnum):
    """The kernel's ``Outcome``."""

    REPLACE = 0
    RECTIFY = 1
    ADD = 2


@functools.cache
def stored_weights() -> dict[str, NDArray[np.float16]]:
    """Return each layer as (row, column, input, output)."""
    with resources.files(__package__).joinpath("weights.npz").open("rb") as file:
        return dict(np.load(file))


@functools.cache
def _kernel_weights() -> dict[str, Plane]:
    stored = dict(stored_weights())
    last = stored["tail"]
    # On one grid the kernel gives as many channels as it takes.
    stored["tail"] = np.pad(last, [(0, 0)] * 3 + [(0, last.shape[2] - last.shape[3])])
    layers = {}
    for name, layer in stored.items():
        weights = layer.astype(float)
        if len(weights) == 3:
            weights = np.einsum("ar,rcio->acio", TAPS_TO_POINTS, weights)
            weights = np.einsum("bc,acio->abio", TAPS_TO_POINTS, weights)
        layers[name] = aligned_empty(weights.size // weights.shape[3], weights.shape[3])
        layers[name][...] = weights.reshape(layers[name].shape)
    return layers


def run_network(
    picture: Plane, level: Plane, grain: Sequence[float], tissue: NDArray[np.bool_], n_threads: int
) -> Plane:
    """Estimate the tissue of a mosaic without its speckle. All pictures are zero elsewhere."""
    with _crew(min(n_threads, picture.size // _PIXELS_PER_THREAD)) as crew:
        estimate = LocalMean(tissue)(picture)
        layers = _Layers(tissue, level, grain, crew)
        layers.start(picture, estimate)
        for depth in range(_DEPTHS):
            if depth:
                layers.change_grid(f"down.{depth - 1}", depth - 1, depth)
            layers.add_block(f"encode.{depth}", depth)
        for depth in reversed(range(_DEPTHS - 1)):
            layers.change_grid(f"up.{depth}", depth + 1, depth)
            layers.add_block(f"decode.{depth}", depth)
        layers.finish(picture, tissue, estimate)
    return estimate


@contextmanager
def _crew(n_threads: int) -> Iterator[_core.Crew]:
    crew = _core.Crew(n_threads)
    with with_helpers(crew.serve, crew.dismiss, crew.size - 1):
        yield crew
        crew.dismiss()


class _Layers:
    """Holds the features at each depth, and runs layers on the cells with tissue.

    What lasts for one layer only is held a band of rows at a time, which bounds its memory.
    """

    def __init__(
        self, tissue: NDArray[np.bool_], level: Plane, grain: Sequence[float], crew: _core.Crew
    ) -> None:
        self._crew = crew
        self._bias_terms = np.array([1, *np.log(np.divide(grain, USUAL_GRAIN))], np.float32)
        margins = [(0, -length % (_SITE << _DEPTHS)) for length in tissue.shape]
        used = tissue
        if np.any(margins):
            used, level = np.pad(tissue, margins), np.pad(level, margins)
        self._used, self._levels, self._bands, shapes, spare = [], [], [], [], 0
        for depth in range(_DEPTHS):
            used = (used[::2] | used[1::2]).view(np.uint16) != 0
            self._used.append(used.view(np.uint8))
            level = level[::2] + level[1::2]
            level = (level[:, ::2] + level[:, 1::2]) / 4
            self._levels.append(level)
            row = used.shape[1] + 2, _kernel_weights()[f"encode.{depth}.first"].shape[1]
            shapes.append((len(used) + 2, *row))
            rows = min(_SITE * max(_VALUES_PER_BAND // (_SITE * math.prod(row)), 1), len(used))
            self._bands.append(split_evenly(len(used), rows, _SITE))
            spare = max(spare, (rows + _SITE + 2) * math.prod(row))
        # One block of memory stays with the allocator from call to call, where many would not.
        ends = np.cumsum([spare, *map(math.prod, shapes)])
        self._spare, *parts = np.split(aligned_empty(int(ends[-1])), ends[:-1])
        self._features = list(map(_bordered, parts, shapes))

    def start(self, picture: Plane, mean: Plane) -> None:
        """Run the first layer, on the picture less its local mean."""
        used, features = self._used[0], self._features[0]
        for band in self._bands[0]:
            top, height = 2 * band.start - 1, 2 * (band.stop - band.start) + 2
            source = self._spare[: height * (2 * used.shape[1] + 2)].reshape(height, -1, 1)
            source.fill(0)
            rows = slice(max(top, 0), min(top + height, len(picture)))
            inside = source[rows.start - top :, 1:, 0][: len(picture[rows]), : picture.shape[1]]
            np.subtract(picture[rows], mean[rows], out=inside)
            target = _with_border(features, band)
            self._apply("head", _Grid.COARSER, _Outcome.REPLACE, used[band], source, target)

    def change_grid(self, name: str, old: int, new: int) -> None:
        """Replace a coarser grid's features, or add to those of a finer one."""
        kind = (_Grid.COARSER, _Outcome.REPLACE) if new > old else (_Grid.FINER, _Outcome.ADD)
        self._apply(name, *kind, self._used[new], self._features[old], self._features[new])

    def add_block(self, name: str, depth: int) -> None:
        """Add two layers' result to their input. The first runs a site ahead of the second."""
        used, features, bands = self._used[depth], self._features[depth], self._bands[depth]
        tallest = max(band.stop - band.start for band in bands)
        hidden = _bordered(self._spare, (tallest + _SITE + 2, *features.shape[1:]))
        bias = self._bias_terms @ _kernel_weights()[f"{name}.bias"]
        ahead = slice(0, 0)
        for band in bands:
            ahead = slice(ahead.stop, min(band.stop + _SITE, len(used)))
            source, height = _with_border(features, ahead), band.stop - band.start
            target = hidden[ahead.start - band.start :][: len(source)]
            target[-1] = 0
            first = f"{name}.first", _Grid.SAME, _Outcome.RECTIFY
            self._apply(*first, used[ahead], source, target, self._levels[depth][ahead], bias)
            source, target = hidden[: height + 2], _with_border(features, band)
            self._apply(f"{name}.second", _Grid.SAME, _Outcome.ADD, used[band], source, target)
            hidden[: _SITE + 1] = hidden[height : height + _SITE + 1]

    def finish(self, picture: Plane, tissue: NDArray[np.bool_], mean: Plane) -> None:
        """Run the last layer, and turn the local mean into the estimate."""
        for band in self._bands[0]:
            source = _with_border(self._features[0], band)
            cells = _bordered(self._spare, source.shape)
            self._apply("tail", _Grid.SAME, _Outcome.REPLACE, self._used[0][band], source, cells)
            rows = slice(2 * band.start, 2 * band.stop)
            used = tissue[rows].view(np.uint8)
            _core.add_ramps(self._crew, cells[1:-1], picture[rows], used, RAMP_SLOPE, mean[rows])

    def _apply(
        self,
        name: str,
        grid: _Grid,
        outcome: _Outcome,
        used: NDArray[np.uint8],
        source: Plane,
        target: Plane,
        *biases: Plane,
    ) -> None:
        checkpoint()
        if len(used):
            weights = _kernel_weights()[name]
            _core.apply_layer(self._crew, grid, outcome, source, weights, used, target, *biases)


def _with_border(features: Plane, band: slice) -> Plane:
    return features[band.start : band.stop + 2]


def _bordered(memory: Plane, shape: tuple[int, ...]) -> Plane:
    features = memory[: math.prod(shape)].reshape(shape)
    features[:: shape[0] - 1] = features[:, :: shape[1] - 1] = 0
    return features
