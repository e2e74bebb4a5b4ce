"""Every kind of model answers through one interface."""

import numpy as np
import pandas as pd
import pytest
from grading_cases import graded_profiles
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from srcl import ImageGrader, SRCLRegressor, SRCLRegressorCV
from srcl.features import Measurement
from srcl.grading._as_grader import as_grader
from srcl.grading._rows import row_columns

X, GRADES = graded_profiles(30, 5)


def tuner(**options):
    return SRCLRegressorCV("llc", cv=3, max_range_iterations=0, **options)


@pytest.mark.parametrize(
    "make", [SRCLRegressor, tuner, lambda: make_pipeline(StandardScaler(), PCA(3), tuner())]
)
@pytest.mark.parametrize("rows", [X, pd.DataFrame(X, columns=list("abcde"))])
def test_a_model_of_a_table_grades_alike_as_a_grader(make, rows):
    model = make().fit(rows[:20], GRADES[:20])
    for grader in (as_grader(model), as_grader(make()).fit(rows[:20], GRADES[:20])):
        np.testing.assert_allclose(grader.predict(rows[25:]), model.predict(rows[25:]))


def test_what_does_not_grade_is_refused_by_name():
    with pytest.raises(TypeError, match="Ridge does not grade"):
        as_grader(make_pipeline(StandardScaler(), Ridge()))


def test_the_columns_are_known_beforehand_and_a_bad_row_spoils_only_itself():
    grader = as_grader(tuner(distance="chi2").fit(X, GRADES))
    options = {"threshold": 0.4, "sensitivity": 0.5, "details": True}
    rows = grader.assess([X[0], [1, np.nan, 1, 1, 1], -X[0]], **options)
    rows += grader.assess([Measurement(error="lost")], **options)
    assert all(list(row) == row_columns(grader, **options) for row in rows)
    assert [row["error"] for row in rows] == [
        None,
        "column 1 is NaN",
        "a feature is below 0, but distance='chi2' takes no negative value",
        "lost",
    ]


def test_rows_warnings_and_the_batch_carry_the_same_caveats():
    grader = ImageGrader("table", regressor=tuner()).fit(X[:12], GRADES[:12])
    options = {"confidence": 0.95, "threshold": 0.6, "sensitivity": 0.9}
    with pytest.warns(UserWarning) as caught:
        [row] = grader.assess(X[12:13], **options)
    interval, cut = row["caveats"]
    assert "too few patients to promise an interval of 95%" in interval
    assert "too few to promise a sensitivity of 0.9, so every image is referred" in cut
    assert row["caveats"] == [str(each.message) for each in caught]
    assert row["caveats"] == grader.batch_warnings([], **options)
    assert (row["low"], row["high"], row["confidence"], row["refer"]) == (None, None, None, 1)


def test_a_regressor_that_was_never_tested_gives_no_chances():
    with pytest.raises(ValueError, match="fit SRCLRegressorCV"):
        as_grader(SRCLRegressor().fit([[0], [1]], [0, 1])).assess([[0]], threshold=1)
