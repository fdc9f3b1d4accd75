"""Keeps Jenkins' signals away from a stage's own processes, so that ci-lib alone stops them.

To stop a step, Jenkins signals every process that has the step's cookie in its environment, and all their
descendants, children first. A test would die, and be judged, seconds before ci-lib heard of the stop.
So ci-lib gives up the cookie, and leaves it with a relay that passes Jenkins' signal on.
"""

import os
import subprocess
import sys
from pathlib import Path

_STEP_COOKIE = "JENKINS_SERVER_COOKIE"
# Jenkins signals the processes that have this one when the build leaves the agent.
_NODE_COOKIE = "JENKINS_NODE_COOKIE"
# Jenkins waits up to five seconds for a child to disappear before it signals the parent.
_UNSHIELDED_SIGNAL_LAG_SECONDS = 7

# The relay closes its output once it is ready, and ends when its input does.
_RELAY_SCRIPT = """
exec 3<&0
(trap 'kill -TERM "$1"' TERM; exec >&- 2>&-; read -r _ <&3) &
"""


def restart_behind_relay() -> None:
    """Start this command anew without the cookies, unless it has none or that would not shield it.

    Jenkins reads the environment with which a process was started, so removing a variable is not enough.
    """
    cookie = os.environ.get(_STEP_COOKIE)
    if not cookie or _parent_may_have(cookie):
        return
    _start_relay(_take_cookies())
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def drop_cookies() -> float:
    """Keep the cookies from new processes. Return the seconds by which Jenkins may signal those before this one."""
    is_shielded = _STEP_COOKIE not in _take_cookies()
    return 0 if is_shielded else _UNSHIELDED_SIGNAL_LAG_SECONDS


def _take_cookies() -> dict[str, str]:
    return {name: os.environ.pop(name) for name in (_STEP_COOKIE, _NODE_COOKIE) if name in os.environ}


def _parent_may_have(cookie: str) -> bool:
    """Return whether Jenkins may find this process through its parent, such as a shell that did not use `exec`."""
    try:
        parent_environment = Path(f"/proc/{os.getppid()}/environ").read_bytes()
    except OSError:
        return True
    return os.fsencode(f"{_STEP_COOKIE}={cookie}") in parent_environment.split(b"\0")


def _start_relay(cookies: dict[str, str]) -> None:
    read_end, write_end = os.pipe()
    subprocess.run(
        ["/bin/sh", "-c", _RELAY_SCRIPT, "ci-lib-relay", str(os.getpid())],
        stdin=read_end,
        stdout=subprocess.PIPE,
        env=cookies,
        check=True,
    )
    os.close(read_end)
    # It stays open for as long as this process lives.
    os.set_inheritable(write_end, True)
