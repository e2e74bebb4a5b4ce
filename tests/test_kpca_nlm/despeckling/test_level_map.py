"""The level map, against speckle whose standard deviation is known."""

import numpy as np
import pytest
from despeckle_scenes import cyst_scan, fan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from kpca_nlm import Despeckler, simulate

SHAPE = (256, 320)


def unit_speckle(seed=0, grain=(0.8, 1.5)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), grain)
    return field / field.std()


def level_of(scan, mask=None):
    return Despeckler().fit(scan, mask).level_map(scan, mask)


def assert_mostly_close(level, truth, share=0.15):
    assert np.percentile(np.abs(level / truth - 1), 90) < share


@pytest.mark.parametrize("grain", [0, (0.8, 1.5), (1.5, 3)])
def test_it_follows_depth(grain):
    truth = np.linspace(12, 5, SHAPE[0])[:, None]
    assert_mostly_close(level_of(100 + truth * unit_speckle(grain=grain)), truth, 0.2)


def test_it_follows_brightness_as_the_tissue_moves():
    def frame(seed, phase):
        shade = 110 + 70 * np.sin(np.arange(SHAPE[1]) / 20 + phase)
        return shade * (1 + 0.1 * unit_speckle(seed)), 0.1 * shade

    moved, truth = frame(1, 2)
    assert_mostly_close(Despeckler().fit(frame(0, 0)[0]).level_map(moved), truth, 0.25)


def test_edges_text_and_the_surround_do_not_count():
    scan, inside = 80 + 6 * unit_speckle(), fan(SHAPE)
    scan[100:140] += 50
    scan[180:200, 120:200] = 255 * (unit_speckle(1, 1)[:20, :80] > 0.5)
    level = level_of(scan * inside)
    assert_array_equal(level[~inside], 0)
    assert_mostly_close(level[inside], 6)
    assert level[180:200, 120:200].max() < 9


def test_it_holds_still_while_the_speckle_changes():
    loop = np.stack([cyst_scan(seed=seed).noisy for seed in range(6)])
    levels = Despeckler().fit(loop).level_map(loop)
    assert np.percentile(levels.std(0) / levels.mean(0), 99) < 0.05


def test_an_envelope_has_the_level_of_its_logarithm_in_any_units():
    envelope = simulate.envelope(np.full(SHAPE, 500.0), 1, random_state=0).noisy
    assert_mostly_close(level_of(envelope), np.pi / np.sqrt(24))
    assert_allclose(level_of(envelope / 1e6), level_of(envelope), rtol=1e-3)
