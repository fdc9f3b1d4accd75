"""Shows a run as it goes: as plain lines, or on a terminal as the same lines above a live list of the stages."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from ci_lib.cli.streams import discard_output
from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Plan
from ci_lib.report.console import FAILED_TEST_MARK, summary_lines
from ci_lib.report.rerun import Rerun
from ci_lib.report.statuses import shown_status
from ci_lib.report.summary import blame, first_line
from ci_lib.report.text import outcome_line
from ci_lib.results.run import RunResult, StageResult
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.console import spool_output
from ci_lib.system.wording import one_line

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_STATUS_COLOURS = {"passed": "green", "cached": "green", "failed": "red", "fault": "magenta", "aborted": "red"}
# This matches every control character except the tab and the newline.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LONGEST_ACTIVITY = 120


def _print(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError:
        # A full disk or a reader that has gone away must not stop the run.
        discard_output(sys.stdout)


class PlainDisplay(Listener):
    """Prints each line of each stage's log behind the stage's name, without colours. It never waits for the reader."""

    def __init__(self, stage_prefix: str = "") -> None:
        spool_output()
        self._stage_prefix = stage_prefix
        self._lock = threading.Lock()

    def write(self, text: str, colour: str | None = None) -> None:
        """Print text in one piece, whichever thread it comes from. Only the live display uses `colour`."""
        with self._lock:
            _print(text)

    def warning(self, text: str) -> None:
        self.write(f"Warning: {text}\n", "yellow")

    def output(self, stage: str, lines: str) -> None:
        label = f"[{self._stage_prefix}{stage}] "
        # One replacement labels them all, which is much faster than a loop over the lines of a large log.
        without_last_newline = lines[:-1]
        labelled_lines = label + without_last_newline.replace("\n", "\n" + label)
        self.write(labelled_lines + "\n")

    def ended(self, stage: str, result: StageResult) -> None:
        # A stage that has a log has already said there how it ended.
        if result.is_selected and not result.log:
            self.write(outcome_line(stage, result) + "\n", _STATUS_COLOURS.get(shown_status(result)))


@dataclass(frozen=True)
class _RunningStage:
    # This is a reading of `time.monotonic`.
    started: float
    activity: str


class _LiveDisplay(PlainDisplay):
    """Prints the same lines in colour, and keeps a list of the running stages below them."""

    def __init__(self, console: "Console", stage_count: int) -> None:
        super().__init__()
        self._console = console
        self._stage_count = stage_count
        self._ended_count = 0
        self._running_stages: dict[str, _RunningStage] = {}

    def write(self, text: str, colour: str | None = None) -> None:
        from rich.segment import Segment, Segments
        from rich.style import Style

        style = Style(color=colour) if colour else None
        # rich prints a segment as it is. In a string it would look for markup, and wrap the lines.
        segments = Segments([Segment(text, style)])
        self._console.print(segments, crop=False)

    def output(self, stage: str, lines: str) -> None:
        # Cursor movements would tear the list apart. The log on disk keeps them.
        super().output(stage, _without_cursor_movements(lines))

    def activity(self, stage: str, text: str) -> None:
        running_stage = self._running_stages.get(stage)
        started = running_stage.started if running_stage else time.monotonic()
        self._running_stages[stage] = _RunningStage(started, text)

    def ended(self, stage: str, result: StageResult) -> None:
        self._running_stages.pop(stage, None)
        if result.is_selected:
            self._ended_count += 1
        super().ended(stage, result)

    def __rich__(self) -> "Table":
        """Return the list of running stages. rich calls this from its own thread each time that it redraws."""
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2), expand=True)
        table.add_column("stage", no_wrap=True)
        table.add_column("time", no_wrap=True)
        # In a narrow window only this column gives way.
        table.add_column("activity", no_wrap=True, ratio=1)
        # The loop runs over a copy, because other threads add and remove stages.
        for stage_id, stage in list(self._running_stages.items()):
            elapsed = format_seconds(int(time.monotonic() - stage.started))
            table.add_row(Text(stage_id, "bold cyan"), elapsed, Text(one_line(stage.activity, _LONGEST_ACTIVITY)))
        table.add_row(Text(f"{self._ended_count} of {self._stage_count} ended", "dim"))
        return table


def _without_cursor_movements(lines: str) -> str:
    """Remove escape sequences and control characters. Of a line that redraws itself, keep only the last form."""
    plain_lines = ANSI_ESCAPE.sub("", lines).split("\n")
    last_forms = [line.rstrip("\r").rpartition("\r")[2] for line in plain_lines]
    return _CONTROL_CHARACTER.sub("", "\n".join(last_forms))


@contextmanager
def open_display(plan: Plan, *, live: bool = True) -> Iterator[Listener]:
    """Yield the live display if `live` allows it and the terminal can show it, and the plain display otherwise."""
    can_move_cursor = sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    if not live or not can_move_cursor:
        yield PlainDisplay()
        return

    from rich.console import Console
    from rich.live import Live

    console = Console()
    selected_jobs = [job for job in plan.jobs.values() if job.is_selected]
    display = _LiveDisplay(console, len(selected_jobs))
    with Live(display, console=console, transient=True, redirect_stdout=False, redirect_stderr=False):
        yield display


def show_summary(result: RunResult, rerun: Rerun) -> None:
    """Print the table of a run's stages, its failed tests, and the commands that run what failed again."""
    assert result.folder is not None
    summary = "".join(f"{line}\n" for line in summary_lines(result, result.folder, rerun))
    if blame(result):
        summary = f"{first_line(result)}\n\n{summary}"
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        summary = _with_coloured_statuses(summary)
    _print("\n" + summary)


def _with_coloured_statuses(summary: str) -> str:
    """Colour each status that follows the name of a stage, a shard or the run, and the mark of each failed test."""

    def colour_status(match: re.Match[str]) -> str:
        status = match["status"]
        return match["name_column"] + click.style(status, fg=_STATUS_COLOURS[status], bold=True)

    any_status = "|".join(_STATUS_COLOURS)
    pattern = rf"^(?P<name_column>\S+ +|  \S+  +)(?P<status>{any_status})\b"
    summary = re.sub(pattern, colour_status, summary, flags=re.MULTILINE)
    failed_mark = click.style(FAILED_TEST_MARK, fg="red", bold=True)
    return summary.replace(f"\n{FAILED_TEST_MARK}", f"\n{failed_mark}")
