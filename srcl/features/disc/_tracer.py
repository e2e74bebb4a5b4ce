"""Trace the cup in a patch round the disc. `training/starter` fits the weights that ship."""

import numpy as np
from numpy.typing import NDArray

from srcl import _core
from srcl.features._pictures import Pixels, resample, whole_box

from ._cup import fill, reach
from ._frame import ANGLES, MARGIN, Floats, outline_points
from ._network import UNet
from ._vectors import mean_over

SIDE = 64
# The corners of a patch are left out: a tight crop has none, and neither has a turned patch.
_WINDOW = fill(outline_points(np.full(len(ANGLES), MARGIN)), SIDE) > 0.5
_WINDOW_MEAN = mean_over(_WINDOW)
# Keeps the noise of a flat channel from being stretched to full contrast.
_LEAST_SPREAD = 0.01
# In a feature vector the traced ratio then has about half of the variance. Chosen on ORIGA's set A.
RATIO_WEIGHT, _SHAPE_WEIGHT = 20.0, 5.0
N_CUP_FEATURES = 4
_RAY_STEP = 1 / 32
_RAYS = outline_points(np.arange(_RAY_STEP / 2, 1.5, _RAY_STEP)[:, None])


def small_patch(patch: Pixels) -> NDArray[np.uint8]:
    """Return all that the tracer sees of a `disc_patch`. It is small enough to keep.

    Its brightest value is white, so exposure changes nothing.
    """
    small = resample(patch, whole_box(patch), (SIDE, SIDE))
    return np.rint(small * (255 / small.max())).astype(np.uint8, "C")


def as_view(colours: Pixels, disc: NDArray[np.floating]) -> Pixels:
    """Return the network's input, from planes of red, green and blue, and the disc's grid.

    Colours lose their mean and most of their contrast, which say more of the camera than of the
    eye. Both arguments may have a leading axis of examples.
    """
    flat = colours.reshape(*colours.shape[:-2], -1)
    flat = flat - (flat @ _WINDOW_MEAN)[..., None]
    spread = np.sqrt(flat**2 @ _WINDOW_MEAN)[..., None]
    flat /= (spread + spread.mean(axis=-2, keepdims=True)) / 2 + _LEAST_SPREAD
    planes = np.moveaxis(flat.reshape(colours.shape) * _WINDOW, -3, 0)
    return np.stack([*planes, disc], axis=-1, dtype=np.float32)


def trace_cup(network: UNet, patch: NDArray[np.uint8], edge: Floats) -> Floats:
    """Return the cup's outline. It is the mean of two looks, one of them in a mirror."""
    view = as_view(np.divide(patch.transpose(2, 0, 1), 255, dtype=np.float32), fill(edge, SIDE))
    plain, mirrored = (network.chances(*network.middle_layers(view[:, ::s])) for s in (1, -1))
    return read_outline((plain + mirrored[:, ::-1]) / 2, edge)


def cup_features(cup: Floats, edge: Floats) -> Pixels:
    """Return the cup's place down and across, its width less its height, and last its ratio.

    They mean the same whichever weights traced it, so a fine-tuned tracer suits old references.
    """
    height, width = np.ptp(cup, axis=0) / np.ptp(edge, axis=0)
    shape = _SHAPE_WEIGHT * np.append(cup.mean(axis=0) / 2, width - height)
    return np.append(shape, RATIO_WEIGHT * height).astype(np.float32)


def read_outline(inside: Pixels, edge: Floats) -> Floats:
    """Return the outline of a grid of chances, within the disc, by adding them up along rays."""
    cells_per_radius = len(inside) / (2 * MARGIN)
    weights = inside.astype(float) ** 2 + 1e-12
    middle = np.array([weights.sum(axis=1), weights.sum(axis=0)]) @ np.arange(len(inside))
    middle /= weights.sum()
    chances = np.empty(_RAYS.shape[:2])
    _core.interpolate(inside, middle, cells_per_radius, _RAYS.reshape(-1, 2), chances.ravel())
    centre = (middle + 0.5) / cells_per_radius - MARGIN
    radii = np.clip(_RAY_STEP * chances.sum(axis=0), _RAY_STEP, reach(edge, centre, ANGLES))
    return np.asarray(centre + outline_points(radii))
