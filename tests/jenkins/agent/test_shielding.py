"""Which processes Jenkins finds by a step's cookie. The tests play Jenkins' part."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.project import wait_until

PROGRAM = """
import sys
from ci_lib.jenkins.agent import shielding
shielding.restart_behind_relay()
print(shielding.drop_cookies(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cookie():
    return uuid.uuid4().hex


def start_step(cookie, script):
    command = ["sh", "-c", script, sys.executable, PROGRAM]
    variables = {**os.environ, "JENKINS_SERVER_COOKIE": cookie}
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def holders_of(cookie):
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if cookie.encode() in (process / "environ").read_bytes():
                pids.append(int(process.name))
    return pids


def test_only_the_relay_has_the_cookie_and_it_passes_a_signal_on(cookie):
    with start_step(cookie, 'exec "$0" -c "$1"') as step:
        assert step.stdout.readline() == b"0\n"
        (relay,) = holders_of(cookie)
        assert relay != step.pid

        os.kill(relay, signal.SIGTERM)

        assert step.wait(timeout=30) == -signal.SIGTERM


def test_the_relay_ends_when_ci_lib_is_killed(cookie):
    with start_step(cookie, 'exec "$0" -c "$1"') as step:
        step.stdout.readline()
        step.kill()

    wait_until(lambda: not holders_of(cookie), 30)


def test_below_a_shell_that_has_the_cookie_ci_lib_expects_a_late_signal(cookie):
    with start_step(cookie, '"$0" -c "$1"; true') as step:
        assert float(step.stdout.readline()) > 5
