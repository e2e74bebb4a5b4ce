"""How evenly and steadily a filter treats real scans, for despeckling_quality.py.

None of these measures needs a truth. Pictures are float32, from 0 to 255.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, signal

Picture = NDArray[Any]
Filter = Callable[..., Picture]

STILL_FIGURES = ("left", "spread", "mirror", "shift", "1 over 0.5", "2 over 1")
TILE, MARGIN, FEWEST_TILES = 32, 8, 15
LOOP_FRAMES = slice(8, 16)
DECIBELS = 55


def read_still(path: Path) -> Picture:
    return np.array(Image.open(path).convert("L"), np.float32)


def read_loop(path: Path, frames: slice = LOOP_FRAMES) -> Picture:
    with av.open(path) as video:
        chosen = itertools.islice(video.decode(video=0), frames.start, frames.stop)
        return np.array([frame.to_ndarray(format="gray") for frame in chosen], np.float32)


def read_rf(path: Path) -> Picture:
    """The first frame of an Ultrasonix file, as (depth, line)."""
    _, n_frames, n_lines, depth = np.fromfile(path, "<i4", 4)
    return np.fromfile(path, "<i2", offset=76).reshape(n_frames, n_lines, depth)[0].T.astype(float)


def tiles(picture: Picture) -> Picture:
    inner = picture[MARGIN:-MARGIN, MARGIN:-MARGIN]
    return sliding_window_view(inner, (TILE, TILE))[:: TILE // 2, :: TILE // 2]


def texture(picture: Picture) -> Picture:
    return tiles(picture - ndimage.gaussian_filter(picture, 3))


def plain_tiles(scan: Picture) -> Picture:
    """Which tiles are lit and textured, with no heavy tails and no strong shading."""
    grey, fine, shading = tiles(scan), texture(scan), tiles(ndimage.gaussian_filter(scan, 4))
    sides = (2, 3)
    deviation, squares = fine.std(sides), np.square(fine)
    is_lit = (grey.mean(sides) > 25) & (grey.min(sides) > 0)
    has_light_tails = np.square(squares).mean(sides) < 4 * squares.mean(sides) ** 2
    return is_lit & has_light_tails & (deviation > np.maximum(shading.std(sides), 1))


def share_left(scan: Picture, result: Picture, plain: Picture) -> Picture:
    before, after = (np.linalg.norm(texture(p)[plain], axis=(1, 2)) for p in (scan, result))
    return after / np.maximum(before, 1e-9)


def still_figures(despeckle: Filter, scan: Picture) -> list[float] | None:
    """`STILL_FIGURES`, or None if the scan has too little plain speckle."""
    plain = plain_tiles(scan)
    if plain.sum() < FEWEST_TILES:
        return None
    result = despeckle(scan)
    left, removed = share_left(scan, result, plain), np.linalg.norm(result - scan)
    gentle, strong = (share_left(scan, despeckle(scan, strength=s), plain) for s in (0.5, 2))
    return [
        np.median(left),
        np.percentile(left, 90) - np.percentile(left, 10),
        np.linalg.norm(despeckle(scan[:, ::-1])[:, ::-1] - result) / removed,
        np.linalg.norm(despeckle(scan[3:, 5:]) - result[3:, 5:]) / removed,
        np.median(left) / np.median(gentle),
        np.median(strong) / np.median(left),
    ]


def flicker(despeckle: Filter, loop: Picture) -> float:
    """The 99th percentile of the jump in a plain tile's share left, from one frame to the next."""
    jumps = []
    for now, then in itertools.pairwise(zip(loop, despeckle(loop, frame_axis=0), strict=True)):
        plain = plain_tiles(now[0])
        jumps.extend(np.abs(share_left(*now, plain) - share_left(*then, plain)))
    return float(np.percentile(jumps, 99)) if jumps else np.nan


def focus_heights(despeckle: Filter, scan: Picture) -> Picture:
    """The share of its height that each added focus keeps, at 5 deviations of the texture."""
    rows, columns = np.argwhere(plain_tiles(scan))[::7].T
    at = tuple(MARGIN + TILE // 2 * (index + 1) for index in (rows, columns))
    foci = np.zeros_like(scan)
    foci[at] = 5 * texture(scan)[rows, columns].std((1, 2))
    foci = ndimage.gaussian_filter(foci, 1.5) * (2 * np.pi * 1.5**2)
    return (despeckle(scan + foci) - despeckle(scan))[at] / foci[at]


def half_bands(lines: Picture) -> Iterator[Picture]:
    """B-mode from the lower and the upper half of the echoes' band, whose speckle differs."""
    echoes = lines if np.iscomplexobj(lines) else signal.hilbert(lines - lines.mean(0), axis=0)
    attenuation = ndimage.gaussian_filter1d(np.abs(echoes).mean(1), len(echoes) / 30)[:, None]
    spectrum, frequency = np.fft.fft(echoes / attenuation, axis=0), np.fft.fftfreq(len(echoes))
    power = np.square(np.abs(spectrum)).mean(1)
    centre = np.angle(power @ np.exp(2j * np.pi * frequency)) / (2 * np.pi)
    detuning = (frequency - centre + 0.5) % 1 - 0.5
    width = np.sqrt(np.average(detuning**2, weights=power))
    step = max(int(1 / (1.2 * np.pi * width)), 1)
    bands = []
    for middle in (-0.85 * width, 0.85 * width):
        window = np.exp(-0.5 * np.square((detuning - middle) / (0.4 * width)))
        band = np.fft.ifft(spectrum * window[:, None], axis=0) * attenuation**0.3
        bands.append(20 * np.log10(np.abs(band[::step]) + 1e-9))
    bands[1] += ndimage.gaussian_filter(bands[0] - bands[1], (25, 40))
    white = np.percentile(bands[0], 99.8)
    for band in bands:
        yield (255 * np.clip(1 + (band[12:-12] - white) / DECIBELS, 0, 1)).astype(np.float32)


def half_band_gain(despeckle: Filter, lines: Picture) -> float:
    """Decibels by which the filtered lower band is nearer the anatomy than its best blur is."""
    lower, upper = half_bands(lines)

    def error(estimate: Picture) -> float:
        return np.mean((estimate - upper) ** 2) - np.mean((lower - upper) ** 2) / 2

    sigmas = itertools.product((1, 1.5, 2, 3, 4, 6), (0.5, 1, 2))
    blurred = min(error(ndimage.gaussian_filter(lower, (s, s * k))) for s, k in sigmas)
    return float(10 * np.log10(blurred / error(despeckle(lower))))
