import functools

import numpy as np
import pytest
from despeckle_scenes import cyst_scan, gain
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA

from kpca_nlm import denoise_kpca_nlm
from kpca_nlm._arrays import canvas
from kpca_nlm.filters.kernel_pca import default_h

KERNELS = ["linear", "rbf", "polynomial"]


def noise(shape):
    return np.random.default_rng(0).uniform(0, 1, shape)


def patch_rows(image, size):
    windows = sliding_window_view(np.pad(image, size // 2, "reflect"), (size,) * image.ndim)
    return (windows.reshape(image.size, -1) - image.mean()) / size ** (image.ndim / 2)


def gram(rows, kernel):
    squares = cdist(rows, rows, "sqeuclidean")
    pairs = np.arange(len(rows))
    sampled = squares[pairs, pairs - (len(rows) // 3 + 1)]
    width = max(2 * np.median(sampled), sampled.mean())
    return {
        "linear": rows @ rows.T,
        "rbf": width * np.exp(-squares / (2 * width)),
        "polynomial": width / 2 * (1 + rows @ rows.T / width) ** 2,
    }[kernel]


def components(matrix, count):
    return KernelPCA(count, kernel="precomputed", eigen_solver="dense").fit_transform(matrix)


def twin(image, reach, h, blockwise, features_of):
    """`features_of(window)` gives the components of the pixels with these flat indices."""
    points, side = np.argwhere(np.ones(image.shape)), 3 if blockwise else 1
    padded = np.pad(image, side // 2, "reflect")
    blocks = sliding_window_view(padded, (side,) * image.ndim).reshape(image.size, -1)
    sums, counts = np.zeros((2, *padded.shape))
    for index, point in enumerate(points):
        if blockwise and (point % 2).any():
            continue
        window = np.flatnonzero(np.abs(points - point).max(1) <= reach)
        features = features_of(window)
        weights = np.exp(-((features - features[window == index]) ** 2).sum(1) / h**2)
        covered = tuple(map(slice, point, point + side))
        sums[covered] += (weights @ blocks[window] / weights.sum()).reshape((side,) * image.ndim)
        counts[covered] += 1
    inside = tuple(slice(side // 2, side // 2 + length) for length in image.shape)
    return sums[inside] / counts[inside]


def shared_twin(image, size, reach, h, count, kernel, blockwise):
    features = components(gram(patch_rows(image, size), kernel), count)
    return twin(image, reach, h, blockwise, features.__getitem__)


def window_twin(image, size, reach, h, count, kernel, blockwise):
    matrix = gram(patch_rows(image, size), kernel)
    return twin(image, reach, h, blockwise, lambda at: components(matrix[np.ix_(at, at)], count))


@pytest.mark.parametrize("blockwise", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [(7, 9), (3, 20), (3, 4, 5)])
def test_shared_basis_is_exact_where_every_patch_is_a_landmark(isa, shape, kernel, blockwise):
    image = noise(shape)
    options = {"n_components": 5, "kernel": kernel, "blockwise": blockwise}
    expected = shared_twin(image, 3, 2, 0.25, 5, kernel, blockwise)
    assert_allclose(denoise_kpca_nlm(image, 3, 2, 0.25, **options), expected, atol=1e-4)


@pytest.mark.parametrize(("size", "reach"), [(5, 4), (3, 7), (1, 1)])
def test_linear_basis_matches_the_twin_across_bands(isa, monkeypatch, size, reach):
    monkeypatch.setattr(canvas, "_BAND_OPERATIONS", 1)
    monkeypatch.setattr(canvas, "_WIDEST_BAND", 16)
    image = noise((11, 71))
    expected = shared_twin(image, size, reach, 0.3, size**2, "linear", True)
    result = denoise_kpca_nlm(image, size, reach, 0.3, n_components=None, kernel="linear")
    assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_landmarks_come_close_to_exact_kernel_pca(kernel):
    image = cyst_scan((30, 30)).noisy
    expected = shared_twin(image, 5, 3, 20, 6, kernel, True)
    result = denoise_kpca_nlm(image, 5, 3, 20, n_components=6, kernel=kernel)
    assert np.std(result - expected) < 0.03 * np.std(image - expected)


@pytest.mark.parametrize("blockwise", [False, True])
@pytest.mark.parametrize("count", [18, None])
@pytest.mark.parametrize("kernel", KERNELS)
def test_window_basis_is_exact_where_its_subspace_is_the_whole(isa, kernel, count, blockwise):
    image = noise((6, 9))
    options = {"n_components": count, "kernel": kernel, "basis": "window", "blockwise": blockwise}
    expected = window_twin(image, 3, 2, 0.3, count, kernel, blockwise)
    assert_allclose(denoise_kpca_nlm(image, 3, 2, 0.3, **options), expected, atol=2e-4)


@functools.cache
def exact_by_windows(case):
    step = np.where(np.arange(30) < 17, 0.0, 100) + np.zeros((12, 1))
    noisy, truth, size, reach, count, kernel = {
        "speckle": (*cyst_scan((16, 30), 0.8), 9, 7, 8, "rbf"),
        "white": (step + 60 * (noise(step.shape) - 0.5), step, 9, 7, 8, "rbf"),
        "faint beside an edge": (step + noise(step.shape) - 0.5, step, 5, 4, 8, "rbf"),
        "many": (*cyst_scan((12, 20), 0.8), 5, 5, 40, "polynomial"),
        "volume": (*cyst_scan((6, 7, 12), 0.8), 3, 2, 4, "linear"),
    }[case]
    settings = size, reach, default_h(noisy, size, count)
    exact = window_twin(noisy, *settings, count, kernel, True)
    return noisy, truth, exact, settings, {"n_components": count, "kernel": kernel}


@pytest.mark.parametrize("case", ["speckle", "white", "faint beside an edge", "many", "volume"])
def test_window_basis_comes_near_the_exact_result(isa, case):
    noisy, truth, exact, settings, options = exact_by_windows(case)
    result = denoise_kpca_nlm(noisy, *settings, basis="window", **options)
    assert np.std(result - exact) < 0.03 * np.std(noisy - exact)
    assert abs(20 * np.log10(np.std(result - truth) / np.std(exact - truth))) < 0.1


@pytest.mark.parametrize("h", [1e-12, 0.1, 1e12])
@pytest.mark.parametrize("basis", ["shared", "window"])
def test_flat_and_repeating_windows_give_values_within_the_range(isa, basis, h):
    image = np.hstack([np.full((12, 20), 0.5), np.indices((12, 20)).sum(0) % 2, noise((12, 9))])
    result = denoise_kpca_nlm(image, 3, 3, h, basis=basis)
    assert 0 <= result.min() <= result.max() <= 1
    assert_allclose(result[:, :12], 0.5, atol=1e-6)


@pytest.mark.parametrize("basis", ["shared", "window"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_estimated_h_removes_speckle(kernel, basis):
    scan = cyst_scan((48, 48), 0.8)
    assert gain(denoise_kpca_nlm(scan.noisy, 5, 3, kernel=kernel, basis=basis), scan) > 4


def test_default_h_is_the_h_that_none_takes():
    image = cyst_scan((48, 48), 0.8).noisy
    given = denoise_kpca_nlm(image, 5, 3, default_h(image, 5))
    assert_allclose(given, denoise_kpca_nlm(image, 5, 3), atol=1e-3)
    assert default_h(np.full((9, 9), 3)) == 0


@pytest.mark.parametrize(("basis", "shape"), [("shared", (150, 300)), ("window", (20, 20))])
def test_threads_change_no_bit(basis, shape):
    image = noise(shape)
    one, three = (denoise_kpca_nlm(image, 5, 3, 0.2, basis=basis, n_jobs=n) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), (257, 0), (60 / 255, -60), (1, 1e9)])
def test_the_result_follows_the_units(scale, offset):
    image = cyst_scan((64, 64)).noisy
    moved = denoise_kpca_nlm(image * scale + offset)
    assert_allclose((moved - offset) / scale, denoise_kpca_nlm(image), atol=0.05)


@pytest.mark.parametrize("basis", ["shared", "window"])
def test_a_black_surround_stays_black(basis):
    image = np.pad(cyst_scan((24, 24)).noisy, 8)
    result = denoise_kpca_nlm(image, 5, 2, basis=basis)
    assert_array_equal(result[image == 0], 0)
    assert np.std(result - image) > 1


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"patch_size": 4}, ValueError, "patch_size must be odd"),
        ({"patch_size": 33}, ValueError, "at most 31"),
        ({"patch_distance": -1}, ValueError, "patch_distance"),
        ({"patch_distance": 2.5}, TypeError, "integer"),
        ({"h": -1}, ValueError, "h must be at least 0"),
        ({"h": np.nan}, ValueError, "finite"),
        ({"n_components": 0}, ValueError, "n_components"),
        ({"kernel": "sigmoid"}, ValueError, "'rbf'"),
        ({"basis": "local"}, ValueError, "'window'"),
        ({"basis": "window", "patch_distance": 19}, ValueError, "up to 1400 pixels"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        denoise_kpca_nlm(noise((40, 40)), **options)
