"""Read one photograph or mask from a file, whatever its extension says."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl._common.decoder.picture import (
    TIFF_SIGNATURES,
    Picture,
    open_picture,
    signature,
)
from srcl._common.decoder.stored import StoredImage, UnreadableError, check_size, decoding
from srcl._common.dicom import is_dicom

# Below the size at which Pillow starts to warn, and three times a 24-megapixel fundus camera.
MAX_PIXELS = 80_000_000
PHOTOGRAPH_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".dcm",
    ".dicom",
)
MASK_SUFFIXES = (*PHOTOGRAPH_SUFFIXES, ".mat", ".npy")


class PhotographError(ValueError):
    """A file that cannot be used as a photograph or mask; the message names file and cause."""


def read_photograph(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read a JPEG, PNG, TIFF, BMP, GIF or DICOM photograph, upright and in RGB.

    Parameters
    ----------
    path : str or path-like
        The content decides the format, so the extension may be wrong or absent.

    Returns
    -------
    ndarray of shape (rows, columns, 3)
        uint8, uint16 for a deeper file, or float32 for a floating-point TIFF. The dtype's usual
        range (0 to 1 for floats) runs from black to white. Transparent pixels come out black.

    Examples
    --------
    >>> from pydicom.data import get_testdata_file
    >>> from srcl.io import read_photograph
    >>> read_photograph(get_testdata_file("examples_rgb_color.dcm")).shape
    (240, 320, 3)
    """
    return read_reduced(path, None)[0]


def read_reduced(
    path: str | os.PathLike[str], min_side: int | None, *, windowed: bool = False
) -> tuple[NDArray[Any], tuple[int, int]]:
    """Do what `read_photograph` does, and return the photograph's full rows and columns too.

    A JPEG is decoded at a half, a quarter or an eighth of its size, which is several times as
    fast, so long as its shorter side keeps `min_side` pixels. Other formats come whole.

    With `windowed`, a grey file comes as one channel of numbers in any range that rise toward
    white, after the window or look-up table that a DICOM file states.
    """
    with _naming(path):
        image = _open(Path(path), min_side=min_side)
        pixels = _only_plane(image)
        is_windowed = windowed and pixels.shape[2] == 1
        pixels = _through_window(pixels, image) if is_windowed else _full_range(pixels, image)
        if pixels.shape[2] in (2, 4):
            pixels = _over_black(pixels)
    rows, columns = image.full_size if isinstance(image, Picture) else pixels.shape[:2]
    if pixels.shape[2] == 1 and not is_windowed:
        pixels = np.repeat(pixels, 3, axis=2)
    return pixels, (rows, columns)


def read_labels(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Return the values in a mask file as (rows, columns, channels); transparent pixels are 0."""
    with _naming(path):
        suffix = Path(path).suffix.lower()
        if suffix == ".mat":
            labels = _read_matlab(Path(path))
        elif suffix == ".npy":
            labels = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            image = _open(Path(path), keep_indices=True)
            labels = _only_plane(image)
            if image.inverted:
                labels = image.invert(labels)
            if labels.shape[2] in (2, 4):
                labels = np.where(labels[..., -1:] == 0, 0, labels)
        if suffix in (".mat", ".npy"):
            if labels.ndim != 2 or labels.size == 0:
                raise UnreadableError(
                    f"A mask has two dimensions, but this has shape {labels.shape}."
                )
            check_size(labels.shape[0], labels.shape[1], MAX_PIXELS)
        if labels.dtype.kind not in "bui" and not np.isfinite(labels).all():
            raise UnreadableError("The mask holds NaN or infinity.")
    return np.atleast_3d(labels.view(np.uint8) if labels.dtype == bool else np.asarray(labels))


def is_photograph(path: Path) -> bool:
    """Tell whether a file found in a folder is meant as a photograph."""
    if path.suffix.lower() in PHOTOGRAPH_SUFFIXES:
        return True
    try:
        return is_dicom(path)
    except OSError:
        return False


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        with decoding():
            yield
    except UnreadableError as error:
        raise PhotographError(f"{os.fspath(path)}: {error}") from error.__cause__


def _open(path: Path, *, keep_indices: bool = False, min_side: int | None = None) -> StoredImage:
    start = signature(path)
    if not start:
        raise UnreadableError("The file is empty.")
    # The libraries for DICOM and TIFF are slow to import, and most photographs need neither.
    if is_dicom(path):
        from srcl._common.decoder.dicom import open_dicom

        return open_dicom(path, MAX_PIXELS)
    if start in TIFF_SIGNATURES:
        from srcl._common.decoder.tiff import as_one_picture, open_tiff

        return as_one_picture(open_tiff(path, MAX_PIXELS, keep_indices=keep_indices))
    return open_picture(path, MAX_PIXELS, keep_indices=keep_indices, min_side=min_side)


def _only_plane(image: StoredImage) -> NDArray[Any]:
    """Return (rows, columns, 1 to 4 channels): grey or RGB, then alpha if there is any."""
    if image.n_planes > 1:
        raise UnreadableError(
            f"The file holds {image.n_planes} frames. Save the one to grade as a file of its own."
        )
    (plane,) = image.read([0])
    return np.atleast_3d(plane)


def _read_matlab(path: Path) -> NDArray[Any]:
    from scipy.io.matlab import loadmat, matfile_version, whosmat

    with path.open("rb") as file:
        if matfile_version(file)[0] == 2:
            raise UnreadableError("A mask cannot be read from MAT v7.3. Save it with -v7.")
        shapes = {name: shape for name, shape, _ in whosmat(file)}
        if len(shapes) != 1 and "mask" not in shapes:
            raise UnreadableError(f"No variable is called 'mask' among {sorted(shapes)}.")
        name = "mask" if "mask" in shapes else next(iter(shapes))
        check_size(shapes[name][0], int(np.prod(shapes[name][1:])), MAX_PIXELS)
        return np.asarray(loadmat(file, variable_names=[name])[name])


def _through_window(pixels: NDArray[Any], image: StoredImage) -> NDArray[Any]:
    if pixels.dtype.kind == "c":
        raise UnreadableError("The picture holds complex numbers.")
    if (header := getattr(image, "header", None)) is not None:
        from pydicom.pixels import apply_modality_lut, apply_voi_lut

        pixels = apply_modality_lut(pixels, header)
        # Some scanners write an empty window, or one of no width.
        if header.get("VOILUTSequence") or np.all(header.get("WindowWidth") or 0):
            pixels = apply_voi_lut(pixels, header)
    return pixels.astype(np.float32) * (-1 if image.inverted else 1)


def _full_range(pixels: NDArray[Any], image: StoredImage) -> NDArray[Any]:
    """Make the usual range of uint8, uint16 or float32 run from black to white."""
    low, high = (0, 1) if pixels.dtype == bool else image.stored_range or (None, None)
    if low is None or high is None:
        if pixels.dtype not in (np.uint8, np.uint16):
            pixels = _within_usual_range(pixels)
    elif pixels.dtype not in (np.uint8, np.uint16) or high != np.iinfo(pixels.dtype).max:
        dtype = np.uint8 if high - low <= 255 else np.uint16
        shades = np.clip((pixels.astype(np.float32) - low) / (high - low), 0, 1)
        pixels = np.rint(shades * np.iinfo(dtype).max).astype(dtype)
    if image.inverted:
        pixels[..., 0] = 1 - pixels[..., 0] if pixels.dtype.kind == "f" else ~pixels[..., 0]
    return pixels


def _within_usual_range(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.dtype.kind == "c" or not np.isfinite(pixels).all():
        raise UnreadableError("The picture holds NaN, infinity or complex numbers.")
    low, high = pixels.min(), pixels.max()
    white = 1 if pixels.dtype.kind == "f" else 255 if pixels.itemsize == 1 else 65535
    if low < 0 or high > white:
        raise UnreadableError(
            f"The picture's {pixels.dtype} values run from {low:g} to {high:g}, so black and white "
            f"are unknown. Save it with 8 or 16 bits, or with values from 0 to {white}."
        )
    return pixels.astype({1: np.float32, 255: np.uint8, 65535: np.uint16}[white])


def _over_black(pixels: NDArray[Any]) -> NDArray[Any]:
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    is_float = pixels.dtype.kind == "f"
    opaque = 1 if is_float else np.iinfo(pixels.dtype).max
    # Some programs leave an unused fourth channel at zero.
    if alpha.min() == opaque or not alpha.any():
        return np.ascontiguousarray(colour)
    blended = colour * (alpha / np.float32(opaque))
    return np.asarray(blended if is_float else np.rint(blended), dtype=pixels.dtype)
