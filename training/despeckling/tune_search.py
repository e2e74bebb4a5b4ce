"""Choose the settings of the non-local means that follows the network, on generated scenes.

Prints the mean gain in dB over the network alone for each setting of a grid. The best ones are
written by hand into kpca_nlm/despeckling/_averaging.py; for a volume, the gentlest within 0.1 dB.
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
import scanner
from anatomy import anatomy, log_uniform
from numpy.random import Generator
from scipy import ndimage

from kpca_nlm import despeckle, simulate
from kpca_nlm.despeckling import _averaging

VALIDATION_SEED = 2
SIDE = 96
Pair = tuple[np.ndarray, np.ndarray]


def drifting(rng: Generator, count: int, speed: float) -> np.ndarray:
    """Echogenicity that moves by ``speed`` pixels a slice, as the walls of a slanted organ do."""
    scene, angle = anatomy(rng, 2 * SIDE), rng.uniform(0, 6.3)
    step = speed * np.array([np.cos(angle), np.sin(angle)])
    moved = [ndimage.shift(scene, k * step, order=1, mode="mirror") for k in range(count)]
    return 0.05 * 10 ** (np.array(moved)[:, SIDE // 2 : -SIDE // 2, SIDE // 2 : -SIDE // 2] / 20)


def volumes(rng: Generator) -> Iterator[Pair]:
    for _ in range(12):
        beam = log_uniform(rng, 0.4, 1.5), *scanner.beam(rng, 0.5, 1.3)
        yield simulate.bmode(drifting(rng, 16, rng.uniform(0, 1.2)), beam, random_state=rng)


def loops(rng: Generator) -> Iterator[Pair]:
    for _ in range(16):
        beam = log_uniform(rng, 0.1, 0.8), *scanner.beam(rng, 0.3, 1.3)
        yield simulate.bmode(drifting(rng, 5, log_uniform(rng, 0.2, 3)), beam, random_state=rng)


# The recipe's name, its scenes, and the values of h, within and across to try.
GRIDS = {
    "VOLUME": (volumes, (0.45, 0.7, 1.0, 1.4), (0.7, 1.2), (1.5, 2.5, 4.0)),
    "LOOP": (loops, (0.3, 0.45, 0.6, 0.8), (0.7, 1.2), (2.0, 4.0)),
}


def gains(
    name: str, recipes: list[_averaging.SearchSettings], noisy: np.ndarray, truth: np.ndarray
) -> list[float]:
    def error(**options: int) -> float:
        return float(np.mean((despeckle(noisy, scale="bmode", **options) - truth) ** 2))

    errors = []
    for recipe in recipes:
        setattr(_averaging, name, recipe)
        errors.append(error(frame_axis=0, frame_radius=2) if name == "LOOP" else error())
    return list(10 * np.log10(error(frame_axis=0) / np.array(errors)))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, (draw, *values) in GRIDS.items():
        count = getattr(_averaging, name).n_shifts
        recipes = [
            _averaging.SearchSettings(*setting, count) for setting in itertools.product(*values)
        ]
        pairs = draw(np.random.default_rng(VALIDATION_SEED))
        means = np.mean([gains(name, recipes, *pair) for pair in pairs], axis=0)
        for index in np.argsort(-means)[:6]:
            print(f"{name} = {recipes[index]}: {means[index]:+.2f} dB", flush=True)


if __name__ == "__main__":
    main()
