import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from srcl import _core
from srcl.features._pictures import as_image, resample, sample_pixels

pytestmark = pytest.mark.usefixtures("isa")
PIXELS = np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8)


@pytest.mark.parametrize("shape", [(1, 150), (16, 19), (40, 40), (130, 77)])
@pytest.mark.parametrize("box", [(20.25, 30.5, 25, 70.75), (-9.5, -20, -4, 60), (55, 10, 60.5, 99)])
def test_resampling_equals_pillows_with_the_border_repeated(box, shape):
    top, left, bottom, right = np.add(box, 50)
    padded = np.pad(PIXELS / np.float32(255), [(50, 50), (50, 50), (0, 0)], "edge")
    expected = [
        Image.fromarray(plane).resize(shape[::-1], Image.BILINEAR, (left, top, right, bottom))
        for plane in padded.transpose(2, 0, 1)
    ]
    assert_allclose(resample(PIXELS, box, shape), np.dstack(expected), atol=1e-6)


@pytest.mark.parametrize("read", [resample, sample_pixels])
def test_any_type_and_layout_gives_the_same_values(read):
    deep = PIXELS * np.uint16(257)
    unaligned = np.frombuffer(b"\0" + deep.tobytes(), np.uint16, offset=1).reshape(deep.shape)
    reversed_twice = PIXELS[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1]
    forms = deep, deep.astype(">u2"), unaligned, PIXELS / 255, np.asfortranarray(PIXELS)
    expected = read(PIXELS, (3, 4, 70, 80), (9, 31))
    for form in (*forms, reversed_twice):
        assert_allclose(read(as_image(form), (3, 4, 70, 80), (9, 31)), expected, atol=1e-6)


def test_a_grey_picture_stays_exactly_grey():
    result = resample(as_image(PIXELS[..., 0]), (3, 4, 50, 80), (21, 33))
    assert_array_equal(result, result[..., [0, 0, 0]])


@pytest.mark.parametrize("side", [1, 2, 3])
def test_sampling_averages_squares_of_pixels(side):
    expected = PIXELS.reshape(60 // side, side, -1, side, 3).mean((1, 3)) / 255
    result = sample_pixels(PIXELS, (0, 0, 60, 90), expected.shape[:2], side)
    assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("box", [(0, 0, np.nan, 9), (0, -np.inf, 9, 9), (9, 0, 0, 9)])
def test_a_region_that_is_not_one_is_refused(box):
    with pytest.raises(ValueError, match="not finite, or runs backwards"):
        resample(PIXELS, box, (4, 4))


def test_interpolation_equals_scipys():
    plane = np.random.default_rng(0).random((7, 9), np.float32)[:, ::-1]
    points = np.vstack([np.random.default_rng(1).uniform(-1, 10, (200, 2)), [[0, 0], [6, 8]]])
    values = np.empty(len(points))
    origin = np.array([1.0, -2.0])
    _core.interpolate(plane, origin, 0.5, 2 * (points - origin), values)
    assert_allclose(values, ndimage.map_coordinates(plane, points.T, order=1), atol=1e-6)
