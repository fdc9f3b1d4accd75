"""Decides which tests share the next process.

A process for each test would spend most of its time starting, and one for all would leave other workers idle. So the
longest tests go first and alone, and short ones are packed until the start hardly counts. The batches shrink from
round to round, where a round is one batch for each worker, so that all workers finish together. Without history, each
program's first batches show how long its tests take. That is only a guess, since the large sizes of a kernel tend to
come last, so no batch then gets a large part of the tests.

Some processes can be handed further batches as they go. Those cost no start, so they shrink down to single tests. Such
a process must load beforehand all that it may be handed, which is its reserve.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from ci_lib.results.tests import SuiteTimes

_BATCH_SECONDS = 2.0
# A batch may take this many times as long as its process needs to start.
_WORK_PER_START = 50
# A batch that takes less than this many times as long gains little from being split.
_LEAST_WORK_PER_START = 4
# While a program's tests have no known times, each batch may be this many times as large as the one before.
_GROWTH = 8
# Without history, a batch is small enough once each worker could take this many like it.
_BATCHES_PER_WORKER = 16
_LARGEST_BATCH = 5_000
# With history, one round takes this much of the work that is left. The rest makes up for wrong estimates.
_PART_FOR_ONE_ROUND = 0.7
# Batches are never quite full, and what they leave over would cost another round.
_PART_FOR_LAST_ROUND = 1.2


@dataclass
class _Program:
    """The waiting tests that can share a process, the longest first, and what their program's batches have shown."""

    position: int
    test_ids: deque[str] = field(default_factory=deque)
    finished_count: int = 0
    test_seconds: float = 0
    start_seconds: float = 0
    largest_batch: int = 0

    @property
    def most_seconds(self) -> float:
        """How long the tests of one batch may take together."""
        return max(_BATCH_SECONDS, _WORK_PER_START * self.start_seconds)


class BatchQueue:
    """One queue for all workers."""

    def __init__(
        self,
        test_ids: Iterable[str],
        program_of: Callable[[str], str],
        times: SuiteTimes | None,
        worker_count: int,
        start_seconds: float = 0,
    ) -> None:
        """`start_seconds` is a guess at how long a process needs to start, which holds until one has shown it."""
        self._program_of = program_of
        self._times = times
        self._worker_count = worker_count
        self._programs: dict[str, _Program] = {}
        # Batches that were put back go first, and as they are.
        self._put_back: deque[list[str]] = deque()
        self._waiting_count = 0
        # The time that history expects of the waiting tests.
        self._waiting_seconds = 0.0
        for test_id in sorted(test_ids, key=self._priority):
            name = program_of(test_id)
            if name not in self._programs:
                self._programs[name] = _Program(position=len(self._programs), start_seconds=start_seconds)
            self._programs[name].test_ids.append(test_id)
            self._waiting_count += 1
            self._waiting_seconds += self._past_seconds(test_id)
        self._small_batch = self._waiting_count // (_BATCHES_PER_WORKER * worker_count)
        self._taken_count = 0
        # One worker's share of the work that was waiting when this round began.
        self._share_seconds = 0.0
        self._heap = [self._heap_entry(name) for name in self._programs]
        heapq.heapify(self._heap)

    def __bool__(self) -> bool:
        return bool(self._put_back or self._heap)

    @property
    def put_back_count(self) -> int:
        """How many batches wait for a process of their own."""
        return len(self._put_back)

    def put_back(self, test_ids: list[str]) -> None:
        if test_ids:
            self._put_back.appendleft(test_ids)

    def take(self) -> list[str]:
        """Return the ids of the next batch. They all belong to one program."""
        if self._put_back:
            return self._put_back.popleft()
        return self._take_waiting(needs_start=True)

    def reserve_for(self, test_ids: list[str], last_process_size: int | None) -> list[str]:
        """Return the tests that a process which starts with this batch may be handed later. They stay in the queue.

        `last_process_size` is how many tests the worker's last process ran, if it had one. Where processes keep ending
        early, as by crashes, each loads only a few tests.
        """
        if self._worker_count == 1:
            return []
        size = _LARGEST_BATCH
        if last_process_size is not None:
            size = min(size, _GROWTH * self._worker_count * last_process_size)
        program = self._programs[self._program_of(test_ids[0])]
        return list(itertools.islice(program.test_ids, size))

    def take_more(self, reserve_ids: Container[str], worked_seconds: float) -> list[str]:
        """Return the next batch for a process whose tests have run for this long, or nothing if it is to end."""
        if not self._heap:
            return []
        *_, name = self._heap[0]
        program = self._programs[name]
        next_id = program.test_ids[0]
        # A process ends once its start hardly counts, since a crash at its exit makes all its tests run again.
        has_worked_enough = worked_seconds + self._expected_seconds(next_id, program) > program.most_seconds
        if has_worked_enough or next_id not in reserve_ids:
            return []
        return self._take_waiting(needs_start=False, only=reserve_ids)

    def learn(self, test_ids: list[str], test_seconds: float, start_seconds: float) -> None:
        """Take note of a finished batch: how long its tests took, and how long its process needed besides."""
        program = self._programs[self._program_of(test_ids[0])]
        program.finished_count += len(test_ids)
        program.test_seconds += test_seconds
        program.largest_batch = max(program.largest_batch, len(test_ids))
        program.start_seconds = max(0, start_seconds)

    def _take_waiting(self, *, needs_start: bool, only: Container[str] | None = None) -> list[str]:
        if self._taken_count % self._worker_count == 0:
            self._share_seconds = self._waiting_seconds / self._worker_count
        self._taken_count += 1
        *_, name = heapq.heappop(self._heap)
        program = self._programs[name]
        batch = [program.test_ids.popleft()]
        seconds = self._expected_seconds(batch[0], program)
        while program.test_ids and (only is None or program.test_ids[0] in only):
            seconds += self._expected_seconds(program.test_ids[0], program)
            if not self._fits(len(batch) + 1, seconds, program, needs_start):
                break
            batch.append(program.test_ids.popleft())
        self._waiting_count -= len(batch)
        self._waiting_seconds -= sum(map(self._past_seconds, batch))
        if program.test_ids:
            heapq.heappush(self._heap, self._heap_entry(name))
        return batch

    def _priority(self, test_id: str) -> float:
        """Return a number that is lower for a test that should start earlier."""
        if self._worker_count == 1:
            return 0
        # Rounding lets the many very short tests keep the order of their listing, so those of one file stay together.
        return -round(self._past_seconds(test_id), 1)

    def _heap_entry(self, name: str) -> tuple[float, int, str]:
        program = self._programs[name]
        return self._priority(program.test_ids[0]), program.position, name

    def _past_seconds(self, test_id: str) -> float:
        return self._times.of(test_id) if self._times else 0

    def _expected_seconds(self, test_id: str, program: _Program) -> float:
        if self._times:
            return self._times.of(test_id)
        return program.test_seconds / max(1, program.finished_count)

    def _fits(self, size: int, seconds: float, program: _Program, needs_start: bool) -> bool:
        """Return whether a batch of this many tests, which take this long together, is small enough."""
        if size > _LARGEST_BATCH:
            return False
        if self._worker_count == 1:
            return True
        if seconds > program.most_seconds:
            return False
        is_worth_splitting = not needs_start or seconds > _LEAST_WORK_PER_START * program.start_seconds
        if self._times:
            part = _PART_FOR_ONE_ROUND if is_worth_splitting else _PART_FOR_LAST_ROUND
            return seconds <= part * self._share_seconds
        if size > _GROWTH * program.largest_batch:
            return False
        # A batch takes at most half of one worker's share of what is left, unless it is too short to split.
        if size <= math.ceil(self._waiting_count / (2 * self._worker_count)):
            return True
        return size <= self._small_batch and not is_worth_splitting
