"""What runs put into the history of tests, and what they take from it."""

from ci_lib.lifecycle.start import plan_local_run
from ci_lib.lifecycle.tests import with_test_times
from tests.support.suites import write_programs


def commit_suite(project, stage=None, **scripts):
    project.configure({"test": {"tests": {"all": write_programs(project, **scripts)}, **(stage or {})}})
    return project.commit()


def planned_times(project):
    warnings = []
    plan = with_test_times(plan_local_run(project.load(), {}, (), None, ()), warnings.append)
    assert not warnings
    return plan.test_times


def lost(run):
    assert run.lost_test_count == len(run.lost_tests)
    return [(test.stage, test.suite, test.id, test.now) for test in run.lost_tests]


def test_a_plan_has_the_times_of_all_shards_by_the_cells_id(project):
    commit_suite(project, {"shards": 2}, quick="true", slow="sleep 0.2")
    assert planned_times(project) == {}
    project.run()

    times = planned_times(project)["test"]["all"]
    assert len(times.seconds) == 2
    assert times.of("slow") >= 0.2


def test_a_branch_is_told_of_the_tests_that_it_has_lost(project):
    commit_suite(project, {"shards": 2}, a="true", b="true", c="true")
    assert lost(project.run()) == []
    project.git("switch", "--create", "feature")
    project.git("rm", "t/b")

    assert lost(project.run()) == [("test", "all", "b", "gone")]
    assert project.result()["lost_test_count"] == 1
