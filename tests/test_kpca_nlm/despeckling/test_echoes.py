"""The test for point echoes: its kernels against a NumPy twin, and its rates of hits and misses."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from kpca_nlm import _core, despeckle, simulate
from kpca_nlm.despeckling import _echoes

LAGS, GRAIN, RADII = (1, 2), (2.0, 5.0), np.array([4, 10])


def restored(picture, estimate, tissue=None, grain=GRAIN):
    tissue = np.ones(picture.shape, bool) if tissue is None else tissue
    picture, result = ((plane * tissue).astype(np.float32)[None] for plane in (picture, estimate))
    _echoes.restore(picture, tissue[None], result, grain)
    return result[0]


def cell_limits(residual, tissue):
    def around(plane, side):
        plane = plane.astype(float)
        cells = plane.reshape(len(plane) // 8, 8, -1, 8).sum((1, 3))
        return np.maximum(ndimage.correlate(cells, np.ones((side, side)), mode="constant"), 1e-12)

    stencil = np.zeros((3, 5))
    stencil[1, 2], stencil[::2, 2], stencil[1, ::4] = 4, -1, -1
    curvature = ndimage.correlate(residual, stencil, mode="constant")
    above, below = np.maximum(residual, 0) ** 2, np.minimum(residual, 0) ** 2
    wide, near = (np.sqrt(around(above, side) / around(tissue, side)) for side in (13, 3))
    asymmetry = np.sqrt(around(below, 13) / around(above, 13))
    factors = np.interp(asymmetry, (0, 1, 1.25, 1.29), (5, 2, 1.22, 1))
    limits = _echoes.LIMIT * np.maximum(wide, near / 1.25) * factors
    return limits, around(above * curvature, 13) / around(above, 13)


def twin(picture, estimate, tissue):
    limits, curvatures = cell_limits((picture - estimate) * tissue, tissue)
    values, levels = (
        np.pad(np.where(tissue, plane, np.nan), 10, constant_values=np.nan)
        for plane in (picture, estimate)
    )
    result, ring = levels.copy(), _echoes._ring(GRAIN)
    for at in np.argwhere(values == ndimage.maximum_filter(np.nan_to_num(values, nan=-1e9), 3)):
        own, cell, around = values[*at], tuple((at - 10) // 8), levels[*(at + ring).T]
        if np.isnan(around).mean() >= 0.25:
            continue
        height = own - np.nanmax(around)
        height -= max(np.nanmax(around) - np.nanmin(around) - height / 3, 0)
        sides = values[*(at + np.vstack([np.diag(LAGS), -np.diag(LAGS)])).T]
        credit = (
            np.clip(np.nansum(own - sides) / curvatures[cell], 1, 2) ** _echoes.SHARPNESS_EXPONENT
        )
        certainty = min((height * credit / limits[cell] - 1) / 0.035, 1)
        for step in np.argwhere(np.ones(2 * RADII + 1)) - RADII if certainty > 0 else ():
            count = max(np.abs(step).max(), 1)
            way = np.rint(np.arange(count + 1)[:, None] * step / count).astype(int)
            flank, level = values[*(at + way).T].min(), levels[*(at + step)]
            share = min(2 * (flank - own + height) / height, 2 - 2 * ((step / RADII) ** 2).sum(), 1)
            if share > 0:
                raised = level + certainty * share * (flank - level)
                result[*(at + step)] = max(result[*(at + step)], raised)
    return np.nan_to_num(result[10:-10, 10:-10])


def test_the_kernels_match_the_twin(isa):
    scene = np.full((96, 144), 0.02)
    scene[3::13, 2::29] *= 25
    picture, _ = simulate.bmode(scene, (1, 2), random_state=0)
    estimate = ndimage.gaussian_filter(picture, 8)
    tissue = np.random.default_rng(0).random(picture.shape) < 0.98
    tissue[40:60, :62] = False
    expected = twin(picture, estimate, tissue)
    assert ndimage.label(expected > estimate + 1)[1] >= 3
    assert_allclose(restored(picture, estimate, tissue), expected, atol=0.02)


@pytest.mark.parametrize("looks", [1, 2, 4, 100])
def test_speckle_of_any_number_of_looks_is_not_restored(looks):
    picture = np.log(np.random.default_rng(0).gamma(looks, size=(256, 256)))
    level = np.full(picture.shape, picture.mean())
    assert ndimage.label(restored(picture, level, grain=(1, 1)) > level + 1e-3)[1] <= 1


@pytest.mark.parametrize(
    ("beam", "most"), [((0, 0), 2), ((0.55, 0.55), 3), ((0.5, 1), 5), ((0, 1.5), 13), ((1, 1.7), 2)]
)
def test_plain_speckle_of_any_grain_gains_few_spots(beam, most):
    """A grain that is one pixel high can look like the stroke of a mark."""
    scans = (simulate.bmode(np.full((512, 512), 0.03), beam, random_state=n) for n in range(4))
    spots = [ndimage.label(despeckle(noisy) > truth + 3 * 255 / 60)[1] for noisy, truth in scans]
    assert np.mean(spots) <= most


@pytest.mark.parametrize("around", [0.02, 0.0005])
def test_speckle_on_a_bright_wall_is_no_point_even_amid_black(around):
    scene = np.full((128, 256), around)
    scene[62:66] = 0.16
    for seed in range(20):
        picture, truth = simulate.bmode(scene, (1, 2), random_state=seed)
        assert_allclose(restored(picture, truth)[56:72], truth[56:72], atol=1e-3)


@pytest.mark.parametrize("kind", [simulate.bmode, simulate.envelope])
def test_point_targets_of_15_db_keep_their_height(kind):
    beam, points = (1, 1.7), np.s_[24::48, 24::48]
    # Each point is kept or lost, so the mean needs about a hundred to settle.
    scene = np.full((864, 864), 0.03)
    scene[points] *= math.sqrt(10**1.5 * math.pi * math.prod(beam))
    noisy, truth = kind(scene, beam, random_state=0)
    decibels = (lambda p: p * 60 / 255) if kind is simulate.bmode else (lambda p: 20 * np.log10(p))
    before, after = (decibels(p[points]) - decibels(truth[0, 0]) for p in (noisy, despeckle(noisy)))
    assert (after / before)[np.abs(before - 15) < 2].mean() > 0.8


@pytest.mark.parametrize("change", [{"residual": (24, 20)}, {"sums": (4, 2, 1)}, {"lag": 5}])
def test_planes_that_do_not_fit_are_refused(isa, change):
    def run(residual=(24, 24), sums=(4, 2, 2), lag=4):
        tissue = np.ones((16, 16), "u1")
        _core.sum_tails(np.zeros(residual, "f4"), tissue, lag, 1, np.zeros(sums, "f4"))

    run()
    with pytest.raises(ValueError, match="not fit"):
        run(**change)
