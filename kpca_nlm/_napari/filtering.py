"""Takes a layer's pixels through the pipeline that files go through. Nothing here needs Qt."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._demodulation import RF_REFUSAL, is_rf
from kpca_nlm._findings import Findings
from kpca_nlm._methods import Image, Mask
from kpca_nlm._pipeline import Frame, Recipe, Source, despeckle_frames, masks_for
from kpca_nlm.io import Scan
from kpca_nlm.tissue._finder import SAMPLE_PLANES, TissueFinder, spread_indices

from .reader import FRAMES_PER_CHUNK

_SLAB_RADIUS = 4  # Slices on each side that a preview of a volume is filtered with.


class Result(NamedTuple):
    filtered: Image
    removed: NDArray[np.float32]
    warnings: list[str]


@dataclass(frozen=True)
class Choices:
    """What the widget is set to. With no `labels`, the tissue is found."""

    recipe: Recipe
    labels: Any = None


class LayerPixels:
    """An image layer's array, seen as frames that are each a picture or a volume.

    `spacing` is that of the last three axes. `scan` is the file that the layer was read from.
    """

    def __init__(
        self,
        data: Any,
        *,
        rgb: bool,
        is_volume: bool,
        spacing: tuple[float, ...] | None,
        scan: Scan | None,
    ) -> None:
        self.shape: tuple[int, ...] = data.shape[: data.ndim - rgb]
        if len(self.shape) > 4:
            raise ValueError(f"The image has {len(self.shape)} axes; at most 4 can be filtered.")
        self.is_volume = len(self.shape) == 4 or (is_volume and len(self.shape) == 3)
        self.is_loop = len(self.shape) > 2 + self.is_volume
        self.n_frames = self.shape[0] if self.is_loop else 1
        self._frame_shape = self.shape[self.is_loop :]
        self._frames = data if self.is_loop else data[None]
        self._spacing = spacing
        # A layer that was cropped or converted since keeps the metadata of its file.
        is_same = scan and (scan.frame_shape[-2:], scan.dtype) == (self.shape[-2:], data.dtype)
        self._scan = scan if is_same else None

    def apply(self, choices: Choices) -> Generator[int, None, Result]:
        """Filter every frame, and yield after each how many are done."""
        source = self._source(choices)
        findings = Findings(source, choices.recipe)
        filtered = np.empty(self._frames.shape, self._frames.dtype)
        removed = np.empty((self.n_frames, *self._frame_shape), np.float32)
        for index, frame in enumerate(despeckle_frames(source, choices.recipe, n_jobs=-1)):
            findings.add(frame)
            filtered[index], removed[index] = frame.pixels, frame.removed()
            yield index + 1
        whole = slice(None) if self.is_loop else 0
        return Result(filtered[whole], removed[whole], findings.warnings())

    def preview(self, choices: Choices, axes: dict[int, int]) -> Result:
        """Filter the one plane that lies at the given index along each axis not in view."""
        index = axes.get(0, -1) if self.is_loop else 0
        if index < 0:
            raise ValueError("There is no preview while time is one of the axes in view.")
        source = self._source(choices)
        plane: tuple[slice, ...] = ()
        if self.is_volume:
            axis, position = max(axes.items())
            source, plane = self._slab(source, index, axis - self.is_loop, position)
            index = 0
        [frame] = despeckle_frames(source, choices.recipe, [index], n_jobs=-1)
        findings = Findings(source, choices.recipe)
        findings.add(frame)
        shown = Frame(*(array[plane][None] if self.is_loop else array[plane] for array in frame))
        return Result(shown.pixels, shown.removed().astype(np.float32), findings.warnings())

    def find_tissue(self) -> Generator[int, None, NDArray[np.uint8]]:
        """Return labels that are 1 in the tissue, and yield as `apply` does."""
        labels = np.empty((self.n_frames, *self._frame_shape), np.uint8)
        for index, frame in enumerate(self._read(range(self.n_frames))):
            labels[index] = self._finder.separate(frame)[1]
            yield index + 1
        return labels.reshape(self.shape)

    def _source(self, choices: Choices) -> Source:
        return Source(
            read=self._read,
            n_frames=self.n_frames,
            frame_shape=self._frame_shape,
            masks=masks_for(choices.labels, self.n_frames, self._frame_shape),
            finder=self._finder,
            spacing=self._spacing,
            is_envelope=bool(self._scan and self._scan.is_envelope),
        )

    def _read(self, indices: Sequence[int]) -> Iterator[Image]:
        """A long loop is decoded a chunk at a time, so frames of one chunk are taken together."""
        length = 1 if self.is_volume else FRAMES_PER_CHUNK
        for _, chunk in groupby(indices, lambda index: index // length):
            yield from np.asarray(self._frames[list(chunk)])

    @cached_property
    def _finder(self) -> TissueFinder:
        depth = self.shape[-3] if self.is_volume else 1
        places = (divmod(at, depth) for at in spread_indices(self.n_frames * depth, SAMPLE_PLANES))
        planes = [np.asarray(self._frames[at if self.is_volume else at[0]]) for at in places]
        if is_rf(planes[len(planes) // 2]):  # Another plugin's reader may have let it through.
            raise ValueError(RF_REFUSAL)
        names = ("value_range", "inverted", "region") if self._scan else ()
        header = {name: getattr(self._scan, name) for name in names}
        return TissueFinder(planes, is_volume=self.is_volume, **header)

    @cached_property
    def _tissue_of_first_frame(self) -> Mask:
        return self._finder.separate(np.asarray(self._frames[0]))[1]

    def _slab(
        self, source: Source, index: int, axis: int, position: int
    ) -> tuple[Source, tuple[slice, ...]]:
        """Return the slices of a volume that lie round one, and where that one is among them."""
        volume = np.asarray(self._frames[index])
        if source.masks is not None:
            tissue = source.masks[index]
        else:
            tissue = self._finder.separate(volume)[1] if index else self._tissue_of_first_frame
        start, before = max(position - _SLAB_RADIUS, 0), (slice(None),) * axis
        slab = (*before, slice(start, position + _SLAB_RADIUS + 1))
        source = replace(
            source,
            read=lambda _: [volume[slab]],
            n_frames=1,
            frame_shape=tissue[slab].shape,
            masks=tissue[slab][None],
        )
        return source, (*before, slice(position - start, position - start + 1))
