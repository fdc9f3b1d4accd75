"""The results of dpbench, from its SQLite database or from its log. Both name a result `benchmark/implementation`."""

import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import NUMBER, Text, excerpt

# dpbench gives these three of each result's times. The gate judges the first.
_STATISTICS = ("median", "min", "max")

_SQLITE_MAGIC = b"SQLite format 3\0"
# The table of runs is asked too: the latest run may have stored nothing, and an older one must not stand in for it.
_RESULTS_OF_LATEST_RUN = """
    SELECT benchmark, implementation, error_state, validated, problem_preset,
           median_exec_time, min_exec_time, max_exec_time
    FROM results WHERE run_id = (SELECT max(id) FROM (SELECT id FROM runs UNION SELECT run_id FROM results))
    ORDER BY id
"""

_HEADING = re.compile(
    r"(?<!=)={4,} (?:Benchmark .*\((?P<benchmark>\S+)\)|implementation (?P<implementation>\S+)) ={4,}"
)
_FIELD_PREFIXES = (*_STATISTICS, "error ", "preset", "validated")
_NANOSECONDS = re.compile(rf"\(({NUMBER}) ns\)")
_NO_FRAMEWORK = "Could not find framework for"
# dpbench does not run what a benchmark's configuration expects to fail, and gives this as the error's message.
_EXPECTED_FAILURE_MESSAGE = "Expected failure"
_EXPECTED_FAILURE = "not run, since dpbench expects it to fail"


class _StoredResult(NamedTuple):
    """A row of dpbench's table of results. SQLite does not enforce types, so the times may be anything."""

    benchmark: str
    implementation: str
    error_state: str
    validated: str
    preset: str
    median_time: object
    min_time: object
    max_time: object


@dataclass
class _LoggedResult:
    """The `key: value` lines below the heading of one implementation."""

    name: str
    line_number: int
    fields: dict[str, str] = field(default_factory=dict)


def _read_rows(request: Request) -> Iterator[Row]:
    with request.text.path.open("rb") as file:
        is_database = file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    if is_database:
        return _read_database(request.text.path, _expected_failures(request.case_output))
    return _read_log(request.text)


def _expected_failures(log: Text | None) -> set[str]:
    """Return the results that the log calls expected failures. In the database they look just like crashes."""
    if log is None:
        return set()
    return {row.name for row in _read_log(log) if row.skipped == _EXPECTED_FAILURE}


def _read_database(path: Path, expected_failures: Collection[str]) -> Iterator[Row]:
    read_only_uri = f"{path.resolve().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(read_only_uri, uri=True)) as database:
            results = [_StoredResult(*columns) for columns in database.execute(_RESULTS_OF_LATEST_RUN)]
    except sqlite3.Error as error:
        yield Row(failure=f"cannot read dpbench's database: {error}")
        return
    # With validation turned off, dpbench stores "Fail" in every row.
    validation_was_on = any(result.validated == "Success" for result in results)
    for result in results:
        yield _stored_row(result, validation_was_on, expected_failures)


def _stored_row(result: _StoredResult, validation_was_on: bool, expected_failures: Collection[str]) -> Row:
    name = f"{result.benchmark}/{result.implementation}"
    if result.error_state == "Unimplemented":
        return Row(name, skipped="not implemented")
    if result.error_state == "Failed Execution" and name in expected_failures:
        return Row(name, skipped=_EXPECTED_FAILURE)
    if result.error_state != "Success":
        return Row(name, failure=f"dpbench says: {excerpt(str(result.error_state))}")
    if validation_was_on and result.validated != "Success":
        return Row(name, failure="verification failed")

    times = []
    for time in (result.median_time, result.min_time, result.max_time):
        if not isinstance(time, int | float):
            return Row(name, failure="its times are not numbers")
        times.append(float(time))

    note = f"preset {result.preset}"
    if not validation_was_on:
        note += ", not validated"
    return Row(name, _readings(times), note=note, identity=str(result.preset))


def _read_log(text: Text) -> Iterator[Row]:
    benchmark = ""
    implementations_seen: set[str] = set()
    result: _LoggedResult | None = None
    for line_number, line in text.lines():
        if failure := _failure_in(line):
            yield Row(failure=failure, line=line_number)
        elif heading := _HEADING.search(line):
            if result:
                yield _logged_row(result)
            if heading["benchmark"]:
                benchmark = heading["benchmark"]
                implementations_seen = set()
                result = None
            elif heading["implementation"] in implementations_seen:
                yield Row(failure="an implementation comes with no heading to name its benchmark", line=line_number)
                result = None
            else:
                implementations_seen.add(heading["implementation"])
                result = _LoggedResult(f"{benchmark}/{heading['implementation']}", line_number)
        elif result and line.lstrip().startswith(_FIELD_PREFIXES):
            key, _, value = line.partition(":")
            if key.strip() in result.fields and key.strip().startswith(_STATISTICS):
                yield Row(failure="times come with no heading to name them", line=line_number)
            result.fields[key.strip()] = value.strip()
    if result:
        yield _logged_row(result)


def _logged_row(result: _LoggedResult) -> Row:
    fields = result.fields
    row = Row(result.name, line=result.line_number)
    if fields.get("error msg") == _EXPECTED_FAILURE_MESSAGE:
        return replace(row, skipped=_EXPECTED_FAILURE)
    error = ", ".join(value for key, value in fields.items() if key.startswith("error "))
    if re.search("unimplemented|not implemented", error, re.IGNORECASE):
        return replace(row, skipped="not implemented")
    if error:
        return replace(row, failure=f"dpbench says: {excerpt(error)}")
    if "fail" in fields.get("validated", "").lower():
        return replace(row, failure="verification failed")

    times = []
    for statistic in _STATISTICS:
        nanoseconds = _NANOSECONDS.search(fields.get(f"{statistic} execution times", ""))
        if nanoseconds is None:
            return replace(row, failure="it ended without a result")
        times.append(float(nanoseconds[1]))

    note = f"preset {fields['preset']}" if "preset" in fields else ""
    return replace(row, readings=_readings(times), note=note, identity=fields.get("preset", ""))


def _readings(times: Sequence[float]) -> tuple[Reading, ...]:
    """Return a reading for each time. They are in nanoseconds, and in the order of `_STATISTICS`."""
    readings = []
    for statistic, time in zip(_STATISTICS, times, strict=True):
        readings.append(Reading(statistic, time, "ns", "lower", gated=statistic == "median"))
    return tuple(readings)


def _failure_in(line: str) -> str | None:
    # dpbench only logs that a framework is missing, and then exits with 0.
    if _NO_FRAMEWORK in line:
        return excerpt(line[line.index(_NO_FRAMEWORK) :])
    return crash_in(line)


READER = Reader(
    rows=_read_rows,
    failure_in=_failure_in,
    signature=rf"\A\nSQLite format 3|==== implementation \S+ ====|{_NO_FRAMEWORK}",
    shows_its_end=True,
)
