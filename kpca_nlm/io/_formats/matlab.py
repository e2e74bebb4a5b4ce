"""MATLAB's MAT: up to v7 through SciPy, and v7.3 as HDF5."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy.io.matlab import MatReadError, loadmat, matfile_version, savemat, whosmat

from srcl._common.decoder.stored import UnreadableError

from .._axes import StoredArray
from .._stored import Output, Plane, StoredScan, check_fits_memory, check_limits
from . import hdf5
from .arrays import DEFAULT_VARIABLE, bare_array, gathered, output_layout, read_variable

_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_HDF5_VERSION = 2


def read(path: Path, variable: str | None) -> StoredArray:
    with path.open("rb") as file:
        try:
            version, _ = matfile_version(file)
        except (MatReadError, ValueError, IndexError) as error:
            raise UnreadableError("The file is not MAT, or is cut short in its header.") from error
        if version == _HDF5_VERSION:
            return hdf5.read(path, variable)
        try:
            return _read(file, variable and variable.replace("/", "."))
        except OSError as error:  # SciPy's answer to a read past the end.
            raise UnreadableError("The file is cut short.") from error


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    is_plain = scan.channels == 1 or (scan.channels == 3 and scan.dtype.kind == "u")
    if not is_plain and scan.header != "matlab":
        raise ValueError("MAT output is for grey, or RGB of unsigned integers. Write TIFF instead.")
    name = re.split("[./]", scan.variable or "")[-1].partition("{")[0]
    name = name if re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII) else DEFAULT_VARIABLE
    savemat(output.file, {name: gathered(planes, scan, output_layout(scan, "matlab"), "MAT")})


def _read(file: IO[bytes], variable: str | None) -> StoredArray:
    listed = {name: (shape, kind) for name, shape, kind in whosmat(file)}
    shapes = {name: shape for name, (shape, kind) in listed.items() if kind in _TYPES}
    structs = [name for name, (_, kind) in listed.items() if kind in ("struct", "cell")]
    if variable is not None:
        structs = [name for name in structs if name == re.split("[.{(]", variable)[0]]
    elif any(sorted(shape)[-2] > 1 for shape in shapes.values()):
        structs = []
    if structs:  # The header does not say what a struct or a cell holds.
        fields = _load_structs(file, structs)
        shapes = {name: field.shape for name, field in fields.items()}
        return read_variable(shapes, variable, lambda name: _array(fields[name]))

    def read_array(name: str) -> StoredArray:
        shape, dtype = shapes[name], np.dtype(_TYPES[listed[name][1]])
        check_limits(sorted(shape)[-2:])
        check_fits_memory(math.prod(shape) * dtype.itemsize, "MAT before v7.3")
        return _array(_in_class(loadmat(file, variable_names=[name])[name], dtype))

    return read_variable(shapes, variable, read_array)


def _array(values: Plane) -> StoredArray:
    return bare_array(values.shape, values.dtype, lambda: nullcontext(values.__getitem__), "matlab")


def _in_class(values: Plane, dtype: np.dtype[Any]) -> Plane:
    """MATLAB stores whole numbers in a smaller type than their class."""
    is_complex = values.dtype.kind == "c"
    return values.astype(np.result_type(dtype, np.complex64) if is_complex else dtype, copy=False)


def _load_structs(file: IO[bytes], names: list[str]) -> dict[str, Plane]:
    """Load them twice, since SciPy gives either an array's class or its imaginary part."""

    def load(in_class: bool) -> dict[str, Plane]:
        loaded = loadmat(file, variable_names=names, mat_dtype=in_class)
        return dict(pair for name in names for pair in _numeric_fields(name, loaded[name]))

    with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        classes = {name: values.dtype for name, values in load(in_class=True).items()}
    return {name: _in_class(values, classes[name]) for name, values in load(in_class=False).items()}


def _numeric_fields(name: str, value: Any) -> Iterator[tuple[str, Plane]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "buifc":
        yield name, value
    elif value.dtype == object:
        for number, cell in enumerate(value.T.flat, start=1):
            yield from _numeric_fields(f"{name}{{{number}}}", cell)
    elif value.dtype.names:
        for number, struct in enumerate(value.T.flat, start=1):
            owner = name if value.size == 1 else f"{name}({number})"
            for field in value.dtype.names:
                yield from _numeric_fields(f"{owner}.{field}", struct[field])
