import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from srcl import _core
from srcl.features._filters import close_vessels, quantiles, remove_glints, smooth
from srcl.features.disc import _vectors

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("width", [1, 5, 9, 13, 15])
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (33, 21), (40, 2)])
def test_closing_and_opening_equal_scipys_with_a_round_footprint(shape, width):
    image = np.random.default_rng(0).random(shape, np.float32)
    circle = np.hypot(*(np.indices((width, width)) - width // 2)) <= width / 2
    assert_array_equal(close_vessels(image, width), ndimage.grey_closing(image, footprint=circle))
    assert_array_equal(remove_glints(image, width), ndimage.grey_opening(image, footprint=circle))


@pytest.mark.parametrize("order", [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize("sigma", [0.1, 0.7, 16])
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (2, 33, 21)])
def test_smoothing_equals_scipys(shape, sigma, order):
    image = np.random.default_rng(0).random(shape, np.float32)
    expected = ndimage.gaussian_filter(image, sigma, order, mode="nearest", axes=(-2, -1))
    assert_allclose(smooth(image, sigma, order), expected, atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 101])
def test_quantiles_equal_numpys(count):
    values, shares = np.random.default_rng(0).random(count, np.float32), [0, 0.01, 0.5, 0.98, 1]
    assert_allclose(quantiles(values, shares), np.quantile(values, shares), atol=1e-7)


@pytest.mark.parametrize("n_planes", [1, 10, 12])
def test_weighing_pixels_equals_a_dense_product(n_planes):
    starts, pixels, weights = _vectors._polar_grid()
    matrix = np.zeros((len(starts) - 1, _vectors.PATCH_RADII.size))
    matrix[np.repeat(np.arange(len(matrix)), np.diff(starts)), pixels] = weights
    planes = np.random.default_rng(0).random((n_planes, matrix.shape[1]), np.float32)
    sums = np.empty((n_planes, len(matrix)), np.float32)
    _core.weigh_pixels(starts, pixels, weights, planes, sums)
    assert_allclose(sums, planes @ matrix.T, rtol=1e-5)
