"""The retina and the nerve head without their vessels, as logarithms of red, green and blue."""

import numpy as np

from ._canvas import DiscCanvas, Floats, Random, log_uniform, ripple, sector, step, tint
from ._outlines import ANGLES, Outline, at_angles

MACULA = 5.0 + 0.5j
# Blood takes away green and leaves red, so losing it makes tissue pale. Melanin dims all three.
_PALE = np.array([0.25, 1.0, 1.25])
_MELANIN = np.array([-1.0, -0.8, -0.6])
_RIM = np.log([0.86, 0.47, 0.25])
_DISC_REACH = 2.6


def draw_tissue(
    canvas: DiscCanvas, disc: Outline, cup: Outline, tilt: float, rng: Random
) -> Floats:
    image = _retina(canvas, rng)
    window, near = canvas.near_disc(_DISC_REACH)
    part = image[:, *window]
    angles, beyond = disc.polar(near.places)
    ratio = float(np.ptp(cup.points.imag)) / 2
    _add_atrophy(part, near, angles, beyond, ratio + tilt, rng)
    # Nerve fibres heap over the nasal edge and the poles, most of all in a disc with a small cup.
    heaped = 1 + 1.5 * rng.uniform() * (1 - sector(ANGLES, 0, 0.9))
    inside = step(-beyond, at_angles(log_uniform(0.02, 0.07, rng) * heaped, angles))
    head = _rim(near, ratio, rng) + _cup(near, cup, ratio, tilt, rng)
    # Light that enters the disc spreads a little way under the retina.
    inside += (1 - inside) * rng.uniform(0, 0.35) * step(-beyond, 0.5)
    part += inside * (head - part)
    part += _scleral_ring(angles, beyond, rng) + _nerve_fibres(angles, beyond, ratio, rng)
    return image


def _retina(canvas: DiscCanvas, rng: Random) -> Floats:
    pigment = rng.uniform()
    colour = _RIM + (0.08 + 0.45 * pigment) * _MELANIN - rng.uniform(0.08, 0.25) * _PALE
    mottle = (
        canvas.texture(0.9, rng) + 0.6 * canvas.texture(0.2, rng) + 0.4 * canvas.texture(0.06, rng)
    )
    image = tint(log_uniform(0.012, 0.05, rng) * mottle, _MELANIN) + colour[:, None, None]
    if rng.uniform() < 0.35:
        # In a tessellated fundus the choroid's vessels show through, as winding red bands.
        bands = np.exp(-4 * canvas.texture(rng.uniform(0.25, 0.5), rng) ** 2) - 0.35
        image += tint(rng.uniform(0.05, 0.25) * bands, (1, 0.55, 0.3))
    macula = np.exp(-(np.abs(canvas.places - MACULA) ** 2) / rng.uniform(1, 3))
    image += tint(rng.uniform(0.15, 0.5) * macula, (-0.8, -1, -0.8))
    return image.astype(np.float32)


def _add_atrophy(
    image: Floats, canvas: DiscCanvas, angles: Floats, beyond: Floats, risk: float, rng: Random
) -> None:
    """Add a pale beta zone against the disc, and a blotchy alpha zone outside it."""
    side = rng.normal(0.15, 0.55)
    crescent = sector(ANGLES, side, log_uniform(0.55, 2, rng))
    crescent = np.maximum(crescent * (1 + 0.15 * ripple(ANGLES, range(2, 8), rng)) - 0.15, 0)
    blotches = canvas.texture(0.07, rng) + canvas.texture(0.16, rng)
    if rng.uniform() < 0.1 + 0.55 * risk:
        beyond = beyond - at_angles(log_uniform(0.1, 0.7, rng) * crescent, angles)
        zone = step(0.015 * blotches - beyond, rng.uniform(0.02, 0.07))
        sclera = _RIM + rng.uniform(-0.18, 0.22) * _PALE + rng.uniform(0, 0.3) * _MELANIN
        bare = tint(rng.uniform(0.01, 0.07) * blotches, (0.6, 1, 1)) + sclera[:, None, None]
        image += rng.uniform(0.4, 1) * zone * (bare - image)
    if rng.uniform() < 0.6:
        band = np.exp(-(((beyond - 0.04) / rng.uniform(0.05, 0.16)) ** 2))
        band *= at_angles(
            sector(ANGLES, side + rng.normal(scale=0.7), rng.uniform(0.4, 1.5)), angles
        )
        image += tint(log_uniform(0.04, 0.35, rng) * band * (0.7 + 0.4 * blotches), _MELANIN)


def _rim(canvas: DiscCanvas, ratio: float, rng: Random) -> Floats:
    """The rim is palest temporally, where it is thinnest, and pinkest at the poles."""
    across, down = canvas.places.real, canvas.places.imag
    pallor = rng.normal(-0.11, 0.05) + rng.normal(0, 0.025) * down
    pallor = pallor + rng.normal(0.16 * (0.75 - ratio), 0.04) * np.tanh(2 * across)
    pallor += rng.uniform(-0.02, 0.08) * (across**2 - down**2).clip(-1, 1)
    pallor += rng.uniform(0.015, 0.04) * (canvas.texture(0.4, rng) + 0.5 * canvas.texture(0.1, rng))
    # Light scatters in the nerve, so that every disc is brightest near its middle.
    middle = complex(rng.normal(0.15, 0.15), rng.normal(0.03, 0.08))
    glow = np.exp(-((np.abs(canvas.places - middle) / rng.uniform(0.6, 1)) ** 3))
    pallor += rng.uniform(0.03, 0.27) * glow
    edge_shade = rng.uniform(-0.03, 0.12) * np.minimum(across**2 + down**2, 1)
    return np.asarray(tint(pallor, _PALE) + tint(edge_shade, _MELANIN) + _RIM[:, None, None], "f4")


def _cup(canvas: DiscCanvas, cup: Outline, ratio: float, tilt: float, rng: Random) -> Floats:
    """Return the cup's pallor, whose edge is near the contour that graders follow but not on it."""
    angles, beyond = cup.polar(canvas.places)
    room, temporal = 1 - ratio, sector(ANGLES, rng.normal(0, 0.2), rng.uniform(0.5, 0.9))
    # A punched-out cup has a steep wall; a saucer's wall slopes, most of all temporally.
    slopes = rng.uniform() + tilt
    softness = log_uniform(0.035, 0.16, rng) * (1 + 7 * room**2 * slopes * temporal)
    softness *= np.exp(0.35 * ripple(ANGLES, range(1, 4), rng))
    # Pallor spills over the edge of a small cup, and lags behind that of a large one.
    inset = rng.normal(0.07 - 0.12 * room, 0.035) + 0.025 * ripple(ANGLES, range(1, 6), rng)
    inset += ratio * rng.uniform() ** 2 * 0.25 * sector(ANGLES, np.pi, 0.8)
    within = -beyond - at_angles(inset - 0.6 * room**2 * slopes * temporal, angles)
    skirt = rng.uniform(0.1, 0.5)
    wall = (1 - skirt) * step(within, at_angles(softness, angles)) + skirt * step(within, 0.3)
    # Pink tissue fills the nasal side, behind the trunks, until the cup is large.
    filled = min(rng.uniform(0, 1.4) * room, 0.9)
    wall *= 1 - filled * step(cup.center.real - 0.1 - canvas.places.real, 0.2)
    deepest = cup.center + ratio * complex(rng.normal(0.2, 0.15), rng.normal(0, 0.15))
    floor = step(rng.uniform(0.15, 0.45) - np.abs(canvas.places - deepest), 0.2)
    funnel = 0.7 * rng.uniform() ** 2
    depth = log_uniform(0.15, 0.58, rng) * (0.75 + 0.6 * room)
    pallor = depth * wall * (1 - funnel + funnel * floor)
    image = tint(pallor, _PALE * rng.uniform([0.4, 1, 0.7], [2, 1, 1.4]))
    if rng.uniform() < ratio:
        # The bared lamina is grey, with darker pores.
        pores = np.maximum(canvas.texture(0.05, rng), 0) + rng.uniform(0, 1.5)
        image -= tint(rng.uniform(0.03, 0.2) * depth * pores * floor * wall, (1.2, 1, 0.5))
    return image


def _scleral_ring(angles: Floats, beyond: Floats, rng: Random) -> Floats:
    visible = 0.2 + sector(ANGLES, rng.normal(0, 0.4), 1) + 0.25 * ripple(ANGLES, range(1, 5), rng)
    ring = np.exp(-(((beyond + rng.uniform(-0.03, 0.04)) / rng.uniform(0.03, 0.07)) ** 2))
    strength = 0.18 * rng.uniform() ** 2 * np.maximum(visible, 0)
    return tint(ring * at_angles(strength, angles), (0.45, 1, 1.2))


def _nerve_fibres(angles: Floats, beyond: Floats, ratio: float, rng: Random) -> Floats:
    """Return the streaked sheen of the two thick bundles, which fades as the cup grows."""
    bundles = sector(ANGLES, 1.25, 0.45) + sector(ANGLES, -1.25, 0.45) + 0.25
    streaks = 1 + 0.25 * rng.standard_normal(len(ANGLES))
    reach = step(beyond + 0.15, 0.2) * step(0.6 - beyond, 0.4)
    strength = 0.28 * rng.uniform() ** 2 * (1.2 - 0.7 * ratio)
    return tint(reach * at_angles(strength * bundles * streaks, angles), (0.45, 1, 1.4))


def add_lesions(
    image: Floats, canvas: DiscCanvas, field: complex, reach: float, rng: Random
) -> None:
    """Add pale scars, exudates and blots of blood, within `reach` of `field` and off the disc."""
    ragged = canvas.texture(0.45, rng) + 0.5 * canvas.texture(0.15, rng)
    for _ in range(rng.randint(1, 4)):
        size = rng.uniform(0.5, 1.6)
        place = field + reach * rng.uniform() ** 0.4 * np.exp(2j * np.pi * rng.uniform())
        if abs(place) < size + 1.8:
            continue
        within = size - np.abs(canvas.places - np.complex64(place))
        kind = rng.choice(["scar", "exudates", "blood"], p=[0.55, 0.3, 0.15])
        if kind == "scar":
            cover = step(within + rng.uniform(0.02, 0.2) * ragged, log_uniform(0.04, 0.3, rng))
        else:
            cover = step(within, 0.4) * step(canvas.texture(0.17, rng) - 0.6, 0.25)
        colour = _RIM + rng.uniform(0.15, 0.6) * _PALE if kind != "blood" else _RIM - (0.7, 1.2, 1)
        image += rng.uniform(0.7, 1) * cover * (colour[:, None, None].astype("f4") - image)
