"""A multibranch job's scan of its repository, which makes the job of each branch and starts its first build."""

import time
from collections.abc import Callable

from ci_lib.errors import ServiceFault
from ci_lib.jenkins.client.connection import Connection, NotFound, Refused, retrying
from ci_lib.jenkins.client.links import job_path
from ci_lib.jenkins.client.polling import Poller
from ci_lib.results.base import Record

LIMIT_SECONDS = 300.0
# Work that moves from the queue to an executor can be seen in neither for a moment.
_IDLE_LOOKS = 3


class _Task(Record):
    fullName: str = ""


class _QueueItem(Record):
    task: _Task | None = None


class _Queue(Record):
    items: tuple[_QueueItem, ...] = ()


def scan_log_url(connection: Connection, names: tuple[str, ...]) -> str:
    return f"{connection.root}{job_path(names)}indexing/console"


def is_scanning(connection: Connection, names: tuple[str, ...]) -> bool:
    """Return whether a scan is queued or running."""
    try:
        queue = connection.read(_Queue, "queue/", "items[task[fullName]]")
        if any(item.task and item.task.fullName == "/".join(names) for item in queue.items):
            return True
        return retrying(lambda: _is_log_growing(connection, names))
    except (NotFound, Refused):
        return False


def _is_log_growing(connection: Connection, names: tuple[str, ...]) -> bool:
    """A scan has no `api/json`, so only its log tells whether it runs."""
    with connection.get(f"{job_path(names)}indexing/logText/progressiveText?start=0") as response:
        return response.headers.get("X-More-Data") == "true"


def wait_while_busy(
    is_done: Callable[[], bool], is_busy: Callable[[], bool], subject: str, note: Callable[[str], None]
) -> None:
    """Wait until `is_done`, or until the server has stopped the work that could bring that about."""
    poller = Poller(note)
    deadline = time.monotonic() + LIMIT_SECONDS
    idle_looks = 0
    announced = False
    while not poller.ask(is_done) and idle_looks < _IDLE_LOOKS:
        if not poller.ask(is_busy):
            idle_looks += 1
        elif time.monotonic() >= deadline:
            raise ServiceFault(f"gave up after {LIMIT_SECONDS:.0f} seconds of waiting for {subject}. Try again later.")
        else:
            idle_looks = 0
            if not announced:
                note(f"Waiting for {subject}")
                announced = True
        poller.rest()
