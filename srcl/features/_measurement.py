"""All that is kept of one image: its vector, what was found in it, and small pictures."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._pictures import (
    Box,
    Pixels,
    fit_within,
    is_path,
    resample,
    sample_pixels,
    scale_box,
    square_round,
    whole_box,
)
from ._surround import blank_surround
from .disc._frame import DiscFrame, Floats

_THUMBNAIL_SIDE = 96
_OVERVIEW_SIDE = 192
_CLOSEUP_SIDE = 320
_CLOSEUP_REACH = 1.5
_OUTLINE_COLOUR = (0, 255, 255)
# A fingerprint's cells on each side of the picture, and the pixels sampled on each side of a cell.
_CELLS, _CELL_SAMPLES = 16, 12


@dataclass(frozen=True)
class Measurement:
    """All that is kept of one image. Exactly one of `vector` and `error` is set.

    Attributes
    ----------
    vector : ndarray or None
        The features.
    error : str or None
        Why the image cannot be used.
    warnings : tuple of str
    box : (top, left, bottom, right) or None
        The region that was described, in the image's pixels.
    thumbnail, overview : ndarray of uint8 or None
        Small pictures of the region, and of the whole image with the region marked.
    framing : {"mask", "located", "crop", "window"} or None
        How the region was chosen. Vectors are comparable only when it was done the same way.
    closeup : ndarray of uint8 or None
        A large picture of the region, neither stretched nor mirrored.
    closeup_box : (top, left, bottom, right) or None
        What that picture covers.
    fingerprint : ndarray or None
        A few numbers that are nearly the same for any copy of the picture.
    frame : DiscFrame or None
        Where the disc lies. This and the rest are for discs alone.
    confidence : float or None
        How sure the search is of the disc, from 0 to 1. None unless it was searched for.
    focus, exposure : float or None
        From 0 to 1, which is best. A score under 0.5 has a warning.
    cup : ndarray or None
        The outline of a drawn cup, in the frame of its disc. The vector never depends on it.
    cup_ratio : float or None
        That cup's height over the disc's, if the disc's mask was given too.
    saw_model : bool
        A reference whose grader saw a model's answer is learnt from, but left out of the held-out
        errors, which it would make look too small.
    ungradable : str or None
        Why the disc cannot be read. If none was found, this is the `error` too.
    patch, traced : ndarray or None
        The disc as the tracer sees it, and the cup's outline as it was traced there.
    tracer : str or None
        Which weights traced it. A model with others traces the patch again.
    disc_dice : float or None
        How well the disc that the search finds alone overlaps the mask, if one was given.
    look : ndarray or None
        The colours in and round the disc, by which another camera is told.

    Examples
    --------
    >>> from srcl import ImageGrader
    >>> from srcl.datasets import make_discs
    >>> images = make_discs(1, random_state=0).images
    >>> [found] = ImageGrader("disc").fit_features(images).measure(images)
    >>> found.error, found.framing
    (None, 'located')
    """

    vector: NDArray[np.floating[Any]] | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    box: tuple[int, int, int, int] | None = None
    thumbnail: NDArray[np.uint8] | None = None
    overview: NDArray[np.uint8] | None = None
    framing: str | None = None
    closeup: NDArray[np.uint8] | None = None
    closeup_box: Box | None = None
    fingerprint: Pixels | None = None
    frame: DiscFrame | None = None
    confidence: float | None = None
    focus: float | None = None
    exposure: float | None = None
    cup: Floats | None = None
    cup_ratio: float | None = None
    saw_model: bool = False
    ungradable: str | None = None
    patch: NDArray[np.uint8] | None = None
    traced: Floats | None = None
    tracer: str | None = None
    disc_dice: float | None = None
    look: Pixels | None = None


def whole_pixels(box: Box) -> tuple[int, int, int, int]:
    top, left, bottom, right = (round(float(edge)) for edge in box)
    return top, left, max(bottom, top + 1), max(right, left + 1)


def cause_of(error: Exception, image: Any) -> str:
    """The error's message, less the image's own name."""
    if not is_path(image):
        return str(error)
    name = os.fspath(image)
    if isinstance(error, OSError) and error.strerror and str(error.filename) == name:
        return error.strerror
    return str(error).removeprefix(f"{name}: ")


def with_pictures(found: Measurement, image: NDArray[Any]) -> Measurement:
    image = blank_surround(image, found.box)
    whole = whole_box(image)
    box = found.box or whole
    shown = box if box == whole else scale_box(box, 1.2)
    overview = _as_bytes(resample(image, whole, fit_within(whole, _OVERVIEW_SIDE)))
    rows, columns = overview.shape[:2]
    top, bottom = np.clip(np.array(box[::2]) * rows // image.shape[0], 0, rows - 1)
    left, right = np.clip(np.array(box[1::2]) * columns // image.shape[1], 0, columns - 1)
    overview[[top, bottom], left : right + 1] = _OUTLINE_COLOUR
    overview[top : bottom + 1, [left, right]] = _OUTLINE_COLOUR
    thumbnail = _as_bytes(resample(image, shown, fit_within(shown, _THUMBNAIL_SIDE)))
    if found.frame is not None:
        top, left, bottom, right = found.frame.box
        reach = _CLOSEUP_REACH * max(bottom - top, right - left) / 2
        shown = square_round((top + bottom) / 2, (left + right) / 2, reach)
    closeup = _as_bytes(resample(image, shown, fit_within(shown, _CLOSEUP_SIDE)))
    return replace(
        found, thumbnail=thumbnail, overview=overview, closeup=closeup, closeup_box=shown
    )


def _as_bytes(pixels: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.rint(pixels * 255).astype(np.uint8)


def take_fingerprint(image: NDArray[Any], box: Box) -> Pixels:
    """Return coarse shades and the brightest of them, then the region as shares of the picture."""
    cells = sample_pixels(image, whole_box(image), (_CELLS, _CELLS), _CELL_SAMPLES).mean(axis=2)
    peak = max(float(cells.max()), 1e-6)
    place = np.divide(box, image.shape[:2] * 2)
    return np.concatenate([cells.ravel() / peak, [np.log(peak)], place], dtype=np.float32)
