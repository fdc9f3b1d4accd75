"""The pipes from which a session on the host reads what its commands print."""

import os
import select
import signal
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ci_lib.runtime import filters
from ci_lib.runtime.base import Output
from ci_lib.system import files
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline


class Pipes:
    """The pipes that have not closed. What a command's background processes print is read during later commands."""

    def __init__(self) -> None:
        self.outputs_by_descriptor: dict[int, Output] = {}

    def redirect(self, output: Output) -> None:
        """Send all that arrives later to `output`."""
        self.outputs_by_descriptor = dict.fromkeys(self.outputs_by_descriptor, output)

    def read(self, wait_seconds: float) -> None:
        """Read once from each pipe that has output or has closed."""
        poller = select.poll()
        for descriptor in self.outputs_by_descriptor:
            poller.register(descriptor, select.POLLIN)
        for descriptor, _ in poller.poll(wait_seconds * 1000):
            data = os.read(descriptor, files.CHUNK)
            if data:
                self.outputs_by_descriptor[descriptor](data)
            else:
                del self.outputs_by_descriptor[descriptor]


@dataclass(frozen=True)
class OpenPipes:
    """Some of the pipes, as a `filters.OpenOutput`."""

    pipes: Pipes
    descriptors: Collection[int]
    # It tells whether a process is one of the stage's.
    marker: str

    @property
    def is_open(self) -> bool:
        return any(descriptor in self.pipes.outputs_by_descriptor for descriptor in self.descriptors)

    def read(self, wait_seconds: float) -> None:
        self.pipes.read(wait_seconds)

    def list_processes(self, deadline: Deadline) -> filters.Listing:
        inodes = frozenset(os.fstat(descriptor).st_ino for descriptor in self.descriptors)
        return filters.Listing(call_in_background(_list_processes, deadline.check), inodes)

    def kill(self, process_ids: set[int], deadline: Deadline) -> None:
        for process_id in process_ids:
            # Other processes may hold a pipe too, as the master of shared SSH connections does.
            with suppress(OSError):
                if self.marker.encode() in Path(f"/proc/{process_id}/environ").read_bytes():
                    os.kill(process_id, signal.SIGKILL)


def _list_processes() -> str:
    listing = subprocess.run(
        ["/bin/sh", "-c", filters.LIST_PROCESSES], env={}, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return listing.stdout.decode(errors="replace")
