"""From a grade table to one measurement for each reference, for `fit` and `evaluate`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import click
import numpy as np
from numpy.typing import NDArray

import srcl
from srcl._common.batch import Outcome
from srcl._common.run import CommandRun, warn
from srcl._common.text import list_problems, some_of
from srcl.cli._journal import Journal, file_signature, open_journal, result_key
from srcl.cli._measurements import as_json, from_json, measure
from srcl.cli._models import Floats, OpenModel, has_disc, table_options_for
from srcl.features import DiscFeatures, Measurement
from srcl.io import (
    Row,
    Rows,
    TableOptions,
    fingerprint,
    read_references,
    report_pictures,
    usable_rows,
)

_Measured = tuple[Measurement, str]  # The second is a thumbnail in Base64, or empty.


@dataclass
class References:
    """Usable rows, with the model whose features measured them.

    A new model has its features fitted and nothing else. `measured` is what its `fit` takes:
    measurements, or the matrix of a table of numbers.
    """

    model: Any
    rows: list[Row]
    measured: list[Measurement] | Floats
    thumbnails: list[str] = field(default_factory=list)

    @cached_property
    def vectors(self) -> Floats:
        if isinstance(self.measured, np.ndarray):
            return self.measured
        return np.array([each.vector for each in self.measured])

    @property
    def grades(self) -> Floats:
        return np.array([row.grade for row in self.rows])

    @property
    def groups(self) -> NDArray[np.intp] | None:
        """The groups, numbered as they appear, so that no label reaches a model or sways a fold."""
        if self.rows[0].group is None:
            return None
        numbers: dict[str | None, int] = {}
        return np.array([numbers.setdefault(row.group, len(numbers)) for row in self.rows])


@dataclass(frozen=True)
class ReferenceTable:
    """A grade table or a folder of outlined photographs, and what the command line says of it."""

    path: Path
    task: str
    seed: int
    framing: str | None
    options: TableOptions
    model: OpenModel | None = None  # To adapt, or to measure as it is.

    @classmethod
    def take(
        cls, path: Path | None, given: dict[str, Any], *, model: OpenModel | None = None
    ) -> Self:
        """Use up `task_option`, `reference_options` and `table_options`."""
        task, seed, framing = given.pop("task"), given.pop("seed"), given.pop("framing")
        if path is None and given["image_folder"] is None:
            raise click.UsageError("Missing argument 'TABLE'.")
        if model is None and task is None:
            raise click.UsageError("Missing option '--task'.")
        if model is not None:
            _check_agreement(model, task, framing, given["classes"])
            task, given["classes"] = model.task, model.classes
        if framing is not None and not has_disc(task):
            raise ValueError("--framing goes with --task disc.")
        options = table_options_for(task, given)
        return cls(path or given["image_folder"], task, seed, framing, options, model)

    def read(
        self, run: CommandRun, outputs: Sequence[Path | None], *, is_fitting: bool = True
    ) -> Rows:
        """Read the table, say how it was understood, and make sure of the outputs."""
        is_numbers = self.task == "table"
        model = self.model if is_numbers else None
        table = read_references(
            self.path,
            self.options,
            features=is_numbers,
            feature_names=model.feature_names if model else (),
            n_features=model.estimator.n_features_in_ if model else None,
        )
        if model is not None:
            model.check_width(Path(self.options.feature_file or self.path), table.n_features)
        run.claim(outputs, [self.path, self.model.path if self.model else None, *table.files])
        run.note(self._describe(table))
        for note in table.notes:
            warn(note)
        if is_fitting:
            _check_groups(table)
        return table

    @contextmanager
    def measuring(
        self,
        table: Rows,
        rows: list[Row],
        run: CommandRun,
        output: Path | None,
        *,
        thumbnails: bool = False,
    ) -> Iterator[References]:
        """Yield the references. Until the block ends, the output is locked and resumable."""
        with open_journal(output, resume=run.resume) as journal:
            model = self._new_model() if self.model is None else self.model.estimator
            if self.task == "table":
                yield References(model, rows, np.array([row.vector for row in rows]))
                return
            if self.model is None:
                _fit_features(model, [row for row in rows if row.split != "test"] or rows, run)
            found = _measure_all(model, rows, run, journal, thumbnails)
            if "grade" not in table.columns:
                self._grade_from_cups(rows, found)
            chosen = replace(table, rows=rows, notes=[])
            usable = usable_rows(chosen, self.options)
            measured = [found[row.number][0] for row in usable]
            for note in chosen.notes + _doubts(usable, measured, table.unit):
                warn(note)
            yield References(model, usable, measured, [found[row.number][1] for row in usable])

    def _new_model(self) -> Any:
        classes: Any = self.options.classes
        if self.task == "table":
            return srcl.SRCLRegressorCV(classes=classes, random_state=self.seed)
        features = None if self.framing is None else DiscFeatures(framing=self.framing)
        return srcl.ImageGrader(
            self.task, features=features, classes=classes, random_state=self.seed
        )

    def _describe(self, table: Rows) -> str:
        roles = [f"{role}: {some_of(names)}" for role, names in table.columns.items()]
        if self.task == "table":
            roles.append(f"features: {self.options.feature_file or some_of(table.feature_names)}")
        if "grade" not in table.columns:
            roles.append("grade: measured on the masks")
        return f"Read {len(table.rows)} {table.unit}s of {self.path} ({'; '.join(roles)})."

    def _grade_from_cups(self, rows: list[Row], found: dict[int, _Measured]) -> None:
        ratios = {number: measurement.cup_ratio for number, (measurement, _) in found.items()}
        if ratios and all(ratio is None for ratio in ratios.values()):
            raise ValueError(
                f"{self.path} has no column of grades, and no mask holds a cup. Name the grades "
                "with --grade-column, or the folder of the cups' masks with --cups."
            )
        for row in rows:
            ratio = ratios.get(row.number)
            row.grade = math.nan if ratio is None else ratio
            if ratio is None and not row.unreadable:
                row.ungradable = "no mask outlines its cup"


def _check_agreement(model: OpenModel, task: str | None, framing: str | None, classes: Any) -> None:
    if task not in (None, model.task):
        raise ValueError(f"The model's task is {model.task}, not {task}. Leave out --task.")
    if framing is not None:
        raise ValueError("A model keeps the framing that it was fitted with. Leave out --framing.")
    if classes not in (None, model.classes):
        raise ValueError("A model keeps the classes that it was fitted with. Leave out --classes.")


def _check_groups(table: Rows) -> None:
    n_groups = len({row.group for row in table.rows})
    if "group" not in table.columns:
        is_folder = table.path.is_dir()
        warn(
            f"{'A folder' if is_folder else 'The table'} has no group column, so two eyes of one "
            "patient can be graded from each other; errors then look too small and intervals too "
            f"narrow. Name the patients{' in a table' if is_folder else ' with --group-column'}."
        )
    elif n_groups < 5 and len(table.rows) >= 10 * n_groups:
        warn(
            f"The column {table.columns['group'][0]!r} has only {n_groups} values. If these are "
            "diagnoses or study arms, name the patients' column with --group-column."
        )


def _doubts(rows: list[Row], measured: list[Measurement], unit: str) -> list[str]:
    doubts = [
        (row.number, f"{row.name!r}: {'; '.join(measurement.warnings)}")
        for row, measurement in zip(rows, measured, strict=True)
        if measurement.warnings
    ]
    return [f"Some photographs are doubtful:\n{list_problems(doubts, unit)}"] if doubts else []


def _fit_features(model: Any, rows: list[Row], run: CommandRun) -> None:
    files, masks = [row.file for row in rows], [row.mask for row in rows]
    model.set_params(n_jobs=run.n_jobs)
    model.fit_features(files, masks=masks, eyes=[row.eye for row in rows])
    model.set_params(n_jobs=None)


def _measure_one(model: Any, thumbnails: bool, row: Row) -> _Measured:
    found = measure(model, row, pictures=thumbnails, with_cup=has_disc(model.task))
    if found.error is not None:
        raise ValueError(found.error)
    thumbnail = report_pictures(Measurement(thumbnail=found.thumbnail))["closeup"] or ""
    return replace(found, thumbnail=None, overview=None, closeup=None), thumbnail


def _measure_all(
    model: Any, rows: list[Row], run: CommandRun, journal: Journal, thumbnails: bool
) -> dict[int, _Measured]:
    """Return the measurements by row number, and mark each row without one as unreadable."""
    settings = srcl.__version__, fingerprint(model.features_), thumbnails
    keys = {
        row.number: result_key(
            settings,
            row.eye,
            [file and file_signature(file) for file in (row.file, row.mask, row.cup)],
        )
        for row in rows
    }
    found = {n: from_json(kept) for n, key in keys.items() if (kept := journal.recall(key))}
    if found:
        run.note(f"Resuming: {len(found)} of {len(rows)} photographs are done.")

    def keep(outcome: Outcome[Row, _Measured]) -> None:
        if outcome.value is not None:
            found[outcome.item.number] = outcome.value
            journal.record(keys[outcome.item.number], as_json(outcome.value))

    waiting = [row for row in rows if row.number not in found]
    work = partial(_measure_one, model, thumbnails)
    with run.batch(work, waiting, "image", keep=keep) as outcomes:
        for outcome in outcomes:
            outcome.item.unreadable = outcome.error
    return found
