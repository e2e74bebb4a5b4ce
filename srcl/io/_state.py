"""Turn a fitted estimator into JSON and arrays, and back, without ever naming code to run."""

from __future__ import annotations

import inspect
import math
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The only classes that a file can ask for, by the public module of each.
_CLASSES = {
    "SRCLRegressor": "srcl",
    "SRCLRegressorCV": "srcl",
    "ImageGrader": "srcl",
    "DiscFeatures": "srcl.features",
    "LensFeatures": "srcl.features",
    "BagOfWords": "srcl.features",
}


class UnknownStateError(ValueError):
    """A class or parameter that this version does not have."""


def encode(value: Any, arrays: list[NDArray[Any]], where: str) -> Any:
    """Return `value` as JSON data, in which each array is its position in `arrays`."""
    if isinstance(value, np.ndarray | np.generic):
        return _encode_array(value, arrays, where)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | range):
        items = [encode(item, arrays, f"{where}[{i}]") for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        pairs = ((key, item, f"{where}[{key!r}]") for key, item in value.items())
        return {"dict": [[encode(k, arrays, at), encode(v, arrays, at)] for k, v, at in pairs]}
    if isinstance(value, np.random.RandomState) and isinstance(value.get_state(), tuple):
        return {"random_state": encode(value.get_state(), arrays, where)}
    if is_own_estimator(value):
        return _encode_estimator(value, arrays, where)
    raise _refusal(value, where)


def decode(data: Any, arrays: list[NDArray[Any]]) -> Any:
    """The inverse of `encode`."""
    match data:
        case list():
            return [decode(item, arrays) for item in data]
        case {"array": int(position)}:
            return arrays[position]
        case {"scalar": int(position)}:
            return arrays[position][()]
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter(decode(items, arrays), object).reshape(shape)
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, arrays))
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(decode(state, arrays))
            return generator
        case {"class": str(name), "parameters": dict(parameters), "fitted": dict(fitted)}:
            return _decode_estimator(name, parameters, fitted, arrays)
        case dict():
            raise UnknownStateError(f"a value of the kind {sorted(data)}")
    return data


def is_own_estimator(value: object) -> bool:
    """Subclasses do not count, as their code would be lost."""
    name = type(value).__name__
    return name in _CLASSES and type(value) is _class(name)


def fitted_state(estimator: object) -> dict[str, Any]:
    return {name: value for name, value in sorted(vars(estimator).items()) if _is_fitted(name)}


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _class(name: str) -> Any:
    return getattr(import_module(_CLASSES[name]), name)


def _refusal(value: object, where: str) -> ValueError:
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return ValueError(
        f"Cannot save {where}: {name} is not part of srcl, and a model file holds no code. "
        "Use a built-in choice, or keep this model with pickle or joblib."
    )


def _encode_array(value: NDArray[Any] | np.generic, arrays: list[NDArray[Any]], where: str) -> Any:
    if value.dtype.hasobject:
        items = encode(value.ravel().tolist(), arrays, where)
        return {"objects": items, "shape": list(value.shape)}
    # An array that two estimators share is stored once.
    position = next((i for i, array in enumerate(arrays) if array is value), len(arrays))
    if position == len(arrays):
        arrays.append(np.asarray(value))
    return {"array" if isinstance(value, np.ndarray) else "scalar": position}


def _encode_estimator(estimator: Any, arrays: list[NDArray[Any]], where: str) -> Any:
    def encode_all(values: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(value, arrays, f"{where}.{name}") for name, value in values.items()}

    # The thread count belongs to the machine, and changes no result.
    parameters = {k: v for k, v in estimator.get_params(deep=False).items() if k != "n_jobs"}
    return {
        "class": type(estimator).__name__,
        "parameters": encode_all(parameters),
        "fitted": encode_all(fitted_state(estimator)),
    }


def _decode_estimator(
    name: str, parameters: dict[str, Any], fitted: dict[str, Any], arrays: list[NDArray[Any]]
) -> Any:
    if name not in _CLASSES:
        raise UnknownStateError(f"the class {name!r}")
    unknown = set(parameters) - set(inspect.signature(_class(name)).parameters)
    unknown |= {key for key in fitted if not _is_fitted(key)}
    if unknown:
        raise UnknownStateError(f"{name}.{min(unknown)}")
    estimator = _class(name)(**{key: decode(data, arrays) for key, data in parameters.items()})
    vars(estimator).update({key: decode(data, arrays) for key, data in fitted.items()})
    if fitted and hasattr(estimator, "_restore"):
        estimator._restore()
    return estimator
