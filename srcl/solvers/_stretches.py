"""One LARS path among many atoms, with no Gram matrix.

The path is traced a stretch at a time, on a working set of the atoms that are nearest to entering.
A few passes over all then tell whether another would have entered, and if so the path goes back to
the last knot before that. Correlations are linear between knots, so the result is the true path.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from srcl import _core

from ._batch import enlarge
from ._gram import Floats, Gram, Indices, self_products
from ._rules import Rules

# Shorter stretches waste fewer knots on going back, but take more passes over the atoms.
_KNOTS_IN_A_STRETCH = 32
# So many knots from a wrong one on are near enough to show which atoms come next.
_LOOK_AHEAD = 3
# Checking more than this share of the atoms at every knot costs more than another probe.
_MOST_IN_DOUBT = 1 / 16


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


class _Probe(NamedTuple):
    """A point at which all atoms were checked. An atom with an excess over 0 would have entered."""

    fitted: Floats
    penalty: float
    excess: Floats


class _Watch:
    """Watches the correlations of the atoms outside the working set.

    Along the straight line between two probes an atom's excess is convex, so it is greatest at an
    end. The path strays only a little from that line, which leaves few atoms in doubt.
    """

    def __init__(self, gram: Gram, correlations: Floats, rules: Rules) -> None:
        self._atoms, self._correlations, self._positive = gram.atoms, correlations, rules.positive
        self._norms = norms = np.sqrt(gram.diagonal)
        signal_norm = np.max(np.abs(correlations) / np.where(norms > 0, norms, np.inf))
        self._rounding = 16 * rules.noise * signal_norm * norms
        drive = self.drive(correlations)
        self._last = _Probe(np.zeros(gram.n_features), drive.max(), drive - drive.max())

    def drive(self, correlations: Floats) -> Floats:
        """How hard each atom pushes to enter."""
        return correlations if self._positive else np.abs(correlations)

    def first_wrong(
        self, fitted: Floats, penalties: Floats, working: Indices
    ) -> tuple[int, Floats]:
        """Return how many knots are right, and if not all are, how far each atom gets past them.

        ``fitted`` is each knot's weighted sum of atoms.
        """

        def probe(knot: int) -> _Probe:
            return _Probe(
                fitted[knot], penalties[knot], self._excess(fitted[knot], penalties[knot])
            )

        n_right, ends = 0, [(len(penalties), probe(-1))]
        while ends:
            stop, end = ends[-1]
            knots = fitted[n_right:stop], penalties[n_right:stop, None]
            doubtful = self._in_doubt(end, *knots, working)
            if stop - n_right > 1 and len(doubtful) > _MOST_IN_DOUBT * len(self._atoms):
                middle = (n_right + stop) // 2
                ends.append((middle, probe(middle - 1)))
                continue
            is_past = self._excess(*knots, doubtful) > 0
            if is_past.any():
                wrong = int(is_past.any(axis=1).argmax())
                urgency = probe(min(n_right + wrong + _LOOK_AHEAD, len(penalties) - 1)).excess
                urgency[doubtful[is_past[wrong]]] = np.inf
                return n_right + wrong, urgency
            n_right, self._last = ends.pop()
        return n_right, penalties

    def _excess(self, fitted: Floats, penalties: Any, chosen: Any = slice(None)) -> Floats:
        left = self._correlations[chosen] - fitted @ self._atoms[chosen].T
        return np.asarray(self.drive(left) - self._rounding[chosen] - penalties)

    def _in_doubt(
        self, end: _Probe, fitted: Floats, penalties: Floats, working: Indices
    ) -> Indices:
        """Return the atoms that may enter at these knots, from the last probe to ``end``."""
        start = self._last
        shares = (start.penalty - penalties) / (start.penalty - end.penalty or 1.0)
        strays = fitted - start.fitted - shares * (end.fitted - start.fitted)
        reach = np.sqrt(np.vecdot(strays, strays).max()) * self._norms
        is_doubtful = np.maximum(start.excess, end.excess) + reach > 0
        is_doubtful[working] = False
        return np.flatnonzero(is_doubtful)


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
    urgency = watch.drive(correlations)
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
