"""Finished work, kept in a hidden file beside an output, and the lock on that output."""

import json
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from srcl._common.output import InputFiles

SUFFIX = ".resume"


class Journal:
    """One line of JSON for each result. The last line under a key counts.

    Only the lines' places are held in memory. Without a path, it lasts for this run alone.
    """

    def __init__(self, path: Path | None, mode: int = 0o600) -> None:
        self._path, self._mode = path, mode
        self._file: IO[bytes] | None = None
        self._is_writing = False
        self._places: dict[str, int] = {}
        if path is not None and path.exists():
            self._file, place = path.open("rb"), 0
            for line in self._file:
                with suppress(ValueError, KeyError, TypeError):  # A kill may cut a line short.
                    self._places[json.loads(line)["key"]] = place
                place += len(line)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def recall(self, key: str) -> Any:
        """Return what was recorded, or None."""
        if self._file is None or key not in self._places:
            return None
        self._file.seek(self._places[key])
        return json.loads(self._file.readline())["value"]

    def record(self, key: str, value: object) -> None:
        if self._file is None or not self._is_writing:
            self.close()
            self._file, self._is_writing = self._open_to_write(), True
        place = self._file.seek(0, os.SEEK_END) + 1
        # The line break comes first, to end any line that was cut short.
        self._file.write(b"\n" + json.dumps({"key": key, "value": value}).encode())
        self._file.flush()
        self._places[key] = place

    def clear(self) -> None:
        self.close()
        self._places = {}
        if self._path is not None:
            self._path.unlink(missing_ok=True)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):  # `record` has raised the error of a full disk already.
                file.close()

    def _open_to_write(self) -> IO[bytes]:
        if self._path is None:
            return tempfile.TemporaryFile()
        if self._path.exists() and (mode := stat.S_IMODE(self._path.stat().st_mode)) & ~self._mode:
            with suppress(PermissionError):  # FAT has no permissions.
                self._path.chmod(mode & self._mode)
        return open(self._path, "a+b", opener=partial(os.open, mode=self._mode))


@contextmanager
def open_journal(output: Path | None, inputs: InputFiles) -> Iterator[Journal]:
    """Lock an output against other runs, and yield its journal, as private as it and the inputs.

    Read what an earlier run left in the output inside this block, as another run may change it
    until the lock is held.
    """
    if output is None:
        with closing(Journal(None)) as journal:
            yield journal
        return
    path = journal_of(output)
    mode = 0o666 & inputs.permitted(path.parent) & InputFiles([output]).permitted(path.parent)
    with locked(output), closing(Journal(path, mode)) as journal:
        yield journal


def journal_of(output: Path) -> Path:
    return _beside(output, SUFFIX)


def output_of(journal: Path) -> Path:
    """Return the output that a journal lies beside."""
    return journal.with_name(journal.name[1:].removesuffix(SUFFIX))


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Refuse to run while another run holds this output. The system frees a killed run's lock."""
    from filelock import FileLock, Timeout  # slow to import

    path = _beside(output, ".lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(f"Another run is writing {output}. Wait for it to end.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file, and filelock does it there.
            path.unlink()
        lock.release()


def _beside(output: Path, suffix: str) -> Path:
    output = Path(os.path.realpath(output))
    return output.with_name(f".{output.name[:100]}{suffix}")
