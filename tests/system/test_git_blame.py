"""Who is blamed when git fails."""

import pytest

from ci_lib.errors import SetupFault
from ci_lib.system.git import GitError, Repository
from tests.support.gpus import fake_tool, path_with


@pytest.mark.parametrize(
    ("message", "is_sick"), [("error: invalid path '.GIT/x'", False), ("error: No space left on device", True)]
)
def test_git_shows_a_sick_machine_only_by_the_systems_own_errors(tmp_path, monkeypatch, message, is_sick):
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "git", message, 128)))
    with pytest.raises(GitError) as caught:
        Repository(tmp_path).run("checkout")
    assert isinstance(caught.value, SetupFault) is not is_sick
