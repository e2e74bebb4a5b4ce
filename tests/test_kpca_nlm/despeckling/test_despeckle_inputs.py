"""What `despeckle` takes and gives back: units, masks, shapes, ``out`` and errors."""

import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from despeckle_scenes import cyst_scan, fan, gain, rms
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_erosion, convolve

from kpca_nlm import Despeckler, denoise_kpca_nlm, despeckle, estimate_speckle, simulate
from kpca_nlm.despeckling import _steps, _windows
from srcl._runtime.isa import select

GREY = cyst_scan().noisy.round()
BOTH_FILTERS = pytest.mark.parametrize("function", [despeckle, denoise_kpca_nlm])


@pytest.mark.parametrize("function", [despeckle, denoise_kpca_nlm, estimate_speckle])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(function, value, word):
    image = GREY.copy()
    image[17, 90] = value
    with pytest.raises(ValueError, match=rf"{word} at position \(17, 90\)"):
        function(image)


def test_a_nan_late_in_a_loop_is_located_before_the_input_is_overwritten():
    loop = np.stack([GREY[:40, :40]] * 30, axis=1)
    loop[3, 29, 5] = np.nan
    before = loop.copy()
    with pytest.raises(ValueError, match=r"\(3, 29, 5\)"):
        despeckle(loop, frame_axis=1, out=loop)
    assert_array_equal(loop, before)


@pytest.mark.parametrize("filling", [np.nan, np.inf, -1e300, 255])
def test_pixels_outside_the_mask_are_kept_and_affect_nothing(isa, filling):
    mask = fan(GREY.shape)
    image = np.where(mask, GREY, filling)
    result = despeckle(image, mask=mask)
    assert_array_equal(result[~mask], image[~mask])
    assert_array_equal(result[mask], despeckle(GREY, mask=mask)[mask])
    assert rms((result - GREY)[mask]) > 15


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        (np.uint8, 1, 0),
        (np.uint16, 257, 0),
        (">i2", 16, -2048),
        (np.float16, 1, 0),
        (np.float32, 1 / 255, 0),
        (np.float32, 60 / 255, -60),
        (np.float32, 1, 1e6),
        (np.float64, 1e-200, 0),
        (np.float64, 1e200, 0),
        (np.int64, 1, 2**20),
    ],
)
def test_the_result_follows_the_units(dtype, scale, offset):
    result = despeckle((GREY * scale + offset).astype(dtype))
    assert result.dtype == (np.float64 if dtype == np.float64 else np.float32)
    assert_allclose((result.astype(float) - offset) / scale, despeckle(GREY), atol=0.2)


@BOTH_FILTERS
def test_memory_layout_changes_nothing(function):
    frozen = GREY.copy()
    frozen.flags.writeable = False
    strided = np.repeat(GREY[::-1], 2, axis=1)[::-1, ::2]
    for image in (frozen, np.asfortranarray(GREY), strided, GREY.tolist()):
        assert_array_equal(function(image), function(GREY))


def test_a_black_surround_stays_black_and_leaves_no_halo(isa):
    scan = simulate.bmode(np.full((200, 240), 0.1), (0.9, 1.4), random_state=0)
    inside = fan(scan.noisy.shape)
    result = despeckle(scan.noisy * inside)
    assert_array_equal(result[~inside], 0)
    rim = inside & ~binary_erosion(inside, iterations=2)
    assert abs(np.mean((result - scan.truth)[rim])) < 2


@BOTH_FILTERS
@pytest.mark.parametrize("value", [0, 77, -1e30])
def test_a_constant_image_is_unchanged(function, value):
    assert_array_equal(function(np.full((20, 30), value)), value)


@BOTH_FILTERS
@pytest.mark.parametrize("shape", [(1, 16, 16), (1, 200), (200, 1), (3, 5), (1, 1), (2, 1, 2)])
def test_a_small_image_keeps_its_shape(isa, function, shape):
    image = np.random.default_rng(0).normal(100, 10, shape)
    result = function(image)
    assert result.shape == shape
    assert image.size < 200 or result.std() < 0.8 * image.std()


@BOTH_FILTERS
def test_the_far_corner_of_an_offset_volume_is_as_accurate_as_the_near_one(function):
    volume = cyst_scan((40, 72, 72), 0.8).noisy.round().astype(np.float32)
    error = function(volume + 60_000) - 60_000 - function(volume)
    assert np.abs(error[:12, :12, :12]).max() < 0.05
    assert np.abs(error[-12:, -12:, -12:]).max() < 0.05


def test_work_and_memory_follow_a_small_mask(monkeypatch):
    stack = np.broadcast_to(np.tile(GREY.astype(np.uint8), (8, 8)), (40, 1024, 1024))
    mask = np.zeros(stack.shape, bool)
    mask[10:14, 500:560, 300:364] = True
    out, sizes = np.empty_like(stack), []

    def record(piece, *arguments):
        sizes.append(piece.pixels.size)
        _steps.filter_piece(piece, *arguments)

    monkeypatch.setattr(_windows, "filter_piece", record)
    for frame_axis in (0, None):
        sizes.clear()
        tracemalloc.start()
        despeckle(stack, mask=mask, frame_axis=frame_axis, out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert mask.sum() <= sum(sizes) <= 2 * mask.sum()
        assert peak < stack.size / 4
        assert_array_equal(out[~mask], stack[~mask])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((200, 300), {}),
        ((26, 50, 40), {}),
        ((5, 70, 60), {"frame_axis": 0}),
        ((5, 70, 60), {"frame_axis": 0, "frame_radius": 1}),
    ],
)
def test_threads_change_no_bit(isa, shape, options):
    image = cyst_scan(shape, 0.9).noisy
    results = [despeckle(image, n_jobs=n_jobs, **options) for n_jobs in (None, 2, 5)]
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_instruction_sets_agree(isa):
    result = despeckle(GREY)
    select("baseline")
    assert_allclose(result, despeckle(GREY), atol=0.02)


@pytest.mark.parametrize(
    ("name", "largest", "shape", "options"),
    [
        ("_SHEET_WINDOW", (1, 1, 150, 330), (300, 650), {}),
        ("_VOLUME_WINDOW", (1, 50, 64, 64), (100, 24, 24), {}),
        ("_LOOP_WINDOW", (3, 1, 64, 64), (9, 48, 48), {"frame_axis": 0, "frame_radius": 1}),
    ],
)
def test_windows_leave_no_seam(monkeypatch, name, largest, shape, options):
    image = cyst_scan(shape, 0.9).noisy * fan(shape[-2:])
    whole = despeckle(image, **options)
    monkeypatch.setattr(_windows, name, largest)
    assert_allclose(despeckle(image, out=image, **options), whole, atol=1e-3)


@BOTH_FILTERS
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_axis_of_length_one_changes_nothing(function, axis):
    image = GREY[:70, :90]
    assert_array_equal(function(np.expand_dims(image, axis)).squeeze(axis), function(image))


def test_a_despeckler_takes_one_channel_for_one_frame():
    result = Despeckler().fit(GREY[..., None]).transform(GREY[..., None])
    assert_array_equal(result[..., 0], despeckle(GREY))


def test_three_slices_may_be_colour():
    image = np.stack([GREY[:40, :40]] * 3)
    with pytest.warns(UserWarning, match="may be colour"):
        despeckle(image)
    with warnings.catch_warnings(action="error"):
        despeckle(image, spacing=(1, 1, 1))
        despeckle(image, frame_axis=0)


def test_a_volume_is_sliced_across_its_thick_axis_wherever_that_lies():
    volume, mask = (
        cyst_scan((16, 40, 48), 0.9).noisy,
        np.tri(40, 48, 20, bool) & np.ones((16, 1, 1), bool),
    )
    expected = despeckle(volume, mask=mask, spacing=(3, 1, 1))
    last, last_mask = np.moveaxis(volume, 0, 2).copy(), np.moveaxis(mask, 0, 2)
    assert_array_equal(
        np.moveaxis(despeckle(last, mask=last_mask, spacing=(1, 1, 3)), 2, 0), expected
    )
    last[30, 7, 2] = np.nan
    with pytest.raises(ValueError, match=r"\(30, 7, 2\)"):
        despeckle(last, spacing=(1, 1, 3))


@BOTH_FILTERS
@pytest.mark.parametrize("value", [1e30, -1e30])
def test_one_huge_pixel_moves_only_its_neighbours(function, value):
    image = GREY.astype(np.float32)
    expected = function(image)
    image[20, 30] = value
    result = function(image)
    assert result[20, 30] == np.float32(value)
    result[4:37, 14:47] = expected[4:37, 14:47]
    # The pixel may change a landmark of the shared basis. The speckle is over 20 grey levels.
    assert_allclose(result, expected, atol=4)
    assert np.std(result - expected) < 0.3


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_data_stand_for_their_magnitude(dtype):
    echoes = np.random.default_rng(0).normal(size=(48, 48, 2)).view(complex)[..., 0].astype(dtype)
    expected = despeckle(np.abs(echoes), scale="envelope")
    assert expected.std() < 0.3 * np.abs(echoes).std()
    assert_array_equal(despeckle(echoes), expected, strict=True)
    assert_array_equal(Despeckler().fit(echoes).transform(echoes), expected)


def test_a_loop_may_be_streamed_in_runs_that_overlap():
    loop = np.stack([cyst_scan((48, 64), seed=seed).noisy for seed in range(7)])
    despeckler = Despeckler(frame_radius=1).fit(loop)
    expected = despeckle(loop, frame_axis=0, frame_radius=1)
    runs = despeckler.transform(loop[:4])[:3], despeckler.transform(loop[2:])[1:]
    assert_array_equal(np.concatenate(runs), expected)


@pytest.mark.filterwarnings("ignore:What was removed")
def test_out_may_be_the_image_a_memory_map_or_integers(tmp_path):
    expected = despeckle(GREY)
    image = GREY.copy()
    assert despeckle(image, out=image) is image
    assert_array_equal(image, expected)
    mapped = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.uint8, GREY.shape)
    assert_array_equal(despeckle(GREY, out=mapped), expected.round())
    narrow = despeckle(GREY, out=np.empty(GREY.shape, np.int8))
    assert_array_equal(narrow, np.minimum(expected.round(), 127))


def test_despeckler_equals_despeckle_and_survives_pickling():
    loop = np.stack([cyst_scan((64, 80), seed=seed).noisy for seed in range(4)])
    despeckler = pickle.loads(pickle.dumps(Despeckler(strength=1.5).fit(iter(loop))))
    expected = despeckle(loop, strength=1.5, frame_axis=0)
    assert_array_equal([despeckler.transform(frame) for frame in loop], expected)
    assert_array_equal(despeckler.transform(loop), expected)
    assert despeckler.speckle_ == estimate_speckle(loop, frame_axis=0)


def test_a_despeckler_takes_frames_of_any_size_and_mask_from_many_threads():
    despeckler = Despeckler().fit(GREY)
    masks = [None, fan(GREY.shape), np.zeros(GREY.shape), ~fan(GREY.shape)]
    calls = [(GREY, mask) for mask in masks] + [(GREY[:90, :70], None), (GREY.T, None)]
    expected = [Despeckler().fit(GREY).transform(*call) for call in calls]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda call: despeckler.transform(*call), calls * 4))
    for result, alone in zip(results, expected * 4, strict=True):
        assert_array_equal(result, alone)


def test_a_despeckler_serves_a_scene_that_it_was_not_fitted_on():
    despeckler = Despeckler().fit(simulate.bmode(np.full((96, 96), 0.05), 1, random_state=1).noisy)
    scan = cyst_scan(beam=1)
    assert gain(despeckler.transform(scan.noisy), scan) > gain(despeckle(scan.noisy), scan) - 1


def test_a_result_in_which_almost_nothing_was_filtered_is_warned_of():
    drawing = np.kron(np.eye(4), np.full((32, 32), 200.0))
    for image, mask in ((drawing, None), (GREY, np.zeros(GREY.shape, bool))):
        with pytest.warns(UserWarning, match="Almost nothing was filtered"):
            despeckle(image, mask=mask)
    with warnings.catch_warnings(action="error"):
        despeckle(GREY, strength=0.05)
        despeckle(np.pad(GREY, 200))


@pytest.mark.parametrize("function", [despeckle, Despeckler().fit])
def test_rf_lines_are_refused_and_decibels_are_not(function):
    depth = np.arange(-12, 13)[:, None]
    pulse = np.exp(-((depth / 5) ** 2)) * np.cos(depth)
    with pytest.raises(ValueError, match="demodulate"):
        function(convolve(np.random.default_rng(0).normal(size=(512, 64)), pulse))
    function(GREY - GREY.mean())


def test_a_despeckler_says_when_it_has_seen_no_speckle():
    with pytest.raises(ValueError, match="call fit first"):
        Despeckler().transform(GREY)
    with pytest.warns(UserWarning, match="no speckle"):
        despeckler = Despeckler().fit(np.zeros((40, 40)))
    assert_array_equal(despeckler.transform(GREY), GREY)


@pytest.mark.parametrize(
    ("image", "options", "error", "words"),
    [
        (np.zeros(9), {}, ValueError, "2 or 3 dimensions"),
        (np.zeros((0, 9)), {}, ValueError, "empty"),
        (np.zeros((40, 40, 3)), {}, ValueError, "looks like colour"),
        ([["a"]], {}, TypeError, "real numbers"),
        (np.ma.masked_less(GREY, 90), {}, ValueError, "masked"),
        (GREY, {"strength": -1}, ValueError, "strength must be at least 0"),
        (GREY, {"strength": "high"}, TypeError, "strength must be a number"),
        (GREY, {"scale": "log"}, ValueError, "'bmode'"),
        (GREY - 300, {"scale": "envelope"}, ValueError, "cannot be negative"),
        (GREY, {"mask": np.ones((3, 3))}, ValueError, r"shape \(128, 128\)"),
        (GREY, {"spacing": (1, 1, 1)}, ValueError, "2 spatial axes"),
        (GREY, {"spacing": (1, 0)}, ValueError, "greater than 0"),
        (GREY, {"frame_axis": 0}, ValueError, "3 or 4 dimensions"),
        (GREY[None], {"frame_axis": 3}, ValueError, "frame_axis"),
        (GREY, {"frame_radius": 1}, ValueError, "needs a loop"),
        (GREY, {"out": np.empty((3, 3))}, ValueError, "the image's shape"),
        (GREY, {"out": np.broadcast_to(0.0, GREY.shape)}, ValueError, "read-only"),
        (GREY, {"out": []}, TypeError, "NumPy array"),
        (GREY, {"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_input_is_named(image, options, error, words):
    with pytest.raises(error, match=words):
        despeckle(image, **options)
