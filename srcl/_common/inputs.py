"""The files that a command's arguments stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from srcl._common import journal
from srcl._common.resume import earlier_outputs
from srcl._common.text import some_of


@dataclass(frozen=True)
class Input:
    """One file of a batch."""

    path: Path  # Absolute, since a Dask worker has another working directory.
    shown: str  # As the user would write it.
    relative: Path  # Below the folder that was given, or the bare name.


@dataclass(frozen=True)
class FoundInputs:
    """The files of a batch, and what was left out of its folders, as the user would write it."""

    files: list[Input]
    unknown: list[str]  # Files of no known format.
    outputs: list[str] = field(default_factory=list)  # Files that an earlier run made.
    unlisted: list[str] = field(default_factory=list)  # Folders that cannot be read.

    def notes(self) -> list[str]:
        """Return a sentence on each kind of thing that was left out."""
        kinds = (
            (self.unknown, "file", "of no known format"),
            (self.outputs, "file", "that an earlier run made"),
            (self.unlisted, "folder", "that cannot be read"),
        )
        return [
            f"Left out {len(names)} {noun}{'s' * (len(names) > 1)} {why}: {some_of(names)}."
            for names, noun, why in kinds
            if names
        ]


def find_inputs(
    paths: Iterable[str | os.PathLike[str]],
    accept: Callable[[Path], bool],
    *,
    exclude: Iterable[str | os.PathLike[str]] = (),
    with_outputs: bool = False,
) -> FoundInputs:
    """List each file once: those named, and those below a folder that pass `accept`.

    A named file is listed whatever it is, so that the batch reports its fault. Hidden entries, and
    the files and subfolders in `exclude`, are passed over. So are the outputs of earlier runs,
    unless there is nothing else.
    """
    walk = _Walk({os.path.realpath(path) for path in exclude})
    inputs: dict[Path, Input] = {}
    unknown: dict[Path, str] = {}
    named = set()
    for given in map(Path, paths):
        is_folder = os.path.isdir(given)
        for file in walk.files_in(given) if is_folder else [given]:
            path = file.parent.resolve() / file.name
            if not is_folder:
                inputs.setdefault(path, Input(path, str(file), Path(file.name)))
                named.add(path)
            elif accept(file):
                inputs.setdefault(path, Input(path, str(file), file.relative_to(given)))
            else:
                unknown[path] = str(file)
    made = set() if with_outputs else earlier_outputs(inputs.keys() - named, walk.journals)
    if len(made) == len(inputs):
        made = set()
    found = FoundInputs(
        files=[each for path, each in inputs.items() if path not in made],
        unknown=[shown for path, shown in unknown.items() if path not in inputs],
        outputs=[each.shown for path, each in inputs.items() if path in made],
        unlisted=walk.unlisted,
    )
    if not found.files:
        cause = f"There is no file of a known format in {some_of(walk.roots)}."
        raise ValueError(" ".join([cause, *found.notes()]))
    return found


@dataclass
class _Walk:
    """Lists folders, and notes on its way the journals of outputs and what cannot be read."""

    excluded: set[str]
    roots: list[str] = field(default_factory=list)
    journals: set[Path] = field(default_factory=set)
    unlisted: list[str] = field(default_factory=list)

    def files_in(self, root: Path) -> Iterator[Path]:
        self.roots.append(str(root))
        with suppress(OSError):  # A folder's own journal lies beside it.
            self.journals.update(root.resolve().parent.glob(f".*{journal.SUFFIX}"))
        return self._below(root, self.excluded)

    def _below(self, folder: Path, visited: set[str]) -> Iterator[Path]:
        visited = visited | {os.path.realpath(folder)}  # Links may form a cycle.
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: os.path.normcase(entry.name))
        except OSError:
            self.unlisted.append(str(folder))
            return
        for entry in entries:
            if entry.name.startswith("."):
                if entry.name.endswith(journal.SUFFIX):
                    self.journals.add(folder.resolve() / entry.name)
            elif os.path.realpath(entry) in visited:
                continue
            elif os.path.isdir(entry) or entry.is_dir(follow_symlinks=False):
                yield from self._below(folder / entry.name, visited)
            elif entry.is_symlink() or entry.is_file():
                yield folder / entry.name
