"""Print the bag of words' error on graded photographs, by grouped five-fold cross-validation.

    python benchmarks/cataract.py FOLDER

FOLDER holds grades.csv, with the columns file, grade and group. The codebooks and every setting
are fitted anew in each fold.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVR

from srcl import ImageGrader, SRCLRegressor


def read_table(folder):
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(folder / r["file"], float(r["grade"]), r["group"]) for r in csv.DictReader(file)]
    return map(np.array, zip(*rows, strict=True))


def grade_fold(images, grades, groups, train, test, n_jobs):
    """Return each method's grades for the test rows."""
    grader = ImageGrader("texture", n_jobs=n_jobs)
    grader.fit(images[train], grades[train], groups=groups[train])
    known = grader.regressor_.best_estimator_.references_
    new = grader.features_.transform(images[test])
    svr = GridSearchCV(
        SVR(), {"C": [3, 10, 30]}, scoring="neg_mean_absolute_error", cv=GroupKFold(5)
    )
    predicted = {
        "median guess": np.full(len(test), np.median(grades[train])),
        "SVR, tuned": svr.fit(known, grades[train], groups=groups[train]).predict(new),
    }
    for method in ("sc", "sdc", "ssgl"):
        for suffix, penalty in (("", 0), ("+RC", "auto")):
            model = SRCLRegressor(method, range_penalty=penalty, distance="chi2", n_jobs=n_jobs)
            predicted[method.upper() + suffix] = model.fit(known, grades[train]).predict(new)
    return predicted | {'ImageGrader("texture")': grader.regressor_.predict(new)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="ways to deal the folds")
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: all cores)")
    arguments = parser.parse_args()
    images, grades, groups = read_table(arguments.folder)

    predicted = defaultdict(lambda: np.empty((arguments.repeats, len(grades))))
    for repeat in range(arguments.repeats):
        folds = GroupKFold(5, shuffle=True, random_state=repeat)
        for train, test in folds.split(images, groups=groups):
            fold = grade_fold(images, grades, groups, train, test, arguments.jobs)
            for name, values in fold.items():
                predicted[name][repeat, test] = values

    print("| method | mean absolute error | range over repeats | within 0.5 | within 1 |")
    print("| --- " * 5 + "|")
    for name, values in predicted.items():
        errors = np.abs(values - grades)
        means = errors.mean(axis=1)
        print(
            f"| {name} | {means.mean():.3f} | {means.min():.3f} to {means.max():.3f} "
            f"| {np.mean(errors <= 0.5):.0%} | {np.mean(errors <= 1):.0%} |"
        )


if __name__ == "__main__":
    main()
