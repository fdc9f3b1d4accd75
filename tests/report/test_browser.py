import re
import shlex

import pytest
from selenium.webdriver.common.by import By

from ci_lib.report.pages import write_report
from ci_lib.results.benchmarks import Baseline
from tests.report import runs
from tests.report.browser import chromium, serving, visit

MARKUP = "<script>document.title='ran'</script>\"'></title></svg><img src=x><b id=made>&lt;"
OVERFLOW = "return document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def driver():
    with chromium() as driver:
        yield driver


@pytest.fixture
def show(driver, tmp_path):
    """A function that writes a run's report, and opens its first page in the browser."""

    def show(run, baseline, **window):
        write_report(run, baseline, tmp_path)
        # Reading the log empties it of what previous tests left.
        driver.get_log("browser")
        visit(driver, f"{url}/report/index.html", **window)

    with serving(tmp_path) as url:
        yield show


def texts(driver, selector):
    """Return the text of every element that the selector matches."""
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
    return driver.execute_script(script, selector)


def style(driver, selector, name):
    return driver.find_element(By.CSS_SELECTOR, selector).value_of_css_property(name)


def follow(driver, text):
    """Open the target of the first link that has this text."""
    link = driver.find_element(By.PARTIAL_LINK_TEXT, text)
    driver.get(link.get_property("href"))


def test_the_head_leads_to_the_inherited_failures_and_fits_a_phone(driver, show, tmp_path):
    show(*runs.inheriting(tmp_path), width=360)
    assert texts(driver, "h2")[:3] == ["Failures", "New failures", "Inherited failures"]
    assert style(driver, ".blame .failed", "color") != style(driver, ".blame .inherited", "color")

    follow(driver, "3 inherited from main")
    driver.find_element(By.CSS_SELECTOR, "li.inherited summary").click()

    assert texts(driver, ":target") == ["Inherited failures"]
    assert f"ci-lib bisect {runs.URL} --test Conv3d.Dilated" in texts(driver, "[open] .command")
    assert driver.find_element(By.LINK_TEXT, "last pass").get_property("href") == runs.URL
    assert driver.execute_script(OVERFLOW) == 0
    assert driver.get_log("browser") == []


def test_the_browser_enforces_the_policy_and_reports_a_violation(driver, tmp_path):
    (tmp_path / "inline.html").write_text('<p style="display: none">x')
    with serving(tmp_path) as url:
        visit(driver, f"{url}/inline.html")
    assert style(driver, "p", "display") == "block"
    assert any("Content Security Policy" in entry["message"] for entry in driver.get_log("browser"))


@pytest.mark.parametrize(
    ("example", "verdict"),
    [(runs.passing, "✓ Passed"), (runs.failing, "✕ Failed at test.gfx942"), (runs.regressing, "✕ Failed at perf")],
)
def test_the_page_is_styled_and_violates_no_policy(driver, show, example, verdict):
    show(*example())
    assert driver.find_element(By.TAG_NAME, "h1").text == verdict
    assert style(driver, "header", "border-left-width") == "5px"
    assert driver.get_log("browser") == []


def test_the_page_follows_a_dark_scheme(driver, show):
    def brightness(name):
        # The colours are all but grey, so the red in "rgba(16, 19, 24, 1)" stands for all three.
        colour = style(driver, "body", name)
        red = re.search(r"\d+", colour).group()
        return int(red)

    show(*runs.failing(), scheme="dark")
    assert brightness("background-color") < 50 < 200 < brightness("color")
    show(*runs.failing(), scheme="light")
    assert brightness("color") < 50 < 200 < brightness("background-color")


@pytest.mark.parametrize("width", [360, 900])
@pytest.mark.parametrize("example", [runs.regressing, lambda: runs.with_text_everywhere("W" * 300)])
def test_a_narrow_window_needs_no_scrolling_sideways(driver, show, example, width):
    show(*example(), width=width)
    assert driver.execute_script(OVERFLOW) == 0


@pytest.mark.parametrize("text", ["<script>", MARKUP])
def test_markup_in_a_run_stays_text(driver, show, text):
    show(*runs.with_text_everywhere(text))
    assert texts(driver, ".tests .test-id") == texts(driver, ".tail pre") == texts(driver, "svg title") == [text]
    assert texts(driver, "script, img, #made") == []
    assert driver.get_log("browser") == []


@pytest.mark.parametrize("text", [MARKUP, "a  b", "W" * 10_000], ids=["markup", "spaces", "long"])
def test_the_text_of_a_test_stays_text_and_fits_a_narrow_window(driver, show, tmp_path, text):
    show(runs.with_text_in_tests(tmp_path, text), Baseline(), width=360)
    assert texts(driver, ".tests .tail pre")[0] == text
    assert texts(driver, "script, img, #made") == []
    assert driver.execute_script(OVERFLOW) == 0
    assert driver.get_log("browser") == []


def test_sizes_come_by_their_change_and_slow_files_fit_a_narrow_window(driver, show):
    show(*runs.building(MARKUP + "W" * 200), width=360)
    driver.find_element(By.CSS_SELECTOR, "#builds ~ .card summary").click()

    rows = [" ".join(text.split()) for text in texts(driver, "table.card.costs tbody tr")]
    assert rows == [
        "profiler.gfx942 from build.gfx942 1.4 GB +8.5% (+114.4 MB) against main",
        "tests.gfx942 from build.gfx942 85.8 MB no change against main",
        "profiler.gfx950 from build.gfx950 1.5 GB not compared",
    ]
    assert texts(driver, "script, img, #made") == []
    assert driver.execute_script(OVERFLOW) == 0


def test_a_click_selects_the_command_of_a_test_exactly(driver, show, tmp_path):
    show(runs.with_text_in_tests(tmp_path, f"a  b{MARKUP}"), Baseline(), width=360)
    driver.find_element(By.CSS_SELECTOR, ".tests .command").click()
    command = driver.execute_script("return getSelection().toString()")
    assert shlex.split(command) == ["ci-lib", "replay", runs.URL, "test.a", "--test", f"a  b{MARKUP}"]


def test_a_link_reaches_a_file_with_an_awkward_name(driver, show, tmp_path):
    name = "logs/50% of #1?a=b&c\\é.log"
    (tmp_path / "logs").mkdir()
    (tmp_path / name).write_text("the whole of it")
    show(runs.run_of({"test": runs.stage("failed", log=name)}), Baseline())
    follow(driver, "Whole log")
    assert texts(driver, "body") == ["the whole of it"]


def test_a_long_tail_shows_its_last_line(driver, show):
    show(runs.run_of({"test": runs.stage("failed", tail="line\n" * 200 + "the error")}), Baseline())
    window, text = (driver.find_element(By.CSS_SELECTOR, selector).rect for selector in (".tail", ".tail pre"))
    assert text["y"] < window["y"] < text["y"] + text["height"] <= window["y"] + window["height"]


def test_of_1500_cases_the_changes_come_first_and_the_rest_are_a_link_away(driver, show):
    show(*runs.many_cases([*[0] * 1498, 0.2, 0.5]))
    assert texts(driver, ".regressed h3") == ["gemm [K=4096 M=384000] speed", "gemm [K=4096 M=383744] speed"]
    history, samples = (
        driver.find_element(By.CSS_SELECTOR, f".changes {part}").rect for part in ("polyline", "path.status")
    )
    assert samples["y"] > history["y"] + history["height"]
    assert len(texts(driver, "*")) < 500
    follow(driver, "Every result")
    assert len(texts(driver, ".changes li, .steady tbody tr")) == 1500
    assert driver.get_log("browser") == []


def test_of_1000_stages_the_failed_one_is_in_view_and_the_rest_are_a_link_away(driver, show):
    show(*runs.many_stages(failed=1))
    assert "1 of 999 failed" in texts(driver, ".graph text")
    assert texts(driver, "tbody th")[:1] == ["test.shard998"]
    driver.find_element(By.CSS_SELECTOR, ".graph .failed").click()
    assert texts(driver, ":target h3") == ["test.shard998"]
    follow(driver, "All 1,000 stages")
    assert len(texts(driver, "tbody tr")) == 1000
    assert driver.get_log("browser") == []
