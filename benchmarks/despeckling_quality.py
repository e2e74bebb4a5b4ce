"""Print the tables of docs/despeckling-quality.md.

DATA holds scenes/*.npz, each with the arrays `noisy` and `truth` (0 to 255), and
ultrasound/breast and ultrasound/picmus, in which NAME.png has its lesions in NAME_mask.png.
It also holds wide-scenes/{anatomy,sector,small}*.npz, with the same arrays.
REAL holds a folder of stills for each scanner, loops/ with videos, and rf/ with Ultrasonix files.
"""

import argparse
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import despeckling_steadiness as steadiness
import despeckling_structures as structures
import imageio.v3 as iio
import numpy as np
from despeckling_structures import psnr
from scipy.ndimage import gaussian_filter

from kpca_nlm import (
    classic,
    denoise_kpca_nlm,
    denoise_nl_means,
    denoise_obnlm,
    despeckle,
    metrics,
    simulate,
)
from kpca_nlm._comparison import Bench, Figures, Image, untuned
from kpca_nlm._methods import METHODS

Denoiser = Callable[[Image], Image]
Dial = Callable[[Bench, Image, float], Image]

NOISE_LEVELS = (0.2, 0.4, 0.8)
PUBLISHED = {
    "noisy": (39.32, 25.96, 14.11),
    "Lee": (49.41, 42.71, 32.31),
    "SRAD": (57.17, 44.07, 33.29),
    "NLM": (62.15, 47.92, 38.72),
    "OBNLM": (64.13, 53.12, 42.13),
}
CROP = 224
EDGE_WIDTHS = (2.0, 4.0)
DIAL_STEP, MOST_DIAL_STEPS = 1.25, 12


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (cell if isinstance(cell, str) else f"{cell:.2f}" for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def as_it_comes(name: str) -> Denoiser:
    return lambda image: untuned(name)(image, np.ones(image.shape, dtype=bool))


def grid(denoise: Callable[..., Image], **choices: Iterable[Any]) -> list[Denoiser]:
    settings = itertools.product(*choices.values())
    return [partial(denoise, **dict(zip(choices, values, strict=True))) for values in settings]


def scenes_table(data: Path) -> None:
    paths = sorted((data / "scenes").glob("*.npz"))
    if not paths:
        raise SystemExit(f"{data / 'scenes'} holds no .npz file.")
    scenes = [dict(np.load(path)) for path in paths]
    sizes = {"patch_size": (5, 7, 11), "patch_distance": (3, 5, 7, 10)}
    candidates: dict[str, list[Denoiser]] = {
        "noisy": [np.asarray],
        **{name: [as_it_comes(name)] for name in METHODS},
        "Gaussian blur, tuned": grid(gaussian_filter, sigma=np.geomspace(1, 8, 13)),
        "nlm, tuned": grid(denoise_nl_means, h=np.geomspace(12, 50, 7), **sizes),
        "obnlm, tuned": grid(denoise_obnlm, h=np.geomspace(0.8, 3.2, 7), **sizes),
    }

    def row(name: str) -> list[Any]:
        scores = [max(psnr(s["truth"], f(s["noisy"])) for f in candidates[name]) for s in scenes]
        return [name, *scores, np.mean(scores)]

    header = ["filter", *(path.stem for path in paths), "mean"]
    print_table("PSNR in dB on the generated scenes", header, map(row, candidates))


def phantom_candidates(level: float) -> dict[str, list[Denoiser]]:
    """Settings to try at one noise level. Patches are 5x5 and the window 11x11, as published."""
    sizes = {"patch_size": [5], "patch_distance": [5]}
    factors = np.geomspace(0.5, 4, 10)
    windows = {"size": (3, 5, 7, 9, 11), "noise": level * np.geomspace(0.7, 2, 7)}
    obnlm = {"h": 3 * level * factors, "mean_ratio": (0.9, 0.95), **sizes}
    return {
        "noisy": [np.asarray],
        "lee": grid(classic.lee, **windows),
        "kuan": grid(classic.kuan, **windows),
        "frost": grid(classic.frost, **windows),
        "gamma-map": grid(classic.gamma_map, **windows),
        "srad": grid(classic.srad, n_iterations=(25, 50, 100, 200)),
        "wavelet": grid(classic.homomorphic_wavelet, noise=level * factors),
        "nlm": grid(denoise_nl_means, h=10 * level * factors, **sizes),
        "obnlm, untuned": [denoise_obnlm],
        "obnlm": grid(denoise_obnlm, **obnlm),
        "obnlm, symmetric": grid(denoise_obnlm, distance=["symmetric"], **obnlm),
        "kpca-nlm": grid(denoise_kpca_nlm, h=8 * level * factors, **sizes),
        "despeckle, untuned": [despeckle],
    }


def phantom_table() -> None:
    truth = simulate.coupe_phantom()
    rows: dict[str, list[float]] = {}
    for level in NOISE_LEVELS:
        noisy = simulate.multiplicative(truth, level, random_state=0)
        for name, filters in phantom_candidates(level).items():
            best = max(metrics.coupe_score(truth, denoise(noisy)) for denoise in filters)
            rows.setdefault(name, []).append(best)
    print_table(
        "Coupé's score on his phantom, at each filter's best setting",
        ["filter", *(f"s = {level}" for level in NOISE_LEVELS), "published"],
        ([name, *scores, ", ".join(map(str, published(name)))] for name, scores in rows.items()),
    )


def published(name: str) -> tuple[float, ...]:
    return next((row for key, row in PUBLISHED.items() if key.lower() == name), ())


def kernel_pca(kernel: str, n_components: int | None, basis: str = "shared") -> Dial:
    options: Any = {"kernel": kernel, "n_components": n_components, "basis": basis, "n_jobs": -1}
    return lambda bench, image, dial: denoise_kpca_nlm(
        image, 7, 7, dial * bench.speckle_level, **options
    )


def obnlm(bench: Bench, image: Image, dial: float) -> Image:
    brightness = bench.image.mean() - bench.black + np.ptp(bench.image) * 100 / 255
    return denoise_obnlm(image, 7, 7, float(dial * bench.speckle_level / np.sqrt(brightness)))


# Each filter as a function of one dial, which is near 1 for ordinary smoothing.
DIALS: dict[str, Dial] = {
    "OBNLM": obnlm,
    "each window, RBF, 8 components": kernel_pca("rbf", 8, "window"),
    "each window, RBF, all 225": kernel_pca("rbf", None, "window"),
    "RBF, 8 components": kernel_pca("rbf", 8),
    "RBF, all 64": kernel_pca("rbf", None),
    "linear, 8 components": kernel_pca("linear", 8),
    "linear, all 49": kernel_pca("linear", None),
    "polynomial, 8 components": kernel_pca("polynomial", 8),
    "Gaussian blur": lambda _, image, dial: gaussian_filter(image, dial),
}


def at_edge_widths(bench: Bench, dial: Dial) -> Iterator[Figures | None]:
    """A filter's figures at each edge width, between the two settings that bracket it."""
    seen: dict[int, Any] = {}

    def figures(step: int) -> Any:
        if step not in seen:
            seen[step] = bench.run(lambda image, _: dial(bench, image, DIAL_STEP**step))[1]
        return seen[step]

    step = 0
    for width in EDGE_WIDTHS:
        while step > -MOST_DIAL_STEPS and figures(step)["edge_width"] > width:
            step -= 1
        while step < MOST_DIAL_STEPS and figures(step + 1)["edge_width"] <= width:
            step += 1
        low, high = figures(step), figures(step + 1)
        if low["edge_width"] <= width < high["edge_width"]:
            share = (width - low["edge_width"]) / (high["edge_width"] - low["edge_width"])
            yield {key: low[key] + share * (high[key] - low[key]) for key in low}
        else:
            yield None


def claim_row(name: str, scans: Sequence[Figures | None], rival: Sequence[Figures | None]) -> Any:
    """Means over the scans, each followed by the number of them on which OBNLM is beaten."""
    pairs: Any = [(a, b) for a, b in zip(scans, rival, strict=True) if a and b]
    cells = [name, str(len(pairs))]
    for key, digits in (("enl", 0), ("cnr", 2), ("gcnr", 3), ("residual_structure", 2)):
        ours, theirs = np.array([[a[key], b[key]] for a, b in pairs]).reshape(-1, 2).T
        if not pairs:
            cells.append("-")
            continue
        mean = np.exp(np.log(ours).mean()) if key == "enl" else ours.mean()
        wins = np.sum(ours < theirs if key == "residual_structure" else ours > theirs)
        cells.append(f"{mean:.{digits}f}" + (f" ({wins})" if scans is not rival else ""))
    return cells


def round_the_lesion(image: Image, lesion: Any) -> tuple[Image, Any]:
    """Crop both, as a basis for each window would take an hour on whole scans."""
    corner = np.argwhere(lesion).mean(axis=0).astype(int) - CROP // 2
    corner = corner.clip(0, np.maximum(np.array(lesion.shape) - CROP, 0))
    crop = tuple(map(slice, corner, corner + CROP))
    return image[crop], lesion[crop]


def claim_tables(data: Path) -> None:
    for folder in ("breast", "picmus"):
        masks = sorted((data / "ultrasound" / folder).glob("*_mask.png"))
        if not masks:
            raise SystemExit(f"{data / 'ultrasound' / folder} holds no NAME_mask.png.")
        benches = []
        for mask in masks:
            image = iio.imread(mask.with_name(mask.name.replace("_mask", "")))
            image, lesion = round_the_lesion(image, iio.imread(mask) > 0)
            benches.append(Bench(image, np.ones(image.shape, dtype=bool), lesion))
        unfiltered = [{**t.measure(t.image), "residual_structure": 0.0} for t in benches]
        found = {name: [list(at_edge_widths(t, d)) for t in benches] for name, d in DIALS.items()}
        for index, width in enumerate(EDGE_WIDTHS):
            rows = {name: [scan[index] for scan in scans] for name, scans in found.items()}
            print_table(
                f"{folder}, at an edge width of {width:g} pixels (in brackets, wins over OBNLM)",
                ["filter", "scans", "ENL", "CNR", "gCNR", "anatomy removed"],
                [
                    claim_row("unfiltered", unfiltered, unfiltered),
                    *(claim_row(name, scans, rows["OBNLM"]) for name, scans in rows.items()),
                ],
            )


def structures_table(given: argparse.Namespace) -> None:
    figures = itertools.chain(
        structures.scene_figures(given.data),
        structures.duke_figures(given.duke) if given.duke else (),
        structures.generated_figures(),
        structures.phantom_figures(given.wires) if given.wires else (),
        structures.echonet_figures(given.echonet) if given.echonet else (),
    )
    print_table("Where the truth is known", ["figure", "despeckle"], figures)


def real_tables(real: Path) -> None:
    rows, every_still, marks = [], [], []
    for folder in sorted(set(real.iterdir()) - {real / "loops", real / "rf"}):
        scans = list(map(steadiness.read_still, sorted(folder.iterdir())))
        stills = list(filter(None, (steadiness.still_figures(despeckle, s) for s in scans)))
        foci = np.concatenate([steadiness.focus_heights(despeckle, scan) for scan in scans])
        rows.append([folder.name, str(len(stills)), *np.median(stills, 0), np.median(foci)])
        every_still += stills
        marks += [list(structures.mark_contrasts(scan)) for scan in scans]
    rows.append(["worst tenth", str(len(every_still)), *np.percentile(every_still, 90, 0), ""])
    print_table("Real stills, medians", ["set", "stills", *steadiness.STILL_FIGURES, "foci"], rows)
    print_table(
        "Contrast kept by marks",
        ["over the stills", "plus", "cross", "dots", "text"],
        [["median", *np.median(marks, 0)], ["worst tenth", *np.percentile(marks, 10, 0)]],
    )
    for title, folder, read, measure in (
        ("Flicker", "loops", steadiness.read_loop, steadiness.flicker),
        ("Half-bands, dB over the best blur", "rf", steadiness.read_rf, steadiness.half_band_gain),
    ):
        paths = sorted((real / folder).glob("*"))
        print_table(
            title, ["file", "figure"], ([p.name, measure(despeckle, read(p))] for p in paths)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--real", type=Path, help="real scans, which need no truth")
    parser.add_argument("--duke", type=Path, help="folders 1 to 9 of the Duke SD-OCT set")
    parser.add_argument("--echonet", type=Path, help="EchoNet-Dynamic's sample videos, 0X*.mp4")
    parser.add_argument("--wires", type=Path, help="the Duke phantom's IQ samples, phantom.mat")
    tables = {
        "real": lambda given: given.real and real_tables(given.real),
        "structures": structures_table,
        "scenes": lambda given: scenes_table(given.data),
        "phantom": lambda _: phantom_table(),
        "claim": lambda given: claim_tables(given.data),
    }
    parser.add_argument("--only", choices=tables, help="print one set of tables")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else tables:
        tables[name](arguments)


if __name__ == "__main__":
    main()
