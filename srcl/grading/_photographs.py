"""The images of one call, with their masks, cups and eyes, on their way to measurements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from srcl._common.checks import as_grades
from srcl._runtime import run_tasks
from srcl.features._base import (
    ImageFeatures,
    ImageInput,
    Measurement,
    list_sources,
    raise_for_bad_images,
)
from srcl.features._foreign import fit_foreign, measure_foreign
from srcl.features._pictures import as_sequence, one_per_image
from srcl.grading._grades import Limits, check_range, is_missing, list_some
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._shapes import CUP_LENGTH, with_cup
from srcl.grading.tuning._folds import Indices

_FRAMINGS = {
    "mask": "a mask",
    "crop": "the picture taken as a crop",
    "located": "the region found automatically",
    "window": "the central window",
}


@dataclass(frozen=True)
class Photographs:
    """Images as the user gave them, or the measurements that stand for them."""

    images: Sequence[Any]
    inputs: Sequence[ImageInput]
    cups: Sequence[Any]
    are_measured: bool

    @classmethod
    def given(cls, images: Any, masks: Any, eyes: Any, cups: Any = None) -> Photographs:
        images = as_sequence(images)
        n_measured = sum(isinstance(image, Measurement) for image in images)
        if 0 < n_measured < len(images):
            raise TypeError("images must be all pictures or all measurements, not some of each.")
        if n_measured and any(extra is not None for extra in (masks, cups, eyes)):
            raise ValueError("Measurements already hold their masks, cups and eyes; give none.")
        cups = one_per_image(cups, "cups", len(images))
        return cls(images, list_sources(images, masks, eyes), cups, bool(n_measured))

    def __len__(self) -> int:
        return len(self.images)

    def with_cups_in_masks(self) -> Photographs:
        """Where no cup is given, look for one in the disc's mask."""
        pairs = zip(self.inputs, self.cups, strict=True)
        return replace(self, cups=[given.mask if cup is None else cup for given, cup in pairs])

    def take(self, rows: Indices) -> Photographs:
        is_stack = isinstance(self.images, np.ndarray)
        images: Any = self.images[rows] if is_stack else [self.images[i] for i in rows]  # type: ignore[call-overload]
        inputs, cups = ([values[i] for i in rows] for values in (self.inputs, self.cups))
        return replace(self, images=images, inputs=inputs, cups=cups)

    def fit_features(
        self, features: Any, grades: Floats | None, n_jobs: int | None
    ) -> tuple[Any, bool]:
        """Return a fitted copy of the features, and whether it saw the grades."""
        if self.are_measured:
            raise TypeError("Features are fitted on pictures, not on their measurements.")
        if isinstance(features, ImageFeatures):
            return clone(features)._fit(self.inputs, n_jobs), False
        if not hasattr(features, "fit") or not hasattr(features, "transform"):
            raise TypeError(f"features must be a scikit-learn transformer, got {features!r}.")
        return fit_foreign(features, self.images, self.inputs, grades)

    def measure(
        self, features: Any, n_jobs: int | None, *, pictures: bool = False
    ) -> list[Measurement]:
        if self.are_measured:
            return list(self.images)
        if isinstance(features, ImageFeatures):
            found = features._measure(self.inputs, n_jobs, thumbnails=pictures)
        else:
            found = self._measure_foreign(features, n_jobs, pictures)
        if all(cup is None for cup in self.cups):
            return found
        work = zip(found, (given.mask for given in self.inputs), self.cups, strict=True)
        return run_tasks(lambda arguments: with_cup(*arguments), work, n_jobs)

    def stack(self, measured: Sequence[Measurement]) -> NDArray[Any]:
        """Return the vectors, or raise one error that lists the bad images."""
        raise_for_bad_images(measured, self.images)
        return np.array([item.vector for item in measured])

    def _measure_foreign(
        self, features: Any, n_jobs: int | None, pictures: bool
    ) -> list[Measurement]:
        """Another library's transformer fails for a whole batch, so halve it to find the cause."""
        try:
            return measure_foreign(features, self.images, self.inputs, n_jobs, thumbnails=pictures)
        except ValueError as error:
            if len(self) == 1:
                return [Measurement(error=str(error))]
        halves = map(self.take, np.array_split(np.arange(len(self)), 2))
        return [m for half in halves for m in half._measure_foreign(features, n_jobs, pictures)]


def with_framing_warning(item: Measurement, framings: Sequence[str]) -> Measurement:
    if not framings or item.framing is None or item.framing in framings:
        return item
    usual = " or ".join(_FRAMINGS[framing] for framing in framings)
    note = f"graded with {_FRAMINGS[item.framing]}, but the references with {usual}"
    return item if note in item.warnings else replace(item, warnings=(*item.warnings, note))


def complete_grades(
    grades: Any, ratios: Iterable[float | None], limits: Limits, count: int
) -> Floats:
    """Return checked grades, with the ratio of the cup in place of each missing one."""
    given = np.full(count, None) if grades is None else np.asarray(grades, dtype=object)
    if given.shape in ((count,), (count, 1)):
        pairs = zip(given.flat, ratios, strict=True)
        given = np.array([ratio if is_missing(grade) else grade for grade, ratio in pairs], object)
        if rows := [f"row {row}" for row, grade in enumerate(given) if grade is None]:
            raise ValueError(
                f"grades is None or NaN in {list_some(rows)}. Only a disc with the masks of both "
                "its outline and its cup needs no grade."
            )
    values = as_grades("grades", given, length=count).copy()
    check_range(values, limits, "grades")
    return values


def stack_cups(
    measured: Sequence[Measurement], earlier: Floats | None = None, n_earlier: int = 0
) -> NDArray[Any] | None:
    """Return a row for each earlier reference and each new one, or None if none has a cup."""
    if earlier is None and all(item.cup is None for item in measured):
        return None
    cups = np.zeros((n_earlier + len(measured), CUP_LENGTH), dtype=np.float32)
    cups[:n_earlier] = 0 if earlier is None else earlier
    for row, item in enumerate(measured, n_earlier):
        cups[row] = 0 if item.cup is None else item.cup
    return cups
