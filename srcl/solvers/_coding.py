"""What `sparse_encode` and `SparseCoder` share: an algorithm's settings, and its run on a batch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl import _core
from srcl._common.checks import check_choice, check_integer, check_number, check_unless
from srcl._runtime import one_blas_thread

from ._batch import run_chunks
from ._gram import Floats, Gram, run_products
from ._inputs import as_result
from ._lars import AMPLE_STEPS, STEPS_PER_ATOM, solve_lars
from ._rules import FLOAT64_NOISE

ALGORITHMS = ("lasso_lars", "lars", "lasso_cd", "omp", "threshold")
# A large batch is correlated and coded in slabs that stay in the cache, of at least so many rows.
_SLAB_VALUES, _FEWEST_IN_A_SLAB, _FEWEST_SLABS = 2**16, 128, 4
# About how often the active-set method reads the dictionary for one signal.
_LASSO_PASSES = 8
# BLAS gains nothing on so few signals, or so few multiply-adds.
_FEW_SIGNALS, _TINY_PRODUCT = 4, 2**19


class Coding(NamedTuple):
    algorithm: str
    penalty: float
    max_steps: int
    positive: bool

    @classmethod
    def of(
        cls,
        shape: tuple[int, ...],
        algorithm: str,
        n_nonzero_coefs: int | None,
        alpha: float | None,
        max_iter: int,
        positive: bool,
    ) -> Coding:
        """Check the user's settings, for a dictionary of this shape."""
        check_choice(algorithm, "algorithm", ALGORITHMS)
        check_unless((None,), check_integer, n_nonzero_coefs, "n_nonzero_coefs", minimum=1)
        check_unless((None,), check_number, alpha, "alpha", minimum=0)
        check_integer(max_iter, "max_iter", minimum=0)
        n_atoms, n_features = shape
        if algorithm not in ("lars", "omp"):
            if algorithm == "lasso_cd":  # Its max_iter counts sweeps, and asks for no early end.
                max_iter = max(AMPLE_STEPS, 2 * STEPS_PER_ATOM * min(shape))
            return cls(algorithm, 1.0 if alpha is None else float(alpha), max_iter, bool(positive))
        if positive:
            raise ValueError(f"positive=True needs a lasso or 'threshold', not {algorithm!r}.")
        steps = n_nonzero_coefs or min(max(n_features // 10, 1), n_atoms)
        if algorithm == "omp" and steps > n_atoms:
            raise ValueError(f"n_nonzero_coefs is {steps}, but there are only {n_atoms} atoms.")
        return cls(algorithm, 0.0, min(steps, n_features) if algorithm == "omp" else steps, False)

    @property
    def n_passes(self) -> int:
        """About how often one signal would read the dictionary, if there were no Gram matrix."""
        if self.algorithm == "threshold":
            return 0
        is_active_set = self.penalty and self.max_steps >= AMPLE_STEPS
        return _LASSO_PASSES if is_active_set else min(self.max_steps, 100)

    def encode(
        self,
        gram: Gram,
        signals: Floats,
        dtype: type,
        n_jobs: int | None,
        given: Floats | None = None,
        noise: float = FLOAT64_NOISE,
    ) -> NDArray[np.floating]:
        """Return the codes. The correlations may be ``given``, as (n_signals, n_atoms)."""
        n_signals = len(signals)
        is_few = n_signals <= _FEW_SIGNALS or signals.size * gram.n_atoms <= _TINY_PRODUCT
        if given is None and is_few:
            return as_result(self._solve_few(gram, signals, noise, n_jobs), dtype)
        fills = gram.is_worth_filling(n_signals, self.n_passes)
        with one_blas_thread():
            height = max(_SLAB_VALUES // gram.n_atoms, _FEWEST_IN_A_SLAB)
            if given is None and n_signals <= _FEWEST_SLABS * height:
                correlations = gram.correlate(signals, n_jobs, fill=fills)
                return as_result(self._solve(gram, correlations, noise, n_jobs), dtype)
            if fills:
                gram.fill(n_jobs)
            codes: NDArray[np.floating] = np.zeros((n_signals, gram.n_atoms), dtype)

            def solve_slab(start: int) -> None:
                rows = slice(start, start + height)
                correlations = gram.correlate(signals[rows]) if given is None else given[rows]
                own = codes[rows] if dtype is np.float64 else None
                as_result(self._solve(gram, correlations, noise, threads, own), dtype, codes[rows])

            threads = n_jobs if n_signals <= _FEWEST_SLABS * height else None
            run_products(solve_slab, range(0, n_signals, height), None if threads else n_jobs)
            return codes

    def _solve_few(self, gram: Gram, signals: Floats, noise: float, n_jobs: int | None) -> Floats:
        """Spare a tiny batch the cost of BLAS, and of a matrix that its codes do not need."""
        correlations, n_passes = np.empty((len(signals), gram.n_atoms)), float(self.n_passes)
        _core.correlate(np.ascontiguousarray(signals), gram.contiguous_atoms, correlations)
        if self.penalty:
            if not (n_entrants := np.count_nonzero(np.abs(correlations) > self.penalty)):
                return np.zeros(correlations.shape)
            n_passes = min(n_passes, n_entrants / len(signals))
        if gram.is_worth_filling(len(signals), n_passes):
            with one_blas_thread():
                gram.fill()
        return self._solve(gram, correlations, noise, n_jobs)

    def _solve(
        self,
        gram: Gram,
        correlations: Floats,
        noise: float,
        n_jobs: int | None,
        zeros: NDArray[np.floating] | None = None,
    ) -> Floats:
        correlations = np.ascontiguousarray(correlations)
        codes = np.zeros(correlations.shape) if zeros is None else np.asarray(zeros, np.float64)
        if self.algorithm == "threshold":
            dead = correlations.clip(-np.inf if self.positive else -self.penalty, self.penalty)
            return np.subtract(correlations, dead, out=codes)
        if self.algorithm == "omp":
            products = gram.products()
            run_chunks(
                lambda: _core.Pursuit(products, self.max_steps, noise),
                lambda kernel, rows: kernel.solve(correlations[rows], codes[rows]),
                len(codes),
                n_jobs,
            )
            return codes
        return solve_lars(
            gram,
            correlations,
            penalty=self.penalty,
            max_steps=self.max_steps,
            positive=self.positive,
            lasso=self.algorithm != "lars",
            noise=noise,
            n_jobs=n_jobs,
            out=codes,
        )
