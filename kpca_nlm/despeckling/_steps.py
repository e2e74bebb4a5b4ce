"""The steps of `despeckle` on one piece of a scan."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays import flat
from kpca_nlm._arrays.canvas import Plane, split_evenly
from kpca_nlm._arrays.stack import Piece
from kpca_nlm.despeckling import _echoes, _level_map, _network, _smoothing
from kpca_nlm.despeckling._mosaic import MEAN_REACH, LocalMean, Mosaic
from kpca_nlm.despeckling._plan import Plan
from srcl._runtime import effective_n_jobs, run_tasks, same_threads

Mask = NDArray[np.bool_]

_BATCH_PIXELS = 150_000
# Larger batches run one at a time, with threads inside each layer, which bounds memory.
_SMALL_BATCH_PIXELS = 600_000
_BATCHES_AT_ONCE = 8


def filter_piece(piece: Piece, plan: Plan, out: NDArray[Any], n_jobs: int | None) -> None:
    """Write the piece with its tissue filtered to ``out``, a float array of its shape."""
    units, corner = plan.units, piece.corner
    tissue, changing = units.select(piece)
    values = units.values(piece.pixels, tissue)
    with same_threads():
        compressed = units.compressed(values, tissue)
        estimate = estimate_slices(compressed, tissue, corner, plan, n_jobs)
        if plan.averaging:
            removed = _local_mean(np.abs(compressed - estimate), tissue, corner)
            estimate = plan.averaging.apply(estimate, removed, tissue, n_jobs)
    if units.is_envelope:
        estimate = np.exp(estimate.clip(-30, 30))
        # A mean of logarithms falls short of the mean.
        estimate *= _local_mean(values / estimate, tissue, corner)
    low, high = ((bound - units.centre) / units.unit for bound in units.range)
    _core.take_change(estimate, changing.view(np.uint8), low, high, values)
    del estimate
    # Adding only the change keeps every other pixel exact, in any dtype.
    change = np.multiply(values, units.unit * plan.share, dtype=out.dtype)
    np.add(piece.pixels, change, out=out, dtype=out.dtype)


def estimate_slices(
    values: Plane, tissue: Mask, corner: tuple[int, int], plan: Plan, n_jobs: int | None
) -> Plane:
    """Tell the network the level of each slice's speckle, and put back its point echoes."""
    depth, height, width = values.shape
    batches = split_evenly(depth, max(_BATCH_PIXELS // (height * width), 1))
    threads, workers = effective_n_jobs(n_jobs), 1
    if height * width <= _SMALL_BATCH_PIXELS:
        workers = min(threads, len(batches), _BATCHES_AT_ONCE)
    estimates = np.empty_like(values)

    def estimate(batch: slice) -> None:
        mosaic = Mosaic(values[batch].shape, corner)
        picture, used = mosaic.lay_out(values[batch]), mosaic.lay_out(tissue[batch])
        level = plan.level_map.at(mosaic, picture, used)
        told = level * plan.level_factor if plan.strength > 1 else level
        result = _network.run_network(picture, told, plan.grain, used, threads // workers)
        if plan.faint_levels:
            result = _smoothing.without_faint_anatomy(result, plan.faint_levels * level, used)
        pictures, inside, results = map(mosaic.sheets, (picture, used, result))
        _echoes.restore(pictures, inside, results, plan.grain)
        estimates[batch] = mosaic.slices(result)

    run_tasks(estimate, batches, workers)
    return estimates


def level_of_piece(piece: Piece, plan: Plan) -> NDArray[np.float64]:
    """Return the level at each pixel, in the scan's units or, for an envelope, its logarithm's."""
    units, mosaic = plan.units, Mosaic(piece.pixels.shape, piece.corner)
    tissue, _ = units.select(piece)
    picture = mosaic.lay_out(units.compressed(units.values(piece.pixels, tissue), tissue))
    level = mosaic.slices(plan.level_map.at(mosaic, picture, mosaic.lay_out(tissue)))
    return level.astype(float) * (1 if units.is_envelope else units.unit)


def reach(plan: Plan) -> tuple[int, ...]:
    """Return how far from a pixel its result reads, along z, y and x."""
    means = max(MEAN_REACH, _echoes.REACH) + MEAN_REACH * plan.units.is_envelope
    means += _smoothing.REACH * (plan.faint_levels > 0)
    lengths = np.array([0, 1, 1]) * (flat.REACH + _level_map.REACH + _network.REACH + means)
    return tuple((lengths + (plan.averaging.search.reach if plan.averaging else 0)).tolist())


def _local_mean(slices: Plane, tissue: Mask, corner: tuple[int, int]) -> Plane:
    mosaic = Mosaic(slices.shape, corner)
    return mosaic.slices(LocalMean(mosaic.lay_out(tissue))(mosaic.lay_out(slices)))
