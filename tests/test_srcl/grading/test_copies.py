import io

import numpy as np
import pytest
from grading_cases import graded_profiles
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from srcl import ImageGrader, SRCLRegressor, SRCLRegressorCV
from srcl.datasets import make_discs
from srcl.features import BagOfWords
from srcl.grading._copies import find_copies, join_groups
from srcl.grading.tuning._folds import make_folds

X, GRADES = graded_profiles(40, 12)
# Copies lie among the originals, so that the references' positions are put to the test.
ROWS = np.array([0, 1, 0, *range(2, 20), 5, 5, 19])
FIRST = np.unique(ROWS, return_index=True)[1]


def saved_again(image, quality, scale=1.0):
    picture, file = Image.fromarray(image), io.BytesIO()
    picture.resize([round(side * scale) for side in picture.size]).save(
        file, "JPEG", quality=quality
    )
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    "make",
    [
        lambda: SRCLRegressorCV("sdc", max_range_iterations=1),
        lambda: ImageGrader("table", regressor=SRCLRegressor("llc")),
        lambda: ImageGrader("table", regressor=Ridge()),
    ],
)
@pytest.mark.parametrize("adapting", [False, True])
def test_repeated_rows_change_no_answer(make, adapting):
    def learn(rows):
        if adapting:
            return make().fit(X[20:32], GRADES[20:32]).adapt(X[rows], GRADES[rows])
        return make().fit(X[rows], GRADES[rows])

    plain, copied = learn(np.arange(20)), learn(ROWS)
    np.testing.assert_allclose(copied.predict(X[32:]), plain.predict(X[32:]))
    np.testing.assert_allclose(copied.predict_interval(X[32:]), plain.predict_interval(X[32:]))


def test_a_copy_keeps_its_place_and_has_no_weight():
    plain = SRCLRegressor().fit(X[:20], GRADES[:20]).explain(X[20:])
    copied = SRCLRegressor().fit(X[ROWS], GRADES[ROWS]).explain(X[20:])
    np.testing.assert_allclose(copied.weights[:, FIRST], plain.weights, atol=1e-9)
    assert not np.delete(copied.weights, FIRST, axis=1).any()
    np.testing.assert_array_equal(copied.reference_grades, GRADES[ROWS])


@pytest.mark.parametrize("cv", [4, KFold(4, shuffle=True, random_state=0)])
def test_two_readings_of_one_image_both_count_but_are_never_split(cv):
    rows, grades = np.tile(np.arange(20), 2), np.concatenate([GRADES[:20], GRADES[:20] + 0.01])
    folds = make_folds(cv, X[rows], grades, None, np.random.RandomState(0))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(40))
    assert not any(np.isin(rows[fold.test], rows[fold.train]).any() for fold in folds)


@pytest.mark.parametrize(("n_columns", "n_values"), [(1, 10), (3, 2), (2, 5)])
def test_rows_that_agree_by_chance_are_no_copies(n_columns, n_values):
    rows = np.random.default_rng(0).integers(n_values, size=(200, n_columns)).astype(float)
    assert find_copies(rows).tolist() == list(range(200))
    assert SRCLRegressor().fit(rows, rows.sum(axis=1) % 3).counted_rows_ is None


def test_ten_rows_of_five_images_are_too_few_to_adapt():
    model = SRCLRegressorCV("sc", cv=2).fit(X[10:], GRADES[10:])
    with pytest.raises(ValueError, match="got 5"):
        model.adapt(np.tile(X[:5], (2, 1)), np.tile(GRADES[:5], 2))


def test_a_copy_joins_its_patient_to_that_of_its_original():
    assert join_groups(list("abbcd"), np.array([0, 1, 2, 3, 1])).tolist() == [0, 1, 1, 2, 1]


def test_pictures_that_were_saved_again_count_once():
    made = make_discs(16, size=128, varied=True, random_state=0)
    images, grades = list(made.images[:12]), list(made.grades[:12])
    copies = [saved_again(images[0], 75), saved_again(images[4], 90, 0.75), images[7].copy()]
    grader = ImageGrader("disc", regressor=SRCLRegressor()).fit_features(images)
    measured, new = grader.measure(images + copies), grader.measure(made.images[12:])
    assert find_copies(measured).tolist() == [*range(12), 0, 4, 7]
    plain = grader.fit(measured[:12], grades).assess(new, warn=False)
    copied = grader.fit(measured, grades + [grades[i] for i in (0, 4, 7)]).assess(new, warn=False)
    for key in ("grade", "low", "high"):
        assert [row[key] for row in copied] == pytest.approx([row[key] for row in plain], abs=1e-6)


def test_two_regions_of_one_picture_and_pictures_that_differ_little_are_no_copies():
    image = make_discs(1, size=64, random_state=0).images[0]
    left = np.indices((64, 64))[1] < 32
    grader = ImageGrader(features=BagOfWords(4, size=32)).fit_features([image])
    assert find_copies(grader.measure([image] * 2, masks=[left, ~left])).tolist() == [0, 1]
    spotted = np.repeat(image[None], 6, axis=0)
    for index, each in enumerate(spotted):
        each[20 + 4 * index, 30] = 0
    assert find_copies(grader.measure(spotted)).tolist() == list(range(6))
