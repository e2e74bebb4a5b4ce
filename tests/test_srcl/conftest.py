import shutil

import numpy as np
import pytest
from command_helpers import N, run, write_study, write_table
from encoders import save_encoder

from srcl import datasets


@pytest.fixture(scope="session")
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
def quick_baseline(monkeypatch):
    """Spare an evaluation the hundred fits that tune its SVR in each fold."""
    monkeypatch.setattr("srcl.evaluation._baselines._GAMMAS", (0.3,))
    monkeypatch.setattr("srcl.evaluation._baselines._COSTS", (3.0,))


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


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny encoder. A test that takes it is skipped without PyTorch."""
    return save_encoder(tmp_path_factory.mktemp("encoder"))
