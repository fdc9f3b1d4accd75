"""The command works with closed streams, and in any locale."""

import os
import subprocess

import pytest

from tests.support.project import CI_LIB, statuses


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", ">/dev/full 2>&1"])
def test_a_run_passes_whatever_has_become_of_its_streams(project, redirection):
    project.configure({"t": {"run": "echo hello"}})
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *CI_LIB, "run"]
    finished = subprocess.run(command, cwd=project.root, capture_output=True)
    assert (finished.returncode, statuses(project.result())) == (0, {"t": "passed"})
    assert project.log("t").splitlines()[-2:] == ["hello", "--- passed"]


def test_an_error_keeps_its_exit_status_if_nobody_reads_it(project):
    project.write("ci.yaml", "no: such key")
    read_end, write_end = os.pipe()
    os.close(read_end)
    with project.start("run", stdout=write_end) as process:
        os.close(write_end)
    assert process.returncode == 2


def test_variables_and_file_names_are_utf_8_in_a_locale_that_is_not(project):
    script = 'test "$MARK" = "✓é"; test "$PYTHONUTF8" = 0; echo "$MARK" | tee "$MARK.txt"'
    project.configure({"t": {"env": {"MARK": "✓é"}, "run": script, "artifacts": "✓*"}})
    finished = project.cli("run", LC_ALL="C", PYTHONUTF8="0")
    assert finished.returncode == 0, finished.stdout
    assert "[t] \\u2713\\xe9\n" in finished.stdout
    assert (project.latest / "artifacts/t/✓é.txt").read_text() == "✓é\n"
