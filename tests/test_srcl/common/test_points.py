import numpy as np
import pytest

from srcl._common.points import mask_from_points

ANGLES = np.linspace(0, 2 * np.pi, 90, endpoint=False)
POINTS = np.column_stack([70 + 30 * np.cos(ANGLES), 25 + 15 * np.sin(ANGLES)])


@pytest.fixture
def fill(tmp_path):
    def fill(points, line="{} {}\n", header="", mark="."):
        text = "".join(line.format(x, y) for x, y in points).replace(".", mark)
        (tmp_path / "o.txt").write_text(header + text, encoding="utf-8", newline="")
        return mask_from_points(tmp_path / "o.txt", (50, 120))

    return fill


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"line": "{:.18e} {:.18e}\n", "header": "# disc, expert 1\n"},
        {"line": "{},{}\r\n", "header": "\ufeffX,Y\r\n"},
        {"line": "{} , {}\n\n"},
        {"line": "{}, {}\n"},
        {"line": '"{}"\t"{}"\n'},
        {"line": "{};{}\n", "header": "x;y\n", "mark": ","},
    ],
)
def test_the_mask_is_the_inside_of_the_outline(fill, form):
    y, x = np.mgrid[:50, :120]
    radius = np.hypot((x - 70) / 30, (y - 25) / 15)
    mask = fill(POINTS, **form)
    assert mask[radius < 0.995].all() and not mask[radius > 1.005].any()


@pytest.mark.parametrize(
    ("points", "form", "cause"),
    [
        (POINTS[:, ::-1], {}, "do not lie on the photograph of 120 by 50"),
        (POINTS / [120, 50], {}, "in pixels"),
        (np.random.default_rng(0).permutation(POINTS), {}, "in order"),
        (POINTS[:2], {}, "three or more"),
        (POINTS, {"line": "1 {} {}\n"}, "line 1 of o.txt is not a point"),
        (POINTS, {"header": "y,x\n"}, "y before x"),
        (POINTS.repeat(400, axis=0), {}, "past the limit"),
    ],
)
def test_what_is_no_outline_names_the_cause(fill, points, form, cause):
    with pytest.raises(ValueError, match=cause):
        fill(points, **form)
