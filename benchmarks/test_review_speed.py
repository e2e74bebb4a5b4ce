"""The review page on a table of 10,000 rows: it should open in 2 s, and show the next eye in 0.2 s.

    pytest benchmarks/test_review_speed.py -s

The photographs are generated, and enlarged to 3 megapixels. Each is on view for a second.
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from srcl.datasets import make_fundus

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from command_helpers import read_csv, run, write_table
from review_cases import press, serving, settle

N_ROWS, N_PHOTOGRAPHS, N_STEPS = 10_000, 40, 15


@pytest.fixture
def table(tmp_path):
    """Only the rows that the reviewer will reach have a photograph, as no other is read."""
    for i, pixels in enumerate(make_fundus(N_PHOTOGRAPHS, random_state=0).images):
        Image.fromarray(pixels).resize((1920, 1536)).save(tmp_path / f"{i}.jpg", quality=92)
    visits = [(f"{i}.jpg", i, "OD", "2024-03-01") for i in range(N_PHOTOGRAPHS)]
    write_table(tmp_path / "visits.csv", ["file", "patient", "eye", "date"], visits)
    path = tmp_path / "grades.csv"
    run("grade", "starter:disc", tmp_path / "visits.csv", "-o", path)
    with serving(path):  # This draws the sample of Calibrate.
        pass
    rows = [row | {"warnings": "the disc is blurred"} for row in read_csv(path)]
    rows += [
        rows[0] | {"file": f"{i}.jpg", "key": f"content:{i:016}", "patient": i // 2, "warnings": ""}
        for i in range(N_PHOTOGRAPHS, N_ROWS)
    ]
    write_table(path, rows[0], [row.values() for row in rows])
    return path


def test_ten_thousand_rows(table):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, start = browser.new_page(), time.perf_counter()
        with serving(table) as link:
            started = time.perf_counter()
            page.goto(link)
            settle(page)
            opened, steps = time.perf_counter(), []
            press(page, "]")
            for _ in range(N_STEPS):
                page.wait_for_timeout(1000)
                steps.append(page.evaluate(NEXT_EYE))
            assert page.text_content("#check small") == f"{N_STEPS} of {N_ROWS - 20:,}"
    print(
        f"\nThe server starts in {started - start:.2f} s, and the page opens in "
        f"{opened - started:.2f} s. Saving an eye and showing the next takes "
        f"{np.median(steps):.3f} s, and at most {max(steps):.3f} s."
    )


# From Enter until the frame with the next eye is drawn.
NEXT_EYE = """async () => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  do await new Promise(requestAnimationFrame); while (document.body.ariaBusy === "true");
  await new Promise(setTimeout);
  return (performance.now() - start) / 1000;
}"""
