"""Combines the results of a run's stages into the result of the run, and writes its report."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ci_lib.plan.model import Job, Plan
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, SickNode, StageResult, Status, now, overall_status


def result_before_start(job: Job) -> StageResult:
    """Return the result of a job that had not started when the run was aborted."""
    if job.action == "skipped":
        return job.skipped_result
    if job.cached:
        return job.cached
    return StageResult(status=Status.ABORTED, reason="the run was aborted before it started")


def save_report(run: RunResult, baseline: Baseline, folder: Path, warn: Callable[[str], None]) -> None:
    """Write the run's report into `folder`, or warn that it cannot be written."""
    from ci_lib.report.pages import write_report

    try:
        write_report(run, baseline, folder)
    except OSError as error:
        # `run.json` is the record of the run, so a disk that is too full for the report changes no result.
        warn(f"the report was not written to {folder}: {error.strerror}")


def build_run_result(
    plan: Plan | None,
    stages: Mapping[str, StageResult],
    *,
    control: Mapping[str, StageResult] | None = None,
    aborted: bool = False,
) -> RunResult:
    """Return the result of a run. `plan` is None if the run got no further than planning.

    `control` holds the results of the run's own steps, such as planning. They count towards the run's status,
    but are not listed among its stages.
    """
    control_steps = control or {}
    steps_and_stages = {**control_steps, **stages}
    status = Status.ABORTED if aborted else overall_status(steps_and_stages)
    control_problems = [step.reason for step in control_steps.values() if step.status.is_bad]
    run = RunResult(
        status=status,
        reason="; ".join(control_problems),
        stages=dict(stages),
        sick_nodes=_sick_nodes(steps_and_stages),
    )
    if plan is None:
        return run
    return _with_details_of_plan(run, plan)


def _sick_nodes(stages: Mapping[str, StageResult]) -> tuple[SickNode, ...]:
    """Return an entry for each fault that the node on which it happened may have caused."""
    sick_nodes = []
    for stage_id, stage in stages.items():
        for fault in stage.faults:
            if fault.node and fault.blame in ("node", "node-or-change"):
                sick_nodes.append(SickNode(node=fault.node, stage=stage_id, reason=fault.reason))
    return tuple(sick_nodes)


def _with_details_of_plan(run: RunResult, plan: Plan) -> RunResult:
    """Add to a run's result what only its plan knows: what was built, why, and with which settings."""
    stages = {}
    for stage_id, stage in run.stages.items():
        stages[stage_id] = stage.model_copy(update={"needs": plan.jobs[stage_id].waits_for})

    # On Jenkins the plan was made on another machine, whose clock may be ahead of this one's.
    seconds = max(0, (now() - plan.started).total_seconds())
    details = {
        "stages": stages,
        "pipeline": plan.pipeline,
        "id": plan.id,
        "url": plan.url,
        "started": plan.started,
        "seconds": round(seconds, 3),
        "trigger": plan.facts.trigger,
        "branch": plan.facts.branch,
        "tag": plan.facts.tag,
        "pull_request": plan.facts.pull_request,
        "fork": plan.facts.fork,
        **dict(plan.facts.revision),
        "selected": plan.selected,
        "configuration": plan.configuration,
        "digest": plan.digest,
        "parameters": plan.parameters,
        "split": plan.split,
        "sets_baseline": plan.sets_baseline,
        "findings": plan.baseline.findings,
    }
    return run.model_copy(update=details)
