"""Judges benchmark logs that were made elsewhere by the history, and records them, or a run's folder, in it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ci_lib.errors import Fault, StageFailed, UsageError
from ci_lib.lifecycle.baseline import measured_stages, measurements_of, record_run
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, LogOptions, default_pipeline
from ci_lib.local.perf.default_partition import carry_on_default_partition
from ci_lib.local.perf.parsing import (
    ParsedLog,
    assign_cases,
    holds_cks_calls,
    open_logs,
    read_log,
    with_suite_as_benchmark,
)
from ci_lib.perf import history
from ci_lib.perf.ck.case_names import history_row
from ci_lib.perf.history.model import History, Recording, StageMeasurements
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.logs import CaseResult, LogFile
from ci_lib.perf.verdicts import failure_reason
from ci_lib.results.benchmarks import Baseline, BenchmarkResult, CaseNote, Finding
from ci_lib.results.run import RunResult, Status, now

_HASH_DIGITS_IN_ID = 40


@dataclass(frozen=True)
class JudgedSource:
    """The verdicts on one log, or on one stage of a run's folder."""

    path: str
    stage: str
    gpu: str
    benchmarks: dict[str, BenchmarkResult]


@dataclass(frozen=True)
class Outcome:
    """What `ci-lib perf check` or `ci-lib perf record` has to show."""

    sources: Sequence[JudgedSource]
    findings: Sequence[Finding] = ()
    # The notes say what was recorded, and what was not.
    notes: Sequence[str] = ()
    # Why the history could not be read or written.
    history_problem: str | None = None
    # What was doubtful in the logs.
    warnings: Sequence[str] = ()

    @property
    def failures(self) -> list[str]:
        """A line for each source whose results would fail a stage."""
        lines = []
        for source in self.sources:
            if reason := failure_reason(source.benchmarks):
                lines.append(f"{source.path}: {reason}")
        return lines

    @property
    def exit_code(self) -> int:
        if self.failures:
            return StageFailed.exit_code
        if self.history_problem:
            return Fault.exit_code
        return 0


def check_logs(paths: Sequence[Path], options: LogOptions) -> Outcome:
    """Judge logs by the history, and record nothing."""
    return _LogBatch(paths, options).judge()


def record_logs_or_run(paths: Sequence[Path], options: LogOptions) -> Outcome:
    """Judge logs, or the folder of one run, and record whatever is of the main branch."""
    if len(paths) == 1 and paths[0].is_dir():
        return _record_run_folder(paths[0], options)
    return _LogBatch(paths, options).record()


def _record_run_folder(folder: Path, options: LogOptions) -> Outcome:
    flags_for_logs = (options.stage, options.benchmark, options.gpu, options.branch, options.format, options.parameters)
    if any(flags_for_logs):
        raise UsageError(f"{folder} is a run's folder, which describes itself", hint="Give only -f and --database.")
    run = RunResult.load(folder)
    if not any(measurements_of(stage) for stage in run.stages.values()):
        raise UsageError(f"the run in {folder} has no measurements to record")

    if not run.sets_baseline or run.status is Status.ABORTED:
        note = "not recorded: only a finished run of the main branch, without uncommitted edits, sets the baseline"
    elif not measured_stages(run):
        note = "not recorded: the stages that measured ended in a fault, so their figures cannot be trusted"
    else:
        database = options.history_database(options.load_pipeline())
        run = record_run(database, run)
        note = "in the history"

    sources = []
    for stage_id, stage in run.stages.items():
        if stage.benchmarks:
            sources.append(JudgedSource(str(folder), stage_id, stage.gpu_model, stage.benchmarks))
    return Outcome(sources, run.findings, notes=[f"{folder}: {note}"])


class _LogBatch:
    """Logs that are judged together, as the logs of one build are."""

    def __init__(self, paths: Sequence[Path], options: LogOptions) -> None:
        logs = open_logs(paths, options)
        configured_pipeline = options.load_pipeline()
        has_cks_logs = any(log.written_by_ck for log in logs)
        pipeline = configured_pipeline or default_pipeline(for_ck=has_cks_logs)
        self._catalogue = BenchmarkCatalogue(pipeline, options, strict=configured_pipeline is not None)
        self._warnings: list[str] = []
        self._parsed_logs = [self._parse(log, options) for log in logs]
        self._database = options.history_database(configured_pipeline)
        if has_cks_logs and not configured_pipeline:
            carry_on_default_partition(self._catalogue, options, self._database)

    def _parse(self, log: LogFile, options: LogOptions) -> ParsedLog:
        """Read a log, and settle the stage and the case to which each of its results belongs."""
        if not log.gpu:
            raise UsageError(
                f"{log.path} does not say which GPU it was measured on", hint="Name it, as in --gpu 'gfx90a (104 CUs)'."
            )
        gpu = log.gpu
        log = with_suite_as_benchmark(log, self._catalogue, options)
        placed_with = self._catalogue.benchmark_that_places(log.benchmark) if log.written_by_ck else log.benchmark
        stage_id = self._catalogue.stage_for(placed_with, gpu, log.stage)
        log = replace(log, stage=stage_id)
        definition = self._catalogue.definition(log.benchmark, stage_id)
        results = read_log(log, definition, options, self._warnings.append)
        results = assign_cases(log, results, definition)
        if holds_cks_calls(log, definition):
            results = [_as_in_history(log.benchmark, result) for result in results]
        return ParsedLog(log, results, definition.benchmark if definition else None)

    def judge(self) -> Outcome:
        baseline = self._read_baseline()
        collectors = [_collect_samples(parsed_log, baseline) for parsed_log in self._parsed_logs]
        # Each verdict allows for the number of cases in the whole batch, because more cases give more false alarms.
        case_count = sum(len(collector.measurements) for collector in collectors)

        sources = []
        for parsed_log, collector in zip(self._parsed_logs, collectors, strict=True):
            collector.judge_final(collector.baseline, case_count)
            log = parsed_log.log
            benchmarks = {log.benchmark: collector.result()}
            sources.append(JudgedSource(str(log.path), log.stage or "", log.gpu or "", benchmarks))
        return Outcome(sources, baseline.findings, history_problem=baseline.problem, warnings=self._warnings)

    def _read_baseline(self) -> Baseline:
        pipeline_name = self._catalogue.pipeline.name
        stage_ids = sorted({parsed_log.log.stage or "" for parsed_log in self._parsed_logs})
        try:
            with history.open_history(self._database) as perf_history:
                return perf_history.baseline(pipeline_name, stage_ids, self._catalogue.history_partition)
        except Fault as error:
            return Baseline(problem=str(error))

    def record(self) -> Outcome:
        logs = [parsed_log.log for parsed_log in self._parsed_logs]
        for log in logs:
            if not log.branch:
                raise UsageError(f"{log.path} does not say which branch was measured", hint="Name it with --branch.")

        outcome = self.judge()
        if outcome.history_problem:
            return replace(outcome, notes=["Nothing was recorded. Run this again once the history is back."])

        notes = []
        try:
            with history.open_history(self._database) as perf_history:
                for log, source in zip(logs, outcome.sources, strict=True):
                    note = self._record_log(perf_history, log, source)
                    notes.append(f"{source.path}: {note}")
                open_findings = perf_history.findings(self._catalogue.pipeline.name)
        except Fault as error:
            return replace(outcome, history_problem=str(error), notes=["Run this again once the history is back."])
        findings = [finding for finding in open_findings if finding.split == self._catalogue.history_partition]
        return replace(outcome, notes=notes, findings=findings)

    def _record_log(self, perf_history: History, log: LogFile, source: JudgedSource) -> str:
        """Record the log if it belongs in the history. Return a note that says what became of it."""
        main_branch = self._catalogue.pipeline.main_branch
        if log.branch != main_branch:
            return f"not recorded: it is of the branch {log.branch}, and only {main_branch} sets the baseline"
        if not source.benchmarks[log.benchmark].measurements:
            return "not recorded: it has no measurements"
        is_new = perf_history.record(self._recording_of(log, source))
        return "recorded" if is_new else "recorded before"

    def _recording_of(self, log: LogFile, source: JudgedSource) -> Recording:
        # The id depends on this log alone, so that the log is recorded once whichever others come with it.
        partition = self._catalogue.history_partition
        identity = repr((log.digest(), source.stage, source.gpu, log.benchmark, partition))
        identity_hash = hashlib.sha256(identity.encode()).hexdigest()
        return Recording(
            pipeline=self._catalogue.pipeline.name,
            id=f"log-{identity_hash[:_HASH_DIGITS_IN_ID]}",
            time=now(),
            stages={source.stage: StageMeasurements(source.gpu, source.benchmarks, log.node)},
            split=partition,
        )


def _as_in_history(suite: str, result: CaseResult) -> CaseResult:
    if not result.case:
        return result
    return CaseResult(result.case, history_row(suite, result.row))


def _collect_samples(parsed_log: ParsedLog, baseline: Baseline) -> SampleCollector:
    log = parsed_log.log
    if baseline.problem:
        # None leaves the results unjudged, whereas an empty history would call them new.
        series = None
    else:
        series = baseline.series.get(log.stage or "", ())
    collector = SampleCollector(log.benchmark, StageBaseline.of(series, log.gpu or ""))
    for result in parsed_log.results:
        collector.add(result.case, [result.row])
    if reason := collector.why_nothing_ran():
        collector.add_failures([CaseNote(reason=f"it {reason}")])
    if parsed_log.benchmark:
        collector.require_steady_names(parsed_log.benchmark)
    return collector
