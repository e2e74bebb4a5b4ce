"""A scan of radio-frequency lines is refused, or read as its envelope."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kpca_nlm._demodulation import (
    RF_REFUSAL,
    Carrier,
    find_carrier,
    has_rf_dtype,
    is_rf,
    to_baseband,
)
from kpca_nlm.tissue._finder import spread_indices
from srcl._common.checks import check_finite
from srcl._common.decoder.stored import UnreadableError

from ._stored import Plane, StoredScan

_SAMPLED_PLANES = 3
# PLUS stores I and Q in turn along each row, or in alternate rows.
_PAIRED_AXES = {"RF_IQ_LINE": 1, "RF_I_LINE_Q_LINE": 0}


def refuse_rf(scan: StoredScan) -> None:
    may_be_rf = has_rf_dtype(scan.dtype) and not scan.is_envelope
    if scan.rf_type or (may_be_rf and is_rf(_samples(scan))):
        raise UnreadableError(RF_REFUSAL)


def envelope_of(scan: StoredScan) -> StoredScan:
    """Return the envelope of RF lines. All planes share one carrier, and so one sampling."""
    if scan.is_envelope:
        return scan
    if scan.channels > 1:
        raise UnreadableError(
            f"Radio-frequency lines have no colour, and this has {scan.channels} channels. "
            "If they are frames, say so with --axes (axes=)."
        )
    if scan.rf_type in _PAIRED_AXES:
        axis = _PAIRED_AXES[scan.rf_type]
        return _resampled(scan, axis, 2, partial(_of_pairs, axis))
    samples = _samples(scan)
    try:
        check_finite(samples, name="The RF")
        carrier = find_carrier(samples)
    except ValueError as error:
        raise UnreadableError(str(error)) from error
    carrier = carrier._replace(axis=carrier.axis - 1)
    return _resampled(scan, carrier.axis, carrier.decimation, partial(_of_lines, carrier))


def _samples(scan: StoredScan) -> Plane:
    return np.stack(list(scan.read(spread_indices(scan.n_planes, _SAMPLED_PLANES))))


def _of_lines(carrier: Carrier, plane: Plane) -> Plane:
    check_finite(plane, name="A frame of RF")
    return np.abs(to_baseband(plane, carrier))


def _of_pairs(axis: int, plane: Plane) -> Plane:
    if plane.shape[axis] % 2:
        raise UnreadableError("The header says that I and Q alternate, but their number is odd.")
    lines = plane.swapaxes(0, axis).astype(np.float32)
    return np.hypot(lines[::2], lines[1::2]).swapaxes(0, axis)


def _resampled(
    scan: StoredScan, axis: int, factor: int, envelope: Callable[[Plane], Plane]
) -> StoredScan:
    """Describe planes that keep one sample in `factor` along `axis`."""
    geometry, name = scan.geometry, "yx"[axis]
    along = getattr(geometry, name)
    if geometry.origin is not None or geometry.x.unit or geometry.aspect != 1:
        geometry = replace(geometry, **{name: along._replace(step=along.step * factor)})
    first = envelope(next(scan.read([0])))
    return replace(
        scan,
        shape=first.shape,
        dtype=first.dtype,
        read=lambda indices: map(np.ascontiguousarray, map(envelope, scan.read(indices))),
        geometry=geometry,
        stored_range=None,
        inverted=False,
        region=None,
        is_envelope=True,
    )
