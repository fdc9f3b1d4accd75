"""Lists the cases that may have given a log or a table whose results do not name their cases."""

from collections.abc import Sequence

from ci_lib.config.benchmarks import CALL_AXIS
from ci_lib.local.perf.catalogue import BenchmarkDefinition
from ci_lib.perf.cases import case_text
from ci_lib.perf.ck.calls import known_calls
from ci_lib.perf.ck.case_names import naming_axes
from ci_lib.perf.ck.naming import ListedCase, UnknownCase
from ci_lib.perf.ck.problems import problem_of
from ci_lib.perf.ck.swapped_layout import as_swapped

CaseList = list[ListedCase]

CHANGED_SCRIPT_HINT = f"If CK's script has changed, pass an overlay that lists its calls as {CALL_AXIS}, with -f."


def configured_cases(definition: BenchmarkDefinition) -> CaseList:
    """Return the cases of a benchmark that does not have `case_names: ck`."""
    cases = []
    for case in definition.cases():
        problem = problem_of(definition.benchmark.run, {**definition.variables, **case})
        cases.append(ListedCase(case_text(case), problem))
    return cases


def ck_case_lists(suite: str, definition: BenchmarkDefinition | None, *, is_swapped: bool = True) -> list[CaseList]:
    """Return each list of cases that one of CK's suites may have had. One that the configuration writes out is first.

    `is_swapped` is false if CK's script for grouped_conv_fwd is known to have been mended.
    """
    call_lists: list[Sequence[str]] = [*known_calls().get(suite, [])]
    if definition:
        try:
            call_lists.insert(0, [case[CALL_AXIS] for case in definition.cases()])
        except UnknownCase:
            # The calls come from a command, which only a stage runs.
            if not call_lists:
                raise

    if is_swapped:
        call_lists = [[as_swapped(call) for call in calls] for calls in call_lists]
    return [[_listed_case(suite, call) for call in calls] for calls in call_lists]


def list_of_length(case_lists: Sequence[CaseList], length: int) -> CaseList:
    """Return the first list that has this many cases, or else the first of all."""
    for cases in case_lists:
        if len(cases) == length:
            return cases
    return case_lists[0]


def _listed_case(suite: str, call: str) -> ListedCase:
    return ListedCase(case_text(naming_axes(suite, call)), problem_of(call, {}))
