"""Logs made elsewhere: read, judged by history, and recorded in it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ci_lib.database.model import Database
from ci_lib.errors import Fault, UsageError
from ci_lib.lifecycle.baseline import measured_stages, record_run
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, Definition, LogOptions, default_pipeline
from ci_lib.perf import formats, history
from ci_lib.perf.ck import naming
from ci_lib.perf.formats import Row, ck_header
from ci_lib.perf.formats.model import with_exit_status
from ci_lib.perf.history.model import Recording, StageMeasurements
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.logs import LogFile, Result, open_log
from ci_lib.perf.verdicts import failure_reason
from ci_lib.results.benchmarks import Baseline, BenchmarkResult, Finding
from ci_lib.results.run import RunResult, Status, now


@dataclass(frozen=True)
class Parsed:
    log: LogFile
    results: Sequence[Result]


@dataclass(frozen=True)
class Judged:
    source: str
    stage: str
    gpu: str
    benchmarks: dict[str, BenchmarkResult]


@dataclass(frozen=True)
class Outcome:
    judged: Sequence[Judged]
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()  # what was recorded, and what was not
    problem: str | None = None  # why history could not be read or written

    @property
    def complaints(self) -> list[str]:
        return [f"{each.source}: {reason}" for each in self.judged if (reason := failure_reason(each.benchmarks))]

    @property
    def exit_code(self) -> int:
        return 1 if self.complaints else Fault.exit_code if self.problem else 0


def parse(paths: Sequence[Path], given: LogOptions, warn: Callable[[str], None]) -> list[Parsed]:
    """Nothing is kept, so results whose cases cannot be told are shown without."""
    catalogue = BenchmarkCatalogue(given.pipeline() or default_pipeline(for_ck=False), given, strict=False)
    parsed = []
    for log in _open(paths, given):
        definition = catalogue.definition(log.benchmark, log.stage)
        results = _read(log, definition, given)
        try:
            results = _with_cases(log, results, definition) if definition else results
        except naming.UnknownCase as error:
            warn(f"{error}. They are shown without their cases.")
        parsed.append(Parsed(log, results))
    return parsed


def check(paths: Sequence[Path], given: LogOptions) -> Outcome:
    return _Batch(paths, given).judge()


def record(paths: Sequence[Path], given: LogOptions) -> Outcome:
    if len(paths) == 1 and paths[0].is_dir():
        return _record_folder(paths[0], given)
    return _Batch(paths, given).record()


def _record_folder(folder: Path, given: LogOptions) -> Outcome:
    if given.stage or given.benchmark or given.gpu or given.branch or given.format or given.parameters:
        raise UsageError("a run's folder says all about itself: only -f and --database go with it")
    run = RunResult.load(folder)
    if not any(each.measurements for stage in run.stages.values() for each in stage.benchmarks.values()):
        raise UsageError(f"the run in {folder} has no measurements")
    if not run.sets_baseline or run.status is Status.ABORTED:
        note = "not recorded: only a finished run of the main branch, as committed, sets the baseline"
    elif not measured_stages(run):
        note = "not recorded: figures from a stage that ended in a fault are no evidence"
    else:
        run, note = record_run(given.history_of(given.pipeline()), run), "in the history"
    judged = [Judged(str(folder), id_, s.gpu_model, s.benchmarks) for id_, s in run.stages.items() if s.benchmarks]
    return Outcome(judged, run.findings, [f"{folder}: {note}"])


def _open(paths: Sequence[Path], given: LogOptions) -> list[LogFile]:
    said = {key: value for key in ("benchmark", "stage", "gpu", "branch") if (value := getattr(given, key))}
    return [replace(open_log(path), **said) for path in dict.fromkeys(paths)]


def _read(log: LogFile, definition: Definition | None, given: LogOptions) -> list[Result]:
    written = definition.benchmark if definition else None
    if written and written.result_files and log.sections:
        raise UsageError(f"{log.path} lacks the results, which were in result_files. Give the run's folder to record.")
    format_ = given.format or (written.format if written else formats.guess_format(log.path))
    if not format_:
        return [Result("", Row(failure="no results in any format that can be guessed; name the format with --format"))]
    if format_ in ("csv", "regex") and not written:
        raise UsageError(f"the format {format_} needs the metrics of a benchmark in ci.yaml. Name it with --benchmark.")
    metrics, timed = (written.metrics, written.timed) if written else ({}, log.benchmark != ck_header.UNTIMED)
    if log.sections:
        read = partial(formats.read_results, format_, log.path, metrics, timed=timed)
        return [
            Result(each.case, row)
            for each in log.sections
            for row in with_exit_status(list(read(start=each.start, end=each.end)), each.status)
        ]
    # Within one case, repeats are reduced as a run reduces them. Across cases each row counts.
    is_one_case = not (log.by_ck or (written.cases if written else format_ == "ckprofiler"))
    rows = (formats.read_results if is_one_case else formats.read_rows)(format_, log.path, metrics, timed=timed)
    return [Result("", row) for row in rows]


def _with_cases(log: LogFile, results: list[Result], definition: Definition | None) -> list[Result]:
    if log.sections:
        return results
    rows = [each.row for each in results]
    try:
        if definition is None or not definition.benchmark.cases:
            return naming.without_cases(rows)
        return naming.with_cases(rows, definition.cases(), definition.benchmark.run, definition.variables)
    except naming.UnknownCase as error:
        raise naming.UnknownCase(f"{log.path}: {error}") from None


class _Batch:
    """Logs that are judged together, as one build's are."""

    def __init__(self, paths: Sequence[Path], given: LogOptions) -> None:
        logs, pipeline = _open(paths, given), given.pipeline()
        stood_in = pipeline or default_pipeline(for_ck=any(log.by_ck for log in logs))
        self._catalogue = BenchmarkCatalogue(stood_in, given, strict=pipeline is not None)
        self._parsed = [self._placed(log, given) for log in logs]
        self._database: Database = given.history_of(pipeline)

    def _placed(self, log: LogFile, given: LogOptions) -> Parsed:
        if not log.gpu:
            raise UsageError(f"{log.path} does not say which GPU made it. Name it, as in --gpu 'gfx90a (104 CUs)'.")
        log = replace(log, stage=self._catalogue.stage_for(log.benchmark, log.gpu, log.stage))
        definition = self._catalogue.definition(log.benchmark, log.stage)
        return Parsed(log, _with_cases(log, _read(log, definition, given), definition))

    def judge(self) -> Outcome:
        baseline = self._baseline()
        tallies = [self._tally(each, baseline) for each in self._parsed]
        cases = sum(len(collector.measurements) for collector in tallies)
        judged = []
        for parsed, collector in zip(self._parsed, tallies, strict=True):
            collector.judge_final(cases)
            log = parsed.log
            judged.append(Judged(str(log.path), log.stage or "", log.gpu or "", {log.benchmark: collector.result()}))
        return Outcome(judged, baseline.findings, problem=baseline.problem)

    def _baseline(self) -> Baseline:
        stages = sorted({each.log.stage or "" for each in self._parsed})
        try:
            with history.open_history(self._database) as opened:
                return opened.baseline(self._catalogue.pipeline.name, stages, self._catalogue.split)
        except Fault as error:
            return Baseline(problem=str(error))

    def _tally(self, parsed: Parsed, baseline: Baseline) -> SampleCollector:
        log = parsed.log
        series = None if baseline.problem else baseline.series.get(log.stage or "", ())
        collector = SampleCollector(log.benchmark, StageBaseline.of(series, log.gpu or ""))
        for result in parsed.results:
            collector.add(result.case, [result.row])
        return collector

    def record(self) -> Outcome:
        if unknown := next((each.log for each in self._parsed if not each.log.branch), None):
            raise UsageError(f"{unknown.path} does not say which branch it is of. Name it with --branch.")
        outcome = self.judge()
        if outcome.problem:
            return replace(outcome, notes=["Nothing was recorded. Run this again once the history is back."])
        name, split = self._catalogue.pipeline.name, self._catalogue.split
        try:
            with history.open_history(self._database) as opened:
                notes = []
                for parsed, judged in zip(self._parsed, outcome.judged, strict=True):
                    note = self._why_not(parsed.log, judged)
                    if not note:
                        note = "recorded" if opened.record(self._recording(parsed.log, judged)) else "recorded before"
                    notes.append(f"{judged.source}: {note}")
                findings = [each for each in opened.findings(name) if each.split == split]
        except Fault as error:
            return replace(outcome, problem=str(error), notes=["Run this again once the history is back."])
        return replace(outcome, notes=notes, findings=findings)

    def _why_not(self, log: LogFile, judged: Judged) -> str | None:
        if log.branch != (main := self._catalogue.pipeline.main_branch):
            return f"not recorded: it is of the branch {log.branch}, and only {main} sets the baseline"
        return None if judged.benchmarks[log.benchmark].measurements else "not recorded: it has no measurements"

    def _recording(self, log: LogFile, judged: Judged) -> Recording:
        """One for each log, so that it is recorded once whatever others come with it."""
        identity = repr((log.digest(), judged.stage, judged.gpu, log.benchmark, self._catalogue.split))
        return Recording(
            pipeline=self._catalogue.pipeline.name,
            id=f"log-{hashlib.sha256(identity.encode()).hexdigest()[:40]}",
            time=now(),
            stages={judged.stage: StageMeasurements(judged.gpu, judged.benchmarks, log.node)},
            split=self._catalogue.split,
        )
