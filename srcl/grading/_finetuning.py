"""Fine-tune the cup's tracer on a clinic's own discs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from srcl._common.batch import progress_bar
from srcl._common.extras import require
from srcl._runtime import run_tasks
from srcl.features import DiscFeatures
from srcl.features._measurement import Measurement
from srcl.features._torch import one_torch_thread
from srcl.features.disc._cup import resize_cup
from srcl.grading._copies import count_once
from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._adaptation import check_enough_grades

_N_FOLDS = 4
# The steps of each fold grow with the root of the number of discs: 179 for 20, and 721 for 325.
_STEPS_PER_ROOT, _MOST_STEPS = 40, 2000
# This many features are enough to know a disc again.
_KNOWN_BY = 8


class Examples(NamedTuple):
    """Graded images, measured. A copy is in its original's group."""

    measured: list[Measurement]
    vectors: NDArray[Any]
    grades: Floats
    groups: Indices | None


def check_can_finetune(features: Any, count: int, *, takes_cups: bool) -> None:
    if not takes_cups or not isinstance(features, DiscFeatures):
        raise ValueError("Fine-tuning goes with the task disc, and with no classes.")
    if not features._describes_cup:
        raise ValueError(
            "This model's grades do not rest on the traced cup, as it has the features 'pixels' or "
            "comes from an older file. Fine-tune a new model, or starter:disc."
        )
    check_enough_grades(count, "Fine-tuning")
    require("torch", "'srcl[torch]'", "Fine-tuning")


def fine_tune(
    features: DiscFeatures, known: Examples, seed: int, n_jobs: int | None
) -> tuple[DiscFeatures, Examples]:
    """Return the new features, and the examples as traced by weights that never saw their patient.

    One tracer is trained for each fold. They start alike and stay close, so the mean of their
    weights is a tracer too, which has learnt from every disc.
    """
    from srcl.features.disc import _learning  # Needs PyTorch.

    rows, patients = count_once(known.vectors, known.grades, known.groups)
    check_enough_grades(len(rows), "Fine-tuning")
    if patients.max() == 0:
        raise ValueError("Fine-tuning needs at least two groups, but all references are in one.")
    examples = np.array(list(map(_learning.as_example, *_targets(known.measured, known.grades))))
    splitter = GroupKFold(min(_N_FOLDS, patients.max() + 1), shuffle=True, random_state=seed)
    folds = list(splitter.split(examples, groups=patients))
    start = features._tracer.weights
    steps = min(round(_STEPS_PER_ROOT * len(rows) ** 0.5), _MOST_STEPS)

    with progress_bar(len(folds) * steps, "step") as bar, one_torch_thread():

        def train_fold(fold: int) -> dict[str, NDArray[np.float16]]:
            own = examples[np.intersect1d(folds[fold][0], rows)]
            return _learning.fine_tune(start, own, steps, seed + fold, bar.update)

        tracers = run_tasks(train_fold, range(len(folds)), n_jobs)

    measured = list(known.measured)
    for weights, (_, held_out) in zip(tracers, folds, strict=True):
        trace = features._with_tracer(weights)._refresh
        for row in held_out:
            measured[row] = trace(measured[row])
    # A repeated reference keeps its original's vector, by which it is known.
    _, first, same = np.unique(known.vectors, axis=0, return_index=True, return_inverse=True)
    vectors = np.array([item.vector for item in measured])[first[same]]
    mean = {
        name: np.mean([each[name] for each in tracers], axis=0, dtype=float).astype(np.float16)
        for name in tracers[0]
    }
    seen = [vectors[:, :_KNOWN_BY], *([] if features.seen_ is None else [features.seen_])]
    tuned = features._with_tracer(mean, np.concatenate(seen))
    return tuned, known._replace(measured=measured, vectors=vectors)


def _targets(measured: Sequence[Measurement], grades: Floats) -> Any:
    """Return the patches, the edges and the cups. With no drawn cup the traced one stands in."""
    targets = []
    for item, grade in zip(measured, grades, strict=True):
        assert item.frame is not None and item.traced is not None
        cup = item.cup if item.cup is not None and item.cup.any() else item.traced
        targets.append((item.patch, item.frame.edge, resize_cup(cup, item.frame.edge, grade)))
    return zip(*targets, strict=True)
