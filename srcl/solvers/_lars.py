"""LARS for ``1/2 w'(G + diag(d))w - c'w + penalty |w|_1``: paths, and batches of end points."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from srcl import _core
from srcl._runtime import one_blas_thread

from ._batch import contiguous, part, per_signal, run_chunks, warn_unconverged
from ._gram import MOST_FULL_ATOMS, Floats, Gram, run_products
from ._rules import FLOAT64_NOISE, UNLIMITED, Rules
from ._stretches import Stretch, trace_stretches

_KNOTS_AT_ONCE = 128
# A limit of this many steps, which is sparse_encode's default, is a safeguard and not a choice.
AMPLE_STEPS = 1000
STEPS_PER_ATOM = 4  # Paths take 1 to 3 steps for each atom that they end with.
# With no Gram matrix, each step reads every atom. Past these, a path is quicker in stretches.
_MOST_STEPS_ON_ALL, MOST_ATOMS_ON_ALL = 16, 600


class Path(NamedTuple):
    penalties: Floats  # (n_knots,)
    weights: Floats  # (n_knots, n_atoms), or the last row alone
    active: list[int]


def solve_lars(
    gram: Gram,
    correlations: Floats,
    diagonals: Floats | None = None,
    *,
    penalty: ArrayLike = 0.0,
    max_steps: int | None = None,
    positive: bool = False,
    lasso: bool = True,
    noise: float = FLOAT64_NOISE,
    n_jobs: int | None = None,
    out: Floats | None = None,
) -> Floats:
    """Follow each row's path down to ``penalty``, or for ``max_steps``, and return its end.

    Where the steps are no limit, an active-set method finds most ends without their paths.
    ``out`` must hold zeros.
    """
    rules = Rules(UNLIMITED if max_steps is None else max_steps, lasso, positive, noise)
    correlations = np.ascontiguousarray(correlations, dtype=np.float64)
    diagonals = contiguous(diagonals)
    penalties = per_signal(penalty, len(correlations))
    weights = np.zeros(correlations.shape) if out is None else out
    is_end_of_lasso = lasso and rules.max_steps >= AMPLE_STEPS and np.count_nonzero(penalties)
    if not (is_end_of_lasso and noise == FLOAT64_NOISE):
        return _follow_paths(gram, correlations, diagonals, penalties, rules, n_jobs, weights)
    solved, products = np.zeros(len(weights), np.uint8), gram.products()
    most_atoms = min(rules.max_steps // STEPS_PER_ATOM, MOST_FULL_ATOMS)

    def make_kernel() -> "_core.LassoSolver":
        return _core.LassoSolver(products, most_atoms, positive)

    def solve(kernel: "_core.LassoSolver", rows: slice) -> int:
        added = part(diagonals, rows)
        return kernel.solve(correlations[rows], added, penalties[rows], weights[rows], solved[rows])

    if any(run_chunks(make_kernel, solve, len(weights), n_jobs)):
        left = np.flatnonzero(solved == 0)
        problems = correlations[left], part(diagonals, left), penalties[left]
        weights[left] = _follow_paths(gram, *problems, rules, n_jobs, weights[left])
    return weights


def _follow_paths(
    gram: Gram,
    correlations: Floats,
    diagonals: Floats | None,
    penalties: Floats,
    rules: Rules,
    n_jobs: int | None,
    weights: Floats,
) -> Floats:
    def solve(kernel: "_core.Lars", rows: slice) -> int:
        added = part(diagonals, rows)
        return kernel.solve(correlations[rows], added, penalties[rows], weights[rows])

    def solve_in_stretches(row: int) -> bool:
        problem = correlations[row], part(diagonals, row), penalties[row]
        for stretch in trace_stretches(gram, *problem, rules):
            if len(stretch.weights):
                end = stretch
        weights[row, end.working] = end.weights[-1]
        return stretch.kernel.stalled

    if _goes_in_stretches(gram, rules):
        with one_blas_thread():
            stalled = run_products(solve_in_stretches, range(len(weights)), n_jobs)
    else:
        products = gram.products()
        stalled = run_chunks(lambda: rules.kernel(products), solve, len(weights), n_jobs)
    if any(stalled):
        _warn_stalled(stacklevel=4)
    return weights


def trace_path(
    gram: Gram | Floats, correlations: Floats, penalty: float, rules: Rules, *, whole: bool
) -> Path:
    """One signal's path. Unless ``whole``, only the last knot's weights are kept."""
    if isinstance(gram, Gram) and _goes_in_stretches(gram, rules):
        stretches = trace_stretches(gram, correlations, None, penalty, rules)
    else:
        products = gram.products() if isinstance(gram, Gram) else _core.Products(gram)
        stretches = _trace_all_atoms(products, correlations, penalty, rules)
    penalties, kept = [], deque[Stretch](maxlen=None if whole else 1)
    for stretch in stretches:
        if len(stretch.penalties):
            penalties.append(stretch.penalties)
            kept.append(stretch)
    if stretch.kernel.stalled:
        _warn_stalled(stacklevel=3)
    if len(kept) == 1 and len(stretch.working) == len(correlations):
        weights = kept[0].weights
    else:
        weights, row = np.zeros((sum(len(each.weights) for each in kept), len(correlations))), 0
        for each in kept:
            weights[row : (row := row + len(each.weights)), each.working] = each.weights
    active = stretch.working[stretch.kernel.active].tolist()
    return Path(np.concatenate(penalties), weights if whole else weights[-1:], active)


def _goes_in_stretches(gram: Gram, rules: Rules) -> bool:
    is_long = rules.max_steps > _MOST_STEPS_ON_ALL
    return gram.matrix is None and is_long and gram.n_atoms > MOST_ATOMS_ON_ALL


def _trace_all_atoms(
    products: "_core.Products", correlations: Floats, penalty: float, rules: Rules
) -> Iterator[Stretch]:
    kernel, atoms = rules.kernel(products), np.arange(len(correlations))
    room = min(rules.max_steps, _KNOTS_AT_ONCE) + 1
    first = [kernel.start(correlations, None, penalty)]
    while first or kernel.moving:
        penalties, weights = np.empty(room), np.zeros((room, len(atoms)))
        penalties[: len(first)] = first
        count = len(first) + kernel.trace(penalties[len(first) :], weights[len(first) :])
        yield Stretch(penalties[:count], weights[:count], atoms, kernel)
        first = []


def _warn_stalled(stacklevel: int) -> None:
    warn_unconverged(
        "LARS stopped early: rounding errors kept it from getting past a tie between atoms. "
        "The result is optimal for a larger penalty than the one asked for.",
        stacklevel=stacklevel + 1,
    )
