"""One self-contained HTML page that shows what stands behind each grade."""

from __future__ import annotations

import base64
import io
import math
import re
from collections.abc import Sequence
from typing import IO, Any

import jinja2
from numpy.typing import NDArray
from PIL import Image

import srcl
from srcl.io._grades import Graded, GradingRun, printable
from srcl.io._model import StoredModel

REPORT_OPENING = b'<meta name="generator" content="srcl">'

_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")


def encode_picture(pixels: NDArray[Any] | None) -> str | None:
    """Return a small RGB picture as JPEG in Base64."""
    if pixels is None:
        return None
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=85)
    return base64.b64encode(content.getvalue()).decode()


def write_report(
    results: Sequence[Graded], stored: StoredModel, run: GradingRun, file: IO[bytes]
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("srcl.io"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    references = [reference for result in results for reference in result.references or ()]
    used = sorted({position for position, _, _ in references})
    low, high = _scale(results, [grade for _, grade, _ in references])
    decimals = min(max(2 - math.floor(math.log10(high - low) + 0.5) + 1, 0), 10)
    page = environment.get_template("report.html").generate(
        results=results,
        run=run,
        task=getattr(stored.estimator, "task", "table"),
        version=srcl.__version__,
        names=stored.reference_names,
        thumbnails=_thumbnails(stored, used),
        scale=(low, high),
        number=lambda value: f"{value:.{decimals}f}",
        place=lambda value: round(100 * min(max((value - low) / (high - low), 0), 1), 1),
    )
    for part in page:
        file.write(printable(part).encode())


def _scale(results: Sequence[Graded], reference_grades: list[float]) -> tuple[float, float]:
    ends = [end for result in results for end in (result.grade, result.low, result.high)]
    values = [value for value in (*ends, *reference_grades) if value is not None] or [0.0]
    low, high = min(values), max(values)
    return (low, high) if high > low else (low - max(abs(low), 1), high + max(abs(low), 1))


def _thumbnails(stored: StoredModel, used: list[int]) -> dict[int, str]:
    """These go into the style sheet, where escaping for HTML would not hold them in."""
    if stored.thumbnails is None:
        return {}
    return {i: stored.thumbnails[i] for i in used if _BASE64.fullmatch(stored.thumbnails[i])}
