"""Checks the arguments of `despeckle` and `Despeckler`, and lays their arrays out as a stack."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm._arrays.stack import Stack, is_chunked
from kpca_nlm.speckle import SCALES
from srcl._common.checks import check_choice, check_image, check_integer, check_number

_LARGEST_STRENGTH = 100.0
_LARGEST_FRAME_RADIUS = 3
_SMALLEST_COLOUR_SIDE = 32


def magnitude(image: Any, scale: str) -> tuple[Any, str]:
    """Complex (IQ) data stand for their magnitude, which is an envelope."""
    array = image if is_chunked(image) else np.asanyarray(image)
    if array.dtype.kind != "c":
        return array, scale
    return abs(array), "envelope" if isinstance(scale, str) and scale == "auto" else scale


def read_image(
    image: Any,
    mask: ArrayLike | None,
    frame_axis: int | None,
    spacing: ArrayLike | None,
    out: NDArray[Any] | None,
) -> Stack:
    """Lay out a grey image, volume or loop. Three values of spacing say that it is not colour."""
    stack = Stack.of(image, mask, frame_axis, spacing)
    shape = stack.shape
    if len(shape) > 2 and np.asarray(spacing).size < 3:
        if _may_be_colour(shape[-1], shape[-3:-1]) and stack.frame_axis != len(shape) - 1:
            raise ValueError(
                f"An image of shape {shape} looks like colour; convert it to grey first. "
                "If it is a volume, give its spacing; if a loop, frame_axis=-1."
            )
        if _may_be_colour(shape[0], shape[1:]) and stack.frame_axis is None:
            warnings.warn(
                f"An image of shape {shape} may be colour, but is filtered as a volume. Convert "
                "colour to grey first. If it is a volume, give its spacing; if a loop, "
                "frame_axis=0.",
                stacklevel=3,
            )
    if out is not None:
        _check_out(out, stack)
    return stack


def read_frames(
    frames: Any,
    mask: ArrayLike | None,
    spacing: ArrayLike | None,
    frame_ndim: int | None = None,
    out: NDArray[Any] | None = None,
) -> Stack:
    """Lay out one frame or a sequence. Without ``frame_ndim``, a frame is 2-D if it can be."""
    if not is_chunked(frames):
        ndim = (2, 3, 4) if frame_ndim is None else (frame_ndim, frame_ndim + 1)
        frames = check_image(frames, ndim=ndim, name="frames")
    if frame_ndim is None:
        frame_ndim = 3 if frames.ndim == 4 or np.asarray(spacing).shape == (3,) else 2
    frame_axis = None
    if frames.ndim > frame_ndim:
        has_one_channel = frames.ndim == 3 and frames.shape[-1] == 1
        frame_axis = -1 if has_one_channel else 0
    return read_image(frames, mask, frame_axis, spacing, out)


def check_settings(
    stack: Stack, strength: float, scale: str, frame_radius: int, *, is_loop: bool
) -> tuple[float, str, int]:
    strength = check_number(strength, "strength", maximum=_LARGEST_STRENGTH)
    check_choice(scale, "scale", SCALES)
    frame_radius = check_integer(frame_radius, "frame_radius", maximum=_LARGEST_FRAME_RADIUS)
    if frame_radius and not (is_loop and stack.ndim == 2):
        raise ValueError("frame_radius needs a loop of 2-D frames, and its frame_axis.")
    return strength, scale, frame_radius


def _may_be_colour(n_channels: int, sides: tuple[int, ...]) -> bool:
    return n_channels in (3, 4) and min(sides) >= _SMALLEST_COLOUR_SIDE


def _check_out(out: NDArray[Any], stack: Stack) -> None:
    if is_chunked(stack.pixels):
        raise ValueError("out cannot be used with a Dask array; store the result instead.")
    if not isinstance(out, np.ndarray) or out.dtype.kind not in "iuf":
        raise TypeError("out must be a NumPy array of floats or integers.")
    if out.shape != stack.shape:
        raise ValueError(f"out must have the image's shape, {stack.shape}, got {out.shape}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
