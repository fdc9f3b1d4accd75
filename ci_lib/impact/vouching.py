"""Looks up what the main branch last said of a fingerprint."""

from collections.abc import Collection
from typing import NamedTuple

from ci_lib.impact.access import RecordAccess
from ci_lib.results.impact import UnitVerdict
from ci_lib.results.tests import TestStatus
from ci_lib.system.cancellation import Deadline


class LatestVerdict(NamedTuple):
    verdict: UnitVerdict
    # The build that reached it.
    build: str

    @property
    def is_pass(self) -> bool:
        return self.verdict.status == TestStatus.PASSED


def latest_verdicts(
    access: RecordAccess, fingerprints: Collection[str], deadline: Deadline
) -> dict[str, LatestVerdict]:
    """Return the latest verdict for each of the fingerprints that has one, in any of the run's stores."""
    verdicts: dict[str, LatestVerdict] = {}
    open_fingerprints = set(fingerprints)
    for record in access.newest_first(deadline):
        for fingerprint in open_fingerprints.intersection(record.verdicts):
            verdicts[fingerprint] = LatestVerdict(record.verdicts[fingerprint], record.name)
        open_fingerprints.difference_update(record.verdicts)
        if not open_fingerprints:
            break
    return verdicts
