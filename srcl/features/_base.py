"""What the image transformers share: reading, threads, and reporting bad images."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._common.photographs import read_reduced
from .._runtime import one_blas_thread, run_tasks
from ._pictures import (
    Box,
    Picture,
    as_eye,
    as_image,
    as_mask,
    as_sequence,
    fit_within,
    is_path,
    one_per_image,
    resample,
    scale_box,
    square_round,
    whole_box,
)
from .disc._frame import DiscFrame

_THUMBNAIL_SIDE = 96
_OVERVIEW_SIDE = 192
_CLOSEUP_SIDE = 320
_CLOSEUP_REACH = 1.5
_OUTLINE_COLOUR = (0, 255, 255)
_MAX_LISTED = 20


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
    frame : DiscFrame or None
        Where the disc lies. This and the rest are for discs alone.
    confidence : float or None
        How sure the search is of the disc, from 0 to 1. None unless it was searched for.
    focus, exposure : float or None
        From 0 to 1, which is best. A score under 0.5 has a warning.
    cup : ndarray or None
        A reference's cup in the frame of its disc. It is noted after the vector is made.
    cup_ratio : float or None
        That cup's height over the disc's, if the disc's mask was given too.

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
    frame: DiscFrame | None = None
    confidence: float | None = None
    focus: float | None = None
    exposure: float | None = None
    cup: NDArray[np.float32] | None = None
    cup_ratio: float | None = None


class ImageInput(NamedTuple):
    """An image, its mask and its eye, as the user gave them."""

    image: Picture
    mask: Picture | None = None
    eye: Any = None


@dataclass(frozen=True)
class Sample:
    """One decoded image and what the user said about it."""

    image: NDArray[Any]
    shape: tuple[int, int]  # At full size.
    mask: NDArray[np.bool_] | None
    eye: str | None
    picture: Any  # What it was decoded from.

    @classmethod
    def read(cls, source: ImageInput, *, min_side: int | None = None) -> "Sample":
        """With `min_side`, a large JPEG is decoded at a fraction of its size, but not below it."""
        picture, mask, eye = source
        if min_side is not None and isinstance(picture, str | os.PathLike):
            pixels, shape = read_reduced(picture, min_side)
            image = as_image(pixels)
        else:
            image = as_image(picture)
            shape = image.shape[:2]
        return cls(
            image, shape, None if mask is None else as_mask(mask, shape), as_eye(eye), picture
        )

    @property
    def reduction(self) -> int:
        """How many of the picture's pixels lie along each pixel of `image`."""
        return round(self.shape[0] / len(self.image))

    def reduced_at_most(self, reduction: float) -> "Sample":
        """Decode the picture again if it was reduced by more."""
        if self.reduction <= max(reduction, 1):
            return self
        pixels, _ = read_reduced(self.picture, int(min(self.shape) / max(reduction, 1)))
        return replace(self, image=as_image(pixels))


def list_sources(
    images: Iterable[Picture], masks: Iterable[Any] | None, eyes: Iterable[Any] | None
) -> list[ImageInput]:
    images = as_sequence(images)
    masks, eyes = (
        one_per_image(masks, "masks", len(images)),
        one_per_image(eyes, "eyes", len(images)),
    )
    return [ImageInput(*given) for given in zip(images, masks, eyes, strict=True)]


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


def raise_for_bad_images(measured: Sequence[Measurement], images: Sequence[Any]) -> None:
    errors = [(index, item.error) for index, item in enumerate(measured) if item.error is not None]
    if errors:
        raise ValueError(
            f"{len(errors)} of {len(measured)} images cannot be used:{_listing(errors, images)}"
        )


def stack_vectors(measured: Sequence[Measurement], images: Sequence[Any]) -> NDArray[np.float32]:
    """Return one row for each image, or raise one error that lists the bad ones."""
    raise_for_bad_images(measured, images)
    notes = [(index, note) for index, item in enumerate(measured) for note in item.warnings]
    if notes:
        warnings.warn(f"Check these images:{_listing(notes, images)}", stacklevel=3)
    return np.array([item.vector for item in measured])


def _listing(entries: Sequence[tuple[int, str]], images: Sequence[Any]) -> str:
    lines = [
        f"\n  {os.fspath(images[index]) if is_path(images[index]) else f'image {index}'}: {text}"
        for index, text in entries[:_MAX_LISTED]
    ]
    rest = len(entries) - _MAX_LISTED
    return "".join(lines) + (f"\n  and {rest} more" if rest > 0 else "")


class ImageFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer from images to vectors that can also say what it found in each image."""

    n_jobs: int | None

    def fit(
        self,
        images: Iterable[Picture],
        y: Any = None,
        *,
        masks: Iterable[Picture | None] | None = None,
        eyes: Iterable[str | None] | None = None,
    ) -> Self:
        """Learn what the features need from the images. The grades `y` are never used."""
        return self._fit(list_sources(images, masks, eyes))

    def transform(
        self,
        images: Iterable[Picture],
        *,
        masks: Iterable[Picture | None] | None = None,
        eyes: Iterable[str | None] | None = None,
    ) -> NDArray[np.float32]:
        """Return one row of features for each image.

        Parameters
        ----------
        images : sequence of arrays or paths
            Grey or RGB, of any size.
        masks : sequence of arrays, paths or None, optional
            The region to describe in each image; None leaves it to be found.
        eyes : sequence of str or None, optional
            "right" or "left" ("OD", "OS", "R", "L"). Only `DiscFeatures` uses them.

        Returns
        -------
        ndarray of shape (n_images, n_features), float32

        Raises
        ------
        ValueError
            If any image cannot be used. The message lists them, each with its cause.
        """
        images = as_sequence(images)
        return stack_vectors(self._measure(list_sources(images, masks, eyes)), images)

    def fit_transform(
        self, images: Iterable[Picture], y: Any = None, **regions: Any
    ) -> NDArray[np.float32]:
        """`fit`, then `transform`, each with the same `masks` and `eyes`."""
        images = as_sequence(images)
        return self.fit(images, **regions).transform(images, **regions)

    def _fit(self, sources: Sequence[ImageInput], n_jobs: int | None = None) -> Self:
        self._check_parameters()
        with one_blas_thread():
            self._learn(sources, self.n_jobs if n_jobs is None else n_jobs)
        return self

    def _measure(
        self, sources: Sequence[ImageInput], n_jobs: int | None = None, *, thumbnails: bool = False
    ) -> list[Measurement]:
        check_is_fitted(self)
        self._check_parameters()
        n_jobs = self.n_jobs if n_jobs is None else n_jobs
        with one_blas_thread():
            return run_tasks(partial(self._measure_one, thumbnails=thumbnails), sources, n_jobs)

    def _measure_one(self, source: ImageInput, *, thumbnails: bool) -> Measurement:
        """A thread holds one photograph at a time, and a bad one stops nothing."""
        try:
            sample = self._read(source)
            found = self._describe(sample)
            return with_pictures(found, sample.reduced_at_most(1).image) if thumbnails else found
        except (ValueError, OSError) as error:
            return Measurement(error=cause_of(error, source[0]))

    def _read(self, source: ImageInput) -> Sample:
        return Sample.read(source)

    def _check_parameters(self) -> None:
        """Raise ValueError for a bad one, so that it is not blamed on each image."""

    def _learn(self, sources: Sequence[ImageInput], n_jobs: int | None) -> None:
        """Set the fitted state, passing over images that cannot be used."""
        raise NotImplementedError

    def _describe(self, sample: Sample) -> Measurement:
        """Raise ValueError, naming the cause, for an image that cannot be described."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
