"""The discs that the tracer and the starter learn from: generated, or real and unlabelled.

Of GRAPE's patients, those whose number leaves 0 when divided by 4 are kept for testing, and those
that leave 1 for the starter's repeatability. Every tenth disc of ACRIMA is kept for testing.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srcl.datasets import make_discs
from srcl.datasets._varied import draw_varied_disc
from srcl.features._pictures import as_image, mask_box
from srcl.features.disc._field import find_field
from srcl.features.disc._frame import DiscFrame, mask_radii, outline_radii
from srcl.features.disc._locator import find_disc
from srcl.features.disc._vectors import disc_patch
from srcl.grading.cups._drawn import cup_outline

SIZE, SPAN = 112, 0.72
N_GENERATED = 2500
PLAIN_SEED = 1000  # The tests and the examples use small seeds.
LEAST_CONFIDENCE = 0.75


class Disc(NamedTuple):
    patch: np.ndarray
    height_over_width: float
    edge: np.ndarray
    cup: np.ndarray | None


class Discs(NamedTuple):
    generated: list[Disc]
    real: list[Disc]
    eyes: np.ndarray  # A number for the eye that each real disc shows.


def describe(image, frame, cup=None):
    top, left, bottom, right = frame.box
    patch, _ = disc_patch(image, frame.box, frame.eye)
    return Disc(patch, (bottom - top) / (right - left), frame.edge, cup)


def generated_disc(rng):
    ratio = 0.08 + 0.89 * rng.beta(2.0, 1.7)
    return outlined(*draw_varied_disc(SIZE, ratio, rng, span=SPAN, shift=0.005))


def plain_discs(count):
    """Their cups have flat floors and steep walls, as very large real ones have."""
    discs = make_discs(count, size=SIZE, random_state=PLAIN_SEED)
    return list(map(outlined, discs.images, discs.masks, discs.cups))


def outlined(image, disc, cup):
    box = mask_box(disc, disc.shape)
    frame = DiscFrame(box, disc_patch(image, box, None)[1], disc.shape)
    frame = replace(frame, radii=mask_radii(frame, disc))
    return describe(image, frame, cup_outline(cup, frame))


def real_disc(path):
    """Return None unless the search is sure of a disc that lies wholly in the picture."""
    image = as_image(path)
    found = find_disc(image, find_field(image))
    if found is None or found.confidence < LEAST_CONFIDENCE:
        return None
    if found.outline.min() < 0 or (found.outline > image.shape[:2]).any():
        return None
    frame = DiscFrame(found.box, disc_patch(image, found.box, None)[1], image.shape[:2])
    return describe(image, replace(frame, radii=outline_radii(frame, found.outline)))


def read_discs(description):
    """Return the discs, from the folders that the command line names."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--grape", type=Path, required=True, help="the crops, as 1_OD_1.jpg")
    parser.add_argument("--acrima", type=Path, required=True, help="as Im001_ACRIMA.jpg")
    folders = parser.parse_args()
    acrima = sorted(folders.acrima.glob("*.jpg"))
    eyes = {path: path.stem for path in acrima if int(path.stem[2:5]) % 10}
    for path in sorted(folders.grape.glob("*.jpg")):
        patient, side, _visit = path.stem.split("_")
        if int(patient) % 4 > 1:
            eyes[path] = f"{patient} {side}"
    found = [(disc, eye) for path, eye in eyes.items() if (disc := real_disc(path))]
    real, names = zip(*found, strict=True)
    print(f"{len(real)} real discs of {len(set(names))} eyes", flush=True)
    rng = np.random.RandomState(0)
    generated = [generated_disc(rng) for _ in range(N_GENERATED)]
    return Discs(generated, list(real), np.unique(names, return_inverse=True)[1])
