"""Running a plan of `despeckle` on one piece of a scan."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._blocks import load
from kpca_nlm._canvas import Canvas, Plane, Tile
from kpca_nlm._stack import Piece
from kpca_nlm.filters._plan import Bend, Blur, Pass, Plan
from srcl._runtime import same_threads


def filter_piece(piece: Piece, plan: Plan, out: NDArray[Any], n_jobs: int | None) -> None:
    """Write the piece with its tissue filtered to ``out``, a float array of its shape."""
    with same_threads():
        work = _Work(piece, plan, n_jobs)
        work.first_pass()
        work.second_pass()
        work.finish(piece.pixels, out)


class _Work:
    """The planes of one piece. Each ``canvas.run`` ends where a step needs its neighbours."""

    def __init__(self, piece: Piece, plan: Plan, n_jobs: int | None) -> None:
        self.plan = plan
        self.canvas = canvas = Canvas(piece.pixels.shape, plan.reaches().max(0), n_jobs)
        canvas.keep_tiles(piece.tissue)
        planes = canvas.work_planes(6 + max(plan.first.basis.n_components, 4))
        self.values, self.valid, self.estimate, self.levels, self.guide, bent = planes[:6]
        self.features = planes[6:]
        self.averaged = self.values if plan.second.bend is None else bent
        load(piece, plan.centre, plan.unit, canvas, self.values, self.valid)

    def first_pass(self) -> None:
        plan = self.plan

        def estimate_roughly(tile: Tile) -> None:
            self._local_mean(tile, self.values, plan.rough_blur, self.estimate)
            self._unskew(tile, plan.first.bend)

        def make_guide(tile: Tile) -> None:
            source = self.values if plan.first.bend is None else self.averaged
            self._local_mean(tile, source, plan.guide_blur, self.guide)
            _core.map_box(tile.box, self.guide, plan.guide_curve, self.guide)

        if plan.first.bend is not None:
            self.canvas.run_light(estimate_roughly)
        self.canvas.run_light(make_guide)
        self.canvas.run(lambda tile: self._project(tile, plan.first))

        def average(tile: Tile) -> None:
            self._average(tile, plan.first)
            _core.map_box(tile.box, self.estimate, plan.guide_curve, self.guide)

        self.canvas.run(average)

    def second_pass(self) -> None:
        second = self.plan.second

        def prepare(tile: Tile) -> None:
            self._project(tile, second)
            self._unskew(tile, second.bend)

        def average(tile: Tile) -> None:
            self._average(tile, second)
            _core.map_box(tile.box, self.estimate, self.plan.level_curve, self.levels)
            _core.residual_box(tile.box, self.averaged, self.estimate, self.levels, self.guide)

        self.canvas.run_light(prepare)
        self.canvas.run(average)

    def finish(self, pixels: NDArray[Any], out: NDArray[Any]) -> None:
        """Give back what was removed wherever it is too strong to be speckle, and write."""
        plan, removed, estimate = self.plan, self.guide, self.estimate
        detail, squares, energy = self.features[:3]
        low, high = ((bound - plan.centre) / plan.unit for bound in plan.range)
        changes = self.canvas.image(estimate)

        def find(tile: Tile) -> None:
            _core.smooth_box(tile.box, removed, *plan.detail_blur, detail)
            _core.square_box(tile.box, detail, self.valid, squares)

        def restore(tile: Tile) -> None:
            _core.smooth_box(tile.box, squares, *plan.energy_blur, energy)
            limits = plan.detail_threshold, plan.detail_floor
            _core.restore_box(tile.box, detail, energy, self.levels, *limits, estimate)
            _core.change_box(tile.box, self.values, self.valid, low, high, estimate)
            # Adding only the change keeps every other pixel exact, in any dtype.
            change = np.multiply(changes[tile.window], plan.unit * plan.share, dtype=out.dtype)
            np.add(pixels[tile.window], change, out=out[tile.window], dtype=out.dtype)

        self.canvas.run_light(find)
        self.canvas.run_light(restore)
        for tile in self.canvas.idle_tiles:
            out[tile.window] = pixels[tile.window]

    def _local_mean(self, tile: Tile, source: Plane, blur: Blur, target: Plane) -> None:
        totals = self.levels
        _core.smooth_box(tile.box, source, *blur, target)
        _core.smooth_box(tile.box, self.valid, *blur, totals)
        _core.divide_box(tile.box, totals, target)

    def _unskew(self, tile: Tile, bend: Bend | None) -> None:
        if bend is None:
            return
        _core.map_box(tile.box, self.estimate, self.plan.level_curve, self.levels)
        _core.unskew_box(
            tile.box, self.values, self.valid, self.estimate, self.levels, *bend, self.averaged
        )

    def _project(self, tile: Tile, one: Pass) -> None:
        one.basis.project(self.canvas, tile, self.guide, self.valid, self.features)

    def _average(self, tile: Tile, one: Pass) -> None:
        source = self.values if one.bend is None else self.averaged
        features = self.features[: one.basis.n_components]
        one.search.average(tile, features, source, self.valid, self.estimate)
