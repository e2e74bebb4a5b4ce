"""What a derived image keeps of its source."""

import struct
from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from file_cases import RAMP, add_palette, item, stored_as
from pydicom import uid
from pydicom.encaps import encapsulate
from scan_cases import dicom, region, save, speckle

from kpca_nlm.io import read_scan, write_scan


def halved(source, tmp_path):
    scan = read_scan(
        source if not isinstance(source, pydicom.Dataset) else save(source, tmp_path / "in")
    )
    write_scan(tmp_path / "out.dcm", (frame // 2 for frame in scan.frames()), like=scan)
    return scan, pydicom.dcmread(tmp_path / "out.dcm")


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_private_tag_that_does_not_fit_pydicom_s_dictionary_keeps_its_bytes(tmp_path, is_nested):
    dataset = stored_as(RAMP[None], uid.ImplicitVRLittleEndian, "MONOCHROME2", 8)
    dataset.ReferencedImageSequence = [item()]
    holder = dataset.ReferencedImageSequence[0] if is_nested else dataset
    holder.private_block(0x01F1, "ELSCINT1", create=True).add_new(0x26, "OB", b"1.125 ")
    halved(dataset, tmp_path)
    element = struct.pack("<HH2sxxI", 0x01F1, 0x1026, b"UN", 6) + b"1.125 "
    assert element in (tmp_path / "out.dcm").read_bytes()


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
    ],
)
def test_tags_after_the_pixels_are_kept(tmp_path, syntax):
    dataset = stored_as(RAMP[None, :15, :15], syntax, "MONOCHROME2", 8)
    dataset.private_block(0x7FE1, "VENDOR", create=True).add_new(1, "OB", b"abcd")
    _, result = halved(dataset, tmp_path)
    assert result.private_block(0x7FE1, "VENDOR")[1].value == b"abcd"
    assert np.array_equal(result.pixel_array, RAMP[:15, :15] // 2)


def test_a_calibration_of_palette_indices_does_not_outlive_them(tmp_path):
    calibrated = region(0, 0, 15, 15)
    calibrated.update({"PixelComponentOrganization": 2, "TableOfPixelValues": [0, 255]})
    dataset = dicom(RAMP, SequenceOfUltrasoundRegions=[calibrated])
    add_palette(dataset, np.arange(256, dtype=np.uint16)[:, None].repeat(3, axis=1) * 257)
    assert list(halved(dataset, tmp_path)[1].SequenceOfUltrasoundRegions) == [region(0, 0, 15, 15)]


@pytest.mark.parametrize("n_times", [1, 2])
def test_an_enhanced_volume_shows_its_tissue_and_keeps_its_flow(tmp_path, n_times):
    kinds = ("FLOW_VELOCITY", "TISSUE_INTENSITY")
    plan = [(t, z, kind) for z in (1.0, 0.0, 0.5) for t in range(n_times) for kind in kinds]
    frames = speckle((len(plan), 16, 20))
    dataset = dicom(
        frames,
        SharedFunctionalGroupsSequence=[
            item(PixelMeasuresSequence=[item(PixelSpacing=[0.3, 0.3])])
        ],
        PerFrameFunctionalGroupsSequence=[
            item(
                ImageDataTypeSequence=[item(DataType=kind)],
                PlanePositionVolumeSequence=[item(ImagePositionVolume=[0, 0, z])],
                TemporalPositionSequence=[item(TemporalPositionTimeOffset=t / 10)],
            )
            for t, z, kind in plan
        ],
    )
    with pytest.warns(UserWarning, match="frames hold flow"):
        scan, result = halved(dataset, tmp_path)
    assert (scan.n_frames, scan.spacing) == (n_times, (0.5, 0.3, 0.3))
    assert n_times == 1 or scan.frame_time == pytest.approx(0.1)
    last = [plan.index((n_times - 1, z, kinds[1])) for z in (0, 0.5, 1)]
    assert np.array_equal(scan.frame(-1), frames[last])
    assert np.array_equal(result.pixel_array[::2], frames[::2])
    assert np.array_equal(result.pixel_array[1::2], frames[1::2] // 2)


@pytest.mark.parametrize(
    ("picture_flags", "spectrum_flags", "spectrum_shows"),
    [(1, 0, True), (0, 0, True), (0, 1, False), (3, 2, True)],
)
def test_the_region_of_higher_priority_shows(
    tmp_path, picture_flags, spectrum_flags, spectrum_shows
):
    regions = [region(0, 0, 15, 15), region(4, 0, 15, 15, spatial_format=3, data_type=3)]
    regions[0].RegionFlags, regions[1].RegionFlags = picture_flags, spectrum_flags
    scan = read_scan(save(dicom(RAMP, SequenceOfUltrasoundRegions=regions), tmp_path / "in"))
    assert scan.region[:4].all()
    assert (scan.region[4:] != spectrum_shows).all()


def enhanced(frames, groups, **tags):
    shared = [item(PixelMeasuresSequence=[item(PixelSpacing=[1, 1])])]
    return dicom(
        frames,
        SOPClassUID=uid.EnhancedUSVolumeStorage,
        SharedFunctionalGroupsSequence=shared,
        PerFrameFunctionalGroupsSequence=groups,
        **tags,
    )


def test_each_frame_of_an_enhanced_image_refers_to_its_source(tmp_path):
    source = enhanced(speckle((2, 16, 20)), [item(), item()])
    _, result = halved(source, tmp_path)
    for number, group in enumerate(result.PerFrameFunctionalGroupsSequence, start=1):
        (derivation,) = group.DerivationImageSequence
        (image,) = derivation.SourceImageSequence
        assert derivation.DerivationCodeSequence[0].CodeMeaning == "Smoothing"
        assert image.ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert image.ReferencedFrameNumber == number


@pytest.mark.parametrize(
    ("syntax", "encode", "method"),
    [
        (uid.JPEG2000, partial(imagecodecs.jpeg2k_encode, codecformat="j2k"), "ISO_15444_1"),
        (uid.HTJ2K, imagecodecs.htj2k_encode, "ISO_15444_15"),
    ],
)
@pytest.mark.parametrize("reversible", [False, True])
def test_jpeg_2000_that_has_lost_is_flagged(tmp_path, syntax, encode, method, reversible):
    dataset = stored_as(speckle()[None], uid.JPEG2000Lossless, "MONOCHROME2", 8)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([encode(speckle(), reversible=reversible)])
    _, result = halved(dataset, tmp_path)
    seen = result.get("LossyImageCompression"), result.get("LossyImageCompressionMethod")
    assert seen == ((None, None) if reversible else ("01", method))


def test_a_file_s_rescale_is_applied_and_undone(tmp_path):
    frames = speckle((2, 16, 20)) // 2 * 2
    groups = [
        item(PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0)])
        for slope in (1, 0.25)
    ]
    scan = read_scan(save(enhanced(frames, groups), tmp_path / "in"))
    assert np.array_equal(list(scan.frames()), [frames[0], frames[1] / 4])
    write_scan(tmp_path / "out.dcm", (frame / 2 for frame in scan.frames()), like=scan)
    result = pydicom.dcmread(tmp_path / "out.dcm")
    np.testing.assert_array_equal(result.pixel_array, frames // 2, strict=True)
    still = dicom(frames[0], RescaleSlope=2, RescaleIntercept=-1000)
    assert np.array_equal(read_scan(save(still, tmp_path / "in")).frame(), frames[0] * 2.0 - 1000)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_cartesian_volumes_are_a_loop_of_volumes(tmp_path, syntax):
    volumes = speckle((3, 5, 16, 20))
    dataset = dicom(volumes.reshape(15, 16, 20), PhysicalDeltaX=0.05, PhysicalDeltaY=0.06)
    dataset.NumberOfFrames, dataset.file_meta.TransferSyntaxUID = 3, syntax
    block = dataset.private_block(0x3001, "Philips3D", create=True)
    block.add_new(0x01, "UL", 5)
    block.add_new(0x03, "FD", 0.07)
    scan, result = halved(dataset, tmp_path)
    assert (scan.spacing, scan.frame_time, scan.warnings) == ((0.7, 0.6, 0.5), 0.04, ())
    assert np.array_equal(list(scan.frames()), volumes)
    assert (result.NumberOfFrames, result.PixelData) == (3, (volumes // 2).tobytes())


@pytest.mark.parametrize(
    "tags", [{"SliceLocationVector": [0, 0.5, 1]}, {"SpacingBetweenSlices": 0.5}]
)
def test_frames_with_a_spacing_and_no_time_are_a_volume(tmp_path, tags):
    dataset = dicom(speckle((3, 16, 20)), NominalScannedPixelSpacing=[0.2, 0.3], **tags)
    del dataset.FrameTime
    assert read_scan(save(dataset, tmp_path / "in")).spacing == (0.5, 0.2, 0.3)


def test_an_enhanced_loop_is_timed_by_its_clock(tmp_path):
    stamps = ["20200101235959.95", "20200102000000.00", "20200102000000.05"]
    groups = [item(FrameContentSequence=[item(FrameReferenceDateTime=at)]) for at in stamps]
    scan = read_scan(save(enhanced(speckle((3, 16, 20)), groups), tmp_path / "in"))
    assert scan.frame_time == pytest.approx(0.05)
