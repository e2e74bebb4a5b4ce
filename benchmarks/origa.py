"""Print the paper's Table I, measured on a copy of ORIGA.

    python benchmarks/origa.py ORIGA_FOLDER

Every setting is chosen by cross-validation on set A. Set B is only reported.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVR

from srcl import ImageGrader, SRCLRegressor, SRCLRegressorCV
from srcl._runtime import run_tasks
from srcl.datasets import load_origa
from srcl.features import DiscFeatures
from srcl.features._base import Sample
from srcl.metrics import summarize

PAPER = {
    "SC": "0.0696 / 0.667",
    "SDC": "0.0660 / 0.686",
    "SSGL": "0.0616 / 0.700",
    "SC+RC": "0.0669 / 0.671",
    "SDC+RC": "0.0613 / 0.704",
    "SSGL+RC": "0.0599 / 0.708",
}


def measure(unaided, image, mask, eye):
    """One decoding gives the pixels, the profiles, and the profiles with nothing given."""
    sample = Sample.read(image, mask, eye)
    pixels, profiles = (DiscFeatures(kind)._describe(sample) for kind in ("pixels", "profiles"))
    try:
        located = unaided._describe(Sample(sample.image))
    except ValueError:
        return pixels.vector, profiles.vector, np.full_like(profiles.vector, np.nan), False
    top, left, bottom, right = located.box
    is_inside = sample.mask[(top + bottom) // 2, (left + right) // 2]
    return pixels.vector, profiles.vector, located.vector, is_inside


def measure_all(origa, cache, n_jobs):
    if cache and cache.exists():
        return list(np.load(cache).values())
    sources = zip(origa.images, origa.masks, origa.eyes, strict=True)
    unaided = DiscFeatures(n_jobs=n_jobs).fit(origa.images[origa.sets == "A"])
    rows = run_tasks(lambda source: measure(unaided, *source), sources, n_jobs)
    columns = [np.array(column) for column in zip(*rows, strict=True)]
    if cache:
        with cache.open("wb") as file:
            np.savez(file, *columns)
    return columns


def best_settings(results, *, constrained, readout):
    rows = [dict(zip(results, row, strict=True)) for row in zip(*results.values(), strict=True)]
    rows = [
        row
        for row in rows
        if row["readout"] == readout and bool(row["range_iterations"]) == constrained
    ]
    best = min(rows, key=lambda row: row["mean_absolute_error"])
    return {name: value for name, value in best.items() if name != "mean_absolute_error"}


def tuned_models(vectors, grades, distance, n_jobs):
    """Yield each row's name and its model, fitted to the references."""
    search = GridSearchCV(
        SVR(epsilon=0.02),
        {"C": [0.03, 0.1, 0.3, 1], "gamma": np.array([0.1, 0.3, 1]) / vectors.var(axis=0).sum()},
        scoring="neg_mean_absolute_error",
        cv=KFold(5, shuffle=True, random_state=0),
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


def print_table(header, rows):
    print(*(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n")
    print()


def print_methods(origa, pixels, profiles, n_jobs):
    known = origa.sets == "A"
    truth, glaucoma = origa.grades[~known], origa.glaucoma[~known]
    cells = {}
    for vectors, distance in ((pixels, "surface"), (profiles, "euclidean")):
        for name, model in tuned_models(vectors[known], origa.grades[known], distance, n_jobs):
            grades = model.predict(vectors[~known])
            error, r = np.abs(grades - truth).mean(), np.corrcoef(grades, truth)[0, 1]
            figures = f"{error:.4f} / {r:.3f} / {roc_auc_score(glaucoma, grades):.3f}"
            cells.setdefault(name, [name, PAPER.get(name, "")]).append(figures)
    print("Set B with the expert's disc outline: mean absolute error / Pearson r / glaucoma AUC\n")
    print_table(["method", "paper", "50x50 pixels", "profiles"], cells.values())


def default_row(name, origa, vectors, n_jobs):
    """A photograph in which no disc is found gets the references' mean grade."""
    known, found = origa.sets == "A", np.isfinite(vectors).all(axis=1)
    references = origa.grades[known & found]
    grader = ImageGrader("disc", n_jobs=n_jobs)
    grader.features_ = DiscFeatures()
    grader._fit_vectors(vectors[known & found], references)
    explanation, intervals = grader._grade_vectors(vectors[~known & found])
    grades = np.full(np.count_nonzero(~known), references.mean())
    grades[found[~known]] = explanation.grades
    figures = summarize(origa.grades[~known], grades)
    error, r = figures["mae"], figures["pearson_r"]
    truth, chosen = origa.grades[~known & found], grader.regressor_.best_params_
    return [
        name,
        f"{chosen['method'].upper()}, {chosen['range_iterations']} range iterations",
        f"{np.abs(grader.out_of_fold_grades_ - references).mean():.4f}",
        f"{error.value:.4f} ({error.low:.4f} to {error.high:.4f})",
        f"{r.value:.3f} ({r.low:.3f} to {r.high:.3f})",
        f"{roc_auc_score(origa.glaucoma[~known], grades):.3f}",
        f"{np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])):.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a copy of ORIGA, as load_origa describes")
    parser.add_argument("--cache", type=Path, help="keep the features here for the next run")
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: all cores)")
    arguments = parser.parse_args()
    origa, n_jobs = load_origa(arguments.folder), arguments.jobs
    pixels, profiles, located, is_inside = measure_all(origa, arguments.cache, n_jobs)

    print_methods(origa, pixels, profiles, n_jobs)
    print('The default, ImageGrader("disc"), with 95% bootstrap intervals\n')
    print_table(
        ["given", "chosen", "set A, out of fold", "set B error", "r", "AUC", "in 90% interval"],
        [
            default_row("disc outline and eye side", origa, profiles, n_jobs),
            default_row("the photograph alone", origa, located, n_jobs),
        ],
    )
    known = origa.sets == "A"
    guess = np.abs(origa.grades[~known] - origa.grades[known].mean()).mean()
    expert = roc_auc_score(origa.glaucoma[~known], origa.grades[~known])
    print(
        f"Guessing the mean gives {guess:.4f}. The expert's own ratio has an AUC of {expert:.3f}."
    )
    for name, rows in (("A", known), ("B", ~known)):
        print(
            f"Set {name}: the centre found is inside the disc in {is_inside[rows].sum()} of "
            f"{rows.sum()}; none is found in {np.isnan(located[rows, 0]).sum()}."
        )


if __name__ == "__main__":
    main()
