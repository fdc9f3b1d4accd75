"""Reduces what a failed test printed to the lines that say how it failed, without what differs between any two runs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from ci_lib.packages.relocation import LONG_ALIAS
from ci_lib.results.tests import TestResult
from ci_lib.testing.capture import is_telling
from ci_lib.testing.excerpt import is_cut

DECIMAL_NUMBER = r"(?<![\d.])\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_UNIT_OF_RATE = r"[KMGT]?(?:[Ff][Ll][Oo][Pp][Ss]?(?:/s)?|i?B/s)"
# A single letter may as well name a dimension, as in "n 2 h 14" or "r=3 s=3".
_UNIT_OF_TIMING = rf"(?: ?(?:[nuµm]s|secs?|seconds?|min|{_UNIT_OF_RATE})|[smh]| s(?! ?[=:]| \d))"
_PATH_CHARACTER = r"[^\s'\"(\[<=:,]"
_VARYING_TEXTS = {
    # On the host each stage has a folder of its own, and programs remember the one in which they were compiled.
    re.compile(rf"(?<!{_PATH_CHARACTER}){_PATH_CHARACTER}*/\.ci-lib/work/[0-9a-f]+/stages/[^/\s]+"): "<stage>",
    # A program from a package of tests knows that folder by an alias, which the next pattern takes once it is short.
    LONG_ALIAS: "/tmp/_",
    re.compile(r"/tmp/[^\s/'\"]+(?:/pytest-\d+)?"): "<temporary folder>",
    # Eight or sixteen digits are more likely the bits of a wrong value, unless a backtrace has them.
    re.compile(r"\b0x(?:0000)?[0-9a-fA-F]{9,12}\b"): "<address>",
    re.compile(r"(^#\d+ |\+)0x[0-9a-f]+\b"): r"\1<address>",
    re.compile(r" \(BuildId: [0-9a-f]+\)"): "",
    re.compile(r"==\d+=="): "==<process>==",
    re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"): "<uuid>",
    re.compile(r"\b\d{4}-\d\d-\d\d(?=[T\s]|$)|(?<!\d)[012]?\d:[0-5]\d:[0-5]\d(?!\d)(?:[.,]\d+)?"): "<date>",
    re.compile(rf"(?<!\w){DECIMAL_NUMBER}{_UNIT_OF_TIMING}\b"): "<timing>",
}
_LINE_NUMBER = re.compile(r"(\.[A-Za-z+]{1,4}: ?|\bline )\d+(?::\d+)?")
_WORD = re.compile(r"[\w+-]+")

_IDLE_LINES = (
    # GoogleTest, Catch2 and doctest count the cases that did not fail. A change may add some to a program that fails.
    r"\[(?: RUN      |       OK |  PASSED  |  SKIPPED | DISABLED |=+|-+)\]",
    r"YOU HAVE \d+ DISABLED TEST",
    r"(?:\[doctest\] )?(?:test cases|assertions): +\d+ \|",
    # After a crash the output holds pytest's account of the other tests of that process, which the base does not run.
    r"(?:collecting \.\.\. )?collected \d+ item",
    r"(?:\S+\.py [.FEsxX]*|[.FEsxX]+)(?: +\[ *\d+%\])?$",
    r"[^\s:]+\.py::.* \[ *\d+%\]$",
    # AddressSanitizer shows the memory around a bad access, which depends on every earlier allocation.
    r"(?:=>)?0x[0-9a-f]+:(?:[ \[\]]+[0-9a-f]{2}){16}\]?$",
    # Which of Composable Kernel's instances is the fastest is partly chance.
    r"Best Perf\b",
)
_IDLE_LINE = re.compile("|".join(_IDLE_LINES))
# pytest has not ended its line of progress when a test crashes.
_PROGRESS_BEFORE_CRASH = re.compile(r"^(?:[^\s:]+\.py(?:::\S+)? )?[.FEsxX]*(?=Fatal Python error)")
_START_OF_CASE = "[ RUN      ]"
_END_OF_CASE = re.compile(r"\[(?:       OK |  FAILED  |  SKIPPED )\]")
_LAST_LINES_OF_CUT_OUTPUT = 40


@dataclass(frozen=True)
class EditedFiles:
    """The files that differ between a change and its base. An edit moves every later line of its file."""

    # Their names up to the first dot, which a generated file shares with its source. None stands for any file.
    stems: frozenset[str] | None = None

    @classmethod
    def of(cls, paths: Iterable[str]) -> "EditedFiles":
        """A path that ends in a slash is a nested repository, in which any file may have changed."""
        stems = set()
        for path in paths:
            if path.endswith("/"):
                return cls()
            stems.add(PurePosixPath(path).name.partition(".")[0])
        return cls(frozenset(stems))

    def is_any_named_in(self, line: str) -> bool:
        return self.stems is None or not self.stems.isdisjoint(_WORD.findall(line))


def steady_lines(result: TestResult, commit: str | None, edited_files: EditedFiles) -> Iterator[str]:
    """Yield the lines of a failure that count. `commit` is the one that was built, which a program may print."""
    for line in _lines_that_count(result):
        steady_line = " ".join(line.split())
        if commit:
            steady_line = _without_commit(steady_line, commit)
        for pattern, replacement in _VARYING_TEXTS.items():
            steady_line = pattern.sub(replacement, steady_line)
        # In any other file the number is all that tells one `EXPECT_TRUE(pass)` from the next.
        if edited_files.is_any_named_in(steady_line):
            steady_line = _LINE_NUMBER.sub(r"\1<line>", steady_line)
        yield steady_line


def _without_commit(line: str, commit: str) -> str:
    # git shortens a hash to no fewer than seven digits, and may put the distance from a tag before it.
    return re.sub(rf"(?:(?<!\d)\d+[-.+]g)?{commit[:7]}[0-9a-f]*(?:[-.+]dirty)?", "<commit>", line)


def _lines_that_count(result: TestResult) -> Iterator[str]:
    output_lines = result.output.splitlines()
    yield from _unfinished_case(output_lines)
    if is_cut(result.output):
        # An excerpt is cut at other places in each run. An output that was put together may lack `error_lines`.
        error_lines = result.error_lines.splitlines() or filter(is_telling, output_lines)
        output_lines = [*error_lines, *output_lines[-_LAST_LINES_OF_CUT_OUTPUT:]]
    for line in [*result.message.splitlines(), *output_lines]:
        stripped_line = _PROGRESS_BEFORE_CRASH.sub("", line.strip())
        if stripped_line and not _IDLE_LINE.match(stripped_line) and not is_cut(stripped_line):
            yield stripped_line


def _unfinished_case(lines: list[str]) -> Iterator[str]:
    """Yield the line that announces the case in which a GoogleTest program crashed or hung, if it did."""
    for line in reversed(lines):
        if _END_OF_CASE.search(line):
            return
        if _START_OF_CASE in line:
            yield line
            return
