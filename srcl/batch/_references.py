"""From a grade table to one measurement for each reference, for `fit` and `evaluate`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import srcl
from srcl._common.batch import Outcome
from srcl._common.journal import Journal, open_journal
from srcl._common.resume import digest
from srcl._common.run import CommandRun, warn
from srcl._common.text import list_problems, some_of
from srcl.batch._measurements import as_json, from_json, in_parts, input_keys, measure, source_of
from srcl.batch._models import OpenModel, suit_options
from srcl.batch._reviewed_references import holds_model_grades, read_reviewed
from srcl.features import DiscFeatures, EmbeddingFeatures, Measurement
from srcl.features._embedding import full_name
from srcl.grading.image_grader import ImageGrader
from srcl.grading.tasks import TASKS
from srcl.io.models._file import fingerprint
from srcl.io.reports import report_pictures
from srcl.io.tables import Row, Rows, TableOptions, read_references, usable_rows

_Measured = tuple[Measurement, str]  # The second is a thumbnail in Base64, or empty.


@dataclass
class References:
    """Usable rows, with the model that measured them. A new one has only its features fitted."""

    model: ImageGrader
    rows: list[Row]
    measured: list[Measurement]
    thumbnails: list[str]

    @property
    def grades(self) -> NDArray[np.float64]:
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
    grader: ImageGrader
    options: TableOptions
    seed: int
    model: OpenModel | None  # What `grader` came from, to adapt or to measure as it is.

    @classmethod
    def for_new_model(
        cls,
        path: Path,
        options: TableOptions,
        task: str,
        seed: int,
        *,
        framing: str | None,
        encoder: str | None,
    ) -> ReferenceTable:
        if framing is not None and not TASKS[task].has_disc:
            raise ValueError("--framing goes with --task disc.")
        if encoder is not None and task != "embedding":
            raise ValueError("--encoder goes with --task embedding.")
        features: Any = None if encoder is None else EmbeddingFeatures(full_name(encoder))
        features = features if framing is None else DiscFeatures(framing=framing)
        classes: Any = options.classes
        grader = ImageGrader(task, features=features, classes=classes, random_state=seed)
        return cls(path, grader, suit_options(options, TASKS[task]), seed, None)

    @classmethod
    def for_model(
        cls, path: Path, options: TableOptions, model: OpenModel, seed: int
    ) -> ReferenceTable:
        if options.classes not in (None, model.classes):
            raise ValueError(
                "A model keeps the classes that it was fitted with. Leave out --classes."
            )
        options = suit_options(replace(options, classes=model.classes), model.task)
        return cls(path, model.grader, options, seed, model)

    def read(
        self,
        run: CommandRun,
        outputs: Sequence[Path | None],
        *,
        is_fitting: bool = True,
        is_testing: bool = False,
    ) -> Rows:
        """Read the table, say how it was understood, and make sure of the outputs."""
        if self.grader._task.takes_pictures and holds_model_grades(self.path, self.options):
            table = read_reviewed(self.path, self.options, is_testing=is_testing)
        elif self.model is None:
            table = read_references(
                self.path, self.options, features=not self.grader._task.takes_pictures
            )
        else:
            table = read_references(self.path, self.options, **self.model.wanted_features)
            self.model.check_width(table, self.options)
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
        with _keeping_measurements(output, run) as journal:
            if self.model is None:
                _fit_features(
                    self.grader, [row for row in rows if row.split != "test"] or rows, run
                )
            found = _measure_all(self.grader, rows, run, journal, thumbnails)
            if "grade" not in table.columns:
                self._grade_from_cups(rows, found)
            chosen = replace(table, rows=rows, notes=[])
            usable = usable_rows(chosen, self.options)
            measured = [replace(found[row.number][0], saw_model=row.saw_model) for row in usable]
            for note in chosen.notes + _doubts(usable, measured, table.unit):
                _note(table, note)
            yield References(
                self.grader, usable, measured, [found[row.number][1] for row in usable]
            )

    def _describe(self, table: Rows) -> str:
        roles = [f"{role}: {some_of(names)}" for role, names in table.columns.items()]
        if table.n_features:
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


@contextmanager
def _keeping_measurements(output: Path | None, run: CommandRun) -> Iterator[Journal]:
    """The journal goes with success. Bad input leaves none either, unless it is to be resumed."""
    with open_journal(output, run.inputs) as journal:
        is_new = not any(journal)
        try:
            yield journal
        except ValueError:
            if is_new and not run.resume:
                journal.clear()
            raise
        journal.clear()


def _note(table: Rows, text: str) -> None:
    """Warn now, and keep the text for a report."""
    table.notes.append(text)
    warn(text)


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
        _note(
            table,
            f"The column {table.columns['group'][0]!r} has only {n_groups} values. If these are "
            "diagnoses or study arms, name the patients' column with --group-column.",
        )


def _doubts(rows: list[Row], measured: list[Measurement], unit: str) -> list[str]:
    doubts = [
        (row.number, f"{row.name!r}: {'; '.join(measurement.warnings)}")
        for row, measurement in zip(rows, measured, strict=True)
        if measurement.warnings
    ]
    return [f"Some photographs are doubtful:\n{list_problems(doubts, unit)}"] if doubts else []


def _fit_features(grader: ImageGrader, rows: list[Row], run: CommandRun) -> None:
    masks, eyes = [row.mask for row in rows], [row.eye for row in rows]
    grader.set_params(n_jobs=run.n_jobs)
    grader.fit_features([source_of(row) for row in rows], masks=masks, eyes=eyes)
    grader.set_params(n_jobs=None)


def _measure_part(grader: ImageGrader, thumbnails: bool, rows: list[Row]) -> list[_Measured]:
    return [
        (
            replace(found, thumbnail=None, overview=None, closeup=None),
            report_pictures(Measurement(thumbnail=found.thumbnail))["closeup"] or "",
        )
        for found in measure(grader, rows, pictures=thumbnails, with_cups=grader._task.has_disc)
    ]


def _measure_all(
    grader: ImageGrader, rows: list[Row], run: CommandRun, journal: Journal, thumbnails: bool
) -> dict[int, _Measured]:
    """Return the measurements by row number, and mark each row without one as unreadable."""
    settings = srcl.__version__, fingerprint(grader.features_), thumbnails
    keys = {
        row.number: digest(settings, key)
        for row, key in zip(rows, input_keys(rows, run), strict=True)
        if key is not None
    }
    found = {
        n: from_json(journal.recall(key))
        for n, key in keys.items()
        if run.resume and key in journal
    }
    if found:
        run.note(f"Resuming: {len(found)} of {len(rows)} are done.")

    def keep(outcome: Outcome[list[Row], list[_Measured]]) -> None:
        failures = [(Measurement(error=outcome.error), "")] * len(outcome.item)
        for row, measured in zip(outcome.item, outcome.value or failures, strict=True):
            row.unreadable = measured[0].error
            if row.unreadable is None:
                found[row.number] = measured
                if row.number in keys:
                    journal.record(keys[row.number], as_json(measured))

    parts, unit = in_parts([row for row in rows if row.number not in found], grader)
    with run.batch(partial(_measure_part, grader, thumbnails), parts, unit, keep=keep) as outcomes:
        list(outcomes)
    return found
