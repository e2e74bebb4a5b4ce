"""``kpca-nlm demo``."""

import itertools
import warnings
from pathlib import Path
from typing import Any

import click

from . import _figures

_FILTERS = ("auto", "kpca", "obnlm", "lee")


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The picture.  [default: kpca-nlm-demo.png, numbered if that exists]",
)
@_figures.overwrite_option
def demo(output: Path | None, overwrite: bool) -> None:
    """Despeckle a generated phantom and a real scan that comes with pydicom.

    It shows the default filter, the published kernel PCA non-local means, OBNLM and Lee's filter.
    """
    for number in itertools.count(1):
        path = output or Path(f"kpca-nlm-demo{f'-{number}' * (number > 1)}.png")
        if output or overwrite or not path.exists():
            break
    _figures.check_output(path, overwrite)

    from matplotlib.figure import Figure

    from kpca_nlm.plot import plot_comparison

    figure = Figure(figsize=(16, 13.5), layout="constrained")
    parts: Any = figure.subfigures(2, 1, height_ratios=(5, 4))
    for part, (title, image, results, rows) in zip(parts, (_phantom(), _real_scan()), strict=True):
        click.echo(f"{title}\n{_figures.table(rows)}\n")
        captions = {name: _figures.caption(row) for name, row in rows.items()}
        plot_comparison(image, results, captions=captions, figure=part)
        part.suptitle(title, fontweight="bold")
    _figures.save(figure, path, overwrite)
    click.echo(f"Wrote {click.format_filename(path)}")


def _phantom() -> tuple[str, Any, dict[str, Any], dict[str, Any]]:
    import numpy as np

    from kpca_nlm import compare_filters, simulate

    phantom = simulate.cyst_phantom()
    noisy, truth = simulate.bmode(phantom.echogenicity, (0.8, 1.5), random_state=0)
    results, rows = compare_filters(noisy, _FILTERS, lesion=phantom.cysts == 2)
    for name, image in {"Original": noisy, **results}.items():
        rows[name]["psnr"] = float(10 * np.log10(255**2 / np.mean((image - truth) ** 2)))
    return "Generated cyst phantom (CNR and gCNR of its -12 dB cyst)", noisy, results, rows


def _real_scan() -> tuple[str, Any, dict[str, Any], dict[str, Any]]:
    from pydicom import examples

    from kpca_nlm import compare_filters
    from kpca_nlm.io import read_scan

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the example was scaled down, and says so
        image, tissue = read_scan(examples.get_path("ybr_color")).tissue()
    results, rows = compare_filters(image, _FILTERS, mask=tissue)
    return "Real scan of a heart (an example file of pydicom)", image, results, rows
