"""What the formats of bare arrays share: their customs for axes, and the choice of a variable."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from srcl._common.decoder.stored import UnreadableError

from .._axes import StoredArray, Take
from .._stored import Plane, StoredScan, check_fits_memory

Custom = Literal["numpy", "matlab"]

DEFAULT_VARIABLE = "image"
_ORDERS = {"numpy": "TZYXC", "matlab": "YXCZT"}
_IMAGINARY_NAMES = {"real": "imag", "re": "im", "i": "q"}
_MOST_LISTED = 12


def bare_array(
    shape: Sequence[int],
    dtype: np.dtype[Any],
    open_array: Callable[[], AbstractContextManager[Take]],
    custom: Custom = "numpy",
) -> StoredArray:
    """Describe an array whose file does not name its axes."""
    shape = tuple(map(int, shape))
    return StoredArray(
        shape=shape,
        dtype=dtype,
        open=open_array,
        letters=(matlab_letters if custom == "matlab" else numpy_letters)(shape, dtype),
        is_guess=True,
        details={"header": custom},
    )


def numpy_letters(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    # No scan is three or four pixels wide, so such a last axis holds colour.
    has_channels = len(shape) > 2 and shape[-1] in ((1, 3, 4) if dtype.kind in "buif" else (1,))
    n_stacked = len(shape) - 2 - has_channels
    return "TZ"[: max(n_stacked, 0)].rjust(n_stacked, "?") + "YX" + "C" * has_channels


def matlab_letters(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    # Three pages of measurements are as likely as a picture in floating point.
    has_channels = shape[2:3] == (1,) or (shape[2:3] == (3,) and dtype.kind == "u")
    n_stacked = len(shape) - 2 - has_channels
    return "YX" + "C" * has_channels + "TZ"[: max(n_stacked, 0)][::-1].ljust(n_stacked, "?")


def read_variable(
    shapes: Mapping[str, Sequence[int]], variable: str | None, read: Callable[[str], StoredArray]
) -> StoredArray:
    """Read the array asked for, or else the only one that could be an image.

    Two arrays such as "I" and "Q", or "iq/real" and "iq/imag", are one of complex numbers.
    """
    pairs = _complex_pairs(shapes)
    whole = {name: shape for name, shape in shapes.items() if name not in pairs.values()}
    name = variable if variable in shapes else _only_image(whole, variable)
    assert name is not None
    array = _joined(read(name), read(pairs[name])) if name in pairs else read(name)
    return replace(array, details=array.details | {"variable": name})


def output_layout(scan: StoredScan, custom: Custom) -> list[tuple[str, int]]:
    """Return each axis to write, with its length: as the source had them, or else by the custom."""
    sizes = {"Y": scan.shape[0], "X": scan.shape[1], "C": scan.channels}
    if scan.header == custom and dict(scan.layout).get("C", 1) == scan.channels:
        return [(letter, sizes.get(letter, size)) for letter, size in scan.layout if letter != "Q"]
    sizes |= {"T": scan.n_frames, "Z": scan.depth}
    layout = [(a, sizes[a]) for a in _ORDERS[custom] if a in "YX" or sizes[a] > 1]
    if custom == "matlab" and layout[2:3] in ([("T", 3)], [("Z", 3)]) and scan.dtype.kind == "u":
        layout.insert(2, ("C", 1))  # Or three grey frames would be read as colour.
    return layout


def gathered(
    planes: Iterator[Plane], scan: StoredScan, layout: list[tuple[str, int]], format_name: str
) -> Plane:
    """Return all the planes as one array with the axes of `layout`."""
    check_fits_memory(scan.n_bytes, format_name)
    sizes = dict(layout)
    pixels = np.fromiter(planes, np.dtype((scan.dtype, scan.shape)), scan.n_planes)
    held = [letter for letter in "TZYXC" if letter in sizes]
    pixels = pixels.reshape([sizes[letter] for letter in held])
    pixels = pixels.transpose([held.index(letter) for letter in sizes if letter in held])
    return pixels.reshape([size for _, size in layout])


def _complex_pairs(shapes: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """Return the name of each real part, with that of its imaginary part."""
    folded, pairs = {name.lower(): name for name in shapes}, {}
    for name in shapes:
        if match := re.fullmatch(r"(.*[./_]|)(real|re|i)", name.lower()):
            other = folded.get(match[1] + _IMAGINARY_NAMES[match[2]])
            if other is not None and shapes[other] == shapes[name]:
                pairs[name] = other
    return pairs


def _joined(real: StoredArray, imaginary: StoredArray) -> StoredArray:
    if {real.dtype.kind, imaginary.dtype.kind} - {"i", "f"}:
        return real
    dtype = np.result_type(real.dtype, imaginary.dtype, np.complex64)

    @contextmanager
    def open_both() -> Iterator[Take]:
        with real.open() as first, imaginary.open() as second:
            yield lambda index: (first(index) + 1j * second(index)).astype(dtype)

    return bare_array(real.shape, dtype, open_both, real.details["header"])


def _only_image(shapes: Mapping[str, Sequence[int]], variable: str | None) -> str:
    images = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) >= 2]
    if variable is None and len(images or shapes) == 1:
        return next(iter(images or shapes))
    listed = ", ".join(f"{name!r} {tuple(shapes[name])}" for name in images[:_MOST_LISTED])
    listed += f" and {len(images) - _MOST_LISTED} more" * (len(images) > _MOST_LISTED)
    if not images:
        raise UnreadableError("The file holds no array of numbers with two or more axes.")
    if variable is None:
        raise UnreadableError(f"The file holds several arrays, so name the variable: {listed}.")
    raise UnreadableError(f"The file has no array of numbers named {variable!r}. It has {listed}.")
