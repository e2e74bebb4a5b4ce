from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Singles = NDArray[np.float32]
_Indices = NDArray[np.intp]

class Products:
    def __init__(self, matrix: _Floats | None, atoms: _Floats | None = None) -> None: ...

def correlate(signals: _Floats, atoms: _Floats, out: _Floats) -> None: ...
def norm(values: _Floats) -> float: ...

class Pursuit:
    def __init__(self, products: Products, n_steps: int, noise: float) -> None: ...
    def solve(self, correlations: _Floats, out: _Floats) -> None: ...

class Lars:
    active: list[int]
    moving: bool
    stalled: bool
    def __init__(
        self, products: Products, max_steps: int, lasso: bool, positive: bool, noise: float
    ) -> None: ...
    def solve(
        self, correlations: _Floats, diagonals: _Floats | None, penalties: _Floats, out: _Floats
    ) -> int: ...
    def start(self, correlations: _Floats, diagonal: _Floats | None, penalty: float) -> float: ...
    def resume(
        self, active: _Indices, weights: _Floats, values: _Floats, penalty: float, n_steps: int
    ) -> None: ...
    def trace(
        self, penalties: _Floats, weights: _Floats, changes: _Indices | None = None
    ) -> int: ...

class LassoSolver:
    def __init__(self, products: Products, most_atoms: int, positive: bool) -> None: ...
    def solve(
        self,
        correlations: _Floats,
        diagonals: _Floats | None,
        penalties: _Floats,
        out: _Floats,
        solved: NDArray[np.uint8],
    ) -> int: ...

class GroupAdmm:
    def __init__(
        self,
        gram: _Floats,
        step_sizes: _Floats,
        unit: float,
        pointers: _Indices,
        members: _Indices,
        group_weights: _Floats,
        positive: bool,
    ) -> None: ...
    def solve(
        self,
        correlations: _Floats,
        diagonals: _Floats | None,
        l1_penalties: _Floats,
        group_penalties: _Floats,
        weights: _Floats,
    ) -> None: ...

class GroupSolver:
    total_work: int
    def __init__(
        self,
        gram: _Floats,
        pointers: _Indices,
        members: _Indices,
        group_of: _Indices,
        group_weights: _Floats,
        positive: bool,
    ) -> None: ...
    def solve(
        self,
        correlations: _Floats,
        diagonals: _Floats | None,
        l1_penalties: _Floats,
        group_penalties: _Floats,
        tolerances: _Floats,
        max_rounds: int,
        weights: _Floats,
        residuals: _Floats,
    ) -> None: ...

def solve_ridge(gram: _Floats, correlations: _Floats, diagonals: _Floats) -> bool: ...
def prox_sparse_group(
    points: _Floats,
    pointers: _Indices,
    members: _Indices,
    group_penalties: _Floats,
    l1_penalty: float,
    positive: bool,
    out: _Floats,
) -> None: ...
def resample(image: NDArray[Any], box: Sequence[float], white: float, planes: _Singles) -> None: ...
def sample_pixels(
    image: NDArray[Any], rows: _Indices, columns: _Indices, white: float, planes: _Singles
) -> None: ...
def interpolate(
    plane: _Singles, origin: _Floats, scale: float, points: _Floats, values: _Floats
) -> None: ...
def correlate_planes(
    planes: _Singles, down: _Singles, across: _Singles, target: _Singles
) -> None: ...
def round_extremes(planes: _Singles, width: int, sign: float, target: _Singles) -> None: ...
def weigh_pixels(
    starts: NDArray[np.intc],
    pixels: NDArray[np.intc],
    weights: _Singles,
    planes: _Singles,
    sums: _Singles,
) -> None: ...
def convolve(
    features: _Singles, weights: _Singles, bias: _Singles, floor: float, target: _Singles
) -> None: ...
def convolve_by_winograd(
    features: _Singles, weights: _Singles, bias: _Singles, target: _Singles
) -> None: ...
def add_doubled(coarse: _Singles, fine: _Singles) -> None: ...
def remove_lighting(
    rgb: _Singles,
    weight: _Singles,
    spread_down: _Singles,
    gather_down: _Singles,
    spread_across: _Singles,
    gather_across: _Singles,
    view: _Singles,
) -> None: ...
def float_lanes() -> int: ...
