"""One way to fit and grade feature vectors, whether the model takes photographs or tables."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import srcl
from srcl.features import DiscFeatures
from srcl.grading.explanation import Explanation
from srcl.grading.image_grader import ceiling
from srcl.io._grades import Graded
from srcl.io._rows import Row, TableOptions

Floats = NDArray[np.floating[Any]]

_REFERENCES_SHOWN = 6
_UNFAMILIAR = "unlike every reference, so the grade and its interval may not hold"
_DEGENERATE = "no usable combination of references was found, so the grade is unreliable"


def new_model(task: str, seed: int, framing: str | None) -> Any:
    if task == "table":
        return srcl.SRCLRegressorCV(random_state=seed)
    features = None if framing is None else DiscFeatures(framing=framing)
    return srcl.ImageGrader(task, features=features, random_state=seed)


def task_of(model: Any) -> str:
    return str(getattr(model, "task", "table"))


def options_for(task: str, options: TableOptions) -> TableOptions:
    """Ignore the columns that the task has no use for, so that a typo in them stops nothing."""
    if task != "table" and options.feature_columns:
        raise ValueError("--feature-column goes with --task table.")
    if task != "disc" and options.eye_column is None:
        return replace(options, eye_column="")
    return options


def measure(model: Any, row: Row, *, pictures: bool) -> Any:
    """Return the measurement of a row's photograph, or raise its error."""
    [found] = model._measure([row.file], masks=[row.mask], eyes=[row.eye], thumbnails=pictures)
    if found.error is not None:
        raise ValueError(found.error)
    return found


def fit_vectors(model: Any, vectors: Floats, grades: Floats, groups: Any, n_jobs: int) -> Any:
    """Return a fitted copy, which shares the features of `model`."""
    fitted = copy.copy(model).set_params(n_jobs=n_jobs)
    fit = fitted.fit if task_of(model) == "table" else fitted._fit_vectors
    return fit(vectors, grades, groups=groups)


def grade_vectors(
    model: Any, names: Sequence[str], vectors: Floats, confidence: float, *, explained: bool = False
) -> list[Graded]:
    explanation, intervals = _explain(model, vectors, confidence)
    results = []
    for i, name in enumerate(names):
        result = Graded(name, float(explanation.grades[i]))
        if intervals is not None and np.isfinite(intervals[i]).all():
            result.low, result.high = intervals[i].tolist()
        if task_of(model) == "lens":
            result.integral_grade = int(ceiling(explanation.grades[i]))
        result.warnings += [_UNFAMILIAR] if explanation.unfamiliar[i] else []
        result.warnings += [_DEGENERATE] if explanation.degenerate[i] else []
        if explained:
            used, weights = explanation.references(i), explanation.weights[i]
            result.n_references_used = len(used)
            result.references = [
                (int(j), float(explanation.reference_grades[j]), float(weights[j]))
                for j in used[:_REFERENCES_SHOWN]
            ]
        results.append(result)
    return results


def _explain(model: Any, vectors: Floats, confidence: float) -> tuple[Explanation, Floats | None]:
    if task_of(model) != "table":
        return model._grade_vectors(vectors, confidence=confidence)
    explanation = model.explain(vectors)
    if isinstance(model, srcl.SRCLRegressorCV):
        return explanation, model._intervals_around(explanation.grades, confidence)
    return explanation, None
