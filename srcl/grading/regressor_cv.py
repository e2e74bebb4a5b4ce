"""The regressor that tunes itself, and knows its own error."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from srcl._common.checks import as_grades, as_group_codes, check_choice, check_integer
from srcl._runtime import one_blas_thread
from srcl.features._inputs import Inputs
from srcl.features._measurement import Measurement
from srcl.features._table import measure_rows
from srcl.grading._copies import Counted, count_once
from srcl.grading._grader import Eyes, Graded, Grader, Masks
from srcl.grading._grades import Classes, as_numbers, check_classes, check_range, infer_classes
from srcl.grading._pipelines import with_threads
from srcl.grading.coding._distances import Distance, Floats
from srcl.grading.coding._scales import Scales
from srcl.grading.coding._weights import METHODS
from srcl.grading.regressor import AUTO_NEIGHBORS, SRCLRegressor, validate_references
from srcl.grading.tasks import TASKS, Task
from srcl.grading.tuning._folds import TuningFold, make_folds
from srcl.grading.tuning._search import MOST_SEARCHED, SettingsSearch
from srcl.grading.tuning._trials import Candidate, HeldOutRuns
from srcl.grading.uncertainty._held_out import HeldOut

__all__ = ["SRCLRegressorCV"]

# Past this many references the dense methods cost many times what LARS does.
_MOST_FOR_DENSE_METHODS = 600
_DENSE_METHODS = ("llc", "ssgl")


class SRCLRegressorCV(Grader):
    """`SRCLRegressor` with its settings chosen by cross-validation on the references.

    It picks the method, penalties, number of range iterations and readout. Among
    those within a standard error of the least mean absolute error, it takes the
    sparsest, until six references carry half of the weight. The same out-of-fold
    errors give prediction intervals and chances.

    Parameters
    ----------
    methods : "auto" or sequence of {"llc", "sc", "sdc", "ssgl"}, default="auto"
        The methods to try. "auto" is all four, less the slow ones: "ssgl" past 400
        references, and "llc" where each image is coded on more than 600.
    distance : {"euclidean", "chi2", "gaussian", "surface"} or callable, default="euclidean"
        As in `SRCLRegressor`.
    max_range_iterations : int, default=4
        The most promising settings are tried with every count from none to this.
    n_neighbors : int, None or "auto", default="auto"
        As in `SRCLRegressor`, but "auto" is 300 from 401 references on.
    positive : bool, default=False
        Allow no negative weight.
    cv : int, splitter or iterable of (train, test) rows, default=10
        A number makes that many folds, each spanning the grades, or one for
        each group if the groups are fewer.
    classes : sequence of str or of numbers, optional
        Ordinal classes, from lowest to highest, as in `ImageGrader`.
    n_jobs : int, optional
        Threads; -1 uses all cores. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds the folds.

    Attributes
    ----------
    best_params_ : dict
        The tuned parameters of `best_estimator_`; empty after `adapt`.
    reference_grades_ : ndarray of shape (n_references,)
    out_of_fold_grades_ : ndarray of shape (n_references,)
        Each reference's grade from the other folds, under `best_params_`. NaN
        for a copy, and past a sample of 1,000.
    grade_classes_ : list or None
        As in `ImageGrader`.
    cv_results_ : dict of lists
        The parameters, "mean_absolute_error" and "sparsity" of each candidate that
        graded all of the held-out references. Sparsity is the share of the weight
        that the six heaviest references carry.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when X has column names.

    References
    ----------
    J. Cheng, "Sparse Range-constrained Learning and Its Application for Medical
    Image Grading", 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from srcl import SRCLRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(60, 3))
    >>> grades = 1 + 4 * X[:, 0] + rng.normal(scale=0.2, size=60)
    >>> model = SRCLRegressorCV().fit(X, grades, groups=np.arange(60) // 2)
    >>> model.predict([[0.25, 0.5, 0.5], [0.75, 0.5, 0.5]]).round()
    array([2., 4.])
    >>> model.predict_interval([[0.25, 0.5, 0.5]]).shape
    (1, 2)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        methods: str | Sequence[str] = "auto",
        *,
        distance: Distance = "euclidean",
        max_range_iterations: int = 4,
        n_neighbors: int | str | None = "auto",
        positive: bool = False,
        cv: Any = 10,
        classes: Classes = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.methods = methods
        self.distance = distance
        self.max_range_iterations = max_range_iterations
        self.n_neighbors = n_neighbors
        self.positive = positive
        self.cv = cv
        self.classes = classes
        self.n_jobs = n_jobs
        self.random_state = random_state

    @one_blas_thread()
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the settings, and keep the references.

        Parameters
        ----------
        X : array-like of shape (n_references, n_features)
        y : array-like of shape (n_references,)
            Their grades.
        groups : array-like of shape (n_references,), optional
            The patient of each reference. Without it, one eye is graded from
            the other, and the intervals come out too narrow.

        Returns
        -------
        self
        """
        self._check_parameters()
        numbers = as_numbers(y, check_classes(self.classes), "y")
        features, grades = validate_references(self, X, numbers, self.distance)
        check_range(grades, self._limits(), "y")
        codes = None if groups is None else as_group_codes(groups, len(grades))
        counted, model = count_once(features, grades, codes), self._untuned()
        if self.n_neighbors == "auto" and len(counted.rows) > MOST_SEARCHED:
            model.n_neighbors = AUTO_NEIGHBORS
        scales = model._scales(features, grades, counted)
        model._adopt(features, grades, counted, scales)
        model._prepare()
        if len(counted.rows) == 1:
            # One reference leaves nothing to hold out, and every setting gives its grade.
            self.best_params_: dict[str, Any] = {"method": self._methods()[0]}
            self.cv_results_: dict[str, Any] = {}
            winner = unseen = HeldOut.from_folds([], [])
        else:
            rng = check_random_state(self.random_state)
            folds = make_folds(self.cv, features, grades, codes, rng)
            winner, unseen = self._tune(model, scales, folds, counted)
        model.set_params(**self.best_params_)._adopt(features, grades, counted, scales)
        classes = infer_classes(grades[counted.rows])
        self._calibrate(model, grades, unseen, counted.groups[unseen.rows], classes)
        self.out_of_fold_grades_ = winner.by_reference(len(grades))
        return self

    @one_blas_thread()
    def adapt(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Return a new model for the place that these rows come from, as `ImageGrader.adapt` does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Ten rows or more.
        y, groups
            As in `fit`.

        Returns
        -------
        SRCLRegressorCV
        """
        features = self._validate_images(X)
        grades = as_grades(
            "y", as_numbers(y, check_classes(self.classes), "y"), length=len(features)
        )
        check_range(grades, self._limits(), "y")
        codes = None if groups is None else as_group_codes(groups, len(grades))
        adapted = self._adapt(features, grades, codes, self._local_tuner())
        adapted.best_params_, adapted.cv_results_ = {}, {}
        return adapted

    def predict(self, X: ArrayLike) -> Floats:  # type: ignore[override]
        """Return one grade for each row of features, within the references' range."""
        return self._grade(X, None, None).grades

    @property
    def best_estimator_(self) -> Any:
        """The choice, fitted on all references. After `adapt`, the blend of two models."""
        return self.regressor_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.distance == "chi2"
        return tags

    @property
    def _task(self) -> Task:
        return TASKS["table"]

    def _measure(self, inputs: Inputs) -> list[Measurement]:
        return measure_rows(self, inputs) if len(inputs) else []

    def _grade(self, images: Any, masks: Masks, eyes: Eyes) -> Graded:
        if masks is not None or eyes is not None:
            raise ValueError("masks and eyes go with photographs, not with features.")
        features = self._validate_images(images)
        return Graded([], features, with_threads(self.regressor_, self.n_jobs).predict(features))

    def _local_tuner(self) -> Self:
        """A splitter or a list of folds was meant for other rows than a clinic's."""
        tuner: Self = clone(self).set_params(cv=self.cv if isinstance(self.cv, int) else 10)
        return tuner

    def _check_parameters(self) -> None:
        self._untuned()._check_parameters()
        self._methods()
        check_integer(self.max_range_iterations, "max_range_iterations", minimum=0, maximum=100)
        if not hasattr(self.cv, "split") and not np.iterable(self.cv):
            check_integer(self.cv, "cv, unless a splitter,", minimum=2)

    def _methods(self, n_references: int = 1, n_coded_on: int = 1) -> tuple[str, ...]:
        if isinstance(self.methods, str) and self.methods == "auto":
            ssgl = ("ssgl",) if n_references <= MOST_SEARCHED else ()
            return (
                ("sdc", "sc", "llc", *ssgl)
                if n_coded_on <= _MOST_FOR_DENSE_METHODS
                else ("sdc", "sc")
            )
        is_one = isinstance(self.methods, str) or not np.iterable(self.methods)
        methods: list[Any] = [self.methods] if is_one else list(self.methods)
        if not methods:
            raise ValueError("methods is empty; name at least one, or pass 'auto'.")
        for method in methods:
            check_choice(method, "Each of methods", METHODS)
        return tuple(dict.fromkeys(map(str, methods)))

    def _untuned(self) -> SRCLRegressor:
        return SRCLRegressor(
            distance=self.distance,
            n_neighbors=self.n_neighbors,
            positive=self.positive,
            n_jobs=self.n_jobs,
        )

    def _tune(
        self, model: SRCLRegressor, scales: Scales, folds: list[TuningFold], counted: Counted
    ) -> tuple[HeldOut, HeldOut]:
        """Return the held-out grades of the winner, and of what the other folds chose."""
        features, grades = model.references_, model.reference_grades_
        defaults = []
        for method in self._methods(len(counted.rows), model.n_neighbors_ or len(counted.rows)):
            model.set_params(method=method)._adopt(features, grades, counted, scales)
            defaults.append(model._objective())

        def search(n_neighbors: int | None) -> SettingsSearch:
            make_trials = partial(
                HeldOutRuns,
                model._reference_set,
                grades,
                n_neighbors=n_neighbors,
                tol=model.tol,
                n_jobs=self.n_jobs,
            )
            return SettingsSearch(make_trials, folds, grades, counted.groups)

        scores = search(model.n_neighbors_).run(
            defaults,
            l1_penalty=scales.auto_penalties("sdc")["l1_penalty"],
            range_penalty=model.range_penalty_,
            max_iterations=self.max_range_iterations,
        )
        best, neighbors = scores.choose(), {}
        if model.n_neighbors != self.n_neighbors:
            neighbors = {"n_neighbors": model.n_neighbors}
            # Where the grade is linear in the features, dense weights gain from far references.
            is_dense = scores.trial(best).objective.method in _DENSE_METHODS
            if is_dense and len(counted.rows) <= _MOST_FOR_DENSE_METHODS:
                on_all = search(None).run_only(scores.trial(best))
                if on_all.outdoes(scores.errors[best]):
                    scores, best, neighbors = on_all, on_all.choose(), {"n_neighbors": None}
        self.best_params_ = scores.candidates[best].parameters() | neighbors
        self.cv_results_ = _tabulate(scores.candidates) | {
            "mean_absolute_error": scores.errors.mean(axis=1).tolist(),
            "sparsity": scores.sparsity.tolist(),
        }
        winner = HeldOut(scores.rows, scores.grades[best])
        unseen = scores.grades[scores.choose_for_each_fold(), np.arange(len(scores.rows))]
        return winner, HeldOut(scores.rows, unseen)

    def _validate_images(self, X: ArrayLike) -> Floats:
        return validate_data(self._fitted(), X, dtype=np.float64, order="C", reset=False)


def _tabulate(candidates: list[Candidate]) -> dict[str, list[Any]]:
    rows = [candidate.parameters() for candidate in candidates]
    return {column: [row[column] for row in rows] for column in rows[0]}
