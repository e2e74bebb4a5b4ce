"""Train the network of `despeckle` on generated scenes, and write the weights that ship.

It takes about 90 minutes on one fast core, and needs PyTorch. The run is seeded and counts steps,
not seconds, so the same libraries on the same kind of CPU give the same weights.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from examples import example, tissue_mask
from network import Network, symmetrize
from numpy.random import Generator
from optimizer import Soap
from scenes import SIZE
from torch import Tensor
from torch.nn import functional

WEIGHTS = Path(__file__).parents[2] / "kpca_nlm" / "despeckling" / "weights.npz"
SEED = 0
N_ROUNDS = 125
STEPS_PER_ROUND = 1000
EXAMPLES_PER_ROUND = 550
EXAMPLES_KEPT = 8000
HIGHEST_RATE = 3e-3
WARM_UP_STEPS = 200
WEIGHT_DECAY = 0.02
# Batches as (crops, side). Small crops give variety, and large ones the view that real scans give.
BATCHES = ((16, 64), (8, 96), (8, 96), (5, 128))
# Errors count for little below this share of the speckle's variance, or below 2 grey levels.
SPECKLE_FLOOR, FLOOR = 0.02, 6e-5
# A pixel weighs more if it stands this many levels over those around it. In black the level is 0.
LEAST_PROMINENCE, LEAST_LEVEL = 1.5, 0.02
PROMINENCE_WEIGHT, MARK_WEIGHT = 1.5, 12


def crops(rng: Generator, source: np.ndarray, count: int, side: int) -> Tensor:
    """Cut squares from (example, plane, row, column), flipped and turned at random."""
    chosen = []
    for index in rng.integers(len(source), size=count):
        top, left = rng.integers(SIZE - side + 1, size=2)
        crop = source[index, :, top : top + side, left : left + side][:, :: rng.choice([-1, 1])]
        chosen.append(crop.swapaxes(1, 2) if rng.random() < 0.15 else crop)
    return torch.from_numpy(np.array(chosen)).float()


def importance(brightest: Tensor, level: Tensor, marks: Tensor) -> Tensor:
    """Weigh marks, and small bright things such as foci and valves, above their few pixels."""
    around = functional.avg_pool2d(brightest, 7, 1, 3, count_include_pad=False)
    prominence = (brightest - around) / (level + LEAST_LEVEL)
    by_prominence = PROMINENCE_WEIGHT * (prominence - LEAST_PROMINENCE).clamp(0, 4).square()
    return 1 + by_prominence.maximum(MARK_WEIGHT * (3 * marks).clamp(max=1))


def loss(estimate: Tensor, batch: Tensor, tissue: Tensor | None) -> Tensor:
    """The mean log of each crop's squared error, so that a decibel counts the same in each."""
    noisy, level, target, marks = batch.split(1, dim=1)
    # A spot that the network invents weighs as much as one that it misses.
    brightest = target.maximum(estimate.detach())
    weights = importance(brightest, level, marks) * (1 if tissue is None else tissue)
    weights = weights / weights.sum((1, 2, 3), keepdim=True).clamp(min=1)
    error, speckle = (((p - target).square() * weights).sum((1, 2, 3)) for p in (estimate, noisy))
    return (error + SPECKLE_FLOOR * speckle + FLOOR).log().mean()


class Training:
    """The network, its optimizers, and the running mean of its weights, which is what ships."""

    def __init__(self, n_steps: int) -> None:
        torch.manual_seed(SEED)
        self.network = Network()
        for name, weight in self.network.named_parameters():
            symmetrize(name, weight.data)
        self.averaged = copy.deepcopy(self.network)
        self.optimizers = {name: Soap(weight) for name, weight in self.network.named_parameters()}
        self.n_steps, self.n_done = n_steps, 0

    def step(self, batch: Tensor, tissue: Tensor | None) -> float:
        noisy, level, *_ = batch.split(1, dim=1)
        self.n_done += 1
        rate = HIGHEST_RATE * min(self.n_done / WARM_UP_STEPS, 1 - self.n_done / self.n_steps)
        self.network.zero_grad()
        value = loss(self.network(noisy, level, tissue), batch, tissue)
        value.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for name, optimizer in self.optimizers.items():
            symmetrize(name, optimizer.weight.grad)
            optimizer.step(rate, WEIGHT_DECAY)
            symmetrize(name, optimizer.weight.data)
        for mean, weight in zip(self.averaged.parameters(), self.network.parameters(), strict=True):
            mean.data.lerp_(weight.data, max(10 / (self.n_done + 9), 0.001))
        return value.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="written after each round")
    parser.add_argument("--rounds", type=int, default=N_ROUNDS, help="fewer make a quick trial")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rng = np.random.default_rng(SEED)
    training = Training(arguments.rounds * STEPS_PER_ROUND)
    masks = np.array([[tissue_mask(rng)] for _ in range(1000)])
    pool = np.array([example(rng) for _ in range(2 * EXAMPLES_PER_ROUND)], np.float16)
    for number in range(1, arguments.rounds + 1):
        fresh = np.array([example(rng) for _ in range(EXAMPLES_PER_ROUND)], np.float16)
        pool = np.concatenate([pool, fresh])[-EXAMPLES_KEPT:]
        losses = []
        for _ in range(STEPS_PER_ROUND):
            shape = BATCHES[rng.integers(len(BATCHES))]
            tissue = crops(rng, masks, *shape) if rng.random() < 0.2 else None
            losses.append(training.step(crops(rng, pool, *shape), tissue))
        training.averaged.export(arguments.output)
        print(f"Round {number}: loss {np.mean(losses):.3f}", flush=True)


if __name__ == "__main__":
    main()
