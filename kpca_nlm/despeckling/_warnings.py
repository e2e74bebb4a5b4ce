"""The warnings of `despeckle`: that it removed anatomy, or almost nothing."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.stack import Stack, is_chunked
from kpca_nlm._removed import (
    ANATOMY_LIMIT,
    FILTERED_LIMIT,
    sample_slices,
    share_filtered,
    share_removed,
)

_LONGEST_SIDE = 1280


class Excerpt(NamedTuple):
    """A copy of a few slices from before filtering, which may overwrite the scan."""

    place: tuple[Any, ...]
    pixels: NDArray[Any]
    region: NDArray[np.bool_]

    @classmethod
    def of(cls, stack: Stack) -> Excerpt | None:
        """Take slices from all along the masked part. A lazy array is not read."""
        if is_chunked(stack.pixels):
            return None
        whole = tuple(slice(0, length) for length in stack.pixels.shape)
        box = stack.crop(whole) or whole
        n_frames, depth, height, width = (part.stop - part.start for part in box)
        frames, slices = np.divmod(sample_slices(n_frames * depth, height, width), depth)
        frames, slices = frames + box[0].start, slices + box[1].start
        rows, columns = map(_middle, box[2:])
        pixels = stack.pixels[frames, slices, rows, columns]
        region = np.ones(pixels.shape, bool)
        if stack.mask is not None:
            region[:] = [stack.mask[*at, rows, columns] for at in zip(frames, slices, strict=True)]
        return cls((frames, slices, rows, columns), pixels, region)

    def warn_of(self, result: NDArray[Any], strength: float) -> None:
        """Compare with the result, which is arranged as the stack is."""
        pair = self.pixels, result[self.place], self.region
        if (share := share_removed(*pair)) > ANATOMY_LIMIT:
            warnings.warn(
                f"What was removed holds anatomy (anatomy_removed is {share:.2f}, over the limit "
                f"of {ANATOMY_LIMIT}). Look at the difference, and try a lower strength.",
                stacklevel=3,
            )
        elif share_filtered(*pair, strength) < FILTERED_LIMIT:
            warnings.warn(
                "Almost nothing was filtered: the image shows no speckle, or none within its mask.",
                stacklevel=3,
            )


def _middle(part: slice) -> slice:
    excess = max(part.stop - part.start - _LONGEST_SIDE, 0) // 2
    return slice(part.start + excess, part.stop - excess)
