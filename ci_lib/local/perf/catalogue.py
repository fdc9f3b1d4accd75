"""Where in a pipeline results that were measured elsewhere belong."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import resources
from pathlib import Path

from pydantic import ValidationError

from ci_lib.config import loading, placeholders
from ci_lib.config.benchmarks import Benchmark, Format
from ci_lib.config.graph import Cell, cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.config.resolve import as_variables, axis_values, resolve
from ci_lib.config.validate_fields import problems_in
from ci_lib.database.model import Database
from ci_lib.database.settings import configured_database, default_database
from ci_lib.errors import UsageError
from ci_lib.lifecycle.baseline import history_partition
from ci_lib.perf.cases import Case, written_cases
from ci_lib.plan.planner import read_parameters
from ci_lib.results.base import Layer
from ci_lib.system import globs

_CK = resources.files("ci_lib.templates") / "ck/ci.yaml"


@dataclass(frozen=True)
class LogOptions:
    """What the user says of the logs. It outranks what they say of themselves."""

    files: Sequence[str] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)
    stage: str | None = None
    benchmark: str | None = None
    gpu: str | None = None
    branch: str | None = None
    format: Format | None = None
    database: str | None = field(default=None, repr=False)

    def pipeline(self) -> Pipeline | None:
        """None if there is no `ci.yaml` and none was named."""
        try:
            paths: Sequence[str | Path] = self.files or [loading.find_default()]
        except UsageError:
            return None
        return loading.load(*paths)

    def history_of(self, pipeline: Pipeline | None) -> Database:
        if self.database:
            return Database(self.database)
        if pipeline and pipeline.perf.database:
            return configured_database(pipeline.perf)
        return default_database()


@dataclass(frozen=True)
class Definition:
    """A benchmark as one cell runs it."""

    benchmark: Benchmark
    variables: Mapping[str, str]
    checkout: Path

    def cases(self) -> list[Case]:
        return written_cases(self.benchmark, lambda patterns: globs.find(self.checkout, patterns))


def default_pipeline(*, for_ck: bool) -> Pipeline:
    """What serves where there is no `ci.yaml`. CK's results so join the series that its template will add to."""
    if for_ck:
        return loading.load_layers(Path.cwd(), [Layer(text=_CK.read_text())])
    return Pipeline.model_construct(name="logs", stages={})


class BenchmarkCatalogue:
    """A pipeline's benchmarks. With `strict`, a result that no stage would give is refused."""

    def __init__(self, pipeline: Pipeline, given: LogOptions, *, strict: bool) -> None:
        self.pipeline, self._strict = pipeline, strict
        self._parameters = read_parameters(pipeline, given.parameters)
        self.split = history_partition(pipeline, self._parameters)

    @cached_property
    def _cells(self) -> list[Cell]:
        return [cell for cell in cells_of(self.pipeline).values() if cell.stage.benchmarks]

    @property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(name for cell in self._cells for name in cell.stage.benchmarks))

    def runs_on(self, benchmark: str, gpu: str, stage: str | None) -> list[str]:
        """The cells that run `benchmark` on `gpu`, among those that `stage` names."""
        named = [cell for cell in self._having(benchmark) if stage in (None, cell.name, cell.id)]
        return [cell.id for cell in named if not _arch_in(gpu) or self._arch(cell) in ("", _arch_in(gpu))]

    def stage_for(self, benchmark: str, gpu: str, stage: str | None) -> str:
        having, fitting = [cell.id for cell in self._having(benchmark)], self.runs_on(benchmark, gpu, stage)
        if stage in having:
            return str(stage)
        if len(fitting) == 1:
            return fitting[0]
        if not self._strict:
            return stage or ".".join(filter(None, ("perf", _arch_in(gpu))))
        if not having:
            hint = suggestion(benchmark, self.benchmarks)
            raise UsageError(f"no stage has a benchmark {benchmark!r}.{hint} Name it with --benchmark.")
        who = "several stages run" if fitting else f"no stage {stage!r} runs" if stage else "no stage runs"
        raise UsageError(f"{who} {benchmark} on {gpu}. Choose with --stage from: {', '.join(fitting or having)}")

    def definition(self, benchmark: str, stage: str | None) -> Definition | None:
        """As `stage` has it, or else the first cell that has it."""
        if not (having := self._having(benchmark)):
            return None
        cell = next((cell for cell in having if stage in (cell.id, cell.name)), having[0])
        values = self._values(cell)
        try:
            filled = resolve(cell.stage.benchmarks[benchmark], values, bool)
        except ValidationError as error:
            raise UsageError(f"{cell.id}: {problems_in(error)[0].message}") from None
        env = {name: placeholders.fill(v, values) for name, v in (cell.stage.env or {}).items() if isinstance(v, str)}
        return Definition(filled, values | env, self.pipeline.origin.checkout)

    def _having(self, benchmark: str) -> list[Cell]:
        return [cell for cell in self._cells if benchmark in cell.stage.benchmarks]

    def _values(self, cell: Cell) -> dict[str, str]:
        return as_variables({**self._parameters, **axis_values(cell)})

    def _arch(self, cell: Cell) -> str:
        written = cell.stage.gpu.arch if cell.stage.gpu else ""
        return placeholders.fill(written, self._values(cell)).partition(":")[0]


def _arch_in(gpu: str) -> str | None:
    """Only AMD's cards go by their architecture."""
    return found[0] if (found := re.search(r"\bgfx\w+", gpu)) else None
