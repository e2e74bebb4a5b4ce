"""How a scan's grey levels map to the values that the filter works on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.blocks import Blocks, rescaled
from kpca_nlm._arrays.canvas import Plane

# Tissue within this share of the range above black is faint.
_FAINT = 0.1
# An envelope's bright echoes may truly be 60 dB over the rest, and are no outliers.
_ENVELOPE_HEADROOM = 1e3
_ENVELOPE_DEPTH = 1e-6


@dataclass(frozen=True)
class Levels:
    """The filter sees ``(pixels - centre) / unit``, and for an envelope the logarithm of that.

    Pixels outside ``bounds`` are outliers, which take no part. No result leaves ``range`` unless
    its own pixel did. ``floor`` is the least value of an envelope, and None for any other scan.
    """

    centre: float
    unit: float
    range: tuple[float, float]
    bounds: tuple[float, float]
    floor: float | None

    @classmethod
    def of(cls, blocks: Blocks, scale: str) -> Levels:
        if scale != "envelope":
            return cls(blocks.centre, blocks.unit, blocks.range, blocks.bounds, None)
        high = blocks.range[1]
        least = min(
            float(
                p.pixels.min(
                    where=p.tissue & (p.pixels > 0), initial=p.pixels.max(where=p.tissue, initial=0)
                )
            )
            for p in blocks.pieces
        )
        bounds = -math.inf, _ENVELOPE_HEADROOM * high
        return cls(0.0, high, blocks.range, bounds, max(least / high / 2, _ENVELOPE_DEPTH))

    def values(self, pixels: NDArray[Any], tissue: NDArray[np.bool_]) -> Plane:
        """Return ``(pixels - centre) / unit`` where there is tissue, and zero elsewhere."""
        return rescaled(pixels, tissue, self.centre, self.unit)

    def compressed(self, values: Plane, tissue: NDArray[np.bool_]) -> Plane:
        """Take the logarithm of an envelope's values, which makes its speckle equal everywhere."""
        return values if self.floor is None else np.log(np.maximum(values, self.floor)) * tissue

    @property
    def faint_bounds(self) -> tuple[float, float]:
        """The grey levels that are black or nearly so."""
        low, high = self.range
        return -math.inf, (1 - _FAINT) * low + _FAINT * high
