"""The drop-in for scikit-learn's ``sparse_encode``."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._coding import Coding
from ._gram import Gram
from ._inputs import as_float64, as_gram, as_real, check_same_features, check_shape, result_dtype
from ._rules import noise_of


def sparse_encode(
    X: ArrayLike,
    dictionary: ArrayLike,
    *,
    gram: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    algorithm: str = "lasso_lars",
    n_nonzero_coefs: int | None = None,
    alpha: float | None = None,
    copy_cov: bool = True,
    init: ArrayLike | None = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    check_input: bool = True,
    verbose: int = 0,
    positive: bool = False,
) -> NDArray[np.floating]:
    """Code signals sparsely: a drop-in for ``sklearn.decomposition.sparse_encode``.

    With ``"lasso_lars"`` and ``"lasso_cd"``, the code ``w`` of each row ``x`` of X minimises::

        |x - w @ dictionary|^2 / 2 + alpha |w|_1

    ``"lars"`` takes a number of steps of least angle regression [1]_, and ``"omp"`` of orthogonal
    matching pursuit [3]_. ``"threshold"`` shrinks the correlations by ``alpha``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dictionary : array-like of shape (n_atoms, n_features)
    gram : array-like of shape (n_atoms, n_atoms), optional
        ``dictionary @ dictionary.T``, if you have it.
    cov : array-like of shape (n_atoms, n_samples), optional
        ``dictionary @ X.T``, if you have it.
    algorithm : {"lasso_lars", "lars", "lasso_cd", "omp", "threshold"}
    n_nonzero_coefs : int, optional
        The number of steps of ``"lars"`` and ``"omp"``; a tenth of ``n_features`` by default.
    alpha : float, optional
        The penalty of the other three; 1 by default.
    max_iter : int
        The most steps of ``"lasso_lars"``.
    n_jobs : int, optional
        Threads; None is one and -1 is all cores. The result does not depend on it.
    positive : bool
        Keep the codes at or above zero. Not with ``"lars"`` or ``"omp"``.
    copy_cov, init, check_input, verbose
        Accepted and unused: no solver needs a start, and input is always checked and never changed.

    Returns
    -------
    ndarray of shape (n_samples, n_atoms)
        float32 if X and the dictionary both are, or for ``"omp"`` if X is; else float64.

    Notes
    -----
    The lasso's code is the end of a path of least angle regression. With ``max_iter`` of 1,000 or
    more, an active-set method [2]_ finds the same point without the path, for codes of at most
    ``max_iter / 4`` atoms. Such a code is optimal however many steps its path would have taken.
    ``"lasso_cd"`` gives that optimum too, which coordinate descent only approaches.

    References
    ----------
    .. [1] B. Efron, T. Hastie, I. Johnstone and R. Tibshirani, "Least angle regression", The
       Annals of Statistics 32(2), 407-499, 2004.
    .. [2] M. R. Osborne, B. Presnell and B. A. Turlach, "A new approach to variable selection in
       least squares problems", IMA Journal of Numerical Analysis 20(3), 389-403, 2000.
    .. [3] R. Rubinstein, M. Zibulevsky and M. Elad, "Efficient implementation of the K-SVD
       algorithm using batch orthogonal matching pursuit", Technion report CS-2008-08, 2008.

    Examples
    --------
    >>> import numpy as np, srcl
    >>> srcl.sparse_encode([[2.0, -1.0, 0.2]], np.eye(3), alpha=0.5)
    array([[ 1.5, -0.5,  0. ]])
    """
    signals, atoms = as_real("X", X, (2,)), as_real("dictionary", dictionary, (2,))
    check_same_features(signals, atoms)
    coding = Coding.of(atoms.shape, algorithm, n_nonzero_coefs, alpha, max_iter, positive)
    matrix = None if gram is None else as_real("gram", gram, (2,))
    products = None if cov is None else as_real("cov", cov, (2,))
    noise, correlations = noise_of(matrix, products), None
    if products is not None:
        check_shape("cov", products, (len(atoms), len(signals)))
        correlations = as_float64("cov", products, power=2).T
    given = None if matrix is None else as_gram("gram", matrix, len(atoms))
    dtype = codes_dtype(algorithm, signals, atoms)
    shared = Gram(as_float64("dictionary", atoms), given, whole=False)
    return coding.encode(shared, as_float64("X", signals), dtype, n_jobs, correlations, noise)


def codes_dtype(algorithm: str, signals: NDArray[np.generic], atoms: NDArray[np.generic]) -> type:
    return result_dtype(signals, None if algorithm == "omp" else atoms)
