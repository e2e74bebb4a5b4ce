"""The memory layout that the feature kernels work on, and its division into tasks."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl._runtime import run_tasks
from srcl._runtime.memory import aligned_empty

Plane = NDArray[np.float32]
Window = tuple[slice, ...]

_WIDEST_VECTOR = 16
# Bands need no overlap, so they are small, and threads end together.
_BAND_OPERATIONS, _WIDEST_BAND = 2e7, 768
_SHEET_TILE = (1, 64, 256)
_VOLUME_TILE = (12, 24, 128)


class Tile(NamedTuple):
    """One task's pixels, as slices of the image and as the ``box`` that kernels take."""

    window: Window
    box: tuple[int, ...]


class Canvas:
    """Flat float32 planes that hold a (z, y, x) image between margins of zeros.

    Neighbouring rows, and neighbouring slices, share the margin between them.
    """

    def __init__(self, shape: Sequence[int], margin: Any, n_jobs: int | None) -> None:
        self.shape = tuple(shape)
        self.n_jobs = n_jobs
        pitch = whole_vectors(shape[2] + margin[2])
        self.strides = (pitch * (shape[1] + margin[1]), pitch, 1)
        # A group of shifts reads up to twice the margin away, and a block may hang over the edge.
        guard = 2 * int(np.dot(margin, self.strides)) + _WIDEST_VECTOR * (pitch + 4)
        self._start = whole_vectors(guard)
        # Planes a multiple of 4 kB apart would compete for the same cache sets.
        self._length = _round_up(2 * self._start + shape[0] * self.strides[0], 1024) + 112
        self._tile_size = _VOLUME_TILE if margin[0] else _SHEET_TILE

    @functools.cached_property
    def tiles(self) -> tuple[Tile, ...]:
        return _split(self.shape, self._tile_size, self._start, self.strides)

    def planes(self, count: int) -> Plane:
        """Return ``count`` planes of zeros that start on a cache line."""
        planes = aligned_empty(count, self._length)
        # Clearing a gigabyte in one call would hold up Ctrl-C. NumPy clears bytes fastest.
        run_tasks(lambda plane: plane.fill(0), planes.view(np.uint8), self.n_jobs)
        return planes

    def image(self, plane: Plane) -> Plane:
        """Return the (z, y, x) view of a plane."""
        body = plane[self._start : self._start + self.shape[0] * self.strides[0]]
        return body.reshape(self.shape[0], -1, self.strides[1])[:, : self.shape[1], : self.shape[2]]

    def offsets(self, shifts: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the flat offset of each (z, y, x) shift."""
        return shifts @ np.array(self.strides, np.intp)

    def positions(self, points: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the flat position of each (z, y, x) pixel."""
        return self._start + self.offsets(points)

    def bands(self, corner: Any, shape: Sequence[int], steps: Any, cost: int) -> tuple[Tile, ...]:
        """Return flat tiles for a grid of this shape, with these steps between slices and rows."""
        strides = (*np.multiply(self.strides[:2], steps).tolist(), 1)
        width = min(shape[2], _WIDEST_BAND)
        largest = 1, max(int(_BAND_OPERATIONS / (cost * width)), 1), width
        return _split(tuple(shape), largest, int(self.positions(corner)), strides)

    def keep_tiles(self, wanted: NDArray[np.bool_]) -> None:
        """Drop the tiles that hold no wanted pixel, so that no step runs there."""
        self.tiles = tuple(tile for tile in self.tiles if wanted[tile.window].any())

    def run(self, step: Callable[[Tile], Any]) -> None:
        """Run one step on every tile; the next step may then read its results anywhere."""
        run_tasks(step, self.tiles, self.n_jobs)


@functools.lru_cache(maxsize=4)  # Frames of a video are split alike.
def _split(
    shape: tuple[int, ...], largest: tuple[int, ...], origin: int, strides: tuple[int, ...]
) -> tuple[Tile, ...]:
    tiles = []
    for window in itertools.product(*map(split_evenly, shape, largest, (1, 1, _WIDEST_VECTOR))):
        depth, height, width = (part.stop - part.start for part in window)
        start = sum(part.start * step for part, step in zip(window, strides, strict=True))
        size = (depth, height, whole_vectors(width))
        tiles.append(Tile(window, (origin + start, *size, *strides[:2])))
    return tuple(tiles)


def split_evenly(length: int, largest: int, unit: int = 1) -> list[slice]:
    """Cut a length into near-equal parts that start at multiples of ``unit``."""
    count, units = -(-length // largest), -(-length // unit)
    cuts = [min(length, unit * (units * part // count)) for part in range(count + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]


def whole_vectors(count: int) -> int:
    """Round up to a whole number of vectors on any build."""
    return _round_up(count, _WIDEST_VECTOR)


def _round_up(count: int, unit: int) -> int:
    return -(-int(count) // unit) * unit
