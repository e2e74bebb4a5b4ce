"""Print the figures of docs/starter.md: the starter, its adaptation, and other cameras.

    python benchmarks/starter.py ORIGA ACRIMA DRIVE [--finetune] [--csdi FOLDER]

ACRIMA's files are named Im*_ACRIMA.jpg, with _g_ for glaucoma. DRIVE's are NN_test.tif and
NN_training.tif. CSDI's folder is as cataract.py takes it.
"""

import csv
import warnings
from pathlib import Path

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
from sklearn.metrics import roc_auc_score

import srcl
from srcl.datasets import make_discs
from srcl.grading.cups._outlines import measure_cup

BATCH, N_BATCHES = 40, 100
N_LOCAL, N_DRAWS = 20, 10
THIN_RIM = 0.07
DENSE_CATARACT, MILD_CATARACT = 8.5, 5


def print_starter(starter, eyes):
    truth, lines = np.array(field(eyes, "grade")), []
    for title, kind in (("The photograph alone", "located"), ("Disc outline", "outlined")):
        rows = starter.assess(field(eyes, kind), details=True, warn=False)
        grades = grades_of(rows, starter.reference_grades_.mean())
        errors, auc = grades - truth, roc_auc_score(field(eyes, "glaucoma"), grades)
        figures = f"{errors.mean():+.3f}", f"{np.quantile(np.abs(errors), 0.9):.2f}", f"{auc:.3f}"
        cups = f"{cup_dice(rows, eyes):.3f}", f"{rim_agreement(rows, eyes):.2f}"
        n_ungradable = str(sum(bool(row["ungradable"]) for row in rows))
        lines.append([title, *error_and_r(truth, grades), *figures, *cups, n_ungradable])
    header = "given, error, r, bias, 90% of errors under, glaucoma AUC, Dice, rims, ungradable"
    print_table(header.split(", "), lines)


def print_thin_rims(starter, eyes):
    traced = column(starter.assess(field(eyes, "outlined"), warn=False), "rim_least")
    drawn = column([measure_cup(m.cup, m.frame) for m in field(eyes, "outlined")], "rim_least")
    traced, drawn = np.array([traced, drawn])[:, ~np.isnan(traced)]
    thin = drawn < THIN_RIM
    print(
        f"Set A's thinnest rims: r {np.corrcoef(traced, drawn)[0, 1]:.2f}. The {thin.sum()} under "
        f"{THIN_RIM} average {drawn[thin].mean():.2f}, and are read as {traced[thin].mean():.2f}.\n"
    )


def print_generated(starter):
    """No real set at hand has ratios over the whole scale."""
    new = make_discs(200, size=112, varied=True, random_state=0)
    rows = starter.assess(new.images, masks=new.masks, eyes=new.eyes, warn=False)
    grades = grades_of(rows, starter.reference_grades_.mean())
    print(
        f"Generated discs: error {np.abs(grades - new.grades).mean():.3f}, slope "
        f"{np.polyfit(new.grades, grades, 1)[0]:.2f}, grades from {grades.min():.2f} to "
        f"{grades.max():.2f}.\n"
    )


def print_adapted(starter, known, tested, others, *, finetune):
    """Each draw has the experts' discs, cups and grades."""
    rng, figures, noticed = np.random.default_rng(N_LOCAL), [], []
    measured, truth = field(tested, "outlined"), np.array(field(tested, "grade"))
    for _ in range(N_DRAWS):
        local = [known[row] for row in rng.permutation(len(known))[:N_LOCAL]]
        model = starter.adapt(field(local, "outlined"), field(local, "grade"), finetune=finetune)
        rows = model.assess(measured, details=True, other_camera=False, warn=False)
        errors = grades_of(rows, np.mean(field(local, "grade"))) - truth
        width = np.nanmean(column(rows, "high") - column(rows, "low"))
        is_tuned, covered = model.features_.weights_ is not None, is_covered(rows, truth).mean()
        figures.append([np.abs(errors).mean(), covered, width, cup_dice(rows, tested), is_tuned])
        noticed.append([model.is_other_camera(each) for each in others.values()])
    error, covered, width, overlap, kept = np.mean(figures, axis=0)
    print(
        f"Adapted on {N_LOCAL} with {finetune=}, kept in {kept:.0%}: error {error:.4f}, "
        f"at worst {np.max(figures, axis=0)[0]:.4f}; the interval holds {covered:.1%} and is "
        f"{width:.3f} wide; Dice {overlap:.3f}.\n"
        f"Of {N_DRAWS} models, these call a set another camera's:",
        dict(zip(others, np.sum(noticed, axis=0).tolist(), strict=True)),
        flush=True,
    )


def print_ungradable(starter, folder):
    with (folder / "grades.csv").open() as file:
        table = list(csv.DictReader(file))
    rows = starter.assess([folder / row["file"] for row in table], warn=False)
    scores, flags = column(table, "grade"), np.array([bool(row["ungradable"]) for row in rows])
    for name, among in (("dense", scores >= DENSE_CATARACT), ("mild", scores < MILD_CATARACT)):
        print(f"CSDI, {name} cataract: {flags[among].sum()} of {among.sum()} are ungradable.")


def print_other_cameras(starter, others, is_glaucoma):
    for name, measured in others.items():
        rows = starter.assess(measured, warn=False)
        grades = grades_of(rows, starter.reference_grades_.mean())
        print(
            f"{name}: of {len(rows)}, {sum(row['grade'] is None for row in rows)} get "
            f"no grade and {sum(bool(item.warnings) for item in measured)} a warning. The grades "
            f"have mean {grades.mean():.2f} and deviation {grades.std():.2f}."
        )
        if name == "ACRIMA":
            print(f"Its glaucoma AUC is {roc_auc_score(is_glaucoma, grades):.3f}.")
    print()


def print_batch_warnings(known, sets):
    usable = [eye for eye in known if eye.located.error is None]
    grader = new_grader().fit(field(usable, "located"), field(usable, "grade"))
    rng, lines = np.random.default_rng(0), []
    for name, measured in sets.items():
        draws = N_BATCHES if len(measured) > BATCH else 1
        batches = (
            [measured[i] for i in rng.permutation(len(measured))[:BATCH]] for _ in range(draws)
        )
        lines.append([name, f"{sum(map(grader.is_other_camera, batches))} of {draws}"])
    print_table([f"batches of {BATCH} from", "called unlike the references of set A"], lines)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("acrima", type=Path)
    parser.add_argument("drive", type=Path)
    parser.add_argument("--csdi", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    starter = srcl.starter("disc").set_params(n_jobs=arguments.jobs)
    known = read_set("A", arguments)
    tested = None if arguments.only_a else read_set("B", arguments)
    acrima = sorted(arguments.acrima.rglob("Im*_ACRIMA.*"))
    drive = sorted(arguments.drive.rglob("??_t*.tif"))
    others = {"ACRIMA": starter.measure(acrima), "DRIVE": starter.measure(drive)}

    print_starter(starter, tested or known)
    print_thin_rims(starter, known)
    print_generated(starter)
    print_other_cameras(starter, others, ["_g_" in path.name for path in acrima])
    if arguments.csdi:
        print_ungradable(starter, arguments.csdi)
    if tested is None:
        known, tested = known[:220], known[220:]
    others["ORIGA"] = field(tested, "located")
    print_batch_warnings(known, others)
    for finetune in (False, True)[: 1 + arguments.finetune]:
        print_adapted(starter, known, tested, others, finetune=finetune)


if __name__ == "__main__":
    main()
