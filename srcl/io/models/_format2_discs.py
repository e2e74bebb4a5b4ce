"""The discs of format 2: features without the tracer's, and a cup made of the references' cups.

Files of that format were fitted with them, so their results must not change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.features._base import Sample, UngradableError
from srcl.features._measurement import Measurement
from srcl.features.disc._field import Field
from srcl.features.disc._frame import ANGLES, DiscFrame, Floats, outline_points
from srcl.features.disc._locator import FoundDisc, search_disc
from srcl.features.disc._transformer import DiscFeatures
from srcl.grading._coding import Coded
from srcl.grading.image_grader import ImageGrader

# A reference's cup is its centre, half its height and width, and its radii within those bounds.
_CUP_ANGLES = ANGLES[::3]
# The mean of all cups counts as this much weight. It decides where no weighted reference has one.
_MEAN_CUP_WEIGHT = 0.1
_FITTING_ROUNDS = 8


class Format2DiscFeatures(DiscFeatures):
    """Its vector leaves out the traced cup, and it calls no disc ungradable."""

    @property
    def _describes_cup(self) -> bool:
        return False

    def _search(self, image: NDArray[Any], field: Field) -> FoundDisc | None:
        return search_disc(image, field, is_whole=self.framing == "whole")

    def _describe(self, sample: Sample) -> Measurement:
        try:
            return replace(super()._describe(sample), ungradable=None)
        except UngradableError as error:
            raise ValueError(str(error)) from None


class Format2Grader(ImageGrader):
    """It draws the mean of its references' cups, until it is fitted or adapted again."""

    reference_cups_: Floats | None = None

    def _cups(self, measured: Sequence[Measurement], coded: Coded) -> list[Floats]:
        if self.reference_cups_ is None:
            return super()._cups(measured, coded)
        weights = coded.explanation.weights if coded.explanation else None
        means = _mean_cups(self.reference_cups_, weights, len(measured))
        return list(map(_fit_cup, means, coded.grades, (item.frame for item in measured)))  # type: ignore[arg-type]

    def _note(self, measured: Sequence[Measurement]) -> None:
        super()._note(measured)
        self.reference_cups_ = None


def _mean_cups(cups: Floats, weights: Floats | None, count: int) -> Floats:
    """Return the references' cups under each image's weights, or without any their plain mean."""
    drawn = cups[:, 2] > 0
    if not drawn.any():
        return np.tile(np.concatenate([[0, 0], np.ones(cups.shape[1] - 2)]), (count, 1))
    # Negative weights sharpen a grade, but would bend an outline out of any real shape.
    shares = np.zeros((count, len(cups))) if weights is None else np.maximum(weights, 0)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    shares = shares[:, drawn] + _MEAN_CUP_WEIGHT / drawn.sum()
    return np.asarray(shares @ cups[drawn] / shares.sum(axis=1, keepdims=True))


def _fit_cup(mean: Floats, grade: float, disc: DiscFrame) -> Floats:
    """Return a mean cup as points of the disc's frame, as high as the grade says."""
    center, half_size, radii = mean[:2], mean[2:4], mean[4:]
    offsets = outline_points(np.interp(ANGLES, _CUP_ANGLES, radii, period=2 * np.pi))
    offsets -= (offsets.min(axis=0) + offsets.max(axis=0)) / 2
    offsets *= half_size / np.ptp(offsets, axis=0)
    return _fit_into(disc, center, offsets, float(np.clip(grade, 0, 1)))


def _fit_into(disc: DiscFrame, center: Floats, offsets: Floats, ratio: float) -> Floats:
    """Scale a cup to its height. Where it then crosses the disc's edge, it follows that edge."""
    edge = outline_points(disc.radii)
    top, bottom = edge[:, 0].min(), edge[:, 0].max()
    height = ratio * (bottom - top)
    middle = np.clip(center[0], top + height / 2, max(bottom - height / 2, top + height / 2))
    points = np.array([middle, center[1]]) + offsets * height / np.ptp(offsets[:, 0])
    for _ in range(_FITTING_ROUNDS if height else 0):
        reach = np.interp(np.arctan2(*points.T), ANGLES, disc.radii, period=2 * np.pi)
        shrinkage = np.minimum(reach / np.maximum(np.hypot(*points.T), 1e-12), 1)
        if shrinkage.min() == 1:
            break
        points *= shrinkage[:, None]
        points[:, 0] = middle + (points[:, 0] - middle) * height / np.ptp(points[:, 0])
    return np.asarray(points)
