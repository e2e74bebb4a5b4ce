"""Random maps of echogenicity, in decibels about the typical tissue."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data
from sklearn.datasets import load_sample_images

Map = NDArray[np.float32]

# Everyday photographs from scikit-image; two from scikit-learn are used too. None is a scan, or the
# source of a test scene.
PHOTOGRAPHS = ("astronaut", "chelsea", "clock", "coffee", "coins", "grass", "gravel", "text")


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def resized(picture: Map, size: int, method: Image.Resampling = Image.Resampling.BICUBIC) -> Map:
    return np.array(Image.fromarray(picture).resize((size, size), method))


def smooth_field(rng: Generator, size: int, rows: float, columns: float) -> Map:
    """Gaussian noise of unit variance, blurred by these many pixels."""
    steps = [max(sigma / 1.2, 1) for sigma in (rows, columns)]
    shape = [math.ceil(size / step) + 6 for step in steps]
    sigmas = rows / steps[0], columns / steps[1]
    coarse = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigmas, mode="wrap")
    coarse *= math.sqrt(4 * math.pi * sigmas[0] * sigmas[1])
    box = (3, 3, 3 + size / steps[1], 3 + size / steps[0])
    return np.array(Image.fromarray(coarse).resize((size, size), Image.Resampling.BICUBIC, box))


def coordinates(rng: Generator, size: int, bend: float) -> tuple[Map, Map]:
    """Rows and columns from the centre, moved smoothly by about ``bend`` pixels."""
    y, x = np.indices((size, size), np.float32) - size / 2
    if bend:
        length = max(log_uniform(rng, 15, 60), 3 * bend)
        y += bend * smooth_field(rng, size, length, length)
        x += bend * smooth_field(rng, size, length, length)
    return y, x


def turned(y: Map, x: Map, angle: float) -> tuple[Map, Map]:
    cosine, sine = math.cos(angle), math.sin(angle)
    return y * cosine + x * sine, x * cosine - y * sine


def painted(scene: Map, depth: Map, value: Map | float, softness: float = 1.0) -> Map:
    """Paint ``value`` where ``depth``, in pixels inside an outline, is positive."""
    return scene + np.clip(depth / softness + 0.5, 0, 1) * (value - scene)


def shading(rng: Generator, size: int) -> Map:
    length = log_uniform(rng, 20, 80)
    return rng.uniform(0, 4) * smooth_field(rng, size, length, length)


def texture(rng: Generator, size: int) -> Map:
    rows = log_uniform(rng, 1.5, 7)
    return rng.uniform(0.5, 4) * smooth_field(rng, size, rows, rows * log_uniform(rng, 1, 4))


def with_lesions(rng: Generator, scene: Map, y: Map, x: Map, count: int) -> Map:
    size = len(scene)
    for _ in range(count):
        row, column = rng.uniform(-size / 2, size / 2, 2).tolist()
        height = log_uniform(rng, 3, 40)
        width = max(height * log_uniform(rng, 0.35, 2.8), 2.5)
        down, across = turned(y - row, x - column, rng.uniform(0, 3.2) * (rng.random() < 0.5))
        radius = np.sqrt((down / height) ** 2 + (across / width) ** 2) + 1e-6
        slope = np.sqrt((down / height**2) ** 2 + (across / width**2) ** 2) / radius + 1e-6
        depth = (1 - radius) / slope
        level = rng.uniform(-30, -8) if rng.random() < 0.25 else rng.uniform(-12, 13)
        value = scene + level if rng.random() < 0.4 else level
        scene = painted(scene, depth, value, 1 if rng.random() < 0.75 else rng.uniform(2, 9))
        if rng.random() < 0.08:
            scene = painted(scene, rng.uniform(0.6, 3) - np.abs(depth), rng.uniform(6, 18))
        if rng.random() < 0.08:
            behind = np.minimum(width - np.abs(x - column), y - row - height)
            scene = painted(scene, behind, scene + rng.uniform(-14, 6), rng.uniform(1, 8))
    return scene


def with_membranes(rng: Generator, scene: Map, y: Map, x: Map, count: int) -> Map:
    size = len(scene)
    for _ in range(count):
        angle = rng.normal(0, 0.3) if rng.random() < 0.7 else rng.uniform(0, 3.2)
        down, along = turned(y - rng.uniform(-size / 2, size / 2), x, angle)
        depth = log_uniform(rng, 0.5, 3) - np.abs(down)
        if rng.random() < 0.35:
            middle = rng.uniform(-size / 2, size / 2)
            depth = np.minimum(depth, log_uniform(rng, 5, 50) - np.abs(along - middle))
        level = rng.uniform(6, 20) if rng.random() < 0.88 else rng.uniform(-20, -6)
        scene = painted(scene, depth, level if rng.random() < 0.6 else scene + level)
    return scene


def plain(rng: Generator, size: int) -> Map:
    return shading(rng, size) * (rng.random() < 0.5)


def organs(rng: Generator, size: int) -> Map:
    """Lesions and membranes in smooth or textured tissue."""
    y, x = coordinates(rng, size, rng.uniform(0, 7) * (rng.random() < 0.5))
    scene = shading(rng, size)
    if rng.random() < 0.45:
        scene += texture(rng, size)
    scene = with_lesions(rng, scene, y, x, int(rng.integers(1, 10)))
    scene = with_membranes(rng, scene, y, x, int(rng.integers(0, 4)))
    return scene + texture(rng, size) if rng.random() < 0.15 else scene


def layers(rng: Generator, size: int) -> Map:
    """Strata of uneven thickness, as in muscle, a vessel wall or the retina."""
    y, x = coordinates(rng, size, log_uniform(rng, 0.5, 8))
    depth = turned(y, x, rng.normal(0, 0.25))[0] + size
    thickness = rng.geometric(1 / log_uniform(rng, 3, 25), 2 * size)
    profile = np.repeat(rng.normal(0, rng.uniform(1.5, 7), 2 * size), thickness)[: 2 * size]
    if rng.random() < 0.5:
        profile[: rng.integers(size // 2, size + size // 3)] = rng.uniform(-20, -3)
    profile = ndimage.gaussian_filter1d(profile, log_uniform(rng, 0.3, 2.5))
    scene = np.interp(depth, np.arange(2 * size), profile).astype(np.float32)
    scene += shading(rng, size) / 2
    if rng.random() < 0.5:
        scene += texture(rng, size) * np.clip(0.5 + smooth_field(rng, size, 12, 40) / 2, 0, 1)
    return with_lesions(rng, scene, y, x, int(rng.integers(0, 3)))


def fibres(rng: Generator, size: int) -> Map:
    """Short bright streaks on uneven tissue, as in fat and muscle."""
    rows = log_uniform(rng, 1, 3.5)
    streaks = smooth_field(rng, size, rows, rows * rng.uniform(2, 9))
    y, x = np.indices((size, size), np.float32)
    y += rng.uniform(0, 9) * smooth_field(rng, size, 30, 30)
    streaks = ndimage.map_coordinates(streaks, [y, x], order=1, mode="mirror")
    scene = rng.uniform(3, 11) * np.maximum(streaks - rng.uniform(-1, 1.2), 0)
    scene += texture(rng, size) + shading(rng, size) - 3
    return with_lesions(rng, scene, *coordinates(rng, size, 4), int(rng.integers(0, 3)))


def chambers(rng: Generator, size: int) -> Map:
    """Bright walls and thin leaflets between dark pools, as in the heart."""
    length = log_uniform(rng, 7, 25)
    depth = smooth_field(rng, size, length, length) * length
    walls = shading(rng, size) + texture(rng, size) + rng.uniform(0, 8)
    blood = np.full((size, size), rng.uniform(-28, -8), np.float32)
    scene = painted(blood, log_uniform(rng, 2, 12) - np.abs(depth), walls, log_uniform(rng, 1, 8))
    return with_membranes(rng, scene, *coordinates(rng, size, 6), int(rng.integers(0, 4)))


def dead_leaves(rng: Generator, size: int) -> Map:
    """Overlapping ellipses, bars and triangles of all sizes."""
    picture = Image.new("F", (2 * size, 2 * size))
    draw, spread, lean = ImageDraw.Draw(picture), rng.uniform(2.5, 9), rng.uniform(0, 3.2)
    for radius in np.sort(size * 1.5 / np.sqrt(rng.uniform(1, 300, rng.integers(8, 120))))[::-1]:
        corners = int(rng.choice([3, 4, 4, 24]))
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        stretch = log_uniform(rng, 1, 5)
        outline = radius * (np.cos(angles) * stretch + 1j * np.sin(angles) / stretch)
        outline *= np.exp(1j * (lean if rng.random() < 0.5 else rng.uniform(0, 6.3)))
        outline += complex(*rng.uniform(0, 2 * size, 2))
        draw.polygon([(point.real, point.imag) for point in outline], rng.normal(0, spread))
    return resized(np.array(picture), size, Image.Resampling.BOX) + shading(rng, size)


def lattice(rng: Generator, size: int) -> Map:
    """Thin septa that repeat, between lobules or bundles."""
    y, x = coordinates(rng, size, log_uniform(rng, 0.2, 4))
    y, x = turned(y, x, rng.uniform(0, 3.2) if rng.random() < 0.5 else rng.normal(0, 0.15))
    period = log_uniform(rng, 5, 36)
    distance = np.abs(y % period - period / 2)
    if rng.random() < 0.6:
        length = period * log_uniform(rng, 1, 5)
        x += rng.uniform(0, length, 64).astype(np.float32)[np.rint(y / period).astype(int) % 64]
        distance = np.minimum(distance, np.abs(x % length - length / 2))
    scene, level = shading(rng, size), rng.uniform(4, 16) * (1 if rng.random() < 0.7 else -1)
    half_width = log_uniform(rng, 0.7, period / 4)
    return painted(scene, half_width - distance, scene + level, rng.uniform(1, 3))


@functools.cache
def _photographs() -> list[Image.Image]:
    pictures = [getattr(data, name)() for name in PHOTOGRAPHS] + load_sample_images().images
    return [Image.fromarray(picture).convert("F") for picture in pictures]


def photograph(rng: Generator, size: int) -> Map:
    """The shades of an everyday photograph, for shapes that no formula here draws."""
    picture = _photographs()[rng.integers(len(_photographs()))]
    side = min(size * log_uniform(rng, 0.4, 2), *picture.size)
    left, top = (rng.uniform(0, length - side) for length in picture.size)
    box = (left, top, left + side, top + side)
    crop = np.array(picture.resize((size, size), Image.Resampling.BICUBIC, box))
    decibels = rng.uniform(18, 50) * (1 if rng.random() < 0.7 else -1)
    return np.rot90(crop - crop.mean(), int(rng.integers(4))) * (decibels / 255)


SHARES: dict[Callable[[Generator, int], Map], float] = {
    plain: 0.05,
    organs: 0.29,
    layers: 0.16,
    fibres: 0.08,
    chambers: 0.07,
    dead_leaves: 0.11,
    lattice: 0.07,
    photograph: 0.17,
}


def anatomy(rng: Generator, size: int) -> Map:
    draw = list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))]
    return np.clip(draw(rng, size), -45, 28).astype(np.float32)
