"""The reader of ci-lib's output cannot hold up a run."""

import os
import pty
import signal
import subprocess
from contextlib import closing

import pytest

from ci_lib.system import console
from ci_lib.system.background import BackgroundCall
from ci_lib.system.cancellation import Deadline
from tests.support.project import statuses, wait_until

COUNT = 200_000


def read_after_stall(spool, read_end, write_end):
    with subprocess.Popen(["cat"], stdin=read_end, stdout=subprocess.PIPE) as reader:
        output = BackgroundCall(reader.stdout.read)
        spool.wait_until_sent(Deadline(seconds=60).check)
        os.close(write_end)
        os.close(read_end)
        return output.result(Deadline(seconds=60).check)


def numbered_lines():
    return [b"%0999d\n" % number for number in range(2000)]


@pytest.mark.parametrize("is_blocking", [True, False])
def test_a_reader_that_stalls_gets_everything_in_order_later(monkeypatch, is_blocking):
    monkeypatch.setattr(console, "_BACKLOG_MEMORY_BYTES", 10_000)
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, is_blocking)
    with closing(console.Spool(write_end)) as spool:
        spool.writelines(numbered_lines())
        assert read_after_stall(spool, read_end, write_end) == b"".join(numbered_lines())


def test_a_backlog_that_grows_too_large_loses_its_oldest_part_and_says_so(monkeypatch):
    monkeypatch.setattr(console, "_LARGEST_BACKLOG_BYTES", 100_000)
    read_end, write_end = os.pipe()
    with closing(console.Spool(write_end)) as spool:
        spool.writelines(numbered_lines())
        output = read_after_stall(spool, read_end, write_end)
    assert len(output) < 400_000
    assert b"some output is left out" in output and output.endswith(numbered_lines()[-1])


def test_a_stalled_reader_costs_no_stage_its_time_and_saves_none_from_its_timeout(project):
    stages = {
        "talks": {"run": f"seq {COUNT}", "timeout": "1m"},
        "hangs": {"run": "seq 99999; sleep 9999", "timeout": "1s"},
    }
    with project.configure(stages).start("run", stdout=subprocess.PIPE) as process:
        wait_until((project.latest / "run.json").exists)
        shown = process.stdout.read().decode().splitlines()
    assert statuses(project.result()) == {"talks": "passed", "hangs": "failed"}
    assert process.returncode == 1
    assert [line for line in shown if line.startswith("[talks] ") and line[8].isdigit()] == [
        f"[talks] {number}" for number in range(1, COUNT + 1)
    ]


@pytest.mark.parametrize(("ending", "status"), [("sleep 9999", "aborted"), ("true", "passed")])
def test_a_signal_ends_the_process_although_its_output_is_never_read(project, tmp_path, ending, status):
    project.configure({"t": {"run": f"seq {COUNT}; touch {tmp_path}/printed; {ending}"}})
    with project.start("run", stdout=subprocess.PIPE) as process:
        wait_until((tmp_path / "printed" if status == "aborted" else project.latest / "run.json").exists)

        def has_ended():
            process.send_signal(signal.SIGTERM)
            return process.poll() is not None

        wait_until(has_ended)
    assert process.returncode in (143, -signal.SIGTERM)
    assert statuses(project.result()) == {"t": status}


def test_a_terminal_that_is_closed_aborts_the_run_and_blames_nobody(project):
    project.configure({"t": {"run": "while sleep 0.02; do echo tick; done"}})
    screen, terminal = pty.openpty()
    with project.start("run", stdout=terminal, TERM="xterm") as process:
        os.close(terminal)
        shown = b""
        while b"] tick" not in shown:
            shown += os.read(screen, 4096)
        os.close(screen)
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, statuses(project.result())) == (129, {"t": "aborted"})
