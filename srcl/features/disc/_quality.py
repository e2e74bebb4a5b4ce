"""Whether a picture could be a fundus photograph, and whether its disc is sharp and well lit."""

from typing import NamedTuple

import numpy as np

from srcl.features._filters import smooth
from srcl.features._pictures import Pixels

from ._vectors import DISC_MEAN, PATCH_RADII, mean_over

_POOR = 0.5
# The usual ratio of fine to coarse detail. A blur of 3% of the disc's width halves it.
_SHARP = 0.44
_WELL_LIT = 0.4
_CLIPPED, _MOST_CLIPPED = 0.98, 0.8
# The least contrast of vessels, as a share of the disc's brightness, on which a cup can be read.
# Under 1% of ORIGA's set A have less, and most of CSDI's discs behind a dense cataract do.
_LEAST_CONTRAST = 0.006
_TO_THE_EDGE = mean_over(PATCH_RADII < 1.05)
_RIM_AND_RETINA = np.array(
    [mean_over((PATCH_RADII > 0.7) & (PATCH_RADII < 0.95)), mean_over(PATCH_RADII > 1.1)]
)


class Quality(NamedTuple):
    """The scores run from 0 to 1, and one under a half has a note."""

    focus: float
    exposure: float
    notes: tuple[str, ...]
    ungradable: str | None


def has_retinal_colours(colours: Pixels) -> bool:
    """Tell whether most of these (pixel, channel) values could be a retina's, which is not blue."""
    red, green, blue = colours.T
    return bool(np.mean(blue <= 1.1 * np.maximum(red, green) + 0.02) > 0.5)


def assess(patch: Pixels) -> Quality:
    """Score a `disc_patch`."""
    colours = patch.transpose(2, 0, 1).reshape(3, -1)
    focus = min(_fine_detail(patch) / _SHARP, 1.0)
    light = min(float((colours @ DISC_MEAN).max()) / _WELL_LIT, 1.0)
    # Good photographs often clip red, and green within the cup. The rim must keep its green.
    headroom = max(1 - float((colours[1] > _CLIPPED) @ DISC_MEAN) / _MOST_CLIPPED, 0.0)
    faults = {
        "the disc is blurred": focus,
        "the disc is underexposed": light,
        "the disc is overexposed": headroom,
    }
    notes = tuple(note for note, score in faults.items() if score < _POOR)
    ungradable = None
    if _vessel_contrast(patch) < _LEAST_CONTRAST:
        cause = " and ".join(notes) or "the view is hazy, as through a cataract"
        ungradable = f"the disc's vessels cannot be made out: {cause}"
    return Quality(focus, min(light, headroom), notes, ungradable)


def camera_look(patch: Pixels) -> Pixels:
    """Return the log colours of the rim and of the retina, which a large cup hardly changes."""
    return np.asarray(_RIM_AND_RETINA @ np.log(patch.reshape(-1, 3) + 0.04)).ravel()


def _vessel_contrast(patch: Pixels) -> float:
    green = patch[..., 1]
    detail = np.abs(smooth(green, 1.1) - smooth(green, 3.0))
    return float(_TO_THE_EDGE @ detail.ravel() / (_TO_THE_EDGE @ green.ravel() + 1e-6))


def _fine_detail(patch: Pixels) -> float:
    """Compare detail of a vessel's width with detail of a cup's, which blur changes far less."""
    grey = patch[..., 1] + 0.25 * patch[..., 0]
    fine, middle, coarse, broad = (smooth(grey, sigma) for sigma in (1.0, 2.0, 4.0, 8.0))
    small, large = (_TO_THE_EDGE @ np.abs(band).ravel() for band in (fine - middle, coarse - broad))
    return float(small / (large + 1e-9))
