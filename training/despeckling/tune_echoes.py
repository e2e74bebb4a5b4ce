"""Choose the settings of the test for point echoes, on generated speckle under random beams.

For each setting, prints the spots over 3 dB in 512x512 pixels of plain speckle, coarse and white,
and the share of their height that points of 13 to 17 dB keep. Of the settings with which points of
one pixel keep 87%, the one with the fewest spots is written by hand into
kpca_nlm/despeckling/_echoes.py.
"""

import argparse
import itertools
import math
from typing import NamedTuple

import numpy as np
from anatomy import log_uniform
from numpy.random import Generator
from scipy import ndimage

from kpca_nlm import Despeckler, simulate
from kpca_nlm.despeckling import _echoes
from kpca_nlm.despeckling._network import run_network

VALIDATION_SEED = 3
TISSUE = np.ones((512, 512), bool)
POINTS = np.s_[24::53, 24::53]
DECIBELS_PER_LEVEL = 60 / 255
LIMITS = {0.0: (3.8, 3.9, 4.0), 0.15: (4.0, 4.1, 4.2), 0.3: (4.4, 4.6, 4.8)}


class Scan(NamedTuple):
    """A picture and the network's estimate, in decibels over the tissue."""

    noisy: np.ndarray
    first: np.ndarray
    grain: tuple[float, ...]

    def restored(self) -> np.ndarray:
        result = self.first.copy()
        _echoes.restore(self.noisy[None], TISSUE[None], result[None], self.grain)
        return result


def scan(rng: Generator, side: int) -> Scan:
    """Uniform tissue, with squares of this side whose echoes are 15 dB over it on average."""
    axial = log_uniform(rng, 0.7, 1.6)
    beam = axial, min(axial * log_uniform(rng, 1, 2.5), 2.6)
    scene = np.full(TISSUE.shape, 0.03)
    for down, across in np.ndindex(side, side):
        seen = math.prod(math.erf(side / (2 * sigma)) for sigma in beam)
        scene[24 + down - side // 2 :: 53, 24 + across - side // 2 :: 53] *= (10**1.5 / seen) ** 0.5
    return through_network(*simulate.bmode(scene, beam, random_state=rng))


def white_scan(rng: Generator) -> Scan:
    return through_network(*simulate.bmode(np.full(TISSUE.shape, 0.03), 0, random_state=rng))


def through_network(noisy: np.ndarray, truth: np.ndarray) -> Scan:
    noisy = ((noisy - truth[0, 0]) * DECIBELS_PER_LEVEL).astype("f4")
    fitted = Despeckler(scale="bmode").fit(noisy)
    first = run_network(
        noisy, fitted.level_map(noisy).astype("f4"), fitted.speckle_.grain, TISSUE, 1
    )
    return Scan(noisy, first, fitted.speckle_.grain)


def count_spots(scans: list[Scan]) -> float:
    return float(np.mean([ndimage.label(scan.restored() > 3)[1] for scan in scans]))


def height_kept(scans: list[Scan]) -> float:
    before = np.array([scan.noisy[POINTS] for scan in scans])
    after = np.array([scan.restored()[POINTS] for scan in scans])
    return float((after / before)[np.abs(before - 15) < 2].mean())


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng = np.random.default_rng(VALIDATION_SEED)
    plain, narrow, wide = (
        [scan(rng, side) for _ in range(n)] for side, n in ((0, 40), (1, 24), (3, 8))
    )
    white = [white_scan(rng) for _ in range(8)]
    settings = (itertools.product([exponent], limits) for exponent, limits in LIMITS.items())
    for exponent, limit in itertools.chain([(0.0, math.inf)], *settings):
        _echoes.SHARPNESS_EXPONENT, _echoes.LIMIT = exponent, limit
        print(
            f"exponent {exponent}, limit {limit}: {count_spots(plain):.2f} spots, and "
            f"{count_spots(white):.1f} in white speckle; points of 1 pixel keep "
            f"{height_kept(narrow):.0%}, and of 3x3 pixels {height_kept(wide):.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
