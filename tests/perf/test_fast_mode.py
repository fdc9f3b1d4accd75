"""The gate and the history on kernels that jump between a fast and a slow mode."""

import math
import random

import pytest

from ci_lib.perf import judge
from ci_lib.perf.history.trend import Point, Trend
from tests.perf.test_gate import TWO_MODES, measure


def two_modes(rng, count, slow_share=0.5, factor=1):
    return [factor * math.exp(0.35 * (rng.random() < slow_share) + rng.gauss(0, 0.03)) for _ in range(count)]


def count_regressed(builds, **sample_keys):
    rng = random.Random(0)
    verdicts = [measure(two_modes(rng, 30), two_modes(rng, 32, **sample_keys), cases=50)[0] for _ in range(builds)]
    return sum(verdict.status == "regressed" for verdict in verdicts)


@pytest.mark.parametrize(("factor", "least"), [(1.1, 40), (1.2, 49), (math.exp(0.35), 49)])
def test_a_slowdown_within_the_gap_between_the_modes_is_caught(factor, least):
    assert count_regressed(50, factor=factor) >= least


@pytest.mark.parametrize("slow_share", [0, 0.5, 0.9, 1])
def test_the_share_of_slow_samples_is_no_regression(slow_share):
    assert count_regressed(100, slow_share=slow_share) == 0


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_the_figures_are_those_of_the_fast_mode(better):
    power = 1 if better == "lower" else -1
    history = [time**power for time in TWO_MODES]

    verdict, count = measure(history, [(1.1 * time) ** power for time in TWO_MODES], better, cases=50)

    assert (verdict.status, count) == ("regressed", 32)
    assert (verdict.baseline**power, verdict.slowdown) == pytest.approx((100, 0.1), rel=0.02)


def test_one_fast_sample_clears_a_case_and_slow_ones_leave_it_unconfirmed():
    assert judge(TWO_MODES, [140, 141, 100], "lower", cases=50).status == "ok"
    verdict = judge(TWO_MODES, [140, 141] * 16, "lower", cases=50)
    assert (verdict.status, verdict.unconfirmed) == ("noisy", True)


def test_a_slower_fast_mode_is_no_improvement_on_a_spell_of_slow_runs():
    history = [100, 200, 101, 99, 201] * 4 + [200, 201] * 5

    assert measure(history, [120, 240, 121], cases=50)[0].status == "regressed"
    assert judge(history, [100], "lower", cases=50).status == "ok"
    assert judge(history, [30], "lower", cases=50).status == "improved"


def test_a_plain_slowdown_is_caught_by_a_few_scattered_fast_runs():
    history = [160, 100, 165, 170, 108, 158, 162, 121, 166, 104, 171, 159]

    assert measure(history, [1.2 * time for time in history], cases=50)[0].status == "regressed"


def test_one_slow_run_does_not_make_two_modes_of_the_noise():
    history = [106, 107, 109, 102, 104, 103, 103, 104, 107, 108, 109, 109, 104, 110, 101]
    history += [111, 109, 109, 109, 108, 105, 105, 158, 109, 104, 110, 103, 111, 108, 107]

    assert measure(history, [110, 106, 105, 106, 112, 107, 109, 152, 154, 150], cases=50)[0].status != "regressed"


def test_a_fast_mode_that_main_has_lost_is_not_this_builds_fault():
    history = [100, 140, 101, 99, 141] * 4 + [114, 150, 115, 113, 151] * 2

    assert measure(history, [114, 150, 115, 113, 151], cases=50)[0].status != "regressed"


def test_a_few_fast_outliers_in_the_history_are_not_demanded_again():
    history = (
        [100, 101, 99, 75, 100, 85, 101, 99, 100, 100, 84, 100, 101, 99, 100] + [100, 99, 101, 86, 100] + [100] * 9
    )
    samples = [92, *[100, 101, 99] * 11]

    assert measure(history, samples, cases=50)[0].status != "regressed"


def test_a_step_is_not_taken_for_a_second_mode():
    assert measure([100] * 15 + [140] * 15, [140], cases=50) == (judge([140] * 30, [140], "lower", cases=50), 1)


def test_a_regression_of_the_fast_mode_moves_the_history_by_its_size_and_can_recover():
    trend = Trend(better="lower")

    def add(*values, status="ok"):
        for value in values:
            trend.add(Point(0, 0, value, "lower", status, 100, complete=True))

    add(*[140, 100, 141, 139, 101] * 6)
    add(120, status="regressed")
    add(168, 121, 169)
    assert (min(trend.values), trend.regression.now) == pytest.approx((120, 120), rel=0.01)

    add(100, 140, 101, 139, 141, 100)
    assert trend.regression is None
