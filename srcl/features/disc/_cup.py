"""The geometry of a cup. A cup and a disc's `edge` are each 72 points of the disc's frame."""

import numpy as np
from scipy.optimize import brentq

from ._frame import MARGIN, Floats

# A cup keeps this share of the way from its middle to the disc's edge, and the rim keeps as much.
_LEAST_SHARE = 0.005
_WIDEST_LOG_ODDS = 15.0
_DICE_SIDE = 64


def vertical_ratio(cup: Floats, edge: Floats) -> float:
    return float(np.ptp(cup[:, 0]) / np.ptp(edge[:, 0]))


def reach(outline: Floats, centre: Floats, angles: Floats) -> Floats:
    """Return how far an outline lies from a point inside it, in each direction."""
    down, temporal = (outline - centre).T
    known = np.arctan2(down, temporal)
    return np.asarray(np.interp(angles, known, np.hypot(down, temporal), period=2 * np.pi))


def resize_cup(cup: Floats, edge: Floats, ratio: float) -> Floats:
    """Grow or shrink a cup until it has `ratio` of the disc's height.

    In each direction the odds of cup to rim change by one factor. So the cup stays inside the
    disc, and a notch stays a notch.
    """
    centre = cup.mean(axis=0)
    down, temporal = (cup - centre).T
    angles = np.arctan2(down, temporal)
    room = reach(edge, centre, angles)
    spokes = room[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])
    shares = np.clip(np.hypot(down, temporal) / room, _LEAST_SHARE, 1 - _LEAST_SHARE)

    def resized(log_odds: float) -> Floats:
        new_shares = shares / (shares + (1 - shares) * np.exp(-log_odds))
        return np.asarray(centre + new_shares[:, None] * spokes)

    def excess(log_odds: float) -> float:
        return vertical_ratio(resized(log_odds), edge) - ratio

    for limit in (-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS):
        if limit * excess(limit) <= 0:
            return resized(limit)
    return resized(brentq(excess, -_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS, xtol=1e-8))


def area(outline: Floats) -> float:
    down, across = np.concatenate([outline, outline[:1]]).T
    return float(abs(down[1:] @ across[:-1] - across[1:] @ down[:-1]) / 2)


def dice(first: Floats, second: Floats) -> float:
    """Return the overlap of two outlines, of which one at least lies within the grid."""
    shared = (
        np.minimum(fill(first, _DICE_SIDE), fill(second, _DICE_SIDE)).mean() * (2 * MARGIN) ** 2
    )
    total = area(first) + area(second)
    return min(float(2 * shared / total), 1.0) if total else 1.0


def fill(outline: Floats, side: int) -> Floats:
    """Return the share of each pixel of a grid that lies inside the outline."""
    centre, step = outline.mean(axis=0), 2 * MARGIN / side
    axis = np.arange(0.5, side) * step - MARGIN
    down, temporal = axis[:, None] - centre[0], axis - centre[1]
    inside = reach(outline, centre, np.arctan2(down, temporal)) - np.hypot(down, temporal)
    return np.asarray(np.clip(0.5 + inside / step, 0, 1))
