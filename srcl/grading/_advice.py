"""What `srcl fit` tells of a new model's held-out errors."""

from __future__ import annotations

from srcl.features import DiscFeatures
from srcl.grading.image_grader import ImageGrader
from srcl.grading.uncertainty._adaptation import FEWEST_GRADES

_STAGES = {
    "before": "before adapting",
    "adapted": "after adapting",
    "finetuned": "after fine-tuning",
}
# Experts differ from the mean of their colleagues by 0.05 to 0.07, so little is gained below this.
_WORTH_FINE_TUNING = 0.06


def fit_notes(grader: ImageGrader) -> list[str]:
    """Return the sentences to print after `fit` or `adapt`."""
    notes, errors = [], grader.held_out_errors_
    if errors:
        listed = ", ".join(f"{error:.3g} {_STAGES[stage]}" for stage, error in errors.items())
        notes.append(f"Held-out mean error: {listed}.")
        if (best := min(errors, key=errors.__getitem__)) == "before":
            notes.append("The earlier grades are kept, with intervals for your images.")
        elif best == "adapted" and "finetuned" in errors:
            notes.append("Fine-tuning did not help, so the model is adapted without it.")
    if _could_finetune(grader) and grader.calibration_errors_.mean() > _WORTH_FINE_TUNING:
        notes.append(
            "--finetune may lower this error: it teaches the cup's tracer your camera and graders."
        )
    return notes


def _could_finetune(grader: ImageGrader) -> bool:
    was_tried = grader.finetune or "finetuned" in (grader.held_out_errors_ or ())
    is_traced = isinstance(grader.features_, DiscFeatures) and grader.features_._describes_cup
    is_enough = len(grader.reference_grades_) >= FEWEST_GRADES
    return grader.draws_cups and is_traced and is_enough and not was_tried
