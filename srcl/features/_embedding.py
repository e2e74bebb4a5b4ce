"""Any picture as a vector, by a pretrained encoder."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from .._runtime import run_tasks
from ._base import ImageFeatures, Sample
from ._encoder import Encoder, open_encoder
from ._inputs import ImageInput, Inputs
from ._masks import as_mask
from ._measurement import Measurement, whole_pixels
from ._pictures import magnify_box, mask_box, resample
from ._window import read_windowed

DEFAULT_ENCODER = "facebook/dinov2-small"
_CELLS = 8  # On each side of the picture. A coarser grid loses the width of a joint's gap.


class EmbeddingFeatures(ImageFeatures):
    """Describe any kind of picture with a pretrained encoder.

    The picture, or the box round its mask, is resized to the encoder's square. The features are
    the class token and the mean patch at one third and at two thirds of the encoder's depth, and
    then the deeper layer's patches on a grid of 8 by 8, whose right half is folded onto its left.
    Nothing is trained. This needs the extra ``torch``, and uses a GPU where PyTorch finds one.

    Parameters
    ----------
    encoder : str or path-like, default="facebook/dinov2-small"
        A folder, or a name on the Hugging Face hub, which `fit` downloads once. Only safetensors
        are loaded, and no code that comes with a model is run.
    n_jobs : int, optional
        Threads; -1 uses every core.

    Attributes
    ----------
    encoder_ : str
        The name on the hub, or the folder's full path, with ``~`` for the home folder.
    digest_ : str
        The SHA-256 digest of the weights. No others are accepted afterwards.
    size_ : int
        The side of the square, in pixels.
    mean_, std_ : list of float
        What each channel is standardised by.
    blocks_ : (int, int)
        How many features describe the whole picture, and how many the grid.

    References
    ----------
    .. [1] M. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", 2023.
       arXiv:2304.07193

    Examples
    --------
    >>> from srcl import ImageGrader
    >>> from srcl.features import EmbeddingFeatures
    >>> grader = ImageGrader("embedding", features=EmbeddingFeatures("encoders/radiographs"))
    >>> grader.features.encoder
    'encoders/radiographs'
    """

    _pictures_at_once = 8
    # The encoder that the user named in this process. A model's file cannot set it.
    _named: str | None = None

    def __init__(
        self, encoder: str | os.PathLike[str] = DEFAULT_ENCODER, *, n_jobs: int | None = None
    ) -> None:
        self.encoder = encoder
        self.n_jobs = n_jobs

    def load_encoder(self, encoder: str | os.PathLike[str] | None = None) -> Self:
        """Load and check a saved model's encoder now, from a folder or a name if one is given.

        A model's file alone downloads nothing but the default encoder. Naming one here allows it.

        Parameters
        ----------
        encoder : str or path-like, optional
            It must have the weights that the model was fitted with.

        Returns
        -------
        self
        """
        name = self._named if encoder is None else full_name(encoder)
        self._open(name)
        self._named = name
        return self

    def _open(self, named: str | None) -> Encoder:
        check_is_fitted(self)
        name = named or self.encoder_
        encoder = open_encoder(name, may_download=name in (named, DEFAULT_ENCODER))
        if encoder.digest != self.digest_:
            raise ValueError(
                f"The encoder {name} has other weights than the model was fitted with: their "
                f"digest starts {encoder.digest[:12]}, and not {self.digest_[:12]}. Give the "
                f"model's own ({self.encoder_}) with --encoder, or fit the model again."
            )
        return encoder

    def _learn(self, sources: Inputs, n_jobs: int | None) -> None:
        name = full_name(self.encoder)
        encoder = open_encoder(name, may_download=True)
        self.encoder_, self.digest_, self._named = name, encoder.digest, name
        self.size_, self.mean_, self.std_ = encoder.size, encoder.mean, encoder.std
        whole, grid = _pool(encoder, np.zeros((1, len(self.mean_), self.size_, self.size_), "f4"))
        self.blocks_ = whole.shape[1], grid.shape[1]

    def _measure(
        self, sources: Inputs, n_jobs: int | None = None, *, pictures: bool = False
    ) -> list[Measurement]:
        work = partial(self._measure_batch, self._open(self._named), pictures=pictures)
        parts = gen_batches(len(sources), self._pictures_at_once)
        batches = (sources.take(np.r_[rows]) for rows in parts)
        measured = run_tasks(work, batches, self.n_jobs if n_jobs is None else n_jobs)
        return [item for batch in measured for item in batch]

    def _measure_batch(
        self, encoder: Encoder, sources: Inputs, *, pictures: bool
    ) -> list[Measurement]:
        measured = [self._measure_one(source, pictures=pictures) for source in sources]
        if rows := [row for row, item in enumerate(measured) if item.error is None]:
            vectors = np.hstack(_pool(encoder, np.array([measured[row].vector for row in rows])))
            for row, vector in zip(rows, vectors, strict=True):
                measured[row] = replace(measured[row], vector=vector)
        return measured

    def _read(self, source: ImageInput) -> Sample:
        # A mask may hold a small part of the picture, which then needs all of its pixels.
        image, shape = read_windowed(source.image, 2 * self.size_ if source.mask is None else None)
        mask = None if source.mask is None else as_mask(source.mask, shape)
        return Sample(image, shape, mask, None, source.image)

    def _describe(self, sample: Sample) -> Measurement:
        """The vector is as yet the encoder's input, which `_measure_batch` replaces."""
        box = (0, 0, *sample.shape) if sample.mask is None else mask_box(sample.mask, sample.shape)
        rgb = resample(sample.image, magnify_box(box, 1 / sample.reduction), (self.size_,) * 2)
        shades = rgb.mean(axis=2, keepdims=True) if len(self.mean_) == 1 else rgb
        prepared = ((shades - self.mean_) / self.std_).astype(np.float32).transpose(2, 0, 1)
        framing = "crop" if sample.mask is None else "mask"
        return Measurement(prepared, box=whole_pixels(box), framing=framing)


def full_name(encoder: str | os.PathLike[str]) -> str:
    """Return a name that holds in any working folder, and tells no user's name to a model file."""
    if not isinstance(encoder, str | os.PathLike) or not os.fspath(encoder):
        raise ValueError(f"encoder must be a folder or a name on the hub, not {encoder!r}.")
    is_local = not isinstance(encoder, str) or os.path.exists(os.path.expanduser(encoder))
    if not is_local:
        return str(encoder)
    folder, home = Path(encoder).expanduser().absolute(), Path.home()
    return str("~" / folder.relative_to(home) if folder.is_relative_to(home) else folder)


def _pool(encoder: Encoder, pictures: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return the features of the whole pictures, and those of the grid."""
    import torch

    layers = encoder(np.ascontiguousarray(pictures))
    whole = [part for each in layers for part in (each.class_token, each.patches.mean((2, 3)))]
    grid = torch.nn.functional.adaptive_avg_pool2d(layers[-1].patches, _CELLS)
    # Folding makes a left knee or eye comparable with a right one.
    folded = (grid + grid.flip(3))[..., : _CELLS // 2] / 2
    return [torch.cat(whole, 1).numpy(), folded.flatten(1).numpy()]
