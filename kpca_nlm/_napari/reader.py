"""Opens scans as image layers, with their spacing and frame time."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm.io import Scan, find_series, read_scan
from kpca_nlm.io._formats import is_scan
from srcl._common.dicom import is_dicom

LayerData = tuple[Any, dict[str, Any], str]

FRAMES_PER_CHUNK = 16
_MOST_BYTES_AT_ONCE = 2**29  # A longer loop is read as it is looked at.


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """Return the reader, or None if napari should ask another plugin."""
    paths = [Path(each) for each in ([path] if isinstance(path, str) else path)]
    is_ours = (
        any(map(is_dicom, _files_in(each))) if each.is_dir() else each.is_file() and is_scan(each)
        for each in paths
    )
    return _read_layers if all(is_ours) else None


def layer_options(
    name: str,
    *,
    is_loop: bool,
    n_spatial: int,
    spacing: Sequence[float] | None,
    frame_time: float | None,
) -> dict[str, Any]:
    """Return the arguments of an image layer whose axes are time, if it is a loop, and space."""
    axes = [("time", frame_time or 1, "s" if frame_time else "pixel")] * is_loop
    for label, step in zip("zyx"[-n_spatial:], spacing or [1] * n_spatial, strict=True):
        axes.append((label, step, "mm" if spacing else "pixel"))
    labels, scale, units = zip(*axes, strict=True)
    stack = "volume" if n_spatial == 3 else "frames"
    metadata = {"stack": stack, "spacing": spacing, "frame_time": frame_time}
    return {
        "name": name,
        "axis_labels": labels,
        "scale": scale,
        "units": units,
        "metadata": metadata,
    }


def _read_layers(path: str | list[str]) -> list[LayerData]:
    """Return a layer for each file, or for each DICOM series in a folder or a stack."""
    files: list[Path] = []
    for each in map(Path, [path] if isinstance(path, str) else path):
        files += filter(is_dicom, _files_in(each)) if each.is_dir() else [each]
    return [_layer(scan) for group in find_series(files) for scan in _scans(group)]


def _scans(group: Sequence[Path]) -> list[Scan]:
    """Slices make a volume, and the unplaced stills of a series a layer each."""
    return (
        [read_scan(group)] if len(group) == 1 or _is_placed(group[0]) else [*map(read_scan, group)]
    )


def _is_placed(path: Path) -> bool:
    from pydicom import dcmread

    return "ImagePositionPatient" in dcmread(path, stop_before_pixels=True, force=True)


def _files_in(folder: Path) -> list[Path]:
    return [each for each in sorted(folder.iterdir()) if each.is_file() and each.name != "DICOMDIR"]


def _layer(scan: Scan) -> LayerData:
    options = layer_options(
        scan.path.name,
        is_loop=scan.n_frames > 1,
        n_spatial=len(scan.frame_shape),
        spacing=scan.spacing,
        frame_time=scan.frame_time,
    )
    options["rgb"] = scan.channels > 1
    options["metadata"]["scan"] = scan
    if scan.inverted and not scan.colour:
        options["colormap"] = "gray_r"
    return _pixels(scan), options, "image"


def _pixels(scan: Scan) -> Any:
    if scan.n_frames == 1:
        return _frames(scan, range(1))[0]
    shape = scan.frame_shape + {1: (), 2: (4,)}.get(scan.channels, (scan.channels,))
    frames = range(scan.n_frames)
    if scan.n_frames * math.prod(shape) * scan.dtype.itemsize <= _MOST_BYTES_AT_ONCE:
        return _frames(scan, frames)
    import dask.array  # It comes with napari.

    length = FRAMES_PER_CHUNK if len(scan.frame_shape) == 2 else 1
    parts = [frames[start : start + length] for start in frames[::length]]
    read = dask.delayed(lambda part: _frames(scan, part), pure=False)
    return dask.array.concatenate(
        [dask.array.from_delayed(read(part), (len(part), *shape), scan.dtype) for part in parts]
    )


def _frames(scan: Scan, indices: range) -> NDArray[Any]:
    frames = np.stack(list(scan.frames(indices)))
    # napari has no grey with alpha.
    return frames[..., [0, 0, 0, 1]] if scan.channels == 2 else frames
