"""The HTML page that shows what stands behind each grade."""

from __future__ import annotations

import base64
import hashlib
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from srcl._common.output import Inputs, StrPath, atomic_write
from srcl._common.text import printable
from srcl.grading._as_grader import as_grader
from srcl.grading._caveats import UNLIKE_BATCH, model_caveats
from srcl.grading._grades import UNLIMITED, as_threshold
from srcl.io.models._file import StoredModel
from srcl.io.reports._cards import Scale, read_pictures
from srcl.io.reports._pages import render, storing_cards, template, with_photographs
from srcl.io.reports._paths import without_local_paths
from srcl.io.reports._summary import BatchSummary

_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_SEARCHED = ("eye", "class", "error", "ungradable", "reviewer", "review_note")


def write_report(
    path: StrPath,
    rows: Iterable[Mapping[str, Any]],
    model: Any,
    *,
    images: Iterable[Any] | None = None,
    masks: Iterable[Any] | None = None,
    eyes: Iterable[str | None] | None = None,
    warnings: Sequence[str] = (),
    threshold: float | str | None = None,
    sensitivity: float | None = None,
    columns: Sequence[str] = (),
    inputs: Inputs = (),
    overwrite: bool = True,
) -> None:
    """Write the page of ``srcl grade --report``, which opens from disk with no network.

    Up to about 200 photographs, the page is one file. The others go to a folder beside it:
    ``report_files`` for ``report.html``. Memory does not grow with the number of rows.

    Parameters
    ----------
    path : str or path-like
    rows : iterable of dict
        From the model's ``assess(..., details=True)``. They are read once, so a generator will do.
    model : estimator or StoredModel
        The fitted model. A `StoredModel` brings its references' names and thumbnails.
    images, masks, eyes : iterable, optional
        What `assess` was given, to show each photograph. Measurements must hold their pictures.
    warnings : sequence of str, optional
        About the batch as a whole, from the model's `batch_warnings`. The rows' caveats join them.
    threshold, sensitivity : optional
        What `assess` was given.
    columns : sequence of str, optional
        Keys that you added to the rows, such as the patient, to show and to search in.
    inputs : iterable of str or path-like, optional
        Files that must not be replaced. The page is no more open to others than they are.
    overwrite : bool, default=True
        Whether an existing page may be replaced.

    Examples
    --------
    >>> import pathlib, srcl, tempfile
    >>> from srcl.io import write_report
    >>> model = srcl.ImageGrader("table").fit([[i, i % 3] for i in range(12)], range(12))
    >>> rows = model.assess([[0.7, 0.2]], names=["first"], details=True)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(f"{folder}/report.html", rows, model)
    ...     "first" in pathlib.Path(folder, "report.html").read_text("utf-8")
    True
    """
    stored = model if isinstance(model, StoredModel) else StoredModel(model)
    grader = as_grader(stored.estimator)
    scale, calibrated = Scale.of(grader, quantity=stored.quantity), grader.calibrated_
    if threshold is not None:
        threshold = as_threshold(threshold, grader.grade_classes_, UNLIMITED)
    cut = None
    if sensitivity and threshold is not None:
        cut = grader.calibration_.referral_cut(grader._as_threshold(threshold), sensitivity)
    caveats = dict.fromkeys(model_caveats(grader.calibration_, cut=cut))
    protected = with_photographs(inputs, images if isinstance(images, Sequence) else ())
    if images is not None:
        pictures = read_pictures(grader, images, masks, eyes)
        rows = ({**row, "pictures": each} for row, each in zip(rows, pictures, strict=True))
    # These go into the style sheet, where escaping for HTML would not hold them in.
    thumbnails = {
        i: each for i, each in enumerate(stored.thumbnails or ()) if _BASE64.fullmatch(each)
    }
    draw_card, script = template("cards.html").module.card, template("report.js").render()  # type: ignore[attr-defined]
    summary, used = BatchSummary(scale), set[int]()
    with (
        storing_cards(Path(path), protected) as store,
        atomic_write(path, inputs=protected, overwrite=overwrite) as file,
        tempfile.TemporaryFile("w+", encoding="ascii") as index,
    ):
        for number, given in enumerate(rows):
            facts = {key: given.get(key) for key in columns}
            row = {**given, "warnings": given["warnings"] or [], "facts": facts}
            caveats.update(dict.fromkeys(row.get("caveats") or ()))
            summary.add(row)
            used.update(each["index"] for each in row.get("references") or ())
            names = stored.reference_names
            card = draw_card(row, number, scale, threshold, names, thumbnails, calibrated)
            entry = _index_entry(row, scale) | {"part": store.add(number, str(card))}
            print(htmlsafe_json_dumps(entry, allow_nan=False, separators=",:"), file=index)
        store.flush()
        index.seek(0)
        render(
            "report.html",
            file,
            scale=scale,
            notices=list(caveats | dict.fromkeys(warnings)),
            keeps_promises=not (caveats or UNLIKE_BATCH in warnings),
            calibrated=calibrated,
            summary=summary,
            threshold=threshold,
            sensitivity=sensitivity,
            checksum=stored.checksum,
            description=stored.description,
            thumbnails={i: thumbnails[i] for i in sorted(used) if i in thumbnails},
            store=store,
            index=index,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def _index_entry(row: Mapping[str, Any], scale: Scale) -> dict[str, Any]:
    """Return what the page's script needs to sort and filter a row without its card."""
    grade, difference = row["grade"], row.get("eye_difference")
    texts = [*row["facts"].values(), *row["warnings"], *map(row.get, _SEARCHED)]
    search = "\n".join(str(text) for text in texts if text is not None)
    return {
        "file": printable(without_local_paths(str(row["file"]))),
        "grade": grade,
        "shown": None if grade is None else scale.format(grade),
        "chance": row.get("probability"),
        "refer": None if row.get("refer") is None else int(row["refer"]),
        "difference": None if difference is None else abs(difference),
        "warned": bool(row["warnings"]),
        "ungradable": grade is None and bool(row.get("ungradable")),
        "reviewed": row.get("source") == "reviewer",
        "changed": row.get("changed") == 1,
        "change": None if row.get("change") is None else scale.format_change(row["change"]),
        "visit": row.get("_visit"),
        "search": printable(without_local_paths(search)),
    }
