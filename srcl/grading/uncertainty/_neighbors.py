"""Where new images lie among a model's references."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from srcl.grading._pipelines import transform, unwrap
from srcl.grading.coding._distances import Floats, squared_euclidean_between
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._shift import ShiftTest

# Of the typical distance between references. Features in single precision differ by far less.
_COPY_DISTANCE = 1e-4
# The references are moved in blocks that fit the cache, and never copied whole.
_VALUES_PER_BLOCK = 2**18
_MOST_DISTANCES_AT_ONCE = 2**23


@dataclass(frozen=True, eq=False)
class ReferenceSpace:
    """The references that a model's errors were measured on, as its sparse coder sees them.

    In an adapted model these are the local ones, and `older` is the model that it came from.
    """

    steps: list[Any]
    vectors: Floats
    familiar_distance: float
    shift_test: ShiftTest
    first_row: int = 0
    older: Any = None

    @classmethod
    def of(cls, regressor: Any) -> ReferenceSpace | None:
        """Return None for another library's regressor, which keeps no references."""
        steps, core = unwrap(regressor)
        older, first_row = getattr(core, "older_", None), 0
        if older is not None:
            first_row = len(core.reference_grades_) - len(core.local_.reference_grades_)
            steps, core = core.scalers_, core.local_
        if not hasattr(core, "references_"):
            return None
        known = core.references_, core.familiar_distance_, core._shift_test
        return cls(steps, *known, first_row, older)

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

    def find_unfamiliar(self, placed: Floats) -> NDArray[np.bool_]:
        nearest = [distances.min(axis=1) for distances in self._distances_in_parts(placed)]
        return np.concatenate(nearest) > self.familiar_distance

    def find_copies(self, vectors: Any) -> Indices:
        """Return the row of the reference that each image is, or -1."""
        found = []
        for distances in self._distances_in_parts(self.place(vectors)):
            is_copy = distances.min(axis=1) <= _COPY_DISTANCE * np.median(distances, axis=1)
            found.append(np.where(is_copy, self.first_row + distances.argmin(axis=1), -1))
        copies = np.concatenate(found)
        older = None if self.older is None else ReferenceSpace.of(self.older)
        return copies if older is None else np.where(copies < 0, older.find_copies(vectors), copies)

    def _distances_in_parts(self, placed: Floats) -> Iterator[Floats]:
        size = max(_MOST_DISTANCES_AT_ONCE // len(self.vectors), 1)
        return (self.distances(placed[rows]) for rows in gen_batches(len(placed), size))
