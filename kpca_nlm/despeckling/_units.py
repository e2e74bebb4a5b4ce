"""How a scan's grey levels map to the values that the filter works on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.blocks import Blocks, rescaled, within
from kpca_nlm._arrays.canvas import Plane
from kpca_nlm._arrays.flat import find_faded
from kpca_nlm._arrays.stack import Piece
from kpca_nlm.speckle import Speckle

# A step is abrupt if it passes both this share of the range and this many levels of the speckle.
_ABRUPT_SHARE, _ABRUPT_LEVELS = 0.1, 1.5
# An envelope's bright echoes may truly be 60 dB over the rest, and are no outliers.
_ENVELOPE_HEADROOM = 1e3
_ENVELOPE_DEPTH = 1e-6


@dataclass(frozen=True)
class Units:
    """The filter sees ``(pixels - centre) / unit``, and for an envelope the logarithm of that.

    Pixels outside ``bounds`` are outliers, which take no part. No result leaves ``range`` unless
    its own pixel did. ``floor`` is the least value of an envelope, and None for any other scan.
    Tissue fades into a flat area by less than ``step``.
    """

    centre: float
    unit: float
    range: tuple[float, float]
    bounds: tuple[float, float]
    floor: float | None
    step: float

    @classmethod
    def of(cls, blocks: Blocks, speckle: Speckle) -> Units:
        if speckle.scale != "envelope":
            step = max(_ABRUPT_SHARE * 2 * blocks.unit, _ABRUPT_LEVELS * speckle.level)
            return cls(blocks.centre, blocks.unit, blocks.range, blocks.bounds, None, step)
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
        return cls(0.0, high, blocks.range, bounds, max(least / high / 2, _ENVELOPE_DEPTH), 0.0)

    def values(self, pixels: NDArray[Any], tissue: NDArray[np.bool_]) -> Plane:
        """Return ``(pixels - centre) / unit`` where there is tissue, and zero elsewhere."""
        return rescaled(pixels, tissue, self.centre, self.unit)

    def compressed(self, values: Plane, tissue: NDArray[np.bool_]) -> Plane:
        """Take the logarithm of an envelope's values, which makes its speckle equal everywhere."""
        return values if self.floor is None else np.log(np.maximum(values, self.floor)) * tissue

    @property
    def is_envelope(self) -> bool:
        return self.floor is not None

    def select(self, piece: Piece) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return the pixels that take part, and those of them that may change."""
        usual = within(piece.pixels, self.bounds)
        tissue = piece.tissue & usual
        if piece.flat is None or self.is_envelope:
            return tissue, tissue
        tissue |= find_faded(piece.pixels, piece.flat, tissue | piece.flat.whole & usual, self.step)
        # Unless it is saturated, a flat area may be the surround, which must stay exact.
        saturated = within(piece.pixels, (self.range[1] - self.step, self.bounds[1]))
        return tissue, tissue & (saturated | ~piece.flat.squares)
