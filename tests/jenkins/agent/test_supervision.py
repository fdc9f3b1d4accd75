"""`ci-lib agent stage` as a process that Jenkins may abandon. The tests play Jenkins' part."""

import json
import os
import shutil
import subprocess

import pytest

from ci_lib.config.digest import digest
from ci_lib.results.run import StageResult
from tests.support.project import CI_LIB, wait_until

RUNS_UNTIL_STOPPED = "echo started >> $STARTS; sleep 300"


class Workspace:
    """An agent's workspace, with a checkout of the project and a plan."""

    def __init__(self, project, root):
        self.root = root
        self.console = root / "jenkins-log.txt"
        project.git("clone", "--quiet", ".", str(root / "source"))
        request = {"digest": digest(project.load()), "configuration": [{"path": "ci.yaml"}]}
        assert self.start("plan", request).wait() == 0, self.console.read_text()

    def start(self, command, request, protocol="2", **variables):
        (self.root / "run").mkdir(exist_ok=True)
        (self.root / "run/request.json").write_text(json.dumps(request))
        with self.console.open("w") as console:
            arguments = [*CI_LIB, "agent", command, "--protocol", protocol]
            environment = {**os.environ, **variables}
            return subprocess.Popen(arguments, cwd=self.root, env=environment, stdout=console, stderr=console)

    def answer(self):
        header, row = (self.root / "run/answer.tsv").read_text().splitlines()
        return dict(zip(header.split("\t"), row.split("\t"), strict=True))


@pytest.fixture
def starts(tmp_path, monkeypatch):
    """A file that gains a line whenever the stage's script starts. Reading it is no read of the console."""
    path = tmp_path / "starts"
    path.touch()
    monkeypatch.setenv("STARTS", str(path))
    return path


@pytest.fixture
def workspace(project, tmp_path):
    project.configure({"work": {"run": RUNS_UNTIL_STOPPED}}).commit()
    return Workspace(project, tmp_path / "workspace")


def test_a_stage_stops_once_its_console_is_no_longer_read_and_blames_no_node(workspace, starts):
    stage = workspace.start("stage", {"stage": "work"}, CI_LIB_ORPHAN_TIMEOUT="2s")
    wait_until(lambda: workspace.console.read_text().count("is still running") >= 4)

    stage.wait(60)

    answer = workspace.answer()
    assert (answer["outcome"], StageResult.model_validate_json(answer["result"]).blame) == ("service-fault", "service")
    assert "CI_LIB_ORPHAN_TIMEOUT" in answer["reason"]


def test_a_stage_whose_console_was_never_seen_to_be_read_goes_on(workspace, starts):
    with workspace.start("stage", {"stage": "work"}, CI_LIB_ORPHAN_TIMEOUT="1s") as stage:
        wait_until(starts.read_text)
        with pytest.raises(subprocess.TimeoutExpired):
            stage.wait(3)
        stage.terminate()

    assert workspace.answer()["outcome"] == "lost"


def test_a_stage_whose_workspace_is_cleared_stops_and_leaves_no_answer(workspace, starts):
    stage = workspace.start("stage", {"stage": "work"})
    wait_until(starts.read_text)

    shutil.rmtree(workspace.root / "run")

    stage.wait(60)
    assert not (workspace.root / "run/answer.tsv").exists()
    assert "given this workspace to another stage" in workspace.console.read_text()


def test_a_retry_in_another_workspace_of_the_machine_stops_the_earlier_attempt(project, workspace, starts, tmp_path):
    first = workspace.start("stage", {"stage": "work"})
    wait_until(starts.read_text)

    with Workspace(project, tmp_path / "workspace@2").start("stage", {"stage": "work", "attempt": 2}) as retry:
        first.wait(60)
        wait_until(lambda: starts.read_text() == "started\n" * 2)
        assert retry.poll() is None
        retry.terminate()

    assert "has started this stage again" in workspace.console.read_text()


def test_a_wrong_timeout_is_named(workspace):
    workspace.start("stage", {"stage": "work"}, CI_LIB_ORPHAN_TIMEOUT="soon").wait(60)

    assert workspace.answer()["reason"].startswith("CI_LIB_ORPHAN_TIMEOUT: 'soon' is not a duration")


def test_a_later_protocol_is_refused_with_the_status_that_its_jenkinsfile_expects(workspace):
    assert workspace.start("stage", {"stage": "work"}, protocol="4").wait(60) == 2
    assert "needs a later ci-lib" in workspace.console.read_text()
