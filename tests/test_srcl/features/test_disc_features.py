import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from scipy import ndimage
from skimage.data import retina

from srcl._common.photographs import read_reduced
from srcl.datasets import make_discs
from srcl.features import DiscFeatures
from srcl.features._inputs import Inputs


@pytest.fixture(scope="module")
def discs():
    return make_discs(16, random_state=0)


@pytest.fixture(scope="module")
def vectors(discs):
    return DiscFeatures().transform(discs.images, masks=discs.masks, eyes=discs.eyes)


def assert_near(changed, vectors, share):
    """Within a share of the usual distance between two discs."""
    usual = np.sqrt(2 * vectors.var(axis=0).sum())
    assert np.linalg.norm(changed - vectors, axis=1).max() < share * usual


def framings(features, images):
    return [item.framing for item in features._measure(Inputs.of(images, None, None))]


def test_main_direction_follows_the_cup(discs, vectors):
    scores = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[0][:, 0]
    assert abs(np.corrcoef(scores, discs.grades)[0, 1]) > 0.9


def test_eye_side_is_found_and_a_wrong_one_changes_nothing_but_is_told(discs, vectors):
    features = DiscFeatures()
    np.testing.assert_array_equal(features.transform(discs.images, masks=discs.masks), vectors)
    swapped = np.where(discs.eyes == "left", "OD", "os")
    mirrored = features.transform(
        discs.images[:, :, ::-1], masks=discs.masks[:, :, ::-1], eyes=swapped
    )
    assert_near(mirrored, vectors, 0.001)
    with pytest.warns(UserWarning, match="laterality is given as left, but it shows a right eye"):
        wrong = features.transform(discs.images, masks=discs.masks, eyes=swapped)
    np.testing.assert_array_equal(wrong, vectors)


def test_a_doubtful_disc_does_not_overrule_the_given_eye(discs):
    image, seen = discs.images[0], discs.eyes[0]
    other = "right" if seen == "left" else "left"
    cut = image[int(np.flatnonzero(discs.masks[0].any(axis=1))[0]) + 8 :]
    whole, doubtful = DiscFeatures()._measure(Inputs.of([image, cut], None, [other, other]))
    assert whole.frame.eye == seen
    assert doubtful.warnings and doubtful.frame.eye == other


@pytest.mark.parametrize("eye", ["left", "right"])
def test_the_given_eye_holds_where_the_picture_does_not_tell(discs, eye):
    image, mask = discs.images[0] // 2, discs.masks[0]
    even = Inputs.of([image + image[:, ::-1]], [mask | mask[:, ::-1]], [eye])
    [found] = DiscFeatures()._measure(even)
    assert found.frame.eye == eye and "laterality" not in str(found.warnings)


@pytest.mark.parametrize("levels", [(0, 1, 2), (255, 128, 0), (0, 255, 0), (0.0, 0.5, 1.0)])
def test_cup_in_a_mask_is_never_read(discs, vectors, levels):
    background, rim, cup = levels
    cups = ndimage.binary_erosion(discs.masks, np.ones((1, 41, 31)))
    masks = np.where(cups, cup, np.where(discs.masks, rim, background))
    np.testing.assert_array_equal(DiscFeatures().transform(discs.images, masks=masks), vectors)


def test_speck_in_a_mask_is_ignored(discs, vectors):
    masks = discs.masks.copy()
    masks[:, 2, 3] = True
    np.testing.assert_array_equal(DiscFeatures().transform(discs.images, masks=masks), vectors)


def test_resolution_exposure_and_lighting_hardly_matter(discs, vectors):
    features = DiscFeatures()
    large = [np.asarray(Image.fromarray(image).resize((1100, 1100))) for image in discs.images]
    assert_near(features.transform(large, masks=discs.masks), vectors, 0.06)
    dim = discs.images / 255 * 0.4
    assert_near(features.transform(dim, masks=discs.masks), vectors, 0.001)
    sloped = dim * np.linspace(0.9, 1.1, 128)[:, None, None]
    assert_near(features.transform(sloped, masks=discs.masks), vectors, 0.15)


def test_paper_pixels_are_centred_and_free_of_vessels(discs):
    image, mask = discs.images[0], discs.masks[0]
    crossed = image.copy()
    crossed[30:34] //= 2
    plain, other = DiscFeatures("pixels").transform([image, crossed], masks=[mask, mask])
    assert plain.shape == (2500,)
    assert plain.sum() == pytest.approx(0, abs=1e-4)
    assert plain @ plain == pytest.approx(1, abs=1e-5)
    assert plain @ other > 0.99


def test_disc_is_sought_in_a_crop_unless_it_is_to_be_used_as_given(discs, vectors):
    assert framings(DiscFeatures(), discs.images[:2]) == ["located"] * 2
    assert framings(DiscFeatures(framing="crop"), discs.images[:2]) == ["crop"] * 2
    assert_near(DiscFeatures().transform(discs.images), vectors, 0.7)


@pytest.mark.parametrize(("canvas", "decodings"), [(2051, [4]), (4400, [8, 4])])
def test_large_jpeg_is_decoded_small_and_measured_at_full_size(
    tmp_path, monkeypatch, canvas, decodings
):
    picture, path = Image.new("RGB", (canvas, canvas)), tmp_path / "eye.jpg"
    picture.paste(Image.fromarray(retina()).resize((2048, 2048)))
    picture.save(path, quality=95)
    reductions = []

    def spy(*arguments):
        pixels, shape = read_reduced(*arguments)
        reductions.append(round(shape[0] / len(pixels)))
        return pixels, shape

    monkeypatch.setattr("srcl.features._base.read_reduced", spy)
    small, full = DiscFeatures()._measure(Inputs.of([path, np.asarray(picture)], None, None))
    assert reductions == decodings
    assert small.frame.image_shape == (canvas, canvas)
    np.testing.assert_allclose(small.frame.outline(), full.frame.outline(), atol=12)
    assert np.corrcoef(small.vector, full.vector)[0, 1] > 0.97


def test_eye_is_read_from_dicom_unless_it_is_given(tmp_path, discs):
    image, mask, path = discs.images[0], discs.masks[0], tmp_path / "eye.dcm"
    seen = discs.eyes[0]
    other = "right" if seen == "left" else "left"
    dataset = Dataset()
    dataset.SOPClassUID, dataset.ImageLaterality = (
        "1.2.840.10008.5.1.4.1.1.77.1.5.1",
        other[0].upper(),
    )
    dataset.set_pixel_data(image, "RGB", 8)
    dataset.save_as(path, enforce_file_format=True)
    sources = Inputs.of([path, path], [mask, mask], [None, seen])
    tagged, given = DiscFeatures()._measure(sources)
    assert f"laterality is given as {other}" in tagged.warnings[0] and not given.warnings
    np.testing.assert_array_equal(tagged.vector, given.vector)


def test_pictures_with_no_usable_disc_are_refused():
    with pytest.raises(ValueError, match="image 0: the disc is blank"):
        DiscFeatures(framing="crop").transform([np.full((64, 64), 0.5)])
    with pytest.raises(ValueError, match="image 0: no optic disc was found"):
        DiscFeatures(framing="whole").transform([np.full((64, 64), 0.5)])


def test_tiny_disc_warns(discs):
    with pytest.warns(UserWarning, match="under 32 pixels"):
        DiscFeatures().transform([discs.images[0, ::4, ::4]], masks=[discs.masks[0]])
