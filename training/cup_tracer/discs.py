"""The discs that the tracer learns from, each as the patch and the outline that it is given."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srcl.datasets._varied import draw_varied_disc
from srcl.features._pictures import as_image, mask_box
from srcl.features.disc._field import find_field
from srcl.features.disc._frame import DiscFrame, mask_radii, outline_radii
from srcl.features.disc._locator import find_disc
from srcl.features.disc._tracer import small_patch
from srcl.features.disc._vectors import disc_patch, profiles, with_first_guess
from srcl.grading.cups._drawn import cup_outline

SIZE, SPAN = 112, 0.72
LEAST_CONFIDENCE = 0.75


class Disc(NamedTuple):
    patch: np.ndarray
    edge: np.ndarray
    guess: float  # The features' linear guess at the ratio, in units of its own.
    cup: np.ndarray | None = None


def describe(image, frame, cup=None):
    patch, _ = disc_patch(image, frame.box, frame.eye)
    top, left, bottom, right = frame.box
    guess = with_first_guess(profiles(patch, (bottom - top) / (right - left)))[-1]
    return Disc(small_patch(patch), frame.edge, guess, cup)


def generated_disc(rng):
    ratio = 0.08 + 0.89 * rng.beta(2.0, 1.7)
    image, disc, cup = draw_varied_disc(SIZE, ratio, rng, span=SPAN, shift=0.005)
    box = mask_box(disc, disc.shape)
    frame = DiscFrame(box, disc_patch(image, box, None)[1], disc.shape)
    frame = replace(frame, radii=mask_radii(frame, disc))
    return describe(image, frame, cup_outline(cup, frame))


def real_disc(path):
    """Return None unless the search is sure of a disc that lies wholly in the picture."""
    image = as_image(path)
    found = find_disc(image, find_field(image))
    if found is None or found.confidence < LEAST_CONFIDENCE:
        return None
    if found.outline.min() < 0 or (found.outline > image.shape[:2]).any():
        return None
    frame = DiscFrame(found.box, disc_patch(image, found.box, None)[1], image.shape[:2])
    return describe(image, replace(frame, radii=outline_radii(frame, found.outline)))
