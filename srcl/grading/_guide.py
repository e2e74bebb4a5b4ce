"""Shorten a long vector, and add the one direction in which the grade rises.

An encoder describes everything in a picture, so an image's nearest references share its exposure
and anatomy more than its grade. A ridge regression finds what goes with the grade. Its score, as
one more feature, guides the sparse coder to the right references; the grade is still theirs.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from srcl._common.checks import as_group_codes
from srcl.grading._copies import count_once
from srcl.grading.coding._distances import Floats
from srcl.grading.regressor import SRCLRegressor
from srcl.grading.tuning._folds import Indices

# A random projection to this many numbers changes a distance by about 2%.
_WIDTH = 1024
# In units of the features' total variance. Chosen, like the coder's settings, by held-out error on
# the knees' training split and the cataract set.
_RIDGE_PENALTY, _SCORE_WEIGHT = 0.5, 1.2
# Of a block's mean variance. Added to each feature's, so that rounding noise is not magnified.
_LEAST_VARIANCE = 0.01
# The regression holds a number for each pair of references, so past this it takes a sample.
_MOST_LEARNED_FROM = 8000
# A reference is known again by its first few numbers, which differ between batchings by far less.
_KEY_WIDTH, _SAME_KEY = 16, 1e-4
_ROWS_AT_ONCE = 256


def guided_coder(blocks: tuple[int, ...], n_jobs: int | None) -> Pipeline:
    """Return the default regressor for an encoder's features.

    The coder is not tuned. The other references' scores have seen a held-out reference's grade, so
    a search after the guide would favour the settings that read it from them.
    """
    coder = SRCLRegressor("sdc", lars_steps=50, range_iterations=3, n_jobs=n_jobs)
    return make_pipeline(Guide(blocks), coder)


class Guide(TransformerMixin, BaseEstimator):
    """Map a vector to a short one with the same distances, followed by its ridge score.

    A reference's own score comes from a regression without its patient, so that it is as uncertain
    as a new image's. `blocks` are the widths of the vector's parts, which get equal variance.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, blocks: tuple[int, ...]) -> None:
        self.blocks = blocks

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        vectors, grades = validate_data(self, X, y, dtype=np.float32, y_numeric=True)
        rows, patients = count_once(vectors, grades, as_group_codes(groups, len(grades)))
        rows = rows[_sample_patients(patients[rows])]
        known = vectors[rows]
        self.mean_ = known.mean(axis=0, dtype=np.float64).astype(np.float32)
        known -= self.mean_
        scale = _equal_shares(np.einsum("ij,ij->j", known, known) / len(rows), self.blocks)
        # Each feature is added to one of the short vector's numbers, with a random sign.
        random = np.random.default_rng(0)
        self.places_ = random.permutation(len(scale)) % _WIDTH
        self.scale_ = scale * random.choice(np.array([-1, 1], np.float32), len(scale))
        known *= self.scale_

        targets = _SCORE_WEIGHT * (grades[rows] - grades[rows].mean()) / (grades[rows].std() or 1)
        self.coefficients_, self.held_out_scores_ = _ridge(known, targets, patients[rows])
        self.keys_ = self._place(vectors)[rows, :-1][:, :_KEY_WIDTH].ravel()
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        placed = self._place(validate_data(self, X, dtype=np.float32, reset=False))
        keys = self.keys_.reshape(len(self.held_out_scores_), -1)
        distances, nearest = KDTree(keys).query(
            placed[:, : keys.shape[1]], distance_upper_bound=_SAME_KEY
        )
        is_known = np.isfinite(distances)
        placed[is_known, -1] = self.held_out_scores_[nearest[is_known]]
        return placed

    def _place(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        features = np.arange(len(self.places_))
        shorten = sparse.csr_array((np.ones(len(features), np.float32), (features, self.places_)))
        parts = []
        for rows in gen_batches(len(vectors), _ROWS_AT_ONCE):
            scaled = (vectors[rows] - self.mean_) * self.scale_
            parts.append(np.c_[scaled @ shorten, np.einsum("ij,j->i", scaled, self.coefficients_)])
        return np.vstack(parts)


def _sample_patients(patients: Indices) -> NDArray[np.bool_]:
    names, codes = np.unique(patients, return_inverse=True)
    n_kept = math.ceil(len(names) * _MOST_LEARNED_FROM / len(patients))
    return np.random.default_rng(0).permutation(len(names))[codes] < n_kept


def _equal_shares(variances: NDArray[Any], blocks: tuple[int, ...]) -> NDArray[np.float32]:
    """Return factors that standardise each feature, and make the blocks' variances add up to 1."""
    factors = [
        (len(blocks) * len(block) * (block + (_LEAST_VARIANCE * block.mean() or 1.0))) ** -0.5
        for block in np.split(variances, np.cumsum(blocks)[:-1])
    ]
    return np.concatenate(factors, dtype=np.float32)


def _ridge(known: NDArray[Any], targets: Floats, patients: Indices) -> tuple[NDArray[Any], Floats]:
    """Return the coefficients, and each row's prediction from the other patients alone."""
    kernel = known @ known.T
    kernel += 1  # An intercept, which is fitted anew without each patient.
    kernel[np.diag_indices_from(kernel)] += _RIDGE_PENALTY
    inverse = linalg.inv(kernel.T, overwrite_a=True, check_finite=False)
    dual = inverse @ targets.astype(np.float32)
    held_out = np.empty(len(targets))
    for patient in np.unique(patients):
        own = np.flatnonzero(patients == patient)
        # The residuals of a left-out group have this closed form.
        held_out[own] = targets[own] - np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
    return dual @ known, held_out
