"""CK's own history, copied into the series that the pipeline's runs add to."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from ci_lib.errors import UsageError
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, LogOptions, default_pipeline
from ci_lib.perf import history
from ci_lib.perf.ck import naming, tables
from ci_lib.perf.ck.tables import Run, Table
from ci_lib.perf.formats import Row, ck_lines
from ci_lib.perf.formats.checks import Checks
from ci_lib.perf.history import Recording, StageMeasurements
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.results.benchmarks import BenchmarkResult


def import_ck(url: str | None, host_key: str | None, given: LogOptions) -> Iterator[str]:
    """Says what became of each table. All of them are checked before any is copied."""
    pipeline = given.pipeline()
    catalogue = BenchmarkCatalogue(pipeline or default_pipeline(for_ck=True), given, strict=True)
    suites = [name for name in catalogue.benchmarks if given.benchmark in (None, name)]
    destination = given.history_of(pipeline)
    found = tables.read_tables(
        tables.source_database(url, host_key, os.environ), suites, catalogue.pipeline.main_branch
    )
    copies = [_Copy(table, catalogue, given.stage) for table in found if table.suite in suites]
    if not copies:
        wanted = given.benchmark or "a benchmark of this pipeline"
        raise UsageError(f"the source has no table of {wanted}. It has: {', '.join(t.name for t in found) or 'none'}.")
    with history.open_history(destination) as opened:
        for copy in copies:
            yield copy.summary(added=opened.record_all(copy.recordings()))
    if not given.benchmark:
        yield from (f"{t.name}: left out: no stage has a benchmark {t.suite}" for t in found if t.suite not in suites)


class _Copy:
    def __init__(self, table: Table, catalogue: BenchmarkCatalogue, stage: str | None) -> None:
        self._table, self._catalogue = table, catalogue
        self._left_out: Counter[str] = Counter()
        self._stages: dict[str, str] = {}
        self._runs: list[tuple[Run, str, datetime]] = []
        for run in table.runs:
            try:
                self._runs.append(self._placed(run, stage))
            except LookupError as why:
                self._left_out[str(why)] += 1
        self._columns = {stage: self._columns_of(stage) for stage in self._stages.values()}

    def _placed(self, run: Run, stage: str | None) -> tuple[Run, str, datetime]:
        if not run.gpu or not run.time or not any(run.values):
            raise LookupError("with no GPU, no time or no value")
        if run.gpu not in self._stages:
            if not self._catalogue.runs_on(self._table.suite, run.gpu, stage):
                raise LookupError(f"of {run.gpu}, where {stage or 'the pipeline'} does not run it")
            self._stages[run.gpu] = self._catalogue.stage_for(self._table.suite, run.gpu, stage)
        return run, self._stages[run.gpu], run.time

    def _columns_of(self, stage: str) -> list[tuple[str, Row]]:
        """Each column's case, and its row as the format would give it but for the value."""
        table, definition = self._table, self._catalogue.definition(self._table.suite, stage)
        assert definition
        benchmark = definition.benchmark
        try:
            columns = naming.columns(table.suite, table.width, definition.cases(), benchmark.run, definition.variables)
        except naming.UnknownCase as error:
            raise UsageError(f"nothing was imported, because of the table {table.name}: {error}") from None
        model = Checks(benchmark.metrics).adjusted(ck_lines.summary("Best Perf: 1 ms, 1 TFlops, 1 GB/s", 0))
        metric = "gbps" if table.holds_bandwidth else "tflops"
        readings = tuple(replace(each, gated=True) for each in model.readings if each.metric == metric)
        return [(case, Row(name, readings)) for case, name in columns]

    def recordings(self) -> Iterator[Recording]:
        suite, split = self._table.suite, self._catalogue.split
        for run, stage, time in self._runs:
            identity = repr((suite, stage, split, run.gpu, run.node, run.written, run.values))
            result = self._result(self._columns[stage], run.values)
            yield Recording(
                pipeline=self._catalogue.pipeline.name,
                id=f"ck-{hashlib.sha256(identity.encode()).hexdigest()[:40]}",
                time=time,
                stages={stage: StageMeasurements(run.gpu or "", {suite: result}, run.node)},
                split=split,
            )

    def _result(self, columns: Sequence[tuple[str, Row]], values: Sequence[float | None]) -> BenchmarkResult:
        collector = SampleCollector(self._table.suite, StageBaseline(None))
        for (case, row), value in zip(columns, values, strict=True):
            if value:
                collector.add(case, [Row(row.name, (replace(row.readings[0], value=value),))])
        return collector.result(finished=all(values))

    def summary(self, added: int) -> str:
        parts = [f"{added} of its rows of {self._catalogue.pipeline.main_branch} imported"]
        if known := len(self._runs) - added:
            parts.append(f"{known} imported before")
        parts += [f"{count} left out {why}" for why, count in self._left_out.items()]
        if missing := sum(run.values.count(None) for run, _, _ in self._runs):
            parts.append(f"{missing} of the values left out as empty, zero or no number")
        return f"{self._table.name}: {'; '.join(parts)}"
