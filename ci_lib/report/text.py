"""Plans and results as plain text, for a terminal or for Jenkins' console."""

import json
from collections.abc import Sequence

from ci_lib.plan.model import Job, Plan
from ci_lib.report.statuses import shown_status
from ci_lib.results.run import StageResult, Status
from ci_lib.system.cancellation import format_seconds

_COLUMN_GAP = "  "
EMPTY_CELL = "-"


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
    needs = ", ".join(job.waits_for) or EMPTY_CELL
    if job.action == "skipped":
        return job.id, job.action, EMPTY_CELL, EMPTY_CELL, EMPTY_CELL, needs, job.reason
    agent = job.stage.agent or "any"
    image = job.image_name or "host"
    return job.id, job.action, agent, image, _gpu_cell(job), needs, job.reason or _describe_publishing(job)


def _describe_publishing(job: Job) -> str:
    if job.stage.publish is None:
        return ""
    apt = job.stage.publish.apt
    return f"it publishes {', '.join(job.published_packages)} to {apt.suite}/{apt.component}"


def _gpu_cell(job: Job) -> str:
    gpu = job.stage.gpu
    if gpu is None:
        return EMPTY_CELL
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
        "publishes": job.published_packages,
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
    line = f"{id_}: {shown_status(result)}"
    if result.status is Status.FAULT and result.node:
        line += f" on {result.node}"
    if result.status.succeeded:
        line += f" in {format_seconds(result.seconds)}"
    if result.reason:
        line += f": {result.reason}"
    return line
