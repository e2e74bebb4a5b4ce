"""Imports point down, and load no more than is used."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import kpca_nlm
import srcl

LAYERS = [
    {"cli", "__main__", "_napari"},
    {"review"},
    {"batch"},
    {"_starters", "_comparison"},
    {"io", "plot"},
    {"_findings"},
    {"_pipeline"},
    {"evaluation", "_methods"},
    {"grading", "despeckling"},
    {"filters", "classic"},
    {"features", "datasets", "metrics", "simulate", "speckle", "tissue"},
    {"_removed"},
    {"solvers", "_arrays"},
    {"_common"},
    {"_core"},
    {"_runtime"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports(package):
    """Yield each module's dotted name as parts, with those of each name that it imports."""
    root = Path(package.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts, [*base.split("."), alias.name]) for alias in node.names)


@pytest.mark.parametrize("package", [srcl, kpca_nlm])
def test_imports_point_down(package):
    upward = [
        (module, target)
        for module, target in imports(package)
        if target[0] == module[0] and len(target) > 1 and target[1] in DEPTH
        if DEPTH[target[1]] < DEPTH[module[1]]
    ]
    assert upward == []


def test_the_packages_share_the_lowest_layers_alone():
    assert not [module for module, target in imports(srcl) if target[0] == "kpca_nlm"]
    shared = {tuple(target[1:2]) for _, target in imports(kpca_nlm) if target[0] == "srcl"}
    assert shared == {("_runtime",), ("_common",), ("__version__",)}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import srcl, kpca_nlm", {"numpy"}),
        ("import kpca_nlm; kpca_nlm.despeckle([[1, 2], [4, 3]])", {"sklearn", "matplotlib"}),
        (
            "import kpca_nlm; kpca_nlm.denoise_nl_means([[1.0, 2.0], [4.0, 3.0]])",
            {"scipy", "skimage", "sklearn", "joblib", "threadpoolctl", "kpca_nlm.despeckling"},
        ),
        ("import srcl.cli, kpca_nlm.cli", {"sklearn", "matplotlib", "pydicom"}),
    ],
)
def test_heavy_libraries_load_only_when_used(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert not unwanted & set(subprocess.check_output(command, text=True).split())
