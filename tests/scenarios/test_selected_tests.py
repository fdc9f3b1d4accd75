"""Builds that compile and test only what a change reaches."""

import pytest

from ci_lib.database.model import Database
from tests.costs.records import builds_in, times_of
from tests.simulator import PullRequest
from tests.support.farm import archived_results, nodes_of
from tests.support.project import read_run, statuses
from tests.support.selection import append, require_build_tools, selecting_stages, write_sources

SHARDS = ["test.1of2", "test.2of2"]


@pytest.fixture
def store(project, tmp_path):
    require_build_tools()
    write_sources(project)
    folder = tmp_path / "store"
    folder.mkdir()
    stages = selecting_stages(test={"shards": 2}) | {"merge": {"needs": "test", "run": "true"}}
    perf = {"database": history_in(tmp_path).url}
    project.configure(stages, store={"url": str(folder)}, perf=perf, jenkins={"fork_host_stages": True})
    return folder


def history_in(tmp_path):
    return Database(f"sqlite:///{tmp_path}/history.sqlite")


def records_in(store):
    return sorted(store.glob("ci-lib-records-v1/*/builds/*"))


def test_a_shard_that_no_change_reaches_takes_no_agent(project, make_job, store):
    job = make_job(project)
    main = job.build()
    assert (main.result, len(records_in(store))) == ("SUCCESS", 1), main.log

    project.git("switch", "--create", "topic")
    append(project, "docs/index.md", "More.")
    project.commit()
    build = job.build(branch="topic")
    assert build.result == "SUCCESS", build.log
    run = read_run(build.artifacts)
    assert statuses(run) == {"build": "passed", **dict.fromkeys(SHARDS, "cached"), "merge": "passed"}
    assert [nodes_of(build, shard) for shard in SHARDS] == [[], []]
    assert archived_results(build, SHARDS[0]) == dict.fromkeys(["gemm", "conv", "plain"], "unchanged")
    assert build.tests == (3, 0, 3)

    project.write("include/gemm.h", "#define RESULT 1\n")
    project.commit()
    build = job.build(branch="topic")
    assert (build.result, build.tests) == ("FAILURE", (3, 1, 2)), build.log
    assert sorted(len(nodes_of(build, shard)) for shard in SHARDS) == [0, 1]
    assert "1 of 3 tests, 2 of 5 compilations" in build.log
    assert len(records_in(store)) == 1


@pytest.mark.simulator_only("it needs pull requests")
@pytest.mark.parametrize("fork", [None, "stranger"])
def test_a_pull_request_reads_the_records_and_writes_none(project, make_job, store, fork, tmp_path):
    job = make_job(project)
    assert job.build().result == "SUCCESS"
    files_of_main = {path: path.read_bytes() for path in store.glob("ci-lib-records-v1/**/*.gz")}
    project.git("switch", "--create", "topic")
    append(project, "conv.c", "\n")
    project.commit()

    build = job.build(pull_request=PullRequest(1, source="topic", fork=fork))

    assert (build.result, build.tests) == ("SUCCESS", (3, 0, 2)), build.log
    assert {path: path.read_bytes() for path in store.glob("ci-lib-records-v1/**/*.gz")} == files_of_main
    (of_main,) = builds_in(history_in(tmp_path))
    assert list(times_of(history_in(tmp_path), "conv.c")) == [of_main.run]
    # The pull request's package holds only one of the tests.
    assert list(of_main.package_sizes) == ["tests"]
    assert read_run(build.artifacts)["stages"]["build"]["package_sizes"]["tests"]["main_size"] is None
