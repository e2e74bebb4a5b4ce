"""One small model file of every kind in every format, with the answers that its release gave.

``python tests/support/model_samples.py`` writes those that today's format lacks, from generated
data, and never replaces one. Run it after adding a kind, and before the release that can save it.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from skimage.data import retina
from sklearn import decomposition, preprocessing
from sklearn.pipeline import Pipeline, make_pipeline

import srcl
from srcl import datasets, features
from srcl.io.models._file import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "test_srcl" / "io" / "models" / "samples"
# Warnings and scores of quality may improve. They do not enter the grade.
UNPROMISED = ("warnings", "caveats", "focus", "exposure")


def table(n_rows, seed=0):
    rng = np.random.RandomState(seed)
    X = rng.uniform(size=(n_rows, 4))
    return X, 4 * X[:, 0] + rng.normal(0, 0.3, n_rows)


def regressor():
    model = srcl.SRCLRegressor("ssgl", distance="chi2").fit(*table(12))
    return srcl.io.StoredModel(model, list("abcd"), [f"row {i}" for i in range(12)])


def tuned():
    return srcl.SRCLRegressorCV(random_state=np.random.RandomState(0)).fit(*table(24))


def patients():
    """Enough for the widening of an interval's ends, with patients and with copies."""
    rows = np.arange(100) % 96
    X, y = table(96)
    return srcl.SRCLRegressorCV("llc", cv=3).fit(X[rows], y[rows], groups=rows // 2)


def classes():
    X, y = table(24)
    model = srcl.SRCLRegressorCV("llc", classes=["none", "mild", "severe"])
    return model.fit(X, np.digitize(y, [1.3, 2.7]))


def adapted():
    X, y = table(12, seed=1)
    return srcl.SRCLRegressorCV("sc").fit(*table(16)).adapt(X, 0.5 + 1.2 * y)


def pipeline():
    scalers = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler", "Normalizer")
    steps = [getattr(preprocessing, name)() for name in scalers]
    steps += [decomposition.TruncatedSVD(3, random_state=0), decomposition.PCA(2), "passthrough"]
    return make_pipeline(*steps, srcl.SRCLRegressor()).fit(*table(16))


def disc():
    known = datasets.make_discs(6, size=96, random_state=0)
    return srcl.ImageGrader("disc").fit(known.images, None, masks=known.masks, cups=known.cups)


def adapted_disc():
    known, local = (datasets.make_discs(10, size=96, random_state=seed) for seed in (0, 1))
    steps = make_pipeline(decomposition.PCA(2), srcl.SRCLRegressor())
    grader = srcl.ImageGrader("disc", features=features.DiscFeatures("pixels"), regressor=steps)
    grader.fit(known.images, known.grades, masks=known.masks)
    return grader.adapt(local.images, local.grades, masks=local.masks)


def finetuned_disc():
    """Its tracer is only made to differ from the shipped one, so that this needs no PyTorch."""
    grader = disc()
    weights = grader.features_._tracer.weights
    other = dict(weights) | {"mask_bias": weights["mask_bias"] + 1}
    seen = grader.regressor_.best_estimator_.references_[:, :8]
    grader.features_ = grader.features_._with_tracer(other, seen)
    return grader


def by_words(task, transformer):
    known = datasets.make_slit_lamp(6, random_state=0)
    grader = srcl.ImageGrader(task, features=transformer, regressor=srcl.SRCLRegressor())
    return grader.fit(known.images, known.grades)


def embedding():
    known = datasets.make_slit_lamp(8, random_state=0)
    grader = srcl.ImageGrader("embedding", features=features.EmbeddingFeatures(FOLDER / "encoder"))
    grader.fit(known.images, known.grades)
    grader.features.encoder = grader.features_.encoder = grader.features_.encoder_ = "tiny/encoder"
    return grader


# A name ends with the task whose inputs the model is asked about.
SAMPLES = {
    "regressor-table": regressor,
    "tuned-table": tuned,
    "patients-table": patients,
    "classes-table": classes,
    "adapted-table": adapted,
    "pipeline-table": pipeline,
    "grader-table": lambda: srcl.ImageGrader("table").fit(*table(12)),
    "disc": disc,
    "adapted-disc": adapted_disc,
    "finetuned-disc": finetuned_disc,
    "format1-disc": lambda: srcl.load(FOLDER / "format1-pixels-disc.srcl"),
    "format2-disc": lambda: srcl.load(FOLDER / "format2-starter-disc.srcl"),
    "lens": lambda: by_words("lens", features.LensFeatures(3, size=64)),
    "texture": lambda: by_words("texture", features.BagOfWords(4, size=48)),
    "embedding-texture": embedding,
    "transformer-texture": lambda: features.BagOfWords(4, size=48).fit(inputs("texture")[0]),
}


@cache
def inputs(task):
    """Return images, and their masks and eyes. They are stored, since the generators may change."""
    with np.load(FOLDER / "inputs.npz") as saved:
        if task != "disc":
            return saved[task], {}
        images = [*saved["fundus"], retina()[::2, ::2], *saved["crops"]]
        masks, eyes = [None] * 4 + [*saved["masks"]], [None] * 4 + saved["eyes"].tolist()
    return images, {"masks": masks, "eyes": eyes}


def answers(model, name):
    """Return a row of all that the model says about each input."""
    images, regions = inputs(name.rpartition("-")[2])
    if "embedding" in name:
        pytest.importorskip("transformers")
        model.features_.load_encoder(FOLDER / "encoder")
    if isinstance(model, Pipeline):
        model, images = model[-1], model[:-1].transform(images)
    if isinstance(model, srcl.SRCLRegressor):
        return [{"grade": grade} for grade in model.predict(images).tolist()]
    if not isinstance(model, srcl.ImageGrader | srcl.SRCLRegressorCV):
        vectors = model.transform(images, **regions)
        shown = vectors[:, :: vectors.shape[1] // 24 + 1].tolist()
        return [{f"feature {i}": value for i, value in enumerate(row)} for row in shown]
    threshold = float(np.median(model.reference_grades_))
    rows = model.assess(images, confidence=0.6, threshold=threshold, sensitivity=0.5, **regions)
    # The second of each is more than the smaller models can promise.
    cuts = {f"cut {share}": model.referral_cut(threshold, share) for share in (0.5, 0.95)}
    widest = model.predict_interval(images, confidence=0.95, **regions).clip(-1e9, 1e9).tolist()
    return [
        {key: value for key, value in row.items() if key not in UNPROMISED}
        | cuts
        | {"low 0.95": low, "high 0.95": high}
        for row, (low, high) in zip(rows, widest, strict=True)
    ]


def record(path):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = answers(srcl.load(path), path.stem)
    path.with_suffix(".json").write_text(json.dumps(rows) + "\n")


def write_missing():
    for name, make in SAMPLES.items():
        if not (path := FOLDER / f"format{FORMAT_VERSION}-{name}.srcl").exists():
            made = make()
            stored = made if isinstance(made, srcl.io.StoredModel) else srcl.io.StoredModel(made)
            with path.open("w+b") as file:
                srcl.io.write_model(stored, file, compact=True)
            record(path)


if __name__ == "__main__":
    write_missing()
