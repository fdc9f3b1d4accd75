"""Tells whether a test failed in the same way on two commits.

Two failures are the same if they have one cause, and their messages and outputs have the same lines. Lines are
compared without what differs between any two runs, such as addresses and times. Other numbers count, since "got 5"
is another failure than "got 6", unless they also differ between two runs of the base.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ci_lib.results.tests import TestResult
from ci_lib.system.wording import one_line
from ci_lib.testing.capture import is_telling
from ci_lib.testing.excerpt import is_cut

_NUMBER = r"(?<![\d.])\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_UNIT_OF_TIMING = r"(?:[nuµm]?s|secs?|seconds?|min|[mh]|[KMGT]?(?:[Ff][Ll][Oo][Pp][Ss]?(?:/s)?|i?B/s))"
_VARYING_TEXTS = {
    # On the host each stage has a folder of its own, and programs remember the one in which they were compiled.
    re.compile(r"(?<![^\s'\"(=:])/[^\s'\"]{0,500}?/\.ci-lib/work/[0-9a-f]+/stages/[^/\s]+"): "<stage>",
    re.compile(r"/tmp/[^\s/'\"]+(?:/pytest-\d+)?"): "<temporary folder>",
    re.compile(r"\b0x[0-9a-fA-F]{6,}\b"): "<address>",
    re.compile(r"\b\d{4}-\d\d-\d\d(?=[T\s]|$)|(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?"): "<date>",
    re.compile(rf"(?<!\w){_NUMBER} ?{_UNIT_OF_TIMING}\b"): "<timing>",
    # An edit further up in a file moves every later line.
    re.compile(r"(\.[A-Za-z+]{1,4}:|\bline )\d+(?::\d+)?"): r"\1<line>",
}
# GoogleTest's account of the cases that did not fail. A change may add some to a program that fails already.
_PROGRESS_LINE = re.compile(r"\[(?: RUN      |       OK |  PASSED  |  SKIPPED | DISABLED |=+|-+)\]")
_ANY_NUMBER = re.compile(_NUMBER)
# An excerpt is cut at other places in each run, so of a long output only the end and the telling lines count.
_LAST_LINES_OF_CUT_OUTPUT = 40
_LONGEST_QUOTED_LINE = 160


@dataclass(frozen=True)
class Failure:
    """One failure of a test, in the form in which it is compared."""

    cause: str | None
    # The lines, by what is left of them without their numbers.
    lines_by_pattern: dict[str, Counter[str]]

    @classmethod
    def of(cls, result: TestResult, commit: str | None) -> "Failure":
        """`commit` is the one that was built, which a program may print as part of its version."""
        lines_by_pattern: dict[str, Counter[str]] = defaultdict(Counter)
        for line in _lines_of(result):
            steady_line = _without_varying_texts(line, commit)
            lines_by_pattern[_ANY_NUMBER.sub("#", steady_line)][steady_line] += 1
        return cls(result.cause, dict(lines_by_pattern))


@dataclass(frozen=True)
class Difference:
    """How a change's failure differs from the base's."""

    description: str
    # If so, another run of the base may show that these numbers differ anyway.
    is_only_in_numbers: bool = False


def difference(failure: Failure, base_failures: Sequence[Failure]) -> Difference | None:
    """Return how a failure differs from those of one or more runs of the base, or None if it does not."""
    first_base_failure = base_failures[0]
    if failure.cause != first_base_failure.cause:
        return Difference(f"its cause there is '{first_base_failure.cause}'")
    own_lines = failure.lines_by_pattern
    base_lines = first_base_failure.lines_by_pattern

    for pattern, lines in own_lines.items():
        if not any(pattern in base_failure.lines_by_pattern for base_failure in base_failures):
            return Difference(f"it does not print {_quoted(lines)} there")
    for pattern, lines in base_lines.items():
        if pattern not in own_lines and not _varies(pattern, base_failures):
            return Difference(f"it also prints {_quoted(lines)} there")

    for pattern, lines in own_lines.items():
        if lines != base_lines.get(pattern) and not _varies(pattern, base_failures):
            return Difference(_describe_other_numbers(lines, base_lines[pattern]), is_only_in_numbers=True)
    return None


def _varies(pattern: str, failures: Sequence[Failure]) -> bool:
    first_lines = failures[0].lines_by_pattern.get(pattern)
    return any(failure.lines_by_pattern.get(pattern) != first_lines for failure in failures[1:])


def _describe_other_numbers(own_lines: Counter[str], base_lines: Counter[str]) -> str:
    only_own = own_lines - base_lines
    only_base = base_lines - own_lines
    if only_own and only_base:
        return f"it prints {_quoted(only_base)} there, and not {_quoted(only_own)}"
    if only_own:
        return f"it prints fewer lines like {_quoted(only_own)} there"
    return f"it prints more lines like {_quoted(only_base)} there"


def _quoted(lines: Counter[str]) -> str:
    return f"'{one_line(next(iter(lines)), _LONGEST_QUOTED_LINE)}'"


def _lines_of(result: TestResult) -> Iterator[str]:
    output_lines = result.output.splitlines()
    if is_cut(result.output):
        earlier_lines = output_lines[:-_LAST_LINES_OF_CUT_OUTPUT]
        output_lines = [*filter(is_telling, earlier_lines), *output_lines[-_LAST_LINES_OF_CUT_OUTPUT:]]
    for line in [*result.message.splitlines(), *output_lines]:
        stripped_line = line.strip()
        if stripped_line and not _PROGRESS_LINE.match(stripped_line) and not is_cut(stripped_line):
            yield stripped_line


def _without_varying_texts(line: str, commit: str | None) -> str:
    words = line.split()
    if commit:
        # git shortens a hash to no fewer than seven digits.
        words = ["<commit>" if commit[:7] in word else word for word in words]
    line = " ".join(words)
    for pattern, replacement in _VARYING_TEXTS.items():
        line = pattern.sub(replacement, line)
    return line
