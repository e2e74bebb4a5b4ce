"""A crop round the disc, and a whole photograph."""

import numpy as np

from .._drawing import Drawing, Mask
from ._camera import photograph
from ._canvas import DiscCanvas, Floats, Random, step
from ._outlines import cup_outline, disc_outline
from ._tissue import add_lesions, draw_tissue
from ._vessels import add_vessels


def draw_varied_disc(
    size: int, ratio: float, rng: Random, *, span: float | None = None, shift: float = 0.04
) -> Drawing:
    """The disc's height is `span` of the picture's, and its centre up to `shift` of it off."""
    span = rng.uniform(0.5, 0.75) if span is None else span
    center = complex(*((size - 1) / 2 + size * rng.uniform(-shift, shift, size=2)))
    canvas = DiscCanvas((size, size), center, span * size / 2)
    image, disc, cup = _eye(canvas, ratio, rng)
    return photograph(image, canvas, rng), disc, cup


def draw_varied_fundus(size: int, ratio: float, rng: Random, *, lesions: float = 0.3) -> Drawing:
    """A field of 30 to 55 degrees, which has lesions with the chance `lesions`."""
    shape = (size, size * 5 // 4)
    middle = complex(shape[1] - 1, shape[0] - 1) / 2
    field_radius = size * rng.uniform(0.47, 0.58)
    radius = field_radius * rng.uniform(0.105, 0.19)
    # The camera aims at the disc, at the macula, or between them.
    aside = min(rng.uniform(0, 5.5) * radius, 0.92 * field_radius - 1.3 * radius)
    canvas = DiscCanvas(shape, middle + complex(-aside, radius * rng.normal(-0.3, 0.4)), radius)
    field = (middle - canvas.center) / radius
    image, disc, cup = _eye(canvas, ratio, rng)
    if rng.uniform() < lesions:
        add_lesions(image, canvas, field, field_radius / radius, rng)
    offsets = (canvas.places - field) * (radius / field_radius)
    outward = np.abs(offsets)
    image -= rng.uniform(0.1, 0.7) * outward**2
    if rng.uniform() < 0.25:
        # A camera that is off the pupil's centre leaves a flare along one edge.
        toward = (offsets * np.exp(2j * np.pi * rng.uniform())).real.clip(0, 1)
        image += rng.uniform(0.3, 0.9) * toward**2 * step(outward - 0.92, 0.1)
    return photograph(image, canvas, rng, field=step(1 - outward, 0.006)), disc, cup


def _eye(canvas: DiscCanvas, ratio: float, rng: Random) -> tuple[Floats, Mask, Mask]:
    tilt = rng.uniform() if rng.uniform() < 0.2 else 0.0
    disc = disc_outline(tilt, rng)
    cup = cup_outline(disc, ratio, tilt, rng)
    image = draw_tissue(canvas, disc, cup, tilt, rng)
    add_vessels(image, canvas, disc, cup, rng)
    disc_mask, cup_mask = (outline.polar(canvas.places)[1] <= 0 for outline in (disc, cup))
    return image, disc_mask, cup_mask & disc_mask
