"""The Jenkinsfile and the ci-lib on an agent come from different places."""

import os
import shutil
import sys

import pytest

from tests.simulator import Agent
from tests.support.farm import nodes_of
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import ROOT, Project, read_run, statuses

FIRST_RELEASE = ROOT / "tests/compatibility/v1/project"
SYSTEM_PATH = "/usr/bin:/bin"


def test_a_jenkinsfile_of_the_last_release_works_and_is_warned_of(project, make_job, tmp_path):
    shutil.copy(FIRST_RELEASE / "ci.yaml", project.root)
    (tmp_path / "store").mkdir()
    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx90a"))
    job = make_job(project, [Agent("one", env={"PATH": path_with(tools), "STORE": tmp_path / "store"})])
    shutil.copy(FIRST_RELEASE / "Jenkinsfile", project.root)
    project.commit()

    build = job.build()

    assert build.result == "SUCCESS", build.log
    assert statuses(read_run(build.artifacts)) == {"build": "passed", "perf": "passed"}
    warnings = [line for line in build.log.splitlines() if "warning" in line.lower()]
    assert any("ci-lib generate" in line for line in warnings), build.log


def test_an_agent_whose_ci_lib_is_missing_or_too_old_is_avoided_but_not_sick(project, make_job, tmp_path):
    old_release = fake_tool(tmp_path / "bin", "ci-lib", "Error: No such option '--protocol'.\n", status=2)
    agents = [
        Agent("control"),
        Agent("missing", ["pool"], env={"PATH": SYSTEM_PATH}),
        Agent("old", ["pool"], env={"PATH": path_with(old_release)}),
        Agent("current", ["pool"]),
    ]
    project.configure({"work": {"agent": "pool", "run": "true"}}, jenkins={"agent": "control", "on_fault": "reboot"})

    build = make_job(project, agents, other_jobs=["reboot"]).build()

    run = read_run(build.artifacts)
    assert (build.result, nodes_of(build, "work")) == ("SUCCESS", ["missing", "old", "current"]), build.log
    assert (run["sick_nodes"], build.triggered) == ([], [])
    missing, old = run["stages"]["work"]["faults"]
    assert "PATH" in missing["reason"]
    assert "upgrade" in old["reason"]


@pytest.mark.controller_only("tests/acceptance does the same on the simulator")
def test_a_bare_agent_installs_ci_lib_from_a_git_url(project, make_job, tmp_path):
    release = Project(tmp_path / "release")
    shutil.copytree(ROOT / "ci_lib", release.root / "ci_lib", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "Jenkinsfile.j2", "README.md", "LICENSE":
        shutil.copy(ROOT / name, release.root)
    release.commit()
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    project.configure({"work": {"run": "true"}}, jenkins={"ci_lib": f"git+{release.root.as_uri()}"})

    build = make_job(project, [Agent("bare", env={"PATH": f"{tools}:{SYSTEM_PATH}", "PYTHONPATH": ""})]).build()

    assert build.result == "SUCCESS", build.log
    assert len(list((tmp_path / "home/environments").glob("*/ready"))) == 1
