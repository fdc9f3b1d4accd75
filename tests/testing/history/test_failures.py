"""Since when a failed test has been failing on the main branch, and where it last passed."""

import pytest

from ci_lib.database.model import Database
from ci_lib.testing.history import failures
from ci_lib.testing.history.access import add_to_history
from tests.testing.history.records import read_suite, record, verdict


@pytest.fixture
def trace(tmp_path):
    """Record some runs, and return the histories of the tests that failed in one more."""
    database = Database(f"sqlite:///{tmp_path}/history.sqlite")

    def trace(earlier_records, own_record, seconds=60):
        add_to_history(database, earlier_records)

        def read(reader, suite_id):
            runs = failures.runs_to_quote(own_record.origin, reader.main_runs(suite_id))
            test_ids = failures.failed_ids(own_record, most=100)
            return failures.trace_failures(own_record, test_ids, runs, reader.verdicts_among, seconds)

        return read_suite(database, read)

    return trace


def build(number, status, commit=None, **fields):
    """Return a run in which the test "a" has this status. It is of the commit with its own number by default."""
    verdicts = [verdict("other")]
    if status != "absent":
        verdicts.append(verdict("a", status))
    return record(number, *verdicts, commit=f"commit-{commit or number}", **fields)


def in_short(history):
    """Return the numbers of the commits of the last pass and the first failure, and the count of failed builds."""
    builds = (history.last_passed, history.first_failed)
    return *(build and int(build.commit.removeprefix("commit-")) for build in builds), history.failed_builds


@pytest.mark.parametrize(
    ("statuses", "on_main", "on_a_branch"),
    [
        ("passed passed", (2, 9, 1), (2, None, 0)),
        ("failed passed failed failed", (2, 3, 3), (2, 3, 2)),
        ("passed flaky quarantined", (2, 3, 2), (2, 3, 1)),
        ("passed skipped absent failed absent", (1, 4, 2), (1, 4, 1)),
        ("absent failed failed", (None, 2, 3), (None, 2, 2)),
        ("absent skipped", (None, 9, 1), (None, None, 0)),
    ],
)
def test_a_failure_is_followed_back_to_its_last_pass(trace, statuses, on_main, on_a_branch):
    earlier = [build(number, status) for number, status in enumerate(statuses.split(), 1)]

    assert in_short(*trace(earlier, build(9, "failed"))) == on_main
    assert in_short(*trace(earlier, build(9, "failed", is_main=False))) == on_a_branch


def test_the_builds_are_named_by_their_urls(trace):
    [history] = trace([build(1, "passed"), build(2, "failed", is_whole=False)], build(3, "failed"))

    assert (history.stage, history.suite, history.id) == ("test", "all", "a")
    assert history.last_passed.url == "https://jenkins.example.com/job/project/1/"
    assert history.first_failed.url == "https://jenkins.example.com/job/project/2/"
    assert not history.is_unsteady


def test_an_old_commit_that_passes_when_it_is_built_again_is_not_the_latest_pass(trace):
    earlier = [build(1, "passed"), build(2, "passed"), build(3, "failed"), build(4, "passed", commit=1)]

    assert in_short(*trace(earlier, build(5, "failed"))) == (2, 3, 2)
    assert in_short(*trace(earlier, build(5, "failed", is_main=False))) == (2, 3, 1)


def test_an_old_commit_that_fails_when_it_is_built_again_is_not_told_of_later_ones(trace):
    earlier = [build(1, "passed"), build(2, "failed"), build(3, "passed")]

    assert in_short(*trace(earlier, build(4, "failed", commit=2))) == (1, 2, 2)


def test_a_build_is_told_neither_of_itself_nor_of_one_that_overtook_it(trace):
    earlier = [build(1, "passed"), build(2, "failed"), build(3, "passed")]

    assert in_short(*trace(earlier, build(2, "failed"))) == (1, 2, 1)


def test_a_test_that_passed_at_the_same_commit_is_unsteady(trace):
    [history] = trace([build(1, "passed"), build(2, "passed")], build(3, "failed", commit=2))

    assert in_short(history) == (2, 2, 1)
    assert history.is_unsteady


def test_only_builds_of_main_with_the_same_parameters_are_quoted(trace):
    nightly = {"parameters": {"FULL": True}, "trigger": "schedule"}
    earlier = [
        build(1, "passed", **nightly),
        build(2, "passed", parameters={"FULL": False}),
        build(3, "passed", is_main=False, **nightly),
        build(4, "failed", parameters={"FULL": False}),
    ]

    assert in_short(*trace(earlier, build(5, "failed", **nightly))) == (1, 5, 1)
    assert in_short(*trace(earlier, build(5, "failed", parameters={"FULL": False}))) == (2, 4, 2)


def test_new_failures_are_traced_before_inherited_ones():
    own_record = record(1, verdict("a", "inherited"), verdict("b", "quarantined"), verdict("c", "failed"))

    assert failures.failed_ids(own_record, most=5) == ["c", "a"]


def test_tests_are_found_on_every_page_of_a_large_suite(trace):
    ids = [f"{'long' * 100}{number}" for number in range(2_000)]

    histories = trace([record(1, *map(verdict, ids))], record(2, *(verdict(test_id, "failed") for test_id in ids)))

    assert [(history.id, in_short(history)) for history in histories] == [(test_id, (1, 2, 1)) for test_id in ids[:100]]


def test_a_search_that_runs_out_of_time_claims_nothing(trace):
    assert trace([build(1, "passed")], build(2, "failed"), seconds=-1) == []
