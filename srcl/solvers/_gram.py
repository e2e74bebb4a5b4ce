"""The inner products of a dictionary's atoms, shared by every signal that is coded on it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl import _core
from srcl._runtime import effective_n_jobs, run_tasks
from srcl._runtime.memory import aligned_empty

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# The matrix, and a solver's factor of it, take 134 MB each at this size.
MOST_FULL_ATOMS = 4096
# A batch that pays for a larger matrix may have one of up to 2 GB, as it would in scikit-learn.
_MOST_ATOMS_EVER_FULL = 16384
# In multiply-adds of the matrix, as measured: one of a pass over the atoms, an entry, and a call.
_PASS_COST, _ENTRY_COST, _CALL_COST = 4, 60, 1e6
# Past 32 MB an allocator asks the system for fresh pages, whose faults make an entry cost more.
_MOST_ATOMS_IN_HEAP, _FRESH_ENTRY_COST = 2048, 300
_BATCH_VALUES = 2**21
_BAND_WORK = 4e9  # multiply-adds in one BLAS call, which Ctrl-C cannot interrupt
# OpenBLAS has a fixed number of buffers, one for each caller at work.
MOST_BLAS_CALLERS = 16


class Gram:
    """``atoms @ atoms.T``: held whole in ``matrix`` if that is small, else computed in parts."""

    def __init__(
        self,
        atoms: Floats,
        matrix: Floats | None = None,
        *,
        whole: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.atoms = atoms
        self.n_atoms, self.n_features = atoms.shape
        self.batch_size = max(_BATCH_VALUES // self.n_atoms, 1)
        self.matrix = matrix
        if matrix is None and whole and self.n_atoms <= MOST_FULL_ATOMS:
            self.fill(n_jobs)

    @cached_property
    def diagonal(self) -> Floats:
        if self.matrix is None:
            return np.asarray(np.einsum("ij,ij->i", self.atoms, self.atoms))
        return self.matrix.diagonal().copy()

    @cached_property
    def contiguous_atoms(self) -> Floats:
        return np.ascontiguousarray(self.atoms)

    def products(self) -> _core.Products:
        """What the kernels read the products from."""
        return _core.Products(self.matrix, self.contiguous_atoms if self.matrix is None else None)

    def is_worth_filling(self, n_signals: int, n_passes: float) -> bool:
        """Whether the matrix costs less than reading the atoms so many times for each signal."""
        if self.matrix is not None or self.n_atoms > _MOST_ATOMS_EVER_FULL:
            return False
        reading = n_signals * n_passes * self.atoms.size * _PASS_COST
        entry = _ENTRY_COST if self.n_atoms <= _MOST_ATOMS_IN_HEAP else _FRESH_ENTRY_COST
        return reading > self.n_atoms**2 * (self.n_features + entry) + _CALL_COST

    def fill(self, n_jobs: int | None = None) -> None:
        self.matrix = self_products(self.atoms, n_jobs)

    def correlate(
        self, signals: Floats, n_jobs: int | None = None, *, fill: bool = False
    ) -> Floats:
        """``signals @ atoms.T``, and if asked the matrix. No cut depends on ``n_jobs``."""
        # The matrix costs as much as half its height in signals, which the cuts allow for.
        tallest = max(len(signals) // 2 + self.n_atoms // 4, 128) if fill else np.inf
        out = np.empty((len(signals), self.n_atoms))
        tasks: list[Callable[[], Any]] = [
            partial(np.matmul, signals[band], self.atoms.T, out=out[band])
            for band in _bands(len(signals), self.atoms.size, tallest)
        ]
        if fill and len(tasks) == 1:
            self.fill(n_jobs)
        elif fill:
            tasks.insert(0, partial(self.fill, n_jobs))
        run_products(operator.call, tasks, n_jobs)
        return out

    def subset(self, indices: Indices) -> Gram:
        return _Subset(self, indices)

    def block(self, indices: Indices) -> Floats:
        """The matrix among some of the atoms."""
        return self_products(self.atoms[indices])

    def multiply(self, weights: Floats, indices: Indices) -> Floats:
        """``weights @ matrix[indices]``, without forming those rows."""
        return self.correlate(weights @ self.atoms[indices])


class _Subset(Gram):
    """Some of the atoms. They are copied only when read, as solvers seldom need them."""

    def __init__(self, whole: Gram, indices: Indices) -> None:
        self._whole, self._indices = whole, indices
        self.n_atoms, self.n_features = len(indices), whole.n_features
        self.batch_size = max(_BATCH_VALUES // self.n_atoms, 1)
        if whole.matrix is not None:
            self.matrix = whole.matrix.take(indices[:, None] * whole.n_atoms + indices)
        else:
            self.matrix = whole.block(indices) if self.n_atoms <= MOST_FULL_ATOMS else None
        self.diagonal = whole.diagonal[indices]

    @cached_property
    def atoms(self) -> Floats:  # type: ignore[override]
        return self._whole.atoms[self._indices]


def run_products(
    product: Callable[[Any], Any], parts: Iterable[Any], n_jobs: int | None
) -> list[Any]:
    """`run_tasks` for work that calls BLAS."""
    return run_tasks(product, parts, min(effective_n_jobs(n_jobs), MOST_BLAS_CALLERS))


def _bands(n_rows: int, work_per_row: int, tallest: float = np.inf) -> list[slice]:
    height = max(int(min(_BAND_WORK / max(work_per_row, 1), tallest)), 64)
    return [slice(start, start + height) for start in range(0, n_rows, height)]


def self_products(atoms: Floats, n_jobs: int | None = None) -> Floats:
    bands = _bands(len(atoms), atoms.size)
    out = aligned_empty(len(atoms), len(atoms), dtype=np.float64)
    if len(bands) == 1:
        return np.matmul(atoms, atoms.T, out=out)

    def fill(band: slice) -> None:
        above = slice(band.start)
        np.matmul(atoms[band], atoms[band].T, out=out[band, band])
        np.matmul(atoms[band], atoms[above].T, out=out[band, above])
        out[above, band] = out[band, above].T

    run_products(fill, bands[::-1], n_jobs)
    return out
