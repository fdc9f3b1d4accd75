"""Only what a stage's own steps wrote counts as its report or its package."""

import errno
import os

import pytest

REPORT = "echo '<testsuite><testcase name=\"adds\"/></testsuite>' >"
DEB = """
mkdir -p root/DEBIAN out
printf 'Package: a\\nVersion: 1\\nArchitecture: all\\nMaintainer: m\\nDescription: d\\n' > root/DEBIAN/control
dpkg-deb --build root out/a.deb
"""


def second_stage(project, first_script, **keys):
    """Run a stage that receives the folder `out` from an earlier one, and return its result."""
    stages = {
        "first": {"run": f"mkdir -p out\n{first_script}", "outputs": "out"},
        "second": {"needs": "first", **keys},
    }
    return project.configure(stages).run().stages["second"]


@pytest.mark.parametrize("script", ["true", "chmod -R u+w out", "mv out/a.xml out/b.xml", "ln -s a.xml out/b.xml"])
def test_a_report_from_earlier_outputs_is_no_evidence(project, script):
    stage = second_stage(project, f"{REPORT} out/a.xml", run=script, junit="out/*.xml")
    assert stage.status == "failed"
    assert ".xml came with an earlier stage's outputs" in stage.reason


@pytest.mark.parametrize("script", [f"{REPORT} out/a.xml", "cp -p out/kept out/a.xml"])
def test_a_report_that_is_written_again_with_the_same_bytes_counts(project, script):
    first_script = f"{REPORT} out/a.xml; cp -p out/a.xml out/kept; {REPORT} out/other.xml"
    stage = second_stage(project, first_script, run=script, junit="out/*.xml")
    assert (stage.status, stage.tests.total) == ("passed", 1)


def test_a_report_that_is_written_through_a_received_link_counts(project):
    first_script = f"{REPORT} out/real; ln -s real out/a.xml"
    assert second_stage(project, first_script, run=f"{REPORT} out/a.xml", junit="out/*.xml").status == "passed"


def test_each_glob_without_a_deb_of_the_stages_own_is_named(project):
    stage = second_stage(project, DEB, run="true", packages={"a": ["out/*.deb", "more/*.deb"]})
    assert stage.reason == (
        "package a: out/a.deb came with an earlier stage's outputs; this stage wrote nothing that matches out/*.deb; "
        "nothing matches more/*.deb"
    )


def test_a_tree_in_which_the_stage_wrote_nothing_is_no_package(project):
    stage = second_stage(project, "touch out/tool", run="true", packages={"a": {"tree": "out"}})
    assert stage.status == "failed"
    assert "out/tool came with an earlier stage's outputs; this stage wrote nothing in the tree out" in stage.reason


@pytest.mark.parametrize("script", ["touch out/tree/more", "rm out/tree/tool; cp -p out/tool out/tree"])
def test_a_tree_that_the_stage_added_to_or_installed_again_is_packed(project, script):
    first_script = "mkdir out/tree; touch out/tool; cp -p out/tool out/tree"
    assert second_stage(project, first_script, run=script, packages={"a": {"tree": "out/tree"}}).status == "passed"


def test_a_deb_that_cannot_be_read_is_not_passed_over(project):
    build = {"run": f"{DEB}\nln -s nowhere out/b.deb", "packages": {"a": "out/*.deb"}}
    stage = project.configure({"build": build}).run().stages["build"]
    assert stage.reason == "package a: out/b.deb is not a readable file inside the workspace"


def test_a_report_that_cannot_be_read_is_not_passed_over(project):
    test = {"run": f"{REPORT} a.xml; ln -s b.xml b.xml", "junit": "*.xml"}
    stage = project.configure({"test": test}).run().stages["test"]
    assert stage.status == "failed"
    assert "b.xml is not a readable file inside the workspace" in stage.reason


@pytest.mark.parametrize(("file_name", "status"), [("fft.h", "passed"), (".gitkeep", "failed")])
def test_a_tree_of_the_checkout_is_a_package_unless_it_only_holds_a_place(project, file_name, status):
    project.write(f"root/usr/include/{file_name}", "")
    run = project.configure({"pack": {"run": "true", "packages": {"headers": {"tree": "root"}}}}).run()
    assert run.stages["pack"].status == status


def test_a_folder_that_cannot_be_listed_may_hide_a_report(project, monkeypatch):
    list_folder = os.scandir

    # Root may list any folder, so a mode would not do.
    def list_unless_closed(path):
        if str(path).endswith("reports/gpu"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return list_folder(path)

    monkeypatch.setattr(os, "scandir", list_unless_closed)
    script = """mkdir -p reports/gpu; echo '<testsuite><testcase name="a"/></testsuite>' > reports/cpu.xml"""
    patterns = {"deep": ["reports/**/*.xml"], "flat": ["reports/*.xml"], "left": ["reports/**/*.xml", "!reports/gpu"]}
    run = project.configure({name: {"run": script, "junit": junit} for name, junit in patterns.items()}).run()
    assert {name: stage.reason for name, stage in run.stages.items()} == {
        "deep": "a JUnit report is missing: the folder reports/gpu cannot be listed (Permission denied)",
        "flat": "",
        "left": "",
    }
