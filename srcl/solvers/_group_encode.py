"""The public face of the sparse group lasso."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl import _core
from srcl._common.checks import check_integer, check_number
from srcl._runtime import one_blas_thread

from ._batch import warn_unconverged
from ._gram import MOST_FULL_ATOMS, Gram
from ._group import Groups, solve_sparse_group
from ._inputs import as_float64, as_real, as_result, check_same_features, check_shape, result_dtype


def prox_sparse_group_lasso(
    v: ArrayLike,
    groups: ArrayLike,
    *,
    l1_penalty: float,
    group_penalty: float,
    group_weights: ArrayLike | Mapping[Any, float] | None = None,
    positive: bool = False,
) -> NDArray[np.floating]:
    """Apply the proximal operator of the sparse group lasso [1]_.

    The result ``w`` minimises::

        |w - v|^2 / 2 + l1_penalty |w|_1 + group_penalty sum_k group_weights[k] |w[group k]|_2

    Parameters
    ----------
    v : array-like of shape (n,) or (n_samples, n)
        Rows are treated one by one.
    groups : array-like of shape (n,)
        One label for each entry: numbers or text, in any order.
    l1_penalty, group_penalty : float
    group_weights : mapping or array-like of shape (n_groups,), optional
        By label, or in the order of the sorted labels. 1 by default.
    positive : bool
        Keep the result at or above zero.

    Returns
    -------
    ndarray of the shape of ``v``
        float32 if ``v`` is, else float64.

    References
    ----------
    .. [1] N. Simon, J. Friedman, T. Hastie and R. Tibshirani, "A sparse-group lasso", Journal of
       Computational and Graphical Statistics 22(2), 231-245, 2013.

    Examples
    --------
    >>> import srcl
    >>> srcl.prox_sparse_group_lasso([4, 5, 2], ["a", "a", "b"], l1_penalty=1, group_penalty=2.5)
    array([1.5, 2. , 0. ])
    """
    array = as_real("v", v, (1, 2))
    layout = _layout(groups, group_weights, array.shape[-1], l1_penalty, group_penalty)
    points = np.ascontiguousarray(np.atleast_2d(as_float64("v", array, power=None)))
    out = np.empty_like(points)
    penalties = float(group_penalty) * layout.weights
    _core.prox_sparse_group(
        points, layout.pointers, layout.members, penalties, l1_penalty, bool(positive), out
    )
    return as_result(out.reshape(array.shape), result_dtype(array))


@one_blas_thread()
def sparse_group_encode(
    X: ArrayLike,
    dictionary: ArrayLike,
    groups: ArrayLike,
    *,
    l1_penalty: float,
    group_penalty: float,
    group_weights: ArrayLike | Mapping[Any, float] | None = None,
    positive: bool = False,
    init: ArrayLike | None = None,
    tol: float = 1e-9,
    max_iter: int = 1000,
    return_residual: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Code signals on few atoms from few groups: the sparse group lasso [1]_.

    The code ``w`` of each row ``x`` of X minimises::

        |x - w @ dictionary|^2 / 2 + l1_penalty |w|_1
            + group_penalty sum_k group_weights[k] |w[group k]|_2

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dictionary : array-like of shape (n_atoms, n_features)
    groups : array-like of shape (n_atoms,)
        One label for each atom: numbers or text, in any order.
    l1_penalty, group_penalty : float
    group_weights : mapping or array-like of shape (n_groups,), optional
        By label, or in the order of the sorted labels. 1 by default.
    positive : bool
        Keep the codes at or above zero.
    init : array-like of shape (n_samples, n_atoms), optional
        Codes to start from, such as those for a nearby penalty.
    tol : float
        Stop when the KKT residual is this small. The residual is the largest violation of the
        optimality conditions, divided by the signal's largest correlation with an atom.
    max_iter : int
        The most Newton rounds for one signal. Reaching it gives a ``ConvergenceWarning``.
    return_residual : bool
    n_jobs : int, optional
        Threads; None is one and -1 is all cores. The result does not depend on it.

    Returns
    -------
    codes : ndarray of shape (n_samples, n_atoms)
        float32 if X and the dictionary both are, else float64.
    residuals : ndarray of shape (n_samples,)
        With ``return_residual``.

    Notes
    -----
    The solver takes Newton steps on a working set. A batch of dense codes starts from a few steps
    of ADMM [2]_, so a code can depend on the rest of its batch, though only within ``tol``.

    References
    ----------
    .. [1] N. Simon, J. Friedman, T. Hastie and R. Tibshirani, "A sparse-group lasso", Journal of
       Computational and Graphical Statistics 22(2), 231-245, 2013.
    .. [2] S. Boyd, N. Parikh, E. Chu, B. Peleato and J. Eckstein, "Distributed optimization and
       statistical learning via the alternating direction method of multipliers", Foundations and
       Trends in Machine Learning 3(1), 1-122, 2011.

    Examples
    --------
    >>> import numpy as np, srcl
    >>> srcl.sparse_group_encode([[4, 5, 2]], np.eye(3), [0, 0, 1], l1_penalty=1, group_penalty=2.5)
    array([[1.5, 2. , 0. ]])
    """
    check_number(tol, "tol", minimum=0)
    check_integer(max_iter, "max_iter", minimum=0)
    given = as_real("X", X, (2,)), as_real("dictionary", dictionary, (2,))
    check_same_features(*given)
    signals, atoms = as_float64("X", given[0]), as_float64("dictionary", given[1])
    layout = _layout(groups, group_weights, len(atoms), l1_penalty, group_penalty)
    start = None if init is None else as_float64("init", as_real("init", init, (2,)))
    if start is not None:
        check_shape("init", start, (len(signals), len(atoms)))
    gram = Gram(atoms, whole=False)
    correlations = gram.correlate(signals, n_jobs, fill=len(atoms) <= MOST_FULL_ATOMS)
    solution = solve_sparse_group(
        gram,
        correlations,
        None,
        layout,
        l1_penalty=l1_penalty,
        group_penalty=group_penalty,
        start=start,
        positive=bool(positive),
        tol=tol,
        max_iter=max_iter,
        n_jobs=n_jobs,
    )
    if not solution.converged.all():
        warn_unconverged(
            f"{np.sum(~solution.converged)} of {len(signals)} signals did not converge in "
            f"max_iter={max_iter} rounds: the KKT residual is up to "
            f"{solution.residuals.max():.2g}, and tol is {tol:g}.",
            stacklevel=3,
        )
    codes = as_result(solution.weights, result_dtype(*given))
    return (codes, solution.residuals) if return_residual else codes


def _layout(
    groups: ArrayLike,
    weights: ArrayLike | Mapping[Any, float] | None,
    n_atoms: int,
    l1_penalty: float,
    group_penalty: float,
) -> Groups:
    check_number(l1_penalty, "l1_penalty", minimum=0)
    check_number(group_penalty, "group_penalty", minimum=0)
    labels = np.asarray(groups)
    if labels.shape != (n_atoms,):
        raise ValueError(
            f"groups must hold one label for each of the {n_atoms} atoms, got shape {labels.shape}."
        )
    return Groups.from_labels(labels, weights)
