import json
from typing import NamedTuple

import pytest

from ci_lib.cli import main
from ci_lib.system import user_dirs
from tests.store.places import DAY, FolderStoreUnderTest, S3StoreUnderTest, StoreUnderTest

STAGES = {"build": {"run": "true"}}


class Output(NamedTuple):
    out: str
    err: str


@pytest.fixture
def cache(project, monkeypatch, capsys):
    """Return a function that runs a `cache` command in this process, and checks its exit status."""
    monkeypatch.chdir(project.root)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(["cache", *arguments])
        out, err = capsys.readouterr()
        assert exit_info.value.code == status, err
        assert "a bug in ci-lib" not in err, err
        return Output(out, err)

    return run


@pytest.fixture
def share(project, tmp_path):
    """Give the project a store in a shared folder, and return that store."""
    store = FolderStoreUnderTest(tmp_path / "share", tmp_path / "work")
    project.configure(STAGES, store={"url": str(store.root)})
    return store


def listed_keys(output):
    """Return the cache keys in the output of `cache list --json`."""
    listing = json.loads(output.out)
    return [entry["key"] for entry in listing["entries"]]


def test_an_empty_cache_needs_no_configuration(cache):
    assert cache("list").out == f"{user_dirs.cache_folder()}/store: 0 B in 0 entries\n"
    assert "removed 0 entries (0 B)" in cache("prune").out


def test_the_configured_store_is_used_unless_told_otherwise(cache, project, share, tmp_path):
    share.save(b"deb", key="shared")
    StoreUnderTest(None, tmp_path).save(b"deb", key="own")
    assert listed_keys(cache("list", "--json")) == ["shared"]
    assert listed_keys(cache("list", "--json", "--local")) == ["own"]
    project.configure(STAGES)
    assert listed_keys(cache("list", "--json")) == ["own"]


def test_a_broken_configuration_does_not_turn_a_prune_on_the_machines_cache(cache, project, tmp_path):
    own = StoreUnderTest(None, tmp_path)
    own.save(b"deb")
    project.write("ci.yaml", "stor: {")
    assert "ci.yaml" in cache("prune", "--max-size", "0", status=2).err and own.find()
    cache("prune", "--max-size", "0", "--local")
    assert not own.find()


def test_the_table_shows_each_entry_on_one_line(cache, share):
    share.save(bytes(1536), pipeline="a\n\x1b[2Jb", key="f" * 64, running=True)
    _, row, total = cache("list").out.splitlines()
    assert row.split()[:7] == ["a", "[2Jb", "build", "shared", "f" * 12, "1.5", "KB"] and row.endswith("in use")
    assert total.startswith(f"{share.root}: ") and total.endswith(" in 1 entry")


def test_the_folders_of_tools_are_shown_and_never_pruned(cache):
    files = [user_dirs.cache_folder() / name for name in ("compilers/ccache/a/b", "environments/x/y", "history.sqlite")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(bytes(2048))
    assert json.loads(cache("list", "--json").out)["tools"] == {str(file.parents[1]): 2048 for file in files[:2]}
    assert "compilers/ccache: 2.0 KB" in cache("list").out
    cache("prune", "--max-size", "0")
    assert all(file.exists() for file in files)


def test_prune_goes_by_age_and_a_dry_run_only_says_so(cache, share):
    share.save(b"old", key="old")
    share.age(2 * DAY)
    share.save(b"new", key="new")
    share.age(29 * DAY)
    assert "would remove 1 entry, 1 file" in cache("prune", "--older-than", "30d", "--dry-run").out
    assert share.keys() == ["new", "old"]
    assert "removed 1 entry, 1 file" in cache("prune", "--older-than", "30d").out
    assert share.keys() == ["new"]


def test_prune_says_when_builds_hold_more_than_the_limit(cache, share):
    share.save(bytes(4096), running=True)
    assert "in use by builds" in cache("prune", "--max-size", "1k").err and share.find()


@pytest.mark.parametrize("limit", ["--older-than=30", "--older-than=-1d", "--max-size=50", "--max-size=big"])
def test_a_bad_limit_removes_nothing(cache, share, limit):
    share.save(b"deb")
    assert limit.partition("=")[0] in cache("prune", limit, status=2).err and share.find()


def test_a_share_that_is_not_mounted_is_a_fault(cache, share):
    share.root.rmdir()
    assert "Mount the share" in cache("list", status=3).err


def test_a_store_on_s3_is_listed_and_pruned(cache, project, s3, tmp_path, monkeypatch):
    for name, value in s3.login.items():
        monkeypatch.setenv(name, value)
    project.configure(STAGES, store={"url": s3.url, "endpoint": s3.endpoint})
    bucket = S3StoreUnderTest(s3, tmp_path)
    bucket.save(bytes(4096))
    assert listed_keys(cache("list", "--json")) == ["k"]
    assert cache("prune", "--max-size", "1k").out.endswith("leaving 0 B\n") and not bucket.names()
