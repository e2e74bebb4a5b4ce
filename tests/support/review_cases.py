"""A graded folder of generated eyes, and ways to review it: by requests, or in a browser."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from command_helpers import read_csv, run, write_table
from PIL import Image

from srcl.datasets import make_discs

TOKEN, TICKET = "token", "ticket"


def grade_clinic(folder, *options, n_eyes=26, n_patients=22):
    """Write photos/, visits.csv and grades.csv. Return the true ratio of each file."""
    eyes = make_discs(n_eyes, size=128, random_state=3)
    (folder / "photos").mkdir()
    names = [f"photos/{i:02}.png" for i in range(n_eyes)]
    for name, picture in zip(names, eyes.images, strict=True):
        Image.fromarray(picture).save(folder / name)
    rows = [(name, i % n_patients, "OD", 1 + i // n_patients) for i, name in enumerate(names)]
    write_table(folder / "visits.csv", ["file", "patient", "eye", "visit"], rows)
    run("grade", "starter:disc", folder / "visits.csv", "-o", folder / "grades.csv", *options)
    return dict(zip(names, eyes.grades.tolist(), strict=True))


def rows_by_file(path="grades.csv"):
    return {row["file"]: row for row in read_csv(path)}


def edit_cell(path, file, **cells):
    """Do what a person does in a spreadsheet."""
    rows = rows_by_file(path)
    rows[file] |= cells
    write_table(path, rows[file], [row.values() for row in rows.values()])


def shrunk(curve, ratio):
    """Return a cup with this ratio for a disc."""
    centre = np.mean(curve, axis=0)
    return (centre + ratio * (np.array(curve) - centre)).tolist()


class Reviewer:
    """Asks the server what the page would."""

    def __init__(self, table, name="A", model=None):
        from srcl.review._outputs import updaters
        from srcl.review._server import make_app
        from srcl.review._study import OpenTable

        study = OpenTable(Path(table), model)
        self.outputs = updaters(study, None)
        self.client = make_app(study, name, self.outputs, TOKEN, TICKET).test_client()
        self.calibrate, self.check = map(self.get("study")["queues"].get, ("calibrate", "check"))

    def get(self, path):
        return self.client.get(f"/{TOKEN}/{path}").json

    def view(self, entry):
        return self.get(f"eyes/{entry['id']}")

    def post(self, path, body, status=200):
        headers = {"Origin": "http://localhost"}
        response = self.client.post(f"/{TOKEN}/{path}", json=body, headers=headers)
        assert response.status_code == status, response.text
        return response.json

    def save(self, entry, status=200, **edit):
        shown, own = self.view(entry), self.get(f"eyes/{entry['id']}/own")
        cup = None if edit.get("grade") is not None else shown["cup"]
        body = {"disc": shown["disc"], "cup": cup, "after": own["latest"]} | edit
        return self.post(f"eyes/{entry['id']}/review", body, status)

    def outline(self, entry, ratio):
        return self.save(entry, cup=shrunk(self.view(entry)["disc"], ratio))

    def stop(self):
        """Bring the outputs up to date. Return what could not be written."""
        for output in self.outputs:
            output.update()
        return [output.fault for output in self.outputs if output.fault]


@contextlib.contextmanager
def serving(table, *options):
    """Run the command, and yield its link. It ends with a kill."""
    command = [sys.executable, "-m", "srcl.cli", "review", table, "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def box_of(page, name):
    """Return the middle, top and bottom of an outline in the window."""
    script = "each => { const b = each.getBBox(), s = each.ownerSVGElement.getBoundingClientRect();"
    script += "return [s.x + b.x + b.width / 2, s.y + b.y, s.y + b.y + b.height]; }"
    return page.locator(f"#outlines .{name} polygon").last.evaluate(script)


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def draw_cup(page, ratio):
    x, top, bottom = box_of(page, "disc")
    rim = (1 - ratio) * (bottom - top) / 2
    drag(page, (x, top + rim), (x, bottom - rim))
