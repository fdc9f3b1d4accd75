import subprocess

from tests.support.suites import write_programs
from tests.support.terminal import Terminal


def test_without_a_terminal_lines_are_plain_and_a_table_gives_the_rerun_command(project):
    stages = {"good": {"run": "echo fine"}, "bad": {"run": "exit 4"}, "next": {"needs": "bad", "run": "true"}}
    project.configure(stages, parameters={"NOTE": {"type": "string"}})

    done = project.cli("run", "-p", "NOTE=it's so")

    assert done.returncode == 1
    assert "[good] fine\n" in done.stdout
    assert "\x1b" not in done.stdout
    rows = [line.split()[:2] for line in done.stdout.partition("\nSTAGE")[2].splitlines()[1:4]]
    assert rows == [["good", "passed"], ["bad", "failed"], ["next", "blocked"]]
    assert done.stdout.endswith("""To rerun what failed: ci-lib run -p 'NOTE=it'"'"'s so' bad\n""")


def test_a_terminal_shows_live_progress_and_ctrl_c_ends_the_run(project):
    project.configure({"slow": {"run": r"printf '[red]a\033[2Jb\n'; sleep 300"}, "quick": {"run": "true"}})

    with Terminal(project, "run") as terminal:
        terminal.expect("1 of 2 ended")
        terminal.expect("[slow] [red]ab")
        terminal.type("\x03")
        assert terminal.wait() == 130

    assert "\x1b[2J" not in terminal.seen
    assert project.result()["stages"]["slow"]["status"] == "aborted"


def test_a_terminal_shows_how_far_a_suite_has_come(project):
    suite = write_programs(project, bad=r"printf '\033[2J'; false", good="true", slow="sleep 300")
    project.configure({"test": {"tests": {"all": {**suite, "workers": 3}}}})

    with Terminal(project, "run") as terminal:
        terminal.expect("tests all: 2 of 3 done, 1 failed, about")
        terminal.type("\x03")
        terminal.expect("To run it again: ci-lib run test --test bad")
        assert terminal.wait() == 130

    assert "\x1b[2J" not in terminal.seen


def test_a_reader_that_goes_away_does_not_stop_the_run(project):
    project.configure({"loud": {"run": "seq 200000"}})

    with project.start("run", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 0

    assert "\n200000\n" in project.log("loud")
