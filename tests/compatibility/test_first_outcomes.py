"""What the first release with a history of outcomes wrote must go on working. The files in v7/ are never made anew."""

import shutil
from pathlib import Path

import pytest

from ci_lib.outcomes.access import add_outcomes
from ci_lib.perf.history import open_history
from tests.compatibility.test_first_tests import V1, V3, content_of, first_releases_database, restore
from tests.outcomes.records import outcome, outcomes_in
from tests.trends.histories import pages_in, write

__all__ = ["first_releases_database"]

V5 = Path(__file__).with_name("v5")
V7 = Path(__file__).with_name("v7")


def test_recording_outcomes_changes_nothing_that_earlier_releases_know(first_releases_database):
    before = content_of(first_releases_database)

    add_outcomes(first_releases_database, "project", [outcome(1)])

    after = content_of(first_releases_database)
    assert {name: after[name] for name in before} == before
    assert outcomes_in(first_releases_database) == [outcome(1)]
    with open_history(first_releases_database) as history:
        assert history.baseline("first-release", ["perf"]).series["perf"]


def test_its_history_gives_a_site_and_takes_more_runs(project, tmp_path):
    history = restore(V7 / "history.sql", tmp_path / "home/history.sqlite")
    shutil.copytree(V7 / "project", project.root, dirs_exist_ok=True)

    project.cli("trends", "--out", "site", "--days", "36500")
    add_outcomes(history, "pinned-outcomes", [outcome(400)])

    pages = pages_in(project.root / "site")
    assert "1 fault gpu-01 the connection to the agent was lost" in pages["index.html"].text
    assert "1 slow stage gpu-02" in pages["index.html"].text
    assert "Pull requests 12m" in pages["runs.html"].text
    assert "The main branch 1h 30m" in pages["runs.html"].text
    assert "1 fault A service" in pages["nodes.html"].text
    assert len(outcomes_in(history, "pinned-outcomes")) == 4


@pytest.mark.parametrize(
    ("folder", "pipeline", "page", "text"),
    [
        (V1, "first-release", "benchmarks.html", "Last measured"),
        (V3, "pinned-tests", "tests.html", "The sum of"),
        (V5, "pinned-builds", "builds.html", "gemm.c"),
    ],
)
def test_each_earlier_history_gives_a_site_and_stays_as_it_is(tmp_path, folder, pipeline, page, text):
    history = restore(folder / "history.sql", tmp_path / "history.sqlite")
    before = content_of(history)

    pages = write(tmp_path / "site", history, name=pipeline, days=36_500)

    assert text in pages[page].text
    assert content_of(history) == before
