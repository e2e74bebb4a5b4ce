"""Finished work, kept beside an output until that output is written, so that a run can resume."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from srcl.io._rows import Row


class Journal:
    """One line of JSON for each result, under a key that covers all that the result depends on."""

    def __init__(self, path: Path | None, settings: object, *, resume: bool) -> None:
        self._path = path
        self._settings = settings
        self._resume = resume
        self._file: IO[bytes] | None = None
        self._places: dict[str, int] = {}
        if resume and path is not None and path.exists():
            self._index(self._open(path))

    def key(self, row: Row) -> str:
        files = [_identity(path) for path in (row.file, row.mask) if path is not None]
        digest = hashlib.sha256(json.dumps([self._settings, row.name, row.eye, files]).encode())
        if row.vector is not None:
            digest.update(row.vector.tobytes())
        return digest.hexdigest()[:16]

    def recall(self, key: str) -> Any:
        """Return what an earlier run recorded, or None."""
        if self._file is None or key not in self._places:
            return None
        self._file.seek(self._places[key])
        return json.loads(self._file.readline())["value"]

    def record(self, key: str, value: object) -> None:
        if self._path is not None:
            file = self._open(self._path)
            file.seek(0, os.SEEK_END)
            # The line break comes first, to end any line that a kill cut short.
            file.write(b"\n" + json.dumps({"key": key, "value": value}).encode())
            file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _open(self, path: Path) -> IO[bytes]:
        if self._file is None:
            self._file = path.open("a+b" if self._resume else "w+b")
        return self._file

    def _index(self, file: IO[bytes]) -> None:
        place = file.seek(0)
        for line in file:
            with suppress(ValueError, KeyError, TypeError):
                self._places[json.loads(line)["key"]] = place
            place += len(line)


@contextmanager
def open_journal(output: Path | None, settings: object, *, resume: bool) -> Iterator[Journal]:
    """The file stays after Ctrl-C, a signal or a system error, and after any error on `resume`."""
    path = output and output.with_name(f".{output.name[:100]}.resume")
    journal = Journal(path, settings, resume=resume)
    is_over = False
    try:
        yield journal
        is_over = True
    except ValueError:
        is_over = not resume
        raise
    finally:
        journal.close()
        if is_over and path is not None:
            path.unlink(missing_ok=True)


def _identity(path: Path) -> list[object]:
    try:
        status = path.stat()
    except OSError:
        return [str(path)]
    return [str(path), status.st_size, status.st_mtime_ns]
