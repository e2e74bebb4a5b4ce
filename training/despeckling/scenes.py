"""The kinds of generated scan that the network learns from, and their shares."""

import math
from collections.abc import Callable

import numpy as np
from anatomy import (
    Map,
    anatomy,
    chambers,
    coordinates,
    dead_leaves,
    log_uniform,
    organs,
    photograph,
    plain,
    resized,
    shading,
    smooth_field,
    texture,
    turned,
    with_lesions,
    with_membranes,
)
from numpy.random import Generator
from PIL import Image
from scanner import Scene, any_scan, beam, jpeg, log_display, processed, root_display, scanned
from scipy import ndimage

SIZE = 128


def linear_scan(rng: Generator) -> Scene:
    return processed(rng, any_scan(rng, SIZE, beam(rng, 0.45, 2.4)), 0.08)


def sector_scan(rng: Generator) -> Scene:
    """A part of a fan, scanned along rays and converted to pixels."""
    size = 176
    y, x = turned(*coordinates(rng, SIZE, 0), rng.uniform(-0.75, 0.75))
    apex = log_uniform(rng, 110, 450)
    radius, angle = np.hypot(y + apex, x), np.arctan2(x, y + apex)
    rows = (radius - apex) * rng.uniform(0.7, 1.15) + size / 2
    columns = angle * apex * log_uniform(rng, 0.45, 1.15) + size / 2
    scene = any_scan(rng, size, beam(rng, 0.5, 1.7))
    converted = scene.map(
        lambda picture: ndimage.map_coordinates(picture, [rows, columns], order=1, mode="mirror")
    )
    return processed(rng, converted, 0.15)


def enlarged_scan(rng: Generator) -> Scene:
    zoom = log_uniform(rng, 1.3, 3.2)
    scene = any_scan(rng, round(SIZE / zoom), beam(rng, 0.5, 4 / zoom))
    methods = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.NEAREST
    method = methods[rng.choice(3, p=[0.5, 0.42, 0.08])]
    return processed(rng, processed(rng, scene, 0.2).map(lambda p: resized(p, SIZE, method)), 0.1)


def reduced_scan(rng: Generator) -> Scene:
    """A scan scaled down, as for a data set of videos."""
    size = round(SIZE * log_uniform(rng, 1.4, 3))
    scene = any_scan(rng, size, beam(rng, 0.5, 2.4), looks=1)
    methods = Image.Resampling.BOX, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
    method = methods[rng.integers(3)]
    return processed(rng, scene.map(lambda picture: resized(picture, SIZE, method)), 0.15)


def scanner_filtered_scan(rng: Generator) -> Scene:
    """A scan whose speckle the scanner has already weakened."""
    noisy, truth = any_scan(rng, SIZE, beam(rng, 0.5, 2))
    return processed(rng, Scene(truth + rng.uniform(0.15, 0.8) * (noisy - truth), truth), 0.5)


def clean_picture(rng: Generator) -> Scene:
    """A picture with little or no speckle."""
    if rng.random() < 0.5:
        noisy, truth = any_scan(rng, SIZE, beam(rng, 0.3, 2), looks=1)
    else:
        truth = log_display(rng)(10 ** (anatomy(rng, SIZE) / 10))
        noisy = truth + 0.1 * rng.standard_normal(truth.shape, np.float32)
    left = log_uniform(rng, 0.02, 0.25) * (rng.random() < 0.4)
    return processed(rng, Scene(truth + left * (noisy - truth), truth), 0.05)


def fine_grained_scan(rng: Generator) -> Scene:
    """Speckle of a pixel or two over a noise floor, as in optical coherence tomography."""
    display = root_display(rng, rng.uniform(0.1, 0.28)) if rng.random() < 0.6 else log_display(rng)
    sigmas = log_uniform(rng, 0.25, 0.9), log_uniform(rng, 0.2, 0.7)
    decibels = ndimage.gaussian_filter(anatomy(rng, SIZE), log_uniform(rng, 0.3, 1.5))
    scene = scanned(rng, decibels, sigmas, display, noise_floor=log_uniform(rng, 0.03, 1))
    return processed(rng, scene, 0.02)


def envelope(rng: Generator) -> Scene:
    decibels = anatomy(rng, SIZE) * rng.uniform(0.4, 1) - 3
    return scanned(rng, decibels, beam(rng, 0.25, 2), root_display(rng, 0.5))


def white_noise(rng: Generator) -> Scene:
    """Additive, Loupas or multiplicative Gaussian noise, often on flat shapes with hard edges."""
    decibels = organs(rng, SIZE) if rng.random() < 0.4 else anatomy(rng, SIZE)
    if rng.random() < 0.6:
        decibels = flat_shapes(rng)
    truth = (0.3 * 10 ** (decibels * rng.uniform(0.3, 0.8) / 20)).clip(0, 1)
    exponent = float(rng.choice([0, 0.5, 1, 1]))
    level = 0.3 * log_uniform(rng, 0.08, 0.9) * (truth / 0.3) ** exponent
    return Scene(truth + level * rng.standard_normal(truth.shape, np.float32), truth)


def flat_shapes(rng: Generator) -> Map:
    """Ellipses and rings of one level each, with no blur at all."""
    decibels = np.zeros((SIZE, SIZE), np.float32)
    y, x = coordinates(rng, SIZE, 0)
    for radius in sorted(
        (log_uniform(rng, 3, 120) for _ in range(rng.integers(2, 9))), reverse=True
    ):
        row, column = rng.uniform(-64, 64, 2).tolist()
        down, across = turned(y - row, x - column, rng.uniform(0, 3.2))
        distance = np.hypot(down, across * log_uniform(rng, 0.5, 2))
        if radius > 15 and rng.random() < 0.4:
            decibels[distance < radius + rng.uniform(2, 10)] = rng.uniform(8, 22)
        decibels[distance < radius] = rng.normal(0, 5)
    return decibels


def point_targets(rng: Generator) -> Scene:
    """Uniform tissue that holds a few point targets or none, to teach them from bright speckle."""
    n_points = int(rng.integers(1, 9)) * (rng.random() < 0.6)
    return scanned(rng, plain(rng, SIZE), beam(rng, 0.6, 2), log_display(rng), n_points=n_points)


def with_specks(rng: Generator, decibels: Map, sigmas: tuple[float, float], count: int) -> Map:
    """Add bright specks of a few pixels, which the beam leaves 12 dB or more over the tissue."""
    decibels = decibels.copy()
    for _ in range(count):
        side = int(rng.integers(1, 5))
        row, column = rng.integers(len(decibels) - side, size=2)
        seen = math.prod(math.erf(side / (2 * sigma)) for sigma in sigmas)
        level = decibels[row, column] + 12 + rng.exponential(4)
        decibels[row : row + side, column : column + side] = min(level, 30) - 10 * math.log10(seen)
    return decibels


def raw_scan(rng: Generator) -> Scene:
    """Fully developed speckle under plain log compression, with nothing done to it."""
    sigmas = beam(rng, 0.5, 2)
    if rng.random() < 0.5:
        y, x = coordinates(rng, SIZE, rng.uniform(0, 5) * (rng.random() < 0.3))
        decibels = shading(rng, SIZE) + texture(rng, SIZE) * (rng.random() < 0.5)
        decibels = with_lesions(rng, decibels, y, x, int(rng.integers(2, 9)))
        decibels = with_membranes(rng, decibels, y, x, int(rng.integers(1, 5)))
    else:
        decibels = anatomy(rng, SIZE)
    decibels = with_specks(rng, decibels, sigmas, int(rng.integers(1, 4)) * (rng.random() < 0.12))
    tissue, span = rng.uniform(0.4, 0.68), rng.uniform(45, 75)
    return scanned(
        rng,
        decibels,
        sigmas,
        lambda power: np.clip(tissue + np.log10(power + 1e-12) * 10 / span, 0, 1),
    )


def plain_speckle(rng: Generator) -> Scene:
    """Uniform tissue, in which every bright spot is speckle."""
    return scanned(rng, plain(rng, SIZE), beam(rng, 0.5, 2), log_display(rng))


def zoomed_scan(rng: Generator) -> Scene:
    """A compounded and smoothed scan, enlarged afterwards: its speckle is faint and coarse."""
    size = round(SIZE / rng.uniform(1.5, 2.5))
    scene = any_scan(rng, size, beam(rng, 0.6, 1.5), looks=int(rng.integers(1, 6)))
    return processed(rng, processed(rng, scene, 0.6).map(lambda p: resized(p, SIZE)), 0.0)


def hard_edged_phantom(rng: Generator) -> Scene:
    """Flat shapes and rings under mild white noise, where each pixel's side of an edge matters."""
    truth = 0.25 * 10 ** (flat_shapes(rng) * rng.uniform(0.3, 0.6) / 20)
    y, x = coordinates(rng, SIZE, rng.uniform(0, 4))
    for _ in range(rng.integers(1, 3)):
        row, column = rng.uniform(-64, 64, 2).tolist()
        distance = np.hypot(y - row, x - column) - rng.uniform(20, 90)
        truth[np.abs(distance) < log_uniform(rng, 1, 6)] = rng.uniform(0.45, 1)
    level = (
        0.25 * log_uniform(rng, 0.1, 0.5) * (truth / 0.25) ** float(rng.choice([0, 0.5, 1, 1, 1]))
    )
    return Scene(truth + level * rng.standard_normal(truth.shape, np.float32), truth)


def small_video(rng: Generator) -> Scene:
    """A frame of a heart, scaled far down: mottled walls of high contrast, and black blood."""
    size = round(SIZE * rng.uniform(1, 1.5))
    rows = log_uniform(rng, 0.8, 2.2)
    mottling = rng.uniform(2, 5) * smooth_field(rng, size, rows, rows * log_uniform(rng, 0.7, 2))
    tissue, span, gamma = rng.uniform(0.5, 0.75), rng.uniform(30, 55), rng.uniform(1, 2.2)
    scene = scanned(
        rng,
        chambers(rng, size) + mottling,
        beam(rng, 0.25, 0.6),
        lambda power: np.clip(tissue + np.log10(power + 1e-12) * 10 / span, 0, 1) ** gamma,
        looks=int(rng.integers(1, 5)),
        specular=rng.random() < 0.5,
    )
    return processed(rng, scene.map(lambda picture: resized(picture, SIZE)), 0.25)


def sharp_picture(rng: Generator) -> Scene:
    """A photograph or a drawing that never passed through a beam, and so has no speckle."""
    decibels = (photograph if rng.random() < 0.75 else dead_leaves)(rng, 2 * SIZE)
    picture = np.ascontiguousarray(0.5 + decibels / rng.uniform(30, 60)).clip(0, 1)
    picture = resized(picture, SIZE) if rng.random() < 0.6 else picture[:SIZE, :SIZE]
    return Scene(picture, picture)


def in_fan(scene: Scene, y: Map, x: Map, apex: float, zoom: float) -> Scene:
    """Take a scene's columns for rays from an apex above it, and sample it in steps of ``zoom``."""
    middle = len(scene.noisy) / 2
    rows = (np.hypot(y + apex, x) - apex) * zoom + middle
    columns = np.arctan2(x, y + apex) * apex * zoom + middle
    return scene.map(lambda p: ndimage.map_coordinates(p, [rows, columns], order=1, mode="mirror"))


def echocardiogram(rng: Generator) -> Scene:
    """A fan of the heart, scaled far down with aliasing, and stored as video.

    A leaflet is then no wider than a grain, so the truth keeps all but the finest speckle.
    """
    zoom = rng.uniform(1.4, 2.2)
    heart = chambers(rng, SIZE) + rng.uniform(0, 3) * smooth_field(rng, SIZE, 1.5, 2.5)
    axial = zoom * log_uniform(rng, 0.25, 0.75)
    tissue, span, gamma = rng.uniform(0.45, 0.8), rng.uniform(30, 60), rng.uniform(1, 2.4)
    scene = scanned(
        rng,
        resized(heart + 2 * shading(rng, SIZE), round(SIZE * zoom)),
        (axial, axial * log_uniform(rng, 1, 3.5)),
        lambda power: np.clip(tissue + np.log10(power + 1e-12) * 10 / span, 0, 1) ** gamma,
        looks=int(rng.integers(1, 4)),
        specular=rng.random() < 0.4,
    )
    y, x = coordinates(rng, SIZE, 0)
    apex, softness = rng.uniform(66, 130), rng.uniform(0.2, 0.6)
    scene = in_fan(scene, y, x, apex, zoom)
    if rng.random() < 0.6:
        inside = np.clip((y + apex) * rng.uniform(0.5, 1) - np.abs(x), 0, 1)
        scene = scene.map(lambda picture: picture * inside)
    noisy, truth = scene.map(lambda picture: ndimage.gaussian_filter(picture, softness))
    noisy = jpeg(rng, noisy) if rng.random() < 0.6 else np.rint(noisy * 255) / 255
    return Scene(noisy, truth + ndimage.gaussian_filter(noisy - truth, 0.9))


def compounded_scan(rng: Generator) -> Scene:
    """An organ on a modern scanner: compounded, smoothed, darkened, resampled and compressed."""
    zoom = log_uniform(rng, 0.75, 1.6)
    size = round(SIZE * zoom)
    y, x = coordinates(rng, size, rng.uniform(0, 6))
    decibels = with_lesions(rng, shading(rng, size), y, x, int(rng.integers(0, 5)))
    decibels = with_membranes(rng, decibels, y, x, int(rng.integers(0, 3)))
    if rng.random() < 0.35:
        decibels = anatomy(rng, size)
    axial = log_uniform(rng, 0.6, 1.6)
    tissue, span, gamma = rng.uniform(0.12, 0.5), rng.uniform(40, 75), rng.uniform(1, 2.6)
    level = tissue ** (1 / gamma)
    scene = scanned(
        rng,
        decibels,
        (axial, axial * log_uniform(rng, 1.2, 4)),
        lambda power: np.clip(level + np.log10(power + 1e-12) * 10 / span, 0, 1) ** gamma,
        looks=int(rng.integers(1, 6)),
        specular=rng.random() < 0.3,
    )
    if rng.random() < 0.4:
        scene = Scene(ndimage.median_filter(scene.noisy, 3), scene.truth)
    y, x = turned(*coordinates(rng, SIZE, 0), rng.normal(0, 0.25))
    return processed(rng, in_fan(scene, y, x, log_uniform(rng, 200, 2000), zoom), 0.5)


def harsh_scan(rng: Generator) -> Scene:
    """Long, slanting grains on a display of few decibels, which clips them to white and black."""
    axial = log_uniform(rng, 0.6, 1.6)
    tissue, span = rng.uniform(0.45, 0.9), rng.uniform(20, 45)
    scene = scanned(
        rng,
        organs(rng, SIZE) * rng.uniform(0.3, 1),
        (axial, min(axial * log_uniform(rng, 2, 6), 7)),
        lambda power: np.clip(tissue + np.log10(power + 1e-12) * 10 / span, 0, 1),
        noise_floor=log_uniform(rng, 1e-3, 0.1),
    )
    y, x = turned(*coordinates(rng, SIZE, 0), rng.uniform(-0.7, 0.7))
    return processed(rng, in_fan(scene, y, x, log_uniform(rng, 150, 600), 1), 0.4)


Kind = Callable[[Generator], Scene]
SHARES: dict[Kind, float] = {
    linear_scan: 0.31,
    sector_scan: 0.14,
    enlarged_scan: 0.07,
    reduced_scan: 0.10,
    scanner_filtered_scan: 0.08,
    clean_picture: 0.06,
    fine_grained_scan: 0.10,
    envelope: 0.02,
    white_noise: 0.08,
    point_targets: 0.04,
}
# Later rounds dwell on what the first ones learn slowest: thin lines and hard edges. They hold few
# point targets, since a network that expects those also finds them in plain speckle.
LATER_SHARES: dict[Kind, float] = {
    raw_scan: 0.36,
    linear_scan: 0.08,
    sector_scan: 0.07,
    enlarged_scan: 0.05,
    reduced_scan: 0.13,
    scanner_filtered_scan: 0.05,
    clean_picture: 0.04,
    fine_grained_scan: 0.06,
    envelope: 0.01,
    white_noise: 0.03,
    hard_edged_phantom: 0.07,
    plain_speckle: 0.025,
    zoomed_scan: 0.025,
}
# Then comes what must be left alone, and last what clinical scanners and archives make of speckle.
CAREFUL_SHARES = LATER_SHARES | {raw_scan: 0.42, small_video: 0.045, sharp_picture: 0.03}
LAST_SHARES = CAREFUL_SHARES | {
    fine_grained_scan: 0.08,
    echocardiogram: 0.09,
    compounded_scan: 0.11,
    harsh_scan: 0.03,
}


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
    """Add a dark surround and bright marks that no mask has taken out."""
    tissue, level = tissue_mask(rng), rng.uniform(0, 0.05) if rng.random() < 0.8 else 1.0
    tissue = ndimage.gaussian_filter(tissue, rng.uniform(0.1, 0.7))
    return scene.map(lambda picture: level + tissue * (picture - level))


def generate(rng: Generator, shares: dict[Kind, float], count: int) -> np.ndarray:
    """Return an array of (scene, noisy or truth, row, column)."""
    kinds, chances = list(shares), np.array(list(shares.values()))
    pool = np.empty((count, 2, SIZE, SIZE), np.float16)
    for pair, kind in zip(
        pool, rng.choice(len(kinds), count, p=chances / chances.sum()), strict=True
    ):
        scene = kinds[kind](rng)
        pair[:] = with_surround(rng, scene) if rng.random() < 0.04 else scene
    return pool
