"""What MetaImage and NRRD share: reading through SimpleITK, and the tracked sequences of PLUS.

Their writers are short and their own. SimpleITK's would interleave the frames of a NRRD sequence,
which PLUS then cannot read, and needs all frames in memory.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srcl._common.decoder.stored import UnreadableError
from srcl._common.extras import require

from .._axes import StoredArray
from .._geometry import Geometry, Vector, duration, length, millimetres_per, seconds_per
from .._stored import Output, Plane, StoredScan, check_fits_memory, check_limits

_FRAME_FIELD = re.compile(r"Seq_Frame(\d+)_")
# PLUS spells these two in one way for MetaImage, and in another for NRRD.
_TYPE_FIELDS = ("UltrasoundImageType", "ultrasound image type")
_ORIENTATION_FIELDS = ("UltrasoundImageOrientation", "ultrasound image orientation")
_MAX_LINE_BYTES = 2**24


class ListedAxis(NamedTuple):
    """An axis as a header lists it, the fastest first."""

    size: int
    kind: str  # NRRD's word, which PLUS puts in MetaImage too.
    unit: str = ""  # Of the coordinate in space that has the same number.
    is_placed: bool = True  # ITK takes an axis with no place for the components of a pixel.


class ItkHeader(NamedTuple):
    """What a writer needs to lay the frames out as their file did."""

    is_listed: bool = False  # They lie along an axis with no place.
    label: str = "time"  # Of that axis.
    unit: str = "s"


class Grid(NamedTuple):
    """The placed axes to write, as ITK has them."""

    size: tuple[int, ...]
    origin: Vector
    spacing: tuple[float, ...]
    directions: Vector
    has_frames: bool  # The last axis is that of the frames,
    is_timed: bool  # and its step is in seconds.


def header_lines(path: Path) -> Iterator[tuple[str, int]]:
    """Yield each line of a text header, with the offset of its end."""
    end = 0
    # Latin-1 has a letter for each byte. As in NRRD's library, a lone return ends a line too.
    with path.open(encoding="latin-1", newline="") as file:
        while line := file.readline(_MAX_LINE_BYTES).encode("latin-1"):
            if len(line) == _MAX_LINE_BYTES:
                raise UnreadableError(f"A line of the header has over {len(line):,} bytes.")
            end += len(line)
            yield line.strip().decode(errors="surrogateescape"), end


def file_beside(header: Path, name: str) -> Path:
    """Return the data file that a detached header names, which must lie in its own folder."""
    if name.split()[:1] == ["LIST"] or re.search(r"%\d*d.*\s\d", name):
        raise UnreadableError(
            "The header spreads its pixels over several files, which is not read."
        )
    data = header.parent / name
    folders = (header.parent.resolve(), header.resolve().parent)
    if Path(name).name != name.removeprefix("./") or data.resolve().parent not in folders:
        raise UnreadableError(f"A header may name only data beside it, and this one names {name}.")
    if not data.is_file():
        raise UnreadableError(f"The header's data file, {name}, is not beside it.")
    return data


def read_with_itk(
    path: Path, image_io: str, axes: Sequence[ListedAxis], signs: Sequence[int] = ()
) -> StoredArray:
    """Describe a file from its header. `signs` turn a space that ITK leaves alone into its own."""
    sitk = require("SimpleITK", "SimpleITK", "Reading MetaImage or NRRD")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    with _itk_errors():
        reader.ReadImageInformation()
    notes = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    notes = {key: value for key, value in notes.items() if _is_a_note(key, value)}
    dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], reader.GetPixelID())).real.dtype
    shape, order = tuple(axis.size for axis in axes), _itk_order(axes)
    if tuple(shape[at] for at in order)[-len(reader.GetSize()) :] != reader.GetSize():
        raise UnreadableError(f"SimpleITK does not read the axes {shape} as the header has them.")
    letters = _letters(axes, dtype, n_tracked(notes) > 1)
    sizes = dict(zip(letters, shape, strict=True))
    check_limits((sizes.get("Y", 1), sizes.get("X", 1)), depth=sizes.get("Z", 1))
    check_fits_memory(prod(shape) * dtype.itemsize, "MetaImage and NRRD")

    @cache
    def load() -> tuple[Plane, Any]:
        with _itk_errors():
            image = reader.Execute()
        pixels = sitk.GetArrayViewFromImage(image).view(dtype)  # Complex numbers become pairs.
        pixels = pixels.reshape([shape[at] for at in order[::-1]]).T.transpose(np.argsort(order))
        return pixels, image  # The view does not keep the image alive.

    placed = [(a, axis.unit) for a, axis in zip(letters, axes, strict=True) if axis.is_placed]
    geometry = _geometry(reader, placed, signs, n_tracked(notes) > 1)
    if "T" in sizes and sizes["T"] <= n_tracked(notes):
        stamps = [notes.get(f"Seq_Frame{index:04}_Timestamp") for index in range(sizes["T"])]
        geometry = geometry.timed(stamps)
    rf_type = None
    for field in _TYPE_FIELDS:
        if notes.get(field, "").startswith("RF_"):  # It is only ever read as its envelope.
            rf_type, notes[field] = notes[field].strip(), "BRIGHTNESS"
    return StoredArray(
        shape=shape,
        dtype=dtype,
        open=lambda: nullcontext(load()[0].__getitem__),
        letters=letters,
        geometry=geometry,
        details={"notes": notes, "rf_type": rf_type, "header": ItkHeader()},
    )


def grid_of(scan: StoredScan, *, is_listed: bool = False) -> Grid:
    """Return the axes to write. With `is_listed` the frames are left to the caller."""
    geometry, source = scan.geometry, scan.header if isinstance(scan.header, ItkHeader) else None
    filed = dict(scan.layout) if source else {}
    has_frames = not is_listed and (scan.n_frames > 1 or filed.get("T") == 1)
    has_slices = scan.depth > 1 or filed.get("Z") == 1 or (geometry.has_z and not has_frames)
    size = (*scan.shape[1::-1], *[scan.depth] * has_slices, *[scan.n_frames] * has_frames)
    origin, directions = np.zeros(4), np.eye(4)
    origin[:3] = 0 if geometry.origin is None else geometry.origin
    directions[:3, :3] = geometry.directions
    spacing, n = [*geometry.steps, 1.0], len(size)
    # PLUS stacks flat frames along z, and gives their times in fields. Other files have them here.
    is_own_axis = source == ItkHeader() and not geometry.has_z and not n_tracked(scan.notes)
    is_timed = has_frames and (has_slices or is_own_axis)
    if is_timed:
        origin[n - 1], spacing[n - 1] = geometry.start, geometry.t.step
    return Grid(size, origin[:n], tuple(spacing[:n]), directions[:n, :n], has_frames, is_timed)


def length_unit(scan: StoredScan) -> str | None:
    """Return "mm", "?" for steps that would be mistaken for millimetres, or else None."""
    geometry = scan.geometry
    return geometry.x.unit or ("?" if scan.depth > 1 or geometry.steps[:2] != (1, 1) else None)


def notes_of(scan: StoredScan, grid: Grid, *, for_nrrd: bool) -> dict[str, str]:
    """Return the free fields to write, with those that PLUS looks for in a loop."""
    notes, geometry = dict(scan.notes), scan.geometry
    for pair in (_TYPE_FIELDS, _ORIENTATION_FIELDS):
        if given := [notes[key] for key in pair if key in notes]:
            notes.setdefault(pair[for_nrrd], given[0])
    is_plain_loop = grid.is_timed and len(grid.size) == 3  # Fields would make its time a length.
    if grid.has_frames and not n_tracked(notes) and not is_plain_loop:
        for index, start in enumerate(geometry.frame_edges(scan.n_frames, 1.0)[:-1]):
            notes[f"Seq_Frame{index:04}_{'Status' if for_nrrd else 'ImageStatus'}"] = "OK"
            if geometry.t.unit:
                notes[f"Seq_Frame{index:04}_Timestamp"] = f"{geometry.start + start:.12g}"
    return notes


def n_tracked(notes: Any) -> int:
    """Count the frames that have fields of PLUS's."""
    return len({match[1] for key in notes if (match := _FRAME_FIELD.match(key))})


def sample_type(scan: StoredScan, format_name: str) -> np.dtype[Any]:
    """Return the little-endian type that holds the scan's values in these formats."""
    check_fits_memory(scan.n_bytes, format_name)
    if scan.dtype.itemsize > 8:
        raise ValueError(f"{format_name} cannot hold {scan.dtype.name} pixels. Write NPY instead.")
    wider = {"bool": "uint8", "float16": "float32"}.get(scan.dtype.name, scan.dtype)
    return np.dtype(wider).newbyteorder("<")


def write_data_file(output: Output, planes: Iterator[Plane], dtype: np.dtype[Any]) -> None:
    with output.open_other(output.names[1]) as file:
        file.writelines(plane.astype(dtype).tobytes() for plane in planes)


@contextmanager
def _itk_errors() -> Iterator[None]:
    """ITK's message runs over many lines, of which the last gives the cause."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        cause = re.sub(r"^\[nrrd\] |^ITK ERROR: \S+ (ReadImageInformation: )?", "", cause)
        if re.search("fread got only|but received", cause):
            raise UnreadableError(f"The file is cut short: {cause.partition(': ')[2]}") from error
        if cause.startswith("Reason:"):  # It reports whichever error the system last had.
            cause = "SimpleITK does not accept its header or data."
        raise UnreadableError(f"The file cannot be decoded: {cause}") from error


def _is_a_note(key: str, value: str) -> bool:
    return not key.startswith(("ITK_", "NRRD_")) and value != "MET_MOD_UNKNOWN"


def _itk_order(axes: Sequence[ListedAxis]) -> list[int]:
    """Return the listed axes in ITK's order: a pixel's components, the placed ones, the rest."""
    unplaced = [at for at, axis in enumerate(axes) if not axis.is_placed]
    components = sorted(unplaced, key=lambda at: axes[at].kind == "list")[:1]
    placed = [at for at, axis in enumerate(axes) if axis.is_placed]
    return components + placed + [at for at in unplaced if at not in components]


def _letters(axes: Sequence[ListedAxis], dtype: np.dtype[Any], is_tracked: bool) -> str:
    letters = ""
    in_space = iter("XYZT")
    for size, kind, _, is_placed in axes:
        # PLUS calls the slices of a reconstruction a list too, so only its fields mark a loop.
        is_list = kind == "list" and not (is_placed and letters.endswith("XY"))
        if kind == "time" or is_list:
            letters += "T"
        elif is_placed:
            letters += next(in_space, "?")
        elif size == 2 and (kind == "complex" or dtype.kind != "u"):
            letters += "Q"  # MetaImage has no complex type, so ITK writes a pair of channels.
        else:
            letters += "C" if size > 1 else "?"
    return letters.replace("Z", "T") if is_tracked and "T" not in letters else letters


def _geometry(
    reader: Any, placed: Sequence[tuple[str, str]], signs: Sequence[int], is_tracked: bool
) -> Geometry:
    """Split ITK's one space into three dimensions in millimetres, and time."""
    n, n_read = len(placed), len(reader.GetSize())
    letters, units = "".join(letter for letter, _ in placed), [unit for _, unit in placed]
    steps = (np.reshape(reader.GetDirection(), (n_read, n_read)) * reader.GetSpacing()).T[:n, :n]
    origin, geometry = np.array(reader.GetOrigin()[:n]), Geometry()
    # A tracked loop's third axis is a direction in space, and its times are in its fields.
    if "T" in letters and (n > 3 or not is_tracked):
        row = letters.index("T")
        column = int(np.abs(steps[row]).argmax())
        step, unit = abs(steps[row, column]), units.pop(column)
        t = duration(step, unit or ("s" if step != 1 else None))
        geometry = Geometry(t=t, start=origin[column] * (seconds_per(unit) or 1))
        steps, origin = np.delete(np.delete(steps, row, 0), column, 1), np.delete(origin, column)
    if len(steps) not in (2, 3):
        return geometry
    factors = [millimetres_per(unit) or 1 for unit in units] * np.array(signs or 1)
    steps, origin = steps * factors, origin * factors
    lengths = np.linalg.norm(steps, axis=1)
    # A tracked frame's scale is in its transforms, and a spacing of 1 only fills the field.
    is_scaled = not np.allclose(lengths[:2], 1) or ("Z" in letters and reader.GetSize()[2] > 1)
    is_measured = millimetres_per(units[0]) if units[0] else is_scaled
    axes = {a: length(step, is_measured and "mm") for a, step in zip("xyz", lengths, strict=False)}
    padding = (0, 3 - len(steps))
    directions = np.pad(steps / lengths[:, None], ((0, 0), padding))
    return replace(geometry, **axes).placed(np.pad(origin, padding), directions)  # type: ignore[arg-type]
