"""The runner `programs`, and with it the launcher, on the host and in a container."""

import subprocess

import pytest

from tests.support.machine import unique_sleep
from tests.support.suites import fake_gpus, results_by_id, run_suite, verdicts, write_programs


@pytest.fixture(params=["host", "docker"])
def stage(request):
    return {"image": request.getfixturevalue("image")} if request.param == "docker" else {}


def test_each_file_is_judged_by_its_exit_status(project, stage):
    suite = write_programs(
        project,
        passes='test "$1|$2" = "a b|\'c"',
        fails="echo 'Error: wrong sum'; echo done; exit 3",
        crashes="kill -SEGV $$",
        kills_its_group="kill -KILL 0",
        interrupts="kill -INT $$; true",
        floods="yes some words | head -c 20M; false",
    )
    project.write("t/not_executable", "#!/bin/sh\n")
    run_suite(project, stage=stage, **suite, args=["a b", "'c"])
    assert verdicts(project) == {
        "passes": "passed",
        "fails": "failed: failure",
        "crashes": "failed: crash",
        "kills_its_group": "failed: crash",
        "interrupts": "failed: crash",
        "floods": "failed: failure",
        "not_executable": "failed: not-started",
    }
    results = results_by_id(project)
    assert results["fails"]["message"] == "it exited with status 3: Error: wrong sum"
    assert "characters left out" in results["floods"]["output"]
    assert len(results["floods"]["output"]) < 33_000


def test_a_timeout_kills_all_of_the_test_and_the_rest_go_on(project, stage):
    sleep = unique_sleep()
    is_gone = f"! grep -qas '{sleep.split()[1][:-1]}[{sleep[-1]}]' /proc/[0-9]*/cmdline"
    suite = write_programs(
        project, a_hangs=f"setsid {sleep} & {sleep}", b_leaks=f"{sleep} &", c_looks=f"sleep 0.5; {is_gone}"
    )
    run_suite(project, stage=stage, **suite, timeout="2s", workers=1)
    assert verdicts(project) == {"a_hangs": "failed: timeout", "b_leaks": "passed", "c_looks": "passed"}


def test_a_stage_that_times_out_names_the_test_that_was_running(project):
    sleep = unique_sleep()
    suite = write_programs(project, a="true", b=sleep, c="true")
    assert (
        run_suite(project, stage={"timeout": "4s"}, **suite, workers=1).reason == "timed out after 4s, while it ran b"
    )
    assert verdicts(project) == {"a": "passed", "b": "not-run: stopped", "c": "not-run: stopped"}
    assert subprocess.run(["pgrep", "-f", sleep]).returncode == 1


def test_an_absolute_glob_finds_the_programs_of_an_installed_package(project, stage):
    build = "mkdir -p s/opt/{a,b}; for path in a/same b/same a/own a/left_out; do cp /bin/true s/opt/$path; done"
    suite = {"runner": "programs", "path": ["/opt/[ab]/*", "!/opt/a/left*"]}
    stages = {
        "build": {"run": build, "packages": {"lib": {"tree": "s"}}},
        "test": {"install": "lib", "tests": {"all": suite}},
    }
    project.configure(stages, defaults=stage).run()
    assert verdicts(project) == {"own": "passed", "/opt/a/same": "passed", "/opt/b/same": "passed"}


def test_each_glob_must_match_and_stays_text(project):
    write_programs(project, a="true")
    result = run_suite(project, runner="programs", path=["t/*", "$(touch hacked); *"])
    assert result.reason.startswith("suite all: no file matches $(touch hacked); *")


def test_a_test_that_turns_on_its_parent_or_its_terminal_costs_only_itself(project, stage):
    suite = write_programs(
        project,
        kills_its_parent="kill -KILL $PPID; sleep 999",
        ends_its_helpers="trap '' TERM; kill -TERM 0",
        pauses="(until grep -q stopped /proc/$$/status; do sleep 0.05; done; kill -CONT $$) & kill -STOP $$",
        reads_its_input="! read -r line",
        closes_its_output="exec >&- 2>&-; sleep 0.2",
    )
    run_suite(project, stage=stage, **suite, timeout="40s")
    assert verdicts(project) == {
        "kills_its_parent": "failed: crash",
        "ends_its_helpers": "passed",
        "pauses": "passed",
        "reads_its_input": "passed",
        "closes_its_output": "passed",
    }


def test_a_daemon_does_not_stay_on_the_card_of_the_next_test(project, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 1)
    suite = write_programs(
        project,
        a_leaves="setsid flock card sh -c 'touch taken; exec sleep 999' & until [ -e taken ]; do sleep 0.05; done",
        b_needs_the_card="flock --timeout 30 card true",
    )
    assert run_suite(project, stage={"gpu": "amd"}, **suite).status == "passed"


def test_the_tests_reach_a_server_that_a_step_has_started(project, stage):
    server = "mkfifo requests; (read -r word <requests; echo $word >answer) >/dev/null 2>&1 &"
    suite = write_programs(project, asks="echo hello >requests; until grep -s hello answer; do sleep 0.05; done")
    assert run_suite(project, stage={**stage, "run": server}, **suite, timeout="60s").status == "passed"


def test_hundreds_of_workers_run_at_once(project):
    names = [f"t{number}" for number in range(300)]
    # Each test ends only once the last one has started.
    scripts = dict.fromkeys(names, "exec flock --shared gate true") | {"z_opens": "touch open"}
    gate = "flock gate sh -c 'touch shut; until [ -e open ]; do sleep 0.1; done' >/dev/null 2>&1 &"
    stage = {"run": f"{gate} until [ -e shut ]; do sleep 0.05; done"}
    assert run_suite(project, stage=stage, **write_programs(project, **scripts), workers=301).tests.passed == 301
