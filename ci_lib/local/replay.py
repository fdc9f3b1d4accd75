"""`ci-lib replay`: one stage of an earlier run, on that run's commit, image, parameters and packages."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_lib.config.digest import digest
from ci_lib.config.graph import cells_of
from ci_lib.config.loading import layer_of, load_layers
from ci_lib.config.model import Image, Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.config.services import address_of
from ci_lib.errors import BadAddress, UsageError
from ci_lib.jenkins.agent.checkout import check_out_merged
from ci_lib.lifecycle.start import make_plan
from ci_lib.local.previous_run import PreviousRun
from ci_lib.local.revisions import borrowed_clone, fill_submodules
from ci_lib.local.shell import one_job
from ci_lib.perf.verdicts import verdict
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.run import Revision, RunResult, StageResult, Status
from ci_lib.system import files
from ci_lib.system.git import GitError, Repository

Warn = Callable[[str], None]
_COMMIT = "[0-9a-f]{40}|[0-9a-f]{64}"
_FETCH_SECONDS = 600


@dataclass(frozen=True)
class Replay:
    plan: Plan
    job: Job
    source: Path
    recorded: StageResult


@contextmanager
def prepare(
    previous_run: PreviousRun, stage: str | None, checkout: Path, overlays: Sequence[str], warn: Warn
) -> Iterator[Replay]:
    run, repository = previous_run.run, Repository(checkout)
    id_ = _choose_stage(run, stage, warn)
    with borrowed_clone(repository) as clone:
        _check_out(clone, run, warn)
        fill_submodules(clone, repository)
        pipeline = _configuration(clone, checkout, run, overlays, warn)
        plan = _plan(pipeline, previous_run, id_, warn)
        yield Replay(plan, plan.jobs[id_], clone.root, run.stages[id_])


def _choose_stage(run: RunResult, name: str | None, warn: Warn) -> str:
    if not run.stages:
        raise UsageError(f"that run got no further than its plan: {run.reason}")
    named = [id_ for id_ in run.stages if name in (None, id_, id_.partition(".")[0])]
    if not named:
        hint = suggestion(str(name), run.stages) or f" It has: {', '.join(run.stages)}."
        raise UsageError(f"that run has no stage {name!r}.{hint}")
    bad = [id_ for status in (Status.FAILED, Status.FAULT) for id_ in named if run.stages[id_].status is status]
    bad.sort(key=lambda id_: run.stages[id_].allow_failure)
    if len(bad) > 1:
        warn(f"replaying {bad[0]}; these did not pass either: {', '.join(bad[1:])}")
    if not bad and (name is None or len(named) > 1):
        raise UsageError(f"no stage failed there; name one of {', '.join(named)}")
    return (bad or named)[0]


def _check_out(clone: Repository, run: RunResult, warn: Warn) -> None:
    commits = list(filter(None, (run.commit, run.base)))
    if not run.commit or not all(re.fullmatch(_COMMIT, commit) for commit in commits):
        raise UsageError("that run recorded no commit. To use its packages: ci-lib run --packages-from")
    for commit in commits:
        # A server may hand a commit out only under a name.
        for wanted in commit, f"refs/pull/{run.pull_request}/head", "+refs/heads/*:refs/remotes/origin/*":
            if not clone.commit(commit):
                clone.try_run("fetch", "--quiet", "--no-tags", "origin", wanted, seconds=_FETCH_SECONDS)
        if not clone.commit(commit):
            raise UsageError(f"neither this repository nor its origin has the commit {commit}; fetch it first")
    try:
        check_out_merged(clone, run.commit, run.base)
    except GitError as error:
        raise UsageError(f"cannot make the tree of that run again: {error}") from error
    if run.edited:
        warn("not matched: the uncommitted edits that the run had")
    elif run.tree and clone.tree() != run.tree:
        warn("not matched: the tree, since merging the recorded head and base gives another here")


def _configuration(clone: Repository, checkout: Path, run: RunResult, overlays: Sequence[str], warn: Warn) -> Pipeline:
    """From the commit. An embedded overlay could mount anything, so a Jenkinsfile there must vouch for it."""
    for path in filter(None, (layer.path for layer in run.configuration)):
        if "\0" in path or os.path.isabs(path) or not files.is_inside(clone.root / path, clone.root):
            raise UsageError(f"the run names a configuration outside the checkout: {path[:200]!r}")
    layers = [layer for layer in run.configuration if layer.path and (clone.root / layer.path).exists()]
    if len(layers) < len(run.configuration) and all(layer.text or layer in layers for layer in run.configuration):
        whole = digest(load_layers(clone.root, run.configuration))
        if clone.try_run("grep", "--quiet", "--fixed-strings", "-e", f"digest: '{whole}'") is not None:
            layers = list(run.configuration)
    # The user's own files are read where they are, unless the run's commit has them.
    given = [Path(path) for path in overlays if os.path.relpath(path, checkout) not in (each.path for each in layers)]
    layers += [layer_of(path) for path in given]
    if not layers:
        raise UsageError("that run's configuration was not in its commit; pass it with -f")
    pipeline = load_layers(clone.root, layers)
    if digest(pipeline) != run.digest:
        warn("not matched: the configuration. If the run had an overlay that its commit lacks, pass it with -f")
    return pipeline


def _plan(pipeline: Pipeline, previous_run: PreviousRun, id_: str, warn: Warn) -> Plan:
    run, cells = previous_run.run, cells_of(pipeline)
    if id_ not in cells:
        raise UsageError(f"the configuration of that commit has no stage {id_!r}")
    since = run.since if re.fullmatch(_COMMIT, run.since or "") else None
    revision = Revision(commit=run.commit, base=run.base, tree=run.tree, since=since)
    facts = BuildContext(
        trigger=run.trigger,
        branch=run.branch,
        tag=run.tag,
        pull_request=run.pull_request,
        fork=run.fork,
        revision=revision,
    )
    # Named, so that no condition is judged again: what changed in that build is not known here.
    ran = [name for name, stage in run.stages.items() if name in cells and stage.status.succeeded]
    measured = [name for name in run.stages[id_].benchmarks if name in cells[id_].stage.benchmarks]
    parameters = previous_run.parameters(pipeline, warn)
    plan = make_plan(pipeline, parameters, facts, lambda: None, stages=[id_, *ran], benchmarks=measured)
    job = one_job(plan, id_)
    skipped = {name for name, stage in run.stages.items() if stage.status is Status.SKIPPED}
    update = {
        "package_inputs": tuple(
            package_input for package_input in job.package_inputs if package_input.producer not in skipped
        ),
        "outputs_from": tuple(need for need in job.outputs_from if need not in skipped),
        "image": job.image and _recorded_image(job.image, run, id_),
    }
    job = with_stage(job.model_copy(update=update), cache=None, allow_failure=False)
    plan = with_job(plan, job)
    only = subset(plan, [id_], dict.fromkeys(job.producers, StageResult(status=Status.CACHED)), inputs_only=True)
    supplied = {}
    for producer in job.producers:
        if not (result := previous_run.result_for(plan.jobs[producer], only)):
            raise UsageError(
                f"{id_} takes files from {producer}, which made none in that run. Replay that stage instead."
            )
        supplied[producer] = result
    plan = subset(plan, [id_], supplied, inputs_only=True)
    return plan.model_copy(update={"sets_baseline": False, "selected": (id_,)})


def _recorded_image(image: Image, run: RunResult, id_: str) -> Image:
    """Only the digest is the run's. The repository, which may get a login, is the configuration's."""
    image = image.model_copy(update={"rebuild": None})
    used = run.stages[id_].image
    found = re.search(r"@sha256:[0-9a-f]{64}$", (used and used.digest) or "")
    pushed = (reference for stage in run.stages.values() for reference in stage.pushed.values())
    if found and image.dockerfile and not any(reference.endswith(found[0]) for reference in pushed):
        return image  # some engines give a digest to an image that never left the machine
    try:
        repository = re.sub(r"(:[^:/@]+)?(@.*)?$", "", str(image.ref), count=1) if image.ref else None
        repository = address_of(image.registry) if image.registry else repository
    except BadAddress:
        return image
    if not found or not repository:
        return image
    return Image.model_construct(ref=repository + found[0], credentials=image.credentials)


def unmatched(recorded: StageResult, replayed: StageResult) -> Iterator[str]:
    """What differed, of the things that are known only once the stage has started."""
    if recorded.image and not replayed.image and replayed.status is not Status.FAULT:
        yield "the image, since the stage ran on the host"
    elif recorded.image and replayed.image and recorded.image.id != replayed.image.id:
        yield f"the image: {replayed.image.reference} is not the very one that the run had"
    then, now = (", ".join(f"{gpu.arch} {gpu.model}".strip() for gpu in each.gpus) for each in (recorded, replayed))
    if then != now:
        yield f"the GPU: the run had {then or 'none'}, and this had {now or 'none'}"
    regressed = [
        each for result in recorded.benchmarks.values() for each in result.measurements if each.status == "regressed"
    ]
    baselines = {each.key: each.baseline for result in replayed.benchmarks.values() for each in result.measurements}
    if unknown := [each for each in regressed if each.key in baselines and baselines[each.key] is None]:
        yield f"the perf history, so nothing here could confirm that {unknown[0].title} is {verdict(unknown[0])}"
