"""The manual against the code."""

import inspect
import re

import pytest

import ci_lib
import ci_lib.perf
from ci_lib.results.skips import SkipCause
from tests.docs import reference
from tests.docs.pages import PAGES
from tests.support.project import ROOT

SOURCE = "".join(path.read_text() for path in ROOT.glob("ci_lib/**/*.py"))


def test_the_reference_of_commands_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: make docs"


def test_every_name_and_argument_of_the_api_is_documented():
    names = [*ci_lib.__all__, *inspect.signature(ci_lib.run).parameters, *filter(str.isalpha, vars(ci_lib.Listener))]
    names += [*ci_lib.perf.__all__, *inspect.signature(ci_lib.perf.judge).parameters]
    assert [name for name in names if not re.search(rf"[`(]{name}\b", PAGES["docs/reference/python.md"])] == []


def test_every_key_of_a_run_is_documented():
    keys = []
    for record in ci_lib.RunResult, ci_lib.StageResult:
        keys += [name for name, field in record.model_fields.items() if not field.exclude]
    assert [key for key in keys if f"`{key}`" not in PAGES["docs/reference/run-folder.md"]] == []


def test_every_cause_of_a_skip_is_documented():
    assert [cause for cause in SkipCause if f"| `{cause.value}` |" not in PAGES["docs/reference/run-folder.md"]] == []


def test_the_architecture_lists_the_packages_in_the_order_of_their_imports():
    contract = re.search(r"(?ms)^layers = \[(.*?)\]", (ROOT / "pyproject.toml").read_text())[1]
    rows = re.findall(r"(?m)^\| `(\w+)(?:/|\.py)` \|", PAGES["docs/explanation/architecture.md"])
    assert rows == re.findall(r'"(\w+)"', contract)


def test_every_variable_that_ci_lib_reads_is_documented():
    internal = {
        "CI_LIB_END",
        "CI_LIB_GO",
        "CI_LIB_PYTEST_CHOICE",
        "CI_LIB_PYTEST_REPLIES",
        "CI_LIB_PYTEST_REPORT",
        "CI_LIB_GPU_CHECK_SCRIPT",
        "CI_LIB_GPU_IDENTIFY_SCRIPT",
        "CI_LIB_STAGE_ID",
        "CI_LIB_GITHUB_USER",
    }
    variables = set(re.findall(r"\bCI_LIB_[A-Z_]*[A-Z]\b", SOURCE)) - internal
    assert sorted(name for name in variables if name not in PAGES["docs/reference/environment.md"]) == []


def anchors(path):
    """Return the anchors that GitHub gives to the headings of a file. `make docs-site` checks those of the site."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_every_link_leads_somewhere(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text)
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / name).resolve() if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"({page})" not in PAGES["README.md"]] == []
