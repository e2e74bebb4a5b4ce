"""Runs the jobs of ``kpca-nlm despeckle`` that are still to do, and reports on all."""

import shutil
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from kpca_nlm.io import despeckle_file
from srcl import __version__
from srcl._common.batch import Outcome, say, threads_per_item
from srcl._common.output import atomic_write, make_folder
from srcl._common.resume import KeptError, Ledger, Made, Origin, content_key, digest, open_ledger
from srcl._common.run import CommandRun, warn
from srcl._common.text import some_of

from ._plan import BatchPlan, Job

Entry = dict[str, Any]  # What the JSON says of one job.

_UNCHECKED = "It was edited, or has no record of what it was made from, so it is kept unchecked."


class _Task(NamedTuple):
    job: Job
    present: dict[Path, Made | None]  # Its files that exist already, with their records.


class _Done(NamedTuple):
    entry: Entry
    made: dict[Path, Made]


def run_plan(plan: BatchPlan, options: dict[str, Any], run: CommandRun) -> None:
    """Despeckle with these `options` of `despeckle_file`. Exit with 1 if anything fails."""
    for note in plan.found.notes():
        warn(note)
    # One file that is not to be resumed should not leave a record lying beside it.
    has_records = (plan.is_folder or run.resume) and not all(job.conflict for job in plan.jobs)
    with open_ledger(plan.output if has_records else None, plan.inputs) as ledger:
        tasks = [
            _Task(job, {path: ledger.find(path) for path in job.written if path.exists()})
            for job in plan.jobs
        ]
        n_to_do = sum(not (run.resume and task.present) for task in tasks)
        worker = _Worker(
            _as_settings(options),
            options
            | {
                # A cluster already runs one file on each of its threads.
                "n_jobs": 1 if run.scheduler else threads_per_item(n_to_do, run.n_jobs),
                "progress": n_to_do == 1 and not (run.quiet or run.scheduler),
            },
            run,
        )
        with run.batch(worker, tasks, "file", keep=partial(_record, ledger)) as outcomes:
            entries = [_report(outcome) for outcome in outcomes]
    _summarise(entries, plan, run)


@dataclass(frozen=True)
class _Worker:
    settings: dict[str, Any]
    options: dict[str, Any]
    run: CommandRun

    def __call__(self, task: _Task) -> _Done:
        job, present = task
        if job.conflict:
            raise ValueError(job.conflict)
        if present and not (self.run.resume or self.run.overwrite):
            advice = "Add --overwrite to replace it, or --resume to skip it."
            raise FileExistsError(f"{next(iter(present))} exists. {advice}")
        origin = Origin(content_key(job.read), self.settings)
        if present and self.run.resume:
            try:
                return self._resume(task, origin)
            except KeptError:
                if not self.run.overwrite:
                    raise
        for path in job.written:
            make_folder(job.folder / path.parent, job.read)
        # A cluster repeats a job whose worker died, perhaps after it had written.
        entry = self._despeckle(job, self.run.overwrite or self.run.scheduler is not None)
        made = {path: Made(origin, content_key([job.folder / path])) for path in job.written}
        return _Done(entry, made)

    def _resume(self, task: _Task, origin: Origin) -> _Done:
        job, present = task
        for path, record in present.items():
            if record is not None:
                origin.check_same(record.origin, path)
        if len(present) < len(job.written):
            return self._add_missing(task, origin)
        is_checked = all(
            record is not None and record.content == content_key([job.folder / path])
            for path, record in present.items()
        )
        return _Done({"status": "skipped", "warnings": [] if is_checked else [_UNCHECKED]}, {})

    def _add_missing(self, task: _Task, origin: Origin) -> _Done:
        """Make all of a scan's files again, out of sight, and keep those that are missing."""
        job, present = task
        near = job.folder / next(iter(present)).parent
        with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=near) as hidden:
            staged = job.redirected(Path(hidden))
            for path in staged.written:
                path.parent.mkdir(parents=True, exist_ok=True)
            entry = self._despeckle(staged, overwrite=False)
            files = dict(zip(job.written, staged.written, strict=True))
            made = {path: Made(origin, content_key([file])) for path, file in files.items()}
            for path, record in present.items():
                if record is None and content_key([job.folder / path]) != made[path].content:
                    raise KeptError(f"{path} has no record, and is not what this run would make")
            for path in files.keys() - present.keys():
                make_folder(job.folder / path.parent, job.read)
                with (
                    files[path].open("rb") as source,
                    atomic_write(job.folder / path, inputs=job.read, overwrite=False) as copy,
                ):
                    shutil.copyfileobj(source, copy)
        return _Done(entry, made)

    def _despeckle(self, job: Job, overwrite: bool) -> Entry:
        start = time.perf_counter()
        maps: dict[str, Any] = {
            f"save_{kind}": job.folder / path for kind, path in job.maps.items()
        }
        report = despeckle_file(
            job.sources[0] if len(job.sources) == 1 else job.sources,
            job.folder / job.output,
            overwrite=overwrite,
            warn=False,
            **(self.options | maps),
        )
        return {
            "status": "written",
            "frames": report.n_frames,
            "shape": report.frame_shape,
            "spacing_mm": report.spacing,
            "filtered_fraction": round(report.filtered_fraction, 4),
            "anatomy_removed": round(report.anatomy_removed, 4),
            "seconds": round(time.perf_counter() - start, 3),
            "warnings": report.warnings,
        }


def _as_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return all that a result depends on but its input, under the names that users know."""
    mask = options["mask"]
    if isinstance(mask, np.ndarray):
        options = options | {"mask": f"no. {digest(mask.shape, np.packbits(mask).tobytes())}"}
    elif mask:
        options = options | {"mask": None, "whole_frame": "given"}
    return {"the version": __version__} | {
        f"--{name.replace('_', '-')}": value
        for name, value in options.items()
        if value is not None and value is not False
    }


def _record(ledger: Ledger, outcome: Outcome[_Task, _Done]) -> None:
    if outcome.value is not None:
        for path, made in outcome.value.made.items():
            ledger.add(path, made)


def _report(outcome: Outcome[_Task, _Done]) -> Entry:
    """Print what went wrong with a job, and return its entry."""
    job = outcome.item.job
    entry: Entry = {"input": job.shown, "output": str(job.output)}
    if outcome.value is None:
        say(f"Error: {job.shown}: {outcome.error}")
        return entry | {"status": "failed", "error": outcome.error}
    entry |= outcome.value.entry
    if entry["status"] == "written":
        entry |= {kind: str(path) for kind, path in job.maps.items()}
        for warning in entry["warnings"]:
            warn(f"{job.shown}: {warning}")
    return entry


def _summarise(entries: list[Entry], plan: BatchPlan, run: CommandRun) -> None:
    if unchecked := [each["output"] for each in entries if _UNCHECKED in each.get("warnings", ())]:
        warn(f"Kept unchecked, as edited or with no record of their input: {some_of(unchecked)}.")
    statuses = Counter(entry["status"] for entry in entries)
    counts = {status: statuses[status] for status in ("written", "skipped", "failed")}
    found = plan.found
    run.emit({**counts, "unknown": found.unknown, "warnings": found.notes(), "files": entries})
    if len(entries) == counts["written"] == 1:
        names = [plan.jobs[0].output, *plan.jobs[0].maps.values()]
        run.tell(f"Wrote {', '.join(map(click.format_filename, names))}")
    elif len(entries) > 1 or counts["skipped"]:
        summary = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
        run.tell(f"{click.format_filename(plan.output)}: {summary}")
    if counts["failed"] or found.unlisted:
        raise SystemExit(1)
