import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, optimize

from kpca_nlm import classic, metrics, simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_filter = pytest.mark.parametrize("denoise", [getattr(classic, n) for n in classic.__all__])
NOISE = 0.25


def speckled(*shape):
    steps = np.where(np.arange(shape[-1]) < shape[-1] // 2, 40.0, 100.0) * np.ones(shape)
    return steps * np.random.default_rng(0).gamma(NOISE**-2, NOISE**2, shape)


def lee_pixel(window):
    share = max(0, 1 - NOISE**2 * window.mean() ** 2 / window.var())
    return window.mean() + share * (window.flat[window.size // 2] - window.mean())


def kuan_pixel(window):
    scene_variance = max(0, (window.var() - NOISE**2 * window.mean() ** 2) / (1 + NOISE**2))
    share = scene_variance / window.var()
    return window.mean() + share * (window.flat[window.size // 2] - window.mean())


def frost_pixel(window):
    radius = np.linalg.norm(np.indices(window.shape) - len(window) // 2, axis=0)
    decay = 4 / len(window) * window.var() / (NOISE * window.mean()) ** 2
    return np.average(window, weights=np.exp(-decay * radius))


def gamma_map_pixel(window):
    """Find the posterior's mode numerically."""
    pixel, mean = window.flat[window.size // 2], window.mean()
    variation = window.var() / mean**2
    if not NOISE**2 < variation < 2 * NOISE**2:
        return mean if variation <= NOISE**2 else pixel
    shape, looks = (1 + NOISE**2) / (variation - NOISE**2), NOISE**-2

    def surprise(level):
        prior = (shape - 1) * np.log(level) - shape * level / mean
        return looks * (np.log(level) + pixel / level) - prior

    return optimize.minimize_scalar(surprise, bounds=(1, 300)).x


@pytest.mark.parametrize("shape", [(12, 15), (4, 5, 8)])
@pytest.mark.parametrize(
    ("denoise", "one_pixel"),
    [
        (classic.lee, lee_pixel),
        (classic.kuan, kuan_pixel),
        (classic.frost, frost_pixel),
        (classic.gamma_map, gamma_map_pixel),
    ],
)
def test_window_filter_matches_its_twin(denoise, one_pixel, shape):
    image = speckled(*shape)
    expected = ndimage.generic_filter(
        image, lambda flat: one_pixel(flat.reshape((5,) * image.ndim)), 5, mode="mirror"
    )
    assert_allclose(denoise(image, 5, noise=NOISE), expected, atol=1e-3)


def srad_twin(image, n_iterations, time_step):
    def neighbours(array):
        padded, axes = np.pad(array, 1, "edge"), range(array.ndim)
        inner = (slice(1, -1),) * array.ndim
        return np.array([np.roll(padded, step, axis)[inner] for axis in axes for step in (1, -1)])

    darkest, tissue = 0.05 * image.mean(), neighbours(image).var(0) > 0
    for _ in range(n_iterations):
        q = neighbours(image).var(0) / np.maximum(neighbours(image).mean(0), darkest) ** 2
        q0 = np.median(q[tissue & (q > 1e-14)])
        c = np.minimum(1 / (1 + (q - q0) / (q0 * (1 + q0))), 1)
        image = image + time_step * ((neighbours(c) + c) / 2 * (neighbours(image) - image)).mean(0)
    return image


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 1e-4)])
@pytest.mark.parametrize("shape", [(13, 37), (1, 9), (9, 1), (4, 5, 21), (1, 6, 7), (5, 4, 2)])
def test_srad_matches_its_twin(isa, shape, dtype, tolerance):
    image = np.random.default_rng(0).rayleigh(30, shape).astype(dtype)
    image[..., 20:] = 60
    result = classic.srad(image, 6)
    assert result.dtype == dtype
    assert_allclose(result, srad_twin(image.astype(float), 6, 0.8), rtol=tolerance)


def test_srad_matches_the_form_with_gradient_and_laplacian():
    image = expected = speckled(12, 15)
    sides = [np.s_[:-2, 1:-1], np.s_[2:, 1:-1], np.s_[1:-1, :-2], np.s_[1:-1, 2:]]
    for _ in range(3):
        steps = np.array([np.pad(expected, 1, "edge")[side] - expected for side in sides])
        gradient, laplacian = np.sum(steps**2, 0) / 2 / expected**2, steps.sum(0) / expected
        q = (gradient / 2 - laplacian**2 / 16) / (1 + laplacian / 4) ** 2
        q0 = np.median(q)
        c = np.minimum(1 / (1 + (q - q0) / (q0 * (1 + q0))), 1)
        between = np.array([(np.pad(c, 1, "edge")[side] + c) / 2 for side in sides])
        expected = expected + 0.5 / 4 * np.sum(between * steps, axis=0)
    assert_allclose(classic.srad(image, 3, time_step=0.5), expected)


@pytest.mark.parametrize("denoise", [classic.srad, classic.homomorphic_wavelet])
def test_mean_brightness_is_kept(denoise):
    assert denoise(speckled(64, 64)).mean() == pytest.approx(speckled(64, 64).mean())


@pytest.mark.parametrize(
    ("denoise", "published"), [(classic.lee, 42.71), (classic.srad, 44.07)], ids=["lee", "srad"]
)
def test_published_score_on_coupes_phantom_is_reached(denoise, published):
    truth = simulate.coupe_phantom()
    noisy = simulate.multiplicative(truth, 0.4, random_state=0)
    assert metrics.coupe_score(truth, denoise(noisy)) > published


@every_filter
@pytest.mark.parametrize("shape", [(64, 64), (20, 20, 32)])
def test_defaults_about_halve_the_error_round_a_step(denoise, shape):
    truth = np.where(np.arange(shape[-1]) < shape[-1] // 2, 40.0, 100.0)
    image = speckled(*shape)
    assert np.std(denoise(image) - truth) < 0.55 * np.std(image - truth)


@every_filter
def test_units_dtype_and_black_surround(denoise):
    image = np.pad(speckled(30, 30).round(), 10)
    result = denoise(image.astype(np.uint8))
    assert result.dtype == np.float32
    assert not result[image == 0].any()
    assert_allclose(denoise(image / 255) * 255, result, atol=1e-3)
    assert_allclose((denoise(image / 4 - 60) + 60) * 4, result, atol=1e-3)


@every_filter
def test_constant_image_is_unchanged_and_a_bad_pixel_is_named(denoise):
    image = np.full((5, 6), 0.3)
    assert_array_equal(denoise(image), image)
    image[1, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity at position \(1, 2\)"):
        denoise(image)


@pytest.mark.parametrize(
    ("denoise", "option", "value"),
    [
        (classic.lee, "size", 4),
        (classic.frost, "size", 10**6 + 1),
        (classic.kuan, "noise", 0),
        (classic.srad, "time_step", 1.5),
        (classic.srad, "n_iterations", -1),
        (classic.homomorphic_wavelet, "wavelet", "none"),
    ],
)
def test_bad_options_are_refused(denoise, option, value):
    with pytest.raises(ValueError, match=option):
        denoise(speckled(8, 8), **{option: value})


@every_filter
@given(
    image=arrays.arrays(
        st.sampled_from(["?", "u1", "i8", "f2", "f4", "f8"]).map(np.dtype),
        arrays.array_shapes(min_dims=2, max_dims=3, max_side=6),
        elements={"allow_nan": False, "allow_infinity": False},
    )
)
def test_any_image_gives_a_finite_result_of_its_shape(denoise, image):
    result = denoise(image)
    assert result.shape == image.shape
    assert np.isfinite(result).all()
