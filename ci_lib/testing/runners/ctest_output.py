"""Follows what `ctest --verbose` prints, and turns it into the outcomes of attempts.

CTest puts a test's number in front of each line that the test prints, so no test can forge a verdict.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.results.tests import Cause, TestStatus
from ci_lib.system.cancellation import format_seconds
from ci_lib.testing.capture import Capture, likely_message
from ci_lib.testing.model import Outcome, failure
from ci_lib.testing.runners.base import Judge
from ci_lib.testing.runners.ctest_file import CANNOT_START

_OUTPUT_LINE = re.compile(r"(?P<number>\d+): (?P<text>.*)", re.DOTALL)
_START_LINE = re.compile(r" *Start +(?P<number>\d+): (?P<name>\S+)$")
_RESULT_LINE = re.compile(r" *(?:\d+/\d+ +)?Test +#(?P<number>\d+): (?P<name>\S+) \.*(?:\*\*\*)? *(?P<verdict>.*)")
# A verdict that quotes a pattern runs over several lines, and ends with the time.
_TIME_AT_END = re.compile(r"\s*(?P<seconds>\d+\.\d+) sec$")
# What CTest says of a test before it starts it ends with this.
_LAST_HEADER_LINE = "Test timeout computed to be: "
_REASONS_FOR_NO_START = (
    "Unable to find",
    "Failed to change working directory",
    "Failed test dependencies",
    "Test not available",
    "Insufficient resources",
)


@dataclass
class _Attempt:
    """A test that CTest has started, and has not judged yet."""

    test_id: str
    output: Capture
    is_in_header: bool = True


class OutputReader:
    """Takes CTest's lines, and tells the judge of each attempt that begins or ends."""

    def __init__(self, ids_by_name: Mapping[str, str], new_capture: Callable[[], Capture], judge: Judge) -> None:
        # What CTest printed that belongs to no test.
        self.own_output = new_capture()
        # The tests whose latest attempt CTest has judged a failure.
        self.failed_ids: set[str] = set()
        self._ids_by_name = ids_by_name
        self._new_capture = new_capture
        self._judge = judge
        self._attempts: dict[str, _Attempt] = {}
        # CTest repeats tests that we do not ask to be repeated, such as one that skipped itself.
        self._settled_ids: set[str] = set()
        self._reason_for_no_start = ""
        # The number of the test whose verdict is being read, and the verdict so far.
        self._unfinished_verdict: tuple[str, str] | None = None

    def read_line(self, line: str) -> None:
        # CLICOLOR_FORCE makes CTest colour its verdicts, and the tests may need that variable.
        if "\x1b" in line:
            line = ANSI_ESCAPE.sub("", line)
        if self._unfinished_verdict:
            number, verdict = self._unfinished_verdict
            self._read_verdict(number, f"{verdict} {line}")
        elif (match := _OUTPUT_LINE.match(line)) and match["number"] in self._attempts:
            self._read_output(self._attempts[match["number"]], match["text"])
        elif (match := _START_LINE.match(line)) and match["name"] in self._ids_by_name:
            self._start(match["number"], self._ids_by_name[match["name"]])
        elif (match := _RESULT_LINE.match(line)) and match["name"] in self._ids_by_name:
            if match["number"] not in self._attempts:
                self._start(match["number"], self._ids_by_name[match["name"]])
            self._read_verdict(match["number"], match["verdict"])
        elif line.startswith(_REASONS_FOR_NO_START):
            self._reason_for_no_start = line
        elif line and not line.startswith("test "):
            self.own_output.add_line(line)

    def _start(self, number: str, test_id: str) -> None:
        self._attempts[number] = _Attempt(test_id, self._new_capture())
        if test_id not in self._settled_ids:
            self._judge.started(test_id)

    def _read_output(self, attempt: _Attempt, text: str) -> None:
        if attempt.is_in_header:
            attempt.is_in_header = not text.startswith(_LAST_HEADER_LINE)
        else:
            attempt.output.add_line(text)

    def _read_verdict(self, number: str, verdict: str) -> None:
        time = _TIME_AT_END.search(verdict)
        if time is None:
            self._unfinished_verdict = (number, verdict)
            return
        self._unfinished_verdict = None
        attempt = self._attempts.pop(number)
        words = " ".join(verdict[: time.start()].split())
        seconds = float(time["seconds"])
        outcome = replace(self._outcome(words, seconds, attempt), seconds=seconds)
        self._reason_for_no_start = ""
        if outcome.status is TestStatus.FAILED:
            self.failed_ids.add(attempt.test_id)
        else:
            self.failed_ids.discard(attempt.test_id)
        if attempt.test_id in self._settled_ids:
            return
        # CTest repeats only what it has run, and has itself judged a failure.
        can_retry = outcome.status is TestStatus.FAILED and not words.startswith("Not Run")
        if not self._judge.ended(attempt.test_id, attempt.output.complete(outcome), can_retry=can_retry):
            self._settled_ids.add(attempt.test_id)

    def _outcome(self, words: str, seconds: float, attempt: _Attempt) -> Outcome:
        if words == "Passed":
            return Outcome(TestStatus.PASSED)
        if words == "Not Run (Disabled)":
            return Outcome(TestStatus.SKIPPED, message="it is disabled")
        output = str(attempt.output)
        if words == "Skipped":
            return Outcome(TestStatus.SKIPPED, message=_skip_message(output))
        if words == "Not Run":
            return failure(Cause.NOT_STARTED, self._describe_no_start())
        if CANNOT_START in output:
            return failure(Cause.NOT_STARTED, output.splitlines()[-1].removeprefix("ci-lib: "))
        if words.startswith("Timeout"):
            return failure(Cause.TIMEOUT, f"it timed out after {format_seconds(seconds)}")
        hint = likely_message(output)
        if words.startswith("Failed"):
            ctest_reason = words.removeprefix("Failed").strip()
            message = f"{ctest_reason}\n{hint}".strip()
            return failure(Cause.FAILURE, message or "it failed, and printed nothing")
        # CTest says either "Exception: SegFault" or "Subprocess aborted***Exception:".
        signal = words.replace("Exception:", "").strip("* ")
        return failure(Cause.CRASH, f"it crashed: {signal}\n{hint}".strip())

    def _describe_no_start(self) -> str:
        if self._reason_for_no_start.startswith("Failed test dependencies"):
            names = self._reason_for_no_start.partition(":")[2].split()
            return f"its fixture failed: {', '.join(self._ids_by_name.get(name, name) for name in names)}"
        return self._reason_for_no_start or "CTest could not start it"


def _skip_message(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    # GoogleTest prints its reason on the line after the place at which it skipped.
    for line, next_line in pairwise(lines):
        if line.endswith(": Skipped") and not next_line.startswith("["):
            return likely_message(next_line)
    return likely_message(lines[-1]) if lines else ""
