"""Looks up what the main branch last said of a fingerprint."""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ci_lib.results.impact import UnitVerdict
from ci_lib.results.tests import TestStatus
from ci_lib.store.records import Records
from ci_lib.system.cancellation import Deadline


class LatestVerdict(NamedTuple):
    verdict: UnitVerdict
    # The build that reached it.
    build: str

    @property
    def is_pass(self) -> bool:
        return self.verdict.status == TestStatus.PASSED


def latest_verdicts(
    sources: Sequence[Records], fingerprints: Collection[str], deadline: Deadline
) -> dict[str, LatestVerdict]:
    """Return the latest verdict for each of the fingerprints that has one, in any of these stores."""
    verdicts: dict[str, LatestVerdict] = {}
    open_fingerprints = set(fingerprints)
    streams = [source.newest_first(deadline) for source in sources]
    for record in heapq.merge(*streams, key=lambda record: record.started, reverse=True):
        for fingerprint in open_fingerprints.intersection(record.verdicts):
            verdicts[fingerprint] = LatestVerdict(record.verdicts[fingerprint], record.name)
        open_fingerprints.difference_update(record.verdicts)
        if not open_fingerprints:
            break
    return verdicts
