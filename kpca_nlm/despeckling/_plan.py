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

# In training, the network is seldom told more than about this many times the true level.
_HIGHEST_FACTOR = 1.5
# At a strength of 2, anatomy of this many levels is halved.
_FAINT_LEVELS = 1.5


@dataclass(frozen=True)
class Plan:
    """All that filtering needs.

    ``grain`` is along y and x, and a still has no ``averaging``.
    """

    units: Units
    level_map: LevelMap
    strength: float
    grain: Sequence[float]
    averaging: Averaging | None

    @property
    def level_factor(self) -> float:
        """The network is told this many times the level."""
        return min(max(self.strength, 1), _HIGHEST_FACTOR)

    @property
    def faint_levels(self) -> float:
        """Anatomy of this many levels is halved."""
        return _FAINT_LEVELS * max(self.strength - 1, 0)

    @property
    def share(self) -> float:
        """The share of the change that is applied: half the level is a quarter of the variance."""
        return min(self.strength, 1) ** 2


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
    return speckle, Plan(units, LevelMap.fit(cells), strength, grain, averaging)


def _holds_rf(piece: Piece, least: float) -> bool:
    if piece.pixels.dtype.kind == "u":
        return is_rf(piece.pixels)
    return least < 0 and is_rf(np.where(piece.tissue, piece.pixels, 0))


def _cells(piece: Piece, units: Units, grain: Sequence[float]) -> Cells:
    tissue, _ = units.select(piece)
    return Cells.of(
        units.compressed(units.values(piece.pixels, tissue), tissue), tissue, piece.corner, grain
    )
