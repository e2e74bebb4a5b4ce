"""Bags of visual words: small patches, a k-means codebook for each channel, and histograms."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from srcl._common.checks import check_integer, check_number

from .._runtime import run_tasks
from ._base import ImageFeatures, Sample
from ._inputs import Inputs
from ._measurement import Measurement, cause_of, whole_pixels
from ._pictures import Pixels, fit_within, mask_box, resample, resample_mask, scale_box, whole_box

_MAX_CODEBOOK_IMAGES = 200
_CODEBOOK_PATCHES = 20_000
_PATCHES_IN_CACHE = 1024


def colour_channels(rgb: Pixels) -> Pixels:
    """Return red, green, blue, hue, saturation and value along the first axis, each in 0..1."""
    red, green, blue = np.moveaxis(rgb, 2, 0)
    value = np.maximum(np.maximum(red, green), blue)
    spread = value - np.minimum(np.minimum(red, green), blue)
    sixths = np.select(
        [value == red, value == green],
        [green - blue, 2 * spread + blue - red],
        4 * spread + red - green,
    ) / np.maximum(spread, 1e-6)
    # Hue is cut at blue-violet, which tissue lacks, and not at red, where most of it lies.
    hue = (sixths / 6 + 0.25) % 1
    return np.stack([red, green, blue, hue, spread / np.maximum(value, 1e-6), value])


def cut_patches(
    rgb: Pixels,
    inside: NDArray[np.bool_] | None,
    patch_size: int,
    step: int,
    *,
    subtract_mean: bool,
) -> Pixels:
    """Return the patches, `step` apart, that lie inside, as (channel, patch, pixel)."""
    shape = (patch_size, patch_size)
    if min(rgb.shape[:2]) < patch_size:
        raise ValueError(f"the region is too narrow for patches of {patch_size} pixels")
    windows = sliding_window_view(colour_channels(rgb), shape, axis=(1, 2))[:, ::step, ::step]
    patches = windows.reshape(len(windows), -1, patch_size**2)
    if inside is not None:
        is_inside = sliding_window_view(inside, shape)[::step, ::step].all(axis=(2, 3))
        if not is_inside.any():
            raise ValueError(f"the region is too narrow for patches of {patch_size} pixels")
        patches = patches[:, is_inside.ravel()]
    return patches - patches.mean(axis=2, keepdims=True) if subtract_mean else patches


def _learn_words(patches: Pixels, n_words: int, seed: int) -> Pixels:
    from sklearn.cluster import KMeans  # Slow to import, and grading does without it.

    # Rounding keeps float noise in flat regions from passing for distinct patches.
    distinct = np.unique(patches.round(4), axis=0)
    if len(distinct) <= n_words:
        # A repeated word is never the first nearest, so its count stays zero.
        return np.resize(distinct, (n_words, patches.shape[1]))
    k_means = KMeans(n_words, n_init=1, max_iter=30, random_state=seed)
    with threadpool_limits(1, "openmp"):
        k_means.fit(patches.astype(np.float64))
    return np.asarray(k_means.cluster_centers_, dtype=np.float32)


def _count_words(patches: Pixels, words: Pixels) -> NDArray[np.float64]:
    counts, halves = np.zeros(len(words)), (words**2).sum(axis=1) / 2
    for start in range(0, len(patches), _PATCHES_IN_CACHE):
        closeness = patches[start : start + _PATCHES_IN_CACHE] @ words.T
        closeness -= halves
        counts += np.bincount(closeness.argmax(axis=1), minlength=len(words))
    return counts / len(patches)


class WordFeatures(ImageFeatures):
    """Word histograms of one or more parts of an image; subclasses cut the parts."""

    n_words: int
    random_state: Any
    patch_size: int

    def _check_parameters(self) -> None:
        check_integer(self.n_words, "n_words", minimum=1, maximum=2048)
        check_integer(self.patch_size, "patch_size", minimum=2, maximum=32)

    def _cut(self, sample: Sample) -> tuple[Iterable[Pixels], Measurement]:
        """Return each part's patches, and all of the measurement but its vector."""
        raise NotImplementedError

    def _learn(self, sources: Inputs, n_jobs: int | None) -> None:
        random = check_random_state(self.random_state)
        chosen = sources.take(np.sort(random.permutation(len(sources))[:_MAX_CODEBOOK_IMAGES]))
        places = random.random_sample((len(chosen), _CODEBOOK_PATCHES // len(chosen)))

        def draw(index: int) -> Pixels | Measurement:
            try:
                parts, _ = self._cut(Sample.read(chosen[index]))
                return np.array([p[:, (places[index] * p.shape[1]).astype(int)] for p in parts])
            except (ValueError, OSError) as error:
                return Measurement(error=cause_of(error, chosen[index].image))

        drawn: list[Any] = run_tasks(draw, range(len(chosen)), n_jobs)
        usable = [patches for patches in drawn if not isinstance(patches, Measurement)]
        if not usable:
            chosen.refuse_bad(drawn)
        seed = random.randint(2**31 - 1)
        self.codebooks_ = np.array(
            [
                [_learn_words(patches, self.n_words, seed) for patches in part]
                for part in np.concatenate(usable, axis=2)
            ]
        )

    def _describe(self, sample: Sample) -> Measurement:
        parts, found = self._cut(sample)
        shares = np.array(
            [
                _count_words(patches, words)
                for part, codebook in zip(parts, self.codebooks_, strict=True)
                for patches, words in zip(part, codebook, strict=True)
            ]
        )
        return replace(found, vector=np.sqrt(shares / len(shares), dtype=np.float32).ravel())


class BagOfWords(WordFeatures):
    """Describe the texture of an image by how often each kind of small patch occurs.

    The region is cut into small overlapping patches in each of the red, green, blue, hue,
    saturation and value channels. `fit` learns one k-means codebook for each channel, from at
    most 200 images. The features are the square roots of the six word histograms, joined and
    scaled to unit length.

    Parameters
    ----------
    n_words : int, default=100
        Words for each channel. There are ``6 * n_words`` features.
    patch_size : int, default=3
        Side of a patch, in pixels of the resized region.
    step : int, default=1
        Pixels from one patch to the next. 2 is the paper's, and is faster but noisier.
    size : int, default=160
        The region is resized so that its longer side has this many pixels.
    window : float, default=0.625
        The central share of the height and width that is described. The default stays inside
        the round field of a fundus photograph. A mask, where one is given, replaces the window.
    subtract_mean : bool, default=True
        Take each patch's own mean from it, so that words stand for texture alone. Set it to
        False when the grade lies in brightness or colour.
    n_jobs : int, optional
        Threads; -1 uses every core.
    random_state : int, RandomState or None, default=0
        Seeds the choice of patches and k-means.

    Attributes
    ----------
    codebooks_ : ndarray of shape (1, 6, n_words, patch_size ** 2)

    References
    ----------
    .. [1] J. Cheng, "Sparse Range-constrained Learning and Its Application for Medical Image
       Grading", 2018.

    Examples
    --------
    >>> from srcl.datasets import make_discs
    >>> from srcl.features import BagOfWords
    >>> BagOfWords(n_words=8).fit_transform(make_discs(3, random_state=0).images).shape
    (3, 48)
    """

    def __init__(
        self,
        n_words: int = 100,
        *,
        patch_size: int = 3,
        step: int = 1,
        size: int = 160,
        window: float = 0.625,
        subtract_mean: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_words = n_words
        self.patch_size = patch_size
        self.step = step
        self.size = size
        self.window = window
        self.subtract_mean = subtract_mean
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer(self.step, "step", minimum=1, maximum=32)
        check_integer(self.size, "size", minimum=self.patch_size, maximum=1024)
        check_number(self.window, "window", minimum=0.01, maximum=1)

    def _cut(self, sample: Sample) -> tuple[Iterable[Pixels], Measurement]:
        image, mask = sample.image, sample.mask
        if mask is None:
            box, inside = scale_box(whole_box(image), self.window), None
        else:
            box = mask_box(mask, image.shape)
            inside = resample_mask(mask, image.shape, box, fit_within(box, self.size))
        rgb = resample(image, box, fit_within(box, self.size))
        patches = cut_patches(
            rgb, inside, self.patch_size, self.step, subtract_mean=self.subtract_mean
        )
        framing = "window" if mask is None else "mask"
        return [patches], Measurement(box=whole_pixels(box), framing=framing)
