"""Runs benchmark cases on a stage's base, for the paired gate. The base is set up only once a case must run there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ci_lib.errors import CiLibError, Interrupted
from ci_lib.executor.base import open_base
from ci_lib.executor.benchmarks.cases import CaseRunner, case_heading, open_case_runner
from ci_lib.executor.context import StageContext
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.finding_base import Base, BaseUnavailable, find_base
from ci_lib.perf.formats.model import Row
from ci_lib.results.benchmarks import BenchmarkResult, result_title

_MOST_FAILURES_NOTED = 5


@contextmanager
def open_base_stage(context: StageContext, gpu: str) -> Iterator["BaseStage | None"]:
    """Yield the base of a stage that has a history to be judged by, or None if it has no base."""
    base = None
    if context.job.package_inputs and context.plan.baseline.series.get(context.job.id):
        try:
            base = find_base(context)
        except BaseUnavailable as unavailable:
            _note_unavailable(context, unavailable)
    with ExitStack() as cleanups:
        yield BaseStage(context, base, gpu, cleanups) if base else None


class BaseStage:
    """The base's stage, which all the benchmarks share. After an error of its own it runs nothing more."""

    def __init__(self, context: StageContext, base: Base, gpu: str, cleanups: ExitStack) -> None:
        self.base = base
        self._context = context
        self._gpu = gpu
        self._cleanups = cleanups
        self._base_context: StageContext | None = None
        self._runners: dict[str, CaseRunner] = {}
        self._is_broken = False
        self._failure_count = 0

    def benchmark(self, name: str) -> "BaseBenchmark | None":
        """Return the base's benchmark of this name, or None if it has none."""
        return BaseBenchmark(self, name) if name in self.base.job.stage.benchmarks else None

    def run(self, name: str, case: str, purpose: str) -> list[Row]:
        """Run a case by the base's own definition of the benchmark. Return no rows unless it passes."""
        if self._is_broken:
            return []
        try:
            base_context = self._set_up()
            with self._context.deadline.paused(), machine_errors():
                return self._run_case(self._runner(base_context, name), name, case, purpose)
        except Interrupted:
            raise
        except BaseUnavailable as unavailable:
            _note_unavailable(self._context, unavailable)
        except CiLibError as error:
            _note_unavailable(self._context, BaseUnavailable(f"the base, {self.base.name}, has failed: {error}"))
        self._is_broken = True
        return []

    def earlier_result(self, name: str) -> BenchmarkResult | None:
        """Return what the base's own build measured, unless its GPU model or its image was another."""
        earlier = self.base.stages.get(self.base.job.id)
        if earlier is None or earlier.gpu_model != self._gpu or self._base_context is None:
            return None
        image = self._base_context.record.image
        # Each node that builds a Dockerfile gets an id of its own, so only a pulled image shows that its tag has moved.
        if image and earlier.image and image.id != earlier.image.id and not self.base.job.image:
            return None
        return earlier.benchmarks.get(name)

    def _set_up(self) -> StageContext:
        if self._base_context is None:
            self._base_context = self._cleanups.enter_context(open_base(self._context, self.base))
        return self._base_context

    def _runner(self, base_context: StageContext, name: str) -> CaseRunner:
        if name not in self._runners:
            # Not perf_<name>.log, which `ci-lib perf` would take for this build's.
            log_path = self._context.collector.own_artifact(f"ci-lib-base-{name}.log")
            runner = open_case_runner(base_context, name, self._gpu, log_path=log_path)
            self._runners[name] = self._cleanups.enter_context(runner)
        return self._runners[name]

    def _run_case(self, runner: CaseRunner, name: str, case: str, purpose: str) -> list[Row]:
        if case not in runner.cases:
            return []
        self._context.log.begin(case_heading(f"{name} on the base", purpose, case))
        rows = runner.run(case)
        failure = runner.log.forbidden or next((row.failure for row in rows if row.failure), None)
        if failure is None:
            return rows
        self._failure_count += 1
        if self._failure_count <= _MOST_FAILURES_NOTED:
            title = result_title(name, case, "")
            self._context.log.note(f"{title} failed on the base, {self.base.name}, which settles nothing: {failure}")
        return []


class BaseBenchmark:
    """Implements `paired_gate.BaseBuild`, which documents the methods."""

    def __init__(self, stage: BaseStage, name: str) -> None:
        self.commit = stage.base.commit
        self._stage = stage
        self._name = name

    def run(self, case: str, purpose: str) -> list[Row]:
        return self._stage.run(self._name, case, purpose)

    def earlier_result(self) -> BenchmarkResult | None:
        return self._stage.earlier_result(self._name)


def _note_unavailable(context: StageContext, unavailable: BaseUnavailable) -> None:
    context.log.note(f"the benchmarks are judged by the history alone: {unavailable}")
