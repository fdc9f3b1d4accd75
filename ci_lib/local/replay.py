"""`ci-lib replay`: one stage of a previous run, on that run's commit, image, parameters and packages.

Whatever cannot be made the same is reported in a warning that starts with "not matched".
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_lib.config.containers import Image
from ci_lib.config.digest import digest
from ci_lib.config.graph import cells_of
from ci_lib.config.loading import load_layers, read_as_layer
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.config.services import address_of
from ci_lib.errors import BadAddress, UsageError
from ci_lib.jenkins.agent.checkout import check_out_merged
from ci_lib.lifecycle.baseline import measurements_of
from ci_lib.lifecycle.start import make_plan, unknown_changes
from ci_lib.local.previous_run import LONGEST_QUOTED_PATH, PreviousRun
from ci_lib.local.shell import find_single_job
from ci_lib.perf.verdicts import describe_verdict
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.base import Layer
from ci_lib.results.benchmarks import Measurement
from ci_lib.results.run import Revision, RunResult, StageResult, Status, cell_id_of
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import GitError, Repository
from ci_lib.workspace.changes import is_edited
from ci_lib.workspace.revisions import check_out_submodules, temporary_clone

Warn = Callable[[str], None]

_COMMIT_ID = "[0-9a-f]{40}|[0-9a-f]{64}"
_VERSION = "[0-9][A-Za-z0-9.+~]{0,200}"
_IMAGE_DIGEST_SUFFIX = r"@sha256:[0-9a-f]{64}$"
_IMAGE_TAG_AND_DIGEST = r"(:[^:/@]+)?(@.*)?$"
_FETCH_SECONDS = 600


@dataclass(frozen=True)
class Replay:
    """A stage that is ready to run again."""

    plan: Plan
    job: Job
    # A work tree at the previous run's commit.
    source: Path
    # How the stage ended in the previous run.
    recorded: StageResult


@contextmanager
def prepare_replay(
    previous_run: PreviousRun, stage_name: str | None, checkout: Path, config_files: Sequence[str], warn: Warn
) -> Iterator[Replay]:
    """Check out the run's sources, and plan the stage there. They last as long as the block.

    Without `stage_name`, the stage is the one that failed. `config_files` are the files that the user gave with -f.
    """
    run = previous_run.run
    stage_id = _choose_stage(run, stage_name, warn)
    with _sources_of(run, checkout, warn) as sources:
        pipeline = load_configuration(sources, checkout, run, config_files, warn)
        plan = _plan_replay(pipeline, previous_run, stage_id, warn)
        yield Replay(plan, plan.jobs[stage_id], source=sources.root, recorded=run.stages[stage_id])


@contextmanager
def _sources_of(run: RunResult, checkout: Path, warn: Warn) -> Iterator[Repository]:
    """Yield a temporary clone at the run's commit, or the checkout itself if that may still have the run's edits."""
    repository = Repository(checkout)
    cone = Cone.of(run.sparse) if run.sparse else WHOLE
    cone = cone.with_files(layer.path for layer in run.configuration if layer.path)
    if run.edited and repository.exists and repository.commit() == run.commit and is_edited(repository, cone):
        warn("not matched: the uncommitted edits are those that the checkout has now, which the run may not have had")
        yield repository
        return
    with ExitStack() as cleanups:
        with stop_on_signals() as stop:
            repository = Repository(checkout, Deadline(stop))
            clone = cleanups.enter_context(temporary_clone(repository, cone))
            _check_out_run(clone, run, warn)
            for folder in check_out_submodules(clone, repository, cone):
                path = folder.relative_to(clone.root)
                warn(f"not matched: the submodule {path}, which stays empty since it is not checked out here")
            stop.check()
        yield clone


def require_meaningful_pass(run: RunResult, stage_id: str, replayed: StageResult) -> None:
    """Refuse to call a replay green if it may have passed only because it lacks the edits that broke the run."""
    if run.edited and replayed.status.succeeded and run.stages[stage_id].status.is_bad:
        raise UsageError(
            f"{stage_id} passed, but this says nothing about that run, whose uncommitted edits were not recorded",
            hint=f"To test the checkout as it is: ci-lib run {stage_id}",
        )


def _choose_stage(run: RunResult, name: str | None, warn: Warn) -> str:
    """Return the stage or cell to replay. Among those that `name` allows, one that did not pass comes first."""
    if not run.stages:
        raise UsageError(f"that run got no further than its plan, so it has no stage to replay: {run.reason}")
    candidate_ids = _stages_called(run, name)

    broken_ids = _broken_stages(run, candidate_ids)
    if broken_ids:
        chosen_id, *other_ids = broken_ids
        if other_ids:
            warn(f"replaying {chosen_id}; these did not pass either: {', '.join(other_ids)}")
        return chosen_id

    if name is None:
        raise UsageError(f"no stage failed in that run; name one of {', '.join(candidate_ids)}")
    # Any shard will do for chosen tests. Without such a choice, the first is replayed.
    if len({cell_id_of(stage_id, run.stages[stage_id]) for stage_id in candidate_ids}) > 1:
        cell_ids = ", ".join(candidate_ids)
        raise UsageError(f"{name} has several cells, and none of them failed in that run; name one of {cell_ids}")
    return candidate_ids[0]


def _stages_called(run: RunResult, name: str | None) -> list[str]:
    """Return the stage or cell of that name, or all the cells of a matrix. Without a name, return every stage."""
    if name is None:
        return list(run.stages)
    stage_ids = []
    for stage_id, stage in run.stages.items():
        matrix_name = stage_id.partition(".")[0]
        if name in (stage_id, cell_id_of(stage_id, stage), matrix_name):
            stage_ids.append(stage_id)
    if not stage_ids:
        hint = suggestion(name, run.stages) or f" It has: {', '.join(run.stages)}."
        raise UsageError(f"that run has no stage {name!r}.{hint}")
    return stage_ids


def _broken_stages(run: RunResult, stage_ids: Sequence[str]) -> list[str]:
    """Return the stages that failed, and then the faults. Those that were allowed to fail come last of all."""
    failed_ids = [stage_id for stage_id in stage_ids if run.stages[stage_id].status is Status.FAILED]
    fault_ids = [stage_id for stage_id in stage_ids if run.stages[stage_id].status is Status.FAULT]
    return sorted(failed_ids + fault_ids, key=lambda stage_id: run.stages[stage_id].allow_failure)


def _check_out_run(clone: Repository, run: RunResult, warn: Warn) -> None:
    """Check out the run's commit, merged with its base if the run was of a pull request."""
    commits = [commit for commit in (run.commit, run.base) if commit]
    if not run.commit or not all(is_commit_id(commit) for commit in commits):
        raise UsageError("that run recorded no commit", hint="To use its packages: ci-lib run --packages-from")
    for commit in commits:
        fetch_if_missing(clone, commit, run.pull_request)

    try:
        check_out_merged(clone, run.commit, run.base)
    except GitError as error:
        raise UsageError(f"cannot check out the sources of that run: {error}") from error

    if run.edited:
        warn("not matched: the uncommitted edits that the run had")
    elif run.tree and clone.tree() != run.tree:
        warn("not matched: the tree, because merging the run's commit with its base gives a different one here")


def is_commit_id(text: str) -> bool:
    return re.fullmatch(_COMMIT_ID, text) is not None


def fetch_if_missing(clone: Repository, commit: str, pull_request: int | None) -> None:
    # A server may refuse to hand out a commit by its id, so the names that may lead to it are tried too.
    refspecs = [commit]
    if pull_request is not None:
        refspecs.append(f"refs/pull/{pull_request}/head")
    refspecs.append("+refs/heads/*:refs/remotes/origin/*")
    for refspec in refspecs:
        if clone.commit(commit):
            return
        clone.try_run("fetch", "--quiet", "--no-tags", "origin", refspec, seconds=_FETCH_SECONDS)
    if not clone.commit(commit):
        raise UsageError(f"neither this repository nor its origin has the commit {commit}; fetch it first")


def load_configuration(
    clone: Repository, checkout: Path, run: RunResult, config_files: Sequence[str], warn: Warn
) -> Pipeline:
    """Load the run's configuration from its commit, with the user's own files laid over it."""
    layers = _trusted_layers(clone, run)

    # The user's own files are read where they are, unless the run's commit has them.
    committed_paths = {layer.path for layer in layers}
    for path in config_files:
        if os.path.relpath(path, checkout) in committed_paths:
            continue
        layer = read_as_layer(Path(path))
        # An overlay that the run has embedded would otherwise append the items of its `KEY+` a second time.
        if layer not in layers:
            layers.append(layer)
    if not layers:
        raise UsageError("that run's configuration was not in its commit", hint="Pass it with -f.")

    pipeline = load_layers(clone.root, layers)
    if digest(pipeline) != run.digest:
        warn("not matched: the configuration. If the run had an overlay that its commit lacks, pass it with -f")
    return pipeline


def _trusted_layers(clone: Repository, run: RunResult) -> list[Layer]:
    """Return the run's configuration files that its commit holds or vouches for.

    An overlay that is embedded in `run.json` could mount anything. It is used only if a Jenkinsfile in the
    commit has the digest of the whole configuration.
    """
    committed_layers = []
    other_layers = []
    for layer in run.configuration:
        if layer.path:
            _require_inside(clone, layer.path)
        if layer.path and (clone.root / layer.path).exists():
            committed_layers.append(layer)
        else:
            other_layers.append(layer)

    others_are_embedded = all(layer.text for layer in other_layers)
    if other_layers and others_are_embedded and _commit_has_digest_of(clone, run.configuration):
        return list(run.configuration)
    return committed_layers


def _require_inside(clone: Repository, path: str) -> None:
    is_relative_path = "\0" not in path and not os.path.isabs(path)
    if not is_relative_path or not files.is_inside(clone.root / path, clone.root):
        raise UsageError(f"the run names a configuration outside the checkout: {path[:LONGEST_QUOTED_PATH]!r}")


def _commit_has_digest_of(clone: Repository, layers: Sequence[Layer]) -> bool:
    pipeline = load_layers(clone.root, layers)
    jenkinsfile_entry = f"digest: '{digest(pipeline)}'"
    return clone.try_run("grep", "--quiet", "--fixed-strings", "-e", jenkinsfile_entry) is not None


def _plan_replay(pipeline: Pipeline, previous_run: PreviousRun, stage_id: str, warn: Warn) -> Plan:
    """Return a plan in which only this stage runs, on the files that the previous run built for it."""
    plan = _plan_as_recorded(pipeline, previous_run, stage_id, warn)
    job = _job_as_recorded(find_single_job(plan, stage_id), previous_run.run)
    plan = with_job(plan, job)
    plan = subset(plan, [stage_id], previous_run.results_for(job, plan), inputs_only=True)
    return plan.model_copy(update={"sets_baseline": False, "selected": (stage_id,), "packages_from": previous_run.name})


def _plan_as_recorded(pipeline: Pipeline, previous_run: PreviousRun, stage_id: str, warn: Warn) -> Plan:
    """Plan the stage and those that passed in the previous run, with that run's parameters and benchmarks."""
    run = previous_run.run
    cells = cells_of(pipeline)
    if stage_id not in cells:
        raise UsageError(f"the configuration in that run's commit has no stage {stage_id!r}")

    # Naming a stage overrides its condition, which could not be judged again: the changed files are not known here.
    passed_ids = [name for name, stage in run.stages.items() if name in cells and stage.status.succeeded]
    defined_benchmarks = cells[stage_id].stage.benchmarks
    benchmarks = [name for name in run.stages[stage_id].benchmarks if name in defined_benchmarks]
    parameters = previous_run.usable_parameters(pipeline, warn)
    return make_plan(
        pipeline,
        parameters,
        build_context_of(run),
        unknown_changes,
        stages=[stage_id, *passed_ids],
        benchmarks=benchmarks,
        version=run.version if _is_version(run.version) else None,
    )


def _is_version(text: str | None) -> bool:
    return text is not None and re.fullmatch(_VERSION, text) is not None


def build_context_of(run: RunResult) -> BuildContext:
    since = None
    if run.since and is_commit_id(run.since):
        since = run.since
    return BuildContext(
        trigger=run.trigger,
        branch=run.branch,
        tag=run.tag,
        pull_request=run.pull_request,
        fork=run.fork,
        revision=Revision(commit=run.commit, base=run.base, tree=run.tree, edited=run.edited, since=since),
    )


def _job_as_recorded(job: Job, run: RunResult) -> Job:
    """Return the job on the image that it had in the run, and with no inputs from stages that the run skipped."""
    skipped_ids = {stage_id for stage_id, stage in run.stages.items() if stage.status is Status.SKIPPED}
    package_inputs = tuple(needed for needed in job.package_inputs if needed.producer not in skipped_ids)
    outputs_from = tuple(producer for producer in job.outputs_from if producer not in skipped_ids)
    image = _pin_image(job.image, run, job.id) if job.image else None
    job = job.model_copy(update={"package_inputs": package_inputs, "outputs_from": outputs_from, "image": image})
    return with_stage(job, cache=None, allow_failure=False)


def _pin_image(image: Image, run: RunResult, stage_id: str) -> Image:
    """Return the image pinned to the digest that the stage ran on, or unpinned if that cannot be pulled.

    Only the digest comes from the run. The repository, which may be sent a login, comes from the configuration.
    """
    image = image.model_copy(update={"rebuild": None})
    digest_suffix = _recorded_digest_suffix(run.stages[stage_id])
    if not digest_suffix:
        return image
    # Some engines give a digest even to an image that never left the machine that built it.
    if image.dockerfile and not _was_pushed(digest_suffix, run):
        return image
    repository = _image_repository(image)
    if not repository:
        return image
    return Image.model_construct(ref=repository + digest_suffix, credentials=image.credentials)


def _recorded_digest_suffix(stage: StageResult) -> str | None:
    """Return the "@sha256:..." of the image that the stage ran on."""
    if not stage.image or not stage.image.digest:
        return None
    match = re.search(_IMAGE_DIGEST_SUFFIX, stage.image.digest)
    return match[0] if match else None


def _was_pushed(digest_suffix: str, run: RunResult) -> bool:
    for stage in run.stages.values():
        if any(reference.endswith(digest_suffix) for reference in stage.pushed.values()):
            return True
    return False


def _image_repository(image: Image) -> str | None:
    """Return the image's name without a tag or a digest, or None if this machine does not know it."""
    if image.registry:
        try:
            return address_of(image.registry)
        except BadAddress:
            return None
    if image.ref:
        return re.sub(_IMAGE_TAG_AND_DIGEST, "", str(image.ref), count=1)
    return None


def describe_mismatches(recorded: StageResult, replayed: StageResult) -> Iterator[str]:
    """Describe how the replay differed from the previous run, in what is known only once a stage has started."""
    if recorded.image and not replayed.image and replayed.status is not Status.FAULT:
        yield "the image, because the stage ran on the host"
    elif recorded.image and replayed.image and recorded.image.id != replayed.image.id:
        yield f"the image: {replayed.image.reference} is a different build from the one that the run had"

    recorded_gpus = _describe_gpus(recorded)
    replayed_gpus = _describe_gpus(replayed)
    if recorded_gpus != replayed_gpus:
        yield f"the GPU: the run had {recorded_gpus or 'none'}, and the replay had {replayed_gpus or 'none'}"

    regression = _first_regression_without_history(recorded, replayed)
    if regression:
        verdict = describe_verdict(regression)
        yield f"the perf history, so nothing here could confirm that {regression.title} is {verdict}"


def _describe_gpus(stage: StageResult) -> str:
    return ", ".join(f"{gpu.arch} {gpu.model}".strip() for gpu in stage.gpus)


def _first_regression_without_history(recorded: StageResult, replayed: StageResult) -> Measurement | None:
    """Return a regression of the previous run that the replay measured, but had no baseline to judge by."""
    keys_without_baseline = {
        measurement.key for measurement in measurements_of(replayed) if measurement.baseline is None
    }
    for measurement in measurements_of(recorded):
        if measurement.status == "regressed" and measurement.key in keys_without_baseline:
            return measurement
    return None
