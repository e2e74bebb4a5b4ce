"""``srcl fit``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from srcl.cli._models import fit_vectors
from srcl.cli._references import References, Source
from srcl.cli._session import Session
from srcl.io._model import StoredModel, write_model


def run(
    source: Source, output: Path, session: Session, *, keep_names: bool, keep_thumbnails: bool
) -> None:
    if keep_thumbnails and source.task == "table":
        raise ValueError("--keep-thumbnails needs photographs, and --task table has none.")
    table = source.read(session, [output])
    rows = [row for row in table.rows if row.split != "test"]
    if not rows:
        raise ValueError("Every row's split is test. --split-column= fits on them all the same.")
    if n_left_out := len(table.rows) - len(rows):
        session.note(f"Left out {n_left_out} test rows; --split-column= fits on every row.")
    with source.measuring(rows, session, output, thumbnails=keep_thumbnails) as references:
        session.note(f"Tuning on {len(references.rows)} references.")
        model = fit_vectors(
            references.model,
            references.vectors,
            references.grades,
            references.groups,
            session.n_jobs,
        )
        stored = StoredModel(
            model,
            feature_names=table.feature_names or None,
            reference_names=[row.name for row in references.rows] if keep_names else None,
            thumbnails=references.thumbnails if keep_thumbnails else None,
        )
        with session.writing(output) as file:
            write_model(stored, file)
    _summarize(model, references, source.task, output, session)


def _summarize(
    model: Any, references: References, task: str, output: Path, session: Session
) -> None:
    grades = references.grades
    errors = np.abs(model.out_of_fold_grades_ - grades)
    error = float(np.nanmean(errors)) if np.isfinite(errors).any() else None
    settings = getattr(getattr(model, "regressor_", model), "best_params_", {})
    n_references, n_features = references.vectors.shape
    session.tell(
        f"Wrote {output}: {n_references} references of {n_features} features, "
        f"graded {grades.min():.4g} to {grades.max():.4g}."
    )
    if error is not None:
        session.tell(
            f"Mean absolute error while tuning: {error:.3g}. "
            "srcl evaluate measures it on rows that the tuning never sees."
        )
    session.emit(
        {
            "model": str(output),
            "task": task,
            "n_references": n_references,
            "n_features": n_features,
            "tuning_mae": error,
            "settings": settings,
        }
    )
