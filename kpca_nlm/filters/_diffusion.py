"""The steps of speckle reducing anisotropic diffusion."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from srcl._runtime import checkpoint


def diffuse(
    values: NDArray[Any],
    n_iterations: int,
    time_step: float,
    *,
    offset: float,
    darkest: float,
    negligible: float,
) -> NDArray[Any]:
    """Return the floats after these steps. A pixel's brightness is its value plus ``offset``.

    A mean counts as at least ``darkest``, and a squared variation up to ``negligible`` as flat.
    """
    shape, is_volume, rate = values.shape, values.ndim == 3, time_step / (2 * values.ndim)
    values = np.array(values, order="C", ndmin=3)
    variation, spare = np.empty_like(values), np.empty_like(values)
    _core.neighbour_variation(values, is_volume, offset, darkest, variation)
    tissue = variation > negligible
    chosen = np.s_[...] if tissue.all() else tissue
    for step in range(n_iterations):
        checkpoint()
        if step:
            _core.neighbour_variation(values, is_volume, offset, darkest, variation)
        speckle = _median_above(variation[chosen].ravel(), negligible, spare.ravel().view("f4"))
        _core.diffuse(values, variation, speckle, rate, spare)
        values, spare = spare, values
    return values.reshape(shape)


def _median_above(values: NDArray[Any], least: float, spare: NDArray[Any]) -> float:
    """`numpy.median` of those over ``least``, in float32 and with one partition."""
    ordered = spare[: len(values)]
    ordered[:] = values
    if not (count := int(np.count_nonzero(ordered > least))):
        return least
    middle = len(values) - count + count // 2
    ordered.partition(middle)
    return float(ordered[middle] if count % 2 else (ordered[middle] + ordered[:middle].max()) / 2)
