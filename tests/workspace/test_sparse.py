"""A sparse snapshot has the files that git's own sparse checkout would have."""

import random
import shutil

import pytest

from ci_lib.cache.sources import Sources
from ci_lib.config.caching import Cache
from ci_lib.plan.project import Project as ProjectInCheckout
from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import Cone
from ci_lib.system.git import Repository
from ci_lib.workspace.changes import changed_paths
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.project import Project
from tests.workspace.test_checkouts import clone

FOLDER_NAMES = ("a", "ab", "a b", "#c", "é", "-d", ":e")


def files_of(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return sorted(str(path) for path in paths if ".git" not in path.parts)


def snapshot_of(checkout, target, *folders):
    take_snapshot(checkout.root, target, Deadline(), cone=Cone.of(folders))
    return target


def random_folder(generator):
    return "/".join(generator.choices(FOLDER_NAMES, k=generator.randint(1, 3)))


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_git_on_random_trees(project, tmp_path, seed):
    generator = random.Random(seed)
    folders = [random_folder(generator) for _ in range(40)]
    for folder in ["", *folders]:
        project.write(f"./{folder}/tracked", folder)
    head = project.commit()
    chosen = generator.sample(folders, 3)
    reference = clone(project, tmp_path / "reference")
    reference.git("sparse-checkout", "set", "--cone", "--skip-checks", "--", *chosen)
    for folder in ["", *folders]:
        project.write(f"./{folder}/new", folder)

    snapshot = snapshot_of(project, tmp_path / "snapshot", *chosen)

    new_files = [name.replace("tracked", "new") for name in files_of(reference.root)]
    assert files_of(snapshot) == sorted(files_of(reference.root) + new_files)
    assert changed_paths(Repository(snapshot), head) == sorted(new_files)
    assert changed_paths(Repository(project.root), head, Cone.of(chosen)) == sorted(new_files)
    place = ProjectInCheckout(root=chosen[0], sparse=tuple(chosen), inputs=Cone.of(chosen).folders)
    in_checkout = Sources(project.root, Deadline(), place).digest(Cache())
    assert Sources(snapshot, Deadline(), place, is_snapshot=True).digest(Cache()) == in_checkout


def test_it_has_the_submodules_in_its_folders_and_not_those_beside_them(project, tmp_path):
    library = Project(tmp_path / "library")
    library.write("include/lib.h", "")
    library.commit()
    project.write("projects/a/a.c", "")
    for path in ("projects/a/own", "projects/beside", "reached"):
        project.git("submodule", "add", str(library.root), path)
    project.commit()

    snapshot = snapshot_of(project, tmp_path / "snapshot", "projects/a", "reached/include")

    expected = [".gitmodules", "projects/a/a.c", "projects/a/own/include/lib.h", "reached/include/lib.h"]
    assert files_of(snapshot) == expected
    assert Project(snapshot).git("status", "--porcelain") == ""


def sparse_partial_clone(project, folder):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "--quiet", "--sparse", "--filter=blob:none", project.root.as_uri(), str(folder))
    Project(folder).git("sparse-checkout", "set", "a")


def linked_worktree(project, folder):
    project.git("worktree", "add", "--detach", str(folder))


def shared_clone(project, folder):
    project.git("clone", "--quiet", "--shared", ".", str(folder))


@pytest.mark.parametrize("check_out", [sparse_partial_clone, linked_worktree, shared_clone])
def test_git_works_in_it_whatever_kind_the_checkout_is(project, tmp_path, check_out):
    project.write("a/file", "a")
    project.write("b/file", "b")
    head = project.commit()
    check_out(project, tmp_path / "checkout")

    snapshot = Project(snapshot_of(Project(tmp_path / "checkout"), tmp_path / "snapshot", "a"))

    assert files_of(snapshot.root) == ["a/file"]
    assert snapshot.git("status", "--porcelain") == ""
    assert snapshot.git("log", "--format=%H") == head


@pytest.mark.parametrize("has_repository", [True, False])
def test_it_needs_no_commit(project, tmp_path, has_repository):
    for name in ("a/file", "a/ignored", "b/file"):
        project.write(name, "")
    project.write(".gitignore", "ignored")
    if not has_repository:
        shutil.rmtree(project.root / ".git")

    assert files_of(snapshot_of(project, tmp_path / "snapshot", "a")) == [".gitignore", "a/file"]
