import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

from srcl.datasets import make_slit_lamp
from srcl.features import DiscFeatures
from srcl.features._inputs import Inputs

DISC_WIDTH = 68


@pytest.fixture(scope="module")
def retina():
    return np.asarray(Image.fromarray(data.retina()).reduce(3))


def measure(image, mask=None):
    return DiscFeatures()._measure(Inputs.of([image], [mask]))[0]


def test_good_photograph_has_no_warning(retina):
    found = measure(retina)
    assert found.warnings == ()
    assert min(found.focus, found.exposure, found.confidence) > 0.75


def test_focus_falls_with_blur_and_is_told(retina):
    blurred = [
        measure(ndimage.gaussian_filter(retina, share * DISC_WIDTH, axes=(0, 1)))
        for share in (0.01, 0.04, 0.08)
    ]
    assert blurred[0].focus > 0.5 > blurred[1].focus > blurred[2].focus
    assert ["the disc is blurred" in item.warnings for item in blurred] == [False, True, True]


@pytest.mark.parametrize(("gain", "word"), [(0.12, "underexposed"), (1.9, "overexposed")])
def test_poor_exposure_is_told(retina, gain, word):
    found = measure(np.uint8(np.clip(retina * gain, 0, 255)))
    assert found.exposure < 0.5
    assert f"the disc is {word}" in found.warnings


@pytest.mark.parametrize(
    "name", ["coffee", "astronaut", "chelsea", "rocket", "camera", "coins", "moon", "page", "logo"]
)
def test_picture_of_something_else_is_refused(name):
    with pytest.raises(ValueError, match="no fundus photograph"):
        DiscFeatures().transform([getattr(data, name)()])


def test_slit_lamp_photograph_is_refused():
    assert "no fundus photograph" in measure(make_slit_lamp(1, random_state=0).images[0]).error


def test_mask_that_misses_the_disc_is_told(retina):
    rows, columns = np.indices(retina.shape[:2])
    right, wrong = (np.hypot(rows - 215, columns - at) < DISC_WIDTH / 2 for at in (73, 330))
    assert measure(retina, right).warnings == ()
    assert "the mask is another picture's" in measure(retina, wrong).warnings[0]


def test_disc_cut_by_the_border_is_told(retina):
    assert "part of the disc is outside the picture" in measure(retina[:, 60:]).warnings
