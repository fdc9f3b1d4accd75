"""The regression gate, on made-up histories and samples."""

import itertools
import math
import random
from statistics import fmean

import pytest

from ci_lib.perf import Verdict, judge

QUIET = [100, 100.2, 99.9, 100.1, 99.8] * 6
TWO_MODES = [100, 101, 140, 99, 142, 138, 100, 141, 101, 100] * 3


def times(rng, sigma, count, level=100):
    """Return times around `level`, whose logarithms have normal noise of the size `sigma`."""
    return [level * math.exp(rng.gauss(0, sigma)) for _ in range(count)]


def measure(history, source, better="lower", **options):
    """Draw samples from `source`, over and over, until the gate decides. Return its verdict and their number."""
    samples = []
    for value in itertools.islice(itertools.cycle(source), 100):
        samples.append(value)
        verdict = judge(history, samples, better, **options)
        if verdict.status != "remeasure":
            return verdict, len(samples)
    raise AssertionError("the gate never decided")


def outcome(history, source, **options):
    """Return the status that the gate ends with, and the number of samples that it took."""
    verdict, count = measure(history, source, **options)
    return verdict.status, count


def test_an_unchanged_case_takes_one_sample():
    assert outcome(QUIET, [100.3]) == ("ok", 1)


@pytest.mark.parametrize(("better", "value"), [("lower", 110), ("higher", 100 / 1.1)])
def test_a_slowdown_is_confirmed_and_given_as_more_time_for_the_same_work(better, value):
    verdict, count = measure(QUIET, [value], better)
    assert (verdict.status, count) == ("regressed", 8)
    assert (verdict.baseline, verdict.slowdown) == pytest.approx((100, 0.1))


def test_higher_is_better_by_default():
    assert judge(QUIET, [120]).status == "improved"
    assert judge(QUIET, [80]).status == "remeasure"


def test_one_good_sample_clears_a_suspect():
    assert outcome(QUIET, [150, 130, 100]) == ("ok", 3)


def test_an_improvement_is_reported_without_measuring_again():
    verdict = judge(QUIET, [90], "lower", cases=1302)
    assert (verdict.status, verdict.slowdown) == ("improved", pytest.approx(-0.1))


def test_the_fast_mode_of_a_noisy_case_is_no_improvement():
    assert judge(TWO_MODES, [99], "lower").status == "noisy"


@pytest.mark.parametrize("runs", range(5))
def test_a_case_with_under_five_runs_is_new(runs):
    assert judge(QUIET[:runs], [500], "lower") == Verdict("new")


@pytest.mark.parametrize("runs", [5, 10])
def test_a_short_history_is_enough_to_judge(runs):
    assert outcome(QUIET[:runs], [110], cases=3) == ("regressed", 8)


def test_a_shorter_history_is_trusted_less():
    history = [100, 102] * 5
    assert judge(history[:6], [100]).detectable > 1.5 * judge(history, [100]).detectable


def test_only_the_last_thirty_runs_count():
    assert judge([1, 1000] * 50 + QUIET, [103], "lower") == judge(QUIET, [103], "lower")


def test_a_noisy_case_says_so_but_still_shows_a_gross_slowdown():
    verdict = judge(TWO_MODES, [110], "lower")
    assert verdict.status == "noisy"
    assert verdict.detectable > 0.1
    assert measure(TWO_MODES, [2 * value for value in TWO_MODES])[0].status == "regressed"
    assert outcome(TWO_MODES, [2000], most_samples=1, cases=1302) == ("regressed", 1)


def test_a_slow_spell_that_history_has_seen_is_waited_out():
    history = [100, 140, *[100] * 8] * 3
    assert outcome(history, [139] * 12 + [100], cases=1302) == ("ok", 13)


def test_outliers_in_history_do_not_hide_a_slowdown():
    history = [*QUIET[:12], 300, *QUIET[:12], 250, *QUIET[:4]]
    assert outcome(history, [105]) == ("regressed", 8)


def test_a_step_that_main_took_is_not_blamed_on_this_build():
    verdict, count = measure([*QUIET, 110, 110.1, 110.2], [110.3])
    assert (verdict.status, count, verdict.baseline) == ("ok", 1, pytest.approx(110))


def test_losing_a_recent_improvement_is_a_regression():
    assert outcome(QUIET[:20] + [0.8 * value for value in QUIET[:10]], [100]) == ("regressed", 8)


def test_an_offset_that_builds_often_have_is_not_confirmed_by_repeating_it():
    history = [100, 103, 98, 101, 97, 102, 100, 104, 99, 100] * 3
    assert outcome(history, [105, 105.1], cases=35) == ("noisy", 32)
    assert measure(history, [115, 115.1], cases=35)[0].status == "regressed"


@pytest.mark.parametrize(
    ("tolerance", "value", "status"),
    [
        (None, 101, "ok"),
        (None, 102, "regressed"),
        (0.3, 129, "ok"),
        (0.3, 131, "regressed"),
        (0.002, 100.3, "regressed"),
        (0, 100, "ok"),
        (0, 100.001, "regressed"),
    ],
)
def test_tolerance_is_the_smallest_slowdown_that_counts(tolerance, value, status):
    verdict, _ = measure([100] * 10, [value], tolerance=tolerance)
    assert verdict.status == status
    assert verdict.detectable == pytest.approx(0.015 if tolerance is None else tolerance)


def test_a_wide_tolerance_accepts_a_noisy_case():
    assert judge(TWO_MODES, [110], "lower", tolerance=0.8).status == "ok"


def test_fewer_samples_and_more_cases_each_make_the_gate_stricter():
    history = times(random.Random(0), 0.01, 30)

    def detectable(cases, most):
        return judge(history, [100], cases=cases, most_samples=most).detectable

    assert detectable(35, 1) > detectable(35, 2) > detectable(35, 4) > detectable(35, 8)
    assert detectable(1302, 1) > detectable(35, 1) > detectable(1, 1)


def test_a_single_sample_fails_only_for_a_large_slowdown():
    assert outcome(QUIET, [106], most_samples=1, cases=35) == ("ok", 1)
    assert outcome(QUIET, [115], most_samples=1, cases=35) == ("regressed", 1)


def test_samples_beyond_the_cap_count():
    assert judge(QUIET, [110] * 8, "lower", most_samples=1).status == "regressed"
    assert judge(QUIET, [200] * 40 + [100], "lower", most_samples=1).status == "ok"


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({}, 8),
        ({"most_samples": 20}, 8),
        ({"most_samples": 1}, 1),
        ({"cases": 1302}, 32),
        ({"cases": 1302, "most_samples": 12}, 12),
    ],
)
def test_the_gate_never_asks_for_more_than_its_limit(options, limit):
    rng = random.Random(1)
    for sigma, level in itertools.product([0, 0.01, 0.1, 1], [100, 102, 105, 130, 1000]):
        history = times(rng, sigma, rng.randint(5, 30))
        samples = times(rng, sigma, 40, level)
        assert measure(history, samples, **options)[1] <= limit


@pytest.mark.parametrize(
    "noise",
    [
        pytest.param(lambda rng: rng.gauss(0, 0.03), id="normal"),
        pytest.param(lambda rng: rng.paretovariate(2) / 50, id="heavy tail"),
        pytest.param(lambda rng: 0.3 * (rng.random() < 0.5) + rng.gauss(0, 0.01), id="two modes"),
        pytest.param(lambda rng: 0.1 * rng.randrange(2), id="timer ticks"),
    ],
)
@pytest.mark.parametrize("runs", [10, 30])
def test_a_large_build_of_unchanged_code_passes(noise, runs):
    rng = random.Random(2)
    for _ in range(1302):
        history = [math.exp(noise(rng)) for _ in range(runs)]
        samples = (math.exp(noise(rng)) for _ in range(32))
        assert measure(history, samples, cases=1302)[0].status != "regressed"


def test_the_slowdown_is_estimated_without_bias():
    rng = random.Random(3)
    verdicts = [measure(times(rng, 0.02, 30), times(rng, 0.02, 8, 120))[0] for _ in range(200)]
    assert fmean(verdict.slowdown for verdict in verdicts) == pytest.approx(0.2, abs=0.004)


def test_a_slowdown_of_the_detectable_size_is_caught_about_half_of_the_time():
    rng = random.Random(4)
    caught = 0
    for _ in range(200):
        history = times(rng, 0.02, 30)
        level = 100 * (1 + judge(history, [100], "lower").detectable)
        caught += measure(history, times(rng, 0.02, 8, level))[0].status == "regressed"
    assert 70 < caught < 130


@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e200])
def test_the_unit_does_not_matter(unit):
    verdict, _ = measure([value * unit for value in QUIET], [110 * unit])
    assert (verdict.status, verdict.slowdown) == ("regressed", pytest.approx(0.1))


def test_extreme_values_give_finite_figures():
    verdict = judge([1e-300] * 10, [1e300] * 8, "lower")
    assert verdict.status == "regressed"
    assert math.isfinite(verdict.slowdown)


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_a_value_that_is_no_measurement_is_refused_by_position(value):
    with pytest.raises(ValueError, match=rf"samples\[1\] is {value}"):
        judge([], [1, value])
    with pytest.raises(ValueError, match=rf"history\[2\] is {value}"):
        judge([1, 1, value], [1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": []}, "no samples"),
        ({"better": "faster"}, "'higher' or 'lower', not 'faster'"),
        ({"cases": 0}, "cases must be at least 1"),
        ({"most_samples": 0}, "most_samples must be at least 1"),
        ({"tolerance": -0.1}, "tolerance must be"),
        ({"tolerance": math.nan}, "tolerance must be"),
    ],
)
def test_a_bad_argument_is_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        judge(**{"history": QUIET, "samples": [100], **arguments})
