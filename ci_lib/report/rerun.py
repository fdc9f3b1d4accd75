"""The commands that run a stage or one of its tests again. Each is one line that can be pasted into a shell."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ci_lib.results.base import name_on_disk
from ci_lib.results.tests import JUNIT_SUITE, TestResult, TestStatus

# This is in characters. Nobody can check a longer command before running it.
_LONGEST_TEST_ID = 400


@dataclass(frozen=True)
class Rerun:
    """The words that repeat a run, or a part of it."""

    # The command with the flags that every part needs, up to where the stages go.
    command: Sequence[str]
    # The flags that mean the tests which failed in the run.
    failed_flags: Sequence[str] = ("--failed",)
    # How often the run was asked to run each test.
    repeat: int = 1

    @classmethod
    def by_replay(cls, source: str) -> "Rerun":
        """Return the commands that replay the build at a URL, or the run in a folder."""
        return cls(["ci-lib", "replay", source])

    def test_command(self, stage_id: str, test: TestResult) -> str:
        """Return the command that runs a test again, with as few others as can be."""
        words = [*self.command, stage_id]
        if test.suite == JUNIT_SUITE:
            # The stage's own script ran it, and ci-lib cannot tell that which tests to run.
            return shlex.join(words)
        if _can_be_typed(test.id):
            words += ["--test", test.id]
        elif test.status is TestStatus.FAILED:
            words += self.failed_flags
        if self.repeat > 1:
            words += ["--repeat", str(self.repeat)]
        return shlex.join(words)


def _can_be_typed(test_id: str) -> bool:
    """Return whether the id is short, and is still the same once it has been copied from a page or a terminal."""
    has_escaped_bytes = name_on_disk(test_id) != test_id
    return len(test_id) <= _LONGEST_TEST_ID and test_id.isprintable() and not has_escaped_bytes
