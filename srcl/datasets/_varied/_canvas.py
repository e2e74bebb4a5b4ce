"""The pixels on which an eye is drawn, and random textures for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.floating[Any]]
Places = NDArray[np.complexfloating[Any, Any]]
Random = np.random.RandomState


@dataclass(frozen=True)
class DiscCanvas:
    shape: tuple[int, int]
    center: complex  # Of the disc: its column plus i times its row.
    radius: float  # Half the disc's height, in pixels.

    @cached_property
    def places(self) -> Places:
        rows, columns = np.ogrid[: self.shape[0], : self.shape[1]]
        return ((columns + 1j * rows - self.center) / self.radius).astype(np.complex64)

    def near_disc(self, reach: float) -> tuple[tuple[slice, slice], "DiscCanvas"]:
        """Return the part within `reach` radii of the centre, as an index and as a canvas."""
        rows, columns = (
            slice(max(int(at - reach * self.radius), 0), min(int(at + reach * self.radius), end))
            for at, end in zip((self.center.imag, self.center.real), self.shape, strict=True)
        )
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        corner = complex(columns.start, rows.start)
        return (rows, columns), DiscCanvas(shape, self.center - corner, self.radius)

    def texture(self, grain: float, rng: Random) -> Floats:
        """Return smooth noise of about unit spread, whose blobs are `grain` radii across."""
        step = max(grain * self.radius, 1)
        height, width = self.shape[0] / step, self.shape[1] / step
        coarse = rng.standard_normal((int(height) + 4, int(width) + 4)).astype(np.float32)
        left, top = rng.uniform(1, 2, size=2)
        box = (left, top, left + width, top + height)
        fine = Image.fromarray(coarse).resize(self.shape[::-1], Image.Resampling.BICUBIC, box)
        return np.asarray(fine)


def step(distance: Any, softness: Any) -> Floats:
    """Rise smoothly from 0 to 1 as `distance` passes from minus `softness` to plus it."""
    return np.asarray(0.5 + 0.5 * np.tanh(distance / softness), dtype=np.float32)


def sector(angles: Any, middle: float, width: float) -> Floats:
    """Return 1 at the angle `middle`, falling like a Gaussian of spread `width` radians."""
    return np.asarray(np.exp((np.cos(angles - middle) - 1) / width**2))


def ripple(angles: Any, orders: range, rng: Random) -> Floats:
    """Return a random wave round the circle, of unit spread."""
    waves = [rng.normal() * np.cos(order * angles + rng.uniform(0, 2 * np.pi)) for order in orders]
    return np.asarray(sum(waves) * (2 / len(orders)) ** 0.5)


def log_uniform(low: float, high: float, rng: Random) -> float:
    return float(low * (high / low) ** rng.uniform())


def tint(amount: Floats, colour: Any) -> Floats:
    """Return `amount` of a colour, with the channels first."""
    return np.asarray(colour, np.float32)[:, None, None] * amount.astype(np.float32, copy=False)
