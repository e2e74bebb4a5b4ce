"""One LARS path among many atoms, with no Gram matrix.

The path is traced a stretch at a time, on a working set of the atoms that are nearest to entering.
One matrix product then tells whether another would have entered, and if so the path goes back to
the last knot before that. Correlations are linear between knots, so the result is the true path.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl import _core

from ._batch import enlarge
from ._gram import Floats, Gram, Indices, self_products
from ._rules import Rules

# Shorter stretches waste fewer knots on going back, but make the matrix product less efficient.
_KNOTS_IN_A_STRETCH = 32
# So many knots from a wrong one on are near enough to show which atoms come next.
_LOOK_AHEAD = 4


class Stretch(NamedTuple):
    """Some knots of a path, with the weights of the working atoms."""

    penalties: Floats
    weights: Floats
    working: Indices
    kernel: "_core.Lars"


class _Knot(NamedTuple):
    """Where a path stands. The weights are those of all atoms."""

    penalty: float
    weights: Floats
    active: list[int]  # In order of entry, and with any that enters at this knot.
    n_steps: int


class _Watch:
    """Watches the correlations of the atoms outside the working set."""

    def __init__(self, gram: Gram, correlations: Floats, rules: Rules) -> None:
        self._gram, self._correlations, self._positive = gram, correlations, rules.positive
        norms = np.sqrt(gram.diagonal)
        signal_norm = np.max(np.abs(correlations) / np.where(norms > 0, norms, np.inf))
        self._rounding = 16 * rules.noise * signal_norm * norms
        self._anchor_at(np.zeros(gram.n_features), correlations)

    def _anchor_at(self, fitted: Floats, correlations: Floats) -> None:
        """Float32 errs in proportion to the way from the last point that is known exactly."""
        self._anchor, self._unit = fitted, np.abs(correlations).max() or 1.0
        self._rough = (correlations / self._unit).astype(np.float32)

    def drive(self, values: NDArray[Any]) -> NDArray[Any]:
        """How hard each atom pushes to enter. The values are overwritten."""
        return values if self._positive else np.abs(values, out=values)

    def first_wrong(
        self, fitted: Floats, penalties: Floats, working: Indices
    ) -> tuple[int, Floats]:
        """Return how many knots are right, and if not all are, how far each atom gets past them.

        ``fitted`` is each knot's weighted sum of atoms. All knots are screened in float32, which is
        twice as fast, and only the doubtful ones are checked in float64.
        """
        (atoms, longest), unit = self._gram.rough_atoms, self._unit
        scaled, limits = (fitted - self._anchor) * (longest / unit), penalties / unit
        rough = scaled.astype(np.float32) @ atoms.T
        rough = self.drive(np.subtract(self._rough, rough, out=rough))
        errors = (fitted.shape[1] + 4) * 2.0**-24 * (1 + np.sqrt(np.vecdot(scaled, scaled)))
        inside, rough[:, working] = rough[:, working], -np.inf
        for knot in np.flatnonzero(~(rough.max(axis=1) + errors < limits)).tolist():
            exact = self._correlations - self._gram.atoms @ fitted[knot]
            self._anchor_at(fitted[knot], exact)
            excess = self.drive(exact) - self._rounding - penalties[knot]
            excess[working] = -np.inf
            if excess.max() > 0:
                rough[:, working] = inside
                ahead = slice(knot, knot + _LOOK_AHEAD)
                later = (rough[ahead] - limits[ahead, None].astype(np.float32)).max(axis=0)
                return knot, np.where(excess > 0, np.inf, later)
        return len(penalties), penalties


def trace_stretches(
    gram: Gram, correlations: Floats, diagonal: Floats | None, penalty: float, rules: Rules
) -> Iterator[Stretch]:
    """Yield the first knot, and then the others in order."""

    def start(working: Indices) -> tuple[Floats, "_core.Lars", float]:
        atoms = gram.atoms[working]
        kernel = rules.kernel(_core.Products(self_products(atoms)))
        added = None if diagonal is None else diagonal[working]
        return atoms, kernel, kernel.start(correlations[working], added, penalty)

    watch = _Watch(gram, correlations, rules)
    urgency = watch.drive(correlations.copy())
    working = enlarge(np.empty(0, np.intp), urgency)
    atoms, kernel, first = start(working)
    yield Stretch(np.array([first]), np.zeros((1, len(working))), working, kernel)
    chosen_at = knot = _Knot(first, np.zeros(gram.n_atoms), [int(urgency.argmax())], 0)
    while kernel.moving:
        penalties, weights, changes = _next_knots(kernel, len(working))
        count, urgency = watch.first_wrong(weights @ atoms, penalties, working)
        if count:
            yield Stretch(penalties[:count], weights[:count], working, kernel)
            reached = np.zeros(gram.n_atoms)
            reached[working] = weights[count - 1]
            active = _after(knot.active, working[changes[:count][changes[:count] >= 0]].tolist())
            knot = _Knot(penalties[count - 1], reached, active, knot.n_steps + count)
        if count == len(penalties):
            continue
        # Idle atoms are dropped only after progress, so that a tie cannot make this go in circles.
        kept = np.sort(knot.active) if knot.penalty < chosen_at.penalty else working
        chosen_at, working = knot, enlarge(kept, urgency)
        atoms, kernel, _ = start(working)
        if knot.n_steps:
            own = knot.weights[working]
            left = correlations[working] - atoms @ (own @ atoms)
            kernel.resume(working.searchsorted(knot.active), own, left, knot.penalty, knot.n_steps)
            yield Stretch(penalties[:0], np.empty((0, len(working))), working, kernel)


def _next_knots(kernel: "_core.Lars", n_working: int) -> tuple[Floats, Floats, Indices]:
    penalties, changes = np.empty(_KNOTS_IN_A_STRETCH), np.empty(_KNOTS_IN_A_STRETCH, np.intp)
    weights = np.zeros((_KNOTS_IN_A_STRETCH, n_working))
    count = kernel.trace(penalties, weights, changes)
    return penalties[:count], weights[:count], changes[:count]


def _after(active: list[int], changes: list[int]) -> list[int]:
    """An atom that changes leaves if it is active, and otherwise enters."""
    order = dict.fromkeys(active, True)
    for atom in changes:
        if not order.pop(atom, False):
            order[atom] = True
    return list(order)
