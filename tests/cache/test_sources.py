"""The digest of source files, against a slow and obvious reading of them."""

import os
import random
import shutil

import pytest

from ci_lib import Cache
from ci_lib.cache.sources import Sources
from ci_lib.errors import StageFailed
from ci_lib.system import globs
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.snapshot import take_snapshot
from tests.support.parts import require_program

NAMES = ["a.c", "b.md", "src/a.c", "src/é f.c", "src/deep/b.md", "docs/a.c", 'odd\n"name.c', "src.c"]
CACHES = [Cache(), Cache(ignore=["docs/**", "*.md"]), Cache(paths=["src", "/keep"], ignore="deep/")]


def digest(root, cache=CACHES[0]):
    return Sources(root, Deadline()).digest(cache)


def state_on_disk(root, cache):
    """Return all that the digest should depend on, read in a slow and obvious way."""
    is_included = globs.matcher(cache.paths or ["*"])
    is_ignored = globs.matcher(cache.ignore)
    state = set()
    for name in NAMES:
        path = root / name
        if not is_included(name) or is_ignored(name):
            continue
        if path.is_symlink():
            state.add((name, os.readlink(path)))
        elif path.exists():
            state.add((name, path.read_bytes(), os.access(path, os.X_OK)))
    return frozenset(state)


def change_at_random(project, dice):
    """Change one file, or what git knows of the files."""
    name = dice.choice(NAMES)
    path = project.root / name
    action = dice.choice(["write"] * 4 + ["remove", "link", "add", "commit", "hide"])
    if action in ("write", "remove", "link"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
    if action == "write":
        project.write(name, dice.choice("xy"), dice.choice([0o644, 0o755]))
    elif action == "link":
        path.symlink_to(dice.choice("xy"))
    elif action == "add":
        project.git("add", "--all")
    elif action == "commit":
        project.commit()
    elif action == "hide" and name in project.git("ls-files", "-z").split("\0"):
        project.git("update-index", "--assume-unchanged", name)


@pytest.mark.parametrize("seed", range(3))
def test_the_digest_differs_exactly_when_the_files_that_count_do(project, tmp_path, seed):
    dice = random.Random(seed)
    seen = [set() for _ in CACHES]
    project.write("keep", "")
    project.write("src/keep", "")
    project.git("config", "core.filemode", str(seed != 0))
    for _ in range(50):
        change_at_random(project, dice)
        for cache, pairs in zip(CACHES, seen, strict=True):
            pairs.add((state_on_disk(project.root, cache), digest(project.root, cache)))

    for pairs in seen:
        assert len(pairs) == len({state for state, _ in pairs}) == len({value for _, value in pairs}) > 3
    take_snapshot(project.root, tmp_path / "snapshot", Deadline())
    expected = [digest(project.root, cache) for cache in CACHES]
    assert [digest(tmp_path / "snapshot", cache) for cache in CACHES] == expected
    shutil.rmtree(project.root / ".git")
    assert [digest(project.root, cache) for cache in CACHES] == expected


def test_an_edit_in_a_submodule_counts_and_a_file_that_git_ignores_does_not(project, tmp_path):
    inner = type(project)(tmp_path / "inner")
    inner.write("a.c", "one")
    inner.commit()
    project.git("submodule", "add", str(inner.root), "inner")
    project.write(".gitignore", "*.o")
    project.commit()
    caches = Cache(), Cache(paths="inner/*.c"), Cache(ignore="inner")
    before = [digest(project.root, cache) for cache in caches]

    project.write("inner/a.c", "two")
    project.write("a.o", "")

    assert [digest(project.root, cache) == old for cache, old in zip(caches, before, strict=True)] == [0, 0, 1]


def test_a_submodule_that_is_not_checked_out_counts_by_its_commit(project):
    project.write(".gitmodules", "")
    (project.root / "inner").mkdir()
    digests = set()
    for digit in "12":
        project.git("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},inner")
        digests |= {digest(project.root), digest(project.root, Cache(paths="inner/src/**"))}

    assert len(digests) == 4


def test_paths_that_match_nothing_are_refused(project):
    project.write("src/a.c", "")
    with pytest.raises(StageFailed, match=r"no file matches cache\.paths"):
        digest(project.root, Cache(paths=["src/**", "inclued/**"]))


@pytest.mark.parametrize(
    ("cache", "counting_names"),
    [
        (Cache(ignore=["docs/**", "!docs/deep/table.inc"]), {"docs/deep/table.inc", "src/a.c", "src/gen/b.c"}),
        (Cache(ignore=["docs", "!*.inc", "src"]), {"docs/deep/table.inc"}),
        (Cache(ignore=["**", "!src"]), {"src/a.c", "src/gen/b.c"}),
        (Cache(paths=["src", "!src/gen"]), {"src/a.c"}),
        (Cache(paths=["**", "!*.md", "!src/**", "b.c"]), {"docs/deep/table.inc", "src/gen/b.c"}),
    ],
)
def test_the_last_glob_that_matches_decides_whether_a_file_counts(project, cache, counting_names):
    names = ["docs/index.md", "docs/deep/table.inc", "src/a.c", "src/gen/b.c"]
    for name in names:
        project.write(name, "one")
    project.commit()

    changing_names = set()
    for name in names:
        before = digest(project.root, cache)
        project.write(name, "two")
        project.commit()
        if digest(project.root, cache) != before:
            changing_names.add(name)

    assert changing_names == counting_names


def test_a_glob_with_a_placeholder_may_come_before_a_negation():
    assert Cache(paths=["${DIR}/**", "!*.md"]).paths == ["${DIR}/**", "!*.md"]
    with pytest.raises(ValueError, match="only takes files away"):
        Cache(paths=["!${DIR}/**"])


@pytest.mark.parametrize("cache", [Cache(), Cache(ignore=["inner/**", "!inner/a.c"])])
def test_a_submodule_counts_although_git_or_a_glob_is_told_to_ignore_it(project, tmp_path, cache):
    inner = type(project)(tmp_path / "inner")
    inner.write("a.c", "one")
    inner.commit()
    project.git("submodule", "add", str(inner.root), "inner")
    project.git("config", "--file", ".gitmodules", "submodule.inner.ignore", "all")
    project.commit()
    before = digest(project.root, cache)

    project.write("inner/a.c", "two")

    assert digest(project.root, cache) != before


@pytest.mark.parametrize(
    ("attributes", "settings", "edited"),
    [
        ("a.c filter=strip", {"filter.strip.clean": "sed /debug/d"}, b"$Id$\ndebug\n"),
        ("a.c ident", {}, b"$Id: other $\n"),
        ("* text=auto", {}, b"$Id$\r\n"),
        ("", {"core.autocrlf": "input"}, b"$Id$\r\n"),
    ],
)
def test_an_edit_counts_although_git_stores_the_same_blob_for_it(project, attributes, settings, edited):
    project.write(".gitattributes", attributes)
    path = project.write("a.c", "$Id$\n")
    for name, value in settings.items():
        project.git("config", name, value)
    project.commit()
    before = digest(project.root)

    path.write_bytes(edited)
    project.git("add", "a.c")

    assert project.git("status", "--porcelain") == ""
    assert digest(project.root) != before


def test_an_edit_counts_in_a_file_that_git_is_told_to_skip(project):
    project.write("a.c", "one")
    project.commit()
    project.git("update-index", "--skip-worktree", "a.c")
    before = digest(project.root)

    project.write("a.c", "two")

    assert digest(project.root) != before


def test_a_file_of_a_snapshot_counts_although_git_would_ignore_it_there(project):
    project.write(".gitignore", "*.gen")
    digests = set()
    for content in "one", "two":
        project.write("table.gen", content)
        digests.add(Sources(project.root, Deadline(), is_snapshot=True).digest(Cache()))

    assert len(digests) == 2


def test_the_target_of_a_link_counts_although_it_is_outside_the_paths(project):
    project.write("shared [1]/a.h", "one")
    project.write("src/a.c", "")
    (project.root / "src/include").symlink_to("../shared [1]")
    project.commit()
    before = digest(project.root, Cache(paths="src"))

    project.write("shared [1]/a.h", "two")
    project.commit()

    assert digest(project.root, Cache(paths="src")) != before


def test_settings_that_the_user_gave_git_in_variables_stay_in_force(project, monkeypatch):
    project.write("a.c", "")
    project.commit()
    expected = digest(project.root)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "safe.directory")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "*")

    assert digest(project.root) == expected


def test_an_lfs_pointer_differs_from_its_data_in_a_snapshot(project, tmp_path, monkeypatch):
    require_program("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    path = project.write("model.bin", "weights")
    os.utime(path, (0, 0))
    project.commit()

    def digest_of_snapshot(name):
        take_snapshot(project.root, tmp_path / name, Deadline())
        return Sources(tmp_path / name, Deadline(), is_snapshot=True).digest(Cache())

    with_data = digest_of_snapshot("data")
    assert with_data == digest(project.root)

    path.write_text(project.git("show", "HEAD:model.bin") + "\n")
    shutil.rmtree(project.root / ".git/lfs/objects")
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")

    assert digest_of_snapshot("pointer") != with_data


def test_a_glob_may_match_only_in_a_submodule(project):
    project.write("kernels/gemm.cu", "")
    project.git("init", "kernels")

    assert digest(project.root, Cache(paths="*.cu"))
    with pytest.raises(StageFailed, match="no file matches"):
        digest(project.root, Cache(paths="*.cux"))


def test_committing_an_edit_changes_nothing_in_a_repository_of_sha256(project):
    shutil.rmtree(project.root / ".git")
    project.git("init", "--object-format=sha256")
    project.write("a.c", "edited")
    before = digest(project.root)

    project.commit()

    assert digest(project.root) == before
