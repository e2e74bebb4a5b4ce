"""Fit and run any features: srcl's own, or another library's transformer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import clone, get_config
from sklearn.utils import gen_batches
from sklearn.utils.validation import has_fit_parameter

from .._runtime import effective_n_jobs, run_tasks
from ._base import ImageFeatures
from ._inputs import Inputs
from ._measurement import Measurement, cause_of, with_pictures
from ._pictures import as_image, is_path

# So that memory follows the vectors and not the pictures.
_PICTURES_AT_ONCE, _ROWS_AT_ONCE = 8, 4096


def fit_features(
    features: Any, inputs: Inputs, grades: NDArray[Any] | None, n_jobs: int | None
) -> tuple[Any, bool]:
    """Return a fitted copy, and whether it needed the grades.

    Tags do not tell (`SelectKBest` claims to need none), so it is first fitted without them.
    """
    if inputs.are_measured:
        raise TypeError("Features are fitted on pictures, not on their measurements.")
    if isinstance(features, ImageFeatures):
        return clone(features)._fit(inputs, n_jobs), False
    if not hasattr(features, "fit") or not hasattr(features, "transform"):
        raise TypeError(f"features must be a scikit-learn transformer, got {features!r}.")
    regions = _masks_and_eyes(inputs)
    for name in regions:
        # A pipeline passes them on when scikit-learn's metadata routing is switched on.
        if not get_config()["enable_metadata_routing"] and not has_fit_parameter(features, name):
            raise ValueError(f"{type(features).__name__}, given as features, takes no {name}.")
    images = _ReadOnDemand(inputs.images) if _has_files(inputs) else inputs.images
    try:
        return clone(features).fit(images, None, **regions), False
    except Exception:
        # If files are to blame, name them all.
        inputs.refuse_bad([Measurement(error=_read(each.image)[1]) for each in inputs])
        if grades is None:
            raise
    return clone(features).fit(images, grades, **regions), True


def measure(
    features: Any, inputs: Inputs, n_jobs: int | None, *, pictures: bool = False
) -> list[Measurement]:
    """Return one measurement for each image. That of a bad one has an `error`."""
    if not len(inputs):
        return []
    if inputs.are_measured:
        is_own = isinstance(features, ImageFeatures)
        return [features._refresh(item) if is_own else item for item in inputs.images]
    if isinstance(features, ImageFeatures):
        return features._measure(inputs, n_jobs, pictures=pictures)
    first: Any = inputs[0].image
    are_rows = np.ndim(first) == 1
    size = _ROWS_AT_ONCE if are_rows else max(_PICTURES_AT_ONCE, effective_n_jobs(n_jobs))
    parts = (inputs.take(np.r_[rows]) for rows in gen_batches(len(inputs), size))
    keeps = pictures and not are_rows
    return [item for part in parts for item in _measure_part(features, part, n_jobs, keeps)]


def _measure_part(
    transformer: Any, inputs: Inputs, n_jobs: int | None, pictures: bool
) -> list[Measurement]:
    """Files are read on threads. The transformer, which may not be safe there, runs on this one."""
    try:
        images = inputs.images
        if _has_files(inputs):
            images, errors = map(list, zip(*run_tasks(_read, images, n_jobs), strict=True))
            if any(errors):
                raise ValueError(errors[0])
        vectors = _transform(transformer, images, inputs)
    except ValueError as error:
        if len(inputs) == 1:
            return [Measurement(error=str(error).partition("\n")[0])]
        # A transformer fails for a whole batch, so halve it to find the cause.
        halves = map(inputs.take, np.array_split(np.arange(len(inputs)), 2))
        return [m for half in halves for m in _measure_part(transformer, half, n_jobs, pictures)]
    measured = []
    for row, vector in enumerate(vectors):
        found = Measurement(vector)
        if not np.isfinite(vector).all():
            found = Measurement(error="its features hold NaN or infinity")
        elif pictures:
            found = with_pictures(found, as_image(images[row]))
        measured.append(found)
    return measured


def _transform(transformer: Any, images: Any, inputs: Inputs) -> NDArray[Any]:
    result = transformer.transform(images, **_masks_and_eyes(inputs))
    vectors = np.array(result.toarray() if issparse(result) else result, dtype=np.float64)
    if vectors.ndim != 2 or len(vectors) != len(inputs):
        raise ValueError(
            f"features must give one row of numbers for each image, but gave shape "
            f"{vectors.shape} for {len(inputs)} images."
        )
    return vectors


def _masks_and_eyes(inputs: Inputs) -> dict[str, list[Any]]:
    return {name: values for name, values in inputs.regions().items() if name != "cups"}


def _has_files(inputs: Inputs) -> bool:
    return not hasattr(inputs.images, "columns") and any(map(is_path, inputs.images))


def _read(image: Any) -> tuple[Any, str | None]:
    """Return the pixels, or the reason why there are none."""
    try:
        return as_image(image).copy() if is_path(image) else image, None
    except (ValueError, OSError) as error:
        return None, cause_of(error, image)


class _ReadOnDemand(Sequence[Any]):
    """Images among which each path is read whenever it is asked for."""

    def __init__(self, images: Sequence[Any]) -> None:
        self._images = images

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _ReadOnDemand(self._images[index])
        image = self._images[index]
        return as_image(image).copy() if is_path(image) else image
