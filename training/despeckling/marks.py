"""What an operator draws over a scan: calipers, dotted lines, rules and text."""

import math
import string
from pathlib import Path

import matplotlib
import numpy as np
from anatomy import Map, log_uniform, resized
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scenes import SIZE
from scipy import ndimage

LETTERS = list(string.ascii_uppercase + 3 * string.digits + "cmdB.-+  ")
FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSansMono-Bold")


def draw_caliper(rng: Generator, draw: ImageDraw.ImageDraw, size: int) -> None:
    """A plus or a cross, often with its number beside it."""
    x, y = rng.integers(size, size=2).tolist()
    arm, width = int(rng.integers(3, 9)), int(rng.choice([1, 1, 1, 2]))
    arms = ((arm, 0), (0, arm)) if rng.random() < 0.5 else ((arm, arm), (arm, -arm))
    for right, down in arms:
        draw.line((x - right, y - down, x + right, y + down), 255, width)
    if rng.random() < 0.5:
        beside = (x, y) + (arm + 7) * np.array([(0, -1), (-1, 0), (1, 0)])[rng.integers(3)]
        draw.text(beside.tolist(), str(rng.integers(1, 5)), 255, any_font(rng, 9, 14), anchor="mm")


def any_font(rng: Generator, smallest: int, largest: int) -> ImageFont.FreeTypeFont:
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    size = round(log_uniform(rng, smallest, largest))
    return ImageFont.truetype(folder / f"{rng.choice(FONTS)}.ttf", size)


def draw_text(rng: Generator, draw: ImageDraw.ImageDraw, size: int) -> None:
    lines = ["".join(rng.choice(LETTERS, rng.integers(2, 13))) for _ in range(rng.integers(1, 4))]
    left, top = rng.integers(-size // 4, size - 10, size=2).tolist()
    font = any_font(rng, 8, 26)
    for bolder in range(rng.integers(1, 3)):
        draw.text((left + bolder, top), "\n".join(lines), 255, font)


def draw_dotted_line(rng: Generator, draw: ImageDraw.ImageDraw, size: int) -> None:
    angle = rng.uniform(0, math.pi) if rng.random() < 0.5 else rng.integers(2) * math.pi / 2
    step = log_uniform(rng, 4, 16) * np.array([math.cos(angle), math.sin(angle)])
    middle, half, side = rng.uniform(0, size, 2), rng.integers(2, 7), int(rng.integers(2))
    for x, y in np.rint(middle + np.arange(-half, half)[:, None] * step).tolist():
        draw.rectangle((x, y, x + side, y + side), 255)


def drawn_marks(rng: Generator) -> Map:
    """Return the marks' opacity. An export is often resized or blurred after they were drawn."""
    size = round(SIZE * log_uniform(rng, 0.6, 1.6)) if rng.random() < 0.7 else SIZE
    picture = Image.new("L", (size, size))
    draw = ImageDraw.Draw(picture)
    draw.fontmode = str(rng.choice(["1", "L"]))
    for _ in range(rng.integers(2, 9)):
        draw_caliper(rng, draw, size)
    for _ in range(rng.integers(0, 3)):
        draw_dotted_line(rng, draw, size)
    if rng.random() < 0.2:
        draw.line(rng.integers(size, size=4).tolist(), 255)
    for _ in range(rng.choice([0, 0, 1, 2])):
        draw_text(rng, draw, size)
    method = Image.Resampling.BILINEAR if rng.random() < 0.5 else Image.Resampling.BICUBIC
    opacity = resized(np.array(picture, np.float32) / 255, SIZE, method).clip(0, 1)
    return ndimage.gaussian_filter(opacity, rng.uniform(0.3, 0.75) * (rng.random() < 0.5))
