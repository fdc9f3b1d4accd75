"""The first apt repository, and the run and Jenkinsfile that fill it. The files in v10/ are never made anew."""

import shutil
from pathlib import Path

import pytest

import ci_lib
from tests.apt.publishing import apt_config, publish_debs
from tests.simulator import Agent, Jenkins
from tests.support.apt import AptClient, make_deb

V10 = Path(__file__).with_name("v10")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("APT_URL", str(tmp_path / "repository"))
    return tmp_path / "repository"


def client_in(repository):
    sources = (repository / "stable.sources").read_text().replace("file:///srv/apt", repository.as_uri())
    return AptClient(repository.with_name("client"), sources).update()


def test_its_repository_takes_further_debs_under_a_new_key(repository, apt_key, secret_key, tmp_path):
    shutil.copytree(V10 / "repository", repository)
    # Its own secret key is not kept. With the public one, its signature is believed.
    apt_key.write_bytes((repository / "key.asc").read_bytes() + secret_key)

    publish_debs(apt_config(repository), make_deb(tmp_path, version="2.0"))

    client = client_in(repository)
    assert client.versions("gemm") == ["2.0", "1.1", "1.0"]
    assert client.download("gemm=1.1") == (V10 / "run/packages/gemm/gemm_1.1_amd64.deb").read_bytes()


def test_its_run_opens_and_can_be_promoted(project, repository, apt_key):
    shutil.copytree(V10 / "project", project.root, dirs_exist_ok=True)
    run = ci_lib.RunResult.load(V10 / "run")
    assert (run.version, run.stages["release"].published.pruned) == ("1.1", ("gemm 0.9",))

    ci_lib.publish(project.load(), V10 / "run", "release")

    assert client_in(repository).versions("gemm") == ["1.1"]


def test_its_jenkinsfile_publishes_a_tag(project, repository, secret_key, tmp_path):
    shutil.copytree(V10 / "project", project.root, dirs_exist_ok=True)
    project.commit()
    project.git("tag", "v3.0")
    credentials = {"apt-signing-key": {"kind": "file", "content": secret_key.decode()}}
    jenkins = Jenkins(tmp_path / "jenkins", [Agent("one", env={"APT_URL": repository})], credentials=credentials)

    build = jenkins.job("pinned", repository=project.root).build(tag="v3.0")

    assert build.result == "SUCCESS", build.log
    assert client_in(repository).versions("gemm") == ["3.0"]
