"""Despeckles a file, and writes what was filtered and what was removed beside it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from kpca_nlm._findings import Findings
from kpca_nlm._methods import find_method
from kpca_nlm._pipeline import Recipe, Source, despeckle_frames, masks_for
from srcl import __version__
from srcl._common.batch import progress_bar
from srcl._common.checks import check_number
from srcl._common.output import StrPath, check_outputs

from ._formats import data_files
from ._maps import MapFile, MaskFile, RemovedFile
from ._scan import Scan, Stack, open_scan, read_mask, warn_of
from ._stored import Plane
from ._write import output_files, write_scan


@dataclass(frozen=True)
class FileReport:
    """What `despeckle_file` did.

    Attributes
    ----------
    n_frames, frame_shape, spacing
        As in `Scan`.
    filtered_fraction : float
        The share of the pixels that lay in the tissue, or in the given mask.
    anatomy_removed : float
        `kpca_nlm.metrics.anatomy_removed`; for a loop, its mean over frames from all along it.
    warnings : tuple of str
        All that the file's header or the result gave cause to say.

    Examples
    --------
    >>> import pydicom.examples, tempfile
    >>> from kpca_nlm.io import despeckle_file
    >>> source = pydicom.examples.get_path("ct")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report = despeckle_file(source, f"{folder}/clean.npy", mask=True, warn=False)
    >>> report.n_frames, report.frame_shape, report.filtered_fraction
    (1, (128, 128), 1.0)
    """

    n_frames: int
    frame_shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    filtered_fraction: float
    anatomy_removed: float
    warnings: tuple[str, ...]


def despeckle_file(
    path: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    method: str = "auto",
    strength: float = 1.0,
    scale: str = "auto",
    frame_radius: int = 0,
    mask: ArrayLike | StrPath | None = None,
    stack: Stack = "auto",
    variable: str | None = None,
    axes: str | None = None,
    rf: bool = False,
    dynamic_range: float | None = None,
    save_mask: StrPath | None = None,
    save_removed: StrPath | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: bool = False,
    warn: bool = True,
    **settings: Any,
) -> FileReport:
    """Despeckle the tissue in a file, and leave text, callipers and Doppler colour as they are.

    Bit depth, geometry, timing and tint are kept. A loop is streamed, and all its frames share one
    setting. Each output appears whole or not at all.

    Parameters
    ----------
    path : path-like or sequence of path-like
        Anything that `read_scan` takes: a file, or the folder or the files of a DICOM series.
    output : path-like
        The new file, whose extension chooses the format, or a folder for a DICOM series. It may
        not be an input.
    method : str, default="auto"
        "auto" is `kpca_nlm.despeckle`. "kpca", "obnlm" and "nlm" are the ``denoise_`` functions,
        and "lee", "kuan", "frost", "gamma-map", "srad" and "wavelet" those of `kpca_nlm.classic`.
    strength : float, default=1.0
        As in `kpca_nlm.despeckle`. For the other methods it multiplies ``h``, ``noise`` or
        ``n_iterations``.
    scale, frame_radius
        As in `kpca_nlm.despeckle`, for the method "auto" alone. IQ, RF and a scan with a
        `dynamic_range` are known to be envelopes. Only loops of 2-D frames use `frame_radius`.
    mask : array-like, path-like or True, optional
        The pixels to filter, in place of the tissue found: one plane for all, or one for each.
        True filters every pixel.
    stack, variable, axes, rf
        As in `read_scan`.
    dynamic_range : float, optional
        As in `write_scan`: write an envelope as an 8-bit picture of this many decibels.
    save_mask : path-like, optional
        A file for the pixels that were filtered: 255 for those, and 0 for the rest.
    save_removed : path-like, optional
        A file for the input's brightness minus the result's, in floating point. A picture or video
        shows that of an 8-bit scan, with 128 for no change.
    overwrite : bool, default=False
        Whether existing outputs may be replaced.
    n_jobs : int, optional
        The number of threads. None is one, and -1 all cores.
    progress : bool, default=False
        Whether to show a bar of the frames on a terminal.
    warn : bool, default=True
        False leaves the warnings in the report alone, which suits a call on a worker thread.
    **settings
        Arguments of the method's own function, such as ``patch_size=7`` or ``size=5``.

    Returns
    -------
    FileReport

    Warns
    -----
    UserWarning
        If nothing is changed, what was removed holds anatomy, or the header cannot be trusted.

    Examples
    --------
    >>> import pydicom.examples, tempfile
    >>> from kpca_nlm.io import despeckle_file
    >>> source = pydicom.examples.get_path("rgb_color")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report = despeckle_file(source, f"{folder}/clean.dcm", warn=False)
    ...     pydicom.dcmread(f"{folder}/clean.dcm").ImageType[0], round(report.filtered_fraction, 1)
    ('DERIVED', 0.3)
    """
    settings |= {"scale": scale} if scale != "auto" else {}
    settings |= {"frame_radius": frame_radius} if frame_radius != 0 else {}
    recipe = Recipe(find_method(method), strength, settings)
    if dynamic_range is not None:
        check_number(dynamic_range, "dynamic_range", strict=True)
    mask_files = [mask, *data_files(mask)] if isinstance(mask, str | os.PathLike) else []

    scan = open_scan(path, stack, variable, axes, rf)
    targets = [target for target in (output, save_mask, save_removed) if target is not None]
    files = [file for target in targets for file in output_files(target, like=scan)]
    check_outputs(files, [*scan.files, *mask_files], overwrite=overwrite)
    region = read_mask(mask_files[0], axes=axes) if mask_files else mask
    source = _source(scan, region, dynamic_range)
    findings = Findings(source, recipe)
    guard: dict[str, Any] = {"overwrite": overwrite, "inputs": mask_files}
    with ExitStack() as opened:
        maps: list[MapFile] = [
            opened.enter_context(kind(Path(target), scan, guard))
            for kind, target in ((MaskFile, save_mask), (RemovedFile, save_removed))
            if target is not None
        ]
        bar = opened.enter_context(progress_bar(scan.n_frames, "frame")) if progress else None

        def filtered() -> Iterator[Plane]:
            """`write_scan` pulls frames from here, so they are filtered as they are written."""
            for frame in despeckle_frames(source, recipe, n_jobs=n_jobs):
                findings.add(frame)
                for file in maps:
                    file.add(frame)
                if bar is not None:
                    bar.update()
                yield frame.pixels
            MapFile.write_all(maps)  # Before the result has its name, so a failure leaves neither.

        write_scan(
            output,
            filtered(),
            like=scan,
            description=_describe(recipe, has_mask=mask is not None),
            dynamic_range=dynamic_range,
            **guard,
        )
    warnings = (*scan.warnings, *findings.warnings())
    if warn:
        warn_of(path if isinstance(path, str | os.PathLike) else scan.path, warnings)
    figures = findings.filtered_fraction, findings.anatomy_removed
    return FileReport(scan.n_frames, scan.frame_shape, scan.spacing, *figures, warnings)


def _source(scan: Scan, mask: Any, dynamic_range: float | None) -> Source:
    return Source(
        read=scan.frames,
        n_frames=scan.n_frames,
        frame_shape=scan.frame_shape,
        masks=masks_for(mask, scan.n_frames, scan.frame_shape),
        finder=scan._finder,
        spacing=scan.spacing,
        is_envelope=scan.is_envelope or dynamic_range is not None,
    )


def _describe(recipe: Recipe, *, has_mask: bool) -> str:
    parts = [f"kpca-nlm {__version__}", f"strength {recipe.strength:g}"]
    parts += [f"{name} {value}" for name, value in sorted(recipe.settings.items())]
    area = "a given mask" if has_mask else "the tissue found"
    return f"Despeckled by {recipe.method.title} ({', '.join(parts)}) within {area}"
