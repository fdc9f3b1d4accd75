"""What history makes of a series' values. The helpers here serve the other history tests too."""

import math
import random
from datetime import datetime, timedelta, timezone

import pytest

from ci_lib.database.settings import default_database
from ci_lib.perf import judge
from ci_lib.perf.history import Recording, StageMeasurements, open_history
from ci_lib.results.benchmarks import BenchmarkResult, Measurement

START = datetime(2024, 1, 1, tzinfo=timezone.utc)


def measured(*samples, **changes):
    return Measurement(
        **{"benchmark": "gemm", "metric": "time", "better": "lower", "status": "ok", "samples": samples, **changes}
    )


def run(number, *measurements, complete=True, stage="perf", gpu="gfx90a", **changes):
    result = BenchmarkResult(complete=complete, measurements=measurements)
    stages = {stage: StageMeasurements(gpu, {measurements[0].benchmark: result})}
    time = START + timedelta(hours=number)
    return Recording(**{"pipeline": "ck", "id": str(number), "time": time, "stages": stages, **changes})


def series(history):
    return history.baseline("ck", ["perf"]).series.get("perf", ())


class Main:
    """A main branch with one case, whose cost is given as a multiple of the first."""

    def __init__(self, history, better):
        self.history, self.better, self.builds, self.random = history, better, 0, random.Random(1)

    def sample(self, cost, noise=0.004):
        cost *= math.exp(self.random.gauss(0, noise))
        return 100 * cost if self.better == "lower" else 100 / cost

    def judged(self, cost):
        values, samples = next((each.values for each in series(self.history)), ()), [self.sample(cost)]
        while (verdict := judge(values, samples, self.better)).status == "remeasure":
            samples.append(self.sample(cost))
        return measured(*samples, better=self.better, status=verdict.status, baseline=verdict.baseline)

    def build(self, *costs):
        for cost in costs:
            self.record([self.judged(cost)])

    def pass_all(self, costs, noise=0.004):
        self.record([measured(self.sample(cost, noise), better=self.better) for cost in costs])

    def record(self, measurements):
        numbered = enumerate(measurements, self.builds)
        self.builds += self.history.record_all(run(number, each, commit=f"c{number}") for number, each in numbered)

    def listed(self):
        return [(each.kind, round(each.slowdown, 1)) for each in self.history.findings("ck")]


@pytest.fixture
def history():
    with open_history(default_database()) as history:
        yield history


@pytest.fixture(params=["lower", "higher"])
def main(history, request):
    main = Main(history, request.param)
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
    history.record(run(1, measured(9, 1, case="a"), measured(9, 5, 4, case="b", status="regressed", baseline=2)))
    assert [each.values for each in series(history)] == [(9,), (5,)]


def test_values_that_cannot_be_judged_are_left_out(history):
    bad = [measured(value, case=str(value)) for value in (0, -1, math.inf, math.nan)]
    history.record(run(1, *bad, measured(case="none"), measured(1, case="good")))
    assert [each.case for each in series(history)] == ["good"]


def test_only_a_complete_run_retires_a_series_and_its_finding(history):
    def state():
        return [each.current for each in series(history)], len(history.findings("ck"))

    kept, slow = measured(1, case="a"), measured(2, case="b", status="regressed", baseline=1)
    history.record_all([run(1, kept, slow), run(2, kept, complete=False), run(3, measured(1, benchmark="other"))])
    assert state() == ([True, True, True], 1)
    history.record(run(4, kept))
    assert state() == ([True, False, True], 0)
    history.record(run(5, slow, complete=False))
    assert state() == ([True, False, True], 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_arrival_does_not_matter(history, seed):
    chance = random.Random(seed)

    def case(name, number):
        status = "regressed" if chance.random() < 0.1 else "ok"
        return measured(chance.uniform(1, 1.01) + number / 100, case=name, status=status, baseline=1)

    plan = [
        (number, [case(name, number) for name in chance.sample("abc", 2)], chance.random() < 0.5)
        for number in range(40)
    ]
    late = sorted(plan, key=lambda each: each[0] + chance.uniform(0, 4**seed))

    def runs(pipeline, order):
        return [run(number, *cases, complete=complete, pipeline=pipeline) for number, cases, complete in order]

    history.record_all(runs("in order", plan))
    assert all(map(history.record, runs("late", late)))
    assert history.baseline("late", ["perf"]) == history.baseline("in order", ["perf"])
