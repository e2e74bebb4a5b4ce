"""The inner products of a dictionary's atoms, shared by every signal that is coded on it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# The matrix, and a solver's factor of it, take 134 MB each at this size.
MOST_FULL_ATOMS = 4096
_BATCH_VALUES = 2**21
_BAND_WORK = 4e9  # multiply-adds in one BLAS call, which Ctrl-C cannot interrupt


class Gram:
    """``atoms @ atoms.T``: held whole in ``matrix`` if that is small, else computed in parts."""

    def __init__(self, atoms: Floats, matrix: Floats | None = None, *, whole: bool = True) -> None:
        self.atoms = atoms
        self.n_atoms = len(atoms)
        self.batch_size = max(_BATCH_VALUES // self.n_atoms, 1)
        if matrix is None and whole and self.n_atoms <= MOST_FULL_ATOMS:
            matrix = _self_products(atoms)
        self.matrix = matrix
        self.diagonal: Floats = (
            np.einsum("ij,ij->i", atoms, atoms) if matrix is None else matrix.diagonal().copy()
        )

    def correlate(self, signals: Floats) -> Floats:
        """``signals @ atoms.T``."""
        out = np.empty((len(signals), self.n_atoms))
        for band in _bands(len(signals), self.atoms.size):
            np.matmul(signals[band], self.atoms.T, out=out[band])
        return out

    def subset(self, indices: Indices) -> Gram:
        matrix = None if self.matrix is None else self.matrix[np.ix_(indices, indices)]
        return Gram(self.atoms[indices], matrix)

    def block(self, indices: Indices) -> Floats:
        """The matrix among some of the atoms."""
        return _self_products(self.atoms[indices])

    def multiply(self, weights: Floats, indices: Indices) -> Floats:
        """``weights @ matrix[indices]``, without forming those rows."""
        return self.correlate(weights @ self.atoms[indices])


def _bands(n_rows: int, work_per_row: int) -> list[slice]:
    height = max(int(_BAND_WORK / max(work_per_row, 1)), 64)
    return [slice(start, start + height) for start in range(0, n_rows, height)]


def _self_products(atoms: Floats) -> Floats:
    out = np.empty((len(atoms), len(atoms)))
    for band in _bands(len(atoms), atoms.size):
        above = slice(band.start)
        np.matmul(atoms[band], atoms[band].T, out=out[band, band])
        np.matmul(atoms[band], atoms[above].T, out=out[band, above])
        out[above, band] = out[band, above].T
    return out
