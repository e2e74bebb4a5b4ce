"""From rows to measurements, which `grade` and `fit` share, and their form in a journal."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from srcl._common.batch import run_batch
from srcl._common.resume import content_key, digest
from srcl._common.run import CommandRun
from srcl.batch._csv import Record
from srcl.features import Measurement
from srcl.features.disc._frame import DiscFrame
from srcl.grading.image_grader import ImageGrader
from srcl.io.tables import Row

Item = TypeVar("Item")

# Without a prefix, a spreadsheet would take some digests for numbers, and round them.
KEY_PREFIX = "content:"
# A row of numbers, or a file's digest, is too little work to hand to a worker alone.
_ROWS_AT_ONCE = 256
_DIGESTS_AT_ONCE = 32
_RECORDS = {kind.__name__: kind for kind in (Measurement, DiscFrame)}


def source_of(row: Row) -> Any:
    """Return what a model measures of a row: its photograph, or its numbers."""
    return row.file if row.vector is None else row.vector


def measure(
    grader: ImageGrader, rows: Sequence[Row], *, pictures: bool, with_cups: bool = False
) -> list[Measurement]:
    """Read and measure each row's input. A row that is at fault gets that as its error."""
    good = [row for row in rows if not fault_of(row)]
    if not good:
        return [Measurement(error=fault_of(row)) for row in rows]
    measured = grader.measure(
        [source_of(row) for row in good],
        masks=[row.mask for row in good],
        # A mask that has no file of the cup beside it may hold the cup as a second level.
        cups=[row.cup or row.mask for row in good] if with_cups else None,
        eyes=[row.eye for row in good],
        pictures=pictures,
    )
    found = iter(measured)
    return [Measurement(error=fault_of(row)) if fault_of(row) else next(found) for row in rows]


def fault_of(row: Row) -> str:
    return "; ".join(filter(None, (*row.faults, row.unreadable)))


def in_parts(items: list[Item], grader: ImageGrader) -> tuple[list[list[Item]], str]:
    """Return the parts in which workers take a batch, and what the progress bar calls one."""
    takes_pictures = grader._task.takes_pictures
    size = getattr(grader.features_, "_pictures_at_once", 1) if takes_pictures else _ROWS_AT_ONCE
    return _split(items, size), "image" if size == 1 else "batch"


def input_keys(rows: list[Row], run: CommandRun) -> list[str | None]:
    """Return a digest of the content of each row's input; None where it cannot be read."""
    outcomes = run_batch(
        lambda part: list(map(_key, part)),
        _split(rows, _DIGESTS_AT_ONCE),
        n_jobs=run.n_jobs,
        progress=not run.quiet,
        unit="batch",
    )
    with closing(outcomes):
        return [key for each in outcomes for key in each.value or [None] * len(each.item)]


def photograph_of(record: Record) -> str | None:
    """Return the part of a row's key that depends on its photograph alone."""
    key = record.get("key") or ""
    return key.removeprefix(KEY_PREFIX).partition("-")[0] if key.startswith(KEY_PREFIX) else None


def _key(row: Row) -> str | None:
    if row.vector is not None:  # Two patients may well have the same numbers.
        return KEY_PREFIX + digest(row.vector.tobytes(), row.is_named and row.name)
    try:
        if row.file is None or not row.file.is_file():
            return None
        photograph = content_key([row.file])
        masks = [_mask_key(mask) for mask in (row.mask, row.cup)]
    except OSError:
        return None
    given = f"-{digest(masks, row.eye)}" if row.eye or any(masks) else ""
    return f"{KEY_PREFIX}{photograph}{given}"


def _mask_key(mask: object) -> str | None:
    """A reviewer's outline is no file."""
    return None if mask is None else content_key([mask]) if isinstance(mask, Path) else repr(mask)


def _split(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        content = io.BytesIO()
        np.save(content, value, allow_pickle=False)
        return {"npy": base64.b64encode(content.getvalue()).decode()}
    if is_dataclass(value):
        parts = {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
        return {"record": type(value).__name__, "fields": parts}
    return [as_json(item) for item in value] if isinstance(value, tuple) else value


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(from_json, value))
    if not isinstance(value, dict):
        return value
    if "npy" in value:
        return np.load(io.BytesIO(base64.b64decode(value["npy"])), allow_pickle=False)[()]
    parts = {name: from_json(part) for name, part in value["fields"].items()}
    return _RECORDS[value["record"]](**parts)
