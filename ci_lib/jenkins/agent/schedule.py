"""The plan's decisions as the table that the Jenkinsfile schedules from."""

from ci_lib.config.graph import cells_of
from ci_lib.config.model import Pipeline
from ci_lib.jenkins import protocol
from ci_lib.jenkins.agent.folders import folders_given, folders_taken
from ci_lib.jenkins.agent.layout import StageNode, lay_out
from ci_lib.jenkins.jenkinsfile.render import fixed_label
from ci_lib.jenkins.protocol import RUN
from ci_lib.plan.model import Plan
from ci_lib.system import files

_LONGEST_REASON = 300


def write_schedule(plan: Plan) -> None:
    """Write one row for each stage, in the order of their phases and lanes."""
    if plan.why_nothing_is_built:
        # Most builds of a monorepo's project are like this, and each stage that is shown costs the controller time.
        files.write_text(RUN / "schedule.tsv", "id\n")
        return
    nodes = [StageNode(job.id, job.waits_for, job.action == "skipped") for job in plan.jobs.values()]
    rows = []
    for placement in lay_out(nodes):
        job = plan.jobs[placement.id]
        rows.append(
            {
                "id": job.id,
                "action": job.action,
                "reason": "" if job.action == "run" else job.reason[:_LONGEST_REASON],
                "phase": placement.phase,
                "lane": placement.lane,
                "awaits": " ".join(placement.awaits),
                "takes": " ".join(folders_taken(job)),
                "gives": " ".join(folders_given(job)),
                "agent": job.stage.agent or "",
                "checkout": protocol.as_column(job.stage.checkout),
                "upstream": " ".join(earlier.id for earlier in plan.upstream_of(job)) if job.stage.publish else "",
            }
        )
    protocol.write_table(RUN / "schedule.tsv", rows)


def write_first_protocol_schedule(pipeline: Pipeline, plan: Plan) -> None:
    """Write what a Jenkinsfile of protocol 1 reads. It has no header, and finds its own order."""
    lines = []
    for cell in cells_of(pipeline).values():
        job = plan.jobs[cell.id]
        fields = [job.id, job.action, " ".join(folders_taken(job)), " ".join(folders_given(job))]
        label = job.stage.agent or ""
        if job.action == "run" and label != fixed_label(cell):
            fields.append(label.replace("\t", " "))
        # That Jenkinsfile would drop an empty field.
        lines.append("\t".join(field or " " for field in fields) + "\n")
    files.write_text(RUN / "plan.tsv", "".join(lines))
