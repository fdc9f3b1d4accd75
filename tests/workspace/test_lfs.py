"""A workspace has the data of LFS files, or the user is told that it has not."""

import pytest

from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.parts import require_program
from tests.support.project import Project
from tests.workspace.test_checkouts import clone


@pytest.fixture
def checkout(project, tmp_path, monkeypatch):
    """Return a clone that holds a pointer, because it was made without LFS's filter."""
    require_program("git-lfs")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.write("data/golden.bin", "1 2 3", 0o755)
    project.commit()
    return clone(project, tmp_path / "checkout")


def snapshot_warnings(checkout, target, cone=WHOLE):
    warnings = []
    take_snapshot(checkout.root, target, Deadline(), warnings.append, cone)
    return warnings


@pytest.mark.parametrize("cone", [WHOLE, Cone.of(["data"])])
def test_a_pointer_gives_way_to_its_data_in_the_workspace_alone(checkout, tmp_path, cone):
    assert snapshot_warnings(checkout, tmp_path / "workspace", cone) == []
    assert (tmp_path / "workspace/data/golden.bin").read_text() == "1 2 3"
    assert Project(tmp_path / "workspace").git("status", "--porcelain") == ""
    assert not (tmp_path / "workspace/.git/hooks").exists()
    assert (checkout.root / "data/golden.bin").read_text().startswith("version ")


@pytest.mark.parametrize(
    "command",
    [
        ("remote", "set-url", "origin", "file:///nowhere"),
        ("config", "lfs.fetchexclude", "data"),
        ("config", "--file=.lfsconfig", "lfs.locksverify", "false"),
        ("lfs", "install", "--local", "--skip-smudge"),
    ],
)
def test_data_that_cannot_or_must_not_be_fetched_is_named(checkout, tmp_path, command):
    checkout.git(*command)
    (warning,) = snapshot_warnings(checkout, tmp_path / "workspace")
    assert "Git LFS pointers in place of the data of 1 file, such as data/golden.bin" in warning
