"""Which case gave each result of a log or a table that does not say."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ci_lib.errors import UsageError
from ci_lib.perf.cases import Case, case_text
from ci_lib.perf.ck.problems import problem_of
from ci_lib.perf.formats.model import Row
from ci_lib.perf.logs import Result

_SORTED = "gemm"
_NAMED = ("gemm", "onnx_gemm", "splitK_gemm")


class UnknownCase(UsageError):
    """A guess could compare one case with another's history."""


def without_cases(rows: Sequence[Row]) -> list[Result]:
    if (unnamed := sum(not row.name and bool(row.readings) for row in rows)) > 1:
        raise UnknownCase(
            f"its {unnamed} results are known only by position, and no benchmark in ci.yaml lists their cases"
        )
    return [Result("", row) for row in rows]


def with_cases(rows: Sequence[Row], cases: Sequence[Case], script: str, variables: Mapping[str, str]) -> list[Result]:
    """By name where the script shows which problem each case is; otherwise by position."""
    texts = [case_text(case) for case in cases]
    if len(set(texts)) == 1 and all(row.name for row in rows):
        return [Result(texts[0], row) for row in rows]
    problems = [problem_of(script, {**variables, **case}) for case in cases]
    if all(problems) and any(row.name for row in rows):
        return _by_name(rows, texts, [problem.name for problem in problems if problem])
    if all(row.failure for row in rows) and len(rows) != len(cases):
        return without_cases(rows)  # that nothing worked is the news, not the count
    _check_count(len(rows), len(cases))
    return [Result(text, row) for text, row in zip(texts, rows, strict=True)]


def _by_name(rows: Sequence[Row], cases: Sequence[str], names: Sequence[str]) -> list[Result]:
    """Cases of the same problem take its results in turn. A problem that no case has is known by its name alone."""
    waiting: dict[str, list[str]] = defaultdict(list)
    for case, name in zip(cases, names, strict=True):
        waiting[name].append(case)
    results = []
    for row in rows:
        turns = waiting.get(row.name, [""])
        turns.append(turns.pop(0))
        results.append(Result(turns[-1], row))
    return results


def columns(
    suite: str, width: int, cases: Sequence[Case], script: str, variables: Mapping[str, str]
) -> list[tuple[str, str]]:
    """The case and the name of each column of results in one of CK's tables."""
    _check_count(width, len(cases))
    problems = [problem_of(script, {**variables, **case}) for case in cases]
    if suite in _NAMED and not all(problems):
        raise UnknownCase(
            f"the script of {suite} must spell out its call of ckProfiler, to show which problem a case is"
        )
    pairs = list(zip(cases, problems, strict=True))
    if suite == _SORTED:
        pairs.sort(key=lambda pair: pair[1].sort_key if pair[1] else "")
    return [(case_text(case), problem.name if problem else "") for case, problem in pairs]


def _check_count(results: int, cases: int) -> None:
    if results != cases:
        raise UnknownCase(
            f"it has {results} results, known only by position, but the pipeline has {cases} cases for them"
        )
