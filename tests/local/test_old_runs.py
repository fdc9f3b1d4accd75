import os
import time

import pytest

from ci_lib.errors import UsageError
from ci_lib.local.old_runs import prune_runs
from ci_lib.system.cancellation import StopSignal
from ci_lib.system.folder_locks import FolderLock


def make_runs(project, count, days_old):
    """Return the folders of this many finished runs, the oldest first."""
    folders = [project.root / f".ci-lib/runs/20200101-{number:06}-abcdef" for number in range(count)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "run.json").touch()
        set_age(folder, days_old)
    return folders


def set_age(folder, days):
    then = time.time() - days * 24 * 3600
    os.utime(folder, (then, then))


def remaining(project):
    return sorted(project.root.glob(".ci-lib/runs/*"))


@pytest.mark.parametrize(
    ("days_old", "setting", "kept_count"), [(31, "", 10), (29, "", 100), (31, "all", 105), (31, "20", 20), (0, "2", 2)]
)
def test_the_newest_runs_are_kept(project, monkeypatch, days_old, setting, kept_count):
    monkeypatch.setenv("CI_LIB_KEEP_RUNS", setting)
    folders = make_runs(project, 105, days_old)
    prune_runs(project.root, StopSignal())
    assert remaining(project) == folders[-kept_count:]


def test_a_run_that_is_live_or_latest_or_not_ours_to_remove_stays(project, monkeypatch, tmp_path):
    monkeypatch.setenv("CI_LIB_KEEP_RUNS", "0")
    live, latest, marked, renamed, linked, _plain = make_runs(project, 6, days_old=400)
    lock = FolderLock(live)
    assert lock.try_acquire()
    project.latest.symlink_to(f"runs/{latest.name}")
    (marked / ".keep").touch()
    renamed = renamed.rename(renamed.with_name("release"))
    linked.symlink_to(linked.rename(tmp_path / "moved"))
    prune_runs(project.root, StopSignal())
    lock.release()
    assert remaining(project) == [live, latest, marked, linked, renamed]
    assert (linked / "run.json").exists()


def test_a_run_prunes_but_spares_what_out_named_and_where_its_packages_come_from(project, monkeypatch):
    project.configure({"make": {"run": "touch a", "outputs": "a"}, "take": {"needs": "make", "run": "cat a"}})
    source = project.run().folder
    chosen = project.run(out=project.run().folder).folder
    project.run()
    monkeypatch.setenv("CI_LIB_KEEP_RUNS", "0")
    last = project.run("take", packages_from=source)
    assert last.status == "passed"
    assert set(remaining(project)) == {source, chosen, last.folder}


def test_a_bad_number_of_runs_is_refused_before_the_run(project, monkeypatch):
    monkeypatch.setenv("CI_LIB_KEEP_RUNS", "few")
    with pytest.raises(UsageError, match="CI_LIB_KEEP_RUNS is 'few'"):
        project.configure({"a": {"run": "true"}}).run()
    assert remaining(project) == []
