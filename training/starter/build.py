"""Build the starter model, whose references are generated discs.

    python training/starter/build.py --grape GRAPE/ROIs --acrima ACRIMA/Images

It writes srcl/_starters/disc.srcl. Run it again after any change to the disc's features.
"""

import base64
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from discs import read_discs
from estimate import fit_estimate
from first_guess import SEED, draw
from PIL import Image
from sklearn.pipeline import make_pipeline
from sklearn.utils.extmath import randomized_svd

import srcl
from srcl.features.disc._tracer import N_CUP_FEATURES, RATIO_WEIGHT
from srcl.grading._pipelines import Projection
from srcl.io.models._file import StoredModel, write_model

OUTPUT = Path(__file__).parents[2] / "srcl" / "_starters" / "disc.srcl"
# The tracer's share in the estimate of the ratio; the linear one has the rest. On ORIGA's set A
# any share from 0.4 to 0.7 does about as well, and a large one lets fine-tuning count for more.
TRACED_SHARE = 0.6
N_DRAWN = 1000
N_AXES = 12
AXES_WEIGHT, SHAPE_WEIGHT = 0.03, 0.1
THUMBNAIL_SIDE = 64


def learn_projection(vectors, estimate):
    """Keep an estimate of the ratio, then the cup's place and width, then the disc's look."""
    mean, guess = vectors.mean(axis=0), -N_CUP_FEATURES - 1
    matrix = np.zeros((len(mean), N_CUP_FEATURES + N_AXES), np.float32)
    matrix[-1, 0] = TRACED_SHARE / RATIO_WEIGHT
    matrix[:guess, 0] = (1 - TRACED_SHARE) * estimate.direction
    matrix[-N_CUP_FEATURES:-1, 1:N_CUP_FEATURES] = SHAPE_WEIGHT * np.eye(N_CUP_FEATURES - 1)
    axes = randomized_svd((vectors - mean)[:, :guess], N_AXES, random_state=SEED)[2]
    matrix[:guess, N_CUP_FEATURES:] = AXES_WEIGHT * axes.T
    # The first column is then the ratio itself, whose constant rides on the traced one's mean.
    linear_mean = mean[:guess] @ estimate.direction + estimate.offset
    mean[-1] = -(1 - TRACED_SHARE) * linear_mean / matrix[-1, 0]
    return Projection(mean, matrix)


def thumbnail(image):
    file = io.BytesIO()
    small = Image.fromarray(image).resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.LANCZOS)
    small.save(file, "JPEG", quality=80, optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def build(eyes, estimate):
    """Keep the half of the discs that look most like their ratio. The rest would add noise."""
    images, masks, _, ratios = zip(*eyes, strict=True)
    grader = srcl.ImageGrader("disc").fit_features(images[:1])
    measured, ratios = grader.measure(images, masks=masks), np.array(ratios)
    vectors = np.array([item.vector for item in measured])
    projection = learn_projection(vectors, estimate)
    misfits = np.abs(projection.fit_transform(vectors)[:, 0] - ratios)
    misfits[[bool(item.ungradable) for item in measured]] = np.inf
    kept = np.flatnonzero(misfits <= np.median(misfits))
    regressor = srcl.SRCLRegressor(range_penalty=0, positive=True)
    grader.set_params(regressor=make_pipeline(projection, regressor))
    grader.fit([measured[row] for row in kept], ratios[kept])
    grader.calibration_ = replace(grader.calibration_, is_measured=False)
    grader.framings_, grader.looks_ = [], None
    return StoredModel(
        grader,
        reference_names=[f"generated disc {index + 1}" for index in range(len(kept))],
        thumbnails=[thumbnail(images[row]) for row in kept],
    )


def main():
    stored = build([draw(index) for index in range(N_DRAWN)], fit_estimate(read_discs(__doc__)))
    with OUTPUT.open("w+b") as file:
        write_model(stored, file)
    print(f"Wrote {OUTPUT}, {OUTPUT.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
