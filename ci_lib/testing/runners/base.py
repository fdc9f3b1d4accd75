"""What a test runner is. A new one implements `Runner`, or `BatchRunner` if it can run any few tests in one process."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ci_lib.config.fields import seconds_in
from ci_lib.config.root_paths import TOP
from ci_lib.config.tests import Suite
from ci_lib.results.tests import SuiteTimes
from ci_lib.testing.capture import Capture
from ci_lib.testing.ctest_listing import Manifest
from ci_lib.testing.launcher import Launcher
from ci_lib.testing.model import Outcome, Test
from ci_lib.testing.workers import Workers


@dataclass(frozen=True)
class SuiteContext:
    """All that a runner needs to list and run one suite."""

    name: str
    suite: Suite
    launcher: Launcher
    workers: Workers
    # These three are paths as the session's commands see them. The prefix is empty in a container.
    checkout: str
    root: str
    prefix: str
    # The tests of the suite's `package`.
    manifest: Manifest | None
    # It is None if history knows nothing of the suite.
    times: SuiteTimes | None
    new_capture: Callable[[], Capture]
    note: Callable[[str], None]

    @property
    def timeout_seconds(self) -> int | None:
        return seconds_in(self.suite.timeout) if self.suite.timeout else None

    @property
    def quoted_args(self) -> str:
        return shlex.join(self.suite.args)

    def resolve(self, path: str) -> str:
        """Return the absolute path, in the session, of one of the suite's paths."""
        return "".join(self.split(path))

    def split(self, path: str) -> tuple[str, str]:
        """Return the two pieces of `resolve`: where the path starts from, and the rest as the suite wrote it."""
        if path.startswith(TOP):
            return f"{self.checkout}/", path.removeprefix(TOP)
        if path.startswith("/"):
            return self.prefix, path
        return f"{self.root}/", path


class Judge(Protocol):
    """Follows a runner's attempts, and makes verdicts of them. Any method may raise to end the run."""

    # A runner tries a failed test this many more times.
    retries: int

    def started(self, test_id: str) -> None:
        """Learn that an attempt has begun."""

    def stopped(self, test_id: str) -> None:
        """Learn that an attempt is over, although its outcome must wait for the end of its process."""

    def ended(self, test_id: str, outcome: Outcome, *, can_retry: bool = True) -> bool:
        """Take an attempt's outcome, and return whether the test is to be tried again."""

    def fail_suite(self, reason: str) -> None:
        """Take a failure that belongs to no single test. The tests that then never start are not blamed for it."""

    def poll(self) -> None:
        """Do what is due. A runner calls this whenever it has waited."""


class Runner(ABC):
    """Lists and runs the tests of one suite."""

    def __init__(self, context: SuiteContext) -> None:
        self.context = context

    @abstractmethod
    def list_tests(self) -> list[Test]:
        """Return every test, each with an id of its own. Raise StageFailed if they cannot be listed."""

    @abstractmethod
    def script_for_shell(self) -> str:
        """Return a bash script with which a person runs the suite in the stage's shell. It passes its arguments on."""

    @abstractmethod
    def run(self, tests: Sequence[Test], judge: Judge) -> None:
        """Run some of the listed tests. One that the judge hears nothing of has failed."""
