"""What the main branch's history says of the tests that failed in a run. These records are part of `run.json`."""

from datetime import datetime

from ci_lib.results.base import Printable, Record


class PastBuild(Record):
    """A build of the main branch."""

    commit: str
    url: str | None = None
    started: datetime


class FailureHistory(Record):
    """What became of a failed test in the main branch's builds with the same parameters.

    For a run of the main branch, those are the run itself and the builds before it. For any other run they are the
    latest builds. It is only a quote, which excuses no failure.
    """

    # The id of its stage or cell, without a shard.
    stage: str
    suite: str
    id: Printable
    # The last build in which it passed, or None if none was found.
    last_passed: PastBuild | None = None
    # The first of the builds in which it has failed since, and their number. There is none if it still passes.
    first_failed: PastBuild | None = None
    failed_builds: int = 0

    @property
    def is_unsteady(self) -> bool:
        """Whether it began to fail at a commit at which it had passed, so that no commit is to blame."""
        if self.last_passed is None or self.first_failed is None:
            return False
        return self.last_passed.commit == self.first_failed.commit
