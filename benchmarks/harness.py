"""What the benchmarks share: projects to run on, timing in turns, and one line for each verdict."""

import argparse
import compileall
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

import ci_lib

MB = 10**6
MOST_MEMORY = 150 * MB
# Ten times the size may take this many times as long.
MOST_GROWTH = 12
_FILES_IN_A_MODULE = 50
_MODULES_IN_A_PART = 20
_FILES_PER_DOCUMENT = 20
_GIT_SETTINGS = ("-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")

# A timer does some work, checks it, and returns the seconds that count.
Timer = Callable[[], float]


@dataclass(frozen=True)
class Finished:
    """A command that has succeeded."""

    seconds: float
    # The most resident bytes of the process, or of any that it waited for.
    peak: int
    # The last megabyte of what it printed.
    output: str


def parser(description: str, *, rounds: int = 0, image: bool = False) -> argparse.ArgumentParser:
    """Return a benchmark's parser, with the options --rounds and --image where they are asked for."""
    arguments = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if rounds:
        arguments.add_argument("--rounds", type=int, default=rounds, help="the best one counts (default: %(default)s)")
    if image:
        arguments.add_argument("--image", default="ci-lib-test/base", help="needs bash and dpkg (see .ci/images)")
    return arguments


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder. It also holds ci-lib's cache and history, so that the user's own play no part."""
    # pip compiles the modules too, for all but an editable install.
    compileall.compile_dir(Path(ci_lib.__file__).parent, quiet=2)
    with tempfile.TemporaryDirectory(prefix="ci-lib-bench-") as folder:
        os.environ["CI_LIB_HOME"] = f"{folder}/home"
        yield Path(folder)


def execute(*command: str | Path, cwd: Path | None = None, quiet: bool = False) -> Finished:
    """Run and measure a command. If it fails, the benchmark ends, since its time would mean nothing."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        stdout = subprocess.DEVNULL if quiet else output
        with subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=output) as process:
            # Unlike Popen.wait, wait4 tells how much memory the process used.
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        output.seek(max(0, output.tell() - MB))
        text = output.read().decode(errors="replace")
    command_line = " ".join(map(str, command))
    require(process.returncode == 0, f"{command_line} exited with {process.returncode}:\n{text[-2000:]}")
    # Linux counts ru_maxrss in units of 1,024 bytes.
    return Finished(seconds, usage.ru_maxrss * 1024, text)


def require(holds: object, otherwise: str) -> None:
    """End the benchmark with the message `otherwise`, unless `holds` is true."""
    if not holds:
        sys.exit(f"FAIL {otherwise}")


def write_yaml(path: Path, data: object) -> None:
    # The trip through JSON makes copies of repeated parts, so that they are written out and not as aliases.
    copied = json.loads(json.dumps(data))
    path.write_text(yaml.safe_dump(copied, sort_keys=False))


def in_container(image: str) -> dict[str, object]:
    """Return the keys that make a stage run in the image. Without an image there are none: it runs on the host."""
    if not image:
        return {}
    return {"image": image, "container": {"network": "none"}}


@contextmanager
def idle_container(image: str, *options: str) -> Iterator[str]:
    """Yield the id of a running container that does nothing."""
    started = execute("docker", "run", "--detach", "--network=none", *options, image, "sleep", "3600")
    container = started.output.split()[-1]
    try:
        yield container
    finally:
        execute("docker", "rm", "--force", container)


class Project:
    """A committed checkout of `files` files, ci.yaml included."""

    def __init__(self, root: Path, /, stages: Mapping[str, object], files: int = 10, **keys: object) -> None:
        self.root = root
        self._stages = list(stages)
        root.mkdir()
        write_yaml(root / "ci.yaml", {"version": 1, "name": "bench", **keys, "stages": stages})
        for number in range(files - 1):
            _write_source_file(root, number)
        self.git("init", "--quiet", "--initial-branch=main")
        # This threshold puts the files straight into a pack, as in a clone.
        self.git("-c", "core.bigFileThreshold=1", "add", "--all")
        self.git("commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=Start")

    def git(self, *arguments: str) -> Finished:
        return execute("git", *_GIT_SETTINGS, *arguments, cwd=self.root)

    def ci_lib(self, *arguments: str, quiet: bool = False) -> Finished:
        return execute(sys.executable, "-m", "ci_lib", *arguments, cwd=self.root, quiet=quiet)

    def run(self, runtime: str = "docker", *, cached: str = "", quiet: bool = False) -> Finished:
        """Run the stages one at a time. Each must pass, except that the one named by `cached` must be cached."""
        finished = self.ci_lib("run", "-j", "1", "--runtime", runtime, quiet=quiet)
        expected = dict.fromkeys(self._stages, "passed")
        if cached:
            expected[cached] = "cached"
        statuses = {name: stage["status"] for name, stage in self.results().items()}
        require(statuses == expected, f"the stages ended as {statuses}")
        return finished

    @property
    def latest(self) -> Path:
        return self.root / ".ci-lib/latest"

    def results(self) -> dict[str, dict]:
        """Return the stages of the last run, as run.json has them."""
        return json.loads((self.latest / "run.json").read_text())["stages"]


def _write_source_file(root: Path, number: int) -> None:
    module = number // _FILES_IN_A_MODULE
    part = module // _MODULES_IN_A_PART
    suffix = "md" if number % _FILES_PER_DOCUMENT == 0 else "cpp"
    path = root / f"src/part{part}/module{module}/source_{number}.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"int function_{number}();\n" * 40)
    # git reads a file again for as long as it is as new as the index.
    a_minute_ago = time.time() - 60
    os.utime(path, (a_minute_ago, a_minute_ago))


def best(rounds: int, *timers: Timer) -> list[float]:
    """Return each timer's least time. They take turns, so that a busy spell slows all alike and spoils few rounds."""
    least_times = [math.inf] * len(timers)
    for _ in range(rounds):
        for index, timer in enumerate(timers):
            least_times[index] = min(least_times[index], timer())
    return least_times


def verdict(met: bool, text: str) -> bool:
    """Print a line that says whether a target is met, and return whether it is."""
    word = "ok" if met else "MISS"
    print(f"{word:4} {text}", flush=True)
    return met


def ratio(name: str, seconds: float, beside: str, others: float, limit: float) -> bool:
    """Print and return whether `seconds` is at most `limit` times `others`, which is the time of `beside`."""
    figures = f"{_duration(seconds)}, {seconds / others:.3g} times {beside} ({_duration(others)}; limit {limit:g})"
    # A time that is a difference of two can come out below zero, which is noise and no pass.
    return verdict(0 < seconds <= limit * others, f"{name}: {figures}")


def growth(name: str, size: int, unit: str, usual: float, tenfold: float) -> bool:
    """Print and return whether time grows in step with size. `tenfold` is the time at `size`; `usual`, at a tenth."""
    return ratio(f"{name}, {size:,} {unit}", tenfold, f"{size // 10:,} {unit}", usual, MOST_GROWTH)


def memory(name: str, peak: int, limit: int = MOST_MEMORY) -> bool:
    """Print and return whether a peak of memory, in bytes, is within the limit."""
    return verdict(peak < limit, f"{name}: peak {peak / MB:.0f} MB (limit {limit // MB})")


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.2f} s"
