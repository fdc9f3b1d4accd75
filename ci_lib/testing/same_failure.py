"""Tells whether a test failed in the same way on two commits.

Two failures are the same if they have one cause and the same lines. `failure_lines.py` says which lines those are.
The numbers in them count, since "got 5" is another failure than "got 6", but for those that also differ between two
runs of the base.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ci_lib.results.tests import TestResult
from ci_lib.system.wording import one_line
from ci_lib.testing.failure_lines import DECIMAL_NUMBER, EditedFiles, steady_lines

# GoogleTest prints a parameter that has no printer as its bytes, with its pointers and its padding.
_BYTES_OF_OBJECT = r"(?<=-byte object <)[-0-9A-F .]+"
_NUMBER = re.compile(rf"({_BYTES_OF_OBJECT}|\b0x[0-9a-fA-F]+|(?:(?<!\w)-)?{DECIMAL_NUMBER})")
_FRACTION = re.compile(r"-?\d+(?:\.\d+|(?:\.\d+)?[eE][-+]?\d+)")
# An error that varies by chance stays within its order of magnitude, or nearly.
_LARGEST_GROWTH_BY_CHANCE = 100
_LONGEST_QUOTED_LINE = 160

# The texts before, between and after the numbers of a line.
_Wording = tuple[str, ...]


@dataclass(frozen=True)
class _Line:
    text: str
    numbers: tuple[str, ...]


@dataclass(frozen=True)
class Failure:
    """One failure of a test, in the form in which it is compared."""

    cause: str | None
    lines_by_wording: dict[_Wording, list[_Line]]

    @classmethod
    def of(cls, result: TestResult, commit: str | None, edited_files: EditedFiles) -> "Failure":
        """`commit` is the one that was built."""
        lines_by_wording = defaultdict(list)
        for text in steady_lines(result, commit, edited_files):
            pieces = _NUMBER.split(text)
            lines_by_wording[tuple(pieces[::2])].append(_Line(text, tuple(pieces[1::2])))
        return cls(result.cause, dict(lines_by_wording))


@dataclass(frozen=True)
class Difference:
    """How a change's failure differs from the base's."""

    description: str
    # If so, another run of the base may show that these numbers differ anyway.
    is_only_in_numbers: bool = False


def difference(failure: Failure, base_failures: Sequence[Failure]) -> Difference | None:
    """Return how a failure differs from those of one or more runs of the base, or None if it does not."""
    for base_failure in base_failures:
        if failure.cause != base_failure.cause:
            return Difference(f"its cause there is '{base_failure.cause}'")

    for wording, lines in failure.lines_by_wording.items():
        if not any(wording in base_failure.lines_by_wording for base_failure in base_failures):
            return Difference(f"it does not print {_quoted(lines[0])} there")
    for wording, lines in base_failures[0].lines_by_wording.items():
        is_always_printed = all(wording in base_failure.lines_by_wording for base_failure in base_failures)
        if is_always_printed and wording not in failure.lines_by_wording:
            return Difference(f"it also prints {_quoted(lines[0])} there")

    for wording, lines in failure.lines_by_wording.items():
        base_runs = [base.lines_by_wording[wording] for base in base_failures if wording in base.lines_by_wording]
        description = _describe_other_numbers(lines, base_runs)
        if description:
            return Difference(description, is_only_in_numbers=True)
    return None


def _describe_other_numbers(own_lines: list[_Line], base_runs: Sequence[list[_Line]]) -> str | None:
    """Compare lines of one wording. Return None if a run of the base has the same, but for what is chance."""
    positions = range(len(own_lines[0].numbers))
    steady_positions = [position for position in positions if not _is_chance(position, own_lines, base_runs)]
    unmatched_by_run = []
    for base_lines in base_runs:
        only_own = _first_unmatched(own_lines, base_lines, steady_positions)
        only_base = _first_unmatched(base_lines, own_lines, steady_positions)
        if only_own is None and only_base is None:
            return None
        unmatched_by_run.append((only_own, only_base))

    only_own, only_base = unmatched_by_run[0]
    if only_own and only_base:
        return f"it prints {_quoted(only_base)} there, and not {_quoted(only_own)}"
    if only_base:
        return f"it prints more lines like {_quoted(only_base)} there"
    return f"it prints fewer lines like {_quoted(only_own or own_lines[0])} there"


def _is_chance(position: int, own_lines: list[_Line], base_runs: Sequence[list[_Line]]) -> bool:
    """Return whether the base's runs disagree about one number of these lines, and the change's is not far larger."""
    values_by_run = {frozenset(line.numbers[position] for line in lines) for lines in base_runs}
    if len(values_by_run) == 1:
        return False
    largest_on_base = max(map(_largest_fraction, values_by_run))
    own_largest = _largest_fraction([line.numbers[position] for line in own_lines])
    return not largest_on_base or own_largest <= largest_on_base * _LARGEST_GROWTH_BY_CHANCE


def _largest_fraction(numbers: Collection[str]) -> float:
    """Whole numbers are left out, since a seed or the id of a process may have any size."""
    return max((abs(float(number)) for number in numbers if _FRACTION.fullmatch(number)), default=0)


def _first_unmatched(lines: list[_Line], other_lines: list[_Line], positions: Sequence[int]) -> _Line | None:
    """Return the first line for which no other line is left that has the same numbers at these positions."""

    def numbers_of(line: _Line) -> tuple[str, ...]:
        return tuple(line.numbers[position] for position in positions)

    left = Counter(map(numbers_of, other_lines))
    for line in lines:
        numbers = numbers_of(line)
        if not left[numbers]:
            return line
        left[numbers] -= 1
    return None


def _quoted(line: _Line) -> str:
    return f"'{one_line(line.text, _LONGEST_QUOTED_LINE)}'"
