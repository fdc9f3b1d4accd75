"""The results of a run's stages to the result of the run."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ci_lib.plan.model import Job, Plan
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, SickNode, StageResult, Status, now, overall_status


def never_started(job: Job) -> StageResult:
    """The result of a job that an abort came before."""
    if job.action == "skipped":
        return job.skipped_result
    return job.cached or StageResult(status=Status.ABORTED, reason="the run was aborted before it started")


def save_report(run: RunResult, baseline: Baseline, folder: Path, warn: Callable[[str], None]) -> None:
    """`run.json` is the record; a disk too full for the report changes no result."""
    from ci_lib.report.pages import write_report

    try:
        write_report(run, baseline, folder)
    except OSError as error:
        warn(f"the report was not written: {error.strerror}")


def build_run_result(
    plan: Plan | None,
    stages: Mapping[str, StageResult],
    *,
    control: Mapping[str, StageResult] | None = None,
    aborted: bool = False,
) -> RunResult:
    """`control` holds the results of the run's own steps, such as planning. They are no stages of it."""
    everything = {**(control or {}), **stages}
    result = RunResult(
        status=Status.ABORTED if aborted else overall_status(everything),
        reason="; ".join(step.reason for step in (control or {}).values() if step.status.is_bad),
        stages={
            id_: stage.model_copy(update={"needs": plan.jobs[id_].waits_for}) if plan else stage
            for id_, stage in stages.items()
        },
        sick_nodes=tuple(
            SickNode(node=fault.node, stage=id_, reason=fault.reason)
            for id_, stage in everything.items()
            for fault in stage.faults
            if fault.node and fault.blame in ("node", "node-or-change")
        ),
    )
    if plan is None:
        return result
    seconds = round(max(0, (now() - plan.started).total_seconds()), 3)
    known = {"pipeline", "id", "url", "started", "parameters", "trigger", "branch", "tag", "pull_request"}
    known |= {"fork", "selected", "configuration", "digest", "split", "sets_baseline"}
    facts = {name: value for name, value in (*plan, *plan.facts) if name in known}
    return result.model_copy(
        update={**facts, **dict(plan.facts.revision), "seconds": seconds, "findings": plan.baseline.findings}
    )
