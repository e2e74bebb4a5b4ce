"""HDF5, through h5py. MATLAB's v7.3 files are HDF5 too."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from srcl._common.decoder.stored import UnreadableError
from srcl._common.extras import require

from .._axes import StoredArray, Take, is_numeric, transposed
from .._stored import Output, Plane, StoredScan
from .arrays import DEFAULT_VARIABLE, bare_array, gathered, output_layout, read_variable

# A chunk often spans many frames, and would else be inflated again for each of them.
_CHUNK_CACHE = {"rdcc_nbytes": 2**28, "rdcc_nslots": 100_003}
_LABELS = {
    "T": ("t", "time", "frame"),
    "Z": ("z", "slice"),
    "Y": ("y", "row", "height"),
    "X": ("x", "column", "width"),
    "C": ("c", "channel"),
}
_LETTERS = {label: letter for letter, labels in _LABELS.items() for label in labels}


def read(path: Path, variable: str | None) -> StoredArray:
    with _opened(path) as file:
        datasets = _numeric_datasets(file)
        shapes = {name: _shape(dataset) for name, dataset in datasets.items()}
        if variable is not None and variable not in shapes:
            variable = variable.lstrip("/")
            if any(map(_is_matlab, datasets.values())):  # A struct is a group.
                variable = variable.replace(".", "/")
        return read_variable(shapes, variable, lambda name: _array(path, name, datasets[name]))


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    h5py = require("h5py", "h5py", "Writing HDF5")
    layout = output_layout(scan, "numpy")
    content = io.BytesIO()  # The HDF5 library does not recover from a write that fails.
    with h5py.File(content, "w") as file:
        pixels = gathered(planes, scan, layout, "HDF5 output")
        dataset = file.create_dataset(scan.variable or DEFAULT_VARIABLE, data=pixels)
        for dimension, (letter, _) in zip(dataset.dims, layout, strict=True):
            dimension.label = letter.lower()
    output.file.write(content.getbuffer())


def _array(path: Path, name: str, dataset: Any) -> StoredArray:
    if dataset.external or dataset.is_virtual:
        raise UnreadableError(f"{name!r} keeps its numbers in other files, which are not read.")
    is_matlab = _is_matlab(dataset)

    @contextmanager
    def open_array() -> Iterator[Take]:
        with _opened(path) as file:
            take = file[name].__getitem__
            yield transposed(take) if is_matlab else take

    array = bare_array(
        _shape(dataset), dataset.dtype, open_array, "matlab" if is_matlab else "numpy"
    )
    labels = (dimension.label.lower().removesuffix("s") for dimension in dataset.dims)
    letters = "".join(_LETTERS.get(label, "?") for label in labels)
    return replace(array, letters=letters, is_guess=False) if {*"YX"} <= {*letters} else array


def _is_matlab(dataset: Any) -> bool:
    return "MATLAB_class" in dataset.attrs


def _shape(dataset: Any) -> tuple[int, ...]:
    """MATLAB's axes are stored in reverse."""
    return tuple(dataset.shape[:: -1 if _is_matlab(dataset) else 1])


def _opened(path: Path) -> Any:
    h5py = require("h5py", "h5py", "Reading HDF5 or MAT v7.3")
    if not h5py.is_hdf5(path):
        raise UnreadableError("The file is not HDF5.")
    return h5py.File(path, "r", **_CHUNK_CACHE)


def _numeric_datasets(file: Any) -> dict[str, Any]:
    """List them by their paths. Links, which may lead to other files, are not followed."""
    datasets = {}

    def note(name: str, item: Any) -> None:
        is_array = getattr(item, "shape", None) and not name.startswith("#")  # MATLAB's own.
        if is_array and item.attrs.get("MATLAB_class") != b"char" and is_numeric(item.dtype):
            datasets[name] = item

    file.visititems(note)
    return datasets
