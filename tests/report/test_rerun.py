"""The commands that a run offers, pasted into a real shell."""

import shlex
import subprocess

import pytest

from ci_lib.report.rerun import Rerun
from tests.report.reading import read
from tests.report.runs import result
from tests.support.suites import results_by_id, write_programs

AWKWARD_ID = '--it\'s "$HOME"  `a` <b>!* [é]\\'


def offered(output, label):
    """Return the commands that a summary gives after this label."""
    return [line.partition(": ")[2] for line in output.splitlines() if line.lstrip().startswith(label)]


def paste(project, command):
    """Run a command in bash. Return its output, and how often each test ran."""
    done = subprocess.run(["bash", "-c", command], cwd=project.root, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout, {name: line["attempts"] for name, line in results_by_id(project).items() if line["attempts"]}


def test_the_command_of_a_test_runs_it_alone_with_the_flags_of_the_run(project):
    suite = write_programs(project, **{AWKWARD_ID: '[ "$NOTE" != "a b" ]', "good": "true", "fine": "true"})
    project.configure({"test": {"shards": 2, "tests": {"all": suite}}}, parameters={"NOTE": {"type": "string"}})
    project.commit()
    output, _ = paste(project, "ci-lib run --runtime host -p 'NOTE=a b'")
    folder = project.latest.resolve()
    [shard_id] = [name for name, stage in project.result()["stages"].items() if stage["status"] == "failed"]

    [command] = offered(output, "To run it again")
    assert shlex.split(command) in read(folder).commands
    assert paste(project, command)[1] == {AWKWARD_ID: 1}

    replay = Rerun(["ci-lib", "replay", "--runtime", "host"], replayed=str(folder))
    assert paste(project, replay.test_command(shard_id, result(AWKWARD_ID)))[1] == {AWKWARD_ID: 1}


def test_the_command_of_a_test_with_a_newline_still_works_after_another_run(project):
    suite = write_programs(project, **{"new\nline": "false", "good": "true"})
    project.configure({"test": {"tests": {"all": suite}}})
    output, _ = paste(project, "ci-lib run --runtime host")
    project.run(tests="good")

    [command] = offered(output, "To run it again")
    assert paste(project, command)[1] == {"new\nline": 1}


def test_a_replay_offers_the_tests_that_failed_in_itself(project, tmp_path):
    script = f'[ ! -e "{tmp_path}/broken" ]'
    suite = write_programs(project, bad1=script, bad2=script, good="true")
    build = {"run": "mkdir out; touch out/file", "outputs": "out"}
    project.configure({"build": build, "test": {"needs": "build", "tests": {"all": suite}}})
    project.commit()
    green_run = project.run()
    (tmp_path / "broken").touch()
    output, _ = paste(project, f"ci-lib replay --runtime host {green_run.folder} test")

    assert f"ci-lib replay --runtime host {green_run.folder} test --test bad1" in offered(output, "To run it again")
    [command] = offered(output, "To rerun only the failed tests")
    assert paste(project, command)[1] == {"bad1": 1, "bad2": 1}


def test_after_a_run_of_chosen_tests_the_commands_keep_the_choice_and_the_repeats(project):
    suite = write_programs(project, bad1="false", bad2="false", bad3="false")
    project.configure({"test": {"tests": {"all": suite}}})

    output, _ = paste(project, "ci-lib run --runtime host --test 'bad[12]' --repeat 3")

    assert "ci-lib run --runtime host test --test bad1 --repeat 3" in offered(output, "To run it again")
    for label in "To rerun what failed", "To rerun only the failed tests":
        [command] = offered(output, label)
        assert paste(project, command)[1] == {"bad1": 3, "bad2": 3}


@pytest.mark.parametrize("test_id", ["x" * 10_000, "a\tb", "a\x1b[2J", "a\u202eb", "a\\udcffb"])
def test_an_id_that_cannot_be_copied_falls_back_to_the_failed_tests(test_id):
    assert Rerun.by_replay("URL").test_command("test", result(test_id)) == "ci-lib replay URL test --failed"


def test_a_flaky_test_is_repeated_and_never_left_to_the_failed_tests():
    rerun = Rerun.by_replay("URL")
    assert rerun.test_command("test", result("a", "flaky")) == "ci-lib replay URL test --test a --repeat 10"
    assert rerun.test_command("test", result("a\nb", "flaky")) == "ci-lib replay URL test"


def test_flags_that_would_be_refused_are_left_out():
    of_tests = Rerun(["ci-lib", "run"], test_flags=["--test", "a"], repeat=5, tested_stages=["test"])
    assert of_tests.stages_command(["build"]) == "ci-lib run build"
    of_benchmarks = Rerun(["ci-lib", "run"], benchmark_flags=["--benchmark", "gemm"])
    assert of_benchmarks.stages_command(["test"]) == "ci-lib run --benchmark gemm test"
    assert of_benchmarks.test_command("test", result("a")) == "ci-lib run test --test a"
