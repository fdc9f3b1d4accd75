"""A Jenkinsfile of protocol 3 must go on working. The files in v6/ are never made anew."""

import shutil
from pathlib import Path

from tests.simulator import Agent, Jenkins
from tests.support.project import read_run, statuses

V6 = Path(__file__).with_name("v6")
ROOT = "projects/gemm"


def test_its_jenkinsfile_checks_out_the_projects_folders_or_nothing(project, tmp_path):
    shutil.copytree(V6 / "project", project.root / ROOT)
    project.write(f"{ROOT}/own.txt", "own\n")
    project.write("shared/used.txt", "used\n")
    project.write("projects/conv/other.txt", "other\n")
    project.commit()
    jenkins = Jenkins(tmp_path / "jenkins", [Agent("one")])

    build = jenkins.job("pinned", repository=project.root, script_path=f"{ROOT}/Jenkinsfile").build()

    assert build.result == "SUCCESS", build.log
    assert statuses(read_run(build.artifacts)) == {"build": "passed", "show": "passed"}
    assert "own\nused\n" in (build.artifacts / "logs/show.log").read_text()
