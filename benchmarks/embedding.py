"""Print the error of the task embedding, beside ridge regression on the same features.

    python benchmarks/embedding.py knees FOLDER
    python benchmarks/embedding.py cataract FOLDER

The knees' folder holds SPLIT/GRADE/PATIENT{L,R}.png; the model is fitted on train and scored on
test. The cataract set's folder and folds are those of cataract.py.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from cataract import read_table
from sklearn import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from srcl import ImageGrader


def knees(folder):
    """Return the images, grades and patients, and the rows to fit on and to test."""
    train, test = (sorted(folder.glob(f"{split}/*/*.png")) for split in ("train", "test"))
    files = train + test
    grades = np.array([float(file.parent.name) for file in files])
    patients = np.array([file.stem[:-1] for file in files])
    assert not set(patients[: len(train)]) & set(patients[len(train) :])
    return files, grades, patients, [np.split(np.arange(len(files)), [len(train)])]


def cataract(folder):
    images, grades, groups = read_table(folder)
    deals = (GroupKFold(5, shuffle=True, random_state=repeat) for repeat in range(3))
    return images, grades, groups, [f for deal in deals for f in deal.split(images, groups=groups)]


def grade_fold(grader, known, grades, groups, new):
    """Return each method's grades for the new measurements."""
    guide, coder = grader.fit(known, grades, groups=groups).regressor_
    vectors = [np.array([item.vector for item in items]) for items in (known, new)]
    unguided = clone(coder).fit(guide.transform(vectors[0])[:, :-1], grades)

    scaled, asked = ((each - guide.mean_) * guide.scale_ for each in vectors)
    ridge = GridSearchCV(
        KernelRidge(kernel="precomputed"),
        {"alpha": [0.05, 0.15, 0.5, 1.5]},
        scoring="neg_mean_absolute_error",
        cv=GroupKFold(3),
    )
    ridge.fit(scaled @ scaled.T, grades - grades.mean(), groups=groups)
    by_ridge = ridge.predict(asked @ scaled.T) + grades.mean()
    return {
        "Median guess": np.full(len(new), np.median(grades)),
        "Ridge regression, tuned": np.clip(by_ridge, grades.min(), grades.max()),
        "The coder without the guide": unguided.predict(guide.transform(vectors[1])[:, :-1]),
        '`ImageGrader("embedding")`': grader.predict(new),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", choices=["knees", "cataract"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: all cores)")
    arguments = parser.parse_args()
    read = knees if arguments.data == "knees" else cataract
    images, grades, groups, folds = read(arguments.folder)

    # The features learn nothing from the pictures, so all folds share one pass of the encoder.
    grader = ImageGrader("embedding", n_jobs=arguments.jobs).fit_features(images)
    measured = np.array(grader.measure(images))
    predicted, intervals = defaultdict(list), []
    for train, test in folds:
        known, new = list(measured[train]), list(measured[test])
        for name, values in grade_fold(grader, known, grades[train], groups[train], new).items():
            predicted[name].extend(values)
        intervals.extend(grader.predict_interval(new))

    manual = np.concatenate([grades[test] for _, test in folds])
    print("| method | mean absolute error | of the nearest whole grade | quadratic kappa |")
    print("|---" * 4 + "|")
    for name, values in predicted.items():
        whole = np.rint(values)
        scale = np.arange(grades.max() + 1)
        kappa = cohen_kappa_score(np.rint(manual), whole, labels=scale, weights="quadratic")
        errors = (np.abs(each - manual).mean() for each in (values, whole))
        print(f"| {name} | {' | '.join(f'{each:.3f}' for each in (*errors, kappa))} |")
    low, high = np.transpose(intervals)
    print(f"The 90% intervals hold {np.mean((low <= manual) & (manual <= high)):.1%}.")


if __name__ == "__main__":
    main()
