"""Workspaces with very deep folders, paths that are too long, and names that are not UTF-8."""

import os

import pytest

from ci_lib.results.base import name_on_disk
from ci_lib.system import files
from tests.support.machine import scratch

DEEP = "d/" * 1050
TOO_LONG = f"(mkdir out; touch out/file; cd out; for _ in $(seq 25); do mkdir {'x' * 200}; cd -P x*; touch file; done)"


def test_a_file_in_a_very_deep_folder_is_gathered_packed_and_handed_on(project):
    stages = {
        "make": {
            "run": f"mkdir -p {DEEP}; touch {DEEP}file",
            "artifacts": "**/file",
            "outputs": "d",
            "packages": {"deep": {"tree": "d"}},
        },
        "take": {"needs": "make", "run": f"test -e {DEEP}file"},
    }
    try:
        run = project.configure(stages).run()
        assert (run.status, run.stages["make"].artifacts) == ("passed", (f"artifacts/make/{DEEP}file",))
        assert scratch(project) == []
    finally:
        # pytest cannot remove so deep a folder.
        files.remove_tree(project.root / ".ci-lib")


def test_a_checkout_may_have_a_very_deep_folder(project):
    files.write_text(project.root / DEEP / "file", "")
    try:
        assert project.configure({"a": {"run": f"test -e {DEEP}file"}}).run().status == "passed"
    finally:
        files.remove_tree(project.root / "d")


@pytest.mark.parametrize("keys", [{"outputs": "out"}, {"packages": {"long": {"tree": "out"}}}])
def test_a_path_that_is_too_long_to_hand_on_is_the_changes_failure(project, keys):
    stage = project.configure({"make": {"run": TOO_LONG, **keys}}).run().stages["make"]
    assert stage.status == "failed"
    assert "is too long for the system" in stage.reason
    assert scratch(project) == []


def test_an_artifact_whose_path_is_too_long_is_left_out_and_named(project):
    stage = project.configure({"make": {"run": TOO_LONG, "artifacts": "out"}}).run().stages["make"]
    assert stage.status == "passed"
    assert "artifacts/make/out/file" in stage.artifacts
    assert "left out out/xxx" in project.log("make")


def test_a_report_whose_name_is_not_utf8_is_read_and_can_be_found_from_the_result(project):
    script = r"""echo '<testsuite><testcase name="adds"/></testsuite>' > $'r\xe9sultat.xml'"""
    project.configure({"test": {"run": script, "junit": "*.xml"}}).run()
    stage = project.result()["stages"]["test"]
    assert (stage["status"], stage["tests"]["reports"]) == ("passed", [r"artifacts/test/r\udce9sultat.xml"])
    assert os.path.isfile(project.latest / name_on_disk(stage["tests"]["reports"][0]))
    assert "r%E9sultat.xml" in (project.latest / "report/index.html").read_text()
