import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import examples, uid
from pydicom.pixels import apply_color_lut
from scan_cases import dicom, is_smoothed, region, run, save, screen, speckle

from kpca_nlm.io import despeckle_file, read_scan

EXAMPLES = ["palette_color", "ybr_color", "rgb_color"]


@pytest.fixture
def clean(tmp_path):
    """Return a function that despeckles a dataset or a path, and reads the result."""

    def despeckled(source, *options):
        if isinstance(source, pydicom.Dataset):
            source = save(source, tmp_path / "in.dcm")
        result = run(source, "-o", tmp_path / "out.dcm", "--overwrite", *options)
        assert result.exit_code == 0, result.output
        return pydicom.dcmread(tmp_path / "out.dcm")

    return despeckled


def palette_image(bits):
    """Return speckle whose indices are shuffled, so that they say nothing of brightness."""
    brightness = np.random.default_rng(0).permutation(2**bits) % 256
    index_of_brightness = np.unique(brightness, return_index=True)[1]
    dataset = dicom(index_of_brightness[speckle()].astype(f"u{bits // 8}"), "PALETTE COLOR")
    for name in ("Red", "Green", "Blue"):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [2**bits % 2**16, 0, 16])
        table = (brightness * 257).astype("<u2").tobytes()
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", table)
    return dataset


@pytest.mark.parametrize("bits", [8, 16])
def test_palette_colour_is_filtered_by_brightness(clean, bits):
    result = clean(palette_image(bits))
    assert result.PhotometricInterpretation == "RGB"
    assert not result.dir("Palette")
    expected = clean(dicom(speckle())).pixel_array
    assert is_smoothed(speckle(), expected)
    assert np.array_equal(result.pixel_array, np.dstack([expected] * 3))


def test_a_real_palette_keeps_its_colours(clean):
    source = examples.palette_color
    colours = apply_color_lut(source.pixel_array, source) >> 8
    result = clean(examples.get_path("palette_color")).pixel_array
    changed = (result != colours).any(axis=-1)
    assert changed[80:130, 400:520].mean() > 0.5
    changed[60:170, 315:605] = False
    assert not changed.any()


def test_a_ybr_loop_keeps_its_colours_frames_and_timing(clean):
    source, result = examples.ybr_color, clean(examples.get_path("ybr_color"))
    assert result.PhotometricInterpretation == "RGB"
    assert (result.NumberOfFrames, result.FrameTime) == (30, source.FrameTime)
    assert result.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    assert result.LossyImageCompression == "01"
    before, after = source.pixel_array.astype(int), result.pixel_array.astype(int)
    for graphics in (np.s_[:, 222:], np.s_[:, :45, :55], np.s_[:, :, 292:]):
        assert np.array_equal(after[graphics], before[graphics])
    heart = np.s_[:, 60:200, 130:230]
    assert (after[heart] != before[heart]).mean(axis=(1, 2, 3)).min() > 0.3
    assert after[heart].mean(axis=(1, 2)) == pytest.approx(before[heart].mean(axis=(1, 2)), abs=1.5)


def test_a_region_that_overruns_the_frame_is_distrusted():
    with pytest.warns(UserWarning, match="overruns the frame"):
        scan = read_scan(examples.get_path("ybr_color"))
    assert scan.spacing is None
    _, tissue = scan.tissue()
    assert tissue[150:190, 150:220].mean() > 0.9
    assert not tissue[222:].any()


def test_only_2d_tissue_regions_are_filtered(clean):
    pixels = speckle((128, 96))
    regions = [region(0, 8, 63, 87), region(64, 0, 127, 95, spatial_format=3, data_type=3)]
    result = clean(dicom(pixels, SequenceOfUltrasoundRegions=regions))
    assert list(result.SequenceOfUltrasoundRegions) == regions
    assert read_scan(result.filename).spacing == pytest.approx((0.2, 0.3))
    inside = np.zeros(pixels.shape, bool)
    inside[:64, 8:88] = True
    assert is_smoothed(pixels, result.pixel_array, inside)
    assert np.array_equal(result.pixel_array[~inside], pixels[~inside])


@pytest.mark.parametrize(
    ("photometric", "dtype", "bits", "gain", "offset"),
    [
        ("MONOCHROME1", "u1", 8, -1, 255),
        ("MONOCHROME1", "u2", 12, -16, 4095),
        ("MONOCHROME2", "u2", 12, 16, 0),
        ("MONOCHROME2", "i2", 12, 16, -2048),
        ("MONOCHROME1", "i2", 16, -256, 32767),
    ],
)
def test_other_encodings_give_the_same_look(clean, photometric, dtype, bits, gain, offset):
    plain = screen(colour=False)
    stored = (plain.pixels.astype(int) * gain + offset).astype(dtype)
    result = clean(dicom(stored, photometric, bits=bits))
    assert (result.PhotometricInterpretation, result.BitsStored) == (photometric, bits)
    assert result.pixel_array.dtype == dtype
    look = (result.pixel_array.astype(int) - offset) / gain
    assert np.array_equal(look[plain.drawn], plain.pixels[plain.drawn])
    assert np.abs(look - clean(dicom(plain.pixels)).pixel_array).max() <= 1


def test_monochrome1_keeps_its_look_in_a_png(tmp_path):
    source = save(dicom(255 - speckle(), "MONOCHROME1"), tmp_path / "in.dcm")
    despeckle_file(source, tmp_path / "out.png", strength=0)
    assert np.array_equal(Image.open(tmp_path / "out.png"), speckle())


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.RLELossless,
    ],
)
def test_every_transfer_syntax_gives_the_same_result(clean, syntax):
    frames = speckle((3, 64, 80)).astype(np.uint16) * 16
    dataset = dicom(frames, bits=12)
    expected = clean(dataset).pixel_array
    if syntax.is_compressed:
        dataset.compress(syntax)
    elif not syntax.is_little_endian:
        dataset.PixelData = frames.astype(">u2").tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(clean(dataset).pixel_array, expected)


@pytest.mark.parametrize("name", ["IM0001", "1.2.840.113619.2.55", "scan.IMA", "scan.png"])
def test_dicom_is_known_by_its_content(tmp_path, name):
    (tmp_path / "in").mkdir()
    save(dicom(speckle()), tmp_path / "in" / name)
    save(dicom(speckle()), tmp_path / "in" / "DICOMDIR")
    assert run(tmp_path / "in", "-o", tmp_path / "out").exit_code == 0
    (output,) = (tmp_path / "out").iterdir()
    assert output.name == name
    assert is_smoothed(speckle(), pydicom.dcmread(output).pixel_array)


def test_dicom_without_a_file_header_is_read(clean, tmp_path):
    dataset = dicom(speckle())
    del dataset.file_meta
    dataset.save_as(tmp_path / "bare.dcm", implicit_vr=True)
    assert is_smoothed(speckle(), clean(tmp_path / "bare.dcm").pixel_array)


def test_the_output_is_a_derived_image(clean):
    source = dicom(
        speckle((63, 81)),
        LossyImageCompression="01",
        LossyImageCompressionRatio=8,
        SpecificCharacterSet="ISO_IR 100",
        PatientName="Fantôme^Généré",
    )
    source.private_block(0x0029, "GENERATED", create=True).add_new(1, "LO", "kept")
    result = clean(source, "--strength", 0.8)
    assert result.SOPInstanceUID == result.file_meta.MediaStorageSOPInstanceUID
    assert result.SOPInstanceUID != source.SOPInstanceUID
    assert result.SeriesInstanceUID != source.SeriesInstanceUID
    assert result.SOPInstanceUID.is_valid and result.SeriesInstanceUID.is_valid
    assert result.ImageType == ["DERIVED", "SECONDARY", "ABDOMINAL", "0001"]
    (reference,) = result.SourceImageSequence
    assert reference.ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert reference.ReferencedSOPClassUID == source.SOPClassUID
    assert "neural network" in result.DerivationDescription
    assert "strength 0.8" in result.DerivationDescription
    altered = {"SOPInstanceUID", "SeriesInstanceUID", "ImageType", "PixelData"}
    for element in source:
        kept = result[element.tag]
        assert element.keyword in altered or (kept.value or None) == (element.value or None)


def test_each_source_series_gives_one_new_series_across_runs(clean):
    first, second, other = (
        clean(dicom(speckle(), SeriesInstanceUID=series))
        for series in ("2.25.7", "2.25.7", "2.25.8")
    )
    weaker = clean(dicom(speckle(), SeriesInstanceUID="2.25.7"), "--strength", 0.5)
    assert first.SeriesInstanceUID == second.SeriesInstanceUID
    assert len({result.SeriesInstanceUID for result in (first, other, weaker)}) == 3
    assert first.SOPInstanceUID != second.SOPInstanceUID


def test_a_report_is_refused_as_no_image(tmp_path):
    result = run(examples.get_path("waveform"), "-o", tmp_path)
    assert result.exit_code == 1
    assert "no DICOM image" in result.stderr


def validator_errors(path):
    output = subprocess.run(["dciodvfy", path], capture_output=True, check=False).stderr
    # Each UID's fault follows it from the instance into the reference to that instance.
    return {line.split(b" in (0x")[0] for line in output.splitlines() if line.startswith(b"Error")}


needs_validator = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dciodvfy is absent")


@needs_validator
@pytest.mark.parametrize("name", EXAMPLES)
def test_dciodvfy_finds_no_new_error_in_the_examples(clean, name):
    path = examples.get_path(name)
    assert validator_errors(clean(path, "--strength", 0).filename) <= validator_errors(path)


@needs_validator
def test_dciodvfy_finds_no_error_in_generated_files(clean, tmp_path):
    loop = dicom(speckle((3, 63, 81)), SequenceOfUltrasoundRegions=[region(0, 0, 62, 80)])
    for dataset in (loop, palette_image(8), palette_image(16), dicom(screen().pixels, "RGB")):
        assert validator_errors(clean(dataset).filename) == set()
    del loop.Modality
    assert validator_errors(save(loop, tmp_path / "invalid.dcm"))


@pytest.mark.parametrize(
    ("name", "graphics"),
    [
        ("JPGLosslessP14SV1_1s_1f_8b", [np.s_[:150], np.s_[680:], np.s_[:, :120]]),
        ("OBXXXX1A", [np.s_[:60], np.s_[200:]]),
        ("US1_J2KR", [np.s_[:100], np.s_[345:]]),
        ("color-pl", []),
    ],
)
def test_real_files_change_in_their_tissue_only(clean, shared, name, graphics):
    path = shared / "ultrasound" / "dicom" / f"{name}.dcm"
    before, result = np.atleast_3d(read_scan(path).frame()), clean(path)
    changed = (np.atleast_3d(result.pixel_array) != before).any(axis=-1)
    assert changed.sum() > 4000
    assert not any(changed[area].any() for area in graphics)
    assert not changed[np.ptp(before, axis=-1) > 40].any()
    if shutil.which("dciodvfy"):
        assert validator_errors(result.filename) <= validator_errors(path)
