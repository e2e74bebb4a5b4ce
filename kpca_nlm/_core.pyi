from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

def float_lanes() -> int: ...
def lanes_gather(
    image: NDArray[np.float32],
    axes: NDArray[np.intp],
    corners: NDArray[np.intp],
    vectors: NDArray[np.float32],
    factor: float,
) -> None: ...
def lanes_scatter(
    vectors: NDArray[np.float32],
    axes: NDArray[np.intp],
    corners: NDArray[np.intp],
    image: NDArray[np.float32],
    factor: float,
) -> None: ...
def nl_means_divide(sums: NDArray[np.float32], channels: int) -> None: ...

class Workspace: ...

def nl_means_flat(
    pixels: NDArray[np.float32],
    sums: NDArray[np.float32],
    workspace: Workspace,
    block: NDArray[np.intp],
    strides: NDArray[np.intp],
    origin: int,
    channels: int,
    width: int,
    runs: NDArray[np.intp],
    patch: int,
    rule: Mapping[str, object],
) -> None: ...
def nl_means_gaussian(
    pixels: NDArray[np.float32],
    inside: NDArray[np.float32],
    sums: NDArray[np.float32],
    workspace: Workspace,
    block: NDArray[np.intp],
    strides: NDArray[np.intp],
    origin: int,
    channels: int,
    width: int,
    shifts: NDArray[np.intp],
    taps: NDArray[np.float32],
    noise: float,
    scale: float,
) -> None: ...
def obnlm_prepare(
    planes: NDArray[np.float32],
    strides: NDArray[np.intp],
    taps: NDArray[np.float32],
    offset: float,
) -> None: ...
def obnlm_grid_lines(
    planes: NDArray[np.float32],
    sums: NDArray[np.float32],
    workspace: Workspace,
    starts: NDArray[np.intp],
    rows: NDArray[np.intp],
    window_rows: NDArray[np.intp],
    window: int,
    size: int,
    depth: int,
    step: int,
    stride: int,
    overhang: int,
    length: int,
    n_lines: int,
    form: int,
    offset: float,
    mean_ratio: float,
    gain: float,
) -> None: ...
def project_patches(
    box: tuple[int, ...],
    guide: NDArray[np.float32],
    known: NDArray[np.float32] | None,
    taps: NDArray[np.intp],
    kernel: int,
    landmarks: NDArray[np.float32],
    offsets: NDArray[np.float32],
    norm_weight: float,
    mixing: NDArray[np.float32],
    features: NDArray[np.float32],
) -> None: ...

class SlidingWindow:
    def __init__(
        self,
        image: NDArray[np.float32],
        taps: NDArray[np.intp],
        block: NDArray[np.intp],
        lines: NDArray[np.intp],
        n_columns: int,
        kernel: int,
        kernel_width: float,
        n_components: int,
        n_rows: int,
        precision: float,
    ) -> None: ...
    def restore_row(
        self, own_line: int, length: int, distance: int, step: int, out: NDArray[np.float32]
    ) -> None: ...

def neighbour_variation(
    values: NDArray[Any], is_volume: bool, offset: float, darkest: float, out: NDArray[Any]
) -> None: ...
def diffuse(
    values: NDArray[Any], variation: NDArray[Any], speckle: float, rate: float, out: NDArray[Any]
) -> None: ...
def average_blocks(
    box: tuple[int, ...],
    features: NDArray[np.float32],
    values: NDArray[np.float32],
    valid: NDArray[np.float32],
    shifts: NDArray[np.intp],
    priors: NDArray[np.float32],
    places: NDArray[np.intp],
    precision: float,
    out: NDArray[np.float32],
) -> None: ...
def average_features(
    box: tuple[int, ...],
    features: NDArray[np.float32],
    precisions: NDArray[np.float32],
    values: NDArray[np.float32],
    valid: NDArray[np.float32],
    shifts: NDArray[np.intp],
    priors: NDArray[np.float32],
    target: NDArray[np.float32],
) -> None: ...
def sum_blocks(
    values: NDArray[np.float32],
    valid: NDArray[np.float32],
    corners: NDArray[np.intp],
    height: int,
    pitch: int,
    lag: int,
    cross: int,
    sums: NDArray[np.float32],
) -> None: ...

class Crew:
    size: int
    def __init__(self, size: int) -> None: ...
    def serve(self) -> None: ...
    def dismiss(self) -> None: ...

def apply_layer(
    crew: Crew,
    kind: int,
    outcome: int,
    source: NDArray[np.float32],
    weights: NDArray[np.float32],
    used: NDArray[np.uint8],
    target: NDArray[np.float32],
    level: NDArray[np.float32] | None = None,
    bias: NDArray[np.float32] | None = None,
) -> None: ...
def add_ramps(
    crew: Crew,
    cells: NDArray[np.float32],
    picture: NDArray[np.float32],
    tissue: NDArray[np.uint8],
    slope: float,
    mean: NDArray[np.float32],
) -> None: ...
def sum_cells(picture: NDArray[np.float32 | np.uint8], sums: NDArray[np.float32]) -> None: ...
def spread_cells(
    cells: NDArray[np.float32], taps: NDArray[np.float32], target: NDArray[np.float32]
) -> None: ...
def divide_enlarged(
    sums: NDArray[np.float32],
    totals: NDArray[np.float32],
    tissue: NDArray[np.uint8],
    means: NDArray[np.float32],
) -> None: ...
def set_precisions(
    removed: NDArray[np.float32], h: float, least: float, precisions: NDArray[np.float32]
) -> None: ...
def take_change(
    estimate: NDArray[np.float32],
    changing: NDArray[np.uint8],
    low: float,
    high: float,
    values: NDArray[np.float32],
) -> None: ...
def sum_tails(
    residual: NDArray[np.float32],
    tissue: NDArray[np.uint8],
    down: int,
    across: int,
    sums: NDArray[np.float32],
) -> None: ...
def restore_echoes(
    picture: NDArray[np.float32],
    residual: NDArray[np.float32],
    tissue: NDArray[np.uint8],
    down: int,
    across: int,
    ring: NDArray[np.intp],
    limits: NDArray[np.float32],
    curvatures: NDArray[np.float32],
    exponent: float,
    doubt: float,
    estimate: NDArray[np.float32],
) -> None: ...
