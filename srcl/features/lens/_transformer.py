"""The paper's features for nuclear cataract: a bag of words for each part of the lens."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from srcl._common.checks import check_integer
from srcl.features._base import Sample
from srcl.features._measurement import Measurement, whole_pixels
from srcl.features._pictures import Box, Pixels, mask_box, resample
from srcl.features._words import WordFeatures, cut_patches

from ._locator import find_cornea, label_parts, search_lens

_FAINT_OUTLINE = 0.35


class LensFeatures(WordFeatures):
    """Describe the lens in a slit-lamp photograph, for grading nuclear cataract.

    The lens is found by `locate_lens`, or taken as the ellipse in the bounds of a mask. It is
    turned so that the cornea is on the left, resized, and split into anterior cortex, nucleus and
    posterior cortex. Each part gets its own codebooks and histograms, as in `BagOfWords`.

    Parameters
    ----------
    n_words : int, default=30
        Words for each part and channel. There are ``3 * 6 * n_words`` features.
    patch_size : int, default=3
        Side of a patch, in pixels of the resized lens.
    size : int, default=128
        The lens is resized to this many pixels in height and in thickness.
    subtract_mean : bool, default=False
        Take each patch's own mean from it. That discards brightness and colour, which are what a
        nuclear cataract changes.
    n_jobs : int, optional
        Threads; -1 uses every core.
    random_state : int, RandomState or None, default=0
        Seeds the choice of patches and k-means.

    Attributes
    ----------
    codebooks_ : ndarray of shape (3, 6, n_words, patch_size ** 2)

    References
    ----------
    .. [1] J. Cheng, "Sparse Range-constrained Learning and Its Application for Medical Image
       Grading", 2018.

    Examples
    --------
    >>> from srcl.datasets import make_slit_lamp
    >>> from srcl.features import LensFeatures
    >>> LensFeatures(n_words=4).fit_transform(make_slit_lamp(2, random_state=0).images).shape
    (2, 72)
    """

    def __init__(
        self,
        n_words: int = 30,
        *,
        patch_size: int = 3,
        size: int = 128,
        subtract_mean: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_words = n_words
        self.patch_size = patch_size
        self.size = size
        self.subtract_mean = subtract_mean
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        # A cortex is a quarter of the thickness, and must hold a patch wherever the grid falls.
        check_integer(self.size, "size", minimum=8 * self.patch_size, maximum=1024)

    def _cut(self, sample: Sample) -> tuple[Iterable[Pixels], Measurement]:
        box, anterior, notes = _find(sample)
        rgb = resample(sample.image, box, (self.size, self.size))
        rgb = rgb if anterior == "left" else rgb[:, ::-1]
        axis = ((np.arange(self.size) + 0.5) * 2 / self.size - 1).astype(np.float32)
        labels = label_parts(axis, axis)
        step = (self.patch_size + 1) // 2
        parts = [
            cut_patches(
                rgb, labels == part, self.patch_size, step, subtract_mean=self.subtract_mean
            )
            for part in (1, 2, 3)
        ]
        framing = "located" if sample.mask is None else "mask"
        return parts, Measurement(warnings=notes, box=whole_pixels(box), framing=framing)


def _find(sample: Sample) -> tuple[Box, str, tuple[str, ...]]:
    """Return the lens's bounds, the side that the cornea is on, and any warnings."""
    if sample.mask is not None:
        box, cornea = mask_box(sample.mask, sample.image.shape), find_cornea(sample.image)
        if cornea is None or box[1] < cornea.column < box[3]:
            return box, "left", ("no cornea was found, so the left is taken as anterior",)
        return box, "left" if cornea.column <= box[1] else "right", ()
    lens = search_lens(sample.image)
    if lens is None:
        raise ValueError("no lens was found behind a lit cornea; if there is one, give its mask")
    is_faint = lens.confidence < _FAINT_OUTLINE
    return lens.box, lens.anterior, ("the lens's outline is faint",) if is_faint else ()
