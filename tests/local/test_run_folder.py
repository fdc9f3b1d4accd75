"""A run's folder, and runs that share a checkout."""

import pytest

from ci_lib.errors import UsageError
from tests.support.machine import started, succeeded, wait_for_line
from tests.support.project import read_run, wait_until


def test_each_run_has_its_own_folder_and_latest_points_at_the_last(project):
    stage = {"run": "mkdir t; echo x > t/f", "artifacts": "t/f", "packages": {"lib": {"tree": "t"}}}
    commit = project.configure({"a": stage}).commit()
    first = project.run()
    second = project.run()
    assert first.folder != second.folder == project.latest.resolve() == project.root / ".ci-lib/runs" / second.id
    run = read_run(first.folder)
    assert (run["format"], run["status"], run["commit"], run["edited"]) == (1, "passed", commit, False)
    a = run["stages"]["a"]
    assert (a["log"], a["artifacts"]) == ("logs/a.log", ["artifacts/a/t/f"])
    assert all((first.folder / name).is_file() for name in [a["log"], *a["artifacts"], a["packages"]["lib"][0]["path"]])


def test_out_in_the_checkout_is_emptied_of_the_last_run_and_stays_out_of_git_and_workspaces(project):
    project.configure({name: {"run": "test ! -e out; touch f", "artifacts": "f"} for name in "ab"}).commit()
    for name in "ab":
        assert project.cli("run", name, "--out", "out").returncode == 0
    names = [path.name for path in project.root.glob("out/*/*") if path.parent.name != "report"]
    assert sorted(names) == ["b", "b.log"]
    assert project.latest.resolve() == project.root / "out"
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("out", "message"), [("mine", "not from a run"), ("mine/logs", "is a file"), (".", "not from")]
)
def test_out_never_replaces_the_users_files(project, out, message):
    mine = project.write("mine/logs", "precious")
    with pytest.raises(UsageError, match=message):
        project.configure({"a": {"run": "true"}}).run(out=project.root / out)
    assert mine.read_text() == "precious"


def test_two_runs_cannot_share_one_out(project, tmp_path):
    project.configure({"a": {"run": "echo ready; sleep 9999"}})
    with started(project, "run", "--out", tmp_path / "out") as process:
        wait_for_line(project, process, "a", "ready")
        with pytest.raises(UsageError, match="another run"):
            project.run(out=tmp_path / "out")
        assert "ready" in project.log("a")


def test_runs_in_one_checkout_each_keep_the_files_they_started_with(project, tmp_path):
    gate = f"touch {tmp_path}/waiting; until test -e {tmp_path}/open; do sleep 0.02; done"
    project.write("file", "old")
    project.configure(
        {"gate": {"run": gate}, "a": {"needs": "gate", "run": "grep old file"}, "b": {"run": "grep new file"}}
    )
    with started(project, "run", "a") as first:
        wait_until((tmp_path / "waiting").exists)
        project.write("file", "new")
        succeeded(project.run("b"))
        (tmp_path / "open").touch()
        assert first.wait() == 0
