"""All that a fitted `SRCLRegressorCV` can be asked about rows of features."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from srcl._common.checks import check_confidence
from srcl._runtime import one_blas_thread
from srcl.grading._assessor import Assessor, GradedPart
from srcl.grading._grades import Classes, as_numbers, check_classes
from srcl.grading._tables import TableMixin
from srcl.grading.coding._distances import Floats
from srcl.grading.explanation import Explanation


class TunedAnswersMixin(TableMixin):
    """The methods of `SRCLRegressorCV` that change nothing in it."""

    classes: Classes

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Grade images.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Grades within the references' range.

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X = np.random.default_rng(0).uniform(size=(40, 2))
        >>> model = SRCLRegressorCV("sc", cv=3).fit(X, X[:, 0])
        >>> model.predict([[0.3, 0.5]]).round(1)
        array([0.3])
        """
        features = self._validate_images(X)
        return self._best().predict(features)

    def predict_interval(self, X: ArrayLike, *, confidence: float = 0.9) -> NDArray[np.float64]:
        """Conformal intervals for the manual grades.

        They are asymmetric, wider where errors are larger, and hold on average over
        images that are like the references. With too few references
        for the level (under 9 for 90%), they span the whole range.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        confidence : float, default=0.9
            The share of images whose interval should hold their manual grade.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Lower and upper ends, within the `classes` or else the references' range.

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X = np.random.default_rng(0).uniform(size=(40, 2))
        >>> model = SRCLRegressorCV("sc", cv=3).fit(X, X[:, 0])
        >>> model.predict_interval([[0.3, 0.5], [0.6, 0.5]], confidence=0.8).shape
        (2, 2)
        """
        check_confidence(confidence)
        assessor = self._fitted_assessor()
        return self._answer(X, lambda graded: assessor.intervals(graded, confidence))

    def predict_exceedance(self, X: ArrayLike, threshold: float | str) -> NDArray[np.float64]:
        """Return the chance that each row's manual grade is `threshold` or more.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        threshold : float or str
            A grade, or the name of a class.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X = np.random.default_rng(0).uniform(size=(40, 2))
        >>> model = SRCLRegressorCV("sc", cv=3).fit(X, X[:, 0])
        >>> model.predict_exceedance([[0.2, 0.5], [0.9, 0.5]], 0.6).round(1)
        array([0., 1.])
        """
        assessor = self._fitted_assessor()
        level = assessor.check_threshold(threshold)
        return self._answer(X, lambda graded: assessor.exceedance(graded, level))

    def referral_cut(self, threshold: float | str, sensitivity: float = 0.9) -> float:
        """Return the chance from which to refer, as `ImageGrader.referral_cut` does.

        Parameters
        ----------
        threshold : float or str
            A grade, or the name of a class.
        sensitivity : float, default=0.9
            The share of the cases to find.

        Returns
        -------
        float
            Refer where `predict_exceedance` gives this or more.

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X = np.random.default_rng(0).uniform(size=(40, 2))
        >>> model = SRCLRegressorCV("sc", cv=3).fit(X, X[:, 0])
        >>> model.predict_exceedance([[0.1, 0.5]], 0.5) >= model.referral_cut(0.5)
        array([False])
        """
        return self._fitted_assessor().referral_cut(threshold, sensitivity)

    def predict_class(self, X: ArrayLike) -> NDArray[Any]:
        """Return the entry of `grade_classes_` that is nearest to each grade.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X, names = np.linspace(0, 1, 30)[:, None], ["none", "mild", "severe"]
        >>> model = SRCLRegressorCV("llc", classes=names).fit(X, np.repeat(names, 10))
        >>> model.predict_class([[0.1], [0.5]]).tolist()
        ['none', 'mild']
        """
        return self._answer(X, self._fitted_assessor().nearest_classes)

    def predict_class_probabilities(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the chance of each of `grade_classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X, names = np.linspace(0, 1, 30)[:, None], ["none", "mild", "severe"]
        >>> model = SRCLRegressorCV("llc", classes=names).fit(X, np.repeat(names, 10))
        >>> model.predict_class_probabilities([[0.5]]).round()
        array([[0., 1., 0.]])
        """
        return self._answer(X, self._fitted_assessor().class_probabilities)

    def explain(self, X: ArrayLike) -> Explanation:
        """Grade images, and return the weights, iterations and flags behind the grades.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X = np.random.default_rng(0).uniform(size=(40, 2))
        >>> model = SRCLRegressorCV("sc", cv=3).fit(X, X[:, 0])
        >>> model.explain([[0.3, 0.5]]).weights.shape
        (1, 40)
        """
        features = self._validate_images(X)
        return self._best().explain(features)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R squared, as scikit-learn's regressors do.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Numbers, or the names of `classes`.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float

        Examples
        --------
        >>> import numpy as np
        >>> from srcl import SRCLRegressorCV
        >>> X = np.random.default_rng(0).uniform(size=(40, 2))
        >>> model = SRCLRegressorCV("sc", cv=3).fit(X, X[:, 0])
        >>> model.score([[0.3, 0.5], [0.7, 0.5]], [0.3, 0.7]) > 0.9
        True
        """
        from sklearn.metrics import r2_score  # Slow to import, and grading never needs it.

        manual = as_numbers(y, check_classes(self.classes), "y")
        return float(r2_score(manual, self.predict(X), sample_weight=sample_weight))

    def _validate_images(self, X: ArrayLike) -> Floats:
        raise NotImplementedError

    def _best(self) -> Any:
        raise NotImplementedError

    def _fitted_assessor(self) -> Assessor:
        check_is_fitted(self)
        return self._assessor()

    @one_blas_thread()
    def _answer(self, X: ArrayLike, ask: Callable[[GradedPart], NDArray[Any]]) -> NDArray[Any]:
        parts = self._assessor().grade(self._validate_images(X))
        return np.concatenate([ask(graded) for graded in parts])
