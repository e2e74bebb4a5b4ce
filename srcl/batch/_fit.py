"""``srcl fit``: from a table of references to a model's file."""

from __future__ import annotations

import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from srcl._common.run import CommandRun
from srcl.batch._models import OpenModel
from srcl.batch._references import References, ReferenceTable
from srcl.grading._advice import fit_notes
from srcl.grading.image_grader import ImageGrader
from srcl.io import StoredModel, write_model


def fit_model(
    given: ReferenceTable,
    output: Path,
    run: CommandRun,
    *,
    finetune: bool,
    keep_names: bool,
    keep_thumbnails: bool,
    quantity: str | None,
    description: str | None,
) -> dict[str, Any]:
    """Fit a new model, or adapt the given one. Return the facts that the command prints."""
    if keep_thumbnails and not given.grader._task.takes_pictures:
        raise ValueError("--keep-thumbnails needs photographs, and this task has none.")
    if finetune and not given.grader._takes_cups():
        raise ValueError("--finetune trains the cup's tracer, so it goes with --task disc.")
    table = given.read(run, [output])
    rows = [row for row in table.rows if row.split != "test"]
    if not rows:
        raise ValueError("Every row's split is test. --split-column= fits on them all the same.")
    if n_left_out := len(table.rows) - len(rows):
        run.note(f"Left out {n_left_out} test rows; --split-column= fits on every row.")
    with given.measuring(table, rows, run, output, thumbnails=keep_thumbnails) as references:
        run.note(f"Tuning on {len(references.rows)} references.")
        grader = copy.copy(references.model).set_params(n_jobs=run.n_jobs)
        learn = partial(grader.adapt, finetune=finetune)
        if given.model is None:
            learn = partial(grader.set_params(finetune=finetune).fit)
        grader = learn(references.measured, references.grades, groups=references.groups)

        earlier = StoredModel(None) if given.model is None else given.model.stored
        stored = StoredModel(grader, earlier.feature_names or table.feature_names or None)
        stored.quantity, stored.description = quantity or earlier.quantity, description
        stored.repeatability = _inherited_repeatability(given.model, grader, references)
        # A starter's references are generated, so their names and pictures give nobody away.
        is_starter = given.model is not None and given.model.path is None
        blanks = [""] * (len(grader.reference_grades_) - len(references.rows))
        if keep_names or is_starter:
            names = [row.name if keep_names else "" for row in references.rows]
            stored.reference_names = (earlier.reference_names or blanks) + names
        if keep_thumbnails or is_starter:
            stored.thumbnails = (earlier.thumbnails or blanks) + references.thumbnails
        with run.writing(output) as file:
            write_model(stored, file)
    return {"model": str(output)} | _facts(grader, references)


def _inherited_repeatability(
    earlier: OpenModel | None, adapted: ImageGrader, references: References
) -> float | None:
    """Where adapting spreads the grades out, it spreads those of one eye's photographs as well."""
    if earlier is None or earlier.stored.repeatability is None:
        return None
    assessed = (each.assess(references.measured, warn=False) for each in (earlier.grader, adapted))
    grades = [[row["grade"] for row in rows] for rows in assessed]
    before, after = np.nanstd(np.array(grades, dtype=float), axis=1)
    return earlier.stored.repeatability * float(after / before if after > before > 0 else 1)


def _facts(grader: ImageGrader, references: References) -> dict[str, Any]:
    grades = references.grades
    errors = np.abs(grader.out_of_fold_grades_[-len(grades) :] - grades)
    return {
        "task": grader.task,
        "n_references": len(grades),
        "n_features": np.asarray(references.measured[0].vector).size,
        "grade_range": [grades.min().item(), grades.max().item()],
        "tuning_mae": float(np.nanmean(errors)) if np.isfinite(errors).any() else None,
        "settings": getattr(grader.regressor_, "best_params_", {}),
        "held_out_errors": grader.held_out_errors_,
        "notes": fit_notes(grader),
        "classes": grader.grade_classes_,
        "has_outlines": grader.draws_cups,
    }
