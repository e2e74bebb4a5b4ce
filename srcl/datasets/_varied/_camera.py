"""From the light that an eye reflects to the file that a camera saves."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from ._canvas import DiscCanvas, Floats, Random, log_uniform


def photograph(
    log_colours: Floats, canvas: DiscCanvas, rng: Random, *, field: Floats | None = None
) -> NDArray[np.uint8]:
    """Return RGB. `field` is the share of the light that the camera's aperture lets through."""
    uneven = rng.uniform(0.01, 0.07) * canvas.texture(2.5, rng)
    image = _through_the_eye(np.exp(log_colours + uneven), canvas, rng)
    if field is not None:
        image *= field
    image = _develop(image, canvas, rng)
    image += log_uniform(0.001, 0.007, rng) * rng.standard_normal(image.shape).astype(np.float32)
    if rng.uniform() < 0.2:
        image += rng.uniform(0.3, 1.2) * (image - _blur(image, 0.03 * canvas.radius))
    pixels = np.rint(255 * np.moveaxis(image, 0, 2).clip(0, 1)).astype(np.uint8)
    return _save(Image.fromarray(pixels), canvas, rng)


def _blur(image: Floats, sigma: float) -> Floats:
    return np.asarray(ndimage.gaussian_filter(image, sigma, truncate=3, axes=(1, 2)))


def _through_the_eye(image: Floats, canvas: DiscCanvas, rng: Random) -> Floats:
    """A cloudy lens blurs the picture, spreads a glow round bright parts and veils the rest."""
    cloudiness = rng.uniform() ** 4
    image = _blur(image, canvas.radius * (rng.uniform(0.003, 0.012) + 0.04 * cloudiness))
    glow = ndimage.uniform_filter(image, 2 * int(0.15 * canvas.radius) + 1, axes=(1, 2))
    image += (rng.uniform(0.05, 0.25) + 0.2 * cloudiness) * (glow - image)
    veil = image.mean(axis=(1, 2), keepdims=True) * rng.uniform(1, [1, 1.2, 1.4])[:, None, None]
    return np.asarray(image + 0.6 * cloudiness * rng.uniform() * (veil - image), np.float32)


def _develop(image: Floats, canvas: DiscCanvas, rng: Random) -> Floats:
    """Apply a camera's contrast, colour balance, saturation and exposure."""
    window, _ = canvas.near_disc(0.7)
    disc = image[:, *window].mean(axis=(1, 2), keepdims=True)
    green = rng.uniform(0.42, 0.75)
    balance = np.array([1, green, green * rng.uniform(0.3, 0.8)], np.float32)[:, None, None]
    # Cameras expose for the retina, so the disc's red is often clipped.
    exposure = rng.uniform(0.9, 1.3) if rng.uniform() < 0.55 else rng.uniform(0.4, 0.95)
    image = (image / disc) ** log_uniform(0.8, 1.5, rng) * balance * exposure
    # The palest tissue is yellow or white, never green.
    image[1] = np.minimum(image[1], 0.6 * image[0] + 0.35 * image[1])
    grey = image.mean(axis=0)
    image = np.maximum(grey + rng.uniform(0.85, 1.15) * (image - grey), 0)
    shoulder = log_uniform(5, 30, rng)
    return np.asarray(image / (1 + np.clip(image, 0.1, 4) ** shoulder) ** (1 / shoulder))


def _save(picture: Image.Image, canvas: DiscCanvas, rng: Random) -> NDArray[np.uint8]:
    size = picture.size
    shrink = rng.uniform(18, 40) / canvas.radius
    if rng.uniform() < 0.12 and shrink < 1:
        smaller = (round(size[0] * shrink), round(size[1] * shrink))
        picture = picture.resize(smaller, Image.Resampling.BOX)
    if rng.uniform() < 0.3:
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=int(rng.randint(85, 99)), subsampling=0)
        picture = Image.open(file)
    return np.asarray(picture.resize(size, Image.Resampling.BICUBIC))
