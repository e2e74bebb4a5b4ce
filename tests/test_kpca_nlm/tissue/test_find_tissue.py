"""`find_tissue` on arrays: sharp walls, clipped blood, compressed colour and steady loops."""

import io
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scan_cases import screen, speckle
from scipy import ndimage

from kpca_nlm import find_tissue
from kpca_nlm.io import read_scan


def compressed(pixels, quality):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


@cache
def small_heart():
    """Return a loop scaled down to 112 px: thin walls of sharp speckle between black chambers."""
    rows, columns = np.indices((112, 112))
    fan = (np.abs(columns - 56) < 0.9 * (rows - 4)) & (np.hypot(rows - 4, columns - 56) < 104)
    rng, frames = np.random.default_rng(0), []
    for phase in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        radius = np.hypot((rows - 58) / 1.7, columns - 60) - 19 - 4 * np.sin(phase)
        valve = np.abs(rows - 72 - 0.5 * np.cos(phase) * (columns - 60)) + 9 * (radius > 0)
        wall = 150 * np.exp(-((radius / 3) ** 2)) + 130 * np.exp(-(valve**2)) + 4
        frame = wall * (1 + 0.22 * rng.standard_normal(wall.shape)) * fan
        frames.append(compressed(frame.clip(0, 255).astype(np.uint8), 92))
    return np.stack(frames)


def test_sharp_walls_are_tissue_in_every_frame():
    loop = small_heart()
    tissue = find_tissue(loop, frame_axis=0)
    assert tissue[loop > 60].all()
    assert (tissue == tissue[0]).mean() > 0.999


@pytest.mark.parametrize("frames", [np.s_[:], [0, 0, 1, 1, 11, 11]], ids=["beating", "resting"])
def test_walls_that_saturate_or_hardly_move_are_not_still_marks(frames):
    loop = np.clip(small_heart()[frames] * 1.8, 0, 255).astype(np.uint8)
    assert find_tissue(loop, frame_axis=0)[loop > 100].mean() > 0.95


def test_sharp_walls_are_tissue_in_a_single_frame():
    for frame in small_heart()[::3]:
        assert find_tissue(frame)[frame > 60].mean() > 0.95


def test_soft_text_that_stands_still_over_sharp_walls_is_left_out():
    layer = Image.new("L", (112, 112))
    ImageDraw.Draw(layer).text((32, 44), "LV 4.2 cm", 255, ImageFont.load_default(12))
    cover = np.array(layer) / 255
    loop = np.rint(small_heart() * (1 - cover) + 220 * cover).astype(np.uint8)
    tissue = find_tissue([compressed(frame, 92) for frame in loop], frame_axis=0)
    assert tissue[:, cover > 0.5].mean() < 0.02
    assert tissue[:, 66:][loop[:, 66:] > 60].all()


def test_tissue_clipped_to_black_is_inside_and_the_surround_outside():
    fan = screen().fan
    rows, columns = np.indices(fan.shape)
    shade = 1 - np.exp(-((np.hypot(rows - 130, columns - 160) / 45) ** 4))
    pixels = ((speckle(fan.shape) * 0.6 - 100 * (1 - shade)).clip(0) * fan).astype(np.uint8)
    assert not pixels[120:140, 150:170].any()
    tissue = find_tissue(pixels)
    assert tissue[ndimage.binary_erosion(fan, iterations=2)].all()
    assert not tissue[~fan].any()


def test_a_black_label_inside_the_fan_is_left_out():
    pixels = speckle((96, 96))
    pixels[30:50, 20:70] = 0
    assert_array_equal(find_tissue(pixels), pixels > 0)


def test_a_fan_that_shrinks_during_a_loop_leaves_its_surround_out():
    loop = speckle((8, 96, 96))
    loop[4:, 60:] = loop[7] = 0
    assert_array_equal(find_tissue(loop, frame_axis=0), loop > 0)


@pytest.mark.parametrize("quality", [70, 90])
@pytest.mark.parametrize("radius", [5, 25])
def test_the_band_round_compressed_colour_is_narrow(quality, radius):
    pixels = np.dstack([speckle((256, 256))] * 3)
    away = np.hypot(*(np.indices((256, 256)) - 125.0)) - radius
    pixels[away < 0] = (230, 40, 0)
    tissue = find_tissue(compressed(pixels, quality))
    assert not tissue[away < 0].any()
    assert tissue[away > 4].mean() > 0.9995


def test_a_compressed_box_is_left_out_all_round():
    picture = Image.fromarray(speckle((128, 192)))
    ImageDraw.Draw(picture).rectangle((20, 20, 170, 105), outline=255, width=2)
    box = np.array(picture) == 255
    assert not find_tissue(compressed(np.array(picture), 80))[box].any()


def test_it_gives_the_mask_that_a_file_gets_on_any_frame_axis(tmp_path):
    loop = np.stack([screen(frame).pixels for frame in range(3)])
    np.save(tmp_path / "loop.npy", loop)
    tissue = find_tissue(loop, frame_axis=0)
    assert_array_equal(tissue[2], read_scan(tmp_path / "loop.npy").tissue(2)[1])
    assert_array_equal(find_tissue(np.moveaxis(loop, 0, 2), frame_axis=-2), np.dstack(list(tissue)))


def test_units_and_a_single_channel_change_nothing():
    pixels = screen(colour=False).pixels
    expected = find_tissue(pixels)
    for other in (pixels / 255, pixels * np.uint16(257), pixels / 4 - 64):
        assert (find_tissue(other) == expected).mean() > 0.999
    assert_array_equal(find_tissue(pixels[..., None]), expected[..., None])


def test_each_slice_of_a_volume_has_its_own_outline():
    volume = speckle((6, 64, 64))
    for index, plane in enumerate(volume):
        plane[:, : 10 + 4 * index] = 0
    assert_array_equal(find_tissue(volume), volume > 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 200), (2, 2, 3), (5, 5), (1, 16, 16), (7, 40, 1)])
def test_tiny_pictures_keep_their_shape(shape):
    pixels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    assert find_tissue(pixels).shape == (shape[:2] if shape[-1] == 3 else shape)


@pytest.mark.parametrize(
    ("shape", "frame_axis", "cause"),
    [((9,), None, "dimensions"), ((2, 5, 8, 8), None, "frame_axis"), ((2, 8, 8), 3, "at most 2")],
)
def test_wrong_axes_are_refused(shape, frame_axis, cause):
    with pytest.raises(ValueError, match=cause):
        find_tissue(np.ones(shape), frame_axis=frame_axis)


def smooth_scan():
    """Return a fan of coarse, faint speckle, as a scanner's own filter leaves it, and the fan."""
    fan = screen().fan
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=fan.shape), (2, 4))
    shade = np.linspace(150, 30, len(fan))[:, None]
    return (shade * (1 + 0.13 * field / field.std()) * fan).astype(np.uint8), fan


def dithered(pixels, tint=(1, 1, 1)):
    colours = (pixels[..., None] * np.array(tint)).clip(0, 255).astype(np.uint8)
    return np.array(Image.fromarray(colours).convert("P").convert("RGB"))


@pytest.mark.parametrize("step", [4, 8, 16])
@pytest.mark.parametrize("is_smooth", [False, True])
def test_few_grey_levels_hide_no_tissue_and_no_calliper(step, is_smooth):
    pixels, fan = smooth_scan()
    pixels = (pixels if is_smooth else speckle(fan.shape) * fan) // step * step
    pixels[130, 155:166] = pixels[125:136, 160] = 255
    tissue = find_tissue(pixels)
    assert tissue[fan].mean() > 0.98
    assert not tissue[~fan].any() and not tissue[pixels == 255].any()


@pytest.mark.parametrize("tint", [(1, 1, 1), (1.03, 1, 0.96), (1.2, 0.95, 0.6)])
def test_dithering_is_neither_marks_nor_doppler(tint):
    pixels, fan = smooth_scan()
    pixels = dithered(pixels, tint)
    pixels[120:140, 150:170] = (255, 0, 0)
    tissue = find_tissue(pixels)
    assert tissue[fan].mean() > 0.92
    assert not tissue[120:140, 150:170].any()


def test_the_tissue_reaches_a_saturated_rim():
    fan = screen().fan
    glare = np.linspace(400, -300, len(fan)).clip(0)[:, None]
    pixels = ((speckle(fan.shape) + glare).clip(0, 255) * fan).astype(np.uint8)
    assert (pixels[fan] == 255).mean() > 0.05
    assert find_tissue(pixels)[fan].mean() > 0.99


@pytest.mark.parametrize("quality", [100, 80])
def test_a_white_page_is_not_saturated_tissue(quality):
    fan = screen().fan
    page = compressed(np.where(fan, speckle(fan.shape), 255).astype(np.uint8), quality)
    assert not find_tissue(page)[~ndimage.binary_dilation(fan, iterations=24)].any()
