"""Quotes what the main branch has done with a failed test."""

from pathlib import Path

from ci_lib.report.bisect_commands import BisectCommands
from ci_lib.report.tests import Occurrence
from ci_lib.results.failures import FailureHistory
from ci_lib.results.run import RunResult, cell_id_of
from ci_lib.system.wording import plural, short_commit


class FailureHistories:
    """Finds the history of each of a run's failed tests. The run's files are in `folder`."""

    def __init__(self, run: RunResult, folder: Path) -> None:
        self._bisect_commands = BisectCommands(run, folder)
        self._stages = run.stages
        self._histories = {(history.stage, history.suite, history.id): history for history in run.failure_histories}

    def of(self, test: Occurrence) -> FailureHistory | None:
        cell_id = cell_id_of(test.stage_id, self._stages[test.stage_id])
        return self._histories.get((cell_id, test.result.suite, test.result.id))

    def bisect_command(self, test: Occurrence) -> str | None:
        return self._bisect_commands.for_test(test.result, self.of(test))


def describe_history(history: FailureHistory) -> str:
    """Return "failing on main since 1a2b3c4d5e (3 builds), last passed at 5e4d3c2b1a"."""
    if history.first_failed is None:
        if history.last_passed is None:
            return "no result on main"
        return f"passes on main, last at {short_commit(history.last_passed.commit)}"

    builds = plural(history.failed_builds, "build")
    failing = f"failing on main since {short_commit(history.first_failed.commit)} ({builds})"
    if history.last_passed is None:
        return f"{failing}, with no pass on record"
    if history.is_unsteady:
        return f"{failing}, but it passed in an earlier build of that same commit"
    return f"{failing}, last passed at {short_commit(history.last_passed.commit)}"
