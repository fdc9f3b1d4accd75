"""Judges every condition and fills every placeholder."""

import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pydantic import ValidationError

from ci_lib.config import conditions
from ci_lib.config.benchmarks import Benchmark
from ci_lib.config.graph import Cell, cells_of
from ci_lib.config.model import Image, Pipeline, Stage
from ci_lib.config.patterns import check_change_globs
from ci_lib.config.problems import suggestion
from ci_lib.config.resolve import as_variables, axis_values, resolve
from ci_lib.config.validate_fields import problems_in
from ci_lib.errors import UsageError
from ci_lib.plan.model import BuildContext, Job, skipped_need
from ci_lib.plan.trust import Trust, trust_for
from ci_lib.results import skips
from ci_lib.results.skips import SkipCause
from ci_lib.system import globs


@dataclass(frozen=True)
class _Skip:
    cause: SkipCause | None
    reason: str


_NOT_SELECTED = _Skip(SkipCause.NOT_SELECTED, skips.NOT_SELECTED_REASON)

# Asked only if a condition needs it. None means that the changes are unknown.
Changes = Callable[[], Sequence[str] | None]


def read_parameters(pipeline: Pipeline, given: Mapping[str, str | bool]) -> dict[str, str | bool]:
    """Every parameter's value, in its type."""
    values = {name: parameter.default_value for name, parameter in pipeline.parameters.items()}
    for name, value in given.items():
        if name not in values:
            hint = suggestion(name, values) or f" The pipeline has: {', '.join(values) or 'none'}."
            raise UsageError(f"unknown parameter {name!r}.{hint}")
        try:
            values[name] = pipeline.parameters[name].read(value)
        except ValueError as error:
            raise UsageError(f"parameter {name}: {error}") from None
    return values


def plan_jobs(
    pipeline: Pipeline,
    parameters: Mapping[str, str | bool],
    facts: BuildContext,
    changes: Changes = lambda: None,
    stages: Collection[str] = (),
    benchmarks: Collection[str] = (),
) -> dict[str, Job]:
    """One job for each cell, each after those it waits for. Naming a stage or a benchmark overrides its own `when`."""
    cells = cells_of(pipeline)
    named = _named(cells, stages)
    measuring = _measuring([cell for cell in cells.values() if cell.id in named or not stages], benchmarks)
    selected = _with_needs(cells, named or measuring) if stages or benchmarks else cells.keys()
    trust = trust_in(pipeline, facts)
    planner = _Planner(pipeline, parameters, facts, trust, _builtins(facts, changes))
    jobs: dict[str, Job] = {}
    for cell in cells.values():
        try:
            if cell.image_to_push:
                jobs[cell.id] = _skipped(cell, _NOT_SELECTED)  # until its users are known
                continue
            skip = planner.skip_reason(cell, jobs, cell.id in named) if cell.id in selected else _NOT_SELECTED
            only = benchmarks if cell.id in measuring else ()
            jobs[cell.id] = _skipped(cell, skip) if skip else planner.job(cell, jobs, only)
        except ValidationError as error:
            raise UsageError(f"{cell.id}: {problems_in(error)[0].message}") from None
        except ValueError as error:
            raise UsageError(f"{cell.id}: {error}") from None
    for cell in cells.values():
        # Jenkins pushes; a maintainer does only when asking for it, and then for the whole pipeline.
        if not cell.image_to_push or not trust.may_push_images:
            continue
        if cell.id in named:
            jobs[cell.id] = _pushing(cell, plan_jobs(pipeline, parameters, facts, changes))
        elif cell.id in selected and facts.trigger != "local":
            jobs[cell.id] = _pushing(cell, jobs)
    return jobs


def _pushing(cell: Cell, jobs: Mapping[str, Job]) -> Job:
    forms = {
        job.image.model_dump_json(): job.image
        for job in jobs.values()
        if job.image and job.image_name == cell.image_to_push
    }
    if not forms:
        return _skipped(cell, _Skip(None, "no stage that runs uses the image"))
    return Job(
        id=cell.id, action="run", stage=cell.stage, image_name=cell.image_to_push, images_to_push=tuple(forms.values())
    )


def trust_in(pipeline: Pipeline, facts: BuildContext) -> Trust:
    return trust_for(is_fork=facts.fork, forks_may_use_host=pipeline.jenkins.fork_host_stages)


def _named(cells: Mapping[str, Cell], names: Collection[str]) -> set[str]:
    known = {name for cell in cells.values() for name in (cell.name, cell.id)}
    for name in names:
        if name not in known:
            raise UsageError(f"unknown stage {name!r}.{suggestion(name, known) or ' See: ci-lib plan'}")
    return {cell.id for cell in cells.values() if cell.id in names or cell.name in names}


def _measuring(cells: Sequence[Cell], benchmarks: Collection[str]) -> set[str]:
    known = {name for cell in cells for name in cell.stage.benchmarks}
    for name in benchmarks:
        if name not in known:
            hint = suggestion(name, known) or f" These stages have: {', '.join(sorted(known)) or 'none'}."
            raise UsageError(f"unknown benchmark {name!r}.{hint}")
    return {cell.id for cell in cells if cell.stage.benchmarks.keys() & set(benchmarks)}


def _with_needs(cells: Mapping[str, Cell], named: set[str]) -> set[str]:
    selected = set(named)
    for cell in reversed(list(cells.values())):
        if cell.id in selected:
            selected.update(cell.waits_for)
    return selected


def _builtins(facts: BuildContext, changes: Changes) -> dict[str, object]:
    @cache
    def paths() -> Sequence[str]:
        return () if facts.trigger == "schedule" else changes() or ()

    @cache  # every cell of a matrix asks the same
    def count(patterns: tuple[str, ...]) -> int:
        check_change_globs(patterns)
        return sum(map(globs.matcher(patterns), paths()))

    def matching(arguments: tuple[object, ...]) -> int:
        flat = [item for given in arguments for item in (given if isinstance(given, list | tuple) else [given])]
        if not all(isinstance(item, str) for item in flat):
            raise ValueError("a glob must be text")
        return count(tuple(flat))

    return {
        "branch": facts.branch,
        "tag": facts.tag or "",
        "pull_request": facts.pull_request,
        "trigger": facts.trigger,
        "changed": lambda *patterns: matching(patterns) > 0 or not paths(),
        "only_changed": lambda *patterns: matching(patterns) == len(paths()) > 0,
    }


def _decided(benchmark: Benchmark, judge: Callable[[str], bool]) -> Benchmark:
    """In a plan, `strict` is there only if it holds."""
    if benchmark.strict and not judge(benchmark.strict):
        return benchmark.model_copy(update={"strict": None})
    return benchmark


def _skipped(cell: Cell, skip: _Skip) -> Job:
    return Job(
        id=cell.id,
        action="skipped",
        reason=skip.reason,
        skip_cause=skip.cause,
        stage=Stage(),
        waits_for=tuple(cell.waits_for),
    )


@dataclass(frozen=True)
class _Planner:
    pipeline: Pipeline
    parameters: Mapping[str, str | bool]
    facts: BuildContext
    trust: Trust
    builtins: Mapping[str, object]

    def skip_reason(self, cell: Cell, earlier: Mapping[str, Job], is_named: bool) -> _Skip | None:
        # A comment must not make a pull request publish, so on Jenkins a stage with secrets keeps its condition.
        overridden = is_named and (self.facts.trigger == "local" or not cell.stage.secrets)
        if cell.stage.when and not overridden and not self._judge(cell)(cell.stage.when):
            condition = textwrap.shorten(cell.stage.when, 70, placeholder=" ...")
            return _Skip(SkipCause.CONDITION, f"its condition is false: {condition}")
        for group in cell.needs:
            if all(earlier[need].action == "skipped" for need in group):
                if any(earlier[need].skip_cause is SkipCause.FORK for need in group):
                    return _Skip(SkipCause.FORK, skips.FORK_NEED_REASON)
                advice = "; name that too to run both" if is_named else ""
                return _Skip(SkipCause.SKIPPED_NEED, skipped_need(group) + advice)
        if cell.stage.secrets and not self.trust.may_use_secrets:
            return _Skip(SkipCause.FORK, skips.FORK_SECRET_REASON)
        return None

    def job(self, cell: Cell, earlier: Mapping[str, Job], only: Collection[str]) -> Job:
        values, judge = as_variables({**self.parameters, **axis_values(cell)}), self._judge(cell)
        benchmarks = {
            name: _decided(benchmark, judge)
            for name, benchmark in cell.stage.benchmarks.items()
            if (name in only if only else not benchmark.when or judge(benchmark.when))
        }
        if not benchmarks and not cell.stage.run:
            return _skipped(cell, _Skip(SkipCause.CONDITION, "the conditions of its benchmarks are false"))
        stage = resolve(cell.stage.model_copy(update={"matrix": [], "benchmarks": benchmarks}), values, judge)
        assert stage.image is None or isinstance(stage.image, str)
        if stage.image is None and not self.trust.may_run_on_host:
            return _skipped(cell, _Skip(SkipCause.FORK, skips.FORK_HOST_REASON))
        image = Image(ref=stage.image) if stage.image else None
        if stage.image in self.pipeline.images:
            image = resolve(self.pipeline.images[stage.image], values, judge)
            image = image.model_copy(update={"rebuild": "true" if image.rebuild and judge(image.rebuild) else None})
        counted = stage.cache.parameters if stage.cache else None
        hidden = tuple(name for name in self.parameters if counted is not None and name not in counted)
        variables = {name: value for name, value in values.items() if name not in hidden}
        return Job(
            id=cell.id,
            action="run",
            stage=stage,
            image=image,
            image_name=stage.image,
            uncached_parameters=hidden,
            variables=variables | {name: text for name, text in (stage.env or {}).items() if isinstance(text, str)},
            needs=tuple(cell.needs),
            waits_for=tuple(cell.waits_for),
            needs_allowed_to_fail=tuple(cell.needs_allowed_to_fail),
            package_inputs=tuple(
                package_input
                for package_input in cell.package_inputs
                if earlier[package_input.producer].action != "skipped"
            ),
            outputs_from=tuple(need for need in cell.outputs_from if earlier[need].action != "skipped"),
        )

    def _judge(self, cell: Cell) -> Callable[[str], bool]:
        values = {**self.builtins, **self.parameters, **axis_values(cell)}
        return lambda condition: conditions.holds(condition, values)
