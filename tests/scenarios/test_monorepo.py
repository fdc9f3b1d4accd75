"""One project of a monorepo: what its agents fetch and check out, and which changes build it."""

import functools

import pytest

from tests.simulator import Agent, PullRequest
from tests.support.farm import archived_log, publish
from tests.support.parts import require_program
from tests.support.project import Project, read_run, statuses

ROOT = "projects/gemm"
JENKINSFILE = f"{ROOT}/Jenkinsfile"
OTHER_ATTRIBUTES = "projects/conv/.gitattributes"
LIST_FILES = 'echo "in ${PWD#"$CI_CHECKOUT"/}:" $(cd "$CI_CHECKOUT" && cat $(find . -name "*.txt" | sort))'


@pytest.fixture
def monorepo(project):
    """Each file holds its own name, so that a stage can say which it has."""
    for name in "top", "projects/above", f"{ROOT}/own", "projects/conv/other", "shared/cmake/used", "shared/doc/unused":
        project.write(f"{name}.txt", name.rpartition("/")[2] + "\n")
    # git fetches such a file as soon as it is asked for the attributes of one beside it.
    project.write(OTHER_ATTRIBUTES, "*.c text\n")
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    return project


@pytest.fixture
def make_job(make_job):
    return functools.partial(make_job, agents=[Agent("one")], script_path=JENKINSFILE)


def configure(monorepo, stages=None, **keys):
    """Write the ci.yaml in the project's folder."""
    monorepo.configure(stages or {"show": {"run": LIST_FILES}}, root=ROOT, **keys)
    (monorepo.root / "ci.yaml").rename(monorepo.root / ROOT / "ci.yaml")
    return monorepo


def files_seen(build):
    assert build.result == "SUCCESS", build.log
    (line,) = [line for line in archived_log(build, "show").splitlines() if line.startswith(f"in {ROOT}:")]
    return set(line.split()[2:])


def unfetched_files(job, agent_name, monorepo):
    """Return the names of main's files whose content the agent's clone lacks."""
    clone = Project(job.jenkins.workspace(agent_name, job) / "source")
    missing = clone.git("rev-list", "--objects", "--missing=print", "HEAD")
    names = monorepo.git("ls-files", "*.txt", OTHER_ATTRIBUTES).splitlines()
    return {name for name in names if f"?{monorepo.git('rev-parse', f'main:{name}')}" in missing}


@pytest.mark.parametrize(
    "multibranch",
    [True, pytest.param(False, marks=pytest.mark.controller_only("its plain job is much like the other"))],
)
def test_an_agent_fetches_only_the_projects_folders_and_follows_a_change_of_them(monorepo, make_job, multibranch):
    other_project = {"projects/conv/other.txt", OTHER_ATTRIBUTES}
    configure(monorepo, sparse=["shared/cmake"])
    job = make_job(monorepo, multibranch=multibranch)
    assert files_seen(job.build()) == {"top", "above", "own", "used"}
    assert unfetched_files(job, "one", monorepo) == {*other_project, "shared/doc/unused.txt"}

    publish(configure(monorepo, sparse=["shared/doc", "not/there"]), JENKINSFILE)
    assert files_seen(job.build()) == {"top", "above", "own", "unused"}
    assert unfetched_files(job, "one", monorepo) == other_project

    publish(configure(monorepo), JENKINSFILE)
    assert files_seen(job.build()) == {"top", "above", "own", "other", "used", "unused"}


def test_a_stage_without_a_checkout_clones_nothing(monorepo, make_job):
    stages = {
        "build": {"agent": "control", "run": "cp own.txt made.txt", "outputs": "made.txt"},
        "show": {"agent": "bare", "needs": "build", "checkout": False, "run": LIST_FILES},
    }
    configure(monorepo, stages, sparse=[], jenkins={"agent": "control"})
    job = make_job(monorepo, agents=[Agent("control"), Agent("bare")])

    assert files_seen(job.build()) == {"own"}
    assert not (job.jenkins.workspace("bare", job) / "source").exists()


def test_a_push_that_changes_another_project_builds_and_records_nothing(monorepo, make_job, tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    job = make_job(configure(monorepo, sparse=[], store={"url": str(store)}))
    assert files_seen(job.build(cause="push")) == {"top", "above", "own"}
    stored = set(store.rglob("*"))
    monorepo.write("projects/conv/other.txt", "changed\n")
    monorepo.commit()

    build = job.build(cause="push")

    assert (build.result, statuses(read_run(build.artifacts))) == ("SUCCESS", {"show": "skipped"}), build.log
    assert list(build.stages) == ["plan", "report"]
    assert build.description.startswith(f"Passed: the change does not concern {ROOT}")
    assert set(store.rglob("*")) == stored


@pytest.mark.simulator_only("it needs pull requests")
def test_a_pull_request_is_merged_although_both_sides_changed_a_file_that_is_left_out(monorepo, make_job):
    monorepo.write("projects/conv/lines", "a\nb\nc\nd\ne\n")
    job = make_job(configure(monorepo, sparse=[]))
    monorepo.git("switch", "--create", "topic")
    monorepo.write("projects/conv/lines", "A\nb\nc\nd\ne\n")
    monorepo.write(f"{ROOT}/own.txt", "proposed\n")
    monorepo.commit()
    monorepo.git("switch", "main")
    monorepo.write("projects/conv/lines", "a\nb\nc\nd\nE\n")
    monorepo.write(f"{ROOT}/new.txt", "merged\n")
    monorepo.commit()

    build = job.build(pull_request=PullRequest(1, source="topic"))

    assert files_seen(build) == {"top", "above", "proposed", "merged"}
    assert "projects/conv/other.txt" in unfetched_files(job, "one", monorepo)


@pytest.mark.controller_only("it needs the job that `sync` defines")
def test_a_tag_has_the_projects_submodules(monorepo, make_job, tmp_path):
    library = Project(tmp_path / "library")
    library.write("header.txt", "submodule\n")
    library.commit()
    monorepo.git("submodule", "add", "../library", f"{ROOT}/library")
    monorepo.git("submodule", "add", "../library", "projects/conv/library")
    stages = {"show": {"when": "tag", "run": [LIST_FILES, "git describe --tags"]}}
    job = make_job(configure(monorepo, stages, sparse=[]))
    monorepo.git("tag", "v2.0")

    build = job.build(tag="v2.0")

    assert files_seen(build) == {"top", "above", "own", "submodule"}
    assert "v2.0\n" in archived_log(build, "show")


@pytest.mark.controller_only("it needs the job that `sync` defines")
def test_an_agent_downloads_only_the_projects_files_from_lfs(monorepo, make_job):
    require_program("git-lfs")
    monorepo.git("lfs", "install", "--local")
    monorepo.git("lfs", "track", "own.txt", "other.txt")
    # The scenario's Git server has no LFS, but the agents are on this machine.
    monorepo.write(".lfsconfig", f"[lfs]\nurl = {monorepo.root.as_uri()}/.git\n")
    job = make_job(configure(monorepo, sparse=[]))

    assert files_seen(job.build()) == {"top", "above", "own"}
    downloads = (job.jenkins.workspace("one", job) / "source/.git/lfs/objects").glob("*/*/*")
    assert [path.read_text() for path in downloads] == ["own\n"]
