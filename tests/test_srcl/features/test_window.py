import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from srcl.features._window import read_windowed

# Black and white each fill more than the share that is clipped.
SHADES = np.clip(np.random.default_rng(0).integers(-20, 276, (40, 50)), 0, 255)


def seen(picture):
    image, shape = read_windowed(picture)
    assert shape == SHADES.shape
    return image[..., 1]


def write_dicom(path, pixels, photometric="MONOCHROME2", **elements):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(pixels, photometric, 16)
    data.update(elements)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    "pixels",
    [
        SHADES.astype(np.uint8),
        np.dstack([SHADES] * 3).astype(np.uint8),
        (SHADES * 257).astype(np.uint16),
        (SHADES * 16).astype(np.uint16),
        (SHADES * 8 - 1024).astype(np.int16),
        (SHADES * 3.5 - 200).astype(np.float32),
    ],
    ids=["8 bits", "as RGB", "16 bits", "12 of 16 bits", "signed", "float"],
)
def test_a_grey_picture_looks_the_same_however_it_is_stored(pixels, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    pictures = [pixels, tmp_path / "a.tif"]
    if pixels.dtype.kind == "u":
        Image.fromarray(pixels).save(tmp_path / "a.png")
        pictures.append(tmp_path / "a.png")
    for picture in pictures:
        np.testing.assert_allclose(seen(picture), SHADES / 255, atol=1e-6)


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 0, "WindowWidth": 0}])
def test_an_inverted_radiograph_without_a_window_is_stretched(window, tmp_path):
    stored = (4095 - 16 * SHADES).astype(np.uint16)
    path = write_dicom(tmp_path / "a.dcm", stored, "MONOCHROME1", **window)
    np.testing.assert_allclose(seen(path), SHADES / 255, atol=1e-6)


def test_the_first_dicom_window_applies_to_rescaled_values(tmp_path):
    elements = {"WindowCenter": [40, 300], "WindowWidth": [400, 2000]}
    elements |= {"RescaleSlope": 2, "RescaleIntercept": -1024}
    path = write_dicom(tmp_path / "a.dcm", (4 * SHADES).astype(np.int16), **elements)
    hounsfield = 8 * SHADES - 1024
    np.testing.assert_allclose(seen(path), np.clip((hounsfield + 160) / 399, 0, 1), atol=1e-5)


def test_a_hot_pixel_and_a_coloured_mark_do_not_set_the_window():
    pixels = np.dstack([SHADES * 4] * 3).astype(np.uint16)
    pixels[0, 0], pixels[0, 1:9] = 65535, (1000, 1000, 0)
    np.testing.assert_allclose(seen(pixels)[1:], SHADES[1:] / 255, atol=1e-6)


def test_a_small_object_on_a_flat_ground_is_kept():
    pixels = np.full(SHADES.shape, 100, np.uint16)
    pixels[5, 5:8] = 900
    np.testing.assert_array_equal(seen(pixels), pixels == 900)


def test_a_colour_picture_is_left_alone():
    pixels = np.dstack([SHADES // 2, SHADES // 4, SHADES // 8]).astype(np.uint8)
    np.testing.assert_array_equal(read_windowed(pixels)[0], pixels)


@pytest.mark.parametrize(("value", "cause"), [(7.0, "blank"), (np.nan, "NaN")])
def test_a_picture_without_shades_is_refused(value, cause):
    with pytest.raises(ValueError, match=cause):
        read_windowed(np.full((20, 20), value))
