"""Runs the commands that list tests, and returns what they answer."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ci_lib.testing.excerpt import Excerpt
from ci_lib.testing.launcher import Command, Launcher, Process

# A command that only lists tests has hung if it takes this long.
LISTING_SECONDS = 600


def _temporary_file() -> IO[bytes]:
    return tempfile.NamedTemporaryFile(prefix="ci-lib-")


@dataclass
class Answer:
    """What a script printed, what it wrote to the file `REPORT`, and how it ended."""

    exit_status: int | None = None
    has_timed_out: bool = False
    _output: Excerpt = field(default_factory=Excerpt)
    _report_file: IO[bytes] = field(default_factory=_temporary_file)

    @property
    def output(self) -> str:
        return str(self._output).strip()

    @property
    def report(self) -> Path:
        """A file that lasts as long as this answer."""
        self._report_file.flush()
        return Path(self._report_file.name)

    def add_output(self, data: bytes) -> None:
        self._output.add(data.decode(errors="replace"))

    def add_to_report(self, data: bytes) -> None:
        self._report_file.write(data)

    def close(self) -> None:
        self._report_file.close()


@dataclass
class _Query:
    """A script that is running."""

    index: int
    answer: Answer
    process: Process
    started: float


def ask_each(
    launcher: Launcher, scripts: Sequence[str], preambles: Sequence[str], seconds: float = LISTING_SECONDS
) -> Iterator[tuple[int, Answer]]:
    """Run the scripts, one for each of the workers' preambles at a time. Yield each one's index with its answer."""
    waiting = list(reversed(range(len(scripts))))
    queries: dict[int, _Query] = {}
    try:
        while waiting or queries:
            for worker, preamble in enumerate(preambles):
                if waiting and worker not in queries:
                    index = waiting.pop()
                    queries[worker] = _start(launcher, index, preamble + scripts[index])
            launcher.wait()
            for worker, query in list(queries.items()):
                if query.answer.exit_status is not None:
                    yield query.index, query.answer
                    queries.pop(worker).answer.close()
                elif time.monotonic() - query.started > seconds:
                    query.answer.has_timed_out = True
                    launcher.kill(query.process)
    finally:
        for query in queries.values():
            query.answer.close()


def _start(launcher: Launcher, index: int, script: str) -> _Query:
    answer = Answer()

    def record_exit(status: int) -> None:
        answer.exit_status = status

    process = launcher.start(Command(script, record_exit, answer.add_output, answer.add_to_report))
    return _Query(index, answer, process, time.monotonic())


@dataclass(frozen=True)
class Reply:
    """An answer whose report is small enough to hold in memory."""

    # It is None if the script timed out.
    exit_status: int | None
    output: str
    report: bytes


def ask(launcher: Launcher, script: str) -> Reply:
    """Run one script to its end."""
    (reply,) = [_reply_from(answer) for _, answer in ask_each(launcher, [script], preambles=[""])]
    return reply


def _reply_from(answer: Answer) -> Reply:
    exit_status = None if answer.has_timed_out else answer.exit_status
    return Reply(exit_status, answer.output, answer.report.read_bytes())
