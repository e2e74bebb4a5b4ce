"""How well several graders agree with each other, and the model with them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from srcl._common import agreement
from srcl._common.intervals import Floats, Patients, means, ratio, with_intervals

_MOST_PAIRS = 28  # Every pair of eight graders.


def score_graders(
    graders: Mapping[str, Floats], predicted: Floats, patients: Patients
) -> dict[str, Any]:
    """Each figure uses the images that have the grades which it needs."""
    table = np.column_stack(list(graders.values()))
    graded = dict(zip(graders, ~np.isnan(table.T), strict=True))
    overlaps = {(a, b): int((graded[a] & graded[b]).sum()) for a, b in combinations(graders, 2)}
    largest = set(sorted(overlaps, key=lambda pair: -overlaps[pair])[:_MOST_PAIRS])
    step = agreement.category_width(table[~np.isnan(table)])

    def compare(first: Floats, second: Floats) -> dict[str, Any]:
        both = ~np.isnan(first + second)
        pair = first[both], second[both], patients.among(both)
        found = agreement.estimate(*pair)
        estimates = {name: found[name] for name in ("mae", "bias", "icc")}
        estimates["weighted_kappa"] = agreement.estimate_kappa(*pair, step)
        return {"n_images": int(both.sum()), **with_intervals(estimates)}

    shared = np.count_nonzero(~np.isnan(table), axis=1) > 1
    return {
        "overall": _overall(table[shared], predicted[shared], patients.among(shared)),
        "pairs": [
            {"graders": [a, b], **compare(graders[a], graders[b])}
            for (a, b), n_images in overlaps.items()
            if n_images and (a, b) in largest
        ],
        "model": [
            {"grader": name, **compare(grades, predicted)}
            for name, grades in graders.items()
            if graded[name].any()
        ],
    }


def _overall(table: Floats, predicted: Floats, patients: Patients) -> dict[str, Any] | None:
    """Compare all graders at once, on images that have two grades or more."""
    if not table.size:
        return None
    # Taking one grade off makes equal grades vary by exactly zero.
    table, predicted = table - np.nanmin(table), predicted - np.nanmin(table)
    lowest, highest = np.nanmin(table, axis=1), np.nanmax(table, axis=1)
    # Two imagined graders and the model: either the graders differ, or the model does.
    rows = [(a, b, (a + b) / 2) for a, b in agreement.imagined_grades(lowest, highest)]
    rows += [(a, a, b) for a, b in agreement.imagined_grades((lowest + highest) / 2, predicted)]
    imagined = np.transpose(_per_image(np.array(rows)[:, :2], np.array(rows)[:, 2]))
    estimates = patients.bootstrap(_figures, _per_image(table, predicted), imagined.tolist())
    return {"n_images": len(table), **with_intervals(estimates)}


def _per_image(table: Floats, predicted: Floats) -> list[Floats]:
    n_grades = np.count_nonzero(~np.isnan(table), axis=1).astype(float)
    gaps = sum(np.nansum(np.abs(table - grades[:, None]), axis=1) for grades in table.T)
    return [
        gaps / (n_grades * (n_grades - 1)),
        np.nanmean(np.abs(table - predicted[:, None]), axis=1),
        n_grades,
        np.nansum(table, axis=1),
        np.nansum(table**2, axis=1),
        n_grades * np.nanvar(table, axis=1, ddof=1),
    ]


def _figures(counts: Floats, *per_image: Floats) -> dict[str, Floats]:
    between_graders, of_model, n_grades, total, squares, within = means(counts, *per_image)
    n_images = counts.sum(axis=1)
    variance = n_images * (squares - total**2 / n_grades) / (n_images * n_grades - 1)
    return {
        "mae_between_graders": between_graders,
        "mae_of_model": of_model,
        "mae_difference": of_model - between_graders,
        "krippendorff_alpha": 1 - ratio(within / n_grades, variance),
    }
