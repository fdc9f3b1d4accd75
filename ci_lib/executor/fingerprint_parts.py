"""What the stages and their machines add to a test's fingerprint."""

from collections.abc import Mapping, Sequence

from ci_lib.cache.machine import Machine
from ci_lib.cache.scripts import read_stage_scripts
from ci_lib.cache.sources import Sources
from ci_lib.config.caching import Cache
from ci_lib.config.steps import Step
from ci_lib.errors import Fault
from ci_lib.executor.context import StageContext
from ci_lib.gpu.vendors import VENDORS
from ci_lib.impact.conditions_of_testing import UnknownConditions, conditions_digest
from ci_lib.impact.digests import digest_of
from ci_lib.plan.model import VERSION_VARIABLE, Job
from ci_lib.plan.subset import with_stage
from ci_lib.runtime import runtime_for
from ci_lib.runtime.image_spec import image_of


def building_environment(context: StageContext) -> str:
    """Return a digest of all that the building stage brings to the build, but for the files in its workspace."""
    job = context.job
    # The scans cover what a container reads from its mounts, and its image covers the compilers.
    host_facts = {} if context.session.image else _machine_for(context, job).possible_facts([])[0]
    inputs = [file.content_digest or file.sha256 for file in job.inputs(context.finished_stages)]
    variables = dict(job.variables)
    if job.version:
        # It differs in every commit. Where it enters a test, it does so through a command line or a file.
        variables.pop(VERSION_VARIABLE, None)
    return digest_of(job.definition, variables, _used_image_id(context), host_facts, inputs)


def foreseen_conditions(context: StageContext, job: Job, suite: str, package_digests: Mapping[str, str]) -> str:
    """Return the digest that a testing job will come to for one of its suites. Raise UnknownConditions in doubt."""
    runtime = runtime_for(job, context.settings.runtime)
    try:
        image = image_of(job, context.plan, context.run_context.snapshot)
        image_id = runtime.expected_image_id(image, context.deadline)
    except Fault as fault:
        raise UnknownConditions(f"the image of {job.cell_id} cannot be resolved: {fault}") from None
    architectures = _foreseen_architectures(context, job)
    # A stage that merely happens to have ended already must not make the selection differ from run to run.
    finished = {need: result for need, result in context.finished_stages.items() if need in context.job.waits_for}
    return conditions_digest(job, suite, image_id, architectures, finished, package_digests)


def actual_conditions(context: StageContext, suite: str, package_digests: Mapping[str, str]) -> str:
    """Return the digest for one of this stage's own suites."""
    request = context.job.stage.gpu
    architectures = [gpu.arch for gpu in context.gpus] if request and request.vendor in VENDORS else []
    image_id = _used_image_id(context)
    return conditions_digest(context.job, suite, image_id, architectures, context.finished_stages, package_digests)


def _used_image_id(context: StageContext) -> str:
    image = image_of(context.job, context.plan, context.run_context.snapshot)
    runtime = runtime_for(context.job, context.settings.runtime)
    return runtime.used_image_id(image, context.session.image, context.deadline)


def _foreseen_architectures(context: StageContext, job: Job) -> Sequence[str]:
    request = job.stage.gpu
    if request is None or request.vendor not in VENDORS:
        return []
    if request.arch:
        return [VENDORS[request.vendor].architecture(request.arch)]
    gpus = _machine_for(context, job).expected_gpus() if context.plan.facts.trigger == "local" else None
    if gpus is None:
        raise UnknownConditions(f"{job.cell_id} sets no gpu.arch, so it may get another GPU than on the main branch")
    return [gpu.arch for gpu in gpus]


def _machine_for(context: StageContext, job: Job) -> Machine:
    """Return this machine as the cache would see it for a job, whether that sets `cache` or not."""
    job = with_stage(job, cache=Cache(), run=[step for step in job.stage.run if _runs_in_every_build(step)])
    snapshot = context.run_context.snapshot
    sources = Sources(snapshot, context.deadline, context.plan.project, is_snapshot=True).seen_by(job)
    script_names = read_stage_scripts(job, sources)
    in_container = runtime_for(job, context.settings.runtime).uses_images
    return Machine(job, context.plan, script_names, sources, in_container, context.settings.checkout)


def _runs_in_every_build(step: str | Step) -> bool:
    return isinstance(step, str) or step.when is None
