"""Listing and accepting the slowdowns that are open on the main branch."""

import re
from collections.abc import Sequence

from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.local.perf.catalogue import LogOptions, default_pipeline
from ci_lib.perf import history
from ci_lib.results.benchmarks import Finding


def list_open(given: LogOptions) -> list[Finding]:
    pipeline = given.pipeline()
    with history.open_history(given.history_of(pipeline)) as opened:
        return [finding for name in _names(pipeline) for finding in opened.findings(name)]


def accept(given: LogOptions, words: Sequence[str], note: str) -> list[Finding]:
    """With no words, stage or GPU, all of them. A choice that fits none is an error."""
    if any(not text.strip() for text in words):
        raise UsageError("an empty word would choose every finding; that is what --all is for")

    def chosen(finding: Finding) -> bool:
        return (
            _has_words(finding.title, words)
            and _has_words(finding.gpu, (given.gpu or "").split())
            and (not given.stage or given.stage in (finding.stage, finding.stage.partition(".")[0]))
        )

    pipeline = given.pipeline()
    with history.open_history(given.history_of(pipeline)) as opened:
        taken = [finding for name in _names(pipeline) for finding in opened.accept(name, chosen, note)]
    if not taken and (words or given.stage or given.gpu):
        raise UsageError("no open finding fits that choice. List them with: ci-lib perf accept")
    return taken


def _names(pipeline: Pipeline | None) -> list[str]:
    return [pipeline.name] if pipeline else [default_pipeline(for_ck=for_ck).name for for_ck in (True, False)]


def _has_words(text: str, words: Sequence[str]) -> bool:
    """Whole words, so that accepting gemm does not accept batched_gemm, nor 1024 accept 10240."""
    return all(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) for word in words)
