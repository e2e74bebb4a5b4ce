"""Both reports, opened from disk in headless Chromium."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from chromium import launch_chromium
from report_cases import MARKUP, graded_disc, grades_of, many_rows

import srcl

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

N = 5000
# Rows whose cards are in the page itself, and in its folder; some fail, and some have a warning.
ODD = {start + i: name for start in (43, 4092) for i, name in enumerate(MARKUP)}
GRADES = np.where(np.arange(N) % 100 == 99, np.nan, grades_of(N))
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    yield from launch_chromium()


@contextmanager
def opened(browser, path):
    """Yield the page and the files that it has asked for. No script or policy error may occur."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda entry: errors.extend([entry.text] * ("Policy" in entry.text)))
    page.goto(path.as_uri())
    yield page, requests
    assert errors == [] and page.title() != "ran"
    assert all(url.startswith(("file:", "data:")) for url in requests)
    page.close()


def cards(page):
    page.wait_for_selector("main[aria-busy=false]", state="attached")
    return page.eval_on_selector_all("main .card", "all => all.map(each => +each.dataset.row)")


def names(page):
    return page.locator(".card h3").all_text_contents()


def count(page):
    return page.locator(".pager output").first.text_content()


def pictures_are_shown(page):
    script = "all => Promise.all(all.map(each => each.decode())).then(done => done.length)"
    return page.eval_on_selector_all("img", script)


def fits_a_phone(page):
    page.set_viewport_size(PHONE)
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def n_cut_tables(page):
    script = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    return page.eval_on_selector_all(".tables > div", script)


@pytest.fixture(scope="module")
def long_report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "50% #1 é&.html"
    model = srcl.io.StoredModel(graded_disc()[0], reference_names=MARKUP * 2, thumbnails=MARKUP * 2)
    options = {"threshold": 0.7, "sensitivity": 0.9, "warnings": MARKUP, "columns": ["patient"]}
    srcl.io.write_report(path, many_rows(N, ODD), model, **options)
    yield path
    shutil.rmtree(path.parent)


def test_five_thousand_photographs_open_by_pages_and_are_sorted_and_filtered(browser, long_report):
    assert long_report.stat().st_size < 7_000_000
    with opened(browser, long_report) as (page, requests):
        assert cards(page) == list(range(20)) and count(page) == "1 to 20 of 5,000"
        assert [url for url in requests if url.endswith(".js")] == []
        referred = np.flatnonzero(GRADES > 0.8)
        tiles = page.locator(".tile b").all_text_contents()
        assert tiles == ["4,950", str(len(referred)), "50", "50"]
        assert sum(map(int, page.locator(".histogram small").all_text_contents())) == 4950

        page.get_by_label("Page").last.fill("250")
        page.keyboard.press("Enter")
        assert cards(page) == list(range(4980, N)) and pictures_are_shown(page) == 2 * 19
        page.get_by_text("Previous").first.click()
        assert cards(page) == list(range(4960, 4980))

        page.select_option("[name=sort]", "lowest")
        assert cards(page) == np.argsort(GRADES)[:20].tolist()
        page.click(".tile[data-show=refer]")
        assert cards(page) == np.argsort(-GRADES)[:20].tolist()
        assert count(page).endswith(f"of {len(referred)}")
        page.click(".tile[data-show=failed]")
        assert cards(page) == list(range(99, 2000, 100))

        page.locator(".highest button").last.click()
        assert np.argsort(-GRADES)[5] in cards(page)
        page.fill("[name=from]", "0.3")
        page.fill("[name=to]", "0.31")
        assert count(page).endswith(f"of {np.isin(GRADES.round(2), [0.3, 0.31]).sum()}")
        page.click(".tile[data-show=graded]")
        page.fill("[name=search]", "p1234")
        assert sorted(cards(page)) == [2468, 2469]

        assert page.locator(".overlay").first.is_visible()
        page.uncheck("[name=outlines]")
        assert not page.locator(".overlay").first.is_visible()

        page.select_option("[name=show]", "all")
        for number, name in ODD.items():
            if number < 100:
                page.fill("[name=search]", name)
                twins = [row for row in cards(page) if ODD.get(row) == name]
                assert len(twins) == 2 and names(page).count(name) == 2
                assert page.locator("main script, main img:not([alt]), main [onload]").count() == 0
        assert page.locator(".notice").all_text_contents()[1:] == MARKUP  # After the cut's.
        assert fits_a_phone(page)


def test_a_page_without_its_folder_keeps_its_grades_and_says_what_is_missing(
    browser, long_report, tmp_path
):
    shutil.copy(long_report, tmp_path / "sent.html")
    with opened(browser, tmp_path / "sent.html") as (page, _):
        page.fill("[name=search]", "onerror")
        assert cards(page) == [44, 4093] and names(page) == [MARKUP[1]] * 2
        text = page.locator(".card").last.text_content()
        assert f"{GRADES[4093]:.2f}" in text and "50% #1 é&_files" in text
        assert page.locator(".card").last.locator("img").count() == 0


def test_a_study_of_five_thousand_rows_with_markup_in_every_text(browser, tmp_path):
    rng = np.random.default_rng(0)
    X, classes = rng.uniform(size=(N + 30, 2)), MARKUP[:3]
    y = np.digitize(X[:, 0] + rng.normal(0, 0.1, N + 30), [0.3, 0.7])
    model = srcl.SRCLRegressorCV(classes=classes).fit(X[N:], y[N:])
    texts = np.resize(MARKUP, N)
    evaluation = srcl.evaluation.evaluate(
        model,
        X[:N],
        graders={MARKUP[1]: y[:N], MARKUP[4]: np.roll(y[:N], 1)},
        names=texts,
        groups=texts,
        by={MARKUP[0]: texts},
        threshold=classes[2],
        sensitivity=0.9,
        diagnosis=y[:N] == 2,
        n_resamples=5,
    )
    srcl.io.write_evaluation_report(tmp_path / "study.html", evaluation)
    assert (tmp_path / "study.html").stat().st_size < 2_000_000
    with opened(browser, tmp_path / "study.html") as (page, _):
        assert page.locator("script, svg").count() == 0
        assert pictures_are_shown(page) == 6
        assert f"{evaluation['mae']:.4f}" in page.locator(".tile b").all_text_contents()
        assert set(page.locator(".by-section th[scope=row]").all_text_contents()) == set(MARKUP)
        counts = page.locator(".confusion td").all_text_contents()
        assert list(map(int, counts)) == np.ravel(evaluation["classes"]["confusion"]).tolist()
        assert names(page) == texts[list(evaluation.worst)].tolist()
        assert n_cut_tables(page) == 0
        assert fits_a_phone(page) and n_cut_tables(page) == 0
