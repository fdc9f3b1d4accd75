"""A benchmark's cases, and the lines that mark each of them in the benchmark's log."""

import itertools
import json
import math
import shlex
from collections.abc import Callable, Mapping, Sequence

from ci_lib.config import limits
from ci_lib.config.benchmarks import Benchmark, Command, Files
from ci_lib.errors import StageFailed

# One value for each axis. The benchmark's script gets them as environment variables.
Case = Mapping[str, str]
# Returns the files that match any of these globs.
FindFiles = Callable[[Sequence[str]], Sequence[str]]
# Takes the name of an axis and its script, and returns the values that the script prints.
ListValues = Callable[[str, str], Sequence[str]]

# The first line of perf_<benchmark>.log. A JSON object follows, with the stage, the GPU and the branch.
HEADER_MARK = "--- ci-lib benchmark "
# The line before each case's output. A JSON object follows, with the case's axes.
CASE_MARK = "--- ci-lib case "
# The line between a case's standard output and its standard error, if the two were kept apart.
ERRORS_MARK = "--- ci-lib standard error"
# The last line of a case that ended badly. Its exit status follows.
EXIT_MARK = "--- ci-lib exit status "


def expand_cases(benchmark: Benchmark, find: FindFiles, list_values: ListValues) -> list[Case]:
    """Return a benchmark's cases in the order written, with the last axis changing fastest. Repeats are kept.

    `find` expands an axis whose values are files, and `list_values` one whose values a command prints.
    """
    cases: list[Case] = []
    # A benchmark that lists no cases has one, without axes.
    for axes in benchmark.cases or [{}]:
        values_by_axis = [_axis_values(name, axis, find, list_values) for name, axis in axes.items()]
        combination_count = math.prod(len(values) for values in values_by_axis)
        if len(cases) + combination_count > limits.CASES:
            raise StageFailed(
                f"with its values found, the benchmark is over the limit of {limits.CASES:,} cases",
                hint="Narrow the globs or commands in its 'cases'.",
            )
        for combination in itertools.product(*values_by_axis):
            cases.append(dict(zip(axes, combination, strict=True)))
    return cases


def _axis_values(
    name: str, axis: Files | Command | Sequence[str], find: FindFiles, list_values: ListValues
) -> Sequence[str]:
    if isinstance(axis, Command):
        return list_values(name, axis.command)
    if not isinstance(axis, Files):
        return axis
    paths = find(axis.files)
    if not paths:
        raise StageFailed(f"the benchmark has no cases: nothing matches {', '.join(axis.files)}")
    return paths


def case_text(case: Case) -> str:
    """Return the text that history knows a case by, such as "M=64 N=8". It can be pasted before a shell command."""
    return " ".join(f"{axis}={shlex.quote(value)}" for axis, value in sorted(case.items()))


def mark_line(mark: str, fields: Mapping[str, str]) -> bytes:
    """Return a line for a benchmark's log: the mark, and then the fields as JSON."""
    return f"{mark}{json.dumps(dict(fields))}\n".encode()
