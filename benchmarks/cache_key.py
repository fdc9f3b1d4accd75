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

CACHES = {"all": True, "ignore": {"ignore": ["docs/**", "*.md"]}, "paths": {"paths": ["src/**"], "ignore": ["*.md"]}}


def stored(folder: Path, files: int) -> Project:
    stages = {name: {"run": "true", "cache": cache} for name, cache in CACHES.items()}
    project = Project(folder / f"files{files}", stages, files, name=f"files{files}")
    project.run()
    return project


def look_up(project: Project, stage: str) -> harness.Timer:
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
        small, large = stored(folder, options.files // 10), stored(folder, options.files)
        timers = lambda: large.git("status").seconds, look_up(small, "all"), *(look_up(large, name) for name in CACHES)
        status, usual, *times = harness.best(options.rounds, *timers)
    met = [
        harness.ratio(f"cache key, {options.files:,} files, cache: {cache}", seconds, "git status", status, 3)
        for cache, seconds in zip(CACHES.values(), times, strict=True)
    ]
    met.append(harness.growth("cache key", options.files, "files", usual, times[0]))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
