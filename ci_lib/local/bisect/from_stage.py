"""Turns a request that names a stage into a question, and checks any question against its bad end."""

from collections.abc import Sequence
from dataclasses import replace

from ci_lib.config.loading import read_as_layer
from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.gpu.preflight import missing_gpus
from ci_lib.local.bisect.model import BisectRequest, ChosenBenchmark, ChosenTest, Question
from ci_lib.local.bisect.planning import plan_stage
from ci_lib.local.bisect.sources import HINT_TO_UNSHALLOW, Sources
from ci_lib.local.shell import find_single_job
from ci_lib.logs.secrets import read_secrets
from ci_lib.plan.model import BuildContext, Job
from ci_lib.results.base import Layer
from ci_lib.runtime.base import Runtime
from ci_lib.system.git import Repository
from ci_lib.system.wording import short_commit


def requested_subject(request: BisectRequest) -> ChosenTest | ChosenBenchmark | None:
    # An unset variable of a script gives an empty value. Without this, it would be refused only after two builds.
    for option, value in {"--test": request.test, "--benchmark": request.benchmark, "--case": request.case}.items():
        if value == "":
            raise UsageError(f"{option} is empty", hint="Give it a value, or leave it out.")
    if request.test is not None and request.benchmark is not None:
        raise UsageError("a bisect follows either a test or a benchmark", hint="Leave out --test or --benchmark.")
    if request.benchmark is not None:
        return ChosenBenchmark(request.benchmark, request.case)
    if request.case is not None:
        raise UsageError("--case chooses among the cases of a benchmark", hint="Name that with --benchmark.")
    return None if request.test is None else ChosenTest(request.test)


def find_commit(repository: Repository, revision: str) -> str:
    commit = repository.commit(revision)
    if not commit:
        hint = HINT_TO_UNSHALLOW if repository.is_shallow() else "Check the name, or fetch it first."
        raise UsageError(f"{revision!r} is not a commit of this repository", hint=hint)
    return commit


def question_of_stage(request: BisectRequest, pipeline: Pipeline, sources: Sources) -> Question:
    subject = requested_subject(request)
    if subject is None:
        raise UsageError("a bisect of a stage needs something to follow", hint="Give --test ID or --benchmark NAME.")
    if request.good is None:
        raise UsageError("a bisect of a stage needs a commit at which it was good", hint="Give --good REV.")
    bad = find_commit(sources.checkout, "HEAD" if request.bad is None else request.bad)
    return Question(
        cell_id=str(request.stage),
        subject=subject,
        good=find_commit(sources.checkout, request.good),
        bad=bad,
        parameters=request.parameters,
        facts=BuildContext(branch=sources.checkout.branch() or ""),
        layers=_layers_at(bad, pipeline.origin.layers, sources),
    )


def _layers_at(commit: str, layers: Sequence[Layer], sources: Sources) -> tuple[Layer, ...]:
    """Return the layers, with the content of each file that only the checkout has, such as a private overlay."""
    return tuple(
        read_as_layer(sources.checkout.root / layer.path)
        if layer.path and not sources.has_file(commit, layer.path)
        else layer
        for layer in layers
    )


def with_single_cell(question: Question, pipeline: Pipeline, runtime: Runtime, sources: Sources) -> Question:
    """Return the question with the one cell that its stage stands for. `pipeline` is that of the bad end.

    It raises now the errors that would otherwise come after hours of building.
    """
    plan = plan_stage(pipeline, question.cell_id, question.subject, question.parameters, question.facts)
    jobs = [job for job in plan.jobs.values() if job.is_called(question.cell_id) and job.action == "run"]
    faults = dict(missing_gpus(jobs, runtime, sources.clone.deadline))
    cells_with_gpu = {job.cell_id for job in jobs if job.id not in faults}
    job = find_single_job(plan, cells_with_gpu.pop() if len(cells_with_gpu) == 1 else question.cell_id)
    if job.id in faults:
        fault_class = type(faults[job.id])
        raise fault_class(f"{job.cell_id} cannot run here: {faults[job.id]}")
    read_secrets(job.id, job.stage.secrets)
    _require_subject(job, question)
    return replace(question, cell_id=job.cell_id)


def _require_subject(job: Job, question: Question) -> None:
    where = f"{job.cell_id} at {short_commit(question.bad)}"
    if isinstance(question.subject, ChosenTest):
        if not job.stage.tests:
            raise UsageError(f"{where} has no suite of `tests` that would run", hint="See what runs with: ci-lib plan")
        return
    benchmark = job.stage.benchmarks.get(question.subject.name)
    if benchmark is None or not benchmark.timed:
        raise UsageError(f"{where} has no timed benchmark {question.subject.name!r}")
