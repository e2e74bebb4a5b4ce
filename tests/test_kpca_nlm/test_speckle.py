import numpy as np
import pytest
from despeckle_scenes import cyst_scan, fan
from numpy.testing import assert_allclose
from scipy import ndimage

from kpca_nlm import estimate_speckle, simulate

# The deviation of a Rayleigh variable in decibels, at 255 grey levels to 60 dB.
LOG_RAYLEIGH_LEVEL = 10 / np.log(10) * np.pi / np.sqrt(6) * 255 / 60


def autocorrelation_width(noise, axis):
    lags = np.arange(16)
    curve = [np.mean(noise * np.roll(noise, lag, axis)) / noise.var() for lag in lags]
    return 2 * np.interp(-0.5, -np.minimum.accumulate(curve), lags)


@pytest.mark.parametrize("beam", [(0, 0), (0.7, 1), (1, 2), (3, 1.2), (1.5, 3.5)])
def test_level_and_grain_match_the_noise_that_was_added(beam):
    scan = cyst_scan((256, 256), beam)
    speckle = estimate_speckle(scan.noisy)
    widths = [autocorrelation_width(scan.noisy - scan.truth, axis) for axis in (0, 1)]
    assert speckle.level == pytest.approx(LOG_RAYLEIGH_LEVEL, rel=0.15)
    assert_allclose(speckle.grain, widths, rtol=0.2)
    assert speckle.scale == "bmode"
    assert -1.5 < speckle.skewness < -0.7


def test_a_volume_has_three_grains_and_a_loop_two():
    scan = cyst_scan((48, 64, 64), (0, 1, 1.8))
    widths = [autocorrelation_width(scan.noisy - scan.truth, axis) for axis in range(3)]
    assert_allclose(estimate_speckle(scan.noisy).grain, widths, rtol=0.2)
    assert_allclose(estimate_speckle(scan.noisy, frame_axis=0).grain, widths[1:], rtol=0.2)


@pytest.mark.parametrize("gamma", [0, 0.5, 1])
def test_the_level_follows_brightness(gamma):
    ramp = np.linspace(40, 200, 320) * np.ones((320, 1))
    sigma = 12 / 100**gamma
    speckle = estimate_speckle(simulate.loupas(ramp, sigma, gamma=gamma, random_state=0))
    brightness = np.array([70, 120, 170])
    assert_allclose(speckle.level_at(brightness), sigma * brightness**gamma, rtol=0.1)


def test_an_envelope_is_recognised():
    scan = simulate.envelope(simulate.cyst_phantom().echogenicity, 1.2, random_state=0)
    speckle = estimate_speckle(scan.noisy)
    assert speckle.scale == "envelope"
    assert speckle.level_at(0.1) == pytest.approx(0.1 * np.sqrt(4 / np.pi - 1), rel=0.1)
    assert estimate_speckle(scan.noisy, scale="bmode").scale == "bmode"


@pytest.mark.parametrize("gamma", [3, 4])
def test_a_small_heart_is_no_envelope(gamma):
    """Blocks that hold both a wall and a chamber have an envelope's contrast."""
    y, x = np.indices((224, 224)) / 224 - 0.5
    wall, valve = (np.hypot(y / 0.42, x / 0.25) - 1) / 0.1, 60 * (y - 0.1)
    scene = 0.01 + 0.5 * (np.exp(-(wall**2)) + np.exp(-(valve**2)))
    for seed in range(8):
        scan = simulate.bmode(scene, (1.5, 2.5), random_state=seed).noisy
        small = (scan.reshape(56, 4, 56, 4).mean((1, 3)) / 255) ** gamma
        assert estimate_speckle(small).scale == "bmode"


@pytest.mark.parametrize("shape", [(96, 96), (12, 48, 48), (6, 400)])
def test_a_small_envelope_is_recognised(shape):
    for seed in range(5):
        scan = simulate.envelope(np.full(shape, 0.1), 0.8, random_state=seed)
        assert estimate_speckle(scan.noisy).scale == "envelope"


def test_a_surround_and_text_do_not_mislead():
    noisy = cyst_scan((256, 320)).noisy
    screen = noisy * fan(noisy.shape)
    screen[4:60:12, 4:80:3] = screen[5:60:12, 4:80:5] = 255
    plain, framed = estimate_speckle(noisy), estimate_speckle(screen)
    assert framed.level == pytest.approx(plain.level, rel=0.07)
    assert_allclose(framed.grain, plain.grain, rtol=0.1)


def test_a_flat_image_or_an_empty_mask_has_no_speckle():
    assert estimate_speckle(np.full((50, 50), 9)).level == 0
    assert estimate_speckle(cyst_scan().noisy, mask=np.zeros((128, 128))).level == 0


def test_correlated_speckle_in_a_real_scan_is_not_missed(shared):
    from imageio.v3 import imread

    speckle = estimate_speckle(imread(shared / "ultrasound/breast/case025.png"))
    assert 9 < speckle.level < 15
    assert speckle.grain[1] > 1.5 * speckle.grain[0]


def test_a_smoothed_envelope_is_known_by_its_bright_tail_and_its_display_is_not():
    scene = np.full((192, 192), 1.0)
    scene[:, :60], scene[90:94, 100:130] = 0.2, 12
    envelope = ndimage.gaussian_filter(simulate.envelope(scene, 1, random_state=0).noisy, 1.2)
    assert estimate_speckle(envelope).scale == "envelope"
    display = (255 * (envelope / envelope.max()) ** 0.7).round()
    assert estimate_speckle(display).scale == "bmode"
