"""Reads the results in benchmark logs that were made elsewhere, and works out which case gave each result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ci_lib.config.benchmarks import Benchmark, Format
from ci_lib.errors import UsageError
from ci_lib.local.perf.case_lists import CHANGED_SCRIPT_HINT, ck_case_lists, configured_cases, list_of_length
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, BenchmarkDefinition, LogOptions, default_pipeline
from ci_lib.perf import formats
from ci_lib.perf.ck import naming
from ci_lib.perf.ck.calls import known_calls
from ci_lib.perf.ck.log_names import suite_in
from ci_lib.perf.ck.naming import UnknownCase
from ci_lib.perf.ck.swapped_layout import shows_mended_script
from ci_lib.perf.doubts import Doubts
from ci_lib.perf.formats import Row, ck_header
from ci_lib.perf.formats.model import with_exit_status
from ci_lib.perf.logs import CaseResult, LogFile, open_log

_FORMATS_THAT_NEED_METRICS = ("csv", "regex")


@dataclass(frozen=True)
class ParsedLog:
    log: LogFile
    results: Sequence[CaseResult]
    benchmark: Benchmark | None = None


def parse_logs(paths: Sequence[Path], options: LogOptions, warn: Callable[[str], None]) -> list[ParsedLog]:
    """Read logs for `ci-lib perf parse`. It stores nothing, so results whose cases are unknown are only a warning."""
    pipeline = options.load_pipeline() or default_pipeline(for_ck=False)
    catalogue = BenchmarkCatalogue(pipeline, options, strict=False)
    parsed_logs = []
    for log in open_logs(paths, options):
        log = with_suite_as_benchmark(log, catalogue, options)
        definition = catalogue.definition(log.benchmark, log.stage)
        results = read_log(log, definition, options, warn)
        if definition or holds_cks_calls(log, definition):
            try:
                results = assign_cases(log, results, definition)
            except UnknownCase as error:
                warn(f"{error.problem}. They are shown without their cases.")
        parsed_logs.append(ParsedLog(log, results))
    return parsed_logs


def open_logs(paths: Sequence[Path], options: LogOptions) -> list[LogFile]:
    """Read what each log says about itself, and lay the user's flags over that. A repeated path counts once."""
    unique_paths = dict.fromkeys(paths)
    return [_with_overrides(open_log(path), options) for path in unique_paths]


def _with_overrides(log: LogFile, options: LogOptions) -> LogFile:
    return replace(
        log,
        benchmark=options.benchmark or log.benchmark,
        stage=options.stage or log.stage,
        gpu=options.gpu or log.gpu,
        branch=options.branch or log.branch,
    )


def with_suite_as_benchmark(log: LogFile, catalogue: BenchmarkCatalogue, options: LogOptions) -> LogFile:
    """Return a log such as CK's perf_gemm_gfx90a.log as one of gemm, unless a benchmark has that very name."""
    benchmarks = catalogue.benchmark_names
    if options.benchmark or log.benchmark in benchmarks:
        return log
    suite = suite_in(log.benchmark)
    if suite in benchmarks or (log.written_by_ck and suite in known_calls()):
        return replace(log, benchmark=suite)
    return log


def holds_cks_calls(log: LogFile, definition: BenchmarkDefinition | None) -> bool:
    """Return whether a log's cases are named as under `case_names: ck`."""
    if definition:
        return definition.benchmark.case_names is not None
    return log.written_by_ck and log.benchmark in known_calls()


def read_log(
    log: LogFile, definition: BenchmarkDefinition | None, options: LogOptions, warn: Callable[[str], None]
) -> list[CaseResult]:
    """Return the results in a log. They name their cases only if ci-lib wrote the log; see `assign_cases`."""
    benchmark = definition.benchmark if definition else None
    if benchmark and benchmark.result_files and log.sections:
        raise UsageError(
            f"{log.path} lacks the results, which the benchmark wrote to its result_files",
            hint="Give the run's folder to: ci-lib perf record",
        )

    log_format = _choose_format(log, benchmark, options)
    if not log_format:
        failure = "no results in any format that can be guessed; name the format with --format"
        return [CaseResult(case="", row=Row(failure=failure))]

    if benchmark:
        metrics = benchmark.metrics
        is_timed = benchmark.timed
    elif log_format in _FORMATS_THAT_NEED_METRICS:
        raise UsageError(
            f"the format {log_format} needs the metrics of a benchmark in ci.yaml", hint="Name it with --benchmark."
        )
    else:
        metrics = {}
        is_timed = log.benchmark != ck_header.UNTIMED_BENCHMARK

    layout = benchmark.csv if benchmark else None
    doubts = Doubts(lambda doubt: warn(f"{log.path}: {doubt}"))
    read_results = partial(
        formats.read_results, log_format, log.path, metrics, timed=is_timed, layout=layout, warn=doubts.add
    )
    if log.sections:
        return _read_sections(log, read_results)
    if _may_hold_several_cases(log, benchmark, log_format):
        # Each row counts, because it may be of a case of its own.
        rows = list(formats.read_rows(log_format, log.path, metrics, timed=is_timed, layout=layout, warn=doubts.add))
    else:
        # Within one case, repeated results are reduced as a run reduces them.
        rows = read_results()
    return [CaseResult(case="", row=row) for row in rows]


def _choose_format(log: LogFile, benchmark: Benchmark | None, options: LogOptions) -> Format | None:
    if options.format:
        return options.format
    if benchmark:
        return benchmark.format
    return formats.guess_format(log.path)


def _read_sections(log: LogFile, read_results: Callable[..., list[Row]]) -> list[CaseResult]:
    """Read a log that ci-lib wrote, which marks the output and the exit status of each case."""
    results = []
    for section in log.sections:
        rows = read_results(start=section.start, end=section.end, errors=section.errors)
        for row in with_exit_status(rows, section.status):
            results.append(CaseResult(section.case, row))
    return results


def _may_hold_several_cases(log: LogFile, benchmark: Benchmark | None, log_format: Format) -> bool:
    if log.written_by_ck:
        return True
    if benchmark:
        return bool(benchmark.cases)
    return log_format == "ckprofiler"


def assign_cases(log: LogFile, results: list[CaseResult], definition: BenchmarkDefinition | None) -> list[CaseResult]:
    """Return the results, each with the case that gave it. Raise UnknownCase if that cannot be worked out."""
    if log.sections:
        return results
    rows = [result.row for result in results]
    try:
        if holds_cks_calls(log, definition):
            return _assign_cks_calls(log.benchmark, rows, definition)
        if definition is None or not definition.benchmark.cases:
            return naming.without_cases(rows)
        return naming.with_cases(rows, configured_cases(definition))
    except UnknownCase as error:
        raise UnknownCase(f"{log.path}: {error.problem}", hint=error.hint) from None


def _assign_cks_calls(suite: str, rows: Sequence[Row], definition: BenchmarkDefinition | None) -> list[CaseResult]:
    case_lists = ck_case_lists(suite, definition, is_swapped=not shows_mended_script(rows))
    try:
        return naming.with_cases(rows, list_of_length(case_lists, len(rows)))
    except UnknownCase as error:
        if all(row.name for row in rows if row.readings):
            # An FMHA script of unknown calls still names each result.
            return naming.without_cases(rows)
        raise UnknownCase(error.problem, hint=CHANGED_SCRIPT_HINT) from None
