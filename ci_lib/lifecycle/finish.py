"""Combines the results of a run's stages into the result of the run, and writes its report."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ci_lib.errors import Cancelled
from ci_lib.perf.verdicts import describe_odd_node
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.shards import shard_problems
from ci_lib.report.rerun import Rerun
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, SickNode, StageResult, Status, now, overall_status


def result_before_start(job: Job) -> StageResult:
    """Return the result of a job that had not started when the run was aborted."""
    if job.action == "skipped":
        return job.skipped_result
    if job.cached:
        return job.cached
    return StageResult(status=Status.ABORTED, reason="the run was aborted before it started")


def result_when_cancelled(job: Job, failed_stage: str) -> StageResult:
    """Return the result of a job that had not started when `fail_fast` stopped the run."""
    result = result_before_start(job)
    if result.status is not Status.ABORTED:
        return result
    return result.model_copy(update={"reason": str(Cancelled(failed_stage)), "stopped_by": failed_stage})


def save_report(
    run: RunResult, baseline: Baseline, folder: Path, warn: Callable[[str], None], rerun: Rerun | None = None
) -> None:
    """Write the run's report into `folder`, or warn that it cannot be written."""
    from ci_lib.report.pages import write_report

    try:
        write_report(run, baseline, folder, rerun)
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
    if plan is not None:
        stages = _with_shards_checked(plan, stages)
        control_steps = {**control_steps, **_check_of_chosen_tests(plan, stages)}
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


def _with_shards_checked(plan: Plan, stages: Mapping[str, StageResult]) -> Mapping[str, StageResult]:
    """Fail the last shard of each stage whose shards have all passed, but are no pass together."""
    checked_stages = dict(stages)
    for stage_id, problem in shard_problems(plan.jobs, stages, among=plan.jobs):
        checked_stages[stage_id] = stages[stage_id].model_copy(update={"status": Status.FAILED, "reason": problem})
    return checked_stages


def _check_of_chosen_tests(plan: Plan, stages: Mapping[str, StageResult]) -> dict[str, StageResult]:
    """Return a failed step if the run was asked for certain tests, and every stage was skipped for having none."""
    choosing_ids = [job.id for job in plan.jobs.values() if job.test_choice]
    if not choosing_ids or any(stages[job_id].status is not Status.SKIPPED for job_id in choosing_ids):
        return {}
    return {"(tests)": StageResult(status=Status.FAILED, reason="none of the tests that were asked for has run")}


def _sick_nodes(stages: Mapping[str, StageResult]) -> tuple[SickNode, ...]:
    """Return an entry for each fault that the node on which it happened may have caused, and each slow node."""
    sick_nodes = []
    for stage_id, stage in stages.items():
        for fault in stage.faults:
            if fault.node and fault.blame in ("node", "node-or-change"):
                sick_nodes.append(SickNode(node=fault.node, stage=stage_id, reason=fault.reason))
        for name, benchmark in stage.benchmarks.items():
            odd_node = benchmark.odd_node
            if stage.node and odd_node and odd_node.slowdown > 0:
                reason = describe_odd_node(name, odd_node)
                sick_nodes.append(SickNode(node=stage.node, stage=stage_id, reason=reason, slowdown=odd_node.slowdown))
    return tuple(sick_nodes)


def _with_details_of_plan(run: RunResult, plan: Plan) -> RunResult:
    """Add to a run's result what only its plan knows: what was built, why, and with which settings."""
    stages = {}
    for stage_id, stage in run.stages.items():
        job = plan.jobs[stage_id]
        stages[stage_id] = stage.model_copy(update={"needs": job.waits_for, "is_shard": job.is_shard})

    # On Jenkins the plan was made on another machine, whose clock may be ahead of this one's.
    seconds = max(0, (now() - plan.started).total_seconds())
    details = {
        "stages": stages,
        "pipeline": plan.pipeline,
        "id": plan.id,
        "url": plan.url,
        "trends_url": plan.trends_url,
        "started": plan.started,
        "seconds": round(seconds, 3),
        "trigger": plan.facts.trigger,
        "branch": plan.facts.branch,
        "tag": plan.facts.tag,
        "pull_request": plan.facts.pull_request,
        "fork": plan.facts.fork,
        **dict(plan.facts.revision),
        "version": plan.version,
        "packages_from": plan.packages_from,
        "selected": plan.selected,
        "tests_narrowed": any(job.test_choice and job.test_choice.is_narrowing for job in plan.jobs.values()),
        "sparse": None if plan.project.cone.is_whole else plan.project.cone.folders,
        "configuration": plan.configuration,
        "digest": plan.digest,
        "parameters": plan.parameters,
        "split": plan.split,
        "sets_baseline": plan.sets_baseline,
        "findings": plan.baseline.findings,
    }
    return run.model_copy(update=details)
