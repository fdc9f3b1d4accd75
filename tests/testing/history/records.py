"""Made-up runs of a suite, and short ways to read them back."""

from datetime import datetime, timedelta, timezone

from ci_lib.testing.history.access import read_history
from ci_lib.testing.history.model import Origin, SuiteName, SuiteRecord, Verdict

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
SUITE = SuiteName("project", "", "test", "all")


def verdict(test_id, status="passed", seconds=1.0):
    return Verdict(test_id, status, seconds, attempts=1, node="gpu-01", is_flake=status == "flaky")


def origin(number, **fields):
    """Return run `number` of the main branch, which starts that many days after the first."""
    defaults = {
        "run": f"build-{number}",
        "started": START + timedelta(days=number),
        "url": f"https://jenkins.example.com/job/project/{number}/",
        "commit": f"commit-{number}",
        "is_main": True,
    }
    return Origin(**defaults | fields)


def record(number, *verdicts, name=SUITE, is_whole=True, **fields):
    return SuiteRecord(name, origin(number, **fields), {verdict.id: verdict for verdict in verdicts}, is_whole)


def read_suite(database, query, name=SUITE):
    return read_history(database, lambda reader: query(reader, reader.suite_ids(name.pipeline)[name]))


def past_verdicts(database, test_id, name=SUITE):
    """Return the test's verdicts, oldest first."""
    found = read_suite(database, lambda reader, suite_id: reader.verdicts_of_test(name, suite_id, test_id), name)
    return sorted(found, key=lambda past: past.origin.started)


def runs_of(database, test_id):
    return [int(past.origin.run.removeprefix("build-")) for past in past_verdicts(database, test_id)]


def times(database, most_tests=100):
    return read_suite(database, lambda reader, suite_id: reader.estimates(suite_id)).as_times(most_tests)
