"""Splits a stage's tests over its shards.

Each shard works the split out for itself, from the same tests and the plan's times, so all come to the same one.
The longest tests are placed first, each on the shard that has the least to do so far.
"""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ci_lib.config.graph import Shard
from ci_lib.plan.model import Job, Plan
from ci_lib.results.tests import SuiteTimes
from ci_lib.testing.model import Test

# Even the shortest test costs about this much, which keeps thousands of them from landing on one shard.
_LEAST_SECONDS = 0.005
# Without history every test counts the same, so the shards are even by count.
_UNKNOWN_SECONDS = 1.0


class _Group(NamedTuple):
    """Tests that must run in one shard."""

    seconds: float
    suite: str
    test_ids: list[str]


def ids_of_job(job: Job, plan: Plan, tests_by_suite: Mapping[str, Sequence[Test]]) -> dict[str, set[str]]:
    """Return, for each suite, the ids of those of the chosen tests that this job runs."""
    if job.shard is None:
        return {suite: {test.id for test in tests} for suite, tests in tests_by_suite.items()}
    # A cached shard must fit those that run beside it in a later build, when history has moved on.
    times = {} if job.stage.cache else plan.test_times.get(job.cell_id, {})
    return ids_of_shard(job.shard, tests_by_suite, times)


def ids_of_shard(
    shard: Shard, tests_by_suite: Mapping[str, Sequence[Test]], times_by_suite: Mapping[str, SuiteTimes]
) -> dict[str, set[str]]:
    """Return, for each suite, the ids of the tests that this shard runs."""
    groups = []
    for suite, tests in tests_by_suite.items():
        times = times_by_suite.get(suite) or SuiteTimes(default=_UNKNOWN_SECONDS)
        for test_ids in _inseparable_groups(tests):
            seconds = sum(max(times.of(test_id), _LEAST_SECONDS) for test_id in test_ids)
            groups.append(_Group(seconds, suite, test_ids))
    # The order of a listing may differ between machines, so it must decide nothing.
    groups.sort(key=lambda group: (-group.seconds, group.suite, group.test_ids[0]))

    own_ids: dict[str, set[str]] = {suite: set() for suite in tests_by_suite}
    loads = [(0.0, number) for number in range(1, shard.count + 1)]
    for group in groups:
        load, number = loads[0]
        heapq.heapreplace(loads, (load + group.seconds, number))
        if number == shard.number:
            own_ids[group.suite].update(group.test_ids)
    return own_ids


def _inseparable_groups(tests: Sequence[Test]) -> list[list[str]]:
    """Return the tests' ids in sorted groups. Tests that share a fixture or depend on each other are in one."""
    chosen_ids = {test.id for test in tests}
    neighbours: dict[str, list[str]] = {}
    for test in tests:
        for other_id in chosen_ids.intersection((*test.fixtures, *test.depends)):
            neighbours.setdefault(test.id, []).append(other_id)
            neighbours.setdefault(other_id, []).append(test.id)

    groups = []
    ungrouped_ids = chosen_ids
    while ungrouped_ids:
        group = [ungrouped_ids.pop()]
        # The loop also visits the ids that it appends.
        for test_id in group:
            new_ids = ungrouped_ids.intersection(neighbours.get(test_id, ()))
            ungrouped_ids -= new_ids
            group += new_ids
        groups.append(sorted(group))
    return groups
