"""A Jenkinsfile of protocol 2 must go on working. The files in v2/ are never made anew."""

import shutil
from pathlib import Path

import pytest

from tests.simulator import Agent, Jenkins
from tests.support.project import read_run, statuses

V2 = Path(__file__).with_name("v2")


@pytest.fixture
def job(project, tmp_path):
    shutil.copytree(V2 / "project", project.root, dirs_exist_ok=True)
    project.commit()
    return Jenkins(tmp_path / "jenkins", [Agent("one"), Agent("two")]).job("pinned", repository=project.root)


def test_its_jenkinsfile_hands_files_on_and_waits_across_lanes(job):
    build = job.build()

    assert build.result == "SUCCESS", build.log
    assert statuses(read_run(build.artifacts)) == {
        "lint": "passed",
        "build": "passed",
        "test.1": "passed",
        "test.2": "passed",
        "publish": "skipped",
    }
    assert "hello\nhello\n" in (build.artifacts / "logs/test.1.log").read_text()


def test_its_jenkinsfile_passes_parameters_and_shows_a_failure(job):
    job.build()

    build = job.build(parameters={"WORD": "fail", "PUBLISH": True})

    assert build.result == "FAILURE"
    assert statuses(read_run(build.artifacts)) == {
        "lint": "passed",
        "build": "passed",
        "test.1": "failed",
        "test.2": "failed",
        "publish": "blocked",
    }
    assert "test.1: failed: step 2 exited with status 1" in build.log
