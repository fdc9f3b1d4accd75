"""Which builds count as steps, and what counts as growth."""

import random
from datetime import timedelta

import pytest

from ci_lib.trends.cards import Point, Source, growth_of_time, size_card
from ci_lib.trends.steps import find_steps
from tests.trends.histories import NOW, scope


def noisy(levels, noise=0.005, seed=1):
    numbers = random.Random(seed)
    return [level * numbers.lognormvariate(0, noise) for level in levels]


def positions(values):
    return [step.position for step in find_steps(values, 0.03)]


def daily(values, last_day=NOW):
    """Return a point for each day, up to the last."""
    days_ago = range(len(values) - 1, -1, -1)
    return [Point(Source(last_day - timedelta(days), None, None), values[-1 - days]) for days in days_ago]


@pytest.mark.parametrize("seed", range(10))
def test_each_step_is_found_at_its_own_build(seed):
    levels = [100] * 40 + [105] * 7 + [100] * 300 + [50] * 20 + [25] * 7
    assert positions(noisy(levels, seed=seed)) == [40, 47, 347, 367]


def test_an_outlier_beside_a_step_does_not_move_it():
    assert positions(noisy([100] * 17 + [500] + [100] * 2 + [110] * 20)) == [20]


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(noisy([100] * 2_000, noise=0.1), id="noise"),
        pytest.param(noisy([100] * 30 + [300] * 3 + [100] * 30), id="outliers"),
        pytest.param(noisy(random.Random(1).choices([100, 140], k=2_000)), id="two speeds"),
        pytest.param([100] * 30 + [102] * 30, id="a small change"),
        pytest.param([100 + number / 10 for number in range(500)], id="drift"),
        pytest.param([1, 2], id="too few"),
    ],
)
def test_this_is_no_step(values):
    assert positions(values) == []


def test_a_size_is_compared_with_that_before_the_recent_days_or_else_with_its_first():
    def growth(sizes, last_day=NOW):
        found = size_card("lib", "", daily(sizes, last_day), scope()).growth
        return found and found.change.amount

    assert growth([500] * 10 + [1000] * 40 + [1100]) == "+10.0%"
    assert growth([1000, 1050, 1200]) == "+20.0%"
    assert growth([1000, 1010]) is None
    assert growth([1000]) is None
    assert growth([1000, 2000], last_day=NOW - timedelta(days=31)) is None


def test_a_time_has_grown_only_beyond_its_noise():
    assert growth_of_time(daily(noisy([100] * 50 + [120] * 10)), scope()).change.share == pytest.approx(0.2, abs=0.02)
    assert [growth_of_time(daily(noisy([100] * 60, 0.3, seed)), scope()) for seed in range(50)] == [None] * 50
    assert growth_of_time(daily([100, 200]), scope()) is None
    assert growth_of_time(daily([0.1] * 50 + [0.3] * 10), scope()) is None
