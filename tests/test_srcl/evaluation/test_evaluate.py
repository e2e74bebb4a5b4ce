import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import srcl
from srcl.evaluation import plan_folds
from srcl.evaluation._baselines import svr_grades

pytestmark = pytest.mark.usefixtures("quick_baseline")


def evaluate(*arguments, n_folds=2, **options):
    return srcl.evaluation.evaluate(*arguments, n_folds=n_folds, n_resamples=5, **options)


def results(evaluation):
    return pd.DataFrame(evaluation["results"])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(40, 3))
    return X, 5 * X[:, 0] + rng.normal(0, 0.3, 40), np.arange(40) // 2


@pytest.fixture(scope="module")
def fitted(table):
    X, y, _ = table
    return srcl.SRCLRegressorCV().fit(X[:24], y[:24])


@pytest.fixture(scope="module")
def discs():
    return srcl.datasets.make_discs(10, size=64, random_state=0)


def test_held_out_grades_are_those_of_scikit_learn_on_the_same_folds(table):
    X, y, groups = table
    model = make_pipeline(StandardScaler(), srcl.SRCLRegressor())
    found = evaluate(model, pd.DataFrame(X, columns=list("abc")), y, groups=groups, threshold=3)
    _, folds = plan_folds(40, groups=groups, n_folds=2)
    assert all(not set(groups[train]) & set(groups[test]) for train, test in folds.values())
    np.testing.assert_allclose(
        results(found).grade, cross_val_predict(model, X, y, cv=folds.values())
    )
    assert not hasattr(model[0], "mean_")
    errors = (results(found).grade - y).abs()
    assert list(found.worst) == errors.nlargest(12).index.tolist()
    as_it_is = evaluate(model.fit(X[:20], y[:20]), X[20:], y[20:], threshold=3)
    assert np.isnan(as_it_is["coverage"]) and "no calibrated intervals" in str(as_it_is)


def test_the_svr_baseline_is_scikit_learns_own_search(table, monkeypatch):
    monkeypatch.undo()
    X, y, groups = table
    unit = 2 * X.var(axis=0).sum()
    grid = {"gamma": np.array([0.1, 0.3, 1, 3]) / unit, "C": [0.3, 1, 3, 10, 30]}
    order = np.random.default_rng(0).permutation(40)
    search = GridSearchCV(SVR(), grid, scoring="neg_mean_absolute_error", cv=GroupKFold(5))
    search.fit(X[order], ((y - y.mean()) / y.std())[order], groups=groups[order])
    queries = np.random.default_rng(1).uniform(0.2, 0.8, (9, 3))
    expected = y.mean() + y.std() * search.predict(queries)
    np.testing.assert_allclose(svr_grades(X, y, groups, queries, 0), expected, atol=0.01)


def test_a_fitted_model_is_measured_as_it_is(table, fitted):
    X, y, _ = table
    splits = ["train"] * 24 + ["test"] * 16
    found = evaluate(fitted, X, y, splits=splits, threshold=3, sensitivity=0.8, confidence=0.8)
    rows, chances = results(found), fitted.predict_exceedance(X[24:], 3)
    low, high = fitted.predict_interval(X[24:], confidence=0.8).T
    np.testing.assert_allclose(rows.grade, fitted.predict(X[24:]))
    np.testing.assert_allclose(rows.probability, chances)
    np.testing.assert_array_equal(rows.refer, chances >= fitted.referral_cut(3, 0.8))
    np.testing.assert_allclose(rows.mean_grade, y[:24].mean())
    assert found["coverage"] == np.mean((low <= y[24:]) & (y[24:] <= high))
    assert found["threshold"]["sensitivity"] == rows.refer[y[24:] >= 3].mean()
    assert not found["refitted"] and found["baselines"]["svr"] is None and not found["warnings"]
    # A constant guess has a kappa of zero, up to a rounding error that must not be printed.
    assert "e-1" not in str(found) and "With so few on one side" in str(found)


def test_testing_a_model_on_its_own_references_warns(table, fitted):
    X, y, _ = table
    with pytest.warns(UserWarning, match="4 of the 20 images are among the model's own references"):
        found = evaluate(fitted, X[20:], y[20:])
    assert len(found["warnings"]) == 1


def test_a_patient_on_both_sides_of_the_split_warns(table):
    X, y, groups = table
    with pytest.warns(UserWarning, match="'10' are on both sides"):
        evaluate(srcl.SRCLRegressor(), X, y, groups=groups, splits=["train"] * 21 + ["test"] * 19)


@pytest.mark.parametrize("splits", [None, ["train"] * 40 + ["test"] * 10, [1, 2] * 20 + [2, 1] * 5])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_no_image_is_graded_from_its_copy(table, splits, steps):
    X, rows = table[0], np.r_[:40, :10]
    y = np.random.default_rng(1).uniform(0, 5, 40)  # Only a copy could tell these grades.
    model = make_pipeline(*steps, srcl.SRCLRegressor())
    with pytest.warns(UserWarning, match="10 of the 50 images are copies"):
        found = evaluate(model, X[rows], y[rows], splits=splits)
    copies = results(found)[-10:]
    assert (copies.grade - copies.manual_grade).abs().mean() > 0.8 and len(found["warnings"]) == 1


def test_a_photograph_saved_again_stays_in_the_fold_of_its_original(discs, tmp_path):
    paths = [tmp_path / f"{i}.{kind}" for kind in ("png", "jpg") for i in range(10)]
    for path, image in zip(paths, [*discs.images] * 2, strict=True):
        Image.fromarray(image).save(path, quality=95)
    model = srcl.ImageGrader("disc", regressor=srcl.SRCLRegressor())
    with pytest.warns(UserWarning, match="copies|too few"):
        folds = results(evaluate(model, paths, np.tile(discs.grades, 2))).fold.tolist()
    assert folds[:10] == folds[10:]


def test_every_output_says_what_cannot_be_promised(table, tmp_path):
    X, y, groups = table
    with pytest.warns(UserWarning, match="too few to promise a sensitivity"):
        found = evaluate("table", X, y, groups=groups, threshold=4.3, sensitivity=0.9)
    srcl.io.write_evaluation_report(tmp_path / "r.html", found)
    [caveat] = found["warnings"]
    assert (
        caveat in (tmp_path / "r.html").read_text("utf-8") and caveat in results(found).caveats[0]
    )


def test_named_classes_from_several_graders(table):
    X, y, _ = table
    names = np.array(["none", "mild", "severe"])
    first, second = np.digitize(y, [1.5, 3.5]), np.digitize(y, [1.7, 3.2])
    graders = {"A": names[first], "B": [None, *names[second[1:]]]}
    model = srcl.SRCLRegressorCV(classes=names.tolist())
    found = evaluate(model, X, graders=graders, threshold="severe")
    rows = results(found)
    np.testing.assert_array_equal(rows.manual_grade, [first[0], *((first + second) / 2)[1:]])
    counts = pd.crosstab(rows.manual_class, rows["class"]).loc[names, names]
    assert found["classes"]["confusion"] == counts.to_numpy().tolist()
    assert found["classes"]["kappa"] > 0.5 and found["graders"]["pairs"][0]["n_images"] == 39
    assert [band["label"] for band in found["bands"]] == names.tolist()
    assert "Finding a manual grade of severe or more" in str(found)


def test_arrays_paths_and_cups_give_one_result(discs, tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(10)]
    for path, image in zip(paths, discs.images, strict=True):
        Image.fromarray(image).save(path)
    model = srcl.ImageGrader("disc", regressor=srcl.SRCLRegressor())
    from_cups = results(evaluate(model, discs.images, masks=discs.masks, cups=discs.cups))
    np.testing.assert_allclose(from_cups.manual_grade, discs.grades, atol=0.05)
    from_paths = results(
        evaluate(model, paths, from_cups.manual_grade, masks=discs.masks, n_jobs=2)
    )
    np.testing.assert_allclose(from_paths.grade, from_cups.grade)
    assert from_paths.file.tolist() == list(map(str, paths)) and not hasattr(model, "features_")
    paths[3].write_bytes(b"no picture")
    with pytest.raises(ValueError, match=r"(?s)1 of 10 images cannot be used.*3\.png"):
        evaluate(model, paths, discs.grades, masks=discs.masks)


class Memoriser(TransformerMixin, BaseEstimator):
    """Features that hold the grade of each image that they were fitted on."""

    def fit(self, images, grades):
        self.grades_ = {int(np.sum(i)): g for i, g in zip(images, grades, strict=True)}
        return self

    def transform(self, images):
        return np.array([[self.grades_.get(int(np.sum(image)), 0.5), 1] for image in images])


def test_features_that_see_grades_are_fitted_within_each_fold(discs):
    model = srcl.ImageGrader(features=Memoriser(), regressor=srcl.SRCLRegressor())
    rows = results(evaluate(clone(model), discs.images, discs.grades))
    assert (rows.groupby("fold").grade.std() < 1e-9).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "cornea"}, "must be one of 'disc'"),
        ({"model": Ridge()}, "Ridge does not grade"),
        ({"grades": [1, 2]}, "one entry for each of the 4 images"),
        ({"grades": [1, None, 3, 4]}, "no value in the rows 1"),
        ({"grades": None}, "no value in the rows 0, 1, 2, 3"),
        ({"groups": list("aaaa")}, "2 folds need as many groups, and there are 1"),
        ({"splits": ["train", "test", 1, 2]}, "either fold numbers"),
        ({"splits": ["test"] * 4}, "none is left"),
        ({"masks": [np.eye(8)] * 4}, "go with photographs"),
        ({"threshold": "mild"}, "threshold must be a number"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    given = {"model": "table", "images": np.eye(4), "grades": [1, 2, 3, 4]} | change
    with pytest.raises((TypeError, ValueError), match=cause):
        evaluate(**given)


def test_two_models_are_compared_on_the_same_folds():
    X = np.random.default_rng(0).uniform(size=(30, 3))
    y, blunt = 5 * X[:, 0], srcl.SRCLRegressor("llc", distance_penalty=1e4)
    found, alone = evaluate("table", X, y, against=blunt), evaluate(blunt, X, y)
    np.testing.assert_allclose(results(found)["other_grade"], results(alone)["grade"])
    gap = found["mae_minus_other"]
    assert gap["value"] == pytest.approx(found["mae"] - alone["mae"]) and gap["high"] < 0
    assert "minus the other model's" in str(found)
    same = evaluate("table", X, y, against=results(found)["grade"])["mae_minus_other"]
    assert same["value"] == 0


@pytest.mark.filterwarnings("ignore:This model is not calibrated")
def test_dice_is_that_of_the_pixels_and_no_tested_cup_is_read():
    made, starter = srcl.datasets.make_discs(4, size=128, random_state=0), srcl.starter("disc")
    found = evaluate(starter, made.images, masks=made.masks, cups=made.cups)
    given = starter.predict_outlines(made.images, masks=made.masks)
    drawn = {"disc": [o.disc for o in starter.predict_outlines(made.images)]}
    for part, truth in (("disc", made.masks), ("cup", made.cups)):
        masks = np.array(drawn.get(part) or [o.cup for o in given])
        expected = 2 * (masks & truth).sum((1, 2)) / (masks.sum((1, 2)) + truth.sum((1, 2)))
        np.testing.assert_allclose(results(found)[f"{part}_dice"], expected, atol=0.02)
        assert found["dice"][part]["value"] == pytest.approx(expected.mean(), abs=0.02)
    without_cups = starter.predict(made.images, masks=made.masks)
    np.testing.assert_allclose(results(found)["grade"], without_cups)
