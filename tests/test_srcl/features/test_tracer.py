from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import Delaunay

from srcl import ImageGrader
from srcl.datasets import make_discs
from srcl.features.disc._cup import dice, fill, resize_cup, vertical_ratio
from srcl.features.disc._frame import ANGLES, DiscFrame, outline_points
from srcl.features.disc._network import shipped_network
from srcl.features.disc._tracer import SIDE, read_outline, trace_cup
from srcl.grading.cups._outlines import measure_cup

CIRCLE = outline_points(np.ones(len(ANGLES)))
FRAME = DiscFrame((0, 0, 100, 100), "left", (100, 100))


def notched(direction):
    """A cup of radius 0.6 that reaches to 0.96, and so leaves a rim of 0.02 diameters."""
    return outline_points(0.6 + 0.36 * np.exp(8 * (np.cos(ANGLES - direction) - 1)))


@pytest.mark.parametrize("ratio", [0, 0.05, 0.5, 0.8, 0.98, 1])
def test_a_resized_cup_has_the_ratio_and_stays_in_the_disc(ratio):
    edge = CIRCLE * (1, 0.8)
    cup = resize_cup(notched(1.3) * (1, 0.8), edge, ratio)
    assert vertical_ratio(cup, edge) == pytest.approx(ratio, abs=0.003)
    assert (Delaunay(1.003 * edge).find_simplex(cup) >= 0).all()


@pytest.mark.parametrize(("direction", "degrees"), [(np.pi / 2, 270), (-np.pi / 3, 60), (0, 0)])
def test_a_notch_is_measured_and_outlives_resizing(direction, degrees):
    cup = notched(direction)
    found = measure_cup(cup, FRAME)
    assert (found["rim_least"], found["rim_least_angle"]) == (pytest.approx(0.02), degrees)
    smaller = measure_cup(resize_cup(cup, CIRCLE, vertical_ratio(cup, CIRCLE) - 0.08), FRAME)
    assert smaller["rim_least"] < 0.035 and smaller["rim_least_angle"] == degrees


def test_dice_of_circles():
    assert dice(CIRCLE, CIRCLE / 2) == pytest.approx(0.4, abs=0.005)
    assert dice(CIRCLE, 3 * CIRCLE) == pytest.approx(0.2, abs=0.005)
    assert dice(CIRCLE, CIRCLE + 5) == 0


def test_an_outline_is_read_back_from_its_grid(isa):
    cup = notched(1.3)
    assert dice(read_outline(fill(cup, SIDE // 2).astype(np.float32), CIRCLE), cup) > 0.985


@pytest.mark.parametrize("chance", [0, 1])
def test_no_cup_or_all_cup_still_gives_an_outline(chance):
    cup = read_outline(np.full((32, 32), chance, np.float32), CIRCLE)
    assert vertical_ratio(cup, CIRCLE) == pytest.approx(chance, abs=0.04)


@pytest.fixture(scope="module")
def measured():
    new = make_discs(30, size=96, varied=True, random_state=5)
    grader = ImageGrader("disc").fit_features(new.images)
    return grader.measure(new.images, masks=new.masks, cups=new.cups)


def test_unseen_cups_are_traced_with_their_place(measured):
    assert np.median([dice(item.traced, item.cup) for item in measured]) > 0.82
    heights = [[item.traced[:, 0].mean(), item.cup[:, 0].mean()] for item in measured]
    assert np.corrcoef(heights, rowvar=False)[0, 1] > 0.4


def test_a_mirrored_disc_has_the_mirrored_cup(measured):
    item = measured[0]
    mirrored = trace_cup(
        shipped_network("cup_tracer"), item.patch[:, ::-1], item.frame.edge * (1, -1)
    )
    assert dice(mirrored * (1, -1), item.traced) > 0.99


def test_a_measurement_from_another_tracer_is_traced_again(measured):
    stale = replace(measured[0], tracer="other", vector=measured[0].vector.copy())
    stale.vector[-1] = 0
    [fresh] = ImageGrader("disc").fit_features([np.zeros((8, 8))]).measure([stale])
    np.testing.assert_array_equal(fresh.vector, measured[0].vector)
