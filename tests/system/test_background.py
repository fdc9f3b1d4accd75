import subprocess
import sys
import threading

import pytest

from ci_lib.errors import Interrupted, TimedOut
from ci_lib.system.background import BackgroundCall, call_in_background, iterate_in_background
from ci_lib.system.cancellation import Deadline

# A test that passes waits for none of this time.
PATIENCE_SECONDS = 60


def keep_waiting():
    pass


def start_and_wait(function, check):
    return BackgroundCall(function).result(check)


both_ways_to_call = pytest.mark.parametrize("call", [call_in_background, start_and_wait])


@pytest.fixture
def release_event():
    """An event for a call to block on. It is set after the test, so that no thread is left behind."""
    event = threading.Event()
    yield event
    event.set()


@both_ways_to_call
@pytest.mark.parametrize("value", [42, None, ValueError("a value, not a failure")])
def test_a_call_returns_its_value(call, value):
    assert call(lambda: value, keep_waiting) is value


@both_ways_to_call
def test_the_error_of_a_call_is_raised_in_the_caller(call):
    with pytest.raises(ZeroDivisionError):
        call(lambda: 1 / 0, keep_waiting)


@both_ways_to_call
def test_a_deadline_ends_the_wait_for_a_call_that_blocks(call, release_event):
    with pytest.raises(TimedOut):
        call(release_event.wait, Deadline(seconds=0.05).check)


def test_calls_run_side_by_side_before_anything_waits_for_them():
    meeting = threading.Barrier(3, timeout=PATIENCE_SECONDS)
    calls = [BackgroundCall(meeting.wait), BackgroundCall(meeting.wait)]
    own_index = meeting.wait()
    other_indices = {call.result(keep_waiting) for call in calls}
    assert {own_index, *other_indices} == {0, 1, 2}


def test_items_keep_their_sequence():
    assert list(iterate_in_background(lambda: [1, None, 3], keep_waiting)) == [1, None, 3]


def test_the_items_before_an_error_arrive_first():
    def break_off():
        yield "first"
        raise OSError("connection lost")

    items = iterate_in_background(break_off, keep_waiting)
    assert next(items) == "first"
    with pytest.raises(OSError, match="connection lost"):
        next(items)


def test_a_signal_ends_the_iteration_although_items_are_ready():
    deadline = Deadline()
    items = iterate_in_background(lambda: range(10), deadline.check)
    assert next(items) == 0
    deadline.stop.request()
    with pytest.raises(Interrupted):
        next(items)


def test_calls_that_never_return_do_not_hold_up_the_exit():
    script = """if True:
        import sys, threading
        from ci_lib.system.background import BackgroundCall, call_in_background
        BackgroundCall(threading.Event().wait)
        call_in_background(threading.Event().wait, sys.exit)
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PATIENCE_SECONDS)
