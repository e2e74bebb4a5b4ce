import numpy as np
import pytest
from skimage.draw import ellipse

from srcl.features._pictures import mask_box
from srcl.features.disc._frame import ANGLES, DiscFrame, mask_radii

SHAPE = (200, 300)


def oval(*geometry, rotation=0.0):
    mask = np.zeros(SHAPE, bool)
    mask[ellipse(*geometry, shape=SHAPE, rotation=rotation)] = True
    return mask


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.mark.parametrize(("eye", "temporal_column"), [("left", 180), ("right", 100)])
def test_temporal_side_follows_the_eye(eye, temporal_column):
    frame = DiscFrame((50, 100, 150, 180), eye, SHAPE)
    points = [[0, 1], [-1, 0]]
    np.testing.assert_allclose(frame.to_picture(points), [[100, temporal_column], [50, 140]])
    np.testing.assert_allclose(frame.to_frame(frame.to_picture(points)), points)
    np.testing.assert_allclose(frame.outline()[0], [100, temporal_column])


@pytest.mark.parametrize("eye", ["left", "right"])
@pytest.mark.parametrize("column", [140, 20])
def test_outline_follows_a_tilted_or_cut_mask(eye, column):
    disc = oval(100, column, 60, 35, rotation=0.6)
    box = mask_box(disc, SHAPE)
    radii = mask_radii(DiscFrame(box, eye, SHAPE), disc)
    assert radii.shape == ANGLES.shape
    assert dice(DiscFrame(box, eye, SHAPE, radii).disc_mask(), disc) > 0.985
