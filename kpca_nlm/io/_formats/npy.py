"""NumPy's NPY."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from srcl._common.decoder.stored import UnreadableError, cut_short

from .._axes import Index, StoredArray
from .._stored import Output, Plane, StoredScan
from .arrays import bare_array, gathered, output_layout


def read(path: Path) -> StoredArray:
    with path.open("rb") as file:
        shape, dtype = read_array_header(file)
        n_bytes = path.stat().st_size - file.tell()
    if n_bytes < (expected := math.prod(shape) * dtype.itemsize) and not dtype.hasobject:
        raise cut_short(n_bytes, expected, "bytes of pixels")

    def take(index: Index) -> Plane:
        """Map the file anew for each plane, since pages of a lasting map count as memory in use."""
        return np.asarray(np.lib.format.open_memmap(path, mode="r")[index])

    return bare_array(shape, dtype, lambda: nullcontext(take))


def write(output: Output, planes: Iterator[Plane], scan: StoredScan) -> None:
    layout = output_layout(scan, "numpy")
    letters = [letter for letter, size in layout if size > 1]
    if letters != sorted(letters, key="TZYXC".index):
        planes = iter(gathered(planes, scan, layout, "an array whose frames are not first"))
    header = {
        "descr": np.lib.format.dtype_to_descr(scan.dtype),
        "fortran_order": False,
        "shape": tuple(size for _, size in layout),
    }
    np.lib.format.write_array_header_1_0(output.file, header)
    output.file.writelines(plane.tobytes() for plane in planes)


def read_array_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    try:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
    except ValueError as error:
        raise UnreadableError("The file is not NPY, or is cut short in its header.") from error
    if is_first_version:
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype
