import json
from pathlib import Path

import pytest
from command_helpers import N, read_csv, run

from srcl.batch import _references
from srcl.batch._measurements import measure


def spy_on_measuring(monkeypatch, stop_after=None):
    """Return the list of names measured from now on, and press Ctrl-C when it is long enough."""
    names = []

    def watched(model, rows, **options):
        if len(names) == stop_after:
            raise KeyboardInterrupt
        names.extend(row.name for row in rows)
        return measure(model, rows, **options)

    monkeypatch.setattr(_references, "measure", watched)
    return names


def test_a_bad_file_is_reported_and_the_rest_go_on(study):
    Path("images/eye03.png").write_text("no picture")
    Path("images/scan.heic").touch()
    result = run("grade", "m.srcl", "images", "gone.png", "-o", "g.csv", "--json", status=1)
    assert "eye03.png: The file is not a JPEG" in result.stderr
    rows, printed = read_csv("g.csv"), json.loads(result.stdout)
    assert [i for i, row in enumerate(rows) if row["error"]] == [3, N]
    assert [i for i, row in enumerate(rows) if not row["grade"]] == [3, N]
    assert "1 file of no known format" in result.stderr
    assert any("scan.heic" in text for text in printed["warnings"])
    assert (printed["n_graded"], printed["n_failed"]) == (N - 1, 2)
    assert printed["results"][0]["grade"] == pytest.approx(float(rows[0]["grade"]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit t.csv --task disc -o m.srcl", "exists already"),
        ("fit t.csv --task disc -o t.csv --overwrite", "is an input"),
        ("fit t.csv --task disc -o images/../images/eye01.png --overwrite", "is an input"),
        ("fit t.csv --task disc -o a.srcl --group-column who", "no group column 'who'"),
        ("fit t.csv --task disc -o a.srcl --encoding klingon", "not the name of"),
        ("fit t.csv --task lens --cups masks -o a.srcl", "--cups goes with --task disc"),
        ("fit t.csv --from m.srcl --task lens -o a.srcl", "task is disc"),
        ("fit t.csv --from m.srcl -o m.srcl --overwrite", "is an input"),
        ("fit images --task disc -o a.srcl", "masks with --masks"),
        ("fit images --masks masks --task disc -o a.srcl", "no mask holds a cup"),
        ("grade starter:lens images", "disc"),
        ("grade starter:disc images --outlines masks", "exists already"),
        ("grade starter:disc images --outlines images --overwrite", "is an input"),
        ("grade m.srcl t.csv --visit-column when", "no column 'when'"),
        ("grade m.srcl images -o t.csv", "exists already"),
        ("grade m.srcl images -o t.csv --resume", "Cannot resume"),
        ("grade m.srcl images -o g.csv --report t.csv --resume", "Cannot resume"),
        ("grade m.srcl t.csv -o t.csv --overwrite", "is an input"),
        ("grade m.srcl images -o g.csv --report m.srcl --overwrite", "is an input"),
        ("grade m.srcl images -o g.csv --report g.csv", "same path"),
        ("grade m.srcl images -o g.xlsx", "written as CSV"),
        ("grade t.csv images -o g.csv", "not an srcl model"),
        ("evaluate t.csv --task disc --plot images/eye01.png --overwrite", "is an input"),
        ("evaluate t.csv --task disc --plot p.doc", "must end in"),
        ("evaluate t.csv --task disc --folds 11", "11 folds need as many groups"),
        ("demo -o images/eye01.png", "exists already"),
    ],
)
def test_a_refused_run_changes_no_file(study, arguments, cause):
    def contents():
        return {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}

    before = contents()
    assert cause in run(*arguments.split(), status=1).stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit t.csv -o a.srcl", "Missing option '--task'"),
        ("fit --task disc -o a.srcl", "Missing argument 'TABLE'"),
        ("fit t.csv --task disc --classes mild -o a.srcl", "two or more"),
        ("fit t.csv --task disc --classes 2,1 -o a.srcl", "rising order"),
        ("grade gone.srcl images", "does not exist"),
        ("grade m.srcl images --sensitivity 0.9", "needs --threshold"),
        ("grade m.srcl images --threshold high", "not a number"),
    ],
)
def test_a_wrong_option_has_status_2(study, arguments, cause):
    assert cause in run(*arguments.split(), status=2).stderr


def test_fitting_resumes_after_ctrl_c(study, monkeypatch):
    command = ("fit", "t.csv", "--task", "disc", "-o", "new.srcl", "-j1")
    spy_on_measuring(monkeypatch, stop_after=15)
    run(*command, status=130)
    assert not Path("new.srcl").exists()
    measured = spy_on_measuring(monkeypatch)
    run(*command, "--resume")
    assert len(measured) == N - 15
    assert Path("new.srcl").read_bytes() == Path("m.srcl").read_bytes()


def test_a_dask_cluster_gives_the_same_files(study):
    distributed = pytest.importorskip("distributed")
    run("grade", "m.srcl", "images", "-o", "local.csv")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        spread = ("--scheduler", cluster.scheduler_address)
        run("fit", "t.csv", "--task", "disc", "-o", "spread.srcl", *spread)
        run("grade", "spread.srcl", "images", "-o", "spread.csv", *spread)
        assert cluster.workers[0].state.executed_count >= 2 * N
    assert Path("spread.csv").read_bytes() == Path("local.csv").read_bytes()
