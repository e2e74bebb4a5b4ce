"""Each axis has its meaning from the file or the user, or the file is refused."""

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scan_cases import is_smoothed, run, screen, speckle
from scipy.io import loadmat, savemat

from kpca_nlm.io import read_mask, read_scan, write_scan
from srcl.io import read_photograph

LOOP = speckle((8, 64, 80))
PARTS = np.random.default_rng(0).normal(size=(2, 64, 80)).astype(np.float32)
DOPPLER = screen().pixels


def saved(folder, suffix, array):
    """Save an array as it is, in a format that then says nothing of its axes."""
    path = folder / f"in.{suffix}"
    if suffix == "h5":
        with h5py.File(path, "w") as file:
            file["a"] = array
    elif suffix == "nrrd":
        sizes = " ".join(map(str, array.shape))
        kind = {"uint8": "uint8", "float32": "float"}[array.dtype.name]
        header = f"NRRD0004\ntype: {kind}\ndimension: {array.ndim}\nsizes: {sizes}\nendian: little"
        path.write_bytes(f"{header}\nencoding: raw\n\n".encode() + array.T.tobytes())
    else:
        writers = {
            "npy": np.save,
            "npz": np.savez,
            "mat": lambda path, array: savemat(path, {"a": array}),
            "tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
        }
        writers[suffix](path, array)
    return path


@pytest.mark.parametrize(
    ("suffix", "axes"),
    [
        *((suffix, "YXT") for suffix in ("npy", "npz", "h5", "tif")),
        ("npy", "YTX"),
        ("mat", "TYX"),
        ("nrrd", "TXY"),
    ],
)
def test_frames_in_an_unusual_place_are_refused_until_named(tmp_path, suffix, axes):
    path = saved(tmp_path, suffix, LOOP.transpose(["TYX".index(axis) for axis in axes]))
    with pytest.raises(ValueError, match=f"strips.* --axes \\(axes=\\), such as {axes}"):
        read_scan(path)
    assert np.array_equal(list(read_scan(path, axes=axes).frames()), LOOP)


def test_the_command_keeps_the_order_of_the_axes_in_all_its_outputs(tmp_path):
    source = saved(tmp_path, "npy", np.moveaxis(LOOP, 0, -1))
    mask = np.zeros((64, 80, 8), bool)
    mask[..., 2] = True
    np.save(tmp_path / "mask.npy", mask)
    options = "--mask", tmp_path / "mask.npy", "--save-mask", tmp_path / "used.npy"
    assert run(source, "-o", tmp_path / "out.npy", "--axes", "yxt", *options).exit_code == 0
    result = np.load(tmp_path / "out.npy")
    assert is_smoothed(LOOP[2], result[..., 2])
    assert np.array_equal(result[..., 3], LOOP[3])
    assert np.array_equal(np.load(tmp_path / "used.npy") > 0, mask)


@pytest.mark.parametrize("suffix", ["npy", "h5", "mat", "tif", "nrrd"])
@pytest.mark.parametrize("axes", ["YXQ", "QYX"])
def test_a_real_axis_of_i_and_q_is_refused_until_named(tmp_path, suffix, axes):
    path = saved(tmp_path, suffix, PARTS.transpose(["QYX".index(axis) for axis in axes]))
    with pytest.raises(ValueError, match=r"such as \w*Q"):
        read_scan(path)
    scan = read_scan(path, axes=axes)
    assert scan.is_envelope
    assert scan.frame() == pytest.approx(np.hypot(*PARTS))


def test_i_and_q_that_the_file_marks_are_an_envelope(tmp_path):
    pairs = np.moveaxis(PARTS, 0, -1)
    np.save(tmp_path / "fields.npy", np.rec.fromarrays(PARTS, names="I,Q"))
    np.savez(tmp_path / "two.npz", I=PARTS[0], Q=PARTS[1], fs=2e7)
    savemat(tmp_path / "struct.mat", {"iq": {"re": PARTS[0], "im": PARTS[1]}})
    with h5py.File(tmp_path / "group.h5", "w") as file:
        file["data/real"], file["data/imag"] = PARTS
    tifffile.imwrite(tmp_path / "a.tif", pairs, photometric="minisblack", planarconfig="contig")
    for suffix in ("nii", "mha", "nrrd"):
        sitk.WriteImage(sitk.GetImageFromArray(pairs, isVector=True), tmp_path / f"a.{suffix}")
    for path in sorted(tmp_path.iterdir()):
        scan = read_scan(path)
        write_scan(output := tmp_path / f"out-{path.name}", scan.frames(), like=scan)
        assert scan.is_envelope, path.name
        assert read_scan(output).frame() == pytest.approx(np.hypot(*PARTS)), path.name


@pytest.mark.parametrize(
    ("suffix", "axes", "dtype"), [("npy", "CYX", "u1"), ("tif", "CYX", "u1"), ("mat", "YXC", "f8")]
)
def test_colour_that_could_be_three_frames_is_refused_until_named(tmp_path, suffix, axes, dtype):
    array = DOPPLER.transpose(["YXC".index(axis) for axis in axes]).astype(dtype)
    with pytest.raises(ValueError, match=f"may be colour.* such as {axes}"):
        read_scan(path := saved(tmp_path, suffix, array))
    scan = read_scan(path, axes=axes)
    assert np.array_equal(scan.frame(), DOPPLER)
    write_scan(output := path.with_stem("out"), scan.frames(), like=scan)
    load = {"npy": np.load, "tif": tifffile.imread, "mat": lambda path: loadmat(path)["a"]}[suffix]
    assert np.array_equal(load(output), array)


def test_loops_of_two_or_three_frames_or_of_many_are_not_in_doubt(tmp_path):
    centred = LOOP[:2] - LOOP.mean()
    moving = [screen(frame, colour=False).pixels for frame in range(3)]
    for frames in (centred, LOOP[:2] - 255.0, moving, [LOOP[0]] * 3, np.zeros((200, 40, 30))):
        assert read_scan(saved(tmp_path, "npy", frames)).n_frames == len(frames)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True, "photometric": "minisblack"}])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_composite_s_channels_are_colour(tmp_path, options, dtype):
    channels = np.moveaxis(DOPPLER, -1, 0).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", channels, metadata={"axes": "CYX"}, **options)
    assert np.array_equal(read_photograph(tmp_path / "a.tif"), DOPPLER)
    loop = np.array([channels, channels // 2])
    tifffile.imwrite(tmp_path / "b.tif", loop, metadata={"axes": "TCYX"}, **options)
    scan = read_scan(tmp_path / "b.tif")
    assert np.array_equal(list(scan.frames()), [DOPPLER, DOPPLER // 2])
    write_scan(tmp_path / "out.tif", scan.frames(), like=scan)
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        assert result.series[0].axes == "TCYX"
        assert np.array_equal(result.asarray(), loop)


@pytest.mark.parametrize("n_channels", [2, 4])
def test_other_channels_are_not_taken_for_time(tmp_path, n_channels):
    entries = {"axes": "CYX", "mode": "composite"}
    tifffile.imwrite(tmp_path / "a.tif", LOOP[:n_channels], imagej=True, metadata=entries)
    with pytest.raises(ValueError, match="neither space, time nor red"):
        read_scan(tmp_path / "a.tif")
    assert read_scan(tmp_path / "a.tif", axes="TYX").n_frames == n_channels


def test_a_renamed_axis_keeps_its_step_and_direction(tmp_path):
    affine = np.array([[0, -0.2, 0, 5], [0.3, 0, 0, -7], [0, 0, 0.5, 1], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(LOOP.T, affine), tmp_path / "in.nii")
    scan = read_scan(tmp_path / "in.nii", axes="ZXY")
    assert (scan.frame_shape, scan.spacing) == ((80, 8, 64), (0.3, 0.5, 0.2))
    write_scan(tmp_path / "out.nii", scan.frames(), like=scan)
    before, after = (nibabel.load(tmp_path / name) for name in ("in.nii", "out.nii"))
    before, after = map(nibabel.as_closest_canonical, (before, after))
    assert np.array_equal(after.dataobj, before.dataobj)
    assert after.affine == pytest.approx(before.affine, abs=1e-5)


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        *((axes, "must name Y, X") for axes in ("TZX", "YXX", "YXA", "", 3)),
        *((axes, "do not fit") for axes in ("YX", "TZYX", "QYX", "CYX")),
    ],
)
def test_axes_that_cannot_be_right_are_refused(tmp_path, axes, cause):
    with pytest.raises(ValueError, match=cause):
        read_scan(saved(tmp_path, "npy", LOOP), axes=axes)


def test_one_plane_of_a_mask_needs_no_axes(tmp_path):
    mask = LOOP[0] > 110
    assert np.array_equal(read_mask(saved(tmp_path, "npy", mask), axes="YXT"), mask)
    assert np.array_equal(read_mask(saved(tmp_path, "npy", mask.T), axes="XYQ"), mask)
