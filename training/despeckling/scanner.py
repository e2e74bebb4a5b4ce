"""A scanner's steps, at random: a beam, a display, and smoothing and compression.

A scene's truth is its mean picture over all draws of the speckle. Grey levels run from 0 to 1.
"""

import io
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from anatomy import Map, anatomy, log_uniform, smooth_field
from numpy.random import Generator
from PIL import Image
from scipy import ndimage, special

Display = Callable[[Map], Map]


class Scene(NamedTuple):
    noisy: Map
    truth: Map

    def map(self, change: Callable[[Map], Map]) -> "Scene":
        return Scene(change(self.noisy), change(self.truth))


def beam(rng: Generator, low: float, high: float) -> tuple[float, float]:
    """The beam's standard deviation along and across it, in pixels."""
    axial = log_uniform(rng, low, high)
    return axial, min(axial * log_uniform(rng, 0.75, 3.2), 6.0)


def log_display(rng: Generator) -> Display:
    """Map power to grey levels. Real scans are darker than textbook ones, and less linear."""
    decibels = rng.uniform(35, 80)
    is_dark = rng.random() < 0.3
    tissue = rng.uniform(0.08, 0.45) if is_dark else rng.uniform(0.4, 0.72)
    gamma = rng.uniform(0.8, 2) if rng.random() < (0.6 if is_dark else 0.15) else 1.0
    return log_display_of(tissue ** (1 / gamma), decibels, gamma)


def log_display_of(tissue: float, decibels: float, gamma: float = 1.0) -> Display:
    """``tissue`` is the grey level of unit power, before the gamma."""
    return lambda power: np.clip(tissue + np.log10(power + 1e-12) * (10 / decibels), 0, 1) ** gamma


def root_display(rng: Generator, exponent: float) -> Display:
    """A power law, with some of its dark end cut off. An exponent of 1/2 is the envelope."""
    tissue, black = rng.uniform(0.2, 0.45), rng.uniform(0, 0.7) * (exponent < 0.3)
    top = 1.0 if exponent < 0.3 or rng.random() < 0.5 else 4.0
    return lambda power: np.clip((power**exponent - black) * (tissue / (1 - black)), 0, top)


def saturating_display(rng: Generator) -> Display:
    """Few decibels on an S-shaped curve, so that much of the tissue is nearly white or black."""
    middle, width = rng.uniform(-12, 4), rng.uniform(2.5, 7)
    return lambda power: special.expit((10 * np.log10(power + 1e-12) - middle) / width)


def mean_display(display: Display, looks: float, power: Map) -> Map:
    """The mean grey level of speckle that has this mean power."""
    fading = special.gammaincinv(looks, (np.arange(128) + 0.5) / 128) / looks
    knots = np.linspace(-6, 5, 111)
    means = display(10 ** knots[:, None] * fading).mean(1)
    return np.interp(np.log10(power + 1e-12), knots, means).astype(np.float32)


def row_of_wires(rng: Generator, size: int, sigmas: tuple[float, float]) -> Map:
    """Places along a line or an arc, at even or uneven steps, down to what the beam resolves."""
    count = rng.integers(2, 11)
    first = rng.uniform(0, math.pi) if rng.random() < 0.4 else rng.integers(2) * math.pi / 2
    angles = first + rng.normal(0, 0.1) * (rng.random() < 0.6) * (np.arange(count) - count / 2)
    ways = np.column_stack([np.cos(angles), np.sin(angles)])
    widths = 1 / np.linalg.norm(ways / sigmas, axis=1)
    steps = (widths * log_uniform(rng, 3.2, 7)).clip(4, 18)
    steps *= np.exp(rng.uniform(0, 0.3) * np.abs(rng.normal(size=count)))
    places = np.cumsum(steps[:, None] * ways, axis=0)
    places += rng.uniform(0, size, 2) - places.mean(0)
    return places[((places >= 0) & (places < size - 1)).all(1)]


def wire_echoes(rng: Generator, decibels: Map, sigmas: tuple[float, float], n_rows: int) -> Map:
    """The complex height of each wire's echo, shared between the four pixels around it."""
    echoes = np.zeros(decibels.shape, np.complex64)
    for _ in range(n_rows):
        height, unevenness = rng.uniform(18, 34), rng.uniform(0.5, 3)
        # Neighbours that are out of phase deepen the dip between them.
        turn = 2 * math.pi * (rng.random() < 0.6)
        for place in row_of_wires(rng, len(decibels), sigmas):
            (y, x), (down, across) = place.astype(int), place % 1
            level = min(decibels[y, x] + height + rng.normal(0, unevenness), 40)
            echo = 10 ** (level / 20) * np.exp(1j * rng.uniform(0, turn))
            echoes[y : y + 2, x : x + 2] += echo * np.outer([1 - down, down], [1 - across, across])
    return echoes


def side_lobes(rng: Generator, echoes: Map, sigmas: tuple[float, float]) -> Map:
    """The power that a beam spills to each side of a bright point, where it looks like speckle."""
    width = max(sigmas[1], 0.8) * rng.uniform(2, 5)
    spilled = ndimage.gaussian_filter(np.square(np.abs(echoes)), (rng.uniform(0, 1), width))
    return spilled * (2 * math.pi * sigmas[0] * width * 10 ** (rng.uniform(-24, -8) / 10))


def scanned(
    rng: Generator,
    decibels: Map,
    sigmas: tuple[float, float],
    display: Display,
    *,
    looks: int = 1,
    noise_floor: float = 0.0,
    n_points: int = 0,
    n_wire_rows: int = 0,
    specular: bool = False,
) -> Scene:
    """Scan random scatterers, and mirrors and point targets, which give no speckle."""
    amplitude = 10 ** (decibels / 20)
    taps = [np.exp(-0.5 * (np.arange(-int(3 * s + 1), int(3 * s + 2)) / s) ** 2) for s in sigmas]
    taps = [row / np.linalg.norm(row) for row in taps]
    peak = float(taps[0].max() * taps[1].max())

    def through_beam(picture: Map, exponent: int = 1) -> Map:
        down = ndimage.correlate1d(picture, taps[0] ** exponent, -2, mode="constant")
        return ndimage.correlate1d(down, taps[1] ** exponent, -1, mode="constant")

    mirrors = np.zeros_like(amplitude)
    if specular:
        excess = decibels - ndimage.uniform_filter(decibels, 11) - 2
        share = np.clip(excess / 4, 0, 1) * rng.uniform(0.5, 1)
        mirrors += amplitude * np.sqrt(share) / float(taps[0].sum() * taps[1].sum())
        amplitude *= np.sqrt(1 - share)
    for _ in range(n_points):
        at = tuple(rng.integers(len(decibels), size=2))
        target = mirrors if rng.random() < 0.6 else amplitude
        target[at] = 10 ** (min(decibels[at] + 11 + rng.exponential(5), 36) / 20) / peak
    if n_wire_rows:
        wires = wire_echoes(rng, decibels, sigmas, n_wire_rows)
        mirrors = mirrors + wires / peak
        if rng.random() < 0.7:
            amplitude = np.sqrt(amplitude**2 + side_lobes(rng, wires, sigmas))
    echo = through_beam(amplitude * rng.standard_normal((looks, 2, *amplitude.shape), np.float32))
    if noise_floor:
        echo += math.sqrt(noise_floor) * rng.standard_normal(echo.shape, np.float32)
    steady = np.abs(through_beam(mirrors))
    echo[:, 0] += math.sqrt(2) * steady
    coverage = through_beam(np.ones_like(amplitude), 2)
    power = (through_beam(amplitude**2, 2) + noise_floor + steady**2) / coverage
    truth = mean_display(display, looks, power)
    truth += (steady**2 / coverage / power) ** 2 * (display(power) - truth)
    return Scene(display(np.square(echo).mean((0, 1)) / coverage), truth)


def focused(rng: Generator, size: int) -> Scene:
    """Scan with a beam that is narrow near its focus and wide elsewhere, over a receiver's noise.

    Each part has speckle of its own, and the shares of their powers change with depth.
    """
    axial = log_uniform(rng, 0.7, 1.8)
    narrow, wide = log_uniform(rng, 0.3, 1.5), log_uniform(rng, 2.5, 12)
    amplitude = 10 ** (anatomy(rng, size) / 20)
    field = smooth_field(rng, size, log_uniform(rng, 15, 80), log_uniform(rng, 25, 200))
    share = special.expit(rng.normal(0.7, 1.2) + rng.uniform(0, 3) * field)
    noise = log_uniform(rng, 0.003, 0.3) * np.exp(smooth_field(rng, size, 60, 200))
    echo, power = 0.0, 0.0
    for scatterers, weight, across in (
        (amplitude, 1 - share, narrow),
        (amplitude, share, wide),
        (np.ones_like(amplitude), noise, 0.3),
    ):
        sigmas = np.array([axial, across])
        impulse = np.pad([[1.0]], math.ceil(4 * wide))
        gain = np.sqrt(weight) / np.linalg.norm(ndimage.gaussian_filter(impulse, sigmas))
        drawn = scatterers * rng.standard_normal((2, size, size), np.float32)
        echo += gain * ndimage.gaussian_filter(drawn, (0, *sigmas), mode="wrap")
        power += weight * ndimage.gaussian_filter(scatterers**2, sigmas / 2**0.5, mode="wrap")
    display = log_display(rng)
    noisy = display(np.square(echo).mean(0)).astype(np.float32)
    return Scene(noisy, mean_display(display, 1, power))


def any_scan(rng: Generator, size: int, sigmas: tuple[float, float], looks: int = 0) -> Scene:
    return scanned(
        rng,
        anatomy(rng, size),
        sigmas,
        log_display(rng),
        looks=looks or int(rng.choice([1, 2, 3, 5], p=[0.8, 0.08, 0.07, 0.05])),
        noise_floor=log_uniform(rng, 1e-3, 0.2) * (rng.random() < 0.2),
        n_points=int(rng.integers(1, 7)) * (rng.random() < 0.2),
        n_wire_rows=int(rng.random() < 0.08),
        specular=rng.random() < 0.15,
    )


def jpeg(rng: Generator, picture: Map) -> Map:
    """Compress, on a grid of blocks that need not start at the corner."""
    rows, columns = rng.integers(8, size=2)
    padded = np.pad(np.rint(picture.clip(0, 1) * 255), ((rows, 0), (columns, 0)), "edge")
    file = io.BytesIO()
    Image.fromarray(padded.astype(np.uint8)).save(file, "JPEG", quality=int(rng.integers(35, 95)))
    return np.array(Image.open(file), np.float32)[rows:, columns:] / 255


def processed(rng: Generator, scene: Scene, chance: float) -> Scene:
    """Smooth, sharpen and compress as scanners and archives do, each with this chance."""
    if rng.random() < 1.3 * chance:
        # An adaptive filter leaves more of the speckle in some places than in others.
        length = log_uniform(rng, 3, 14)
        field = smooth_field(rng, len(scene.truth), length, length * log_uniform(rng, 1, 2))
        left = np.exp(rng.uniform(0.15, 0.45) * (field - 1))
        scene = Scene(scene.truth + left * (scene.noisy - scene.truth), scene.truth)
    if rng.random() < chance:
        sigmas = rng.uniform(0.3, 1.0), rng.uniform(0.4, 1.8)
        scene = scene.map(lambda picture: ndimage.gaussian_filter(picture, sigmas))
    if rng.random() < chance / 2:
        sigma, gain = rng.uniform(0.8, 2.5), rng.uniform(0.3, 1.2)
        scene = scene.map(
            lambda p: np.clip(p + gain * (p - ndimage.gaussian_filter(p, sigma)), 0, 1)
        )
    if rng.random() < chance:
        return Scene(jpeg(rng, scene.noisy), scene.truth)
    return Scene(np.rint(scene.noisy * 255) / 255, scene.truth)
