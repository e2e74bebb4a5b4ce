"""The model file: a ZIP archive of JSON and NPY arrays that ends in its own SHA-256."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import srcl
from srcl._common.checks import check_choice
from srcl._common.output import atomic_write
from srcl.features._base import ImageFeatures
from srcl.grading._grader import Grader
from srcl.grading._pipelines import unwrap
from srcl.grading.regressor import SRCLRegressor
from srcl.io.models import _format1, _format2
from srcl.io.models._schema import UnknownPartError, build, is_listed
from srcl.io.models._values import ArrayStore, decode, encode

FORMAT_VERSION = 3
# Each takes an object's entry from its format to the next.
_MIGRATIONS = {1: _format1.upgrade, 2: _format2.upgrade}

STARTER_PREFIX = "starter:"
_STARTERS = ("disc",)

_FORMAT = "srcl model"
_MANIFEST = "model.json"
_ABOUT = ("quantity", "description", "repeatability")
_CHECKSUM_LENGTH = 64
_BLOCK = 2**20


class ModelFileError(ValueError):
    """A file that cannot be loaded as a model."""


@dataclass
class StoredModel:
    """An estimator, with what a model file keeps beside it.

    Attributes
    ----------
    estimator : estimator
    feature_names : list of str, optional
        The columns of the table of features that it was fitted on.
    reference_names, thumbnails : list of str, optional
        One for each reference; a thumbnail is a JPEG in Base64. Names that are absolute paths are
        written without the folders that they all share.
    checksum : str
        The SHA-256 of the file that it was read from.
    quantity, description : str, optional
        What a grade is called, and which camera and graders the model is for.
    repeatability : float, optional
        What the grades of two good photographs of one eye differ by, at most, 19 times in 20.

    Examples
    --------
    >>> import srcl
    >>> from srcl.io import StoredModel
    >>> model = srcl.SRCLRegressor().fit([[1, 0], [0, 1]], [1, 2])
    >>> StoredModel(model, reference_names=["a.jpg", "b.jpg"]).reference_names
    ['a.jpg', 'b.jpg']
    """

    estimator: Any
    feature_names: list[str] | None = None
    reference_names: list[str] | None = None
    thumbnails: list[str] | None = None
    checksum: str = ""
    quantity: str | None = None
    description: str | None = None
    repeatability: float | None = None


def save(model: Any, path: str | os.PathLike[str], *, compact: bool = False) -> None:
    """Write a fitted grader, regressor or transformer to a file that holds no code.

    The file holds each reference's feature vector and grade, so guard it as you do the reference
    images. It appears whole or not at all, and replaces any file at `path`.

    Parameters
    ----------
    model : ImageGrader, SRCLRegressor, SRCLRegressorCV or a transformer of `srcl.features`
        Everything but ``n_jobs`` is kept. A regressor may be the end of a scikit-learn
        `Pipeline` of scalers, `PCA` and `TruncatedSVD`.
    path : str or path-like
        The name is used as given; ``.srcl`` is the usual extension.
    compact : bool, default=False
        Keep large matrices, such as the references, in 8 bits for each value. The file is about
        an eighth of the size, and the grades move slightly.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds a custom transformer, regressor or distance.

    Examples
    --------
    >>> import srcl, tempfile
    >>> model = srcl.SRCLRegressor().fit([[1, 0], [1, 1], [0, 1]], [1, 2, 3])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     srcl.save(model, f"{folder}/model.srcl")
    ...     loaded = srcl.load(f"{folder}/model.srcl")
    >>> bool(loaded.predict([[2, 1]]) == model.predict([[2, 1]]))
    True
    """
    if isinstance(model, str | os.PathLike):
        raise ValueError("The model comes first and the path second: save(model, path).")
    with atomic_write(path) as file:
        write_model(StoredModel(model), file, compact=compact)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by :func:`save` or by ``srcl fit``. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted, and with ``n_jobs=None``.

    Raises
    ------
    ValueError
        If the file is no model, is cut short or altered, or needs a newer version of srcl.

    Examples
    --------
    >>> import srcl, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     srcl.save(srcl.SRCLRegressor("sc").fit([[1, 0], [0, 1]], [1, 2]), f"{folder}/m.srcl")
    ...     srcl.load(f"{folder}/m.srcl")
    SRCLRegressor(method='sc')
    """
    return read_model(path).estimator


def write_model(stored: StoredModel, file: IO[bytes], *, compact: bool = False) -> None:
    """Write a model as :func:`save` does, with its names and thumbnails, to an open file.

    Parameters
    ----------
    stored : StoredModel
    file : binary file
        Empty, and open for both writing and reading, as with the mode "w+b".
    compact : bool, default=False
        As in :func:`save`.

    Examples
    --------
    >>> import io, srcl
    >>> from srcl.io import StoredModel, write_model
    >>> model, file = srcl.SRCLRegressor().fit([[1, 0], [0, 1]], [1, 2]), io.BytesIO()
    >>> write_model(StoredModel(model, feature_names=["width", "height"]), file)
    >>> b"height" in file.getvalue()
    True
    """
    manifest, arrays = _describe(stored, compact)
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = b"0" * _CHECKSUM_LENGTH
        archive.writestr(_entry(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for position, array in enumerate(arrays):
            with archive.open(_entry(f"{position}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    checksum = _checksum(file)
    file.seek(-_CHECKSUM_LENGTH, os.SEEK_END)
    file.write(checksum.encode())


def read_model(path: str | os.PathLike[str]) -> StoredModel:
    """Read a model as :func:`load` does, with its names, thumbnails and checksum.

    Parameters
    ----------
    path : str or path-like
        Or "starter:disc", for the model of `srcl.starter`.

    Returns
    -------
    StoredModel

    Examples
    --------
    >>> from srcl.io import read_model
    >>> read_model("starter:disc").reference_names[0]
    'generated disc 1'
    """
    with _open(path) as file, _refusing(path):
        if file.read(2) != b"PK":
            raise ModelFileError("not an srcl model file")
        with zipfile.ZipFile(file) as archive:
            manifest = _read_manifest(archive)
            checksum = _checksum(file)
            if checksum.encode() != file.read():
                raise zipfile.BadZipFile("its checksum does not match")
            arrays = [_read_array(archive, f"{i}.npy") for i in range(manifest["arrays"])]
        estimator = decode(manifest["model"], arrays, partial(_build, manifest["format_version"]))
        if not _is_model(estimator) or not _is_fitted(estimator):
            raise ModelFileError("holds no model")
        extras = (manifest[key] for key in ("feature_names", "reference_names", "thumbnails"))
        about: dict[str, Any] = {key: manifest.get(key) for key in _ABOUT}
        return StoredModel(estimator, *extras, checksum=checksum, **about)  # type: ignore[misc]


def fingerprint(estimator: Any) -> str:
    """Return a digest that two estimators share if they would be saved alike."""
    store = ArrayStore()
    digest = hashlib.sha256(json.dumps(encode(estimator, store, "")).encode())
    for array in store.arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def _describe(stored: StoredModel, compact: bool) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    estimator, name = stored.estimator, type(stored.estimator).__name__
    if not _is_model(estimator):
        raise ValueError(f"Cannot save this {name}: a model file holds only srcl's own estimators.")
    store = ArrayStore(compact)
    model = encode(estimator, store, name)
    if not _is_fitted(estimator):
        raise ValueError(f"Cannot save this {name}: it is not fitted yet.")
    manifest = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": srcl.__version__,
        "model": model,
        "arrays": len(store.arrays),
        "feature_names": stored.feature_names,
        "reference_names": stored.reference_names
        and _without_local_folders(stored.reference_names),
        "thumbnails": stored.thumbnails,
        **{key: getattr(stored, key) for key in _ABOUT},
    }
    return manifest, store.arrays


def _is_model(value: Any) -> bool:
    """Tell whether a file may hold this by itself: a pipeline must end in one of ours."""
    _, core, search = unwrap(value)
    last = core if search is None else search
    return is_listed(last) and isinstance(last, Grader | SRCLRegressor | ImageFeatures)


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _without_local_folders(names: list[str]) -> list[str]:
    """The way to a study's folder may name a user or a patient, and tells no reference apart."""
    paths = {name: PureWindowsPath(name) for name in names}  # It reads either kind of slash.
    local = {name: PurePosixPath(*path.parts[1:]) for name, path in paths.items() if path.root}
    shared = posixpath.commonpath([str(path.parent) for path in local.values()] or [""])
    return [str(local[name].relative_to(shared)) if name in local else name for name in names]


def _open(path: str | os.PathLike[str]) -> IO[bytes]:
    if not (isinstance(path, str) and path.startswith(STARTER_PREFIX)):
        return open(path, "rb")
    task = check_choice(path.removeprefix(STARTER_PREFIX), "the starter's task", _STARTERS)
    return (resources.files("srcl") / "_starters" / f"{task}.srcl").open("rb")


def _build(version: int, entry: dict[str, Any]) -> Any:
    for old in range(version, FORMAT_VERSION):
        entry = _MIGRATIONS[old](entry)
    return build(entry)


def _entry(name: str) -> zipfile.ZipInfo:
    """An entry without date or system of origin, so that one model is always the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.create_system = 3
    return entry


def _checksum(file: IO[bytes]) -> str:
    """Digest all but the checksum at the end, and leave the file at that checksum."""
    length = max(file.seek(0, os.SEEK_END) - _CHECKSUM_LENGTH, 0)
    file.seek(0)
    digest = hashlib.sha256()
    for start in range(0, length, _BLOCK):
        digest.update(file.read(min(_BLOCK, length - start)))
    return digest.hexdigest()


@contextmanager
def _refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None
    except UnknownPartError as error:
        raise ModelFileError(
            f"{path}: uses {error}, which srcl {srcl.__version__} does not know; "
            "if a newer version wrote it, upgrade srcl and scikit-learn"
        ) from None
    except Exception as error:
        raise ModelFileError(
            f"{path}: the model file is damaged, cut short or altered ({error}); "
            "copy it again or refit the model"
        ) from error


def _read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    if _MANIFEST not in archive.namelist():
        raise ModelFileError("not an srcl model file, or a damaged one")
    # Without compression, nothing in the file can be larger than the file.
    if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
        raise zipfile.BadZipFile("it was packed again")
    manifest = json.loads(archive.read(_MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise ModelFileError("not an srcl model file")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"written in the newer format {manifest['format_version']} by srcl "
            f"{manifest.get('written_by')}, and srcl {srcl.__version__} reads formats up to "
            f"{FORMAT_VERSION}; upgrade srcl"
        )
    return manifest


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
