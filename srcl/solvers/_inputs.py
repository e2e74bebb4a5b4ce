"""Checks on the arrays that the public solvers take."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl import _core

from ._gram import Floats

# The kernels square products of two such values.
_SMALLEST, _LARGEST = 1e-70, 1e70
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def as_real(name: str, values: ArrayLike, ndims: tuple[int, ...]) -> NDArray[np.generic]:
    """A non-empty array of real numbers, in the dtype that it came in."""
    array = np.asarray(values)
    if array.dtype == object:
        from scipy import sparse  # slow to import; NumPy wraps its matrices as objects

        if sparse.issparse(values):
            raise TypeError(f"{name} is a sparse matrix; convert it with .toarray().")
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    if array.ndim not in ndims:
        expected = " or ".join(f"{ndim}-D" for ndim in ndims)
        raise ValueError(f"{name} must be {expected}, got shape {array.shape}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    return array


def as_float64(name: str, array: NDArray[np.generic], *, power: int | None = 1) -> Floats:
    """Convert, and refuse what is not finite or would overflow or vanish in the solver.

    ``power`` is 2 for an array of products, such as a Gram matrix, and None for no limit.
    """
    values = np.asarray(array, dtype=np.float64)
    if not (values.flags.forc and values.flags.aligned):
        values = values.copy()
    smallest, largest = (0, np.inf) if power is None else (_SMALLEST**power, _LARGEST**power)
    if smallest * values.size**0.5 < _norm(values) < largest:
        return values
    if not np.isfinite(values).all():
        position = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        kind = "NaN" if np.isnan(values[position]) else "infinity"
        raise ValueError(f"{name} contains {kind} at position {position}.")
    peak = np.abs(values).max()
    if peak > largest or 0 < peak < smallest:
        raise ValueError(
            f"The largest magnitude in {name} is {peak:.3g}, outside the supported "
            f"{smallest:g} to {largest:g}. Rescale it."
        )
    return values


def _norm(values: Floats) -> float:
    """One quick pass, which gives NaN or infinity if any value is."""
    return _core.norm(values.ravel(order="K"))


def check_shape(name: str, array: NDArray[np.generic], shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")


def as_gram(name: str, array: NDArray[np.generic], n_atoms: int) -> Floats:
    check_shape(name, array, (n_atoms, n_atoms))
    matrix = as_float64(name, array, power=2)
    if matrix.diagonal().min() < 0:
        raise ValueError(f"{name} has a negative diagonal entry, so it is no Gram matrix.")
    return matrix if matrix.flags.c_contiguous else matrix.T


def check_same_features(signals: NDArray[np.generic], atoms: NDArray[np.generic]) -> None:
    if signals.shape[1] != atoms.shape[1]:
        raise ValueError(
            "dictionary and X have different numbers of features: "
            f"their shapes are {atoms.shape} and {signals.shape}."
        )


def result_dtype(*arrays: NDArray[np.generic] | None) -> type:
    is_single = all(array.dtype == np.float32 for array in arrays if array is not None)
    return np.float32 if is_single else np.float64


def as_result(
    values: Floats, dtype: type, out: NDArray[np.floating] | None = None
) -> NDArray[np.floating]:
    """Convert, into ``out`` if that is given, and refuse what does not fit."""
    if not _norm(values) < _LARGEST_FLOAT32 and not np.abs(values).max() <= np.finfo(dtype).max:
        raise ValueError(
            f"The solution does not fit in {np.dtype(dtype)}. Rescale the input, and check that "
            "any Gram matrix passed belongs to the same atoms as the correlations."
        )
    if out is None:
        return values.astype(dtype, copy=False)
    np.copyto(out, values, casting="same_kind")
    return out
