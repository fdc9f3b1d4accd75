"""`ci-lib publish`: publishes the packages of a finished run, with nothing compiled and nothing tested."""

from collections.abc import Iterator

from ci_lib.config.digest import digest
from ci_lib.config.graph import cells_of
from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.scratch import open_scratch_folder
from ci_lib.lifecycle.start import make_plan, unknown_changes
from ci_lib.local.previous_run import PreviousRun
from ci_lib.local.replay import build_context_of, is_commit_id
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job, Plan
from ci_lib.plan.subset import subset, with_job
from ci_lib.publishing.provenance import Evidence
from ci_lib.publishing.refusals import refusal_of_plan, refusal_of_results
from ci_lib.publishing.release import packages_to_publish, publish_packages, require_means_to_publish
from ci_lib.results.publication import Publication
from ci_lib.results.run import RunResult, Status
from ci_lib.results.skips import SkipCause
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.workspace.git_version import UNCOMMITTED_VERSION


def promote(pipeline: Pipeline, previous_run: PreviousRun, stage: str, listener: Listener) -> dict[str, Publication]:
    """Do for a finished run what each cell of the stage would have done. Return the publications by the cells' ids.

    The repository and the stage's needs are those of `pipeline`. Nothing that the run says decides where debs go.
    """
    plan = _plan_as_recorded(pipeline, previous_run, stage, listener)
    jobs = _publishing_jobs(plan, stage)
    for job in jobs:
        refusal = next(filter(None, _refusals(plan, job, previous_run.run)), None)
        if refusal:
            raise UsageError(f"{job.id} cannot publish {previous_run.name}, since {refusal}")
        require_means_to_publish(job)
    if any(job.stage.needs_session for job in jobs):
        listener.warning(f"{stage} only publishes here: its own steps do not run, and it installs nothing")
    return {job.id: _publish(pipeline, plan, job, previous_run, listener) for job in jobs}


def _plan_as_recorded(pipeline: Pipeline, previous_run: PreviousRun, stage: str, listener: Listener) -> Plan:
    """Plan the stage and its needs under the run's circumstances, to learn what the run had to pass."""
    run = previous_run.run
    if run.pipeline != pipeline.name:
        raise UsageError(f"{previous_run.name} is a run of {run.pipeline!r}, and not of {pipeline.name!r}")
    if run.digest != digest(pipeline):
        listener.warning("the configuration has changed since that run, so the run is held to today's")

    facts = build_context_of(run)
    plan = make_plan(
        _without_condition(pipeline, stage),
        previous_run.usable_parameters(pipeline, listener.warning),
        facts.model_copy(update={"pull_request": None, "fork": False}),
        unknown_changes,
        stages=[stage, *_named_stages(pipeline, run)],
        run_id=run.id,
        url=run.url,
        # Nothing is packed, so the checkout's tags need not be read.
        version=UNCOMMITTED_VERSION,
    )
    recorded = {"facts": facts, "parameters": run.parameters, "packages_from": run.packages_from}
    return plan.model_copy(update={**recorded, "started": run.started or plan.started})


def _named_stages(pipeline: Pipeline, run: RunResult) -> list[str]:
    """Return the stages that the run was asked for by name, and so ran whatever their conditions say."""
    names = {name for cell in cells_of(pipeline).values() for name in cell.names}
    return [name for name in run.selected if name in names]


def _without_condition(pipeline: Pipeline, stage: str) -> Pipeline:
    """Whoever names a stage at their desk overrides its `when`, although a build on Jenkins could not."""
    name = stage.partition(".")[0]
    if name not in pipeline.stages:
        return pipeline
    unconditional = pipeline.stages[name].model_copy(update={"when": None})
    return pipeline.model_copy(update={"stages": {**pipeline.stages, name: unconditional}})


def _publishing_jobs(plan: Plan, stage: str) -> list[Job]:
    named_jobs = [job for job in plan.jobs.values() if job.is_called(stage)]
    jobs = [job for job in named_jobs if job.action == "run"]
    if not jobs:
        raise UsageError(f"{named_jobs[0].id} does not apply to that run: {named_jobs[0].reason}")
    if not all(job.stage.publish for job in jobs):
        raise UsageError(f"the stage {stage} has no 'publish'", hint="Name the stage that publishes.")
    return jobs


def _refusals(plan: Plan, job: Job, run: RunResult) -> Iterator[str | None]:
    yield refusal_of_plan(plan, job)
    if not is_commit_id(run.commit or ""):
        yield "the run names no valid commit"
    if run.tests_narrowed:
        yield "the run had only chosen tests"
    if not run.url and "packages_from" not in run.model_fields_set:
        yield "an earlier ci-lib made that run, and did not record whether it built its packages itself"
    yield from _refusals_of_other_configuration(plan, job, run)
    yield refusal_of_results(plan, job, run.stages)
    own_result = run.stages.get(job.id)
    if job.stage.needs_session and own_result and own_result.status is Status.FAILED:
        yield f"{job.id} itself failed there, perhaps in its own steps"


def _refusals_of_other_configuration(plan: Plan, job: Job, run: RunResult) -> Iterator[str]:
    """Yield what the run's own configuration may have left out, if that is not today's."""
    if run.digest == plan.digest:
        return
    # A file of the checkout is in the commit, for all to see. Any other may have changed the steps or the tests.
    if any(layer.path is None and layer not in plan.configuration for layer in run.configuration):
        yield "the run had a configuration file from outside the checkout, which this command was not given with -f"
    for earlier in plan.upstream_of(job):
        result = run.stages.get(earlier.id)
        if earlier.action == "run" and result and result.skip_cause is SkipCause.CONDITION:
            yield f"the run skipped {earlier.id}, which today's configuration may not"


def _publish(pipeline: Pipeline, plan: Plan, job: Job, previous_run: PreviousRun, listener: Listener) -> Publication:
    def note(text: str) -> None:
        listener.output(job.id, f"--- {text}\n")

    plan_of_files = _plan_of_files(plan, job, previous_run)
    home = pipeline.origin.checkout / pipeline.root
    with stop_on_signals() as stop, machine_errors(), open_scratch_folder(home, stop) as folder:
        previous_run.fetch_inputs(plan_of_files, folder, listener, Deadline(stop))
        run = previous_run.run
        evidence = Evidence(plan, job, run.stages, ran_as_planned=run.digest == plan.digest)
        publication = publish_packages(evidence, folder, note, Deadline(stop))
    # A later cell may fail, and this one's debs are public all the same.
    note(publication.summary)
    return publication


def _plan_of_files(plan: Plan, job: Job, previous_run: PreviousRun) -> Plan:
    """Return a plan in which the job takes only the packages that it publishes, and those from the previous run."""
    job = job.model_copy(update={"package_inputs": tuple(packages_to_publish(job)), "outputs_from": ()})
    supplied = previous_run.results_for(job, with_job(plan, job))
    return subset(with_job(plan, job), [job.id], supplied, inputs_only=True)
