"""The runner `programs`: each file is one test, which is judged by its exit status."""

import shlex
import time
from dataclasses import replace

from ci_lib.results.tests import Cause, TestStatus
from ci_lib.testing.capture import likely_message
from ci_lib.testing.model import Outcome, Test, describe_exit, failure
from ci_lib.testing.runners.base import Judge, SuiteContext
from ci_lib.testing.runners.batch import Batch
from ci_lib.testing.runners.batches import BatchRunner
from ci_lib.testing.runners.finding import find_programs, script_to_run_each

# A shell exits with these if a file cannot be run or found, and the dynamic linker with the second.
_STATUSES_OF_NO_START = (126, 127)


class ProgramsRunner(BatchRunner):
    def __init__(self, context: SuiteContext) -> None:
        super().__init__(context)
        self._paths: dict[str, str] = {}

    def list_tests(self) -> list[Test]:
        self._paths = find_programs(self.context)
        return [Test(name) for name in self._paths]

    def script_for_shell(self) -> str:
        return script_to_run_each(self.context)

    def program_of(self, test_id: str) -> str:
        return test_id

    def new_batch(self, test_ids: list[str], judge: Judge) -> Batch:
        return _Program(self.context, test_ids[0], self._paths[test_ids[0]], judge)


class _Program(Batch):
    """One program, whose whole process is the test."""

    has_report = False

    def __init__(self, context: SuiteContext, test_id: str, path: str, judge: Judge) -> None:
        super().__init__(context, [test_id], judge)
        self._path = path
        self.begin(test_id)

    def script(self) -> str:
        return f"exec {shlex.quote(self._path)} {self.context.quoted_args}"

    def finish(self, exit_status: int) -> bool:
        outcome = self._failure(exit_status) if exit_status else Outcome(TestStatus.PASSED)
        self.end(replace(outcome, seconds=time.monotonic() - self.last_change))
        return True

    def _failure(self, exit_status: int) -> Outcome:
        cause, ending = describe_exit(exit_status)
        if cause != Cause.CRASH:
            cause = Cause.NOT_STARTED if exit_status in _STATUSES_OF_NO_START else Cause.FAILURE
        hint = likely_message(str(self.output))
        return failure(cause, f"it {ending}: {hint}" if hint else f"it {ending}")
