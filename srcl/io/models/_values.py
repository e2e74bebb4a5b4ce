"""Turn plain values into JSON and arrays, and back. `_schema` deals with every other object."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.io.models._schema import describe

# A smaller matrix would save little, and may hold settings rather than features.
_FEWEST_VALUES_TO_COMPACT = 10_000


@dataclass
class ArrayStore:
    """The arrays of one file. Equal ones are stored once."""

    compact: bool = False
    arrays: list[NDArray[Any]] = field(default_factory=list)

    def add(self, array: NDArray[Any]) -> int:
        for position, other in enumerate(self.arrays):
            is_alike = (other.shape, other.dtype) == (array.shape, array.dtype)
            if is_alike and (other is array or other.tobytes() == array.tobytes()):
                return position
        self.arrays.append(array)
        return len(self.arrays) - 1


def encode(value: Any, arrays: ArrayStore, where: str) -> Any:
    """Return `value` as JSON data, in which each array is its position in `arrays`."""
    if isinstance(value, np.ndarray | np.generic):
        return _encode_array(value, arrays, where)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        items = [encode(item, arrays, f"{where}[{i}]") for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        pairs = ((key, item, f"{where}[{key!r}]") for key, item in value.items())
        return {"dict": [[encode(k, arrays, at), encode(v, arrays, at)] for k, v, at in pairs]}
    if isinstance(value, np.random.RandomState) and isinstance(value.get_state(), tuple):
        return {"random_state": encode(value.get_state(), arrays, where)}
    kind, *sections = describe(value, where)
    parameters, state = (
        {name: encode(item, arrays, f"{where}.{name}") for name, item in section.items()}
        for section in sections
    )
    return {"kind": kind, "parameters": parameters, "state": state}


def decode(data: Any, arrays: list[NDArray[Any]], build: Callable[[dict[str, Any]], Any]) -> Any:
    """The inverse of `encode`. `build` gets each object's entry, with its sections decoded."""

    def inner(item: Any) -> Any:
        return decode(item, arrays, build)

    match data:
        case list():
            return [inner(item) for item in data]
        case {"array": int(position)}:
            return arrays[position]
        case {"scalar": int(position)}:
            return arrays[position][()]
        case {"levels": int(levels), "low": int(low), "step": int(step)}:
            return arrays[low] + arrays[step] * arrays[levels]
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter(inner(items), object).reshape(shape)
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(inner(items))
        case {"dict": list(pairs)}:
            return dict(inner(pairs))
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(inner(state))
            return generator
        case dict():
            sections = {key: part for key, part in data.items() if isinstance(part, dict)}
            decoded = {
                key: {n: inner(v) for n, v in part.items()} for key, part in sections.items()
            }
            return build(data | decoded)
    return data


def _encode_array(value: NDArray[Any] | np.generic, arrays: ArrayStore, where: str) -> Any:
    if value.dtype.hasobject:
        items = encode(value.ravel().tolist(), arrays, where)
        return {"objects": items, "shape": list(value.shape)}
    array = np.asarray(value)
    is_large = array.ndim == 2 and array.size >= _FEWEST_VALUES_TO_COMPACT
    if arrays.compact and is_large and array.dtype.kind == "f" and np.isfinite(array).all():
        low, step = array.min(axis=0), np.ptp(array, axis=0) / 255
        levels = np.rint((array - low) / np.where(step, step, 1)).astype(np.uint8)
        return {"levels": arrays.add(levels), "low": arrays.add(low), "step": arrays.add(step)}
    return {"array" if isinstance(value, np.ndarray) else "scalar": arrays.add(array)}
