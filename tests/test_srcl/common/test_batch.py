"""The batch runner, the journal, the lock and the list of inputs."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from srcl._common.batch import run_batch
from srcl._common.commands import CommandGroup
from srcl._common.inputs import find_inputs
from srcl._common.journal import open_journal
from srcl._common.output import InputFiles
from srcl._runtime import checkpoint

NOTHING = InputFiles([])


def test_a_result_is_kept_before_its_turn_comes():
    second_kept, kept = threading.Event(), []

    def keep(outcome):
        kept.append(outcome.item)
        second_kept.set()

    outcomes = run_batch(lambda n: n or second_kept.wait(50), [0, 1], n_jobs=2, keep=keep)
    assert [outcome.value for outcome in outcomes] == [True, 1]
    assert kept == [1, 0]


def test_closing_a_batch_stops_the_work_in_hand_and_starts_no_more():
    started, before = [], threading.active_count()

    def work(number):
        started.append(number)
        deadline = time.monotonic() + 50
        while number and time.monotonic() < deadline:
            checkpoint()
            time.sleep(0.001)
        assert not number

    kept = []
    outcomes = run_batch(work, range(100), n_jobs=2, progress=False, keep=kept.append)
    assert next(outcomes).error is None
    outcomes.close()
    assert len(started) <= 3
    assert len(kept) == 1
    assert not [t for t in threading.enumerate()[before:] if t.name.startswith("ThreadPool")]


CLUSTER = """
import sys, distributed
cluster = distributed.LocalCluster(
    n_workers=1, threads_per_worker=1, processes=False,
    host="127.0.0.1", protocol="tcp", dashboard_address=None,
)
print(cluster.scheduler_address, flush=True)
sys.stdin.read()
"""


def test_a_scheduler_that_goes_away_is_a_clear_error_after_the_finished_work(caplog):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], text=True, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        outcomes = run_batch(time.sleep, [0] + [0.1] * 600, scheduler=address)
        assert next(outcomes).error is None
        cluster.kill()
        rest = []
        with pytest.raises(ConnectionError, match="went away"):
            rest.extend(outcomes)
    assert [outcome.error for outcome in rest if outcome.error] == []
    assert [record.message for record in caplog.records if record.exc_info] == []


def test_a_journal_outlives_interruptions_and_a_cut_line(tmp_path):
    output = tmp_path / "grades.csv"
    for key in "ab":
        with pytest.raises(KeyboardInterrupt), open_journal(output, NOTHING) as journal:
            journal.record(key, [key])
            raise KeyboardInterrupt
        [path] = tmp_path.iterdir()
        path.write_bytes(path.read_bytes() + b'\n{"key": "c", "val')
    with open_journal(output, NOTHING) as journal:
        assert [journal.recall(key) for key in "abc"] == [["a"], ["b"], None]
        journal.clear()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("alias", ["./grades.csv", "link"])
def test_a_second_run_on_one_output_is_refused_under_any_name(tmp_path, alias, request):
    if alias == "link":
        request.getfixturevalue("symlinks")
        (tmp_path / alias).symlink_to("grades.csv")
    with open_journal(tmp_path / "grades.csv", NOTHING):
        for name in ("grades.csv", alias):
            with pytest.raises(OSError, match="Another run is writing"):
                open_journal(tmp_path / name, NOTHING).__enter__()
    with open_journal(tmp_path / alias, NOTHING):
        pass


def test_files_of_unknown_formats_are_counted_and_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/deep").mkdir(parents=True)
    for name in ["a.png", ".hidden", "out.csv", *(f"deep/{n:02}.xyz" for n in range(14))]:
        Path("in", name).touch()
    found = find_inputs(["in"], lambda path: path.suffix == ".png", exclude=["in/out.csv"])
    assert [item.relative for item in found.files] == [Path("a.png")]
    [note] = found.notes()
    assert note.startswith("Left out 14 files") and note.endswith("11.xyz' and 2 more.")


def test_a_lack_of_memory_is_one_line():
    def exhaust():
        raise MemoryError("Unable to allocate 9 TiB")

    result = CliRunner().invoke(
        CommandGroup(commands=[click.Command("fit", callback=exhaust)]), "fit"
    )
    assert (result.exit_code, result.output) == (
        1,
        "Error: Out of memory. Unable to allocate 9 TiB\n",
    )
