"""How git is run."""

import pytest

from ci_lib.system.git import GitError, Repository


def run_script(project, script, **options):
    return Repository(project.root).configured({"alias.script": f"!{script}"}).run("script", **options)


def test_an_error_repeats_no_login_from_a_url(project):
    with pytest.raises(GitError) as raised:
        run_script(project, "echo \"clone of 'https://me:p@ss@example.com/a' failed\" >&2; false")
    assert str(raised.value).endswith("clone of 'https://example.com/a' failed")


def test_a_command_that_hangs_is_ended(project):
    with pytest.raises(GitError, match="gave no answer within"):
        run_script(project, "sleep 600", seconds=0.1)


def test_no_window_asks_for_a_password(project, tmp_path, monkeypatch):
    asker = project.write("asker", f"#!/bin/sh\ntouch {tmp_path}/asked; echo answer", 0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(asker))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(GitError, match="terminal prompts disabled"):
        Repository(project.root).run("credential", "fill", stdin="protocol=https\nhost=example.com\n")
    assert not (tmp_path / "asked").exists()


def test_the_users_settings_in_variables_survive(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "user.name")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "me")
    assert Repository(project.root).configured({"core.fileMode": "true"}).run("config", "user.name") == "me"


def test_a_variable_cannot_change_what_a_path_means(project, monkeypatch):
    project.write("file", "")
    project.commit()
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    assert Repository(project.root).run("ls-files", "--", ":(literal)file") == "file"


def test_a_hook_cannot_edit_what_is_checked_out(project):
    project.write("file", "as committed")
    project.commit()
    project.write(".git/hooks/post-checkout", "#!/bin/sh\necho edited > file", 0o755)

    Repository(project.root).run("checkout", "--detach")

    assert (project.root / "file").read_text() == "as committed"


def test_the_main_branch_of_a_colleagues_fork_does_not_move_the_fork_point(project):
    base = project.commit()
    project.git("update-ref", "refs/remotes/origin/main", base)
    project.git("switch", "--create", "topic")
    project.write("file", "")
    project.git("update-ref", "refs/remotes/colleague/main", project.commit())

    assert Repository(project.root).fork_point("main") == base
