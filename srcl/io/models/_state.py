"""Turn a fitted estimator into JSON and arrays, and back, without ever naming code to run."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, field, fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.grading.tasks import TASKS

# The only classes that a file can ask for, by the module of each, beside the tasks' features.
_MODELS = {
    "SRCLRegressor": "srcl",
    "SRCLRegressorCV": "srcl",
    "ImageGrader": "srcl",
    "Pipeline": "sklearn.pipeline",
} | {task.features: "srcl.features" for task in TASKS.values()}
_PARTS = {
    "AdaptedRegressor": "srcl.grading.uncertainty._adaptation",
    "Calibration": "srcl.grading.uncertainty._calibration",
    "ErrorModel": "srcl.grading.uncertainty._calibration",
    "HeldOut": "srcl.grading.uncertainty._held_out",
    "Projection": "srcl.grading._projection",
    "MaxAbsScaler": "sklearn.preprocessing",
    "MinMaxScaler": "sklearn.preprocessing",
    "Normalizer": "sklearn.preprocessing",
    "RobustScaler": "sklearn.preprocessing",
    "StandardScaler": "sklearn.preprocessing",
    "PCA": "sklearn.decomposition",
    "TruncatedSVD": "sklearn.decomposition",
}
_CLASSES = _MODELS | _PARTS
# Threads and a pipeline's cache folder belong to the machine, and change no result.
_UNSAVED = ("n_jobs", "memory")
# What format 1 meant by leaving out a parameter that came later.
_FORMAT_1_PARAMETERS = {"DiscFeatures": {"version": 1}}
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


class UnknownStateError(ValueError):
    """A class or parameter that this version does not have."""


def encode(value: Any, arrays: ArrayStore, where: str) -> Any:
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
    if not _is_among(value, _CLASSES):
        raise _refusal(value, where)
    if is_dataclass(value):
        state = {each.name: getattr(value, each.name) for each in fields(value)}
        return {"record": type(value).__name__, "fields": _encode_all(state, arrays, where)}
    return _encode_estimator(value, arrays, where)


def decode(data: Any, arrays: list[NDArray[Any]]) -> Any:
    """The inverse of `encode`."""
    match data:
        case list():
            return [decode(item, arrays) for item in data]
        case {"array": int(position)}:
            return arrays[position]
        case {"scalar": int(position)}:
            return arrays[position][()]
        case {"levels": int(levels), "low": int(low), "step": int(step)}:
            return arrays[low] + arrays[step] * arrays[levels]
        case {"record": str(name), "fields": dict(state)}:
            return _construct(name, _decode_all(state, arrays))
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


def is_model(value: object) -> bool:
    """Tell whether a file may hold this by itself: a pipeline must end in one of ours."""
    if not _is_among(value, _MODELS):
        return False
    return is_model(value.steps[-1][1]) if hasattr(value, "steps") else True


def is_fitted(model: Any) -> bool:
    if hasattr(model, "steps"):
        return is_fitted(model.steps[-1][1])
    # A grader whose features alone are fitted is no model yet.
    return bool(fitted_state(model)) and getattr(model, "__sklearn_is_fitted__", lambda: True)()


def _is_among(value: object, classes: dict[str, str]) -> bool:
    """Subclasses do not count, as their code would be lost."""
    name = type(value).__name__
    return name in classes and type(value) is _class(name)


def fitted_state(estimator: object) -> dict[str, Any]:
    return {name: value for name, value in sorted(vars(estimator).items()) if _is_state(name)}


def _is_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _class(name: str) -> Any:
    return getattr(import_module(_CLASSES[name]), name)


def _refusal(value: object, where: str) -> ValueError:
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return ValueError(
        f"Cannot save {where}: {name} is not part of srcl, and a model file holds no code. "
        "Use a built-in choice, a scaler or PCA, or keep this model with pickle or joblib."
    )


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


def _encode_all(values: dict[str, Any], arrays: ArrayStore, where: str) -> dict[str, Any]:
    return {name: encode(value, arrays, f"{where}.{name}") for name, value in values.items()}


def _decode_all(values: dict[str, Any], arrays: list[NDArray[Any]]) -> dict[str, Any]:
    return {name: decode(data, arrays) for name, data in values.items()}


def _encode_estimator(estimator: Any, arrays: ArrayStore, where: str) -> Any:
    parameters = {k: v for k, v in estimator.get_params(deep=False).items() if k not in _UNSAVED}
    return {
        "class": type(estimator).__name__,
        "parameters": _encode_all(parameters, arrays, where),
        "fitted": _encode_all(fitted_state(estimator), arrays, where),
    }


def _construct(name: str, arguments: dict[str, Any]) -> Any:
    if name not in _CLASSES:
        raise UnknownStateError(f"the class {name!r}")
    known = set(inspect.signature(_class(name)).parameters) - set(_UNSAVED)
    if unknown := set(arguments) - known:
        raise UnknownStateError(f"{name}.{min(unknown)}")
    return _class(name)(**arguments)


def _decode_estimator(
    name: str, parameters: dict[str, Any], fitted: dict[str, Any], arrays: list[NDArray[Any]]
) -> Any:
    estimator = _construct(
        name, _FORMAT_1_PARAMETERS.get(name, {}) | _decode_all(parameters, arrays)
    )
    if unknown := {key for key in fitted if not _is_state(key)}:
        raise UnknownStateError(f"{name}.{min(unknown)}")
    vars(estimator).update(_decode_all(fitted, arrays))
    if fitted and hasattr(estimator, "_restore"):
        estimator._restore()
    return estimator
