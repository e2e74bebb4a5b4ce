"""The kinds of generated scan that the network learns from, and their shares."""

import math
from collections.abc import Callable

import numpy as np
from anatomy import (
    Map,
    anatomy,
    chambers,
    coordinates,
    log_uniform,
    organs,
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
from scanner import (
    Scene,
    any_scan,
    beam,
    focused,
    jpeg,
    log_display,
    log_display_of,
    processed,
    root_display,
    saturating_display,
    scanned,
)
from scipy import ndimage

SIZE = 128


def linear_scan(rng: Generator) -> Scene:
    return processed(rng, any_scan(rng, SIZE, beam(rng, 0.45, 2.4)), 0.08)


def focused_scan(rng: Generator) -> Scene:
    """A scan whose grain changes over the picture, with its wavefronts bent."""
    y, x = coordinates(rng, SIZE, rng.uniform(0, 5) * (rng.random() < 0.5))
    places = [y + SIZE / 2, x + SIZE / 2]
    bent = focused(rng, SIZE).map(
        lambda p: ndimage.map_coordinates(p, places, order=1, mode="mirror")
    )
    return processed(rng, bent, 0.1)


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


def wire_phantom(rng: Generator) -> Scene:
    """Rows of wires, some barely resolved, in uniform tissue."""
    sigmas = log_uniform(rng, 0.6, 2.4), log_uniform(rng, 0.5, 2.4)
    decibels, n_rows = plain(rng, SIZE) - rng.uniform(3, 12), int(rng.integers(2, 7))
    scene = scanned(rng, decibels, sigmas, log_display(rng), n_wire_rows=n_rows)
    return processed(rng, scene, 0.1)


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
    return scanned(rng, decibels, sigmas, log_display_of(tissue, span))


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


def in_fan(scene: Scene, y: Map, x: Map, apex: float, zoom: float) -> Scene:
    """Take a scene's columns for rays from an apex above it, and sample it in steps of ``zoom``."""
    middle = len(scene.noisy) / 2
    rows = (np.hypot(y + apex, x) - apex) * zoom + middle
    columns = np.arctan2(x, y + apex) * apex * zoom + middle
    return scene.map(lambda p: ndimage.map_coordinates(p, [rows, columns], order=1, mode="mirror"))


def echocardiogram(rng: Generator) -> Scene:
    """A fan of the heart, scaled far down with aliasing, and stored as video."""
    zoom = rng.uniform(1.4, 2.2)
    heart = chambers(rng, SIZE) + rng.uniform(0, 3) * smooth_field(rng, SIZE, 1.5, 2.5)
    axial = zoom * log_uniform(rng, 0.25, 0.75)
    tissue, span, gamma = rng.uniform(0.45, 0.8), rng.uniform(30, 60), rng.uniform(1, 2.4)
    scene = scanned(
        rng,
        resized(heart + 2 * shading(rng, SIZE), round(SIZE * zoom)),
        (axial, axial * log_uniform(rng, 1, 3.5)),
        log_display_of(tissue, span, gamma),
        looks=int(rng.integers(1, 4)),
        specular=rng.random() < 0.4,
    )
    y, x = coordinates(rng, SIZE, 0)
    apex, softness = rng.uniform(66, 130), rng.uniform(0.2, 0.6)
    scene = in_fan(scene, y, x, apex, zoom)
    noisy, truth = scene.map(lambda picture: ndimage.gaussian_filter(picture, softness))
    noisy = jpeg(rng, noisy) if rng.random() < 0.6 else np.rint(noisy * 255) / 255
    return Scene(noisy, truth)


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
    scene = scanned(
        rng,
        decibels,
        (axial, axial * log_uniform(rng, 1.2, 4)),
        log_display_of(tissue ** (1 / gamma), span, gamma),
        looks=int(rng.integers(1, 6)),
        specular=rng.random() < 0.3,
    )
    if rng.random() < 0.4:
        scene = Scene(ndimage.median_filter(scene.noisy, 3), scene.truth)
    y, x = turned(*coordinates(rng, SIZE, 0), rng.normal(0, 0.25))
    return processed(rng, in_fan(scene, y, x, log_uniform(rng, 200, 2000), zoom), 0.5)


def harsh_scan(rng: Generator) -> Scene:
    """Long, slanting grains on a display of few decibels, which saturates in white and black."""
    axial = log_uniform(rng, 0.6, 1.6)
    clipping = log_display_of(rng.uniform(0.45, 1), rng.uniform(20, 45))
    scene = scanned(
        rng,
        organs(rng, SIZE) * rng.uniform(0.3, 1),
        (axial, min(axial * log_uniform(rng, 1.3, 6), 7)),
        saturating_display(rng) if rng.random() < 0.5 else clipping,
        noise_floor=log_uniform(rng, 1e-3, 0.1),
    )
    y, x = turned(*coordinates(rng, SIZE, 0), rng.uniform(-0.7, 0.7))
    return processed(rng, in_fan(scene, y, x, log_uniform(rng, 150, 600), 1), 0.4)


SHARES: dict[Callable[[Generator], Scene], float] = {
    raw_scan: 0.21,
    linear_scan: 0.08,
    focused_scan: 0.07,
    sector_scan: 0.07,
    enlarged_scan: 0.03,
    reduced_scan: 0.09,
    scanner_filtered_scan: 0.03,
    compounded_scan: 0.085,
    zoomed_scan: 0.03,
    harsh_scan: 0.045,
    echocardiogram: 0.03,
    fine_grained_scan: 0.08,
    envelope: 0.01,
    white_noise: 0.025,
    hard_edged_phantom: 0.03,
    plain_speckle: 0.035,
    point_targets: 0.01,
    wire_phantom: 0.04,
}
