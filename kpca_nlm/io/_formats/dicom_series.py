"""A DICOM series of one slice a file, as one volume."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srcl._common.decoder.dicom import read_header, stated_frames
from srcl._common.decoder.stored import UnreadableError, decoding
from srcl._common.dicom import is_dicom
from srcl._runtime import checkpoint

from .._geometry import UNKNOWN, numbers
from .._stored import Output, Plane, StoredScan, check_limits
from . import dicom
from .dicom_slices import SliceOrder, order_slices
from .scaling import widest


class SeriesOriginal(NamedTuple):
    paths: list[Path]  # In the order of the slices.
    slices: list[StoredScan]


def series_of(path: Path) -> str | None:
    """Return the series' UID if the file's header is that of one DICOM slice."""
    try:
        with decoding():
            if not is_dicom(path):
                return None
            header, _ = read_header(path)
            is_slice = "Rows" in header and stated_frames(header) <= 1
            return str(header.get("SeriesInstanceUID") or "") if is_slice else None
    except (OSError, ValueError):
        return None


def read_folder(folder: Path) -> StoredScan:
    """Read the one series that lies directly in a folder."""
    files = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != "."]
    series = {path: series_of(path) for path in files if is_dicom(path) or _is_named_dicom(path)}
    if not (paths := [path for path, uid in series.items() if uid is not None]):
        raise UnreadableError(
            "The folder holds no DICOM slices, and only a series is read as one scan."
        )
    scan = read(paths)
    if others := [path.name for path, uid in series.items() if uid is None]:
        note = f"These files are not DICOM slices, and are left out: {', '.join(others)}."
        return replace(scan, warnings=(*scan.warnings, note))
    return scan


def read(paths: Sequence[Path]) -> StoredScan:
    slices = []
    for path in paths:
        checkpoint()
        with _naming(path):
            slices.append(dicom.read(path))
        _check_belongs(path, slices[-1], paths[0], slices[0])
        check_limits(slices[0].shape, len(paths), len(paths))
    arrangement, notes = _arrange([each.header.image.header for each in slices])
    paths = [paths[at] for at in arrangement.order]
    slices = [slices[at] for at in arrangement.order]
    dtype = np.result_type(*{each.dtype for each in slices})  # Each has its own slope.

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        for index in indices:
            with _naming(paths[index]):
                (plane,) = slices[index].read([0])
            yield plane.astype(dtype, copy=False)

    return replace(
        slices[0],
        dtype=dtype,
        read=planes,
        n_planes=len(slices),
        depth=len(slices),
        stored_range=widest(each.stored_range for each in slices),
        geometry=arrangement.applied_to(replace(slices[0].geometry, t=UNKNOWN)),
        warnings=(*dict.fromkeys(note for each in slices for note in each.warnings), *notes),
        header=SeriesOriginal(list(paths), slices),
    )


def output_names(original: SeriesOriginal) -> list[str]:
    """Return the slices' own names, or numbers if they came from several folders and collide."""
    names = [path.name for path in original.paths]
    if len({name.casefold() for name in names}) == len(names):
        return names
    return [f"{number:05}.dcm" for number in range(1, len(names) + 1)]


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    for name, plane, original in zip(output.names, planes, scan.header.slices, strict=True):
        is_first = name == output.names[0]
        opened = nullcontext(output.file) if is_first else output.open_other(name)
        with opened as file:
            dicom.write(output._replace(file=file), iter([plane]), original)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with decoding():
            yield
    except UnreadableError as error:
        raise UnreadableError(f"{path.name}: {error}") from error


def _is_named_dicom(path: Path) -> bool:
    return path.suffix.lower() in (".dcm", ".dicom")


def _check_belongs(path: Path, scan: StoredScan, first_path: Path, first: StoredScan) -> None:
    if scan.header.image.n_planes > 1:
        raise UnreadableError(
            f"{path.name} holds several frames, so it is not a slice of a series."
        )
    pair = f"{first_path.name} and {path.name}"
    if len({each.header.image.header.get("SeriesInstanceUID") for each in (scan, first)}) > 1:
        raise UnreadableError(f"{pair} belong to different series. Read one series at a time.")
    images = (scan.header.image, first.header.image)
    if len({(each.shape, each.dtype, each.stored_range, each.inverted) for each in images}) > 1:
        raise UnreadableError(f"{pair} differ in size or pixel type, so they are not one volume.")
    if not np.allclose(scan.geometry.steps[:2], first.geometry.steps[:2], rtol=1e-3):
        raise UnreadableError(f"{pair} differ in pixel spacing, so they are not one volume.")


def _arrange(headers: list[Any]) -> tuple[SliceOrder, tuple[str, ...]]:
    """Order by position; failing that by Slice Location; failing that by number, with a warning."""
    positions: list[Any] = [numbers(header.get("ImagePositionPatient"), 3) for header in headers]
    if all(position is not None for position in positions):
        orientations = [numbers(header.get("ImageOrientationPatient"), 6) for header in headers]
        return order_slices(positions, orientations), ()
    positions = [numbers([0, 0, header.get("SliceLocation")], 3) for header in headers]
    if all(position is not None for position in positions):
        return order_slices(positions, []), ()
    instances = numbers([header.get("InstanceNumber") for header in headers], len(headers))
    if len(headers) == 1:
        return SliceOrder([0]), ()
    if instances is None or len(set(instances)) < len(instances):
        raise UnreadableError(
            "The slices have no positions or distinct instance numbers to give their order."
        )
    note = "The slices have no positions, so they are ordered by Instance Number."
    return SliceOrder(np.argsort(instances).tolist()), (note,)
