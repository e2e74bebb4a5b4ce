"""Print the figures of docs/grading-accuracy.md, measured on a copy of ORIGA.

    python benchmarks/origa.py ORIGA_FOLDER

Every setting is chosen by cross-validation on set A, which --only-a prints. Set B is only reported.
"""

import warnings

import numpy as np
from origa_eyes import (
    column,
    cup_dice,
    error_and_r,
    field,
    grades_of,
    is_covered,
    make_parser,
    new_grader,
    print_table,
    read_set,
    rim_agreement,
)
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVR

from srcl import SRCLRegressor, SRCLRegressorCV
from srcl.features.disc._tracer import N_CUP_FEATURES

PAPER = {
    "SC": "0.0696 / 0.667",
    "SDC": "0.0660 / 0.686",
    "SSGL": "0.0616 / 0.700",
    "SC+RC": "0.0669 / 0.671",
    "SDC+RC": "0.0613 / 0.704",
    "SSGL+RC": "0.0599 / 0.708",
}
BANDS = {"under 0.5": 0, "0.5 to 0.6": 0.5, "0.6 to 0.7": 0.6, "0.7 or more": 0.7}
THRESHOLD, SENSITIVITY = 0.7, 0.9
FOLDS = KFold(5, shuffle=True, random_state=0)


def best_settings(results, *, constrained, readout):
    rows = [dict(zip(results, row, strict=True)) for row in zip(*results.values(), strict=True)]
    rows = [
        row
        for row in rows
        if row["readout"] == readout and bool(row["range_iterations"]) == constrained
    ]
    best = min(rows, key=lambda row: row["mean_absolute_error"])
    return {
        name: value
        for name, value in best.items()
        if name not in ("mean_absolute_error", "sparsity")
    }


def tuned_models(vectors, grades, distance, n_jobs):
    """Yield each row's name and its model, fitted to the references."""
    search = GridSearchCV(
        SVR(epsilon=0.02),
        {"C": [0.03, 0.1, 0.3, 1], "gamma": np.array([0.1, 0.3, 1]) / vectors.var(axis=0).sum()},
        scoring="neg_mean_absolute_error",
        cv=FOLDS,
    )
    yield "SVR", search.fit(vectors, grades)
    for method in ("llc", "sc", "sdc", "ssgl"):
        name, is_llc = method.upper(), method == "llc"
        options = {"distance": "gaussian" if is_llc else distance, "n_jobs": n_jobs}
        tuner = SRCLRegressorCV([method], max_range_iterations=0 if is_llc else 10, **options)
        results = tuner.fit(vectors, grades).cv_results_
        variants = [
            (name, False, "linear"),
            (f"{name}, eq. 20", False, "squared"),
            (f"{name}+RC", True, "squared"),
        ]
        for label, constrained, readout in variants[: 1 if is_llc else 3]:
            settings = best_settings(results, constrained=constrained, readout=readout)
            yield label, SRCLRegressor(**settings, **options).fit(vectors, grades)


def print_methods(known, tested, n_jobs):
    truth, cells = np.array(field(tested, "grade")), {}
    for kind, distance in (("pixels", "surface"), ("outlined", "euclidean")):
        old, new = (np.array([m.vector for m in field(eyes, kind)]) for eyes in (known, tested))
        if kind == "outlined":  # The table is of the paper's methods, so it leaves out the network.
            old, new = old[:, :-N_CUP_FEATURES], new[:, :-N_CUP_FEATURES]
        for name, model in tuned_models(old, np.array(field(known, "grade")), distance, n_jobs):
            grades = model.predict(new)
            error, r = np.abs(grades - truth).mean(), np.corrcoef(grades, truth)[0, 1]
            auc = roc_auc_score(field(tested, "glaucoma"), grades)
            figures = f"{error:.4f} / {r:.3f} / {auc:.3f}"
            cells.setdefault(name, [name, PAPER.get(name, "")]).append(figures)
    print("Set B with the expert's disc outline: mean absolute error / Pearson r / glaucoma AUC\n")
    print_table(["method", "paper", "50x50 pixels", "profiles"], cells.values())


def grade_split(known, tested, kind, settings):
    """Return the default model of the known eyes, and its rows for the tested ones."""
    known = [eye for eye in known if getattr(eye, kind).error is None]
    grader = new_grader().set_params(**settings).fit(field(known, kind), field(known, "grade"))
    measured = field(tested, kind)
    rows = grader.assess(
        measured, threshold=THRESHOLD, sensitivity=SENSITIVITY, details=True, warn=False
    )
    return grader, rows


def print_default(title, splits, kind, **settings):
    graders, parts = zip(*(grade_split(*split, kind, settings) for split in splits), strict=True)
    rows, tested = [row for part in parts for row in part], [e for _, new in splits for e in new]
    truth = np.array(field(tested, "grade"))
    grades = grades_of(rows, graders[0].reference_grades_.mean())
    error, r = error_and_r(truth, grades)
    chosen = [grader.regressor_.best_params_ for grader in graders]
    held_out = [np.abs(g.out_of_fold_grades_ - g.reference_grades_).mean() for g in graders]
    shares = [sum(each["share"] for each in row["references"] or ()) for row in rows]
    results = {
        "It chose": "; ".join(
            f"{each['method'].upper()}, {each['range_iterations']} range iterations"
            for each in chosen
        ),
        "References, out of fold": f"{np.mean(held_out):.4f}",
        "Mean absolute error": error,
        "Pearson r": r,
        "Glaucoma AUC": f"{roc_auc_score(field(tested, 'glaucoma'), grades):.3f}",
        "Inside the 90% interval": f"{is_covered(rows, truth).mean():.1%}",
        "Width of that interval": f"{np.nanmean(column(rows, 'high') - column(rows, 'low')):.2f}",
        "Weight on the six references shown": f"{np.median(shares):.0%}",
        "With no grade": str(sum(row["grade"] is None for row in rows)),
        "Refused or warned of": f"{np.mean([bool(x['error'] or x['warnings']) for x in rows]):.1%}",
    }
    results["Dice of the cup"] = f"{cup_dice(rows, tested):.3f}"
    results["r of lower less upper rim"] = f"{rim_agreement(rows, tested):.2f}"
    print_table(["given", title], results.items())
    graded = np.array([row["grade"] is not None for row in rows])
    rows = [row for row in rows if row["grade"] is not None]
    print_bands(rows, truth[graded])
    print_referral(rows, truth[graded])


def print_bands(rows, truth):
    errors, covered = column(rows, "grade") - truth, is_covered(rows, truth)
    bands = np.digitize(truth, list(BANDS.values())) - 1
    lines = [
        [
            name,
            str(inside.sum()),
            f"{np.abs(errors[inside]).mean():.3f}",
            f"{errors[inside].mean():+.3f}",
            f"{covered[inside].mean():.0%}",
        ]
        for name, inside in zip(BANDS, bands == np.arange(len(BANDS))[:, None], strict=True)
    ]
    print_table(["expert's ratio", "eyes", "error", "bias", "inside the interval"], lines)


def print_referral(rows, truth):
    is_case, chances, refer = truth >= THRESHOLD, column(rows, "probability"), column(rows, "refer")
    print(
        f"At {THRESHOLD}: AUC {roc_auc_score(is_case, chances):.3f}. The cut for {SENSITIVITY:.0%} "
        f"sensitivity finds {refer[is_case].sum():.0f} of {is_case.sum()}, and spares "
        f"{1 - refer[~is_case].mean():.0%} of the others. The grade itself reaches {THRESHOLD} in "
        f"{np.sum(column(rows, 'grade')[is_case] >= THRESHOLD)}.\n"
    )
    edges, lines = [0, 0.05, 0.2, 0.5, 1], []
    bins = np.digitize(chances, edges[1:-1])
    for k in np.unique(bins):
        count, cases = int(np.sum(bins == k)), int(is_case[bins == k].sum())
        low, high = binomtest(cases, count).proportion_ci(method="wilson")
        given, seen = chances[bins == k].mean(), f"{cases / count:.1%} ({low:.1%} to {high:.1%})"
        lines.append([f"{edges[k]} to {edges[k + 1]}", str(count), f"{given:.1%}", seen])
    print_table(["chance given", "eyes", "its mean", "share that are cases"], lines)


def print_search(name, eyes):
    overlaps = np.array([eye.outlined.disc_dice for eye in eyes])
    clean, blurred = (
        np.mean([bool(item.error or item.warnings) for item in field(eyes, kind)])
        for kind in ("located", "blurred")
    )
    refused = np.mean([eye.blurred.error is not None for eye in eyes])
    named = np.mean(["the disc is blurred" in eye.blurred.warnings for eye in eyes])
    sides = [eye.located.frame.eye == eye.outlined.frame.eye for eye in eyes if eye.located.frame]
    print(
        f"Set {name}: the disc's Dice has mean {overlaps.mean():.4f} and median "
        f"{np.median(overlaps):.3f}; {np.sum(overlaps < 0.8)} are under 0.8 and "
        f"{np.sum(overlaps < 0.5)} under 0.5. The eye is right in {np.mean(sides):.1%}. "
        f"Told: {clean:.1%} as they are, and {blurred:.1%} when blurred ({named:.1%} called "
        f"blurred, {refused:.1%} refused).\n"
    )


def main():
    arguments = make_parser(__doc__).parse_args()
    warnings.simplefilter("ignore", UserWarning)  # They are counted from the rows.
    known = read_set("A", arguments)
    print_search("A", known)
    if arguments.only_a:
        splits = [[[known[i] for i in rows] for rows in fold] for fold in FOLDS.split(known)]
    else:
        tested = read_set("B", arguments)
        print_search("B", tested)
        splits = [(known, tested)]
    print_default("disc outline and eye side", splits, "outlined", n_jobs=arguments.jobs)
    print_default("the photograph alone", splits, "located", n_jobs=arguments.jobs)
    if arguments.finetune:
        print_default("fine-tuned", splits, "outlined", n_jobs=arguments.jobs, finetune=True)
    if not arguments.only_a:
        truth = np.array(field(tested, "grade"))
        guess = np.abs(truth - np.mean(field(known, "grade"))).mean()
        auc = roc_auc_score(field(tested, "glaucoma"), truth)
        print(f"Guessing the mean gives {guess:.4f}. The expert's ratio has an AUC of {auc:.3f}.\n")
        print_methods(known, tested, arguments.jobs)


if __name__ == "__main__":
    main()
