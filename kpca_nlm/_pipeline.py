"""One scan from pixels to pixels. Files and the viewer both go through `despeckle_frames`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from srcl._runtime import effective_n_jobs, run_tasks

from ._methods import Filter, Image, Mask, Method
from .tissue._finder import TissueFinder, spread_indices

_SAMPLE_FRAMES = 8
_FRAMES_PER_THREAD = 4
_FRAMES_PER_RUN = 16  # The neighbours of a run are filtered twice, so it should not be short.
_PIXELS_AT_ONCE = 2**24  # Bounds the memory of the frames that are in hand together.


@dataclass(frozen=True)
class Source:
    """The frames of a file or a layer. Each is a picture or a volume."""

    read: Callable[[Sequence[int]], Iterable[Image]]  # Takes frame numbers in rising order.
    n_frames: int
    frame_shape: tuple[int, ...]
    finder: TissueFinder
    spacing: tuple[float, ...] | None = None
    is_envelope: bool = False
    masks: Mask | None = None  # The user's, one for each frame. Without them, tissue is found.

    def sample(self, count: int = _SAMPLE_FRAMES) -> list[int]:
        """Return up to `count` frames from all along those that may have anything to filter."""
        indices = [i for i in range(self.n_frames) if self.masks is None or self.masks[i].any()]
        return [indices[at] for at in spread_indices(len(indices), count)]


@dataclass(frozen=True)
class Recipe:
    """How the user wants a scan filtered."""

    method: Method
    strength: float = 1.0
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.method.check(self.strength, self.settings)

    def suited_to(self, source: Source) -> "Recipe":
        """Add the scale where the source tells it, and drop a frame radius that it cannot use."""
        settings = dict(self.settings)
        if source.is_envelope and self.method.takes("scale"):
            settings.setdefault("scale", "envelope")
        if source.n_frames == 1 or len(source.frame_shape) == 3:
            settings.pop("frame_radius", None)
        return Recipe(self.method, self.strength, settings)


class Frame(NamedTuple):
    """A frame as its source stores it, its brightness before and after filtering, and where."""

    pixels: Image
    before: Image
    after: Image
    tissue: Mask

    def removed(self) -> Image:
        zeros = np.zeros_like(self.before)
        return np.subtract(self.before, self.after, out=zeros, where=self.tissue)


def despeckle_frames(
    source: Source, recipe: Recipe, indices: Sequence[int] | None = None, n_jobs: int | None = None
) -> Iterator[Frame]:
    """Read frames, find their tissue, fit a filter, apply it, and merge it into the pixels.

    The default method's filter is the `transform` of a fitted `Despeckler`.
    """
    steps = _Steps(source, recipe.suited_to(source), n_jobs)
    # All frames of a loop share one filter, so that it does not flicker. A still fits its own.
    loop_filter = steps.fit(steps.read_sample()) if source.n_frames > 1 else None
    groups = steps.read_and_find_tissue(range(source.n_frames) if indices is None else indices)
    if loop_filter and steps.radius:
        for run, kept in _with_neighbours(groups, steps.radius):
            yield from steps.filter_together(loop_filter, run)[kept]
    else:
        for group in groups:
            yield from steps.filter_each(loop_filter, group)


def masks_for(mask: Any, n_frames: int, frame_shape: tuple[int, ...]) -> Mask | None:
    """Return a mask for each frame, from True or one for all planes, all frames, or each plane."""
    if mask is None:
        return None
    mask = np.asarray(mask, bool)
    shape = (n_frames, *frame_shape)
    planes = (math.prod(shape[:-2]), *shape[-2:])
    if mask.shape not in ((), shape[-2:], frame_shape, shape, planes):
        sizes = shape if n_frames > 1 else frame_shape
        raise ValueError(f"The mask has the shape {mask.shape}, and the scan {sizes}.")
    if not mask.any():
        raise ValueError("The mask is empty. It must be non-zero where pixels are to be filtered.")
    return mask.reshape(shape) if mask.shape == planes else np.broadcast_to(mask, shape)


class _Steps:
    """The steps of `despeckle_frames`, shared out among threads within a bound on memory."""

    def __init__(self, source: Source, recipe: Recipe, n_jobs: int | None) -> None:
        self._source, self._recipe = source, recipe
        self.radius = recipe.settings.get("frame_radius", 0)
        self._most_frames = max(1, _PIXELS_AT_ONCE // math.prod(source.frame_shape))
        self._n_threads = effective_n_jobs(n_jobs)
        # Whole frames are shared out where there are enough, since finding tissue takes one thread.
        self._n_at_once = min(self._n_threads, self._most_frames, source.n_frames)

    def read_sample(self) -> list[Frame]:
        indices = self._source.sample(min(_SAMPLE_FRAMES, self._most_frames))
        return [frame for group in self.read_and_find_tissue(indices) for frame in group]

    def read_and_find_tissue(self, indices: Sequence[int]) -> Iterator[list[Frame]]:
        """Yield a few frames at a time, with their brightness and their tissue."""
        source = self._source

        def separate(task: tuple[int, Image]) -> Frame:
            index, pixels = task
            mask = None if source.masks is None else source.masks[index]
            brightness, tissue = source.finder.separate(pixels, mask)
            return Frame(pixels, brightness, brightness, tissue)

        size = _FRAMES_PER_RUN if self.radius else self._n_at_once * _FRAMES_PER_THREAD
        tasks = zip(indices, source.read(indices), strict=True)
        while group := list(islice(tasks, min(size, self._most_frames))):
            yield run_tasks(separate, group, self._n_at_once)

    def fit(self, samples: list[Frame]) -> Filter | None:
        """Return a filter for frames like the samples, or None if they hold no tissue."""
        if not (samples := [frame for frame in samples if frame.tissue.any()]):
            return None
        return self._recipe.method.fit(
            [frame.before for frame in samples],
            [frame.tissue for frame in samples],
            strength=self._recipe.strength,
            spacing=self._source.spacing if len(self._source.frame_shape) == 3 else None,
            n_jobs=self._n_threads if self.radius else self._n_threads // self._n_at_once,
            **self._recipe.settings,
        )

    def filter_each(self, loop_filter: Filter | None, frames: list[Frame]) -> list[Frame]:
        def finish(frame: Frame) -> Frame:
            # A still is its own sample, and so is a frame of a loop whose samples were all blank.
            apply = (loop_filter or self.fit([frame])) if frame.tissue.any() else None
            return self._merge(frame, apply(frame.before, frame.tissue)) if apply else frame

        return run_tasks(finish, frames, self._n_at_once)

    def filter_together(self, loop_filter: Filter, run: list[Frame]) -> list[Frame]:
        filtered = loop_filter(np.stack([f.before for f in run]), np.stack([f.tissue for f in run]))
        return list(map(self._merge, run, filtered))

    def _merge(self, frame: Frame, filtered: Image) -> Frame:
        pixels = self._source.finder.merge(frame.pixels, filtered, frame.tissue)
        return frame._replace(pixels=pixels, after=self._source.finder.brightness(pixels))


def _with_neighbours(
    groups: Iterator[list[Frame]], radius: int
) -> Iterator[tuple[list[Frame], slice]]:
    """Yield runs of frames, and the part of each that has `radius` neighbours or the loop's end."""
    run: list[Frame] = []
    start = 0
    for group in groups:
        run = run + group
        if (stop := len(run) - radius) > start:
            yield run, slice(start, stop)
            start = min(stop, radius)
            run = run[stop - start :]
    yield run, slice(start, None)
