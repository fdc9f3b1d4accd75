"""What tests of the executor see of the machine: its containers, processes and locks, and a user who is not root."""

import functools
import os
import re
import site
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import docker.errors

from ci_lib.system import locks
from tests.support.parts import missing, skip_if_fast
from tests.support.project import ROOT, Project, wait_until

# No image knows this number as a uid or as a gid.
STRANGER = 54321
_STRANGERS_PYTHONPATH = os.pathsep.join([str(ROOT), *site.getsitepackages()])
_OWNER_LABEL = "ci-lib.owner"
_SHOWN_LOG_CHARACTERS = 2000


def our_containers(client):
    """Return the containers that this test's runs have left."""
    # Each test has its own lock folder, whose identity starts the label of its containers.
    identity = locks.machine_identity()
    containers = client.api.containers(all=True, filters={"label": _OWNER_LABEL})
    return [container for container in containers if container["Labels"][_OWNER_LABEL].startswith(identity)]


def processes_with(text):
    """Return the ids of the processes whose command line holds the text."""
    process_ids = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if text.encode() in path.read_bytes():
                process_ids.append(int(path.parent.name))
    return process_ids


def unique_sleep():
    """Return a command that outlasts any test, and that `processes_with` can tell from all others."""
    return f"sleep 9999.{uuid.uuid4().int % 10**12}"


def held_leases():
    return [path for path in locks.machine_folder().glob("gpu-*.lock") if locks.is_held(path)]


def scratch(project):
    """Return the scratch folders that the project's runs have not removed."""
    return list((project.root / ".ci-lib" / "work").glob("*"))


def log_so_far(project, stage):
    try:
        return project.log(stage)
    except FileNotFoundError:
        return ""


def has_line(log, start):
    """Return whether a line of the log starts so. BuildKit puts a step's number and a time before each line."""
    return re.search(rf"\n(#\d+ [\d.]+ )?{re.escape(start)}", log) is not None


def wait_for_line(project, process, stage, line):
    """Wait until a stage prints a line. A step's heading, which quotes its script, does not count."""

    def is_printed():
        return has_line(log_so_far(project, stage), line)

    wait_until(lambda: is_printed() or process.poll() is not None)
    assert is_printed(), log_so_far(project, stage)


@contextmanager
def started(project, *arguments, **variables):
    """Yield a running ci-lib command, and terminate it afterwards."""
    with project.start(*arguments, **variables) as process:
        try:
            yield process
        finally:
            process.terminate()


def passes(project, *arguments, **variables):
    """Run `ci-lib run`, assert that it passes, and return the finished process."""
    process = project.cli("run", *arguments, **variables)
    assert process.returncode == 0, process.stdout
    return process


def succeeded(result):
    """Assert that a RunResult has the exit code 0, and return it."""
    assert result.exit_code == 0, _reasons_and_logs(result)
    return result


def _reasons_and_logs(result):
    explanations = {}
    for name, stage in result.stages.items():
        log = ""
        if stage.log:
            log = (result.folder / stage.log).read_text()
        explanations[name] = (stage.reason, log[-_SHOWN_LOG_CHARACTERS:])
    return explanations


@contextmanager
def derived_image(client, base, script="true", changes=(), repository="ci-lib-test/derived"):
    """Yield the name of a temporary image: `base`, after a shell script and the Dockerfile lines in `changes`."""
    tag = uuid.uuid4().hex
    name = f"{repository}:{tag}"
    container = client.containers.run(base, ["sh", "-ec", script], network_mode="none", detach=True)
    try:
        assert container.wait()["StatusCode"] == 0, container.logs()
        container.commit(repository, tag, changes=[f"LABEL test={tag}", *changes])
    finally:
        container.remove(force=True)
    try:
        yield name
    finally:
        with suppress(docker.errors.APIError):
            client.images.remove(name, force=True)


def engine_socket():
    """Return the path of the Docker engine's socket."""
    skip_if_fast("Docker")
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not host.startswith("unix://"):
        missing("the engine is not on a socket file")
    return host.removeprefix("unix://")


@functools.cache
def _python_for_stranger():
    # This Python may lie in root's home, which the stranger cannot enter. The system's then stands in for it.
    for python in sys.executable, "/usr/bin/python3":
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(
                [python, "-c", "import ci_lib.results.run"],
                env={"PYTHONPATH": _STRANGERS_PYTHONPATH},
                cwd="/",
                user=STRANGER,
                group=STRANGER,
                check=True,
                capture_output=True,
            )
            return python
    return missing("no Python that has ci-lib's libraries can be run by a user who is not root")


class UsersProject(Project):
    """A project whose commands are run by a user who is not root: the tests' own, or else a stranger."""

    uid = os.getuid() or STRANGER

    def start(self, *arguments, stdout=subprocess.DEVNULL, **variables):
        if os.getuid() != 0:
            return super().start(*arguments, stdout=stdout, **variables)
        home = self.root.parent
        # Only the first command changes the owner, so that what a run leaves behind stays as it is.
        if self.root.stat().st_uid == 0:
            subprocess.run(["chown", "-hR", f"{STRANGER}:{STRANGER}", home], check=True)
        return subprocess.Popen(
            [_python_for_stranger(), "-m", "ci_lib", *arguments],
            cwd=self.root,
            env={**os.environ, "PYTHONPATH": _STRANGERS_PYTHONPATH, "HOME": str(home), **variables},
            user=STRANGER,
            group=STRANGER,
            extra_groups=[os.stat(engine_socket()).st_gid],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
        )

    def foreign_files(self):
        """Return the files in the user's home that belong to somebody else."""
        return [path for path in self.root.parent.rglob("*") if path.lstat().st_uid != self.uid]
