"""Plans and results as plain text, for a terminal or for Jenkins' console."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_lib.config.resolve import as_variables
from ci_lib.plan.model import Job, Plan
from ci_lib.report import summary
from ci_lib.report.benchmarks import benchmark_lines, open_finding_lines
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system.cancellation import format_seconds

_COLUMN_GAP = "  "
_EMPTY_CELL = "-"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as lines with aligned columns. No cell is cut or wrapped, so a command in one can be copied."""
    widths = []
    for column in zip(*rows, strict=True):
        widths.append(max(len(cell) for cell in column))
    lines = []
    for row in rows:
        padded_cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append(_COLUMN_GAP.join(padded_cells).rstrip())
    return lines


def plan_table(plan: Plan) -> list[str]:
    """Return a table that says for each stage whether it will run, where, and after which others."""
    heading = ("STAGE", "ACTION", "AGENT", "IMAGE", "GPU", "AFTER", "WHY")
    rows = [_plan_row(job) for job in plan.jobs.values()]
    return table([heading, *rows])


def _plan_row(job: Job) -> tuple[str, ...]:
    needs = ", ".join(job.waits_for) or _EMPTY_CELL
    if job.action == "skipped":
        return job.id, job.action, _EMPTY_CELL, _EMPTY_CELL, _EMPTY_CELL, needs, job.reason
    agent = job.stage.agent or "any"
    image = job.image_name or "host"
    return job.id, job.action, agent, image, _gpu_cell(job), needs, job.reason


def _gpu_cell(job: Job) -> str:
    gpu = job.stage.gpu
    if gpu is None:
        return _EMPTY_CELL
    return f"{gpu.count} x {gpu.arch or gpu.vendor}"


def plan_graph(plan: Plan) -> list[str]:
    """Return the stages and their needs as lines of Graphviz's language."""
    # The names of cells and packages hold nothing that would need escaping.
    lines = ["digraph pipeline {", "  rankdir=LR; node [shape=box];"]
    for job in plan.jobs.values():
        lines.append(_graphviz_node(job))
        lines += [_graphviz_edge(need, job) for need in job.waits_for]
    lines.append("}")
    return lines


def _graphviz_node(job: Job) -> str:
    if job.action == "skipped":
        return f'  "{job.id}" [style=dashed];'
    return f'  "{job.id}";'


def _graphviz_edge(need: str, job: Job) -> str:
    """Return the edge from a need to its job, labelled with the packages that pass along it."""
    edge = f'  "{need}" -> "{job.id}"'
    packages = [package_input.package for package_input in job.package_inputs if package_input.producer == need]
    if not packages:
        return f"{edge};"
    label = ", ".join(packages)
    return f'{edge} [label="{label}"];'


def plan_json(plan: Plan) -> str:
    """Return what `ci-lib plan --json` prints. Scripts read it, so its keys must stay as they are."""
    document = {
        "pipeline": plan.pipeline,
        "branch": plan.facts.branch,
        "commit": plan.facts.revision.commit,
        "parameters": plan.parameters,
        "stages": {job.id: _job_json(job) for job in plan.jobs.values()},
    }
    return json.dumps(document, indent=2)


def _job_json(job: Job) -> dict[str, object]:
    return {
        "action": job.action,
        "reason": job.reason,
        "needs": job.waits_for,
        "agent": job.stage.agent,
        "image": job.image_name,
        "gpu": _gpu_json(job),
        "takes": [package_input.package for package_input in job.package_inputs],
        "packages": [job.package_id(name) for name in job.stage.packages],
        "variables": job.variables,
    }


def _gpu_json(job: Job) -> dict[str, object] | None:
    gpu = job.stage.gpu
    if gpu is None:
        return None
    count = gpu.count if gpu.takes_all else int(gpu.count)
    return {"vendor": gpu.vendor, "arch": gpu.arch, "count": count}


def outcome_line(id_: str, result: StageResult) -> str:
    """Return the line that announces the end of a stage: "build: passed in 2m 5s"."""
    line = f"{id_}: {result.status}"
    if result.status is Status.FAULT and result.node:
        line += f" on {result.node}"
    if result.status.succeeded:
        line += f" in {format_seconds(result.seconds)}"
    if result.reason:
        line += f": {result.reason}"
    return line


def summary_lines(result: RunResult, rerun: Sequence[str]) -> Iterator[str]:
    """Yield what is printed at the end of a run. `rerun` is the command, without stages, that repeats the run."""
    stages = summary.shown_stages(result)
    yield from _stage_table(stages)
    yield from _benchmark_sections(stages)
    yield from open_finding_lines(result.findings)
    for sick_node in result.sick_nodes:
        yield f"Sick node {sick_node.node} (at {sick_node.stage}): {sick_node.reason}"
    yield ""
    yield _verdict_line(result)
    yield from _report_locations(result)
    yield from _commands_for_failures(stages, rerun, result.url)


def _stage_table(stages: summary.Stages) -> list[str]:
    if not stages:
        return []
    rows = [("STAGE", "STATUS", "TIME", "DETAILS")]
    for stage_id, stage in stages.items():
        duration = format_seconds(stage.seconds) if stage.started else _EMPTY_CELL
        rows.append((stage_id, str(stage.status), duration, _stage_details(stage)))
    return table(rows)


def _stage_details(stage: StageResult) -> str:
    reason_on_one_line = " ".join(stage.reason.split())
    parts = [reason_on_one_line]
    if stage.allow_failure and stage.status.is_bad:
        parts.append("allowed to fail")
    parts.append(summary.describe_passed_tests(stage))
    if stage.packages:
        # A cached stage has its packages without having made them.
        verb = "made" if stage.status is Status.PASSED else "has"
        parts.append(f"{verb} {', '.join(stage.packages)}")
    parts.append(summary.describe_compiler_cache(stage))
    return "; ".join(part for part in parts if part)


def _benchmark_sections(stages: summary.Stages) -> Iterator[str]:
    for stage_id, stage in stages.items():
        if stage.benchmarks:
            yield ""
            yield f"Benchmarks of {stage_id}, on {stage.gpu_model}:"
            yield from benchmark_lines(stage.benchmarks)


def _verdict_line(result: RunResult) -> str:
    name = result.pipeline or "The run"
    line = f"{name}: {result.status} in {format_seconds(result.seconds)}"
    if result.reason:
        line += f": {result.reason}"
    return line


def _report_locations(result: RunResult) -> Iterator[str]:
    if result.folder:
        yield f"Logs, artifacts and report/index.html: {_shortest_spelling(result.folder)}"
    report_url = summary.report_url(result)
    if report_url:
        yield f"Report: {report_url}"


def _shortest_spelling(path: Path) -> str:
    """Return the path relative to the current folder, unless that is longer."""
    return min(os.path.relpath(path), str(path), key=len)


def _commands_for_failures(stages: summary.Stages, rerun: Sequence[str], build_url: str | None) -> Iterator[str]:
    failed_stages = {stage_id: stage for stage_id, stage in stages.items() if summary.is_replayable(stage)}
    if not failed_stages:
        return
    rerun_command = shlex.join([*rerun, *failed_stages])
    yield f"To rerun what failed: {rerun_command}"
    if build_url:
        # The stage that made the run red comes before one that was allowed to fail.
        culprit = summary.failures(failed_stages)[0]
        shell_command = shlex.join(["ci-lib", "replay", build_url, culprit.id, "--shell"])
        yield f"For a shell where it failed: {shell_command}"


def parameter_flags(result: RunResult) -> list[str]:
    """Return the arguments of `ci-lib run` that set the parameters as this run had them."""
    flags = []
    for name, value in as_variables(result.parameters).items():
        flags += ["-p", f"{name}={value}"]
    return flags
