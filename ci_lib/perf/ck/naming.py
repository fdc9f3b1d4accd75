"""Works out which case gave each result, for the logs and tables that do not say."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from ci_lib.errors import UsageError
from ci_lib.perf.cases import Case, case_text
from ci_lib.perf.ck.problems import Problem, problem_of
from ci_lib.perf.formats.model import Row
from ci_lib.perf.logs import CaseResult

# CK sorts the columns of this suite's table by problem. In the other tables they are in the order of the calls.
_SUITE_WITH_SORTED_COLUMNS = "gemm"
# In these suites ckProfiler names the problem of each result, and that name is part of the result's series.
_SUITES_WITH_NAMED_RESULTS = ("gemm", "onnx_gemm", "splitK_gemm")


class UnknownCase(UsageError):
    """It is not clear which case gave a result. A guess could compare one case with another's history."""


def without_cases(rows: Sequence[Row]) -> list[CaseResult]:
    """Return rows as results of no case, which is safe only if their names tell them apart."""
    unnamed = [row for row in rows if row.readings and not row.name]
    if len(unnamed) > 1:
        raise UnknownCase(
            f"its {len(unnamed)} results are known only by position, and no benchmark in ci.yaml lists their cases"
        )
    return [CaseResult("", row) for row in rows]


def with_cases(
    rows: Sequence[Row], cases: Sequence[Case], script: str, variables: Mapping[str, str]
) -> list[CaseResult]:
    """Pair each row with its case: by name if the script shows each case's problem, and otherwise by position."""
    case_texts = [case_text(case) for case in cases]
    has_one_case = len(set(case_texts)) == 1
    if has_one_case and all(row.name for row in rows):
        return [CaseResult(case_texts[0], row) for row in rows]

    problems = _problems_of(cases, script, variables)
    if all(problems) and any(row.name for row in rows):
        problem_names = [problem.name for problem in problems if problem]
        return _pair_by_name(rows, case_texts, problem_names)

    if len(rows) != len(cases) and all(row.failure for row in rows):
        # The news is that nothing worked, and a complaint about the count would hide it.
        return without_cases(rows)
    _require_one_result_per_case(len(rows), len(cases))
    return [CaseResult(text, row) for text, row in zip(case_texts, rows, strict=True)]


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


def columns(
    suite: str, width: int, cases: Sequence[Case], script: str, variables: Mapping[str, str]
) -> list[tuple[str, str]]:
    """Return the case and the result's name for each of the `width` columns of results in one of CK's tables."""
    _require_one_result_per_case(width, len(cases))
    problems = _problems_of(cases, script, variables)
    if suite in _SUITES_WITH_NAMED_RESULTS and not all(problems):
        raise UnknownCase(
            f"the script of {suite} must spell out its call of ckProfiler, to show which problem a case is"
        )

    cases_with_problems = list(zip(cases, problems, strict=True))
    if suite == _SUITE_WITH_SORTED_COLUMNS:
        cases_with_problems.sort(key=_column_order)

    labels = []
    for case, problem in cases_with_problems:
        result_name = problem.name if problem else ""
        labels.append((case_text(case), result_name))
    return labels


def _column_order(case_with_problem: tuple[Case, Problem | None]) -> str:
    _, problem = case_with_problem
    return problem.sort_key if problem else ""


def _problems_of(cases: Sequence[Case], script: str, variables: Mapping[str, str]) -> list[Problem | None]:
    return [problem_of(script, {**variables, **case}) for case in cases]


def _require_one_result_per_case(result_count: int, case_count: int) -> None:
    if result_count != case_count:
        raise UnknownCase(
            f"it has {result_count} results, known only by position, but the pipeline has {case_count} cases for them"
        )
