import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.measure import regionprops

from srcl.datasets import make_fundus, make_slit_lamp
from srcl.features import DiscFeatures, locate_disc
from srcl.features._inputs import Inputs

RETINA_CENTRE, RETINA_RADIUS = np.array([645, 220]), 102


@pytest.fixture(scope="module")
def fundus():
    return make_fundus(4, random_state=0)


@pytest.fixture(scope="module")
def retina():
    """A real photograph at half its size."""
    return np.asarray(Image.fromarray(data.retina()).reduce(2))


def assert_fits(disc, mask, tolerance=0.08):
    bounds = np.array(regionprops(mask.astype(int))[0].bbox)
    np.testing.assert_allclose(disc.box, bounds, atol=tolerance * (bounds[2] - bounds[0]))


def assert_is_retinas_disc(disc, scale=2, corner=(0, 0)):
    np.testing.assert_allclose(np.add(disc.center, corner) * scale, RETINA_CENTRE, atol=20)
    assert disc.radii[0] * scale == pytest.approx(RETINA_RADIUS, rel=0.17)


def test_finds_centre_and_size(fundus):
    for image, mask in zip(fundus.images, fundus.masks, strict=True):
        assert_fits(locate_disc(image), mask)


def test_outlines_varied_discs():
    made = make_fundus(8, size=256, varied=True, random_state=1)
    found = [item.frame.disc_mask() for item in DiscFeatures()._measure(Inputs.of(made.images))]
    dice = 2 * (found & made.masks).sum((1, 2)) / (np.sum(found, (1, 2)) + made.masks.sum((1, 2)))
    assert dice.mean() > 0.92


@pytest.mark.parametrize("side", [128, 256, 700, 2000])
def test_real_photograph_at_any_resolution(retina, side):
    disc = locate_disc(np.asarray(Image.fromarray(retina).resize((side, side))))
    assert_is_retinas_disc(disc, 2 * len(retina) / side)


@pytest.mark.parametrize("span", [0.25, 0.4, 0.55, 0.75, 0.95])
def test_loose_and_tight_crops(retina, span):
    side = round(RETINA_RADIUS / span)
    top, left = np.maximum(RETINA_CENTRE // 2 - side // 2, 0)
    disc = locate_disc(retina[top : top + side, left : left + side])
    assert_is_retinas_disc(disc, corner=(top, left))


@pytest.mark.parametrize("colour", [(255, 255, 255), (128, 128, 128), (14, 14, 14), (60, 90, 200)])
def test_surround_of_any_plain_colour(retina, colour):
    outside = retina.max(axis=2, keepdims=True) < 30
    assert_is_retinas_disc(locate_disc(np.where(outside, np.uint8(colour), retina)))


@pytest.mark.parametrize("level", [0, 255])
def test_photograph_on_a_large_page(retina, level):
    page = np.pad(retina, ((100, 900), (700, 200), (0, 0)), constant_values=level)
    assert_is_retinas_disc(locate_disc(page), corner=(-100, -700))


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image // 3,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: image[..., 1],
        lambda image: np.clip(image * np.array([2.5, 1, 1]), 0, 255).astype(np.uint8),
        lambda image: image * np.uint8([1, 1, 0]),
    ],
    ids=["dim", "12 bits", "red-free", "red clipped", "no blue"],
)
def test_exposure_and_colour_do_not_matter(retina, change):
    assert_is_retinas_disc(locate_disc(change(retina)))


def test_flare_and_label_are_not_taken_for_the_disc(fundus):
    image = fundus.images[1].copy()
    rows, columns = np.indices(image.shape[:2])
    radius = np.hypot(rows - 191.5, columns - 239.5)
    image[(radius > 165) & (radius < 184) & (rows < 150)] = 250
    image[:25, :40] = 255
    assert_fits(locate_disc(image), fundus.masks[1])


def with_lesion(image, row, column):
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    cover = ndimage.gaussian_filter(1.0 * (np.hypot(rows - row, columns - column) < 50), 4)
    return np.uint8(image + cover[..., None] * (np.array([255, 225, 170]) - image))


@pytest.mark.parametrize("place", [(350, 630), (120, 480), (560, 330)])
def test_pale_lesion_is_not_taken_for_the_disc(retina, place):
    diseased = with_lesion(retina, *place)
    assert_is_retinas_disc(locate_disc(diseased))
    [alone] = DiscFeatures()._measure(Inputs.of([diseased[:, 230:]]))
    assert "no optic disc" in (alone.error or "") or "may not be the disc" in str(alone.warnings)


def test_picture_with_no_surround(fundus):
    window = np.s_[110:275, 80:400]
    assert_fits(locate_disc(fundus.images[2][window]), fundus.masks[2][window])


def test_says_when_there_is_none(retina):
    noise = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    [slit_lamp] = make_slit_lamp(1, random_state=0).images
    for image in (np.zeros((99, 99)), np.ones((99, 99)), noise, slit_lamp, retina[:, 300:]):
        assert locate_disc(image) is None


@pytest.mark.parametrize("shape", [(8, 8), (8, 3000), (3000, 9)])
def test_slivers_have_none(shape):
    assert locate_disc(np.random.default_rng(0).uniform(size=shape)) is None
