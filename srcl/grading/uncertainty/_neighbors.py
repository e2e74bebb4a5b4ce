"""Where new images lie among a model's references."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from srcl.grading._pipelines import transform, unwrap
from srcl.grading.coding._distances import Floats, squared_euclidean_between
from srcl.grading.regressor import SRCLRegressor
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._blend import AdaptedRegressor

# Of the typical distance between references. Features in single precision differ by far less.
_COPY_DISTANCE = 1e-4
# The references are moved in blocks that fit the cache, and never copied whole.
_VALUES_PER_BLOCK = 2**18
_MOST_DISTANCES_AT_ONCE = 2**23
# Of images like the references, a few in a hundred are unfamiliar.
_MOST_UNFAMILIAR = 0.3


@dataclass(frozen=True, eq=False)
class ReferenceSpace:
    """The references that a model's errors were measured on, as its sparse coder sees them.

    In an adapted model these are the local ones, and `older` holds those that it came with.
    """

    steps: list[Any]
    coder: SRCLRegressor
    first_row: int = 0
    older: ReferenceSpace | None = None
    is_adapted: bool = False

    @classmethod
    def of(cls, regressor: Any, before: Sequence[Any] = ()) -> ReferenceSpace | None:
        """Return None for another library's regressor, which keeps no references."""
        steps, core, _ = unwrap(regressor)
        steps = [*before, *steps]
        if isinstance(core, AdaptedRegressor):
            first_row = len(core.reference_grades_) - len(core.local_.reference_grades_)
            older = cls.of(core.older_, steps)
            return cls(steps + core.scalers_, core.local_, first_row, older, is_adapted=True)
        return cls(steps, core) if isinstance(core, SRCLRegressor) else None

    @property
    def vectors(self) -> Floats:
        return self.coder.references_

    def place(self, vectors: Any) -> Floats:
        return np.asarray(transform(self.steps, vectors), dtype=np.float64)

    def distances(self, placed: Floats, columns: Indices | None = None) -> Floats:
        columns = np.arange(len(self.vectors)) if columns is None else columns
        # Far from the origin, products would drown the differences.
        origin = np.median(self.vectors[:: len(self.vectors) // 9 + 1], axis=0)
        moved, squared = placed - origin, np.empty((len(placed), len(columns)))
        for block in gen_batches(len(columns), max(_VALUES_PER_BLOCK // len(origin), 1)):
            references = self.vectors[columns[block]] - origin
            squared[:, block] = squared_euclidean_between(moved, references)
        return np.sqrt(squared, out=squared)

    def is_unlike(self, vectors: Any, patient_size: float) -> bool:
        """Tell whether a batch as a whole differs from the references."""
        placed = self.place(vectors)
        # A few local references leave most images far from any, so that says nothing.
        if not self.is_adapted:
            nearest = np.concatenate([d.min(axis=1) for d in self._distances_in_parts(placed)])
            if np.mean(nearest > self.coder.familiar_distance_) > _MOST_UNFAMILIAR:
                return True
        return self.coder._shift_test.is_shifted(placed, patient_size)

    def match_references(self, vectors: Any) -> Indices:
        """Return the row of the reference that each image is, or -1."""
        found = []
        for distances in self._distances_in_parts(self.place(vectors)):
            is_copy = distances.min(axis=1) <= _COPY_DISTANCE * np.median(distances, axis=1)
            found.append(np.where(is_copy, self.first_row + distances.argmin(axis=1), -1))
        copies = np.concatenate(found)
        if self.older is None:
            return copies
        return np.where(copies < 0, self.older.match_references(vectors), copies)

    def _distances_in_parts(self, placed: Floats) -> Iterator[Floats]:
        size = max(_MOST_DISTANCES_AT_ONCE // len(self.vectors), 1)
        return (self.distances(placed[rows]) for rows in gen_batches(len(placed), size))
