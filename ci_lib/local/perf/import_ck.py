"""`ci-lib perf import-ck`: copies Composable Kernel's (CK's) own tables into the series that runs add to."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ci_lib.errors import UsageError
from ci_lib.local.perf.case_lists import CHANGED_SCRIPT_HINT, CaseList, ck_case_lists, configured_cases, list_of_length
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, BenchmarkDefinition, LogOptions, default_pipeline
from ci_lib.local.perf.default_partition import carry_on_default_partition
from ci_lib.perf import history
from ci_lib.perf.ck import naming, tables
from ci_lib.perf.ck.calls import known_calls
from ci_lib.perf.ck.naming import UnknownCase
from ci_lib.perf.ck.swapped_layout import SWAPPED_SUITE
from ci_lib.perf.ck.tables import Run, Table
from ci_lib.perf.formats import Row, ck_lines
from ci_lib.perf.formats.checks import Checks
from ci_lib.perf.formats.model import Reading
from ci_lib.perf.history import Recording, StageMeasurements
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.results.benchmarks import BenchmarkResult

_EXAMPLE_PROFILER_LINE = "Best Perf: 1 ms, 1 TFlops, 1 GB/s"
_HASH_DIGITS_IN_ID = 40


class _RowLeftOut(Exception):
    """A row of a table cannot be imported. The message completes the words "3 left out"."""


@dataclass(frozen=True)
class _Column:
    """What a column of a table measures."""

    case: str
    result_name: str
    # A reading as the log format would give it. Its value stands in for those of the column.
    example_reading: Reading


@dataclass(frozen=True)
class _ImportableRun:
    """A row of a table that has all that the history needs, and the stage to which it belongs."""

    run: Run
    stage_id: str
    time: datetime
    # What its results measure. A run may have fewer results than its table has columns.
    columns: Sequence[_Column]

    @property
    def values(self) -> Sequence[float | None]:
        return self.run.values[: len(self.columns)]


def import_ck(url: str | None, host_key: str | None, options: LogOptions) -> Iterator[str]:
    """Copy the tables, and yield a line that says what became of each. All are checked before any is copied."""
    configured_pipeline = options.load_pipeline()
    pipeline = configured_pipeline or default_pipeline(for_ck=True)
    catalogue = BenchmarkCatalogue(pipeline, options, strict=True)
    suites = [*catalogue.benchmark_names, *catalogue.unmeasured_ck_suites]
    if options.benchmark is not None:
        suites = [name for name in suites if name == options.benchmark]

    destination = options.history_database(configured_pipeline)
    source = tables.source_database(url, host_key, os.environ)
    source_tables = tables.read_tables(source, suites, pipeline.main_branch)
    readable_tables = [table for table in source_tables if _can_import(table, suites, catalogue)]
    imports = [_TableImport(table, catalogue, options.stage) for table in readable_tables]
    if not imports:
        benchmark = options.benchmark or "a benchmark of this pipeline"
        table_names = ", ".join(table.name for table in source_tables) or "none"
        raise UsageError(f"the source has no table of {benchmark}", hint=f"It has: {table_names}.")

    if not configured_pipeline:
        carry_on_default_partition(catalogue, options, destination)
    with history.open_history(destination) as perf_history:
        for table_import in imports:
            added_count = perf_history.record_all(table_import.recordings())
            yield table_import.summary(added_count)

    if not options.benchmark:
        for table in source_tables:
            if table not in readable_tables:
                yield f"{table.name}: left out: no stage has a benchmark {table.suite}"


def _can_import(table: Table, suites: Sequence[str], catalogue: BenchmarkCatalogue) -> bool:
    """Return whether a table is a benchmark's, or else is of a suite whose calls are known for that many columns."""
    if table.suite not in suites:
        return False
    if table.suite in catalogue.benchmark_names:
        return True
    return any(len(calls) == table.width for calls in known_calls()[table.suite])


class _TableImport:
    """One of CK's tables, matched with the stages and cases of the pipeline. Each of its rows is one run."""

    def __init__(self, table: Table, catalogue: BenchmarkCatalogue, chosen_stage: str | None) -> None:
        self._table = table
        self._catalogue = catalogue
        self._chosen_stage = chosen_stage
        self._stage_ids_by_gpu: dict[str, str] = {}
        self._columns_by_stage_and_count: dict[tuple[str, int], list[_Column]] = {}
        self._runs: list[_ImportableRun] = []
        self._left_out_counts: Counter[str] = Counter()
        for run in table.runs:
            try:
                self._runs.append(self._as_importable(run))
            except _RowLeftOut as reason:
                self._left_out_counts[str(reason)] += 1

    def _as_importable(self, run: Run) -> _ImportableRun:
        if not run.gpu or not run.time or not any(run.values):
            raise _RowLeftOut("with no GPU, no time or no value")
        stage_id = self._stage_for(run.gpu)
        key = (stage_id, run.result_count)
        if key not in self._columns_by_stage_and_count:
            self._columns_by_stage_and_count[key] = self._columns_for(stage_id, run.result_count)
        return _ImportableRun(run, stage_id, run.time, self._columns_by_stage_and_count[key])

    def _stage_for(self, gpu: str) -> str:
        if gpu not in self._stage_ids_by_gpu:
            benchmark = self._catalogue.benchmark_that_places(self._table.suite)
            if not self._catalogue.cells_that_run(benchmark, gpu, self._chosen_stage):
                runner = self._chosen_stage or "the pipeline"
                raise _RowLeftOut(f"of {gpu}, where {runner} does not run this benchmark")
            self._stage_ids_by_gpu[gpu] = self._catalogue.stage_for(benchmark, gpu, self._chosen_stage)
        return self._stage_ids_by_gpu[gpu]

    def _columns_for(self, stage_id: str, result_count: int) -> list[_Column]:
        table = self._table
        definition = self._catalogue.definition(table.suite, stage_id)
        try:
            case_lists = _case_lists(table.suite, definition)
            # CK adds the results of a script that has become shorter to the same table, and leaves the rest NULL.
            is_of_a_known_script = any(len(cases) == result_count for cases in case_lists)
            width = result_count if is_of_a_known_script else table.width
            labels = naming.columns(table.suite, width, list_of_length(case_lists, width))
        except UnknownCase as error:
            has_case_names = definition is not None and definition.benchmark.case_names is not None
            hint = CHANGED_SCRIPT_HINT if has_case_names else error.hint
            problem = f"nothing was imported, because of the table {table.name}: {error.problem}"
            raise UsageError(problem, hint=hint) from None
        example_reading = self._example_reading(definition)
        return [_Column(case, result_name, example_reading) for case, result_name in labels]

    def _example_reading(self, definition: BenchmarkDefinition | None) -> Reading:
        # Parsing a line as a run does gives the very unit, direction and tolerance that a run's readings have.
        example_row = ck_lines.summary(_EXAMPLE_PROFILER_LINE, 0)
        if definition:
            example_row = Checks(definition.benchmark.metrics).adjusted(example_row)
        readings = {reading.metric: reading for reading in example_row.readings}
        metric = "gbps" if self._table.holds_bandwidth else "tflops"
        return replace(readings[metric], gated=True)

    def recordings(self) -> Iterator[Recording]:
        benchmark = self._table.suite
        partition = self._catalogue.history_partition
        for importable in self._runs:
            run = importable.run
            stage_id = importable.stage_id
            # The id depends only on the row's contents, so that importing the row again adds nothing.
            identity = repr((benchmark, stage_id, partition, run.gpu, run.node, run.written, run.values))
            identity_hash = hashlib.sha256(identity.encode()).hexdigest()
            result = self._benchmark_result(importable.columns, importable.values)
            yield Recording(
                pipeline=self._catalogue.pipeline.name,
                id=f"ck-{identity_hash[:_HASH_DIGITS_IN_ID]}",
                time=importable.time,
                stages={stage_id: StageMeasurements(run.gpu or "", {benchmark: result}, run.node)},
                split=partition,
            )

    def _benchmark_result(self, columns: Sequence[_Column], values: Sequence[float | None]) -> BenchmarkResult:
        collector = SampleCollector(self._table.suite, StageBaseline(None))
        for column, value in zip(columns, values, strict=True):
            if value:
                reading = replace(column.example_reading, value=value)
                collector.add(column.case, [Row(column.result_name, (reading,))])
        return collector.result(finished=all(values))

    def summary(self, added_count: int) -> str:
        """Return a line that accounts for each row, given how many of them were new to the history."""
        parts = [f"{added_count} of its rows of {self._catalogue.pipeline.main_branch} imported"]
        known_count = len(self._runs) - added_count
        if known_count:
            parts.append(f"{known_count} imported before")
        for reason, count in self._left_out_counts.items():
            parts.append(f"{count} left out {reason}")
        missing_value_count = sum(importable.values.count(None) for importable in self._runs)
        if missing_value_count:
            parts.append(f"{missing_value_count} of the values left out for being empty, zero or not a number")
        if self._table.suite in self._catalogue.unmeasured_ck_suites:
            parts.append("no stage measures this suite, so they serve only to judge CK's own logs")
        elif self._table.suite == SWAPPED_SUITE:
            parts.append("they are no baseline for the ck template, which corrects these calls")
        return f"{self._table.name}: {'; '.join(parts)}"


def _case_lists(suite: str, definition: BenchmarkDefinition | None) -> list[CaseList]:
    if definition and not definition.benchmark.case_names:
        return [configured_cases(definition)]
    return ck_case_lists(suite, definition)
