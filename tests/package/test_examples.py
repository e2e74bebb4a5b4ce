"""Every example in the README, the manual and the docstrings runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom.examples
import pytest
from click.testing import CliRunner
from PIL import Image
from review_cases import Reviewer
from scipy.io import savemat

import kpca_nlm.cli
import srcl.cli
from kpca_nlm import simulate

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {"srcl": srcl.cli.main, "kpca-nlm": kpca_nlm.cli.main}
# What a command is given here beyond the page's words, to save time.
QUICKLY = {"evaluate": ["--folds=2", "--resamples=20"], "demo": ["--help"]}  # Demos have own tests.
NOT_TEST_DEPENDENCIES = ("torch", "monai", "slicer")
MODULES = [
    module.name
    for package in (srcl, kpca_nlm)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if not re.search(r"__main__|\._core|\._cpu", module.name)
]


def steps(page):
    """Yield a page's Python blocks as text, and its own commands as lists of words, in order."""
    text = page.read_text("utf-8")
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            yield block
            continue
        for line in re.split(r"&&|\n", block.replace("\\\n", " ")):
            words = shlex.split(line, comments=True)
            if words and words[0] in COMMANDS:
                yield words


def needs_an_absent_package(block):
    imported = re.findall(r"^(?:from|import) (\w+)", block, re.M)
    return any(name in imported and not find_spec(name) for name in NOT_TEST_DEPENDENCIES)


def review_briefly(table):
    reviewer = Reviewer(table)
    for number, entry in enumerate(reviewer.calibrate[:12]):
        reviewer.outline(entry, 0.3 + 0.04 * number)
    assert reviewer.stop() == []


def run_command(program, command, *arguments):
    if command == "review":  # It would wait for a person.
        return review_briefly(*arguments)
    if "-o" in arguments and "--resume" not in arguments:  # A page may show two ways to one file.
        output = Path(arguments[arguments.index("-o") + 1])
        if output.is_file():
            output.unlink()
    words = [command, *arguments, *QUICKLY.get(command, [])]
    if not find_spec("torch"):
        words = [word for word in words if word != "--finetune"]
    result = CliRunner().invoke(COMMANDS[program], words, catch_exceptions=False)
    assert result.exit_code == 0, (words, result.output)


def public_callables(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from public_callables(member)
        elif callable(member):
            yield f"{module.__name__}.{name}", member


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def public():
    return dict([*public_callables(srcl), *public_callables(kpca_nlm)])


@pytest.fixture(scope="module")
def public_methods(public):
    return {
        f"{name}.{method}": function
        for name, owner in public.items()
        if inspect.isclass(owner)
        for method, function in inspect.getmembers(owner, callable)
        if not method.startswith("_")
    }


@pytest.fixture(scope="module")
def public_docstrings(public, public_methods):
    return {each.__doc__ for each in (public | public_methods).values()}


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """Generated stand-ins for the files that the manual's commands name."""
    folder = tmp_path_factory.mktemp("user")
    discs = srcl.datasets.make_discs(14, size=64, random_state=0)
    discs_and_cups = discs.masks * np.uint8(128) + discs.cups * np.uint8(127)
    for name, pictures in {
        "fundus": discs.images[:12],
        "new": discs.images[12:],
        "photos": discs.images[12:],
        "Images": discs.images[:8],
        "Masks": discs_and_cups[:8],
        "Discs": discs.masks[:8],
        "Cups": discs.cups[:8],
    }.items():
        (folder / name).mkdir()
        for index, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / name / f"{index}.png")
    study = pd.DataFrame(
        {"file": f"{index}.png", "grade": grade, "patient": index // 2}
        for index, grade in enumerate(discs.grades[:12])
    )
    study.to_excel(folder / "study.xlsx", index=False)
    study[:8].drop(columns="grade").to_csv(folder / "patients.csv", index=False)
    for name in ("graded.csv", "held-back.csv"):
        study.assign(file="fundus/" + study.file).to_csv(folder / name, index=False)
    (folder / "archive").mkdir()
    phantom = simulate.cyst_phantom((128, 128))
    scan = simulate.bmode(phantom.echogenicity, random_state=0).noisy.astype(np.uint8)
    for name in ("scan.png", "archive/scan.png"):
        Image.fromarray(scan).save(folder / name)
    Image.fromarray(phantom.cysts == 1).save(folder / "lesion.png")
    loop = pydicom.dcmread(pydicom.examples.get_path("ybr_color"))
    loop.set_pixel_data(loop.pixel_array[:3], "RGB", 8)
    loop.save_as(folder / "loop.dcm")
    (folder / "slices").mkdir()
    for index in range(4):
        plane = pydicom.dcmread(pydicom.examples.get_path("ct"))
        plane.set_pixel_data(np.roll(scan, index), "MONOCHROME2", 8)
        plane.ImagePositionPatient = [0, 0, index]
        plane.save_as(folder / "slices" / f"{index}.dcm")
    iq = np.random.default_rng(0).normal(size=(64, 64, 2)) @ [1, 1j]
    savemat(folder / "beams.mat", {"iq": iq})
    return folder


@pytest.mark.parametrize(
    "name",
    [name for name in MODULES if ">>>" in Path(find_spec(name).origin).read_text("utf-8")],
)
def test_docstrings(name, public_docstrings):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(importlib.import_module(name)):
        if test.docstring in public_docstrings:
            test.globs = {}  # A reader who pastes it has imported nothing.
        runner.run(test)
    assert not runner.failures


def test_every_public_function_and_class_has_an_example(public):
    assert {"srcl.ImageGrader", "srcl.load", "kpca_nlm.classic.lee"} < public.keys()
    example = re.compile(r"^ *Examples\n *-+\n.*>>> ", re.M | re.S)
    assert [name for name, each in public.items() if not example.search(each.__doc__ or "")] == []
    # Otherwise test_docstrings would not come upon the example.
    assert [name for name, each in public.items() if each.__module__ not in MODULES] == []


def test_every_public_method_has_a_docstring(public_methods):
    assert [name for name, method in public_methods.items() if not inspect.getdoc(method)] == []


@pytest.mark.parametrize("page", [p for p in PAGES if any(steps(p))], ids=lambda page: page.name)
def test_pages(page, users_files, tmp_path):
    if not page.name.startswith("first-steps"):  # Those ask for no file of the reader's.
        shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    namespace = {}
    for step in steps(page):
        if isinstance(step, list):
            run_command(*step)
        elif not needs_an_absent_package(step):
            exec(compile(step, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
