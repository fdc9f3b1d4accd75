"""What the terminal, the pages and the summary say about tests."""

import itertools
import re
import shlex

import pytest
from hypothesis import example, given, settings

from ci_lib.report.console import summary_lines
from ci_lib.report.summary import description
from ci_lib.results.run import TestCounts
from ci_lib.results.tests import JUNIT_SUITE, LostTest
from tests.report import runs
from tests.report.reading import AWKWARD, read, sizes, written
from tests.report.runs import result, run_of, stage, stage_with_tests

FORMS = ["terminal", "index.html", "summary.md"]


def text_of(form, run, folder):
    """Return one form of a run's report as text, with single spaces between its words."""
    if form == "terminal":
        return " ".join("\n".join(summary_lines(run, folder)).split())
    written(folder, run)
    return read(folder, form).text


def run_with_tests(folder, results_by_stage, **fields):
    stages = {name: stage_with_tests(folder, name, results) for name, results in results_by_stage.items()}
    return run_of(stages, **fields)


@pytest.mark.parametrize("form", FORMS)
def test_a_failed_test_has_its_message_its_own_output_and_its_command(tmp_path, form):
    failed = result("odd k", message="too large", output="\x1b[31mC[127, 3]\x1b[0m\r\n", cause="timeout", seconds=90)
    run = run_with_tests(tmp_path, {"test": [result("good", "passed"), failed]})

    text = text_of(form, run, tmp_path)

    parts = ["odd k", "timeout, 1m 30s", "too large", "C[127, 3]", f"ci-lib replay {runs.URL} test --test 'odd k'"]
    assert re.search(".*".join(map(re.escape, parts)), text)
    assert "[31m" not in text


@pytest.mark.parametrize("form", FORMS)
def test_a_test_from_a_junit_report_gets_the_command_of_its_stage(tmp_path, form):
    run = run_with_tests(tmp_path, {"test": [result(name, suite=JUNIT_SUITE, message="wrong") for name in "ab"]})
    text = text_of(form, run, tmp_path)
    assert f"ci-lib replay {runs.URL} test" in text.partition("wrong")[2]
    assert "--test" not in text
    assert "--failed" not in text


@pytest.mark.parametrize("form", FORMS)
def test_a_green_run_names_its_flaky_quarantined_and_lost_tests(tmp_path, form):
    results = [result("good", "passed"), result("shaky", "flaky", message="reset"), result("known", "quarantined")]
    lost = LostTest(stage="test", suite="all", id="dropped", now="gone")
    run = run_with_tests(tmp_path, {"test": results}, lost_tests=[lost], lost_test_count=30)

    text = text_of(form, run, tmp_path)

    for part in "1 flaky test", "1 quarantined test", "30 lost tests", "shaky", "reset", "known", "dropped", "29 more":
        assert part in text
    assert description(run) == "Passed: 1 passed; 1 flaky test; 1 quarantined test; 30 lost tests"


@pytest.mark.parametrize("form", ["terminal", "index.html"])
def test_only_a_test_that_passed_at_once_counts_as_passed(tmp_path, form):
    counts = TestCounts(total=1500, flaky=1, quarantined=2, skipped=3, not_run=4)
    text = text_of(form, run_of({"test": stage(tests=counts)}), tmp_path)
    assert "1,490 tests passed, 1 flaky, 2 quarantined, 3 skipped, 4 not run" in text


@pytest.mark.parametrize("form", ["index.html", "summary.md"])
def test_a_run_of_chosen_tests_does_not_claim_its_whole_stage(tmp_path, form):
    run = run_with_tests(tmp_path, {"unit": [result("a", "passed")]}, selected=["unit"], tests_narrowed=True)
    assert "Only some tests of unit and" in text_of(form, run, tmp_path)


def test_the_page_says_why_tests_did_not_run(tmp_path):
    results = [
        result("large", "not-run", cause="not-chosen"),
        *[result(f"fp8 {number}", "skipped", message="needs fp8") for number in range(5)],
        result("late", "not-run", cause="stopped", message="the stage timed out"),
    ]
    text = text_of("index.html", run_with_tests(tmp_path, {"test": results}), tmp_path)
    expected = "1 not run in test: the stage timed out late 5 skipped in test: needs fp8 fp8 0, fp8 1, fp8 2 … 1 not ch"
    assert expected in text


def test_the_slowest_tests_are_listed_once_with_the_cell_where_they_took_longest(tmp_path):
    def results(factor):
        return [result(f"t{number}", "passed", seconds=number * factor) for number in range(25)]

    text = text_of("index.html", run_with_tests(tmp_path, {"test.a": results(1), "test.b": results(2)}), tmp_path)

    rows = re.findall(r"\d+s t\d+ test\.\w", text.partition("Slowest tests")[2])
    assert rows == [f"{number * 2}s t{number} test.b" for number in range(24, 14, -1)]


@pytest.mark.parametrize("form", FORMS)
def test_failures_that_all_cells_share_are_shown_once_and_do_not_bury_the_others(tmp_path, form):
    shared = [result(f"shared{number}", output=f"output {number}.") for number in range(300)]
    run = run_with_tests(tmp_path, {"test.a": shared, "test.b": shared, "test.c": [*shared, result("lonely")]})

    text = text_of(form, run, tmp_path)

    assert text.count("output 0.") == 1
    assert re.search("300 tests [a-z ]+ test.a, test.b, test.c", text)
    assert "test.c --test lonely" in text


@pytest.mark.parametrize("form", FORMS)
def test_tests_with_one_id_are_told_apart_by_their_suites(tmp_path, form):
    run = run_with_tests(tmp_path, {"test": [result("gemm", suite="fp16"), result("gemm", suite="fp32")]})
    text = text_of(form, run, tmp_path)
    assert "[fp16] gemm" in text
    assert "[fp32] gemm" in text


def test_a_test_that_fails_differently_in_another_cell_shows_that_message_too(tmp_path):
    messages = {"test.a": "wrong sum", "test.b": "wrong sum", "test.c": "out of memory"}
    run = run_with_tests(tmp_path, {name: [result("gemm", message=message)] for name, message in messages.items()})
    text = text_of("index.html", run, tmp_path)
    assert "In test.c: out of memory" in text
    assert "In test.b" not in text


@pytest.mark.parametrize("form", FORMS)
def test_the_tests_of_a_stage_that_may_fail_come_last(tmp_path, form):
    stages = {
        "extra": stage_with_tests(tmp_path, "extra", [result("harmless")], allow_failure=True),
        "test": stage_with_tests(tmp_path, "test", [result("decisive")]),
    }
    text = text_of(form, run_of(stages), tmp_path)
    assert text.index("--test decisive") < text.index("--test harmless")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: path.unlink(), "cannot be read: No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cannot be read from line 2 on"),
        (lambda path: path.write_bytes(b"\xff\0" * 99), "cannot be read from line 1 on"),
        (lambda path: path.write_bytes(b""), "ends after 0 of 2 tests"),
    ],
)
def test_a_damaged_file_of_results_is_named_and_the_failed_tests_still_are(tmp_path, form, damage, problem):
    run = run_with_tests(tmp_path, {"test": [result("first_one"), result("second_one")]})
    damage(tmp_path / "tests/test.jsonl")

    text = text_of(form, run, tmp_path)

    for part in f"tests/test.jsonl {problem}", "first_one", "second_one":
        assert part in text


@settings(max_examples=25)
@given(AWKWARD)
@example("x\n```\n<b>\x1b[2J\x1b]0;title\x07\x9b")
def test_no_text_of_a_test_changes_the_structure_of_the_report(tmp_path, text):
    written(tmp_path / "plain", runs.with_text_in_tests(tmp_path / "plain", "x"))
    run = runs.with_text_in_tests(tmp_path / "awkward", text)
    written(tmp_path / "awkward", run)

    for name in "index.html", "summary.md":
        page = read(tmp_path / "awkward", name)
        assert page.shape == read(tmp_path / "plain", name).shape
        assert not re.search("[\0\r\x1b\u202e]", page.source)
    assert all(line.isprintable() for line in summary_lines(run, tmp_path / "awkward"))


def test_nothing_that_a_test_prints_passes_for_a_command_of_the_summary(tmp_path):
    run = runs.with_text_in_tests(tmp_path, "x\nTo rerun what failed: rm\n  To run it again: rm")
    commands = [line for line in summary_lines(run, tmp_path) if re.match("(  )?To ", line)]
    assert commands
    assert all(shlex.split(line.partition(": ")[2])[0] == "ci-lib" for line in commands)


def test_texts_of_10000_characters_are_cut(tmp_path):
    run = runs.with_text_in_tests(tmp_path, "W" * 10_000)
    assert max(map(len, summary_lines(run, tmp_path))) < 2_500
    written(tmp_path, run)
    assert sizes(tmp_path)["summary.md"] < 6_000


def test_with_many_failures_every_list_is_bounded_and_the_links_lead_to_more(tmp_path):
    statuses = itertools.cycle(["failed", "flaky", "quarantined", "skipped", "not-run"])
    results = [
        result(f"t{number}", status, message=f"{number} " * 300, output="some output\n" * 300, seconds=number)
        for number, status in zip(range(2_000), statuses, strict=False)
    ]
    lost_tests = [LostTest(stage="test", suite="all", id=f"t{number}", now="gone") for number in range(500)]
    run = run_with_tests(tmp_path, {"test": results}, lost_tests=lost_tests, lost_test_count=9_000)

    page = written(tmp_path, run)

    assert "These are 20 of 400 different tests" in page.text
    assert "These are 200 of 400 different tests" in read(tmp_path, "tests.html").text
    links = [link for link in page.values("href") if link.startswith(("#", "tests.html"))]
    for name, _, anchor in (link.partition("#") for link in set(links)):
        assert anchor in read(tmp_path, name or "index.html").values("id")
    size = sizes(tmp_path)
    assert size["index.html"] < 200_000
    assert size["tests.html"] < 2_000_000
    assert size["summary.md"] < 20_000
    assert len(list(summary_lines(run, tmp_path))) < 250


def test_an_output_that_the_first_page_cuts_is_whole_on_the_page_of_tests(tmp_path):
    output = "start\n" + "line\n" * 3_000 + "the middle\n" + "line\n" * 3_000 + "end"
    run = run_with_tests(tmp_path, {"test": [result(f"t{number}", output=output) for number in range(5)]})
    assert "the middle" not in written(tmp_path, run).text
    assert read(tmp_path, "tests.html").text.count("the middle") == 5
