"""Read a mask: which pixels are the region, and which of those are a cup drawn inside it."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from srcl._common.photographs import read_labels
from srcl._common.points import POINT_SUFFIXES, mask_from_points
from srcl._common.text import some_of

from ._pictures import Pixels, is_path, mask_window

Mask = NDArray[np.bool_]

# Whole numbers up to this name things. A mask with more levels than this was smoothed.
_MOST_LABELS = 16
_IGNORE_LABEL = 255
# Two levels alone are taken for votes only on a small panel, lest any two shades pass for them.
_PANEL_SIZES, _SMALL_PANEL_SIZES = range(3, 13), range(3, 7)
# As a share of the strongest contrast: compression moves a level by less than this.
_SAME_LEVEL = 0.12


class MaskRegions(NamedTuple):
    """All that is not background and, if that has two levels, the inner one."""

    whole: Mask
    inner: Mask | None = None


def read_mask(path: str | os.PathLike[str]) -> Mask:
    """Read the outline of a region from a picture, a MATLAB file or an NPY file.

    The background is the value in the corners, so white on black, black on white and label maps
    all work. Labels inside the region, such as a cup within a disc, are merged. A soft mask, such
    as the mean of several experts', gives the majority's outline.

    Parameters
    ----------
    path : str or path-like
        A MATLAB file holds one variable, or one called ``mask``.

    Returns
    -------
    ndarray of bool, of shape (rows, columns)

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> from srcl.io import read_mask
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/mask.npy", [[255, 128, 0, 128, 255]])
    ...     read_mask(f"{folder}/mask.npy")
    array([[False,  True,  True,  True, False]])
    """
    return _find_regions(read_labels(path), is_disc=False).whole


def as_mask(picture: Any, shape: tuple[int, ...], *, is_disc: bool = False) -> Mask:
    """Return all that is not background, so a cup drawn inside a disc is never seen."""
    if not (region := read_regions(picture, shape, is_disc=is_disc).whole).any():
        raise ValueError("the mask is empty")
    return region


def read_regions(picture: Any, shape: tuple[int, ...], *, is_disc: bool = False) -> MaskRegions:
    """Read the mask of an image of `shape`, at the mask's own resolution.

    Levels that fit no known scheme are merged, but refused if they are to give a disc or its cup.
    """
    if is_path(picture) and Path(picture).suffix.lower() in POINT_SUFFIXES:
        return MaskRegions(mask_from_points(picture, shape))
    labels = read_labels(picture) if is_path(picture) else np.asarray(picture)
    if labels.dtype.kind not in "buif" or labels.ndim not in (2, 3) or labels.size == 0:
        raise ValueError(f"a mask is a 2-D array of numbers, not {labels.dtype} of {labels.shape}")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError("the mask holds NaN or infinity")
    if abs(labels.shape[1] * shape[0] / (labels.shape[0] * shape[1]) - 1) > 0.02:
        raise ValueError(
            f"the mask's shape {labels.shape[:2]} is out of proportion to the image's {shape[:2]}"
        )
    if labels.dtype == bool:
        return MaskRegions(labels if labels.ndim == 2 else np.asarray(labels.any(axis=2)))
    return _find_regions(np.atleast_3d(labels), is_disc=is_disc)


def _find_regions(labels: NDArray[Any], *, is_disc: bool) -> MaskRegions:
    background = np.sort(labels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[1]
    marked = np.logical_or.reduce([labels[..., i] != each for i, each in enumerate(background)])
    if not marked.any():
        return MaskRegions(np.full(marked.shape, background.any()))
    window = mask_window(marked, margin=1)
    values = labels[window].astype(np.float32)
    if (resolved := _without_ignore_label(values)) is not None:
        values, background = resolved, np.zeros(1)
    values -= background.astype(np.float32)

    whole, inner = np.zeros((2, *marked.shape), dtype=bool)
    levels = _levels(values, _size(values) > 0, 0)
    if len(levels) > _MOST_LABELS:
        levels = _levels_before_smoothing(values)
    elif _are_votes(values, levels):
        levels = _rim_and_cup(values, levels, np.ones(values.shape[:2], bool))
    elif len(levels) > 2:
        if is_disc:
            raise _unknown_scheme(np.array(levels) + background)
        whole[window] = _size(values) > 0
        return MaskRegions(whole)

    # Each pixel takes the nearest level. Half way goes to the background: a tie is no majority.
    slack = 0.01 * _size(values).max() * (len(levels) == 1)
    nearest = np.argmin([_size(values) - slack, *(_size(values - each) for each in levels)], axis=0)
    whole[window] = nearest > 0
    if len(levels) == 1:
        return MaskRegions(whole)
    inner[window] = nearest == 1 + _innermost([nearest == 1, nearest == 2])
    return MaskRegions(whole, inner)


def _without_ignore_label(values: Pixels) -> Pixels | None:
    """Among small labels, 255 or a negative one means undecided. It takes the nearest label."""
    labels = values[..., 0]
    ignored = (labels == _IGNORE_LABEL) | (labels < 0)
    if not ignored.any() or np.ptp(values[..., :3], axis=2).any():
        return None
    known = labels[~ignored]
    # A few stray pixels beside a region of 255 are no label.
    is_labelled = np.count_nonzero(known) > 0.01 * np.count_nonzero(ignored)
    if not is_labelled or known.max() > _MOST_LABELS or (labels % 1).any() or known.min() > 0:
        return None
    _, nearest = ndimage.distance_transform_edt(ignored, return_indices=True)
    return np.asarray(labels[tuple(nearest)][..., None])


def _levels(values: Pixels, among: Mask, tolerance: float) -> list[Pixels]:
    """Return the distinct values, or one more than `_MOST_LABELS` of them."""
    pixels, levels = values[among], list[Pixels]()
    # A few flat pixels can lie in the ripples that JPEG leaves.
    fewest = 0.005 * len(pixels) if tolerance else 0
    while len(pixels) > fewest and len(levels) <= _MOST_LABELS:
        middle = np.argsort(pixels.sum(axis=1))[len(pixels) // 2] if tolerance else 0
        levels.append(pixels[middle])
        pixels = pixels[_size(pixels - levels[-1]) > tolerance]
    return levels


def _levels_before_smoothing(values: Pixels) -> list[Pixels]:
    """Return the one or two levels of a mask that was compressed, resized, blurred or averaged."""
    sizes = _size(values)
    tolerance = _SAME_LEVEL * float(sizes.max())
    flat = ndimage.morphological_gradient(values, size=(3, 3, 1)).max(axis=2) <= tolerance
    flat &= sizes > tolerance
    levels = _levels(values, flat, tolerance) or [values[sizes == sizes.max()][0]]
    if _are_shades(levels):
        return _rim_and_cup(values, levels, flat)
    # Colours bleed further than shades do.
    if len(levels := _levels(values, flat & (sizes > 2 * tolerance), 2 * tolerance)) > 2:
        raise _unknown_scheme(np.array(levels))
    return levels


def _are_votes(values: Pixels, levels: list[Pixels]) -> bool:
    """Tell whether the levels are shares of a panel, or chances, that rise toward the middle."""
    sizes = _size(np.array(levels))
    top = sizes.max()
    if len(levels) == 1 or not _are_shades(levels) or (top <= _MOST_LABELS and not any(sizes % 1)):
        return False
    panels = _PANEL_SIZES if len(levels) > 2 else _SMALL_PANEL_SIZES
    misses = [np.abs(sizes / top - np.rint(sizes / top * size) / size).max() for size in panels]
    is_even = min(misses) < 0.99 / 255
    if len(levels) == 2:
        is_even &= top in (1, 255, 65535) and abs(sizes.min() / top - 0.5) > 0.01
    is_peaked = _innermost([_size(values) == top, (_size(values) > 0) & (_size(values) < top)]) == 0
    return bool((is_even or (top <= 1 and len(levels) > 2)) and is_peaked)


def _rim_and_cup(values: Pixels, levels: list[Pixels], counted: Mask) -> list[Pixels]:
    """Return the strongest shade, and a middle one too if it holds most of what is weaker."""
    levels = sorted(levels, key=_size)
    sizes = _size(np.array(levels))
    nearest = np.abs(_size(values)[counted, None] - np.array([*sizes, 0], float)).argmin(axis=1)
    areas = np.bincount(nearest, minlength=len(levels))[: len(levels) - 1]
    for level, size, area in zip(levels, sizes, areas, strict=False):
        if 0.35 < size / sizes[-1] < 0.65 and area > 2 / 3 * areas.sum():
            return [level, levels[-1]]
    return levels[-1:]


def _are_shades(levels: list[Pixels]) -> bool:
    """Tell whether the levels differ from the background in strength alone, and not in colour."""
    directions = np.array(levels) / _size(np.array(levels))[:, None]
    return bool(np.ptp(directions, axis=0).max() < 0.5)


def _innermost(parts: list[Mask]) -> int:
    middle = np.argwhere(np.logical_or.reduce(parts)).mean(axis=0)
    return int(np.argmin([np.hypot(*(np.argwhere(part) - middle).T).mean() for part in parts]))


def _size(values: Pixels) -> Pixels:
    return np.asarray(np.maximum.reduce(np.abs(np.moveaxis(values, -1, 0), order="C")))


def _unknown_scheme(levels: NDArray[Any]) -> ValueError:
    names = [
        "/".join(dict.fromkeys(f"{v:g}" for v in each[:3])) for each in sorted(levels.tolist())
    ]
    return ValueError(
        f"the mask's levels {some_of(names)} fit no known scheme: beside the background, give one "
        "level for the disc and one for the cup, or the mean of several experts' masks"
    )
