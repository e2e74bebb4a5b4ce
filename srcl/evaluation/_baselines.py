"""Support vector regression, as a yardstick for the grader."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVR
from sklearn.utils import gen_batches

from srcl._common.intervals import Floats

# The kernel matrix grows with the square of these, and the solver's time faster still.
_MOST_REFERENCES = 5000
_MOST_FOR_TUNING = 800
_GAMMAS = (0.1, 0.3, 1.0, 3.0)  # Over the mean squared distance between references.
_COSTS = (0.3, 1.0, 3.0, 10.0, 30.0)  # For grades of unit variance.


def svr_grades(
    vectors: Floats, grades: Floats, groups: NDArray[Any], queries: Floats, seed: int
) -> Floats:
    """Grade `queries` with an RBF kernel whose width and cost are tuned on the references."""
    chosen = np.random.default_rng(seed).permutation(len(grades))[:_MOST_REFERENCES]
    centre = vectors.mean(axis=0, dtype=np.float64)
    references, grades, groups = vectors[chosen] - centre, grades[chosen], groups[chosen]
    distances = euclidean_distances(references, squared=True)
    unit, spread = distances.mean() or 1.0, grades.std() or 1.0
    distances /= unit
    targets = (grades - grades.mean()) / spread
    few = slice(_MOST_FOR_TUNING)
    gamma, cost = _tune(distances[few, few], targets[few], groups[few])
    model = SVR(kernel="precomputed", C=cost).fit(np.exp(-gamma * distances), targets)

    def predict(part: Floats) -> Floats:
        gaps = euclidean_distances(part - centre, references, squared=True) / unit
        return model.predict(np.exp(-gamma * gaps))

    guesses = np.concatenate([predict(queries[rows]) for rows in gen_batches(len(queries), 1024)])
    return np.clip(grades.mean() + spread * guesses, grades.min(), grades.max())


def _tune(distances: Floats, targets: Floats, groups: NDArray[Any]) -> tuple[float, float]:
    n_folds = min(5, len(np.unique(groups)))
    if n_folds < 2:
        return 1.0, 1.0
    grid = GridSearchCV(
        SVR(kernel="precomputed"),
        {"C": _COSTS},
        scoring="neg_mean_absolute_error",
        cv=GroupKFold(n_folds),
        refit=False,
    )
    # One search for each kernel matrix: SVR's own kernel would measure the distances in every fit.
    searches = {
        gamma: clone(grid).fit(np.exp(-gamma * distances), targets, groups=groups)
        for gamma in _GAMMAS
    }
    best = max(searches, key=lambda gamma: searches[gamma].best_score_)
    return best, searches[best].best_params_["C"]
