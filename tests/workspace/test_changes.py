"""Which files differ from a commit, under every setting that would make git overlook one."""

import os

import pytest

from ci_lib.system.git import Repository
from ci_lib.workspace.changes import changed_paths, is_edited
from tests.support.project import Project


@pytest.fixture
def base(project):
    project.write("src/gemm.cpp", "good")
    project.write("docs/page.md", "text")
    return project.commit()


@pytest.fixture
def kernels(project, tmp_path):
    """Return the project's submodule `kernels`, which has the submodule `inner`. git is told to ignore both."""
    inner = Project(tmp_path / "inner")
    inner.write("tile.h", "good")
    inner.commit()
    outer = Project(tmp_path / "kernels")
    outer.write("gemm.cpp", "good")
    for parent, name in (outer, "inner"), (project, "kernels"):
        parent.git("submodule", "add", tmp_path / name)
        parent.git("config", "--file=.gitmodules", f"submodule.{name}.ignore", "all")
        parent.commit()
    project.git("submodule", "update", "--init", "--recursive")
    project.git("config", "diff.ignoreSubmodules", "all")
    project.git("tag", "base")
    return Project(project.root / "kernels")


def changes(project, commit="base"):
    return changed_paths(Repository(project.root), commit)


def edited(project):
    return is_edited(Repository(project.root))


def move(project, submodule):
    """Commit in the submodule, and make the project name that commit."""
    commit = submodule.commit()
    project.git("update-index", "--cacheinfo", f"160000,{commit},kernels")
    project.git("commit", "--allow-empty", "--message=move")


@pytest.mark.parametrize(
    "marks", [["--assume-unchanged"], ["--skip-worktree"], ["--assume-unchanged", "--skip-worktree"]]
)
def test_a_marked_file_counts_once_it_is_edited_or_deleted(project, base, marks):
    for mark in marks:
        project.git("update-index", mark, "src/gemm.cpp")
    index = (project.root / ".git/index").read_bytes()
    assert not edited(project)

    file = project.write("src/gemm.cpp", "evil")
    assert changes(project, base) == ["src/gemm.cpp"]
    file.unlink()
    assert changes(project, base) == ["src/gemm.cpp"]
    assert (project.root / ".git/index").read_bytes() == index


@pytest.mark.parametrize("index_kind", ["--no-sparse-index", "--sparse-index"])
def test_what_a_sparse_checkout_leaves_out_is_no_edit_but_a_commit_to_it_is_a_change(project, base, index_kind):
    project.write("src/gemm.cpp", "new")
    project.commit()
    project.git("sparse-checkout", "set", "--cone", index_kind, "docs")
    assert not edited(project)
    assert changes(project, base) == ["src/gemm.cpp"]


@pytest.mark.parametrize(
    "setting",
    [
        "status.showUntrackedFiles=no",
        "core.fileMode=false",
        "core.quotePath=true",
        "core.splitIndex=true",
        "core.ignoreStat=true",
        "diff.renames=copies",
        "diff.relative=true",
        "diff.autoRefreshIndex=false",
    ],
)
def test_no_setting_alters_the_list(project, setting):
    project.git("config", *setting.split("="))
    for name in "touched", "script", "old name", "forced.o", "größe":
        project.write(name, name)
    project.commit()
    project.write(".gitignore", "*.o")
    base = project.commit()

    os.utime(project.root / "touched", (1, 1))
    (project.root / "script").chmod(0o755)
    (project.root / "old name").rename(project.root / "new name")
    for name in "forced.o", "ignored.o", "größe":
        project.write(name, "edited")

    assert changes(project, base) == ["forced.o", "größe", "new name", "old name", "script"]


def test_modes_do_not_count_where_every_file_is_executable(project, base):
    project.git("config", "core.fileMode", "false")
    for path in project.root.rglob("*"):
        path.chmod(0o777)
    assert not edited(project)


def test_a_file_monitor_that_reports_nothing_is_not_believed(project, base, tmp_path):
    monitor = tmp_path / "monitor"
    monitor.write_text("#!/bin/sh\nprintf 'token\\0'")
    monitor.chmod(0o755)
    project.git("config", "core.fsmonitor", monitor)
    project.git("update-index", "--fsmonitor")
    project.git("status")
    project.write("src/gemm.cpp", "broken")
    assert project.git("status", "--porcelain") == ""
    assert changes(project, base) == ["src/gemm.cpp"]


def test_a_replaced_commit_counts_as_it_was_made(project, base):
    project.write("src/gemm.cpp", "broken")
    project.commit()
    project.git("replace", base, project.git("commit-tree", "HEAD^{tree}", "-m", "stand-in"))
    assert changes(project, base) == ["src/gemm.cpp"]


def test_a_repository_without_commits_is_edited(project):
    assert edited(project)


def test_edits_and_new_files_count_in_ignored_submodules_at_any_depth(project, kernels):
    assert not edited(project)
    kernels.write("new.cpp", "")
    kernels.write("inner/tile.h", "broken")
    assert changes(project) == ["kernels/inner/tile.h", "kernels/new.cpp"]
    assert edited(project)


def test_a_moved_submodule_counts_by_its_files(project, kernels):
    move(project, kernels)
    assert changes(project) == ["kernels"]
    kernels.write("gemm.cpp", "broken")
    move(project, kernels)
    assert changes(project) == ["kernels/gemm.cpp"]
    assert not edited(project)


def lose_old_commit(project, kernels):
    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},kernels")
    project.git("commit", "--allow-empty", "--message=lost")
    project.git("tag", "--force", "base")
    move(project, kernels)


def leave_out(project, kernels):
    move(project, kernels)
    project.git("submodule", "deinit", "--force", "kernels")


def leave_behind(project, kernels):
    move(project, kernels)
    kernels.git("checkout", "HEAD~")


def remove(project, _kernels):
    project.git("rm", "--force", "kernels")
    project.git("checkout", "HEAD", "--", ".gitmodules")


@pytest.mark.parametrize("change", [lose_old_commit, leave_out, leave_behind, remove])
def test_a_submodule_whose_changes_cannot_be_listed_counts_whole(project, kernels, change):
    change(project, kernels)
    assert changes(project) == ["kernels/"]


def test_a_submodule_that_is_neither_moved_nor_checked_out_is_no_change(project, kernels):
    project.git("submodule", "deinit", "--force", "kernels")
    assert changes(project) == []


def test_a_new_file_counts_although_git_is_told_to_ignore_case(project, base):
    project.git("config", "core.ignoreCase", "true")
    project.write("src/GEMM.cpp", "evil")

    assert changes(project, base) == ["src/GEMM.cpp"]


def test_an_edit_counts_although_a_clean_filter_undoes_it(project):
    project.git("config", "filter.strip.clean", "sed s/evil/good/")
    project.write(".gitattributes", "*.cpp filter=strip")
    project.write("gemm.cpp", "good")
    base = project.commit()
    assert not edited(project)

    project.write("gemm.cpp", "evil")

    assert changes(project, base) == ["gemm.cpp"]
