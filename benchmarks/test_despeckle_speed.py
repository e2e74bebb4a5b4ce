"""`despeckle` and kernel PCA NLM against the plain NLM of OpenCV and scikit-image."""

import functools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import restoration
from test_nlm_speed import PICTURES, VOLUMES, opencv

from kpca_nlm import Despeckler, denoise_kpca_nlm, despeckle, simulate

VIDEO_FRAME = (480, 640)


@functools.cache
def generated_scan(shape, seed=0):
    """A cyst phantom in B-mode and its truth, as float32 within 0..1."""
    beam = (0.9,) * (len(shape) - 1) + (1.5,)
    scan = simulate.bmode(simulate.cyst_phantom(shape).echogenicity, beam, random_state=seed)
    return [(image / 255).astype(np.float32) for image in scan]


def halves_the_error(noisy, truth):
    def check(result, _):
        assert np.std(result - truth) < 0.5 * np.std(noisy - truth)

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
        partial(despeckle, noisy), peers=plain_nl_means(noisy), check=halves_the_error(noisy, truth)
    )


@pytest.mark.parametrize("size", ["usual", "ten-times"])
def test_despeckle_volume(race, size):
    noisy, truth = generated_scan(VOLUMES[size])
    race(partial(despeckle, noisy), check=halves_the_error(noisy, truth))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_kpca_nlm(race, kernel):
    noisy, truth = generated_scan(PICTURES["usual"])
    race(
        partial(denoise_kpca_nlm, noisy, kernel=kernel),
        peers=plain_nl_means(noisy),
        check=halves_the_error(noisy, truth),
    )


@pytest.mark.parametrize("size", ["usual", "ten-times"])
def test_despeckle_on_two_threads(race, size):
    call = partial(despeckle, generated_scan(PICTURES[size])[0])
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
        check=halves_the_error(frame.astype(float), truth),
    )
