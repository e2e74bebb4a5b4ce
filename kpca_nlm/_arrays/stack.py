"""An image, a volume or a loop of either, read a window at a time."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm._arrays.canvas import Window, split_evenly
from kpca_nlm._arrays.flat import FlatAreas, find_flat_areas
from srcl._common.checks import (
    check_finite,
    check_image,
    check_integer,
    check_layout,
    check_mask,
    check_per_axis,
)

_SAMPLE_SHEET = (1, 1, 1024, 1280)
_SAMPLE_VOLUME = (1, 64, 192, 192)
_SAMPLE_PIXELS = 1_000_000
_SAMPLE_PIECES = 12
_SHORT_AXIS = 16
_THICK_SLICES = 1.5
_GOLDEN = (math.sqrt(5) - 1) / 2


class Piece(NamedTuple):
    """Some (z, y, x) pixels, and which of them are speckled tissue or flat.

    ``corner`` is the row and column at which they start in the whole scan.
    """

    pixels: NDArray[Any]
    tissue: NDArray[np.bool_]
    flat: FlatAreas | None
    corner: tuple[int, int]


@dataclass(frozen=True)
class Stack:
    """``pixels`` and ``mask`` as (frame, z, y, x) views of NumPy or Dask arrays.

    A volume's z is the user's spatial axis ``slice_axis``.
    """

    pixels: Any
    mask: Any
    ndim: int
    frame_axis: int | None
    spacing: tuple[float, ...]
    slice_axis: int
    origin: tuple[int, ...] = (0, 0, 0, 0)
    _sampled: list[tuple[Window, Piece]] = field(default_factory=list, init=False)

    @classmethod
    def of(
        cls,
        image: ArrayLike,
        mask: ArrayLike | None,
        frame_axis: int | None,
        spacing: ArrayLike | None = None,
    ) -> Stack:
        """Check a user's arrays, all but their values, which `read` checks."""
        ndim = (2, 3) if frame_axis is None else (3, 4)
        array: Any = image if is_chunked(image) else check_image(image, ndim=ndim)
        if math.isnan(sum(array.shape)):
            raise ValueError("image has chunks of unknown size; call compute_chunk_sizes first.")
        check_layout(array.shape, array.dtype, ndim=ndim)
        frame_shape = list(array.shape)
        if frame_axis is not None:
            last = array.ndim - 1
            frame_axis = check_integer(frame_axis, "frame_axis", minimum=~last, maximum=last)
            frame_axis %= array.ndim
            del frame_shape[frame_axis]
        steps = check_per_axis(1 if spacing is None else spacing, "spacing", len(frame_shape))
        slice_axis = _slice_axis(frame_shape, steps)
        layout = cls(None, None, len(frame_shape), frame_axis, steps, slice_axis)
        pixels = layout.arrange(array)
        if mask is not None:
            region = _check_any_mask(mask, array.shape, tuple(frame_shape))
            if region.ndim == array.ndim:
                mask = layout.arrange(region)
            else:
                mask = np.broadcast_to(np.moveaxis(region, slice_axis, 0), pixels.shape)
        return cls(pixels, mask, layout.ndim, frame_axis, steps, slice_axis)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the user's array."""
        return tuple(self.restore(self.pixels).shape)

    @property
    def places(self) -> list[int]:
        """Which of z, y and x (0, 1 and 2) each of the user's spatial axes is."""
        places = [1, 2]
        if self.ndim == 3:
            places.insert(self.slice_axis, 0)
        return places

    def in_order(self, per_axis: Sequence[float]) -> list[float]:
        """Put values for the user's spatial axes in the order z (if any), y, x."""
        return [per_axis[axis] for axis in np.argsort(self.places)]

    @property
    def is_volume(self) -> bool:
        """Whether a frame has more than one slice."""
        return bool(self.pixels.shape[1] > 1)

    def arrange(self, array: Any) -> Any:
        """View an array of the user's shape as (frame, z, y, x)."""
        frames = array[None] if self.frame_axis is None else np.moveaxis(array, self.frame_axis, 0)
        return frames[:, None] if self.ndim == 2 else np.moveaxis(frames, 1 + self.slice_axis, 1)

    def restore(self, array: Any) -> Any:
        """Undo `arrange`."""
        frames = array[:, 0] if self.ndim == 2 else np.moveaxis(array, 1, 1 + self.slice_axis)
        return frames[0] if self.frame_axis is None else np.moveaxis(frames, 0, self.frame_axis)

    def windows(self, largest: Sequence[int]) -> list[Window]:
        """Cut the stack into windows of at most this size."""
        return list(itertools.product(*map(split_evenly, self.pixels.shape, largest)))

    def crop(self, window: Window) -> Window | None:
        """Shrink a window to the mask in it, or return None if there is none."""
        if self.mask is None:
            return window
        inside = np.asarray(self.mask[window])
        for axis in range(4):
            used = np.flatnonzero(inside.any(axis=tuple(set(range(4)) - {axis})))
            if not used.size:
                return None
            first, stop = int(used[0]), int(used[-1]) + 1
            inside = inside[*(slice(None),) * axis, first:stop]
            part = slice(window[axis].start + first, window[axis].start + stop)
            window = (*window[:axis], part, *window[axis + 1 :])
        return window

    def read_pixels(self, window: Window) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        """Return a window's pixels, which are finite within its mask, and that mask."""
        pixels = np.asarray(self.pixels[window])
        mask = None if self.mask is None else np.asarray(self.mask[window])
        corner = [start + part.start for start, part in zip(self.origin, window, strict=True)]
        position = [corner[1 + place] for place in self.places]
        if self.frame_axis is not None:
            position.insert(self.frame_axis, corner[0])
        region = None if mask is None else self.restore(mask)
        check_finite(self.restore(pixels), region, origin=position, with_headroom=True)
        return pixels, mask

    def read(self, window: Window) -> Piece:
        """Return a window of one volume, or of 2-D frames, which then lie along z."""
        for known, piece in self._sampled:
            if known == window:
                return piece
        pixels, mask = self.read_pixels(window)
        shape = (-1, *pixels.shape[2:])
        pixels = np.ascontiguousarray(pixels).reshape(shape)
        region = None if mask is None else mask.reshape(shape)
        flat = find_flat_areas(pixels, region)
        tissue = np.ones(pixels.shape, bool) if region is None else region
        corner = self.origin[2] + window[2].start, self.origin[3] + window[3].start
        return Piece(pixels, tissue if flat is None else tissue & ~flat.whole, flat, corner)

    def sample(self, *, in_slices: bool = False) -> list[Piece]:
        """Return enough tissue to measure the speckle on, from all over the stack.

        A volume is sampled in blocks, or with ``in_slices`` as a loop is.
        """
        size = _SAMPLE_VOLUME if self.is_volume and not in_slices else _SAMPLE_SHEET
        pieces, count = [], 0
        for window in _scattered(self.windows(size)):
            if (cropped := self.crop(window)) is None:
                continue
            piece = self.read(cropped)
            if found := int(np.count_nonzero(piece.tissue)):
                pieces.append(piece)
                self._sampled.append((cropped, piece))
                count += found
            if count >= _SAMPLE_PIXELS * (1 if len(pieces) >= 4 else 4):
                break
            if len(pieces) >= _SAMPLE_PIECES and count >= _SAMPLE_PIXELS // 20:
                break
        return pieces


def is_chunked(array: object) -> bool:
    """Tell a Dask array from any other, without importing Dask."""
    dask_array = sys.modules.get("dask.array")
    return dask_array is not None and isinstance(array, dask_array.Array)


def _slice_axis(shape: Sequence[int], spacing: Sequence[float]) -> int:
    """Slice a volume across an axis that is very short or coarsely sampled, or else the first."""
    if len(shape) == 2:
        return 0
    if min(shape) < _SHORT_AXIS:
        return int(np.argmin(shape))
    return int(np.argmax(spacing)) if max(spacing) > _THICK_SLICES * sorted(spacing)[1] else 0


def _check_any_mask(mask: Any, *shapes: tuple[int, ...]) -> Any:
    if is_chunked(mask) and mask.shape in shapes:
        return mask.astype(bool)
    return check_mask(mask, *shapes)


def _scattered(windows: list[Window]) -> Iterator[Window]:
    """Yield every window, the middle one first, so that any first few are spread evenly."""
    count = len(windows)
    step = next(n for n in itertools.count(round(count * _GOLDEN)) if math.gcd(n, count) == 1)
    return (windows[(count // 2 + index * step) % count] for index in range(count))
