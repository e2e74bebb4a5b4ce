"""The HTML page of an evaluation."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from srcl._common.output import Inputs, StrPath, atomic_write
from srcl.evaluation import Evaluation
from srcl.evaluation._sections import Cell, cell, describe_design, name_threshold, sections
from srcl.io.reports._cards import Scale, read_pictures
from srcl.io.reports._pages import render, with_photographs


def write_evaluation_report(
    path: StrPath,
    evaluation: Evaluation,
    *,
    images: Iterable[Any] | None = None,
    masks: Iterable[Any] | None = None,
    eyes: Iterable[str | None] | None = None,
    quantity: str | None = None,
    description: str | None = None,
    inputs: Inputs = (),
    overwrite: bool = True,
) -> None:
    """Write the page of ``srcl evaluate --report``: one file, with no script.

    Parameters
    ----------
    path : str or path-like
    evaluation : Evaluation
        From :func:`srcl.evaluation.evaluate`.
    images, masks, eyes : sequence, optional
        The photographs that were evaluated, all of them and in the same order. Only those with the
        largest errors are read, to be shown.
    quantity, description : str, optional
        What a grade is called, and which camera and graders the model is for.
    inputs : iterable of str or path-like, optional
        Files that must not be replaced. The page is no more open to others than they are.
    overwrite : bool, default=True
        Whether an existing page may be replaced.

    Examples
    --------
    >>> import pathlib, srcl, tempfile
    >>> from srcl.io import write_evaluation_report
    >>> model = srcl.SRCLRegressor().fit([[0, 0], [1, 0], [0, 1]], [1, 2, 3])
    >>> evaluation = srcl.evaluation.evaluate(model, [[1, 1], [0, 0.5]], [3, 2], n_resamples=9)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_evaluation_report(f"{folder}/study.html", evaluation)
    ...     "Bland-Altman" in pathlib.Path(folder, "study.html").read_text("utf-8")
    True
    """
    grader, classes = evaluation.model, evaluation["classes"]
    scale = Scale.of(
        grader,
        dict(zip(classes["names"], classes["grades"], strict=True)) if classes else {},
        quantity=quantity,
    )
    worst = [_as_shown(row, evaluation) for row in evaluation.worst.values()]
    if images is not None and grader._task.takes_pictures:
        chosen = [_pick(column, list(evaluation.worst)) for column in (images, masks, eyes)]
        inputs = with_photographs(inputs, chosen[0])
        for row, pictures in zip(worst, read_pictures(grader, *chosen), strict=True):
            row["pictures"] = pictures
    with atomic_write(path, inputs=inputs, overwrite=overwrite) as file:
        render(
            "evaluation.html",
            file,
            evaluation=evaluation,
            scale=scale,
            description=description,
            notices=evaluation["warnings"],
            design=describe_design(evaluation),
            headlines=_headlines(evaluation),
            sections=sections(evaluation),
            plots=_plots(evaluation),
            worst=worst,
            threshold=evaluation["threshold"] and evaluation["threshold"]["value"],
        )


def _pick(column: Iterable[Any] | None, positions: Sequence[int]) -> Any:
    if column is None:
        return None
    values = list(column)
    if len(values) <= max(positions):
        raise ValueError("images, masks and eyes must be those that were evaluated, all of them.")
    return [values[position] for position in positions]


def _as_shown(row: dict[str, Any], evaluation: Evaluation) -> dict[str, Any]:
    """The references are left out, as each fold has its own."""
    facts = {
        "Patient": row["group"],
        "Diagnosis": {1: "yes", 0: "no"}.get(row.get("diagnosis", -1)),
    }
    facts |= {name: row[f"by_{name}"] for name in evaluation["by"]}
    return row | {"facts": facts, "references": None}


def _headlines(evaluation: Evaluation) -> dict[str, Cell]:
    found = {
        "images": Cell(f"{evaluation['n_images']:,}"),
        "mean absolute error": cell(evaluation, "mae"),
        "correlation (Pearson r)": cell(evaluation, "pearson_r"),
    }
    if not math.isnan(evaluation["coverage"]):
        title = f"inside their {100 * evaluation['confidence']:g}% interval"
        found[title] = cell(evaluation, "coverage")
    if evaluation["threshold"]:
        found[f"AUC for {name_threshold(evaluation)} or more"] = cell(
            evaluation["threshold"], "auc"
        )
    if evaluation["diagnosis"]:
        found["AUC for the diagnosis"] = cell(evaluation["diagnosis"], "auc")
    return found


def _plots(evaluation: Evaluation) -> dict[str, dict[str, str]]:
    from srcl import plot  # Matplotlib is slow to import, and most users of srcl.io never draw.

    grades = [[row[key] for row in evaluation["results"]] for key in ("manual_grade", "grade")]
    plots = {
        "agreement": {
            "agreement": _png(partial(plot.plot_agreement, *grades)),
            "bland_altman": _png(partial(plot.plot_bland_altman, *grades)),
        }
    }
    for section in ("threshold", "diagnosis"):
        found = evaluation[section] or {}
        kinds = {"roc": plot.plot_roc, "calibration": plot.plot_calibration}
        if drawn := {k: _png(partial(draw, found)) for k, draw in kinds.items() if found.get(k)}:
            plots[section] = drawn
    return plots


def _png(draw: Callable[..., Any]) -> str:
    from matplotlib.figure import Figure

    figure, content = Figure(figsize=(4.8, 4.2), layout="constrained"), io.BytesIO()
    ax = draw(ax=figure.subplots())
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(color="0.93")
    figure.savefig(content, format="png", dpi=200)
    return base64.b64encode(content.getvalue()).decode()
