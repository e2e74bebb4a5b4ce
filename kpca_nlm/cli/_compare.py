"""``kpca-nlm compare``."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from kpca_nlm._methods import METHODS

from . import _figures, _options

# Kuan's filter looks just like Lee's.
_DEFAULT_FILTERS = [name for name in METHODS if name != "kuan"]
_EXAMPLES = """\b
Examples:
  kpca-nlm compare scan.png -o figure.png
  kpca-nlm compare scan.png -o figure.png --mask lesion.png -f auto -f obnlm
  kpca-nlm compare scan.png -o figure.png -s 0.5 -s 1 -s 2
"""


@click.command(epilog=_EXAMPLES)
@click.argument("source", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The figure: PNG, JPEG, TIFF, SVG or PDF.",
)
@click.option(
    "--mask",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A picture that marks one lesion (not black). Adds its CNR and gCNR.",
)
@click.option(
    "-f",
    "--filter",
    "names",
    type=_options.METHOD,
    multiple=True,
    metavar="NAME",
    help=f"A filter to show; repeat for more: {_options.METHOD_NAMES}.  [default: all but kuan]",
)
@click.option(
    "-s",
    "--strength",
    "strengths",
    type=_options.STRENGTH,
    multiple=True,
    help="A strength to show; repeat to sweep. With no --filter, this shows auto alone.",
)
@click.option(
    "--frame",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="The frame of a loop, from 0. Of a volume, the middle plane is used.",
)
@_options.stack_option
@_options.variable_option
@_options.axes_option
@_options.rf_option
@_options.mask_variable_option
@_figures.overwrite_option
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def compare(
    source: Path,
    output: Path,
    mask: Path | None,
    names: Sequence[str],
    strengths: Sequence[float],
    frame: int,
    stack: Any,
    variable: str | None,
    axes: str | None,
    rf: bool,
    mask_variable: str | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Show filters, or strengths, side by side on one scan, each with what it removed.

    Every filter runs untuned, on one thread and on the tissue alone. ENL is the smoothness of the
    calmest tissue, "edge" the width to which the filter blurs a faint, sharp edge added to the
    scan, "removed" the RMS change in grey levels, and "anatomy" the share of the contrast of long
    edges that went with it (0 is best). Any blur raises ENL and CNR, so look at the pictures too.
    """
    from kpca_nlm import compare_filters
    from kpca_nlm.io import read_mask, read_scan
    from kpca_nlm.plot import plot_comparison
    from srcl._common.run import CommandRun, warn

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        scan = read_scan(source, stack=stack, variable=variable, axes=axes, rf=rf)
    for warning in scan.warnings:
        warn(f"{source}: {warning}")
    _figures.check_output(output, overwrite, [*scan.files, mask])
    if frame >= scan.n_frames:
        raise ValueError(f"--frame is {frame}, but the last frame is {scan.n_frames - 1}.")
    image, tissue = scan.tissue(frame)
    lesion = None if mask is None else read_mask(mask, variable=mask_variable, axes=axes)
    if lesion is not None and lesion.shape not in (image.shape, image.shape[-2:]):
        raise ValueError(f"The mask has shape {lesion.shape}, but the scan has {image.shape}.")
    image, tissue, lesion = map(_middle_plane, (image, tissue, lesion))
    if not tissue.any():
        raise ValueError(f"Found no tissue in {source}.")

    names = names or (["auto"] if strengths else _DEFAULT_FILTERS)
    results, rows = compare_filters(
        image, names, strengths=strengths or None, mask=tissue, lesion=lesion
    )
    captions = {name: _figures.caption(row) for name, row in rows.items()}
    aspect = 1 / scan._stored.geometry.aspect
    figure = plot_comparison(image, results, captions=captions, outline=lesion, aspect=aspect)
    _figures.save(figure, output, overwrite)
    run = CommandRun(as_json=as_json)
    run.emit({"output": str(output), "filters": {name.lower(): row for name, row in rows.items()}})
    run.tell(f"{_figures.table(rows)}\n\nWrote {click.format_filename(output)}")


def _middle_plane(array: Any) -> Any:
    return array[len(array) // 2] if array is not None and array.ndim == 3 else array
