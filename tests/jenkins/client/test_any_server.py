"""These inject no fault. With CI_LIB_TEST_JENKINS they run on that server, in a folder of their own."""

import json

import pytest

from ci_lib import render_jenkinsfile
from ci_lib.errors import UsageError
from ci_lib.jenkins.client import MissingArtifact, open_build
from ci_lib.jenkins.client.links import job_path
from tests.support.controller.git_server import serve_repositories
from tests.support.project import Project
from tests.support.rest.site import BINARY, REAL

STAGES = {"test": {"run": "true"}}


def test_a_build_is_started_followed_and_read(any_jenkins, project, jenkins_command, tmp_path):
    project.configure(STAGES, jenkins={"job": (job := any_jenkins.scripted_job())})
    status, log, _ = jenkins_command("build", "-p", "WORD=a&b=ü +%")
    assert (status, log.count("word: a&b=ü +%\n")) == (0, 1)
    assert "\x1b" not in log
    assert jenkins_command("build", "-p", "FAIL=yes")[0] == 1
    assert "Finished: FAILURE" in jenkins_command("logs")[1]
    assert jenkins_command("logs", 1, "--follow")[1] == jenkins_command("logs", 1)[1] == log
    assert jenkins_command("logs", "--stage", "test")[:2] == (0, "tested\n")
    assert jenkins_command("artifacts")[:2] == (0, "logs/test.log\npackages/a b+1.deb\n")
    assert jenkins_command("artifacts", 1, "*.deb", "--out", tmp_path / "out")[0] == 0
    assert [path.read_bytes() for path in (tmp_path / "out").glob("*/*")] == [BINARY]

    build = open_build(any_jenkins.connection.root + job_path(job.split("/")) + "lastFailedBuild/console")
    assert (build.number, build.read_artifact("packages/a b+1.deb", 256)) == (2, BINARY)
    with pytest.raises(MissingArtifact):
        build.read_artifact("run.json", 100)
    with pytest.raises(UsageError, match="there is no build"):
        open_build(build.url.removesuffix("2/") + "99").state()


@pytest.mark.parametrize("flags", [[], ["--pipeline"]])
def test_sync_creates_a_job_in_nested_folders_and_then_keeps_it_current(any_jenkins, project, jenkins_command, flags):
    job = f"{any_jenkins.folder}/gpu libs/ü"
    parameters = {"ROCM": {"type": "choice", "choices": ["6.2", "6.10"]}, "QA": {"type": "boolean"}}
    for repository, verb in ("/nowhere/a&b.git", "Created http"), ("/nowhere/new.git", "Updated http"):
        project.configure(STAGES, parameters=parameters, jenkins={"job": job, "repository": repository})
        (project.root / "Jenkinsfile").write_text(render_jenkinsfile(project.load()))
        status, output, errors = jenkins_command("sync", *flags)
        assert status == 0 and verb in output, errors
        assert repository.replace("&", "&amp;") in any_jenkins.library.get_job_config(job)
        assert "is up to date" in jenkins_command("sync", *flags)[1]
    status, _, errors = jenkins_command("sync", *([] if flags else ["--pipeline"]))
    assert status == 2 and "cannot change a job's type" in errors


# It stands for the generated file, so that the agents need no ci-lib.
LOOKS_AT_THE_CHECKOUT = """
node {
    checkout scm
    sh 'echo "seen: $(git describe --tags) $(cat sub/deep/file) $(git rev-parse --abbrev-ref origin/main)"'
}
"""


@pytest.fixture
def published(any_jenkins, project, tmp_path):
    """A repository with an old tag and nested submodules, which the project's job is to check out."""
    folder = tmp_path / "published"
    deep, sub, library = (Project(folder / name) for name in ("deep", "sub", "library"))
    deep.write("file", "from-a-submodule")
    deep.commit()
    sub.git("submodule", "add", "../deep")
    sub.commit()
    library.git("submodule", "add", "../sub")
    library.write("Jenkinsfile", LOOKS_AT_THE_CHECKOUT)
    library.commit()
    library.git("tag", "v1")
    with serve_repositories(folder, tmp_path / "git.log") as server:
        project.configure(STAGES, jenkins={"job": f"{any_jenkins.folder}/library", "repository": f"{server}library"})
        (project.root / "Jenkinsfile").write_text(render_jenkinsfile(project.load()))
        yield library


@pytest.mark.parametrize("flags", [[], ["--pipeline"]])
def test_a_build_right_after_sync_has_tags_and_submodules(any_jenkins, published, jenkins_command, flags):
    assert jenkins_command("sync", *flags)[0] == 0
    status, log, errors = jenkins_command("build")
    assert status == 0, log + errors
    if REAL:  # the fake checks nothing out
        assert "\nseen: v1 from-a-submodule origin/main\n" in log


def test_a_new_tag_is_built_even_on_an_old_commit_and_an_old_tag_is_not(
    any_jenkins, published, jenkins_command, monkeypatch
):
    if "basic-branch-build-strategies" in (synced := jenkins_command("sync"))[2]:
        pytest.skip("the server lacks the plugin Basic Branch Build Strategies")
    assert synced[0] == 0
    job = f"{any_jenkins.folder}/library"
    assert any_jenkins.scan(job) == ["main"]

    monkeypatch.setenv("GIT_COMMITTER_DATE", "2015-01-01T00:00:00Z")
    old_commit = published.git("commit-tree", "-m", "old", "HEAD^{tree}")
    published.git("tag", "release/2", old_commit)
    assert any_jenkins.scan(job) == ["main", "release%2F2"]
    for name in "main", "release%2F2":
        any_jenkins.wait_until_idle(f"{job}/{name}")
    assert jenkins_command("logs", "lastSuccessfulBuild", "--branch", "release/2")[0] == 0
    assert "is up to date" in jenkins_command("sync")[1]


def test_doctor_tells_what_is_there_from_what_is_not(any_jenkins, project, jenkins_command):
    scripted = any_jenkins.scripted_job()
    any_jenkins.add_text_credential("token")
    secrets = {"A": "token", "B": {"id": "token", "kind": "file"}, "C": "ci-lib-test-missing"}
    project.configure(
        {"test": {"run": "true", "agent": "ci-lib-test-a || ci-lib-test-b", "secrets": secrets}},
        jenkins={"job": f"{any_jenkins.folder}/library", "on_fault": {"job": f"/{scripted}", "parameter": "WORD"}},
    )
    status, output, _ = jenkins_command("doctor", "--json")
    findings = [each for each in json.loads(output)["findings"] if each["topic"] != "plugin"]
    assert status == 1
    assert [(each["name"], each["state"]) for each in findings] == [
        ("(any agent)", "ok"),
        ("ci-lib-test-a || ci-lib-test-b", "problem"),
        ("token", "ok"),
        ("token", "problem"),
        ("ci-lib-test-missing", "problem"),
        (f"/{scripted}", "ok"),
    ]
