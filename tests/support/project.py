"""A user's git repository, and ci-lib run in it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import yaml

import ci_lib

ROOT = Path(__file__).parents[2]
CI_LIB = (sys.executable, "-m", "ci_lib")
_GIT_SETTINGS = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always")


def wait_until(condition, seconds=120):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, "what the test waited for never happened"
        time.sleep(0.02)


class Project:
    """A git repository in `root`, which is created unless it is there."""

    def __init__(self, root):
        self.root = root
        if not (root / ".git").exists():
            root.mkdir(parents=True, exist_ok=True)
            self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        """Run git, which must succeed, and return its output."""
        process = subprocess.run(["git", *_GIT_SETTINGS, *arguments], cwd=self.root, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def write(self, name, text, mode=0o644):
        """Write a file without the text's common indentation and its leading blank lines, and return its path."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(mode)
        return path

    def commit(self, message="change"):
        """Commit every file, and return the commit's hash."""
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def configure(self, stages, **keys):
        """Write ci.yaml from Python data."""
        data = {"version": 1, "name": "project", **keys, "stages": stages}
        (self.root / "ci.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
        return self

    def load(self):
        return ci_lib.load(self.root / "ci.yaml")

    def run(self, *stages, **options):
        """Run the pipeline in this process, through the Python API."""
        run = ci_lib.run(self.load(), stages, **options)
        crashes = [stage.reason for stage in run.stages.values() if stage.blame == "ci-lib"]
        assert not crashes, crashes
        return run

    def cli(self, *arguments, **variables):
        """Run a ci-lib command to its end, and return the finished process. Its `stdout` holds the errors too."""
        with self.start(*arguments, stdout=subprocess.PIPE, **variables) as process:
            output = process.communicate()[0].decode(errors="replace")
        assert "Traceback" not in output, output
        assert "a bug in ci-lib" not in output, output
        return subprocess.CompletedProcess(process.args, process.returncode, output)

    def start(self, *arguments, stdout=subprocess.DEVNULL, **variables):
        """Start a ci-lib command, with `variables` added to its environment."""
        environment = dict(os.environ)
        for name, value in variables.items():
            environment[name] = str(value)
        return subprocess.Popen(
            [*CI_LIB, *map(str, arguments)],
            cwd=self.root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
        )

    @property
    def latest(self):
        """The link to the folder of the last run."""
        return self.root / ".ci-lib" / "latest"

    @property
    def newest(self):
        """The folder of the last run, shell or comparison."""
        return max(self.root.glob(".ci-lib/runs/*"), key=_creation_time)

    def log(self, stage):
        return (self.latest / "logs" / f"{stage}.log").read_text(errors="replace")

    def result(self):
        """Return the data of the last run's run.json."""
        return read_run(self.latest)


def _creation_time(run_folder):
    # This file is written first and never again, while the folder's own time goes on changing.
    return (run_folder / ".gitignore").stat().st_mtime_ns


def read_run(folder):
    return json.loads((folder / "run.json").read_text())


def statuses(run):
    """Return each stage's status, from a RunResult or from the data of a run.json."""
    if isinstance(run, dict):
        return {name: stage["status"] for name, stage in run["stages"].items()}
    return {name: str(stage.status) for name, stage in run.stages.items()}
