"""Known pixels go into DICOM in every way, and come out of both packages' readers."""

from itertools import product
from pathlib import Path

import numpy as np
import pydicom
import pytest
from file_cases import RAMP, add_palette, stored_as, to_ybr, video_bytes
from pydicom import uid
from pydicom.encaps import encapsulate
from scan_cases import save, screen

from kpca_nlm.io import read_scan, write_scan
from srcl.io import read_photograph

NATIVE = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
]
J2K = [uid.JPEG2000Lossless, uid.HTJ2KLossless]
LOSSLESS = [*NATIVE, *J2K, uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless]
LOSSY = {uid.JPEGBaseline8Bit: 8, uid.JPEGExtended12Bit: 12}
GREY = ["MONOCHROME1", "MONOCHROME2"]
BUNDLED = Path(pydicom.__file__).parent / "data" / "test_files"


def combinations():
    for syntax in [*LOSSLESS, *LOSSY]:
        kinds = [*GREY, "RGB", "YBR_FULL"]
        kinds += ["YBR_RCT"] * (syntax in J2K) + ["PALETTE COLOR"] * (syntax in LOSSLESS)
        kinds += ["YBR_FULL_422"] * (syntax in NATIVE or syntax in LOSSY)
        for kind in kinds:
            yield pytest.param(syntax, kind, id=f"{syntax.keyword}-{kind}")


def shades(n_frames, is_colour, columns):
    """Return smooth frames within 0 to 1 that differ along every axis."""
    frame, row, column, channel = np.indices((n_frames, 9, columns, 3))
    values = 0.1 + 0.08 * frame + 0.02 * row + 0.004 * column + 0.2 * channel
    return values if is_colour else values[..., 0]


@pytest.mark.parametrize(("syntax", "kind"), list(combinations()))
def test_every_encoding_gives_the_known_pixels(tmp_path, syntax, kind):
    is_colour = kind not in (*GREY, "PALETTE COLOR")
    depths = [LOSSY[syntax]] if syntax in LOSSY else [8, 12, 16]
    signs = "ui" if kind in GREY and syntax not in LOSSY else "u"
    planar_flags = [0, 1] if is_colour else [0]
    for bits, sign, planar, n_frames in product(depths, signs, planar_flags, [1, 3]):
        white, low = 2**bits - 1, -(2 ** (bits - 1)) * (sign == "i")
        look = shades(n_frames, is_colour, 14 if kind.endswith("422") else 13)
        expected = (np.rint(look * white) + low).astype(f"{sign}{1 + (bits > 8)}")
        is_ybr = kind.startswith("YBR_FULL")
        samples = to_ybr(expected, bits) if is_ybr else expected
        fragments = 1 if syntax == uid.RLELossless else n_frames
        dataset = stored_as(samples, syntax, kind, bits, planar=planar, fragments=fragments)
        if kind == "PALETTE COLOR":
            table = np.random.default_rng(0).integers(256, size=(2**bits, 3), dtype=np.uint16)
            add_palette(dataset, table * 257)
            expected, white = table[expected].astype(np.uint8), 255
        path, case = save(dataset, tmp_path / "in.dcm"), f"{sign}{bits} {planar=} {n_frames=}"
        slack = 3 if syntax in LOSSY else 2 if is_ybr else 0

        scan = read_scan(path)
        frames = np.stack(list(scan.frames()))
        assert (frames.dtype, frames.shape) == (expected.dtype, expected.shape), case
        assert np.abs(frames.astype(int) - expected).max() <= slack, case
        assert np.array_equal(scan.frame(-1), frames[-1]), case
        if n_frames > 1:
            with pytest.raises(ValueError, match="holds 3 frames"):
                read_photograph(path)
            write_scan(tmp_path / "out.dcm", frames, like=scan, overwrite=True)
            assert np.array_equal(pydicom.dcmread(tmp_path / "out.dcm").pixel_array, frames), case
        else:
            photograph = read_photograph(path)
            shown = np.atleast_3d((expected[0].astype(int) - low) / white)
            shown = 1 - shown if kind == "MONOCHROME1" else shown
            error = np.abs(photograph / np.iinfo(photograph.dtype).max - shown).max()
            assert error <= (slack + 0.1) / white, case


@pytest.mark.filterwarnings("ignore")
def test_pydicom_s_own_files_are_read_as_it_reads_them_or_refused_for_a_true_cause(tmp_path):
    broken = {
        "MR_truncated.dcm": "cut short",
        "JPEG2000-embedded-sequence-delimiter.dcm": "decoded",
    }
    n_compared = 0
    for path in sorted(BUNDLED.glob("*.dcm")):
        dataset = pydicom.dcmread(path, force=True)
        if path.name in broken or "PixelData" not in dataset or "Rows" not in dataset:
            with pytest.raises(ValueError, match=broken.get(path.name, "no DICOM|not DICOM|lacks")):
                read_scan(path).frame()
            continue
        scan = read_scan(path, stack="frames")
        first = scan.frame()
        if scan.n_frames == 1:
            assert read_photograph(path).shape == (*scan.frame_shape, 3), path.name
        is_pydicom_s = not dataset.file_meta.TransferSyntaxUID.is_compressed or "jpeg" in path.name
        has_codec = pydicom.pixels.get_decoder(dataset.file_meta.TransferSyntaxUID).is_available
        if is_pydicom_s and has_codec and "jpeg_ls" not in path.name and path.name != "badVR.dcm":
            expected = pydicom.pixels.pixel_array(dataset, index=0)
            if dataset.PhotometricInterpretation == "PALETTE COLOR":
                expected = pydicom.pixels.apply_color_lut(expected, dataset) >> 8
            expected = pydicom.pixels.apply_rescale(expected, dataset)
            assert np.abs(first.astype(float) - expected).max() <= 3 * scan.colour, path.name
            n_compared += 1
    assert n_compared > 20


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless]
)
@pytest.mark.parametrize("stated", [2, 0, None])
def test_frames_that_the_header_does_not_count_are_read_and_written(tmp_path, syntax, stated):
    frames = np.stack([RAMP, RAMP + 1, RAMP + 2])
    dataset = stored_as(frames, syntax, "MONOCHROME2", 8, NumberOfFrames=stated)
    if stated is None:
        del dataset.NumberOfFrames
    path = save(dataset, tmp_path / "in.dcm")
    with pytest.warns(UserWarning, match="holds 3 frames, though its header"):
        scan = read_scan(path)
    write_scan(tmp_path / "out.dcm", scan.frames(), like=scan)
    result = pydicom.dcmread(tmp_path / "out.dcm")
    assert result.NumberOfFrames == 3
    assert np.array_equal(result.pixel_array, frames)
    with pytest.raises(ValueError, match="holds 3 frames"):
        read_photograph(path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_missing_frames_are_refused_with_both_counts(tmp_path, syntax):
    dataset = stored_as(np.stack([RAMP] * 4), syntax, "MONOCHROME2", 8)
    path = save(dataset, tmp_path / "in.dcm")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut short: it holds 3 of its 4 frames"):
        read_scan(path)
    dataset.NumberOfFrames = 5
    with pytest.raises(ValueError, match="holds 4 whole frames, but its header says 5"):
        read_scan(save(dataset, path))


@pytest.mark.parametrize("reader", [read_scan, read_photograph])
@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"PhotometricInterpretation": "YBR_FULL_422"}, "length of full colour"),
        ({"PhotometricInterpretation": "HSV"}, "photometric interpretation HSV"),
        ({"BitsAllocated": 12}, "12 bits allocated"),
    ],
)
def test_what_cannot_be_read_right_is_refused_by_name(tmp_path, reader, tags, cause):
    samples = np.dstack([RAMP] * 3)[None]
    dataset = stored_as(samples, uid.ExplicitVRLittleEndian, "RGB", 8)
    dataset.update(tags)
    with pytest.raises(ValueError, match=cause):
        reader(save(dataset, tmp_path / "in.dcm"))


@pytest.mark.parametrize(("stream", "header"), [("YBR_FULL_422", "RGB"), ("RGB", "YBR_FULL_422")])
def test_a_jpeg_stream_s_own_colour_space_outranks_the_header(tmp_path, stream, header):
    rgb = np.rint(shades(1, True, 16) * 255).astype(np.uint8)
    dataset = stored_as(rgb if stream == "RGB" else to_ybr(rgb), uid.JPEGBaseline8Bit, stream, 8)
    dataset.PhotometricInterpretation = header
    path = save(dataset, tmp_path / "in.dcm")
    for pixels in (read_photograph(path), read_scan(path).frame()):
        assert np.abs(pixels.astype(int) - rgb[0]).max() <= 3


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize(("index_type", "entry_type"), [("u1", "u2"), ("u2", "u1"), ("u1", "u1")])
def test_eight_bit_palette_entries_give_full_brightness(tmp_path, syntax, index_type, entry_type):
    first = 1000 * (index_type == "u2")
    indices = RAMP[None].astype(index_type) + first
    dataset = stored_as(indices, syntax, "MONOCHROME2", 8 * indices.itemsize)
    table = np.arange(256).astype(entry_type)[:, None].repeat(3, axis=1)
    path = save(add_palette(dataset, table, declared_bits=8, first=first), tmp_path / "in.dcm")
    for pixels in (read_photograph(path), read_scan(path).frame()):
        np.testing.assert_array_equal(pixels, np.dstack([RAMP] * 3), strict=True)


def test_bits_that_hold_no_pixel_are_dropped(tmp_path):
    values = RAMP[None].astype(np.uint16) * 20
    for samples, high_bit in [(values | 0xF000, 11), (values << 4 | 0xF, 15)]:
        dataset = stored_as(samples, NATIVE[1], "MONOCHROME2", 12, HighBit=high_bit)
        assert np.array_equal(read_scan(save(dataset, tmp_path / "in.dcm")).frame(), values[0])


def test_one_bit_frames_are_read_wherever_they_start(tmp_path):
    frames = np.random.default_rng(0).integers(2, size=(3, 5, 7), dtype=np.uint8)
    dataset = stored_as(frames, NATIVE[1], "MONOCHROME2", 1, BitsAllocated=1)
    dataset.PixelData = np.packbits(frames, bitorder="little").tobytes()
    scan = read_scan(save(dataset, tmp_path / "in.dcm"))
    assert np.array_equal(list(scan.frames()), frames)
    with pytest.raises(ValueError, match="1 bit"):
        write_scan(tmp_path / "out.dcm", frames, like=scan)


@pytest.mark.parametrize(
    ("syntax", "container", "codec"),
    [(uid.MPEG4HP41, "mp4", "libx264"), (uid.MPEG2MPML, "mpeg", "mpeg2video")],
)
@pytest.mark.parametrize("n_frames", [1, 3])
def test_video_in_dicom_is_read(tmp_path, syntax, container, codec, n_frames):
    frames = np.stack([np.dstack([RAMP.repeat(4, 0).repeat(4, 1)] * 3)] * n_frames)
    dataset = stored_as(frames, NATIVE[1], "YBR_PARTIAL_420", 8)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.add_new("PixelData", "OB", encapsulate([video_bytes(frames, container, codec)], 2))
    scan = read_scan(path := save(dataset, tmp_path / "in.dcm"))
    assert np.abs(np.stack(list(scan.frames())) - frames.astype(int)).mean() < 3
    if n_frames == 1:
        assert np.array_equal(read_photograph(path), scan.frame())
    write_scan(tmp_path / "out.dcm", scan.frames(), like=scan)
    result = pydicom.dcmread(tmp_path / "out.dcm")
    assert (result.PhotometricInterpretation, result.LossyImageCompression) == ("RGB", "01")


@pytest.mark.parametrize("implicit", [True, False])
def test_dicom_with_no_preamble_and_no_extension_is_read(tmp_path, implicit):
    dataset = stored_as(RAMP[None], NATIVE[1], "MONOCHROME2", 8)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=implicit)
    assert np.array_equal(read_photograph(tmp_path / "IM1")[..., 0], RAMP)
    assert np.array_equal(read_scan(tmp_path / "IM1").frame(), RAMP)


@pytest.mark.parametrize("syntax", [NATIVE[1], uid.RLELossless, uid.JPEGLosslessSV1])
@pytest.mark.parametrize(("stored", "header"), [("YBR", "RGB"), ("RGB", "YBR_FULL")])
def test_a_grey_scan_s_pixels_outrank_a_wrong_colour_space(tmp_path, syntax, stored, header):
    rgb = screen().pixels[None]
    dataset = stored_as(to_ybr(rgb) if stored == "YBR" else rgb, syntax, header, 8)
    with pytest.warns(UserWarning, match=f"its pixels are {stored}"):
        scan = read_scan(path := save(dataset, tmp_path / "in.dcm"))
    for pixels in (scan.frame(), read_photograph(path)):
        assert np.abs(pixels.astype(int) - rgb[0]).max() <= 2


def test_a_teal_background_is_not_taken_for_black_in_ybr(tmp_path):
    rgb = np.where(screen().fan[..., None], screen().pixels, np.uint8([0, 128, 128]))
    path = save(stored_as(rgb[None], NATIVE[1], "RGB", 8), tmp_path / "in.dcm")
    assert np.array_equal(read_scan(path).frame(), rgb)
