"""Cuts an image into equal blocks, and gives each lane of a vector a block of its own.

A kernel then reads like scalar code: every shift is an aligned load, and a sum along any axis
slides in a register. Each block carries its own margin, so no pixel has two writers, and a
pixel's result does not depend on the block that it falls in.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from srcl._runtime import effective_n_jobs, run_tasks
from srcl._runtime.memory import aligned_empty

Shape = tuple[int, ...]
Vectors = NDArray[np.float32]
Worker = Callable[[Iterator[Sequence[Shape]]], Iterator[None]]

# Work is counted in pixel pairs of one lane, each of which takes a few nanoseconds.
WORK_PER_CALL = 10_000_000
_LEAST_WORK_PER_THREAD = 100_000
_SECONDS_PER_TURN = 0.25


class BlockLanes:
    """The blocks of one image, and the layout of a group of them in the kernels' arrays.

    ``longest`` is an axis and the most pixels that a block may have along it, and it has about
    ``volume`` in all. Its sides are multiples of ``multiple``. ``work`` is the number of pairs for
    each pixel.
    """

    def __init__(
        self,
        shape: Shape,
        margin: Shape,
        *,
        longest: tuple[int, int],
        volume: int,
        work: float,
        n_jobs: int | None,
        multiple: int = 1,
    ) -> None:
        self.image_shape, self.margin = shape, margin
        self.lanes = _core.float_lanes()
        worthwhile = int(math.prod(shape) * work / (self.lanes * _LEAST_WORK_PER_THREAD))
        self.n_threads = max(1, min(effective_n_jobs(n_jobs), worthwhile))
        sides = _block_shape(shape, self.lanes * self.n_threads, longest, volume)
        self.shape = tuple(-(-side // multiple) * multiple for side in sides)
        self.outer = tuple(side + 2 * edge for side, edge in zip(self.shape, margin, strict=True))
        steps = [math.prod(self.outer[axis + 1 :]) for axis in range(len(shape))]
        self.strides = np.array(steps, dtype=np.intp)
        self._axes = np.array(list(zip(shape, self.shape, margin, strict=True)), np.intp)
        self.origin = sum(edge * step for edge, step in zip(margin, steps, strict=True))

    def allocate(self, *shapes: Shape) -> list[Vectors]:
        """An aligned, empty array of each shape, with a last axis for the lanes.

        They share one allocation, which the allocator keeps for the next call rather than
        returning it to the system, whose page faults would cost a tenth of the time.
        """
        sizes = [math.prod(shape) * self.lanes for shape in shapes]
        memory, starts = aligned_empty(sum(sizes)), itertools.accumulate(sizes, initial=0)
        return [
            memory[start : start + size].reshape(*shape, self.lanes)
            for start, size, shape in zip(starts, sizes, shapes, strict=False)
        ]

    def gather(
        self, image: Vectors, corners: Sequence[Shape], vectors: Vectors, factor: float = 1
    ) -> None:
        """Copy the block at each corner into one lane, mirroring where its margin overhangs.

        The image is contiguous, and may have a last axis of channels.
        """
        places = np.array(corners, np.intp)
        _core.lanes_gather(
            self._image_rows(image), self._axes, places, self._block_rows(vectors), factor
        )

    def scatter(
        self, vectors: Vectors, corners: Sequence[Shape], image: Vectors, factor: float = 1
    ) -> None:
        """Copy each lane back, without its margin or any channel that the image lacks."""
        places = np.array(corners, np.intp)
        _core.lanes_scatter(
            self._block_rows(vectors), self._axes, places, self._image_rows(image), factor
        )

    def _image_rows(self, image: Vectors) -> Vectors:
        return image.reshape(math.prod(self.image_shape[:-1]), self.image_shape[-1], -1)

    def _block_rows(self, vectors: Vectors) -> Vectors:
        return vectors.reshape(math.prod(self.outer[:-1]), self.outer[-1], -1, self.lanes)

    def mark_inside(self, corners: Sequence[Shape], vectors: Vectors) -> None:
        """Put 1 where a block's pixel is in the image, and 0 where it is mirrored."""
        vectors.fill(0)
        for lane, corner in enumerate(corners):
            first = np.subtract(self.margin, corner)
            vectors[..., lane][tuple(map(slice, first.clip(0), first + self.image_shape))] = 1

    def run(self, worker: Worker) -> None:
        """Share the groups of blocks among threads.

        A worker takes groups of corners from an iterator, and yields after each kernel call.
        Threads rejoin the caller a few times a second, so Ctrl-C gets through a long block.
        """
        starts = map(range, itertools.repeat(0), self.image_shape, self.shape)
        corners = list(itertools.product(*starts))
        groups = [corners[i : i + self.lanes] for i in range(0, len(corners), self.lanes)]
        shared = iter(groups)
        workers = [worker(shared) for _ in range(min(self.n_threads, len(groups)))]
        while workers:
            unfinished = run_tasks(_take_turn, workers, self.n_threads)
            workers = list(itertools.compress(workers, unfinished))


def in_calls(rows: NDArray[np.intp], work_per_row: int) -> Iterator[NDArray[np.intp]]:
    """Split a kernel's list of jobs into calls of a few hundredths of a second."""
    count = max(1, WORK_PER_CALL // work_per_row)
    return (rows[start : start + count] for start in range(0, len(rows), count))


def _take_turn(worker: Iterator[None]) -> bool:
    deadline = time.monotonic() + _SECONDS_PER_TURN
    return any(time.monotonic() > deadline for _ in worker)


def _block_shape(shape: Shape, n_lanes: int, longest: tuple[int, int], volume: int) -> Shape:
    """Near-equal sides, in a number of blocks that leaves none of ``n_lanes`` idle."""
    counts = [1] * len(shape)
    limited, limit = longest

    def sides() -> list[int]:
        return [-(-size // count) for size, count in zip(shape, counts, strict=True)]

    def axis_to_cut() -> int:
        lengths = sides()
        return limited if lengths[limited] > limit else lengths.index(max(lengths))

    for factor in range(2, n_lanes + 1):
        while n_lanes % factor == 0:
            counts[axis_to_cut()] *= factor
            n_lanes //= factor
    increments = counts.copy()
    while sides()[limited] > limit or math.prod(sides()) > volume:
        axis = axis_to_cut()
        counts[axis] += increments[axis]
    return tuple(sides())
