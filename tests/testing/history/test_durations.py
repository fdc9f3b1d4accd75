"""The times that shards are planned on."""

import pytest

from ci_lib.testing.history.durations import after_run, estimates_of
from tests.testing.history.records import verdict


def times_after(*runs, most_tests=100):
    durations = []
    for verdicts in runs:
        durations = list(after_run(durations, {verdict.id: verdict for verdict in verdicts}))
    return estimates_of({test.id: test.estimate for test in durations}).as_times(most_tests)


def took(seconds, status="passed"):
    return [verdict("a", status, seconds), verdict("other")]


@pytest.mark.parametrize(
    "odd_run",
    [
        took(500),
        took(1800, "failed"),
        took(0.1, "failed"),
        took(0.1, "quarantined"),
        took(0, "skipped"),
        [verdict("other")],
    ],
    ids=["slow", "timeout", "crash", "quarantined", "skipped", "absent"],
)
def test_one_odd_run_changes_nothing(odd_run):
    assert times_after(took(60), odd_run).of("a") == 60


def test_a_lasting_change_counts_from_its_third_run():
    earlier = [took(60)] * 9
    assert times_after(*earlier, *[took(90)] * 2).of("a") == 60
    assert times_after(*earlier, *[took(90)] * 3).of("a") == 90


def test_a_test_that_has_stopped_passing_has_its_latest_time_until_it_passes_again():
    timeouts = [took(1800, "quarantined")] * 5
    assert times_after(took(60), *timeouts).of("a") == 1800
    assert times_after(took(60), *timeouts, took(70)).of("a") == 70


def test_a_test_that_is_gone_is_forgotten():
    assert len(times_after(took(60), *[[verdict("other")]] * 5).seconds) == 1


def test_the_guess_for_an_unlisted_test_is_the_mean_of_those_left_out_or_else_of_all():
    run = [verdict("a", seconds=90), verdict("b", seconds=2), verdict("c", seconds=4)]
    assert times_after(run).of("new") == 32
    assert [times_after(run, most_tests=1).of(test_id) for test_id in "abc"] == [90, 3, 3]
