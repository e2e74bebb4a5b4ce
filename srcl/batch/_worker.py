"""From a photograph's file, or a row of numbers, to its row of grades."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from srcl.batch._csv import Record
from srcl.batch._measurements import measure
from srcl.batch._outlines import draw_outlines
from srcl.features import Measurement
from srcl.grading._rows import row_columns
from srcl.grading.image_grader import ImageGrader
from srcl.io.reports import report_pictures
from srcl.io.tables import Row


@dataclass
class Assessment:
    record: Record  # The row of `assess`, without its details.
    measurement: Measurement | None = None  # As much as `batch_warnings` reads.
    details: Record | None = None  # What only the report shows.
    outlines: bytes | None = None  # A PNG file.


@dataclass(frozen=True)
class GradeWorker:
    """Runs on a thread, or on a machine of a cluster, and writes nothing."""

    grader: ImageGrader
    options: dict[str, Any]  # The `confidence`, `threshold` and `sensitivity` of `assess`.
    reports: bool
    draws: bool

    def __call__(self, rows: list[Row]) -> list[Assessment]:
        """Read and measure each photograph, code and calibrate it, and make it a row."""
        # For each photograph, this ends in `ImageFeatures._measure_one`.
        measured = measure(
            self.grader, rows, pictures=self.reports, with_cups=self.grader.draws_cups
        )
        assessed = self.grader.assess(
            measured,
            names=[row.name for row in rows],
            details=self.reports or self.draws,
            count_cups=True,
            other_camera=False,  # The run judges its batch as a whole, at the end.
            warn=False,
            **self.options,
        )
        return list(map(self._sort_out, rows, measured, assessed))

    @cached_property
    def columns(self) -> list[str]:
        return list(row_columns(self.grader, details=False, **self.options))

    def failure(self, error: str | None) -> Assessment:
        empty: Record = dict.fromkeys(self.columns)
        return Assessment(empty | {"warnings": [], "caveats": [], "error": error})

    def _sort_out(self, row: Row, measurement: Measurement, assessed: Record) -> Assessment:
        """Part a full row into what the table, the report and the folder of outlines take."""
        result = Assessment({name: assessed[name] for name in self.columns})
        if assessed["error"] is not None:
            return result
        result.measurement = Measurement(
            vector=measurement.vector, framing=measurement.framing, look=measurement.look
        )
        if self.reports:
            result.details = {name: assessed[name] for name in assessed if name not in self.columns}
            result.details["pictures"] = report_pictures(measurement)
        if self.draws and assessed["grade"] is not None:
            result.outlines = draw_outlines(row, assessed)
        return result
