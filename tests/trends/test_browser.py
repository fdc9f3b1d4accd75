"""The site in real Chromium, from a folder and under Jenkins' default policy."""

import pytest
from selenium.webdriver.common.by import By

from ci_lib.trends.benchmarks import CHARTS_IN_PAGE
from tests.report.browser import serving, visit
from tests.report.test_browser import MARKUP, OVERFLOW, driver, follow, style
from tests.trends.histories import History, write

__all__ = ["driver"]

# The labels of charts that stick out of their cards.
CUT_LABELS = """
return [...document.querySelectorAll(".chart text")].filter(label => {
    const box = label.getBoundingClientRect(), card = label.closest(".card").getBoundingClientRect();
    return box.left < card.left || box.right > card.right;
}).map(label => label.textContent)
"""


def test_every_page_fits_a_phone_and_violates_no_policy(driver, sqlite, out):
    pages = write(out, History(sqlite, MARKUP + "W" * 200).with_everything(steady_cases=CHARTS_IN_PAGE))
    driver.get_log("browser")

    with serving(out) as url:
        for name in pages:
            visit(driver, f"{url}/{name}", width=360)
            assert (name, driver.execute_script(OVERFLOW), driver.execute_script(CUT_LABELS)) == (name, 0, [])
            assert driver.find_elements(By.CSS_SELECTOR, "script, img, #made") == []
            assert style(driver, "header", "border-bottom-width") == "1px"

    assert driver.get_log("browser") == []


@pytest.mark.parametrize(("scheme", "line_colour"), [("light", "rgb(10, 92, 194)"), ("dark", "rgb(108, 178, 255)")])
def test_from_a_folder_a_regression_leads_to_its_chart(driver, sqlite, out, scheme, line_colour):
    History(sqlite).add_benchmarks()
    write(out, sqlite)

    visit(driver, (out / "index.html").as_uri(), scheme=scheme)
    follow(driver, "gemm [slowest]")

    assert driver.find_element(By.CSS_SELECTOR, ":target h3").text == "gemm [slowest] time"
    assert style(driver, ":target polyline", "stroke") == line_colour
    assert driver.find_element(By.CSS_SELECTOR, ":target polyline").size["width"] > 400
