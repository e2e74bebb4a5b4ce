"""The public reader."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kpca_nlm.tissue._finder import SAMPLE_PLANES, TissueFinder, spread_indices
from srcl._common.checks import check_choice
from srcl._common.decoder.picture import JPEG_SIGNATURE, signature
from srcl._common.decoder.stored import UnreadableError, decoding
from srcl._common.output import StrPath
from srcl._runtime import checkpoint

from ._axes import StoredArray, arrange, check_axes
from ._formats import DICOM_SERIES, Format, data_files, input_format
from ._rf import envelope_of, refuse_rf
from ._stored import Plane, StoredScan

Stack = Literal["auto", "frames", "volume"]


class Scan:
    """An ultrasound file, whose frames are read when they are asked for. See `read_scan`.

    A still picture has one frame. So has a volume, whose frame has three axes.

    Attributes
    ----------
    path : pathlib.Path
        The file, or the folder of a DICOM series.
    files : tuple of pathlib.Path
        Every file that is read: a detached header's data, or a series' slices in order.
    format : str
        Such as "picture", "dicom", "dicom_series" or "nrrd".
    n_frames : int
        The number of frames.
    frame_shape : tuple of int
        ``(rows, columns)`` or ``(slices, rows, columns)``. A frame with colour or transparency has
        one more axis, last.
    dtype : numpy.dtype
        The type of the frames' values.
    value_range : tuple of float
        The lowest and the highest value that the file can hold. Infinite for floating point.
    channels : int
        1 for grey and 3 for RGB, or one more with transparency.
    colour : bool
        Whether frames are RGB. Palette and YBR files are read as RGB.
    inverted : bool
        Whether the lowest value shows as white, as in DICOM's MONOCHROME1.
    is_envelope : bool
        Whether the frames are the magnitude of complex samples, of I and Q, or of demodulated RF.
    spacing : tuple of float or None
        Millimetres along each axis of `frame_shape`, if the file gives any that can be trusted.
    frame_time : float or None
        Seconds from one frame to the next, if the file gives them.
    region : numpy.ndarray of bool or None
        The rows and columns in which the header says that 2-D tissue is, if it says.
    warnings : tuple of str
        What was left out of the file, or distrusted in its header.

    Examples
    --------
    >>> from pydicom.examples import get_path
    >>> from kpca_nlm.io import read_scan
    >>> scan = read_scan(get_path("ct"))
    >>> scan.format, scan.n_frames, scan.frame_shape, scan.spacing
    ('dicom', 1, (128, 128), (0.661468, 0.661468))
    """

    def __init__(
        self, path: Path, files: Sequence[Path], format: Format, stored: StoredScan, as_loop: bool
    ) -> None:
        self._format, self._as_filed = format, stored
        self._stored = stored = stored.as_loop() if as_loop else stored
        self.path, self.files, self.format = path, tuple(files), format.name
        self.n_frames = stored.n_frames
        self.frame_shape = (stored.depth,) * (stored.depth > 1) + stored.shape[:2]
        self.dtype, self.value_range = stored.dtype, stored.value_range
        self.channels, self.colour = stored.channels, stored.channels > 2
        self.inverted, self.is_envelope = stored.inverted, stored.is_envelope
        self.region, self.warnings = stored.region, stored.warnings
        geometry = stored.geometry
        self.frame_time = geometry.t.measured
        axes = (geometry.z, geometry.y, geometry.x)[-len(self.frame_shape) :]
        # NIfTI holds single precision, and a scan should be filtered alike in any format.
        steps = tuple(float(str(np.float32(axis.step))) for axis in axes)
        self.spacing = steps if all(axis.unit for axis in axes) else None

    def frames(self, indices: Iterable[int] | None = None) -> Iterator[NDArray[Any]]:
        """Yield frames in turn, without holding them all in memory.

        Parameters
        ----------
        indices : iterable of int, optional
            The frames to read, in rising order. By default, all.

        Yields
        ------
        numpy.ndarray
        """
        chosen = range(self.n_frames) if indices is None else [self._index(i) for i in indices]
        if any(first >= second for first, second in pairwise(chosen)):
            raise ValueError("indices must rise, since a loop is read from start to end.")
        return self._frames(chosen)

    def frame(self, index: int = 0) -> NDArray[Any]:
        """Return one frame.

        Parameters
        ----------
        index : int, default=0
            Its number, which counts from the end if it is negative.

        Returns
        -------
        numpy.ndarray
        """
        (frame,) = self.frames([index])
        return frame

    def tissue(self, index: int = 0) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Return a frame's brightness and the mask of its tissue, as `despeckle_file` sees them.

        Parameters
        ----------
        index : int, default=0
            As in `frame`.

        Returns
        -------
        brightness, tissue : numpy.ndarray
            Floating point and boolean, each of ``frame_shape``.
        """
        return self._finder.separate(self.frame(index))

    def _index(self, index: int) -> int:
        if not -self.n_frames <= index < self.n_frames:
            raise ValueError(f"There is no frame {index}: the file has {self.n_frames}.")
        return index % self.n_frames

    def _frames(self, indices: Sequence[int]) -> Iterator[Plane]:
        depth = self._stored.depth
        planes = self._planes([index * depth + z for index in indices for z in range(depth)])
        while group := list(islice(planes, depth)):
            yield np.stack(group) if depth > 1 else group[0]

    def _planes(self, indices: Sequence[int]) -> Iterator[Plane]:
        count = 0
        with decoding():
            for plane in islice(self._stored.read(indices), len(indices)):
                checkpoint()
                if plane.shape != self._stored.shape:
                    raise UnreadableError("The pixels do not have the shape that the header gives.")
                count += 1
                yield plane
        if count < len(indices):
            raise UnreadableError("The file has fewer frames than it had when it was opened.")

    @cached_property
    def _finder(self) -> TissueFinder:
        stored = self._stored
        return TissueFinder(
            list(self._planes(spread_indices(stored.n_planes, SAMPLE_PLANES))),
            is_volume=stored.depth > 1,
            value_range=stored.value_range,
            inverted=stored.inverted,
            region=stored.region,
        )


def read_scan(
    path: StrPath | Sequence[StrPath],
    *,
    stack: Stack = "auto",
    variable: str | None = None,
    axes: str | None = None,
    rf: bool = False,
) -> Scan:
    """Open a picture, a loop or a volume.

    The formats are PNG, JPEG, BMP, GIF, TIFF, DICOM, NIfTI, MetaImage, NRRD, video, NPY, NPZ, MAT
    and HDF5. Complex samples are read as their magnitude.

    Parameters
    ----------
    path : path-like or sequence of path-like
        The file. DICOM is known by its content, and the other formats by their extension. A folder,
        or several files, are the slices of one DICOM series, which are ordered by position.
    stack : {"auto", "frames", "volume"}
        Whether several planes are the frames of a loop or the slices of a volume. "auto" takes them
        for a volume where the file gives them places in space.
    variable : str, optional
        The array to read from MAT, HDF5 or NPZ, such as "iq" or "scan/envelope". It is needed if
        the file holds several that could be images. Other formats ignore it.
    axes : str, optional
        A letter for each axis of an array, in the order in which its file lists them, such as
        "YXT": Y is rows, X columns, Z slices, T frames, C colour, and Q the I and Q of complex
        samples. An array whose axes are in doubt is refused without it. Pictures, video and DICOM
        ignore it.
    rf : bool, default=False
        Whether the file holds beamformed RF, which is then read as the magnitude of
        `kpca_nlm.demodulate`, along the rows or columns that have the carrier. RF is refused
        without it.

    Returns
    -------
    Scan

    Warns
    -----
    UserWarning
        If a part of the file is left out, or a part of its header cannot be trusted.

    Examples
    --------
    >>> from pydicom.examples import get_path
    >>> from kpca_nlm.io import read_scan
    >>> scan = read_scan(get_path("rgb_color"))
    >>> scan.n_frames, scan.frame().shape
    (1, (240, 320, 3))
    >>> brightness, tissue = scan.tissue()
    >>> bool(tissue[150, 100]), bool(tissue[200, 160])
    (True, False)
    """
    scan = open_scan(path, stack, variable, axes, rf)
    warn_of(path if isinstance(path, str | os.PathLike) else scan.path, scan.warnings)
    return scan


def find_series(paths: Iterable[StrPath]) -> list[tuple[Path, ...]]:
    """Group the DICOM slices among some files by their folder and series, from their headers.

    Parameters
    ----------
    paths : iterable of path-like
        Files of any kind.

    Returns
    -------
    list of tuple of pathlib.Path
        Each group can be given to `read_scan`. A file that is not a single DICOM frame, or cannot
        be read, is a group of its own.

    Examples
    --------
    >>> from pydicom.examples import get_path
    >>> from kpca_nlm.io import find_series
    >>> [len(group) for group in find_series([get_path("ct"), get_path("mr")])]
    [1, 1]
    """
    groups: dict[tuple[Path, str | None], list[Path]] = {}
    for path in map(Path, paths):
        checkpoint()
        series = DICOM_SERIES.module.series_of(path)
        groups.setdefault((path if series is None else path.parent, series), []).append(path)
    return [tuple(group) for group in groups.values()]


def read_mask(
    path: StrPath, *, variable: str | None = None, axes: str | None = None
) -> NDArray[np.bool_]:
    """Read a mask from any format that `read_scan` takes.

    Parameters
    ----------
    path : path-like
        A file that is black or transparent outside the mask.
    variable : str, optional
        As in `read_scan`.
    axes : str, optional
        The axes of the scan that it is for. They hold for a mask with as many, not counting any
        C or Q that it lacks.

    Returns
    -------
    numpy.ndarray of bool
        Of shape ``(rows, columns)``, or with the planes of a stack on a first axis.

    Examples
    --------
    >>> import numpy, tempfile
    >>> from kpca_nlm.io import read_mask
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     numpy.save(f"{folder}/mask.npy", [[0, 2], [1, 0]])
    ...     read_mask(f"{folder}/mask.npy").tolist()
    [[False, True], [True, False]]
    """
    place, files, format, stored = _read(path, variable)
    if isinstance(stored, StoredArray):
        options = [] if axes is None else [check_axes(axes), re.sub("[CQ]", "", axes.upper())]
        with decoding():
            stored = arrange(
                stored, next((a for a in options if len(a) == len(stored.shape)), None)
            )
    scan = Scan(place, files, format, stored, as_loop=True)
    is_jpeg = signature(scan.files[0]).startswith(JPEG_SIGNATURE) and scan.format == "picture"
    # tifffile marks any array of bool as white at zero, though True is what its owner meant.
    is_negative = scan.inverted and scan.dtype.kind in "ui"
    mask = np.empty((scan.n_frames, *scan.frame_shape), bool)
    for index, frame in enumerate(scan.frames()):
        plane = np.atleast_3d(scan._stored.invert(frame) if is_negative else frame)
        has_alpha = plane.shape[-1] in (2, 4)
        values = np.abs(plane[..., : plane.shape[-1] - has_alpha]).max(axis=-1)
        # JPEG rings, so its black is not zero.
        mask[index] = values > (values.max() / 2 if is_jpeg else 0)
        if has_alpha:
            mask[index] &= plane[..., -1] > 0
    return mask[0] if len(mask) == 1 else mask


def open_scan(
    path: StrPath | Sequence[StrPath],
    stack: str = "auto",
    variable: str | None = None,
    axes: str | None = None,
    rf: bool = False,
) -> Scan:
    """Do what `read_scan` does, but leave the warnings in `Scan.warnings` alone."""
    check_choice(stack, "stack", ("auto", "frames", "volume"))
    letters = None if axes is None else check_axes(axes)
    place, files, format, stored = _read(path, variable)
    with decoding():
        if isinstance(stored, StoredArray):
            stored = arrange(stored, letters)
        if rf:
            stored = envelope_of(stored)
        else:
            refuse_rf(stored)
    if stack == "volume":
        stored = stored.as_volume()
    return Scan(place, files, format, stored, as_loop=stack == "frames")


def warn_of(path: StrPath, messages: Iterable[str]) -> None:
    """Raise a file's warnings at the caller of a public function."""
    for message in messages:
        warnings.warn(f"{path}: {message}", stacklevel=3)


def _read(
    path: StrPath | Sequence[StrPath], variable: str | None
) -> tuple[Path, list[Path], Format, StoredScan | StoredArray]:
    """Return a scan's place, its files, its format, and what that format's reader finds."""
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [Path(each).absolute() for each in given]
    if not paths:
        raise ValueError("path is an empty list.")
    place = Path(os.path.commonpath(paths))
    with decoding():
        if len(paths) > 1 or place.is_dir():
            series = DICOM_SERIES.module
            stored = series.read(paths) if len(paths) > 1 else series.read_folder(place)
            return place, stored.header.paths, DICOM_SERIES, stored
        format = input_format(place)
        stored = format.module.read(place, *[variable] * format.has_variables)
    return place, [place, *data_files(place)], format, stored
