"""What history makes of a series' values."""

import math
import random
from datetime import timedelta

import pytest

from ci_lib.database.settings import default_database
from ci_lib.perf import judge
from ci_lib.perf.history import open_history
from tests.perf.history.recordings import START, measured, recording, stored_series

USUAL_NOISE = 0.004


class MainBranch:
    """A main branch with one case. A build is given by its cost: the time that it takes, as a multiple of the first."""

    def __init__(self, history, better):
        self.history = history
        self.better = better
        self.build_count = 0
        self.random = random.Random(1)

    def sample(self, cost, noise=USUAL_NOISE):
        noisy_cost = cost * math.exp(self.random.gauss(0, noise))
        if self.better == "lower":
            return 100 * noisy_cost
        return 100 / noisy_cost

    def judged(self, cost):
        """Measure a build until the gate decides, and return the measurement without recording it."""
        [series] = stored_series(self.history)
        samples = []
        while True:
            samples.append(self.sample(cost))
            verdict = judge(series.values, samples, self.better)
            if verdict.status != "remeasure":
                return measured(*samples, better=self.better, status=verdict.status, baseline=verdict.baseline)

    def build(self, *costs):
        """Judge and record one build after another."""
        for cost in costs:
            self.record([self.judged(cost)])

    def pass_all(self, costs, noise=USUAL_NOISE):
        """Record builds as having passed, without asking the gate."""
        self.record([measured(self.sample(cost, noise), better=self.better) for cost in costs])

    def record(self, measurements):
        recordings = []
        for number, measurement in enumerate(measurements, self.build_count):
            recordings.append(recording(number, measurement, commit=f"c{number}"))
        self.build_count += self.history.record_all(recordings)

    def listed(self):
        """Return the kind and the rounded slowdown of each open finding."""
        return [(finding.kind, round(finding.slowdown, 1)) for finding in self.history.findings("ck")]


@pytest.fixture
def history():
    with open_history(default_database()) as history:
        yield history


@pytest.fixture(params=["lower", "higher"])
def main(history, request):
    """A main branch with a long and steady history, of a time and then of a rate."""
    main = MainBranch(history, request.param)
    main.pass_all([1] * 30)
    return main


def test_a_regression_is_not_blamed_on_the_next_change_but_a_further_one_is(main):
    main.build(1.2)
    assert (main.judged(1.2).status, main.judged(1.32).status) == ("ok", "regressed")
    main.build(1.44)
    (finding,) = main.history.baseline("ck", ["perf"]).findings
    assert (finding.commit, finding.since) == ("c30", START + timedelta(hours=30))
    assert (finding.before, finding.slowdown) == pytest.approx((100, 0.44), rel=0.05)


def test_a_regression_stays_listed_long_after_the_old_values_are_gone(main):
    main.build(1.2)
    main.pass_all([1.2] * 100)
    assert main.listed() == [("regression", 0.2)]


def test_neither_lucky_runs_nor_half_a_fix_close_a_regression(main):
    main.build(1.2, 1, 1.2, 1, 1)
    assert main.listed() == [("regression", 0.2)]
    main.pass_all([1.09] * 10)
    assert main.listed() == [("regression", 0.1)]


def test_after_a_recovery_the_gate_is_sharp_at_once(main):
    main.build(1.2)
    main.pass_all([1.2] * 40 + [1] * 3)
    assert (main.listed(), main.judged(1).status, main.judged(1.1).status) == ([], "ok", "regressed")


def test_two_builds_that_found_the_same_regression_move_the_baseline_once(main):
    main.record([main.judged(1.2), main.judged(1.2)])
    assert (main.listed(), main.judged(1.32).status) == ([("regression", 0.2)], "regressed")


def test_an_accepted_regression_does_not_come_back_as_drift_and_the_next_is_listed(main):
    main.build(1.2)
    assert main.history.accept("ck", lambda finding: False) == []
    assert main.history.findings("ck") == main.history.accept("ck", lambda finding: True) != []
    main.pass_all([1.2] * 40)
    assert main.listed() == []
    main.build(1.32)
    assert main.listed() == [("regression", 0.1)]


@pytest.mark.parametrize("ending", ["recovered", "accepted"])
def test_steps_too_small_for_the_gate_are_listed_as_drift_until_they_are(main, ending):
    main.pass_all([1 + step / 1000 for step in range(100)] + [1.1] * 40)
    assert main.listed() == [("drift", 0.1)]
    if ending == "accepted":
        main.history.accept("ck", lambda finding: True)
    main.pass_all([1.1] * 40 if ending == "accepted" else [1] * 5)
    assert main.listed() == []


def test_noise_is_not_drift(main):
    for _ in range(20):
        main.pass_all([1] * 20, noise=0.05)
        assert main.listed() == []


def test_a_run_counts_at_its_first_sample_and_a_regression_at_its_typical_one(history):
    history.record(recording(1, measured(9, 1, case="a"), measured(9, 5, 4, case="b", status="regressed", baseline=2)))
    assert [series.values for series in stored_series(history)] == [(9,), (5,)]


def test_values_that_cannot_be_judged_are_left_out(history):
    bad = [measured(value, case=str(value)) for value in (0, -1, math.inf, math.nan)]
    history.record(recording(1, *bad, measured(case="none"), measured(1, case="good")))
    assert [series.case for series in stored_series(history)] == ["good"]


def test_only_a_complete_run_retires_a_series_and_its_finding(history):
    def state():
        return [series.current for series in stored_series(history)], len(history.findings("ck"))

    kept = measured(1, case="a")
    slow = measured(2, case="b", status="regressed", baseline=1)
    history.record_all(
        [recording(1, kept, slow), recording(2, kept, complete=False), recording(3, measured(1, benchmark="other"))]
    )
    assert state() == ([True, True, True], 1)
    history.record(recording(4, kept))
    assert state() == ([True, False, True], 0)
    history.record(recording(5, slow, complete=False))
    assert state() == ([True, False, True], 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_arrival_does_not_matter(history, seed):
    chance = random.Random(seed)

    def case(name, number):
        status = "regressed" if chance.random() < 0.1 else "ok"
        return measured(chance.uniform(1, 1.01) + number / 100, case=name, status=status, baseline=1)

    plan = []
    for number in range(40):
        cases = [case(name, number) for name in chance.sample("abc", 2)]
        complete = chance.random() < 0.5
        plan.append((number, cases, complete))
    late = sorted(plan, key=lambda planned_run: planned_run[0] + chance.uniform(0, 4**seed))

    def recordings(pipeline, runs):
        return [recording(number, *cases, complete=complete, pipeline=pipeline) for number, cases, complete in runs]

    history.record_all(recordings("in order", plan))
    assert all(map(history.record, recordings("late", late)))
    assert history.baseline("late", ["perf"]) == history.baseline("in order", ["perf"])
