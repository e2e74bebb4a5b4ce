"""What `despeckle` keeps where the truth is known, for despeckling_quality.py."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from despeckling_steadiness import Picture, read_loop
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from scipy.io import loadmat

from kpca_nlm import despeckle, simulate

Figure = tuple[str, float]

DUKE_SUBJECTS = range(1, 10)
ECHONET_SIDE = 112
BRIGHT_ANATOMY = 150
BLUR = 1.5
BEAM = (1.2, 2.0)
# The five closest wires of the Duke phantom.
WIRE_ROWS, WIRE_COLUMNS = (497, 505, 512, 519, 529), slice(112, 124)


def psnr(truth: Picture, estimate: Picture) -> float:
    return float(10 * np.log10(255**2 / np.mean((truth - estimate) ** 2, dtype=float)))


def scene_figures(data: Path) -> Iterator[Figure]:
    """PSNR over the pixels whose truth is not black."""
    for kind in ("anatomy", "sector", "small"):
        scenes = [np.load(path) for path in sorted((data / "wide-scenes").glob(f"{kind}*.npz"))]
        if not scenes:
            raise SystemExit(f"{data / 'wide-scenes'} holds no {kind}*.npz.")
        pairs = [(scene["truth"], despeckle(scene["noisy"])) for scene in scenes]
        scores = [psnr(truth[truth > 0], result[truth > 0]) for truth, result in pairs]
        yield f"Wide scenes, {kind}, dB", float(np.mean(scores))


def duke_figures(folder: Path) -> Iterator[Figure]:
    alone, together = [], []
    for subject in DUKE_SUBJECTS:
        names = "1", "2", "test", "3", "4", "average"
        *frames, truth = (np.array(Image.open(folder / f"{subject}/{n}.tif"), float) for n in names)
        alone.append(psnr(truth, despeckle(frames[2])))
        together.append(psnr(truth, despeckle(frames, frame_axis=0, frame_radius=2)[2]))
    yield "Duke OCT, one frame, dB", float(np.mean(alone))
    yield "Duke OCT, five frames, dB", float(np.mean(together))


def echonet_figures(folder: Path) -> Iterator[Figure]:
    """The left half of each video is the scan, and the right half its segmentation."""
    changes = []
    for path in sorted(folder.glob("0X*.mp4")):
        loop = read_loop(path, slice(None))[:, :ECHONET_SIDE, :ECHONET_SIDE]
        before, after = (
            ndimage.gaussian_filter(frames, (0, BLUR, BLUR))
            for frames in (loop, despeckle(loop, frame_axis=0))
        )
        changes.append(np.abs(after - before).mean((1, 2), where=before > BRIGHT_ANATOMY).max())
    if not changes:
        raise SystemExit(f"{folder} holds no 0X*.mp4.")
    yield "EchoNet, change of bright anatomy in the worst frame", max(changes)


def phantom_figures(path: Path) -> Iterator[Figure]:
    envelope = np.abs(loadmat(path)["iq"])
    scan = 20 * np.log10((envelope / envelope.max()).clip(1e-3))

    def dips(picture: Picture) -> float:
        line = picture[:, WIRE_COLUMNS].max(1)
        pairs = itertools.pairwise(WIRE_ROWS)
        return sum((line[a] + line[b]) / 2 - line[a:b].min() for a, b in pairs)

    yield "Dips kept between the Duke phantom's wires, %", 100 * dips(despeckle(scan)) / dips(scan)


def false_spots(seed: int) -> int:
    noisy, truth = simulate.envelope(np.full((512, 512), 0.1), BEAM, random_state=seed)
    return int(ndimage.label(despeckle(noisy) > truth * 10 ** (3 / 20))[1])


def point_heights(seed: int) -> Picture:
    """The share of its height in dB that each point keeps, of those 13 to 17 dB over the tissue.

    Each is one strong scatterer, so its echo fades at random as the tissue's does.
    """
    scene, points = np.full((512, 512), 0.03), np.s_[32::64, 32::64]
    scene[points] *= math.sqrt((10**1.5 - 1) * math.pi * math.prod(BEAM))
    noisy, truth = simulate.bmode(scene, BEAM, random_state=seed)
    before, after = ((p[points] - truth[0, 0]) * 60 / 255 for p in (noisy, despeckle(noisy)))
    return (after / before)[np.abs(before - 15) < 2]


def wire_dips(seed: int, axis: int) -> float:
    """The share that is kept of the dips in rows of five wires, 7 pixels apart and 27 dB high."""
    beam, scene = (1.2, 1.5), np.full((256, 256), 0.01)
    rows, columns = np.meshgrid(np.arange(32, 256, 48), 100 + 7 * np.arange(5), indexing="ij")
    wires, gaps = ((y, x)[:: 1 if axis else -1] for y, x in ((rows, columns), (rows, columns + 3)))
    scene[wires] *= math.sqrt(10**2.7 * math.pi * math.prod(beam))
    noisy = simulate.bmode(scene, beam, random_state=seed).noisy
    before, after = (
        np.sum((p[wires][:, :-1] + p[wires][:, 1:]) / 2 - p[gaps][:, :-1])
        for p in (noisy, despeckle(noisy))
    )
    return float(after / before)


def mark_contrasts(scan: Picture) -> Iterator[float]:
    """The share of its contrast that each of some white marks keeps, with no mask to spare it."""
    layers = [Image.new("L", scan.shape[::-1]) for _ in range(4)]
    plus, cross, dots, text = map(ImageDraw.Draw, layers)
    y, x = scan.shape[0] // 2, scan.shape[1] // 2
    plus.line([(x - 65, y), (x - 55, y), (x - 60, y), (x - 60, y - 5), (x - 60, y + 5)], 255)
    cross.line(
        [(x + 56, y - 4), (x + 64, y + 4), (x + 60, y), (x + 64, y - 4), (x + 56, y + 4)], 255
    )
    dots.point([(x + step, y) for step in range(-48, 49, 6)], 255)
    text.text((x - 40, y + 30), "D 24.3 mm", 255, ImageFont.load_default(13))
    covers = np.array(layers) / 255
    marked = np.rint(scan + covers.max(0) * (255 - scan))
    result = despeckle(marked)
    for cover in covers:
        ink, around = cover > 0.5, ndimage.binary_dilation(cover > 0, iterations=3) & (cover == 0)
        before, after = (p[ink].mean() - p[around].mean() for p in (marked, result))
        yield float(after / before)


def generated_figures() -> Iterator[Figure]:
    yield "Spots over 3 dB in plain speckle, worst of 5", max(map(false_spots, range(5)))
    heights = np.concatenate([point_heights(seed) for seed in range(5)])
    yield "Height kept by point echoes of 15 dB, %", 100 * heights.mean()
    yield "Dips kept between wires, worse axis, %", 100 * min(wire_dips(0, 0), wire_dips(1, 1))
    scene = simulate.cyst_phantom((64, 96, 96)).echogenicity
    noisy, truth = simulate.bmode(scene, (0.9, 0.9, 1.5), random_state=0)
    gain = psnr(truth, despeckle(noisy)) - psnr(truth, despeckle(noisy, frame_axis=0))
    yield "A volume over its slices one by one, dB", gain
