"""What runs put into the history of outcomes."""

import pytest

from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.lifecycle.finish import build_run_result
from ci_lib.lifecycle.outcomes import record_outcome
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.lifecycle.tests import Databases
from ci_lib.plan.model import BuildContext
from ci_lib.results.run import Attempt, StageResult
from tests.outcomes.records import outcomes_in
from tests.support.databases import free_port

TRENDS = {"url": "https://example.com/trends/"}
PASSED = StageResult(status="passed", node="well")


def plan_of(project, stages="a", **keys):
    project.configure({name: {"run": "true"} for name in stages}, **keys).commit()
    return plan_local_run(project.load(), {}, (), None, ())


def recorded(plan, run):
    record_outcome(run, plan, pytest.fail, Databases.of_build(plan))
    return outcomes_in(default_database())


def test_local_runs_of_any_branch_are_recorded(project):
    commit = project.configure({"a": {"run": "true"}, "b": {"run": "false"}}, trends=TRENDS).commit()
    whole = project.run()
    project.git("switch", "--create", "topic")
    project.run("a")

    first, second = outcomes_in(default_database())
    assert (first.run, first.status, first.seconds, first.commit) == (whole.id, "failed", whole.seconds, commit)
    assert (first.is_main, first.is_partial, first.attempts) == (True, False, {whole.stages["a"].node: 2})
    assert (second.status, second.branch, second.is_main, second.is_partial) == ("passed", "topic", False, True)


def test_each_attempt_and_each_fault_counts_once(project):
    plan = plan_of(project, "abcde")
    lost = Attempt(node="sick", blame="node", reason="lost")
    stages = {
        "a": PASSED.model_copy(update={"faults": (lost,)}),
        "b": StageResult(status="fault", node="sick", blame="node", reason="lost", faults=(lost,)),
        "c": StageResult(status="fault", node="well", blame="service", reason="x" * 5_000),
        "d": StageResult(status="cached", node="earlier"),
        "e": StageResult(status="blocked"),
    }
    planning = PASSED.model_copy(update={"faults": (lost,)})

    (outcome,) = recorded(plan, build_run_result(plan, stages, control={"plan": planning}))

    assert outcome.attempts == {"sick": 3, "well": 2}
    assert [(fault.stage, fault.node, fault.blame, len(fault.reason)) for fault in outcome.faults] == [
        ("a", "sick", "node", 4),
        ("b", "sick", "node", 4),
        ("c", "well", "service", 300),
        ("plan", "sick", "node", 4),
    ]


@pytest.mark.parametrize(("fork", "pull_requests"), [(False, [7]), (True, [])])
def test_a_pull_request_is_recorded_unless_it_comes_from_a_fork(project, fork, pull_requests):
    plan = plan_of(project, trends=TRENDS)
    plan = plan.model_copy(update={"facts": BuildContext(trigger="pull_request", pull_request=7, fork=fork)})

    outcomes = recorded(plan, build_run_result(plan, {"a": PASSED}))

    assert [outcome.pull_request for outcome in outcomes] == pull_requests


@pytest.mark.parametrize(("seconds", "count"), [(5, 0), (60, 1)])
def test_a_pipeline_with_no_other_use_for_a_history_records_only_longer_runs(project, seconds, count):
    plan = plan_of(project)
    run = build_run_result(plan, {"a": PASSED}).model_copy(update={"seconds": seconds})

    assert len(recorded(plan, run)) == count


def test_a_database_that_is_down_costs_one_warning(project):
    plan = plan_of(project, trends=TRENDS)
    down = Databases(read_from=(), write_to=lambda: Database(f"mysql://127.0.0.1:{free_port()}/history"))
    warnings = []

    for _ in range(2):
        record_outcome(build_run_result(plan, {"a": PASSED}), plan, warnings.append, down)

    (warning,) = warnings
    assert "were not recorded in the history" in warning
