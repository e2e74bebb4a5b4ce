"""`despeckle`, kernel PCA NLM and SRAD against the plain NLM of OpenCV and scikit-image."""

import functools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import restoration
from test_nlm_speed import PICTURES, VOLUMES, opencv

from kpca_nlm import Despeckler, classic, denoise_kpca_nlm, despeckle, simulate

VIDEO_FRAME = (480, 640)


@functools.cache
def generated_scan(shape, seed=0):
    """A cyst phantom in B-mode and its truth, as float32 within 0..1."""
    beam = (0.9,) * (len(shape) - 1) + (1.5,)
    scan = simulate.bmode(simulate.cyst_phantom(shape).echogenicity, beam, random_state=seed)
    return [(image / 255).astype(np.float32) for image in scan]


def lessens_the_error(noisy, truth, share=0.5):
    def check(result, _):
        assert np.std(result - truth) < share * np.std(noisy - truth)

    return check


def plain_nl_means(image):
    return {
        "OpenCV": partial(opencv, image),
        "scikit-image": partial(restoration.denoise_nl_means, image),
    }


@pytest.mark.parametrize("size", PICTURES)
def test_despeckle(race, size):
    noisy, truth = generated_scan((64, 64) if size == "small" else PICTURES[size])
    race(
        partial(despeckle, noisy),
        peers=plain_nl_means(noisy),
        check=lessens_the_error(noisy, truth),
    )


@pytest.mark.parametrize("size", ["usual", "ten-times"])
def test_despeckle_volume(race, size):
    noisy, truth = generated_scan(VOLUMES[size])
    race(partial(despeckle, noisy), check=lessens_the_error(noisy, truth))


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        pytest.param(PICTURES["usual"], "rbf", id="usual"),
        pytest.param(PICTURES["usual"], "linear", id="linear"),
        pytest.param(VIDEO_FRAME, "rbf", id="video"),
        pytest.param(PICTURES["ten-times"], "rbf", id="ten-times"),
    ],
)
def test_kpca_nlm(race, shape, kernel):
    noisy, truth = generated_scan(shape)
    race(
        partial(denoise_kpca_nlm, noisy, kernel=kernel),
        peers={"OpenCV": partial(opencv, noisy)},
        check=lessens_the_error(noisy, truth),
    )


@pytest.mark.parametrize("shape", [(128, 128), (405, 405), (16, 24, 32)], ids=str)
def test_window_basis(race, shape):
    """OpenCV has a picture of 512x512 in each case."""
    noisy, truth = generated_scan(shape)
    race(
        partial(denoise_kpca_nlm, noisy, basis="window"),
        peers={"OpenCV": partial(opencv, generated_scan(PICTURES["usual"])[0])},
        check=lessens_the_error(noisy, truth, share=0.7),
    )


@pytest.mark.parametrize(
    ("size", "dtype"), [("usual", np.float32), ("usual", np.float64), ("ten-times", np.float32)]
)
def test_srad(race, size, dtype):
    noisy, truth = generated_scan(PICTURES[size])
    race(
        partial(classic.srad, noisy.astype(dtype)),
        peers={"OpenCV": partial(opencv, noisy)},
        check=lessens_the_error(noisy, truth, share=0.7),
    )


@pytest.mark.parametrize("size", ["usual", "ten-times"])
@pytest.mark.parametrize("denoise", [despeckle, denoise_kpca_nlm])
def test_despeckle_on_two_threads(race, denoise, size):
    call = partial(denoise, generated_scan(PICTURES[size])[0])
    race(
        partial(call, n_jobs=2),
        peers={"one thread": call},
        check=lambda result, _: assert_array_equal(result, call()),
    )


def test_live_frame_on_two_threads(race):
    first, _, frame, truth = (
        np.rint(255 * image).astype(np.uint8)
        for seed in (0, 1)
        for image in generated_scan(VIDEO_FRAME, seed)
    )
    race(
        partial(Despeckler(n_jobs=2).fit(first).transform, frame),
        peers={"one thread": partial(Despeckler().fit(first).transform, frame)},
        check=lessens_the_error(frame.astype(float), truth),
    )
