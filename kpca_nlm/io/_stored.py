"""What every format's reader returns and its writer takes, and the limits that they share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from srcl._common.decoder.stored import Plane as Plane
from srcl._common.decoder.stored import StoredImage, UnreadableError, check_size

from ._geometry import UNKNOWN, Geometry

MAX_PLANE_PIXELS = 8192 * 8192
MAX_VOLUME_VOXELS = 512**3
MAX_WHOLE_BYTES = 2**31  # For the formats whose library cannot take a frame at a time.

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class StoredScan(StoredImage):
    """A file's planes, which are the frames of a loop or the slices of volumes, and their scale."""

    depth: int = 1  # Planes in one volume; 1 for pictures and loops.
    geometry: Geometry = field(default_factory=Geometry)
    region: Mask | None = None  # Where the header says that 2-D tissue is.
    is_envelope: bool = False  # The planes are the magnitude of IQ samples.
    rf_type: str | None = None  # PLUS's word for the layout, if the header says that this is RF.
    layout: tuple[tuple[str, int], ...] = ()  # Each axis of the file's array: letter and length.
    variable: str | None = None  # The array's name, in a file that may hold several.
    notes: Mapping[str, str] = field(default_factory=dict)  # Free fields, such as tracking.
    header: Any = None  # A format's own record, which its writer knows by its type.

    def __post_init__(self) -> None:
        check_limits(self.shape, self.n_planes, self.depth)
        if self.dtype.kind not in "buif":
            raise UnreadableError(f"The pixels must be numbers, not {self.dtype}.")
        if self.channels > 4:
            raise UnreadableError(f"A pixel has {self.channels} channels; at most 4 can be read.")

    @classmethod
    def of(cls, image: StoredImage, **details: Any) -> Self:
        """Return a decoder's image with the `details` that only a scan has."""
        shared = {each.name: getattr(image, each.name) for each in fields(StoredImage)}
        return cls(**shared | details)

    @property
    def n_frames(self) -> int:
        return self.n_planes // self.depth

    @property
    def n_bytes(self) -> int:
        return self.n_planes * math.prod(self.shape) * self.dtype.itemsize

    def as_loop(self) -> Self:
        """Return the scan with each plane as a frame."""
        if self.depth == 1:
            return self
        t = self.geometry.t
        t = t._replace(step=t.step / self.depth) if t.unit and self.n_frames > 1 else UNKNOWN
        return replace(self, depth=1, geometry=replace(self.geometry, t=t, times=None))

    def as_volume(self) -> Self:
        """Return a loop's frames as the slices of one volume."""
        if self.depth > 1:
            return self
        geometry = replace(self.geometry, t=UNKNOWN, times=None)
        return replace(self, depth=self.n_planes, geometry=geometry)


class Output(NamedTuple):
    """Where a writer puts a scan. Nothing gets its real name until all is written."""

    file: IO[bytes]
    suffix: str
    description: str
    names: Sequence[str]  # Of `file`, and then of any others that the format needs.
    folder: Path | None = None  # Where those others are to be written.

    def open_other(self, name: str) -> IO[bytes]:
        assert self.folder is not None
        return (self.folder / name).open("wb")


def check_limits(shape: Sequence[int], n_planes: int = 1, depth: int = 1) -> None:
    """Refuse an empty image, or one past the limits, before any pixel is read."""
    rows, columns = int(shape[0]), int(shape[1])
    check_size(rows, columns, MAX_PLANE_PIXELS, n_planes * min(*shape, 1))
    if rows * columns * depth > MAX_VOLUME_VOXELS:
        raise UnreadableError(
            f"The volume has {depth} x {rows} x {columns} voxels; "
            f"the limit is {MAX_VOLUME_VOXELS:,} in all."
        )


def check_fits_memory(n_bytes: int, format_name: str) -> None:
    """Refuse an array that is too large for a format that is handled in one piece."""
    if n_bytes > MAX_WHOLE_BYTES:
        raise UnreadableError(
            f"The pixels take {n_bytes:,} bytes; the limit for {format_name}, which is held in "
            f"memory whole, is {MAX_WHOLE_BYTES:,}."
        )


def require_dtype(scan: StoredScan, format_name: str, *dtypes: str) -> None:
    """Refuse a format that would lose the scan's bit depth."""
    if scan.dtype.name not in dtypes:
        advice = ", or give a dynamic range if they are an envelope" * (scan.channels == 1)
        raise ValueError(
            f"{format_name} cannot hold {scan.dtype.name} pixels. "
            f"Write TIFF or NPY instead{advice}."
        )
