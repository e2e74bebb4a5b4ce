"""Turns an array into a scan, by what each of its axes is.

A letter names an axis: X columns, Y rows, Z slices, T frames, C colour, and Q the two parts of an
IQ sample. A reader writes "?" for an axis that is none of these.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kpca_nlm._demodulation import FEWEST_SAMPLES, is_rf, swings_about_zero
from srcl._common.decoder.stored import UnreadableError, looks_grey

from ._geometry import UNKNOWN, Geometry
from ._stored import Plane, StoredScan

Index = tuple[Any, ...]  # A number or a whole slice for each axis.
Take = Callable[[Index], Plane]

_LEGEND = "Y is rows, X columns, Z slices, T frames, C colour, and Q the I and Q of complex samples"
_COMPLEX_FIELDS = (("real", "imag"), ("r", "i"), ("re", "im"), ("i", "q"))
_SHORTEST_SIDE = 16  # Of a scan. A shorter axis of frames is not suspected of being one.
_PLANES_ALONG_A_LINE = 64  # Enough to see a carrier that runs through them.


@dataclass(frozen=True, kw_only=True)
class StoredArray:
    """An array with its axes in the order in which its file lists them."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    open: Callable[[], AbstractContextManager[Take]]
    letters: str
    is_guess: bool = False  # The letters are the format's custom, not this file's word.
    geometry: Geometry = field(default_factory=Geometry)
    details: dict[str, Any] = field(default_factory=dict)  # Other fields of `StoredScan`.


def check_axes(axes: object) -> str:
    """Return the `axes` option in capitals."""
    letters = axes.upper() if isinstance(axes, str) else ""
    if not _are_valid(letters):
        raise ValueError(
            f"axes must name Y, X and any other axes, once each, got {axes!r}. {_LEGEND}."
        )
    return letters


def arrange(array: StoredArray, axes: str | None) -> StoredScan:
    """Return the planes of an array whose axes are `axes`, or else what its file says."""
    if axes is None:
        _check_shape(array)
        scan = _scan_of(array, array.letters)
        _check_content(array, scan)
        return scan
    if len(axes) != len(array.shape):
        raise UnreadableError(f"The axes {axes} do not fit the array's shape, {array.shape}.")
    sizes = dict(zip(axes, array.shape, strict=True))
    if sizes.get("Q", 2) != 2 or sizes.get("C", 1) > 4:
        raise UnreadableError(
            f"The axes {axes} do not fit the array's shape, {array.shape}: Q has a length of 2, "
            "and C of 4 at most."
        )
    return _scan_of(replace(array, geometry=_renamed(array, axes)), axes)


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "buifc" or tuple(map(str.lower, dtype.names or ())) in _COMPLEX_FIELDS


def by_pages(stack_shape: Sequence[int], read_page: Callable[[int], Plane]) -> Take:
    """Index an array that is stored as a run of pages, and read only the pages that are needed."""
    numbers = np.arange(np.prod(stack_shape, dtype=int)).reshape(stack_shape)

    def take(index: Index) -> Plane:
        needed = np.asarray(numbers[index[: numbers.ndim]])
        parts = [np.array(read_page(int(n))[index[numbers.ndim :]]) for n in needed.flat]
        return np.reshape(parts, needed.shape + parts[0].shape)

    return take


def transposed(take: Take) -> Take:
    """Index in reverse, for a file that lists its fastest axis first."""
    return lambda index: take(index[::-1]).T


def _scan_of(array: StoredArray, letters: str) -> StoredScan:
    sizes = dict(zip(letters, array.shape, strict=True))
    depth, channels = sizes.get("Z", 1), sizes.get("C", 1)
    shape = (sizes["Y"], sizes["X"]) + (channels,) * (channels != 1)
    within = [letter for letter in letters if letter in "YXCQ"]
    order = [within.index(letter) for letter in "YXCQ" if letter in within]
    dtype = _magnitude(np.zeros(2, array.dtype), "Q" in letters).dtype.newbyteorder("=")
    is_envelope = "Q" in letters or dtype.kind != array.dtype.kind

    def planes(indices: Sequence[int]) -> Iterator[Plane]:
        with array.open() as take:
            for number in indices:
                at = dict(zip("TZ", divmod(number, depth), strict=True))
                block = take(tuple(slice(None) if a in within else at.get(a, 0) for a in letters))
                plane = _magnitude(block.transpose(order), "Q" in letters)
                yield np.array(plane, dtype, order="C").reshape(shape)

    details: dict[str, Any] = array.details | ({"stored_range": None} if is_envelope else {})
    return StoredScan(
        shape=shape,
        dtype=dtype,
        read=planes,
        n_planes=sizes.get("T", 1) * depth,
        depth=depth,
        geometry=array.geometry,
        is_envelope=is_envelope,
        layout=tuple(zip(letters, array.shape, strict=True)),
        **details,
    )


def _magnitude(samples: Plane, has_pairs: bool) -> Plane:
    """Return that of IQ samples in any of their forms, and other samples as they are."""
    if has_pairs:
        real, imaginary = samples[..., 0], samples[..., 1]
    elif samples.dtype.names and is_numeric(samples.dtype):
        real, imaginary = (samples[name] for name in samples.dtype.names)
    else:
        return np.abs(samples) if samples.dtype.kind == "c" else samples
    return np.abs((real + 1j * imaginary).astype(np.result_type(real, np.complex64)))


def _renamed(array: StoredArray, axes: str) -> Geometry:
    """Give each axis in space the step and direction that it had under the file's own letter."""
    was, geometry = dict(zip(axes, array.letters, strict=True)), array.geometry
    sources = {new: old for new, old in was.items() if new in "XYZ" and old in "XYZ"}
    spare = (letter for letter in "XYZ" if letter not in sources.values())
    x, y, z = (getattr(geometry, (sources.get(new) or next(spare)).lower()) for new in "XYZ")
    if "T" in array.letters and was.get("T") != "T":
        geometry = replace(geometry, t=UNKNOWN, times=None)
    return replace(geometry, x=x, y=y, z=z)


def _are_valid(letters: str) -> bool:
    return {*"YX"} <= set(letters) <= {*"TZYXCQ"} and len(set(letters)) == len(letters)


def _check_shape(array: StoredArray) -> None:
    if len(array.shape) < 2:
        raise UnreadableError(f"An array of shape {array.shape} is not a picture.")
    pairs = zip(array.letters, array.shape, strict=True)
    named = [(letter, size) for letter, size in pairs if (letter, size) != ("?", 1)]
    sizes = dict(named)
    if not _are_valid("".join(letter for letter, _ in named)) or sizes.get("C", 1) > 4:
        raise _left_open(array, "has an axis that is neither space, time nor red, green and blue")
    narrow, wide = sorted((sizes["Y"], sizes["X"]))
    n_stacked = max(sizes.get("T", 1), sizes.get("Z", 1))
    if array.is_guess and wide >= 2 * narrow and n_stacked > max(narrow, _SHORTEST_SIDE):
        raise _left_open(
            array, f"would be read as {n_stacked:,} strips of {sizes['Y']} x {sizes['X']} pixels"
        )


def _check_content(array: StoredArray, scan: StoredScan) -> None:
    """Refuse frames or slices that look like the parts of one picture."""
    if scan.channels > 1 or scan.is_envelope:
        return
    is_signed = scan.dtype.kind in "if"
    for letter, count, stride in (("T", scan.n_frames, scan.depth), ("Z", scan.depth, 1)):
        along = range(0, count * stride, stride)
        if count == 2 and is_signed and all(map(_is_centred, scan.read(along))):
            raise _left_open(array, "has an axis of 2 that may be I and Q", {letter: "Q"})
        if count == 3 and array.is_guess and _is_colour(np.dstack(list(scan.read(along)))):
            raise _left_open(array, "has an axis of 3 that may be colour", {letter: "C"})
        may_be_depth = count >= _PLANES_ALONG_A_LINE and (letter == "Z" or array.is_guess)
        if may_be_depth and is_signed and _is_rf_through(scan, along):
            reason = "holds radio-frequency lines, which need --rf (rf=True) and Y along them"
            raise _left_open(array, reason, {letter: "Y", "Y": letter})


def _is_centred(plane: Plane) -> bool:
    """I and Q are each as often negative as positive, even where a picture has a mean of zero."""
    return swings_about_zero(plane) and abs(np.nansum(np.sign(plane))) < 0.07 * plane.size


def _is_colour(pixels: Plane) -> bool:
    """Doppler is a little colour on grey. Frames differ all over, or are copies."""
    lit = pixels[(pixels != pixels.min()).any(axis=-1)]
    is_grey = (lit == lit[:, :1]).all(axis=1)
    return len(lit) > FEWEST_SAMPLES and is_grey.mean() < 0.995 and looks_grey(lit[:, 0], is_grey)


def _is_rf_through(scan: StoredScan, along: range) -> bool:
    middle = along[(len(along) - _PLANES_ALONG_A_LINE) // 2 :][:_PLANES_ALONG_A_LINE]
    (first,) = scan.read(middle[:1])
    if not _is_centred(first) or is_rf(first):
        return False
    rows, columns = (max(size // _SHORTEST_SIDE, 1) for size in scan.shape)
    return is_rf(np.array([plane[::rows, ::columns].copy() for plane in scan.read(middle)]))


def _left_open(
    array: StoredArray, reason: str, likely: dict[str, str] | None = None
) -> UnreadableError:
    """Return the refusal that names the option, with a reading that would fit the shape."""
    example = array.letters.translate(str.maketrans(likely)) if likely else _likely_letters(array)
    return UnreadableError(
        f"The array of shape {array.shape} {reason}. Name its axes with --axes (axes=)"
        f"{f', such as {example}' * _are_valid(example)}. {_LEGEND}."
    )


def _likely_letters(array: StoredArray) -> str:
    """Take the two longest axes for the picture's."""
    sides = np.argsort(array.shape, kind="stable")[-2:]
    pictured, stacked = iter("XY" if "XY" in array.letters else "YX"), iter("TZ")
    letters = ""
    for at, size in enumerate(array.shape):
        if at in sides:
            letters += next(pictured)
        elif array.is_guess and size in (2, 3):
            letters += "Q" if size == 2 else "C"
        else:
            letters += next(stacked, "?")
    return letters
