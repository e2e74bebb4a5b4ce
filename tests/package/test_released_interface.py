"""A program written for the last release keeps working, or the changelog has its upgrade step."""

import json
import re
from pathlib import Path

import pytest
from public_interface import breaks, describe

import kpca_nlm.cli
import srcl

[RELEASE] = Path(__file__).with_name("released").glob("*.json")
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"


def faults():
    """Return the breaks of which the changelog's upgrade steps do not name the owner."""
    steps = CHANGELOG.read_text("utf-8").partition("### Upgrading")[2].partition("\n#")[0]
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`(.*?)`", steps))))
    found = list(breaks(json.loads(RELEASE.read_text("utf-8")), describe()))
    owners = [re.split(r":| is ", fault)[0] for fault in found]
    gone = tuple(fault.replace(" is gone", ".") for fault in found if ":" not in fault)
    return [
        fault
        for fault, owner in zip(found, owners, strict=True)
        if re.split(r"[. ]", owner)[-1] not in named and not owner.startswith(gone)
    ]


def test_every_released_name_argument_and_flag_remains_or_has_an_upgrade_step():
    assert faults() == []


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (lambda file: None, "path is gone"),
        (lambda *, path: None, "path is passed in another way"),
        (lambda mode=0, path=None: None, "path is passed in another way"),
        (lambda path, mode: None, "mode is new and required"),
    ],
)
def test_a_changed_signature_is_caught(monkeypatch, changed, fault):
    monkeypatch.setattr(srcl.io, "read_photograph", changed)
    assert f"srcl.io.read_photograph: {fault}" in faults()


def test_a_removed_method_is_caught(monkeypatch):
    owner = next(base for base in srcl.ImageGrader.__mro__ if "predict_integral" in vars(base))
    monkeypatch.delattr(owner, "predict_integral")
    assert "srcl.ImageGrader.predict_integral is gone" in faults()


def test_a_renamed_flag_is_caught(monkeypatch):
    command = kpca_nlm.cli.main.get_command(None, "despeckle")
    [option] = [each for each in command.params if "--strength" in each.opts]
    monkeypatch.setattr(option, "opts", ["-s", "--power"])
    assert faults() == ["kpca-nlm despeckle --strength is gone"]
