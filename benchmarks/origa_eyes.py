"""Read each of ORIGA's photographs once, for origa.py and starter.py."""

import argparse
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from scipy.io import loadmat

from srcl import ImageGrader
from srcl._runtime import run_tasks
from srcl.datasets import load_origa
from srcl.features import DiscFeatures, Measurement
from srcl.features.disc._cup import dice
from srcl.grading.cups._outlines import measure_cup
from srcl.metrics import summarize

BLUR = 0.08  # Sigma, as a share of the disc's width.


class Eye(NamedTuple):
    grade: float
    glaucoma: bool
    outlined: Measurement  # Given the expert's disc and the eye side.
    pixels: Measurement
    located: Measurement  # From the photograph alone.
    blurred: Measurement


def make_parser(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("origa", type=Path, help="a copy of ORIGA, as load_origa describes")
    parser.add_argument("--only-a", action="store_true", help="test within set A; never read B")
    parser.add_argument("--finetune", action="store_true", help="also fine-tune; needs PyTorch")
    parser.add_argument("--cache", type=Path, help="a folder that keeps features for the next run")
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: all cores)")
    return parser


def new_grader(kind="profiles", n_jobs=None):
    """Return a grader that can measure. The disc's features learn nothing from a picture."""
    features = DiscFeatures(kind) if kind != "profiles" else None
    return ImageGrader("disc", features=features, n_jobs=n_jobs).fit_features([np.zeros((8, 8))])


def read_set(name, arguments):
    cache = arguments.cache and arguments.cache / f"origa-{name}.pickle"
    if cache and cache.exists():
        return pickle.loads(cache.read_bytes())
    origa, graders = load_origa(arguments.origa), (new_grader(), new_grader("pixels"))
    rows = np.flatnonzero(origa.sets == name)
    eyes = run_tasks(lambda row: measure(origa, row, *graders), rows, arguments.jobs)
    if cache:
        cache.write_bytes(pickle.dumps(eyes))
    return eyes


def measure(origa, row, default, paper):
    image, side = origa.images[row], origa.eyes[row]
    labels = np.ascontiguousarray(loadmat(origa.masks[row])["mask"])
    with Image.open(image) as photograph:
        # One photograph is a little wider than its mask.
        labels = np.pad(labels, ((0, 0), (0, photograph.width - labels.shape[1])))
        disc, cup = labels > 0, labels > 1
        photograph.draft("RGB", (photograph.width // 4, photograph.height // 4))
        sigma = BLUR * disc.any(axis=0).sum() * photograph.width / disc.shape[1]
        soft = np.asarray(photograph.filter(ImageFilter.GaussianBlur(float(sigma))))
    [outlined] = default.measure([image], masks=[disc], cups=[cup], eyes=[side])
    [pixels] = paper.measure([image], masks=[disc], eyes=[side])
    located, blurred = default.measure([image, soft])
    return Eye(origa.grades[row], origa.glaucoma[row], outlined, pixels, located, blurred)


def cup_dice(rows, eyes):
    """Return the mean overlap with the experts' cups. A row with no cup counts as 0."""
    return np.mean(
        [
            dice(eye.outlined.cup, eye.outlined.frame.to_frame(row["cup_contour"]))
            if row["cup_contour"]
            else 0
            for row, eye in zip(rows, eyes, strict=True)
        ]
    )


def rim_agreement(rows, eyes):
    """Return r between the experts and the rows, of the lower rim less the upper."""
    drawn = [measure_cup(eye.outlined.cup, eye.outlined.frame) for eye in eyes]
    gaps = [column(each, "rim_inferior") - column(each, "rim_superior") for each in (rows, drawn)]
    return np.corrcoef(np.nan_to_num(gaps))[0, 1]


def field(eyes, name):
    return [getattr(eye, name) for eye in eyes]


def column(rows, name):
    """A photograph that was refused has NaN."""
    return np.array([row[name] for row in rows], float)


def grades_of(rows, guess):
    """A photograph with no grade counts as a guess, so that refusing earns nothing."""
    return np.nan_to_num(column(rows, "grade"), nan=guess)


def is_covered(rows, truth):
    return (column(rows, "low") <= truth) & (truth <= column(rows, "high"))


def error_and_r(truth, grades):
    """Return both as text, with their 95% intervals."""
    figures = summarize(truth, grades)
    error, r = figures["mae"], figures["pearson_r"]
    return (
        f"{error.value:.4f} ({error.low:.4f} to {error.high:.4f})",
        f"{r.value:.3f} ({r.low:.3f} to {r.high:.3f})",
    )


def print_table(header, rows):
    print(*(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n")
    print(flush=True)
