"""The output of RPP's test scripts: a row for each variant of a function that they run.

A variant prints a line that starts with `Running`, and then its times or whether its output was right.
"""

import re
from collections.abc import Iterator

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.formats.reader import Reader, Request, crash_in
from ci_lib.perf.formats.text import NUMBER, excerpt

_RUNNING = re.compile(r"Running (?P<variant>\S+) \d+ times \(each time with a batch size of (?P<batch_size>\d+)")
_TIMES_LABEL = "max,min,avg wall times in ms/batch"
_TIMES = re.compile(rf"{_TIMES_LABEL} *= *(?P<max>{NUMBER}), *(?P<min>{NUMBER}), *(?P<avg>{NUMBER})(?![\w.])")
_VERIFICATION = re.compile(r"(?<!\S)(?P<variant>\S+): (?:PASSED|FAILED)\b")
_BAD_EXIT = re.compile(r"Returned non-zero exit status\D*(?P<status>\d*)")
# The scripts list the variants that ended badly at the very end, each under its own name.
_LISTED_BAD_EXIT = re.compile(r"(?<!\S)(?P<variant>\S+) - Returned non-zero exit status")
_STATUS_IF_NOT_IMPLEMENTED = "250"


def _read_rows(request: Request) -> Iterator[Row]:
    # The row of the variant that is running, as it stands if nothing more is heard of that variant.
    running: Row | None = None
    for line_number, line in request.text.lines():
        if start := _RUNNING.search(line):
            if running:
                yield running
            note = f"batch size {start['batch_size']}"
            running = Row(start["variant"], skipped="not implemented", note=note, line=line_number)
        elif row := _outcome_in(line, running or Row(), line_number):
            yield row
            if running and row.name == running.name:
                running = None
    if running:
        yield running


def _outcome_in(line: str, running: Row, line_number: int) -> Row | None:
    """Return the row that a line gives, if any. It is that of the running variant, unless the line names another."""
    failure = _failure_in(line)
    if verification := _VERIFICATION.search(line):
        return Row(verification["variant"], failure=failure, line=line_number)
    if failure:
        listed = _LISTED_BAD_EXIT.search(line)
        return Row(listed["variant"] if listed else running.name, failure=failure, line=line_number)
    if "PASSED!" in line:
        return Row(running.name, line=line_number)
    if _TIMES_LABEL in line:
        return _timed_row(line, running, line_number)
    return None


def _timed_row(line: str, running: Row, line_number: int) -> Row:
    """Return the row for a line of times. Such a line names no variant, so the name is that of the `running` row."""
    times = _TIMES.search(line)
    if times is None:
        return Row(running.name, failure=f"cannot read the result: {excerpt(line)}", line=line_number)
    if not running.name:
        return Row(failure="times come with no 'Running' line to name them", line=line_number)
    readings = (
        Reading("avg", float(times["avg"]), "ms/batch", "lower"),
        Reading("min", float(times["min"]), "ms/batch", "lower", gated=False),
        Reading("max", float(times["max"]), "ms/batch", "lower", gated=False),
    )
    return Row(running.name, readings, note=running.note, line=line_number, identity=running.note)


def _failure_in(line: str) -> str | None:
    if "FAILED!" in line or ": FAILED" in line:
        return f"verification failed: {excerpt(line)}"
    bad_exit = _BAD_EXIT.search(line)
    if bad_exit and bad_exit["status"] != _STATUS_IF_NOT_IMPLEMENTED:
        return excerpt(line)
    return crash_in(line)


READER = Reader(rows=_read_rows, failure_in=_failure_in, signature=f"{_RUNNING.pattern}|{_TIMES_LABEL}")
