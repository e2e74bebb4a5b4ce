"""Guards outputs: each is whole or absent, spares the inputs, and is as private as they are."""

import contextlib
import io
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

StrPath = str | os.PathLike[str]


class OutputExistsError(FileExistsError):
    """An output exists, and replacing it was not asked for."""

    def __str__(self) -> str:
        return f"{self.args[0]} exists already. overwrite=True replaces it."


class InputFiles:
    """The files that a run reads, under any of their names. One serves a whole batch."""

    def __init__(self, paths: Iterable[StrPath | None]) -> None:
        self._paths = [path for path in paths if path is not None]

    def __contains__(self, path: StrPath) -> bool:
        return _identity(path) in self._identities

    def permitted(self, folder: Path) -> int:
        """Return the permission bits that an output in this folder may have.

        The group and the others get none if an input, or a folder on the way to one, is closed to
        them. A folder that the output lies in as well guards both alike, and does not count.
        """
        folder = Path(os.path.realpath(folder))
        status = folder.stat()
        # A new file belongs to its maker's group or to its folder's, depending on the system.
        inherits = status.st_mode & stat.S_ISGID or not hasattr(os, "getegid")
        groups = {status.st_gid} if inherits else {status.st_gid, os.getegid()}
        permitted = 0o777
        for place, open_to in self._closed.items():
            if not folder.is_relative_to(place):
                permitted &= 0o770 if groups == {open_to} else 0o700
        return permitted

    @cached_property
    def _identities(self) -> set[object]:
        return {_identity(path) for path in self._paths if os.path.exists(path)}

    @cached_property
    def _closed(self) -> dict[Path, int | None]:
        """The inputs, and folders above them, that are not open to all, with the group that may."""
        files = {Path(os.path.realpath(path)) for path in self._paths}
        nearest = {file.parent for file in files}
        closed = {}
        for place in files.union(nearest, *(folder.parents for folder in nearest)):
            with contextlib.suppress(OSError):
                status = place.stat()
                needed = status.st_mode & (0o011 if stat.S_ISDIR(status.st_mode) else 0o044)
                is_open_to_group, is_open_to_others = needed & 0o070, needed & 0o007
                if not (is_open_to_group and is_open_to_others):
                    closed[place] = status.st_gid if is_open_to_group else None
        return closed


Inputs = InputFiles | Iterable[StrPath | None]


def check_outputs(
    outputs: Iterable[StrPath | None], inputs: Inputs = (), *, overwrite: bool
) -> None:
    """Refuse outputs that would destroy something or cannot be written. This changes nothing.

    A folder that does not exist yet is no fault if it can be made.
    """
    inputs = _as_input_files(inputs)
    seen = set()
    for path in (Path(output) for output in outputs if output is not None):
        name = same_name_key(path)
        if name in seen:
            raise ValueError(f"Two outputs have the same path, {path}.")
        seen.add(name)
        if path.exists():
            if path in inputs:
                raise ValueError(f"{path} is an input, which is never overwritten.")
            if path.is_dir():
                raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
            if not path.is_file():
                raise ValueError(f"{path} is not an ordinary file, so it cannot be replaced.")
            if not overwrite:
                raise OutputExistsError(str(path))
        folder = next(each for each in Path(os.path.realpath(path)).parents if each.exists())
        if not folder.is_dir():
            raise NotADirectoryError(f"Cannot write {path}: {folder} is a file, not a folder.")
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"Cannot write {path}: its folder is read-only.")


def same_name_key(path: StrPath) -> str:
    """Return what is equal for two paths that Windows or macOS would take for one."""
    return os.path.realpath(path).casefold()


def make_folder(folder: Path, inputs: Inputs) -> None:
    """Make a folder and those above it, as private as the inputs whose names they will hold."""
    inputs = _as_input_files(inputs)
    for each in [*reversed(folder.parents), folder]:
        if not each.is_dir():
            each.mkdir(inputs.permitted(each.parent), exist_ok=True)


@contextlib.contextmanager
def atomic_write(
    path: StrPath, *, inputs: Inputs = (), overwrite: bool = True
) -> Iterator[IO[bytes]]:
    """Yield a seekable binary file whose content appears at ``path`` only if the block succeeds.

    The content grows in a file with no name, which the system removes even if the process is
    killed. It is then given a hidden name beside ``path`` and renamed over it.
    """
    inputs = _as_input_files(inputs)
    target = _checked_target(path, inputs, overwrite)
    staged = target.with_name(f".{secrets.token_hex(8)}.part")
    mode = 0o600 if target.exists() else 0o666 & inputs.permitted(target.parent)
    descriptor = _open_unnamed(target.parent, mode)
    # Writers may close the file that they are given, so the descriptor is kept apart.
    raw = _WatchedFile(descriptor, "r+", closefd=False)
    raw.name = target.name
    try:
        try:
            with io.BufferedRandom(raw) as file:
                yield file
        except Exception:
            if raw.failure is None:
                raise
        with _naming(path):
            if raw.failure is not None:
                raise raw.failure
            _give_name(descriptor, staged, mode)
        check_outputs([path], inputs, overwrite=overwrite)  # Another run may have made it since.
        _move_into_place(staged, target, inputs, overwrite=overwrite)
    finally:
        os.close(descriptor)
        staged.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_path(path: StrPath, *, inputs: Inputs = (), overwrite: bool = True) -> Iterator[Path]:
    """Yield a path in a hidden folder, for a library that can only write to a name.

    If the block succeeds, the file moves to ``path``. Files written beside it, such as the data of
    a detached header, are checked likewise and move first.
    """
    inputs = _as_input_files(inputs)
    target = _checked_target(path, inputs, overwrite)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=target.parent) as folder:
        staged = Path(folder, target.name)
        try:
            yield staged
        except Exception:
            _check_room(Path(folder).iterdir(), path)  # Libraries seldom name a full disk.
            raise
        files = [*sorted(set(Path(folder).iterdir()) - {staged}), staged]
        _check_room(files, path)
        check_outputs([target.with_name(file.name) for file in files], inputs, overwrite=overwrite)
        for file in files:
            _move_into_place(file, target.with_name(file.name), inputs, overwrite=overwrite)


class _WatchedFile(io.FileIO):
    """Sees every write, so that a full disk is noticed whatever the writer makes of the error."""

    failure: OSError | None = None

    def fileno(self) -> int:
        # Given a descriptor, Pillow and NumPy write to it directly and miss a short last write.
        raise io.UnsupportedOperation("fileno")

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            raise


def _as_input_files(inputs: Inputs) -> InputFiles:
    return inputs if isinstance(inputs, InputFiles) else InputFiles(inputs)


def _identity(path: StrPath) -> object:
    status = os.stat(path)
    # Some network file systems number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _checked_target(path: StrPath, inputs: InputFiles, overwrite: bool) -> Path:
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    check_outputs([path], inputs, overwrite=overwrite)
    return target


@contextlib.contextmanager
def _naming(path: StrPath) -> Iterator[None]:
    """Blame the user's path, not the staged file, for an error of the system."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _check_room(files: Iterable[Path], shown: StrPath) -> None:
    """A file that a full disk cut short has no room for one more byte."""
    for path in files:
        with _naming(shown), open(path, "ab", buffering=0) as file:
            size = file.tell()
            file.write(b"\0")
            file.truncate(size)
            os.fsync(file.fileno())


def _move_into_place(staged: Path, target: Path, inputs: InputFiles, *, overwrite: bool) -> None:
    """Give a finished file its name. A file that it replaces hands on its permissions."""
    if target.exists():
        shutil.copymode(target, staged)
    mode = stat.S_IMODE(staged.stat().st_mode)
    if mode != (permitted := mode & inputs.permitted(target.parent)):
        with contextlib.suppress(PermissionError):  # FAT has no permissions.
            staged.chmod(permitted)
    if not overwrite:
        try:
            os.link(staged, target)  # Unlike a rename, this cannot replace another run's file.
            return
        except OSError:  # The name is taken, or the file system has no links.
            check_outputs([target], overwrite=False)
    try:
        os.replace(staged, target)
    except PermissionError as error:
        staged.chmod(0o600)  # Windows does not remove a read-only file.
        cause = "it is read-only, or open in another program"
        raise PermissionError(f"Cannot replace {target}: {cause}.") from error


def _open_unnamed(folder: Path, mode: int) -> int:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.dup(file.fileno())


def _give_name(descriptor: int, path: Path, mode: int) -> None:
    """Link the unnamed file where the file system can, and copy it where it cannot."""
    os.fsync(descriptor)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            # Any dir_fd makes Python call linkat, which alone follows the /proc link.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
            return
    with (
        open(descriptor, "rb", closefd=False) as source,
        open(path, "xb", opener=partial(os.open, mode=mode)) as copy,
    ):
        source.seek(0)
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())
