"""Features of an optic disc that tell how far its cup reaches."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._checks import check_choice
from .._runtime import run_tasks
from ._base import ImageFeatures, Measurement, Sample, Source, whole_pixels
from ._disc_locator import Disc, crop_confidence, round_field, search_disc
from ._filters import close_vessels, gradient, smooth
from ._pictures import Box, Picture, Pixels, as_image, mask_box, resample, scale_box, whole_box

# Every disc is stretched to a circle in a square patch. Coordinates are in disc radii.
_SIDE = 96
_MARGIN = 1.15
_AXIS = ((np.arange(_SIDE) + 0.5) * 2 / _SIDE - 1).astype(np.float32) * _MARGIN
_DOWN, _ACROSS = np.meshgrid(_AXIS, _AXIS, indexing="ij")
_RADIUS = np.hypot(_DOWN, _ACROSS)
_WIDEST_VESSEL = 13

_PAPER_SIDE = 50
_PALLOR_LEVELS = np.array([0.15, 0.3, 0.45, 0.6, 0.75], np.float32)
# Edges and slopes then have about the same variance between discs, and pallor half of it.
_EDGE_WEIGHT, _SLOPE_WEIGHT, _PALLOR_WEIGHT = 0.13, 0.13, 0.09

_SMALL_DISC = 32
_FAINT_OUTLINE = 0.4

# A loose crop passes for either kind. To be comparable it should go the way the references went,
# so they set by how much a small disc's outline must beat a large central one.
_CROP_ALLOWANCES = {None: 0.1, "crop": 0.25, "whole": -0.1}
_BEST_CONFIDENCE = 0.75
_MOST_SURVEYED = 15


class DiscFeatures(ImageFeatures):
    """Describe the optic disc of a fundus photograph, for grading its cup-to-disc ratio.

    The disc is stretched to a circle and turned to one eye side. Its vessels are closed away and
    a slope in the lighting is removed. `transform` works without `fit`.

    Parameters
    ----------
    kind : {"profiles", "pixels"}, default="profiles"
        "profiles" gives edge strength and radial slope on a polar grid, and the height of the
        pale region at five levels. "pixels" gives the paper's 50x50 grey values, centred and of
        unit length, which suit ``SRCLRegressor(distance="surface")``.
    framing : {"auto", "whole", "crop"}, default="auto"
        What a picture with no mask shows. In a "whole" photograph the disc is found by
        `locate_disc`. A "crop" round the disc is used as given. "auto" takes a picture with a
        black surround as whole, and any other as a crop if the disc spans about half of it or
        more. With a mask, its outline is the disc's; a cup drawn in it is never read.
    n_jobs : int, optional
        Threads; -1 uses every core.

    Attributes
    ----------
    usual_framing_ : {"whole", "crop"} or None
        What "auto" made of the fitted pictures that had neither mask nor surround, if any.
        Borderline pictures are then taken the same way.

    Examples
    --------
    >>> from srcl.datasets import make_discs
    >>> from srcl.features import DiscFeatures
    >>> discs = make_discs(3, random_state=0)
    >>> DiscFeatures("pixels").transform(discs.images, masks=discs.masks, eyes=discs.eyes).shape
    (3, 2500)
    """

    def __init__(
        self, kind: str = "profiles", *, framing: str = "auto", n_jobs: int | None = None
    ) -> None:
        self.kind = kind
        self.framing = framing
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_choice("kind", self.kind, ("profiles", "pixels"))
        check_choice("framing", self.framing, ("auto", "whole", "crop"))

    def _learn(self, sources: Sequence[Source], n_jobs: int | None) -> None:
        unmasked = [image for image, mask, _ in sources if mask is None and self.framing == "auto"]
        surveyed = unmasked[:: len(unmasked) // _MOST_SURVEYED + 1]
        leads = [lead for lead in run_tasks(_survey, surveyed, n_jobs) if lead is not None]
        self.usual_framing_: str | None = None
        if leads:
            self.usual_framing_ = "crop" if np.median(leads) < _CROP_ALLOWANCES[None] else "whole"

    def _describe(self, sample: Sample) -> Measurement:
        box, framing, notes = self._find(sample)
        if min(box[2] - box[0], box[3] - box[1]) < _SMALL_DISC:
            notes.append(f"the disc is under {_SMALL_DISC} pixels across")
        patch = resample(sample.image, scale_box(box, _MARGIN), (_SIDE, _SIDE))
        # Red is often saturated over the whole disc.
        grey = patch[..., 1] if self.kind == "pixels" else patch[..., 1] + patch[..., 2]
        if np.ptp(grey[_RADIUS < 1]) < 1e-4:
            raise ValueError("the disc is blank")
        surface = _disc_surface(grey, sample.eye)
        vector = _pixels(surface) if self.kind == "pixels" else _profiles(surface)
        return Measurement(vector, warnings=tuple(notes), box=whole_pixels(box), framing=framing)

    def _find(self, sample: Sample) -> tuple[Box, str, list[str]]:
        """Return the disc's bounds, how they were chosen, and any warnings."""
        image = sample.image
        if sample.mask is not None:
            return mask_box(sample.mask, image.shape), "mask", []
        as_given = scale_box(whole_box(image), 1 / _MARGIN)
        if self.framing == "crop":
            return as_given, "crop", []
        field = round_field(image)
        if self.framing == "auto" and field is None:
            needed = (
                crop_confidence(image) + _CROP_ALLOWANCES[getattr(self, "usual_framing_", None)]
            )
            disc = search_disc(image, None) if needed < _BEST_CONFIDENCE else None
            if _confidence(disc) < needed:
                return as_given, "crop", []
        else:
            disc = search_disc(image, field)
        if disc is None:
            raise ValueError("no optic disc was found; if there is one, give its mask")
        is_faint = disc.confidence < _FAINT_OUTLINE
        return disc.box, "located", ["the disc's outline is faint"] if is_faint else []

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _survey(picture: Picture) -> float | None:
    """Return the small outline's lead over the large one, for a picture with no black surround."""
    try:
        image = as_image(picture)
    except (ValueError, OSError):
        return None
    if round_field(image) is not None:
        return None
    return _confidence(search_disc(image, None)) - crop_confidence(image)


def _confidence(disc: Disc | None) -> float:
    return disc.confidence if disc else 0.0


def _disc_surface(grey: Pixels, eye: str | None) -> Pixels:
    """Return the brightness with no vessels, level round the rim, temporal side to the right."""
    grey = smooth(grey, 0.7)
    closed = close_vessels(grey, _WIDEST_VESSEL)
    if eye is None:
        # The temporal half is the brighter one, and the trunks of the vessels avoid it.
        evidence = (2 * grey - closed) * np.sign(_ACROSS)
        eye = "left" if evidence[_RADIUS < 0.8].sum() >= 0 else "right"
    if eye == "right":
        closed = closed[:, ::-1]
    rim = (_RADIUS > 0.85) & (_RADIUS < 1.1)
    level = closed - closed[rim].mean()
    for direction in (_DOWN, _ACROSS):
        level -= direction * ((level * direction)[rim].sum() / (direction[rim] ** 2).sum())
    return np.asarray(level / max(level[_RADIUS < 1].std(), 1e-5))


def _pixels(surface: Pixels) -> NDArray[np.float32]:
    image = np.broadcast_to(surface[..., None], (_SIDE, _SIDE, 3))
    values = resample(image, whole_box(image), (_PAPER_SIDE, _PAPER_SIDE))[..., 0].ravel()
    values = values - values.mean()
    return np.asarray(values / max(np.linalg.norm(values), np.float32(1e-6)))


def _profiles(surface: Pixels) -> NDArray[np.float32]:
    down, across = gradient(surface, 2)
    steepness = np.hypot(down, across)
    inward = -(down * _DOWN + across * _ACROSS) / _RADIUS
    usual = max(np.sqrt(np.mean(steepness[_RADIUS < 0.9] ** 2)), 1e-6)
    edges, slopes = (_polar_grid() @ values.ravel() / usual for values in (steepness, inward))
    blocks = [_EDGE_WEIGHT * edges, _SLOPE_WEIGHT * slopes, _PALLOR_WEIGHT * _pallor(surface)]
    return np.concatenate(blocks, dtype=np.float32)


def _pallor(surface: Pixels) -> Pixels:
    """Tell for each height whether the disc reaches each level between its rim and its peak."""
    surface = smooth(surface, 1.5)
    rim = np.median(surface[(_RADIUS > 0.75) & (_RADIUS < 0.95)])
    peak = np.percentile(surface[_RADIUS < 0.8], 98)
    pallor = (surface - rim) / max(peak - rim, 0.1)
    rows = np.where(_RADIUS < 0.9, pallor, -np.inf).max(axis=1)[np.abs(_AXIS) < 0.89]
    reached = np.tanh((rows - _PALLOR_LEVELS[:, None]) / 0.12)
    return np.asarray(reached.reshape(-1, 2).mean(axis=1))


@cache
def _polar_grid() -> Any:
    """A sparse matrix that averages a patch round 16 radii by 24 angles, the outer ones more."""
    angle = np.arctan2(_DOWN, _ACROSS)
    cells = []
    for radius in np.arange(0.05, 1.12, 0.07):
        for direction in np.arange(24) * 2 * np.pi / 24:
            spread = ((_RADIUS - radius) / 0.06) ** 2 / 2 + (
                1 - np.cos(angle - direction)
            ) / 0.25**2
            weights = np.where(spread < 7, np.exp(-spread), 0).ravel()
            cells.append(weights * radius**0.75 / weights.sum())
    return csr_array(np.array(cells, dtype=np.float32))
