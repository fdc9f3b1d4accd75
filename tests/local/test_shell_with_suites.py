"""The commands that run a stage's suites in its shell."""

import os
import sys

from tests.support.parts import require_program
from tests.support.suites import write_ctest_programs
from tests.support.terminal import Terminal


def test_each_suite_is_a_command_that_takes_arguments(project, monkeypatch):
    require_program("ctest")
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    project.write("test_it.py", "def test_good(): pass\ndef test_bad(): assert False")
    suites = {
        "c": write_ctest_programs(project, good='echo "got $*"', bad="exit 7"),
        "p": {"runner": "programs", "path": ["t/*d", "!t/bad"]},
        "py": {"runner": "pytest", "path": "test_it.py"},
    }
    project.configure({"test": {"tests": suites}})

    with Terminal(project, "shell", "test") as terminal:
        terminal.expect("[test] workspace")
        terminal.type("tests-c -R good; tests-p word; echo status$?; tests-py -k good --color=no; exit\n")
        for text in ("100% tests passed", "got word", "status0", "1 passed, 1 deselected"):
            terminal.expect(text)
        assert terminal.wait() == 0


def test_a_failed_test_opens_a_shell_in_which_it_can_run_again(project):
    project.write("t/bad", "#!/bin/sh\nexit 7", mode=0o755)
    project.configure({"test": {"tests": {"all": {"runner": "programs", "path": "t/*"}}}})

    with Terminal(project, "run", "--shell-on-failure") as terminal:
        terminal.expect("[test] workspace")
        terminal.type("tests-all; echo status$?; exit\n")
        terminal.expect("status7")
        assert terminal.wait() == 1
