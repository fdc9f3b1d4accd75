"""What a key covers of a stage's suites of tests."""

import pytest

from ci_lib.cache.scripts import read_stage_scripts
from ci_lib.cache.sources import Sources
from ci_lib.lifecycle.cache import preview_cached_jobs
from ci_lib.system.cancellation import Deadline
from tests.support.gpus import path_with
from tests.support.project import statuses
from tests.support.staging import plan_of
from tests.support.suites import run_suite, write_ctest_programs, write_programs


def status_of(project, suite, cache=True):
    return run_suite(project, stage={"cache": cache}, **suite).status


@pytest.mark.parametrize("write_suite", [write_programs, write_ctest_programs])
def test_the_variables_and_the_programs_that_a_test_uses_count(project, tmp_path, monkeypatch, write_suite):
    suite = write_suite(project, one='checker && [ "$MODE" = good ]')
    checker = project.write(tmp_path / "tools/checker", "#!/bin/sh\ntrue\n", mode=0o755)
    monkeypatch.setenv("PATH", path_with(checker.parent))
    monkeypatch.setenv("MODE", "good")
    assert [status_of(project, suite), status_of(project, suite)] == ["passed", "cached"]

    monkeypatch.setenv("MODE", "bad")
    assert status_of(project, suite) == "failed"

    monkeypatch.setenv("MODE", "good")
    checker.write_text("#!/bin/sh\nfalse\n")
    assert status_of(project, suite) == "failed"


def test_the_configuration_counts_for_a_suite_that_is_given_it(project):
    suite = {**write_programs(project, lint='! grep "TO[D]O" "$1"'), "args": "ci.yaml"}
    assert status_of(project, suite) == "passed"

    with (project.root / "ci.yaml").open("a") as file:
        file.write("# TODO\n")

    assert project.run().stages["test"].status == "failed"


def test_a_suites_own_files_count_although_the_paths_forget_them(project):
    project.write("src/gemm.cpp", "")
    suite = write_programs(project, one="true")
    assert status_of(project, suite, {"paths": "src"}) == "passed"

    project.write("README", "")
    assert status_of(project, suite, {"paths": "src"}) == "cached"

    write_programs(project, two="false")
    assert status_of(project, suite, {"paths": "src"}) == "failed"


def test_each_shard_has_its_own_entry(project):
    suite = write_programs(project, one="true", two='[ -e "$PWD/mended" ]')
    project.configure({"test": {"tests": {"all": suite}, "shards": 2, "cache": {"ignore": "mended"}}})
    assert sorted(statuses(project.run()).values()) == ["failed", "passed"]

    project.write("mended", "")

    assert sorted(statuses(project.run()).values()) == ["cached", "passed"]


@pytest.mark.parametrize("path", ["tests/unit", "./tests/unit/test_gemm.py::test_fp16", "."])
def test_pytests_modules_and_the_conftest_above_them_are_read(project, path):
    project.write("tests/conftest.py", "ABOVE")
    project.write("tests/unit/test_gemm.py", "INSIDE")
    project.configure({"a": {"tests": {"all": {"runner": "pytest", "path": path}}}})

    names = read_stage_scripts(plan_of(project).jobs["a"], Sources(project.root, Deadline()))

    assert {"ABOVE", "INSIDE"} <= names.words
    assert names.may_run("pytest")


def test_the_plan_leaves_a_suite_on_another_agents_host_to_that_agent(project):
    suite = write_programs(project, one="true")
    plan = plan_of(project.configure({"a": {"agent": "tester", "tests": {"all": suite}, "cache": True}}))
    plan = plan.model_copy(update={"facts": plan.facts.model_copy(update={"trigger": "push"})})

    job = preview_cached_jobs(plan, project.root, "host", pytest.fail).jobs["a"]

    assert job.reason == "not cached: it depends on its agent's tools, so the agent looks it up"
