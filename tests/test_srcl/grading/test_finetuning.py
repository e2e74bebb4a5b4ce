import subprocess
import sys

import numpy as np
import pytest
from model_samples import FOLDER

import srcl
from srcl import ImageGrader, SRCLRegressor
from srcl.datasets import make_discs
from srcl.features import DiscFeatures
from srcl.features.disc._cup import vertical_ratio
from srcl.features.disc._network import shipped_network
from srcl.grading._advice import fit_notes

N_KNOWN = 12


@pytest.fixture(scope="module")
def learning():
    return pytest.importorskip("srcl.features.disc._learning", exc_type=ModuleNotFoundError)


@pytest.fixture(scope="module")
def clinic():
    """Its graders read every cup as far smaller than it is."""
    made = make_discs(N_KNOWN + 8, size=64, random_state=3)
    return srcl.starter("disc").measure(made.images, masks=made.masks), 0.6 * made.grades


def fit(clinic, steps_per_root, **options):
    measured, grades = clinic
    grader = ImageGrader("disc", regressor=SRCLRegressor(), finetune=True, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("srcl.grading._finetuning._STEPS_PER_ROOT", steps_per_root)
        return grader.fit_features([np.zeros((8, 8))]).fit(measured[:N_KNOWN], grades[:N_KNOWN])


@pytest.fixture(scope="module")
def tuned(learning, clinic):
    return fit(clinic, 6)


def traced_ratios(measured):
    return np.array([vertical_ratio(item.traced, item.frame.edge) for item in measured])


def test_the_kernels_give_what_pytorch_does(learning, isa):
    import torch

    tracer = shipped_network("cup_tracer")
    twin = learning.Network.from_arrays(tracer.weights)
    view = np.random.default_rng(0).normal(size=(64, 64, 4)).astype(np.float32)
    expected = twin(torch.from_numpy(view).permute(2, 0, 1)[None])[1][0].sigmoid().detach()
    np.testing.assert_allclose(tracer.chances(*tracer.middle_layers(view)), expected, atol=1e-4)
    np.testing.assert_equal(twin.arrays(), dict(tracer.weights))


def test_grades_alone_teach_the_tracer_a_clinic(tuned, clinic):
    new, truth = clinic[0][N_KNOWN:], clinic[1][N_KNOWN:]
    before, after = (np.abs(traced_ratios(m) - truth).mean() for m in (new, tuned.measure(new)))
    assert after < 0.5 * before


def test_its_references_are_known_again(tuned, clinic):
    rows = tuned.assess(clinic[0], details=True, warn=False)
    assert [row["is_reference"] for row in rows] == [True] * N_KNOWN + [False] * 8
    assert not tuned.adapt(clinic[0][:N_KNOWN], clinic[1][:N_KNOWN]).calibrated_


def test_the_saved_model_grades_without_pytorch(tuned, tmp_path):
    srcl.save(tuned, tmp_path / "m")
    program = (
        "import sys, srcl; new = srcl.datasets.make_discs(1, size=64, random_state=9);"
        "print(srcl.load(sys.argv[1]).predict(new.images, masks=new.masks)[0]);"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m"])
    new = make_discs(1, size=64, random_state=9)
    assert float(printed) == pytest.approx(tuned.predict(new.images, masks=new.masks)[0])


def test_threads_and_an_earlier_fit_change_nothing(learning, clinic, monkeypatch):
    grader = fit(clinic, 1, n_jobs=1)
    first = grader.features_.weights_
    monkeypatch.setattr("srcl.grading._finetuning._STEPS_PER_ROOT", 1)
    grader.set_params(n_jobs=2).fit(clinic[0][:N_KNOWN], clinic[1][:N_KNOWN])
    np.testing.assert_equal(grader.features_.weights_, first)


def test_no_reference_is_traced_by_weights_that_saw_its_patient(learning, clinic, monkeypatch):
    """Each fold's tracer is marked, and the marks are followed to the references."""
    measured, grades = clinic
    taught = {}

    def marked(weights, examples, steps, seed, on_step):
        new = dict(weights) | {"mask": weights["mask"] * np.float16(1 + (1 + len(taught)) / 50)}
        checksum = DiscFeatures()._with_tracer(new)._tracer.checksum
        taught[checksum] = {each[:3].tobytes() for each in examples}
        return new

    monkeypatch.setattr(learning, "fine_tune", marked)
    starter, patients = srcl.starter("disc"), np.arange(20) // 2
    inputs = srcl.features._inputs.Inputs.of(measured)
    _, known = starter._fine_tune(starter._read_examples(inputs, grades, patients))
    for row, item in enumerate(known.measured):
        same = {measured[i].patch.transpose(2, 0, 1).tobytes() for i in (row, row ^ 1)}
        assert len(taught[item.tracer]) >= 14 and not same & taught[item.tracer]


def test_a_fine_tuning_that_does_harm_is_not_kept(learning, clinic, monkeypatch):
    def ruined(weights, examples, steps, seed, on_step):
        return dict(weights) | {"mask": weights["mask"] * np.float16((-1) ** seed)}

    monkeypatch.setattr(learning, "fine_tune", ruined)
    adapted = srcl.starter("disc").adapt(*clinic, finetune=True)
    errors = adapted.held_out_errors_
    assert errors["adapted"] < errors["finetuned"] and adapted.features_.weights_ is None
    assert "Fine-tuning did not help" in fit_notes(adapted)[1]


def test_what_cannot_be_fine_tuned_is_refused_before_any_image_is_read(monkeypatch):
    absent, grades = ["absent.png"] * 10, np.linspace(0.2, 0.8, 10)
    with pytest.raises(ValueError, match="goes with the task disc"):
        ImageGrader("lens", finetune=True).fit(absent, grades)
    with pytest.raises(ValueError, match="Fine-tuning needs at least 10"):
        ImageGrader("disc", finetune=True).fit(absent[:9], grades[:9])
    with pytest.raises(ValueError, match="comes from an older file"):
        srcl.load(FOLDER / "format2-disc.srcl").adapt(absent, grades, finetune=True)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"srcl\[torch\]"):
        srcl.starter("disc").adapt(absent, grades, finetune=True)
