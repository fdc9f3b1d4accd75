"""A stage fetches what the checkout can fetch, and never sees a remote's credentials."""

import pytest

from ci_lib.system.cancellation import Deadline
from ci_lib.system.git import Repository
from ci_lib.workspace.remotes import without_credentials
from ci_lib.workspace.revisions import temporary_clone
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.project import Project
from tests.workspace.test_checkouts import clone


def workspace_of(checkout, tmp_path):
    take_snapshot(checkout.root, tmp_path / "a/b/workspace", Deadline())
    return Project(tmp_path / "a/b/workspace")


@pytest.fixture
def partial_clone(project, tmp_path):
    """Return a clone that lacks the first version of `file`, and the submodule `sub`, whose URL is relative."""
    sub = Project(tmp_path / "sub")
    sub.write("header.h", "text")
    sub.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("submodule", "add", "../sub")
    for text in "old", "new":
        project.write("file", text)
        project.commit()
    return clone(project, tmp_path / "agent/checkout", "--filter=blob:none")


def test_a_workspace_fetches_what_a_partial_clone_lacks(partial_clone, tmp_path):
    assert workspace_of(partial_clone, tmp_path).git("show", "HEAD~:file") == "old"


def test_an_old_revision_of_a_partial_clone_can_be_checked_out(partial_clone):
    repository = Repository(partial_clone.root)
    with temporary_clone(repository) as old:
        old.run("checkout", "--quiet", "--detach", repository.commit("HEAD~"))
        assert (old.root / "file").read_text() == "old"


@pytest.mark.parametrize("remote", ["origin", "upstream"])
def test_a_workspace_fetches_a_submodule_by_its_relative_url(partial_clone, tmp_path, remote):
    if remote != "origin":
        partial_clone.git("remote", "rename", "origin", remote)
    workspace = workspace_of(partial_clone, tmp_path)
    workspace.git("submodule", "sync")
    workspace.git("submodule", "update", "--init")
    assert (workspace.root / "sub/header.h").read_text() == "text"


def test_the_urls_that_a_workspace_gets_hold_no_credentials(partial_clone, tmp_path):
    partial_clone.git("remote", "set-url", "origin", "https://user:hunter2@git.example.com/team/project")
    partial_clone.git("submodule", "init")
    workspace = workspace_of(partial_clone, tmp_path)
    assert workspace.git("config", "submodule.sub.url") == "https://git.example.com/team/sub"
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@example.com/a", "https://example.com/a"),
        ("https://me:p@ss@example.com:8443/a@b.git?token=x", "https://example.com:8443/a@b.git"),
        ("ssh://git:secret@example.com/a", "ssh://git@example.com/a"),
        ("git@example.com:team/a.git", "git@example.com:team/a.git"),
        ("/srv/a#1", "/srv/a#1"),
        ("https://me:se/cret@example.com/a", None),
        ("ext::tunnel --password secret", None),
    ],
)
def test_a_url_loses_its_credentials_or_is_not_used(url, expected):
    assert without_credentials(url) == expected
