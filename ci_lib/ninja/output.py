"""Follows what Ninja prints: how far it has come, and why it failed."""

import re
import time
from collections.abc import Callable

from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import one_line

# Ninja starts the line of each finished edge with this.
STATUS_FORMAT = "[%f/%t] "
_STATUS = re.compile(r"\[(?P<finished>\d+)/(?P<total>\d+)\] ")
_FAILED = re.compile(r"FAILED: (?:\[code=(?P<status>\d+)\] )?(?P<outputs>.*)")
_ERROR = re.compile(r"(?i)\b(?:fatal )?error\b ?(?:#?\w+(?:-D)?)?:|undefined (?:reference|symbol)|multiple definition")
# A driver adds such a line after its compiler or linker has said what is wrong.
_SUMMARY_OF_DRIVER = re.compile(r"ld returned \d+ exit status|linker command failed")
# GCC, Clang, nvcc and the shell each say in their own way that SIGKILL ended a compiler.
_KILLED = re.compile(
    r"Killed signal terminated program|unable to execute command: Killed"
    r"|died due to signal 9|signal 9 \[Killed\]|^Killed$"
)
_OUT_OF_MEMORY = re.compile(r"(?i)out of memory|memory exhausted|std::bad_alloc|cannot allocate memory")
_HARMLESS_NOTES = ("ninja: Entering directory", "ninja: warning:")
_KILLED_STATUS = "137"
_SECONDS_BETWEEN_UPDATES = 0.5
_LONGEST_ERROR = 500


class NinjaOutput:
    def __init__(self, show_activity: Callable[[str], None], without_workspace: Callable[[str], str]) -> None:
        self._show_activity = show_activity
        self._without_workspace = without_workspace
        self._started = time.monotonic()
        self._last_update = self._started
        # All of these are about the first edge that failed.
        self._failed_output: str | None = None
        self._is_in_first_failure = False
        self._lines_of_failure = 0
        self._first_error: str | None = None
        self._last_line = ""
        self._lacked_memory = False
        # What Ninja itself complained of, such as an unknown target.
        self._own_error: str | None = None

    def read_line(self, line: str) -> None:
        line = ANSI_ESCAPE.sub("", line).rstrip()
        if status := _STATUS.match(line):
            self._is_in_first_failure = False
            self._show_progress(int(status["finished"]), int(status["total"]))
        elif failed := _FAILED.match(line):
            self._is_in_first_failure = self._failed_output is None
            if self._is_in_first_failure:
                self._failed_output = failed["outputs"].strip()
                self._lacked_memory = failed["status"] == _KILLED_STATUS
        elif line.startswith("ninja: ") and not line.startswith(_HARMLESS_NOTES):
            self._is_in_first_failure = False
            self._own_error = self._own_error or line
        elif self._is_in_first_failure:
            self._read_line_of_failure(line)

    @property
    def lacked_memory(self) -> bool:
        return self._lacked_memory

    def describe_failure(self, exit_status: int) -> str:
        if self._failed_output is None:
            return one_line(self._own_error or f"ninja exited with status {exit_status}", _LONGEST_ERROR)
        output = one_line(self._without_workspace(self._failed_output))
        if self._lacked_memory:
            return f"the compiler of {output} ran out of memory, or was killed for it"
        error = self._without_workspace(self._first_error or self._last_line or "it printed nothing")
        return f"cannot build {output}: {one_line(error, _LONGEST_ERROR)}"

    def _read_line_of_failure(self, line: str) -> None:
        self._lines_of_failure += 1
        # The first line is the command, which may hold any word.
        if self._lines_of_failure == 1 or not line:
            return
        self._last_line = line
        if self._first_error:
            return
        if _KILLED.search(line) or (_OUT_OF_MEMORY.search(line) and not re.match(r"\S+:\d+:|\s", line)):
            self._lacked_memory = True
        elif _ERROR.search(line) and not _SUMMARY_OF_DRIVER.search(line):
            self._first_error = line

    def _show_progress(self, finished: int, total: int) -> None:
        now = time.monotonic()
        if now - self._last_update < _SECONDS_BETWEEN_UPDATES or not finished:
            return
        self._last_update = now
        seconds_left = (now - self._started) * (total - finished) / finished
        self._show_activity(f"ninja: {finished:,} of {total:,} done, about {format_seconds(seconds_left)} left")
