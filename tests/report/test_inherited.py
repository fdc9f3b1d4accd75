"""How every form of the report tells new failures from inherited ones, and quotes the main branch's history."""

import json
import re

import pytest

from ci_lib.report.summary import description, first_line
from ci_lib.results.failures import FailureHistory
from tests.report import runs
from tests.report.reading import read, written
from tests.report.runs import BASE, past_build, result, run_of, stage_with_tests
from tests.report.test_tests import FORMS, run_with_tests, text_of
from tests.support import blame
from tests.support.suites import verdicts

FROM_MAIN = f"inherited from main ({BASE[:10]})"


def inherited(test_id, **fields):
    return result(test_id, "inherited", base=BASE, **fields)


@pytest.mark.parametrize(
    ("new_count", "status", "expected"),
    [
        (2, "failed", f"Failed: 2 new test failures, 5 {FROM_MAIN}"),
        (0, "failed", f"Failed: no new test failures, 5 {FROM_MAIN}"),
        (0, "passed", f"Passed: no new test failures, 5 {FROM_MAIN}"),
    ],
)
def test_the_first_line_tells_new_failures_from_inherited_ones(tmp_path, new_count, status, expected):
    results = [inherited(f"old{number}") for number in range(5)]
    results += [result(f"new{number}") for number in range(new_count)]
    run = run_of({"test": stage_with_tests(tmp_path, "test", results, status=status)})
    phrase = expected.partition(": ")[2]

    page = written(tmp_path, run)

    assert first_line(run) == expected
    assert description(run) == expected + ("; test" if status == "failed" else "; 1 passed")
    assert read(tmp_path, "summary.md").source.splitlines()[0].endswith(f"{phrase}</h2>")
    assert phrase in page.text.lower().partition("took")[0]
    assert f"kernels: {status} in 41m ({phrase})" in text_of("terminal", run, tmp_path)


def test_a_long_description_keeps_the_blame(tmp_path):
    results = [result("new"), inherited("old"), result("shaky", "flaky"), result("known", "quarantined")]
    run = run_with_tests(tmp_path, {f"test.{letter * 60}": results for letter in "abcd"}, selected=["test"])

    assert description(run).startswith(f"Failed (partial run): 4 new test failures, 4 {FROM_MAIN}; ")


@pytest.mark.parametrize("form", FORMS)
def test_new_failures_are_shown_apart_however_many_are_inherited(tmp_path, form):
    results = [inherited(f"old{number}", message="known") for number in range(300)]
    results.append(result("fresh", message="wrong", on_base="it passed on the base"))

    text = text_of(form, run_with_tests(tmp_path, {"test": results}), tmp_path)

    assert re.search("fresh.*wrong.*Not inherited: it passed on the base", text)
    assert re.search(f"[Ii]nherited.*{BASE[:10]}.*old0.*known", text)
    assert re.search(r"and 29\d more", text)
    if form != "terminal":
        assert text.index("fresh") < text.index("old0")


@pytest.mark.parametrize("form", ["terminal", "index.html"])
def test_an_inherited_failure_is_no_pass_and_is_offered_for_running_again(tmp_path, form):
    results = [result("good", "passed"), inherited("a"), inherited("b")]
    run = run_of({"test": stage_with_tests(tmp_path, "test", results, status="passed")})

    text = text_of(form, run, tmp_path)

    assert "1 test passed, 2 inherited" in text
    assert f"ci-lib replay {runs.URL} test --failed" in text


@pytest.mark.parametrize("form", FORMS)
def test_inherited_failures_are_named_although_their_file_is_gone(tmp_path, form):
    run = run_with_tests(tmp_path, {"test": [inherited("old_gemm")]})
    (tmp_path / "tests/test.jsonl").unlink()

    assert "old_gemm" in text_of(form, run, tmp_path)


def test_shards_add_up_their_new_and_inherited_failures(tmp_path):
    shards = {"test.1of2": [inherited("a"), result("b")], "test.2of2": [inherited("c")]}
    stages = {name: stage_with_tests(tmp_path, name, tests, is_shard=True) for name, tests in shards.items()}

    assert f"2 shards: 1 new test failure, 2 {FROM_MAIN}" in text_of("terminal", run_of(stages), tmp_path)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("last_passed", "first_failed", "expected"),
    [
        ("a", "b", "failing on main since bbbbbbbbbb (3 builds), last passed at aaaaaaaaaa"),
        (
            "a",
            "a",
            "failing on main since aaaaaaaaaa (3 builds), but it passed in an earlier build of that same commit",
        ),
        (None, "b", "failing on main since bbbbbbbbbb (3 builds), with no pass on record"),
        ("a", None, "passes on main, last at aaaaaaaaaa"),
        (None, None, "no result on main"),
    ],
)
def test_the_history_is_quoted_and_excuses_nothing(tmp_path, form, last_passed, first_failed, expected):
    history = FailureHistory(
        stage="test",
        suite="all",
        id="gemm",
        last_passed=last_passed and past_build(last_passed * 40),
        first_failed=first_failed and past_build(first_failed * 40),
        failed_builds=3 if first_failed else 0,
    )
    shard = stage_with_tests(tmp_path, "test.1of2", [result("gemm"), result("conv")], is_shard=True)
    run = run_of({"test.1of2": shard}, failure_histories=[history])

    text = text_of(form, run, tmp_path)

    assert re.search(f"gemm.*History: {re.escape(expected)}.*conv", text)
    assert text.count("History:") == 1
    assert description(run) == "Failed: test.1of2; 2 failed tests"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("is_main", "last_passed", "is_offered"),
    [(True, "a", True), (True, "b", False), (True, None, False), (False, "a", False)],
    ids=["main", "passed at that commit", "never passed", "a change's own failure"],
)
def test_a_bisect_is_offered_for_a_test_that_a_commit_of_main_broke(tmp_path, form, is_main, last_passed, is_offered):
    builds = {"last_passed": last_passed and past_build(last_passed * 40), "first_failed": past_build("b" * 40)}
    history = FailureHistory(stage="test", suite="all", id="odd k", failed_builds=1, **builds)
    run = run_with_tests(tmp_path, {"test": [result("odd k")]}, failure_histories=[history], sets_baseline=is_main)

    assert (f"ci-lib bisect {runs.URL} --test 'odd k'" in text_of(form, run, tmp_path)) == is_offered


@pytest.mark.parametrize("form", ["terminal", "index.html"])
def test_a_bisect_is_offered_for_an_inherited_failure(tmp_path, form):
    builds = {"last_passed": past_build("a" * 40), "first_failed": past_build("b" * 40)}
    history = FailureHistory(stage="test", suite="all", id="conv", failed_builds=1, **builds)
    run = run_with_tests(tmp_path, {"test": [inherited("conv")]}, failure_histories=[history])

    assert f"ci-lib bisect {runs.URL} --test conv" in text_of(form, run, tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_a_bisect_is_offered_for_the_worst_regression_unless_edits_may_have_caused_it(tmp_path, form):
    run, _ = runs.regressing()
    local_run = run.model_copy(update={"url": None})
    flags = "--benchmark gemm --case 'K=4096 M=768'"

    assert f"ci-lib bisect {runs.URL} {flags}" in text_of(form, run, tmp_path)
    assert f"ci-lib bisect {tmp_path} {flags}" in text_of(form, local_run, tmp_path)
    assert "bisect " not in text_of(form, run.model_copy(update={"edited": True}), tmp_path)


def test_a_local_run_starts_its_summary_with_the_blame_and_runs_both_kinds_again(project):
    blame.configure(project, suite={"inherited": "warn"})
    blame.write_checks(project, "conv", "gemm", "norm")
    blame.write_library(project, conv="exit 1", gemm="true", norm="true")
    base = blame.record_main(project)
    blame.write_library(project, gemm="exit 1")

    output = project.cli("run").stdout

    assert f"\nFailed: 1 new test failure, 1 inherited from main ({base[:10]})\n\nSTAGE " in output
    assert f"Not inherited: it passes on the base, {base[:10]}" in output
    project.cli("run", "--failed")
    assert verdicts(project) == {"conv": "inherited: failure", "gemm": "failed: failure", "norm": "not-run: not-chosen"}
    assert "inherited" in project.cli("tests", "history", "conv").stdout
    assert json.loads(project.cli("tests", "flaky", "--json").stdout) == []
