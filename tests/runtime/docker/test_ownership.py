"""Users and the owners of files, for a caller who is not root."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from tests.support.machine import UsersProject, derived_image, passes, scratch, started, wait_for_line
from tests.support.project import statuses

LITTER = "mkdir -p build/deep; echo kept > build/deep/log.txt; chmod 600 build/deep/log.txt; chmod 500 build/deep"
HAS_A_HOME = 'test "$(getent passwd "$(id -u)" | cut -d: -f1,6)" = "$USER:$HOME"; touch "$HOME/file"; id -gn'


@pytest.fixture
def project(monkeypatch):
    # tmp_path will not do, since only its owner may enter it.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("CI_LIB_LOCK_DIR", f"{folder}/locks")
        monkeypatch.setenv("CI_LIB_HOME", f"{folder}/home")
        yield UsersProject(Path(folder, "project"))


def littering(image, user, then="true", **keys):
    """Return a stage that leaves files which only `user` may read or remove."""
    return {"image": image, "container": {"user": user}, "run": f"{LITTER}; {then}", "artifacts": "build/**", **keys}


def assert_ownership_restored(project, *stages):
    for stage in stages:
        assert (project.latest / "artifacts" / stage / "build/deep/log.txt").read_text() == "kept\n"
    assert project.foreign_files() == []
    assert scratch(project) == []


def test_steps_run_as_the_caller_with_a_name_and_a_home_whether_or_not_the_image_knows_the_uid(project, docker, image):
    script = f"test $(id -u) = {project.uid}; {HAS_A_HOME}"
    with derived_image(docker, image, f"echo 'other:x:{project.uid}:7::/nonexistent:/bin/false' >> /etc/passwd") as own:
        known = {"image": own, "run": [script, "test $(whoami) = other"]}
        passes(project.configure({"unknown": {"image": image, "run": script}, "known": known}))


def test_files_of_other_users_come_back_after_a_pass_and_a_failure(project, image):
    package = {"packages": {"deep": {"tree": "build"}}}
    stages = {
        "root": littering(image, "root", "test $(id -u) = 0", **package),
        "failing": littering(image, "root", "false"),
        "nobody": littering(image, "nobody", HAS_A_HOME),
    }
    project.configure(stages).cli("run")
    assert statuses(project.result()) == {"root": "passed", "failing": "failed", "nobody": "passed"}
    assert_ownership_restored(project, *stages)


def test_files_of_root_come_back_after_a_timeout(project, image):
    project.configure({"a": littering(image, "root", "sleep 9999", timeout="3s")}).cli("run")
    assert "timed out" in project.result()["stages"]["a"]["reason"]
    assert project.foreign_files() == scratch(project) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_files_of_root_come_back_after_a_signal(project, image, number):
    project.configure({"a": littering(image, "root", "echo ready; sleep 9999"), "next": {"run": "true"}})
    with started(project, "run", "a") as process:
        wait_for_line(project, process, "a", "ready")
        process.send_signal(number)
        process.wait()
    if number == signal.SIGKILL:
        assert project.foreign_files()
        passes(project, "next")
    assert_ownership_restored(project, *(["a"] if number == signal.SIGTERM else []))


def test_git_gives_the_version_to_every_user_even_when_the_callers_files_are_private(project, image):
    version = 'test "$(git describe --tags --dirty)" = v1.2; git fsck'
    users = {"caller": {}, "root": {"user": "root"}, "nobody": {"user": "nobody"}, "number": {"user": "4242:4243"}}
    project.configure({name: {"image": image, "container": user, "run": version} for name, user in users.items()})
    before = os.umask(0o077)
    try:
        project.commit()
        project.git("tag", "v1.2")
        passes(project)
    finally:
        os.umask(before)
    assert project.foreign_files() == []


def test_a_mount_inside_the_workspace_keeps_its_owner_and_leaves_the_folders_above_it_writable(project, image):
    data = project.root.parent / "data"
    data.mkdir()
    (data / "input").write_text("numbers")
    mounts = [{"source": str(data), "target": "/workspace/build/data"}]
    mounts.append({"source": str(data / "input"), "target": "/workspace/in/put", "read_only": True})
    script = f"touch build/new in/new; grep numbers in/put; test $(stat -c %u build/data/input) = {project.uid}"
    users = {"caller": {}, "nobody": {"user": "nobody"}}
    stages = {n: {"image": image, "container": {"mounts": mounts, **user}, "run": script} for n, user in users.items()}
    passes(project.configure(stages))
    assert project.foreign_files() == scratch(project) == []
    assert (data / "input").read_text() == "numbers"
