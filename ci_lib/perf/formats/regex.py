"""Any text, by a pattern for each metric."""

import re
from collections.abc import Iterator

from ci_lib.config.benchmarks import Metric
from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import CRASH_WORDS, Reader, Request, crash_in
from ci_lib.perf.formats.text import OWN_MARK, excerpt
from ci_lib.perf.formats.user_metrics import reading_of

# The two places at which a pattern such as `[\d.]+` cuts 4e-05 in two.
_CUT = re.compile(r"(?<=\d)[eE][-+]?\d|(?<=\d[eE][-+])\d")
_NOT_FINITE = r"[-+]?(?i:nan|inf)\b"


class _Finder:
    def __init__(self, name: str, metric: Metric, sample: str) -> None:
        self.name = name
        self._pattern = re.compile(metric.pattern or "")
        self._reading = reading_of(name, metric)
        named = self._pattern.groupindex
        self._label = named.get("name")
        groups = [group for group in range(1, self._pattern.groups + 1) if group != self._label]
        self._groups = [named["value"]] if "value" in named else groups
        before, after = _literal_runs(self._pattern, self._groups)
        self._words = [run for run in before + after if run]
        self.word = min(self._words, key=lambda word: (sample.count(word), -len(word)), default="")
        # `Loss ([\d.]+)` cannot match `Loss nan`, which would leave the last good value standing.
        lead = next((run.strip() for run in reversed(before) if run.strip()), "")
        self._not_finite = re.compile(rf"{re.escape(lead)}\s*({_NOT_FINITE})") if lead else None

    def find(self, line: str) -> Iterator[tuple[str, Reading | str]]:
        """Each result's name, with its reading or with what is wrong with it."""
        found = None
        for found in self._pattern.finditer(line):
            label = (found[self._label] or "").strip() if self._label else ""
            yield label, self._read(found)
        bad = not found and self._not_finite and self._not_finite.search(line)
        if bad and all(word in line for word in self._words):
            yield "", self._reading(float(bad[1]))

    def _read(self, found: re.Match[str]) -> Reading | str:
        for group in self._groups:
            if (text := found[group]) is None:
                continue
            if _CUT.match(found.string, found.start(group)) or _CUT.match(found.string, found.end(group)):
                return f"the pattern of {self.name!r} takes only a part of the number in: {excerpt(found.string)}"
            try:
                return self._reading(float(text))
            except ValueError:
                return f"{self.name} is {excerpt(text, 40)!r}, which is not a number"
        return f"the pattern of {self.name!r} captured no number in: {excerpt(found.string)}"


def _literal_runs(pattern: re.Pattern[str], groups: list[int]) -> tuple[list[str], list[str]]:
    """The plain text that every match holds, before the number and after it."""
    parser = getattr(re, "_parser", None) or getattr(re, "sre_parse", None)  # private, so it may be gone
    runs, places = [""], []
    if parser and not pattern.flags & re.IGNORECASE:
        for operation, argument in parser.parse(pattern.pattern):
            if str(operation) == "SUBPATTERN" and argument[0] in groups:
                places.append(len(runs))
            if str(operation) == "LITERAL" and chr(argument) != "\n":
                runs[-1] += chr(argument)
            else:
                runs.append("")
    place = min(places, default=0)
    return runs[:place], runs[place:]


def _rows(request: Request) -> Iterator[Row]:
    """A row gathers readings until its name changes or one of its metrics comes again."""
    sample = next(request.text.blocks(), "")
    finders = [_Finder(name, metric, sample) for name, metric in request.metrics.items()]
    name, first = "", 0
    readings: dict[str, Reading] = {}
    for number, line in request.text.lines_with({*(finder.word for finder in finders), *CRASH_WORDS}):
        for label, found in _findings(finders, line):
            if readings and (isinstance(found, str) or label != name or found.metric in readings):
                yield Row(name, tuple(readings.values()), line=first)
                readings = {}
            if isinstance(found, str):
                yield Row(label, failure=found, line=number)
            else:
                name, first = label, first if readings else number
                readings[found.metric] = found
    if readings:
        yield Row(name, tuple(readings.values()), line=first)


def _findings(finders: list[_Finder], line: str) -> Iterator[tuple[str, Reading | str]]:
    if line.startswith(OWN_MARK):
        return
    for finder in finders:
        if finder.word in line:
            yield from finder.find(line)
    if failure := crash_in(line):
        yield "", failure


READER = Reader(_rows, take="last", empty="no results: no line matches a metric's pattern")
