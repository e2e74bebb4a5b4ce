"""Turn an outline that was saved as x y points into a mask."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

POINT_SUFFIXES = (".txt", ".csv")

_MOST_BYTES = 2**20
# An outline may run a little past the picture's edge, by this share of its size.
_OVERHANG = 0.1
# A convex outline is at most as long as its bounding box. Shuffled points zigzag far more.
_LONGEST_OUTLINE = 2


def mask_from_points(path: str | os.PathLike[str], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Fill an outline on a picture of `shape`. The centre of its top left pixel is at 0 0."""
    from skimage.draw import polygon2mask  # Slow to import, and few masks are points.

    name, size = Path(path).name, np.array(shape[1::-1])
    points = _read_points(Path(path))
    if (np.abs(points / size - 0.5) > 0.5 + _OVERHANG).any():
        raise ValueError(
            f"the points of {name} do not lie on the photograph of {size[0]} by {size[1]} pixels; "
            "each is x (from the left) and then y (from the top)"
        )
    extent = np.ptp(points, axis=0)
    if extent.min() <= 1:
        raise ValueError(f"the points of {name} enclose nothing; give them in pixels")
    length = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1).sum()
    if length > _LONGEST_OUTLINE * 2 * extent.sum():
        raise ValueError(f"the points of {name} do not follow one outline in order")
    return np.asarray(polygon2mask(shape[:2], points[:, ::-1]))


def _read_points(path: Path) -> NDArray[np.float64]:
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path.name} is past the limit of {_MOST_BYTES:,} bytes for points")
    points: list[tuple[float, float]] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        cells = re.findall(r'[^\s;"]+', line)
        if len(cells) != 2:  # So a comma separates, and is no decimal mark.
            cells = re.findall(r'[^\s;",]+', line)
        if not cells or (not points and re.match(r"#|[^\W\d]", cells[0])):
            if re.match(r"\W*y\W+x\b", line, re.IGNORECASE):
                raise ValueError(f"{path.name} has y before x; swap its columns")
            continue
        try:
            x, y = (float(cell.strip(",").replace(",", ".")) for cell in cells)
        except ValueError:
            raise ValueError(f"line {number} of {path.name} is not a point x y") from None
        points.append((x, y))
    if len(points) < 3 or not np.isfinite(points).all():
        raise ValueError(f"{path.name} must list three or more points, as x y on each line")
    return np.array(points)
