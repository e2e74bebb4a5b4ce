"""Finished work, kept beside an output so that a run can resume, and the lock on that output."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


class Journal:
    """One line of JSON for each result. The last line under a key counts."""

    def __init__(self, path: Path | None, *, resume: bool) -> None:
        self._path = path
        self._file: IO[bytes] | None = None
        self._places: dict[str, int] = {}
        if resume and path is not None and path.exists():
            self._index(self._open(path))

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        """The keys that earlier runs recorded."""
        return iter(self._places)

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
            self._file = path.open("a+b")
        return self._file

    def _index(self, file: IO[bytes]) -> None:
        place = file.seek(0)
        for line in file:
            with suppress(ValueError, KeyError, TypeError):
                self._places[json.loads(line)["key"]] = place
            place += len(line)


@contextmanager
def open_journal(
    output: Path | None, *, resume: bool, permanent: bool = False
) -> Iterator[Journal]:
    """Lock an output against other runs, and yield its journal, a hidden file beside it.

    The file goes when the block succeeds, unless it is `permanent`. Read what an earlier run left
    in the output inside this block, as another run may change it until the lock is held.
    """
    if output is None:
        yield Journal(None, resume=False)
        return
    output = Path(os.path.realpath(output))
    path = _beside(output, "resume")
    with locked(output):
        is_new = not path.exists()
        journal = Journal(path, resume=resume)
        is_spent = False
        try:
            yield journal
            is_spent = True
        except ValueError:
            is_spent = is_new and not resume  # Bad input leaves nothing behind.
            raise
        finally:
            journal.close()
            if is_spent and not permanent:
                path.unlink(missing_ok=True)


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Refuse to run while another run holds this output. The system frees a killed run's lock."""
    from filelock import FileLock, Timeout  # slow to import

    path = _beside(Path(os.path.realpath(output)), "lock")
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


def result_key(*parts: object) -> str:
    """Return a short digest of all that a result depends on: JSON values and bytes."""
    text = json.dumps(parts, sort_keys=True, default=bytes.hex)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_signature(path: Path) -> list[object]:
    """Return what changes when a file is replaced or edited; its path alone if it is absent."""
    try:
        status = path.stat()
    except OSError:
        return [str(path)]
    return [str(path), status.st_size, status.st_mtime_ns]


def _beside(output: Path, suffix: str) -> Path:
    return output.with_name(f".{output.name[:100]}.{suffix}")
