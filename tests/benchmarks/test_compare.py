"""The decision rule on simulated timings, and one real session on two toy trees."""

import importlib
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


@pytest.fixture
def load(monkeypatch):
    if not BENCHMARKS.is_dir():
        pytest.skip("the benchmarks are absent")
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def noisy_session(rng, wall, cpu, layout):
    """Load that drifts over threefold, stalls of up to 30 times, and luck fixed per process."""
    load = rng.uniform(1, 3, (12, 1))
    work = np.exp(rng.normal(scale=layout, size=2) + rng.normal(scale=0.03, size=(12, 2)))
    stalls = np.where(rng.random((12, 2)) < 0.1, rng.uniform(2, 30, (12, 2)), 1)
    waits = load * stalls * np.exp(rng.normal(scale=0.1, size=(12, 2)))
    return np.stack([work * waits * [1, wall], work * [1, cpu]], axis=-1)


def outcomes(rule, wall, cpu, *, layout=0.015, n_runs=60):
    rng, found = np.random.default_rng(0), []
    for _ in range(n_runs):
        sessions = [noisy_session(rng, wall, cpu, layout) for _ in range(rule.LOOKS[-1])]
        looks = (rule.judge(sessions[:count], 0.05, n_cases=10).outcome for count in rule.LOOKS)
        found.append(next((outcome for outcome in looks if outcome != "unclear"), "unclear"))
    return found


@pytest.mark.parametrize(
    ("wall", "cpu", "expected"),
    [
        pytest.param(1, 1, "ok", id="unchanged"),
        pytest.param(1.15, 1.15, "slower", id="more work"),
        pytest.param(1.5, 1, "slower", id="lost parallelism"),
        pytest.param(0.6, 1.2, "faster", id="gained parallelism"),
        pytest.param(0.8, 0.8, "faster", id="less work"),
    ],
)
def test_verdicts_under_heavy_noise(load, wall, cpu, expected):
    found = outcomes(load("compare_rule"), wall, cpu)
    assert found.count(expected) >= 0.9 * len(found)
    assert expected == "slower" or "slower" not in found


def test_luck_that_lasts_a_process_raises_no_alarm(load):
    assert "slower" not in outcomes(load("compare_rule"), 1, 1, layout=0.2, n_runs=150)


def test_a_certain_slowdown_counts_only_past_the_threshold(load):
    sessions = [[[[1, 1], [1.03, 1.03]]]] * 4
    judge = load("compare_rule").judge
    assert [judge(sessions, limit, 1).outcome for limit in (0.05, 0.02)] == ["ok", "slower"]


TOY_SUITE = """
import pytest, toy

@pytest.fixture
def race():
    pass

def test_both(race):
    race(toy.work, check=lambda result, peers: None, peers={"never run": lambda: 1 / 0})

def test_new_only(race):
    race(toy.added, check=lambda result, peers: None)
"""


def test_a_session_times_what_both_trees_run_and_refuses_a_broken_one(load, tmp_path, monkeypatch):
    pytest.importorskip("pytest_benchmark")
    session = load("compare_session")
    monkeypatch.setattr(session, "SECONDS_PER_SIDE", 0)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    trees = [tmp_path / "old", tmp_path / "new"]
    for tree, source in zip(trees, ["work = int", "added = work = int"], strict=True):
        tree.mkdir()
        (tree / "toy.py").write_text(source)
    (tmp_path / "test_toy.py").write_text(TOY_SUITE)
    selection = [
        str(tmp_path / "test_toy.py"),
        f"--rootdir={tmp_path}",
        "-ppytest_benchmark.plugin",
    ]

    timings = session.run_session(trees, selection, None)
    assert {case: np.shape(pairs) for case, pairs in timings.items()} == {
        "test_toy.py::test_both": (session.FEWEST_PAIRS, 2, 2)
    }
    with pytest.raises(session.ComparisonError, match="test_new_only fails in the old"):
        session.run_session(trees[::-1], selection, None)
