"""The `tests` commands."""

import json
from datetime import timedelta

import pytest

from ci_lib.cli import main
from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.results.run import now
from ci_lib.testing.history.access import add_to_history
from tests.support.databases import free_port
from tests.support.suites import results_by_id, write_programs
from tests.testing.history.records import SUITE, record, verdict

FAILS_ONCE = "test -e tried || { touch tried; echo 'error: bad luck'; exit 1; }"
AWKWARD_ID = "<b>'\"\n\x1b[2J🚀" + "x" * 10_000


@pytest.fixture
def command(project, monkeypatch, capsys):
    """Run `ci-lib tests` in this process, check its exit status, and return its standard output and standard error."""
    monkeypatch.chdir(project.root)
    # These would change the whole test process.
    monkeypatch.setattr("ci_lib.cli._collect_garbage_rarely", lambda: None)
    project.configure({"test": {"tests": {"all": {"runner": "programs", "path": "t/*", "retries": 1}}}})

    def run_command(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(["tests", *map(str, arguments)])
        output = capsys.readouterr()
        assert exit_info.value.code == status, output
        return output

    return run_command


def pick(output, *keys):
    return [tuple(item[key] for key in keys) for item in json.loads(output.out)]


def test_list_builds_what_the_stage_needs_and_runs_no_test(project, command, tmp_path):
    suite = write_programs(project, kept=f"touch {tmp_path}/ran", left_out="true")
    stages = {
        "build": {"run": "cp t/kept t/$NAME", "outputs": "t/*", "tests": {"own": suite}},
        "lint": {"run": "false"},
        "test": {"needs": ["build", "lint"], "gpu": "amd", "tests": {"all": {**suite, "exclude": "left_out"}}},
    }
    project.configure(stages, parameters={"NAME": {"type": "string", "default": "built"}})

    output = command("list", "test", "-p", "NAME=made")

    assert output.out == "kept\nmade\n"
    assert "test, suite all: 2 tests" in output.err
    assert "Warning" not in output.err
    assert not (tmp_path / "ran").exists()
    assert not project.latest.exists()


def test_list_takes_the_packages_of_an_earlier_run(project, command, tmp_path):
    build = {"run": f"echo >> {tmp_path}/builds; install -D /bin/true tree/opt/a", "packages": {"p": {"tree": "tree"}}}
    project.configure(
        {"build": build, "test": {"install": "p", "tests": {"all": {"runner": "programs", "path": "/opt/*"}}}}
    )
    folder = project.run("build").folder

    assert command("list", "test", "--packages-from", folder, "--runtime", "host").out == "a\n"
    assert (tmp_path / "builds").read_text() == "\n"
    assert project.latest.resolve() == folder.resolve()


@pytest.mark.parametrize("cache", [False, True])
def test_list_gives_a_cell_all_its_tests_and_a_shard_its_share(project, command, cache):
    suite = write_programs(project, a="true", b="true", c="true")
    project.configure({"test": {"matrix": {"N": [1, 2]}, "shards": 2, "cache": cache, "tests": {"all": suite}}})
    add_to_history(
        default_database(),
        [record(1, verdict("a"), verdict("b"), verdict("c", seconds=9), name=SUITE._replace(stage="test.1"))],
    )

    everything = pick(command("list", "test", "--json"), "stage", "id")
    share = command("list", "test.1.1of2").out.split()
    project.run("test.1.1of2")

    assert everything == [(stage, test_id) for stage in ("test.1", "test.2") for test_id in "abc"]
    assert share == sorted(results_by_id(project)) == (["a", "c"] if cache else ["c"])


def test_list_goes_without_a_missing_gpu_and_says_what_it_cannot_list(project, command):
    write_programs(project, broken="echo 'error: no device'; exit 1")
    project.configure({"test": {"gpu": "amd", "tests": {"all": {"runner": "gtest", "path": "t/*"}}}})

    output = command("list", "test", status=1)

    assert "test is listed without a GPU" in output.err
    assert "broken: its cases cannot be listed" in output.err


def test_list_prints_nothing_if_a_step_fails_and_refuses_a_stage_without_suites(project, command):
    project.configure(
        {"plain": {"run": "true"}, "test": {"run": "false", "tests": {"all": write_programs(project, a="true")}}}
    )

    output = command("list", "test", "--json", status=1)
    assert output.out == ""
    assert "the tests cannot be listed: test" in output.err
    assert "plain has no suite" in command("list", "plain", status=2).err


def test_list_prints_each_id_on_one_line(project, command):
    write_programs(project, **{"a\nb\x1b": "true"})

    assert command("list", "test").out == "a?b?\n"
    assert pick(command("list", "test", "--json"), "id") == [("a\nb\x1b",)]


def test_one_flake_on_a_branch_is_enough_and_so_is_one_under_repeat(project, command):
    write_programs(project, sound="true", broken="false", unlucky=FAILS_ONCE)
    project.run()
    assert pick(command("flaky", "--json"), "id", "flakes", "flakes_on_main") == [("unlucky", 1, 0)]

    project.run(repeat=3)
    assert pick(command("flaky", "--json"), "id", "flakes") == [("unlucky", 2)]
    assert "it failed in 1 of 3 runs" in command("flaky").out


def test_flaky_reads_both_histories_and_looks_back_so_many_days(project, command, tmp_path):
    shared = Database(f"sqlite:///{tmp_path}/shared.sqlite")
    project.configure({"test": {"run": "true"}}, perf={"database": shared.url})
    add_to_history(
        shared, [record(1, verdict("a", "flaky"), verdict("b", "flaky"), started=now() - timedelta(days=40))]
    )
    add_to_history(default_database(), [record(2, verdict("b", "flaky"), started=now())])

    assert pick(command("flaky", "--json"), "id", "flakes") == [("b", 1)]
    assert pick(command("flaky", "--json", "--days", 50), "id", "flakes") == [("b", 2), ("a", 1)]
    assert pick(command("flaky", "--json", "--database", shared.url), "id") == []


def test_slowest_lists_the_tests_that_the_main_branch_still_has(command):
    kept = [verdict("quick"), verdict("slow", seconds=90), verdict("medium", seconds=20)]
    renamed = record(1, verdict("old", seconds=999), name=SUITE._replace(stage="renamed"))
    add_to_history(default_database(), [renamed, record(1, *kept, verdict("gone", seconds=500)), record(2, *kept)])

    assert pick(command("slowest", "--json", "--limit", 2), "id", "seconds") == [("slow", 90), ("medium", 20)]
    assert command("slowest").out.splitlines()[1].split() == ["1m", "30s", "test/all", "slow"]


def test_history_gives_each_verdict_with_its_commit_build_and_node(command):
    other_cell = record(2, verdict("a"), name=SUITE._replace(stage="other.gfx90a"))
    add_to_history(default_database(), [record(1, verdict("a")), other_cell, record(3, verdict("a", "failed"))])

    assert pick(command("history", "a", "--json", "--stage", "test"), "status", "commit", "url", "node") == [
        ("failed", "commit-3", "https://jenkins.example.com/job/project/3/", "gpu-01"),
        ("passed", "commit-1", "https://jenkins.example.com/job/project/1/", "gpu-01"),
    ]
    assert pick(command("history", "a", "--json", "--stage", "other"), "stage") == [("other.gfx90a",)]


@pytest.mark.parametrize("arguments", [["flaky"], ["slowest"], ["history", AWKWARD_ID]], ids=lambda words: words[0])
def test_an_awkward_id_stays_text(command, arguments):
    flake = verdict(AWKWARD_ID, "flaky")._replace(message=AWKWARD_ID[:300])
    add_to_history(default_database(), [record(1, flake, started=now(), branch="a\x1b[2J")])

    _heading, row = command(*arguments).out.splitlines()
    assert row.isprintable()
    assert pick(command(*arguments, "--json"), "id") == [(AWKWARD_ID,)]


@pytest.mark.parametrize("arguments", [["flaky"], ["slowest"], ["history", "a"]], ids=lambda words: words[0])
def test_an_empty_history_is_no_error_but_one_that_is_down_is_a_fault(command, arguments):
    assert "recorded" in command(*arguments).err
    assert command(*arguments, "--json").out == "[]\n"
    down = f"mysql://127.0.0.1:{free_port()}/history"
    assert "cannot use the database" in command(*arguments, "--database", down, status=3).err
