"""What tests of the executor see of the machine: its containers, processes and locks, and a user who is not root."""

import functools
import os
import site
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import docker.errors

from ci_lib.system import locks
from tests.support.parts import missing
from tests.support.project import ROOT, Project, wait_until

STRANGER = 54321  # a uid and a gid that no image knows


def our_containers(client):
    """Each test has its own lock folder, so the identity of that tells its containers from other tests'."""
    found = client.api.containers(all=True, filters={"label": "ci-lib.owner"})
    return [c for c in found if c["Labels"]["ci-lib.owner"].startswith(locks.machine_identity())]


def processes_with(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if text.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def unique_sleep():
    """A command that waits for ever, and that `processes_with` can find."""
    return f"sleep 9999.{uuid.uuid4().int % 10**12}"


def held_leases():
    return [path for path in locks.machine_folder().glob("gpu-*.lock") if locks.is_held(path)]


def scratch(project):
    return list((project.root / ".ci-lib" / "work").glob("*"))


def log_so_far(project, stage):
    with suppress(FileNotFoundError):
        return project.log(stage)
    return ""


def wait_for_line(project, process, stage, line):
    """Wait for a line of output. A step's heading, which quotes its script, does not count."""
    wait_until(lambda: f"\n{line}" in log_so_far(project, stage) or process.poll() is not None)
    assert f"\n{line}" in log_so_far(project, stage), log_so_far(project, stage)


@contextmanager
def started(project, *arguments, **variables):
    with project.start(*arguments, **variables) as process:
        try:
            yield process
        finally:
            process.terminate()


def passes(project, *arguments, **variables):
    done = project.cli("run", *arguments, **variables)
    assert done.returncode == 0, done.stdout
    return done


def succeeded(result):
    assert result.exit_code == 0, {
        name: (stage.reason, stage.log and (result.folder / stage.log).read_text()[-2000:])
        for name, stage in result.stages.items()
    }
    return result


@contextmanager
def derived_image(client, base, script="true", changes=(), repository="ci-lib-test/derived"):
    container = client.containers.run(base, ["sh", "-ec", script], network_mode="none", detach=True)
    try:
        assert container.wait()["StatusCode"] == 0, container.logs()
        tag = uuid.uuid4().hex
        container.commit(repository, tag, changes=[f"LABEL test={tag}", *changes])
    finally:
        container.remove(force=True)
    try:
        yield f"{repository}:{tag}"
    finally:
        with suppress(docker.errors.APIError):
            client.images.remove(f"{repository}:{tag}", force=True)


def engine_socket():
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    return host.removeprefix("unix://") if host.startswith("unix://") else missing("the engine is not on a socket file")


_PATH = os.pathsep.join([str(ROOT), *site.getsitepackages()])


@functools.cache
def _python_for_stranger():
    """This Python may lie in root's home, where the system's stands in for it."""
    for python in sys.executable, "/usr/bin/python3":
        with suppress(OSError, subprocess.CalledProcessError):
            command, user = [python, "-c", "import ci_lib.results.run"], {"user": STRANGER, "group": STRANGER}
            subprocess.run(command, env={"PYTHONPATH": _PATH}, cwd="/", check=True, capture_output=True, **user)
            return python
    return missing("no Python that has ci-lib's libraries can be run by a user who is not root")


class UsersProject(Project):
    """A project whose commands are run by a user who is not root: the tests' own, or else a stranger."""

    uid = os.getuid() or STRANGER

    def start(self, *arguments, stdout=subprocess.DEVNULL, **variables):
        if os.getuid():
            return super().start(*arguments, stdout=stdout, **variables)
        home = self.root.parent
        if self.root.stat().st_uid == 0:  # once, so that what a run leaves behind stays as it is
            subprocess.run(["chown", "-hR", f"{STRANGER}:{STRANGER}", home], check=True)
        return subprocess.Popen(
            [_python_for_stranger(), "-m", "ci_lib", *arguments],
            cwd=self.root,
            env={**os.environ, "PYTHONPATH": _PATH, "HOME": str(home), **variables},
            user=STRANGER,
            group=STRANGER,
            extra_groups=[os.stat(engine_socket()).st_gid],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
        )

    def foreign_files(self):
        return [path for path in self.root.parent.rglob("*") if path.lstat().st_uid != self.uid]
