import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.exceptions import NotFittedError

from srcl.datasets import make_discs
from srcl.features import BagOfWords, DiscFeatures, LensFeatures, locate_disc, locate_lens
from srcl.features._pictures import as_image, resample

DISC = make_discs(1, size=64, random_state=0)
IMAGE, MASK = DISC.images[0], DISC.masks[0]


@pytest.fixture(scope="module")
def transformers():
    fitted = [BagOfWords(3, size=24), LensFeatures(2, size=24)]
    return [DiscFeatures(), DiscFeatures("pixels"), *(f.fit([IMAGE], masks=[MASK]) for f in fitted)]


def test_every_form_of_one_picture_gives_the_same_features(transformers, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "image.png")
    Image.fromarray(MASK).save(tmp_path / "mask.png")
    frozen = np.asfortranarray(IMAGE)
    frozen.flags.writeable = False
    forms = [
        tmp_path / "image.png",
        str(tmp_path / "image.png"),
        frozen,
        IMAGE.tolist(),
        IMAGE / 255,
        IMAGE.astype(np.float32),
        IMAGE.astype(np.uint16) * 257,
        (IMAGE.astype(np.uint16) * 257).astype(">u2"),
        np.dstack([IMAGE, np.full((64, 64), 255, np.uint8)]),
        Image.fromarray(IMAGE),
    ]
    for features in transformers[:3]:
        expected = features.transform([IMAGE], masks=[MASK])
        vectors = features.transform(iter(forms), masks=[tmp_path / "mask.png"] * len(forms))
        assert np.linalg.norm(vectors - expected, axis=1).max() < 0.02


@pytest.mark.parametrize(
    ("image", "mask", "eye", "cause"),
    [
        (IMAGE * np.nan, None, None, "NaN or infinity"),
        (IMAGE * 100.0, None, None, "black and white are unknown"),
        (IMAGE / 128 - 1.5, None, None, "black and white are unknown"),
        (IMAGE * 1j, None, None, "real numbers"),
        (IMAGE.transpose(2, 0, 1), None, None, r"not \(3, 64, 64\)"),
        (IMAGE[:0], None, None, "8 pixels on each side"),
        (None, None, None, "real numbers"),
        ("absent.png", None, None, "absent.png: No such file"),
        (IMAGE, "absent.png", None, "absent.png"),
        (IMAGE, MASK[:40], None, "out of proportion"),
        (IMAGE, MASK * 0, None, "mask is empty"),
        (IMAGE, MASK * np.nan, None, "NaN or infinity"),
        (IMAGE, None, "both", "not 'both'"),
    ],
)
def test_bad_image_is_named_with_its_cause(image, mask, eye, cause):
    with pytest.raises(ValueError, match=f"(?s)1 of 2 images.*{cause}"):
        DiscFeatures().transform([IMAGE, image], masks=[MASK, mask], eyes=[np.nan, eye])


def test_bad_calls():
    with pytest.raises(TypeError, match="single image in a list"):
        DiscFeatures().transform("image.png")
    with pytest.raises(ValueError, match="put the image in a list"):
        DiscFeatures().transform(IMAGE)
    with pytest.raises(ValueError, match="empty"):
        DiscFeatures().transform([])
    with pytest.raises(ValueError, match="1 images but 2 eyes"):
        DiscFeatures().transform([IMAGE], eyes=["L", "R"])
    with pytest.raises(TypeError, match="one entry for each image"):
        DiscFeatures().transform([IMAGE, IMAGE], eyes="OD")
    with pytest.raises(NotFittedError):
        BagOfWords().transform([IMAGE])
    with pytest.raises(ValueError, match=r"absent\.png: No such file"):
        BagOfWords().fit(["absent.png"])


@pytest.mark.parametrize(
    ("features", "name"),
    [
        (DiscFeatures("hog"), "kind"),
        (DiscFeatures(framing=None), "framing"),
        (BagOfWords(0), "n_words"),
        (BagOfWords(10**9), "n_words"),
        (BagOfWords(patch_size=2.5), "patch_size"),
        (BagOfWords(size=10**6), "size"),
        (BagOfWords(window=1.5), "window"),
        (BagOfWords(n_jobs=0), "n_jobs"),
        (LensFeatures(size=10), "size"),
    ],
)
def test_bad_parameter_is_named(features, name):
    with pytest.raises(ValueError, match=f"^{name}"):
        features.fit([IMAGE])


@pytest.mark.parametrize("box", [(10.3, 20.6, 30.1, 44.2), (40, 33.5, 850, 940.25)])
def test_resampling_keeps_positions(box):
    rows, columns = (np.indices((1000, 1000)) + 0.5) / 1000
    result = resample(as_image(np.dstack([rows, columns, rows])), box, (16, 16)) * 1000
    centres = (np.arange(16) + 0.5) / 16
    atol = 0.01 * (box[2] - box[0]) / 16 + 0.1
    np.testing.assert_allclose(result[:, 0, 0], box[0] + centres * (box[2] - box[0]), atol=atol)
    np.testing.assert_allclose(result[0, :, 1], box[1] + centres * (box[3] - box[1]), atol=atol)


@st.composite
def odd_pictures(draw):
    shape = tuple(draw(st.sampled_from([1, 8, 9, 17, 64, 900])) for _ in range(2))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    image = rng.random((*shape, draw(st.sampled_from([1, 3]))))
    image = image * (rng.random(image.shape) < draw(st.sampled_from([0, 0.01, 1])))
    if draw(st.booleans()):
        image[[0, -1]] = image[:, [0, -1]] = 0
    dtype, white = draw(st.sampled_from([("u1", 255), ("u2", 65535), ("f2", 1), ("f8", 1e-30)]))
    density = draw(st.sampled_from([None, 0.02, 0.7, 1]))
    mask = None if density is None else rng.random(shape) < density
    return (image * white).astype(dtype)[::-1], mask


@pytest.mark.filterwarnings("error", "ignore:Check these images")
@given(picture=odd_pictures())
def test_any_picture_gives_finite_features_or_a_cause(transformers, picture):
    image, mask = picture
    causes = "pixels on each side|is blank|was found|mask is empty|too narrow"
    for features in transformers:
        try:
            assert np.isfinite(features.transform([image], masks=[mask])).all()
        except ValueError as error:
            assert any(cause in str(error) for cause in causes.split("|"))
    if min(image.shape[:2]) >= 8 and mask is None:
        for found in filter(None, (locate_disc(image), locate_lens(image))):
            assert np.isfinite(found.box).all()
            assert min(found.radii) > 0
