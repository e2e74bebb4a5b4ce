"""No order of runs, kills and edits changes what a run finished or a person wrote."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from command_helpers import column, read_csv, run, write_table
from hypothesis import example, given, settings
from hypothesis import strategies as st
from permissions import mode, posix_only, unlistable, usual_umask

import srcl
from srcl._common.journal import locked
from srcl.batch._worker import GradeWorker

RESUME = ("-o", "g.csv", "--resume", "-j1")
RELEASED = Path(__file__).parents[1] / "io" / "models" / "samples"


@contextmanager
def watching(stop_after=None):
    """Yield the names graded in this block, and press Ctrl-C when there are enough of them."""
    names, assess = [], GradeWorker.__call__

    def watched(self, rows):
        if stop_after is not None and len(names) >= stop_after:
            raise KeyboardInterrupt
        names.extend(row.name for row in rows)
        return assess(self, rows)

    with mock.patch.object(GradeWorker, "__call__", watched):
        yield names


@pytest.fixture
def few(study):
    """Three photographs in a/, three others under their names in b/, and a list of the names."""
    for i in range(6):
        Path("ab"[i // 3]).mkdir(exist_ok=True)
        shutil.copy(f"images/eye{i:02}.png", f"{'ab'[i // 3]}/{i % 3}.png")
    write_table("list.csv", ["file"], [[f"{i}.png"] for i in range(3)])


def test_grading_resumes_after_ctrl_c_to_the_same_files(few):
    command = ("grade", "m.srcl", "a", "b", "-o", "g.csv", "--report", "g.html", "-j1")
    run(*command)
    for suffix in (".csv", ".html"):
        Path("g" + suffix).rename("whole" + suffix)
    with watching(stop_after=4):
        run(*command, status=130)
    assert not list(Path().glob("g.*"))
    with open(".g.csv.resume", "ab") as journal:
        journal.write(b'\n{"key": "cut sho')
    with watching() as graded:
        run(*command, "--resume")
    assert len(graded) == 2
    for suffix in (".csv", ".html"):
        assert Path("g" + suffix).read_bytes() == Path("whole" + suffix).read_bytes()
    assert not Path(".g.csv.resume").exists()


def edit(change, **dialect):
    """Save the table as a person would, with these changes to each row."""
    rows = [row | change(row) for row in read_csv("g.csv")]
    with open("g.csv", "w", newline="", encoding="utf-8-sig" if dialect else "utf-8") as file:
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return rows


def swap(one, other):
    for old, new in ((one, "spare"), (other, one), ("spare", other)):
        os.rename(old, new)


def pictures_in(report):
    return set(re.findall(r"jpeg;base64,([\w+/=]+)", Path(report).read_text("utf-8")))


def test_a_changed_input_keeps_its_row_and_is_reported_until_it_may_be_replaced(few):
    command = ("grade", "m.srcl", "a", *RESUME)
    first = json.loads(run(*command, "--json").stdout)["results"]
    for old, new in zip(first, json.loads(run(*command, "--json").stdout)["results"], strict=True):
        assert (new.pop("warnings"), new.pop("caveats")) == (
            old.pop("warnings"),
            old.pop("caveats"),
        )
        assert new == pytest.approx(old)
    before = edit(lambda row: {"note": "seen"})
    shutil.copy("a/0.png", "a/2.png")
    shutil.copy("b/0.png", "a/new.png")
    with watching() as graded:
        assert "2.png: Its row was made from another input" in run(*command, status=1).stderr
    assert [Path(name).name for name in graded] == ["new.png"]
    added = read_csv("g.csv")
    assert added[:3] == before and len(added) == 4
    run(*command, "--overwrite")
    zero, one, two, new = read_csv("g.csv")
    assert [zero, one, new] == [*before[:2], added[3]]
    assert (two["grade"], two["note"]) == (zero["grade"], "seen")


def test_a_photograph_is_known_by_its_content_under_any_name(few):
    run("grade", "m.srcl", "a", *RESUME)
    before = Path("g.csv").read_bytes()
    os.utime("a/0.png", (0, 0))
    shutil.copytree("a", "copy")
    Path("copy/1.png").rename("copy/renamed.png")
    for inputs in ([Path("a").resolve()], ["b/../a"], ["list.csv", "--images", "a"], ["copy"]):
        with watching() as graded:
            result = run("grade", "m.srcl", *inputs, *RESUME)
        assert (graded, Path("g.csv").read_bytes()) == ([], before)
        assert ("under another name" in result.stderr) == (inputs == ["copy"])


def test_rows_and_their_notes_follow_photographs_that_change_places(few):
    run("grade", "m.srcl", "a", *RESUME)
    zero, one, two = edit(lambda row: {"note": f"was {row['file']}"})
    swap("a/1.png", "a/2.png")
    assert "under another name" in run("grade", "m.srcl", "a", *RESUME).stderr
    assert read_csv("g.csv") == [zero, two | {"file": one["file"]}, one | {"file": two["file"]}]


def test_edits_outlast_a_run_that_asks_for_more_and_reach_its_report(few):
    Path("a/broken.png").write_text("no picture")
    run("grade", "m.srcl", "a", *RESUME, status=1)
    grades = iter(["0.91", "too dark", "", ""])
    before = edit(lambda row: {"grade": next(grades), "high": "", "note": "=1+1"})
    more = ("--threshold", 0.5, "--report", "g.html")
    run("grade", "m.srcl", "a", *RESUME, *more, status=1)
    after = read_csv("g.csv")
    assert [{name: row[name] for name in before[0]} for row in after] == before
    assert [bool(row["probability"]) for row in after] == [True, True, True, False]
    page = Path("g.html").read_text("utf-8")
    assert ">0.91<" in page and "too dark" in page
    shutil.copy("b/0.png", "a/broken.png")
    run("grade", "m.srcl", "a", *RESUME, *more)
    *others, mended = read_csv("g.csv")
    assert others == after[:3]
    assert (bool(mended["grade"]), mended["error"], mended["note"]) == (True, "", "=1+1")


def test_a_table_that_a_spreadsheet_saved_grows_in_that_form(few):
    run("grade", "m.srcl", "a", *RESUME)
    edit(lambda row: {"grade": row["grade"].replace(".", ","), "": "a;\nb"}, delimiter=";")
    before = Path("g.csv").read_bytes()
    run("grade", "m.srcl", "a", "b/0.png", *RESUME)
    after = Path("g.csv").read_bytes()
    assert after.startswith(before)
    assert re.fullmatch(rb'"b.0.png";0,\d+;.*\r\n', after.removeprefix(before))


def test_an_edit_that_is_saved_during_a_run_is_kept(few):
    run("grade", "m.srcl", "a", *RESUME)
    assess = GradeWorker.__call__

    def with_an_edit(self, rows):
        edit(lambda row: {"note": "meanwhile"})
        return assess(self, rows)

    with mock.patch.object(GradeWorker, "__call__", with_an_edit):
        run("grade", "m.srcl", "b/0.png", *RESUME)
    assert [row["note"] for row in read_csv("g.csv")] == ["meanwhile"] * 3 + [""]


def test_a_report_grows_with_its_own_table_alone_and_only_until_it_is_edited(few):
    report = ("--report", "g.html")
    run("grade", "m.srcl", "a", *RESUME, *report)
    first = pictures_in("g.html")
    shutil.rmtree("a")
    run("grade", "m.srcl", "b", *RESUME, *report)
    assert len(first) >= 3 and first < pictures_in("g.html")
    page = Path("g.html").read_bytes()
    other = ("grade", "m.srcl", "b", "-o", "other.csv", "--resume")
    run(*other)
    assert "made for other.csv" in run(*other, *report, status=1).stderr
    Path("g.html").write_bytes(page + b"signed")
    assert "edited" in run("grade", "m.srcl", "b", *RESUME, *report, status=1).stderr
    assert Path("g.html").read_bytes() == page + b"signed"


def test_corrected_outlines_stay_and_are_never_graded(few):
    command = ("grade", "starter:disc", "a", *RESUME)
    run(*command, "--outlines", "a/o")
    Path("a/o/0.png").write_bytes(b"corrected")
    Path("g.csv").unlink()
    run(*command, "--outlines", "a/o", "--report", "g.html", "--threshold", 0.5)
    assert Path("a/o/0.png").read_bytes() == b"corrected"
    assert [row["outlines"] for row in read_csv("g.csv")] == [f"a/o/{i}.png" for i in range(3)]
    printed = run("grade", "m.srcl", "a")
    assert "3 graded" in printed.stderr and "3 files that an earlier run made" in printed.stderr


def test_a_folder_that_cannot_be_read_is_named_and_the_rest_go_on(few):
    Path("a/lost+found").mkdir()
    with unlistable("lost+found"):
        assert "lost+found" in run("grade", "m.srcl", "a", *RESUME, status=1).stderr
    assert len(read_csv("g.csv")) == 3


@posix_only
def test_outputs_and_journals_are_as_private_as_the_photographs(few):
    command = ("grade", "starter:disc", "a", *RESUME, "--report", "g.html", "--outlines", "o")
    for path in Path("a").iterdir():
        path.chmod(0o600 if path.name == "0.png" else 0o644)
    Path("a").chmod(0o755)
    Path("images/eye00.png").chmod(0o600)
    with usual_umask():
        with watching(stop_after=2):
            run(*command, status=130)
        assert mode(".g.csv.resume") == 0o600
        run(*command)
        run("fit", "t.csv", "--task", "disc", "-o", "new.srcl")
    private = ["g.csv", "g.html", ".g.html.resume", "o/0.png", ".o.resume", "new.srcl"]
    assert ([mode(path) for path in private], mode("o/1.png")) == ([0o600] * 6, 0o644)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--threshold 0.5 --confidence 0.5", "--confidence was 0.9 and is now 0.5"),
        ("--threshold 0.6", "--threshold was 0.5 and is now 0.6"),
        ("", "--threshold was 0.5 and is now not given"),
    ],
)
def test_grades_made_with_other_settings_are_not_mixed(few, options, cause):
    run("grade", "m.srcl", "a/0.png", *RESUME)
    run("grade", "m.srcl", "a/0.png", *RESUME, "--threshold", 0.5)
    [row] = read_csv("g.csv")
    assert 0 <= float(row["probability"]) <= 1
    assert cause in run("grade", "m.srcl", "a", *RESUME, *options.split(), status=1).stderr
    other = RELEASED / "format1-disc.srcl"
    assert "the model was" in run("grade", other, "a", *RESUME, "--threshold", 0.5, status=1).stderr
    assert read_csv("g.csv") == [row]


@pytest.mark.parametrize("inputs", ["list.csv --images a", "a/0.png a/1.png a/2.png"])
def test_photographs_that_are_moved_away_or_spoilt_keep_their_grades(few, inputs):
    command = ("grade", "m.srcl", *inputs.split(), *RESUME)
    run(*command)
    before = read_csv("g.csv")
    Path("a/0.png").unlink()
    assert "no longer found" in run(*command).stderr
    assert read_csv("g.csv") == before
    Path("a/1.png").write_text("no picture")
    assert "1.png: Its row was made from another input" in run(*command, status=1).stderr
    assert read_csv("g.csv") == before


def test_a_study_that_is_moved_or_renamed_gets_no_second_row(few, tmp_path_factory):
    run("grade", "m.srcl", "list.csv", "--images", "a", *RESUME)
    Path("a").rename("renamed")
    command = ("grade", "m.srcl", "list.csv", "--images", "renamed", *RESUME)
    run(*command)
    with chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "study")):
        run(*command)
        assert [row["found_in"] for row in read_csv("g.csv")] == ["a"] * 3


def test_a_name_used_again_for_another_patient_keeps_both(few):
    for patient, picture in (("p1", "a/1.png"), ("p2", "a/2.png")):
        shutil.copy(picture, "a/0.png")
        write_table("today.csv", ["file", "patient"], [["a/0.png", patient]])
        run("grade", "m.srcl", "today.csv", *RESUME)
    assert [row["patient"] for row in read_csv("g.csv")] == ["p1", "p2"]


def test_outlines_of_equal_names_stay_apart_and_a_lost_one_is_made_again(few):
    def grade(folder):
        run("grade", "starter:disc", "list.csv", "--images", folder, "--outlines", "o", *RESUME)
        return {row["outlines"]: Path(row["outlines"]).read_bytes() for row in read_csv("g.csv")}

    write_table("list.csv", ["file"], [["0.png"]])
    first, both = grade("a"), grade("b")
    assert list(both) == ["o/0.png", "o/b/0.png"] and both["o/0.png"] == first["o/0.png"]
    Path("o/b/0.png").unlink()
    assert grade("b") == both


def test_a_run_that_would_drop_an_interrupted_one_is_refused(few):
    with watching(stop_after=2):
        run("grade", "m.srcl", "a", "-o", "g.csv", "-j1", status=130)
    for options in (["-o", "g.csv"], [*RESUME, "--confidence", 0.5]):
        assert "finished 2 grades" in run("grade", "m.srcl", "b", *options, status=1).stderr
    run("grade", "m.srcl", "b", *RESUME)
    assert len(read_csv("g.csv")) == 5


def test_a_second_run_on_one_output_is_refused(few):
    run("grade", "m.srcl", "a", *RESUME)
    with locked(Path("g.csv")):
        assert "Another run" in run("grade", "m.srcl", "b", *RESUME, status=1).stderr
    assert len(read_csv("g.csv")) == 3


def test_rows_with_no_record_of_their_content_are_kept_and_named(tmp_path, monkeypatch):
    """The two rows are as the first release wrote them."""
    monkeypatch.chdir(tmp_path)
    Path("g.csv").write_text(
        "file,grade,low,high,confidence,warnings,error,model,key\n"
        '"\'=a",1.0043776,0.78159495,1.2271603,0.9,"","","sha256:62bf1fbf1b77","4dfe8ff3feb35315"\n'
        '"b",2.0001645,1.7773818,2.2229471,0.9,"","","sha256:62bf1fbf1b77","ad5ab956b66956b8"\n'
    )
    model = RELEASED / "format1-table.srcl"
    before, width = read_csv("g.csv"), srcl.load(model).n_features_in_
    rows = [[name, *[value] * width] for name, value in (("=a", 0.25), ("b", 0.5), ("c", 0.75))]
    write_table("t.csv", ["id", *(f"x{i}" for i in range(width))], rows)
    with watching() as graded:
        assert (
            """no record of their content: '=a', 'b'"""
            in run("grade", model, "t.csv", *RESUME).stderr
        )
    after = read_csv("g.csv")
    assert (graded, len(after)) == (["c"], 3)
    assert [{name: row[name] for name in before[0]} for row in after[:2]] == before


def test_an_unchecked_row_gains_answers_only_if_its_grade_comes_out_the_same(few):
    run("grade", "m.srcl", "a", *RESUME)
    before = edit(lambda row: {"key": "4dfe8ff3feb35315"})
    shutil.copy("b/2.png", "a/2.png")
    result = run("grade", "m.srcl", "a", *RESUME, "--threshold", 0.5, status=1)
    assert "2.png: Its row has another grade" in result.stderr
    after = read_csv("g.csv")
    assert [{name: row[name] for name in before[0]} for row in after] == before
    assert [bool(row["probability"]) for row in after] == [True, True, False]


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL and named pipes")
def test_a_killed_run_leaves_no_output_and_resumes(few):
    os.mkfifo("last.png")
    command = ["grade", "m.srcl", "a", "last.png", "-o", "g.csv", "-j1"]
    environment = os.environ | {"PYTHONPATH": str(Path(srcl.__file__).parents[1])}
    process = subprocess.Popen([sys.executable, "-m", "srcl.cli", *command], env=environment)
    # Opening the pipe returns once the run has come to it, and holds the run there.
    with process, open("last.png", "wb"):
        assert "Another run" in run(*command, "--resume", status=1).stderr
        process.kill()
    assert not Path("g.csv").exists()
    Path("last.png").unlink()
    shutil.copy("a/0.png", "last.png")
    assert "Resuming: 3 of 4" in run(*command, "--resume").stderr
    assert all(row["grade"] for row in read_csv("g.csv"))


def resume_until(stop, *arguments):
    """Resume, and stop after so many inputs, or "late": between the output and the clean-up."""
    unlink = Path.unlink

    def unlink_but_journal(path, **options):
        if stop != "late" or path.suffix != ".resume":
            unlink(path, **options)

    with (
        watching(None if stop == "late" else stop) as graded,
        mock.patch.object(Path, "unlink", unlink_but_journal),
        mock.patch("srcl.batch._measurements._ROWS_AT_ONCE", 1),
    ):
        run("grade", *arguments, *RESUME, status=None)
    return graded


STOPS = st.sampled_from([None, "late", 1, 2])
# For each name: leave it as it is, take it away, or put one of the photographs there.
CHANGES = st.tuples(*[st.sampled_from(["stay", "stay", "go", 0, 1, 2, 3])] * 2)


@pytest.fixture(scope="module")
def true_grades(original):
    files = [original / "images" / f"eye{i:02}.png" for i in range(4)]
    return {
        row["file"]: row["grade"]
        for row in srcl.load(original / "m.srcl").assess(files, warn=False)
    }


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("ab"), CHANGES, STOPS), min_size=2, max_size=5))
def test_any_history_of_photographs_keeps_every_finished_grade_once(original, true_grades, steps):
    pictures, finished, present = list(true_grades), [], {}
    with tempfile.TemporaryDirectory() as work, chdir(work):
        write_table("list.csv", ["file"], [["0.png"], ["1.png"]])
        for folder, changes, stop in [*steps, ("a", ["stay"] * 2, None)]:
            Path(folder).mkdir(exist_ok=True)
            for name, change in zip(["0.png", "1.png"], changes, strict=True):
                if change == "go":
                    Path(folder, name).unlink(missing_ok=True)
                elif change != "stay":
                    os.utime(shutil.copy(pictures[change], Path(folder, name)), (0, 0))
                    present[folder, name] = true_grades[pictures[change]]
            for name in resume_until(stop, original / "m.srcl", "list.csv", "--images", folder):
                finished += [present[folder, name]] if Path(folder, name).exists() else []
        written = [float(row["grade"]) for row in read_csv("g.csv") if row["grade"]]
    assert sorted(written) == pytest.approx(sorted(finished))


VALUES = st.lists(st.integers(0, 3), min_size=1, max_size=3)


@settings(max_examples=25)
@given(
    st.booleans(), st.lists(st.tuples(st.sampled_from("ab"), VALUES, STOPS), min_size=2, max_size=5)
)
@example(False, [("a", [1], None), ("a", [0, 0], 1)])
def test_any_history_of_tables_keeps_every_finished_grade_once(has_ids, steps):
    model = srcl.SRCLRegressor().fit([[1, 0], [1, 1], [1, 2], [1, 3]], [0, 1, 2, 3])
    finished = []
    with tempfile.TemporaryDirectory() as work, chdir(work):
        srcl.save(model, "m.srcl")
        for table, values, stop in [*steps, ("a", [0], None)]:
            rows = {
                f"row {n}": [1, value + 0.1 * (table == "b")] for n, value in enumerate(values, 2)
            }
            cells = [[name] * has_ids + vector for name, vector in rows.items()]
            write_table(f"{table}.csv", ["id"] * has_ids + ["x", "y"], cells)
            for name in resume_until(stop, "m.srcl", f"{table}.csv"):
                finished.append(rows[name])
        written = column(read_csv("g.csv"), "grade")
    expected = model.predict(finished)
    np.testing.assert_allclose(np.sort(written), np.sort(expected), atol=1e-6)
