import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from srcl import ImageGrader, SRCLRegressor
from srcl._common.rounding import ceiling
from srcl.datasets import make_discs, make_fundus, make_slit_lamp
from srcl.features import BagOfWords, DiscFeatures, LensFeatures


def mean_colours(images):
    return np.array([np.mean(image, axis=(0, 1)) for image in images])


def flatten(images):
    return images.reshape(len(images), -1)


def save(images, folder):
    paths = [folder / f"{index}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path, compress_level=1)
    return paths


@pytest.fixture(scope="module")
def known():
    return make_discs(40, size=80, random_state=0)


@pytest.fixture(scope="module")
def new():
    return make_discs(20, size=80, random_state=1)


@pytest.fixture(scope="module")
def grader(known):
    return ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)


def test_grades_new_discs_with_intervals(grader, known, new):
    assert np.abs(grader.predict(new.images, masks=new.masks) - new.grades).mean() < 0.025
    # The level holds on average over sets of references, so each of two sets grades the other.
    others, covered = make_discs(40, size=80, random_state=1), []
    second = ImageGrader("disc").fit(others.images, others.grades, masks=others.masks)
    for model, tested in ((grader, others), (second, known)):
        low, high = model.predict_interval(tested.images, masks=tested.masks).T
        covered += [*((low <= tested.grades) & (tested.grades <= high))]
        assert (high - low).max() < 0.15
    assert np.mean(covered) >= 0.7
    assert grader.score(new.images, new.grades, masks=new.masks) > 0.95


@pytest.mark.parametrize("regressor", [SRCLRegressor(), Ridge(0.1)])
def test_any_regressor_gets_intervals_as_wide_as_its_errors(known, new, regressor):
    grader = ImageGrader("disc", regressor=regressor)
    grader.fit(known.images, known.grades, masks=known.masks)
    errors = np.abs(grader.out_of_fold_grades_ - known.grades)
    widths = np.diff(grader.predict_interval(new.images, masks=new.masks))
    assert 2 * np.median(errors) < widths.max() <= 4 * errors.max()


def test_explanation_points_at_the_fitted_images(grader, known):
    explanation = grader.explain(known.images[5:8], masks=known.masks[5:8])
    assert [explanation.references(row, top=1)[0] for row in range(3)] == [5, 6, 7]
    np.testing.assert_array_equal(explanation.reference_grades, known.grades)


@pytest.mark.parametrize(
    ("task", "features", "make", "limit"),
    [
        ("disc", None, make_fundus, 0.06),
        ("disc", DiscFeatures("pixels"), make_discs, 0.06),
        ("lens", LensFeatures(8, size=48), make_slit_lamp, 0.4),
        ("texture", BagOfWords(8, size=48, window=0.2, subtract_mean=False), make_slit_lamp, 0.5),
    ],
)
def test_each_task_from_the_picture_alone(task, features, make, limit):
    made = make(40, random_state=2)
    grader = ImageGrader(task, features=features).fit(made.images[:30], made.grades[:30])
    assert np.abs(grader.predict(made.images[30:]) - made.grades[30:]).mean() < limit


def test_integral_grade_is_the_ceiling(known):
    grader = ImageGrader("lens", features=DiscFeatures(), regressor=SRCLRegressor())
    grader.fit(known.images[:3], [2.1] * 3, masks=known.masks[:3])
    assert grader.predict_integral(known.images[3:4], masks=known.masks[3:4]).tolist() == [3]
    assert ceiling(np.array([0.3, 3.0000001, 3.001])).tolist() == [1, 3, 4]


def test_files_threads_and_pickling_change_nothing(grader, known, new, tmp_path):
    other = ImageGrader("disc", n_jobs=3)
    other.fit(save(known.images, tmp_path), known.grades, masks=known.masks)
    other = pickle.loads(pickle.dumps(other))
    np.testing.assert_array_equal(
        other.predict(new.images, masks=new.masks), grader.predict(new.images, masks=new.masks)
    )


def test_framing_unlike_the_references_is_said_once_and_singles_out_no_image(grader, new):
    said = "Images were graded with the region found automatically, but the references with a mask."
    for ask in (grader.predict, grader.assess):
        with pytest.warns(UserWarning) as caught:
            rows = ask(new.images[:3])
        assert [str(each.message) for each in caught] == [said]
    assert [(row["warnings"], row["caveats"]) for row in rows] == [([], [said])] * 3
    assert grader.batch_warnings(new.images[:3]) == [said]


@pytest.mark.parametrize("features", [None, FunctionTransformer(mean_colours)])
def test_one_error_lists_every_bad_file_and_the_model_survives(known, tmp_path, features):
    paths = save(known.images[:5], tmp_path)
    grader = ImageGrader("disc", features=features, regressor=SRCLRegressor())
    before = grader.fit(paths, known.grades[:5]).predict(paths)
    paths[1].write_bytes(b"no picture")
    paths[3].unlink()
    with pytest.raises(ValueError, match=r"(?s)2 of 5.*1\.png: .*not a JPEG.*3\.png: No such"):
        grader.fit(paths, known.grades[5:10])
    np.testing.assert_array_equal(grader.predict(known.images[:5]), before)
    measured = grader.measure(paths, pictures=True)
    assert [item.error is None for item in measured] == [True, False, True, False, True]
    assert max(measured[0].thumbnail.shape) == 96


@pytest.mark.parametrize("features", [None, FunctionTransformer(mean_colours)])
def test_photographs_are_not_kept(tmp_path, features):
    paths = save(make_discs(4, random_state=0).images.repeat(5, 1).repeat(5, 2), tmp_path)
    features = features or DiscFeatures(framing="crop")
    grader = ImageGrader("disc", features=features, regressor=Ridge())

    def peak(count):
        tracemalloc.start()
        grader.fit(paths * (count // 4), np.arange(count) / count)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)
    assert peak(48) - peak(16) < 2 * 640 * 640 * 3


def test_groups_keep_a_patient_out_of_their_own_grade(known):
    images, masks = known.images[:15].repeat(2, axis=0), known.masks[:15].repeat(2, axis=0)
    images[::2], masks[::2] = images[::2, :, ::-1], masks[::2, :, ::-1]  # The other eye,
    images[::2] ^= np.random.default_rng(1).integers(0, 4, images[::2].shape, np.uint8)  # no copy.
    grades = np.random.default_rng(0).random(15).repeat(2)
    for regressor in (None, SRCLRegressor()):
        grader = ImageGrader("disc", regressor=regressor)
        grader.fit(images, grades, masks=masks, groups=np.arange(30) // 2)
        assert np.median(np.abs(grader.out_of_fold_grades_ - grades)) > 0.1


class MostCorrelated(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.columns_ = np.argsort(f_regression(flatten(X), y)[0])[-20:]
        return self

    def transform(self, X):
        return flatten(X)[:, self.columns_]


@pytest.mark.parametrize(
    "features",
    [
        make_pipeline(FunctionTransformer(flatten), SelectKBest(f_regression, k=20)),
        MostCorrelated(),
    ],
)
def test_supervised_features_do_not_flatter_the_intervals(features):
    rng = np.random.default_rng(0)
    noise, grades = rng.random((40, 50, 50)), rng.normal(size=40)
    grader = ImageGrader(features=features).fit(noise, grades)
    guess = np.abs(grades - grades.mean()).mean()
    assert np.abs(grader.regressor_.out_of_fold_grades_ - grades).mean() < 0.7 * guess
    assert grader.calibration_errors_.mean() > 0.9 * guess


def test_our_features_inside_a_pipeline_in_a_grid_search(known, tmp_path):
    features = make_pipeline(DiscFeatures(framing="crop"), PCA(random_state=0))
    grader = ImageGrader(features=features, regressor=SRCLRegressor())
    search = GridSearchCV(grader, {"features__pca__n_components": [1, 5]}, cv=2)
    assert search.fit(save(known.images[:24], tmp_path), known.grades[:24]).best_score_ > 0.7


def test_bad_calls(known):
    images, grades = known.images[:3], known.grades[:3]
    for unknown in (ImageGrader("cup"), ImageGrader()):
        with pytest.raises(ValueError, match="task must be one of 'disc'"):
            unknown.fit(images, grades)
    with pytest.raises(ValueError, match="2 grades for 3 images"):
        ImageGrader("disc").fit(images, grades[:2])
    with pytest.raises(ValueError, match="NaN"):
        ImageGrader("disc").fit(images, [0.1, np.nan, 0.3])
    with pytest.raises(TypeError, match="scikit-learn transformer"):
        ImageGrader(features=mean_colours).fit(images, grades)
    with pytest.raises(ValueError, match="one row of numbers for each image"):
        ImageGrader(features=FunctionTransformer()).fit(images, grades)
    with pytest.raises(ValueError, match="takes no masks"):
        ImageGrader(features=FunctionTransformer(flatten)).fit(
            images, grades, masks=known.masks[:3]
        )
    with pytest.raises(NotFittedError):
        ImageGrader("disc").predict(images)
    with pytest.raises(TypeError, match="Ridge cannot explain"):
        ImageGrader("disc", regressor=Ridge()).fit(images, grades).explain(images)
