"""Pairs each input with its outputs, so that no output lands on an input or on another."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kpca_nlm.io import find_series
from kpca_nlm.io._formats import data_files, is_scan, scan_suffix
from kpca_nlm.io._write import output_files
from srcl._common.errors import describe_error
from srcl._common.inputs import FoundInputs, Input, find_inputs
from srcl._common.output import InputFiles, check_outputs, same_name_key

# These hold a mask or a signed difference of any shape, with the scan's geometry.
_ARRAY_SUFFIXES = ".tif .tiff .npy .npz .mat .h5 .hdf5 .nii .nii.gz .mha .mhd .nrrd .nhdr"
_STILL_SUFFIXES = ".png .jpg .jpeg .bmp"


@dataclass(frozen=True)
class Job:
    """One file, or one DICOM series, to despeckle. Outputs are as the user would write them."""

    shown: str
    sources: tuple[Path, ...]  # The file, or the slices.
    read: tuple[Path, ...]  # With any detached data.
    output: Path
    maps: dict[str, Path]  # Under "mask" and "removed".
    written: tuple[Path, ...]  # Every file that is made.
    conflict: str | None  # Why they must not be.
    folder: Path  # The working directory, which a Dask worker does not share.

    def redirected(self, root: Path) -> "Job":
        """Return the same job with all its outputs below another folder."""

        def move(path: Path) -> Path:
            return root.joinpath(*Path(os.path.abspath(self.folder / path)).parts[1:])

        maps = {kind: move(path) for kind, path in self.maps.items()}
        written = tuple(map(move, self.written))
        return replace(self, output=move(self.output), maps=maps, written=written)


@dataclass(frozen=True)
class BatchPlan:
    jobs: list[Job]
    found: FoundInputs  # For what was left out.
    inputs: InputFiles
    output: Path
    is_folder: bool  # Whether the output is one.


def plan_jobs(
    arguments: Sequence[str],
    output: str,
    *,
    suffix: str | None,
    maps: dict[str, str],
    mask: str | None,
    as_volumes: bool,
) -> BatchPlan:
    """Return a job for each file or series that the arguments stand for."""
    masks = [] if mask is None else [Path(mask), *data_files(mask)]
    found = find_inputs(arguments, is_scan, exclude=[output, *filter(os.path.isdir, maps.values())])
    detached = {item.path: data_files(item.path) for item in found.files}
    taken = {os.path.realpath(path) for paths in (*detached.values(), masks) for path in paths}
    # A shell's * names the mask and detached data too, though they are not scans.
    inputs = [item for item in found.files if os.path.realpath(item.path) not in taken]
    inputs = inputs or found.files
    unknown = [name for name in found.unknown if os.path.realpath(name) not in taken]
    groups = _series(inputs) if as_volumes else [[item] for item in inputs]
    is_folder = _names_a_folder(arguments, output, groups)
    if suffix and not is_folder and scan_suffix(output) != suffix:
        raise ValueError(f"--format is for a folder. The name {output} gives the format of a file.")
    names = dict(zip(inputs, _distinct_names(inputs), strict=True))
    scan_names = _scan_names(groups, names)
    stems = Counter(_with_suffix(name, "") for name in scan_names)
    protected = InputFiles([*detached, *taken])
    guard = _Guard(protected)
    jobs = []
    for group, name in zip(groups, scan_names, strict=True):
        slices = []
        target = Path(output)
        if is_folder and len(group) > 1 and suffix in (None, ".dcm", ".dicom"):
            target /= names[group[0]].parent
            slices = [target / item.path.name for item in group]
        elif is_folder:
            target /= name if suffix is None else _with_suffix(name, suffix)
        stem = _with_suffix(name, "") if stems[_with_suffix(name, "")] == 1 else name
        map_files = {
            kind: _map_file(place, kind, stem, "" if slices else scan_suffix(target), len(groups))
            for kind, place in maps.items()
        }
        shown = group[0].shown if len(group) == 1 else _show_series(group)
        written = slices or _files_of(target)
        written += [file for path in map_files.values() for file in _files_of(path)]
        sources = tuple(item.path for item in group)
        jobs.append(
            Job(
                shown=shown,
                sources=sources,
                read=(*sources, *detached[sources[0]]),
                output=target,
                maps=map_files,
                written=tuple(written),
                conflict=guard.claim(shown, written),
                folder=Path.cwd(),
            )
        )
    return BatchPlan(jobs, replace(found, unknown=unknown), protected, Path(output), is_folder)


class _Guard:
    """Gives each output to the first job that asks for it, unless it is an input."""

    def __init__(self, inputs: InputFiles) -> None:
        self._inputs = inputs
        self._writers: dict[str, str] = {}

    def claim(self, writer: str, files: list[Path]) -> str | None:
        """Return why these files may not be written, if there is a reason."""
        try:
            check_outputs(files, self._inputs, overwrite=True)
        except (ValueError, OSError) as error:
            return describe_error(error)
        keys = {same_name_key(path): path for path in files}
        for key in keys.keys() & self._writers.keys():
            return f"{keys[key]} is already the output of {self._writers[key]}."
        self._writers |= dict.fromkeys(keys, writer)
        return None


def _files_of(output: Path) -> list[Path]:
    """DICOM's names need no ending, and a wrong one is for the writer to refuse."""
    return list(output_files(output)) if scan_suffix(output) else [output]


def _series(inputs: list[Input]) -> list[list[Input]]:
    by_path = {item.path: item for item in inputs}
    return [[by_path[path] for path in group] for group in find_series(by_path)]


def _show_series(slices: list[Input]) -> str:
    return f"{slices[0].shown} and {len(slices) - 1} more"


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) or path.endswith(("/", os.sep))


def _names_a_folder(arguments: Sequence[str], output: str, groups: list[list[Input]]) -> bool:
    if _is_folder(output):
        return True
    if len(arguments) == 1 and not os.path.isdir(arguments[0]):
        return False
    if not (scan_suffix(output) or os.path.exists(output)):
        return True
    if len(groups) == 1 and len(groups[0]) > 1:
        return False
    raise ValueError(
        f"With a folder or several inputs, -o must be a folder, not {output}. Only the slices of "
        "a single DICOM series, with --stack volume, make one file."
    )


def _distinct_names(inputs: list[Input]) -> list[Path]:
    """Keep the inputs' own names or, if two are alike, as much of their paths as differs."""
    names = [item.relative for item in inputs]
    if len({str(name).casefold() for name in names}) == len(names):
        return names
    root = os.path.commonpath([item.path.parent for item in inputs])
    return [item.path.relative_to(root) for item in inputs]


def _scan_names(groups: list[list[Input]], names: dict[Input, Path]) -> list[Path]:
    """A series is named after its folder or, if it shares that, after its first file."""
    n_scans = Counter(group[0].path.parent for group in groups if len(group) > 1)
    scan_names = []
    for first, *others in groups:
        name = names[first]
        if others and n_scans[first.path.parent] == 1:
            name = name.parent if name.parent.name else Path(first.path.parent.name or "series")
        scan_names.append(name)
    return scan_names


def _with_suffix(name: Path, suffix: str) -> Path:
    return name.with_name(name.name[: len(name.name) - len(scan_suffix(name))] + suffix or "scan")


def _map_file(place: str, kind: str, stem: Path, output_suffix: str, n_scans: int) -> Path:
    """Return the file for a scan's mask or removed part; `place` is that file, or a folder."""
    if scan_suffix(place) and not _is_folder(place):
        if n_scans > 1:
            raise ValueError(f"With several inputs, --save-{kind} must be a folder, not {place}.")
        return Path(place)
    suffix = output_suffix if output_suffix in _ARRAY_SUFFIXES.split() else ".tif"
    if kind == "mask" and output_suffix in _STILL_SUFFIXES.split():
        suffix = ".png"
    return Path(place, f"{stem}_{kind}{suffix}")
