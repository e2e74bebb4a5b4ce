"""Running a plan of `despeckle` on one piece of a scan."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays import flat as _flat
from kpca_nlm._arrays.blocks import within
from kpca_nlm._arrays.canvas import Canvas, Plane, split_evenly
from kpca_nlm._arrays.stack import Piece
from kpca_nlm.despeckling import _echoes, _network
from kpca_nlm.despeckling._levels import Levels
from kpca_nlm.despeckling._mosaic import MEAN_REACH, LocalMean, Mosaic
from kpca_nlm.despeckling._plan import Plan
from srcl._runtime import effective_n_jobs, run_tasks, same_threads

Mask = NDArray[np.bool_]

_BATCH_PIXELS = 150_000
# Larger batches run one at a time, with threads inside each layer, which bounds memory.
_SMALL_BATCH_PIXELS = 600_000
_BATCHES_AT_ONCE = 8
# Keeps the weights finite where nothing was removed.
_LEAST_H = 1e-7


def reach(plan: Plan) -> tuple[int, ...]:
    """Return how far from a pixel its result reads, along z, y and x."""
    means = max(MEAN_REACH, _echoes.REACH) + (0 if plan.levels.floor is None else MEAN_REACH)
    in_plane = np.array([0, 1, 1]) * (_flat.REACH + _network.REACH + means)
    return tuple(int(length) for length in in_plane + plan.search.reach)


def filter_piece(
    piece: Piece, corner: Sequence[int], plan: Plan, out: NDArray[Any], n_jobs: int | None
) -> None:
    """Write the piece with its tissue filtered to ``out``, a float array of its shape.

    ``corner`` is the row and column at which the piece starts in the whole scan.
    """
    levels = plan.levels
    tissue, changing = _select(piece, levels)
    values = levels.values(piece.pixels, tissue)
    with same_threads():
        estimate, removed = first_estimate(
            levels.compressed(values, tissue), tissue, corner, plan.grain, n_jobs
        )
        estimate = average(estimate, removed, tissue, plan, n_jobs)
    if levels.floor is not None:
        estimate = _expanded(estimate, values, tissue, corner)
    low, high = ((bound - levels.centre) / levels.unit for bound in levels.range)
    _core.take_change(estimate, changing.view(np.uint8), low, high, values)
    del estimate
    # Adding only the change keeps every other pixel exact, in any dtype.
    change = np.multiply(values, levels.unit * plan.share, dtype=out.dtype)
    np.add(piece.pixels, change, out=out, dtype=out.dtype)


def first_estimate(
    values: Plane, tissue: Mask, corner: Sequence[int], grain: Sequence[float], n_jobs: int | None
) -> tuple[Plane, Plane]:
    """Return each slice's estimate, with its point echoes, and the local size of its speckle."""
    depth, height, width = values.shape
    batches = split_evenly(depth, max(_BATCH_PIXELS // (height * width), 1))
    threads, workers = effective_n_jobs(n_jobs), 1
    if height * width <= _SMALL_BATCH_PIXELS:
        workers = min(threads, len(batches), _BATCHES_AT_ONCE)

    def estimate(batch: slice) -> tuple[Plane, Plane]:
        mosaic = Mosaic(values[batch].shape, corner)
        picture, used = mosaic.lay_out(values[batch]), mosaic.lay_out(tissue[batch])
        local_mean = LocalMean(used)
        result = _network.run_network(picture, used, local_mean, threads // workers)
        removed = picture - result
        removed = local_mean(np.abs(removed, out=removed))
        _echoes.restore(mosaic.sheets(picture), mosaic.sheets(used), mosaic.sheets(result), grain)
        return mosaic.slices(result), mosaic.slices(removed)

    if len(batches) == 1:
        return estimate(batches[0])
    estimates, removed = zip(*run_tasks(estimate, batches, workers), strict=True)
    return np.concatenate(estimates), np.concatenate(removed)


def average(estimate: Plane, removed: Plane, tissue: Mask, plan: Plan, n_jobs: int | None) -> Plane:
    """Non-local means of the estimate. Where the network removed nothing, neither does this."""
    basis, search = plan.basis, plan.search
    canvas = Canvas(estimate.shape, np.maximum(search.reach, basis.taps.max(0)), n_jobs)
    canvas.keep_tiles(tissue)
    planes = canvas.planes(4 + basis.n_components)
    (guide, valid, precisions, result), features = planes[:4], planes[4:]
    steps = (
        partial(_core.set_precisions, removed, plan.h, _LEAST_H, canvas.image(precisions)),
        partial(np.copyto, canvas.image(guide), estimate),
        partial(np.copyto, canvas.image(valid), tissue),
    )
    run_tasks(operator.call, steps, n_jobs)
    canvas.run(lambda tile: basis.project(canvas, tile, guide, valid, features))
    canvas.run(lambda tile: search.average(tile, features, guide, valid, result, precisions))
    return canvas.image(result)


def _select(piece: Piece, levels: Levels) -> tuple[Mask, Mask]:
    """Return the pixels that take part, and those of them that may change."""
    tissue = piece.tissue & within(piece.pixels, levels.bounds)
    if piece.flat is None or levels.floor is not None:
        return tissue, tissue
    faint = within(piece.pixels, levels.faint_bounds) & within(piece.pixels, levels.bounds)
    tissue |= _flat.find_clipped(piece.flat, tissue, faint)
    # Black that tissue fades into may be the surround, which must stay exact.
    return tissue, tissue & ~piece.flat.core


def _expanded(logarithm: Plane, envelope: Plane, tissue: Mask, corner: Sequence[int]) -> Plane:
    """Undo the logarithm, and restore the local mean, which a mean of logarithms falls short of."""
    result = np.exp(logarithm.clip(-30, 30))
    mosaic = Mosaic(result.shape, corner)
    gains = LocalMean(mosaic.lay_out(tissue))(mosaic.lay_out(envelope / result))
    return result * mosaic.slices(gains)
