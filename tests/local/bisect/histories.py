"""A library whose deb holds one file, and histories of it in which a test breaks or a benchmark slows down."""

import json
from pathlib import Path

import ci_lib

GOOD = "0 100"
FAILING = "1 100"
SLOW = "0 95"
_READ_STATE = 'read -r status rate _ < "$CI_PREFIX/opt/state"'


class Library:
    """The file `state` holds the test's exit status and the benchmark's rate. Without it, nothing builds."""

    def __init__(self, project, tmp_path):
        self.project = project
        self.builds_file = tmp_path / "builds"
        self.runs_file = tmp_path / "runs"
        self.commits = []
        self.root = ""
        self.keys = {}
        benchmark = f'{_READ_STATE}; [ $N = 2 ] || rate=100; echo "Best Perf: 1 ms, $rate TFlops, 1 GB/s, k"'
        self.stages = {
            "build": {
                "run": f"echo $CI_COMMIT >> {self.builds_file}; mkdir -p tree/opt; cp state tree/opt",
                "packages": {"lib": {"tree": "tree"}},
            },
            "test": {"install": "lib", "tests": {"all": {"runner": "programs", "path": "t/*"}}},
            "perf": {
                "install": "lib",
                "benchmarks": {"gemm": {"format": "ckprofiler", "run": benchmark, "cases": {"N": [1, 2]}}},
            },
        }
        self.write_test("exit $status")

    def write_test(self, script):
        text = f"#!/bin/bash\necho $CI_COMMIT >> {self.runs_file}\n{_READ_STATE}\n{script}\n"
        self.project.write(Path(self.root, "t/gemm"), text, mode=0o755)

    def commit(self, *states, record=False):
        """Make one commit for each state, or one that does not build for None. Return the last."""
        for state in states:
            self.project.configure(self.stages, **self.keys)
            path = self.project.write(Path(self.root, "state"), f"{state} {len(self.commits)}\n")
            if state is None:
                path.unlink()
            self.commits.append(self.project.commit(f"Commit {len(self.commits)}"))
            if record:
                self.project.run("build")
        return self.commits[-1]

    def take_builds(self):
        """Return the commits that have been compiled since the last call."""
        return _take_lines(self.builds_file)

    def take_runs(self):
        return _take_lines(self.runs_file)

    def bisect(self, stage="test", **options):
        options = {"good": self.commits[0], **(options if "benchmark" in options else {"test": "gemm", **options})}
        return ci_lib.bisect(self.project.load(), stage, **options)

    def bisect_as_json(self, *arguments):
        """Return the exit status and answer.json, after checking what was printed against that."""
        done = self.project.cli("bisect", *arguments, "--json")
        assert done.returncode in (0, 1), done.stdout
        newest = max(self.project.root.glob(".ci-lib/runs/*/answer.json"), key=lambda path: path.stat().st_mtime_ns)
        answer = json.loads(newest.read_text())
        (printed,) = [line for line in done.stdout.splitlines() if not line.startswith("Warning: ")]
        assert json.loads(printed) == {"culprit": answer["culprit"], "candidates": answer["candidates"]}
        return done.returncode, answer


def _take_lines(path):
    path.touch()
    lines = path.read_text().split()
    path.unlink()
    return lines
