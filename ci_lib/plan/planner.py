"""Makes a job of each cell: it evaluates every condition, fills every placeholder, and decides what is skipped."""

import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from ci_lib.config import conditions
from ci_lib.config.benchmarks import Benchmark
from ci_lib.config.containers import Image
from ci_lib.config.digest import definition_digest
from ci_lib.config.extensions import expand
from ci_lib.config.graph import Cell, PackageInput, cells_of
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.packages import Debs
from ci_lib.config.placeholders import Evaluate
from ci_lib.config.problems import suggestion
from ci_lib.config.resolve import as_variables, axis_values, resolve
from ci_lib.config.root_paths import Root
from ci_lib.config.steps import selects_tests
from ci_lib.config.tests import Suite
from ci_lib.config.validate_fields import problems_in
from ci_lib.errors import UsageError
from ci_lib.plan.changes import ChangedFiles
from ci_lib.plan.image_timeout import image_timeout
from ci_lib.plan.model import BuildContext, Job, skipped_need_reason
from ci_lib.plan.project import Project
from ci_lib.plan.rooting import image_from_top, stage_from_top
from ci_lib.plan.selection import Selection, select
from ci_lib.plan.trust import Trust, trust_for
from ci_lib.results import skips
from ci_lib.results.skips import SkipCause
from ci_lib.system.version_tags import version_of_tag

# Lists the paths that a build changes, or returns None if they are unknown. It is called only if a condition asks.
Changes = Callable[[], Sequence[str] | None]

_LONGEST_SHOWN_CONDITION = 70
# Whoever starts a build in any other way wants it, whatever has changed.
_AUTOMATIC_TRIGGERS = ("push", "pull_request")


@dataclass(frozen=True)
class _Skip:
    cause: SkipCause | None
    reason: str


_NOT_SELECTED = _Skip(SkipCause.NOT_SELECTED, skips.NOT_SELECTED_REASON)
# A stage that only publishes spares its agent the clone, and the image that it would get from `defaults`.
_WITHOUT_SESSION = {"checkout": False, "image": None, "gpu": None}


def read_parameters(pipeline: Pipeline, overrides: Mapping[str, str | bool]) -> dict[str, str | bool]:
    """Return every parameter's value in its type: the one in `overrides`, or else its default."""
    values = {name: parameter.default_value for name, parameter in pipeline.parameters.items()}
    for name, value in overrides.items():
        if name not in pipeline.parameters:
            listing = ", ".join(pipeline.parameters) or "none"
            hint = suggestion(name, pipeline.parameters) or f" The pipeline has: {listing}."
            raise UsageError(f"unknown parameter {name!r}.{hint}")
        try:
            values[name] = pipeline.parameters[name].read(value)
        except ValueError as error:
            raise UsageError(f"parameter {name}: {error}") from None
    return values


def trust_in(pipeline: Pipeline, facts: BuildContext) -> Trust:
    """Return what a build of this pipeline may do."""
    return trust_for(is_fork=facts.fork, forks_may_use_host=pipeline.jenkins.fork_host_stages)


def _unknown_changes() -> None:
    return None


def plan_jobs(
    pipeline: Pipeline,
    parameters: Mapping[str, str | bool],
    facts: BuildContext,
    changes: Changes = _unknown_changes,
    stages: Collection[str] = (),
    benchmarks: Collection[str] = (),
    project: Project | None = None,
) -> dict[str, Job]:
    """Return one job for each cell, each after those that it waits for.

    `stages` and `benchmarks` limit the run to those and what they need. Naming one overrides its own `when`.
    Without `project`, every changed file concerns the pipeline.
    """
    cells = cells_of(pipeline)
    selection = select(cells, stages, benchmarks)
    project = project or Project(root=pipeline.root)
    changed_files = _changed_files(facts, changes, project)
    if facts.trigger in _AUTOMATIC_TRIGGERS and not stages and not changed_files.concern_project:
        skip = _Skip(SkipCause.OTHER_PROJECT, f"the change does not concern {project.root}")
        return {cell.id: _skipped_job(cell, skip) for cell in cells.values()}

    planner = _Planner(pipeline, parameters, facts, changed_files, selection)
    jobs = planner.plan_stages(cells)
    if not trust_in(pipeline, facts).may_push_images:
        return jobs

    image_cells = [cell for cell in cells.values() if cell.image_to_push]
    for cell in image_cells:
        # Jenkins pushes the images that its build uses. A maintainer pushes only by naming the image's stage,
        # and then pushes what the whole pipeline would use.
        if cell.id in selection.named:
            whole_pipeline = plan_jobs(pipeline, parameters, facts, changes, project=project)
            jobs[cell.id] = _image_job(cell, whole_pipeline, pipeline)
        elif cell.id in selection.included and facts.trigger != "local":
            jobs[cell.id] = _image_job(cell, jobs, pipeline)
    return jobs


def fails_fast(
    pipeline: Pipeline, parameters: Mapping[str, str | bool], facts: BuildContext, changes: Changes, project: Project
) -> bool:
    """Return whether the pipeline's `fail_fast` holds in this run."""
    if pipeline.fail_fast is None:
        return False
    build_values = _build_values(pipeline, facts, _changed_files(facts, changes, project))
    try:
        return conditions.holds(pipeline.fail_fast, {**build_values, **parameters})
    except ValueError as error:
        raise UsageError(f"fail_fast: {error}") from None


def _image_job(cell: Cell, jobs: Mapping[str, Job], pipeline: Pipeline) -> Job:
    """Return the job that pushes each variant of the cell's image that `jobs` use. Its arguments may vary by cell."""
    variants = {}
    for job in jobs.values():
        if job.image and job.image_name == cell.image_to_push:
            variants[job.image.model_dump_json()] = job.image
    if not variants:
        return _skipped_job(cell, _Skip(None, "no stage that runs uses the image"))
    timeout = image_timeout(str(cell.image_to_push), pipeline, jobs.values())
    return Job(
        id=cell.id,
        action="run",
        stage=cell.stage.model_copy(update={"timeout": timeout}),
        image_name=cell.image_to_push,
        images_to_push=tuple(variants.values()),
    )


def _skipped_job(cell: Cell, skip: _Skip) -> Job:
    return Job(
        id=cell.id,
        action="skipped",
        reason=skip.reason,
        skip_cause=skip.cause,
        stage=Stage(),
        waits_for=tuple(cell.waits_for),
        is_shard=cell.shard is not None,
    )


def _changed_files(facts: BuildContext, changes: Changes, project: Project) -> ChangedFiles:
    if facts.trigger == "schedule":
        # A scheduled build tests everything, whatever the last commit changed.
        changes = _unknown_changes
    return ChangedFiles(changes, project)


def _build_values(pipeline: Pipeline, facts: BuildContext, changed_files: ChangedFiles) -> dict[str, object]:
    """Return what a condition may use beside parameters and axes."""
    tag = facts.tag or ""
    return {
        "branch": facts.branch,
        "tag": tag,
        "version_tag": tag if version_of_tag(tag, pipeline.tag_prefix) else "",
        "pull_request": facts.pull_request,
        "trigger": facts.trigger,
        "changed": changed_files.changed,
        "only_changed": changed_files.only_changed,
    }


class _Planner:
    """Plans the cells of one run in order, since a cell's job depends on the jobs of its needs."""

    def __init__(
        self,
        pipeline: Pipeline,
        parameters: Mapping[str, str | bool],
        facts: BuildContext,
        changed_files: ChangedFiles,
        selection: Selection,
    ) -> None:
        self._pipeline = pipeline
        self._parameters = parameters
        self._selection = selection
        self._is_local = facts.trigger == "local"
        self._is_pull_request = facts.pull_request is not None or facts.fork
        self._trust = trust_in(pipeline, facts)
        self._build_values = _build_values(pipeline, facts, changed_files)
        self._root = Root(pipeline.root)
        self._reason_for_all_tests = _reason_for_all_tests(pipeline, facts)
        self._jobs: dict[str, Job] = {}

    def plan_stages(self, cells: Mapping[str, Cell]) -> dict[str, Job]:
        """Return a job for each cell. Those that push images are skipped, since it is not yet known who uses them."""
        for cell in cells.values():
            try:
                job = self._plan_cell(cell)
                self._jobs[cell.id] = self._waiting_through_skips(job, cells) if job.stage.publish else job
            except ValidationError as error:
                raise UsageError(f"{cell.id}: {problems_in(error)[0].message}") from None
            except ValueError as error:
                raise UsageError(f"{cell.id}: {error}") from None
        return self._jobs

    def _waiting_through_skips(self, job: Job, cells: Mapping[str, Cell]) -> Job:
        """Let a release wait for the needs of the skipped stages before it, which would not pass a failure on."""
        upstream_ids = set(job.waits_for)
        needs_of_skipped: list[str] = []
        for earlier in reversed(self._jobs.values()):
            if earlier.id in upstream_ids:
                upstream_ids.update(earlier.waits_for)
                if earlier.action == "skipped":
                    needs_of_skipped += earlier.waits_for
        more_ids = tuple(
            need for need in dict.fromkeys(needs_of_skipped) if need not in job.waits_for and not self._is_skipped(need)
        )
        optional_ids = tuple(need for need in more_ids if cells[need].stage.allow_failure)
        waits = {
            "waits_for": job.waits_for + more_ids,
            "needs_allowed_to_fail": job.needs_allowed_to_fail + optional_ids,
        }
        return job.model_copy(update=waits)

    def _plan_cell(self, cell: Cell) -> Job:
        if cell.image_to_push or cell.id not in self._selection.included:
            return _skipped_job(cell, _NOT_SELECTED)

        cell_values = {**self._parameters, **axis_values(cell)}
        condition_values = {**self._build_values, **cell_values}

        def evaluate(condition: str) -> bool:
            return conditions.holds(condition, condition_values)

        skip = (
            self._skip_for_condition(cell, evaluate)
            or self._skip_for_publishing(cell)
            or self._skip_for_needs(cell)
            or self._skip_for_packages(cell)
            or self._skip_for_secrets(cell)
        )
        if skip:
            return _skipped_job(cell, skip)

        benchmarks = self._benchmarks_to_run(cell, evaluate)
        suites = self._suites_to_run(cell, evaluate)
        steps = [step for step in cell.stage.run if _holds(step, evaluate)]
        if not benchmarks and not suites and not steps and not cell.stage.publish:
            return _skipped_job(cell, _Skip(SkipCause.CONDITION, f"the conditions of its {_work_of(cell)} are false"))

        values = as_variables(cell_values)
        packages = {
            name: _short_form(source) for name, source in cell.stage.packages.items() if _holds(source, evaluate)
        }
        work = {"run": steps, "tests": suites, "benchmarks": benchmarks, "packages": packages}
        unresolved_stage = cell.stage.model_copy(update={"matrix": [], **work})
        if not unresolved_stage.needs_session:
            unresolved_stage = unresolved_stage.model_copy(update=_WITHOUT_SESSION)
        stage = stage_from_top(resolve(unresolved_stage, values, evaluate), self._root)
        if stage.image is None and not self._trust.may_run_on_host:
            return _skipped_job(cell, _Skip(SkipCause.FORK, skips.FORK_HOST_REASON))
        return self._running_job(cell, stage, values, evaluate)

    def _skip_for_condition(self, cell: Cell, evaluate: Evaluate) -> _Skip | None:
        condition = cell.stage.when
        if not condition or self._is_condition_overridden(cell) or evaluate(condition):
            return None
        shown_condition = textwrap.shorten(condition, _LONGEST_SHOWN_CONDITION, placeholder=" ...")
        return _Skip(SkipCause.CONDITION, f"its condition is false: {shown_condition}")

    def _is_condition_overridden(self, cell: Cell) -> bool:
        if cell.id not in self._selection.named:
            return False
        # A comment must not make a pull request publish, so on Jenkins a stage with secrets keeps its condition.
        return self._is_local or not (cell.stage.secrets or cell.stage.publish)

    def _skip_for_publishing(self, cell: Cell) -> _Skip | None:
        if not cell.stage.publish:
            return None
        if self._is_pull_request:
            return _Skip(SkipCause.NOT_PUBLISHING, "a pull request publishes nothing")
        if self._is_local and cell.id not in self._selection.named:
            return _Skip(SkipCause.NOT_PUBLISHING, "a local run publishes only if the stage is named")
        return None

    def _skip_for_needs(self, cell: Cell) -> _Skip | None:
        for group in cell.needs:
            if not all(self._is_skipped(need) for need in group):
                continue
            if any(self._jobs[need].skip_cause is SkipCause.FORK for need in group):
                return _Skip(SkipCause.FORK, skips.FORK_NEED_REASON)
            reason = skipped_need_reason(group)
            if cell.id in self._selection.named:
                reason += "; name that too to run both"
            return _Skip(SkipCause.SKIPPED_NEED, reason)
        return None

    def _skip_for_packages(self, cell: Cell) -> _Skip | None:
        names = dict.fromkeys(package.package.partition(".")[0] for package in cell.package_inputs)
        for name in names:
            copies = [package for package in cell.package_inputs if package.package.partition(".")[0] == name]
            if not any(map(self._is_made, copies)):
                return _Skip(SkipCause.SKIPPED_NEED, f"it takes the package {name}, whose condition is false")
        return None

    def _is_made(self, package: PackageInput) -> bool:
        return package.package.partition(".")[0] in self._jobs[package.producer].stage.packages

    def _skip_for_secrets(self, cell: Cell) -> _Skip | None:
        if cell.stage.secrets and not self._trust.may_use_secrets:
            return _Skip(SkipCause.FORK, skips.FORK_SECRET_REASON)
        return None

    def _is_skipped(self, job_id: str) -> bool:
        return self._jobs[job_id].action == "skipped"

    def _suites_to_run(self, cell: Cell, evaluate: Evaluate) -> dict[str, Suite]:
        if cell.id in self._selection.measuring:
            # Whoever asks for a benchmark does not want to wait for the stage's tests.
            return {}
        return {name: suite for name, suite in cell.stage.tests.items() if not suite.when or evaluate(suite.when)}

    def _benchmarks_to_run(self, cell: Cell, evaluate: Evaluate) -> dict[str, Benchmark]:
        benchmarks = {}
        for name, benchmark in cell.stage.benchmarks.items():
            if cell.id in self._selection.measuring:
                should_run = name in self._selection.benchmarks
            else:
                should_run = not benchmark.when or evaluate(benchmark.when)
            if should_run:
                benchmarks[name] = _with_strict_decided(benchmark, evaluate)
        return benchmarks

    def _running_job(self, cell: Cell, stage: Stage, values: Mapping[str, str], evaluate: Evaluate) -> Job:
        """Return the job of a cell that is to run. `stage` is the cell's stage, resolved with `values`."""
        # Resolving has decided any choice of image.
        assert stage.image is None or isinstance(stage.image, str)
        uncached_parameters = self._uncached_parameters(stage)
        package_inputs = [package for package in cell.package_inputs if self._is_made(package)]
        fetched_packages = [taken.package for taken in package_inputs if taken.package in cell.fetched_packages]
        outputs_from = [producer for producer in cell.outputs_from if not self._is_skipped(producer)]
        return Job(
            id=cell.id,
            action="run",
            stage=stage,
            root=self._root.folder,
            image=self._resolve_image(stage.image, values, evaluate),
            image_name=stage.image,
            uncached_parameters=uncached_parameters,
            variables=_script_variables(stage, values, uncached_parameters),
            needs=tuple(cell.needs),
            waits_for=tuple(cell.waits_for),
            needs_allowed_to_fail=tuple(cell.needs_allowed_to_fail),
            package_inputs=tuple(package_inputs),
            published_packages=tuple(fetched_packages) if stage.publish else (),
            outputs_from=tuple(outputs_from),
            is_shard=cell.shard is not None,
            shard=cell.shard,
            definition=definition_digest(cell.stage) if selects_tests(stage.run) else "",
            reason_for_all_tests=self._reason_for_all_tests if selects_tests(stage.run) else "",
        )

    def _resolve_image(self, name: str | None, values: Mapping[str, str], evaluate: Evaluate) -> Image | None:
        if not name:
            return None
        if name not in self._pipeline.images:
            return Image(ref=name)
        image = image_from_top(resolve(self._pipeline.images[name], values, evaluate), self._root)
        should_rebuild = image.rebuild is not None and evaluate(image.rebuild)
        return image.model_copy(update={"rebuild": "true" if should_rebuild else None})

    def _uncached_parameters(self, stage: Stage) -> tuple[str, ...]:
        if stage.cache is None or stage.cache.parameters is None:
            return ()
        return tuple(name for name in self._parameters if name not in stage.cache.parameters)


def _reason_for_all_tests(pipeline: Pipeline, facts: BuildContext) -> str:
    """Return why a run of this kind builds every test, or nothing if it may select."""
    if facts.tag:
        return "this is a build of a tag"
    if facts.trigger == "schedule":
        return "this is a scheduled build"
    if facts.is_branch(pipeline.main_branch) and not facts.revision.edited:
        return "this is a build of the main branch"
    return ""


def _holds(part: object, evaluate: Evaluate) -> bool:
    """Return whether a step or a package counts in this run. Their short forms have no condition."""
    condition = getattr(part, "when", None)
    return condition is None or evaluate(condition)


def _short_form(source: object) -> object:
    return source.debs if isinstance(source, Debs) and source.budget is None else source


def _work_of(cell: Cell) -> str:
    parts = {"steps": cell.stage.run, "tests": cell.stage.tests, "benchmarks": cell.stage.benchmarks}
    return " and ".join(name for name, part in parts.items() if part)


def _with_strict_decided(benchmark: Benchmark, evaluate: Evaluate) -> Benchmark:
    """Return the benchmark as a plan holds it, where `strict` is there only if its condition is true."""
    if benchmark.strict and not evaluate(benchmark.strict):
        return benchmark.model_copy(update={"strict": None})
    return benchmark


def _script_variables(stage: Stage, values: Mapping[str, str], uncached_parameters: Collection[str]) -> dict[str, str]:
    """Return the variables that a stage's scripts get: the parameters, the values of the axes, and its `env`."""
    # A script that could see a parameter outside its cache key might depend on it, and be reused wrongly.
    variables = {name: value for name, value in values.items() if name not in uncached_parameters}
    for name, value in (stage.env or {}).items():
        # A null, or a choice without an `else`, sets nothing.
        if not isinstance(value, str):
            continue
        if name in variables:
            # The value may extend a parameter or an axis.
            variables[name] = expand(name, value, {name: variables[name]})
        else:
            variables[name] = value
    return variables
