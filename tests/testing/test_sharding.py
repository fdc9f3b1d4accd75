import random

import pytest

from ci_lib.config.graph import Shard
from ci_lib.results.tests import SuiteTimes, key_of_test
from ci_lib.testing.model import Test
from ci_lib.testing.sharding import ids_of_shard
from tests.support.parts import require_program
from tests.support.project import statuses
from tests.support.suites import result_lines, verdicts, write_programs


def split(tests, count, times=None):
    times_by_suite = {"all": times} if times else {}
    return [ids_of_shard(Shard(number, count), {"all": tests}, times_by_suite)["all"] for number in range(1, count + 1)]


def times_of(seconds):
    return SuiteTimes(seconds={key_of_test(test_id): time for test_id, time in seconds.items()}, default=1)


def test_every_test_is_in_one_shard_with_its_fixtures_however_it_is_listed():
    generator = random.Random(13)
    for _ in range(100):
        ids = [f"t{number}" for number in range(generator.randint(1, 40))]
        tests = [Test(test_id, fixtures=tuple(generator.sample(ids, generator.random() < 0.2))) for test_id in ids]
        times = times_of({test_id: generator.expovariate(0.1) for test_id in ids if generator.random() < 0.8})
        count = generator.randint(2, 8)
        shards = split(tests, count, times)

        assert sorted(test_id for shard in shards for test_id in shard) == sorted(ids)
        assert all(set(test.fixtures) <= shard for shard in shards for test in tests if test.id in shard)
        assert split(generator.sample(tests, len(tests)), count, times) == shards


def test_history_balances_the_time_and_without_it_the_counts_are_even():
    tests = [Test(name) for name in "abcdefg"]
    assert sorted(map(len, split(tests, 3))) == [2, 2, 3]
    assert split(tests, 2, times_of({"d": 6})) == [{"d"}, set("abcefg")]


def configure(project, suite, **keys):
    stages = {
        "test": {"matrix": {"ARCH": ["a"]}, "shards": 3, "tests": {"all": suite}, **keys},
        "release": {"needs": "test.a", "run": "true"},
    }
    return project.configure(stages)


def test_shards_are_cells_and_one_may_be_left_without_a_test(project):
    run = configure(project, write_programs(project, x="test -e prepared", y="true"), run="touch prepared").run()
    assert statuses(run) == dict.fromkeys(["test.a.1of3", "test.a.2of3", "test.a.3of3", "release"], "passed")
    assert verdicts(project) == {"x": "passed", "y": "passed"}


@pytest.mark.parametrize("selected", [(), ("test",)])
def test_shards_that_list_different_tests_are_no_pass_and_release_nothing(project, selected):
    run = configure(project, write_programs(project, x="true"), run="cp t/x t/$CI_STAGE").run(*selected)
    assert run.status == run.stages["test.a.3of3"].status == "failed"
    assert "in the suite all, they listed different tests (2, 2, 2)" in run.stages["test.a.3of3"].reason
    assert not run.stages["release"].status.succeeded


def test_whether_nothing_ran_is_judged_over_all_shards(project):
    require_program("ctest")
    skips = "add_test(off true)\nset_tests_properties(off PROPERTIES DISABLED ON)\n"
    project.write("CTestTestfile.cmake", skips + "add_test(on true)\n")
    assert configure(project, {"runner": "ctest", "path": "."}).run().status == "passed"
    project.write("CTestTestfile.cmake", skips)
    assert project.run().stages["test.a.3of3"].reason.endswith("in the suite all, its only test was skipped")


def test_a_shard_that_lists_no_test_fails_although_the_others_do(project):
    require_program("ctest")
    step = "if [[ $CI_STAGE != *3of3 ]]; then echo 'add_test(x true)'; fi >CTestTestfile.cmake"
    run = configure(project, {"runner": "ctest", "path": "."}, run=step).run()
    assert (run.stages["test.a.3of3"].reason, run.stages["release"].status) == ("suite all: it has no tests", "blocked")


def test_each_cached_shard_stands_for_its_own_tests(project):
    configure(project, write_programs(project, x="true", y="true", z='test -n "$FIXED"'), cache=True).commit()
    first, second = project.run(), project.run()
    assert list(statuses(first).values()) == ["passed", "passed", "failed", "blocked"]
    assert list(statuses(second).values()) == ["cached", "cached", "failed", "blocked"]
    assert [line["id"] for line in result_lines(project)] == ["z"]
