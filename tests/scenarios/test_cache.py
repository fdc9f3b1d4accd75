"""The cache, the store and the registry."""

import pytest

from tests.simulator import Agent, PullRequest
from tests.support.farm import archived_log, nodes_of, publish
from tests.support.project import read_run, statuses

BUILD = {
    "agent": "builder",
    "run": "env; mkdir -p tree/opt; cp main.c tree/opt; echo out > made",
    "packages": {"lib": {"tree": "tree"}},
    "outputs": "made",
    "cache": {"paths": "main.c"},
}
TEST = {"agent": "tester", "install": "lib", "run": 'cat "$CI_PREFIX/opt/main.c" made'}


@pytest.fixture
def agents(tmp_path):
    """Each is a machine with a cache of its own."""
    return [Agent(name, env={"CI_LIB_HOME": tmp_path / name}) for name in ("control", "builder", "tester")]


@pytest.fixture
def farm(project, make_job, agents):
    def make(stages=(), credentials=None, **keys):
        project.write("main.c", "one\n")
        project.configure({"build": BUILD, "test": TEST, **dict(stages)}, jenkins={"agent": "control"}, **keys)
        return make_job(project, agents, credentials=credentials)

    return make


def ended(build):
    return statuses(read_run(build.artifacts))


def test_with_s3_and_a_registry_a_second_build_takes_no_build_agent(project, farm, docker, image, s3, registry):
    project.write("Dockerfile", f"FROM {image}\nLABEL unique={s3.prefix}\n")
    repository = registry.repository()
    job = farm(
        store={"url": s3.url, "endpoint": s3.endpoint, "credentials": "s3"},
        images={"tools": {"dockerfile": "Dockerfile", "registry": repository, "credentials": "registry"}},
        defaults={"image": "tools", "agent": "builder"},
        credentials={
            "s3": {"kind": "password", "user": s3.access_key, "password": s3.secret_key},
            "registry": {"kind": "password", "user": registry.user, "password": registry.password},
        },
    )

    first = job.build()
    assert ended(first) == {"image-tools": "passed", "build": "passed", "test": "passed"}, first.log
    docker.images.remove(read_run(first.artifacts)["stages"]["test"]["image"]["id"], force=True)
    second = job.build()

    run = read_run(second.artifacts)
    assert (second.result, statuses(run)) == ("SUCCESS", {"image-tools": "cached", "build": "cached", "test": "passed"})
    assert [node for _, node in second.nodes] == ["control", "tester", "control"]
    assert "one\nout\n" in archived_log(second, "test")
    assert run["stages"]["test"]["image"]["digest"].startswith(f"{repository}@sha256:")
    for build in first, second:
        assert list(build.stashes) == ["plan"]
        assert not list(build.artifacts.rglob("*.deb"))
        assert s3.secret_key not in build.log and registry.password not in build.log
    docker.images.remove(run["stages"]["test"]["image"]["id"], force=True)


def test_without_a_store_the_same_agent_compiles_nothing_and_stashes(farm):
    job = farm()
    job.build()

    second = job.build()

    assert (second.result, ended(second)) == ("SUCCESS", {"build": "cached", "test": "passed"})
    assert (nodes_of(second, "build"), "packages-lib" in second.stashes) == (["builder"], True)
    assert "step 1" not in archived_log(second, "build")


@pytest.mark.simulator_only("it needs pull requests")
def test_what_a_pull_request_stored_is_its_own_and_a_fork_stores_nothing(project, farm, tmp_path):
    (tmp_path / "store").mkdir()
    job = farm(store={"url": str(tmp_path / "store")})
    project.configure({"build": BUILD}, jenkins={"fork_host_stages": True}, store={"url": str(tmp_path / "store")})
    publish(project)
    project.git("branch", "topic")

    fork = job.build(pull_request=PullRequest(3, source="topic", fork=True))
    assert ("packages-lib" in fork.stashes, list((tmp_path / "store").iterdir())) == (True, [])

    first, again, other = (job.build(pull_request=PullRequest(number, source="topic")) for number in (1, 1, 2))
    assert [ended(build)["build"] for build in (first, again, other, job.build())] == [
        *("passed", "cached", "passed", "passed")
    ]


def test_with_a_folder_store_cached_stages_show_as_skipped_and_what_needs_them_runs_once(farm, tmp_path):
    (tmp_path / "store").mkdir()
    docs = {"agent": "builder", "run": "true", "cache": {"paths": "main.c"}}
    job = farm({"docs": docs, "test": {**TEST, "needs": "docs"}}, store={"url": str(tmp_path / "store")})
    job.build()

    second = job.build()

    assert ended(second) == {"build": "cached", "docs": "cached", "test": "passed"}, second.log
    assert second.nodes == [("plan", "control"), ("test", "tester"), ("report", "control")]
    assert (second.stages["build"], second.stages["docs"]) == ("SKIPPED", "SKIPPED")
    assert "one\nout\n" in archived_log(second, "test")


def test_a_cached_stage_is_blocked_by_a_need_that_fails(project, farm, tmp_path):
    (tmp_path / "store").mkdir()
    job = farm(
        {"lint": {"run": "test ! -e bad"}, "build": {**BUILD, "needs": "lint"}}, store={"url": f"{tmp_path}/store"}
    )
    job.build()
    project.write("bad", "")
    project.commit()

    assert ended(job.build()) == {"lint": "failed", "build": "blocked", "test": "blocked"}


def test_with_the_store_down_packages_are_stashed_and_a_large_one_is_warned_of(farm, tmp_path):
    large = {**BUILD, "run": [BUILD["run"], "truncate --size 101M large"], "outputs": ["made", "large"]}

    build = farm({"build": large}, store={"url": str(tmp_path / "not mounted")}).build()

    assert (build.result, len(nodes_of(build, "build"))) == ("SUCCESS", 1)
    assert "build passed, but was not stored" in build.log
    assert "MB through the Jenkins controller" in build.log
