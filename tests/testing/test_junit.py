import random
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest

from ci_lib.errors import StageFailed
from ci_lib.logs.secrets import Secrets
from ci_lib.results.run import TestCounts
from ci_lib.testing import junit
from ci_lib.testing.reports import Reports
from ci_lib.testing.result_log import ResultLog, describe_failures
from tests.support.parts import require_program
from tests.support.project import statuses

GOOD = '<testcase classname="Gemm" name="good"/>'
BAD = '<testcase classname="Gemm" name="bäd"><failure message="no"/><failure/></testcase>'
SKIPPED = '<testcase name="later"><skipped/></testcase>'
MAY_FAIL = '<testcase name="rounds"><skipped message="TEST_CASE tagged with !mayfail"/><failure/></testcase>'


def suite(*cases, header=""):
    return f'<testsuite name="Suite" {header}>{"".join(cases)}</testsuite>'


def read(path):
    with closing(ResultLog("stage", path.parent, Secrets())) as results:
        reports = Reports({path.name: path}, results.add)
    return reports, results.counts or TestCounts()


def verdict_on(path):
    """Return why the report is no pass, or None if it is one."""
    try:
        reports, counts = read(path)
    except StageFailed as error:
        return str(error)
    if counts.failed:
        return describe_failures(counts)
    return reports.why_nothing_ran([path.name])


@pytest.fixture
def report(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "r.xml").write_text(text, encoding=encoding)
        return tmp_path / "r.xml"

    return write


@pytest.fixture
def count(report):
    return lambda text, encoding="utf-8": read(report(text, encoding))[1]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (suite(GOOD, SKIPPED), None),
        (suite(GOOD, BAD, header='tests="99" failures="0"'), "1 of 2 tests failed: Gemm.bäd"),
        (suite('<testcase name="crash"><error/></testcase>'), "1 of 1 tests failed: crash"),
        (f"<testsuites>{suite(GOOD, suite(suite(BAD)))}</testsuites>", "1 of 2 tests failed: Gemm.bäd"),
        (suite(GOOD, '<error message="set-up failed"/>'), "1 of 2 tests failed: Suite"),
        (f'<testsuites>{suite(GOOD)}<error message="no database"/></testsuites>', "1 of 2 tests failed: a suite"),
        (suite(), "the JUnit reports hold no test"),
        (suite(SKIPPED, '<testcase name="off" status="notrun"/>'), "all 2 tests were skipped"),
        (suite('<testcase name="no_gpu" status="run" result="skipped"/>'), "all 1 tests were skipped"),
        (suite(GOOD, '<testcase name="both"><failure/><skipped/></testcase>'), "1 of 2 tests failed: both"),
        (suite(GOOD, '<testcase name="n"><j:Failure xmlns:j="urn:j"/></testcase>'), "1 of 2 tests failed: n"),
        (suite(GOOD, MAY_FAIL), None),
        (suite('<testcase name="again"><flakyFailure message="once"/></testcase>'), None),
    ],
)
def test_the_cases_decide(report, text, verdict):
    assert verdict_on(report(text)) == verdict


@pytest.mark.parametrize("attribute", ["status", "result"])
@pytest.mark.parametrize("word", ["fail", "FAILED", "error", "timedout", "panicked", "no-such-word"])
def test_a_status_that_is_not_known_to_be_good_is_a_failure(report, attribute, word):
    text = suite(GOOD, f'<testcase name="odd" {attribute}="{word}"/>')
    assert verdict_on(report(text)) == "1 of 2 tests failed: odd"


@pytest.mark.parametrize(
    ("text", "contradiction"),
    [
        (suite(GOOD, header='errors="1"'), "Suite counts 1 failed, but lists no test that failed"),
        (
            f'<testsuites failures="2">{suite(GOOD)}</testsuites>',
            "a suite counts 2 failed, but lists no test that failed",
        ),
        (suite(GOOD, header='tests="3"'), "Suite counts 3 tests, but lists 1"),
        (f'<testsuites tests="2">{suite(GOOD)}</testsuites>', "a suite counts 2 tests, but lists 1"),
        (suite(GOOD, header='tests="1" skipped="1"'), "Suite counts all its tests as skipped, but lists 1 that ran"),
    ],
)
def test_a_header_that_is_worse_than_its_cases_is_no_pass(report, text, contradiction):
    assert verdict_on(report(text)) == f"the JUnit report r.xml contradicts its own header: {contradiction}"


@pytest.mark.parametrize(
    "header", ['tests="40" hostname="tbd"', 'tests="40" doctest_version="2"', 'tests="3" skipped="2"', 'tests="many"']
)
def test_a_header_may_count_assertions_or_skips_that_are_not_listed(report, header):
    assert verdict_on(report(f"<testsuites>{suite(GOOD, header=header)}</testsuites>")) is None


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("with subtests.test(): pass", None),
        ("pytest.xfail()", None),
        ("pytest.exit('no GPU', returncode=0)", "1 of 2 tests failed: (a test without a name)"),
    ],
)
def test_the_reports_of_real_pytest(tmp_path, body, verdict):
    (tmp_path / "test_it.py").write_text(f"import pytest\ndef test_a(): pass\ndef test_b(subtests):\n    {body}\n")
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=r.xml"], cwd=tmp_path, check=True)
    assert verdict_on(tmp_path / "r.xml") == verdict


def test_what_real_ctest_could_not_start_has_failed_and_what_it_skipped_has_not(tmp_path):
    require_program("ctest")
    (tmp_path / "CTestTestfile.cmake").write_text("""
        add_test(unbuilt ./nothing)
        add_test(lacks_data true)
        set_tests_properties(lacks_data PROPERTIES REQUIRED_FILES nothing)
        add_test(lacks_folder true)
        set_tests_properties(lacks_folder PROPERTIES WORKING_DIRECTORY /nothing/here)
        add_test(off true)
        set_tests_properties(off PROPERTIES DISABLED ON)
        add_test(skips echo "no card")
        set_tests_properties(skips PROPERTIES SKIP_REGULAR_EXPRESSION card)
    """)
    subprocess.run(["ctest", "--output-junit", "r.xml"], cwd=tmp_path)
    counts = read(tmp_path / "r.xml")[1]
    assert (sorted(counts.failures), counts.skipped) == (["lacks_data", "lacks_folder", "unbuilt"], 2)


@pytest.mark.parametrize(("run_started", "verdict"), [("2026-03-01", "all 1 tests were skipped"), ("1970-01-01", None)])
def test_a_googletest_case_that_has_no_time_of_start_did_not_run(report, run_started, verdict):
    case = '<testcase name="a" status="run" result="completed" time="0" timestamp="1970-01-01T01:00:00.000"/>'
    assert verdict_on(report(f'<testsuites timestamp="{run_started}T10:00:00">{suite(case)}</testsuites>')) == verdict


@pytest.mark.parametrize("escape", ["\x1b", "&#27;", "&#x1B;"])
def test_colours_and_control_characters_are_dropped_wherever_a_chunk_ends(report, monkeypatch, escape):
    failure = f'<testcase name="red"><failure>{escape}[31mwrong{escape}[0m\x07&#8;&#10;sum</failure></testcase>'
    path = report("\n " + suite(failure))
    for chunk_size in range(70, 140):
        monkeypatch.setattr("ci_lib.system.files.CHUNK", chunk_size)
        assert [case.output for case in junit.read_cases(path, "r.xml")] == ["wrong\nsum"]


def test_a_report_that_is_cut_short_or_has_lost_a_line_is_never_a_pass_with_other_tests(report):
    generator = random.Random(12)
    for _ in range(300):
        verdicts = generator.choices(["", "", "", "<failure/>", "<skipped/>"], k=generator.randint(1, 6))
        header = f'tests="{len(verdicts)}" failures="{verdicts.count("<failure/>")}"'
        lines = [f'<testsuite name="Suite" {header}>']
        for number, verdict in enumerate(verdicts):
            lines += (
                [f'<testcase name="t{number}">', verdict, "</testcase>"]
                if verdict
                else [f'<testcase name="t{number}"/>']
            )
        text = "\n".join([*lines, "</testsuite>"])
        lost_line = generator.choice([line for line in lines if line != "<skipped/>"])
        cut = generator.randrange(len(text))

        assert verdict_on(report(text[:cut])) is not None
        assert verdict_on(report(text.replace(lost_line, "", 1))) is not None
        assert verdict_on(report(text.replace(lost_line, "\0" * len(lost_line), 1))) is not None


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


@pytest.mark.parametrize(
    "cases",
    [f'<testcase name="loud"><system-out>{"x " * 10**6}</system-out></testcase>', GOOD * 30_000],
    ids=["output", "cases"],
)
def test_a_report_is_not_held_in_memory(report, monkeypatch, cases):
    monkeypatch.setattr("ci_lib.system.files.CHUNK", 1 << 14)
    path = report(suite(cases))
    tracemalloc.start()
    try:
        assert read(path)[1].total == cases.count("<testcase")
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_each_glob_needs_a_report_in_which_a_test_ran(project):
    for name, text in {"good": suite(GOOD), "skips": suite(SKIPPED), "empty": suite()}.items():
        project.write(name, text)
    stages = {
        name: {"run": f"cp good unit.xml; cp {name} gpu.xml || true", "junit": ["unit*.xml", "gpu*.xml", "!old.xml"]}
        for name in ("good", "skips", "empty", "absent")
    }
    reasons = {name: stage.reason for name, stage in project.configure(stages).run().stages.items()}
    assert reasons == {
        "good": "",
        "skips": "gpu*.xml: all 1 tests were skipped",
        "empty": "gpu*.xml: the JUnit reports hold no test",
        "absent": "no JUnit report: nothing matches gpu*.xml",
    }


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


@pytest.mark.parametrize(
    ("header", "child"),
    [
        ('tests="2" failures="1" doctest_version="2"', '<failure type="WARN_EQ"/>'),
        ('tests="2" failures="1"', '<skipped type="todo"/><failure/>'),
        ('tests="3" failures="1"', "<flakyFailure/>"),
    ],
    ids=["doctest", "node", "maven"],
)
def test_a_header_may_count_the_failures_that_fail_no_test_and_no_others(report, header, child):
    case = f'<testcase name="b">{child}</testcase>'
    text = f"<testsuites>{suite(GOOD, case, header=header)}</testsuites>"
    assert verdict_on(report(text)) is None
    assert "counts 2 failed" in verdict_on(report(text.replace('failures="1"', 'failures="2"')))


@pytest.mark.parametrize(("status", "passes"), [('status="run"', True), ("", False)])
def test_a_disabled_test_counts_if_it_is_marked_as_run(report, status, passes):
    text = suite(f'<testcase name="DISABLED_slow" {status}/>', header='tests="1" disabled="1"')
    assert (verdict_on(report(text)) is None) is passes


def test_mocha_counts_the_tests_that_a_filter_left_out(report):
    inner = suite(GOOD, header='tests="4"')
    assert verdict_on(report(f'<testsuites name="Mocha Tests" tests="4">{inner}</testsuites>')) is None


@pytest.mark.parametrize(
    "text",
    [
        suite(GOOD, header='failures="1.0"'),
        suite('<testcase name="a"><rerunFailure/></testcase>'),
        suite('<testcase name="a"><testcase name="inner" status="failed"/></testcase>'),
    ],
)
def test_a_failure_counts_however_it_is_spelt(report, text):
    assert "failed" in verdict_on(report(text))


@pytest.mark.parametrize("start", ['<?xml version="1.0" encoding="utf8"?>', "<!DOCTYPE testsuite>", "<!-- \uffff -->"])
def test_a_harmless_flaw_does_not_spoil_a_report(count, start):
    assert count(start + suite(BAD)).failures == ("Gemm.bäd",)


def test_pytest_that_only_set_its_tests_up_shows_no_pass(report):
    assert "counts no test as run" in verdict_on(report(f'<testsuite name="pytest" tests="0">{GOOD}</testsuite>'))


def test_bytes_that_are_no_utf8_do_not_hide_which_test_failed(count):
    text = suite('<testcase name="sum"><failure message="got \xff\xfe"/></testcase>')
    assert count(f'<?xml version="1.0" encoding="UTF-8"?>{text}', "latin-1").failures == ("sum",)
