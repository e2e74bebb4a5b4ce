import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.model_selection import GroupKFold

import srcl
from srcl import datasets
from srcl.cli import _grade, _references, main

N = 20


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def write_table(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_study(folder, data):
    for kind, pictures in (("images", data.images), ("masks", data.masks)):
        (folder / kind).mkdir()
        for i, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / kind / f"eye{i:02}.png")
    rows = [(f"images/eye{i:02}.png", g, f"patient{i // 2}") for i, g in enumerate(data.grades)]
    write_table(folder / "t.csv", ["file", "grade", "group"], rows)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_study(folder, datasets.make_discs(N, size=64, random_state=0))
    run("fit", folder / "t.csv", "--task", "disc", "-o", folder / "m.srcl", "-j1")
    return folder


@pytest.fixture
def study(original, tmp_path, monkeypatch):
    """Work in a folder with generated images/, masks/, their table t.csv and its model m.srcl."""
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def numbers(tmp_path, monkeypatch):
    """Work in a folder with a table of features, n.csv, of two rows for each patient."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(40, 3))
    y, groups = 5 * X[:, 0] + rng.normal(0, 0.1, 40), np.arange(40) // 2
    rows = [(f"s{i}", y[i], groups[i], *X[i]) for i in range(40)]
    write_table("n.csv", ["id", "grade", "patient", "a", "b", "c"], rows)
    return X, y, groups


def spy_on_measuring(monkeypatch, module, stop_after=None):
    """Return the list of names measured from now on, and press Ctrl-C when it is long enough."""
    names = []

    def measure(model, row, **options):
        if len(names) == stop_after:
            raise KeyboardInterrupt
        names.append(row.name)
        return srcl.cli._models.measure(model, row, **options)

    monkeypatch.setattr(module, "measure", measure)
    return names


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.source = [], [], Path(path).read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


def test_the_commands_give_what_python_gives(study):
    table = srcl.io.read_grade_table("t.csv", mask_folder="masks")
    grader = srcl.ImageGrader("disc")
    grader.fit(table.files, table.grades, masks=table.masks, groups=np.arange(N) // 2)
    run("fit", "t.csv", "--task", "disc", "--masks", "masks", "-o", "masked.srcl")
    run("grade", "masked.srcl", "images", "--masks", "masks", "--confidence", 0.8, "-o", "g.csv")
    rows = read_csv("g.csv")
    assert [Path(row["file"]) for row in rows] == [Path(name) for name in table.names]
    expected = grader.predict(table.files, masks=table.masks)
    np.testing.assert_allclose(column(rows, "grade"), expected, atol=1e-6)
    interval = grader.predict_interval(table.files, masks=table.masks, confidence=0.8)
    np.testing.assert_allclose(
        np.c_[column(rows, "low"), column(rows, "high")], interval, atol=1e-6
    )


def test_a_messy_table_and_other_threads_give_the_same_model_file(study):
    body = Path("t.csv").read_text().partition("\n")[2].replace(",", " ; ").replace(" 0.", " 0,")
    body = body.replace(".png", "").replace("/", "\\").replace("\n", "\r\n;;\r\n")
    Path("messy.csv").write_bytes(f"\ufeffStudy 7\r\n\r\nFile;GRADE;Patient\r\n{body}".encode())
    run("fit", "messy.csv", "--task", "disc", "-o", "messy.srcl", "-j2")
    assert Path("messy.srcl").read_bytes() == Path("m.srcl").read_bytes()


def test_fit_lists_every_unreadable_reference_or_skips_them(study):
    for name in ("eye03.png", "eye07.png"):
        Path("images", name).write_text("no picture")
    before = set(study.iterdir())
    fit = ("fit", "t.csv", "--task", "disc", "-o", "new.srcl")
    message = run(*fit, status=1).stderr
    assert "row 5: 'images/eye03.png': not a JPEG" in message
    assert "row 9: 'images/eye07.png': not a JPEG" in message
    assert set(study.iterdir()) == before
    assert json.loads(run(*fit, "--skip-unreadable", "--json").stdout)["n_references"] == N - 2


def test_a_picture_framed_unlike_the_references_gets_a_warning(study):
    run("fit", "t.csv", "--task", "disc", "--framing", "crop", "-o", "crop.srcl")
    assert srcl.load("crop.srcl").features_.framing == "crop"
    printed = run("grade", "crop.srcl", "images/eye00.png", "--masks", "masks").stdout
    assert "graded with a mask, but the references with" in printed


def test_a_bad_file_is_reported_and_the_rest_go_on(study):
    Path("images/eye03.png").write_text("no picture")
    result = run("grade", "m.srcl", "images", "gone.png", "-o", "g.csv", "--json", status=1)
    assert "eye03.png: not a JPEG" in result.stderr
    rows, printed = read_csv("g.csv"), json.loads(result.stdout)
    assert [i for i, row in enumerate(rows) if row["error"]] == [3, N]
    assert [i for i, row in enumerate(rows) if not row["grade"]] == [3, N]
    assert (printed["n_graded"], printed["n_failed"]) == (N - 1, 2)
    assert printed["results"][0]["grade"] == pytest.approx(float(rows[0]["grade"]))


def test_a_table_names_the_photographs_to_grade(study):
    Path("new.csv").write_text("Image\neye04\ngone\n")
    result = run("grade", "m.srcl", "new.csv", "--images", "images", status=1)
    first, second = csv.DictReader(result.stdout.splitlines())
    expected = srcl.load("m.srcl").predict(["images/eye04.png"])[0]
    assert (first["file"], float(first["grade"])) == ("eye04", pytest.approx(expected))
    assert "'gone' was not found" in second["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit t.csv --task disc -o m.srcl", "exists already"),
        ("fit t.csv --task disc -o t.csv --overwrite", "is an input"),
        ("fit t.csv --task disc -o images/../images/eye01.png --overwrite", "is an input"),
        ("fit t.csv --task disc -o a.srcl --group-column who", "no group column 'who'"),
        ("fit t.csv --task disc -o a.srcl --encoding klingon", "not the name of"),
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


def test_grading_resumes_after_ctrl_c(study, monkeypatch):
    run("grade", "m.srcl", "images", "-o", "whole.csv", "--report", "whole.html")
    command = ("grade", "m.srcl", "images", "-o", "g.csv", "--report", "g.html", "-j1")
    spy_on_measuring(monkeypatch, _grade, stop_after=12)
    run(*command, status=130)
    assert [path.name for path in study.glob("*g.*")] == [".g.csv.resume"]
    with open(".g.csv.resume", "ab") as journal:
        journal.write(b'\n{"key": "cut sho')
    measured = spy_on_measuring(monkeypatch, _grade)
    run(*command, "--resume")
    assert len(measured) == N - 12
    for suffix in (".csv", ".html"):
        assert Path("g" + suffix).read_bytes() == Path("whole" + suffix).read_bytes()
    assert not Path(".g.csv.resume").exists()


def test_resuming_a_finished_run_grades_only_what_is_new_or_changed(study, monkeypatch):
    command = ("grade", "m.srcl", "images", "-o", "g.csv", "--resume", "-j1")
    run(*command)
    earlier = {Path(row["file"]).name: row for row in read_csv("g.csv")}
    shutil.copy("images/eye00.png", "images/eye05.png")
    Path("images/eye01.png").rename("images/new.png")
    measured = spy_on_measuring(monkeypatch, _grade)
    run(*command)
    assert [Path(name).name for name in measured] == ["eye05.png", "new.png"]
    later = {Path(row["file"]).name: row for row in read_csv("g.csv")}
    assert later.pop("new.png")["grade"] == earlier["eye01.png"]["grade"]
    assert later.pop("eye05.png")["grade"] == earlier["eye00.png"]["grade"]
    assert later == {name: row for name, row in earlier.items() if name != "eye05.png"}
    assert "another --confidence" in run(*command, "--confidence", 0.5, status=1).stderr
    run("fit", "t.csv", "--task", "disc", "-o", "m.srcl", "--overwrite", "--skip-unreadable")
    assert "another model" in run(*command, status=1).stderr


def test_fitting_resumes_after_ctrl_c(study, monkeypatch):
    command = ("fit", "t.csv", "--task", "disc", "-o", "new.srcl", "-j1")
    spy_on_measuring(monkeypatch, _references, stop_after=15)
    run(*command, status=130)
    assert not Path("new.srcl").exists()
    measured = spy_on_measuring(monkeypatch, _references)
    run(*command, "--resume")
    assert len(measured) == N - 15
    assert Path("new.srcl").read_bytes() == Path("m.srcl").read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL and named pipes")
def test_a_killed_run_leaves_no_output_and_resumes(study):
    os.mkfifo("last.png")  # Reading it never ends, so the run cannot finish before the kill.
    command = ["grade", "m.srcl", "images", "last.png", "-o", "g.csv", "-j1"]
    environment = os.environ | {"PYTHONPATH": str(Path(srcl.__file__).parents[1])}
    journal = Path(".g.csv.resume")
    with subprocess.Popen([sys.executable, "-m", "srcl.cli", *command], env=environment) as process:
        try:
            while not journal.exists() or journal.read_bytes().count(b"}}") < N:
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.send_signal(signal.SIGKILL)
    assert not Path("g.csv").exists()
    Path("last.png").unlink()
    shutil.copy("images/eye00.png", "last.png")
    assert f"Resuming: {N} of {N + 1}" in run(*command, "--resume").stderr
    assert all(row["grade"] for row in read_csv("g.csv"))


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


def test_names_and_thumbnails_are_stored_and_shown_only_on_request(study):
    assert b"eye0" not in Path("m.srcl").read_bytes()
    run("fit", "t.csv", "--task", "disc", "-o", "full.srcl", "--keep-names", "--keep-thumbnails")
    assert b"patient" not in Path("full.srcl").read_bytes()
    shutil.copy("images/eye04.png", "new.png")
    for model in ("m", "full"):
        run("grade", f"{model}.srcl", "new.png", "--report", f"{model}.html")
    plain, full = Page("m.html"), Page("full.html")
    explanation = srcl.load("m.srcl").explain(["new.png"])
    heaviest = explanation.references(0, 6)
    assert [t for t in full.texts if t.startswith("eye")] == [f"eye{j:02}.png" for j in heaviest]
    assert f"Weight {explanation.weights[0, heaviest[0]]:.3f}" in plain.texts
    assert any(text.startswith(f"{explanation.grades[0]:.3f}"[:4]) for text in plain.texts)
    assert (plain.source.count("url(data:"), full.source.count("url(data:")) == (0, len(heaviest))
    links = [value for _, tag in full.tags for key, value in tag.items() if key in ("src", "href")]
    assert len(links) == 2 and all(link.startswith("data:image/jpeg") for link in links)


def test_names_stay_text_in_the_page_and_in_the_spreadsheet(numbers):
    names = [
        "=1+1",
        "@SUM(A1)",
        "-2",
        "<script>x</script>",
        '"><img src=x>',
        "a,b",
        "'q",
        "{{ 7 }}",
    ]
    rows = [(name, i, i, i % 3) for i, name in enumerate(names)]
    write_table("odd.csv", ["file", "grade", "a", "b"], rows)
    run("fit", "odd.csv", "--task", "table", "-o", "m.srcl", "--keep-names")
    command = ("grade", "m.srcl", "odd.csv", "-o", "g.csv")
    run(*command, "--report", "r.html")
    expected = ["'=1+1", "'@SUM(A1)", "'-2", *names[3:6], "''q", names[7]]
    assert [row["file"] for row in read_csv("g.csv")] == expected
    page = Page("r.html")
    assert set(names) <= set(page.texts)
    assert (page.count("article"), page.count("script"), page.count("img")) == (8, 0, 0)
    run(*command, "--resume")
    assert [row["file"] for row in read_csv("g.csv")] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_file_name_that_is_not_unicode(study):
    os.mkdir("old")
    shutil.copy("images/eye00.png", b"old/M\xfcller.png")
    run("grade", "m.srcl", "old", "-o", "g.csv", "--report", "r.html")
    assert read_csv("g.csv")[0]["file"] == "old/M\\udcfcller.png"
    assert "old/M\\udcfcller.png" in Page("r.html").texts


def test_lens_grades_come_with_their_ceiling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path, datasets.make_slit_lamp(6, random_state=0))
    run("fit", "t.csv", "--task", "lens", "-o", "m.srcl")
    run("grade", "m.srcl", "images", "-o", "g.csv")
    rows = read_csv("g.csv")
    expected = srcl.load("m.srcl").predict_integral([row["file"] for row in rows])
    np.testing.assert_array_equal(column(rows, "integral_grade"), expected)


def test_features_are_matched_by_name_and_a_bad_row_spoils_only_itself(numbers):
    X, y, groups = numbers
    run("fit", "n.csv", "--task", "table", "-o", "m.srcl")
    rows = [(0.1, 9, 0.5, 0.7), (0.1, 9, "", 0.7), (90, 9, 90, 90), (0.2, 9, 1e300, 0.3)]
    write_table("new.csv", ["C", "other", "a", "b"], rows)
    run("grade", "m.srcl", "new.csv", "-o", "g.csv", status=1)
    usual, gap, far, huge = read_csv("g.csv")
    expected = srcl.SRCLRegressorCV().fit(X, y, groups).predict([[0.5, 0.7, 0.1]])[0]
    assert (float(usual["grade"]), usual["warnings"]) == (pytest.approx(expected), "")
    assert gap["error"] == "no number under 'a'"
    assert "unlike every reference" in far["warnings"]
    assert huge["error"]
    write_table("few.csv", ["a", "b"], [(1, 2)])
    assert "'c' are missing" in run("grade", "m.srcl", "few.csv", status=1).stderr


def test_a_regressor_saved_from_python_takes_columns_in_order(numbers):
    X, y, _ = numbers
    model = srcl.SRCLRegressor().fit(X, y)
    srcl.save(model, "m.srcl")
    write_table("plain.csv", ["x", "y", "z"], X)
    write_table("counted.csv", range(3), X)
    write_table("headless.csv", X[0], X[1:])
    assert "no header row" in run("grade", "m.srcl", "headless.csv", status=1).stderr
    for table in ("n.csv", "plain.csv", "counted.csv"):
        results = json.loads(run("grade", "m.srcl", table, "--json").stdout)["results"]
        np.testing.assert_allclose(column(results, "grade"), model.predict(X))
        assert results[0]["low"] is None


def test_evaluate_keeps_groups_together_and_reports_what_it_wrote(numbers):
    _, y, _ = numbers
    options = ("--folds", 3, "-o", "held.csv", "--plot", "p.png", "--json")
    result = run("evaluate", "n.csv", "--task", "table", *options)
    summary, rows = json.loads(result.stdout), read_csv("held.csv")
    grades, folds = column(rows, "grade"), column(rows, "fold")
    assert "Warning" not in result.stderr
    assert set(folds) == {1, 2, 3} and (folds[::2] == folds[1::2]).all()
    np.testing.assert_allclose(column(rows, "mean_grade"), [y[folds != f].mean() for f in folds])
    assert summary["mae"] == pytest.approx(np.abs(grades - y).mean(), abs=1e-6)
    assert summary["pearson_r"] == pytest.approx(np.corrcoef(grades, y)[0, 1], abs=1e-6)
    assert summary["intervals"]["mae"][0] < summary["mae"] < summary["intervals"]["mae"][1]
    svr, mean = summary["baselines"]["svr"], summary["baselines"]["mean"]
    assert max(summary["mae"], svr["mae"]) < mean["mae"] / 4
    assert summary["mae_minus_svr"]["value"] == pytest.approx(summary["mae"] - svr["mae"])
    assert np.asarray(Image.open("p.png")).std() > 10


def test_no_test_grade_reaches_the_model(study):
    rows = [list(row.values()) for row in read_csv("t.csv")]
    outcomes = []
    for shift in (0, 0.3):
        marked = [[*row, "train"] for row in rows[:15]]
        marked += [[name, float(g) + shift, group, "test"] for name, g, group in rows[15:]]
        write_table("split.csv", ["file", "grade", "group", "split"], marked)
        result = run("evaluate", "split.csv", "--task", "disc", "--json")
        assert "'patient7' are on both sides" in result.stderr
        outcomes.append(json.loads(result.stdout)["results"])
    for name in ("grade", "svr_grade", "mean_grade"):
        assert column(outcomes[0], name).tolist() == column(outcomes[1], name).tolist()
    assert "Left out 5 test rows" in run("fit", "split.csv", "--task", "disc", "-o", "s").stderr
    expected = srcl.load("s").predict([row[0] for row in rows[15:]])
    np.testing.assert_allclose(column(outcomes[0], "grade"), expected, atol=1e-6)


def test_evaluate_takes_the_tables_folds_and_warns_without_groups(numbers):
    X, y, _ = numbers
    write_table("f.csv", ["grade", "fold", "a"], zip(y, np.arange(40) % 2, X[:, 0], strict=True))
    result = run("evaluate", "f.csv", "--task", "table", "-o", "held.csv")
    assert "no group column" in result.stderr
    assert "the table's 2 folds" in result.stdout and "Weighted kappa" in result.stdout
    assert column(read_csv("held.csv"), "fold").tolist() == [0, 1] * 20


def test_a_group_column_of_study_arms_gets_a_warning(numbers):
    X, y, _ = numbers
    write_table("f.csv", ["grade", "group", "a"], zip(y, "ab" * 20, X[:, 0], strict=True))
    assert "'group' has only 2 values" in run("fit", "f.csv", "--task", "table", "-o", "m").stderr


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("srcl-demo.png").write_text("mine")
    printed = run("demo").stdout
    figures = [line.split()[-1] for line in printed.splitlines() if "mean" in line.lower()]
    assert float(figures[0]) < float(figures[1]) / 2
    assert "generated" in printed
    assert Path("srcl-demo.png").read_text() == "mine"
    assert np.asarray(Image.open("srcl-demo-2.png")).std() > 10


def test_help_loads_no_numerical_library():
    code = "import sys, srcl.cli; sys.exit('sklearn' in sys.modules or 'scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_real_cataract_photographs(shared, tmp_path):
    rows = read_csv(shared / "cataract" / "grades.csv")
    parts = next(GroupKFold(5).split(rows, groups=[row["group"] for row in rows]))
    for name, part in zip(("train.csv", "test.csv"), parts, strict=True):
        write_table(tmp_path / name, rows[0], [rows[i].values() for i in part])
    images = ("--images", shared / "cataract")
    run("fit", tmp_path / "train.csv", "--task", "texture", "-o", tmp_path / "m", *images)
    run("grade", tmp_path / "m", tmp_path / "test.csv", "-o", tmp_path / "g.csv", *images)
    errors = column(read_csv(tmp_path / "g.csv"), "grade") - column(rows, "grade")[parts[1]]
    assert np.abs(errors).mean() < 1.0
