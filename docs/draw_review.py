"""Make review.jpg from generated eyes. It needs the extra `test`, and Chromium."""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from srcl.datasets import make_fundus

DOCS = Path(__file__).resolve().parent
sys.path.append(str(DOCS.parent / "tests" / "support"))

from command_helpers import run  # noqa: E402
from review_cases import Reviewer, press, serving, settle  # noqa: E402

with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as driver:
    eyes = make_fundus(26, size=640, varied=True, random_state=0)
    Path("photos").mkdir()
    for number, pixels in enumerate(eyes.images):
        Image.fromarray(pixels).save(f"photos/{number:02}.jpg", quality=95)
    run("grade", "starter:disc", "photos", "-o", "grades.csv")
    reviewer = Reviewer("grades.csv", "A")
    for entry in reviewer.calibrate + reviewer.check[:2]:
        reviewer.save(entry, grade=eyes.grades[int(Path(entry["file"]).stem)])
    with serving("grades.csv", "--reviewer", "A") as link:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 770})
        page.goto(link)
        settle(page)
        press(page, "t")
        page.screenshot(path=DOCS / "review.jpg", quality=85)
