"""Searches lines for a user's regular expression, so that no pattern can stall a run.

Python's `re` backtracks, and cannot be interrupted. So RE2 first rules out, in linear time, the lines that cannot
match. Where that leaves a doubt, or groups are wanted, the `regex` library decides under a time limit.
Both are slow to import, so import this module on first use.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import re2  # type: ignore[import-untyped]
import regex

from ci_lib.errors import ConfigurationFault
from ci_lib.system.re2_syntax import translate
from ci_lib.system.regex_syntax import rewrite

T = TypeVar("T")
Match = regex.Match

# These are processor times. Each line earns a pattern some, up to a reserve from which a hard line may draw.
_RESERVE_SECONDS = 2.0
_SECONDS_PER_LINE = 200e-6
_SECONDS_PER_CHARACTER = 2e-6


class PatternTooSlow(ConfigurationFault):
    """A pattern backtracks so much that it cannot be told whether a line matches."""


class MatchingLine(NamedTuple):
    line: str
    # The match starts at this index of the line.
    start: int


class LinePattern:
    """A valid pattern in the syntax of `re`, which is matched against single lines, without their newline.

    `owner` says in an error where the pattern was written, such as "fail_on". Any search may raise PatternTooSlow.
    """

    def __init__(self, pattern: str, owner: str) -> None:
        self.pattern = pattern
        self._owner = owner
        self._backtracking = regex.compile(rewrite(pattern))
        self._seconds_left = _RESERVE_SECONDS
        translation, self._is_linear_exact = translate(pattern)
        try:
            self._linear = _compile_linear(translation)
        except re2.error:
            # The pattern is too large for RE2, so no line is ruled out.
            self._linear = _compile_linear("")
            self._is_linear_exact = False

    def search(self, line: str) -> Match[str] | None:
        """Return the first match in the line."""
        if not self._linear.search(_encode(line)):
            return None
        return self._search_by_backtracking(line)

    def find_all(self, line: str) -> list[Match[str]]:
        """Return the matches in the line, as `re.finditer` would."""
        if not self._linear.search(_encode(line)):
            return []
        return self._within_limit(
            line, lambda seconds: list(self._backtracking.finditer(line, concurrent=False, timeout=seconds))
        )

    def first_matching_line(self, lines: str) -> MatchingLine | None:
        """Search lines that are joined by newlines. This is much faster than a search of each."""
        for candidate in self._candidates(_encode(lines)):
            if self._is_linear_exact:
                return candidate
            if match := self._search_by_backtracking(candidate.line):
                return MatchingLine(candidate.line, match.start())
        return None

    def _candidates(self, lines: bytes) -> Iterator[MatchingLine]:
        """Yield the lines that RE2 does not rule out."""
        position = 0
        while position <= len(lines) and (match := self._linear.search(lines, position)):
            line_start = lines.rfind(b"\n", 0, match.start()) + 1
            line_end = lines.find(b"\n", match.start())
            if line_end == -1:
                line_end = len(lines)
            before_match = _decode(lines[line_start : match.start()])
            yield MatchingLine(_decode(lines[line_start:line_end]), len(before_match))
            position = line_end + 1

    def _search_by_backtracking(self, line: str) -> Match[str] | None:
        return self._within_limit(
            line, lambda seconds: self._backtracking.search(line, concurrent=False, timeout=seconds)
        )

    def _within_limit(self, line: str, search: Callable[[float], T]) -> T:
        """Call `search` with its time limit. It must keep the GIL, since `regex` counts the time of all threads."""
        earned_seconds = _SECONDS_PER_LINE + _SECONDS_PER_CHARACTER * len(line)
        limit = min(self._seconds_left, _RESERVE_SECONDS) + earned_seconds
        started = time.thread_time()
        try:
            result = search(limit)
        except (TimeoutError, MemoryError):
            raise self._too_slow(line) from None
        self._seconds_left = limit - (time.thread_time() - started)
        if self._seconds_left < 0:
            raise self._too_slow(line)
        return result

    def _too_slow(self, line: str) -> PatternTooSlow:
        return PatternTooSlow(
            f"the pattern '{self.pattern}' of {self._owner} takes too long on a line of {len(line)} characters",
            hint="Start it with plain text or '^' instead of a repeat such as '.*', and put no repeat inside another.",
        )


def _compile_linear(pattern: str) -> "re2._Regexp":
    options = re2.Options()
    options.never_nl = True
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
