import struct
import zlib

import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.data import get_testdata_file
from scipy.io import savemat

from srcl._common.dicom import read_laterality
from srcl._common.photographs import PhotographError, is_photograph, read_photograph
from srcl.io import read_mask

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (12, 20, 3), dtype=np.uint8)
DEEP = RNG.integers(0, 65536, (12, 20, 3), dtype=np.uint16)
ROWS, COLUMNS = np.mgrid[:48, :64]
RADIUS = np.hypot(ROWS - 20, COLUMNS - 30)
DISC, CUP = RADIUS < 14, RADIUS < 7


def write_png(path, width, height, rows=b""):
    """Write 16-bit RGB, which Pillow cannot."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def write_dicom(path, pixels, photometric, bits, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.bmp", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"})],
)
def test_lossless_formats_give_the_same_pixels(tmp_path, name, options):
    Image.fromarray(RGB).save(tmp_path / name, **options)
    np.testing.assert_array_equal(read_photograph(tmp_path / name), RGB, strict=True)


def test_content_decides_the_format(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", format="PNG")
    write_dicom(tmp_path / "IM0001", RGB, "RGB", 8)
    (tmp_path / "notes").write_text("no picture")
    np.testing.assert_array_equal(read_photograph(tmp_path / "a.jpg"), RGB)
    np.testing.assert_array_equal(read_photograph(tmp_path / "IM0001"), RGB)
    assert is_photograph(tmp_path / "IM0001")
    assert not is_photograph(tmp_path / "notes")


def test_sixteen_bits_are_kept(tmp_path):
    write_png(tmp_path / "a.png", 20, 12, b"".join(b"\0" + r.astype(">u2").tobytes() for r in DEEP))
    tifffile.imwrite(tmp_path / "a.tif", DEEP, photometric="rgb", byteorder=">", compression="lzw")
    tifffile.imwrite(
        tmp_path / "b.tif", DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    for name in ("a.png", "a.tif", "b.tif"):
        np.testing.assert_array_equal(read_photograph(tmp_path / name), DEEP, strict=True)
    Image.fromarray(DEEP[..., 0]).save(tmp_path / "grey.png")
    Image.fromarray(DEEP[..., 0]).save(tmp_path / "grey.tif", compression="tiff_lzw")
    for name in ("grey.png", "grey.tif"):
        np.testing.assert_array_equal(read_photograph(tmp_path / name), DEEP[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, orientation):
    stored = {
        1: RGB,
        2: RGB[:, ::-1],
        3: RGB[::-1, ::-1],
        4: RGB[::-1],
        5: RGB.swapaxes(0, 1),
        6: np.rot90(RGB),
        7: RGB[::-1, ::-1].swapaxes(0, 1),
        8: np.rot90(RGB, -1),
    }[orientation]
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    Image.fromarray(stored).save(tmp_path / "a.tif", exif=exif)
    tag = [(274, "H", 1, orientation, True)]
    tifffile.imwrite(tmp_path / "deep.tif", stored * np.uint16(257), extratags=tag)
    np.testing.assert_allclose(read_photograph(tmp_path / "a.jpg").astype(int), RGB, atol=5)
    np.testing.assert_array_equal(read_photograph(tmp_path / "a.tif"), RGB)
    np.testing.assert_array_equal(read_photograph(tmp_path / "deep.tif") // 257, RGB)


def test_palette_is_looked_up_and_transparent_pixels_are_black(tmp_path):
    indexed = Image.fromarray(RGB).quantize(16)
    indexed.save(tmp_path / "palette.png")
    colours = np.reshape(indexed.getpalette(), (-1, 3))
    np.testing.assert_array_equal(read_photograph(tmp_path / "palette.png"), colours[indexed])
    rgba = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    rgba[:3, :, 3] = 0
    Image.fromarray(rgba).save(tmp_path / "rgba.png")
    pixels = read_photograph(tmp_path / "rgba.png")
    np.testing.assert_array_equal(pixels[3:], RGB[3:])
    assert not pixels[:3].any()


@pytest.mark.parametrize(
    ("values", "photometric"),
    [
        (np.array([[0, 1365, 4095]], np.uint16), "MONOCHROME2"),
        (np.array([[4095, 2730, 0]], np.uint16), "MONOCHROME1"),
        (np.array([[-2048, -683, 2047]], np.int16), "MONOCHROME2"),
    ],
)
def test_twelve_bit_dicom_runs_from_black_to_white(tmp_path, values, photometric):
    write_dicom(tmp_path / "a.dcm", values, photometric, 12)
    assert read_photograph(tmp_path / "a.dcm")[0, :, 1].tolist() == [0, 21845, 65535]


def test_dicom_palette_and_ybr_become_rgb(tmp_path):
    source = pydicom.examples.palette_color
    pixels = read_photograph(get_testdata_file("examples_palette.dcm"))
    green = np.frombuffer(source.GreenPaletteColorLookupTableData, "<u2")
    np.testing.assert_array_equal(pixels[..., 1], green[source.pixel_array])
    red = np.full((2, 2, 3), (76, 85, 255), np.uint8)
    write_dicom(tmp_path / "a.dcm", red, "YBR_FULL", 8)
    np.testing.assert_allclose(read_photograph(tmp_path / "a.dcm")[0, 0], (254, 0, 0), atol=1)


def test_size_is_refused_from_the_header(tmp_path):
    write_png(tmp_path / "a.png", 9000, 9000)
    write_png(tmp_path / "b.png", 90000, 90000)
    write_dicom(tmp_path / "a.dcm", RGB, "RGB", 8, Rows=60000, Columns=60000)
    for name in ("a.png", "b.png", "a.dcm"):
        with pytest.raises(PhotographError, match=f"{name}: .*limit of 80,000,000 pixels"):
            read_photograph(tmp_path / name)


def test_errors_name_the_file_and_the_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("file,grade")
    Image.fromarray(RGB).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:300])
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 8, 8), np.uint8))
    tifffile.imwrite(tmp_path / "float.tif", RGB.astype(np.float32), photometric="rgb")
    write_dicom(tmp_path / "loop.dcm", np.stack([RGB, RGB]), "RGB", 8)
    causes = {
        "empty.png": "is empty",
        "text.png": "not a JPEG",
        "cut.png": "truncated",
        "stack.tif": "5 frames",
        "float.tif": "values run from 0 to 255",
        "loop.dcm": "2 frames",
    }
    for name, cause in causes.items():
        with pytest.raises(PhotographError, match=f"{name}: .*{cause}"):
            read_photograph(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        read_photograph(tmp_path / "absent.png")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(["png", "jpg", "tif", "dcm"]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_damaged_file_gives_a_picture_or_a_refusal(tmp_path_factory, suffix, place, byte):
    path = tmp_path_factory.getbasetemp() / f"damaged.{suffix}"
    if suffix == "dcm":
        write_dicom(path, RGB[:4, :4], "RGB", 8)
    else:
        Image.fromarray(RGB[:4, :4]).save(path)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] = byte
    path.write_bytes(content)
    try:
        outcome = read_photograph(path).shape[2:]
    except PhotographError as error:
        outcome = str(error).split(": ")[0]
    assert outcome in ((3,), str(path))


def test_masks_give_the_outline_and_never_the_cup(tmp_path):
    labels = DISC.astype(np.uint8) + CUP
    on_white = np.array([255, 128, 0], np.uint8)[labels]
    coloured = np.array([[9, 9, 9, 0], [0, 0, 0, 255], [255, 0, 0, 255]], np.uint8)[labels]
    Image.fromarray(labels).save(tmp_path / "labels.png")
    Image.fromarray(DISC).save(tmp_path / "bits.png")
    Image.fromarray(on_white).save(tmp_path / "white.bmp")
    Image.fromarray(on_white).save(tmp_path / "white.jpg", quality=90)
    Image.fromarray(coloured).save(tmp_path / "coloured.png")
    savemat(tmp_path / "a.mat", {"mask": labels, "other": 1})
    np.save(tmp_path / "a.npy", DISC)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_mask(path), DISC, err_msg=path.name, strict=True)


def test_a_uniform_mask_is_all_or_nothing(tmp_path):
    Image.new("L", (4, 4), 255).save(tmp_path / "all.png")
    Image.new("L", (4, 4), 0).save(tmp_path / "none.png")
    assert read_mask(tmp_path / "all.png").all()
    assert not read_mask(tmp_path / "none.png").any()


@pytest.mark.parametrize(
    ("tags", "eye"),
    [
        ({"ImageLaterality": "R", "Laterality": "L"}, "right"),
        ({"ImageLaterality": None, "Laterality": "L"}, "left"),
        ({"ImageLaterality": "B"}, None),
        ({}, None),
    ],
)
def test_the_header_names_the_eye(tmp_path, tags, eye):
    write_dicom(tmp_path / "a.dcm", RGB, "RGB", 8, **tags)
    Image.fromarray(RGB).save(tmp_path / "a.png")
    assert read_laterality(tmp_path / "a.dcm") == eye
    assert read_laterality(tmp_path / "a.png") is None
