"""NRRD: ``.nrrd``, or an ``.nhdr`` header with its data beside it."""

import gzip
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from srcl._common.decoder.stored import UnreadableError

from .._axes import StoredArray
from .._geometry import duration, numbers, seconds_per, spelled
from .._stored import Output, Plane, StoredScan
from . import itk

_TYPES = {"float32": "float", "float64": "double"}  # The integers have NumPy's names.
_PLACED_KINDS = ("domain", "space", "time", "???", "none")
# ITK turns the same spaces without time into its own, but not these.
_SIGNS = {
    **dict.fromkeys(("rast", "right-anterior-superior-time"), (-1, -1, 1)),
    **dict.fromkeys(("last", "left-anterior-superior-time"), (1, -1, 1)),
}


def read(path: Path) -> StoredArray:
    fields = _read_fields(path)
    _data_files(path, fields)
    signs = _SIGNS.get(fields.get("space", "").lower(), ())
    axes = _listed_axes(fields)
    array = itk.read_with_itk(path, "NrrdImageIO", axes, signs)
    frames = array.letters.find("T")
    if frames >= 0 and not axes[frames].is_placed:
        return _with_index(array, frames, fields)
    return replace(array, is_guess="kinds" not in fields and "spacedirections" not in fields)


def data_files(path: Path) -> tuple[Path, ...]:
    return _data_files(path, _read_fields(path))


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    dtype, is_detached = itk.sample_type(scan, "NRRD"), len(output.names) > 1
    source = scan.header if isinstance(scan.header, itk.ItkHeader) else itk.ItkHeader()
    # 3D Slicer knows a sequence by its name, and wants a list of frames in it.
    is_listed = scan.n_frames > 1 and (source.is_listed or ".seq." in output.names[0].lower())
    grid = itk.grid_of(scan, is_listed=is_listed)
    # PLUS takes "time" for frames as it does "list", and ITK keeps such an axis and its geometry.
    kinds = [*["domain"] * (len(grid.size) - 1), "time" if grid.has_frames else "domain"]
    steps = [f"({spelled(step, ',')})" for step in grid.directions * np.c_[list(grid.spacing)]]
    axes = [
        *[(scan.channels, "vector", "none")] * (scan.channels > 1),
        *zip(grid.size, kinds, steps, strict=True),
        *[(scan.n_frames, "list", "none")] * is_listed,
    ]
    sizes, all_kinds, directions = (" ".join(map(str, each)) for each in zip(*axes, strict=True))
    lines = [
        "NRRD0004",
        f"type: {_TYPES.get(dtype.name, dtype.name)}",
        f"dimension: {len(axes)}",
        *_space_lines(scan, grid),
        f"sizes: {sizes}",
        f"kinds: {all_kinds}",
        f"space directions: {directions}",
        "endian: little",
        f"encoding: {'raw' if is_detached else 'gzip'}",
    ]
    notes, last = itk.notes_of(scan, grid, for_nrrd=True), len(axes) - 1
    notes = {re.sub(r"^axis \d ", f"axis {last} ", key): value for key, value in notes.items()}
    notes.pop("Kinds", None)  # MetaImage's note of what is a field here.
    if is_listed:
        blanks = '"" ' * last
        lines += [f'labels: {blanks}"{source.label}"', f'units: {blanks}"{source.unit}"']
    if is_listed and scan.geometry.t.unit:
        starts = scan.geometry.start + scan.geometry.frame_edges(scan.n_frames, 1.0)[:-1]
        notes[f"axis {last} index type"] = "numeric"
        notes[f"axis {last} index values"] = spelled(starts)
    for key, value in notes.items():
        lines.append(f"{key}:={value}".replace("\\", "\\\\").replace("\n", "\\n"))
    lines.append(f"data file: {output.names[1]}" if is_detached else "")
    output.file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    if is_detached:
        itk.write_data_file(output, planes, dtype)
        return
    with gzip.GzipFile("", "wb", 1, output.file, mtime=0) as stream:
        for plane in planes:
            stream.write(plane.astype(dtype).tobytes())


def _space_lines(scan: StoredScan, grid: itk.Grid) -> list[str]:
    n_spatial = len(grid.size) - grid.is_timed
    space = "space: left-posterior-superior" + "-time" * grid.is_timed
    lines = [
        space if n_spatial == 3 else f"space dimension: {len(grid.size)}",
        f"space origin: ({spelled(grid.origin, ',')})",
    ]
    units = [itk.length_unit(scan)] * n_spatial + [scan.geometry.t.unit] * grid.is_timed
    return lines + ["space units: " + " ".join(f'"{unit or ""}"' for unit in units)] * any(units)


def _quoted(fields: dict[str, str], name: str, at: int) -> str:
    """Return one axis' entry in a field of quoted words, or "" if it has none."""
    return "".join(re.findall(r'"(.*?)"', fields.get(name, ""))[at : at + 1])


def _listed_axes(fields: dict[str, str]) -> list[itk.ListedAxis]:
    sizes = fields.get("sizes", "").split()
    kinds = fields.get("kinds", "").lower().split() or ["domain"] * len(sizes)
    axes: list[itk.ListedAxis] = []
    for at, (size, kind) in enumerate(zip(sizes, kinds, strict=False)):
        is_placed, n_placed = kind in _PLACED_KINDS, sum(axis.is_placed for axis in axes)
        unit = _quoted(fields, "spaceunits", n_placed) if is_placed else ""
        kind = "time" if _is_time(fields, at) else kind
        axes.append(
            itk.ListedAxis(int(size), kind, unit or _quoted(fields, "units", at), is_placed)
        )
    return axes


def _is_time(fields: dict[str, str], at: int) -> bool:
    """Tell whether an axis' label, unit or direction says so. A fourth coordinate is time."""
    unit = _quoted(fields, "units", at)
    directions = re.findall(r"\((.*?)\)|none", fields.get("spacedirections", ""))
    if direction := "".join(directions[at : at + 1]):
        coordinate = int(np.abs(np.array(direction.split(","), float)).argmax())
        unit = "s" if coordinate == 3 else _quoted(fields, "spaceunits", coordinate)
    return bool(seconds_per(unit)) or _quoted(fields, "labels", at).lower() in ("t", "time")


def _with_index(array: StoredArray, axis: int, fields: dict[str, str]) -> StoredArray:
    """Time a list of frames by its spacing, or by 3D Slicer's index values."""
    geometry, notes = array.geometry, dict(array.details["notes"])
    label, unit = _quoted(fields, "labels", axis), _quoted(fields, "units", axis)
    if seconds := seconds_per(unit or ("s" if label.lower() in ("t", "time") else None)):
        if step := fields.get("spacings", "").split()[axis : axis + 1]:
            geometry = replace(geometry, t=duration(step[0], unit or "s"))
        values = numbers(notes.get(f"axis {axis} index values", "").split(), array.shape[axis])
        if values is not None and (timed := geometry.timed(values * seconds)).times:
            geometry = replace(timed, start=values[0] * seconds)
            notes = {key: note for key, note in notes.items() if f"axis {axis} index" not in key}
    header = itk.ItkHeader(is_listed=True) if geometry.t.unit else itk.ItkHeader(True, label, unit)
    details = array.details | {"notes": notes, "header": header}
    return replace(array, geometry=geometry, details=details)


def _read_fields(path: Path) -> dict[str, str]:
    lines = itk.header_lines(path)
    if not next(lines)[0].startswith("NRRD"):
        raise UnreadableError("The file is not NRRD.")
    fields: dict[str, str] = {}
    for line, _ in lines:
        if not line:
            return fields
        key, colon, value = line.partition(": ")
        if colon and ":=" not in key:
            fields.setdefault(key.lower().replace(" ", ""), value.strip())
    if "datafile" not in fields:
        raise UnreadableError("The file is cut short in its header.")
    return fields


def _data_files(path: Path, fields: dict[str, str]) -> tuple[Path, ...]:
    if fields.get("sizes", "").split()[:1] == ["0"]:
        raise UnreadableError("The file holds tracking alone, with no images.")
    return (itk.file_beside(path, fields["datafile"]),) if "datafile" in fields else ()
