"""Train the network of `despeckle` on generated scenes, and write the weights that ship.

It takes about 90 minutes on two cores, and needs PyTorch. The run is seeded and counts steps,
not seconds, so the same libraries on the same kind of CPU give the same weights.
"""

import argparse
import copy
import functools
from collections import deque
from collections.abc import Sequence
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np
import torch
from examples import Example, example, tissue_mask
from network import Network, symmetrize
from numpy.random import Generator
from optimizer import Soap
from scenes import SIZE
from torch import Tensor, multiprocessing
from torch.nn import functional

WEIGHTS = Path(__file__).parents[2] / "kpca_nlm" / "despeckling" / "weights.npz"
SEED = 0
N_ROUNDS = 75
STEPS_PER_ROUND = 1000
STEPS_PER_MASK = 5
# Examples and batches are counted for each worker.
N_WORKERS = 2
EXAMPLES_PER_ROUND = 275
EXAMPLES_KEPT = 4000
HIGHEST_RATE = 3e-3
WARM_UP_STEPS = 200
WEIGHT_DECAY = 0.02
LONGEST_GRADIENT = 1.4
# Batches as (crops, side). Small crops give variety, and large ones the view that real scans give.
BATCHES = ((8, 64), (4, 96), (4, 96), (2, 128))
# Errors count for little below this share of the speckle's variance, or below 2 grey levels.
SPECKLE_FLOOR, FLOOR = 0.02, 6e-5
# A pixel weighs more if it stands this many levels over those around it. In black the level is 0.
LEAST_PROMINENCE, LEAST_LEVEL = 1.5, 0.02
PROMINENCE_WEIGHT, MARK_WEIGHT = 1.5, 14
# A mark's contrast in levels, times the root of its area. Weight on a fainter dot would teach the
# network to keep bright grains.
LEAST_EVIDENCE = 3


def crop(rng: Generator, planes: np.ndarray, side: int) -> np.ndarray:
    """Cut a square from (plane, row, column), upside down at random."""
    top, left = rng.integers(SIZE - side + 1, size=2)
    return planes[:, top : top + side, left : left + side][:, :: rng.choice([-1, 1])]


def draw_batch(rng: Generator, pool: Sequence[Example], count: int, side: int) -> list[Tensor]:
    """Return crops of some examples, a few with their axes swapped, and their grains."""
    chosen = []
    for index in rng.integers(len(pool), size=count):
        planes, grain = crop(rng, pool[index].planes, side), pool[index].grain
        chosen.append(
            (planes.swapaxes(1, 2), grain[::-1]) if rng.random() < 0.15 else (planes, grain)
        )
    return [torch.from_numpy(np.array(part)).float() for part in zip(*chosen, strict=True)]


def draw_masks(rng: Generator, count: int, side: int) -> Tensor:
    return torch.tensor(np.array([crop(rng, tissue_mask(rng)[None], side) for _ in range(count)]))


def box_sums(pictures: Tensor) -> Tensor:
    """Sum over 7x7 pixels, which takes PyTorch's pooling several times as long."""
    padded = functional.pad(pictures, (3, 3, 3, 3))
    for axis, length in ((2, pictures.shape[2]), (3, pictures.shape[3])):
        padded = functools.reduce(torch.add, (padded.narrow(axis, k, length) for k in range(7)))
    return padded


def importance(brightest: Tensor, level: Tensor, marks: Tensor) -> Tensor:
    """Weigh marks, and small bright things such as foci and valves, above their few pixels."""
    around = box_sums(brightest) / box_sums(torch.ones_like(brightest[:1]))
    prominence = (brightest - around) / (level + LEAST_LEVEL)
    by_prominence = PROMINENCE_WEIGHT * (prominence - LEAST_PROMINENCE).clamp(0, 4).square()
    contrast = marks / (level + LEAST_LEVEL)
    evidence = box_sums(contrast.square()).sqrt()
    is_seen = (evidence - LEAST_EVIDENCE).clamp(0, 1)
    return 1 + by_prominence.maximum(MARK_WEIGHT * is_seen * contrast.clamp(max=1))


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
    """What the workers share: the network, the running mean of it that ships, and gradients."""

    def __init__(self, n_rounds: int, output: Path) -> None:
        torch.manual_seed(SEED)
        self.network = Network().share_memory()
        for name, weight in self.network.named_parameters():
            symmetrize(name, weight.data)
        self.averaged = copy.deepcopy(self.network).share_memory()
        self.gradients = {
            name: [torch.zeros_like(weight).share_memory_() for _ in range(N_WORKERS)]
            for name, weight in self.network.named_parameters()
        }
        self.barrier: Barrier = multiprocessing.get_context("spawn").Barrier(N_WORKERS)
        self.n_rounds, self.output = n_rounds, output

    def work(self, worker: int) -> None:
        """Draw examples of its own, and optimize its share of the layers."""
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        rng = np.random.default_rng([SEED, worker])
        layers = sorted(self.network.named_parameters(), key=lambda layer: layer[1].numel())
        optimizers = {name: Soap(weight) for name, weight in layers[worker::N_WORKERS]}
        pool = deque((example(rng) for _ in range(2 * EXAMPLES_PER_ROUND)), EXAMPLES_KEPT)
        for number in range(self.n_rounds):
            pool.extend(example(rng) for _ in range(EXAMPLES_PER_ROUND))
            losses = []
            for step in range(number * STEPS_PER_ROUND, (number + 1) * STEPS_PER_ROUND):
                shape = BATCHES[step % len(BATCHES)]
                tissue = None if step % STEPS_PER_MASK else draw_masks(rng, *shape)
                batch, grain = draw_batch(rng, pool, *shape)
                losses.append(self.share_gradient(worker, batch, grain, tissue))
                self.barrier.wait()
                self.descend(optimizers, step + 1)
                self.barrier.wait()
            if worker == 0:
                self.averaged.export(self.output)
                print(f"Round {number + 1}: loss {np.mean(losses):.3f}", flush=True)

    def share_gradient(
        self, worker: int, batch: Tensor, grain: Tensor, tissue: Tensor | None
    ) -> float:
        noisy, level, *_ = batch.split(1, dim=1)
        value = loss(self.network(noisy, level, grain, tissue), batch, tissue)
        gradients = torch.autograd.grad(value, list(self.network.parameters()))
        length = torch.nn.utils.get_total_norm(gradients).clamp(min=LONGEST_GRADIENT)
        for shared, gradient in zip(self.gradients.values(), gradients, strict=True):
            torch.div(gradient, length, out=shared[worker])
        return value.item()

    def descend(self, optimizers: dict[str, Soap], step: int) -> None:
        left = 1 - step / (self.n_rounds * STEPS_PER_ROUND)
        rate = HIGHEST_RATE * min(step / WARM_UP_STEPS, left)
        for name, optimizer in optimizers.items():
            weight = optimizer.weight
            gradient = functools.reduce(torch.add, self.gradients[name])
            symmetrize(name, gradient)
            optimizer.step(gradient, rate, WEIGHT_DECAY)
            symmetrize(name, weight.data)
            self.averaged.get_parameter(name).data.lerp_(weight.data, max(10 / (step + 9), 0.001))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="written after each round")
    parser.add_argument("--rounds", type=int, default=N_ROUNDS, help="fewer make a quick trial")
    arguments = parser.parse_args()
    multiprocessing.spawn(Training(arguments.rounds, arguments.output).work, nprocs=N_WORKERS)


if __name__ == "__main__":
    main()
