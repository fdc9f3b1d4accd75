"""The comparison of two builds that were measured in turn."""

import random

import pytest

from ci_lib.perf.comparison import difference
from ci_lib.results.benchmarks import MetricKey

CASE = MetricKey(benchmark="gemm", metric="ms")


def steady(rng, count, factor=1.0):
    return [factor * rng.lognormvariate(0, 0.005) for _ in range(count)]


def two_modes(rng, count, factor=1.0):
    """Return the times of a kernel that is 40% slower in two runs out of three."""
    return [value * rng.choice([1, 1.4, 1.4]) for value in steady(rng, count, factor)]


@pytest.mark.parametrize(("noise", "rounds"), [(steady, 15), (two_modes, 50)])
def test_a_small_slowdown_is_found_and_equal_builds_do_not_differ(noise, rounds):
    rng = random.Random(0)
    slower = [difference(CASE, noise(rng, rounds), noise(rng, rounds, 1.03), "lower") for _ in range(200)]
    equal = [difference(CASE, noise(rng, rounds), noise(rng, rounds), "lower") for _ in range(200)]

    assert sum(result.status == "slower" for result in slower) >= 190
    assert sum(result.slowdown.low <= 0.03 <= result.slowdown.high for result in slower) >= 190
    assert sum(result.status in ("slower", "faster") for result in equal) <= 4


def test_a_lower_rate_is_more_time():
    result = difference(CASE, [110] * 10, [100] * 10, "higher")
    assert (result.status, result.slowdown.middle) == ("slower", pytest.approx(0.1))
    assert difference(CASE, [110] * 10, [100] * 10, "lower").status == "faster"
    assert difference(CASE, [110] * 10, [100] * 10, "higher", tolerance=0.2).status == "same"


def test_too_few_rounds_for_the_number_of_cases_give_no_verdict():
    assert difference(CASE, [1] * 6, [2] * 6, "lower").status == "slower"
    assert difference(CASE, [1] * 6, [2] * 6, "lower", cases=1000).slowdown is None
