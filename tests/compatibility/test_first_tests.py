"""What the first release with suites of tests wrote must go on working. The files in v3/ are never made anew."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

import ci_lib
from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.perf.history import open_engine, open_history
from ci_lib.perf.history import tables as benchmark_tables
from ci_lib.results.tests import read_results
from ci_lib.testing.history.access import add_to_history
from tests.support.project import read_run
from tests.support.suites import verdicts
from tests.testing.history.records import SUITE, past_verdicts, read_suite, record, verdict

V1 = Path(__file__).with_name("v1")
V3 = Path(__file__).with_name("v3")
PINNED_SUITE = SUITE._replace(pipeline="pinned-tests")


def restore(dump, path):
    """Make an SQLite file from a dump, and return it as a database."""
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump.read_text())
    return Database(f"sqlite:///{path}")


def content_of(database):
    """Return the columns and the rows of each table."""
    metadata = sa.MetaData()
    with open_engine(database) as engine, engine.connect() as session:
        metadata.reflect(session)
        return {
            name: (
                [f"{column.name} {column.type} {column.nullable}" for column in table.columns],
                session.execute(table.select().order_by(*table.primary_key)).all(),
            )
            for name, table in metadata.tables.items()
        }


@pytest.fixture(params=["sqlite", "mariadb", "postgresql"])
def first_releases_database(request, tmp_path):
    """The history of v1/ on each kind of database. A server gets its tables from that release's one migration."""
    original = restore(V1 / "history.sql", tmp_path / "history.sqlite")
    if request.param == "sqlite":
        return original
    database = request.getfixturevalue(request.param).database()
    content = content_of(original)
    with open_history(database), open_engine(database) as engine, engine.begin() as session:
        for name, table in benchmark_tables.metadata.tables.items():
            _columns, rows = content[name]
            for row in rows:
                session.execute(table.insert(), row._asdict())
    return database


def test_recording_tests_changes_nothing_that_the_first_release_knows(first_releases_database):
    before = content_of(first_releases_database)

    add_to_history(first_releases_database, [record(1, verdict("a", "flaky"))])

    after = content_of(first_releases_database)
    assert {name: after[name] for name in before} == before
    assert after["ci_lib_version"][1] == [("0001",)]
    assert [past.verdict for past in past_verdicts(first_releases_database, "a")] == [verdict("a", "flaky")]
    with open_history(first_releases_database) as history:
        (series,) = history.baseline("first-release", ["perf"]).series["perf"]
    assert series.values == (100,) * 5


@pytest.fixture
def old(project, tmp_path):
    shutil.copytree(V3 / "project", project.root, dirs_exist_ok=True)
    project.commit()
    restore(V3 / "history.sql", tmp_path / "home/history.sqlite")
    return project


def test_its_history_answers_the_commands(old):
    def answer(*arguments):
        return json.loads(old.cli("tests", *arguments, "--json").stdout)

    run = read_run(V3 / "run")
    assert [(test["id"], test["flakes"]) for test in answer("flaky", "--days", 36_500)] == [("unlucky", 2)]
    assert answer("slowest")[0]["id"] == "slow"
    latest, _earlier = answer("history", "broken")
    assert (latest["status"], latest["message"]) == ("failed", "error: wrong answer")
    assert (latest["commit"], latest["node"]) == (run["commit"], "gpu-01")


def test_its_history_has_times_and_takes_more_runs(old):
    database = default_database()
    started = ci_lib.RunResult.load(V3 / "run").started
    add_to_history(database, [record(1, verdict("slow", "failed"), name=PINNED_SUITE, started=started)])

    estimates = read_suite(database, lambda reader, suite_id: reader.estimates(suite_id), PINNED_SUITE)
    assert 0.3 <= estimates.as_times(10).of("slow") < 1
    assert len(past_verdicts(database, "slow", PINNED_SUITE)) == 3


def test_its_run_opens_whole():
    def is_within(written, read):
        if isinstance(written, dict):
            # A key whose value is null may be left out.
            return all(is_within(written[key], read.get(key)) for key in written)
        if isinstance(written, list):
            return all(is_within(*pair) for pair in zip(written, read, strict=True))
        return written == read

    assert is_within(read_run(V3 / "run"), ci_lib.RunResult.load(V3 / "run").model_dump(mode="json"))
    path = V3 / "run/tests/test.2of2.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert is_within(lines, [result.model_dump(mode="json") for result in read_results(path)])


def test_its_deb_gives_the_same_verdicts(old):
    old.run("test", packages_from=V3 / "run", runtime="host")

    assert verdicts(old) == {
        "reads_generated_file": "passed",
        "slow": "passed",
        "unlucky": "flaky: failure",
        "broken": "failed: failure",
        "skips": "skipped",
    }
