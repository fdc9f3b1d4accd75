"""Any text, read with a regular expression for each metric."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import CRASH_WORDS, Reader, Request, crash_in
from ci_lib.perf.formats.text import OWN_MARK, excerpt
from ci_lib.perf.formats.user_metrics import reading_factory
from ci_lib.system.line_patterns import LinePattern, Match

# The two places at which a pattern such as `[\d.]+` cuts 4e-05 in two.
_INSIDE_EXPONENT = re.compile(r"(?<=\d)[eE][-+]?\d|(?<=\d[eE][-+])\d")
# The places at which a pattern such as `\d+` cuts 12.5, -3 or 1,234 in two.
_DIGITS_FOLLOW = re.compile(r"(?<=\d)\.?\d")
_DIGITS_PRECEDE = re.compile(r"(?:(?<=\d)|(?<=\d\.)|(?<=[ =:]-))\d")
_GROUPED_NUMBER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!,?\d)")
_LONGEST_NUMBER = 40
_NOT_FINITE = r"[-+]?(?i:nan|inf)\b"

# The name of a result, with its reading or else with the text of a failure. A log may have one in every line, so this
# is a plain tuple, which is the cheapest to make.
_Hit = tuple[str, Reading | str]


class _Literals(NamedTuple):
    """The pieces of plain text that every match of a pattern holds, before its number and after it."""

    before: list[str]
    after: list[str]


class _MetricFinder:
    """Finds one metric's values in lines of text.

    Every line that matches holds `keyword`, so no other line needs to be looked at. It is empty if the pattern has no
    plain text. `sample` is a part of the log, which shows which of the pattern's words is the rarest.
    """

    def __init__(self, name: str, metric: Metric, sample: str) -> None:
        self._name = name
        self._pattern = LinePattern(metric.pattern or "", f"the metric {name!r}")
        self._make_reading = reading_factory(name, metric)

        # This is only inspected, and never searched with, since `re` has no time limit.
        compiled = re.compile(metric.pattern or "")
        self._name_group = compiled.groupindex.get("name")
        self._value_groups = _value_groups(compiled)
        self._ignores_case = bool(compiled.flags & re.IGNORECASE)

        literals = _literals_of(compiled, self._value_groups)
        self._required_words = literals.before + literals.after
        self.keyword = "" if self._ignores_case else _rarest_word(self._required_words, sample)
        self._not_finite_pattern = _not_finite_pattern(literals.before, compiled)

    def find(self, line: str) -> Iterator[_Hit]:
        """Yield each value in the line with its result's name. A nan or an inf in the number's place counts too."""
        has_matched = False
        for match in self._pattern.find_all(line):
            has_matched = True
            result_name = match[self._name_group] if self._name_group else None
            yield (result_name or "").strip(), self._read_value(match)

        if not has_matched and self._not_finite_pattern:
            not_finite = self._not_finite_pattern.search(line)
            if not_finite and self._has_required_words(line):
                yield "", self._make_reading(float(not_finite[1]))

    def _has_required_words(self, line: str) -> bool:
        if self._ignores_case:
            return all(word.lower() in line.lower() for word in self._required_words)
        return all(word in line for word in self._required_words)

    def _read_value(self, match: Match[str]) -> Reading | str:
        """Return the reading in the first group that took part in the match, or else say what is wrong."""
        line = match.string
        for group in self._value_groups:
            text = match[group]
            if text is None:
                continue
            if _cuts_number(match, group):
                return f"the pattern of {self._name!r} takes only a part of the number in: {excerpt(line)}"
            try:
                return self._make_reading(float(text))
            except ValueError:
                return f"{self._name} is {excerpt(text, 40)!r}, which is not a number"
        return f"the pattern of {self._name!r} captured no number in: {excerpt(line)}"


def _cuts_number(match: Match[str], group: int) -> bool:
    """Return whether a group holds only a part of a number. A pattern that matches the rest too means to do so."""
    line = match.string
    start, end = match.span(group)
    if _INSIDE_EXPONENT.match(line, start) or _INSIDE_EXPONENT.match(line, end):
        return True
    if end == match.end() and (_DIGITS_FOLLOW.match(line, end) or _is_at_thousands_mark(line, end)):
        return True
    return start == match.start() and bool(_DIGITS_PRECEDE.match(line, start) or _is_at_thousands_mark(line, start - 1))


def _is_at_thousands_mark(line: str, position: int) -> bool:
    if position < 0 or not line.startswith(",", position):
        return False
    numbers_nearby = _GROUPED_NUMBER.finditer(line, max(0, position - _LONGEST_NUMBER), position + _LONGEST_NUMBER)
    return any(number.start() < position < number.end() for number in numbers_nearby)


def _value_groups(pattern: re.Pattern[str]) -> list[int]:
    """Return the groups that may hold the number: the one called `value`, or else all but the one called `name`."""
    if "value" in pattern.groupindex:
        return [pattern.groupindex["value"]]
    name_group = pattern.groupindex.get("name")
    return [group for group in range(1, pattern.groups + 1) if group != name_group]


def _literals_of(pattern: re.Pattern[str], value_groups: Sequence[int]) -> _Literals:
    """Find the plain text at the top level of a pattern. Finding none is always safe, and only slower."""
    # The parser of regular expressions is private. Python 3.11 renamed it, and a later release may remove it.
    parser = getattr(re, "_parser", None) or getattr(re, "sre_parse", None)
    if parser is None:
        return _Literals(before=[], after=[])

    pieces = [""]
    pieces_before_number = 0
    for operation, argument in parser.parse(pattern.pattern):
        if str(operation) == "LITERAL" and chr(argument) != "\n":
            pieces[-1] += chr(argument)
            continue
        is_number = str(operation) == "SUBPATTERN" and argument[0] in value_groups
        if is_number and pieces_before_number == 0:
            pieces_before_number = len(pieces)
        pieces.append("")

    before = [piece for piece in pieces[:pieces_before_number] if piece]
    after = [piece for piece in pieces[pieces_before_number:] if piece]
    return _Literals(before, after)


def _rarest_word(words: Sequence[str], sample: str) -> str:
    """Return the word that the sample holds least often, and of several such words the longest."""
    return min(words, key=lambda word: (sample.count(word), -len(word)), default="")


def _not_finite_pattern(words_before_number: Sequence[str], pattern: re.Pattern[str]) -> re.Pattern[str] | None:
    r"""Return a pattern for a nan or an inf that stands where the number should.

    `Loss ([\d.]+)` cannot match `Loss nan`, which would leave the last good value standing.
    """
    for word in reversed(words_before_number):
        if label := word.strip():
            # `^loss: (\S+)` says nothing of the line "best loss: inf".
            starts_line = len(words_before_number) == 1 and pattern.pattern.startswith(f"^{word}")
            anchor = "^" if starts_line else ""
            return re.compile(rf"{anchor}{re.escape(label)}\s*({_NOT_FINITE})", pattern.flags & re.IGNORECASE)
    return None


def _read_rows(request: Request) -> Iterator[Row]:
    """Gather the readings into rows. A row ends when the name changes, a metric comes again, or something fails."""
    sample = next(request.text.blocks(), "")
    finders = [_MetricFinder(name, metric, sample) for name, metric in request.metrics.items()]
    keywords = {finder.keyword for finder in finders} | set(CRASH_WORDS)

    row_name = ""
    row_line_number = 0
    row_readings: dict[str, Reading] = {}
    for line_number, line in request.text.lines_with(keywords):
        for name, outcome in _hits_in(line, finders):
            ends_row = isinstance(outcome, str) or name != row_name or outcome.metric in row_readings
            if ends_row and row_readings:
                yield Row(row_name, tuple(row_readings.values()), line=row_line_number)
                row_readings = {}

            if isinstance(outcome, str):
                yield Row(name, failure=outcome, line=line_number)
                continue
            if not row_readings:
                row_name = name
                row_line_number = line_number
            row_readings[outcome.metric] = outcome
    if row_readings:
        yield Row(row_name, tuple(row_readings.values()), line=row_line_number)


def _hits_in(line: str, finders: Sequence[_MetricFinder]) -> Iterator[_Hit]:
    if line.startswith(OWN_MARK):
        return
    for finder in finders:
        if finder.keyword in line:
            yield from finder.find(line)
    if failure := crash_in(line):
        yield "", failure


READER = Reader(
    rows=_read_rows,
    default_reduction="last",
    results_are_alike=True,
    failure_if_empty="no results: no line matches a metric's pattern",
)
