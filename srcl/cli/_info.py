"""``srcl info``: what a model's file says of itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from srcl.batch._models import OpenModel
from srcl.grading._caveats import model_caveats


def model_facts(model: OpenModel) -> dict[str, Any]:
    grader, grades = model.grader, model.grader.reference_grades_
    calibration, errors = grader.calibration_, grader.calibration_errors_
    is_known = grader.calibrated_ and len(errors) > 0
    return {
        "model": model.name,
        "task": grader.task,
        "encoder": getattr(grader.features_, "encoder_", None),
        "quantity": model.stored.quantity or model.task.quantity,
        "description": model.stored.description,
        "classes": grader.grade_classes_,
        "has_outlines": grader.draws_cups,
        "n_references": len(grades),
        "grade_range": [grades.min().item(), grades.max().item()],
        "calibrated": grader.calibrated_,
        "n_held_out": len(set(calibration.held_out.rows)) if is_known else 0,
        "held_out_mae": errors.mean().item() if is_known else None,
        "guessing_mae": _spread(calibration.manual) if is_known else None,
        "repeatability": model.repeatability,
        "warnings": model_caveats(calibration),
    }


def describe(facts: dict[str, Any]) -> str:
    low, high = facts["grade_range"]
    error = "not measured on real images"
    if facts["held_out_mae"] is not None:
        error = (
            f"{facts['held_out_mae']:.3g} on average, over {facts['n_held_out']:,} references; "
            f"always guessing their median errs by {facts['guessing_mae']:.3g}"
        )
    limit = facts["repeatability"]
    lines = {
        "Grades": facts["quantity"] + ", and outlines the cup" * facts["has_outlines"],
        "Task": facts["task"],
        "Encoder": facts["encoder"],
        "Classes": ", ".join(map(str, facts["classes"] or ())),
        "Made for": facts["description"] or "not stated; srcl fit --description says it",
        "References": f"{facts['n_references']:,}, graded {low:.3g} to {high:.3g}",
        "Held-out error": error,
        "Repeatability": limit and f"{limit:.3g} between two good photographs of one eye (95%)",
        "Checksum": facts["model"],
    }
    table = [f"{title:16}{text}" for title, text in lines.items() if text]
    return "\n".join([*table, *facts["warnings"]])


def _spread(grades: Any) -> float:
    return float(np.abs(grades - np.median(grades)).mean())
