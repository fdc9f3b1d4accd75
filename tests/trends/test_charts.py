"""The layout of charts."""

from datetime import timedelta

from hypothesis import example, given
from hypothesis import strategies as st

from ci_lib.trends.cards import TIME_UNITS
from ci_lib.trends.charts import COLUMNS, draw_bars, draw_line
from ci_lib.trends.steps import Step
from tests.trends.histories import NOW, scope


def chart_of(values):
    return draw_line(values, [NOW] * len(values), TIME_UNITS)


def heights(points):
    return [int(point.partition(",")[2]) for point in points.split()]


def test_ticks_are_round_numbers_of_a_fitting_unit_at_their_own_heights():
    chart = chart_of([600, 1200, 1800])

    assert [tick.text for tick in chart.ticks] == ["10 min", "15 min", "20 min", "25 min", "30 min"]
    assert heights(chart.line) == [tick.y for tick in chart.ticks[::2]]


def test_a_long_series_is_grouped_and_a_wild_value_does_not_flatten_it():
    chart = chart_of([100] * 250 + [1e9] + [100] * 249 + [110] * 500)

    assert len(heights(chart.line)) == COLUMNS
    assert set(heights(chart.line)) == {28, 116}


def test_a_step_in_the_last_builds_of_a_long_series_shows_in_its_line():
    chart = draw_line([100] * 998 + [120] * 2, [NOW] * 1000, TIME_UNITS, [Step(998, 100, 120)])

    assert heights(chart.line)[-2:] == [116, chart.latest_y]


@given(st.lists(st.floats(min_value=5e-324, allow_infinity=False), min_size=1, max_size=4), st.sampled_from([1, 100]))
@example([1.7e308] * 3, 100)
@example([5e-324, 1.7e308], 100)
def test_any_positive_values_fit_into_a_chart(values, repeats):
    chart = chart_of(values * repeats)

    assert all(28 <= y <= 116 for y in [chart.latest_y, *(tick.y for tick in chart.ticks)])
    assert len({tick.text for tick in chart.ticks}) == len(chart.ticks)


def test_a_bar_stands_on_its_day_and_a_clock_that_is_ahead_counts_as_now():
    times = [NOW - timedelta(days=9.5), NOW, NOW + timedelta(hours=1), NOW - timedelta(hours=1)]

    assert draw_bars(times, scope(days=10)) == "M0 28v-9h70v9zM900 28v-28h70v28z"
