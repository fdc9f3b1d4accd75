"""What passes between a runner and the code that judges its tests."""

import signal
from dataclasses import dataclass

from ci_lib.results.tests import Cause, TestStatus
from ci_lib.runtime.base import SIGNAL_STATUS_BASE


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one attempt at a test ended. Its status is passed, failed or skipped."""

    status: TestStatus
    seconds: float = 0
    cause: str | None = None
    message: str = ""
    output: str = ""
    # See `TestResult.error_lines`.
    error_lines: str = ""
    # The failed attempts before this one, if the test's own framework has tried it again.
    earlier_failures: tuple["Outcome", ...] = ()


@dataclass(frozen=True, slots=True)
class Test:
    """A test as its runner lists it."""

    # Without this, pytest would collect the class from any test module that imports it.
    __test__ = False

    id: str
    labels: tuple[str, ...] = ()
    # The ids of the tests that must run whenever this one does: those that set up and clean up its fixtures.
    fixtures: tuple[str, ...] = ()
    # The ids of the tests that must come before it, if they run at all.
    depends: tuple[str, ...] = ()
    # The outcome that listing has already decided. Such an entry stands for a whole program or file, whose own tests
    # are unknown.
    outcome: Outcome | None = None


def failure(cause: str, message: str, output: str = "", seconds: float = 0) -> Outcome:
    return Outcome(TestStatus.FAILED, seconds, cause, message, output)


def signal_name(exit_status: int) -> str | None:
    """Return the name of the signal that a shell's exit status stands for, if it stands for one."""
    try:
        return signal.Signals(exit_status - SIGNAL_STATUS_BASE).name
    except ValueError:
        return None


def describe_exit(exit_status: int) -> tuple[str, str]:
    """Return the cause and the words for a process that ended when it should not have."""
    name = signal_name(exit_status)
    if name == "SIGKILL":
        return Cause.CRASH, "was killed by SIGKILL (out of memory?)"
    if name:
        return Cause.CRASH, f"crashed with {name}"
    return Cause.NO_RESULT, f"exited with status {exit_status}"
