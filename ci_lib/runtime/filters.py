"""Reads a command's output to its end, although the command has exited and left processes that can still write.

Some of those are filters, such as the `tee` of `exec > >(tee log)`, which have yet to pass on what the command
printed. Others are servers, which stay on purpose and must not be waited for. Their open files tell them apart.
"""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from signal import SIGINT, SIGQUIT
from typing import NamedTuple, Protocol

from ci_lib.system.cancellation import POLL_SECONDS, Deadline

# It prints each process's open files and ignored signals. An image without these programs has no filter waited for.
LIST_PROCESSES = "command -p ls -l /proc/[0-9]*/fd 2>/dev/null; command -p grep -s ^SigIgn: /proc/[0-9]*/status"
_LISTING_LINE = re.compile(
    r"(?m)^/proc/(?P<heading>\d+)/fd:$"
    r"| (?P<descriptor>\d+) -> '?pipe:\[(?P<pipe>\d+)\]'?$"
    r"|^/proc/(?P<process>\d+)/status:SigIgn:\s*(?P<ignored>[0-9a-f]+)$"
)
# A shell has a command that it starts with `&` ignore these, but not a process substitution.
_BACKGROUND_SIGNALS = (1 << SIGINT - 1) | (1 << SIGQUIT - 1)

# A filter whose input has ended is about to end too. The limit is for a server that only looks like one.
_DRAINING_SECONDS = 20
# A filter whose input a server keeps open does not end, so it gets only a moment to catch up.
_CATCHING_UP_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 1


class Listing(NamedTuple):
    # This is what `LIST_PROCESSES` printed.
    text: str
    # These are the inodes of the pipes through which the output comes.
    output_pipes: frozenset[int]


class OpenOutput(Protocol):
    """The output of commands that have exited."""

    @property
    def is_open(self) -> bool:
        """Whether any process can still write to it."""

    def read(self, wait_seconds: float) -> None:
        """Pass on what arrives within this time. It may return sooner."""

    def list_processes(self, deadline: Deadline) -> Listing: ...

    def kill(self, process_ids: set[int], deadline: Deadline) -> None: ...


class Filters(NamedTuple):
    is_any_draining: bool
    # These processes are no filters, and keep the input of one open.
    feeders: set[int]


@dataclass
class _Process:
    pipes_by_descriptor: dict[int, int] = field(default_factory=dict)
    is_in_background: bool = False

    @property
    def input_pipe(self) -> int | None:
        return self.pipes_by_descriptor.get(0)

    def prints_to(self, pipes: set[int] | frozenset[int]) -> bool:
        return any(self.pipes_by_descriptor.get(descriptor) in pipes for descriptor in (1, 2))

    def feeds(self, pipe: int) -> bool:
        return pipe != self.input_pipe and pipe in self.pipes_by_descriptor.values()


def read_to_end(output: OpenOutput, deadline: Deadline) -> None:
    """Read until the output closes, or until only servers are left to write to it."""
    started = time.monotonic()
    pause = POLL_SECONDS
    while True:
        _read_for(output, pause, deadline)
        if not output.is_open:
            return
        filters = find_filters(output.list_processes(deadline))
        if time.monotonic() - started >= _patience_with(filters):
            # A filter may have printed its last lines, and ended, since the last read.
            _read_for(output, POLL_SECONDS, deadline)
            return
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def release_filters(output: OpenOutput, deadline: Deadline) -> None:
    """End the servers that keep a filter's input open, and read what it then prints. `sed` holds lines until then."""
    if not output.is_open:
        return
    feeders = find_filters(output.list_processes(deadline)).feeders
    if feeders:
        output.kill(feeders, deadline)
        read_to_end(output, deadline)
    else:
        _read_for(output, POLL_SECONDS, deadline)


def find_filters(listing: Listing) -> Filters:
    """Look for filters: processes that read from a pipe, print to the output and were not started with `&`."""
    processes = _parse(listing.text)
    filter_inputs: set[int] = set()
    # One filter may print to another.
    while True:
        targets = listing.output_pipes | filter_inputs
        inputs = {
            process.input_pipe
            for process in processes.values()
            if process.input_pipe and not process.is_in_background and process.prints_to(targets)
        }
        if inputs <= filter_inputs:
            break
        filter_inputs |= inputs

    is_any_draining = False
    feeders = set()
    for pipe in filter_inputs:
        writers = {process_id for process_id, process in processes.items() if process.feeds(pipe)}
        is_any_draining = is_any_draining or not writers
        feeders |= {process_id for process_id in writers if processes[process_id].input_pipe not in filter_inputs}
    return Filters(is_any_draining, feeders)


def _patience_with(filters: Filters) -> float:
    if filters.is_any_draining:
        return _DRAINING_SECONDS
    if filters.feeders:
        return _CATCHING_UP_SECONDS
    return 0


def _read_for(output: OpenOutput, seconds: float, deadline: Deadline) -> None:
    end = time.monotonic() + seconds
    while output.is_open and (seconds_left := end - time.monotonic()) > 0:
        deadline.check()
        output.read(min(seconds_left, POLL_SECONDS))


def _parse(text: str) -> dict[int, _Process]:
    processes: dict[int, _Process] = defaultdict(_Process)
    process = _Process()
    for line in _LISTING_LINE.finditer(text):
        if line["heading"]:
            process = processes[int(line["heading"])]
        elif line["pipe"]:
            process.pipes_by_descriptor[int(line["descriptor"])] = int(line["pipe"])
        else:
            ignored = int(line["ignored"], 16)
            processes[int(line["process"])].is_in_background = ignored & _BACKGROUND_SIGNALS == _BACKGROUND_SIGNALS
    return processes
