"""MetaImage and NRRD, as SimpleITK reads them."""

import sys
from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk
from scan_cases import dicom, save
from scipy.spatial.transform import Rotation

from kpca_nlm.io import read_scan, write_scan
from kpca_nlm.io._formats import data_files
from kpca_nlm.io._write import output_files

SUFFIXES = ["mha", "mhd", "nrrd", "nhdr"]
VOXELS = np.random.default_rng(0).integers(256, size=(4, 6, 8), dtype=np.uint8)
TRACKING = {
    f"Seq_Frame{index:04}_{name}": value
    for index in range(4)
    for name, value in [
        ("ProbeToTrackerTransform", f"1 0 0 {index}.25 0 1 0 -8.4e-005 0 0 1 0 0 0 0 1"),
        ("Timestamp", f"{345 + index / 20}"),
    ]
}


def placed(voxels, **fields):
    image = sitk.GetImageFromArray(voxels)
    image.SetOrigin((-74.5, 165.25, 29))
    image.SetSpacing((0.3, 0.2, 0.5))
    image.SetDirection(Rotation.from_rotvec([0.3, -0.5, 0.9]).as_matrix().ravel())
    for key, value in fields.items():
        image.SetMetaData(key, value)
    return image


def copied(source, output, **options):
    scan = read_scan(source, **options)
    write_scan(output, scan.frames(), like=scan, overwrite=True)
    return sitk.ReadImage(output)


def assert_same(result, image, tolerance=1e-12):
    assert result.GetPixelID() == image.GetPixelID()
    assert np.array_equal(sitk.GetArrayFromImage(result), sitk.GetArrayFromImage(image))
    for name in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(result, name)() == pytest.approx(getattr(image, name)(), abs=tolerance), name


def plus_nrrd(path, frames):
    """Write a sequence as PLUS does, with its frames as a last axis that has no direction."""
    colour = ("3 ", "vector ", "none ") if frames.ndim == 4 else ("",) * 3
    header = (
        f"NRRD0004\ndimension: {frames.ndim}\nencoding: raw\ntype: uint8\nsizes: {colour[0]}8 6 4\n"
        f"kinds: {colour[1]}domain domain    list\nspace dimension: 2\nspace origin: (1,2)\n"
        f"space directions: {colour[2]}(0.3,0) (0,0.2) none\nultrasound image orientation:=MFA\n"
    )
    header += "".join(f"{key}:={value}\n" for key, value in TRACKING.items())
    path.write_bytes(f"{header}\n".encode() + frames.tobytes())
    return path


@pytest.mark.parametrize(("first", "second"), list(product([*SUFFIXES, "nii"], repeat=2)))
def test_a_volume_keeps_its_geometry_from_format_to_format(tmp_path, first, second):
    image = placed(VOXELS.astype(np.int16))
    sitk.WriteImage(image, source := tmp_path / f"in.{first}", useCompression=first != "nhdr")
    scan = read_scan(source)
    assert (scan.frame_shape, scan.spacing) == (VOXELS.shape, (0.5, 0.2, 0.3))
    tolerance = 1e-5 if "nii" in (first, second) else 1e-12
    assert_same(copied(source, tmp_path / f"out.{second}"), image, tolerance)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_tracked_sequence_is_a_loop_that_keeps_its_fields(tmp_path, suffix):
    image = placed(VOXELS, Kinds="domain domain list", **TRACKING)
    sitk.WriteImage(image, tmp_path / "in.mha")
    result = copied(tmp_path / "in.mha", output := tmp_path / f"out.{suffix}")
    assert_same(result, image)
    assert {key: result.GetMetaData(key) for key in TRACKING} == TRACKING
    for scan in map(read_scan, (tmp_path / "in.mha", output)):
        assert (scan.n_frames, scan.frame_time) == (4, pytest.approx(0.05))


@pytest.mark.parametrize("frames", [VOXELS, np.stack([VOXELS, ~VOXELS, VOXELS // 2], -1)])
def test_plus_s_nrrd_keeps_its_frames_one_after_another(tmp_path, frames):
    source = plus_nrrd(tmp_path / "in.nrrd", frames)
    assert np.array_equal(list(read_scan(source).frames()), frames)
    assert_same(copied(source, tmp_path / "out.nhdr"), sitk.ReadImage(source))
    assert (tmp_path / "out.raw").read_bytes() == frames.tobytes()
    result = copied(source, tmp_path / "out.mha")
    assert np.array_equal(sitk.GetArrayFromImage(result), frames)
    assert result.GetMetaData("UltrasoundImageOrientation") == "MFA"


def test_plus_s_reconstruction_is_a_volume_though_it_says_list(tmp_path):
    image = placed(VOXELS, Kinds="domain domain list", Seq_Frame0000_ImageStatus="OK")
    sitk.WriteImage(image, tmp_path / "in.mha")
    copied(tmp_path / "in.mha", tmp_path / "out.nrrd")
    for name in ("in.mha", "out.nrrd"):
        assert read_scan(tmp_path / name).frame_shape == VOXELS.shape


@pytest.mark.parametrize("suffix", ["mha", "nrrd"])
def test_arrays_of_every_layout_and_type_come_back(tmp_path, suffix):
    shapes = [(6, 8), (6, 8, 3), (2, 6, 8), (2, 6, 8, 4), (2, 5, 6, 8), (2, 5, 6, 8, 3)]
    for shape, dtype in zip(
        shapes * 2, ["u1", "u2", "i1", "u4", "f4", "f8", "i8", "u8"], strict=False
    ):
        np.save(tmp_path / "in.npy", np.resize(VOXELS, shape).astype(dtype))
        copied(tmp_path / "in.npy", tmp_path / f"a.{suffix}")
        copied(tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}")
        before, after = (list(read_scan(tmp_path / n).frames()) for n in ("in.npy", f"b.{suffix}"))
        np.testing.assert_array_equal(after, before, strict=True, err_msg=str(shape))


@pytest.mark.parametrize("suffix", ["mha", "nrrd"])
def test_a_dicom_loop_becomes_a_timed_sequence(tmp_path, suffix):
    copied(save(dicom(VOXELS), tmp_path / "in.dcm"), tmp_path / f"out.{suffix}")
    scan = read_scan(tmp_path / f"out.{suffix}")
    assert (scan.n_frames, scan.frame_time, scan.spacing) == (4, pytest.approx(0.04), None)


@pytest.mark.parametrize("suffix", ["mha", "nrrd"])
def test_complex_samples_give_their_magnitude(tmp_path, suffix):
    sitk.WriteImage(placed(VOXELS * np.complex64(0.6 - 0.8j)), path := tmp_path / f"in.{suffix}")
    assert read_scan(path).is_envelope
    assert read_scan(path).frame() == pytest.approx(VOXELS)


def test_a_map_keeps_the_scan_s_geometry(tmp_path):
    sitk.WriteImage(placed(VOXELS * np.float32(1)), tmp_path / "in.nrrd")
    write_scan(tmp_path / "a.mha", [VOXELS > 99], like=read_scan(tmp_path / "in.nrrd"), dtype="u1")
    assert_same(sitk.ReadImage(tmp_path / "a.mha"), placed((VOXELS > 99).astype(np.uint8)))


@pytest.mark.parametrize("suffix", ["mhd", "nhdr"])
def test_a_detached_header_may_name_only_data_beside_it(tmp_path, suffix, symlinks):
    (folder := tmp_path / "scans").mkdir()
    sitk.WriteImage(placed(VOXELS), path := folder / f"in.{suffix}")
    assert data_files(path) == (folder / "in.raw",)
    text, outside = path.read_text(), (folder / "in.raw").rename(tmp_path / "in.raw")
    (folder / "link.raw").symlink_to(outside)
    causes = {"in.raw": "is not beside", "LIST": "several files", "a%d.raw 1 4 1": "several files"}
    causes |= dict.fromkeys(["../in.raw", str(outside), "link.raw"], "only data beside it")
    for name, cause in causes.items():
        path.write_text(text.replace("in.raw", name))
        with pytest.raises(ValueError, match=cause):
            read_scan(path)
        assert data_files(path) == ()


@pytest.mark.parametrize(
    ("suffix", "lines"),
    [
        ("mhd", "Offset = 0\nElementDataFile = near.raw\nElementDataFile = ../far.raw\n"),
        ("mha", "ElementDataFiles = LOCAL\nElementDataFile = ../far.raw\n"),
        ("nrrd", "# A note\rdata file: ../far.raw\n\n"),
        ("nrrd", "#" * 2**16 + "\ndata file: ../far.raw\n\n"),
    ],
    ids=["short-offset", "longer-key", "lone-return", "long-line"],
)
def test_an_odd_header_does_not_lead_itk_to_data_elsewhere(tmp_path, suffix, lines):
    (folder := tmp_path / "scans").mkdir()
    for path in (tmp_path / "far.raw", folder / "near.raw"):
        path.write_bytes(bytes(16))
    start = "NDims = 2\nDimSize = 4 4\nElementType = MET_UCHAR\n"
    if suffix == "nrrd":
        start = "NRRD0004\ntype: uint8\ndimension: 2\nsizes: 4 4\nencoding: raw\n"
    (path := folder / f"in.{suffix}").write_bytes((start + lines).encode() + bytes(16))
    with pytest.raises(ValueError, match=r"only data beside it|more than once"):
        read_scan(path)


def test_a_data_file_is_guarded_as_its_header_is(tmp_path):
    sitk.WriteImage(placed(VOXELS), tmp_path / "in.mhd")
    scan = read_scan(tmp_path / "in.mhd")
    with pytest.raises(ValueError, match=r"in\.raw is an input"):
        write_scan(tmp_path / "in.nhdr", scan.frames(), like=scan, overwrite=True)
    output_files(tmp_path / "out.mhd", like=scan)[1].write_text("kept")
    with pytest.raises(FileExistsError, match=r"out\.raw"):
        write_scan(tmp_path / "out.mhd", scan.frames(), like=scan)


@pytest.mark.parametrize("suffix", ["mha", "nrrd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_or_large_file_is_refused_in_one_line(tmp_path, capfd, suffix, compressed):
    sitk.WriteImage(placed(VOXELS), path := tmp_path / f"in.{suffix}", compressed)
    content = path.read_bytes()
    for changed, cause in [
        (content[:-60], "cut short"),
        (content[:60], "cut short"),
        (content.replace(b"8 6 4", b"9000 9000 2"), "67,108,864"),
        (content.replace(b"8 6 4", b"600 600 600"), "134,217,728"),
        (content.replace(b"8 6 4", b"0 0 4"), "tracking alone"),
    ]:
        path.write_bytes(changed)
        with pytest.raises(ValueError, match=cause):
            read_scan(path).frame()
    assert capfd.readouterr() == ("", "")


def test_radio_frequency_lines_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    sitk.WriteImage(placed(VOXELS, UltrasoundImageType="RF_IQ_LINE"), tmp_path / "in.mha")
    with pytest.raises(ValueError, match="radio-frequency lines"):
        read_scan(tmp_path / "in.mha")
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(ImportError, match="pip install SimpleITK"):
        read_scan(tmp_path / "in.mha")
