"""Input checks that the estimators, metrics and plots share."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

# Products of four such values still fit in a float64.
LARGEST = 1e50


def check_number(
    name: str,
    value: Any,
    kind: type,
    *,
    minimum: float,
    maximum: float = math.inf,
    exclusive: bool = False,
    also: Any = (),
) -> None:
    """Refuse all but a finite number within the bounds, or one of the values in `also`."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if is_number and minimum <= value < math.inf and not (exclusive and value == minimum):
        if float(value) > maximum:
            raise ValueError(f"{name} must be at most {maximum:g}, got {value!r}.")
        return
    noun = "an integer" if kind is Integral else "a finite number"
    bound = f"above {minimum}" if exclusive else f"of at least {minimum}"
    others = "".join(f" or {other!r}" for other in also)
    raise ValueError(f"{name} must be {noun} {bound}{others}, got {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_confidence(confidence: Any) -> None:
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, got {confidence!r}.")


def check_magnitude(name: str, values: NDArray[np.float64], *, allow_tiny: bool = True) -> None:
    """Refuse values whose products would overflow or, on request, vanish."""
    peak = max(values.max(), -values.min())
    if peak > LARGEST or (not allow_tiny and 0 < peak < 1 / LARGEST):
        raise ValueError(
            f"The largest magnitude in {name} is {peak:.3g}, outside the supported "
            f"{1 / LARGEST:g} to {LARGEST:g}. Rescale it."
        )


def as_grades(name: str, values: ArrayLike, *, length: int | None = None) -> NDArray[np.float64]:
    """One finite float per image; a single column is taken as a vector."""
    shape = np.shape(values)
    if not shape or shape[0] == 0 or shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold one grade per image, got shape {shape}.")
    if length is not None and shape[0] != length:
        raise ValueError(f"{name} has {shape[0]} grades for {length} images.")
    grades = check_array(values, dtype=np.float64, ensure_2d=False, input_name=name).ravel()
    check_magnitude(name, grades)
    return grades


def as_group_codes(groups: ArrayLike | None, n_samples: int) -> NDArray[np.intp]:
    """Number the groups by first appearance, so that their spelling changes nothing."""
    if groups is None:
        return np.arange(n_samples)
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_samples,):
        raise ValueError(
            f"groups must hold one label for each of the {n_samples} images, "
            f"got shape {labels.shape}."
        )
    codes: dict[object, int] = {}
    for row, label in enumerate(labels):
        # NaN and pandas.NA are the labels that do not equal themselves.
        if label is None or str(label == label) != "True":
            raise ValueError(f"groups has no label in row {row}.")
        codes.setdefault(label, len(codes))
    return np.array([codes[label] for label in labels], dtype=np.intp)
