"""The table of formats. A new format is one module here and one line in `FORMATS`.

A module has ``read(path)`` and ``write(output, planes, scan)``. `read` returns a `StoredScan`, or a
`StoredArray` if the format allows its axes in any order. A format that names its arrays reads with
``read(path, variable)``. One whose header may be detached from its pixels has ``data_files(path)``.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from srcl._common.decoder.picture import GIF_SIGNATURE, TIFF_SIGNATURES, signature
from srcl._common.decoder.stored import UnreadableError
from srcl._common.dicom import is_dicom


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    has_variables: bool = False
    holds_volumes: bool = True
    detached_suffix: str | None = None  # That of a header whose pixels are in another file.

    @property
    def module(self) -> Any:
        """Import the format's module, so that a run pays only for the libraries that it uses."""
        return import_module(f".{self.name}", __name__)


FORMATS = (
    Format("picture", (".png", ".jpg", ".jpeg", ".jfif", ".bmp"), holds_volumes=False),
    Format("gif", (".gif",), holds_volumes=False),
    Format("tiff", (".tif", ".tiff")),
    Format("dicom", (".dcm", ".dicom")),
    Format("nifti", (".nii", ".nii.gz")),
    Format("metaimage", (".mha", ".mhd"), detached_suffix=".mhd"),
    Format("nrrd", (".nrrd", ".nhdr"), detached_suffix=".nhdr"),
    Format("video", (".mp4", ".mov", ".mkv", ".avi", ".webm"), holds_volumes=False),
    Format("npy", (".npy",)),
    Format("npz", (".npz",), has_variables=True),
    Format("matlab", (".mat",), has_variables=True),
    Format("hdf5", (".h5", ".hdf5"), has_variables=True),
)
_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
_DETACHED_SUFFIXES = {each.detached_suffix for each in FORMATS}
SUFFIXES = tuple(_BY_SUFFIX)
DICOM = _BY_SUFFIX[".dcm"]
DICOM_SERIES = Format("dicom_series", ())  # A folder, which has no suffix.


def scan_suffix(path: str | os.PathLike[str]) -> str:
    """Return the ending of a name that stands for a format, in lower case, or "" if it has none."""
    name = Path(path).name.lower()
    return next((suffix for suffix in SUFFIXES if name.endswith(suffix)), "")


def is_scan(path: str | os.PathLike[str]) -> bool:
    """Tell whether a file is meant for `read_scan`: it has one of `SUFFIXES`, or is DICOM.

    A file that cannot be opened counts, so that reading it reports why.
    """
    try:
        return bool(scan_suffix(path)) or is_dicom(Path(path))
    except OSError:
        return True


def data_files(path: str | os.PathLike[str]) -> tuple[Path, ...]:
    """Return the files in which a detached header, such as ``.mhd``, keeps its pixels.

    Any other file has none. Nor has a header that cannot be used, for which `read_scan` gives the
    cause.
    """
    format = _BY_SUFFIX.get(scan_suffix(path))
    if format is None or format.detached_suffix is None:
        return ()
    try:
        return tuple(format.module.data_files(Path(path)))
    except (OSError, ValueError):
        return ()


def files_of(output: Path) -> list[Path]:
    """Return an output and, if it is a detached header, its data file."""
    is_detached = scan_suffix(output) in _DETACHED_SUFFIXES
    return [output, output.with_suffix(".raw")] if is_detached else [output]


def input_format(path: Path) -> Format:
    """Know DICOM and the kinds of picture by their content, and the rest by their names."""
    start, suffix = signature(path), scan_suffix(path)
    if not start:
        raise UnreadableError("The file is empty.")
    if is_dicom(path):
        return DICOM
    if not suffix:
        raise UnreadableError(
            f"The file is not DICOM, and its name ends in none of {', '.join(SUFFIXES)}."
        )
    if _BY_SUFFIX[suffix].name in ("picture", "gif", "tiff"):
        suffix = (
            ".tif" if start in TIFF_SIGNATURES else ".gif" if start == GIF_SIGNATURE else ".png"
        )
    return _BY_SUFFIX[suffix]


def output_format(path: Path, input_path: Path, input_format: Format) -> Format:
    suffix = scan_suffix(path)
    # DICOM files are often named by a number or a UID.
    is_numbered = not suffix and not path.suffix[1:2].isalpha()
    if input_format == DICOM and (path.name == input_path.name or is_numbered):
        return DICOM
    if suffix:
        return _BY_SUFFIX[suffix]
    raise ValueError(f"The name of the output must end in one of {', '.join(SUFFIXES)}.")
