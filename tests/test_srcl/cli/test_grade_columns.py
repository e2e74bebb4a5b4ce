"""What ``srcl grade`` writes beside the grade."""

import html
import json
from pathlib import Path

import numpy as np
import pytest
from command_helpers import column, read_csv, run, write_table
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import srcl


def results(*arguments, **options):
    return json.loads(run("grade", *arguments, "--json", **options).stdout)["results"]


def test_the_rows_are_those_of_assess(study):
    files = ["images/eye00.png", "t.srcl", "images/eye01.png"]
    Path("t.srcl").write_text("no picture")
    printed = results("m.srcl", *files, "--threshold", 0.6, "--sensitivity", 0.9, status=1)
    files = [Path(name).resolve() for name in files]
    expected = srcl.load("m.srcl").assess(files, threshold=0.6, sensitivity=0.9, warn=False)
    assert printed[0]["refer"] in (0, 1) and printed[1]["error"]
    for row, wanted in zip(printed, expected, strict=True):
        del wanted["file"]
        assert (row["warnings"], row["caveats"]) == (wanted.pop("warnings"), wanted.pop("caveats"))
        assert {name: row[name] for name in wanted} == pytest.approx(wanted)


def test_a_tables_other_columns_pass_through_as_text(study):
    header = ["Image", "grade", "table_grade", "=note", "sphere", "key"]
    cells = ["images/eye00", "0.5", "007", '=HYPERLINK("x");\n@b', "-2.50", "'k"]
    write_table("new.csv", header, [cells, ["gone", "", "", "-2+3", "+1,25", ""]])
    command = ("m.srcl", "new.csv", "images/eye01.png", "-o", "g.csv", "--resume")
    names = ["table_table_grade", "table_grade", "=note", "sphere", "table_key"]
    assert [results(*command, status=1)[0][name] for name in names] == cells[1:]
    first, failed, plain = read_csv("g.csv")
    assert list(first)[-5:] == [*names[:2], "'=note", *names[3:]]
    assert list(first.values())[-4:] == ["007", "'" + cells[3], "-2.50", "''k"]
    assert (failed["'=note"], failed["sphere"], plain["sphere"]) == ("'-2+3", "+1,25", "")
    run("grade", "m.srcl", "images/eye02.png", "-o", "g.csv", "--resume")
    assert read_csv("g.csv")[0] == first


def test_a_patients_eyes_are_compared_within_a_visit(study):
    cells = [("a", "RE", 1), ("A", "LE", 1), ("a", "RE", 2), ("b", "LE", 2), ("", "RE", 2)]
    rows = [(f"images/eye0{i}", "arm", *rest) for i, rest in enumerate(cells)]
    write_table("new.csv", ["file", "group", "patient", "eye", "when"], rows)
    graded = results("m.srcl", "new.csv", "--visit-column", "when")
    gap = graded[0]["grade"] - graded[1]["grade"]
    assert [row["eye_difference"] for row in graded] == [gap, -gap, None, None, None]
    assert graded[0]["table_eye"] == "RE"
    assert "--visit-column" in run("grade", "m.srcl", "new.csv").stderr


def test_named_classes_go_from_the_table_to_the_grades(numbers):
    X, y, groups = numbers
    classes = ["none", "2", "severe"]
    names = [classes[i] for i in np.digitize(y, [1.7, 3.3])]
    write_table("c.csv", ["grade", "patient", "a"], zip(names, groups, X[:, 0], strict=True))
    fit = ("fit", "c.csv", "--task", "table", "-o", "m.srcl")
    run(*fit, "--classes", "none, 2,severe")
    command = ("m.srcl", "c.csv", "--threshold", 2, "-o", "g.csv", "--resume")
    for rows in (results(*command), results(*command)):
        assert np.mean([row["class"] == row["table_grade"] for row in rows]) > 0.8
        expected = srcl.load("m.srcl").predict_exceedance(X[:, :1], "2")
        np.testing.assert_allclose(column(rows, "probability"), expected, atol=1e-7)


def test_embeddings_as_npy_give_what_columns_give(numbers):
    X, y, groups = numbers
    np.save("x.npy", X)
    write_table("g.csv", ["id", "grade", "patient"], zip(range(40), y, groups, strict=True))
    run("fit", "g.csv", "--features", "x.npy", "--task", "table", "-o", "m.srcl")
    expected = srcl.SRCLRegressorCV().fit(X, y, groups).predict(X)
    for inputs in (["x.npy"], ["g.csv", "--features", "x.npy"], ["n.csv"]):
        np.testing.assert_allclose(column(results("m.srcl", *inputs), "grade"), expected)
    np.save("narrow.npy", X[:, :2])
    assert "model takes 3" in run("grade", "m.srcl", "narrow.npy", status=1).stderr


def test_a_saved_pipeline_grades_and_adapts(numbers):
    X, y, _ = numbers
    model = make_pipeline(StandardScaler(), srcl.SRCLRegressorCV()).fit(X[:20], y[:20] + 2)
    srcl.save(model, "m.srcl")
    np.testing.assert_allclose(column(results("m.srcl", "n.csv"), "grade"), model.predict(X))
    run("fit", "n.csv", "--from", "m.srcl", "-o", "new.srcl")
    assert np.abs(column(results("new.srcl", "n.csv"), "grade") - y).mean() < 0.3


def test_a_batch_unlike_the_references_gets_pythons_warning(numbers):
    X, _, _ = numbers
    run("fit", "n.csv", "--task", "table", "-o", "m.srcl")
    for shift, n_warnings in ((0, 0), (3, 1)):
        np.save("x.npy", X + shift)
        result = run("grade", "m.srcl", "x.npy", "--json", "-q")
        expected = srcl.load("m.srcl").batch_warnings(X + shift)
        assert json.loads(result.stdout)["warnings"] == expected
        assert result.stderr.count("Warning") == len(expected) == n_warnings
        assert json.loads(result.stdout)["results"][0]["caveats"] == expected


def test_every_output_carries_the_caveats_and_no_row_is_warned_of_them(study):
    run("fit", "t.csv", "--task", "disc", "--masks", "masks", "-o", "masked.srcl")
    command = ("grade", "masked.srcl", "-o", "g.csv", "--report", "g.html", "--resume", "--json")
    referral = ("--threshold", 0.6, "--sensitivity", 0.99)
    for inputs in (["images"], ["images/eye00.png"]):
        result = run(*command, *inputs, *referral)
        caveats, rows = json.loads(result.stdout)["warnings"], read_csv("g.csv")
        assert any("too few" in text.lower() for text in caveats)
        assert any("mask" in text for text in caveats)
        page = html.unescape(Path("g.html").read_text("utf-8"))
        for text in caveats:
            assert result.stderr.count(text) == page.count(text) == 1
            assert all(text in row["caveats"] and text not in row["warnings"] for row in rows)
