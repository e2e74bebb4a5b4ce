"""The public writer."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from srcl._common.checks import check_number
from srcl._common.output import (
    InputFiles,
    StrPath,
    atomic_path,
    atomic_write,
    check_outputs,
    make_folder,
)
from srcl._runtime import checkpoint

from ._formats import DICOM, DICOM_SERIES, Format, files_of, output_format, scan_suffix
from ._scan import Scan
from ._stored import Output, Plane, StoredScan


def write_scan(
    path: StrPath,
    frames: Iterable[ArrayLike],
    *,
    like: Scan,
    description: str = "Despeckled",
    overwrite: bool = False,
    inputs: Iterable[StrPath] = (),
    dynamic_range: float | None = None,
    dtype: DTypeLike | None = None,
) -> None:
    """Write new frames with the bit depth, geometry and timing of the scan that they came from.

    The file appears whole or not at all.

    Parameters
    ----------
    path : path-like
        The new file, whose extension chooses the format. It may not be the scan's own. For a
        DICOM series, a name with no such extension is a folder, which gets a file for each slice.
    frames : iterable of array-like
        One for each frame of `like`, in its shape and units. They are rounded and clipped to its
        range where the file stores integers.
    like : Scan
        The source. DICOM output is a derived image that refers to it.
    description : str
        What was done, for DICOM's Derivation Description. Images of one source series with the
        same description form one new series.
    overwrite : bool
        Whether an existing file may be replaced.
    inputs : iterable of path-like
        More files that are never replaced, such as a mask.
    dynamic_range : float, optional
        Writes an envelope as an 8-bit picture of this many decibels. White is the largest value in
        `like`, so that all frames, and the pictures before and after filtering, share one scale.
    dtype : data-type, optional
        Says that the frames are not pictures but maps of this type, such as a mask, with one value
        for each pixel of ``like.frame_shape``. They keep the scan's geometry and timing.

    Examples
    --------
    >>> import tempfile
    >>> from pydicom.examples import get_path
    >>> from kpca_nlm.io import read_scan, write_scan
    >>> scan = read_scan(get_path("rgb_color"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_scan(f"{folder}/half.png", (frame / 2 for frame in scan.frames()), like=scan)
    ...     int(read_scan(f"{folder}/half.png").frame().max())
    128
    """
    format, files = _plan(Path(path), like)
    guard: dict[str, Any] = {"inputs": InputFiles([*like.files, *inputs]), "overwrite": overwrite}
    check_outputs(files, **guard)
    stored, planes = _prepare(frames, like, format, dynamic_range, dtype)
    names = [file.name for file in files]
    with ExitStack() as stack:
        if format == DICOM_SERIES and not Path(path).is_dir():
            make_folder(Path(path), guard["inputs"])
            stack.callback(_remove_if_empty, Path(path))
        if len(files) == 1:
            file = stack.enter_context(atomic_write(files[0], **guard))
            output = Output(file, scan_suffix(path), description, names)
        else:
            staged = stack.enter_context(atomic_path(files[0], **guard))
            file = stack.enter_context(staged.open("wb"))
            output = Output(file, scan_suffix(path), description, names, staged.parent)
        format.module.write(output, planes, stored)
        next(planes, None)  # A writer that stops at the last plane has not seen a surplus.


def output_files(path: StrPath, *, like: Scan | None = None) -> tuple[Path, ...]:
    """Return the files that `write_scan` would make: one, a header and its data, or a series."""
    return tuple(files_of(Path(path)) if like is None else _plan(Path(path), like)[1])


def _plan(path: Path, like: Scan) -> tuple[Format, list[Path]]:
    is_series = like._format == DICOM_SERIES
    if is_series and (path.is_dir() or not scan_suffix(path)):
        names = DICOM_SERIES.module.output_names(like._stored.header)
        return DICOM_SERIES, [path / name for name in names]
    format = output_format(path, like.path, like._format)
    if is_series and format == DICOM:
        raise ValueError("A DICOM series is written as a file for each slice, so name a folder.")
    return format, [path] if format == DICOM else files_of(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _prepare(
    frames: Iterable[ArrayLike],
    like: Scan,
    format: Format,
    dynamic_range: float | None,
    dtype: DTypeLike | None,
) -> tuple[StoredScan, Iterator[Plane]]:
    """Return the description of what is to be written, and its planes."""
    # A volume that was filtered slice by slice is a volume still, in a format that has them.
    stored = like._as_filed if format.holds_volumes else like._stored
    is_dicom = format in (DICOM, DICOM_SERIES)
    if is_dicom and (dynamic_range is not None or dtype is not None or like.is_envelope):
        raise ValueError(
            "DICOM output needs DICOM input, and holds its own kind of pixel. Write TIFF instead."
        )
    if dynamic_range is None and dtype is None:
        planes = _planes(frames, stored, like)
        if stored.inverted and not is_dicom and format.name != "tiff":  # Others show low as black.
            return replace(stored, inverted=False), map(stored.invert, planes)
        return stored, planes
    if dynamic_range is not None and dtype is not None:
        raise ValueError("dynamic_range writes 8 bits, so it cannot be given with dtype.")
    new = replace(
        stored,
        shape=stored.shape[:2],
        dtype=np.dtype(np.uint8 if dtype is None else dtype),
        stored_range=None,
        inverted=False,
    )
    if dynamic_range is not None:
        decibels = check_number(dynamic_range, "dynamic_range", strict=True)
        peak = _peak(like)
        frames = (_log_compressed(frame, peak, decibels) for frame in frames)
    return new, _planes(frames, new, like)


def _peak(envelope: Scan) -> float:
    peak = 0.0
    for frame in envelope.frames():
        values = frame[np.isfinite(frame)]
        if envelope.channels > 1 or envelope.inverted or values.min(initial=0) < 0:
            raise ValueError(
                "A dynamic range is for an envelope, which is grey and never negative. "
                "This scan is a picture already, or holds decibels."
            )
        peak = max(peak, float(values.max(initial=0)))
    return peak or 1.0


def _log_compressed(frame: ArrayLike, peak: float, decibels: float) -> Plane:
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = 1 + 20 * np.log10(np.asarray(frame, np.float64) / peak) / decibels
    return np.asarray(255 * np.fmin(np.fmax(levels, 0), 1))  # NaN, outside a fan, is black.


def _planes(frames: Iterable[ArrayLike], stored: StoredScan, like: Scan) -> Iterator[Plane]:
    shape, count = like.frame_shape + stored.shape[2:], 0
    is_integer = stored.dtype.kind in "ui"
    for count, frame in enumerate(map(np.asarray, frames), start=1):
        if count > like.n_frames:
            break
        if frame.shape != shape:
            raise ValueError(f"A frame has the shape {frame.shape}; the scan's have {shape}.")
        if frame.dtype.kind not in "buif":
            raise ValueError(f"Frames must hold real numbers, not {frame.dtype}.")
        for plane in frame.reshape(-1, *stored.shape):
            checkpoint()
            if stored.stored_range or (is_integer and plane.dtype != stored.dtype):
                if not np.isfinite(plane).all():
                    raise ValueError(f"Frame {count - 1} holds NaN or infinity.")
                values = plane.astype(np.float64)
                plane = np.clip(np.rint(values) if is_integer else values, *stored.value_range)
            yield np.ascontiguousarray(plane, stored.dtype)
    if count != like.n_frames:
        raise ValueError(f"There must be one frame for each of the scan's {like.n_frames}.")
