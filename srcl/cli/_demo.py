"""``srcl demo``."""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray
from skimage.data import retina

import srcl
from srcl import datasets, metrics
from srcl._common.run import CommandRun
from srcl.cli._figures import check_picture_name, save_figure
from srcl.grading.explanation import Explanation
from srcl.plot import plot_agreement, plot_weights

_N_REFERENCES, _N_TESTS, _N_SHOWN = 60, 30, 6
_CLOSEUP_REACH = 0.8  # From the disc's centre, in disc heights.


def run_demo(output: Path | None, run: CommandRun) -> None:
    check_picture_name(output)
    output = output or _default_name(run)
    run.claim([output], [])
    photograph = retina()
    [row] = srcl.starter("disc").assess([photograph], details=True, warn=False)
    run.tell(f"Cup-to-disc ratio of scikit-image's fundus photograph: {row['grade']:.2f}.")
    run.tell("".join(f"Warning: {text}\n" for text in row["caveats"] + row["warnings"]))
    run.tell(
        f"Grading the cup-to-disc ratio of {_N_TESTS} generated optic discs from {_N_REFERENCES} "
        "generated references.\nGenerated images are easier than photographs of real eyes."
    )
    known = datasets.make_discs(_N_REFERENCES, size=96, random_state=0)
    new = datasets.make_discs(_N_TESTS, size=96, random_state=1)
    # Tuning would be slower, and may find no use for the constraint that the picture is to show.
    grader = srcl.ImageGrader("disc", regressor=srcl.SRCLRegressor("sdc"), n_jobs=run.n_jobs)
    grader.fit(known.images, known.grades, masks=known.masks, eyes=known.eyes)
    explanation = grader.explain(new.images, masks=new.masks, eyes=new.eyes)
    guess = np.full(_N_TESTS, known.grades.mean())
    figures = {
        "Mean absolute error": metrics.mean_absolute_error(new.grades, explanation.grades),
        "  when guessing the mean": metrics.mean_absolute_error(new.grades, guess),
        "Pearson r": metrics.pearson_r(new.grades, explanation.grades),
    }
    run.tell("".join(f"\n{name:26}{value:.3f}" for name, value in figures.items()))
    figure = Figure(figsize=(12, 11), layout="constrained")
    real, generated = figure.subfigures(2, 1, height_ratios=(4.4, 6.6), squeeze=False)[:, 0]
    _draw_outlines(real, photograph, row)
    _draw_references(generated, known, new, explanation)
    save_figure(figure, output, run)
    run.tell(f"\nWrote {output}. Next: srcl grade starter:disc PHOTOGRAPHS --report report.html")


def _default_name(run: CommandRun) -> Path:
    names = (Path("srcl-demo.png" if n == 1 else f"srcl-demo-{n}.png") for n in count(1))
    return next(name for name in names if run.overwrite or not name.exists())


def _draw_outlines(figure: SubFigure, photograph: NDArray[Any], row: dict[str, Any]) -> None:
    figure.suptitle(
        f"A real photograph: vertical cup-to-disc ratio {row['grade']:.2f} "
        "by the starter, which is not calibrated for this camera"
    )
    whole, plain, outlined = figure.subplots(1, 3)
    for ax in (whole, plain, outlined):
        ax.imshow(photograph)
        ax.set_axis_off()
    for ax, width in ((whole, 0.8), (outlined, 1.8)):
        for part, colour in (("disc", "cyan"), ("cup", "blue")):
            rows, columns = np.transpose(row[f"{part}_contour"])
            ax.fill(columns, rows, fill=False, color=colour, linewidth=width, label=part.title())
    reach = _CLOSEUP_REACH * row["disc_height"]
    for ax in (plain, outlined):
        ax.set_xlim(row["disc_x"] - reach, row["disc_x"] + reach)
        ax.set_ylim(row["disc_y"] + reach, row["disc_y"] - reach)
    outlined.legend(loc="lower right")


def _draw_references(figure: SubFigure, known: Any, new: Any, explanation: Explanation) -> None:
    """Show the disc whose error is the median one, neither the best nor the worst."""
    typical = int(np.argsort(np.abs(explanation.grades - new.grades))[_N_TESTS // 2])
    figure.suptitle("How a grade comes about, on generated images")
    grid = figure.add_gridspec(2, 1, height_ratios=(2.2, 4))
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    first, *others = top.subplots(1, _N_SHOWN + 1)
    first.imshow(new.images[typical])
    outcome = f"graded {explanation.grades[typical]:.2f}, true {new.grades[typical]:.2f}"
    first.set_title(f"A new disc\n{outcome}", fontsize="small", fontweight="bold")
    for ax, j in zip(others, explanation.references(typical, _N_SHOWN), strict=False):
        ax.imshow(known.images[j])
        weight = explanation.weights[typical, j]
        ax.set_title(f"Reference, {known.grades[j]:.2f}\nweight {weight:.2f}", fontsize="small")
    for ax in (first, *others):
        ax.set_axis_off()
    before, after, agreement = bottom.subplots(1, 3)
    after.sharex(before)
    after.sharey(before)
    plot_weights(explanation, typical, true_grade=new.grades[typical], axes=(before, after))
    plot_agreement(new.grades, explanation.grades, ax=agreement)
    agreement.set_xlabel("True grade")
    for ax in (before, after):
        lines, labels = ax.get_legend_handles_labels()
        ax.legend(lines, [label.replace("Manual", "True") for label in labels])
