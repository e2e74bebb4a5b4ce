"""What `despeckle` measures once, on a sample of the scan, and then holds fixed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kpca_nlm._arrays.blocks import Blocks
from kpca_nlm._arrays.stack import Piece, Stack
from kpca_nlm._demodulation import RF_REFUSAL, is_rf
from kpca_nlm.despeckling._averaging import Averaging
from kpca_nlm.despeckling._level_map import Cells, LevelMap
from kpca_nlm.despeckling._units import Units
from kpca_nlm.speckle import Speckle, measure_speckle
from srcl._runtime import one_blas_thread

# The highest strength that the network was trained for.
_STRONGEST = 8.0
# In a scan that was scaled down to a grain of 2 pixels, anatomy is as fine as the speckle and adds
# to its level. Telling the network this much less spares more of it, and costs generated scans
# of that kind nothing.
_FINE_GRAINS, _DISCOUNTS = (2, 3), (0.15, 0)


@dataclass(frozen=True)
class Plan:
    """All that filtering needs.

    The network is told ``level_factor`` times the map, and ``share`` of its change is applied.
    ``grain`` is along y and x, and a still has no ``averaging``.
    """

    units: Units
    level_map: LevelMap
    level_factor: float
    share: float
    grain: Sequence[float]
    averaging: Averaging | None


@one_blas_thread()
def measure(
    stack: Stack, strength: float, scale: str, frame_radius: int
) -> tuple[Speckle, Plan | None]:
    """Return what a sample of the scan shows, and a plan unless there is no speckle."""
    pieces = stack.sample()
    blocks = Blocks(pieces)
    if scale == "auto" and pieces and _holds_rf(pieces[0], blocks.low):
        raise ValueError(RF_REFUSAL)
    speckle = measure_speckle(blocks, stack, scale)
    if not speckle.level:
        return speckle, None
    units = Units.of(blocks, speckle)
    grain = stack.in_order(speckle.grain)[-2:]
    if stack.is_volume:
        pieces = stack.sample(in_slices=True)
    cells = Cells(
        *map(np.concatenate, zip(*(_cells(p, units, grain) for p in pieces), strict=True))
    )
    if not len(cells.share):
        return speckle, None
    averaging = None
    if stack.is_volume or frame_radius:
        averaging = Averaging.fit(blocks, stack.in_order(stack.spacing), frame_radius)
    factor = min(max(strength, 1), _STRONGEST) - float(
        np.interp(max(grain), _FINE_GRAINS, _DISCOUNTS)
    )
    # Speckle of half the level would be a quarter of the variance, so that share of it goes.
    share = min(strength, 1) ** 2
    return speckle, Plan(units, LevelMap.fit(cells), factor, share, grain, averaging)


def _holds_rf(piece: Piece, least: float) -> bool:
    if piece.pixels.dtype.kind == "u":
        return is_rf(piece.pixels)
    return least < 0 and is_rf(np.where(piece.tissue, piece.pixels, 0))


def _cells(piece: Piece, units: Units, grain: Sequence[float]) -> Cells:
    tissue, _ = units.select(piece)
    return Cells.of(
        units.compressed(units.values(piece.pixels, tissue), tissue), tissue, piece.corner, grain
    )
