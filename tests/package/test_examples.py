"""Every example in the README, the manual and the docstrings runs."""

import doctest
import importlib.util
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pydicom.examples
import pytest
from click.testing import CliRunner
from openpyxl import Workbook
from PIL import Image

import kpca_nlm.cli
import srcl.cli
from kpca_nlm import simulate

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {"srcl": srcl.cli.main, "kpca-nlm": kpca_nlm.cli.main}
MODULES = [
    module.name
    for package in (srcl, kpca_nlm)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if not re.search(r"__main__|\._core|\._cpu", module.name)
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    parts = [shlex.split(part, comments=True) for line in lines for part in line.split("&&")]
    return [words for words in parts if words and words[0] in COMMANDS]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """Generated stand-ins for the files that the manual's commands name."""
    folder = tmp_path_factory.mktemp("user")
    for name in ("fundus", "new", "archive"):
        (folder / name).mkdir()
    discs, book = srcl.datasets.make_discs(22, random_state=0), Workbook()
    book.active.append(["file", "grade", "patient"])
    for index, (image, grade) in enumerate(zip(discs.images, discs.grades, strict=True)):
        Image.fromarray(image).save(folder / ("fundus" if index < 20 else "new") / f"{index}.png")
        if index < 20:
            book.active.append([f"{index}.png", grade, index // 2])
    book.save(folder / "study.xlsx")
    phantom = simulate.cyst_phantom((128, 128))
    scan = simulate.bmode(phantom.echogenicity, random_state=0).noisy.astype(np.uint8)
    for name in ("scan.png", "archive/scan.png"):
        Image.fromarray(scan).save(folder / name)
    Image.fromarray(phantom.cysts == 1).save(folder / "lesion.png")
    shutil.copy(pydicom.examples.get_path("ybr_color"), folder / "loop.dcm")
    return folder


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in MODULES
        if ">>>" in Path(importlib.util.find_spec(name).origin).read_text("utf-8")
    ],
)
def test_docstrings(name):
    result = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks(page):
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands(page, users_files, tmp_path):
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    for program, *arguments in commands(page):
        result = CliRunner().invoke(COMMANDS[program], arguments, catch_exceptions=False)
        assert result.exit_code == 0, (arguments, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
