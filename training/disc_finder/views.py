"""Random 64-pixel views of generated eyes, and of things that are no eye, with their truth."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageTransform
from scipy.special import expit

from srcl.datasets._drawing import draw_disc, draw_fundus
from srcl.datasets._varied import draw_varied_disc, draw_varied_fundus
from srcl.features._filters import gaussian_matrix
from srcl.features.disc._network import OUTLINE_RADIUS, normalise

SIDE = 64
_AXIS = np.arange(SIDE, dtype=np.float32) + 0.5
PLACES = _AXIS + 1j * _AXIS[:, None]


class Eye(NamedTuple):
    """A left eye."""

    bands: list[Image.Image]  # Red, green, blue, the camera's field and the disc.
    centre: complex
    radius: float


class View(NamedTuple):
    channels: np.ndarray
    disc: np.ndarray
    centre: complex
    radius: float  # 0 if there is no disc.


def draw_eyes(count, rng):
    """Return lists of close crops, of small whole photographs and of large ones."""

    def eyes(number, varied, plain, size, **options):
        drawn = []
        for _ in range(number):
            ratio = rng.uniform(0.1, 0.95)
            is_plain = rng.uniform() < 0.03
            image, disc, _ = (
                plain(size, min(ratio, 0.85), rng)
                if is_plain
                else varied(size, ratio, rng, **options)
            )
            rows, columns = np.nonzero(disc)
            field = np.uint8(255) * (image.max(axis=2) > 0.12 * np.median(image[disc][:, 0]))
            planes = [*np.moveaxis(image, 2, 0), field, np.uint8(255) * disc]
            bands = [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes]
            centre = complex(columns.mean() + 0.5, rows.mean() + 0.5)
            drawn.append(Eye(bands, centre, np.sqrt(len(rows) / np.pi)))
        return drawn

    return (
        eyes(count, draw_varied_disc, draw_disc, 104, span=0.48),
        eyes(count // 4, draw_varied_fundus, draw_fundus, 144, lesions=0.6),
        eyes(count // 24, draw_varied_fundus, draw_fundus, 288, lesions=1),
    )


def random_view(eyes, rng):
    crops, small, large = eyes
    near = OUTLINE_RADIUS * np.exp(rng.normal(-0.03, 0.15))
    # The share of views, the eyes, the disc's radius, and how far off centre it may lie.
    kinds = (
        (0.4, crops, near, 0.25 * near),
        (0.06, large, near, 0.4 * near),
        (0.02, small, near, 0.3 * near),
        (0.07, crops, log_uniform(7, 17, rng), 14),
        (0.04, crops, rng.uniform(34, 60), 30),
        (0.19, small, log_uniform(3.5, 14, rng), 26),
        (0.06, small, log_uniform(5, 14, rng), None),
        (0.05, large, near, None),
        (0.11, None, 0, None),
    )
    _, pool, radius, shift = kinds[rng.choice(len(kinds), p=[kind[0] for kind in kinds])]
    if pool is None:
        rgb, visible = _clutter(rng), np.ones((SIDE, SIDE), bool)
        disc, centre = np.zeros((SIDE, SIDE), np.float32), 32 + 32j
    else:
        rgb, visible, disc, centre = _look(pool[rng.randint(len(pool))], radius, shift, rng)
        if rng.uniform() < 0.45:
            _add_atrophy(rgb, disc, centre, radius, rng)
        if rng.uniform() < 0.45:
            _add_glow(rgb, disc, centre, radius, rng)
        if rng.uniform() < (0.7 if shift is None else 0.25):
            _add_pale_patch(rgb, centre, radius, rng)
    size = radius or rng.uniform(6, 20)
    if rng.uniform() < 0.2:
        visible &= _add_field_edge(rgb, centre, size, rng)
    if (pool is crops or pool is None) and rng.uniform() < 0.3:
        reach = size * log_uniform(0.95, 1.7, rng)
        offsets = PLACES - centre - 0.05 * size * complex(*rng.normal(size=2))
        visible &= np.maximum(abs(offsets.real) * rng.uniform(0.95, 1.1), abs(offsets.imag)) < reach
    rgb = _another_camera(rgb, visible, size, rng)
    return View(normalise(rgb, visible), disc, centre, radius)


def mirror_at_random(view, rng):
    channels, disc, centre, radius = view
    if rng.uniform() < 0.5:
        channels, disc, centre = channels[::-1], disc[::-1], centre.conjugate() + SIDE * 1j
    if rng.uniform() < 0.5:
        channels, disc, centre = channels[:, ::-1], disc[:, ::-1], SIDE - centre.conjugate()
    gains = np.append(np.exp(rng.normal(0, (0.12, 0.08, 0.2))), 1).astype(np.float32)
    return View(channels * gains, disc, centre, radius)


def log_uniform(low, high, rng):
    return low * (high / low) ** rng.uniform()


def _look(eye, radius, shift, rng):
    """Turn and scale an eye. With no `shift`, look anywhere in its field."""
    bands, scale = eye.bands, 1
    while eye.radius / scale > 1.45 * radius:
        bands, scale = [band.reduce(2) for band in bands], 2 * scale
    turn = rng.normal(0, 0.15) if rng.uniform() < 0.93 else rng.uniform(-1.7, 1.7)
    step = eye.radius / scale / radius * np.exp(1j * turn)
    stretch = np.exp(rng.normal(0, 0.03))
    across, down = step * stretch, 1j * step / stretch
    matrix = np.array([[across.real, down.real], [across.imag, down.imag]])
    source = np.array([eye.centre.real, eye.centre.imag]) / scale
    if shift is None:
        origin = np.array(bands[0].size) * rng.uniform(0.15, 0.85, size=2) - matrix @ (32, 32)
    else:
        origin = source - matrix @ (32 + rng.uniform(-shift, shift, size=2))
    affine = ImageTransform.AffineTransform(np.column_stack([matrix, origin]).ravel())
    *rgb, field, disc = (
        np.asarray(band.transform((SIDE, SIDE), affine, resample=Image.Resampling.BILINEAR), "f4")
        / 255
        for band in bands
    )
    centre = complex(*np.linalg.solve(matrix, source - origin))
    return np.array(rgb), field > 0.98, disc, centre


def _noise(grain, rng):
    cells = int(SIDE / max(grain, 1)) + 2
    coarse = Image.fromarray(rng.standard_normal((cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _colour(red, green, blue):
    return np.array([red, green, blue], np.float32)[:, None, None]


def _add_atrophy(rgb, disc, centre, radius, rng):
    """Put a pale, grey or dark zone against the disc, from a thin ring to a wide crescent."""
    width = radius * log_uniform(0.1, 1.2, rng)
    middle = centre + width * rng.uniform(0.1, 0.9) * np.exp(2j * np.pi * rng.uniform())
    within = radius + 0.6 * width - abs(PLACES - middle) + 0.15 * width * _noise(radius / 2, rng)
    zone = expit(within / rng.uniform(0.4, 2)) * (1 - disc)
    light, pale = rng.uniform(-0.12, 0.22), rng.uniform(-0.03, 0.2)
    mottle = rng.uniform(0, 0.05) * _noise(rng.uniform(2, 5), rng)
    rgb *= np.exp(zone * (light + mottle + pale * _colour(0, 0.8, 1.3)))


def _add_glow(rgb, disc, centre, radius, rng):
    """Lighten the retina round the disc, as thin pigment does, until the rim hardly stands out."""
    middle = centre + radius * complex(*rng.normal(0, 0.5, size=2))
    glow = np.exp(-((abs(PLACES - middle) / (radius * rng.uniform(1.6, 4.5))) ** rng.uniform(2, 4)))
    blur = gaussian_matrix(SIDE, round(0.05 * radius, 1))
    light = rng.uniform(0.1, 0.45) * (glow - 1) - rng.uniform(0, 0.2) * (blur @ disc @ blur.T - 1)
    rgb *= np.exp(light * _colour(*rng.uniform((0.7, 0.6, 0.3), (1.3, 1.1, 1.1))))


def _add_pale_patch(rgb, centre, radius, rng):
    """Add a scar or a reflection of a disc's size and brightness, to which no vessels run."""
    size = radius * log_uniform(0.5, 1.5, rng)
    place = complex(*rng.normal(32, 14, size=2))
    if abs(place - centre) < size + 1.4 * radius:
        return
    within = size * (1 + 0.2 * rng.uniform() ** 2 * _noise(size / 2, rng)) - abs(PLACES - place)
    cover = expit(within / (size * log_uniform(0.02, 0.25, rng)))
    cover *= 1 + rng.uniform(0, 0.25) * _noise(size * rng.uniform(0.2, 1), rng)
    rgb *= np.exp(cover * rng.uniform(0.25, 0.9) * _colour(rng.uniform(0.4, 1), 1, 1.1))
    if rng.uniform() < 0.3:
        rim = np.exp(-((within / (0.15 * size)) ** 2)) * _noise(size / 3, rng).clip(0)
        rgb *= np.exp(-0.5 * rim)


def _add_field_edge(rgb, centre, radius, rng):
    """Return a field whose edge passes near the disc, and light or shade that edge."""
    reach = radius * rng.uniform(5, 10)
    aside = (reach - radius * log_uniform(0.8, 5, rng)) * np.exp(2j * np.pi * rng.uniform())
    depth = (reach - abs(PLACES - centre - aside)).astype(np.float32)
    glow = np.exp(-depth.clip(0) / (radius * log_uniform(0.15, 1.2, rng)))
    rgb *= np.exp(glow * rng.uniform(-0.7, 0.8) * _colour(*rng.uniform(0.6, 1.2, size=3)))
    return depth > 0


def _another_camera(rgb, visible, radius, rng):
    if rng.uniform() < 0.15:
        blur = gaussian_matrix(SIDE, max(round(radius * log_uniform(0.03, 0.2, rng), 1), 0.3))
        rgb = blur @ (rgb * visible) @ blur.T / (blur @ visible.astype("f4") @ blur.T + 1e-4)
    rgb = rgb * np.exp(log_uniform(0.01, 0.15, rng) * _noise(radius * rng.uniform(2, 5), rng))
    if rng.uniform() < 0.2:
        veil = _colour(*rng.uniform((0.4, 0.3, 0.1), (0.7, 0.6, 0.5)))
        rgb = rgb + rng.uniform(0.2, 0.8) * (veil * (1 + 0.1 * _noise(5 * radius, rng)) - rgb)
    if rng.uniform() < 0.5:
        rgb = _shift_contrast(rgb.clip(0.01), radius, rng)
    rgb = rgb.clip(0) ** _colour(*np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.12, size=3)))
    rgb = rgb * _colour(*np.exp(rng.normal(0, (0.1, 0.12, 0.3))))
    if rng.uniform() < 0.12:
        # Some cameras leave next to no blue, and little green.
        rgb = rgb - _colour(0, rng.uniform(0, 0.6), rng.uniform(0.5, 2)) * rgb.mean(
            (1, 2), keepdims=True
        )
    if rng.uniform() < 0.06:
        rgb = rgb[[1, 1, 1]] if rng.uniform() < 0.5 else rgb.mean(axis=0)[None][[0, 0, 0]]
    rgb = rgb + log_uniform(0.0005, 0.006, rng) * _noise(rng.uniform(1, 2), rng)
    return np.moveaxis(rgb.clip(0, 1).astype(np.float32), 0, 2)


def _shift_contrast(rgb, radius, rng):
    """Many cameras show the vessels in green alone, flatten red, and leave blotches in blue."""
    blur = gaussian_matrix(SIDE, round(0.12 * radius, 1))
    red, green, blue = np.log(rgb)
    lines = np.minimum(green - blur @ green @ blur.T, 0).clip(-0.5)
    bright = np.percentile(red[::4, ::4], 80)
    red = bright + rng.uniform(0.35, 1) * (red - bright - rng.uniform(0, 0.3) * lines)
    blue = blue - rng.uniform(0, 0.9) * lines
    blue += log_uniform(0.005, 0.06, rng) * (_noise(1.5, rng) + _noise(radius / 2, rng))
    return np.exp([red, green + rng.uniform(0, 0.3) * lines, blue])


def _clutter(rng):
    """Return overlapping shapes and strokes, which stand for pictures of anything else."""
    base = rng.uniform((0.4, 0.2, 0), (1, 0.6, 0.4)) if rng.uniform() < 0.6 else rng.uniform(size=3)
    spread, tinge = log_uniform(0.1, 0.8, rng), log_uniform(0.02, 0.3, rng)

    def shade():
        colour = base * np.exp(rng.normal(0, spread) + rng.normal(0, tinge, size=3))
        return tuple(int(value) for value in 255 * colour.clip(0, 1))

    sheet = Image.new("RGB", (2 * SIDE, 2 * SIDE), shade())
    pen, middle = ImageDraw.Draw(sheet), rng.normal(SIDE, 10, size=2)
    for size in sorted(np.exp(rng.uniform(1, 4.2, size=int(log_uniform(2, 50, rng)))))[::-1]:
        place = middle if rng.uniform() < 0.2 else rng.uniform(0, 2 * SIDE, size=2)
        reach, kind = size * rng.uniform(0.7, 1, size=2), rng.uniform()
        corners = (place + size * rng.normal(size=(rng.randint(3, 6), 2))).ravel().tolist()
        if kind < 0.55:
            pen.ellipse([*(place - reach), *(place + reach)], shade())
        elif kind < 0.8:
            pen.polygon(corners, shade())
        else:
            pen.line(corners, shade(), rng.randint(1, 6))
    if rng.uniform() < 0.4:
        # A round thing with a pattern of its own is the most like a disc.
        size, spread = log_uniform(10, 50, rng), log_uniform(0.05, 0.6, rng)
        base = (base * rng.uniform(1.1, 2) + 0.1).clip(0, 1)
        pen.ellipse([*(middle - size), *(middle + size)], shade())
        for _ in range(int(log_uniform(1, 60, rng))):
            place = middle + size * rng.uniform(-0.65, 0.65, size=2)
            reach = size * rng.uniform(0.05, 0.3, size=2)
            pen.ellipse([*(place - reach), *(place + reach)], shade(), shade())
    sheet = sheet.reduce(2).filter(ImageFilter.GaussianBlur(log_uniform(0.1, 1.5, rng)))
    grain = log_uniform(0.005, 0.3, rng) * (_noise(log_uniform(1, 8, rng), rng) + _noise(12, rng))
    return np.moveaxis(np.asarray(sheet, np.float32) / 255, 2, 0) * np.exp(grain)
