"""The transformer for optic discs: which region of a picture is the disc, and its vector."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from srcl._common.checks import check_choice
from srcl._common.dicom import read_laterality
from srcl.features._base import ImageFeatures, Sample, UngradableError
from srcl.features._inputs import ImageInput, Inputs
from srcl.features._measurement import Measurement, whole_pixels
from srcl.features._pictures import Box, Pixels, is_path, magnify_box, mask_box, scale_box

from . import _quality
from ._cup import dice
from ._field import Field, find_field
from ._frame import MARGIN, DiscFrame, mask_radii, outline_radii
from ._locator import FoundDisc, find_disc, look_at
from ._network import UNet, shipped_network
from ._tracer import N_CUP_FEATURES, cup_features, small_patch, trace_cup
from ._vectors import disc_patch, pixels, profiles, with_first_guess

_SMALL_DISC = 32
# A JPEG is decoded at no less than this on its shorter side, and again if that leaves the disc
# with fewer than these pixels.
_REDUCED_SIDE, _ENOUGH_DISC_PIXELS = 512, 60
# The pixels along a disc's outline, in a square that reaches this many radii.
_RING_REACH = 1.05
_RING = np.abs(np.hypot(*_RING_REACH * np.mgrid[-1:1:48j, -1:1:48j]) - 1) < _RING_REACH - 1
# A warning is given below this confidence, past this width of the edge in radii, and past this
# share of the outline out of view.
_DOUBTFUL, _WIDE_EDGE, _HIDDEN_SHARE = 0.75, 0.25, 0.03
_ROUNDING = 1e-5  # Of a feature, from one machine to another.
_NO_FUNDUS = "this is no fundus photograph"


class DiscRegion(NamedTuple):
    """The disc's bounds in the decoded image, and how they were chosen."""

    box: Box
    framing: str
    found: FoundDisc | None = None
    confidence: float | None = None
    notes: tuple[str, ...] = ()


class DiscFeatures(ImageFeatures):
    """Describe the optic disc of a fundus photograph, for grading its cup-to-disc ratio.

    The disc is stretched to a circle, and right eyes are mirrored to match left ones. Its vessels
    and any slope in the lighting are removed. `transform` works without `fit`. It refuses a picture
    that is not a fundus photograph, and warns of poor focus, poor exposure and a doubtful disc.

    Parameters
    ----------
    kind : {"profiles", "pixels"}, default="profiles"
        "profiles" gives edge strength and radial slope on a polar grid and the height of the pale
        region, in brightness and in colour, where the vessels turn, and how oval the disc is.
        Then come a first guess at the ratio from those, and the place, width and height of the cup
        as a network traces it.
        "pixels" gives the paper's 50x50 grey values, centred and of unit length, which suit
        ``SRCLRegressor(distance="surface")``.
    framing : {"auto", "whole", "crop"}, default="auto"
        What a picture with no mask shows. "auto" finds the disc as `locate_disc` does, in a whole
        photograph or in any crop. "whole" seeks only a disc of the size that a whole photograph
        has. A "crop" is used as given: the disc should span 87% of it. With a mask, its outline
        is the disc's; a cup drawn in it is never read.
    n_jobs : int, optional
        Threads; -1 uses every core.

    References
    ----------
    .. [1] J. Cheng, "Sparse Range-constrained Learning and Its Application for Medical Image
       Grading", 2018.

    Examples
    --------
    >>> from srcl.datasets import make_discs
    >>> from srcl.features import DiscFeatures
    >>> discs = make_discs(3, random_state=0)
    >>> DiscFeatures("pixels").transform(discs.images, masks=discs.masks, eyes=discs.eyes).shape
    (3, 2500)
    """

    # After fine-tuning: the tracer's weights, and how the vectors of the discs that it saw begin.
    weights_: dict[str, NDArray[np.float16]] | None = None
    seen_: Pixels | None = None

    def __init__(
        self, kind: str = "profiles", *, framing: str = "auto", n_jobs: int | None = None
    ) -> None:
        self.kind = kind
        self.framing = framing
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_choice(self.kind, "kind", ("profiles", "pixels"))
        check_choice(self.framing, "framing", ("auto", "whole", "crop"))

    def _learn(self, sources: Inputs, n_jobs: int | None) -> None:
        """There is nothing to learn."""

    def _read(self, source: ImageInput) -> Sample:
        sample = Sample.read(source, min_side=_REDUCED_SIDE, is_disc=True)
        if sample.eye is None and is_path(sample.picture):
            return replace(sample, eye=read_laterality(sample.picture))
        return sample

    def _describe(self, sample: Sample) -> Measurement:
        region = self._find(sample)
        box = magnify_box(region.box, sample.reduction)
        size = min(box[2] - box[0], box[3] - box[1])
        detailed = sample.reduced_at_most(size / _ENOUGH_DISC_PIXELS)
        patch, eye = disc_patch(
            detailed.image,
            magnify_box(box, 1 / detailed.reduction),
            sample.eye,
            is_doubtful=bool(region.notes),
        )
        # The shape of a crop says nothing sure about the disc's.
        shape = 1.0 if region.framing == "crop" else (box[2] - box[0]) / (box[3] - box[1])
        frame = DiscFrame(box, eye, sample.shape)
        if sample.mask is not None:
            frame = replace(frame, radii=mask_radii(frame, sample.mask))
        elif region.found is not None:
            frame = replace(
                frame, radii=outline_radii(frame, region.found.outline * sample.reduction)
            )
        quality = _quality.assess(patch)
        notes = [*region.notes, *quality.notes]
        if sample.eye not in (None, eye):
            notes.append(
                f"its laterality is given as {sample.eye}, but it shows a {eye} eye and was graded "
                "as one; check the tag, or whether the picture is mirrored"
            )
        if size < _SMALL_DISC:
            notes.append(f"the disc is under {_SMALL_DISC} pixels across")
        found = Measurement(
            self._vector(patch, shape),
            warnings=tuple(notes),
            box=whole_pixels(box),
            framing=region.framing,
            frame=frame,
            confidence=region.confidence,
            focus=quality.focus,
            exposure=quality.exposure,
            ungradable=quality.ungradable,
            disc_dice=None if sample.mask is None else self._dice_of_search(sample, frame),
            patch=small_patch(patch),
            look=_quality.camera_look(patch),
        )
        return self._refresh(found)

    @property
    def _describes_cup(self) -> bool:
        return self.kind == "profiles"

    @cached_property
    def _tracer(self) -> UNet:
        return shipped_network("cup_tracer") if self.weights_ is None else UNet(self.weights_)

    def _with_tracer(
        self, weights: dict[str, NDArray[np.float16]] | None, seen: Pixels | None = None
    ) -> "DiscFeatures":
        """Return a copy with these weights, or for None with those that ship."""
        features = type(self)(**self.get_params())
        if weights is not None:
            features.weights_, features.seen_ = weights, seen
        return features

    def _refresh(self, found: Measurement) -> Measurement:
        """Return the measurement with the cup as these features trace it."""
        if found.patch is None or found.tracer == self._tracer.checksum:
            return found
        assert found.frame is not None and found.vector is not None
        cup, vector = trace_cup(self._tracer, found.patch, found.frame.edge), found.vector
        if self._describes_cup:
            others = vector if found.traced is None else vector[:-N_CUP_FEATURES]
            vector = np.concatenate([others, cup_features(cup, found.frame.edge)])
        return replace(found, vector=vector, traced=cup, tracer=self._tracer.checksum)

    def _has_seen(self, vectors: NDArray[Any]) -> NDArray[np.bool_]:
        """Tell which discs the tracer was fine-tuned on."""
        if self.seen_ is None:
            return np.zeros(len(vectors), bool)
        gaps, _ = KDTree(self.seen_).query(vectors[:, : self.seen_.shape[1]])
        return np.asarray(gaps < _ROUNDING)

    def _dice_of_search(self, sample: Sample, given: DiscFrame) -> float:
        if (found := self._search(sample.image, find_field(sample.image))) is None:
            return 0.0
        return dice(given.edge, given.to_frame(found.outline * sample.reduction))

    def _search(self, image: NDArray[Any], field: Field) -> FoundDisc | None:
        return find_disc(image, field, is_whole=self.framing == "whole")

    def _vector(self, patch: Pixels, height_over_width: float) -> Pixels:
        if self.kind == "pixels":
            return pixels(patch)
        return with_first_guess(profiles(patch, height_over_width))

    def _find(self, sample: Sample) -> DiscRegion:
        field = find_field(sample.image)
        if not _quality.has_retinal_colours(field.colours):
            raise ValueError(f"{_NO_FUNDUS}: its colours are not a retina's")
        if sample.mask is not None or self.framing == "crop":
            return checked(given_region(sample), sample, field)
        found = self._search(sample.image, field)
        if found is None:
            # Within a camera's round field it is likely to be an eye, and that must not be lost.
            raise (UngradableError if field.has_surround else ValueError)(
                f"no optic disc was found: either {_NO_FUNDUS}, or its disc is out of view or "
                "too faint; if there is one, give its mask"
            )
        notes = []
        if found.confidence < _DOUBTFUL:
            notes.append("what was found may not be the disc; check it, or give a mask")
        elif found.edge_width > _WIDE_EDGE:
            notes.append("the disc's outline is faint")
        if _hidden_share(found.box, field) > _HIDDEN_SHARE:
            notes.append("part of the disc is outside the picture")
        return DiscRegion(found.box, "located", found, found.confidence, tuple(notes))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def given_region(sample: Sample) -> DiscRegion:
    if sample.mask is not None:
        return DiscRegion(
            magnify_box(mask_box(sample.mask, sample.shape), 1 / sample.reduction), "mask"
        )
    whole = magnify_box((0, 0, *sample.shape), 1 / sample.reduction)
    return DiscRegion(scale_box(whole, 1 / MARGIN), "crop")


def checked(region: DiscRegion, sample: Sample, field: Field) -> DiscRegion:
    """Add a warning if the network sees no disc where one is said to be."""
    if look_at(sample.image, field, region.box).is_plausible:
        return region
    note = f"the region graded does not look like an optic disc; perhaps {_NO_FUNDUS}"
    if region.framing == "mask":
        note += ", or the mask is another picture's"
    return region._replace(notes=(*region.notes, note))


def _hidden_share(box: Box, field: Field) -> float:
    """Look along the outline alone, since that of a cut disc follows the cut."""
    visible = field.visible(scale_box(box, _RING_REACH), _RING.shape)
    return 1 - np.count_nonzero(visible & _RING) / np.count_nonzero(_RING)
