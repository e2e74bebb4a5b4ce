"""Divides the images by band of the grade, or by a column such as the site."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl._common.intervals import Flags, Floats

_MOST_EDGES = 5
# A column of more numbers than this, such as the age, is a measurement and not a set of labels.
_MOST_NUMBERED_LABELS = 12
_MOST_LABELS = 50


def reaches(grades: Floats, threshold: float) -> Flags:
    """The mean of 0.6, 0.7 and 0.8 reaches 0.7, whatever rounding makes of it."""
    return grades >= threshold - 1e-9 * abs(threshold)


def round_edges(grades: Floats) -> list[float]:
    """Return a few round numbers across the middle 90% of the grades."""
    low, high = np.quantile(grades, [0.05, 0.95])
    if not high - low > 1e-9 * abs(high):
        return []
    power = math.floor(math.log10((high - low) / _MOST_EDGES))
    for step in (factor * 10.0**power for factor in (1, 2, 5, 10, 20)):
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        if len(multiples) <= _MOST_EDGES:
            break
    return [round(multiple * step, 1 - power) for multiple in multiples]


def split_at(values: Floats, edges: Sequence[float]) -> dict[str, Flags]:
    """Return the rows of each band that has any. A band holds its lower edge."""
    edges = sorted(set(edges))
    if not edges:
        return {"all": ~np.isnan(values)}
    labels = [f"below {edges[0]:.10g}"]
    labels += [f"{low:.10g} to {high:.10g}" for low, high in pairwise(edges)]
    labels += [f"{edges[-1]:.10g} or more"]
    passed = np.where(np.isnan(values), -1, sum(reaches(values, edge) for edge in edges))
    return {label: passed == i for i, label in enumerate(labels) if (passed == i).any()}


def split_by(column: Sequence[Any] | NDArray[Any]) -> dict[str, Flags]:
    """Return the rows of each value in a column; a measurement is cut at its quartiles."""
    texts = np.array([as_text(value) for value in column], dtype=object)
    counts = Counter(filter(None, texts))
    numbers = {text: _as_number(text) for text in counts}
    is_numeric = all(map(math.isfinite, numbers.values()))
    if is_numeric and len(counts) > _MOST_NUMBERED_LABELS:
        values = np.array([numbers.get(text, np.nan) for text in texts])
        quartiles = np.nanquantile(values, [0.25, 0.5, 0.75], method="nearest")
        strata = split_at(values, quartiles.tolist())
    else:
        common = [text for text, _ in counts.most_common(_MOST_LABELS)]
        common.sort(key=lambda text: (numbers[text] if is_numeric else 0, text.casefold()))
        strata = {text: texts == text for text in common}
        if len(counts) > len(common):
            rare = [bool(text) and text not in strata for text in texts]
            strata[f"({len(counts) - len(common)} rarer values)"] = np.array(rare)
    empty = texts == ""
    return strata | ({"(empty)": empty} if empty.any() else {})


def is_missing(value: Any) -> bool:
    # NaN and pandas.NA are the values that do not equal themselves.
    return value is None or str(value == value) != "True" or not str(value).strip()


def as_text(value: Any) -> str:
    if is_missing(value):
        return ""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def _as_number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
