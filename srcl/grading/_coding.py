"""From feature vectors to grades, with any regressor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl.grading._grades import Limits
from srcl.grading._pipelines import can_explain, explain
from srcl.grading.coding._distances import Floats
from srcl.grading.explanation import Explanation

UNFAMILIAR = "unlike every reference, so the grade and its interval may not hold"
DEGENERATE = "no usable combination of references was found, so the grade is unreliable"


class Coded(NamedTuple):
    """Some images' grades, the doubts about each, and the weights if the regressor has any."""

    grades: Floats
    doubts: list[list[str]]
    explanation: Explanation | None = None

    @classmethod
    def of(cls, found: Explanation) -> Coded:
        flags = zip(found.unfamiliar.tolist(), found.degenerate.tolist(), strict=True)
        return cls(found.grades, [[UNFAMILIAR] * a + [DEGENERATE] * b for a, b in flags], found)


def code(regressor: Any, vectors: NDArray[Any], limits: Limits, n_jobs: int | None) -> Coded:
    if can_explain(regressor):
        return Coded.of(explain(regressor, vectors, n_jobs))
    grades = np.asarray(regressor.predict(vectors), dtype=float).ravel()
    # Another library's regressor knows nothing of the scale's ends.
    grades = np.clip(grades, *limits) if np.isfinite(limits).all() else grades
    return Coded(grades, [[] for _ in grades])
