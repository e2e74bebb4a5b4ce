import shutil

import pytest
from review_cases import grade_clinic

pytest.importorskip("flask")


@pytest.fixture(scope="session")
def graded_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    options = "--threshold", 0.7, "--sensitivity", 0.9, "--report", folder / "report.html"
    return folder, grade_clinic(folder, *options)


@pytest.fixture
def truth(graded_once, tmp_path, monkeypatch):
    """The true ratios of a copy of the clinic, which is the working folder."""
    folder, ratios = graded_once
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return dict(ratios)
