"""From a tag to apt, in whole builds."""

import json

import pytest

import ci_lib
from tests.simulator import Agent, PullRequest
from tests.support import controller, selection
from tests.support.apt import AptClient, client_of, files_in
from tests.support.controller.git_server import serve_repositories
from tests.support.farm import archived_results, gpu_agent, nodes_of, publish
from tests.support.project import read_run, statuses
from tests.support.releases import release_stages, write_sources
from tests.support.rest.site import open_sandbox
from tests.support.suites import write_programs


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "repository"


@pytest.fixture
def credentials(secret_key):
    return {"apt-signing-key": {"kind": "file", "content": secret_key.decode()}}


def build_tag(project, job, tag):
    project.git("tag", tag)
    return job.build(tag=tag)


def test_a_green_tag_is_published_and_a_red_one_is_not(
    project, make_job, tmp_path, repository, credentials, secret_key
):
    write_sources(project)
    on_gpu = {"agent": "card", "gpu": "amd", "shards": 2}
    release = {"needs": "approve", "agent": "control", "run": "env | tee environment", "artifacts": "environment"}
    stages = release_stages({"url": str(repository)}, build={"agent": "control"}, test=on_gpu, release=release)
    stages["approve"] = {"needs": "test", "agent": "control", "run": "true"}
    project.configure(stages, jenkins={"agent": "control"})
    job = make_job(project, [Agent("control"), gpu_agent(tmp_path, "gpu-1")], credentials=credentials)

    green = build_tag(project, job, "v1.0.0")

    assert green.result == "SUCCESS", green.log
    assert (
        client_of(repository).download("gemm") == (green.artifacts / "packages/gemm/gemm_1.0.0_amd64.deb").read_bytes()
    )
    [provenance] = repository.glob("pool/**/*.intoto.jsonl")
    details = json.loads(provenance.read_text())["predicate"]["runDetails"]
    assert details["metadata"]["invocationId"] == read_run(green.artifacts)["url"]
    gpus = {stage["name"]: [gpu["arch"] for gpu in stage["annotations"]["gpus"]] for stage in details["byproducts"]}
    assert gpus == {"build": [], "test.1of2": ["gfx90a"], "test.2of2": ["gfx90a"], "approve": []}
    shown = b"".join([green.log.encode(), *files_in(green.artifacts).values()])
    assert (secret_key.splitlines()[2] in shown, b"CI_LIB_APT_KEY=" in shown) == (False, False)

    published = files_in(repository)
    write_programs(project, other="false")
    project.commit()
    red = build_tag(project, job, "v1.0.1")

    assert (red.result, statuses(read_run(red.artifacts))["release"]) == ("FAILURE", "blocked")
    assert files_in(repository) == published


def test_a_tag_of_a_commit_that_main_has_built_compiles_nothing(project, make_job, tmp_path, credentials, public_s3):
    builds = tmp_path / "builds"
    write_sources(project)
    apt = {"url": public_s3.url, "endpoint": public_s3.endpoint, "credentials": "s3"}
    stages = release_stages(apt, build={"cache": True, "agent": "builder"})
    stages["build"]["run"] += f" && echo >> {builds}"
    (tmp_path / "store").mkdir()
    project.configure(stages, store={"url": str(tmp_path / "store")})
    credentials["s3"] = {"kind": "password", "user": public_s3.access_key, "password": public_s3.secret_key}
    job = make_job(project, [Agent("builder", executors=2)], credentials=credentials)
    assert statuses(read_run(job.build().artifacts)) == {"build": "passed", "test": "passed", "release": "skipped"}

    tagged = build_tag(project, job, "v2.0-rc1")
    again = job.build(tag="v2.0-rc1")

    assert statuses(read_run(tagged.artifacts)) == {"build": "cached", "test": "passed", "release": "passed"}, (
        tagged.log
    )
    assert read_run(again.artifacts)["stages"]["release"]["reason"] == "already published to stable/main"
    assert builds.read_text() == "\n"
    sources = public_s3.client.get_object(Bucket=public_s3.bucket, Key=f"{public_s3.prefix}/stable.sources")
    assert AptClient(tmp_path / "client", sources["Body"].read().decode()).update().versions("gemm") == ["2.0~rc1"]


@pytest.mark.simulator_only("it needs pull requests")
def test_a_branch_that_publishes_runs_every_test_and_a_pull_request_publishes_nothing(
    project, make_job, tmp_path, repository, credentials
):
    selection.require_build_tools()
    selection.write_sources(project)
    stages = selection.selecting_stages()
    stages["build"]["run"].append("mkdir -p tree/opt && cp docs/index.md tree/opt")
    stages["build"]["packages"]["gemm"] = {"tree": "tree", "version": "git"}
    apt = {"url": str(repository), "suite": "testing", "key": "apt-signing-key"}
    stages["release"] = {"needs": "test", "when": "branch != 'main'", "fetch": "gemm", "publish": {"apt": apt}}
    (tmp_path / "store").mkdir()
    project.configure(stages, store={"url": str(tmp_path / "store")})
    job = make_job(project, credentials=credentials)
    assert job.build().result == "SUCCESS"
    project.git("checkout", "--quiet", "-b", "topic")
    selection.append(project, "test_plain.c", "// A comment.\n")
    project.commit()

    pull_request = job.build(pull_request=PullRequest(1, source="topic", target="main"))

    assert (pull_request.result, nodes_of(pull_request, "release"), repository.exists()) == ("SUCCESS", [], False)
    assert archived_results(pull_request, "test")["gemm"] == "unchanged"

    branch = job.build("topic")

    assert set(archived_results(branch, "test").values()) == {"passed"}
    assert len(client_of(repository, "testing.sources").versions("gemm")) == 1


@pytest.mark.controller_only("the simulator serves no artifacts")
def test_a_build_is_promoted_by_its_url(project, make_job, repository, credentials, apt_key, monkeypatch):
    write_sources(project)
    job = make_job(project.configure(release_stages({"url": str(repository)})), credentials=credentials)
    build = job.build()
    for name, value in controller.LOGIN.items():
        monkeypatch.setenv(name, value)

    ci_lib.publish(project.load(), read_run(build.artifacts)["url"], "release")

    [deb] = build.artifacts.glob("packages/gemm/*.deb")
    assert client_of(repository).download("gemm") == deb.read_bytes()


@pytest.mark.controller_only("Jenkins itself must decide to build the tag")
def test_pushing_a_tag_is_all_that_a_release_takes_in_the_job_that_sync_makes(
    project, tmp_path, repository, credentials, agent_downloads, monkeypatch
):
    with (
        open_sandbox(None, monkeypatch) as server,
        controller.open_jenkins(
            tmp_path / "jenkins", [Agent("one", executors=2)], downloads=agent_downloads, credentials=credentials
        ) as jenkins,
        serve_repositories(tmp_path, tmp_path / "git.log") as git_url,
    ):
        job = f"{jenkins.folder}/gemm"
        write_sources(project)
        settings = {"job": job, "repository": git_url + project.root.name}
        publish(project.configure(release_stages({"url": str(repository)}), jenkins=settings))
        assert project.cli("jenkins", "sync").returncode == 0
        server.scan(job)

        project.git("tag", "v1.0.0")
        write_programs(project, other="false")
        project.commit()
        project.git("tag", "v1.0.1")
        # A webhook would start this scan.
        for name in server.scan(job):
            server.wait_until_idle(f"{job}/{name}")

        assert "Finished: FAILURE" in project.cli("jenkins", "logs", "--branch", "v1.0.1").stdout
    assert client_of(repository).versions("gemm") == ["1.0.0"]


def test_a_skipped_stage_before_the_release_does_not_hide_a_red_test(project, make_job, repository, credentials):
    write_sources(project)
    stages = release_stages({"url": str(repository)}, test={"run": "false"}, release={"needs": [], "after": "gate"})
    stages["gate"] = {"needs": "test", "when": "pull_request", "run": "true"}
    project.configure(stages)

    build = build_tag(project, make_job(project, [Agent("one")], credentials=credentials), "v1.0.0")

    assert read_run(build.artifacts)["stages"]["release"]["reason"] == "nothing is published, since test did not pass"
    assert not repository.exists()
