"""Fit the network that traces the cup, with no expert's label.

    python training/starter/tracer.py --grape GRAPE/ROIs --acrima ACRIMA/Images

It needs PyTorch, and writes srcl/features/disc/cup_tracer.npz. Saved models depend on that file.

The network first learns from generated discs, whose cups are known. Then real discs join them.
Each carries the network's own outline, resized to the ratio that estimate.py gives it,
and is warped so that its cup moves by a known amount. That teaches how a real cup grows
and how a real rim is notched, which the guesses alone do not tell.
"""

from pathlib import Path

import numpy as np
import torch
from discs import plain_discs, read_discs
from estimate import fit_estimate
from tqdm import tqdm

from srcl.features.disc._cup import resize_cup, vertical_ratio
from srcl.features.disc._learning import Augmenter, Network, as_example, train
from srcl.features.disc._network import UNet
from srcl.features.disc._tracer import small_patch, trace_cup

OUTPUT = Path(__file__).parents[2] / "srcl" / "features" / "disc" / "cup_tracer.npz"
BATCH, N_PLAIN = 16, 500
# Each round's steps, its real discs in a batch, and the network's own share in their ratios.
ROUNDS = ((400, 0, 0.0), (900, 10, 0.0), (5500, 12, 0.3))
RATE = 4e-3


def label(network, real, eyes, guesses, own_share):
    """An eye changes little between visits, so all of them get its mean ratio."""
    tracer = UNet(network.arrays())
    cups = [trace_cup(tracer, disc.patch, disc.edge) for disc in real]
    own = np.array([vertical_ratio(cup, disc.edge) for cup, disc in zip(cups, real, strict=True)])
    ratios = np.bincount(eyes, own_share * own + (1 - own_share) * guesses) / np.bincount(eyes)
    return np.array(
        [
            as_example(disc.patch, disc.edge, resize_cup(cup, disc.edge, min(ratio, 0.95)))
            for disc, cup, ratio in zip(real, cups, ratios[eyes], strict=True)
        ]
    )


def fit(discs, guesses):
    rng, eyes = np.random.RandomState(0), discs.eyes
    generated, real = (
        [disc._replace(patch=small_patch(disc.patch)) for disc in part]
        for part in (discs.generated + plain_discs(N_PLAIN), discs.real)
    )
    network, augment = Network(batch_norm=True), Augmenter(seed=0)
    known = np.array([as_example(disc.patch, disc.edge, disc.cup) for disc in generated])
    for steps, n_real, own_share in ROUNDS:
        labelled = label(network, real, eyes, guesses, own_share) if n_real else known

        def draw_batch(labelled=labelled, n_real=n_real):
            parts = rng.choice(len(labelled), n_real), rng.choice(len(known), BATCH - n_real)
            examples = np.concatenate([labelled[parts[0]], known[parts[1]]])
            return augment(examples, n_warped=3 * n_real // 4)

        with tqdm(total=steps, mininterval=30) as bar:
            train(network, draw_batch, steps=steps, rate=RATE, on_step=bar.update)
    return network


def main():
    discs = read_discs(__doc__)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    np.savez_compressed(OUTPUT, **fit(discs, fit_estimate(discs).ratios).arrays())


if __name__ == "__main__":
    main()
