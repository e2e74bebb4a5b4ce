"""Find the lens in a slit-lamp photograph: the cornea's bright arc, then the ellipse behind it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from srcl.features._ellipses import PATCH_SIDE, Ellipse, EllipseSearch, saturated_slopes
from srcl.features._filters import remove_glints, smooth
from srcl.features._pictures import Picture, Pixels, as_image, resample, square_round, whole_box

_ROWS = 200  # the height at which the cornea is traced
_WIDEST_CORNEA = 25
_SHORTEST_CORNEA = 40
_MAX_PROPORTION = 5

# In lengths of the cornea's arc: how far behind it the patch is centred, and its half side.
_LENS_DEPTH = 0.42
_PATCH_REACH = 0.62
_OUTLINES = EllipseSearch(np.geomspace(26, 52, 14), np.geomspace(0.45, 1.05, 10), 22)
_MIN_CONFIDENCE = 0.25

# Shares of the lens's height and of its thickness at each height.
_GRADED_HEIGHT = 0.7
_NUCLEUS_THICKNESS = 0.5


@dataclass(frozen=True)
class Lens(Ellipse):
    """The lit section of a lens, as an upright ellipse in the photograph's pixels.

    Attributes
    ----------
    center : (row, column)
    radii : (vertical, horizontal)
    confidence : float
        How steadily the brightness falls across the outline, from 0 to 1.
    anterior : {"left", "right"}
        The side on which the cornea lies.
    box : (top, left, bottom, right)
    """

    anterior: str

    def parts(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        """Label an image of `shape`: 1 anterior cortex, 2 nucleus, 3 posterior cortex, else 0.

        The nucleus is the middle half of the thickness. The top and bottom of the lens, which the
        iris shades, are left out.
        """
        down = (np.arange(shape[0], dtype=np.float32) - self.center[0]) / self.radii[0]
        across = (np.arange(shape[1], dtype=np.float32) - self.center[1]) / self.radii[1]
        return label_parts(down, across if self.anterior == "left" else -across)


def label_parts(down: Pixels, backward: Pixels) -> NDArray[np.uint8]:
    """Label the grid of these coordinates, given in radii from the lens's centre."""
    is_graded = np.abs(down) <= _GRADED_HEIGHT
    depth = backward / np.sqrt(1 - down[is_graded, None] ** 2)
    labels = np.zeros((len(down), len(backward)), np.uint8)
    labels[is_graded] = np.digitize(depth, [-1, -_NUCLEUS_THICKNESS, _NUCLEUS_THICKNESS, 1]) % 4
    return labels


@dataclass(frozen=True)
class Cornea:
    row: float
    column: float
    length: float
    side: str


def locate_lens(image: Picture) -> Lens | None:
    """Find the lens in a slit-lamp photograph of any resolution.

    Parameters
    ----------
    image : array or path
        An upright slit beam through a dilated pupil, from the left or the right, on a dark
        ground. The cornea's arc must be in view, and span at least a fifth of the height.

    Returns
    -------
    Lens or None
        None when there is no cornea with a lens behind it.

    Examples
    --------
    >>> import numpy as np
    >>> from srcl.datasets import make_slit_lamp
    >>> from srcl.features import locate_lens
    >>> [image] = make_slit_lamp(1, random_state=0).images
    >>> np.unique(locate_lens(image).parts(image.shape))
    array([0, 1, 2, 3], dtype=uint8)
    """
    return search_lens(as_image(image))


def search_lens(image: NDArray[Any]) -> Lens | None:
    cornea = find_cornea(image)
    if cornea is None:
        return None
    backward = 1 if cornea.side == "left" else -1
    middle = cornea.column + backward * _LENS_DEPTH * cornea.length
    box = square_round(cornea.row, middle, _PATCH_REACH * cornea.length)
    patch = _lightness(resample(image, box, (PATCH_SIDE, PATCH_SIDE)))
    # The cornea, the lamp's reflections and the lit iris are all narrower than the lens.
    patch = remove_glints(patch, 15)
    front = backward * _OUTLINES.column - _OUTLINES.radius * _OUTLINES.aspect
    behind_cornea = front * 2 * _PATCH_REACH / PATCH_SIDE + _LENS_DEPTH
    oddness = 0.1 * (_OUTLINES.row / 22) ** 2 + (behind_cornea < 0.06)
    outline = _OUTLINES.best(_OUTLINES.scores(saturated_slopes(patch)), oddness)
    if outline.confidence < _MIN_CONFIDENCE:
        return None
    outline = outline._in_photograph(box)
    (row, column), (down, across) = outline.center, outline.radii
    missed = _missed_thickness(image, outline, backward) / 2
    return Lens(
        (row, column + backward * missed), (down, across + missed), outline.confidence, cornea.side
    )


def _missed_thickness(image: NDArray[Any], outline: Ellipse, backward: int) -> float:
    """Return how far the glow along the axis goes on behind the outline.

    A dense nucleus dims all that lies behind it, and the outline then stops at the nucleus.
    """
    (row, column), (down, across) = outline.center, outline.radii
    reach, steps = 2 * across, 100
    box = (row - 0.15 * down, column - reach, row + 0.15 * down, column + reach)
    axis = resample(image, box, (1, 2 * steps))[0, ::backward].max(axis=1)[steps:]
    ground = axis.min()
    is_lit = axis >= ground + 0.25 * (np.median(axis[: steps // 2]) - ground)
    end = np.append(is_lit, False).argmin() * reach / steps
    return float(max(end - across, 0))


def _lightness(rgb: Pixels) -> Pixels:
    """A compressed brightness above the ground's, on which a clear lens still shows."""
    brightness = smooth(rgb.mean(axis=2), 0.7)
    lit = brightness - np.percentile(brightness, 10)
    return np.asarray(np.sqrt(np.maximum(lit, 0) / max(lit.max(), 1e-3) + 0.01))


def find_cornea(image: NDArray[Any]) -> Cornea | None:
    scale = image.shape[0] / _ROWS
    columns = round(image.shape[1] / scale)
    if not _ROWS / _MAX_PROPORTION <= columns <= _ROWS * _MAX_PROPORTION:
        return None
    lightness = _lightness(resample(image, whole_box(image), (_ROWS, columns)))
    if np.median(lightness) > 0.45:
        return None
    ridges = lightness - ndimage.grey_opening(lightness, (1, _WIDEST_CORNEA))
    top, path = _best_descent(ridges - max(0.3 * np.percentile(ridges.max(axis=1), 85), 0.05))
    if len(path) < _SHORTEST_CORNEA:
        return None
    middle, quarter = len(path) // 2, len(path) // 4
    band = lightness[top + quarter : top + 3 * quarter].mean(axis=0)
    band = np.pad(band, len(path), constant_values=band.min())
    column, offsets = path[middle], np.arange(quarter, 3 * quarter)
    left, right = (np.median(band[len(path) + column + way * offsets]) for way in (-1, 1))
    side = "left" if right > left else "right"
    return Cornea((top + middle) * scale, (column + 0.5) * scale, len(path) * scale, side)


def _best_descent(gains: Pixels) -> tuple[int, list[int]]:
    """Return the first row and the columns of the downward path with the largest sum.

    It may start and end anywhere, and moves at most one column from row to row.
    """
    totals = np.pad(gains, ((0, 0), (1, 1)), constant_values=-np.inf)
    for row in range(1, len(totals)):
        totals[row] += np.maximum(ndimage.maximum_filter1d(totals[row - 1], 3), 0)
    row, column = (int(index) for index in np.unravel_index(totals.argmax(), totals.shape))
    path = [column]
    while row > 0 and (above := totals[row - 1, path[-1] - 1 : path[-1] + 2]).max() > 0:
        path.append(path[-1] - 1 + int(above.argmax()))
        row -= 1
    return row, [column - 1 for column in reversed(path)]
