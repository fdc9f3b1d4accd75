"""What the first release with a history of builds wrote must go on working. The files in v5/ are never made anew."""

import json
import shutil
from pathlib import Path

import pytest

import ci_lib
from ci_lib.costs.access import add_builds
from ci_lib.costs.model import Build, BuildRecord, CompiledFile
from ci_lib.costs.times_file import read_times
from ci_lib.perf.history import open_history
from ci_lib.testing.history.access import add_to_history
from tests.compatibility.test_first_tests import content_of, first_releases_database, restore
from tests.costs.records import STAGE, latest_times, record, times_of
from tests.testing.history import records as test_records

__all__ = ["first_releases_database"]

V5 = Path(__file__).with_name("v5")
PINNED_STAGE = STAGE._replace(pipeline="pinned-builds")
GEMM = CompiledFile("gemm.c", "build/CMakeFiles/kernels.dir/gemm.c.o")
CONV = CompiledFile("conv.c", "build/CMakeFiles/kernels.dir/conv.c.o")


def test_recording_builds_changes_nothing_that_earlier_releases_know(first_releases_database):
    add_to_history(first_releases_database, [test_records.record(1, test_records.verdict("a"))])
    before = content_of(first_releases_database)

    add_builds(first_releases_database, [record(1, {"a.c": 2}, lib=3)])

    after = content_of(first_releases_database)
    assert {name: after[name] for name in before} == before
    assert latest_times(first_releases_database) == {"a.c": 2}
    with open_history(first_releases_database) as history:
        assert history.baseline("first-release", ["perf"]).series["perf"]


@pytest.fixture
def history(tmp_path):
    return restore(V5 / "history.sql", tmp_path / "home/history.sqlite")


def test_its_history_answers_the_commands(project, history):
    shutil.copytree(V5 / "project", project.root, dirs_exist_ok=True)

    def answer(command):
        return json.loads(project.cli("builds", command, "--json").stdout)

    run = ci_lib.RunResult.load(V5 / "run")
    package = run.stages["build"].package_sizes["kernels"]
    latest, _earlier = answer("sizes")
    assert (latest["size"], latest["previous_size"], latest["commit"]) == (package.size, package.main_size, run.commit)
    assert [(file["source"], file["seconds"]) for file in answer("slowest")] == [("gemm.c", 0.505), ("conv.c", 0.425)]


def test_its_file_of_times_is_read_and_its_history_takes_more_builds(history):
    run = ci_lib.RunResult.load(V5 / "run")
    assert read_times(V5 / "run" / run.stages["build"].compile_times.all_files) == {CONV: None, GEMM: 0.505}

    build = Build(run="later", started=run.started.replace(year=run.started.year + 1))
    add_builds(history, [BuildRecord(PINNED_STAGE, build, {CONV: 7, CompiledFile("new.c", "new.o"): 8})])

    assert list(times_of(history, "conv.c", PINNED_STAGE).values()) == [7, 0.425]
