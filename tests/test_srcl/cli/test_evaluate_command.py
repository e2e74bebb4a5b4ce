import json
from pathlib import Path

import numpy as np
import pytest
from command_helpers import column, read_csv, run, write_table
from PIL import Image

import srcl

pytestmark = pytest.mark.usefixtures("quick_baseline")


def evaluate(*arguments, status=0):
    return run("evaluate", *arguments, "--resamples", 30, "-j1", status=status)


def test_evaluate_keeps_groups_together_and_reports_what_it_wrote(numbers):
    _, y, _ = numbers
    options = ("--folds", 3, "-o", "held.csv", "--plot", "p.png", "--json")
    result = evaluate("n.csv", "--task", "table", *options)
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


def test_evaluate_takes_the_tables_folds_and_warns_without_groups(numbers):
    X, y, _ = numbers
    write_table("f.csv", ["grade", "fold", "a"], zip(y, np.arange(40) % 2, X[:, 0], strict=True))
    result = evaluate("f.csv", "--task", "table", "-o", "held.csv")
    assert "no group column" in result.stderr
    assert "the table's 2 folds" in result.stdout and "Weighted kappa" in result.stdout
    assert column(read_csv("held.csv"), "fold").tolist() == [0, 1] * 20


@pytest.mark.parametrize("part", ["test", "validation"])
def test_the_tables_other_columns_follow_the_held_out_rows(numbers, part):
    X, y, _ = numbers
    rows = [(f"s{i}", y[i], X[i, 0], ["train", part][i % 2], f"v{i}", "=x") for i in range(20)]
    write_table("f.csv", ["id", "grade", "a", "split", "visit", "low"], rows)
    run("evaluate", "f.csv", "--task", "table", "--resamples", 1, "-o", "e.csv")
    written = read_csv("e.csv")
    assert [(row["file"], row["visit"], row["table_low"]) for row in written] == [
        (f"s{i}", f"v{i}", "'=x") for i in range(1, 20, 2)
    ]
    assert list(written[0])[-3:] == ["caveats", "visit", "table_low"]


def test_no_test_grade_reaches_the_model(study):
    rows = [list(row.values()) for row in read_csv("t.csv")]
    outcomes = []
    for shift in (0, -0.15):
        marked = [[*row, "train"] for row in rows[:15]]
        marked += [[name, float(g) + shift, group, "test"] for name, g, group in rows[15:]]
        write_table("split.csv", ["file", "grade", "group", "split"], marked)
        result = evaluate("split.csv", "--task", "disc", "--json")
        assert "'patient7' are on both sides" in result.stderr
        outcomes.append(json.loads(result.stdout)["results"])
    for name in ("grade", "svr_grade", "mean_grade"):
        assert column(outcomes[0], name).tolist() == column(outcomes[1], name).tolist()
    assert "Left out 5 test rows" in run("fit", "split.csv", "--task", "disc", "-o", "s").stderr
    expected = srcl.load("s").predict([row[0] for row in rows[15:]])
    np.testing.assert_allclose(column(outcomes[0], "grade"), expected, atol=1e-6)


@pytest.fixture
def clinic(numbers):
    """Write clinic.csv, with two graders, a site and a diagnosis, and return its columns."""
    X, y, groups = numbers
    columns = {
        "id": [f"s{i}" for i in range(40)],
        "patient": groups.tolist(),
        "grader 1": y.round(1).tolist(),
        "grader 2": [None if i % 5 == 0 else round(y[i] + np.sin(i) / 3, 1) for i in range(40)],
        "Site": ["=north", "south"] * 20,
        "ill": [None, *(int(each) for each in y[1:] + np.cos(np.arange(39)) > 3)],
        "finding": ["", *np.resize(["Healthy", "early", "late"], 39)],
        "a": X[:, 0].tolist(),
        "b": X[:, 1].tolist(),
    }
    write_table("clinic.csv", columns, zip(*columns.values(), strict=True))
    return columns


def test_the_command_reports_what_python_returns(clinic):
    options = ("--by", "site", "--bands", "2,4", "--diagnosis-column", "ill", "--folds", 2)
    options += ("--threshold", 3, "--sensitivity", 0.9, "-o", "held.csv", "--json")
    theirs = json.loads(evaluate("clinic.csv", "--task", "table", *options).stdout)
    ours = srcl.evaluation.evaluate(
        "table",
        np.transpose([clinic["a"], clinic["b"]]),  # So the diagnosis was no feature.
        graders={name: clinic[name] for name in ("grader 1", "grader 2")},
        names=clinic["id"],
        groups=clinic["patient"],
        by={"Site": clinic["Site"]},
        bands=[2, 4],
        diagnosis=clinic["ill"],
        threshold=3,
        sensitivity=0.9,
        n_folds=2,
        n_resamples=30,
    )

    def rounded(result):
        options = {"parse_float": lambda text: round(float(text), 6), "parse_constant": {}.get}
        return json.loads(json.dumps(result), **options)

    assert "hold no numbers" in theirs["warnings"].pop(0)
    assert rounded(theirs) == rounded(ours)
    assert all(theirs[part] for part in ("by", "threshold", "diagnosis", "graders"))
    assert [row["by_Site"] for row in read_csv("held.csv")[:2]] == ["'=north", "south"]


def test_a_model_is_measured_as_it_is(study):
    discs = srcl.datasets.make_discs(6, size=64, random_state=5)
    for i, image in enumerate(discs.images):
        Image.fromarray(image).save(f"{i}.png")
    write_table("new.csv", ["file", "grade"], [(f"{i}.png", g) for i, g in enumerate(discs.grades)])
    result = evaluate("new.csv", "--model", "m.srcl", "-o", "held.csv", "--report", "r.html")
    expected = srcl.load("m.srcl").predict(discs.images)
    np.testing.assert_allclose(column(read_csv("held.csv"), "grade"), expected, atol=1e-6)
    assert "6 rows graded by the model as it is" in result.stdout and "SVR" not in result.stdout
    assert Path("r.html").read_text("utf-8").count('class="closeup"') == 6
    assert "20 of the 20 images are among" in evaluate("t.csv", "--model", "m.srcl").stderr
    before = Path("m.srcl").read_bytes()
    refused = evaluate("t.csv", "--model", "m.srcl", "--report", "m.srcl", "--overwrite", status=1)
    assert "is an input" in refused.stderr and Path("m.srcl").read_bytes() == before


def test_a_diagnosis_in_words(clinic):
    options = ("--diagnosis-column", "finding", "--positive", "Early", "--positive", "late")
    result = evaluate(
        "clinic.csv", "--task", "table", "--feature-column", "a", "--folds", 2, *options
    )
    assert "26 of 39 images have the diagnosis" in result.stdout


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--diagnosis-column", "finding"], 1, "counts as the diagnosis with --positive"),
        (["--diagnosis-column", "finding", "--positive", "lat"], 1, "--positive names 'lat'"),
        (["--positive", "late"], 2, "needs --diagnosis-column"),
        (["--by", "camera"], 1, "camera"),
        (["--bands", "1;2"], 2, "with commas"),
        (["--folds", 21], 1, "there are 20. Lower --folds"),
        (["--sensitivity", 0.9], 2, "needs --threshold"),
        (["--report", "clinic.csv", "--overwrite"], 1, "is an input"),
    ],
)
def test_bad_options_are_named(clinic, options, status, cause):
    options = ("--task", "table", "--feature-column", "a", *options)
    assert cause in evaluate("clinic.csv", *options, status=status).stderr


def test_against_compares_two_models_on_the_same_rows(study):
    both = evaluate("t.csv", "--model", "m.srcl", "--against", "starter:disc", "--json")
    alone = json.loads(evaluate("t.csv", "--model", "starter:disc", "--json").stdout)
    summary = json.loads(both.stdout)
    assert summary["mae_minus_other"]["value"] == pytest.approx(summary["mae"] - alone["mae"])
    wrong = evaluate("t.csv", "--task", "texture", "--against", "starter:disc", status=1)
    assert "same task" in wrong.stderr
