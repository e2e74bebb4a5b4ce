"""Choose black and white for a grey picture, whose values may fill any part of their range."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl._common.photographs import read_reduced

from ._pictures import as_image, is_path

# This share of the pixels turns black, and as many white, so that a few hot ones set nothing.
_CLIPPED = 0.005
# A grey picture may have this share of coloured pixels, such as an arrow or a label.
_MOST_COLOURED = 0.02
_SAMPLED_SIDE = 256


def read_windowed(picture: Any, min_side: int | None = None) -> tuple[NDArray[Any], Any]:
    """Return what `as_image` does, with a grey picture stretched, and the full rows and columns.

    A DICOM file's own window comes first. `min_side` is that of `read_reduced`.
    """
    if is_path(picture):
        pixels, shape = read_reduced(picture, min_side, windowed=True)
    else:
        pixels, shape = np.asarray(picture), None
    if pixels.dtype.kind in "uif" and pixels.ndim in (2, 3) and pixels.size:
        pixels = _stretch_if_grey(np.atleast_3d(pixels))
    image = as_image(pixels)
    return image, shape or image.shape[:2]


def _stretch_if_grey(pixels: NDArray[Any]) -> NDArray[Any]:
    step = max(min(pixels.shape[:2]) // _SAMPLED_SIDE, 1)
    sample = pixels[::step, ::step, :3]
    is_grey = (sample != sample[..., :1]).any(axis=2).mean() <= _MOST_COLOURED
    if not is_grey or not np.isfinite(pixels).all():
        return pixels
    black, white = np.quantile(sample[..., 0].astype(float), [_CLIPPED, 1 - _CLIPPED]).tolist()
    if black == white:
        black, white = float(pixels[..., :3].min()), float(pixels[..., :3].max())
    if black == white:
        raise ValueError("the picture is blank")
    return np.clip((pixels.astype(np.float32) - black) / (white - black), 0, 1)
