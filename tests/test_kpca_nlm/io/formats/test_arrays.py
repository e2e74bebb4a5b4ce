"""NPZ, MAT and HDF5."""

import struct
import sys
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from kpca_nlm.io import read_scan, write_scan

RNG = np.random.default_rng(0)
LOOP = RNG.integers(1, 256, size=(5, 8, 10), dtype=np.uint8)
IQ = (RNG.integers(-99, 99, (5, 8, 10)) + 1j * RNG.integers(-99, 99, (5, 8, 10))).astype("c8")


def save_v73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            stored = np.atleast_2d(array).T
            if stored.dtype.kind == "c":
                stored = np.rec.fromarrays([stored.real, stored.imag], names="real,imag")
            file[name] = stored
            file[name].attrs["MATLAB_class"] = np.bytes_("single")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_arrays(folder, kind, **arrays):
    """Save arrays whose frames come first, each in the order of axes that its format has."""
    path = folder / f"in.{kind.removesuffix('73')}"
    if kind == "npz":
        np.savez_compressed(path, **arrays)
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        last = {k: np.moveaxis(a, 0, -1) if np.ndim(a) == 3 else a for k, a in arrays.items()}
        (savemat if kind == "mat" else save_v73)(path, last)
    return path


each_kind = pytest.mark.parametrize("kind", ["npz", "h5", "mat", "mat73"])


@each_kind
@pytest.mark.parametrize("array", [LOOP, LOOP[0], IQ, IQ[0]], ids=["loop", "still", "iq", "one iq"])
def test_the_only_image_is_found_and_written_back_under_its_name(tmp_path, kind, array):
    path = save_arrays(tmp_path, kind, echo=array, fs=2e7, depth=np.arange(8.0))
    scan, expected = read_scan(path), np.abs(array)
    assert scan.is_envelope == (array.dtype.kind == "c")
    np.testing.assert_array_equal(np.squeeze(list(scan.frames())), expected, strict=True)
    write_scan(output := path.with_stem("out"), scan.frames(), like=scan)
    if kind == "h5":
        with h5py.File(output) as file:
            result = file["echo"][()]
    else:
        result = (np.load if kind == "npz" else loadmat)(output)["echo"]
    is_matlab_loop = kind.startswith("mat") and array.ndim == 3
    assert np.array_equal(np.moveaxis(result, -1, 0) if is_matlab_loop else result, expected)


@each_kind
def test_one_of_several_images_must_be_named(tmp_path, kind):
    path = save_arrays(tmp_path, kind, bmode=LOOP, iq=IQ)
    assert np.array_equal(read_scan(path, variable="bmode").frame(3), LOOP[3])
    with pytest.raises(ValueError, match=r"name the variable: 'bmode' \(.*\), 'iq'"):
        read_scan(path)
    with pytest.raises(ValueError, match=r"named 'rf'\. It has 'bmode'"):
        read_scan(path, variable="rf")


def test_a_field_of_a_struct_or_group_is_read(tmp_path):
    savemat(tmp_path / "a.mat", {"scan": {"image": LOOP[0], "probe": "L12"}, "fs": 1.0})
    save_v73(tmp_path / "b.mat", {"scan/image": LOOP[0]})
    for name in ("a.mat", "b.mat"):
        for variable in (None, "scan.image", "scan/image"):
            assert np.array_equal(read_scan(tmp_path / name, variable=variable).frame(), LOOP[0])


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((8, 10, 3), "u1", (1, (8, 10), True)),
        ((8, 10, 3), "f8", (3, (8, 10), False)),
        ((8, 10, 1, 5), "u1", (5, (8, 10), False)),
        ((8, 10, 3, 5), "u1", (5, (8, 10), True)),
        ((8, 10, 6, 2), "f4", (2, (6, 8, 10), False)),
    ],
)
def test_matlab_s_axes_are_rows_columns_channels_slices_and_frames(tmp_path, shape, dtype, layout):
    array = RNG.integers(256, size=shape).astype(dtype)
    savemat(tmp_path / "in.mat", {"a": array})
    scan = read_scan(tmp_path / "in.mat")
    assert (scan.n_frames, scan.frame_shape, scan.colour) == layout
    write_scan(tmp_path / "out.mat", scan.frames(), like=scan)
    np.testing.assert_array_equal(loadmat(tmp_path / "out.mat")["a"], array, strict=True)


def test_a_cell_is_read_by_its_number(tmp_path):
    cells = np.empty((1, 2), object)
    cells[0, 0], cells[0, 1] = IQ[:2]
    savemat(tmp_path / "a.mat", {"IQData": cells})
    assert np.array_equal(read_scan(tmp_path / "a.mat", variable="IQData{2}").frame(), abs(IQ[1]))


def test_three_grey_frames_do_not_turn_into_colour(tmp_path):
    write_scan(
        tmp_path / "a.mat", LOOP[:3], like=read_scan(save_arrays(tmp_path, "h5", a=LOOP[:3]))
    )
    assert np.array_equal(list(read_scan(tmp_path / "a.mat").frames()), LOOP[:3])


def test_a_large_array_is_refused_from_its_header(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (9000, 9000), "u1", chunks=(64, 64))
    with pytest.raises(ValueError, match="67,108,864"):
        read_scan(tmp_path / "a.h5")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("a.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (9000, 900, 900)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="limit for NPZ"):
        read_scan(tmp_path / "a.npz")
    savemat(path := tmp_path / "a.mat", {"a": np.zeros((7, 9))})
    sizes = np.array([[7, 9], [9000, 9000]], np.int32)
    path.write_bytes(path.read_bytes().replace(sizes[0].tobytes(), sizes[1].tobytes()))
    with pytest.raises(ValueError, match="67,108,864"):
        read_scan(path)


def test_hdf5_may_not_lead_to_other_files(tmp_path):
    other = save_arrays(tmp_path, "h5", a=LOOP)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink(str(other), "a")
        file.create_dataset("outside", (8, 8), "u1", external=[(str(other), 0, 64)])
    for variable, cause in [("linked", "no array"), ("outside", "other files")]:
        with pytest.raises(ValueError, match=cause):
            read_scan(tmp_path / "a.h5", variable=variable)


@pytest.mark.parametrize("kind", ["h5", "mat73"])
def test_the_missing_extra_is_named(tmp_path, monkeypatch, kind):
    path = save_arrays(tmp_path, kind, a=LOOP)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        read_scan(path)


def test_a_dynamic_range_makes_a_picture_of_an_envelope(tmp_path):
    np.save(tmp_path / "in.npy", np.array([[3e4j, -3e3, 300, 3, 0]]))
    scan = read_scan(tmp_path / "in.npy")
    with pytest.raises(ValueError, match="dynamic range"):
        write_scan(tmp_path / "out.png", scan.frames(), like=scan)
    write_scan(tmp_path / "out.png", scan.frames(), like=scan, dynamic_range=60)
    assert np.array(Image.open(tmp_path / "out.png")).tolist() == [[255, 170, 85, 0, 0]]
    np.save(tmp_path / "in.npy", [[-20.0, 0.0]])
    with pytest.raises(ValueError, match="never negative"):
        write_scan(tmp_path / "a.png", [], like=read_scan(tmp_path / "in.npy"), dynamic_range=60)


def test_an_array_in_a_struct_has_its_class_as_at_the_top_level(tmp_path):
    """MATLAB stores doubles that are whole numbers as bytes, which three pages make like RGB."""
    pages, path = np.moveaxis(LOOP[:3], 0, -1), tmp_path / "a.mat"
    as_uint8, as_double = (struct.pack("<III", 6, 8, code) for code in (9, 6))
    for content in ({"a": pages}, {"s": {"a": pages}}):
        savemat(path, content)
        path.write_bytes(path.read_bytes().replace(as_uint8, as_double))
        np.testing.assert_array_equal(list(read_scan(path).frames()), 1.0 * LOOP[:3], strict=True)


def test_a_struct_of_an_array_of_them_is_read_by_its_number(tmp_path):
    movie = np.array([(frame,) for frame in LOOP], [("cdata", object)])
    savemat(tmp_path / "a.mat", {"movie": movie})
    assert np.array_equal(read_scan(tmp_path / "a.mat", variable="movie(2).cdata").frame(), LOOP[1])
