"""Plans and results as plain text."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence

from ci_lib.config.resolve import as_variables
from ci_lib.plan.model import Job, Plan
from ci_lib.report import summary
from ci_lib.report.benchmarks import benchmark_lines, open_findings
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.cancellation import format_seconds


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns. The last is never cut or wrapped, so a command in it can be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def plan_table(plan: Plan) -> list[str]:
    rows = [
        (job.id, job.action, *_where(job), ", ".join(job.waits_for) or "-", job.reason) for job in plan.jobs.values()
    ]
    return table([("STAGE", "ACTION", "AGENT", "IMAGE", "GPU", "AFTER", "WHY"), *rows])


def _where(job: Job) -> tuple[str, str, str]:
    if job.action == "skipped":
        return "-", "-", "-"
    gpu = job.stage.gpu
    return (
        job.stage.agent or "any",
        job.image_name or "host",
        f"{gpu.count} x {gpu.arch or gpu.vendor}" if gpu else "-",
    )


def plan_graph(plan: Plan) -> list[str]:
    """In Graphviz's language. Names of cells and packages hold nothing that would need escaping."""
    lines = ["digraph pipeline {", "  rankdir=LR; node [shape=box];"]
    for job in plan.jobs.values():
        lines.append(f'  "{job.id}"{" [style=dashed]" if job.action == "skipped" else ""};')
        for need in job.waits_for:
            packages = ", ".join(
                package_input.package for package_input in job.package_inputs if package_input.producer == need
            )
            lines.append(f'  "{need}" -> "{job.id}"' + (f' [label="{packages}"];' if packages else ";"))
    return [*lines, "}"]


def outcome_line(id_: str, result: StageResult) -> str:
    where = f" on {result.node}" if result.status is Status.FAULT and result.node else ""
    took = f" in {format_seconds(result.seconds)}" if result.status.succeeded else ""
    return f"{id_}: {result.status}{where}{took}" + (f": {result.reason}" if result.reason else "")


def summary_lines(result: RunResult, rerun: Sequence[str]) -> Iterator[str]:
    """`rerun` is the command, without stages, that repeats this run."""
    shown = {id_: stage for id_, stage in result.stages.items() if stage.is_selected}
    rows = [
        (id_, str(s.status), format_seconds(s.seconds) if s.started else "-", _details(s)) for id_, s in shown.items()
    ]
    yield from table([("STAGE", "STATUS", "TIME", "DETAILS"), *rows]) if rows else ()
    for id_, stage in shown.items():
        if stage.benchmarks:
            yield from ("", f"Benchmarks of {id_}, on {stage.gpu_model}:", *benchmark_lines(stage.benchmarks))
    yield from open_findings(result.findings)
    for sick in result.sick_nodes:
        yield f"Sick node {sick.node} (at {sick.stage}): {sick.reason}"
    yield ""
    yield f"{result.pipeline or 'The run'}: {result.status} in {format_seconds(result.seconds)}" + (
        f": {result.reason}" if result.reason else ""
    )
    if result.folder:
        yield f"Logs, artifacts and report/index.html: {_short(str(result.folder))}"
    if url := summary.report_url(result):
        yield f"Report: {url}"
    if bad := [id_ for id_, stage in shown.items() if summary.is_replayable(stage)]:
        yield f"To rerun what failed: {shlex.join([*rerun, *bad])}"
        if result.url:
            # The stage that made the run red comes before one that was allowed to fail.
            culprit = next(id_ for id_, _ in summary.failures(shown) if id_ in bad)
            yield f"For a shell where it failed: {shlex.join(['ci-lib', 'replay', result.url, culprit, '--shell'])}"


def _details(stage: StageResult) -> str:
    parts = [" ".join(stage.reason.split())]
    if stage.allow_failure and stage.status.is_bad:
        parts.append("allowed to fail")
    if stage.tests and stage.status.succeeded:
        passed = stage.tests.total - stage.tests.skipped
        parts.append(
            f"{passed} test{'s' * (passed != 1)} passed"
            + (f", {stage.tests.skipped} skipped" if stage.tests.skipped else "")
        )
    if stage.packages:
        parts.append(f"{'made' if stage.status is Status.PASSED else 'has'} {', '.join(stage.packages)}")
    if (used := stage.compiler_cache) and (calls := used.hits + used.misses):
        parts.append(f"{used.tool} hit {used.hits} of {calls} ({used.hits / calls:.0%})")
    return "; ".join(filter(None, parts))


def _short(path: str) -> str:
    return min(os.path.relpath(path), path, key=len)


def parameter_flags(result: RunResult) -> list[str]:
    return [word for name, value in as_variables(result.parameters).items() for word in ("-p", f"{name}={value}")]


def plan_json(plan: Plan) -> str:
    stages = {
        job.id: {
            "action": job.action,
            "reason": job.reason,
            "needs": job.waits_for,
            "agent": job.stage.agent,
            "image": job.image_name,
            "gpu": job.stage.gpu
            and {"vendor": job.stage.gpu.vendor, "arch": job.stage.gpu.arch, "count": int(job.stage.gpu.count)},
            "takes": [package_input.package for package_input in job.package_inputs],
            "packages": [job.package_id(name) for name in job.stage.packages],
            "variables": job.variables,
        }
        for job in plan.jobs.values()
    }
    facts = {"branch": plan.facts.branch, "commit": plan.facts.revision.commit}
    return json.dumps({"pipeline": plan.pipeline, **facts, "parameters": plan.parameters, "stages": stages}, indent=2)
