"""RF is made from a known envelope, which must come back."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scan_cases import dicom, is_smoothed, run, save, screen, speckle
from scipy import ndimage
from scipy.io import savemat

from kpca_nlm import demodulate, despeckle
from kpca_nlm._demodulation import is_rf
from kpca_nlm.io import read_scan, write_scan


def rf_lines(frequency=0.125, bandwidth=0.6, shape=(1024, 48), seed=0):
    """Return RF and its envelope. The bandwidth is a share of the carrier, 6 dB down."""
    noise = np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]
    iq = ndimage.gaussian_filter(noise, (0.375 / (bandwidth * frequency), 1.0), axes=(0, 1))
    iq *= 500 / iq.std()
    phase = np.exp(2j * np.pi * frequency * np.arange(shape[0]))
    return (iq.T * phase).T.real, np.abs(iq)


def error(envelope, truth):
    """Return the RMS error as a share of the mean, away from the lines' ends."""
    truth = truth[:: round(len(truth) / len(envelope))]
    inner = slice(len(truth) // 16, -len(truth) // 16)
    return np.sqrt(np.mean((envelope - truth)[inner] ** 2)) / truth.mean()


RF, ENVELOPE = rf_lines()


@pytest.mark.parametrize("frequency", [0.03, 0.125, 0.25])
@pytest.mark.parametrize("bandwidth", [0.3, 0.6])
def test_the_envelope_comes_back_with_a_speckle_of_a_few_samples(frequency, bandwidth):
    rf, truth = rf_lines(frequency, bandwidth, (4096, 16))
    iq = demodulate(rf)
    assert error(np.abs(iq), truth) < 0.02
    power = np.abs(iq) ** 2
    assert 0.5 < np.corrcoef(power[1:].ravel(), power[:-1].ravel())[0, 1] < 0.95
    assert abs(np.angle(np.vdot(iq[:-1], iq[1:]))) < 0.1  # No carrier is left.


def test_an_offset_a_drift_and_the_axis_change_nothing():
    drift = 900 + 600 * np.sin(np.arange(1024) / 200)[:, None]
    iq = demodulate(np.rint(RF + drift).astype(np.int16).T, axis=-1)
    assert iq.dtype == np.complex64
    assert error(np.abs(iq).T, ENVELOPE) < 0.02
    assert error(np.abs(demodulate(RF[:, 0])), ENVELOPE[:, 0]) < 0.05


@pytest.mark.parametrize(
    ("lines", "axis", "cause"),
    [
        (RF, 1, "No carrier runs along axis 1"),
        (speckle(), 0, "No carrier"),
        (np.zeros((64, 4)), 0, "No carrier"),
        (RF[:20], 0, "32 or more"),
        (RF, 2, "axis must be at most 1"),
        (np.where(RF > 900, np.nan, RF), 0, "NaN"),
    ],
)
def test_what_is_not_rf_is_not_demodulated(lines, axis, cause):
    with pytest.raises(ValueError, match=cause):
        demodulate(lines, axis=axis)


def test_rf_is_known_through_noise_fading_and_an_offset():
    noise = np.random.default_rng(1).normal(size=RF.shape)
    fading = np.geomspace(1, 1e-3, len(RF))[:, None]
    for lines in (RF, RF.T, RF + 150 * noise, RF * fading + 5 * noise, RF + 300, RF[:128]):
        assert is_rf(lines)


def test_unsigned_rf_is_refused_too_and_a_deep_picture_is_not(tmp_path):
    lines, path = np.rint(RF + 2**15).astype(np.uint16), tmp_path / "lines.tif"
    tifffile.imwrite(path, lines)
    for call in (lambda: despeckle(lines), lambda: read_scan(path)):
        with pytest.raises(ValueError, match="radio-frequency lines"):
            call()
    assert error(read_scan(path, rf=True).frame(), ENVELOPE) < 0.02
    assert not is_rf(speckle((300, 300)).astype(np.uint16) * 200)


def test_pictures_with_both_signs_are_not_taken_for_rf():
    noise = np.random.default_rng(0).normal(size=(200, 200))
    for picture in (speckle((200, 200)).astype(float), screen(colour=False).pixels.astype(float)):
        for signed in (
            picture - picture.mean(),
            picture - 255,
            picture - despeckle(picture),
            noise,
        ):
            assert not is_rf(signed)


@pytest.mark.parametrize("suffix", ["npy", "mat", "tif", "nii", "mha", "nrrd", "dcm"])
@pytest.mark.parametrize("is_across", [False, True])
def test_rf_in_any_format_is_refused_until_it_is_called_so(tmp_path, suffix, is_across):
    lines, path = np.rint(RF.T if is_across else RF).astype(np.int16), tmp_path / f"in.{suffix}"
    writers = {
        "npy": np.save,
        "mat": lambda path, lines: savemat(path, {"rf": lines}),
        "tif": tifffile.imwrite,
        "dcm": lambda path, lines: save(dicom(np.ascontiguousarray(lines)), path),
    }
    by_itk = lambda path, lines: sitk.WriteImage(sitk.GetImageFromArray(lines), path)  # noqa: E731
    writers.get(suffix, by_itk)(path, lines)
    with pytest.raises(ValueError, match=r"radio-frequency lines.* --rf \(rf=True\)"):
        read_scan(path)
    scan = read_scan(path, rf=True)
    assert scan.is_envelope
    assert error(scan.frame().T if is_across else scan.frame(), ENVELOPE) < 0.02


def test_the_command_filters_the_envelope_which_lies_on_its_lines(tmp_path):
    affine = np.array([[0, -0.02, 0, 5], [0.3, 0, 0, -7], [0, 0, 1, 1], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(RF.T, affine), tmp_path / "in.nii")
    assert "--rf" in run(tmp_path / "in.nii", "-o", tmp_path / "out.nii").stderr
    assert run(tmp_path / "in.nii", "-o", tmp_path / "out.nii", "--rf").exit_code == 0
    result = nibabel.load(tmp_path / "out.nii")
    assert is_smoothed(ENVELOPE, result.get_fdata())
    assert result.shape == (48, 256)
    assert result.affine == pytest.approx(affine * [1, 4, 1, 1], abs=1e-6)


def test_lines_that_run_through_the_planes_need_their_axes_named(tmp_path):
    rf, truth = rf_lines(shape=(256, 48, 48))
    np.save(tmp_path / "in.npy", rf)
    with pytest.raises(ValueError, match=r"radio-frequency lines.* such as YTX"):
        read_scan(tmp_path / "in.npy")
    scan = read_scan(tmp_path / "in.npy", axes="YXT", rf=True)
    write_scan(tmp_path / "out.npy", scan.frames(), like=scan)
    assert error(np.load(tmp_path / "out.npy"), truth) < 0.03


@pytest.mark.parametrize(("kind", "axis"), [("RF_IQ_LINE", 1), ("RF_I_LINE_Q_LINE", 0)])
def test_plus_s_alternating_i_and_q_become_brightness(tmp_path, kind, axis):
    parts = np.random.default_rng(0).integers(-999, 999, (2, 6, 8), dtype=np.int16)
    lines = np.stack(parts, axis + 1).reshape((6, 16) if axis else (12, 8))
    image = sitk.GetImageFromArray(lines)
    image.SetMetaData("UltrasoundImageType", kind)
    sitk.WriteImage(image, tmp_path / "in.mha")
    scan = read_scan(tmp_path / "in.mha", rf=True)
    write_scan(tmp_path / "out.mha", scan.frames(), like=scan)
    result = sitk.ReadImage(tmp_path / "out.mha")
    assert sitk.GetArrayFromImage(result) == pytest.approx(np.hypot(*parts))
    assert result.GetSpacing() == ((2, 1) if axis else (1, 2))
    assert result.GetMetaData("UltrasoundImageType") == "BRIGHTNESS"
