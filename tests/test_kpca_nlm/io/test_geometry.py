"""Random geometry and timing go through every pair of formats.

Other libraries write each source and read each output, so no fault can cancel itself.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import product

import av
import h5py
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from file_cases import item
from PIL import Image, ImageSequence
from scan_cases import dicom, save
from scipy.io import loadmat, savemat
from scipy.spatial.transform import Rotation

from kpca_nlm.io import read_scan, write_scan

TO_RAS = np.array([-1, -1, 1])
KINDS = {"picture": (1, 1), "volume": (1, 5), "loop": (6, 1), "volumes": (6, 5)}


@dataclass
class Facts:
    """What a file says, in millimetres, seconds and ITK's space. None is what it cannot say."""

    pixels: np.ndarray  # Frames, slices, rows and columns, of which those of length 1 may be gone.
    steps: np.ndarray = None  # To the next column, row and slice.
    aspect: float = None
    origin: np.ndarray = None
    directions: np.ndarray = None  # A row for each step.
    frame_time: float = None


def random_facts(rng, kind):
    steps = rng.integers(10, 40, 3) / 50
    directions = Rotation.random(random_state=rng).as_matrix()
    return Facts(
        pixels=rng.integers(256, size=(*KINDS[kind], *rng.integers(7, 12, 2)), dtype=np.uint8),
        steps=steps,
        aspect=steps[0] / steps[1],
        origin=rng.uniform(-99, 99, 3).round(3),
        directions=directions,
        frame_time=rng.integers(2, 30) / 100,
    )


def pick(rng, options):
    return list(options.items())[rng.integers(len(options))]


def letters_of(facts):
    return "".join(a for a, size in zip("TZYX", facts.pixels.shape, strict=True) if size > 1)


# Each source writes what it can, and returns its path and the names of the facts that it holds.
SIZED, PLACED, TIMED = {"steps", "aspect"}, {"origin", "directions"}, {"frame_time"}


def by_simpleitk(suffix):
    def write(folder, facts, rng):
        facts.directions[2] *= rng.choice([-1, 1])
        is_loop = len(facts.pixels) > 1
        n = 3 + is_loop
        directions = np.eye(4)
        directions[:3, :3] = facts.directions.T
        image = sitk.GetImageFromArray(facts.pixels if is_loop else facts.pixels[0], isVector=False)
        image.SetSpacing([*facts.steps, facts.frame_time][:n])
        image.SetOrigin([*facts.origin, 0][:n])
        image.SetDirection(directions[:n, :n].ravel())
        sitk.WriteImage(image, folder / f"in.{suffix}")
        return folder / f"in.{suffix}", SIZED | PLACED | TIMED

    return write


def by_nibabel(folder, facts, rng):
    unit, millimetres = pick(rng, {"mm": 1, "micron": 1e-3, "meter": 1e3})
    time_unit, seconds = pick(rng, {"sec": 1, "msec": 1e-3, "usec": 1e-6})
    facts.directions[2] *= rng.choice([-1, 1])
    affine = np.eye(4)
    affine[:3] = np.c_[facts.directions.T * facts.steps, facts.origin] * TO_RAS[:, None]
    affine[:3] /= millimetres
    image = nibabel.Nifti1Image(facts.pixels.T, affine)
    image.header.set_zooms([*facts.steps / millimetres, facts.frame_time / seconds])
    image.header.set_xyzt_units(unit, time_unit)
    image.to_filename(folder / "in.nii.gz")
    return folder / "in.nii.gz", SIZED | PLACED | TIMED


def nrrd_by_hand(is_listed):
    """Put time anywhere among the axes, in any anatomical space and units."""

    def write(folder, facts, rng):
        space, signs = pick(rng, {"LPS": (1, 1, 1), "RAS": (-1, -1, 1), "LAS": (1, -1, 1)})
        unit, millimetres = pick(rng, {"mm": 1, "um": 1e-3, "microns": 1e-3, "cm": 10, "m": 1e3})
        time_unit, seconds = pick(rng, {"s": 1, "ms": 1e-3})
        at, step = rng.integers(4), facts.frame_time / seconds
        rows = np.vstack([facts.directions * facts.steps[:, None], facts.origin])
        rows = rows * signs / millimetres
        *vectors, origin = (f"({','.join(map(str, row))}{',0' * (not is_listed)})" for row in rows)
        pixels = np.moveaxis(facts.pixels.T, 3, at)

        def spread(spatial, timed):
            return " ".join([*spatial[:at], timed, *spatial[at:]])

        lines = [
            "NRRD0005\ntype: uint8\ndimension: 4\nencoding: raw",
            f"sizes: {' '.join(map(str, pixels.shape))}",
            f"space: {space}{'T' * (not is_listed)}\nspace origin: {origin}",
            f"kinds: {spread(['space'] * 3, 'list' if is_listed else 'time')}",
            f"space directions: {spread(vectors, 'none' if is_listed else f'(0,0,0,{step})')}",
            "space units:" + f' "{unit}"' * 3 + f' "{time_unit}"' * (not is_listed),
        ]
        if is_listed:
            values = " ".join(str(step * index) for index in range(len(facts.pixels)))
            lines += ["units: " + spread(['""'] * 3, f'"{time_unit}"')]
            lines += [f"axis {at} index type:=numeric\naxis {at} index values:={values}"]
        (folder / "in.nrrd").write_bytes("\n".join([*lines, "\n"]).encode() + pixels.T.tobytes())
        return folder / "in.nrrd", SIZED | PLACED | TIMED

    return write


def imagej(folder, facts, rng):
    unit, millimetres = pick(rng, {"mm": 1, "micron": 1e-3, "cm": 10, "inch": 25.4})
    x, y, z = facts.steps / millimetres
    entries = {"axes": "TZYX", "unit": unit, "finterval": facts.frame_time * 1000, "tunit": "ms"}
    entries |= {"spacing": z} if "Z" in letters_of(facts) else {}
    path = folder / "in.tif"
    tifffile.imwrite(path, facts.pixels, imagej=True, resolution=(1 / x, 1 / y), metadata=entries)
    return path, SIZED | TIMED


def ome(folder, facts, rng):
    unit, millimetres = pick(rng, {"mm": 1, "µm": 1e-3, "nm": 1e-6})
    axes, pixels = pick(rng, {"TZYX": facts.pixels, "ZTYX": facts.pixels.swapaxes(0, 1)})
    entries = {"axes": axes, "TimeIncrement": facts.frame_time}
    for axis, step in zip("XYZ", facts.steps / millimetres, strict=True):
        entries |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": unit}
    tifffile.imwrite(folder / "in.ome.tif", pixels, metadata=entries, photometric="minisblack")
    return folder / "in.ome.tif", SIZED | TIMED


def position(facts, z):
    return (facts.origin + z * facts.steps[2] * facts.directions[2]).round(7).tolist()


def dicom_files(folder, facts, rng):
    """Write a still, a loop, or a series in no order."""
    (folder := folder / "in").mkdir()
    for name, z in enumerate(rng.permutation(facts.pixels.shape[1])):
        dataset = dicom(
            facts.pixels[:, z].squeeze(),
            PixelSpacing=facts.steps[1::-1].tolist(),
            ImagePositionPatient=position(facts, z),
            ImageOrientationPatient=facts.directions[:2].round(9).ravel().tolist(),
            FrameTime=round(1000 * facts.frame_time),
        )
        path = save(dataset, folder / str(name))
    return folder if name else path, SIZED | PLACED | TIMED


def enhanced_dicom(folder, facts, rng):
    plan = rng.permutation(list(np.ndindex(facts.pixels.shape[:2]))).tolist()
    orientation = facts.directions[:2].round(9).ravel().tolist()
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=facts.steps[1::-1].tolist())],
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
    )
    own = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=position(facts, z))],
            TemporalPositionSequence=[item(TemporalPositionTimeOffset=t * facts.frame_time)],
        )
        for t, z in plan
    ]
    dataset = dicom(
        np.array([facts.pixels[t, z] for t, z in plan]).squeeze(),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=own,
    )
    return save(dataset, folder / "in.dcm"), SIZED | PLACED | TIMED


def video(folder, facts, rng):
    with av.open(folder / "in.mkv", "w") as container:
        rate = 1 / Fraction(facts.frame_time).limit_denominator(100)
        stream = container.add_stream("ffv1", rate=rate)
        encoder = stream.codec_context
        encoder.height, encoder.width = facts.pixels.shape[2:]
        encoder.pix_fmt = "gray"
        for plane in facts.pixels[:, 0]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(plane, format="gray")))
        container.mux(stream.encode())
    return folder / "in.mkv", TIMED


def gif(folder, facts, rng):
    first, *rest = map(Image.fromarray, facts.pixels[:, 0])
    length = round(1000 * facts.frame_time)
    first.save(folder / "in.gif", save_all=True, append_images=rest, duration=length)
    return folder / "in.gif", TIMED


def picture(suffix):
    def write(folder, facts, rng):
        image = sitk.GetImageFromArray(facts.pixels[0, 0])
        image.SetSpacing(facts.steps[:2])
        sitk.WriteImage(image, folder / f"in.{suffix}")
        return folder / f"in.{suffix}", SIZED

    return write


def labelled_hdf5(folder, facts, rng):
    order = rng.permutation(4)
    with h5py.File(folder / "in.h5", "w") as file:
        file["scan"] = facts.pixels.transpose(order)
        for dimension, axis in zip(file["scan"].dims, order, strict=True):
            dimension.label = ("time", "z", "rows", "columns")[axis]
    return folder / "in.h5", set()


def matlab(folder, facts, rng):
    savemat(folder / "in.mat", {"scan": facts.pixels.transpose(2, 3, 1, 0)})
    return folder / "in.mat", set()


ANY, FLAT = tuple(KINDS), ("picture", "loop")
SOURCES = {
    **{suffix: (by_simpleitk(suffix), ANY) for suffix in ("mha", "mhd", "nrrd", "nii")},
    "nibabel": (by_nibabel, ANY),
    "nrrd with time": (nrrd_by_hand(is_listed=False), ("loop", "volumes")),
    "slicer sequence": (nrrd_by_hand(is_listed=True), ("loop", "volumes")),
    "imagej": (imagej, ANY),
    "ome": (ome, ANY),
    "dicom": (dicom_files, ANY[:3]),
    "enhanced dicom": (enhanced_dicom, ANY),
    "video": (video, ("loop",)),
    "gif": (gif, ("loop",)),
    "png": (picture("png"), ("picture",)),
    "tiff": (picture("tif"), ("picture",)),
    "hdf5": (labelled_hdf5, ANY),
    "matlab": (matlab, ANY),
}


def itk_says(path):
    image = sitk.ReadImage(path)
    pixels, n = sitk.GetArrayFromImage(image), image.GetDimension()
    facts = Facts(pixels, np.array(image.GetSpacing()[:3]), np.divide(*image.GetSpacing()[:2]))
    notes = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    if n > 2:
        facts.origin = np.array(image.GetOrigin()[:3])
        facts.directions = np.reshape(image.GetDirection(), (n, n)).T[:3, :3]
    if image.GetNumberOfComponentsPerPixel() > 1:
        facts.pixels = np.moveaxis(pixels, -1, 0)
        facts.frame_time = float(notes.get(f"axis {n} index values", "0 0").split()[1])
    elif n == 4:
        facts.frame_time = image.GetSpacing()[3]
    else:
        facts.frame_time = float(notes.get("Seq_Frame0001_Timestamp", 0))
    return facts


def nibabel_says(path):
    image = nibabel.load(path)
    unit, time_unit = image.header.get_xyzt_units()
    affine = image.affine[:3] * TO_RAS[:, None] * {"micron": 1e-3, "meter": 1e3}.get(unit, 1)
    steps = np.linalg.norm(affine[:, :3], axis=0)
    frame_time = image.header["pixdim"][4] * {"sec": 1, "msec": 1e-3, "usec": 1e-6}.get(
        time_unit, 0
    )
    directions = (affine[:, :3] / steps).T
    pixels = np.asarray(image.dataobj).T
    return Facts(pixels, steps, steps[0] / steps[1], affine[:, 3], directions, frame_time)


def tifffile_says(path):
    with tifffile.TiffFile(path) as file:
        facts = Facts(file.asarray())
        if file.is_ome:
            entries = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
            scale = 1 if "PhysicalSizeXUnit" in entries else 1000
            facts.steps = np.array([entries.get(f"PhysicalSize{a}", 1) for a in "XYZ"]) / scale
            facts.frame_time = entries.get("TimeIncrement", 0)
        else:
            entries = file.imagej_metadata or {}
            steps = [*np.reciprocal(file.pages.first.resolution), entries.get("spacing", 1)]
            facts.steps = np.multiply(steps, {"mm": 1, "cm": 10}.get(entries.get("unit"), 25.4))
            facts.frame_time = entries.get("finterval", 0)
    facts.aspect = facts.steps[0] / facts.steps[1]
    return facts


def itk_says_of_a_picture(path):
    facts = itk_says(path)
    with Image.open(path) as image:
        across, down = image.info.get("dpi", (1, 1))
    return Facts(facts.pixels, facts.steps, down / across)


def pyav_says(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        aspect = float(stream.sample_aspect_ratio or 1)
    pixels = np.array([frame.to_ndarray(format="gray") for frame in frames])
    seconds = frames[-1].time - frames[0].time
    return Facts(pixels, aspect=aspect, frame_time=seconds / max(len(frames) - 1, 1))


def pillow_says(path):
    with Image.open(path) as loop:
        pixels = np.array([frame.convert("L") for frame in ImageSequence.Iterator(loop)])
        return Facts(pixels, aspect=pyav_says(path).aspect, frame_time=loop.info["duration"] / 1000)


def h5py_says(path):
    with h5py.File(path) as file:
        (dataset,) = file.values()
        order = np.argsort(["tzyxc".index(dimension.label) for dimension in dataset.dims])
        return Facts(dataset[()].transpose(order))


def scipy_says(path):
    pixels = [value for name, value in loadmat(path).items() if name[0] != "_"][-1]
    return Facts(np.moveaxis(pixels, (0, 1), (1, 0)).T)


OUTPUTS = [
    *((suffix, itk_says, ANY) for suffix in ("mha", "mhd", "nrrd", "nhdr", "seq.nrrd")),
    ("nii.gz", nibabel_says, ANY),
    ("tif", tifffile_says, ANY),
    ("ome.tif", tifffile_says, ANY),
    ("png", itk_says_of_a_picture, ("picture",)),
    *((suffix, pyav_says, FLAT) for suffix in ("mkv", "avi")),
    ("gif", pillow_says, FLAT),
    ("h5", h5py_says, ANY),
    ("mat", scipy_says, ANY),
]


def assert_agrees(seen, truth, held, case):
    assert np.array_equal(seen.pixels.squeeze(), truth.pixels.squeeze()), case
    n_frames, depth = truth.pixels.shape[:2]
    for name in held - (TIMED if n_frames == 1 else set()):
        value, right = getattr(seen, name), getattr(truth, name)
        if name in ("steps", "directions") and value is not None and depth == 1:
            value, right = value[:2], right[:2]
        # GIF gives an aspect in sixty-fourths.
        slack = {"abs": 1 / 128} if name == "aspect" else {"rel": 2e-5, "abs": 1e-6}
        assert value is None or value == pytest.approx(right, **slack), f"{case}: {name}"


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("source", SOURCES)
def test_geometry_and_timing_pass_through_every_pair_of_formats(tmp_path, source):
    write, kinds = SOURCES[source]
    for seed, kind in product(range(2), kinds):
        rng = np.random.default_rng([seed, *map(ord, source + kind)])
        (folder := tmp_path / f"{kind}{seed}").mkdir()
        truth = random_facts(rng, kind)
        path, held = write(folder, truth, rng)
        scan = read_scan(path)
        assert scan.n_frames == len(truth.pixels)
        for suffix, judge, holds in OUTPUTS:
            output, case = folder / f"{suffix}-out.{suffix}", f"{kind} {seed} to {suffix}"
            if kind not in holds:
                with pytest.raises(ValueError, match="hold"):
                    write_scan(output, scan.frames(), like=scan)
                continue
            write_scan(output, scan.frames(), like=scan)
            seen = judge(output)
            assert_agrees(seen, truth, held, case)
            if judge in (itk_says, nibabel_says):
                assert seen.origin is not None or not held & PLACED, case
            if (suffix, kind) != ("mat", "volume"):  # Three bare axes are a loop.
                assert_reads_back(read_scan(output), scan, seen, case)


def assert_reads_back(again, scan, seen, case):
    assert (again.n_frames, again.frame_shape) == (scan.n_frames, scan.frame_shape), case
    if seen.frame_time is not None and scan.frame_time and scan.n_frames > 1:
        assert again.frame_time == pytest.approx(scan.frame_time, rel=2e-5), case
    if seen.frame_time is not None and seen.steps is not None and scan.spacing:
        assert again.spacing == pytest.approx(scan.spacing, rel=2e-5), case


@pytest.mark.parametrize("source", ["dicom", "enhanced dicom"])
def test_a_derived_image_lies_on_its_source(tmp_path, source):
    rng = np.random.default_rng(0)
    truth = random_facts(rng, "volume")
    scan = read_scan(SOURCES[source][0](tmp_path, truth, rng)[0])
    write_scan(tmp_path / "0", scan.frames(), like=scan)
    again = read_scan(tmp_path / "0")
    assert all(pydicom.dcmread(file).ImageType[0] == "DERIVED" for file in again.files)
    write_scan(tmp_path / "out.mha", again.frames(), like=again)
    assert_agrees(itk_says(tmp_path / "out.mha"), truth, SIZED | PLACED, source)


@pytest.mark.parametrize("output", ["nii.gz", "mha", "nrrd", "tif", "ome.tif", "png"])
@pytest.mark.parametrize("source", ["png", "bmp", "jpg", "tif"])
@pytest.mark.parametrize("options", [{}, {"dpi": (150, 150)}])
def test_a_picture_with_no_place_lies_on_itself_in_itk(tmp_path, source, output, options):
    Image.new("L", (9, 7)).save(path := tmp_path / f"in.{source}", **options)
    scan = read_scan(path)
    write_scan(tmp_path / f"out.{output}", scan.frames(), like=scan)
    before, after = sitk.ReadImage(path), sitk.ReadImage(tmp_path / f"out.{output}")
    assert scan.spacing is None
    for name in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(after, name)() == pytest.approx(getattr(before, name)()), name


@pytest.mark.parametrize(
    "suffix", ["nii", "mha", "nrrd", "seq.nrrd", "tif", "ome.tif", "gif", "mp4"]
)
def test_uneven_times_and_a_pixel_s_shape_come_back(tmp_path, suffix):
    frames = np.random.default_rng(0).integers(256, size=(5, 8, 10), dtype=np.uint8)
    dataset = dicom(frames, FrameTimeVector=[0, 30, 70, 20, 120], PixelAspectRatio=[2, 1])
    scan = read_scan(save(dataset, tmp_path / "in.dcm"))
    write_scan(tmp_path / f"a.{suffix}", frames, like=scan)
    again = read_scan(tmp_path / f"a.{suffix}")
    assert again.spacing is None
    write_scan(tmp_path / "b.mp4", again.frames(), like=again)
    with av.open(tmp_path / "b.mp4") as result:
        assert float(result.streams.video[0].sample_aspect_ratio) == 0.5
        times = [frame.time for frame in result.decode(video=0)]
    assert times == pytest.approx([0, 0.03, 0.1, 0.12, 0.24])


@pytest.mark.parametrize("suffix", ["nii", "mha", "nrrd"])
def test_a_volume_that_is_filtered_slice_by_slice_stays_where_it_was(tmp_path, suffix):
    rng = np.random.default_rng(0)
    truth = random_facts(rng, "volume")
    scan = read_scan(dicom_files(tmp_path, truth, rng)[0], stack="frames")
    write_scan(tmp_path / f"out.{suffix}", scan.frames(), like=scan)
    assert (scan.n_frames, sitk.ReadImage(tmp_path / f"out.{suffix}").GetDimension()) == (5, 3)
    assert_agrees(itk_says(tmp_path / f"out.{suffix}"), truth, SIZED | PLACED, suffix)


@pytest.mark.parametrize(
    ("rate", "kept", "refused"),
    [
        (1 / 700, "mp4 mkv avi webm", "gif"),
        (50, "gif", ""),
        (100, "mp4 mkv avi webm", "gif"),
        (1000, "mp4 mkv avi webm", "gif"),
        (3000, "mp4 mov", "gif mkv avi webm"),
        (1e6, "tif nii mha", "mp4"),
    ],
)
def test_a_frame_rate_is_kept_or_refused_by_name(tmp_path, rate, kept, refused):
    frames = np.zeros((12, 16, 16), np.uint8)
    scan = read_scan(save(dicom(frames, FrameTime=f"{1000 / rate:.8g}"), tmp_path / "in.dcm"))
    for suffix in kept.split():
        write_scan(tmp_path / f"a.{suffix}", frames, like=scan)
        assert read_scan(tmp_path / f"a.{suffix}").frame_time == pytest.approx(1 / rate, rel=1e-3)
    for suffix in refused.split():
        with pytest.raises(ValueError, match=r"cannot hold a rate of [\d.e+]+ frames a second"):
            write_scan(tmp_path / f"a.{suffix}", frames, like=scan)
