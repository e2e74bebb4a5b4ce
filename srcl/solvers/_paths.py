"""Drop-ins for scikit-learn's ``lars_path`` and ``lars_path_gram``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from srcl._common.checks import check_choice, check_integer, check_number, check_unless

from ._gram import Floats
from ._gram import Gram as SharedGram
from ._inputs import as_float64, as_gram, as_real, as_result, check_shape, result_dtype
from ._lars import MOST_ATOMS_ON_ALL, trace_path
from ._rules import Rules, noise_of

_EPS = np.finfo(float).eps


def lars_path(
    X: ArrayLike,
    y: ArrayLike | None,
    Xy: ArrayLike | None = None,
    *,
    Gram: ArrayLike | str | bool | None = None,
    max_iter: int = 500,
    alpha_min: float = 0,
    method: str = "lar",
    copy_X: bool = True,
    eps: float | None = _EPS,
    copy_Gram: bool = True,
    verbose: int = 0,
    return_path: bool = True,
    return_n_iter: bool = False,
    positive: bool = False,
) -> tuple[Any, ...]:
    """Compute the least angle or lasso path: a drop-in for ``sklearn.linear_model.lars_path``.

    The method is least angle regression [1]_. With ``method="lasso"``, each point minimises::

        |y - X w|^2 / (2 n_samples) + alpha |w|_1

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    Xy : array-like of shape (n_features,), optional
        ``X.T @ y``, if you have it.
    Gram : array-like of shape (n_features, n_features), "auto", bool or None
        ``X.T @ X``, if you have it. Otherwise the part of it that the path needs is computed.
    max_iter : int
        The most steps to take. A step that ends with a feature leaving counts too.
    alpha_min : float
        Where the path ends.
    method : {"lar", "lasso"}
        With ``"lasso"``, a feature leaves when its coefficient reaches zero.
    eps : float
        The relative precision of the input, if it is worse than its dtype's. A feature that
        the active ones span to this precision does not enter.
    copy_X, copy_Gram, verbose
        Accepted and unused: no input is ever changed, and nothing is printed.
    return_path : bool
        If False, return the last knot alone.
    return_n_iter : bool
    positive : bool
        Keep the coefficients at or above zero. Needs ``method="lasso"``.

    Returns
    -------
    alphas : ndarray of shape (n_knots,)
    active : list of int
        The features in use at the end, in order of entry.
    coefs : ndarray of shape (n_features, n_knots), or (n_features,) without ``return_path``
        float32 if every input array is, else float64.
    n_iter : int
        The number of steps, with ``return_n_iter``.

    References
    ----------
    .. [1] B. Efron, T. Hastie, I. Johnstone and R. Tibshirani, "Least angle regression", The
       Annals of Statistics 32(2), 407-499, 2004.

    Examples
    --------
    >>> import numpy as np, srcl
    >>> alphas, active, coefs = srcl.lars_path(np.eye(2), [1, 1], alpha_min=0.1, method="lasso")
    >>> coefs[:, -1]
    array([0.8, 0.8])
    """
    if X is None:
        raise ValueError("X cannot be None. Use lars_path_gram if you have only Xy and Gram.")
    if y is None and Xy is None:
        raise ValueError("y and Xy cannot both be None.")
    if isinstance(Gram, str):
        check_choice(Gram, "Gram", ("auto",))
    design = as_real("X", X, (2,))
    n_samples, n_features = design.shape
    target = None if y is None else as_real("y", y, (1,))
    products = None if Xy is None else as_real("Xy", Xy, (1,))
    is_given = not (Gram is None or isinstance(Gram, str | bool | np.bool_))
    matrix = as_real("Gram", np.asarray(Gram), (2,)) if is_given else None
    rules = _rules(max_iter, alpha_min, method, positive, eps, noise_of(products, matrix))

    atoms = as_float64("X", design).T
    if target is not None:
        check_shape("y", target, (n_samples,))
        correlations = atoms @ as_float64("y", target)
    if products is not None:
        check_shape("Xy", products, (n_features,))
        correlations = as_float64("Xy", products, power=2)
    given = None if matrix is None else as_gram("Gram", matrix, n_features)
    gram = SharedGram(atoms, given, whole=n_features <= MOST_ATOMS_ON_ALL)
    dtype = result_dtype(design, target, products, matrix)
    result = _path(gram, correlations, n_samples, alpha_min, rules, return_path, dtype)
    return result if return_n_iter else result[:3]


def lars_path_gram(
    Xy: ArrayLike,
    Gram: ArrayLike,
    *,
    n_samples: int,
    max_iter: int = 500,
    alpha_min: float = 0,
    method: str = "lar",
    copy_X: bool = True,
    eps: float | None = _EPS,
    copy_Gram: bool = True,
    verbose: int = 0,
    return_path: bool = True,
    return_n_iter: bool = False,
    positive: bool = False,
) -> tuple[Any, ...]:
    """:func:`lars_path` from ``X.T @ y`` and ``X.T @ X``: a drop-in for scikit-learn's function.

    The method is least angle regression [1]_.

    Parameters
    ----------
    Xy : array-like of shape (n_features,)
    Gram : array-like of shape (n_features, n_features)
        Symmetric and positive semi-definite.
    n_samples : int
        The number of rows of X, which scales the alphas.
    max_iter, alpha_min, method, eps, return_path, return_n_iter, positive
        As in :func:`lars_path`.
    copy_X, copy_Gram, verbose
        Accepted and unused.

    Returns
    -------
    tuple
        ``alphas``, ``active`` and ``coefs``, and ``n_iter`` on request, as from :func:`lars_path`.

    References
    ----------
    .. [1] B. Efron, T. Hastie, I. Johnstone and R. Tibshirani, "Least angle regression", The
       Annals of Statistics 32(2), 407-499, 2004.

    Examples
    --------
    >>> import numpy as np, srcl
    >>> alphas, active, coefs = srcl.lars_path_gram([3.0, -1.0], np.eye(2), n_samples=1)
    >>> alphas, active
    (array([3., 1., 0.]), [0, 1])
    """
    check_integer(n_samples, "n_samples", minimum=1)
    products, matrix = as_real("Xy", Xy, (1,)), as_real("Gram", Gram, (2,))
    rules = _rules(max_iter, alpha_min, method, positive, eps, noise_of(products, matrix))
    gram, correlations = as_gram("Gram", matrix, len(products)), as_float64("Xy", products, power=2)
    dtype = result_dtype(products, matrix)
    result = _path(gram, correlations, n_samples, alpha_min, rules, return_path, dtype)
    return result if return_n_iter else result[:3]


def _rules(
    max_iter: int, alpha_min: float, method: str, positive: bool, eps: float | None, noise: float
) -> Rules:
    check_integer(max_iter, "max_iter", minimum=0)
    check_number(alpha_min, "alpha_min", minimum=0)
    check_unless((None,), check_number, eps, "eps", minimum=0, maximum=0.5, strict=True)
    check_choice(method, "method", ("lar", "lasso"))
    if positive and method == "lar":
        raise ValueError("positive=True needs method='lasso'.")
    return Rules(max_iter, method == "lasso", bool(positive), max(noise, eps or 0))


def _path(
    gram: SharedGram | Floats,
    correlations: Floats,
    n_samples: int,
    alpha_min: float,
    rules: Rules,
    whole: bool,
    dtype: type,
) -> tuple[Any, ...]:
    penalty = float(alpha_min) * n_samples
    path = trace_path(gram, correlations, penalty, rules, whole=whole)
    alphas = np.where(path.penalties == penalty, alpha_min, path.penalties / n_samples)
    n_iter = len(alphas) - 1
    alphas, coefs = (alphas, path.weights.T) if whole else (alphas[-1:], path.weights[-1])
    return as_result(alphas, dtype), path.active, as_result(coefs, dtype), n_iter
