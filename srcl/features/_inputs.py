"""The images of one call, with their masks, eyes and cups, and the messages that list them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ._measurement import Measurement
from ._pictures import Picture, is_path, one_per_image
from ._warn import warn_user

_MOST_LISTED = 20


class ImageInput(NamedTuple):
    """An image, its mask and its eye, as the user gave them."""

    image: Picture
    mask: Picture | None = None
    eye: Any = None


@dataclass(frozen=True)
class Inputs:
    """`images` holds paths, arrays, rows of numbers or measurements. None of them is read here."""

    images: Any
    masks: list[Any]
    eyes: list[Any]
    cups: list[Any]

    @classmethod
    def of(cls, images: Any, masks: Any = None, eyes: Any = None, cups: Any = None) -> Inputs:
        if is_path(images) or not isinstance(images, Iterable):
            raise TypeError(
                "images must be a list of arrays or paths; put a single image in a list."
            )
        # A data frame is kept for the names of its columns.
        if not isinstance(images, Sequence | np.ndarray) and not hasattr(images, "columns"):
            images = list(images)
        given = {"masks": masks, "eyes": eyes, "cups": cups}
        inputs = cls(images, *(one_per_image(v, name, len(images)) for name, v in given.items()))
        if not hasattr(images, "columns"):
            if len({isinstance(image, Measurement) for image in images}) > 1:
                raise TypeError(
                    "images must be all pictures or all measurements, not some of each."
                )
            if inputs.are_measured and inputs.regions():
                raise ValueError("Measurements already hold their masks, cups and eyes; give none.")
        return inputs

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, row: int) -> ImageInput:
        return ImageInput(
            getattr(self.images, "iloc", self.images)[row], self.masks[row], self.eyes[row]
        )

    def __iter__(self) -> Iterator[ImageInput]:
        return map(self.__getitem__, range(len(self)))

    @property
    def are_measured(self) -> bool:
        return len(self) > 0 and isinstance(self[0].image, Measurement)

    def take(self, rows: NDArray[np.intp]) -> Inputs:
        def listed(values: Sequence[Any]) -> list[Any]:
            return [values[row] for row in rows]

        images = getattr(self.images, "iloc", self.images)
        images = listed(images) if isinstance(images, Sequence) else images[rows]
        return Inputs(images, listed(self.masks), listed(self.eyes), listed(self.cups))

    def regions(self) -> dict[str, list[Any]]:
        """Return the masks, eyes and cups as keywords, each only if there are any."""
        columns = {"masks": self.masks, "eyes": self.eyes, "cups": self.cups}
        return {name: all_ for name, all_ in columns.items() if any(v is not None for v in all_)}

    def names(self, prefix: str = "") -> list[str]:
        """Return each image's path, or else its position."""
        images: Any = range(len(self)) if hasattr(self.images, "columns") else self.images
        return [os.fspath(v) if is_path(v) else f"{prefix}{i}" for i, v in enumerate(images)]

    def refuse_empty(self) -> Self:
        if not len(self):
            raise ValueError("images is empty.")
        return self

    def refuse_bad(self, measured: Sequence[Measurement]) -> None:
        """Raise one error that lists the bad images, if there are any."""
        if errors := [(row, item.error) for row, item in enumerate(measured) if item.error]:
            raise ValueError(
                f"{len(errors)} of {len(measured)} images cannot be used:{self._listing(errors)}"
            )

    def stack(self, measured: Sequence[Measurement]) -> NDArray[Any]:
        self.refuse_bad(measured)
        return np.array([item.vector for item in measured])

    def warn_of(self, doubts: Sequence[Sequence[str]]) -> None:
        """Give one warning that lists each image's doubts, if there are any."""
        if notes := [(row, note) for row, own in enumerate(doubts) for note in own]:
            warn_user(f"Check these images:{self._listing(notes)}")

    def _listing(self, entries: Sequence[tuple[int, str]]) -> str:
        names, rest = self.names("image "), len(entries) - _MOST_LISTED
        lines = [f"\n  {names[row]}: {text}" for row, text in entries[:_MOST_LISTED]]
        return "".join(lines) + (f"\n  and {rest} more" if rest > 0 else "")
