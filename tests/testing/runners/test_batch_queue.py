import heapq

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
        queue.learn(batch, test_seconds, START_SECONDS + test_seconds)
    return batches, now


@given(st.lists(st.tuples(st.sampled_from("abc"), st.floats(0, 20))), st.integers(1, 9), st.booleans())
def test_each_test_is_in_one_batch_of_its_own_program(tests, workers, has_history):
    seconds = {f"{program}:{number}": each for number, (program, each) in enumerate(tests)}
    batches, _ = simulate(seconds, workers, has_history=has_history)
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


def test_long_tests_behind_short_ones_are_shared_out_without_history():
    seconds = {f"a:{number}": 0 if number < 200 else 60 for number in range(280)}
    _, end = simulate(seconds, workers=8, has_history=False)
    assert end < 1.2 * sum(seconds.values()) / 8


def test_a_program_that_is_slow_to_start_takes_a_few_rounds_with_history():
    seconds = {f"a:{number}": 100 ** (number / 240) / 20 for number in range(240)}
    batches, end = simulate(seconds, workers=8, has_history=True)
    assert len(batches) <= 4 * 8
    assert end < 1.1 * sum(seconds.values()) / 8
