"""The files that show what was filtered and what was removed."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from kpca_nlm._pipeline import Frame
from srcl._common.checks import result_dtype

from ._formats import output_format
from ._scan import Scan
from ._stored import Plane
from ._write import write_scan

_NO_CHANGE = 128
_EIGHT_BIT_FORMATS = ("picture", "gif", "video")


class MapFile:
    """One value for each pixel. They wait on disk, so that memory does not grow with a loop."""

    def __init__(self, path: Path, scan: Scan, guard: dict[str, Any]) -> None:
        self._path, self._scan, self._guard = path, scan, guard
        self._dtype: np.dtype[Any] = np.dtype(np.uint8)

    def __enter__(self) -> Self:
        if not self._path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {self._path}: its folder does not exist.")
        self._waiting = tempfile.TemporaryFile(dir=self._path.parent)
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.close()

    def add(self, frame: Frame) -> None:
        self._waiting.write(np.ascontiguousarray(self._values(frame), self._dtype).data)

    @staticmethod
    def write_all(files: Sequence["MapFile"]) -> None:
        """Write each file inside the one before it, so that none is named if another fails."""
        if not files:
            return
        file, scan = files[0], files[0]._scan

        def frames() -> Iterator[Plane]:
            file._waiting.seek(0)
            for _ in range(scan.n_frames):
                frame = np.empty(scan.frame_shape, file._dtype)
                file._waiting.readinto(frame.data)
                yield frame
            MapFile.write_all(files[1:])

        write_scan(file._path, frames(), like=scan, dtype=file._dtype, **file._guard)

    def _values(self, frame: Frame) -> Plane:
        raise NotImplementedError


class MaskFile(MapFile):
    def _values(self, frame: Frame) -> Plane:
        return np.uint8(255) * frame.tissue


class RemovedFile(MapFile):
    def __init__(self, path: Path, scan: Scan, guard: dict[str, Any]) -> None:
        super().__init__(path, scan, guard)
        if output_format(path, scan.path, scan._format).name not in _EIGHT_BIT_FORMATS:
            self._dtype = np.dtype(result_dtype(scan.dtype))
        elif scan.dtype != np.uint8:
            raise ValueError(
                f"{path.name} can show the removed part of an 8-bit scan only, and this one holds "
                f"{scan.dtype.name}. Write TIFF or NPY instead."
            )

    def _values(self, frame: Frame) -> Plane:
        removed = frame.removed()
        return removed if self._dtype.kind == "f" else np.rint(removed + _NO_CHANGE).clip(0, 255)
