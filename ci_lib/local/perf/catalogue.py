"""Finds the stage and the benchmark of a pipeline to which results that were measured elsewhere belong."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NoReturn

from pydantic import ValidationError

from ci_lib import templates
from ci_lib.config import conditions, loading, placeholders
from ci_lib.config.benchmarks import Benchmark, Format
from ci_lib.config.graph import Cell, cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.config.resolve import as_variables, axis_values, resolve
from ci_lib.config.root_paths import Root
from ci_lib.config.validate_fields import problems_in
from ci_lib.database.model import Database
from ci_lib.database.settings import configured_database, default_database
from ci_lib.errors import UsageError
from ci_lib.lifecycle.baseline import history_partition
from ci_lib.perf.cases import Case, expand_cases
from ci_lib.perf.ck.calls import known_calls
from ci_lib.perf.ck.naming import UnknownCase
from ci_lib.plan.planner import read_parameters
from ci_lib.results.base import Layer
from ci_lib.system import globs

_CK_TEMPLATE = Path(templates.__file__).parent / "ck/ci.yaml"

# Every pipeline for CK has this benchmark.
_CKS_MAIN_SUITE = "gemm"


@dataclass(frozen=True)
class LogOptions:
    """The flags of a `ci-lib perf` command. What they say about a log overrides what the log says about itself."""

    config_files: Sequence[str] = ()
    parameters: Mapping[str, str] = field(default_factory=dict)
    stage: str | None = None
    benchmark: str | None = None
    gpu: str | None = None
    branch: str | None = None
    format: Format | None = None
    # The URL may hold a password.
    database: str | None = field(default=None, repr=False)

    def load_pipeline(self) -> Pipeline | None:
        """Return the configured pipeline, or None if no file was named and there is no `ci.yaml`."""
        if self.config_files:
            return loading.load(*self.config_files)
        try:
            default_file = loading.find_default()
        except UsageError:
            return None
        return loading.load(default_file)

    def history_database(self, pipeline: Pipeline | None) -> Database:
        """Return the database of `--database`, or else that of `perf.database`, or else this machine's own."""
        if self.database:
            return Database(self.database)
        if pipeline and pipeline.perf.database:
            return configured_database(pipeline.perf)
        return default_database()


@dataclass(frozen=True)
class BenchmarkDefinition:
    """A benchmark as one cell runs it, with its placeholders filled."""

    benchmark: Benchmark
    variables: Mapping[str, str]
    checkout: Path
    root: Root

    def cases(self) -> list[Case]:
        """Return the cases. Raises UnknownCase if a command lists some of them."""
        find_files = partial(self.root.find, find_from_top=partial(globs.find, self.checkout))
        return expand_cases(self.benchmark, find_files, _refuse_to_run)


def _refuse_to_run(axis: str, _script: str) -> NoReturn:
    # The script was written for the stage's container and packages, and reading a log must not run it on this machine.
    raise UnknownCase(
        f"its results do not name their cases, and only the stage can run the command that lists the values of {axis}",
        hint="Pass an overlay that lists them, with -f.",
    )


def default_pipeline(*, for_ck: bool) -> Pipeline:
    """Return the pipeline that is used where there is no `ci.yaml`.

    For Composable Kernel (CK) that is the ck template, so that its results join the series that a pipeline made
    from the template will add to.
    """
    if for_ck:
        # The template's included files lie beside it, and not in the folder of a monorepo that it names.
        layers = [Layer(path=_CK_TEMPLATE.name), Layer(text="{root: null, sparse: null}")]
        template = loading.load_layers(_CK_TEMPLATE.parent, layers)
        return template.belonging_to(Path.cwd())
    return Pipeline.model_construct(name="logs", stages={})


class BenchmarkCatalogue:
    """The benchmarks of a pipeline, and the cells that run them.

    With `strict`, a result that no stage would produce is refused. Without it, such a result gets a made-up stage.
    """

    def __init__(self, pipeline: Pipeline, options: LogOptions, *, strict: bool) -> None:
        self.pipeline = pipeline
        self._is_strict = strict
        self._parameters = read_parameters(pipeline, options.parameters)
        self.history_partition = history_partition(pipeline, self._parameters)

    @cached_property
    def _benchmark_cells(self) -> list[Cell]:
        return [cell for cell in cells_of(self.pipeline).values() if cell.stage.benchmarks]

    @property
    def benchmark_names(self) -> list[str]:
        """Each benchmark's name once, in the order of the configuration."""
        names: list[str] = []
        for cell in self._benchmark_cells:
            names.extend(cell.stage.benchmarks)
        return list(dict.fromkeys(names))

    @property
    def stage_ids(self) -> list[str]:
        """The ids of the cells that have benchmarks."""
        return [cell.id for cell in self._benchmark_cells]

    @property
    def unmeasured_ck_suites(self) -> list[str]:
        """The suites that CK has or had and this pipeline lacks, if it is a pipeline for CK."""
        benchmarks = self.benchmark_names
        if _CKS_MAIN_SUITE not in benchmarks:
            return []
        return [suite for suite in known_calls() if suite not in benchmarks]

    def benchmark_that_places(self, suite: str) -> str:
        """Return the benchmark in whose stage the results of one of CK's suites are kept. Mostly that is its own."""
        if suite in self.unmeasured_ck_suites:
            return _CKS_MAIN_SUITE
        return suite

    def cells_that_run(self, benchmark: str, gpu: str, stage: str | None) -> list[str]:
        """Return the ids of the cells that run `benchmark` on `gpu`. If `stage` is given, only its cells count."""
        cells = self._cells_with(benchmark)
        if stage is not None:
            cells = [cell for cell in cells if stage in (cell.name, cell.id)]
        return [cell.id for cell in cells if self._can_run_on(cell, gpu)]

    def stage_for(self, benchmark: str, gpu: str, stage: str | None) -> str:
        """Return the id of the cell in whose history a result belongs. `stage` is the user's or the log's choice."""
        ids_with_benchmark = [cell.id for cell in self._cells_with(benchmark)]
        matching_ids = self.cells_that_run(benchmark, gpu, stage)
        if stage is not None and stage in ids_with_benchmark:
            return stage
        if len(matching_ids) == 1:
            return matching_ids[0]
        if not self._is_strict:
            return stage or _made_up_stage_id(gpu)

        if not ids_with_benchmark:
            hint = suggestion(benchmark, self.benchmark_names)
            raise UsageError(f"no stage has a benchmark {benchmark!r}.{hint} Name it with --benchmark.")
        if matching_ids:
            problem = f"several stages run {benchmark} on {gpu}"
        elif stage:
            problem = f"no stage {stage!r} runs {benchmark} on {gpu}"
        else:
            problem = f"no stage runs {benchmark} on {gpu}"
        choices = ", ".join(matching_ids or ids_with_benchmark)
        raise UsageError(problem, hint=f"Choose with --stage from: {choices}")

    def definition(self, benchmark: str, stage: str | None) -> BenchmarkDefinition | None:
        """Return the benchmark as `stage` runs it, or else as the first cell that has it does. None if none has it."""
        cell = self._defining_cell(benchmark, stage)
        if cell is None:
            return None
        values = self._placeholder_values(cell)
        evaluate = partial(conditions.holds, values={**self._parameters, **axis_values(cell)})
        try:
            resolved_benchmark = resolve(cell.stage.benchmarks[benchmark], values, evaluate)
        except ValidationError as error:
            first_problem = problems_in(error)[0]
            raise UsageError(f"{cell.id}: {first_problem.message}") from None
        variables = values | _known_variables(cell, values, evaluate)
        return BenchmarkDefinition(
            resolved_benchmark, variables, self.pipeline.origin.checkout, Root(self.pipeline.root)
        )

    def _defining_cell(self, benchmark: str, stage: str | None) -> Cell | None:
        cells = self._cells_with(benchmark)
        for cell in cells:
            if stage in (cell.id, cell.name):
                return cell
        return cells[0] if cells else None

    def _cells_with(self, benchmark: str) -> list[Cell]:
        return [cell for cell in self._benchmark_cells if benchmark in cell.stage.benchmarks]

    def _placeholder_values(self, cell: Cell) -> dict[str, str]:
        return as_variables({**self._parameters, **axis_values(cell)})

    def _can_run_on(self, cell: Cell, gpu: str) -> bool:
        """Return False only if the cell and the GPU's name each give an architecture, and the two differ."""
        gpu_arch = _arch_in_name(gpu)
        if not gpu_arch or not cell.stage.gpu:
            return True
        arch_with_features = placeholders.fill(cell.stage.gpu.arch, self._placeholder_values(cell))
        # Features, as in "gfx90a:xnack-", are no part of a GPU's name.
        required_arch = arch_with_features.partition(":")[0]
        return not required_arch or required_arch == gpu_arch


def _known_variables(cell: Cell, values: Mapping[str, str], evaluate: placeholders.Evaluate) -> dict[str, str]:
    """Return the entries of the cell's `env` that parameters and axes decide, with their placeholders filled."""
    variables = {}
    for name, choice in (cell.stage.env or {}).items():
        try:
            text = placeholders.fill_all(choice, values, evaluate)
        except ValueError:
            # Its condition asks about the run, such as its trigger, which a log does not tell.
            continue
        if isinstance(text, str):
            variables[name] = text
    return variables


def _made_up_stage_id(gpu: str) -> str:
    arch = _arch_in_name(gpu)
    if arch:
        return f"perf.{arch}"
    return "perf"


def _arch_in_name(gpu: str) -> str | None:
    """Return the "gfx90a" of "gfx90a (104 CUs)". Only AMD's cards are named by their architecture."""
    match = re.search(r"\bgfx\w+", gpu)
    return match[0] if match else None
