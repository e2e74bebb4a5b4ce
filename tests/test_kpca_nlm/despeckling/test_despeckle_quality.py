import io
import warnings

import numpy as np
import pytest
from despeckle_scenes import cyst_scan, gain, rms
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from kpca_nlm import denoise_kpca_nlm, despeckle, estimate_speckle, metrics, simulate


def best_blur(scan, shape=1.0):
    sigmas = np.geomspace(0.7, 6, 10)
    return max(gain(ndimage.gaussian_filter(scan.noisy, s * shape), scan) for s in sigmas)


@pytest.mark.parametrize("beam", [0, (0.6, 0.9), (1, 2), (2.5, 1.2), (1.5, 3.5)])
def test_the_default_beats_the_best_blur_at_any_grain(beam):
    scan = cyst_scan((224, 224), beam)
    assert gain(despeckle(scan.noisy), scan) > best_blur(scan) + 1.5


def test_the_shared_scenes_beat_tuned_obnlm(shared):
    scores = []
    for number in range(1, 6):
        with np.load(shared / "scenes" / f"scene{number}.npz") as scene:
            scores.append(20 * np.log10(255 / rms(despeckle(scene["noisy"]) - scene["truth"])))
    assert np.all(np.array(scores) >= [30.61, 28.74, 30.21, 29.10, 26.38])
    assert np.mean(scores) >= 31.8


@pytest.mark.parametrize(("sigma", "published"), [(0.2, 64.13), (0.4, 53.12), (0.8, 42.13)])
def test_coupes_phantom_reaches_his_published_row(sigma, published):
    clean = simulate.coupe_phantom()
    noisy = simulate.multiplicative(clean, sigma, random_state=0)
    assert metrics.coupe_score(clean, despeckle(noisy)) >= published


def test_strength_runs_from_no_change_to_smooth():
    noisy = cyst_scan().noisy
    assert_array_equal(despeckle(noisy, strength=0), noisy)
    with warnings.catch_warnings(action="ignore"):
        results = [despeckle(noisy, strength=s) for s in (0.01, 0.25, 0.5, 1, 1.3, 2, 4, 8)]
    assert rms(results[0] - noisy) < 1
    assert np.all(np.diff([rms(result - noisy) for result in results]) > 0)
    assert np.all(np.diff([rms(np.diff(result)) for result in results]) < 0)


def test_a_clean_picture_comes_back_nearly_unchanged():
    truth = cyst_scan().truth
    with warnings.catch_warnings(action="ignore"):
        assert rms(despeckle(truth) - truth) < 1.7


def test_plain_speckle_grows_few_bright_spots():
    scene = np.full((512, 512), 0.1)
    scans = (simulate.envelope(scene, (1.2, 2.0), random_state=seed) for seed in range(10))
    spots = [ndimage.label(despeckle(noisy) > truth * 10 ** (3 / 20))[1] for noisy, truth in scans]
    assert np.mean(spots) <= 2


def test_removing_anatomy_is_warned_of_even_in_place():
    layers = 0.05 * np.tile(np.repeat([1.0, 4.0], 6), (144, 12)).T
    noisy = simulate.bmode(layers, 0.7, random_state=0).noisy
    with warnings.catch_warnings(action="error"):
        despeckle(noisy)
    with pytest.warns(UserWarning, match="removed holds anatomy"):
        despeckle(noisy, strength=20, out=noisy)


def test_tissue_that_clips_to_black_fades_out_smoothly():
    ramp = 10 ** (np.linspace(-40, -75, 192) / 20) * np.ones((128, 1))
    ramp[:, :24] = 0.5
    noisy = simulate.bmode(ramp, (1, 1.6), random_state=0).noisy.round()
    result = despeckle(noisy)
    assert (noisy[:, -20:] == 0).all() and (result[:, -20:] == 0).all()
    assert result[:, 60:90].min() > 10 > np.abs(np.diff(result[:, 60:], axis=0)).max()
    assert result[:, 90:140].mean() == pytest.approx(noisy[:, 90:140].mean(), abs=0.7)
    within_a_mask = despeckle(noisy, mask=np.ones(noisy.shape, bool))
    assert np.array_equal(within_a_mask, despeckle(noisy))


@pytest.mark.parametrize("function", [despeckle, denoise_kpca_nlm])
@pytest.mark.parametrize("seed", range(3))
def test_anatomy_at_every_scale_is_not_taken_for_coarse_speckle(function, seed):
    """As in a heart that was scaled down to 112 pixels."""
    rng = np.random.default_rng(seed)
    fields = (s * ndimage.gaussian_filter(rng.normal(size=(112, 112)), s) for s in (1, 2, 4, 8, 16))
    anatomy = 110 + sum(k * field for k, field in zip((30, 40, 55, 75, 100), fields, strict=True))
    noisy = anatomy + rng.normal(0, 5, anatomy.shape)
    assert max(estimate_speckle(noisy).grain) < 3
    assert np.abs(ndimage.gaussian_filter(function(noisy) - noisy, 1.5)).mean() < 4


def test_a_point_target_and_a_thin_layer_survive():
    scene = np.full((160, 160), 0.03)
    scene[40:42] *= 4
    scene[110:113, 80:83] *= 20
    scan = simulate.bmode(scene, (0.8, 1.4), random_state=0)
    result, tissue = despeckle(scan.noisy), scan.truth[0, 0]
    for part in (np.s_[40:42], np.s_[110:113, 80:83]):
        assert result[part].mean() - tissue > 0.75 * (scan.noisy[part].mean() - tissue)


def export(seed=0, shape=(192, 256)):
    """Even tissue as scanners store it: compounded, smoothed, darkened and enlarged."""
    scene = np.full((3, shape[0] // 2, shape[1] // 2), 0.05)
    looks = simulate.bmode(scene, (0, 0.7, 1.3), random_state=seed).noisy.mean(0)
    return np.rint(255 * (ndimage.zoom(looks, 2) / 255) ** 2.2)


def share_left(scan, result):
    """For each tile of 32x32 pixels."""
    before, after = (p - ndimage.gaussian_filter(p, 3) for p in (scan, result))
    tiles = len(scan) // 32, 32, -1, 32
    return after.reshape(tiles).std((1, 3)) / before.reshape(tiles).std((1, 3))


@pytest.mark.parametrize("step", [1, 8])
def test_an_export_is_smoothed_evenly_though_its_speckle_fades_with_depth(step):
    scan = export()
    scan = np.rint((70 + (scan - scan.mean()) * np.linspace(1.5, 0.6, len(scan))[:, None]) / step)
    assert share_left(scan, despeckle(scan * step) / step).max() < 0.4


def test_a_shift_changes_little_of_what_is_removed():
    scan = export()
    result = despeckle(scan)
    assert rms(despeckle(scan[3:, 5:]) - result[3:, 5:]) < 0.15 * rms(result - scan)


def test_runs_of_black_at_32_grey_levels_leave_no_dashes():
    scan = (export() / 7).astype(np.uint8) // 8 * 8
    scan[96, 100:140], scan[:32] = 0, 2 * export()[:32] // 8 * 8
    assert 0.3 < (scan > 0).mean() < 0.9
    assert despeckle(scan)[96, 100:140].min() > 1


def test_saturated_speckle_gains_no_cracks_and_no_white_squares():
    scan = (export() * 1.5 + 140).clip(0, 255)
    scan[90:102, 120:132] = 255
    assert (scan == 255).mean() > 0.2
    result = despeckle(scan)
    assert np.abs(np.diff(result)).max() < np.abs(np.diff(scan)).max() / 3
    assert np.percentile(np.abs(np.diff(result)), 99) < 4
    assert result.min() > np.percentile(scan, 5)


@pytest.mark.parametrize("quality", [100, 75])
def test_marks_keep_their_contrast_after_resizing_and_jpeg(quality):
    layer = Image.new("L", (213, 160))
    draw = ImageDraw.Draw(layer)
    draw.line([(35, 40), (45, 40), (40, 40), (40, 35), (40, 45)], 255)
    draw.line([(146, 36), (154, 44), (150, 40), (154, 36), (146, 44)], 255)
    draw.text((60, 110), "D 24.3 mm", 255, ImageFont.load_default(12))
    cover = np.array(layer.resize((256, 192), Image.Resampling.BILINEAR)) / 255
    scan, file = export(), io.BytesIO()
    marked = Image.fromarray(np.rint(scan + cover * (230 - scan)).astype(np.uint8))
    marked.save(file, "JPEG", quality=quality)
    marked = np.array(Image.open(file))
    result = despeckle(marked)
    for part in (np.s_[:96, :128], np.s_[:96, 128:], np.s_[96:]):
        ink = cover[part] > 0.4
        before, after = (p[part][ink].mean() - scan.mean() for p in (marked, result))
        assert after > 0.9 * before


@pytest.mark.parametrize("turns", [0, 1])
def test_wires_7_pixels_apart_stay_resolved(turns):
    rows, columns = np.arange(24, 192, 48)[:, None], 80 + 7 * np.arange(5)
    wires = np.zeros((192, 192))
    wires[rows, columns] = 0.01 * 10 ** (27 / 20) * 2 * np.pi * 1.3**2
    tissue = simulate.envelope(np.full(wires.shape, 0.01), 1.3, random_state=0).noisy
    scan = 20 * np.log10(np.hypot(tissue, ndimage.gaussian_filter(wires, 1.3)))
    result = np.rot90(despeckle(np.rot90(scan, turns)), -turns)
    before, after = (p[rows, columns[1:]] - p[rows, columns[1:] - 3] for p in (scan, result))
    assert after.mean() > 0.6 * before.mean()


@pytest.mark.parametrize("seed", range(3))
def test_wires_on_an_arc_stay_resolved_amid_their_side_lobes(seed):
    rng = np.random.default_rng(seed)
    rows = np.array([20, 110])[:, None, None] + np.cumsum([0, 10, 8, 7, 7, 7, 10])
    columns = np.arange(24, 192, 48)[:, None] + np.array([0, 2, 3, 4, 4, 4, 4])
    pulse = np.exp(-0.5 * (np.arange(-6, 7) / 1.7) ** 2)
    beam = np.outer(pulse, np.sinc(np.arange(-12, 13) / 2.3))
    scatterers = rng.normal(size=(192, 192, 2)) @ [1, 1j] / (2**0.5 * np.linalg.norm(beam))
    scatterers[rows, columns] = 10 ** (27 / 20) * np.exp(2j * np.pi * rng.random((2, 4, 7)))
    scan = 20 * np.log10(np.abs(ndimage.convolve(scatterers, beam)))
    wires, gaps = (rows[..., 3:6], columns[:, 3:6]), (rows[..., 3:6] - 3, columns[:, 3:6])
    before, after = ((p[wires] - p[gaps]).mean(-1) for p in (scan, despeckle(scan)))
    assert (after / before).min() > 0.6


@pytest.mark.parametrize(("slant", "period"), [(0, 15), (0.3, 15), (3, 45)])
def test_a_dense_lattice_is_not_taken_for_coarse_speckle(slant, period):
    y, x = np.indices((256, 256))
    septa = ((x + slant * y) % period < period / 3) | (y % 44 < 4)
    scan = simulate.bmode(np.where(septa, 0.16, 0.05), (1.2, 1.6), random_state=0)
    noisy, truth = (p.reshape(128, 2, 128, 2).mean((1, 3)) for p in scan)
    lattice, kept = (p - truth.mean() for p in (truth, despeckle(noisy)))
    in_tiles = [(lattice * p).reshape(4, 32, 4, 32).sum((1, 3)) for p in (kept, lattice)]
    assert np.divide(*in_tiles).min() > 0.5


def test_a_high_strength_removes_faint_anatomy_and_keeps_strong_edges():
    decibels = np.repeat([0, 25], 96) + 2.5 * np.sin(np.arange(192) / 3)[:, None]
    scan = simulate.bmode(0.01 * 10 ** (decibels / 20), 0.6, random_state=0)
    usual, strong = (despeckle(scan.noisy, strength=s) for s in (1, 2))
    ripple = [p[:, :80].mean(1).std() for p in (scan.truth, usual, strong)]
    assert ripple[1] > 0.75 * ripple[0] and ripple[2] < 0.5 * ripple[0]
    edge = [(p[:, 98] - p[:, 93]).mean() for p in (scan.truth, strong)]
    assert edge[1] > 0.6 * edge[0]


def test_uniform_tissue_keeps_its_mean_and_grows_no_blotches():
    scan = simulate.bmode(np.full((256, 256), 0.05), (0.9, 1.4), random_state=0)
    error = despeckle(scan.noisy) - scan.truth
    assert abs(error.mean()) < 1
    assert rms(error) < 3.5
    assert np.abs(error[8:-8, 8:-8]).max() < 20


@pytest.mark.parametrize("scale", ["auto", "envelope"])
def test_an_envelope_is_smoothed_in_the_dark_as_in_the_bright(scale):
    scene = np.repeat([1.0, 100.0], 96) * np.ones((160, 1))
    noisy, truth = simulate.envelope(scene, 1, random_state=0)
    ratio = despeckle(noisy, scale=scale) / truth
    for half in (ratio[:, :86], ratio[:, 106:]):
        assert half.mean() == pytest.approx(1, abs=0.04)
        assert half.std() < 0.1


def test_a_volume_gains_from_its_third_axis():
    scan = cyst_scan((40, 64, 64), 0.9)
    by_slice = gain(despeckle(scan.noisy, frame_axis=0), scan)
    assert gain(despeckle(scan.noisy), scan) > max(by_slice, best_blur(scan)) + 1


def test_spacing_keeps_thick_slices_apart():
    """Faint shading that lasts for a few slices."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(16, 64, 64)), (1, 8, 8))
    scan = simulate.bmode(0.05 * np.exp(0.4 * field / field.std()), (0, 1, 1), random_state=0)
    result = despeckle(scan.noisy, spacing=(6, 1, 1))
    assert gain(result, scan) > gain(despeckle(scan.noisy), scan)
    assert_allclose(despeckle(scan.noisy, spacing=(0.6, 0.1, 0.1)), result, atol=1e-2)


@pytest.fixture(scope="module")
def valve():
    """Still tissue with frozen speckle, above a chamber where a leaflet moves 9 rows a frame."""
    scene = np.full((8, 192, 128), 0.006)
    scene[:, :64] = 0.08
    rows = 100 + 9 * np.arange(8)
    for frame, row in zip(scene, rows, strict=True):
        frame[row : row + 2, 20:108] = 0.15
    still = simulate.bmode(scene[0], (0.8, 1.3), random_state=99).noisy
    loop = np.stack(
        [simulate.bmode(f, (0.8, 1.3), random_state=i).noisy for i, f in enumerate(scene)]
    )
    loop[:, :64] = still[:64] + np.random.default_rng(0).normal(0, 2, (8, 64, 128))
    return loop, rows


@pytest.mark.parametrize("frame_radius", [0, 2])
def test_still_tissue_does_not_flicker_and_a_leaflet_leaves_no_ghost(valve, frame_radius):
    loop, rows = valve
    result = despeckle(loop, frame_axis=0, frame_radius=frame_radius)
    assert rms(result[:, :56].std(0)) < 0.3 * rms(loop[:, :56].std(0))
    assert np.ptp(result[:, :56].mean((1, 2))) < 0.5
    profiles, blood = result[:, :, 30:98].mean(2), loop[:, 72:92].mean()
    for frame in range(1, 7):
        row = rows[frame]
        assert profiles[frame, row] - blood > 0.85 * (loop[frame, row, 30:98].mean() - blood)
        assert np.abs(profiles[frame, [row - 9, row + 9]] - blood).max() < 8


def test_frames_do_not_mix_unless_asked(valve):
    loop = valve[0][[0, 0, 5, 0]]
    result = despeckle(np.moveaxis(loop, 0, 1), frame_axis=1)
    assert_array_equal(result[:, 0], result[:, 1])
    assert_array_equal(result[:, 0], result[:, 3])


def test_neighbouring_frames_help_where_speckle_changes():
    scans = [cyst_scan((96, 96), seed=seed) for seed in range(5)]
    loop = simulate.Scan(*map(np.stack, zip(*scans, strict=True)))
    alone, together = (despeckle(loop.noisy, frame_axis=0, frame_radius=r) for r in (0, 2))
    assert gain(together, loop) > gain(alone, loop) + 0.7
