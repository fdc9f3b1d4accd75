"""A run as it goes: plain lines, or on a terminal the same lines above a live list of stages."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from ci_lib.logs.listener import Listener
from ci_lib.logs.stage_log import ANSI
from ci_lib.plan.model import Plan
from ci_lib.report.text import outcome_line, summary_lines
from ci_lib.results.run import RunResult, StageResult
from ci_lib.system.cancellation import format_seconds

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_COLOURS = {"passed": "green", "cached": "green", "failed": "red", "fault": "magenta", "aborted": "red"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _print(text: str) -> None:
    """A reader that has gone away, as `head` does, must not stop the run."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class PlainDisplay(Listener):
    def __init__(self, side: str = "") -> None:
        self._side = side
        self._lock = threading.Lock()

    def write(self, text: str, colour: str | None = None) -> None:
        with self._lock:
            _print(text)

    def warning(self, text: str) -> None:
        self.write(f"Warning: {text}\n", "yellow")

    def output(self, stage: str, lines: str) -> None:
        prefix = f"[{self._side}{stage}] "
        self.write(prefix + lines[:-1].replace("\n", "\n" + prefix) + "\n")

    def ended(self, stage: str, result: StageResult) -> None:
        # A stage that has a log has said so there.
        if result.is_selected and not result.log:
            self.write(outcome_line(stage, result) + "\n", _COLOURS.get(result.status))


class _LiveDisplay(PlainDisplay):
    def __init__(self, console: "Console", total: int) -> None:
        super().__init__()
        self._console, self._total = console, total
        self._running: dict[str, tuple[float, str]] = {}
        self._ended = 0

    def write(self, text: str, colour: str | None = None) -> None:
        from rich.segment import Segment, Segments
        from rich.style import Style

        self._console.print(Segments([Segment(text, Style(color=colour) if colour else None)]), crop=False)

    def output(self, stage: str, lines: str) -> None:
        # Cursor movements would tear the list apart. The log on disk keeps them.
        visible = (line.rstrip("\r").rpartition("\r")[2] for line in ANSI.sub("", lines).split("\n"))
        super().output(stage, _CONTROL.sub("", "\n".join(visible)))

    def activity(self, stage: str, text: str) -> None:
        self._running[stage] = self._running.get(stage, (time.monotonic(),))[0], text

    def ended(self, stage: str, result: StageResult) -> None:
        self._running.pop(stage, None)
        self._ended += result.is_selected
        super().ended(stage, result)

    def __rich__(self) -> "Table":
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        for _ in range(3):
            table.add_column(no_wrap=True)
        for stage, (start, text) in list(self._running.items()):
            table.add_row(Text(stage, "bold cyan"), format_seconds(int(time.monotonic() - start)), Text(text[:70]))
        table.add_row(Text(f"{self._ended} of {self._total} ended", "dim"))
        return table


@contextmanager
def open_display(plan: Plan, *, live: bool = True) -> Iterator[Listener]:
    if not live or not sys.stdout.isatty() or os.environ.get("TERM", "dumb") == "dumb":
        yield PlainDisplay()
        return
    from rich.console import Console
    from rich.live import Live

    console = Console()
    display = _LiveDisplay(console, sum(job.is_selected for job in plan.jobs.values()))
    with Live(display, console=console, transient=True, redirect_stdout=False, redirect_stderr=False):
        yield display


def show_summary(result: RunResult, rerun: Sequence[str]) -> None:
    text = "\n" + "".join(f"{line}\n" for line in summary_lines(result, rerun))
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        status = re.compile(rf"(?m)^(\S+ +)({'|'.join(_COLOURS)})\b")
        text = status.sub(lambda found: found[1] + click.style(found[2], fg=_COLOURS[found[2]], bold=True), text)
    _print(text)
