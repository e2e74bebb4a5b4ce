"""NIfTI, through nibabel. Its axes x, y, z and t are columns, rows, slices and frames."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from srcl._common.decoder.stored import UnreadableError, cut_short
from srcl._common.extras import require

from .._axes import StoredArray, Take, by_pages, transposed
from .._geometry import UNKNOWN, Geometry, duration, length, positive, seconds_per, spelled
from .._stored import Output, Plane, StoredScan
from .scaling import Scaling

_MIRROR = np.array([-1.0, -1.0, 1.0])  # NIfTI's axes point to the right and the front.
_NIFTI1_MAX_SIDE = 2**15 - 1
_TIMES = b"Frame times in seconds: "  # A comment, since the header holds only their mean.


class _Original(NamedTuple):
    header: Any
    scaling: Scaling


def read(path: Path) -> StoredArray:
    nibabel = require("nibabel", "nibabel", "Reading NIfTI")
    try:
        image = nibabel.load(path)
    except nibabel.filebasedimages.ImageFileError as error:
        raise UnreadableError("The file is not NIfTI, or is cut short in its header.") from error
    stored = image.dataobj
    channels = (len(stored.dtype.names),) if stored.dtype.names else ()  # RGB or RGBA.
    sample = np.dtype(np.uint8) if channels else stored.dtype
    scaling = Scaling() if channels else Scaling(float(stored.slope), float(stored.inter))
    page_shape, stack_shape = (*stored.shape[1::-1], *channels), stored.shape[:1:-1]
    page_bytes = math.prod(page_shape) * sample.itemsize

    def read_page(file: IO[bytes], number: int) -> Plane:
        try:
            file.seek(stored.offset + number * page_bytes)
            data = file.read(page_bytes)
        except EOFError:
            raise UnreadableError("The file is cut short within its pixels.") from None
        if len(data) < page_bytes:
            raise cut_short((file.seek(0, 2) - stored.offset) // page_bytes, math.prod(stack_shape))
        return scaling.applied(np.frombuffer(data, sample).reshape(page_shape))

    @contextmanager
    def open_array() -> Iterator[Take]:
        with nibabel.openers.ImageOpener(path) as file:
            yield transposed(by_pages(stack_shape, partial(read_page, file)))

    # The fifth axis holds the components of a voxel.
    fifth = {2: "Q" if sample.kind in "if" else "?", 3: "C"}.get(math.prod(stored.shape[4:]), "?")
    return StoredArray(
        shape=(*channels, *stored.shape),
        dtype=scaling.dtype_for(sample),
        open=open_array,
        letters="C" * len(channels) + f"XYZT{fifth}??"[: stored.ndim],
        geometry=_geometry(image.header),
        details={
            "stored_range": scaling.range_for(sample),
            "header": _Original(image.header, scaling),
        },
    )


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    header, scaling = _own_header(scan) or (_new_header(scan), Scaling())
    if not scaling.changes_values or scan.stored_range is None:
        scaling = Scaling()
        header.set_data_dtype(_voxel_type(scan))
    header.set_slope_inter(*scaling)
    header.set_data_offset(0)  # Has nibabel put the data right after the extensions.
    dtype = np.dtype(np.uint8) if scan.channels > 1 else header.get_data_dtype()
    packed = output.suffix.endswith(".gz")
    opened = (
        gzip.GzipFile("", "wb", 6, output.file, mtime=0) if packed else nullcontext(output.file)
    )
    with opened as stream:
        header.write_to(stream)
        stream.write(bytes(header.get_data_offset() - stream.tell()))
        for plane in planes:
            stream.write(scaling.undone(plane, dtype).tobytes())


def _geometry(header: Any) -> Geometry:
    shape, steps = header.get_data_shape(), header["pixdim"][1:4].astype(float)
    length_unit, time_unit = header.get_xyzt_units()
    affine = header.get_best_affine()
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    is_placed = (header["sform_code"] or header["qform_code"]) and all(map(positive, lengths))
    if is_placed:  # The two agree but for rounding, unless a program changed the matrix alone.
        steps = np.where(np.isclose(steps, lengths, rtol=1e-4), steps, lengths)
    # Few programs state the unit. It is the millimetre, unless a picture's step is just 1.
    if length_unit == "unknown" and (steps[0] != 1 or math.prod(shape[2:3]) > 1):
        length_unit = "mm"
    x, y, z = (length(step, length_unit) for step in steps)
    geometry = Geometry(x=x, y=y, z=z if is_placed or math.prod(shape[2:3]) > 1 else UNKNOWN)
    if is_placed:
        origin = affine[:3, 3] * _MIRROR * length(1, length_unit).step
        directions = (affine[:3, :3] / lengths).T * _MIRROR
        is_flat = len(shape) == 2 and not origin[2] and not directions[:2, 2].any()
        geometry = geometry.placed(origin, directions[: 3 - is_flat])
    if math.prod(shape[3:4]) == 1:
        return geometry
    t = duration(str(header["pixdim"][4]), time_unit)
    geometry = replace(geometry, t=t, start=header["toffset"] * (seconds_per(time_unit) or 1.0))
    for comment in (each.content for each in header.extensions if each.code == 6):
        if len(times := comment.removeprefix(_TIMES).split()) == shape[3] and _TIMES in comment:
            geometry = geometry.timed(times, t.measured)
    return geometry


def _own_header(scan: StoredScan) -> _Original | None:
    """Return a copy of the source's header, if that still describes the planes."""
    if not isinstance(scan.header, _Original):
        return None
    header, scaling = scan.header
    letters = "".join(letter for letter, size in scan.layout if size > 1 and letter != "C")
    shape = header.get_data_shape()
    is_same = shape[:2] == scan.shape[1::-1] and math.prod(shape[2:]) == scan.n_planes
    is_in_order = letters in ("XY", "XYZ", "XYT", "XYZT")
    return _Original(header.copy(), scaling) if is_same and is_in_order else None


def _new_header(scan: StoredScan) -> Any:
    nibabel = require("nibabel", "nibabel", "Writing NIfTI")
    geometry = scan.geometry
    has_z = "Z" in dict(scan.layout) if isinstance(scan.header, _Original) else geometry.has_z
    ndim = 4 if scan.n_frames > 1 else 3 if scan.depth > 1 or has_z else 2
    shape = (*scan.shape[1::-1], scan.depth, scan.n_frames)[:ndim]
    header = nibabel.Nifti1Header() if max(shape) <= _NIFTI1_MAX_SIDE else nibabel.Nifti2Header()
    header.set_data_shape(shape)
    axes, origin = geometry.directions, np.zeros(3) if geometry.origin is None else geometry.origin
    affine = np.eye(4)
    affine[:3] = np.column_stack([(axes * _MIRROR).T * geometry.steps, origin * _MIRROR])
    space = "aligned" if geometry.origin is None else "scanner"
    if np.allclose(axes @ axes.T, np.eye(3), atol=1e-4):  # A quaternion cannot shear.
        header.set_qform(affine, code=space)
    header.set_sform(affine, code=space)
    header.set_zooms((*geometry.steps, geometry.t.step)[:ndim])
    header.set_xyzt_units(geometry.x.unit, geometry.t.unit and "sec")
    header["toffset"] = geometry.start
    if geometry.uneven_times:
        comment = _TIMES + spelled(geometry.uneven_times).encode()
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment))
    return header


def _voxel_type(scan: StoredScan) -> Any:
    if scan.channels == 1:
        return {"bool": "uint8", "float16": "float32"}.get(scan.dtype.name, scan.dtype)
    if scan.channels == 2 or scan.dtype != np.uint8:
        raise ValueError("NIfTI output is for grey, or RGB of 8 bits. Write TIFF instead.")
    return "RGBA"[: scan.channels]
