"""From a scene to an example: what exports add to it, and what the network is told."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from anatomy import Map, coordinates, log_uniform, smooth_field, turned
from marks import drawn_marks
from numpy.random import Generator
from scanner import Scene, jpeg
from scenes import SHARES, SIZE
from scipy import ndimage

from kpca_nlm import estimate_speckle
from kpca_nlm.despeckling._level_map import Cells, LevelMap
from kpca_nlm.despeckling._mosaic import Mosaic

# Anatomy makes the measured level too high. The network learns to allow for this much of that;
# allowing for any amount would bring back its guessing whether texture is speckle at all.
# Text, which is easy to know, may raise it more.
MOST_OVERSTATED, MOST_OVERSTATED_BY_MARKS = 1.6, 3
MARKED_SHARE = 0.2


class Example(NamedTuple):
    """``planes`` are the scan, the level that it is told, its truth, and what marks add to that."""

    planes: np.ndarray
    grain: np.ndarray


def with_foci(rng: Generator, scene: Scene) -> Scene:
    """Add small bright spots, such as calcifications, of four or more deviations of the speckle."""
    spots = np.zeros((SIZE, SIZE), np.float32)
    spots[*rng.integers(SIZE, size=(2, rng.integers(3, 13)))] = 1
    spots *= 4 + rng.exponential(2, spots.shape)
    down = log_uniform(rng, 0.8, 2)
    across = down * log_uniform(rng, 1, 2)
    spots = ndimage.gaussian_filter(spots, (down, across)) * (2 * math.pi * down * across)
    spots *= np.sqrt(ndimage.uniform_filter(np.square(scene.noisy - scene.truth), 31).clip(0))
    return scene.map(lambda picture: picture + spots)


def with_marks(rng: Generator, scene: Scene, opacity: Map) -> Scene:
    ink = rng.uniform(min(float(np.median(scene.truth)) + 0.25, 1), 1.3)
    noisy, truth = scene.map(lambda picture: picture + opacity * (min(ink, 1) - picture))
    return Scene(jpeg(rng, noisy) if rng.random() < 0.3 else noisy, truth)


def with_few_levels(rng: Generator, scene: Scene) -> Scene:
    """Store the scan with 16 to 64 grey levels, rounded or dithered."""
    count = int(rng.choice([16, 32, 32, 64]))
    dither = rng.uniform(-0.5, 0.5, scene.noisy.shape) * (rng.random() < 0.3)
    return Scene(np.rint(scene.noisy * count + dither) / count, scene.truth)


def tissue_mask(rng: Generator) -> Map:
    """Where a picture is tissue: inside a fan or a box, less some marks and holes."""
    y, x = coordinates(rng, SIZE, rng.uniform(0, 8) * (rng.random() < 0.4))
    tissue = np.ones((SIZE, SIZE), bool)
    for _ in range(rng.integers(1, 4)):
        angle = rng.uniform(0, 6.3) if rng.random() < 0.5 else rng.integers(4) * math.pi / 2
        tissue &= turned(y, x, angle)[0] < rng.uniform(12, 64)
    for _ in range(rng.integers(0, 8) * (rng.random() < 0.5)):
        row, column = rng.integers(SIZE, size=2)
        height, width = (round(log_uniform(rng, 1, 36)) for _ in range(2))
        tissue[row : row + height, column : column + width] = False
    if rng.random() < 0.1:
        tissue &= rng.random(tissue.shape) > log_uniform(rng, 0.002, 0.3)
    return tissue.astype(np.float32)


def with_surround(rng: Generator, scene: Scene) -> Scene:
    """Add a surround and panels that no mask has taken out."""
    tissue, level = tissue_mask(rng), rng.uniform(0, 0.05) if rng.random() < 0.8 else 1.0
    tissue = ndimage.gaussian_filter(tissue, rng.uniform(0.1, 0.7))
    return scene.map(lambda picture: level + tissue * (picture - level))


CHANCES = {with_foci: 0.12, with_few_levels: 0.06, with_surround: 0.04}


def told_level(rng: Generator, scene: Scene, grain: Sequence[float], most_overstated: float) -> Map:
    """The level map that `despeckle` would measure, or one nearer that of the speckle alone."""
    noisy, speckle = (p.astype(np.float32) for p in (scene.noisy, scene.noisy - scene.truth))
    tissue, mosaic = np.ones((SIZE, SIZE), bool), Mosaic((1, SIZE, SIZE), (0, 0))
    seen, alone = (Cells.of(p[None], tissue[None], (0, 0), grain) for p in (noisy, speckle))
    measured, true = (
        LevelMap.fit(cells).at(mosaic, noisy, tissue)
        for cells in (seen, seen._replace(texture=alone.texture))
    )
    overstated = np.minimum(measured / (true + 1e-9), most_overstated)
    error = np.exp(rng.normal(-0.02, 0.08) + 0.07 * smooth_field(rng, SIZE, 16, 16))
    return true * overstated ** min(rng.uniform(0, 2), 1) * error


def told_grain(rng: Generator, grain: Sequence[float]) -> Map:
    """A scan has one grain, from which that of its parts differs, at times by far."""
    spread = 0.5 if rng.random() < 0.15 else 0.2
    return (
        grain * np.exp(spread * rng.normal() * np.array([0.5, 1]) + rng.normal(0, 0.1, 2))
    ).clip(1)


def example(rng: Generator) -> Example:
    scene = list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))](rng)
    unmarked, most_overstated = scene.truth, MOST_OVERSTATED
    if rng.random() < MARKED_SHARE:
        scene = with_marks(rng, scene, drawn_marks(rng))
        most_overstated = MOST_OVERSTATED_BY_MARKS
    marks = scene.truth - unmarked
    for change, chance in CHANCES.items():
        if rng.random() < chance:
            scene = change(rng, scene)
    grain = estimate_speckle(scene.noisy.astype(np.float32), scale="bmode").grain
    level = told_level(rng, scene, grain, most_overstated)
    planes = np.array([scene.noisy, level, scene.truth, marks], np.float16)
    return Example(planes, told_grain(rng, grain))
