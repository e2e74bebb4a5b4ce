"""The settings published in Cheng (2018), section V."""

from __future__ import annotations

from typing import Any

from srcl._common.checks import check_choice
from srcl.grading.coding._weights import METHODS

_ITERATIONS = {"llc": 0, "sc": 10, "sdc": 8, "ssgl": 5}
_DISTANCES = {"disc": "surface", "lens": "chi2"}
_SSGL = {"distance_penalty": 10.0, "group_penalty": 0.05, "range_penalty": 100.0}
_PENALTIES: dict[tuple[str, str], dict[str, float]] = {
    ("disc", "sc"): {"range_penalty": 200.0},
    ("disc", "sdc"): {"range_penalty": 200.0, "distance_penalty": 1e4},
    ("disc", "ssgl"): _SSGL | {"l1_penalty": 0.01},
    ("lens", "sc"): {"range_penalty": 100.0},
    ("lens", "sdc"): {"range_penalty": 100.0, "distance_penalty": 2.0},
    ("lens", "ssgl"): _SSGL | {"l1_penalty": 0.035},
}


def published_settings(task: str, method: str) -> dict[str, Any]:
    check_choice(task, "task", tuple(_DISTANCES))
    check_choice(method, "method", METHODS)
    shared = {
        "method": method,
        "sum_penalty": 0.0,
        "range_iterations": _ITERATIONS[method],
        "lars_steps": 100,
    }
    if method == "llc":
        return shared | {"distance": "gaussian", "range_penalty": 0.0}
    distance = "euclidean" if method == "sc" else _DISTANCES[task]
    return shared | {"distance": distance} | _PENALTIES[task, method]
