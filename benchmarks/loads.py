"""Runs that do next to nothing, so that their time is ci-lib's own. Without an image they are on the host."""

from pathlib import Path

import harness
from harness import Project


def empty_stages(folder: Path, count: int, image: str = "") -> harness.Timer:
    """Return a timer for a run of `count` stages that do nothing."""
    stage = {"run": "true", **harness.in_container(image)}
    project = Project(folder / f"stages{count}", {f"stage{number}": stage for number in range(count)})

    def run() -> float:
        seconds = project.run().seconds
        for result in project.results().values():
            ran_in_container = bool(result.get("image"))
            harness.require(ran_in_container == bool(image), "a stage ran in the wrong place")
        return seconds

    return run


def benchmark_cases(folder: Path, count: int, image: str = "") -> harness.Timer:
    """Return a timer for a run of `count` benchmark cases. Each run is recorded, so later ones have a history."""
    sizes = list(range(1, count + 1))
    benchmark = {
        "format": "regex",
        "run": 'echo "took $SIZE ms"',
        "cases": {"SIZE": sizes},
        "metrics": {"time": {"pattern": r"took (\d+) ms", "better": "lower"}},
    }
    stage = {"benchmarks": {"echo": benchmark}, **harness.in_container(image)}
    project = Project(folder / f"cases{count}", {"perf": stage}, name=f"cases{count}")

    def run() -> float:
        seconds = project.run().seconds
        measurements = project.results()["perf"]["benchmarks"]["echo"]["measurements"]
        samples = [measurement["samples"] for measurement in measurements]
        harness.require(samples == [[size] for size in sizes], "cases are missing")
        return seconds

    return run
