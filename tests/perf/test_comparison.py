import random

import pytest

from ci_lib.perf.comparison import difference
from ci_lib.results.benchmarks import MetricKey

CASE = MetricKey(benchmark="gemm", metric="ms")


def steady(dice, count, factor=1.0):
    return [factor * dice.lognormvariate(0, 0.005) for _ in range(count)]


def two_modes(dice, count, factor=1.0):
    return [value * dice.choice([1, 1.4, 1.4]) for value in steady(dice, count, factor)]


@pytest.mark.parametrize(("noise", "rounds"), [(steady, 15), (two_modes, 50)])
def test_a_small_slowdown_is_found_and_equal_builds_do_not_differ(noise, rounds):
    dice = random.Random(0)
    slower = [difference(CASE, noise(dice, rounds), noise(dice, rounds, 1.03), "lower") for _ in range(200)]
    equal = [difference(CASE, noise(dice, rounds), noise(dice, rounds), "lower") for _ in range(200)]

    assert sum(each.status == "slower" for each in slower) >= 190
    assert sum(each.slowdown.low <= 0.03 <= each.slowdown.high for each in slower) >= 190
    assert sum(each.status in ("slower", "faster") for each in equal) <= 4


def test_a_lower_rate_is_more_time():
    found = difference(CASE, [110] * 10, [100] * 10, "higher")
    assert (found.status, found.slowdown.middle) == ("slower", pytest.approx(0.1))
    assert difference(CASE, [110] * 10, [100] * 10, "lower").status == "faster"
    assert difference(CASE, [110] * 10, [100] * 10, "higher", tolerance=0.2).status == "same"


def test_too_few_rounds_for_the_number_of_cases_give_no_verdict():
    assert difference(CASE, [1] * 6, [2] * 6, "lower").status == "slower"
    assert difference(CASE, [1] * 6, [2] * 6, "lower", cases=1000).slowdown is None
