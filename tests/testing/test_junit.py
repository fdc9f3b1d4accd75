import tracemalloc

import pytest

from ci_lib.errors import StageFailed
from ci_lib.testing import junit
from tests.support.project import statuses

GOOD = '<testcase classname="Gemm" name="good"/>'
BAD = '<testcase classname="Gemm" name="bäd"><failure message="no"/><failure/></testcase>'
SKIPPED = '<testcase name="later"><skipped/></testcase>'


def suite(*cases):
    return f'<testsuite name="Suite" tests="99" failures="0">{"".join(cases)}</testsuite>'


@pytest.fixture
def count(tmp_path):
    def count(text, encoding="utf-8"):
        (tmp_path / "r.xml").write_text(text, encoding=encoding)
        return junit.count_tests({"r.xml": tmp_path / "r.xml"})

    return count


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (suite(GOOD, SKIPPED), None),
        (suite(GOOD, BAD), "1 of 2 tests failed: Gemm.bäd"),
        (suite('<testcase name="crash"><error/></testcase>'), "1 of 1 tests failed: crash"),
        (f"<testsuites>{suite(GOOD, suite(suite(BAD)))}</testsuites>", "1 of 2 tests failed: Gemm.bäd"),
        (suite(GOOD, '<error message="set-up failed"/>'), "1 of 2 tests failed: Suite"),
        (suite(), "the JUnit reports hold no test"),
        (suite(SKIPPED, '<testcase name="off" status="notrun"/>'), "all 2 tests were skipped"),
        (suite('<testcase name="no_gpu" status="run" result="skipped"/>'), "all 1 tests were skipped"),
    ],
)
def test_the_cases_decide_and_not_the_totals_in_the_header(count, text, verdict):
    assert junit.failure_reason(count(text)) == verdict


@pytest.mark.parametrize(
    ("declared", "encoding"), [("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("ISO-8859-1", "latin-1")]
)
def test_a_report_is_read_in_its_own_encoding(count, declared, encoding):
    assert count(f'<?xml version="1.0" encoding="{declared}"?>\r\n{suite(BAD)}', encoding).failures == ("Gemm.bäd",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "r.xml is not well-formed"),
        (suite(GOOD)[:-5], "r.xml is not well-formed"),
        (f'<?xml version="1.0" encoding="nonsense"?>{suite(GOOD)}', "r.xml is not well-formed"),
        ("<Site/>", "not a JUnit report: it starts with <Site>"),
    ],
)
def test_a_report_that_cannot_be_read_is_named(count, text, message):
    with pytest.raises(StageFailed, match=message):
        count(text)


@pytest.mark.parametrize("depth", [1, 9])
def test_entities_are_refused(count, depth):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(depth))
    with pytest.raises(StageFailed, match="has a DOCTYPE"):
        count(f'<!DOCTYPE testsuite [<!ENTITY e0 "text">{entities}]>' + suite(GOOD, f"&e{depth};"))


def test_what_the_tests_printed_is_not_held_in_memory(tmp_path):
    path = tmp_path / "r.xml"
    path.write_text(suite(GOOD, "<system-out>", ("x" * 999 + "\n") * 10_000, "</system-out>"))
    tracemalloc.start()
    try:
        assert junit.count_tests({"r.xml": path}).total == 1
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_a_stage_passes_only_on_reports_that_it_wrote_and_that_show_a_pass(project):
    for name, text in {"good": suite(GOOD), "bad": suite(BAD), "skips": suite(SKIPPED), "cut": "<testsu"}.items():
        project.write(name, text)
    project.write("stale.xml", suite(GOOD))
    scripts = {
        "good": "cp good 1.xml; cp skips 2.xml",
        "bad": "cp good 1.xml; cp bad 2.xml",
        "exits": "cp bad 1.xml; exit 8",
        "skips": "cp skips 1.xml",
        "cut": "cp good 1.xml; cp cut 2.xml",
        "none": "true",
    }
    run = project.configure({name: {"run": script, "junit": "*.xml"} for name, script in scripts.items()}).run()
    assert statuses(run) == dict.fromkeys(scripts, "failed") | {"good": "passed"}
    assert run.stages["good"].tests.reports == ("artifacts/good/1.xml", "artifacts/good/2.xml")
    assert run.stages["exits"].reason == "step 1 exited with status 8; 1 of 1 tests failed: Gemm.bäd"
    assert "stale.xml came with the checkout" in run.stages["none"].reason
    assert (project.latest / "artifacts/cut/2.xml").read_text() == "<testsu"
