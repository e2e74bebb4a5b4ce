"""Beamformed radio-frequency (RF) lines: how they are recognised, and taken to an envelope."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl._common.checks import check_finite, check_image, check_integer, result_dtype

FEWEST_SAMPLES = 2048  # In fewer, chance could look like a carrier.
RF_REFUSAL = (
    "These are radio-frequency lines, not a picture. --rf (rf=True) or kpca_nlm.demodulate takes "
    "them to their envelope."
)

_SHORTEST_LINE = 32
# The means of runs of RF hold under this share of its variance. Those of a scan hold far more.
_RUN, _MOST_IN_RUNS = 128, 0.1
_MOST_LINES = 512  # Enough for a smooth spectrum.
_LEAST_POWER_IN_BAND = 0.25  # A picture's grid or ripple is a band too, but a faint one.
# Troughs. That of real RF is under 0.3, and that of noise or of removed speckle over 0.5.
_PLAINLY_RF, _POSSIBLY_RF = 0.33, 0.7
# An envelope has twice the pulse's band, which is measured 6 dB down and so without its tails.
_SAMPLES_PER_BANDWIDTH = 3


class Carrier(NamedTuple):
    """The pulse in RF lines. Frequencies are in cycles a sample."""

    axis: int
    frequency: float
    bandwidth: float
    trough: float  # The least power below the band, over the peak's.

    @property
    def decimation(self) -> int:
        """Keep one sample in this many: all that the envelope needs, and at least one a cycle."""
        return max(1, int(1 / max(_SAMPLES_PER_BANDWIDTH * self.bandwidth, self.frequency)))


def demodulate(rf: ArrayLike, *, axis: int = 0) -> NDArray[np.complexfloating[Any, Any]]:
    """Take beamformed RF to IQ samples, whose magnitude is the envelope.

    The carrier and the bandwidth are measured from the lines' spectrum. The analytic signal is
    shifted to zero frequency and decimated by a whole factor, as far as keeps the envelope intact.
    A speckle is then a few samples long, which suits the filters.

    Parameters
    ----------
    rf : array_like
        Real samples, with any number of axes. An offset or a slow drift is removed.
    axis : int, default=0
        The axis along which depth runs.

    Returns
    -------
    ndarray of complex
        Shorter along `axis` by the factor ``q``: sample ``k`` lies at the input's ``k * q``.
        The magnitude is in the input's units.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import fftconvolve, gausspulse
    >>> from kpca_nlm import demodulate, despeckle
    >>> pulse = gausspulse(np.arange(-40, 41) / 40e6, fc=5e6, bw=0.6)  # sampled at 40 MHz
    >>> scatterers = np.random.default_rng(0).normal(size=(1024, 64))
    >>> iq = demodulate(fftconvolve(scatterers, pulse[:, None], "same"))
    >>> despeckle(np.abs(iq), scale="envelope").shape
    (256, 64)
    """
    lines = check_image(rf, ndim=None, name="rf")
    axis = check_integer(axis, "axis", minimum=-lines.ndim, maximum=lines.ndim - 1) % lines.ndim
    check_finite(lines, name="rf", with_headroom=True)
    return to_baseband(lines, find_carrier(lines, axis))


def is_rf(samples: NDArray[Any]) -> bool:
    """Tell whether samples swing at a carrier frequency, along any axis."""
    return (swings_about_zero(samples) or _swings_about_an_offset(samples)) and any(
        carrier.trough < _PLAINLY_RF for carrier in _carriers(samples, range(samples.ndim))
    )


def has_rf_dtype(dtype: np.dtype[Any]) -> bool:
    """Unsigned bytes are pictures, in which a dither or a grating would pass for a carrier."""
    return dtype.kind in "if" or (dtype.kind == "u" and dtype.itemsize > 1)


def _swings_about_an_offset(samples: NDArray[Any]) -> bool:
    """An unsigned digitiser's lines keep to one level, where a picture has light and dark parts."""
    if samples.dtype.kind != "u" or not has_rf_dtype(samples.dtype):
        return False
    lines = np.moveaxis(samples, int(np.argmax(samples.shape)), -1)
    if samples.size < FEWEST_SAMPLES or lines.shape[-1] < 2 * _RUN:
        return False
    some = lines[*(slice(None, None, max(side // 16, 1)) for side in lines.shape[:-1])]
    runs = some[..., : some.shape[-1] // _RUN * _RUN].reshape(-1, _RUN)
    return bool(runs.mean(axis=1).var() < _MOST_IN_RUNS * runs.var())


def swings_about_zero(samples: NDArray[Any]) -> bool:
    """Tell whether both signs are common, as in a signal, and unlike in brightness or decibels."""
    if samples.dtype.kind not in "if" or samples.size < FEWEST_SAMPLES:
        return False
    fewer, more = sorted((np.count_nonzero(samples < 0), np.count_nonzero(samples > 0)))
    return bool(fewer > more / 10)  # Leaves room for a digitiser's offset.


def find_carrier(rf: NDArray[Any], axis: int | None = None) -> Carrier:
    """Measure the pulse along `axis`, or along the axis where it is plainest."""
    carriers = _carriers(rf, range(rf.ndim) if axis is None else [axis])
    # Lines that alternate in gain make a band across them too, but depth has more samples.
    best = min(
        carriers, key=lambda c: (max(c.trough, _PLAINLY_RF), -rf.shape[c.axis]), default=None
    )
    if best is None or best.trough > _POSSIBLY_RF:
        where = "any axis" if axis is None else f"axis {axis}"
        raise ValueError(
            f"No carrier runs along {where}, so these are not radio-frequency lines of "
            f"{_SHORTEST_LINE} or more samples."
        )
    return best


def to_baseband(rf: NDArray[Any], carrier: Carrier) -> NDArray[Any]:
    """Return the IQ samples of lines whose pulse has been measured."""
    from scipy import fft, signal  # Slow to import, and most scans are not RF.

    drift = signal.butter(2, carrier.frequency / 8, "highpass", fs=1, output="sos")
    lines = signal.sosfiltfilt(
        drift, np.moveaxis(rf, carrier.axis, -1).astype(float), padtype="even"
    )
    length = lines.shape[-1]
    # The padding keeps the bright start of a line from wrapping round into its faint end.
    analytic = signal.hilbert(lines, fft.next_fast_len(2 * length))[..., :length]
    iq = analytic * np.exp(-2j * np.pi * carrier.frequency * np.arange(length))
    iq = signal.resample_poly(iq, 1, carrier.decimation, axis=-1)
    return np.moveaxis(iq, -1, carrier.axis).astype(np.result_type(result_dtype(rf.dtype), 1j))


def _carriers(rf: NDArray[Any], axes: Iterable[int]) -> list[Carrier]:
    """Return the band that rises furthest from the power below it, for each axis that has one."""
    carriers = []
    for axis in (axis for axis in axes if rf.shape[axis] >= _SHORTEST_LINE):
        frequencies, power = _spectrum(rf, axis)
        troughs = np.minimum.accumulate(power)  # Real RF drifts, so it has power at zero too.
        peak = np.argmax(power - troughs)
        in_band = (power >= power[peak] / 4) & (np.arange(len(power)) > power[: peak + 1].argmin())
        if power[in_band].sum() > _LEAST_POWER_IN_BAND * power.sum():
            frequency = np.average(frequencies[in_band], weights=power[in_band])
            bandwidth = in_band.sum() * (frequencies[1] - frequencies[0])
            carriers.append(Carrier(axis, frequency, bandwidth, troughs[peak] / power[peak]))
    return carriers


def _spectrum(rf: NDArray[Any], axis: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return frequencies above zero, and the lines' mean power at each."""
    from scipy import signal

    lines = np.moveaxis(rf, axis, -1).reshape(-1, rf.shape[axis])
    if len(lines) > _MOST_LINES:
        lines = lines[np.random.default_rng(0).choice(len(lines), _MOST_LINES, replace=False)]
    lines = np.where(np.isfinite(lines), lines, 0).astype(np.float64)
    lines /= np.abs(lines).max() or 1
    lines -= lines.mean(axis=1, keepdims=True)
    segment = int(np.clip(lines.shape[1] // 4, _SHORTEST_LINE, 512))
    frequencies, _, spectra = signal.spectrogram(
        lines, window="hann", nperseg=segment, noverlap=segment // 2, detrend=False
    )
    # A stretch of a line counts by its amplitude, so that no bright reflector speaks for all.
    amplitudes = np.sqrt(spectra.sum(axis=1, keepdims=True))
    power = (spectra / np.where(amplitudes > 0, amplitudes, 1)).sum(axis=(0, 2))
    return frequencies[1:], power[1:]
