"""--test, --failed and --repeat, on `run` and on `replay`."""

import pytest

from ci_lib.report.console import summary_lines
from ci_lib.report.rerun import Rerun
from ci_lib.system.id_globs import matching_ids
from tests.support.parts import require_program
from tests.support.project import statuses
from tests.support.suites import results_by_id, run_suite, verdicts, write_programs

NOT_CHOSEN = "not-run: not-chosen"


@pytest.fixture
def pipeline(project):
    suite = write_programs(project, gemm_a="echo hello", gemm_b="false", conv_a="true", conv_b="false")
    stages = {
        "lint": {"run": "true"},
        "build": {"run": "true"},
        "test": {"needs": "build", "shards": 2, "tests": {"all": suite}, "cache": True},
        "other": {"tests": {"all": suite | {"include": "conv_a"}}},
    }
    project.configure(stages).commit()
    return project


def ran(project):
    return {test_id for test_id, verdict in verdicts(project).items() if verdict != NOT_CHOSEN}


def test_chosen_tests_run_in_one_shard_and_are_neither_cached_nor_a_baseline(pipeline):
    for _ in range(2):
        assert pipeline.cli("run", "--test", "gemm_a").returncode == 0
        result = pipeline.result()
        assert [name for name, status in statuses(result).items() if status == "passed"] == ["build", "test.1of2"]
    assert (result["tests_narrowed"], result["sets_baseline"], ran(pipeline)) == (True, False, {"gemm_a"})
    assert "\nhello\n" in pipeline.log("test.1of2")


def test_a_glob_that_matches_no_test_is_no_pass(pipeline):
    done = pipeline.cli("run", "--test", "gem")
    assert done.returncode == 1
    assert "none of the tests that were asked for has run" in done.stdout


def test_failed_takes_the_failures_of_all_shards_from_the_latest_run_or_a_folder(pipeline):
    first_run = pipeline.run().folder
    assert pipeline.cli("run", "--failed").returncode == 1
    assert ran(pipeline) == {"gemm_b", "conv_b"}

    write_programs(pipeline, gemm_b="true")
    assert pipeline.cli("run", "test", "--test", "gemm*", "--failed", first_run).returncode == 0
    assert ran(pipeline) == {"gemm_b"}
    done = pipeline.cli("run", "--failed")
    assert done.returncode == 2
    assert "no test of test, other failed in" in done.stdout


def test_repeat_counts_the_failures_and_takes_no_retries(project):
    suite = write_programs(project, odd="echo >> runs; test $(wc -l < runs) != 3", steady="true")
    run_suite(project, options={"repeat": 5}, **suite, retries=3)
    results = results_by_id(project)
    assert (results["odd"]["status"], results["odd"]["attempts"], results["steady"]["attempts"]) == ("failed", 5, 5)
    assert results["odd"]["message"].startswith("it failed in 1 of 5 runs")


def test_a_chosen_test_brings_its_fixtures(project):
    require_program("ctest")
    project.write(
        "CTestTestfile.cmake",
        """
        add_test(setup touch ready)
        add_test(query test -e ready)
        add_test(unrelated false)
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP db)
        set_tests_properties(query PROPERTIES FIXTURES_REQUIRED db DEPENDS unrelated)
        """,
    )
    run_suite(project, options={"tests": "query"}, runner="ctest", path=".")
    assert verdicts(project) == {"setup": "passed", "query": "passed", "unrelated": NOT_CHOSEN}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["test.2of2"], {"conv_b", "gemm_b"}),
        (["test", "--test", "*_a", "--repeat", "2"], {"conv_a", "gemm_a"}),
        (["--failed"], {"conv_b", "gemm_b"}),
    ],
)
def test_replay_runs_the_shards_own_tests_or_the_chosen_ones(pipeline, arguments, expected):
    pipeline.cli("replay", pipeline.run().folder, *arguments)
    assert ran(pipeline) == expected


def test_a_pipeline_without_suites_has_no_tests_to_choose(project):
    done = project.configure({"a": {"run": "true"}}).cli("run", "--test", "x")
    assert done.returncode == 2
    assert "no stage that would run has any" in done.stdout


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("t*", {"t*"}),
        ("t[fp*", {"t[fp16]", "t[fp32]"}),
        ("t[12]", {"t1", "t2"}),
        ("a?b", {"a/b", "a\nb"}),
        ("T1", set()),
    ],
)
def test_a_glob_is_first_an_id_and_its_brackets_are_first_text(glob, expected):
    assert matching_ids([glob], {"t*", "t1", "t2", "t[fp16]", "t[fp32]", "a/b", "a\nb"}) == expected


def test_cells_whose_values_look_like_shards_stay_apart(project):
    suite = write_programs(project, first='test "$PART" != 1of2', second='test "$PART" != 2of2')
    project.configure({"test": {"matrix": {"PART": ["1of2", "2of2"]}, "tests": {"all": suite}}}).commit()
    run = project.run()

    summary = "\n".join(summary_lines(run, run.folder, Rerun(["ci-lib", "run"])))
    assert "shard" not in summary
    assert "To rerun what failed: ci-lib run test.1of2 test.2of2" in summary
    project.run(failed=run.folder)
    assert verdicts(project, "test.1of2") == {"first": "failed: failure", "second": NOT_CHOSEN}
    assert verdicts(project, "test.2of2") == {"first": NOT_CHOSEN, "second": "failed: failure"}
