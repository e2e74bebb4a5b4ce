"""The blocks that kernel PCA non-local means restores: 3 pixels wide at every second one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.canvas import Plane
from kpca_nlm.filters._basis import grid_of_taps


class BlockGrid(NamedTuple):
    """The blocks of a (z, y, x) image. With a ``reach`` of 0 along an axis, they are pixels."""

    image_shape: tuple[int, ...]
    reach: NDArray[np.intp]

    @classmethod
    def of(cls, shape: tuple[int, ...], blockwise: bool) -> BlockGrid:
        return cls(shape, np.array([blockwise and length > 1 for length in shape], np.intp))

    @property
    def steps(self) -> NDArray[np.intp]:
        return 1 + self.reach

    @property
    def shape(self) -> tuple[int, ...]:
        """How many blocks lie along each axis."""
        return tuple(((self.image_shape + self.reach) // self.steps).tolist())

    @property
    def places(self) -> NDArray[np.intp]:
        """The (z, y, x) offsets of a block's pixels from its centre."""
        return grid_of_taps(self.reach)

    def merge(self, blocks: Plane) -> Plane:
        """Return the image from (place, z, y, x) blocks, with the mean where two overlap."""
        parts = blocks.reshape(*(2 * self.reach + 1), *self.shape)
        for axis in (2, 1, 0):
            parts = np.moveaxis(parts, (axis, axis - 3), (0, 1))
            if self.reach[axis]:
                before, middle, after = parts
                merged = np.empty_like(middle, shape=(2 * len(middle), *middle.shape[1:]))
                merged[::2], merged[-1] = middle, after[-1]
                between = np.add(after[:-1], before[1:], out=merged[1:-1:2])
                between /= 2
            else:
                merged = parts[0]
            parts = np.moveaxis(merged[: self.image_shape[axis]], 0, axis - 3)
        return parts
