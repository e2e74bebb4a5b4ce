"""NumPy's NPZ: a ZIP archive of NPY files."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np

from srcl._common.decoder.stored import UnreadableError

from .._axes import StoredArray, is_numeric
from .._stored import Output, Plane, StoredScan, check_fits_memory
from . import npy
from .arrays import DEFAULT_VARIABLE, bare_array, read_variable


def read(path: Path, variable: str | None) -> StoredArray:
    if not zipfile.is_zipfile(path):
        raise UnreadableError("The file is not NPZ, or is cut short before its index.")
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    headers[member.removesuffix(".npy")] = npy.read_array_header(file)

    def read_array(name: str) -> StoredArray:
        shape, dtype = headers[name]
        check_fits_memory(math.prod(shape) * dtype.itemsize, "NPZ")

        @cache
        def load() -> Plane:
            with np.load(path, allow_pickle=False) as arrays:
                return np.asarray(arrays[name])

        return bare_array(shape, dtype, lambda: nullcontext(load().__getitem__))

    shapes = {name: shape for name, (shape, dtype) in headers.items() if is_numeric(dtype)}
    return read_variable(shapes, variable, read_array)


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    check_fits_memory(scan.n_bytes, "NPZ")
    member = zipfile.ZipInfo(f"{scan.variable or DEFAULT_VARIABLE}.npy")  # With a fixed date.
    member.compress_type = zipfile.ZIP_DEFLATED
    with (
        zipfile.ZipFile(output.file, "w") as archive,
        archive.open(member, "w", force_zip64=True) as file,
    ):
        npy.write(output._replace(file=file), planes, scan)
