"""``--resume`` skips what is truly done, says what is not, and replaces nothing."""

import itertools
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from permissions import mode, posix_only, unlistable, usual_umask
from scan_cases import run, speckle

from kpca_nlm import classic
from kpca_nlm.io import despeckle_file
from srcl._common.journal import locked

NAMES = ["a.npy", "b.npy", "c.npy"]
QUICK = ("--method", "lee", "--whole-frame", "-j", 1)


def scan(seed):
    return speckle((16, 16), seed).astype(np.float32)


def make_folders():
    for index, folder in enumerate("AB"):
        Path(folder).mkdir()
        for offset, name in enumerate(NAMES):
            np.save(f"{folder}/{name}", scan(3 * index + offset))


@pytest.fixture(autouse=True)
def _folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_folders()


def outputs():
    return {path.name: path.read_bytes() for path in Path().glob("out/*")}


def resume(*arguments):
    result = run(*arguments, "-o", "out", "--resume", "--json", *QUICK)
    return result, [entry["status"] for entry in json.loads(result.stdout)["files"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["B"], "a.npy was made from another input"),
        (["A", "-s", 0.5], "--strength was 1.0 and is now 0.5"),
        (["A", "--size", 5], "--size was not given and is now 5"),
        (["A", "--stack", "frames"], "--stack was auto and is now frames"),
    ],
)
def test_outputs_of_other_inputs_or_settings_are_kept_and_reported(arguments, cause):
    run("A", "-o", "out", *QUICK)
    before = outputs()
    result, statuses = resume(*arguments)
    assert (result.exit_code, statuses) == (1, ["failed"] * 3)
    assert cause in result.stderr and "--overwrite" in result.stderr
    assert outputs() == before
    assert resume("A")[1] == ["skipped"] * 3


def test_a_changed_input_is_reported_and_a_touched_or_moved_one_is_not():
    run("A", "-o", "out", *QUICK)
    np.save("A/b.npy", scan(99))
    os.utime("A/c.npy", (0, 0))
    result, statuses = resume("A")
    assert statuses == ["skipped", "failed", "skipped"]
    assert (
        f"{Path('out/b.npy')} was made from another input, or its input has changed"
        in result.stderr
    )
    os.rename("A", "moved")
    os.remove("out/b.npy")
    result, statuses = resume("moved")
    assert (statuses, result.stderr) == (["skipped", "written", "skipped"], "")


def test_another_mask_is_reported():
    np.save("mask.npy", np.tri(16))
    words = ("A", "-o", "out", "--method", "lee", "--mask", "mask.npy", "--resume")
    assert run(*words).exit_code == run(*words).exit_code == 0
    np.save("mask.npy", np.tri(16).T)
    assert "--mask was" in run(*words).stderr


def test_outputs_with_no_record_are_skipped_and_named():
    Path("out").mkdir()
    Path("out/b.npy").write_bytes(b"from an earlier version")
    result, statuses = resume("A")
    assert (result.exit_code, statuses) == (0, ["written", "skipped", "written"])
    assert "no record" in result.stderr and "b.npy" in result.stderr
    assert outputs()["b.npy"] == b"from an earlier version"
    result, statuses = resume("A", "--save-mask", "masks")
    assert statuses == ["written", "failed", "written"]
    assert outputs()["b.npy"] == b"from an earlier version"
    assert sorted(os.listdir("masks")) == ["a_mask.npy", "c_mask.npy"]


def test_one_file_leaves_a_record_only_when_it_is_to_be_resumed():
    run("A/a.npy", "-o", "one.npy", *QUICK)
    assert sorted(os.listdir()) == ["A", "B", "one.npy"]
    run("A/a.npy", "-o", "two.npy", "--resume", *QUICK)
    assert "another input" in run("B/a.npy", "-o", "two.npy", "--resume", *QUICK).stderr


def test_records_hold_no_names_and_go_inside_a_mounted_folder(monkeypatch):
    Path("out").mkdir()
    monkeypatch.setattr("os.path.ismount", lambda path: path.name == "out")
    run("A", "-o", "out", *QUICK)
    assert sorted(os.listdir()) == ["A", "B", "out"]
    assert ".npy" not in Path("out/.kpca-nlm.resume").read_text()
    assert resume("B")[1] == ["failed"] * 3


def test_a_second_run_on_one_output_is_refused():
    with locked(Path("out")):
        result = run("A", "-o", "out", "--resume", *QUICK)
    assert (result.exit_code, outputs()) == (1, {})
    assert "Another run is writing" in result.stderr


def test_a_job_that_a_cluster_repeats_succeeds_and_a_lost_cluster_keeps_it(monkeypatch):
    def failing_cluster(function, items, _address):
        function(items[0])  # Its worker dies before it answers.
        yield 0, (function(items[0]), None)
        function(items[1])
        raise ConnectionError("The Dask scheduler went away.")

    monkeypatch.setattr("srcl._common.batch._on_cluster", failing_cluster)
    result = run("A", "-o", "out", "--scheduler", "unused", *QUICK)
    assert (result.exit_code, result.stderr) == (1, "Error: The Dask scheduler went away.\n")
    result, statuses = resume("A", "-s", 2)
    assert statuses == ["failed", "skipped", "written"]
    assert f"no record of their input: {str(Path('out/b.npy'))!r}" in result.stderr


def test_files_of_one_size_and_time_that_change_places_are_reported():
    for name in NAMES:
        os.utime(f"A/{name}", (0, 0))
    run("A", "-o", "out", *QUICK)
    for old, new in (("a", "x"), ("b", "a"), ("x", "b")):
        os.rename(f"A/{old}.npy", f"A/{new}.npy")
    before = outputs()
    assert resume("A")[1] == ["failed", "failed", "skipped"]
    assert outputs() == before
    assert resume("A", "--overwrite")[1] == ["written", "written", "skipped"]
    assert outputs() == before | {"a.npy": before["b.npy"], "b.npy": before["a.npy"]}


@pytest.mark.parametrize("suffix", ["npy", "mhd"])
def test_a_missing_file_is_added_and_an_edited_one_beside_it_stays(suffix):
    words = ("A", "--save-mask", "masks", "--format", suffix)
    resume(*words)
    whole, masks = outputs(), sorted(os.listdir("masks"))
    Path(f"masks/a_mask.{suffix}").write_bytes(b"corrected")
    Path(f"out/a.{suffix}").unlink()
    Path(f"masks/b_mask.{suffix}").unlink()
    Path(f"out/b.{suffix}").write_bytes(b"annotated")
    assert resume(*words)[1] == ["written", "written", "skipped"]
    assert outputs() == whole | {f"b.{suffix}": b"annotated"}
    assert Path(f"masks/a_mask.{suffix}").read_bytes() == b"corrected"
    assert sorted(os.listdir("masks")) == masks


def test_earlier_outputs_are_inputs_only_if_there_is_nothing_else():
    run("A", "-o", "A/clean", "--save-mask", "A/masks", *QUICK)
    run("A", "-o", "A", "--format", "npz", *QUICK)
    run("A/a.npy", "-o", "A/one.npy", "--resume", *QUICK)
    result, _ = resume("A")
    assert sorted(outputs()) == NAMES
    assert "Left out 10 files that an earlier run made" in result.stderr
    assert run("A/clean", "-o", "twice", *QUICK).stdout == "twice: 3 written\n"


def test_a_folder_that_cannot_be_read_is_named_and_the_rest_go_on():
    Path("A/lost+found").mkdir()
    with unlistable("lost+found"):
        result, statuses = resume("A")
    assert (result.exit_code, statuses) == (1, ["written"] * 3)
    assert "lost+found" in result.stderr


@posix_only
def test_outputs_and_records_are_as_private_as_their_scans():
    for path, permissions in {"A": 0o755, "A/a.npy": 0o600, "A/b.npy": 0o644, "B": 0o700}.items():
        os.chmod(path, permissions)
    with usual_umask():
        run("A", "-o", "out", "--format", "mhd", "--save-removed", "removed", *QUICK)
        run("B", "-o", "closed", *QUICK)
    private = ["out/a.mhd", "out/a.raw", "removed/a_removed.raw", ".out.resume", "closed/a.npy"]
    assert [mode(path) for path in private] == [0o600] * 5
    assert (mode("out/b.mhd"), mode("closed")) == (0o644, 0o700)


FOLDERS, FILES = st.sampled_from("AB"), st.sampled_from(NAMES)
RUNS = st.tuples(
    st.just("run"),
    FOLDERS,
    st.sampled_from([1, 1, 0.5]),
    st.sampled_from(["--resume", "--resume", "--overwrite", "--quiet"]),
    st.none() | st.integers(0, 5),  # The kill comes before or after the writing of a file.
)
STEPS = st.one_of(
    RUNS, RUNS, st.tuples(st.just("edit"), FOLDERS, FILES), st.tuples(st.just("delete"), FILES)
)


@settings(max_examples=30)
@given(st.lists(STEPS, min_size=3, max_size=8))
def test_any_order_of_runs_kills_and_edits_keeps_every_finished_result(
    tmp_path, monkeypatch, steps
):
    monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
    make_folders()
    seeds = {
        (folder, name): seed for seed, (folder, name) in enumerate(itertools.product("AB", NAMES))
    }
    made, recorded, fresh_seeds = {}, {}, itertools.count(100)

    def run_until(folder, strength, flag, kill):
        moments = itertools.count()

        def mortal(source, output, **options):
            if next(moments) == kill:
                raise KeyboardInterrupt
            report = despeckle_file(source, output, **options)
            made[output.name] = seeds[folder, output.name], strength
            if next(moments) == kill:
                raise KeyboardInterrupt
            recorded[output.name] = made[output.name]
            return report

        monkeypatch.setattr("kpca_nlm.cli._batch.despeckle_file", mortal)
        return run(folder, "-o", "out", "-s", strength, flag, "--json", *QUICK)

    for kind, *words in steps:
        if kind == "edit":
            seeds[*words] = next(fresh_seeds)
            np.save(Path(*words), scan(seeds[*words]))
            continue
        if kind == "delete":
            Path("out", *words).unlink(missing_ok=True)
            made.pop(*words, None)
            continue
        (folder, strength, flag, _), before, earlier = words, outputs(), dict(made)
        unsure = {name for name in made if made[name] != recorded.get(name)}
        result = run_until(*words)
        if flag != "--overwrite":
            assert before.items() <= outputs().items()
        if result.exit_code == 130:
            with open(".out.resume", "a") as records:
                records.write('\n{"key": "cut sho')
            continue
        for name, entry in zip(NAMES, json.loads(result.stdout)["files"], strict=True):
            if name in unsure and flag == "--resume":  # It was killed between file and record.
                assert entry["status"] == "failed" or entry["warnings"]
                continue
            is_done = flag == "--resume" and earlier.get(name) == (seeds[folder, name], strength)
            is_free = flag == "--overwrite" or name not in earlier
            assert entry["status"] == ("written" if is_free else "skipped" if is_done else "failed")
            assert not entry.get("warnings") or is_free
    assert sorted(outputs()) == sorted(made)
    for name, (seed, strength) in made.items():
        expected = classic.lee(scan(seed), noise=strength * classic.default_noise(scan(seed)))
        np.testing.assert_allclose(np.load(f"out/{name}"), expected, rtol=1e-5)
