"""Commit statuses under GitHub's limits and refusals."""

import pytest

from ci_lib.config.services import WEBHOOK
from ci_lib.lifecycle import notifications
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.results.failures import FailureHistory
from ci_lib.results.run import RunResult, StageResult, Status, TestCounts
from ci_lib.results.skips import SkipCause
from tests.report.runs import past_build
from tests.support.github import TOKEN

PASSED = StageResult(status=Status.PASSED, log="logs/a.log")


@pytest.fixture
def plan(project, github, monkeypatch):
    monkeypatch.setenv("CI_LIB_GITHUB_TOKEN", TOKEN)
    settings = {"repository": "owner/project", "credentials": "github", "api": github.url, "status": True}
    project.configure({"a": {"run": "true"}}, github=settings).commit()
    local_plan = plan_local_run(project.load(), {}, (), branch=None)
    return local_plan.model_copy(update={"url": "https://jenkins.test/job/p/1/"})


def end_run(plan, stage_ids, status=Status.PASSED):
    """Report a run whose stages have passed, and return the warnings."""
    warnings = []
    notifications.run_ended(plan, RunResult(status=status, stages=dict.fromkeys(stage_ids, PASSED)), warnings.append)
    return warnings


def states(github):
    return [state for _commit, _context, state in github.statuses]


def test_a_stage_does_not_wait_for_the_hourly_limit_but_the_report_does(plan, github, pauses):
    # The two clocks disagree, so only the server's own tells how long to wait.
    github.clock_offset = -7200
    warnings = []
    notifications.stage_started(plan, "a", warnings.append)
    github.limited_until = github.now() + 3000
    notifications.stage_ended(plan, "a", PASSED, warnings.append)
    assert (states(github), pauses) == (["pending"], [])
    assert "The report will tell it" in warnings[0]

    [warning] = end_run(plan, "a")

    assert states(github) == ["pending", "success"]
    assert pauses == [pytest.approx(3000, abs=60)] and "waiting for GitHub" in warning


def test_an_aborted_build_does_not_wait_for_the_hourly_limit(plan, github, pauses):
    github.limited_until = github.now() + 3000
    [warning] = end_run(plan, "ab", Status.ABORTED)
    assert pauses == [] and "a and the stages after it" in warning


def test_the_report_repeats_no_status_of_its_own_build(plan, github):
    notifications.stage_ended(plan, "a", PASSED, print)
    notifications.stage_ended(plan.model_copy(update={"url": "https://jenkins.test/job/p/0/"}), "b", PASSED, print)
    notifications.stage_started(plan, "c", print)
    end_run(plan, "abc")
    assert [context[-1] for _commit, context, _state in github.statuses] == list("abcbc")


def test_a_large_build_stays_below_the_limit_on_posts_and_is_read_back_whole(plan, github, pauses):
    stage_ids = [f"cell{number}" for number in range(130)]
    assert end_run(plan, stage_ids) == end_run(plan, stage_ids) == []
    assert (len(github.statuses), github.limited_requests) == (130, 0)


def test_a_status_that_is_rejected_keeps_no_other_from_being_set(plan, github):
    commit = plan.facts.revision.commit
    github.statuses += [(commit, "ci-lib/a", "pending")] * 1000
    [warning] = end_run(plan, "ab")
    assert github.latest(commit) == {"ci-lib/a": "pending", "ci-lib/b": "success"}
    assert "maximum number of statuses" in warning


@pytest.mark.parametrize(("outages", "expected"), [(3, 4), (100, 0)])
def test_the_report_goes_on_after_an_outage_unless_that_lasts(plan, github, pauses, outages, expected):
    github.outages = [502] * outages
    warnings = end_run(plan, "abcde")
    assert len(github.statuses) == expected and len(warnings) <= 3


def test_a_status_tells_new_failures_from_inherited_ones_however_long_its_reason(plan, github):
    plan = plan.model_copy(update={"github": plan.github.model_copy(update={"summary": "CI"})})
    tests = TestCounts(total=9, failed=2, inherited=5, base="ab" * 20)
    stage = StageResult(status=Status.FAILED, reason="long " * 100, tests=tests)

    notifications.run_ended(plan, RunResult(status=Status.FAILED, stages={"a": stage}), pytest.fail)

    commit = plan.facts.revision.commit
    expected = "failed: 2 new test failures, 5 inherited from main (ababababab); "
    assert github.description(commit, "CI") == expected + "a"
    assert github.description(commit, "ci-lib/a") == (expected + stage.reason)[:140]


def test_the_webhook_names_the_last_commit_at_which_a_failed_test_passed(github, monkeypatch):
    monkeypatch.setenv(WEBHOOK, f"{github.url}/hook/secret-part")
    builds = {"last_passed": past_build("a" * 40), "first_failed": past_build("b" * 40), "failed_builds": 2}
    history = FailureHistory(stage="test", suite="all", id="<!channel>\ngemm", **builds)

    notifications.notify_webhook(RunResult(status=Status.FAILED, failure_histories=[history]), pytest.fail)

    [message] = github.messages
    quote = "failing on main since bbbbbbbbbb (2 builds), last passed at aaaaaaaaaa"
    assert message.splitlines()[-1] == f"&lt;!channel&gt; gemm in test: {quote}"


def test_an_expired_token_is_explained(plan, monkeypatch):
    monkeypatch.setenv("CI_LIB_GITHUB_TOKEN", "expired")
    [warning] = end_run(plan, "ab")
    assert "Bad credentials" in warning and "GitHub App" in warning


@pytest.mark.parametrize(
    ("status", "other_stage", "selected", "expected"),
    [
        (Status.PASSED, PASSED, (), "success"),
        (Status.FAILED, StageResult(status=Status.FAILED), (), "failure"),
        (Status.FAILED, StageResult(status=Status.FAILED), ("b",), "failure"),
        (Status.ABORTED, StageResult(status=Status.ABORTED), (), "error"),
        (Status.PASSED, PASSED, ("a", "b"), None),
        (Status.PASSED, StageResult(status=Status.SKIPPED, skip_cause=SkipCause.FORK), (), None),
    ],
)
def test_the_summary_is_green_only_if_the_whole_build_passed(plan, github, status, other_stage, selected, expected):
    plan = plan.model_copy(update={"github": plan.github.model_copy(update={"summary": "Whole CI"})})
    run = RunResult(status=status, stages={"a": PASSED, "b": other_stage}, selected=selected)

    notifications.run_ended(plan, run, print)

    assert github.latest(plan.facts.revision.commit).get("Whole CI") == expected
