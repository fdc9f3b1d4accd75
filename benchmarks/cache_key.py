"""The cache key of a large unchanged checkout, beside `git status`. Exits with 1 on a miss.

    python benchmarks/cache_key.py [--files N]

The time is that of the functions behind `ci-lib plan`, from the plan to the hit in the store.
"""

import sys
import time
from pathlib import Path

import harness
from harness import Project

import ci_lib
from ci_lib.lifecycle.cache import preview_cached_jobs
from ci_lib.lifecycle.start import plan_local_run

# Each stage has one of these values for the key `cache`.
CACHES = {
    "all": True,
    "ignore": {"ignore": ["docs/**", "*.md"]},
    "paths": {"paths": ["src/**"], "ignore": ["*.md"]},
}
MOST_TIMES_GIT_STATUS = 3


def cached_project(folder: Path, files: int) -> Project:
    """Return a project that has run once, so that the store holds each of its stages."""
    stages = {name: {"run": "true", "cache": cache} for name, cache in CACHES.items()}
    project = Project(folder / f"files{files}", stages, files, name=f"files{files}")
    project.run()
    return project


def lookup_timer(project: Project, stage: str) -> harness.Timer:
    plan = plan_local_run(ci_lib.load(project.root / "ci.yaml"), {}, [stage], None)

    def timer() -> float:
        start = time.perf_counter()
        job = preview_cached_jobs(plan, project.root, None, sys.exit).jobs[stage]
        harness.require(job.action == "cached", f"{stage}: {job.reason}")
        return time.perf_counter() - start

    return timer


def main() -> int:
    parser = harness.parser(__doc__, rounds=10)
    parser.add_argument("--files", type=int, default=50_000, help="default: %(default)s")
    options = parser.parse_args()
    with harness.scratch() as folder:
        small = cached_project(folder, options.files // 10)
        large = cached_project(folder, options.files)
        large_timers = [lookup_timer(large, stage) for stage in CACHES]
        status_seconds, small_seconds, *large_times = harness.best(
            options.rounds, lambda: large.git("status").seconds, lookup_timer(small, "all"), *large_timers
        )
    seconds_by_stage = dict(zip(CACHES, large_times, strict=True))
    verdicts = []
    for stage, seconds in seconds_by_stage.items():
        name = f"cache key, {options.files:,} files, cache: {CACHES[stage]}"
        verdicts.append(harness.ratio(name, seconds, "git status", status_seconds, MOST_TIMES_GIT_STATUS))
    verdicts.append(harness.growth("cache key", options.files, "files", small_seconds, seconds_by_stage["all"]))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
