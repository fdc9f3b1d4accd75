"""Which run of the main branch a run is compared with, and which of its tests are lost."""

from ci_lib.testing.history.lost import lost_ids, run_to_compare_with
from tests.testing.history.records import origin, record, verdict

MAIN_RUNS = {number: origin(number) for number in (1, 2, 4)}


def test_a_branch_is_compared_with_its_base_or_else_with_the_latest_run():
    assert run_to_compare_with(origin(3, is_main=False, base="commit-1"), MAIN_RUNS) == 1
    assert run_to_compare_with(origin(3, is_main=False, base="unknown"), MAIN_RUNS) == 4


def test_the_main_branch_is_compared_with_the_run_before():
    assert run_to_compare_with(origin(4, base="commit-1"), MAIN_RUNS) == 2
    assert run_to_compare_with(origin(1), MAIN_RUNS) is None


def test_a_run_with_other_parameters_is_no_measure():
    main_runs = {1: origin(1, parameters={"FULL": False}), 2: origin(2, parameters={"FULL": True})}
    assert run_to_compare_with(origin(3, parameters={"FULL": False, "NEW": "x"}), main_runs) == 1
    assert run_to_compare_with(origin(3, parameters={"FULL": "other"}), main_runs) is None


def test_a_scheduled_build_is_compared_with_its_like():
    main_runs = {1: origin(1), 2: origin(2, trigger="schedule"), 3: origin(3)}
    assert run_to_compare_with(origin(4, trigger="schedule"), main_runs) == 2


def test_only_a_test_that_ran_can_be_lost():
    on_main = [verdict("kept"), verdict("gone", "failed"), verdict("skips"), verdict("never", "skipped")]
    assert lost_ids(record(2, verdict("kept", "failed"), verdict("skips", "skipped")), on_main) == ["gone", "skips"]


def test_the_cases_of_a_program_that_cannot_list_them_are_not_lost():
    on_main = [verdict("broken:A.a"), verdict("test_x.py::test_a"), verdict("removed:A.a")]
    run = record(2, verdict("broken", "failed"), verdict("test_x.py", "failed"))
    assert lost_ids(run, on_main) == ["removed:A.a"]
