"""How one run of a command prints, shares out its work and guards its outputs."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO, Any, Self

import click

from srcl._common.batch import Outcome, run_batch, say
from srcl._common.output import InputFiles, StrPath, atomic_write, check_outputs, make_folder
from srcl._runtime import effective_n_jobs


@dataclass
class CommandRun:
    """The options that every batch command has."""

    n_jobs: int = -1
    scheduler: str | None = None
    quiet: bool = False
    as_json: bool = False
    overwrite: bool = False
    resume: bool = False
    inputs: InputFiles = field(default_factory=lambda: InputFiles(()), init=False)

    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Remove this class's fields from a command's options."""
        names = [each.name for each in fields(cls) if each.init and each.name in options]
        run = cls(**{name: options.pop(name) for name in names})
        effective_n_jobs(run.n_jobs)
        return run

    def tell(self, text: str) -> None:
        """Print a result for a person."""
        if not (self.quiet or self.as_json):
            click.echo(text)

    def note(self, text: str) -> None:
        """Print on standard error, which stays free when standard output carries the result."""
        if not self.quiet:
            say(text)

    def emit(self, result: dict[str, Any]) -> None:
        """Print the result for a program, if that was asked for."""
        if self.as_json:
            click.echo(json.dumps(_without_nan(result), indent=2))

    def batch(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        unit: str,
        *,
        keep: Callable[[Outcome[Any, Any]], None] | None = None,
    ) -> AbstractContextManager[Iterator[Outcome[Any, Any]]]:
        """Return the outcomes of `run_batch`, whose work stops when the block ends."""
        outcomes = run_batch(
            function,
            items,
            n_jobs=self.n_jobs,
            scheduler=self.scheduler,
            progress=not self.quiet,
            unit=unit,
            keep=keep,
        )
        return closing(outcomes)

    def claim(
        self,
        outputs: Iterable[Path | None],
        inputs: Iterable[StrPath | None],
        *,
        adds: bool = False,
    ) -> None:
        """Refuse, before any work, outputs that may not be written, and make their folders.

        With `adds`, they are outputs that --resume extends.
        """
        self.inputs, wanted = InputFiles(inputs), list(filter(None, outputs))
        check_outputs(wanted, self.inputs, overwrite=self.overwrite or (adds and self.resume))
        for path in wanted:
            make_folder(path.parent, self.inputs)

    def writing(self, path: Path) -> AbstractContextManager[IO[bytes]]:
        return atomic_write(path, inputs=self.inputs, overwrite=self.overwrite)


def warn(text: str) -> None:
    say(f"Warning: {text}")


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
