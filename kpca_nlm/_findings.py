"""What a user should be told about a filtered scan, gathered as its frames go by."""

import numpy as np

from ._pipeline import Frame, Recipe, Source
from ._removed import ANATOMY_LIMIT, FILTERED_LIMIT, sample_slices, share_filtered, share_removed

_LEAST_TISSUE = 0.05  # Even the small B-mode inset over a Doppler trace covers more of a screen.


class Findings:
    """The share of tissue counts every frame, and the rest a sample from all along the loop."""

    def __init__(self, source: Source, recipe: Recipe) -> None:
        self._is_tissue_found, self._strength = source.masks is None, recipe.strength
        self._sample = source.sample()
        self._shares: list[float] = []
        self._anatomy: list[float] = []
        self._changes: list[float] = []

    def add(self, frame: Frame) -> None:
        is_measured = len(self._shares) in self._sample or not self._changes
        self._shares.append(float(frame.tissue.mean()))
        if not (is_measured and self._shares[-1]):
            return
        shape = (-1, *frame.tissue.shape[-2:])
        before, after, tissue = (array.reshape(shape) for array in frame[1:])
        holding_tissue = np.flatnonzero(tissue.any(axis=(1, 2)))
        chosen = holding_tissue[sample_slices(len(holding_tissue), *tissue.shape[1:])]
        slices = before[chosen], after[chosen], tissue[chosen]
        self._anatomy.append(share_removed(*slices))
        self._changes.append(share_filtered(*slices, self._strength))

    @property
    def filtered_fraction(self) -> float:
        return float(np.mean(self._shares))

    @property
    def anatomy_removed(self) -> float:
        return float(np.mean(self._anatomy or 0))

    def warnings(self) -> list[str]:
        if not self._changes:
            return ["No tissue was found, so nothing was changed. A mask says where to filter."]
        warnings = []
        if self._is_tissue_found and self.filtered_fraction < _LEAST_TISSUE:
            warnings.append(
                f"Only {self.filtered_fraction:.1%} of the pixels were taken for tissue, and the "
                "rest are unchanged. A mask says where to filter."
            )
        if np.mean(self._changes) < FILTERED_LIMIT:
            warnings.append("The filter found little or no speckle to remove.")
        if self.anatomy_removed > ANATOMY_LIMIT:
            warnings.append(
                f"What was removed holds anatomy (anatomy_removed is {self.anatomy_removed:.2f}, "
                f"over the limit of {ANATOMY_LIMIT:g}). Look at the removed part, and try a lower "
                "strength."
            )
        return warnings
