"""A made-up history with something for every part of the site, and a way to read a site back."""

import random
from datetime import datetime, timedelta, timezone

from ci_lib.config.model import Pipeline
from ci_lib.costs.access import add_builds
from ci_lib.costs.model import Build, BuildRecord, CompiledFile, StageName
from ci_lib.outcomes.access import add_outcomes
from ci_lib.outcomes.model import Incident, Outcome
from ci_lib.perf.history import Recording, StageMeasurements, open_history
from ci_lib.results.benchmarks import BenchmarkResult, Measurement
from ci_lib.testing.history.access import add_to_history
from ci_lib.testing.history.model import Origin, SuiteName, SuiteRecord, Verdict
from ci_lib.trends.scope import Scope
from ci_lib.trends.site import read_site, write_site
from tests.report.reading import Page

NOW = datetime(2027, 3, 1, tzinfo=timezone.utc)
# There is one build every three days. All that changes does so at one of them, which is among the recent ones.
BUILDS = 24
CHANGED_AT = 16


def scope(name="project", days=30):
    return Scope(Pipeline(name=name, stages={"build": {"run": "true"}}), NOW, days)


def started(number):
    return NOW - timedelta(days=3 * (BUILDS - number), hours=-1)


def commit(number):
    return f"c{number:02}".ljust(40, "f")


def url(number):
    return f"https://jenkins.example.com/job/project/{number}/"


class History:
    """Fills a database. Every name and message in it ends in `text`."""

    def __init__(self, database, text="", url_of=url):
        self.database = database
        self.text = text
        self.url_of = url_of
        self._random = random.Random(1)

    def with_everything(self, steady_cases=1):
        self.add_benchmarks(steady_cases)
        self.add_tests()
        self.add_builds()
        self.add_outcomes()
        return self.database

    def _measured(self, value, number=0, factor=1):
        """Return a value with a little noise. From the build CHANGED_AT on, it is multiplied by the factor."""
        return value * self._random.gauss(1, 0.002) * (factor if number >= CHANGED_AT else 1)

    def _run(self, number):
        return {"run": str(number), "started": started(number), "commit": commit(number), "url": self.url_of(number)}

    def add_benchmarks(self, steady_cases=1):
        with open_history(self.database) as history:
            history.record_all(self._recording(number, steady_cases) for number in range(BUILDS))

    def _recording(self, number, steady_cases):
        factors = {"slowest": 1.5, "slower": 1.2, "faster": 0.8} | {f"M={2**n}": 1 for n in range(steady_cases)}
        measurements = []
        for case, factor in factors.items():
            measurement = Measurement(
                benchmark="gemm" + self.text,
                case=case + self.text,
                metric="time" + self.text,
                unit="ms" + self.text,
                better="lower",
                samples=(self._measured(10, number, factor),),
                status="regressed" if number == CHANGED_AT and factor > 1 else "ok",
            )
            measurements.append(measurement)
        benchmarks = {"gemm" + self.text: BenchmarkResult(complete=True, measurements=tuple(measurements))}
        stages = {"perf" + self.text: StageMeasurements("gfx90a" + self.text, benchmarks)}
        return Recording(
            "project", str(number), started(number), stages, self.text, commit(number), self.url_of(number)
        )

    def add_tests(self):
        name = SuiteName("project", self.text, "test" + self.text, "all" + self.text)
        flakes = {"often": {18, 20, 22}, "once": {23}, "long-ago": {2, 3, 4, 5}, "slow": set()}
        records = []
        for number in range(BUILDS):
            verdicts = {}
            for test, flaky_builds in flakes.items():
                is_flake = number in flaky_builds
                verdicts[test + self.text] = Verdict(
                    id=test + self.text,
                    status="flaky" if is_flake else "passed",
                    seconds=self._measured(100, number, 2) if test == "slow" else 0,
                    attempts=1 + is_flake,
                    node="gpu-1" + self.text,
                    message=f"mismatch in {number}{self.text}",
                    is_flake=is_flake,
                )
            records.append(SuiteRecord(name, Origin(**self._run(number), is_main=True), verdicts, is_whole=True))
        add_to_history(self.database, records)

    def add_builds(self, cache_hits=0):
        records = []
        for number in range(BUILDS):
            seconds = self._measured(60, number, 1.5)
            sizes = {"lib" + self.text: 1_100_000 if number >= CHANGED_AT else 1_000_000, "docs" + self.text: 5_000}
            build = Build(
                **self._run(number), package_sizes=sizes, compiled=1, compile_seconds=seconds, cache_hits=cache_hits
            )
            times = {CompiledFile("gemm.cpp" + self.text, "gemm.o"): seconds}
            records.append(BuildRecord(StageName("project", self.text, "build" + self.text), build, times))
        add_builds(self.database, records)

    def add_outcomes(self):
        def incident(node, blame, reason):
            return Incident(stage="test" + self.text, node=node + self.text, blame=blame, reason=reason + self.text)

        faults = {
            1: [incident("mended", "node", "no GPU")],
            17: [incident("sick", "node", "no GPU"), incident("well", "service", "no store")],
            19: [incident("sick", "node-or-change", "the GPU hung")],
        }
        outcomes = []
        for number in range(BUILDS):
            outcome = Outcome(
                **self._run(number),
                status="failed" if number == 20 else "passed",
                seconds=60 if number == 20 else 600,
                pull_request=number,
                attempts={node + self.text: 1 for node in ("well", "sick", "mended", "sluggish")},
                faults=faults.get(number, ()),
                slow_nodes=[incident("sluggish", "", "slow for both")] if number == 21 else (),
            )
            outcomes.append(outcome)
        add_outcomes(self.database, "project", outcomes)


def write(folder, *databases, **options):
    """Write the site of these databases, and return its pages by their names."""
    write_site(read_site(scope(**options), databases), folder)
    return pages_in(folder)


def pages_in(folder):
    return {path.name: Page(path.read_text(encoding="utf-8")) for path in sorted(folder.glob("*.html"))}
