"""NumPy's NPY."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ._source import Plane, ScanError, Source


def read(path: Path) -> Source:
    array = _mapped(path)
    shape, dtype = array.shape, array.dtype.newbyteorder("=")
    # No scan is three or four pixels wide, so such a last axis holds colour.
    plane_ndim = 3 if len(shape) > 2 and shape[-1] in (1, 3, 4) else 2
    stack = shape[:-plane_ndim]
    if len(shape) < 2 or len(stack) > 2:
        raise ScanError(f"An array of shape {shape} is not a picture, a loop or a volume.")

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        for index in indices:
            # A new map for each plane, since pages of a lasting one count as memory in use.
            plane = np.array(_mapped(path)[np.unravel_index(index, stack or (1,))[: len(stack)]])
            yield plane.astype(dtype, copy=False).reshape(plane_shape)

    plane_shape = shape[-plane_ndim:]
    if plane_shape[2:] == (1,):
        plane_shape = plane_shape[:2]
    return Source(
        shape=plane_shape,
        dtype=dtype,
        read=planes,
        n_planes=int(np.prod(stack)),
        depth=stack[1] if len(stack) == 2 else 1,
        header=shape,
    )


def write(file: IO[bytes], planes: Iterator[Plane], source: Source, suffix: str) -> None:
    stack = tuple(size for size in (source.n_frames, source.depth) if size > 1)
    header = {
        "descr": np.lib.format.dtype_to_descr(source.dtype),
        "fortran_order": False,
        "shape": source.header or stack + source.shape,
    }
    np.lib.format.write_array_header_1_0(file, header)
    file.writelines(plane.tobytes() for plane in planes)


def _mapped(path: Path) -> Plane:
    return np.lib.format.open_memmap(path, mode="r")
