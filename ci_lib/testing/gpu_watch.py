"""Checks the GPUs after a test has failed, while the other tests go on. A test is not blamed for a dead card."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType

from ci_lib.errors import GpuLost, NodeFault
from ci_lib.system.wording import one_line

_LONGEST_ID = 120


class GpuWatch:
    """Holds verdicts back until a check that began after their failures has found the GPUs well."""

    def __init__(self, require_healthy: Callable[[], None] | None) -> None:
        """`require_healthy` raises a NodeFault if a card is broken. It is None for a stage without GPUs."""
        self._require_healthy = require_healthy
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._check: Future[None] | None = None
        # What to do once the running check has passed, and once the next one has.
        self._after_running_check: list[Callable[[], None]] = []
        self._after_next_check: list[Callable[[], None]] = []
        self._failed_id = ""

    def __enter__(self) -> "GpuWatch":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A session runs one command at a time, so the check must be over before anything else uses it.
        self._thread.shutdown()

    @property
    def is_idle(self) -> bool:
        return self._check is None and not self._after_next_check

    def when_healthy(self, failed_id: str, action: Callable[[], None]) -> None:
        """Do `action` once the GPUs have proved to be well after a test's failure."""
        if self._require_healthy is None:
            action()
            return
        if self.is_idle:
            self._failed_id = failed_id
        self._after_next_check.append(action)

    def poll(self) -> None:
        """Start a check if one is due, and act on one that has ended. Raise GpuLost if it has failed."""
        if self._check and self._check.done():
            self._finish_check(self._check)
        if self._check is None and self._after_next_check and self._require_healthy:
            self._after_running_check = self._after_next_check
            self._after_next_check = []
            self._check = self._thread.submit(self._require_healthy)

    def _finish_check(self, check: Future[None]) -> None:
        self._check = None
        try:
            check.result()
        except NodeFault as fault:
            test = one_line(self._failed_id, _LONGEST_ID)
            raise GpuLost(f"the test {test} failed, and then the GPU check failed: {fault}") from fault
        for action in self._after_running_check:
            action()
