"""Memory, time and disk for the trends of 1,302 cases and 5,000 tests over 1,000 builds. Exits with 1 on a miss.

    python benchmarks/trends_scale.py [--keep FOLDER]

Recording every build as a run does would take minutes. So only the latest are recorded in that way, and the rows of the
earlier ones are written straight into SQLite. That also spares the tests from pruning, which would keep 400 builds.
"""

import hashlib
import json
import multiprocessing
import random
import resource
import sqlite3
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import harness

from ci_lib.costs.access import add_builds
from ci_lib.costs.model import Build, BuildRecord, CompiledFile, StageName
from ci_lib.database import columns
from ci_lib.database.model import Database
from ci_lib.outcomes.access import add_outcomes
from ci_lib.outcomes.model import Incident, Outcome
from ci_lib.perf.history import Recording, StageMeasurements, open_history
from ci_lib.results.benchmarks import BenchmarkResult, Measurement
from ci_lib.testing.history.access import add_to_history
from ci_lib.testing.history.model import Origin, SuiteName, SuiteRecord, Verdict

BUILDS = 1_000
CASES = 1_302
TESTS = 5_000
FILES = 8_000
NODES = 40
PULL_REQUESTS_PER_BUILD = 3
MOST_MEMORY = 500 * harness.MB
MOST_DISK = 50 * harness.MB

# These many of the latest builds go through ci-lib's own writers.
RECORDED_BUILDS = 12
REGRESSED_AT = BUILDS - 3
# One case in this many regresses there, and one test in this many is flaky.
ONE_IN = 20
NOW = datetime.now(timezone.utc)


def run_of(build: int) -> dict[str, object]:
    return {
        "run": str(build),
        "started": NOW - timedelta(hours=4 * (BUILDS - build)),
        "commit": hashlib.sha256(str(build).encode()).hexdigest()[:40],
        "url": f"https://jenkins.example.com/job/ck/job/develop/{build}/",
    }


def value_of(case: int, build: int, rng: random.Random) -> float:
    """Return a value with 1% of noise. Each case gets faster every few hundred builds, and some regress at the end."""
    level = (50 + case) * 1.1 ** ((build + case) // 300)
    if case % ONE_IN == 0 and build >= REGRESSED_AT:
        level *= 0.8
    return level * rng.gauss(1, 0.01)


def recording_of(build: int, rng: random.Random) -> Recording:
    measurements = [
        Measurement(
            benchmark="gemm",
            case=f"DATATYPE=fp16, LAYOUT=1, M={64 * (case + 1)}, N=4096, K=4096",
            metric="tflops",
            unit="TFlops",
            better="higher",
            samples=(value_of(case, build, rng),),
            status="regressed" if case % ONE_IN == 0 and build == REGRESSED_AT else "ok",
        )
        for case in range(CASES)
    ]
    stage = StageMeasurements("gfx942", {"gemm": BenchmarkResult(complete=True, measurements=tuple(measurements))})
    run = run_of(build)
    return Recording("bench", run["run"], run["started"], {"perf": stage}, commit=run["commit"], url=run["url"])


def add_earlier_measurements(connection: sqlite3.Connection, rng: random.Random) -> None:
    runs = []
    for build in range(BUILDS - RECORDED_BUILDS):
        run = run_of(build)
        time = columns.to_microseconds(run["started"])
        details = json.dumps({"commit": run["commit"], "url": run["url"]})
        statement = "INSERT INTO ci_lib_runs (digest, time, details) VALUES (?, ?, ?)"
        runs.append((time, connection.execute(statement, (str(build), time, details)).lastrowid))
    series_ids = connection.execute("SELECT id FROM ci_lib_series ORDER BY id").fetchall()
    for case, (series_id,) in enumerate(series_ids):
        rows = [(series_id, *run, value_of(case, build, rng)) for build, run in enumerate(runs)]
        connection.executemany(
            "INSERT INTO ci_lib_measurements (series_id, time, run_id, value, better, status, complete) "
            "VALUES (?, ?, ?, ?, 'higher', 'ok', 1)",
            rows,
        )


def suite_record(build: int, rng: random.Random) -> SuiteRecord:
    verdicts = {}
    for number in range(TESTS):
        test_id = f"test_gemm_{number // 50}:Shapes/GemmUniversal.MatchesReference/{number}"
        is_flake = number % ONE_IN == 0 and rng.random() < 0.5
        seconds = round(TESTS / (number + 1) * rng.gauss(1, 0.03), 3)
        status = "flaky" if is_flake else "passed"
        verdicts[test_id] = Verdict(test_id, status, seconds, 1 + is_flake, "gpu-01", is_flake=is_flake)
    return SuiteRecord(SuiteName("bench", "", "test", "all"), Origin(**run_of(build), is_main=True), verdicts, True)


def add_earlier_verdicts(connection: sqlite3.Connection) -> None:
    """Give each earlier build the verdicts of one of the recorded ones."""
    recorded = connection.execute("SELECT id, suite_id, page_count FROM ci_lib_test_runs").fetchall()
    for build in range(BUILDS - RECORDED_BUILDS):
        recorded_id, suite_id, page_count = recorded[build % len(recorded)]
        origin = Origin(**run_of(build), is_main=True)
        run_id = connection.execute(
            "INSERT INTO ci_lib_test_runs (suite_id, digest, time, is_main, is_whole, test_count, page_count, details) "
            "VALUES (?, ?, ?, 1, 1, ?, ?, ?)",
            (
                suite_id,
                str(build),
                columns.to_microseconds(origin.started),
                TESTS,
                page_count,
                origin.model_dump_json(),
            ),
        ).lastrowid
        connection.execute(
            "INSERT INTO ci_lib_test_verdicts SELECT ?, page, content FROM ci_lib_test_verdicts WHERE run_id = ?",
            (run_id, recorded_id),
        )


def build_records(rng: random.Random) -> Iterator[BuildRecord]:
    """Yield every build. One in a hundred has the times of single files, since the site reads only two such builds."""
    times = {CompiledFile(f"src/instance_{n}.cpp", f"{n}.o"): rng.lognormvariate(3, 1) for n in range(FILES)}
    total = sum(times.values())
    for build in range(BUILDS):
        sizes = {"tests": 10**9 + build * 10**6, "profiler": 10**8}
        details = Build(
            **run_of(build), package_sizes=sizes, compiled=FILES, compile_seconds=total * rng.gauss(1, 0.03)
        )
        yield BuildRecord(StageName("bench", "", "build"), details, times if build % 100 == 99 else {})


def outcomes(rng: random.Random) -> Iterator[Outcome]:
    for build in range(BUILDS):
        for number in range(1 + PULL_REQUESTS_PER_BUILD):
            nodes = [f"gpu-{node:02}" for node in rng.sample(range(NODES), 10)]
            faults = [Incident(stage="test", node=node, blame="node", reason="no GPU") for node in nodes]
            yield Outcome(
                **run_of(build) | {"run": f"{build}-{number}"},
                status="passed",
                seconds=rng.lognormvariate(8, 0.5),
                pull_request=number or None,
                is_main=not number,
                attempts=dict.fromkeys(nodes, 1),
                faults=[fault for fault in faults if rng.random() < 0.02],
            )


def fill(path: Path) -> None:
    rng = random.Random(1)
    database = Database(f"sqlite:///{path}")
    latest_builds = range(BUILDS - RECORDED_BUILDS, BUILDS)
    with open_history(database) as history:
        history.record_all(recording_of(build, rng) for build in latest_builds)
    add_to_history(database, [suite_record(build, rng) for build in latest_builds])
    add_builds(database, build_records(rng))
    add_outcomes(database, "bench", outcomes(rng))
    with closing(sqlite3.connect(path)) as connection, connection:
        add_earlier_measurements(connection, rng)
        add_earlier_verdicts(connection)


def processor_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the site there, to look at it")
    options = parser.parse_args()
    with harness.scratch() as folder:
        history = folder / "history.sqlite"
        # A process inherits the peak of the one that starts it, so this one must stay small.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(fill, history).result()
        print(f"     the history takes {history.stat().st_size / harness.MB:.0f} MB", flush=True)

        site = options.keep.resolve() if options.keep else folder / "site"
        project = harness.Project(folder / "project", {"build": {"run": "true"}})
        seconds_before = processor_seconds_of_children()
        finished = project.ci_lib("trends", "--database", f"sqlite:///{history}", "--out", str(site))
        processor_seconds = processor_seconds_of_children() - seconds_before

        whole_chart = f"A chart of {BUILDS:,} builds"
        chart_count = sum(page.read_text().count(whole_chart) for page in site.glob("benchmark-*.html"))
        harness.require(chart_count == CASES, f"{chart_count} cases have a chart of every build")
        harness.require(whole_chart in (site / "tests.html").read_text(), "the tests lack builds")
        sizes = [file.stat().st_size for file in site.iterdir()]

    print(f"     written in {finished.seconds:.1f} s, with {processor_seconds:.1f} s of processor time")
    disk_text = (
        f"the site: {len(sizes)} files, {sum(sizes) / harness.MB:.1f} MB (limit {MOST_DISK // harness.MB}), "
        f"the largest {max(sizes) / harness.MB:.2f} MB"
    )
    targets_met = [
        harness.memory("writing the site", finished.peak, MOST_MEMORY),
        harness.verdict(sum(sizes) < MOST_DISK, disk_text),
    ]
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main())
