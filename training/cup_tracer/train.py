"""Fit the network that traces the cup, with no expert's label.

    python training/cup_tracer/train.py --grape GRAPE/ROIs --acrima ACRIMA/Images

It needs PyTorch, and writes srcl/features/disc/cup_tracer.npz. Saved models depend on that file.

The network first learns from generated discs, whose cups are known. Then real discs join them.
Each carries the network's own outline, resized to a ratio that a linear model of the profiles
guesses, and is warped so that its cup moves by a known amount. That teaches how a real cup grows
and how a real rim is notched, which the guesses alone do not tell.

GRAPE's patients whose number divides by 4 are held out, and so is every tenth disc of ACRIMA.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from discs import generated_disc, real_disc
from tqdm import tqdm

from srcl.features.disc._cup import resize_cup, vertical_ratio
from srcl.features.disc._learning import Augmenter, Network, as_example, train
from srcl.features.disc._network import UNet
from srcl.features.disc._tracer import trace_cup

OUTPUT = Path(__file__).parents[2] / "srcl" / "features" / "disc" / "cup_tracer.npz"
BATCH = 16
# Each round's steps, its real discs in a batch, and the network's own share in their ratios.
ROUNDS = ((400, 0, 0.0), (900, 10, 0.0), (2700, 12, 0.3))
RATE = 4e-3
# The guess spreads more on real discs than on generated ones, so it is drawn toward its mean.
SLOPE = 0.9


def read_real(grape, acrima):
    """Return the discs, and a number for the eye that each one shows."""
    eyes = {path: path.stem for path in sorted(acrima.glob("*.jpg")) if int(path.stem[2:5]) % 10}
    for path in sorted(grape.glob("*.jpg")):
        patient, side, _visit = path.stem.split("_")
        if int(patient) % 4:
            eyes[path] = f"{patient} {side}"
    found = [(disc, eye) for path, eye in eyes.items() if (disc := real_disc(path))]
    discs, names = zip(*found, strict=True)
    return discs, np.unique(names, return_inverse=True)[1]


def guess_ratios(real, generated):
    ratios = [vertical_ratio(disc.cup, disc.edge) for disc in generated]
    line = np.polyfit([disc.guess for disc in generated], ratios, 1)
    guesses = np.polyval(line, [disc.guess for disc in real])
    return guesses.mean() + SLOPE * (guesses - guesses.mean())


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


def fit(generated, real, eyes, rng):
    """Yield the network after each round."""
    network, augment = Network(batch_norm=True), Augmenter(seed=0)
    known = np.array([as_example(disc.patch, disc.edge, disc.cup) for disc in generated])
    guesses = guess_ratios(real, generated)
    for steps, n_real, own_share in ROUNDS:
        labelled = label(network, real, eyes, guesses, own_share) if n_real else known

        def draw_batch(labelled=labelled, n_real=n_real):
            parts = rng.choice(len(labelled), n_real), rng.choice(len(known), BATCH - n_real)
            examples = np.concatenate([labelled[parts[0]], known[parts[1]]])
            return augment(examples, n_warped=3 * n_real // 4)

        with tqdm(total=steps, mininterval=30) as bar:
            train(network, draw_batch, steps=steps, rate=RATE, on_step=bar.update)
        yield network


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grape", type=Path, required=True, help="the crops, as 1_OD_1.jpg")
    parser.add_argument("--acrima", type=Path, required=True, help="as Im001_ACRIMA.jpg")
    parser.add_argument("--generated", type=int, default=1500, help="how many discs to draw")
    parser.add_argument("--output", type=Path, default=OUTPUT)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    rng = np.random.RandomState(0)
    real, eyes = read_real(arguments.grape, arguments.acrima)
    generated = [generated_disc(rng) for _ in range(arguments.generated)]
    print(f"{len(real)} real discs of {eyes.max() + 1} eyes", flush=True)
    *_, network = fit(generated, real, eyes, rng)
    np.savez_compressed(arguments.output, **network.arrays())


if __name__ == "__main__":
    main()
