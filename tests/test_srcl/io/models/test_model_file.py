import hashlib
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn import decomposition, preprocessing
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import srcl
from srcl.grading._pipelines import Projection

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(size=(24, 5)), RNG.uniform(size=(6, 5))
Y = X[:, 0] * 4


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.srcl"
    srcl.save(srcl.SRCLRegressor().fit(X, Y), path)
    return path.read_bytes()


def load(tmp_path, content):
    (tmp_path / "m.srcl").write_bytes(content)
    return srcl.load(tmp_path / "m.srcl")


def repack(content, change, *, sign):
    """Rewrite a model file as the manual describes it, without the project's code."""
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    manifest = json.loads(members["model.json"])
    change(manifest, members)
    members["model.json"] = json.dumps(manifest)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.comment = content[-64:]
        for name, member in members.items():
            archive.writestr(name, member)
    body = packed.getvalue()[:-64]
    return body + (hashlib.sha256(body).hexdigest().encode() if sign else content[-64:])


@pytest.mark.parametrize("method", ["llc", "sc", "sdc", "ssgl"])
def test_a_loaded_regressor_gives_the_same_bits(tmp_path, method):
    model = srcl.SRCLRegressor(method, distance="chi2", range_iterations=np.int64(2)).fit(X, Y)
    srcl.save(model, tmp_path / "m")
    loaded = srcl.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.explain(NEW).weights, model.explain(NEW).weights)


def test_a_tuned_regressor_keeps_its_intervals_and_saves_to_the_same_bytes(tmp_path):
    model = srcl.SRCLRegressorCV(("sc",), cv=3, random_state=np.random.RandomState(1)).fit(X, Y)
    srcl.save(model, tmp_path / "a")
    loaded = srcl.load(tmp_path / "a")
    np.testing.assert_array_equal(loaded.predict_interval(NEW), model.predict_interval(NEW))
    srcl.save(loaded.set_params(n_jobs=2), tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert loaded.random_state.rand() == model.random_state.rand()


@pytest.mark.parametrize(
    "step",
    [
        preprocessing.StandardScaler(),
        preprocessing.RobustScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.Normalizer(),
        decomposition.PCA(3, whiten=True),
        decomposition.TruncatedSVD(3),
        Projection(X[0], X[:3].T),
        "passthrough",
    ],
)
def test_a_step_before_the_regressor_is_kept(tmp_path, step):
    model = make_pipeline(step, srcl.SRCLRegressor()).fit(X, Y)
    srcl.save(model, tmp_path / "m")
    np.testing.assert_array_equal(srcl.load(tmp_path / "m").predict(NEW), model.predict(NEW))


def test_a_compact_file_is_small_and_grades_almost_alike(tmp_path):
    rows = np.random.default_rng(0).normal(size=(210, 3)) @ RNG.normal(size=(3, 200))
    model = srcl.SRCLRegressor("llc").fit(rows[:200], rows[:200, 0])
    srcl.save(model, tmp_path / "m", compact=True)
    assert (tmp_path / "m").stat().st_size < rows.nbytes / 6
    moved = srcl.load(tmp_path / "m").predict(rows[200:]) - model.predict(rows[200:])
    assert np.abs(moved).max() < 0.01 * rows[:, 0].std()


def test_column_names_are_kept(tmp_path):
    model = srcl.SRCLRegressor().fit(X, Y)
    model.feature_names_in_ = np.array(list("abcdé"), dtype=object)
    srcl.save(model, tmp_path / "m")
    names = srcl.load(tmp_path / "m").feature_names_in_
    np.testing.assert_array_equal(names, model.feature_names_in_, strict=True)


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["/home/ann/study/p1/OD.jpg", "/home/ann/study/p2/OD.jpg"], ["p1/OD.jpg", "p2/OD.jpg"]),
        ([r"C:\Users\ann\a.jpg", "generated disc 1"], ["a.jpg", "generated disc 1"]),
        (["left/a.jpg", ""], ["left/a.jpg", ""]),
    ],
)
def test_neither_patients_nor_local_folders_are_kept(tmp_path, names, kept):
    patients = 48151623 + np.arange(len(Y)) // 2
    model = srcl.SRCLRegressorCV("sc", cv=2).fit(X, Y, groups=patients)
    with (tmp_path / "m").open("w+b") as file:
        srcl.io.write_model(srcl.io.StoredModel(model, reference_names=names), file)
    assert srcl.io.read_model(tmp_path / "m").reference_names == kept
    content = (tmp_path / "m").read_bytes()
    first = patients[0]
    for secret in (b"ann", str(first).encode(), first.tobytes(), np.float64(first).tobytes()):
        assert secret not in content


def city_block(images, references):
    return np.abs(images[:, None] - references).sum(axis=2)


class SRCLRegressor(srcl.SRCLRegressor):
    pass


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: srcl.SRCLRegressor(distance=city_block).fit(X, Y), r"\.distance: city_block"),
        (lambda: srcl.ImageGrader("texture", features=FunctionTransformer()), "FunctionTransf"),
        (lambda: SRCLRegressor().fit(X, Y), "only srcl's own"),
        (lambda: srcl.SRCLRegressor(), "not fitted"),
        (lambda: "m.srcl", "model comes first"),
    ],
)
def test_what_cannot_be_saved_is_refused_by_name_and_spoils_no_file(tmp_path, make, cause):
    (tmp_path / "m").write_text("earlier")
    with pytest.raises(ValueError, match=cause):
        srcl.save(make(), tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@given(st.data())
def test_any_changed_bit_or_lost_end_is_refused(tmp_path, content, data):
    place = data.draw(st.integers(0, len(content) - 1) | st.integers(-400, -1))
    flipped = bytearray(content)
    flipped[place] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (flipped, content[:place], content + b"\n"):
        with pytest.raises(ValueError, match=r"m\.srcl: .*(damaged|not an srcl model)"):
            load(tmp_path, damaged)


@pytest.fixture(scope="module")
def rich_content(tmp_path_factory):
    """A file with every kind of part: a pipeline, a tuner, classes and an adapted model."""
    model = make_pipeline(preprocessing.StandardScaler(), srcl.SRCLRegressorCV("llc", cv=2))
    model.fit(X, Y.round())
    model.steps[-1] = ("adapted", model[-1].adapt(model[0].transform(X[:12] + 0.1), Y[:12].round()))
    path = tmp_path_factory.mktemp("model") / "m.srcl"
    srcl.save(model, path)
    return path.read_bytes()


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


ODD_VALUES = st.sampled_from(
    [None, -1, 10**9, "", "os.system", [], {}, {"array": 0}, {"array": -1}, {"float": "nan"}]
)


@settings(max_examples=80)
@given(st.randoms(use_true_random=False), st.booleans(), ODD_VALUES)
def test_a_signed_file_with_any_entry_changed_is_refused_or_loads_whole(
    tmp_path, rich_content, random, drop, value
):
    def spoil(manifest, _):
        node, key = random.choice(list(places(manifest)))
        node.pop(key) if drop else node.__setitem__(key, value)

    try:
        model = load(tmp_path, repack(rich_content, spoil, sign=True))
    except ValueError as error:
        assert "m.srcl: " in str(error)
    else:
        srcl.save(model, tmp_path / "again.srcl")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["array", "kind", "tuple", 1]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=25)
@given(
    VALUES,
    arrays(st.sampled_from(["f4", ">f8", "i2", "?", "U3"]), array_shapes(min_side=0, max_side=3)),
)
def test_any_fitted_state_comes_back_as_it_was(tmp_path, content, value, array):
    model = load(tmp_path, content)
    model.familiar_distance_, model.n_neighbors_ = value, array.T
    srcl.save(model, tmp_path / "again.srcl")
    loaded = srcl.load(tmp_path / "again.srcl")
    assert repr(loaded.familiar_distance_) == repr(value)
    np.testing.assert_array_equal(loaded.n_neighbors_, array.T, strict=True)


def test_an_edited_file_is_refused(tmp_path, content):
    def edit(manifest, _):
        manifest["model"]["parameters"]["range_iterations"] = 9

    with pytest.raises(ValueError, match=r"altered \(its checksum"):
        load(tmp_path, repack(content, edit, sign=False))
    assert load(tmp_path, repack(content, edit, sign=True)).range_iterations == 9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m, _: m.update(format_version=4, written_by="9.0"), "newer format 4 by srcl 9.0"),
        (lambda m, _: m["model"].update(kind="Popen"), "the kind 'Popen'"),
        (lambda m, _: m["model"]["parameters"].update(novel=1), r"SRCLRegressor\.novel.*upgrade"),
        (lambda m, _: m["model"]["state"].update(predict=1), r"SRCLRegressor\.predict"),
    ],
)
def test_a_file_from_a_later_version_is_refused(tmp_path, content, change, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, repack(content, change, sign=True))


def test_nothing_is_ever_unpickled(tmp_path, content):
    def pickle_an_array(_, members):
        pickled = io.BytesIO()
        np.save(pickled, np.array([{}]), allow_pickle=True)
        members["0.npy"] = pickled.getvalue()

    with pytest.raises(ValueError, match="allow_pickle=False"):
        load(tmp_path, repack(content, pickle_an_array, sign=True))
    with pytest.raises(ValueError, match="not an srcl model"):
        load(tmp_path, pickle.dumps(srcl.SRCLRegressor()))
