"""Draw overview.jpg, the README's picture of both jobs."""

import base64
import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from skimage.data import retina

import kpca_nlm
import srcl
from kpca_nlm import simulate

OUTPUT = Path(__file__).with_name("overview.jpg")
CLOSEUP_REACH = 0.8  # From the disc's centre, in disc heights.


def show(ax, image, caption, **options):
    ax.imshow(image, **options)
    ax.set(xticks=[], yticks=[], xlabel=caption, frame_on=False)


def draw_despeckling(figure):
    figure.suptitle("kpca_nlm removes speckle", fontweight="bold")
    scan = simulate.bmode(simulate.cyst_phantom().echogenicity, (1, 1.5), random_state=0).noisy
    panels = {"A generated scan": scan, "Despeckled, with nothing to set": kpca_nlm.despeckle(scan)}
    for ax, (caption, image) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        show(ax, image, caption, cmap="gray", vmin=0, vmax=255)


def draw_grading(figure):
    figure.suptitle("srcl grades from examples", fontweight="bold")
    starter, photograph = srcl.io.read_model("starter:disc"), retina()
    [row] = starter.estimator.assess([photograph], details=True, warn=False)
    disc, references = figure.subplots(1, 2)
    show(disc, photograph, f"A photograph: cup-to-disc ratio {row['grade']:.2f}")
    for part, colour in (("disc", "white"), ("cup", "blue")):
        rows, columns = np.transpose(row[f"{part}_contour"]) - 0.5
        disc.fill(columns, rows, fill=False, color=colour, linewidth=1.3)
    reach = CLOSEUP_REACH * row["disc_height"]
    disc.set_xlim(row["disc_x"] - reach, row["disc_x"] + reach)
    disc.set_ylim(row["disc_y"] + reach, row["disc_y"] - reach)

    show(references, np.ones((1, 1, 3)), "Generated references behind it")
    for place, reference in enumerate(row["references"][:4]):
        ax = references.inset_axes((0.51 * (place % 2), 0.51 * (1 - place // 2), 0.49, 0.49))
        thumbnail = base64.b64decode(starter.thumbnails[reference["index"]])
        show(ax, Image.open(io.BytesIO(thumbnail)), "", interpolation="bicubic")
        label = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 2}
        grade = f"{reference['grade']:.2f}"
        ax.text(0.05, 0.06, grade, color="white", bbox=label, transform=ax.transAxes)


def main():
    figure = Figure(figsize=(10.4, 3.0), layout="constrained")
    grading, despeckling = figure.subfigures(1, 2, wspace=0.05)
    draw_grading(grading)
    draw_despeckling(despeckling)
    figure.savefig(OUTPUT, dpi=140, pil_kwargs={"quality": 85, "subsampling": 0, "optimize": True})


if __name__ == "__main__":
    main()
