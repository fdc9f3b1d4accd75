import heapq
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_lib.results.tests import SuiteTimes, key_of_test
from ci_lib.testing.runners.batch_queue import BatchQueue

START_SECONDS = 0.5


def program_of(test_id):
    return test_id.partition(":")[0]


def queue_of(seconds, workers, *, has_history):
    times = SuiteTimes(seconds={key_of_test(test_id): each for test_id, each in seconds.items()})
    return BatchQueue(seconds, program_of, times if has_history else None, workers, START_SECONDS)


def simulate(seconds, workers, *, has_history):
    """Run the tests on workers that take exactly these times. Return the batches, and when the last one ended."""
    queue = queue_of(seconds, workers, has_history=has_history)
    batches = []
    running = []
    now = 0
    while queue or running:
        while queue and len(running) < workers:
            batch = queue.take()
            batches.append(batch)
            test_seconds = sum(seconds[test_id] for test_id in batch)
            heapq.heappush(running, (now + START_SECONDS + test_seconds, test_seconds, batch))
        now, test_seconds, batch = heapq.heappop(running)
        queue.learn(batch, test_seconds, START_SECONDS)
    return batches, now


def simulate_asking(seconds, workers, *, has_history):
    """Do the same with processes that ask for more. Return each process's tests, and when the last one ended."""
    queue = queue_of(seconds, workers, has_history=has_history)
    processes = []
    running = []
    now = 0

    def add_batch(begin, batch, process, reserve):
        process.extend(batch)
        heapq.heappush(running, (begin + sum(map(seconds.get, batch)), batch, process, reserve))

    while queue or running:
        while queue and len(running) < workers:
            batch = queue.take()
            processes.append([])
            add_batch(now + START_SECONDS, batch, processes[-1], queue.reserve_for(batch, None))
        now, batch, process, reserve = heapq.heappop(running)
        queue.learn(batch, sum(map(seconds.get, batch)), START_SECONDS)
        if batch := queue.take_more(set(reserve), sum(map(seconds.get, process))):
            start = reserve.index(batch[0])
            assert batch == reserve[start : start + len(batch)]
            add_batch(now, batch, process, reserve)
    return processes, now


def uneven_seconds(seed):
    """Return 240 tests of 240 s in all, as in benchmarks/gpu_workers.py."""
    generator = random.Random(seed)
    weights = [100 ** generator.random() for _ in range(240)]
    return {f"a:{number}": 240 * weight / sum(weights) for number, weight in enumerate(weights)}


@pytest.mark.parametrize("run", [simulate, simulate_asking])
@given(st.lists(st.tuples(st.sampled_from("abc"), st.floats(0, 20))), st.integers(1, 9), st.booleans())
def test_each_test_is_in_one_batch_of_its_own_program(run, tests, workers, has_history):
    seconds = {f"{program}:{number}": each for number, (program, each) in enumerate(tests)}
    batches, _ = run(seconds, workers, has_history=has_history)
    assert sorted(test_id for batch in batches for test_id in batch) == sorted(seconds)
    assert all(len(set(map(program_of, batch))) == 1 for batch in batches)


def test_one_worker_runs_a_program_in_one_process_and_in_its_own_order():
    batches, _ = simulate({"a:1": 1, "a:2": 50, "b:1": 99}, workers=1, has_history=True)
    assert batches == [["a:1", "a:2"], ["b:1"]]


def test_the_longest_tests_go_first_and_alone():
    queue = queue_of({"a:short": 0.1, "a:long": 60, "b:longest": 99}, workers=2, has_history=True)
    assert [queue.take(), queue.take()] == [["b:longest"], ["a:long"]]


def test_what_is_put_back_goes_first_and_as_it_is():
    queue = queue_of({"a:1": 1}, workers=2, has_history=False)
    queue.put_back(["a:2", "a:3"])
    queue.put_back([])
    assert [queue.take(), queue.take(), bool(queue)] == [["a:2", "a:3"], ["a:1"], False]


def test_thousands_of_short_tests_share_a_few_processes():
    batches, _ = simulate({f"a:{number}": 0.0001 for number in range(20_000)}, workers=8, has_history=False)
    assert len(batches) < 100


@pytest.mark.parametrize("run", [simulate, simulate_asking])
def test_long_tests_behind_short_ones_are_shared_out_without_history(run):
    seconds = {f"a:{number}": 0 if number < 200 else 60 for number in range(280)}
    _, end = run(seconds, workers=8, has_history=False)
    assert end < 1.2 * sum(seconds.values()) / 8


def test_a_program_that_is_slow_to_start_takes_a_few_rounds_with_history():
    seconds = {f"a:{number}": 100 ** (number / 240) / 20 for number in range(240)}
    batches, end = simulate(seconds, workers=8, has_history=True)
    assert len(batches) <= 4 * 8
    assert end < 1.1 * sum(seconds.values()) / 8


@pytest.mark.parametrize("has_history", [False, True])
def test_processes_that_ask_for_more_end_together_with_few_starts(has_history):
    for seed in range(20):
        processes, end = simulate_asking(uneven_seconds(seed), workers=8, has_history=has_history)
        assert len(processes) <= 2 * 8
        assert end < 1.2 * 240 / 8


def test_a_process_that_asks_for_more_holds_a_bounded_number_of_tests():
    processes, _ = simulate_asking({f"a:{number}": 0.0001 for number in range(60_000)}, workers=2, has_history=False)
    assert max(map(len, processes)) <= 10_000


def test_a_long_test_joins_no_process_that_has_run_others():
    processes, _ = simulate_asking({f"a:{number}": 600 for number in range(6)}, workers=2, has_history=False)
    assert len(processes) == 6


def test_a_process_loads_few_tests_after_one_that_ended_early():
    queue = queue_of({f"a:{number}": 1 for number in range(1000)}, workers=2, has_history=False)
    batch = queue.take()
    assert [len(queue.reserve_for(batch, last_process_size)) for last_process_size in (None, 1)] == [999, 16]
