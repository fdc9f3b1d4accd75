"""The folders of a run that travel from one agent to another as stashes."""

from ci_lib.plan.model import Job


def folders_taken(job: Job) -> list[str]:
    """Return the folders of the run that a stage needs from earlier stages."""
    packages = [f"packages/{package_input.package}" for package_input in job.package_inputs]
    outputs = [f"outputs/{need}" for need in job.outputs_from]
    return packages + outputs


def folders_given(job: Job) -> list[str]:
    """Return the folders of the run in which a stage leaves what it hands on."""
    packages = [f"packages/{job.package_id(name)}" for name in job.stage.packages]
    outputs = [f"outputs/{job.id}"] if job.stage.outputs else []
    return packages + outputs
