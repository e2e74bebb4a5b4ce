"""The rule of ``--resume``, for both commands: it only adds.

Finished work, be it a row or a file, is on record with its `Origin`. Work of the same origin is
skipped. Work of another origin is kept, and reported. Only ``--overwrite`` replaces anything.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from srcl._common.journal import Journal, open_journal, output_of
from srcl._common.output import InputFiles, make_folder

# Names the journal inside a folder that has no room for it beside it.
_INSIDE = "kpca-nlm"


class KeptError(FileExistsError):
    """Finished work stands in the way of this run's."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. It is kept. Delete it, or add --overwrite, to make it anew.")


class Origin(NamedTuple):
    """All that a result depends on."""

    content: str  # The `content_key` of its input.
    settings: Mapping[str, Any]  # Under the names that users know.

    def check_same(self, earlier: "Origin", work: object) -> None:
        """Refuse to take finished `work` for this run's if it came from something else."""
        if earlier.content != self.content:
            raise KeptError(f"{work} was made from another input, or its input has changed")
        then, now = earlier.settings, self.settings
        changes = [
            f"{name} was {then.get(name, 'not given')} and is now {now.get(name, 'not given')}"
            for name in {**then, **now}
            if then.get(name) != now.get(name)
        ]
        if changes:
            raise KeptError(f"{work} was made with other settings: {'; '.join(changes)}")


class Made(NamedTuple):
    """The record of a finished file."""

    origin: Origin
    content: str  # Its own `content_key`, which shows whether it was edited since.


class Ledger:
    """The records of the files that runs have made for one output. It holds no file's name."""

    def __init__(self, journal: Journal, output: Path) -> None:
        self.journal, self._output = journal, os.path.realpath(output)

    def find(self, path: Path) -> Made | None:
        made = (self.journal.recall(self._key(path)) or {}).get("made")
        if made is None:
            return None
        return Made(Origin(made["origin"]["content"], made["origin"]["settings"]), made["content"])

    def add(self, path: Path, made: Made) -> None:
        entry = {"origin": made.origin._asdict(), "content": made.content}
        self.journal.record(self._key(path), {"made": entry})

    def _key(self, path: Path) -> str:
        """Paths start from the output, so that it may move together with its records."""
        return digest(relative_path(os.path.realpath(path), self._output))


@contextmanager
def open_ledger(output: Path | None, inputs: InputFiles) -> Iterator[Ledger]:
    """Lock an output, a file or a folder, and yield its records. Without one, none are kept."""
    place = None
    if output is not None:
        place = Path(os.path.realpath(output))
        if place.is_dir() and (os.path.ismount(place) or not os.access(place.parent, os.W_OK)):
            place /= _INSIDE
        make_folder(place.parent, inputs)
    with open_journal(place, inputs) as journal:
        yield Ledger(journal, output or Path())


def earlier_outputs(files: Iterable[Path], journals: Iterable[Path]) -> set[Path]:
    """Return those of the `files` that the runs behind these journals have made."""
    files, made = set(files), set()
    for path in journals:
        output = output_of(path)
        if output.name == _INSIDE and not output.exists():
            output = output.parent
        if not os.path.isdir(output):
            made.add(output)
            continue
        with suppress(OSError), closing(Journal(path)) as journal:  # It may be another user's.
            made.update(filter(Ledger(journal, output).find, files))
    return made & files


def content_key(files: Iterable[Path]) -> str:
    """Return what is equal for files of equal content, whatever their names and dates."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(sorted(digests))


def digest(*parts: object) -> str:
    """Return a short digest of JSON values and bytes."""
    text = json.dumps(parts, sort_keys=True, default=bytes.hex)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def relative_path(path: str | Path, start: str | Path) -> str:
    """Return a path as seen from `start`, with slashes on every system."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # It is on another drive.
        return Path(path).as_posix()
