"""Model files of every released format give the answers that their own release gave.

They were fitted on generated data. Never write them again: a change that breaks this test needs a
migration, or a new kind of features beside the old one.
"""

import json
import re
from dataclasses import fields, is_dataclass

import pytest
from model_samples import FOLDER, answers
from sklearn.preprocessing import MaxAbsScaler

import srcl
from srcl.io.models._schema import KINDS

# A patch that lies between two words may round to either on another machine.
TOLERANCES = {"table": 1e-6, "disc": 2e-3, "texture": 5e-3, "lens": 2e-2}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.srcl")), ids=lambda path: path.stem)
def test_old_answers_also_after_saving_again(path, tmp_path):
    if "pipeline" in path.stem and "clip" not in MaxAbsScaler().get_params():
        pytest.skip("a newer scikit-learn than this one saved its steps")
    srcl.save(srcl.load(path), tmp_path / "again")
    expected = json.loads(path.with_suffix(".json").read_text())
    tolerance = TOLERANCES[path.stem.rpartition("-")[2]]
    assert len(expected) > 2
    for model in (srcl.load(path), srcl.load(tmp_path / "again")):
        for row, then in zip(answers(model, path.stem), expected, strict=True):
            for key, value in then.items():
                is_number = isinstance(value, float)
                wanted = pytest.approx(value, tolerance, tolerance) if is_number else value
                assert row[key] == wanted, key


def test_the_schema_keeps_every_field_of_a_record():
    for cls, table in KINDS.values():
        if is_dataclass(cls):
            assert set(table.values()) == {field.name for field in fields(cls)}


def test_every_kind_has_a_sample():
    stored = b"".join(path.read_bytes() for path in FOLDER.glob("format3-*.srcl"))
    assert set(KINDS) <= {name.decode() for name in re.findall(rb'"kind": "([^"]+)"', stored)}
