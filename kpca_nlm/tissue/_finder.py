"""Separates tissue from all else on the screen, and puts filtered tissue back."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from srcl._common.checks import check_finite, check_image, check_integer
from srcl._runtime import checkpoint

from ._crests import sharpest_echo
from ._fan import find_fan
from ._flat import find_flat, find_panels, find_surround
from ._marks import find_marks, grey_step_of
from ._masks import Mask, Plane
from ._still import find_still_marks
from ._tint import Tint, join_colour, split_colour

SAMPLE_PLANES = 8


def find_tissue(image: ArrayLike, *, frame_axis: int | None = None) -> Mask:
    """Find the scanned tissue in a picture of a scanner's screen, as the command does.

    The mask holds the inside of the fan, with the areas that are clipped to black. It leaves out
    the surround, text, callipers, traces and Doppler colour. Marks are known by being sharper than
    the scan's echoes or, in a loop, by standing still. Volumes, and grey floating-point pictures
    with more than 256 values, are taken to have no marks.

    Parameters
    ----------
    image : array_like
        A picture or a volume in any units, or with ``frame_axis`` a loop of either. A last axis of
        length 3 or 4, after at least two others of a frame, is RGB or RGBA.
    frame_axis : int, optional
        The axis along which frames lie. They share one fan, so the mask does not flicker.

    Returns
    -------
    ndarray of bool
        In the image's shape, without a colour axis. Give it to `despeckle` as ``mask``.

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import despeckle, find_tissue, simulate
    >>> screen = simulate.bmode(np.full((96, 96), 0.05), random_state=0).noisy.round()
    >>> screen[40, 30:41] = screen[35:46, 35] = 255  # a calliper
    >>> tissue = find_tissue(screen)
    >>> bool(tissue[40, 35]), bool(tissue[70, 70])
    (False, True)
    >>> float(despeckle(screen, mask=tissue)[40, 35])
    255.0
    """
    array = check_image(image, ndim=(2, 3, 4) if frame_axis is None else (3, 4, 5))
    axis = 0
    if frame_axis is not None:
        last = array.ndim - 1
        axis = check_integer(frame_axis, "frame_axis", minimum=~last, maximum=last) % array.ndim
    frames = array[None] if frame_axis is None else np.moveaxis(array, axis, 0)
    is_last_spatial = frames.ndim > 3 and axis != array.ndim - 1
    has_channels = is_last_spatial and frames.shape[-1] in (1, 3, 4)
    n_spatial = frames.ndim - 1 - has_channels
    if n_spatial > 3:
        raise ValueError(f"image has too many axes, {array.shape}. For a loop, give frame_axis.")
    planes = [plane for frame in frames for plane in (frame if n_spatial == 3 else [frame])]
    samples = [planes[index] for index in spread_indices(len(planes), SAMPLE_PLANES)]
    finder = TissueFinder(samples, is_volume=n_spatial == 3 and frames.shape[1] > 1)
    shape = frames.shape[: 1 + n_spatial] + (1,) * (has_channels and frames.shape[-1] == 1)
    tissue = np.empty((len(planes), *planes[0].shape[:2]), bool)
    for index, plane in enumerate(planes):
        tissue[index] = finder.separate_plane(plane)[1]
    tissue = tissue.reshape(shape)
    return tissue[0] if frame_axis is None else np.moveaxis(tissue, 0, axis)


def spread_indices(length: int, count: int) -> list[int]:
    """Return at most `count` indices, evenly spread."""
    count = min(count, length)
    return [(2 * index + 1) * length // (2 * count) for index in range(count)]


class TissueFinder:
    """Learns the layout from a few planes, and then takes one frame at a time.

    The fan, the tint and the sharpness of echoes are fixed, so that the mask does not flicker.
    Marks and colour may move, and are found anew in each plane.

    A plane has rows, columns and perhaps channels. `value_range` is that of the stored values,
    where it is narrower than their type's. In an `inverted` scan the lowest value shows as white.
    No tissue lies outside `region`.
    """

    def __init__(
        self,
        samples: Sequence[Plane],
        *,
        is_volume: bool = False,
        value_range: tuple[float, float] | None = None,
        inverted: bool = False,
        region: Mask | None = None,
    ) -> None:
        first = samples[0]
        self._is_volume, self._inverted = is_volume, inverted
        self._channels = np.atleast_3d(first).shape[2]
        self._range = _range_of(first) if value_range is None else value_range
        parts = [self._split(plane) for plane in samples]
        is_8_bit = first.dtype == np.uint8 and self._range[1] == 255
        self._black, self._levels_per_unit = (0.0, 1.0) if is_8_bit else _scale_of(parts)
        levels = np.stack([self._levels(luma) for luma, _ in parts])
        self._grey_step = grey_step_of(levels)
        self._is_screen = not (is_volume or self._is_measured(first))
        self._sampled_marks: tuple[Plane, Mask] | None = None
        self._area = np.ones(first.shape[:2], bool) if region is None else region
        marks = np.zeros(levels.shape, bool)
        if self._is_screen:
            marks = self._learn_screen(levels)
        elif not is_volume:
            self._area = self._without_surround(levels, self._area, marks)
        if self._channels > 2:
            scanned = self._area & ~marks & ~np.stack([find_flat(plane) for plane in levels])
            scanned &= np.isfinite([luma for luma, _ in parts])
            chroma = np.stack([chroma for _, chroma in parts], axis=1) * self._levels_per_unit
            self._tint = Tint.fit(levels, chroma, scanned)

    def _learn_screen(self, levels: Plane) -> Mask:
        """Narrow the area to the fan, and return the marks in each sample."""
        self._sharpest = sharpest_echo(levels)
        still = find_still_marks(levels, self._area, self._sharpest)
        marks = np.stack([self._marks(plane) for plane in levels])
        if len(levels) == 1:  # A still is its own sample, and need not be searched twice.
            self._sampled_marks = levels[0], marks[0]
        marks = marks | still
        views = list(zip(levels, marks, strict=True))
        if len(levels) > 1:  # A thin wall sweeps a thick area.
            views.append((levels.max(axis=0), marks.any(axis=0)))
        fans = [find_fan(plane, drawn | ~self._area, self._grey_step) for plane, drawn in views]
        fan = self._area & np.any(fans, axis=0)
        self._area = self._without_surround(levels, fan, marks) & ~still
        return marks

    def _without_surround(self, levels: Plane, fan: Mask, marks: Mask) -> Mask:
        views = zip(levels, marks, strict=True)
        surrounds = [find_surround(plane, fan, self._grey_step, drawn) for plane, drawn in views]
        return ~np.logical_and.reduce(surrounds)

    def separate(self, frame: Plane, mask: Mask | None = None) -> tuple[Plane, Mask]:
        """Return a frame's brightness, and its tissue unless `mask` says where that is."""
        if not self._is_volume:
            return self.separate_plane(frame, mask)
        masks = [None] * len(frame) if mask is None else mask
        brightness, tissue = zip(*map(self.separate_plane, frame, masks), strict=True)
        return np.stack(brightness), np.stack(tissue)

    def merge(self, frame: Plane, filtered: Plane, tissue: Mask) -> Plane:
        """Return the frame with the brightness `filtered` in `tissue`, and the rest bit for bit."""
        if not self._is_volume:
            return self._merge_plane(frame, filtered, tissue)
        return np.stack(list(map(self._merge_plane, frame, filtered, tissue)))

    def brightness(self, frame: Plane) -> Plane:
        """Return what `separate` does, without looking for tissue."""
        if not self._is_volume:
            return self._split(frame)[0]
        return np.stack([self._split(plane)[0] for plane in frame])

    def separate_plane(self, plane: Plane, mask: Mask | None = None) -> tuple[Plane, Mask]:
        checkpoint()
        brightness, chroma = self._split(plane)
        if mask is not None:
            return brightness, mask
        levels = self._levels(brightness)
        area = self._area
        if self._is_volume:  # Each slice has an outline of its own.
            area = ~find_surround(levels, area, self._grey_step)
        tissue = area & ~find_panels(levels, area, self._grey_step) & np.isfinite(brightness)
        if self._channels > 2:
            tissue &= ~self._tint.find_colour(levels, chroma * self._levels_per_unit)
        if self._is_screen:
            tissue &= ~self._marks(levels)
        if self._channels in (2, 4) and plane[..., -1].any():
            tissue &= plane[..., -1] != 0
        return brightness, tissue

    def _marks(self, levels: Plane) -> Mask:
        if self._sampled_marks and np.array_equal(levels, self._sampled_marks[0]):
            return self._sampled_marks[1]
        return find_marks(levels, self._sharpest, self._grey_step)

    def _merge_plane(self, plane: Plane, filtered: Plane, tissue: Mask) -> Plane:
        merged = plane.copy()
        values = self._shown(filtered, plane)
        if self._channels > 2:
            brightness, chroma = split_colour(plane)
            tissue = tissue & (values != brightness)  # The way back from luma would round.
            values = self._recolour(brightness, chroma, values)
        if plane.dtype.kind != "f":
            values = np.clip(np.rint(values), *self._range)
        values = np.atleast_3d(values)
        colour_channels = np.atleast_3d(merged)[..., : values.shape[-1]]
        np.copyto(colour_channels, values, casting="unsafe", where=tissue[..., None])
        return merged

    def _recolour(self, brightness: Plane, chroma: Plane, filtered: Plane) -> Plane:
        keeps_own = self._tint.is_colour(self._levels(brightness), chroma * self._levels_per_unit)
        tinted = self._tint.chroma(self._levels(filtered))
        tinted = np.divide(tinted, self._levels_per_unit, dtype=chroma.dtype)
        return join_colour(filtered, np.where(keeps_own, chroma, tinted))

    def _split(self, plane: Plane) -> tuple[Plane, Plane]:
        if plane.dtype.name in ("int64", "uint64") and np.abs(plane, dtype=float).max() >= 2**53:
            raise ValueError("The pixels are too large to be held exactly as floating point.")
        if plane.dtype.kind == "f":
            check_finite(plane, np.isfinite(plane), name="The picture", with_headroom=True)
        if self._channels > 2:
            brightness, chroma = split_colour(plane)
        else:
            grey = np.atleast_3d(plane)[..., 0]
            brightness, chroma = grey.astype(np.result_type(grey, np.float32)), np.empty(0)
        return self._shown(brightness, plane), chroma

    def _shown(self, values: Plane, plane: Plane) -> Plane:
        """Swap black and white in an inverted scan, either way."""
        if not self._inverted:
            return values
        ends = 0 if plane.dtype.kind == "f" else sum(self._range)
        return (ends - values.astype(np.float64)).astype(values.dtype)

    def _levels(self, brightness: Plane) -> Plane:
        with np.errstate(over="ignore", invalid="ignore"):  # The next line bounds the result.
            levels = (brightness - self._black) * self._levels_per_unit
        return np.fmin(np.fmax(levels, 0), 255).astype(np.float32, copy=False)

    def _is_measured(self, plane: Plane) -> bool:
        """Grey floats finer than a display's 256 levels never passed through a screen."""
        return plane.dtype.kind == "f" and self._channels == 1 and np.unique(plane).size > 256


def _range_of(plane: Plane) -> tuple[float, float]:
    if plane.dtype.kind in "ui":
        return np.iinfo(plane.dtype).min, np.iinfo(plane.dtype).max
    return -np.inf, np.inf


def _scale_of(parts: list[tuple[Plane, Plane]]) -> tuple[float, float]:
    """Return the value of black, and the factor that makes white 255."""
    finite = np.concatenate([luma[np.isfinite(luma)] for luma, _ in parts])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return low, 255 / (high - low) if high - low > 1e-30 else 1.0
