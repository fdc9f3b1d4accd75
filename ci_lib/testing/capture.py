"""Keeps what one test prints, and watches it for the stage's `fail_on`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.results.tests import Cause, TestStatus
from ci_lib.testing.excerpt import Excerpt
from ci_lib.testing.model import Outcome

if TYPE_CHECKING:
    from ci_lib.system.line_patterns import LinePattern

_LONGEST_QUOTED_LINE = 300
# The first line with one of these words most likely says what went wrong.
_TELLING_LINE = re.compile(r"\b(?:error|fail(?:ed|ure)|fatal|assert(?:ion)?|exception|fault|abort(?:ed)?)\b")
# Most lines lack even a piece of those words, which is far quicker to find out.
_PIECES_OF_TELLING_WORDS = ("error", "fail", "fatal", "assert", "exception", "fault", "abort")
# GoogleTest and Catch2 give the place of a failure on one line, and what failed on the next few.
_PLACE_OF_FAILURE = re.compile(r"(?::\d+|unknown file): (?:Failure|FAILED:)\s*$")
_LINES_AFTER_PLACE = 5
_MOST_ERROR_LINES = 100


def forbidden_patterns(fail_on: Sequence[str]) -> list["LinePattern"]:
    """Return the compiled patterns of a stage's `fail_on`."""
    if not fail_on:
        return []
    # Most stages have no `fail_on`, and are spared this import.
    from ci_lib.system.line_patterns import LinePattern

    return [LinePattern(pattern, "fail_on") for pattern in fail_on]


class _ErrorLines:
    """The lines of an output that speak of an error. It keeps the first ones, and counts the others."""

    def __init__(self) -> None:
        self._first_lines: list[str] = []
        self._count = 0

    def add(self, line: str) -> None:
        if not is_telling(line):
            return
        self._count += 1
        if self._count <= _MOST_ERROR_LINES:
            self._first_lines.append(_shortened(line.strip()))

    def __str__(self) -> str:
        lines = list(self._first_lines)
        if self._count > len(lines):
            lines.append(f"[... and {self._count - len(lines)} more lines about errors ...]")
        return "\n".join(lines)


class Capture:
    """The output of one attempt at a test."""

    def __init__(self, forbidden_patterns: Sequence["LinePattern"]) -> None:
        self._forbidden_patterns = forbidden_patterns
        self._excerpt: Excerpt | None = None
        # These are collected only once the output has outgrown the excerpt.
        self._error_lines: _ErrorLines | None = None
        # The first line that matched `fail_on`, and its pattern.
        self.forbidden_line: str | None = None
        self._matched_pattern = ""

    def add_line(self, line: str) -> None:
        if "\x1b" in line:
            line = ANSI_ESCAPE.sub("", line)
        self._excerpt = self._excerpt or Excerpt()
        text = f"{line}\n"
        if self._error_lines is None and not self._excerpt.has_room_for(text):
            self._error_lines = _ErrorLines()
            for earlier_line in str(self._excerpt).splitlines():
                self._error_lines.add(earlier_line)
        if self._error_lines:
            self._error_lines.add(line)
        self._excerpt.add(text)
        if self._forbidden_patterns and self.forbidden_line is None:
            self._search(line)

    def __str__(self) -> str:
        return str(self._excerpt).strip("\n") if self._excerpt else ""

    def complete(self, outcome: Outcome) -> Outcome:
        """Return the outcome with this output. A line that matched `fail_on` makes it a failure."""
        if self._excerpt and not outcome.output:
            outcome = replace(outcome, output=str(self), error_lines=str(self._error_lines or ""))
        if self.forbidden_line is not None and outcome.status is not TestStatus.FAILED:
            message = f"a line of its output matches fail_on '{self._matched_pattern}': {self.forbidden_line}"
            return replace(outcome, status=TestStatus.FAILED, cause=Cause.FAIL_ON, message=message)
        return outcome

    def _search(self, line: str) -> None:
        # A carriage return, as in a progress bar, ends a line too.
        lines = line.removesuffix("\r").replace("\r", "\n")
        for pattern in self._forbidden_patterns:
            match = pattern.first_matching_line(lines)
            if match:
                self.forbidden_line = _shortened(match.line.strip())
                self._matched_pattern = pattern.pattern
                return


def likely_message(output: str) -> str:
    """Return the part of a failed test's output that most likely says what went wrong. It may be empty."""
    lines = [line.strip() for line in output.splitlines()]
    for index, line in enumerate(lines):
        if _PLACE_OF_FAILURE.search(line):
            return "\n".join(_shortened(line) for line in _paragraph(lines[index : index + 1 + _LINES_AFTER_PLACE]))
    telling_lines = filter(is_telling, lines)
    last_line = lines[-1] if lines else ""
    return _shortened(next(telling_lines, last_line))


def is_telling(line: str) -> bool:
    """Return whether a line of a test's output speaks of something that went wrong."""
    lower_case = line.lower()
    for piece in _PIECES_OF_TELLING_WORDS:
        if piece in lower_case:
            return _TELLING_LINE.search(lower_case) is not None
    return False


def _paragraph(lines: list[str]) -> list[str]:
    """Return the lines up to the first one that is empty or that starts GoogleTest's next announcement."""
    for index, line in enumerate(lines):
        if index and (not line or line.startswith("[  ") or _PLACE_OF_FAILURE.search(line)):
            return lines[:index]
    return lines


def _shortened(line: str) -> str:
    if len(line) <= _LONGEST_QUOTED_LINE:
        return line
    # The cut is made between words, since half of a secret could no longer be recognised and masked.
    return line[:_LONGEST_QUOTED_LINE].rpartition(" ")[0] + " ..."
