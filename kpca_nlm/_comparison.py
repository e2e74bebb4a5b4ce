"""Runs several filters on one picture, and measures each result in the same places."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from srcl._common.checks import check_finite, check_image, check_mask, result_dtype

from . import metrics
from ._methods import Filter, Image, Mask, find_method
from .speckle import estimate_speckle

Figures = dict[str, float | None]

_TILE = 24
_LESION_GAP = 4
_RING_WIDTH = 20
_DISC_CELL = 56
_DISC_CONTRAST = 2.0  # in standard deviations of the speckle


class Comparison(NamedTuple):
    """What `compare_filters` found.

    Attributes
    ----------
    results : dict of str to ndarray
        Each filter's name and result, as `plot.plot_comparison` takes them.
    figures : dict of str to dict
        The figures of the "Original" and of each result. One that the picture has no place to
        measure is None. The manual's page on the command defines them.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import compare_filters
    >>> noisy = np.random.default_rng(0).rayleigh(size=(64, 64))
    >>> comparison = compare_filters(noisy, "lee")
    >>> list(comparison.results), list(comparison.figures)
    (['lee'], ['Original', 'lee'])
    """

    results: dict[str, Image]
    figures: dict[str, Figures]


def compare_filters(
    image: ArrayLike,
    methods: str | Sequence[str] = ("auto", "kpca", "obnlm"),
    *,
    strengths: Sequence[float] | None = None,
    mask: ArrayLike | None = None,
    lesion: ArrayLike | None = None,
) -> Comparison:
    """Run filters on one picture, on one thread, and measure each result in the same places.

    Parameters
    ----------
    image : array_like of shape (rows, columns)
        A grey scan.
    methods : str or sequence of str, default=("auto", "kpca", "obnlm")
        The filters, by their names in `io.despeckle_file`.
    strengths : sequence of float, optional
        Run each filter at each of these, and add the strength to its name. By default, at 1.
    mask : array_like of bool, optional
        The tissue, as from `find_tissue`. The filters see it on black. By default, every pixel.
    lesion : array_like of bool, optional
        A region whose contrast with the tissue round it is measured, as CNR and gCNR.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from kpca_nlm import compare_filters, simulate
    >>> noisy, _ = simulate.bmode(simulate.cyst_phantom((96, 96)).echogenicity, random_state=0)
    >>> results, figures = compare_filters(noisy, "lee", strengths=[0.5, 1])
    >>> list(results), figures["lee 1"]["enl"] > figures["lee 0.5"]["enl"]
    (['lee 0.5', 'lee 1'], True)
    """
    pixels = check_image(image, ndim=(2,))
    tissue = np.ones(pixels.shape, bool) if mask is None else check_mask(mask, pixels.shape)
    if not tissue.any():
        raise ValueError("mask is empty.")
    check_finite(pixels, tissue)
    runs = {}
    for name in [methods] if isinstance(methods, str) else methods:
        for strength in [1.0] if strengths is None else strengths:
            find_method(name).check(strength, {})
            runs[name if strengths is None else f"{name} {strength:g}"] = name, strength
    region = None if lesion is None else check_mask(lesion, pixels.shape, name="lesion")
    bench = Bench(pixels, tissue, region)
    results, figures = {}, {"Original": bench.measure(bench.image)}
    for label, (name, strength) in runs.items():
        result, figures[label] = bench.run(untuned(name, strength))
        results[label] = np.where(tissue, result, pixels)
    return Comparison(results, figures)


def untuned(name: str, strength: float = 1.0) -> Filter:
    """Return a filter that takes its settings from each picture that it is given."""
    method = find_method(name)
    return lambda image, mask: method.fit([image], [mask], strength=strength)(image, mask)


class Bench:
    """One picture, and the places where each filter's result is measured.

    A filter sees the tissue on black. ENL is the median over the calmest quarter of the tissue's
    tiles. Contrast is between the lesion and a ring round it, both clear of its outline.

    A drawn outline strays too far from the true edge to show a filter's blur. So the filter also
    runs on the picture with faint, sharp discs added, and the edge width is that of the difference
    between its two results. A figure with no place to measure it is None.
    """

    def __init__(self, image: Image, tissue: Mask, lesion: Mask | None = None) -> None:
        self.tissue = tissue
        self.black = float(image[tissue].min())
        self.image = np.where(tissue, image.astype(result_dtype(image.dtype)), self.black)
        self.tiles = _calm_tiles(self.image.astype(float) - self.black, tissue)
        self.regions = None if lesion is None else _lesion_and_ring(lesion, tissue)
        self.discs = _lattice_of_discs(tissue)
        self.speckle_level = estimate_speckle(self.image, mask=tissue).level

    def run(self, denoise: Filter) -> tuple[Image, Figures]:
        """A filter's result and its figures."""
        contrast = _DISC_CONTRAST * self.speckle_level
        marked = denoise(self.image + (contrast * self.discs).astype(self.image.dtype), self.tissue)
        start = time.perf_counter()  # on the second run, which imports nothing
        result = denoise(self.image, self.tissue)
        seconds = time.perf_counter() - start
        response = marked - result
        result = np.where(self.tissue, result, self.black)
        removed = (self.image - result)[self.tissue].astype(float)
        measurable = contrast and self.discs.any()
        return result, {
            **self.measure(result),
            "edge_width": metrics.edge_width(response, self.discs) if measurable else None,
            "removed_rms": float(np.sqrt(np.mean(removed**2))),
            "residual_structure": metrics.residual_structure(self.image, result, self.tissue),
            "anatomy_removed": metrics.anatomy_removed(self.image, result, self.tissue),
            "seconds": seconds,
        }

    def measure(self, result: Image) -> Figures:
        """The figures that the unfiltered picture has too."""
        looks = [metrics.enl(result[tile]) for tile in self.tiles]
        figures: Figures = {"enl": float(np.median(looks)) if looks else None}
        if self.regions:
            figures["cnr"] = metrics.cnr(result, *self.regions)
            figures["gcnr"] = metrics.gcnr(result, *self.regions)
        return figures


def _lesion_and_ring(lesion: Mask, tissue: Mask) -> tuple[Mask, Mask]:
    depth, away = ndimage.distance_transform_edt(lesion), ndimage.distance_transform_edt(~lesion)
    core = depth > min(_LESION_GAP, depth.max() / 2)
    ring = tissue & (away > _LESION_GAP) & (away <= _LESION_GAP + _RING_WIDTH)
    if not (core.any() and ring.any()):
        raise ValueError("The mask must mark a lesion, with tissue round it.")
    return core, ring


def _lattice_of_discs(tissue: Mask) -> Mask:
    disc = np.hypot(*(np.indices((_DISC_CELL,) * 2) - (_DISC_CELL - 1) / 2)) < _DISC_CELL / 4
    discs = np.zeros_like(tissue)
    for cell in _tiles_within(tissue, _DISC_CELL):
        discs[cell] = disc
    return discs


def _tiles_within(tissue: Mask, side: int) -> list[tuple[slice, slice]]:
    rows, columns = (range(n % side // 2, n - side + 1, side) for n in tissue.shape)
    tiles = [np.s_[row : row + side, col : col + side] for row in rows for col in columns]
    return [tile for tile in tiles if tissue[tile].all()]


def _calm_tiles(brightness: Image, tissue: Mask) -> list[tuple[slice, slice]]:
    smooth = ndimage.gaussian_filter(brightness, 3)
    tiles = [tile for tile in _tiles_within(tissue, _TILE) if np.ptp(brightness[tile]) > 0]
    tiles.sort(key=lambda tile: smooth[tile].std() / smooth[tile].mean())
    return tiles[: -(-len(tiles) // 4)]
