"""Fit the starter's repeatability, and how a photograph's flaws widen it.

    python training/repeatability/fit.py GRAPE/CFP

The folder holds the photographs of GRAPE (Huang et al., 2023; CC0), named as 12_OD_3.jpg for the
patient, eye and visit. Patients whose number divides by 4 are kept for testing, and not read. The
flaws are weighed on all others. The limit comes only from those that leave 1, as the starter has
learnt from the rest. The two constants that this prints belong in srcl/batch/_change.py.

GRAPE has no repeats from one day. Consecutive visits stand in for them, which errs toward a wide
limit, as some of these eyes did change. Its photographs are good, so each is also graded once more
after being shrunk, blurred or darkened at random.
"""

import argparse
import io
from collections import defaultdict
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from scipy import optimize, stats

import srcl
from srcl.batch._change import LEVEL, flaws

# The differences have heavy tails. Student's t keeps a few misplaced discs from ruling the fit.
DEGREES_OF_FREEDOM = 4


def spoil(path, random):
    picture = Image.open(path)
    side = int(random.uniform(400, 1000))
    picture.thumbnail((side, side))
    if random.random() < 0.5:
        picture = picture.filter(ImageFilter.GaussianBlur(random.uniform(0, side / 200)))
    if random.random() < 0.5:
        picture = ImageEnhance.Brightness(picture).enhance(random.uniform(0.2, 1.4))
    pixels = np.asarray(picture) + random.normal(0, 2, (*picture.size[::-1], 3))
    content = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(content, "JPEG", quality=85)
    return np.asarray(Image.open(content))


def graded_pairs(folder):
    """Yield pairs of rows from consecutive visits, if both are unspoilt, and if the eye is new."""
    model, random, eyes = srcl.starter("disc"), np.random.default_rng(0), defaultdict(dict)
    for path in sorted(folder.glob("*_O[DS]_*.jpg")):
        patient, eye, visit = path.stem.split("_")
        if int(patient) % 4 and visit.isdecimal():
            eyes[patient, eye][int(visit)] = path
    for (patient, eye), paths in eyes.items():
        if len(paths) < 2:
            continue
        visits = [
            model.assess([path, spoil(path, random)], eyes=[eye, eye], warn=False)
            for _, path in sorted(paths.items())
        ]
        for (earlier, later), i, j in product(pairwise(visits), (0, 1), (0, 1)):
            if earlier[i]["grade"] is not None and later[j]["grade"] is not None:
                yield earlier[i], later[j], i == j == 0, int(patient) % 4 == 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    pairs = list(graded_pairs(parser.parse_args().folder))
    differences = np.array([later["grade"] - earlier["grade"] for earlier, later, *_ in pairs])
    mean_flaws = np.array(
        [np.add(flaws(earlier), flaws(later)) / 2 for earlier, later, *_ in pairs]
    )
    are_unspoilt, are_new = np.array([pair[2:] for pair in pairs]).T

    def widening(weights):
        return np.sqrt(1 + mean_flaws @ weights)

    def misfit(values):
        scales = np.exp(values[0]) * widening(values[1:])
        return -stats.t.logpdf(differences, DEGREES_OF_FREEDOM, scale=scales).mean()

    fitted = optimize.minimize(misfit, [-4, 1, 1], bounds=[(None, None), *[(0, None)] * 2])
    weights = fitted.x[1:].round(1)
    scaled = np.abs(differences) / widening(weights)
    limit = round(np.quantile(scaled[are_new], LEVEL), 3)
    print(f"FLAW_WEIGHTS = {tuple(weights.tolist())}\nSTARTER_REPEATABILITY = {limit}")
    for name, chosen in (("unspoilt", are_new & are_unspoilt), ("spoilt", are_new & ~are_unspoilt)):
        print(
            f"# {chosen.sum()} {name} pairs: {np.mean(scaled[chosen] > limit):.1%} pass their "
            f"limit, whose median is {limit * np.median(widening(weights)[chosen]):.3f}."
        )


if __name__ == "__main__":
    main()
