"""Run any scikit-learn transformer on images without holding them all in memory."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import gen_batches, get_tags

from .._runtime import effective_n_jobs, run_tasks
from ._base import Measurement, Source, cause_of, stack_vectors, with_pictures
from ._pictures import as_image, is_path

_BATCH = 8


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


def needs_grades(transformer: Any) -> bool:
    """Tell whether the transformer, or any step in it, says that its `fit` requires targets."""
    parts = [transformer, *transformer.get_params(deep=True).values()]
    return any(_requires_targets(part) for part in parts if hasattr(part, "__sklearn_tags__"))


def _requires_targets(estimator: Any) -> bool:
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        return False
    targets = list(inspect.signature(estimator.fit).parameters.values())[1:2]
    is_mandatory = any(p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in targets)
    return is_mandatory or get_tags(estimator).target_tags.required


def _is_stack(images: Sequence[Any]) -> bool:
    return isinstance(images, np.ndarray) and images.dtype.kind in "buif"


def _regions(sources: Sequence[Source]) -> dict[str, list[Any]]:
    """Masks and eyes as keywords, each only if there are any."""
    columns = {
        "masks": [source[1] for source in sources],
        "eyes": [source[2] for source in sources],
    }
    return {name: values for name, values in columns.items() if any(v is not None for v in values)}


def fit_foreign(
    transformer: Any, images: Sequence[Any], sources: Sequence[Source], grades: NDArray[Any] | None
) -> Any:
    on_demand = _ReadOnDemand(images) if any(map(is_path, images)) else images
    try:
        transformer.fit(on_demand, grades, **_regions(sources))
    except (ValueError, OSError):
        # If files are to blame, name them all.
        unread = list(map(_check_file, images))
        if any(item.error for item in unread):
            stack_vectors(unread, images)
        raise
    return transformer


def _read(image: Any) -> Any:
    try:
        return as_image(image).copy() if is_path(image) else image
    except (ValueError, OSError) as error:
        return Measurement(error=cause_of(error, image))


def _check_file(image: Any) -> Measurement:
    result = _read(image)
    return result if isinstance(result, Measurement) else Measurement()


def measure_foreign(
    transformer: Any,
    images: Sequence[Any],
    sources: Sequence[Source],
    n_jobs: int | None,
    *,
    thumbnails: bool,
) -> list[Measurement]:
    """Files are read on threads. The transformer, which may not be safe there, runs on this one."""
    measured: list[Measurement] = []
    for rows in gen_batches(len(images), max(_BATCH, effective_n_jobs(n_jobs))):
        batch = run_tasks(_read, [source[0] for source in sources[rows]], n_jobs)
        good = [index for index, item in enumerate(batch) if not isinstance(item, Measurement)]
        given = images[rows] if _is_stack(images) else [batch[index] for index in good]
        vectors = _transform(transformer, given, [sources[rows][index] for index in good])
        for index, vector in zip(good, vectors, strict=True):
            if not np.isfinite(vector).all():
                batch[index] = Measurement(error="its features hold NaN or infinity")
            elif thumbnails:
                batch[index] = with_pictures(Measurement(vector), as_image(batch[index]))
            else:
                batch[index] = Measurement(vector)
        measured += batch
    return measured


def _transform(transformer: Any, images: Sequence[Any], sources: Sequence[Source]) -> NDArray[Any]:
    if not sources:
        return np.empty((0, 0))
    result = transformer.transform(images, **_regions(sources))
    vectors = np.array(result.toarray() if issparse(result) else result, dtype=np.float64)
    if vectors.ndim != 2 or len(vectors) != len(sources):
        raise ValueError(
            f"features must give one row of numbers for each image, but gave shape "
            f"{vectors.shape} for {len(sources)} images."
        )
    return vectors
