"""Where a run reads the records of the main branch, and where it may write one."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from ci_lib.results.impact import MainRecord
from ci_lib.store import Store
from ci_lib.store.records import Records
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class RecordAccess:
    pipeline: str
    # The run reads from all of these.
    stores: tuple[Store, ...]
    # It is None unless the run is a whole build of the main branch.
    writable_store: Store | None

    @property
    def sources(self) -> list[Records]:
        return [store.records(self.pipeline) for store in self.stores]

    def newest_first(self, deadline: Deadline) -> Iterator[MainRecord]:
        """Yield the records of all the stores."""
        streams = [records.newest_first(deadline) for records in self.sources]
        return heapq.merge(*streams, key=lambda record: record.started, reverse=True)
