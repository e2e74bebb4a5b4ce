"""From held-out grades to an evaluation's figures and rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from srcl._common import agreement
from srcl._common.intervals import Floats, with_intervals
from srcl.evaluation._held_out import HeldOutGrades, Record
from srcl.evaluation._scores import Predictions, score_study, summarize
from srcl.evaluation._strata import as_text
from srcl.evaluation._study import Study
from srcl.grading._grades import class_grades, nearest_class


def summarize_held_out(
    held_out: HeldOutGrades,
    study: Study,
    classes: list[Any] | None,
    caveats: list[str],
    against: Floats | None,
) -> Record:
    """Return the figures, those of the baselines, and a record of each image."""
    tested = np.array(sorted(held_out.rows))
    rows, truth, study = (
        [held_out.rows[i] for i in tested],
        held_out.truth[tested],
        study.take(tested),
    )

    def column(name: str) -> Any:
        values = [row.get(name) for row in rows]
        return None if None in values else np.array(values)

    # A model that is not calibrated gives the whole scale as its interval, at no stated level.
    has_intervals = column("confidence") is not None
    intervals = np.column_stack([column("low"), column("high")]) if has_intervals else None
    guess, by_svr, refer = column("grade"), column("svr_grade"), column("refer")
    refer = None if refer is None else refer == 1
    levels = class_grades(classes)
    named = {} if levels is None else dict(zip(map(str, classes or ()), levels, strict=True))
    predictions = Predictions(guess, intervals, column("probability"), refer)
    figures, chances = score_study(truth, predictions, study, named)

    figures |= {
        "confidence": rows[0]["confidence"] if has_intervals else None,
        "mae_minus_svr": None,
        "mae_minus_other": None,
        "dice": {},
    }
    others = {"svr": by_svr} | ({} if against is None else {"other": against[tested]})
    figures["baselines"] = {
        name: None if grades is None else with_intervals(summarize(truth, grades, study.patients))
        for name, grades in (others | {"mean": column("mean_grade")}).items()
    }
    for name, grades in others.items():
        if grades is not None:
            gaps = np.abs(guess - truth) - np.abs(grades - truth)
            figures[f"mae_minus_{name}"] = agreement.estimate_mean(gaps, study.patients)._asdict()
    for part in ("disc", "cup"):
        overlaps = np.array([row[f"{part}_dice"] for row in rows], float)
        if (has_mask := ~np.isnan(overlaps)).any():
            mean = agreement.estimate_mean(overlaps[has_mask], study.patients.among(has_mask))
            figures["dice"][part] = dict(
                zip(mean._fields, np.clip(mean, 0, 1).tolist(), strict=True)
            )

    def listed(*names: str) -> Record:
        return {name: [row[name] for row in rows] for name in names if name in rows[0]}

    table = listed("file", "grade", "low", "high") | {"manual_grade": truth.tolist()}
    table |= listed("svr_grade", "mean_grade", *(f"{part}_dice" for part in figures["dice"]))
    if against is not None:
        table["other_grade"] = against[tested].tolist()
    table["group"] = (
        [None] * len(rows) if study.groups is None else list(map(as_text, study.groups))
    )
    table |= listed("fold", "warnings") | {"caveats": [list(caveats)] * len(rows)}
    if classes is not None and levels is not None:
        for name, side in (("class", guess), ("manual_class", truth)):
            table[name] = [classes[position] for position in nearest_class(side, levels)]
    table |= listed("probability", "refer")
    if study.diagnosis is not None and chances is not None:
        table["diagnosis"] = [None if np.isnan(each) else int(each) for each in study.diagnosis]
        table["diagnosis_probability"] = [None if np.isnan(p) else p for p in chances.tolist()]
    table |= {f"by_{k}": [as_text(each) or None for each in v] for k, v in study.by.items()}
    records = [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    return figures | {"results": records}
