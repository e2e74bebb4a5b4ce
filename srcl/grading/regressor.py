"""Sparse range-constrained learning as a scikit-learn regressor."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from srcl._common.checks import (
    as_grades,
    as_group_codes,
    check_choice,
    check_integer,
    check_magnitude,
    check_number,
    check_unless,
)
from srcl._runtime import effective_n_jobs, one_blas_thread
from srcl.features._table import name_column
from srcl.features._warn import warn_user
from srcl.grading._copies import Counted, count_once
from srcl.grading._grades import list_some
from srcl.grading.coding._alternation import READOUTS, Trace, alternate, solve_unconstrained
from srcl.grading.coding._distances import (
    Distance,
    Floats,
    SquaredDistances,
    check_distance,
    check_features,
)
from srcl.grading.coding._paper import published_settings
from srcl.grading.coding._references import Queries, ReferenceSet
from srcl.grading.coding._scales import Scales, find_outliers, limit_outliers, measure_scales
from srcl.grading.coding._weights import METHODS, Coder, Objective
from srcl.grading.explanation import Explanation
from srcl.grading.uncertainty._shift import ShiftTest

__all__ = ["SRCLRegressor"]

_PENALTIES = ("range_penalty", "distance_penalty", "l1_penalty", "group_penalty", "sum_penalty")
_MOST_ITERATIONS = 10_000
# Among thousands of references, a fixed number of LARS steps ends before it reaches the near ones.
_MOST_FOR_ALL_REFERENCES = 1000
AUTO_NEIGHBORS = 300


class SRCLRegressor(RegressorMixin, BaseEstimator):
    """Grade an image from the graded references that reconstruct it.

    For features x, references R with grades g, and distances d from x to each
    reference, the weights w and the grade ĝ minimise, in turn::

        |x - w @ R|^2 + l1_penalty |w|_1 + distance_penalty |d * w|^2
          + group_penalty sum_k sqrt(size of band k) |w in band k|
          + range_penalty |w * (ĝ - g)|^2 + sum_penalty (1 - sum(w))^2

    A penalty given as a number means exactly this. "auto" scales it to the
    references, so that the units of the features and grades do not matter.

    Parameters
    ----------
    method : {"llc", "sc", "sdc", "ssgl"}, default="sdc"
        The terms in use besides range and sum: "llc" distance; "sc" l1; "sdc"
        l1 and distance; "ssgl" l1, distance and group. Others are ignored.
    range_penalty : float or "auto", default="auto"
        The paper's gamma. 0 gives the plain method.
    distance_penalty : float or "auto", default="auto"
        Lambda 2, or lambda 1 for "llc". Raise it for noisy features.
    l1_penalty : float or "auto", default="auto"
        Lambda 1, for "ssgl"; also for "sc" and "sdc" when `lars_steps` is None.
    group_penalty : float or "auto", default="auto"
        Lambda 3, for "ssgl".
    sum_penalty : float or "auto", default="auto"
        Holds the weights' sum near one. "auto" also takes the references' mean
        off x and R. 0 gives the paper's objective.
    distance : {"euclidean", "chi2", "gaussian", "surface"} or callable, default="euclidean"
        "chi2" is for histograms, and "surface" for flattened square pictures.
        A callable takes ``(X, references)`` and returns all their distances,
        as ``scipy.spatial.distance.cdist`` does.
    bandwidth : float or "auto", default="auto"
        Sigma of the "gaussian" distance ``exp(|x - r|^2 / (2 sigma^2))``.
    range_iterations : int, default=2
        The most alternations. Reaching it is normal and does not warn.
    tol : float, default=1e-4
        An image has settled when its grade moves by no more than this share
        of the references' range.
    readout : {"auto", "linear", "squared"}, default="auto"
        Report the mean of g weighted by w, or by its square. "auto" is
        "squared" after a range iteration and "linear" otherwise, as in the paper.
    lars_steps : int or None, default=100
        "sc" and "sdc" stop the lasso path after this many steps, drops included.
        None follows it down to `l1_penalty`.
    n_grade_bands : int, default=10
        "ssgl" groups the references into this many equal bands of the grade.
    n_neighbors : int, None or "auto", default="auto"
        Code each image on this many references alone, the nearest by Euclidean
        distance. None uses all. "auto" is 300 if there are more than 1,000
        references and `sum_penalty` is "auto" too, and otherwise None.
    positive : bool, default=False
        Allow no negative weight.
    n_jobs : int, optional
        Threads; -1 uses all cores. The grades do not depend on it.

    Attributes
    ----------
    references_ : ndarray of shape (n_references, n_features)
    reference_grades_ : ndarray of shape (n_references,)
    counted_rows_ : ndarray of int or None
        The references in use, if some repeat another's features and grade and so get no weight.
    center_ : ndarray of shape (n_features,)
        What is taken off all features; zeros unless `sum_penalty` is "auto".
    range_penalty_, distance_penalty_, l1_penalty_, group_penalty_, sum_penalty_ : float
        The penalties in use; 0 for a term that the method lacks.
    bandwidth_ : float
    n_neighbors_ : int or None
        None if every image is coded on all references.
    familiar_distance_ : float
        An image further than this from every reference is flagged by `explain`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when X has column names.

    See Also
    --------
    SRCLRegressorCV : Chooses these settings by cross-validation.

    References
    ----------
    J. Cheng, "Sparse Range-constrained Learning and Its Application for Medical
    Image Grading", 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from srcl import SRCLRegressor
    >>> grades = np.linspace(1, 5, 41)
    >>> X = np.column_stack([np.cos(grades), np.sin(grades)])
    >>> SRCLRegressor().fit(X, grades).predict([[np.cos(2.53), np.sin(2.53)]]).round(1)
    array([2.5])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        method: str = "sdc",
        *,
        range_penalty: float | str = "auto",
        distance_penalty: float | str = "auto",
        l1_penalty: float | str = "auto",
        group_penalty: float | str = "auto",
        sum_penalty: float | str = "auto",
        distance: Distance = "euclidean",
        bandwidth: float | str = "auto",
        range_iterations: int = 2,
        tol: float = 1e-4,
        readout: str = "auto",
        lars_steps: int | None = 100,
        n_grade_bands: int = 10,
        n_neighbors: int | str | None = "auto",
        positive: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.range_penalty = range_penalty
        self.distance_penalty = distance_penalty
        self.l1_penalty = l1_penalty
        self.group_penalty = group_penalty
        self.sum_penalty = sum_penalty
        self.distance = distance
        self.bandwidth = bandwidth
        self.range_iterations = range_iterations
        self.tol = tol
        self.readout = readout
        self.lars_steps = lars_steps
        self.n_grade_bands = n_grade_bands
        self.n_neighbors = n_neighbors
        self.positive = positive
        self.n_jobs = n_jobs

    @classmethod
    def from_paper(cls, task: str, method: str = "sdc", **overrides: Any) -> Self:
        """An estimator with the paper's published settings.

        They belong to a scaling of the features that the paper does not state,
        so "auto" or `SRCLRegressorCV` will usually grade better.

        Parameters
        ----------
        task : {"disc", "lens"}
            Cup-to-disc ratio (Table I) or cataract (Table II).
        method : {"llc", "sc", "sdc", "ssgl"}, default="sdc"
            All but "llc" come with the range constraint.
        **overrides
            Parameters to change, such as ``range_penalty=0`` for the plain method.

        Returns
        -------
        SRCLRegressor
        """
        return cls(**(published_settings(task, method) | overrides))

    @one_blas_thread()
    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Keep the references and scale the "auto" penalties to them.

        Parameters
        ----------
        X : array-like of shape (n_references, n_features)
        y : array-like of shape (n_references,)
            Their grades.
        groups : array-like of shape (n_references,), optional
            The patient of each reference. It changes no grade, but keeps two
            like eyes from making every new image seem unfamiliar.

        Returns
        -------
        self
        """
        self._check_parameters()
        features, grades = validate_references(self, X, y, self._distance_in_use())
        counted = count_once(features, grades, as_group_codes(groups, len(grades)))
        self._adopt(features, grades, counted, self._scales(features, grades, counted))
        self._prepare()
        return self

    @one_blas_thread()
    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Grade images.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Grades within the references' range.
        """
        runs = self._code(self._validate_images(X))
        return np.concatenate([trace.history(self.readout)[:, -1].copy() for *_, trace in runs])

    @one_blas_thread()
    def explain(self, X: ArrayLike) -> Explanation:
        """Grade images, and return the weights, iterations and flags behind the grades.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Explanation
            It holds two values per image and reference, so explain a large
            archive in parts.
        """
        features = self._validate_images(X)
        weights, initial_weights = np.zeros((2, len(features), len(self.references_)))
        parts = []
        for rows, queries, trace in self._code(features):
            cells = rows if queries.columns is None else (rows[:, None], queries.columns)
            weights[cells], initial_weights[cells] = trace.weights, trace.initial_weights
            nearest = np.sqrt(queries.squared_euclidean.min(axis=1))
            is_degenerate = trace.degenerate(self.readout)
            parts.append((trace.history(self.readout), trace.raw_grades, is_degenerate, nearest))
        history, raw_grades, degenerate, nearest = map(np.concatenate, zip(*parts, strict=True))
        return Explanation(
            grades=history[:, -1].copy(),
            weights=weights,
            initial_weights=initial_weights,
            reference_grades=self.reference_grades_.copy(),
            history=history,
            raw_grades=raw_grades,
            degenerate=degenerate,
            unfamiliar=nearest > self.familiar_distance_,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_reference_set")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._distance_in_use() == "chi2"
        return tags

    def _check_parameters(self) -> None:
        check_choice(self.method, "method", METHODS)
        check_choice(self.readout, "readout", READOUTS)
        check_distance(self.distance)
        for name in _PENALTIES:
            check_unless(
                ("auto",), check_number, getattr(self, name), name, minimum=0, maximum=1e200
            )
        check_unless(
            ("auto",), check_number, self.bandwidth, "bandwidth", minimum=1e-100, maximum=1e100
        )
        check_integer(
            self.range_iterations, "range_iterations", minimum=0, maximum=_MOST_ITERATIONS
        )
        check_number(self.tol, "tol", minimum=0)
        check_unless((None,), check_integer, self.lars_steps, "lars_steps", minimum=1)
        check_integer(self.n_grade_bands, "n_grade_bands", minimum=1)
        check_unless((None, "auto"), check_integer, self.n_neighbors, "n_neighbors", minimum=1)
        if not isinstance(self.positive, bool | np.bool_):
            raise ValueError(f"positive must be True or False, got {self.positive!r}.")
        effective_n_jobs(self.n_jobs)

    def _distance_in_use(self) -> Distance:
        return "euclidean" if self.method == "sc" else self.distance

    def _neighbors_in_use(self, n_references: int) -> int | None:
        if self.n_neighbors == "auto":
            is_large = n_references > _MOST_FOR_ALL_REFERENCES
            return AUTO_NEIGHBORS if is_large and self.sum_penalty == "auto" else None
        if self.n_neighbors is None or int(self.n_neighbors) >= n_references:
            return None
        return int(self.n_neighbors)

    def _scales(self, features: Floats, grades: Floats, counted: Counted) -> Scales:
        bandwidth = None if self.bandwidth == "auto" else float(self.bandwidth)
        rows = counted.rows if len(counted.rows) < len(grades) else slice(None)
        known = features[rows], grades[rows], counted.groups[rows]
        return measure_scales(*known, self._distance_in_use(), bandwidth)

    def _adopt(self, features: Floats, grades: Floats, counted: Counted, scales: Scales) -> None:
        """Set the public fitted state, which is what a model file holds."""
        auto = scales.auto_penalties(self.method)

        def resolve(name: str, in_use: bool = True) -> float:
            value = getattr(self, name) if in_use else 0
            return auto[name] if value == "auto" else float(value)

        stops_at_l1 = self.method == "ssgl" or (self.method != "llc" and self.lars_steps is None)
        self.range_penalty_ = resolve("range_penalty")
        self.sum_penalty_ = resolve("sum_penalty")
        self.distance_penalty_ = resolve("distance_penalty", self.method != "sc")
        self.l1_penalty_ = resolve("l1_penalty", stops_at_l1)
        self.group_penalty_ = resolve("group_penalty", self.method == "ssgl")
        self.references_, self.reference_grades_ = features, grades
        self.n_features_in_ = features.shape[1]
        centers = self.sum_penalty == "auto"
        self.center_ = scales.center if centers else np.zeros(features.shape[1])
        self.bandwidth_ = scales.bandwidth
        self.n_neighbors_ = self._neighbors_in_use(len(counted.rows))
        self.counted_rows_ = counted.rows if len(counted.rows) < len(grades) else None
        self.familiar_distance_ = scales.familiar_distance

    def _prepare(self) -> None:
        """Build what is derived from the public fitted state."""
        distances = SquaredDistances(self._distance_in_use(), self.references_, self.bandwidth_)
        counted = slice(None) if self.counted_rows_ is None else self.counted_rows_
        self._shift_test = ShiftTest(self.references_[counted], self.reference_grades_[counted])
        self._reference_set = ReferenceSet(
            self.references_, self.center_, self.sum_penalty_, distances
        )

    def _objective(self) -> Objective:
        return Objective(
            method=self.method,
            distance_penalty=self.distance_penalty_,
            l1_penalty=self.l1_penalty_,
            group_penalty=self.group_penalty_,
            lars_steps=self.lars_steps,
            n_grade_bands=self.n_grade_bands,
            positive=bool(self.positive),
        )

    def _validate_images(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        self._check_parameters()
        features = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        check_magnitude("X", features)
        check_features(self._distance_in_use(), features)
        return features

    def _code(self, features: Floats) -> Iterator[tuple[NDArray[np.intp], Queries, Trace]]:
        """Yield, part by part, the images' rows and queries, and their run of iterations."""
        coder, done = Coder(self._objective(), self.n_jobs), 0
        for queries in self._reference_set.query(features, self.n_neighbors_, self.counted_rows_):
            problem = self._reference_set.problem(queries, self.reference_grades_)
            trace = alternate(
                coder,
                problem,
                solve_unconstrained(coder, problem),
                range_penalty=self.range_penalty_,
                iterations=self.range_iterations if self.range_penalty_ else 0,
                tol=self.tol,
            )
            yield np.arange(done, done := done + len(trace.weights)), queries, trace
        if coder.n_unconverged:
            warnings.warn(
                f"The sparse group solver reached its iteration limit {coder.n_unconverged} "
                "time(s), so some grades are approximate. Raise distance_penalty or l1_penalty.",
                ConvergenceWarning,
                stacklevel=4,
            )


def validate_references(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, distance: Distance
) -> tuple[Floats, Floats]:
    """Checked copies, so that later changes to the caller's arrays leave the model alone."""
    features, grades = validate_data(
        estimator, X, y, dtype=np.float64, order="C", copy=True, y_numeric=True
    )
    grades = as_grades("y", grades).copy()
    check_magnitude("X", features, allow_tiny=False)
    check_magnitude("y", grades, allow_tiny=False)
    check_features(distance, features)
    is_outlier = find_outliers(features)
    _warn_of_outliers(estimator, features, is_outlier, grades)
    if is_outlier.any():
        limit_outliers(features, is_outlier)
    return features, grades


def _warn_of_outliers(
    estimator: BaseEstimator, features: Floats, is_outlier: NDArray[np.bool_], grades: Floats
) -> None:
    cells = [
        f"row {row}, {name_column(estimator, column)} ({features[row, column]:g})"
        for row, column in np.argwhere(is_outlier)
    ]
    rows = np.flatnonzero(find_outliers(grades[:, None]))
    cells += [f"the grade in row {row} ({grades[row]:g})" for row in rows]
    if cells:
        warn_user(
            f"Far out of scale with all the rest: {list_some(cells, '; ')}. Rows count from 0. "
            "If that is a typing error or stands for a missing value, correct or drop the row."
        )
