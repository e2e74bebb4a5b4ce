"""Train the network of `despeckle` on generated scenes, and write the weights that ship.

It takes two to three hours on one core, and needs PyTorch. The run is seeded and counts steps, not
seconds, so the same libraries on the same kind of CPU give the same weights.
"""

import argparse
import copy
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scenes
import torch
from network import Network
from numpy.random import Generator
from optimizer import Soap
from torch import Tensor

WEIGHTS = Path(__file__).parents[2] / "kpca_nlm" / "despeckling" / "weights.npz"
SEED = 0
VALIDATION_SEED = 1
SCENES_PER_ROUND = 1400
SCENES_KEPT = 4 * SCENES_PER_ROUND
STEPS_PER_ROUND = 2500
WARM_UP_STEPS = 200
WEIGHT_DECAY = 0.02
# Batches as (crops, side). Small crops give variety, and large ones the view that real scans give.
BATCHES = ((16, 64), (8, 96), (8, 96), (5, 128))


class Stage(NamedTuple):
    """Rounds of fresh scenes and of steps, under a learning rate that falls evenly.

    Errors count for little below ``floor`` plus ``speckle_floor`` of the speckle's variance.
    """

    n_rounds: int
    rates: tuple[float, float]
    shares: dict[scenes.Kind, float]
    has_ramp: bool
    floor: float
    speckle_floor: float


FIRST = Stage(
    n_rounds=4,
    rates=(3e-3, 7e-3 / 3),
    shares=scenes.SHARES,
    has_ramp=False,
    floor=5e-5,
    speckle_floor=0.006,
)
LATER = Stage(
    n_rounds=2,
    rates=(2e-3, 2e-3 * 13 / 15),
    shares=scenes.LATER_SHARES,
    has_ramp=True,
    floor=8e-5,
    speckle_floor=0.02,
)
CAREFUL = LATER._replace(n_rounds=13, rates=(LATER.rates[1], 0), shares=scenes.CAREFUL_SHARES)
LAST = LATER._replace(n_rounds=10, rates=(9e-4, 0), shares=scenes.LAST_SHARES)
ROUNDS = [
    (stage, rates)
    for stage in (FIRST, LATER, CAREFUL, LAST)
    for rates in itertools.pairwise(np.linspace(*stage.rates, stage.n_rounds + 1).tolist())
]
ROUNDS_BEFORE_LAST = len(ROUNDS) - LAST.n_rounds


def batch(
    rng: Generator, pool: np.ndarray, masks: np.ndarray
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return noisy crops, their truths and sometimes masks, flipped and turned at random."""
    count, side = BATCHES[rng.integers(len(BATCHES))]

    def crops(source: np.ndarray) -> Tensor:
        chosen = []
        for index in rng.integers(len(source), size=count):
            top, left = rng.integers(scenes.SIZE - side + 1, size=2)
            down, across = rng.choice([-1, 1], 2)
            crop = source[index, :, top : top + side, left : left + side][:, ::down, ::across]
            chosen.append(crop.swapaxes(1, 2) if rng.random() < 0.2 else crop)
        return torch.from_numpy(np.array(chosen)).float()

    pairs = crops(pool)
    return pairs[:, :1], pairs[:, 1:], crops(masks) if rng.random() < 0.2 else None


def loss(
    estimate: Tensor, noisy: Tensor, truth: Tensor, tissue: Tensor | None, stage: Stage
) -> Tensor:
    """The mean log of each crop's squared error, so that a decibel counts the same in each."""
    weights = torch.ones_like(truth) if tissue is None else tissue
    weights = weights / weights.sum((1, 2, 3), keepdim=True).clamp(min=1)
    error, speckle = (((p - truth).square() * weights).sum((1, 2, 3)) for p in (estimate, noisy))
    return (error + stage.speckle_floor * speckle + stage.floor).log().mean()


def validation_scenes() -> dict[str, Tensor]:
    rng = np.random.default_rng(VALIDATION_SEED)
    return {
        kind.__name__: torch.from_numpy(scenes.generate(rng, {kind: 1}, 32)).float()
        for kind in scenes.LAST_SHARES
    }


@torch.no_grad()
def report(network: Network, validation: dict[str, Tensor]) -> str:
    """The mean PSNR in dB on each kind of scene."""
    scores = {}
    for name, pairs in validation.items():
        errors = (network(pairs[:, :1]) - pairs[:, 1:]).square().mean((1, 2, 3))
        scores[name] = float(-10 * (errors + 1e-6).log10().mean())
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())


class Training:
    """The network, the running mean of its weights, which is what ships, and their optimizers."""

    def __init__(self, earlier_weights: Path | None = None) -> None:
        """Start at the first stage or, given the weights of the earlier ones, at the last."""
        torch.manual_seed(SEED)
        self.network = Network()
        if earlier_weights:
            self.network.load(earlier_weights)
        self.averaged = copy.deepcopy(self.network)
        self.optimizers = [Soap(weight) for weight in self.network.parameters()]
        self.pool = np.empty((0, 2, scenes.SIZE, scenes.SIZE), np.float16)
        self.n_rounds = ROUNDS_BEFORE_LAST if earlier_weights else 0
        self.n_steps = 0

    def run(self, stage: Stage, rates: tuple[float, float]) -> None:
        self.network.has_ramp = self.averaged.has_ramp = stage.has_ramp
        rng = np.random.default_rng([SEED, self.n_rounds + 2])
        fresh = scenes.generate(rng, stage.shares, SCENES_PER_ROUND)
        self.pool = np.concatenate([self.pool, fresh])[-SCENES_KEPT:]
        masks = np.array([[scenes.tissue_mask(rng)] for _ in range(300)])
        for rate in np.linspace(*rates, STEPS_PER_ROUND).tolist():
            self.step(*batch(rng, self.pool, masks), stage, rate)
        self.n_rounds += 1

    def step(
        self, noisy: Tensor, truth: Tensor, tissue: Tensor | None, stage: Stage, rate: float
    ) -> None:
        self.n_steps += 1
        self.network.zero_grad()
        loss(self.network(noisy, tissue), noisy, truth, tissue, stage).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for optimizer in self.optimizers:
            optimizer.step(rate * min(self.n_steps / WARM_UP_STEPS, 1), WEIGHT_DECAY)
        for mean, weight in zip(self.averaged.parameters(), self.network.parameters(), strict=True):
            mean.data.lerp_(weight.data, max(10 / (self.n_steps + 9), 0.001))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="written after each round")
    parser.add_argument(
        "--checkpoint", type=Path, help="a file of your own, to stop and go on from"
    )
    parser.add_argument(
        "--last-stage-from", type=Path, help="weights to take in place of the earlier stages"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    if arguments.checkpoint and arguments.checkpoint.exists():
        training = torch.load(arguments.checkpoint, weights_only=False)
    else:
        training = Training(arguments.last_stage_from)
    validation = validation_scenes()
    for stage, rates in ROUNDS[training.n_rounds :]:
        training.run(stage, rates)
        training.averaged.export(arguments.output)
        print(f"Round {training.n_rounds}: {report(training.averaged, validation)}", flush=True)
        if training.n_rounds == ROUNDS_BEFORE_LAST:
            # Only the written weights carry over, so that the last stage can be rerun alone.
            training = Training(arguments.output)
        if arguments.checkpoint:
            torch.save(training, arguments.checkpoint)


if __name__ == "__main__":
    main()
