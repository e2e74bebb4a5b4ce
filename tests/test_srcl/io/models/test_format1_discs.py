import numpy as np
import pytest
from skimage.data import coffee

from srcl.datasets import make_discs, make_fundus
from srcl.features._inputs import Inputs
from srcl.io.models._format1_discs import Format1DiscFeatures


@pytest.fixture(scope="module")
def fundus():
    return make_fundus(6, random_state=1)


def measure(features, images):
    return features._measure(Inputs.of(images))


def framings(features, images):
    return [item.framing for item in measure(features, images)]


def test_crop_is_used_as_given_and_whole_photograph_is_searched(fundus):
    crops, whole = make_discs(3, random_state=0).images, fundus.images[0]
    assert framings(Format1DiscFeatures(), [*crops, whole]) == ["crop"] * 3 + ["located"]
    assert framings(Format1DiscFeatures(framing="crop"), [whole]) == ["crop"]


@pytest.mark.parametrize("factor", [0.65, 1, 1.5])
def test_the_usual_size_lets_another_camera_through(fundus, factor):
    heights = fundus.masks.any(axis=2).sum(axis=1)
    widths = (fundus.images.max(axis=3) > 30).any(axis=1).sum(axis=1)
    features = Format1DiscFeatures()
    features.usual_size_ = factor * np.median(heights / widths)
    boxes = np.array([item.box for item in measure(features, fundus.images)])
    assert np.median(np.abs((boxes[:, 2] - boxes[:, 0]) / heights - 1)) < 0.1


def test_picture_of_something_else_keeps_its_vector_and_warns():
    with pytest.warns(UserWarning, match="no fundus photograph"):
        assert Format1DiscFeatures().transform([coffee()]).shape == (1, 2675)
