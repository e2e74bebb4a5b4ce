"""Rows for the reports' tests, made without grading thousands of photographs."""

from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

import srcl
from srcl.io.reports import report_pictures

MARKUP = [
    "<script>document.title='ran'</script>.png",
    "</script><img src=x onerror=\"document.title='ran'\">",
    "\"><svg onload='document.title=`ran`'>",
    "<!--<script>",
    "</template></style></noscript></title><b>bold</b>",
    "{{ 7 * 7 }} ${7 * 7} &amp; &lt; $\\frac$",
    "'\u2028\\u003c  two  spaces",
    "__proto__",
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.source = [], [], Path(path).read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def find(self, tag, css_class=None):
        found = [attributes for name, attributes in self.tags if name == tag]
        return [each for each in found if css_class in (None, each.get("class"))]


@cache
def graded_disc():
    """Return a model with cups, a new disc, and its row with details and pictures."""
    known, new = (srcl.datasets.make_discs(n, size=96, random_state=n) for n in (14, 1))
    model = srcl.ImageGrader("disc", regressor=srcl.SRCLRegressor())
    model.fit(known.images, known.grades, masks=known.masks, cups=known.cups)
    measured = model.measure(new.images, masks=new.masks, pictures=True)
    [row] = model.assess(measured, details=True, warn=False)
    return model, new, row | {"pictures": report_pictures(measured[0])}


def grades_of(n_rows):
    return np.random.default_rng(0).uniform(0.2, 0.9, n_rows)


def many_rows(n_rows, names=None):
    """Yield rows of which each 100th fails, each other 50th has a warning, and high ones refer."""
    _, _, row = graded_disc()
    for i, grade in enumerate(grades_of(n_rows).tolist()):
        name = (names or {}).get(i, f"eye{i}.png")
        if i % 100 == 99:
            yield dict.fromkeys(row) | {"file": name, "error": f"{name} is cut short"}
            continue
        # Drawing the outlines is most of the time that a card takes to write.
        outlines = {} if i < 300 or i % 10 == 8 else {"disc_contour": None}
        yield (
            row
            | outlines
            | {
                "file": name,
                "grade": grade,
                "probability": grade**4,
                "refer": int(grade > 0.8),
                "warnings": [f"blurred: {name}"] if i % 50 == 49 else [],
                "patient": name if names and i in names else f"P{i // 2:04}",
            }
        )
