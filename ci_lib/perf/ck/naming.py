"""Works out which case gave each result, for the logs and tables that do not say."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from ci_lib.errors import UsageError
from ci_lib.perf.ck.problems import Problem
from ci_lib.perf.formats.model import Row
from ci_lib.perf.logs import CaseResult

# CK sorts the columns of this suite's table by problem. In the other tables they are in the order of the calls.
_SUITE_WITH_SORTED_COLUMNS = "gemm"
# In these suites ckProfiler names the problem of each result, and that name is part of the result's series.
_SUITES_WITH_NAMED_RESULTS = ("gemm", "onnx_gemm", "splitK_gemm", "mixed_gemm")


class UnknownCase(UsageError):
    """It is not clear which case gave a result. A guess could compare one case with another's history."""


@dataclass(frozen=True)
class ListedCase:
    """A case, by the text that the history knows it by, with the problem that its result will name, if any."""

    text: str
    problem: Problem | None


def without_cases(rows: Sequence[Row]) -> list[CaseResult]:
    """Return rows as results of no case, which is safe only if their names tell them apart."""
    unnamed = [row for row in rows if row.readings and not row.name]
    if len(unnamed) > 1:
        raise UnknownCase(
            f"its {len(unnamed)} results are known only by position, and no benchmark in ci.yaml lists their cases"
        )
    return [CaseResult("", row) for row in rows]


def with_cases(rows: Sequence[Row], cases: Sequence[ListedCase]) -> list[CaseResult]:
    """Pair each row with its case: by name if each case's problem is known, and otherwise by position."""
    has_one_case = len({case.text for case in cases}) == 1
    if has_one_case and all(row.name for row in rows):
        return [CaseResult(cases[0].text, row) for row in rows]

    problem_names = [case.problem.name for case in cases if case.problem]
    is_named = len(problem_names) == len(cases) and any(row.name for row in rows)
    # Two cases may have one problem, as mixed_gemm's two datatypes do. Then only the position is sure after a crash.
    if is_named and not _is_in_order(rows, problem_names):
        return _pair_by_name(rows, [case.text for case in cases], problem_names)

    if len(rows) != len(cases) and all(row.failure for row in rows):
        # The news is that nothing worked, and a complaint about the count would hide it.
        return without_cases(rows)
    _require_one_result_per_case(len(rows), len(cases))
    return [CaseResult(case.text, row) for case, row in zip(cases, rows, strict=True)]


def _is_in_order(rows: Sequence[Row], problem_names: Sequence[str]) -> bool:
    """Return whether there is a row for each problem, and each row but a failed one names the problem in its place."""
    if len(rows) != len(problem_names):
        return False
    return all(row.name == name or row.failure for row, name in zip(rows, problem_names, strict=True))


def _pair_by_name(rows: Sequence[Row], case_texts: Sequence[str], problem_names: Sequence[str]) -> list[CaseResult]:
    """Give each row to the case that has its problem. Cases that have the same problem take its rows in turn."""
    cases_by_problem: dict[str, deque[str]] = defaultdict(deque)
    for case, problem_name in zip(case_texts, problem_names, strict=True):
        cases_by_problem[problem_name].append(case)

    results = []
    for row in rows:
        queue = cases_by_problem.get(row.name)
        if queue:
            results.append(CaseResult(queue[0], row))
            queue.rotate(-1)
        else:
            # A problem that no case has is known by its name alone.
            results.append(CaseResult("", row))
    return results


def columns(suite: str, width: int, cases: Sequence[ListedCase]) -> list[tuple[str, str]]:
    """Return the case and the result's name for each of the `width` columns of results in one of CK's tables."""
    _require_one_result_per_case(width, len(cases))
    if suite in _SUITES_WITH_NAMED_RESULTS and not all(case.problem for case in cases):
        raise UnknownCase(
            f"the script of {suite} must spell out its call of ckProfiler, to show which problem a case is"
        )
    if suite == _SUITE_WITH_SORTED_COLUMNS:
        cases = sorted(cases, key=_column_order)

    labels = []
    for case in cases:
        result_name = case.problem.name if case.problem else ""
        labels.append((case.text, result_name))
    return labels


def _column_order(case: ListedCase) -> str:
    return case.problem.sort_key if case.problem else ""


def _require_one_result_per_case(result_count: int, case_count: int) -> None:
    if result_count != case_count:
        raise UnknownCase(
            f"it has {result_count} results, known only by position, but the benchmark has {case_count} cases"
        )
