import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from srcl.features._masks import read_regions
from srcl.features._pictures import mask_box

SHAPE = (160, 200)
RADII = np.hypot(*(np.indices(SHAPE) - np.array([80, 90])[:, None, None]))
DISC, CUP = RADII < 50, RADII < 25


def votes(*radii):
    return np.mean([radius > RADII for radius in radii], axis=0)


def as_bytes(shares):
    return np.rint(255 * shares).astype(np.uint8)


def radii_of(mask):
    regions = read_regions(mask, SHAPE, is_disc=True)
    return [None if each is None else (each.sum() / np.pi) ** 0.5 for each in regions]


@pytest.mark.parametrize(
    ("experts", "majority"),
    [((40, 48, 52, 64), 48), ((30, 50, 58), 50), ((50, 50, 62), 50), ((40, 50, 50), 50)],
)
@pytest.mark.parametrize("form", [np.asarray, as_bytes, lambda mean: 255 - as_bytes(mean)])
def test_averaged_experts_give_the_majority(experts, majority, form):
    assert radii_of(form(votes(*experts))) == [pytest.approx(majority, abs=0.2), None]


@pytest.mark.parametrize("sigma", [0.7, 3, 8])
@pytest.mark.parametrize("form", [np.asarray, as_bytes])
def test_a_map_of_chances_is_cut_at_one_half(sigma, form):
    soft = ndimage.gaussian_filter(DISC.astype(float), sigma)
    assert radii_of(form(soft)) == [pytest.approx(50, abs=1), None]


def test_averaged_experts_saved_as_jpeg(tmp_path):
    Image.fromarray(as_bytes(votes(30, 42, 52, 64, 72))).save(tmp_path / "a.jpg", quality=90)
    assert radii_of(tmp_path / "a.jpg") == [pytest.approx(52, abs=0.5), None]


def test_discs_and_cups_averaged_or_smoothed_in_one_mask():
    averaged = (votes(48, 50, 52) + votes(22, 25, 27)) / 2
    smoothed = ndimage.gaussian_filter((1.0 * DISC + CUP) / 2, 1)
    for both in (averaged, smoothed):
        assert radii_of(as_bytes(both)) == pytest.approx([50, 25], abs=0.5)


@pytest.mark.parametrize(("ignore", "dtype"), [(255, np.uint8), (-1, np.int16)])
@pytest.mark.parametrize("where", [abs(RADII - 50) < 3, RADII > 75, abs(RADII - 25) < 2])
def test_an_ignore_label_is_neither_disc_nor_cup(ignore, dtype, where):
    both = np.where(where, ignore, 1 * DISC + CUP).astype(dtype)
    assert radii_of(both) == pytest.approx([50, 25], abs=0.5)
    disc = np.where(where, ignore, DISC).astype(dtype)
    assert radii_of(disc) == [pytest.approx(50, abs=0.5), None]


@pytest.mark.parametrize("levels", [(0, 1, 2, 3), (0, 60, 140, 255), (0, 85, 170, 255)])
def test_a_third_label_is_refused_by_name_for_a_disc_and_merged_otherwise(levels):
    labels = 1 * DISC + CUP
    labels[5:20, 170:190] = 3
    mask = np.uint8(levels)[labels]
    with pytest.raises(
        ValueError, match=f"levels '{levels[1]}', '{levels[2]}', '{levels[3]}' fit no"
    ):
        radii_of(mask)
    np.testing.assert_array_equal(read_regions(mask, SHAPE).whole, labels > 0)


def test_points_give_their_outline(tmp_path):
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    np.savetxt(tmp_path / "a.txt", np.c_[90 + 50 * np.cos(angles), 80 + 50 * np.sin(angles)])
    assert radii_of(tmp_path / "a.txt") == [pytest.approx(50, abs=0.2), None]


def test_the_box_is_that_of_the_largest_piece():
    mask = np.zeros((20, 30), bool)
    mask[1, 1] = mask[5:9, 10:20] = mask[9, 20] = mask[15:, 25:27] = True
    assert mask_box(mask, (40, 60)) == (10, 20, 20, 42)
