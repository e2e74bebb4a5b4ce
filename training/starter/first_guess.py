"""Fit the first guess at the ratio, which is part of the disc's features, to generated discs.

    python training/starter/first_guess.py

It writes srcl/features/disc/first_guess.npz. Saved models depend on that file.
"""

from pathlib import Path

import numpy as np
from scipy import linalg, ndimage

from srcl.datasets._varied import draw_varied_disc
from srcl.features._pictures import mask_box
from srcl.features.disc._vectors import disc_patch, profiles

OUTPUT = Path(__file__).parents[2] / "srcl" / "features" / "disc" / "first_guess.npz"
SEED = 2
# The disc is then about as many pixels high as the features look at.
SIZE, SPAN = 112, 0.72
# Standard deviation of each side of a found disc's bounds, in disc radii. It is about what the
# search and ORIGA's graders differ by on set A.
OUTLINE_ERROR = 0.065
# A share of the features' total variance. Fine detail fits generated discs better and real ones
# worse, so this is far more than cross-validation on generated discs would choose.
RIDGE = 0.06
# The discs before these are left for the starter's references.
DISCS = range(1000, 4000)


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


def main():
    rng, vectors, ratios = np.random.RandomState(SEED), [], []
    for image, disc, _, ratio in map(draw, DISCS):
        box = top, left, bottom, right = mask_box(misplace(disc, rng), disc.shape)
        vectors.append(profiles(disc_patch(image, box, "left")[0], (bottom - top) / (right - left)))
        ratios.append(ratio)
    vectors, ratios = vectors - np.mean(vectors, axis=0), np.array(ratios)
    covariance = vectors.T @ vectors / len(vectors)
    covariance[np.diag_indices_from(covariance)] += RIDGE * np.trace(covariance)
    direction = linalg.solve(covariance, vectors.T @ ratios / len(vectors), assume_a="pos")
    # Undo the ridge's shrinking, so that the guess is in the ratio's units.
    scores = vectors @ direction
    direction *= (scores @ ratios) / (scores @ scores)
    np.savez_compressed(OUTPUT, direction=direction.astype(np.float32))


if __name__ == "__main__":
    main()
