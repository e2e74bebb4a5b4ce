"""``kpca-nlm despeckle``."""

from typing import Any

import click

from kpca_nlm._methods import METHODS
from srcl._common.commands import batch_options

from . import _options

_EXAMPLES = """\b
Examples:
  kpca-nlm despeckle scan.png -o clean.png --save-removed removed.png
  kpca-nlm despeckle loop.dcm -o loop.mp4 --strength 0.7 --frame-radius 1
  kpca-nlm despeckle scan.png -o paper.png --method kpca --patch-size 7
  kpca-nlm despeckle slices/ -o volume.nii.gz --stack volume
  kpca-nlm despeckle beams.mat -o picture.png --variable iq --dynamic-range 60
  kpca-nlm despeckle archive/ -o clean/ --resume --json
"""


def _as_suffix(_context: click.Context, _parameter: click.Parameter, name: str | None) -> Any:
    if name is None:
        return None
    from kpca_nlm.io._formats import SUFFIXES

    if (suffix := f".{name.lower().removeprefix('.')}") not in SUFFIXES:
        raise click.BadParameter(f"It must be one of {', '.join(each[1:] for each in SUFFIXES)}.")
    return suffix


@click.command(epilog=_EXAMPLES)
@click.argument(
    "inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(readable=False),
    help="A file, whose extension gives the format, or a folder for several inputs.",
)
@click.option(
    "-s",
    "--strength",
    type=_options.STRENGTH,
    default=1.0,
    show_default=True,
    help="Lower keeps more texture, and higher smooths more, with any method.",
)
@click.option(
    "--method",
    type=_options.METHOD,
    default="auto",
    metavar="NAME",
    help=f"The filter: {_options.METHOD_NAMES}. auto needs no tuning; the others are the "
    "published filters, and kpca is kernel PCA non-local means.  [default: auto]",
)
@click.option(
    "--mask",
    type=click.Path(exists=True, dir_okay=False),
    help="Filter where this image is not black, in place of the tissue found.",
)
@click.option("--whole-frame", is_flag=True, help="Filter every pixel.")
@click.option(
    "--save-mask",
    type=click.Path(readable=False),
    help="A file, or a folder, for the mask of the pixels that were filtered.",
)
@click.option(
    "--save-removed",
    type=click.Path(readable=False),
    help="A file, or a folder, for the input minus the result. In a picture, mid-grey is zero.",
)
@_options.stack_option
@_options.variable_option
@_options.axes_option
@_options.rf_option
@_options.mask_variable_option
@click.option(
    "--dynamic-range",
    type=_options.FiniteRange(0, min_open=True),
    metavar="DB",
    help="Treat the input as a linear envelope, and write 8 bits that span this many decibels.",
)
@click.option(
    "--format",
    "suffix",
    callback=_as_suffix,
    metavar="EXT",
    help="The format of the files in an output folder, such as png, tif, dcm, nii.gz, mha or mp4."
    "  [default: each input's]",
)
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist, but never an input.")
@click.option(
    "--resume",
    is_flag=True,
    help="Skip what is done. An output from another input or setting is kept and reported; "
    "with --overwrite as well, only those are made anew.",
)
@batch_options
@_options.setting_options
def despeckle(
    inputs: tuple[str, ...],
    output: str,
    mask: str | None,
    mask_variable: str | None,
    whole_frame: bool,
    save_mask: str | None,
    save_removed: str | None,
    suffix: str | None,
    **options: Any,
) -> None:
    """Remove speckle from pictures, loops and volumes.

    Each INPUT is a folder or a file: PNG, JPEG, BMP, GIF, TIFF, DICOM, NIfTI, MetaImage, NRRD,
    video, NPY, NPZ, MAT or HDF5. Only tissue is filtered: text, callipers, traces and Doppler
    colour stay as they are. Bit depth, geometry and timing are kept, and so are the patient tags of
    DICOM.

    A file that fails is reported, the rest go on, and the exit status is then 1.
    """
    if mask and whole_frame:
        raise click.UsageError("Give --mask or --whole-frame, not both.")
    if mask_variable and not mask:
        raise click.UsageError("--mask-variable needs --mask.")
    settings = _options.take_settings(options, options["method"])
    try:
        METHODS[options["method"]].check(options["strength"], settings)
    except ValueError as error:
        raise click.UsageError(str(error)) from error

    from srcl._common.run import CommandRun

    from ._batch import run_plan
    from ._plan import plan_jobs

    run = CommandRun.take(options)
    region = _read_mask(mask, mask_variable, options["axes"]) if mask else whole_frame or None
    places = {"mask": save_mask, "removed": save_removed}
    plan = plan_jobs(
        inputs,
        output,
        suffix=suffix,
        maps={kind: place for kind, place in places.items() if place is not None},
        mask=mask,
        as_volumes=options["stack"] == "volume",
    )
    run_plan(plan, options | settings | {"mask": region}, run)


def _read_mask(path: str, variable: str | None, axes: str | None) -> Any:
    from kpca_nlm.io import read_mask
    from srcl._common.errors import describe_error

    try:
        return read_mask(path, variable=variable, axes=axes)
    except (ValueError, OSError) as error:
        raise click.BadParameter(describe_error(error), param_hint="--mask") from error
