"""What holds for a model or for a whole batch, in the words that every output uses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from srcl.features._measurement import Measurement
from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import spread_evenly
from srcl.grading.uncertainty._calibration import Calibration, Cut
from srcl.grading.uncertainty._neighbors import ReferenceSpace
from srcl.grading.uncertainty._shift import FEWEST_IMAGES, LEAST_COLOUR_SHIFT, ShiftTest

NOT_CALIBRATED = (
    "This model is not calibrated for this camera: the error is unknown until the model is adapted "
    "to 10 or more of your own grades. Until then, use its grades to rank images, not to clear any."
)
UNLIKE_BATCH = (
    "This batch as a whole is unlike the references, as from another camera or population, so "
    "its grades may be biased and no interval or referral cut holds for it. Adapt the model to 10 "
    "or more of your own grades."
)
NO_BETTER_THAN_GUESSING = (
    "This model is no better than guessing: on held-out references, giving every image the median "
    "grade errs about as little. Do not rely on its grades. Check that each grade belongs to its "
    "image, add references, or try other features, as with the task embedding."
)
_FRAMINGS = {
    "mask": "a mask",
    "crop": "the picture taken as a crop",
    "located": "the region found automatically",
    "window": "the central window",
}
# More images would cost time, and show no shift that is large enough to matter.
_MOST_COMPARED = 500


def model_caveats(
    calibration: Calibration, confidence: float | None = None, cut: Cut | None = None
) -> list[str]:
    """Return what keeps a model from its word, on an interval or a cut that was asked for."""
    caveats = []
    if not calibration.is_measured:
        caveats.append(NOT_CALIBRATED)
    elif confidence is not None and not calibration.can_promise(confidence):
        caveats.append(
            f"The references come from too few patients to promise an interval of "
            f"{100 * confidence:g}%, so any grade is possible."
        )
    if cut is not None and not cut.is_promised:
        outcome = "" if cut.chance else ", so every image is referred"
        caveats.append(
            f"Only {cut.n_cases} held-out references reach the threshold, which is too few to "
            f"promise a sensitivity of {cut.sensitivity:g}{outcome}."
        )
    return caveats


def guessing_caveats(calibration: Calibration) -> list[str]:
    """Say if the gain over the median grade is one that chance could give."""
    manual = calibration.manual
    if len(manual) < 2 or not np.ptp(manual):
        return []
    gains = np.abs(manual - np.median(manual)) - np.abs(manual - calibration.held_out.predicted)
    # A patient's images may all err alike, so they count as one.
    standard_error = gains.std(ddof=1) * np.sqrt(calibration.patient_size / len(gains))
    return [] if gains.mean() > standard_error else [NO_BETTER_THAN_GUESSING]


def framing_caveats(measured: Sequence[Measurement], usual: Sequence[str]) -> list[str]:
    others = sorted({item.framing for item in measured if item.framing} - set(usual))
    return [
        f"Images were graded with {_FRAMINGS[framing]}, but the references with "
        f"{' or '.join(_FRAMINGS[each] for each in usual)}."
        for framing in (others if usual else ())
    ]


def is_unlike(
    measured: Sequence[Measurement],
    space: ReferenceSpace | None,
    looks: Floats | None,
    patient_size: float,
) -> bool:
    """Tell whether a batch differs from the references, in its features or its camera's colours."""
    usable = [item for item in measured if item.vector is not None]
    if len(usable) < FEWEST_IMAGES:
        return False
    sample = [usable[row] for row in spread_evenly(len(usable), _MOST_COMPARED)]
    new_looks = np.array([item.look for item in sample if item.look is not None], float)
    colours = None if looks is None else ShiftTest(looks, np.zeros(len(looks)), LEAST_COLOUR_SHIFT)
    if colours and colours.is_shifted(new_looks, patient_size):
        return True
    vectors = np.array([item.vector for item in sample])
    return space is not None and space.is_unlike(vectors, patient_size)
