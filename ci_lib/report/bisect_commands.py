"""The commands of `ci-lib bisect` that find the commit which broke a test, or made a benchmark slower."""

import shlex
from pathlib import Path

from ci_lib.report.escaping import web_link
from ci_lib.report.rerun import can_be_typed
from ci_lib.results.benchmarks import Measurement
from ci_lib.results.failures import FailureHistory
from ci_lib.results.run import RunResult
from ci_lib.results.tests import JUNIT_SUITE, TestResult, TestStatus


class BisectCommands:
    """Each command names the run, whose files are in `folder`. It is None where a bisect has nothing to go on."""

    def __init__(self, run: RunResult, folder: Path) -> None:
        self._run = run
        self._command = ["ci-lib", "bisect", web_link(run.url) or str(folder.absolute())]

    def for_test(self, test: TestResult, history: FailureHistory | None) -> str | None:
        """Return the command for a failure that the main branch has, and did not always have."""
        is_failure_of_main = self._run.sets_baseline or test.status is TestStatus.INHERITED
        if not is_failure_of_main or history is None:
            return None
        if history.last_passed is None or history.is_unsteady:
            return None
        if test.suite == JUNIT_SUITE or not can_be_typed(test.id):
            return None
        return shlex.join([*self._command, "--test", test.id])

    def for_worst_regression(self) -> str | None:
        # No commit has the edits, which are the likeliest cause.
        if self._run.edited or not self._run.commit:
            return None
        worst = max(self._regressions(), key=lambda measurement: measurement.slowdown or 0, default=None)
        if worst is None:
            return None
        words = list(self._command)
        if can_be_typed(worst.benchmark):
            words += ["--benchmark", worst.benchmark]
            if worst.case and can_be_typed(worst.case):
                words += ["--case", worst.case]
        return shlex.join(words)

    def _regressions(self) -> list[Measurement]:
        regressions = []
        for stage in self._run.stages.values():
            for result in stage.benchmarks.values():
                regressions += [measurement for measurement in result.measurements if measurement.status == "regressed"]
        return regressions
