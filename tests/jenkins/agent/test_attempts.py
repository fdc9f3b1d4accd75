"""The result of a build, as the report makes it from the Jenkinsfile's records."""

import pytest

from ci_lib.config.model import Stage
from ci_lib.jenkins.agent.attempts import merge
from ci_lib.jenkins.protocol import ReportRequest
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.results.run import StageResult, TestCounts, now

TESTS = TestCounts(total=1, results="tests/other.jsonl")


def attempt(outcome, **result):
    answer = StageResult(**result).model_dump_json() if result else None
    return {"outcome": outcome, "node": "one", "result": answer}


def merge_after_failure(attempts, ended=None):
    """Return a build in which `broken` has failed under `fail_fast`, and `other` has made these attempts."""
    jobs = {name: Job(id=name, action="run", stage=Stage.model_construct()) for name in ["broken", "other"]}
    plan = Plan(pipeline="p", id="1", started=now(), facts=BuildContext(), parameters={}, jobs=jobs)
    request = ReportRequest(
        attempts={
            "plan": [attempt("passed", status="passed")],
            "broken": [attempt("failed", status="failed")],
            "other": attempts,
        },
        ended={"plan": "passed", "broken": "failed", **(ended or {})},
        stopped_by="broken",
    )
    return merge(plan, request)


@pytest.mark.parametrize(
    "attempts",
    [[], [attempt("aborted")], [attempt("service-fault", status="fault", blame="service")]],
    ids=["before it started", "on an agent", "between two attempts"],
)
def test_a_stage_that_fail_fast_stops_is_aborted_and_the_build_has_failed(attempts):
    run = merge_after_failure(attempts)

    other = run.stages["other"]
    assert (other.status, other.stopped_by, other.blame) == ("aborted", "broken", None)
    assert (run.status, run.sick_nodes) == ("failed", ())


def test_a_stage_that_ended_before_it_was_stopped_keeps_its_verdict():
    other = merge_after_failure([attempt("passed", status="passed")]).stages["other"]

    assert (other.status, other.stopped_by) == ("passed", None)


def test_the_archived_results_of_an_earlier_attempt_do_not_pass_for_those_of_the_last():
    first = {**attempt("lost", status="aborted", tests=TESTS), "archived_test_results": True}
    unarchived = attempt("failed", status="failed", tests=TESTS)

    tests = merge_after_failure([first, unarchived], ended={"other": "failed"}).stages["other"].tests

    assert (tests.total, tests.results) == (1, None)
