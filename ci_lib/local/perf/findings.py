"""Lists and accepts the findings, such as slowdowns, that are open on the main branch."""

import re
from collections.abc import Sequence

from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.local.perf.catalogue import LogOptions, default_pipeline
from ci_lib.perf import history
from ci_lib.results.benchmarks import Finding


def list_open_findings(options: LogOptions) -> list[Finding]:
    pipeline = options.load_pipeline()
    findings = []
    with history.open_history(options.history_database(pipeline)) as perf_history:
        for pipeline_name in _pipeline_names(pipeline):
            findings += perf_history.findings(pipeline_name)
    return findings


def accept_findings(options: LogOptions, words: Sequence[str], note: str) -> list[Finding]:
    """Accept and return the open findings that match `words`, and the stage and GPU in `options`.

    With none of the three, every finding matches. With any of them, it is an error if no finding matches.
    """
    if any(not word.strip() for word in words):
        raise UsageError("an empty word would choose every finding", hint="To accept them all, use --all.")

    def is_chosen(finding: Finding) -> bool:
        return _matches(finding, words, options)

    pipeline = options.load_pipeline()
    accepted = []
    with history.open_history(options.history_database(pipeline)) as perf_history:
        for pipeline_name in _pipeline_names(pipeline):
            accepted += perf_history.accept(pipeline_name, is_chosen, note)

    has_filter = bool(words or options.stage or options.gpu)
    if has_filter and not accepted:
        raise UsageError("no open finding fits that choice", hint="List them with: ci-lib perf accept")
    return accepted


def _pipeline_names(pipeline: Pipeline | None) -> list[str]:
    if pipeline:
        return [pipeline.name]
    # Without a configuration, logs may have been recorded under the name of either default pipeline.
    return [default_pipeline(for_ck=True).name, default_pipeline(for_ck=False).name]


def _matches(finding: Finding, title_words: Sequence[str], options: LogOptions) -> bool:
    matrix_name = finding.stage.partition(".")[0]
    if options.stage and options.stage not in (finding.stage, matrix_name):
        return False
    if options.gpu and not _has_whole_words(finding.gpu, options.gpu.split()):
        return False
    return _has_whole_words(finding.title, title_words)


def _has_whole_words(text: str, words: Sequence[str]) -> bool:
    # Only whole words count, so that accepting gemm does not accept batched_gemm, nor 1024 accept 10240.
    return all(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) for word in words)
