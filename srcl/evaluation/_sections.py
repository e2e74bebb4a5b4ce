"""An evaluation's figures as tables with their captions, for the terminal and the report alike."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Figures = Mapping[str, Any]

_AGREEMENT = {
    "mae": "Mean absolute error",
    "pearson_r": "Pearson r",
    "icc": "ICC(2,1)",
    "weighted_kappa": "Weighted kappa",
}
_CLOSENESS = {"r0": "Same ceiling (R0)", "r0.5": "Within 0.5 (R0.5)", "r1": "Within 1 (R1)"}
_DECISION = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "flagged": "Share flagged",
}
_CALIBRATION = {
    "mean_chance": "Mean chance given",
    "prevalence": "Share that is positive",
    "calibration_slope": "Calibration slope (1 is right)",
    "brier": "Brier score (0 is best)",
}
_PAIR = {
    "mae": "Mean difference",
    "bias": "Bias",
    "icc": "ICC(2,1)",
    "weighted_kappa": "Weighted kappa",
}
_SHARES = {*_DECISION, "coverage", "observed", "prevalence", "mean_chance"}
_SHARES |= {"same_class", "within_one_class"}
_WITHOUT_UNIT = {"pearson_r", "icc", "kappa", "weighted_kappa", "krippendorff_alpha", *_CLOSENESS}
_WITHOUT_UNIT |= {"auc", "manual_auc", "brier", "calibration_slope"}
_FEW_CASES = 10
_WIDTH = 100


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass(frozen=True)
class FigureTable:
    header: Sequence[str]  # Empty where the rows speak for themselves.
    rows: Sequence[tuple[str, Sequence[Cell]]]
    kind: str = "figures"  # Or "confusion", or "detail" for one that the terminal leaves out.


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    tables: Sequence[FigureTable]
    notes: Sequence[str] = field(default_factory=list)


def cell(figures: Figures, name: str) -> Cell:
    style = ".1%" if name in _SHARES else "z.3f" if name in _WITHOUT_UNIT else None
    return _cell(figures[name], *figures["intervals"][name], style=style)


def describe_design(evaluation: Figures) -> str:
    n_images, n_groups, design = (evaluation[key] for key in ("n_images", "n_groups", "design"))
    if evaluation["refitted"]:
        opening = f"{n_images} rows held out, with {design}."
    else:
        opening = f"{n_images} rows graded by {design}."
    patients = "each row as a patient" if n_groups is None else f"{n_groups} groups (patients)"
    return f"{opening} Figures have 95% intervals, counting {patients}."


def name_threshold(evaluation: Figures) -> str:
    value, classes = evaluation["threshold"]["value"], evaluation["classes"]
    names = dict(zip(classes["grades"], classes["names"], strict=True)) if classes else {}
    return str(names.get(value, f"{value:g}"))


def sections(evaluation: Figures) -> list[Section]:
    found = [_agreement(evaluation), _limits(evaluation)]
    if evaluation["classes"]:
        found.append(_classes(evaluation["classes"]))
    found.append(_strata("bands", "By manual grade", evaluation["bands"]))
    found += [_strata("by", f"By {name}", strata) for name, strata in evaluation["by"].items()]
    if evaluation["threshold"]:
        found.append(_threshold(evaluation["threshold"], name_threshold(evaluation)))
    if evaluation["diagnosis"]:
        found.append(_diagnosis(evaluation["diagnosis"]))
    if evaluation["graders"]:
        found.append(_graders(evaluation["graders"]))
    return found


def summary_text(evaluation: Figures) -> str:
    lines = textwrap.wrap(describe_design(evaluation), _WIDTH)
    for section in sections(evaluation):
        lines += ["", _one_line(section.title), "-" * len(section.title)]
        blocks = [_align(table) for table in section.tables if table.kind != "detail"]
        notes = [line for note in section.notes for line in textwrap.wrap(_one_line(note), _WIDTH)]
        lines += [line for block in filter(None, [*blocks, notes]) for line in ("", *block)][1:]
    return "\n".join(lines)


def _agreement(evaluation: Figures) -> Section:
    titles = {"svr": "SVR", "other": "Other model", "mean": "Mean guess"}
    methods = {"srcl": evaluation}
    methods |= {titles[name]: each for name, each in evaluation["baselines"].items() if each}
    # Every cup-to-disc ratio has the ceiling 1, and hardly any errs by 0.5.
    names = _AGREEMENT if evaluation["task"] == "disc" else _AGREEMENT | _CLOSENESS
    notes = [
        f"srcl's error minus {title}'s: {_cell(*gap.values())}."
        for name, title in (("svr", "SVR"), ("other", "the other model"))
        if (gap := evaluation[f"mae_minus_{name}"])
    ]
    parts = {"disc": "the disc, found without its mask", "cup": "the cup"}
    notes += [
        f"Dice of {parts[part]}: {_cell(*mean.values(), style='.3f')}."
        for part, mean in evaluation["dice"].items()
    ]
    return Section("agreement", "Agreement", [_side_by_side(methods, names)], notes)


def _limits(evaluation: Figures) -> Section:
    names = {
        "bias": "Bias (automatic minus manual)",
        "lower_limit": "Lower limit of agreement",
        "upper_limit": "Upper limit of agreement",
    }
    notes = ["The limits estimate the range of 95% of all differences, if those are normal."]
    if math.isnan(evaluation["coverage"]):
        notes.append("The model gives no calibrated intervals, so none were checked.")
    else:
        level = f"{100 * evaluation['confidence']:g}%"
        names["coverage"] = f"Manual grades inside their {level} interval"
        names["mean_width"] = "Mean width of that interval"
    return Section("limits", "Bias and limits of agreement", [_listed(evaluation, names)], notes)


def _classes(classes: Figures) -> Section:
    names = {
        "same_class": "Same class",
        "within_one_class": "Within one class",
        "kappa": "Cohen's kappa",
        "weighted_kappa": "Weighted kappa (quadratic)",
    }
    rows = [
        (name, [Cell(str(count)) for count in counts])
        for name, counts in zip(classes["names"], classes["confusion"], strict=True)
    ]
    confusion = FigureTable(["Manual \\ automatic", *classes["names"]], rows, "confusion")
    return Section("classes", "Classes", [confusion, _listed(classes, names)])


def _strata(key: str, title: str, strata: Sequence[Figures]) -> Section:
    names = {"mae": "Mean absolute error", "bias": "Bias"}
    if not math.isnan(strata[0]["coverage"]):
        names["coverage"] = "Inside the interval"
    return Section(key, title, [_counted({each["label"]: each for each in strata}, names)])


def _threshold(found: Figures, value: str) -> Section:
    rules = {f"Graded {value} or more": found["by_grade"]}
    notes = [_count_positive(found, f"have a manual grade of {value} or more")]
    if found["rule"] == "referral":
        rules = {"Referred": found} | rules
        target = f"{100 * found['target_sensitivity']:g}%"
        notes.append(f"Referral was asked to find {target} of them. The table shows what it found.")
    else:
        notes.append(
            "Extreme grades are pulled to the middle; a cut set by sensitivity finds more."
        )
    tables = [_side_by_side(rules, _DECISION), *_ranking(found, {"auc": "AUC"})]
    return Section("threshold", f"Finding a manual grade of {value} or more", tables, notes)


def _diagnosis(found: Figures) -> Section:
    notes = [_count_positive(found, "have the diagnosis")]
    target = f"{100 * (found['target_sensitivity'] or 0):g}%"
    if found["rule"] != "cut":
        flagged = "referred" if found["rule"] == "referral" else "graded at the threshold or more"
        notes.append(f"An image counts as flagged if it was {flagged}.")
    elif found["cut"] is None:
        notes.append(f"Too few patients are known to promise a cut that finds {target} of them.")
    else:
        notes.append(
            f"Each image is flagged by a cut that was set on other patients to find {target}. "
            f"Set on all images, that cut is a grade of {found['cut']:.3g}."
        )
    if found["calibration"]:
        notes.append("The chances come from a logistic curve fitted to other patients' grades.")
    else:
        notes.append("Too few patients have the diagnosis, or lack it, to learn its chance.")
    areas = {"auc": "AUC of the automatic grade", "manual_auc": "AUC of the manual grade"}
    tables = [_listed(found, _DECISION)] if "sensitivity" in found else []
    return Section("diagnosis", "Finding the diagnosis", tables + _ranking(found, areas), notes)


def _count_positive(found: Figures, what: str) -> str:
    counts = found["n_positive"], found["n_negative"]
    doubt = " With so few on one side, go by the intervals and not by the figures."
    return f"{counts[0]} of {sum(counts)} images {what}." + doubt * (min(counts) < _FEW_CASES)


def _ranking(found: Figures, areas: dict[str, str]) -> list[FigureTable]:
    if not found["calibration"]:
        return [_listed(found, areas)]
    rows = [
        (
            re.sub(r"\d*\.\d+", lambda chance: f"{float(chance[0]):.0%}", each["label"]),
            [
                Cell(str(each["n_images"])),
                _cell(each["mean_chance"], style=".1%"),
                cell(each, "observed"),
            ],
        )
        for each in found["calibration"]
    ]
    bins = FigureTable(["Chance given", "Images", "Mean chance", "Positive"], rows, "detail")
    return [_listed(found, areas | _CALIBRATION), bins]


def _graders(graders: Figures) -> Section:
    compared = [(" and ".join(pair["graders"]), pair) for pair in graders["pairs"]]
    compared += [(f"{each['grader']} and the model", each) for each in graders["model"]]
    tables = [_counted(dict(compared), _PAIR)]
    notes = ["The mean difference ignores the sign; the bias is the second minus the first."]
    if overall := graders["overall"]:
        names = {
            "mae_between_graders": "Mean difference between two graders",
            "mae_of_model": "Mean difference between a grader and the model",
            "mae_difference": "The model's, less the graders'",
            "krippendorff_alpha": "Krippendorff's alpha of the graders",
        }
        tables.append(_listed(overall, names))
        notes.append(f"The last figures use the {overall['n_images']} images with several grades.")
    else:
        notes.append("No image has two grades, so the graders cannot be compared.")
    return Section("graders", "The graders, and the model beside them", tables, notes)


def _side_by_side(columns: Mapping[str, Figures], names: Mapping[str, str]) -> FigureTable:
    rows = [(title, [cell(c, name) for c in columns.values()]) for name, title in names.items()]
    return FigureTable(["", *columns], rows)


def _listed(figures: Figures, names: Mapping[str, str]) -> FigureTable:
    return FigureTable([], [(title, [cell(figures, name)]) for name, title in names.items()])


def _counted(parts: Mapping[str, Figures], names: Mapping[str, str]) -> FigureTable:
    rows = [
        (label, [Cell(str(part["n_images"])), *(cell(part, name) for name in names)])
        for label, part in parts.items()
    ]
    return FigureTable(["", "Images", *names.values()], rows)


def _cell(
    value: float, low: float = math.nan, high: float = math.nan, *, style: str | None = None
) -> Cell:
    if math.isnan(value):
        return Cell("undefined")
    size = max(abs(number) for number in (value, low, high) if not math.isnan(number))
    if style is None and (0 < size < 1e-3 or size >= 1e7):
        style = "z.2e"
    style = style or f"z.{4 if size < 1 else 3 if size < 100 else 1}f"
    return Cell(f"{value:{style}}", "" if math.isnan(low) else f"{low:{style}} to {high:{style}}")


def _align(table: FigureTable) -> list[str]:
    rows = [table.header, *([label, *cells] for label, cells in table.rows)]
    texts = [[_one_line(str(entry)) for entry in row] for row in rows if row]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in texts]


def _one_line(text: str) -> str:
    """A table's cell may hold line breaks, or codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
