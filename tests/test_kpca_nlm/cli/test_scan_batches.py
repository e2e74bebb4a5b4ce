import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scan_cases import dicom, is_smoothed, run, save, speckle

from kpca_nlm.io import despeckle_file, read_scan, write_scan
from srcl._common.batch import run_batch

NAMES = ["a.png", "b.png", "visit 2/échographie.png"]


@pytest.fixture(autouse=True)
def _archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/visit 2").mkdir(parents=True)
    for seed, name in enumerate(NAMES):
        Image.fromarray(speckle(seed=seed)).save(f"in/{name}")


def contents(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_folder_is_mirrored_whatever_the_number_of_jobs():
    Path("in/._a.png").write_bytes(b"a resource fork")
    result = run("in", "-o", "one", "-j", 1)
    assert (result.exit_code, result.stdout, result.stderr) == (0, "one: 3 written\n", "")
    assert run("in", "-o", "three", "-j", 3, "--quiet").output == ""
    assert sorted(contents("one")) == NAMES
    assert contents("one") == contents("three")
    assert is_smoothed(speckle(seed=1), np.array(Image.open("one/b.png")))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_bad_files_are_reported_and_the_rest_go_on(n_jobs):
    Path("in/ab.png").write_text("not a picture")
    result = run("in", "absent.png", "-o", "out", "--json", "-j", n_jobs)
    assert result.exit_code == 1
    assert sorted(contents("out")) == NAMES
    report = json.loads(result.stdout)
    assert (report["written"], report["skipped"], report["failed"]) == (3, 0, 2)
    failed = [entry for entry in report["files"] if entry["status"] == "failed"]
    assert [Path(entry["input"]).name for entry in failed] == ["ab.png", "absent.png"]
    assert result.stderr.splitlines() == [f"Error: {e['input']}: {e['error']}" for e in failed]


def test_an_existing_output_is_replaced_only_on_request():
    Path("out").mkdir()
    Path("out/a.png").write_bytes(b"precious")
    result = run("in", "-o", "out")
    assert result.exit_code == 1
    assert "--overwrite" in result.stderr
    assert contents("out")["a.png"] == b"precious"
    assert run("in", "-o", "out", "--overwrite").exit_code == 0
    assert is_smoothed(speckle(), np.array(Image.open("out/a.png")))


def test_a_failure_leaves_the_file_that_it_was_to_replace():
    path = save(dicom(speckle((3, 64, 80))), Path("cut.dcm"))
    path.write_bytes(path.read_bytes()[:-100])
    Path("out.dcm").write_bytes(b"precious")
    assert run(path, "-o", "out.dcm", "--overwrite", "--whole-frame").exit_code == 1
    assert Path("out.dcm").read_bytes() == b"precious"


def test_resume_does_only_what_is_missing():
    run("in", "-o", "out")
    whole = contents("out")
    Path("out/b.png").unlink()
    Path("out/a.png").write_bytes(b"done before")
    result = run("in", "-o", "out", "--resume")
    assert (result.exit_code, result.stdout) == (0, "out: 1 written, 2 skipped\n")
    assert contents("out") == whole | {"a.png": b"done before"}


@pytest.mark.parametrize(
    "arguments",
    [
        "in -o in",
        "in/a.png -o in/../in/a.png",
        "in/a.png -o linked.png",
        "in/a.png -o in/b.png --mask in/b.png",
    ],
)
def test_an_input_is_never_overwritten(arguments):
    os.link("in/a.png", "linked.png")
    before = contents(".")
    result = run(*arguments.split(), "--overwrite")
    assert result.exit_code == 1
    assert "never overwritten" in result.stderr
    assert contents(".") == before


def test_the_python_functions_overwrite_no_more_than_the_command():
    before, scan = contents("."), read_scan("in/a.png")
    with pytest.raises(ValueError, match="never overwritten"):
        despeckle_file("in/a.png", "in/a.png", overwrite=True)
    with pytest.raises(ValueError, match="never overwritten"):
        despeckle_file("in/a.png", "in/b.png", mask="in/b.png", overwrite=True)
    with pytest.raises(FileExistsError):
        write_scan("in/b.png", scan.frames(), like=scan)
    assert contents(".") == before


def test_an_output_folder_inside_the_input_is_not_read_back():
    run("in", "-o", "in/clean")
    assert run("in", "-o", "in/clean", "--resume").stdout == "in/clean: 3 skipped\n"


def test_files_of_one_name_do_not_meet():
    Image.fromarray(speckle()).save("in/visit 2/a.png")
    assert run("in/a.png", "in/visit 2/a.png", "-o", "out").exit_code == 0
    assert sorted(contents("out")) == ["a.png", "visit 2/a.png"]
    Image.fromarray(speckle()).save("in/a.bmp")
    result = run("in", "-o", "tiffs", "--format", "tif", "--overwrite")
    assert result.exit_code == 1
    assert "is already the output of" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in -o out.png", "must be a folder"),
        ("in -o out --mask in/a.png --whole-frame", "not both"),
        ("in -o out --strength nan", "--strength"),
        ("in -o out --strength 101", "--strength"),
        ("in -o out --jobs 0", "--jobs"),
        ("in/a.png -o out.png --format tif", "--format is for a folder"),
        ("empty -o out", "no file of a known format"),
    ],
)
def test_a_wrong_command_does_nothing(arguments, cause):
    Path("empty").mkdir()
    result = run(*arguments.split())
    assert result.exit_code != 0
    assert cause in result.stderr
    assert sorted(os.listdir()) == ["empty", "in"]


def test_memory_does_not_grow_with_the_length_of_a_loop():
    peaks = []
    for n_frames in (8, 8, 80):
        save(dicom(np.tile(speckle((8, 96, 128)), (n_frames // 8, 1, 1))), "loop.dcm")
        tracemalloc.start()
        despeckle_file("loop.dcm", "out.dcm", overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 20 * 96 * 128


# Holds each loop at its last frame, so that the signal is sure to find files half written.
STALLING_COMMAND = """
import os, signal, time
from kpca_nlm.cli import main
from kpca_nlm.io import Scan
from srcl._runtime import checkpoint

def stalling(scan, *indices, frames=Scan.frames):
    for index, frame in enumerate(frames(scan, *indices)):
        if index == 19:
            os.write(1, b"stalled\\n")
            for _ in range(6000):
                time.sleep(0.01)
                checkpoint()
        yield frame

Scan.frames = stalling
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("name", "n_jobs", "status"),
    [("SIGINT", 1, 130), ("SIGINT", 2, 130), ("SIGTERM", 2, 143), ("SIGKILL", 2, -9)],
)
def test_a_stopped_run_leaves_no_partial_file_and_resumes(name, n_jobs, status):
    for loop in ("x", "y"):
        np.save(f"in/{loop}.npy", speckle((20, 48, 64)))
    command = [
        sys.executable,
        "-c",
        STALLING_COMMAND,
        "despeckle",
        "in",
        "-o",
        "out",
        f"-j{n_jobs}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert [process.stdout.readline() for _ in range(n_jobs)] == [b"stalled\n"] * n_jobs
        process.send_signal(getattr(signal, name))
        _, errors = process.communicate(timeout=50)
    assert process.returncode == status
    assert b"Traceback" not in errors
    assert sorted(contents("out")) == NAMES
    assert run("in", "-o", "out", "--resume").stdout == "out: 2 written, 3 skipped\n"
    run("in", "-o", "unbroken")
    assert contents("out") == contents("unbroken")


def test_a_batch_keeps_its_order_and_runs_items_together():
    both_started = threading.Barrier(2, timeout=50)

    def work(item):
        if item < 2:
            both_started.wait()
        time.sleep(0.05 * (item == 0))
        return 1 / (item - 3)

    outcomes = list(run_batch(work, range(50), n_jobs=2))
    assert [outcome.item for outcome in outcomes] == list(range(50))
    assert [outcome.value for outcome in outcomes[:5]] == [-1 / 3, -1 / 2, -1, None, 1]
    assert outcomes[3].error == "ZeroDivisionError: division by zero"


def test_a_cluster_writes_the_same_files():
    from distributed import LocalCluster

    Path("in/bad.png").write_text("not a picture")
    run("in", "-o", "here")
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        result = run("in", "-o", "there", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 4
    assert result.exit_code == 1
    assert "bad.png: The file is not a JPEG, PNG" in result.stderr
    assert sorted(contents("there")) == NAMES
    assert contents("there") == contents("here")


def test_a_missing_dask_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run("in", "-o", "out", "--scheduler", "inproc://unused")
    assert result.exit_code == 1
    assert "pip install distributed" in result.stderr
