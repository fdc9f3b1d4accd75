"""Finds a tool's JSON reports in its output. Each is an object with a list of `benchmarks`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import Request, crash_in
from ci_lib.perf.formats.text import excerpt

# All its numbers are floats.
JsonObject = Mapping[str, object]

# An object has one of these keys twice if the text between two results is lost. Other keys may repeat in a sound
# report, because Google Benchmark lets a counter take any name.
_IDENTIFYING_KEYS = ("benchmarks", "name", "tag")
_LIST_OF_RESULTS = re.compile(r'"benchmarks"\s*:\s*\[')
_OPENING_AT_END = re.compile(r'\{\s*(?:"\w*"?\s*)?\Z')


class _RepeatedKey(ValueError):
    """An object has a key twice, of which JSON's reader would keep only the last."""


@dataclass(frozen=True)
class ReportFormat:
    """The JSON of one tool."""

    # The keys of a report's outermost object, in the tool's order. Its start is found by them.
    keys: Sequence[str]
    # Yields the rows of one report. It is also given the report's `benchmarks`, of which there is at least one.
    rows_of_report: Callable[[JsonObject, list[JsonObject], Request], Iterator[Row]]
    failure_in: Callable[[str], str | None] = crash_in

    def rows(self, request: Request) -> Iterator[Row]:
        """Read every report in the text, and look for failures between them."""
        text = request.text.read()
        report_start = re.compile(rf'\{{\s*"(?:{"|".join(self.keys)})"\s*:')
        # As floats, integers of any length can be read.
        decoder = json.JSONDecoder(parse_int=float, strict=False, object_pairs_hook=_object_of)

        position = 0
        line_number = 1
        while start := report_start.search(text, position):
            yield from self._failures_outside_reports(text[position : start.start()], line_number)
            line_number += text.count("\n", position, start.start())
            try:
                report, position = decoder.raw_decode(text, start.start())
            except (json.JSONDecodeError, _RepeatedKey) as error:
                yield from self._failures_in_lines(text[start.start() :], line_number)
                yield Row(failure=f"the JSON is broken or cut short: {error}", line=line_number)
                return
            except RecursionError:
                yield Row(failure="the JSON is nested too deeply", line=line_number)
                return
            for row in self._rows_of(report, request):
                yield replace(row, line=line_number)
            line_number += text.count("\n", start.start(), position)

        yield from self._failures_outside_reports(text[position:], line_number)
        if _OPENING_AT_END.search(text, position):
            yield Row(failure="the JSON is broken or cut short: it ends at the start of a report")

    def _rows_of(self, report: JsonObject, request: Request) -> Iterator[Row]:
        if "benchmarks" not in report and self.keys[0] not in report:
            # This is some other JSON, such as a line of a log that starts with a "version".
            return
        benchmarks = objects_in(report.get("benchmarks"))
        if benchmarks is None:
            yield Row(failure="'benchmarks' is not a list of named results")
        elif not benchmarks:
            yield Row(failure="no results: the report lists no benchmarks, so the filter may match nothing")
        else:
            yield from self.rows_of_report(report, benchmarks, request)

    def _failures_outside_reports(self, text: str, first_line_number: int) -> Iterator[Row]:
        yield from self._failures_in_lines(text, first_line_number)
        if _LIST_OF_RESULTS.search(text):
            yield Row(failure="the JSON is broken: the start of a report is missing", line=first_line_number)

    def _failures_in_lines(self, text: str, first_line_number: int) -> Iterator[Row]:
        for line_number, line in enumerate(text.split("\n"), first_line_number):
            if failure := self.failure_in(line):
                yield Row(failure=failure, line=line_number)


def _object_of(pairs: list[tuple[str, object]]) -> JsonObject:
    json_object = dict(pairs)
    if len(json_object) < len(pairs):
        keys = [key for key, _ in pairs]
        for key in _IDENTIFYING_KEYS:
            if keys.count(key) > 1:
                raise _RepeatedKey(f"an object has the key {key!r} twice")
    return json_object


def objects_in(value: object) -> list[JsonObject] | None:
    """Return the value if it is a list of objects, and otherwise None."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    return None


def object_at(parent: JsonObject, key: str) -> JsonObject:
    """Return the object under a key, or an empty one if there is none."""
    value = parent.get(key)
    if isinstance(value, dict):
        return value
    return {}


def text_at(parent: JsonObject, key: str, default: str = "") -> str:
    """Return the text under a key as an excerpt for a message, or `default` if there is none."""
    return excerpt(str(parent.get(key) or default))
