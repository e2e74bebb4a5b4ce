"""A bare regressor or a pipeline, as the grader that the commands work with."""

import copy
from typing import Any

from sklearn.pipeline import make_pipeline

from srcl.features._table import TableFeatures
from srcl.grading._pipelines import unwrap
from srcl.grading.image_grader import ImageGrader
from srcl.grading.regressor import SRCLRegressor
from srcl.grading.regressor_cv import SRCLRegressorCV
from srcl.grading.uncertainty._held_out import HeldOut


def as_grader(model: Any) -> ImageGrader:
    """Return any of srcl's models, fitted or not, as the one kind that the commands work with.

    A regressor becomes a grader of the task "table", and a pipeline's first steps its features.
    """
    if isinstance(model, ImageGrader):
        return model
    steps, core, search = unwrap(model)
    last = core if search is None else search
    if not isinstance(last, SRCLRegressor | SRCLRegressorCV):
        raise TypeError(
            f"A {type(last).__name__} does not grade: a model is an ImageGrader, or one of srcl's "
            "regressors, alone or at the end of a Pipeline."
        )
    head = make_pipeline(*steps) if steps else None
    settings = {k: v for k, v in last.get_params().items() if k in ("classes", "random_state")}
    grader = ImageGrader("table", features=head, regressor=last, n_jobs=last.n_jobs, **settings)
    if not last.__sklearn_is_fitted__():
        return grader
    # The features check the columns, and hand on plain arrays.
    regressor, columns = copy.copy(last), TableFeatures()
    columns.n_features_in_ = last.n_features_in_
    if (names := regressor.__dict__.pop("feature_names_in_", None)) is not None:
        columns.feature_names_in_ = names
    grader.features_ = columns if head is None else head
    grader._note([])
    if isinstance(last, SRCLRegressor):
        nothing = HeldOut.from_folds([], [])
        grader._calibrate(regressor, last.reference_grades_, nothing, nothing.rows, None)
        return grader
    grader.regressor_ = regressor
    for name in ("reference_grades_", "out_of_fold_grades_", "grade_classes_", "calibration_"):
        setattr(grader, name, getattr(last, name))
    return grader
