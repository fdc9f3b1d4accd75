"""Records in the history how long a run took, and what went wrong with its nodes.

A history that is down costs a warning and the record. It fails no run.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from ci_lib.errors import Fault, Interrupted, UsageError
from ci_lib.lifecycle.tests import Databases
from ci_lib.outcomes.access import add_outcomes
from ci_lib.outcomes.model import Incident, Outcome
from ci_lib.plan.model import Plan
from ci_lib.report.escaping import shortened
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.cancellation import StopSignal

_MOST_INCIDENTS = 200
_LONGEST_REASON = 300
_SECONDS_OF_QUICK_RUN = 30


def record_outcome(
    run: RunResult, plan: Plan, warn: Callable[[str], None], databases: Databases, stop: StopSignal | None = None
) -> None:
    """Record a run of any branch, tag or pull request, if it is trusted to write to the history."""
    if databases.write_to is None or databases.write_to in databases.failed:
        return
    outcome = _outcome_of(run, plan)
    if not _is_worth_recording(outcome, run, plan):
        return
    try:
        add_outcomes(databases.write_to(), plan.pipeline, [outcome], stop)
    except (Fault, UsageError, Interrupted) as error:
        databases.failed.add(databases.write_to)
        warn(f"the run's time and its faults were not recorded in the history: {error}")


def _is_worth_recording(outcome: Outcome, run: RunResult, plan: Plan) -> bool:
    """Opening a database takes up to a second. Spare that to a quick run that has no other use for a history."""
    if plan.why_nothing_is_built:
        return False
    if plan.perf.database or plan.trends_url:
        return True
    if any(stage.tests or stage.benchmarks or stage.packages for stage in run.stages.values()):
        return True
    return bool(outcome.faults) or run.seconds >= _SECONDS_OF_QUICK_RUN


def _outcome_of(run: RunResult, plan: Plan) -> Outcome:
    return Outcome(
        run=plan.id,
        started=plan.started,
        status=run.status.value,
        seconds=run.seconds,
        url=run.url,
        commit=run.commit,
        branch=run.branch,
        tag=run.tag,
        pull_request=run.pull_request,
        trigger=run.trigger,
        split=run.split,
        is_main=run.sets_baseline,
        is_partial=bool(run.selected) or run.tests_narrowed,
        attempts=Counter(_nodes_of_attempts(run)),
        faults=tuple(islice(_faults(run), _MOST_INCIDENTS)),
        slow_nodes=tuple(islice(_slow_nodes(run), _MOST_INCIDENTS)),
    )


def _nodes_of_attempts(run: RunResult) -> Iterator[str]:
    for stage in run.stages.values():
        yield from (fault.node for fault in stage.faults if fault.node)
        if stage.node and _has_attempt_beyond_its_faults(stage):
            yield stage.node
    for incident in _faults_of_own_steps(run):
        if incident.node:
            yield incident.node


def _has_attempt_beyond_its_faults(stage: StageResult) -> bool:
    if stage.status is Status.FAULT:
        return not stage.faults
    # A cached stage may name the node of the run that it comes from.
    return stage.status in (Status.PASSED, Status.FAILED)


def _faults(run: RunResult) -> Iterator[Incident]:
    for stage_id, stage in run.stages.items():
        for fault in stage.faults:
            yield _incident(stage_id, fault.node, fault.blame, fault.reason)
        # A fault that was not retried, such as any of a local run, is only in the stage's own result.
        if stage.status is Status.FAULT and not stage.faults:
            yield _incident(stage_id, stage.node, stage.blame or "service", stage.reason)
    yield from _faults_of_own_steps(run)


def _faults_of_own_steps(run: RunResult) -> Iterator[Incident]:
    """Yield the nodes' faults in planning and in reporting, which are not among the run's stages."""
    for sick_node in run.sick_nodes:
        if sick_node.stage not in run.stages:
            yield _incident(sick_node.stage, sick_node.node, "node", sick_node.reason)


def _slow_nodes(run: RunResult) -> Iterator[Incident]:
    """Yield one incident for each stage whose node was slow, however many of its benchmarks showed that."""
    slow_nodes_by_stage = {node.stage: node for node in run.sick_nodes if node.slowdown is not None}
    for slow_node in slow_nodes_by_stage.values():
        yield _incident(slow_node.stage, slow_node.node, "", slow_node.reason)


def _incident(stage_id: str, node: str | None, blame: str, reason: str) -> Incident:
    return Incident(stage=stage_id, node=node, blame=blame, reason=shortened(reason, _LONGEST_REASON))
