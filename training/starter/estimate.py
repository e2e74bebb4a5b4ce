"""A linear estimate of the ratio from a disc's profiles, fitted with no expert's label.

One ridge regression has three kinds of row. Generated discs give their ratios. A real disc that is
warped by a known amount gives the change in its ratio. Two visits of one eye give no change, which
teaches it to pass over focus, lighting and the search's errors.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from srcl.features.disc._cup import vertical_ratio
from srcl.features.disc._frame import MARGIN
from srcl.features.disc._vectors import profiles

# Chosen on ORIGA's set A: the weights of the warps and the visits, against 1 for generated discs,
# and the ridge as a share of the features' total variance.
WARP_WEIGHT, VISIT_WEIGHT, RIDGE = 3, 15, 0.06
N_WARPS = 2
# How far a warp moves the log odds of cup to rim: all round, toward a pole, and toward a side.
WARP_DEVIATIONS = (0.4, 0.2, 0.1)
OUTLINE_ERROR = 0.025  # in disc radii
# The estimate spreads more on real discs than on generated ones, so it is drawn toward their mean.
SLOPE = 0.9


class Estimate(NamedTuple):
    """The ratio is ``profiles @ direction + offset``. ``ratios`` are those of the real discs."""

    direction: np.ndarray
    offset: float
    ratios: np.ndarray


def warped_profiles(disc, rng, log_odds=(0, 0, 0)):
    """Stretch the inside of the disc, and move all of it a little under its outline."""
    side = len(disc.patch)
    places = (np.indices((side, side)) + 0.5) * 2 * MARGIN / side - MARGIN
    radii = np.hypot(*places)
    odds = np.exp(log_odds[0] + np.tensordot(log_odds[1:], places / radii, 1))
    places /= odds + (1 - odds) * np.minimum(radii, 1)
    stretch, shift = rng.normal(0, OUTLINE_ERROR, (2, 2, 1, 1))
    places = places * (1 + stretch + rng.normal(0, OUTLINE_ERROR)) + shift
    pixels = (places + MARGIN) * side / (2 * MARGIN) - 0.5
    planes = [ndimage.map_coordinates(p, pixels, order=1, mode="nearest") for p in disc.patch.T.mT]
    return profiles(np.dstack(planes), disc.height_over_width)


def fit_estimate(discs):
    rng = np.random.default_rng(0)
    known = np.array([warped_profiles(disc, rng) for disc in discs.generated])
    ratios = np.array([vertical_ratio(disc.cup, disc.edge) for disc in discs.generated])
    real = np.array([profiles(disc.patch, disc.height_over_width) for disc in discs.real])

    def solve(rows, targets):
        gram = rows.T @ rows
        gram[np.diag_indices_from(gram)] += RIDGE * known.var(axis=0).sum()
        direction = linalg.solve(gram, rows.T @ targets, assume_a="pos")
        # Undo the ridge's shrinking, so that the estimate is in the ratio's units.
        slope, offset = np.polyfit(known @ direction, ratios, 1)
        offset += (1 - SLOPE) * slope * np.mean(real @ direction)
        direction *= SLOPE * slope
        return Estimate(direction, offset, real @ direction + offset)

    generated = _weighted(known, ratios, 1)
    start = np.tile(solve(*generated).ratios.clip(0.1, 0.92), N_WARPS)
    warps = rng.normal(0, WARP_DEVIATIONS, (len(start), 3))
    moved = [warped_profiles(d, rng, w) for d, w in zip(discs.real * N_WARPS, warps, strict=True)]
    changes = start / (start + (1 - start) * np.exp(-warps[:, 0])) - start
    warped = _weighted(moved - np.tile(real, (N_WARPS, 1)), changes, WARP_WEIGHT)
    # An eye's visits follow each other. A step between two has twice the variance of one.
    steps = np.diff(real, axis=0)[np.diff(discs.eyes) == 0]
    visits = _weighted(steps, np.zeros(len(steps)), VISIT_WEIGHT / 2)
    return solve(*map(np.concatenate, zip(generated, warped, visits, strict=True)))


def _weighted(rows, targets, weight):
    scale = (weight / len(rows)) ** 0.5
    return [np.float32(scale * (each - each.mean(axis=0))) for each in (rows, targets)]
