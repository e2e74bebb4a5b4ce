"""The drop-in for scikit-learn's ``SparseCoder``."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import decomposition
from sklearn.utils.validation import validate_data

from srcl._runtime import one_blas_thread

from ._coding import Coding
from ._encode import codes_dtype
from ._gram import MOST_FULL_ATOMS, Gram
from ._inputs import as_float64, as_real, check_same_features

# Each coder's copy of its dictionary, and that prepared. It is kept apart, so it is never pickled.
_prepared: WeakKeyDictionary[SparseCoder, tuple[NDArray[Any], Gram]] = WeakKeyDictionary()


class SparseCoder(decomposition.SparseCoder):
    """Code signals on a fixed dictionary: a drop-in for ``sklearn.decomposition.SparseCoder``.

    It gives the codes of :func:`sparse_encode`, but computes the dictionary's Gram matrix only
    once, so many small batches cost little more than one large one. It notices a new or changed
    dictionary.

    Parameters
    ----------
    dictionary : array-like of shape (n_atoms, n_features)
    transform_algorithm : {"omp", "lasso_lars", "lasso_cd", "lars", "threshold"}
    transform_n_nonzero_coefs, transform_alpha, transform_max_iter, positive_code, n_jobs
        As ``n_nonzero_coefs``, ``alpha``, ``max_iter``, ``positive`` and ``n_jobs`` are in
        :func:`sparse_encode`.
    split_sign : bool
        Give each code's positive part and then its negative part, in twice as many columns.

    Examples
    --------
    >>> import numpy as np, srcl
    >>> srcl.SparseCoder(np.eye(3), transform_n_nonzero_coefs=2).transform([[2.0, -1.0, 0.2]])
    array([[ 2., -1.,  0.]])
    """

    def transform(self, X: ArrayLike, y: None = None) -> NDArray[np.floating]:
        """Return the codes of the rows of X."""
        # Only the columns' names are left to scikit-learn, whose checks take longer than coding.
        if not isinstance(X, np.ndarray) or hasattr(self, "feature_names_in_"):
            X = validate_data(self, X, reset=False)
        signals, atoms = as_real("X", X, (2,)), as_real("dictionary", self.dictionary, (2,))
        check_same_features(signals, atoms)
        coding = Coding.of(
            atoms.shape,
            self.transform_algorithm,
            self.transform_n_nonzero_coefs,
            self.transform_alpha,
            self.transform_max_iter,
            self.positive_code,
        )
        dtype = codes_dtype(coding.algorithm, signals, atoms)
        gram = self._prepare(atoms, needs_matrix=coding.n_passes > 0)
        codes = coding.encode(gram, as_float64("X", signals), dtype, self.n_jobs)
        return np.hstack([codes.clip(0), (-codes).clip(0)]) if self.split_sign else codes

    def _prepare(self, atoms: NDArray[Any], *, needs_matrix: bool) -> Gram:
        known, gram = _prepared.get(self, (None, None))
        if gram is None or known is None or not np.array_equal(known, atoms):
            known = atoms.copy()
            gram = Gram(as_float64("dictionary", known), whole=False)
            _prepared[self] = known, gram
        if needs_matrix and gram.matrix is None and gram.n_atoms <= MOST_FULL_ATOMS:
            with one_blas_thread():
                gram.fill(self.n_jobs)
        return gram
