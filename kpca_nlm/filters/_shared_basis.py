"""Kernel PCA non-local means with one basis for the image."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Canvas, Plane, Tile, whole_vectors
from kpca_nlm.filters._basis import Basis, grid_of_taps
from kpca_nlm.filters._blocks import BlockGrid
from srcl._runtime import run_tasks
from srcl._runtime.memory import aligned_empty

_SHIFT_RUN = 8  # The kernel's.


def average_with_basis(
    values: Plane,
    basis: Basis,
    distance: int,
    find_h: Callable[[], float],
    grid: BlockGrid,
    n_jobs: int | None,
) -> Plane:
    """Filter a (z, y, x) image whose mean is zero. Only its own pixels are candidates.

    ``find_h`` runs beside the projection, which does not need it.
    """
    reach = np.minimum(distance, np.array(values.shape) - 1)
    layout = _Layout(values.shape, np.maximum(basis.taps.max(0), grid.reach), reach, grid, n_jobs)
    guide, valid = layout.canvas.planes(2)
    # Whatever lies outside the image gets no weight, even if it is NaN, so this is not cleared.
    features = aligned_empty(basis.n_components, len(guide))
    layout.write(values, guide, valid)

    taps = [layout.offsets(basis.taps, phase) for phase in range(layout.n_phases)]
    projections = [
        partial(basis.project, tile, taps[phase], guide, None, features)
        for phase in range(layout.n_phases)
        for tile in layout.tiles(phase, values.shape[:2], (1, 1), basis.cost)
    ]
    steps: list[Callable[[], Any]] = [find_h, *projections]
    h: float = run_tasks(operator.call, steps, n_jobs)[0]
    precision = math.log2(math.e) / h**2

    search = layout.search(grid_of_taps(reach), grid.places)
    blocks = np.empty((len(grid.places), *grid.shape), np.float32)

    def average(tile: Tile) -> None:
        means = np.empty((len(blocks), *tile.box[1:4]), np.float32)
        _core.average_blocks(tile.box, features, guide, valid, *search, precision, means)
        own = blocks[:, *tile.window]
        own[...] = means[..., : own.shape[-1]]

    cost = search[0].size * (basis.n_components + len(blocks))
    run_tasks(average, layout.tiles(0, grid.shape[:2], grid.steps[:2], cost), n_jobs)
    return grid.merge(blocks)


class _Layout:
    """A canvas whose rows hold their even pixels first, and then their odd ones: two phases.

    The centres of blocks then lie side by side, as do their neighbours at any one shift.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        border: NDArray[np.intp],
        reach: NDArray[np.intp],
        grid: BlockGrid,
        n_jobs: int | None,
    ) -> None:
        self.n_phases, self._width = int(grid.steps[2]), grid.shape[2]
        self._border = border + _along_x(border[2] % self.n_phases)
        self._corner = self._border // (1, 1, self.n_phases)
        self._phase_step = whole_vectors(self._width + 2 * self._corner[2] + reach[2])
        sides = *(shape + 2 * border)[:2].tolist(), self.n_phases * self._phase_step
        # An offset to the other phase may span a row more than its shift does.
        slices, rows, _ = np.maximum(reach, border)
        self.canvas = Canvas(sides, (slices, rows + 2, 0), n_jobs)

    def write(self, values: Plane, guide: Plane, valid: Plane) -> None:
        """Write the image with its reflected border, and mark its own pixels."""
        padded = np.pad(values, self._border[:, None], "reflect")
        for phase in range(self.n_phases):
            part, start = padded[..., phase :: self.n_phases], phase * self._phase_step
            self.canvas.image(guide)[..., start : start + part.shape[2]] = part
            first = self._corner + _along_x(start)
            own = first + values[..., phase :: self.n_phases].shape
            self.canvas.image(valid)[*map(slice, first, own)] = 1

    def offsets(self, shifts: NDArray[np.intp], phase: int) -> NDArray[np.intp]:
        """Return the flat offset of each (z, y, x) shift, from a pixel of this phase."""
        moved = shifts.copy()
        across, new_phase = np.divmod(phase + shifts[:, 2], self.n_phases)
        moved[:, 2] = across + (new_phase - phase) * self._phase_step
        return self.canvas.offsets(moved)

    def tiles(
        self,
        phase: int,
        counts: tuple[int, ...],
        steps: ArrayLike,
        cost: int,
    ) -> tuple[Tile, ...]:
        """Cover so many slices and rows of one phase, at these steps."""
        corner = self._corner + _along_x(phase * self._phase_step)
        return self.canvas.bands(corner, (*counts, self._width), steps, cost)

    def search(
        self, shifts: NDArray[np.intp], places: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], Plane, NDArray[np.intp]]:
        """Return the shifts, priors and places for ``_core.average_blocks``."""
        offsets, priors, own_places = [], [], []
        for phase in range(self.n_phases):
            chosen = self.offsets(shifts[shifts[:, 2] % self.n_phases == phase], 0)
            filling = (0, -len(chosen) % _SHIFT_RUN)
            offsets.append(np.pad(chosen, filling, "edge").reshape(-1, _SHIFT_RUN))
            priors.append(np.pad(np.zeros(len(chosen)), filling, constant_values=-np.inf))
            own_places.append(np.tile(self.offsets(places, phase), (len(offsets[-1]), 1)))
        exponents = np.concatenate(priors, dtype=np.float32).reshape(-1, _SHIFT_RUN)
        return np.vstack(offsets), exponents, np.vstack(own_places)


def _along_x(distance: int) -> NDArray[np.intp]:
    return np.array([0, 0, distance], np.intp)
