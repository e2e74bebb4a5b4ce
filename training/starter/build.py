"""Build the starter model from generated discs alone.

    python training/starter/build.py

It writes srcl/_starters/disc.srcl, and srcl/features/disc/first_guess.npz, which is part of the
features. Saved models depend on it, so a change to it calls for a new version of DiscFeatures.
"""

import argparse
import base64
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import linalg, ndimage
from sklearn.pipeline import make_pipeline
from sklearn.utils.extmath import randomized_svd

import srcl
from srcl.datasets._varied import draw_varied_disc
from srcl.features._pictures import mask_box
from srcl.features.disc._frame import DiscFrame
from srcl.features.disc._vectors import disc_patch, profiles
from srcl.grading._pipelines import Projection
from srcl.io.models._file import StoredModel, write_model

OUTPUT = Path(__file__).parents[2] / "srcl" / "_starters" / "disc.srcl"
FIRST_GUESS = OUTPUT.parents[1] / "features" / "disc" / "first_guess.npz"
SEED = 2
# The disc is then about as many pixels high as the features look at.
SIZE, SPAN = 112, 0.72
# Standard deviation of each side of a found disc's bounds, in disc radii. It is about what the
# search and ORIGA's graders differ by on set A.
OUTLINE_ERROR = 0.065
# A share of the features' total variance. Fine detail fits generated discs better and real ones
# worse, so this is far more than cross-validation on generated discs would choose.
RIDGE = 0.06
N_AXES = 12
AXES_WEIGHT, CUP_WEIGHT = 0.03, 0.5
# The guess spreads more on real discs than on generated ones, so the references' ratios follow it
# with this slope, about their own mean. ORIGA's narrow range alone would ask for 0.6.
SLOPE = 0.9
THUMBNAIL_SIDE = 64


def draw(index):
    """Return a left eye's picture, disc, cup and ratio. Middling cups are the commonest."""
    rng = np.random.RandomState([SEED, index])
    ratio = 0.08 + 0.89 * rng.beta(2.2, 2.2)
    return *draw_varied_disc(SIZE, ratio, rng, span=SPAN, shift=0.005), ratio


def misplace(disc, rng):
    """Move and stretch a disc's mask by as much as the search or a grader errs."""
    scale = np.exp(OUTLINE_ERROR * 0.7 * (rng.normal(size=2) + rng.normal()))
    shift = OUTLINE_ERROR * 0.7 * rng.normal(size=2) * SPAN * SIZE / 2
    return ndimage.affine_transform(disc, scale, (1 - scale) * (SIZE - 1) / 2 + shift, order=0)


def describe(eyes, rng):
    """Yield each disc's profiles, which lack the first guess, and what they should tell."""
    for image, disc, cup, ratio in eyes:
        mask = misplace(disc, rng)
        box = top, left, bottom, right = mask_box(mask, mask.shape)
        vector = profiles(disc_patch(image, box, "left")[0], (bottom - top) / (right - left))
        cup_box = np.reshape(mask_box(cup, cup.shape), (2, 2))
        corners = DiscFrame(box, "left", mask.shape).to_frame(cup_box)
        height, width = np.ptp(corners, axis=0) / 2
        yield vector, [ratio, *corners.mean(axis=0), width - height]


def measure(grader, eyes, rng):
    for image, disc, cup, ratio in eyes:
        mask = misplace(disc, rng)
        [found] = grader.measure([image], masks=[mask], cups=[cup & mask], eyes=["left"])
        if found.error is None:
            yield replace(found, warnings=(), cup_ratio=ratio), image


def learn_projection(vectors, targets):
    """Keep what tells the ratio, then the cup's place and width, then the disc's general look."""
    mean = vectors.mean(axis=0)
    vectors -= mean
    covariance = vectors.T @ vectors / len(vectors)
    variance = np.trace(covariance)
    covariance[np.diag_indices(len(mean))] += RIDGE * variance
    directions = linalg.solve(covariance, vectors.T @ targets / len(vectors), assume_a="pos")
    # Undo the ridge's shrinking, so that each direction is in its target's units.
    scores = vectors @ directions
    directions *= (scores * targets).sum(axis=0) / (scores**2).sum(axis=0)
    directions[:, 1:] *= CUP_WEIGHT
    axes = randomized_svd(vectors, N_AXES, random_state=SEED)[2].T
    return mean, np.hstack([directions, AXES_WEIGHT * axes]).astype(np.float32)


def typical_half(measured, projection):
    """Return the discs that look most like their ratio. The others would only add noise."""
    ratios = np.array([item.cup_ratio for item in measured])
    guesses = projection.fit_transform([item.vector for item in measured])[:, 0]
    misfits = np.abs(ratios - ratios.mean() - SLOPE * guesses)
    return np.flatnonzero(misfits <= np.median(misfits))


def thumbnail(image):
    file = io.BytesIO()
    small = Image.fromarray(image).resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.LANCZOS)
    small.save(file, "JPEG", quality=80, optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def build(eyes, n_candidates):
    """The projection is learned from other discs than the references, lest it flatter them."""
    rng = np.random.RandomState(SEED)
    columns = zip(*describe(eyes[n_candidates:], rng), strict=True)
    mean, matrix = learn_projection(*map(np.array, columns))
    np.savez_compressed(FIRST_GUESS, direction=matrix[:, 0])
    # The features end with the first guess, which the projection has already.
    projection = Projection(np.pad(mean, (0, 1)), np.pad(matrix, ((0, 1), (0, 0))))
    grader = srcl.ImageGrader("disc").fit_features([eyes[0][0]], masks=[eyes[0][1]])
    measured, images = zip(*measure(grader, eyes[:n_candidates], rng), strict=True)
    kept = typical_half(measured, projection)
    regressor = srcl.SRCLRegressor(range_penalty=0, positive=True)
    grader.set_params(regressor=make_pipeline(projection, regressor))
    grader.fit([measured[row] for row in kept], None)
    grader.calibration_, grader.framings_ = replace(grader.calibration_, is_measured=False), []
    return StoredModel(
        grader,
        reference_names=[f"generated disc {index + 1}" for index in range(len(kept))],
        thumbnails=[thumbnail(images[row]) for row in kept],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--discs", type=int, default=4000, help="how many to generate")
    parser.add_argument("--candidates", type=int, default=1000, help="half of these are kept")
    arguments = parser.parse_args()
    stored = build([draw(index) for index in range(arguments.discs)], arguments.candidates)
    with OUTPUT.open("w+b") as file:
        write_model(stored, file)
    print(f"Wrote {OUTPUT}, {OUTPUT.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
