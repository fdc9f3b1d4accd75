"""What a workspace holds, for every kind of checkout."""

import os

import pytest

from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.machine import scratch, succeeded
from tests.support.project import Project, statuses

RUNTIMES = pytest.mark.parametrize("runtime", ["docker", "host"])
REPORT = '<testsuite name="s"><testcase name="t"/></testsuite>'


# Each of the next functions makes one kind of checkout of the project `origin`, in the folder `target`.
def clone(origin, target, *flags):
    origin.git("clone", "--quiet", *flags, origin.root.as_uri(), target)
    return Project(target)


def linked_worktree(origin, target):
    origin.git("worktree", "add", "-b", "side", target)
    return Project(target)


def submodule(origin, target):
    Project(target).git("submodule", "add", origin.root, "inner")
    return Project(target / "inner")


def shallow(origin, target):
    return clone(origin, target, "--depth=1")


def detached(origin, _):
    origin.git("checkout", "--detach")
    return origin


def borrowing(origin, target):
    origin.git("clone", "--shared", origin.root, target)
    return Project(target)


def sparse(origin, target):
    return clone(origin, target, "--sparse")


def converting_line_ends(origin, target):
    return clone(origin, target, "--config=core.autocrlf=true")


@pytest.mark.parametrize(
    "make", [linked_worktree, submodule, shallow, detached, borrowing, sparse, converting_line_ends]
)
def test_git_works_in_the_workspace_of_an_odd_checkout(project, image, tmp_path, make):
    project.write("docs/page", "text\n")
    project.commit()
    script = 'test "$(git describe --tags --dirty)" = v2; test $(git rev-parse HEAD) = $CI_COMMIT; git log; git fsck'
    project.configure({"a": {"image": image, "run": script}}).commit()
    project.git("tag", "v2")
    succeeded(make(project, tmp_path / "odd").run())


def test_submodules_arrive_initialised_with_their_own_history(project, image, tmp_path):
    library = Project(tmp_path / "library")
    library.write("header.h", "int f();")
    commit = library.commit()
    project.git("submodule", "add", library.root, "third party/lib")
    script = [
        f"test $(git -C 'third party/lib' rev-parse HEAD) = {commit}; test -f 'third party/lib/header.h'",
        f"git submodule status | grep '^ {commit}'",
        'git submodule update --init --recursive; test -z "$(git status --porcelain)"',
    ]
    project.configure({"a": {"image": image, "run": script}}).commit()
    succeeded(project.run())


@RUNTIMES
def test_a_path_may_hold_any_character(tmp_path, image, runtime):
    project = Project(tmp_path / "my job:a,b@2" / "feature%2Fgröße $(x) '\"")
    make = "git log; mkdir -p t/usr/bin; printf '#!/bin/sh\\necho hi' > t/usr/bin/hi; chmod +x t/usr/bin/hi"
    build = {"run": make, "packages": {"hi": {"tree": "t"}}}
    use = {"install": "hi", "run": "hi > 'ü ,:%2F.txt'", "artifacts": "*.txt"}
    project.configure({"build": build, "use": use}, defaults={"image": image}).commit()
    succeeded(project.run(runtime=runtime))
    assert (project.latest / "artifacts/use/ü ,:%2F.txt").read_text() == "hi\n"


def test_a_workspace_has_edits_and_new_files_but_nothing_ignored_or_deleted(project):
    for name in "edited", "deleted", "forced.o":
        project.write(name, "old")
    project.commit()
    project.write(".gitignore", "*.o\n")
    for name in "edited", "new", "ignored.o", os.fsdecode(b"latin-\xe9"):
        project.write(name, "new", 0o755)
    (project.root / "deleted").unlink()
    (project.root / "link").symlink_to("nowhere")
    checks = "grep new edited; test -x new -a -f forced.o -a -L link -a ! -e deleted -a ! -e ignored.o -a ! -e .ci-lib"
    project.configure({"a": {"run": [checks, "ls latin-*; git status --porcelain | grep '^ M edited'"]}})
    assert succeeded(project.run()).edited


def test_a_stage_changes_neither_the_checkout_nor_the_next_stages_workspace(project):
    project.write("file", "old")
    harm = "echo new > file; touch extra; git tag mine; rm -rf .git/objects"
    look = 'grep old file; test ! -e extra; test -z "$(git tag)"; git fsck'
    project.configure({"a": {"run": harm}, "b": {"needs": "a", "run": look}}).commit()
    succeeded(project.run())
    assert project.git("status", "--porcelain", "--ignored") == "!! .ci-lib/"
    assert scratch(project) == []


def test_credentials_in_a_remotes_url_stay_out_of_the_workspace(project):
    project.git("remote", "add", "origin", "https://user:hunter2@git.example.com/x")
    project.configure({"a": {"run": "test -z \"$(grep -rl 'hunter[2]' .git)\""}}).commit()
    succeeded(project.run())


def test_a_folder_that_is_no_repository_runs_and_honours_its_gitignore(project):
    project.configure({"a": {"run": "test -f kept -a ! -e a.o -a ! -e .git"}})
    for name, text in {"kept": "", "a.o": "", ".gitignore": "*.o"}.items():
        project.write(name, text)
    (project.root / ".git").rename(project.root.parent / "elsewhere")
    succeeded(project.run())


def test_a_checkout_reached_through_a_link_is_copied_whole(project, tmp_path):
    project.write("src/file", "text")
    (tmp_path / "link").symlink_to(project.root)
    take_snapshot(tmp_path / "link", tmp_path / "copy", Deadline())
    assert (tmp_path / "copy/src/file").read_text() == "text"


def test_the_last_builds_deb_and_junit_file_are_never_picked_up(project, image):
    make = {"run": "mkdir t; touch t/file", "packages": {"lib": {"tree": "t"}}}
    deb = succeeded(project.configure({"a": make}).run()).stages["a"].packages["lib"][0]
    project.write(".gitignore", "ignored/\n")
    for folder in "ignored", "untracked":
        project.write(f"{folder}/report.xml", REPORT)
        (project.root / folder / "lib.deb").write_bytes((project.latest / deb.path).read_bytes())
    stages = {"deb": {"run": "true", "packages": {"lib": "*/*.deb"}}, "junit": {"run": "true", "junit": "*/*.xml"}}
    result = project.configure(stages, defaults={"image": image}).run()
    assert statuses(result) == {"deb": "failed", "junit": "failed"}
    assert "*/*.deb" in result.stages["deb"].reason and "no JUnit report" in result.stages["junit"].reason
    assert not [*result.folder.rglob("*.deb"), *result.folder.rglob("*.xml")]
