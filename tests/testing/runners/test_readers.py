"""What runners say may be cut short, damaged, or arrive in any pieces. None of that makes a failure a pass."""

import json
from functools import partial
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from ci_lib.testing.capture import Capture
from ci_lib.testing.lines import LineSplitter
from ci_lib.testing.runners.ctest_output import OutputReader
from ci_lib.testing.runners.gtest import _Cases
from ci_lib.testing.runners.pytest import _Session

CONTEXT = SimpleNamespace(new_capture=partial(Capture, []))

CTEST_OUTPUT = b"""\
test 1
    Start 1: tab-1

1: Test command: /bin/good
1: Test timeout computed to be: 1500
test 2
    Start 2: tab-2

2: Test command: /bin/bad
2: Test timeout computed to be: 1500
2: 1/2 Test #2: tab-2 .....   Passed    0.00 sec
1/2 Test #1: tab-1 ............................   Passed    0.01 sec
2/2 Test #2: tab-2 ............................***Failed    0.02 sec
"""
GTEST_REPORT = b"""\
<testsuites tests="2" failures="1">
<testsuite name="S" tests="2" failures="1">
<testcase name="good" status="run" result="completed" classname="S" />
<testcase name="bad" status="run" result="completed" classname="S"><failure message="no">no</failure></testcase>
</testsuite>
</testsuites>"""


def pytest_report(*outcomes_of_bad):
    events = [
        {"event": "start", "id": "good"},
        {"event": "phase", "outcome": "passed"},
        {"event": "end"},
        {"event": "start", "id": "bad"},
        *({"event": "phase", "outcome": outcome, "message": "no"} for outcome in outcomes_of_bad),
        {"event": "end"},
        {"event": "finish"},
    ]
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


class Judge:
    def __init__(self):
        self.statuses = {}

    def started(self, test_id):
        pass

    def stopped(self, test_id):
        pass

    def ended(self, test_id, outcome, *, can_retry=True):
        self.statuses[test_id] = outcome.status
        return False


@st.composite
def damaged(draw, data):
    """Return the data with a stretch missing, or replaced with noise. The stretch may reach to the end."""
    start = draw(st.integers(0, len(data)))
    length = draw(st.integers(0, 60) | st.just(len(data)))
    return data[:start] + draw(st.binary(max_size=3)) + data[start + length :]


def ctest_statuses(*pieces):
    judge = Judge()
    lines = LineSplitter(OutputReader({"tab-1": "good", "tab-2": "bad"}, CONTEXT.new_capture, judge).read_line)
    for piece in pieces:
        lines.feed(piece)
    lines.flush()
    return judge.statuses


def gtest_batch():
    return _Cases(CONTEXT, ["p:S.good", "p:S.bad"], Judge(), "p", "p")


def pytest_batch():
    return _Session(CONTEXT, ["good", "bad"], Judge(), {}, "")


def sound_outcomes(batch, report, exit_status):
    """Return the outcomes that the batch stands by after this report."""
    batch.read_report(report)
    return batch.outcomes if batch.finish(exit_status) else {}


def statuses(outcomes):
    return [outcome.status for outcome in outcomes.values()]


@given(st.integers(0, len(CTEST_OUTPUT)))
def test_ctests_output_may_arrive_in_any_pieces(cut):
    assert ctest_statuses(CTEST_OUTPUT[:cut], CTEST_OUTPUT[cut:]) == {"good": "passed", "bad": "failed"}


@given(st.integers(0, len(CTEST_OUTPUT) - 2))
def test_ctests_output_that_is_cut_short_has_no_verdict_on_its_last_test(cut):
    assert "bad" not in ctest_statuses(CTEST_OUTPUT[:cut])


@given(damaged(CTEST_OUTPUT.replace(b"2: 1/2 Test #2", b"2: some output")))
def test_damage_to_ctests_output_makes_no_failure_a_pass(output):
    assert ctest_statuses(output).get("bad") != "passed"


def test_a_whole_report_counts_only_with_the_exit_status_that_it_calls_for():
    for new_batch, report in [(gtest_batch, GTEST_REPORT), (pytest_batch, pytest_report("failed"))]:
        assert statuses(sound_outcomes(new_batch(), report, 1)) == ["passed", "failed"]
        assert [sound_outcomes(new_batch(), report, status) for status in (0, 2, 139)] == [{}, {}, {}]


@given(st.integers(0, len(GTEST_REPORT) - 1), st.sampled_from([0, 1]))
def test_a_googletest_report_that_is_cut_short_does_not_count(cut, exit_status):
    assert not sound_outcomes(gtest_batch(), GTEST_REPORT[:cut], exit_status)


@given(st.integers(0, len(pytest_report("passed")) - 1))
def test_a_pytest_report_that_is_cut_short_does_not_count(cut):
    assert not sound_outcomes(pytest_batch(), pytest_report("passed")[:cut], 0)


@given(damaged(GTEST_REPORT))
def test_damage_to_a_googletest_report_makes_no_failure_a_pass(report):
    assert statuses(sound_outcomes(gtest_batch(), report, 1)) != ["passed", "passed"]


@given(damaged(pytest_report("failed")))
def test_damage_to_a_pytest_report_makes_no_failure_a_pass(report):
    assert statuses(sound_outcomes(pytest_batch(), report, 1)) != ["passed", "passed"]


def test_a_failure_that_a_plugin_of_pytest_retries_is_remembered():
    outcome = sound_outcomes(pytest_batch(), pytest_report("rerun", "passed"), 0)["bad"]
    assert (outcome.status, [failure.message for failure in outcome.earlier_failures]) == ("passed", ["no"])
