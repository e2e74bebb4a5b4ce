"""What the image transformers share: reading, threads, and reporting bad images."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._common.photographs import read_reduced
from .._runtime import one_blas_thread, run_tasks
from ._inputs import ImageInput, Inputs
from ._masks import as_mask
from ._measurement import Measurement as Measurement
from ._measurement import cause_of, take_fingerprint, with_pictures
from ._pictures import Picture, as_eye, as_image, magnify_box


class UngradableError(ValueError):
    """The picture was read, but what is to be graded cannot be seen in it."""


@dataclass(frozen=True)
class Sample:
    """One decoded image and what the user said about it."""

    image: NDArray[Any]
    shape: tuple[int, int]  # At full size.
    mask: NDArray[np.bool_] | None
    eye: str | None
    picture: Any  # What it was decoded from.

    @classmethod
    def read(
        cls, source: ImageInput, *, min_side: int | None = None, is_disc: bool = False
    ) -> "Sample":
        """With `min_side`, a large JPEG is decoded at a fraction of its size, but not below it."""
        picture, mask, eye = source
        if min_side is not None and isinstance(picture, str | os.PathLike):
            pixels, shape = read_reduced(picture, min_side)
            image = as_image(pixels)
        else:
            image = as_image(picture)
            shape = image.shape[:2]
        region = None if mask is None else as_mask(mask, shape, is_disc=is_disc)
        return cls(image, shape, region, as_eye(eye), picture)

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


class ImageFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer from images to vectors that can also say what it found in each image."""

    n_jobs: int | None
    _pictures_at_once = 1  # How many a command hands to a worker.

    def fit(
        self,
        images: Iterable[Picture],
        y: Any = None,
        *,
        masks: Iterable[Picture | None] | None = None,
        eyes: Iterable[str | None] | None = None,
    ) -> Self:
        """Learn what the features need from the images. The grades `y` are never used."""
        return self._fit(Inputs.of(images, masks, eyes).refuse_empty())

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
        inputs = Inputs.of(images, masks, eyes).refuse_empty()
        measured = self._measure(inputs)
        vectors = inputs.stack(measured)
        inputs.warn_of([item.warnings for item in measured])
        return vectors

    def fit_transform(
        self, images: Iterable[Picture], y: Any = None, **regions: Any
    ) -> NDArray[np.float32]:
        """`fit`, then `transform`, each with the same `masks` and `eyes`."""
        images = Inputs.of(images).images
        return self.fit(images, **regions).transform(images, **regions)

    def _fit(self, sources: Inputs, n_jobs: int | None = None) -> Self:
        self._check_parameters()
        with one_blas_thread():
            self._learn(sources, self.n_jobs if n_jobs is None else n_jobs)
        return self

    def _measure(
        self, sources: Inputs, n_jobs: int | None = None, *, pictures: bool = False
    ) -> list[Measurement]:
        check_is_fitted(self)
        self._check_parameters()
        n_jobs = self.n_jobs if n_jobs is None else n_jobs
        with one_blas_thread():
            return run_tasks(partial(self._measure_one, pictures=pictures), sources, n_jobs)

    def _measure_one(self, source: ImageInput, *, pictures: bool) -> Measurement:
        """A thread holds one photograph at a time, and a bad one stops nothing."""
        try:
            sample = self._read(source)
            found = self._describe(sample)
            box = magnify_box(found.box or (0, 0, *sample.shape), 1 / sample.reduction)
            found = replace(found, fingerprint=take_fingerprint(sample.image, box))
            return with_pictures(found, sample.reduced_at_most(1).image) if pictures else found
        except UngradableError as error:
            return Measurement(error=str(error), ungradable=str(error))
        except (ValueError, OSError) as error:
            return Measurement(error=cause_of(error, source.image))

    def _read(self, source: ImageInput) -> Sample:
        return Sample.read(source)

    def _refresh(self, found: Measurement) -> Measurement:
        """Return an earlier measurement as these features, fitted since, would have made it."""
        return found

    def _check_parameters(self) -> None:
        """Raise ValueError for a bad one, so that it is not blamed on each image."""

    def _learn(self, sources: Inputs, n_jobs: int | None) -> None:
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
