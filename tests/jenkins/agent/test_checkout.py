"""An agent's checkout, as Jenkins leaves it, through `pin` and into a stage's workspace."""

import pytest

from ci_lib.jenkins.agent import checkout
from ci_lib.jenkins.protocol import PlanRequest
from ci_lib.results.run import Revision
from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.parts import require_program
from tests.support.project import Project


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def clone(project, *flags):
    project.git("clone", "--quiet", *flags, project.root.as_uri(), str(project.root.parent / "agent"))
    return Project(project.root.parent / "agent")


def planned(project):
    return Revision(commit=project.commit(), tree=project.git("rev-parse", "HEAD^{tree}"))


def workspace_of(agent, revision):
    checkout.pin(Repository(agent.root), revision)
    take_snapshot(agent.root, agent.root.parent / "workspace", Deadline())
    return Project(agent.root.parent / "workspace")


@pytest.fixture
def with_submodule(project, tmp_path):
    sub = Project(tmp_path / "sub")
    sub.write("file", "planned")
    sub.commit()
    project.git("submodule", "add", "../sub")
    return planned(project)


def test_a_stage_gets_tags_and_submodules_without_an_earlier_builds_leavings(project, with_submodule):
    project.git("tag", "--annotate", "--message", "release", "v1")
    agent = clone(project, "--recurse-submodules")
    agent.write("sub/file", "edited")
    agent.write("sub/left", "")
    workspace = workspace_of(agent, with_submodule)
    assert workspace.git("describe", "--dirty") == "v1"
    assert [path.read_text() for path in workspace.root.glob("sub/[!.]*")] == ["planned"]


def test_a_submodule_that_a_later_push_removed_comes_back(project, with_submodule):
    project.git("rm", "--quiet", "sub")
    project.commit()
    workspace = workspace_of(clone(project, "--recurse-submodules"), with_submodule)
    assert (workspace.root / "sub/file").read_text() == "planned"


def test_a_job_without_submodules_stays_without_them(project, with_submodule):
    project.commit()
    workspace = workspace_of(clone(project), with_submodule)
    assert workspace.git("rev-parse", "HEAD") == with_submodule.commit
    assert not (workspace.root / "sub/file").exists()


@pytest.mark.parametrize("pushed_since", [False, True])
def test_a_stage_gets_lfs_files_even_where_the_filter_was_never_installed(project, pushed_since):
    require_program("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.write("weights.bin", "planned")
    revision = planned(project)
    if pushed_since:
        project.write("weights.bin", "pushed since")
        project.commit()
    agent = clone(project)
    agent.git("lfs", "pull")
    assert (workspace_of(agent, revision).root / "weights.bin").read_text() == "planned"


@pytest.mark.parametrize(("ref_spec", "fetches"), [("*", False), ("feature", True)])
def test_plan_fetches_the_main_branch_only_if_jenkins_has_not(project, monkeypatch, tmp_path, ref_spec, fetches):
    project.commit("first")
    agent = clone(project)  # which leaves a ref of main that will be stale
    fork_point = project.commit("second")
    project.git("switch", "--quiet", "--create", "feature")
    head = project.commit("third")
    agent.git("fetch", "origin", f"+refs/heads/{ref_spec}:refs/remotes/origin/{ref_spec}")
    agent.git("checkout", "--detach", head)
    monkeypatch.setenv("BRANCH_NAME", "feature")
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    request = PlanRequest.model_construct(causes="", checkout={})
    assert checkout.build_facts(Repository(agent.root), request, "main").revision.since == fork_point
    assert ("git fetch" in (tmp_path / "trace").read_text()) == fetches


def test_a_submodule_that_an_earlier_build_left_at_another_commit_is_moved(project, with_submodule, tmp_path):
    agent = clone(project, "--recurse-submodules")
    Project(tmp_path / "sub").write("file", "moved")
    Project(tmp_path / "sub").commit()
    project.git("submodule", "update", "--remote")
    revision = planned(project)
    agent.git("pull", "--no-recurse-submodules")
    assert (workspace_of(agent, revision).root / "sub/file").read_text() == "moved"


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_undone(project, mark):
    project.write("file", "planned")
    revision = planned(project)
    agent = clone(project)
    agent.git("update-index", mark, "file")
    agent.write("file", "edited")
    assert (workspace_of(agent, revision).root / "file").read_text() == "planned"


def test_a_stage_has_the_old_versions_of_a_partial_clone_without_asking_the_server(project):
    project.git("config", "uploadpack.allowFilter", "true")
    project.write("file", "old")
    base = project.commit()
    project.write("file", "new")
    revision = planned(project).model_copy(update={"since": base})
    workspace = workspace_of(clone(project, "--filter=blob:none"), revision)
    project.root.rename(project.root.with_name("unreachable"))
    assert "-old" in workspace.git("diff", base)
