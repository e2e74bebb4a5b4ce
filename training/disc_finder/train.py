"""Fit the network that finds the optic disc, on generated eyes alone.

    python training/disc_finder/train.py

It needs PyTorch, and writes srcl/features/disc/disc_finder.npz.
"""

import argparse
import time
from collections import deque
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from views import SIDE, draw_eyes, mirror_at_random, random_view

from srcl.features.disc._learning import Network
from srcl.features.disc._network import UNIT_RADIUS, VOTE_STEP

BATCH = 24
# Making a view costs as much as learning from it, so each is used a few times, mirrored.
NEW_VIEWS, KEPT_VIEWS = 6, 6000
# A disc larger than this gets no vote, so that its cup is not taken for a small disc.
LARGEST_RADIUS = 30
OUTPUT = Path(__file__).parents[2] / "srcl" / "features" / "disc" / "disc_finder.npz"


def losses(network, views):
    channels, discs, centres, radii = (
        torch.from_numpy(np.array(column)) for column in zip(*views, strict=True)
    )
    features, masks = network(channels.permute(0, 3, 1, 2))
    votes = network["vote"](features)
    radii = radii.float()[:, None, None]
    axis = (torch.arange(SIDE // VOTE_STEP) + 0.5) * VOTE_STEP
    offsets = centres.cfloat()[:, None, None] - (axis + 1j * axis[:, None])
    is_sought = (radii > 0) & (radii < LARGEST_RADIUS)
    in_view = (centres.real - SIDE / 2).abs().maximum((centres.imag - SIDE / 2).abs()) < SIDE / 2
    middle = is_sought & in_view[:, None, None] & (offsets.abs() < (0.45 * radii).clamp(min=3))
    elsewhere = ~is_sought | (offsets.abs() > radii)
    # Each disc counts the same, whatever its size.
    share = middle / middle.sum((1, 2), keepdim=True).clamp(min=1) / len(views)
    false_votes = (functional.softplus(votes[:, 0]) * elsewhere).flatten(1)
    place = (votes[:, 1] + 1j * votes[:, 2] - offsets / UNIT_RADIUS).abs()
    size = (votes[:, 3] - (radii.clamp(min=1) / UNIT_RADIUS).log()).abs()
    mask = functional.binary_cross_entropy_with_logits(
        masks, functional.avg_pool2d(discs, 2), reduction="none"
    )
    return {
        "missed": (functional.softplus(-votes[:, 0]) * share).sum(),
        "false": false_votes.topk(4).values.mean() + 2 * false_votes.mean(),
        "place": (place * UNIT_RADIUS / radii.clamp(min=1) * share).sum(),
        "size": 2 * (size * share).sum(),
        "mask": 18 * (mask * (is_sought & (radii > 12) & in_view[:, None, None])).mean(),
    }


def train(network, eyes, steps, rng, rate=6e-3):
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.08)
    recent, views = [], deque((random_view(eyes, rng) for _ in range(400)), KEPT_VIEWS)
    for step in range(1, steps + 1):
        views.extend(random_view(eyes, rng) for _ in range(NEW_VIEWS))
        chosen = [*range(-NEW_VIEWS, 0), *rng.randint(len(views), size=BATCH - NEW_VIEWS)]
        parts = losses(network, [mirror_at_random(views[index], rng) for index in chosen])
        optimiser.zero_grad()
        sum(parts.values()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3)
        optimiser.step()
        schedule.step()
        recent.append([part.item() for part in parts.values()])
        if step % 100 == 0:
            means = zip(parts, np.mean(recent[-100:], axis=0), strict=True)
            report = ", ".join(f"{name} {mean:.3f}" for name, mean in means)
            print(f"step {step}, {time.process_time():.0f} s: {report}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--eyes", type=int, default=2400, help="close crops to generate")
    parser.add_argument("--steps", type=int, default=4800)
    parser.add_argument("--output", type=Path, default=OUTPUT)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    rng, network = np.random.RandomState(0), Network(batch_norm=True, votes=True)
    train(network, draw_eyes(arguments.eyes, rng), arguments.steps, rng)
    np.savez_compressed(arguments.output, **network.arrays())


if __name__ == "__main__":
    main()
