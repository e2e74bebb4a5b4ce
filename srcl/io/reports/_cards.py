"""What both reports show of one image: its pictures, outlines, callipers and place on the scale."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from srcl.features import Measurement
from srcl.grading.image_grader import ImageGrader

_PHOTOGRAPHS_AT_ONCE = 16
# The outlines are drawn on a square of this side, which the page stretches over the close-up.
_SIDE = 320


def report_pictures(measurement: Measurement) -> dict[str, Any]:
    """Return what a report shows of a photograph: about 20 kB, in a form that JSON can hold.

    With that under "pictures" in its row, `write_report` need not read the photograph again.
    """
    closeup, box = measurement.closeup, measurement.closeup_box
    return {
        "closeup": _encode_picture(measurement.thumbnail if closeup is None else closeup),
        "closeup_box": None if box is None else [float(edge) for edge in box],
        "overview": _encode_picture(measurement.overview),
    }


def _encode_picture(pixels: NDArray[Any] | None) -> str | None:
    """Return a small RGB picture as JPEG in Base64."""
    if pixels is None:
        return None
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=85)
    return base64.b64encode(content.getvalue()).decode()


def read_pictures(
    grader: ImageGrader,
    images: Iterable[Any],
    masks: Iterable[Any] | None,
    eyes: Iterable[Any] | None,
) -> Iterator[dict[str, Any]]:
    """Yield each photograph's pictures, reading a few photographs at a time."""
    optional = (repeat(None) if column is None else column for column in (masks, eyes))
    inputs = zip(images, *optional, strict=False)
    while part := list(islice(inputs, _PHOTOGRAPHS_AT_ONCE)):
        photographs, outlines, sides = map(list, zip(*part, strict=True))
        measured = grader.measure(photographs, masks=outlines, eyes=sides, pictures=True)
        yield from map(report_pictures, measured)


@dataclass(frozen=True)
class Scale:
    """The axis on which grades are shown. It follows from the model, never from the batch."""

    quantity: str
    ticks: Sequence[tuple[float, str]]
    is_named: bool = False
    is_ratio: bool = False

    @classmethod
    def of(
        cls,
        grader: ImageGrader,
        classes: Mapping[str, float] | None = None,
        *,
        quantity: str | None = None,
    ) -> Self:
        """Return the scale of a fitted grader; `classes` and `quantity` replace its own."""
        task = grader._task
        if classes is None and grader.grade_classes_:
            classes = dict(
                zip(map(str, grader.grade_classes_), grader._check_classes(), strict=True)
            )
        if classes:
            ticks = [(float(grade), name) for name, grade in classes.items()]
            return cls(
                quantity or ("grade" if task.has_disc else task.quantity), ticks, is_named=True
            )
        if all(map(math.isfinite, task.grade_range)):
            values = np.linspace(*task.grade_range, 11).round(9).tolist()
        else:
            values = _round_ticks(min(grader.reference_grades_), max(grader.reference_grades_))
        return cls(
            quantity or task.quantity, [(v, f"{v:z.9g}") for v in values], is_ratio=task.has_disc
        )

    @property
    def ends(self) -> tuple[float, float]:
        return self.ticks[0][0], self.ticks[-1][0]

    def place(self, grade: float) -> float:
        """Return where a grade lies, in per cent of the axis."""
        low, high = self.ends
        return round(100 * min(max((grade - low) / (high - low), 0), 1), 2)

    def format(self, grade: float) -> str:
        low, high = self.ends
        decimals = min(max(2 - math.floor(math.log10(high - low) + 1e-9), 0), 12)
        return f"{grade:z.{decimals}f}"

    def format_change(self, change: float) -> str:
        size = self.format(abs(change))
        return size if float(size) == 0 else ("+" if change > 0 else "\N{MINUS SIGN}") + size

    def name(self, grade: float) -> str:
        return dict(self.ticks).get(grade, f"{grade:g}")


def _round_ticks(low: float, high: float) -> list[float]:
    from matplotlib.ticker import MaxNLocator  # Slow to import.

    margin = max(abs(low), 1) if low == high else 0
    locator = MaxNLocator(6, steps=[1, 2, 5, 10])
    return list(map(float, locator.tick_values(low - margin, high + margin)))


class Calliper(NamedTuple):
    """A vertical extent, and the columns at which its two ends touch the outline."""

    top: float
    bottom: float
    top_column: float
    bottom_column: float


@dataclass(frozen=True)
class Overlay:
    outlines: dict[str, str]  # The points of an SVG polygon.
    callipers: dict[str, Calliper]


def draw_overlay(row: Mapping[str, Any], scale: Scale) -> Overlay | None:
    """Carry a row's outlines from the photograph's pixels onto its close-up."""
    box = (row.get("pictures") or {}).get("closeup_box")
    if box is None or row.get("disc_contour") is None or row["grade"] is None:
        return None
    corner, opposite = np.reshape(box, (2, 2))
    outlines, callipers = {}, {}
    for name in ("disc", "cup"):
        if (contour := row.get(f"{name}_contour")) is not None:
            points = np.round((np.array(contour) - corner) / (opposite - corner) * _SIDE, 1)
            outlines[name] = " ".join(f"{x:g},{y:g}" for y, x in points.tolist())
            highest, lowest = points[[points[:, 0].argmin(), points[:, 0].argmax()]].tolist()
            callipers[name] = Calliper(highest[0], lowest[0], highest[1], lowest[1])
    if scale.is_ratio:
        disc, around = callipers["disc"], callipers.get("cup", callipers["disc"])
        for name, ratio in (("cup", row["grade"]), ("manual", row.get("manual_grade"))):
            if ratio is not None:
                callipers.setdefault(name, _calliper_for(ratio, disc, around))
    return Overlay(outlines, callipers)


def _calliper_for(ratio: float, disc: Calliper, around: Calliper) -> Calliper:
    """Show a ratio that has no outline by its height alone, kept within the disc."""
    height = ratio * (disc.bottom - disc.top)
    top = min(max((around.top + around.bottom - height) / 2, disc.top), disc.bottom - height)
    return Calliper(round(top, 1), round(top + height, 1), _SIDE / 2, _SIDE / 2)
