"""Arteries and veins: from the floor of the cup, over its edge, and out across the retina."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ._canvas import DiscCanvas, Floats, Places, Random, log_uniform, step, tint
from ._outlines import Outline
from ._tissue import MACULA

_STEP = 0.04  # Between the points of a path, in disc radii.
_OVERSAMPLING = 2
# How much of each channel's logarithm a wide vessel takes away.
_VEIN, _ARTERY = np.array([0.36, 1.0, 0.75]), np.array([0.15, 0.68, 0.55])


class _Vessel(NamedTuple):
    path: Places
    width: float
    is_vein: bool


def add_vessels(
    image: Floats, canvas: DiscCanvas, disc: Outline, cup: Outline, rng: Random
) -> None:
    reach = float(np.abs(canvas.places[:: canvas.shape[0] - 1, :: canvas.shape[1] - 1]).max())
    ratio = float(np.ptp(cup.points.imag)) / 2
    root = cup.center + complex(rng.normal(-0.12, 0.14) - 0.15 * ratio**2, rng.normal(0, 0.07))
    vessels = list(_tree(disc, cup, root, ratio, reach, rng))
    if reach > 4:
        vessels += [twig for vessel in vessels for twig in _twigs(vessel, rng)]
    density = _paint(vessels, canvas, rng)
    # Tissue veils the trunks where they dive into the nerve, and scatters their shadow.
    density *= 1 - rng.uniform(0, 0.7) * step(
        rng.uniform(0, 0.4) - np.abs(canvas.places - root), 0.2
    )
    shadow = ndimage.gaussian_filter(density[1], 0.09 * canvas.radius, truncate=2.5)
    density += tint(rng.uniform(0.1, 0.7) * shadow, _VEIN)
    # A vessel reflects light of its own, so it stands out more against pale tissue.
    ground = image[1] - np.median(image[1, ::4, ::4])
    image -= density * np.maximum(rng.uniform(0.18, 0.48) + rng.uniform(0.25, 0.65) * ground, 0.12)


def _tree(
    disc: Outline, cup: Outline, root: complex, ratio: float, reach: float, rng: Random
) -> Iterator[_Vessel]:
    # Vessels are as wide in every eye, so they look thin on a large disc, which has a large cup.
    calibre = 0.115 * np.exp(rng.normal(0.2 * (0.5 - ratio), 0.14))
    winding = log_uniform(0.008, 0.035, rng)
    swing, nasal_shift = rng.normal(0, 0.13), rng.normal(-0.25, 0.14)

    def route(start: list[complex], over_cup: float, over_disc: float, arcs: bool) -> Places:
        shift = nasal_shift * (1 - ratio) * abs(np.sin(over_cup))
        edge, leaving = cup.point(over_cup) + shift, disc.point(over_disc)
        # A vessel runs sideways up a steep wall, and turns sharply on reaching the rim.
        wall = cup.point(over_cup + ratio * rng.normal(0, 0.22), 0.82) + shift
        heading = np.angle(np.exp(1j * over_disc) + 0.7 * _unit(leaving - edge))
        onward = _walk(leaving, float(heading), reach, arcs, rng)
        return _wind(np.concatenate([start, [wall, edge], onward]), winding, rng)

    for side in (1, -1):
        for is_vein in (True, False):
            width = calibre * (1 if is_vein else 0.75) * rng.uniform(0.85, 1.15)
            start = root + complex(rng.normal(0.08 if is_vein else -0.1, 0.07), rng.normal(0, 0.06))
            over_disc = rng.normal(1.45, 0.24) + swing
            over_cup = over_disc + rng.normal(0.35, 0.3)
            # The trunks cross the floor to the nasal wall, so a growing cup carries them nasally.
            fork = cup.point(side * (over_cup + rng.uniform(0, 0.8)), rng.uniform(0.25, 0.75))
            fork += nasal_shift * (1 - ratio)
            path = route([start, fork], side * over_cup, side * over_disc, True)
            yield _Vessel(path, width, is_vein)
            for chance, angle, share in ((0.9, 2.1, 0.72), (0.8, 2.7, 0.52), (0.3, 1.3, 0.6)):
                if rng.uniform() < chance:
                    over_disc = rng.normal(angle, 0.24) + swing
                    over_cup = rng.normal(0.7 * over_disc + 0.75, 0.2)
                    # Some branches leave the trunk while it is still within the nerve.
                    trunk = [start, fork] if rng.uniform() < 0.55 else [(start + fork) / 2 - 0.05]
                    path = route(trunk, side * over_cup, side * over_disc, angle < 1.5)
                    yield _Vessel(path, width * share * rng.uniform(0.8, 1.2), is_vein)
            if rng.uniform() < 0.45:
                # A circumlinear vessel follows the cup's edge on its way to the macula.
                end, share = rng.uniform(0.3, 0.9), rng.normal(0.93, 0.1)
                along = [cup.point(side * angle, share) for angle in np.linspace(1.7, end + 0.2, 4)]
                path = route([fork, *along], side * end, side * (end - 0.15), False)
                yield _Vessel(path, calibre * rng.uniform(0.2, 0.45), is_vein)
    for _ in range(rng.randint(2, 7)):
        angle = rng.normal(0, 0.65)
        start = root if rng.uniform() < 0.4 else cup.point(angle + rng.normal(0, 0.4), 0.6)
        path = route([start], angle + rng.normal(0, 0.2), angle, False)
        yield _Vessel(path[: int(4 / _STEP)], calibre * rng.uniform(0.13, 0.3), rng.uniform() < 0.5)


def _unit(direction: complex) -> complex:
    return direction / (abs(direction) + 1e-9)


def _walk(start: complex, heading: float, length: float, arcs: bool, rng: Random) -> list[complex]:
    """Wander on from a point. The temporal arcades curve round the macula."""
    points, orbit = [start], rng.uniform(3, 4.6)
    for turn in rng.normal(0, 0.16, size=int(length / 0.35) + 1):
        here = points[-1]
        if arcs:
            goal = complex(here.real + 2.5, MACULA.imag + np.sign(start.imag) * orbit)
            turn += 0.14 * np.angle((goal - here) * np.exp(-1j * heading))
        heading += turn
        points.append(here + 0.35 * np.exp(1j * heading))
    return points


def _wind(corners: Places, winding: float, rng: Random) -> Places:
    """Return evenly spaced points along the corners, rounded off and made to meander."""
    along = np.concatenate([[0], np.cumsum(np.abs(np.diff(corners)))])
    even = np.arange(0, along[-1], _STEP)
    knots = np.arange(0, along[-1] + 0.2, 0.17)
    sway = rng.normal(0, winding, size=(len(knots), 2)) @ np.array([1, 1j])
    sway += np.convolve(
        rng.normal(0, 0.05, size=2 * len(knots) + 4).view(complex), [0.5, 0.7, 0.5], "valid"
    )
    path = np.interp(even, along, corners) + np.interp(even, knots, sway) * np.minimum(
        0.3 + 3 * even, 1
    )
    padded = np.concatenate([path[[0, 0]], path, path[[-1, -1]]])
    return np.asarray(np.convolve(padded, [1, 2, 3, 2, 1], "valid") / 9, complex)


def _twigs(vessel: _Vessel, rng: Random) -> Iterator[_Vessel]:
    path, first = vessel.path, int(2 / _STEP)
    if vessel.width > 0.05:
        for at in rng.randint(first, len(path) - 1, size=int(45 * vessel.width)):
            heading = np.angle(path[at + 1] - path[at]) + rng.choice([-1, 1]) * rng.uniform(
                0.5, 1.3
            )
            corners = np.array(_walk(path[at], heading, rng.uniform(1.5, 4), False, rng))
            if np.abs(corners - MACULA).min() > 0.7 and np.abs(corners).min() > 1.2:
                width = vessel.width * rng.uniform(0.3, 0.55)
                yield _Vessel(_wind(corners, 0.03, rng), width, vessel.is_vein)


def _paint(vessels: list[_Vessel], canvas: DiscCanvas, rng: Random) -> Floats:
    """Return how much the vessels darken each channel, from 0 to 1."""
    sheet = Image.new("RGB", (_OVERSAMPLING * canvas.shape[1], _OVERSAMPLING * canvas.shape[0]))
    pen, reflex = ImageDraw.Draw(sheet), rng.uniform(0, 0.55)
    scale, origin = _OVERSAMPLING * canvas.radius, _OVERSAMPLING * (canvas.center + 0.5 + 0.5j)

    def stroke(path: Places, widths: Floats, colour: Floats) -> None:
        tangents = np.concatenate([path[1:], path[-1:]]) - np.concatenate([path[:1], path[:-1]])
        # Pillow fills the pixels on a polygon's border too, which adds one to its width.
        half = np.maximum(widths * scale - 1, 0) / 2 * 1j * tangents / (np.abs(tangents) + 1e-9)
        middle = path * scale + origin
        border = np.concatenate([middle + half, (middle - half)[::-1]])
        faintness = min(float(widths[0]) * scale, 1)
        pen.polygon(border.view(float).tolist(), tuple(int(v) for v in 255 * faintness * colour))

    for path, width, is_vein in sorted(vessels, key=lambda vessel: vessel.width):
        colour = (_VEIN if is_vein else _ARTERY) * min(0.25 + width / 0.16, 1)
        widths = width * (1 - 0.55 * np.minimum(np.arange(len(path)) * _STEP / 12, 1))
        stroke(path, widths, colour)
        if width > 0.07:
            stroke(path, 0.25 * widths, colour * (1 - reflex * (0.6 if is_vein else 1)))
    density = np.moveaxis(np.asarray(sheet.reduce(_OVERSAMPLING)), 2, 0) / np.float32(255)
    return np.asarray(ndimage.gaussian_filter(density, 0.011 * canvas.radius, axes=(1, 2)))
