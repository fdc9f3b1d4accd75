"""The job that `sync` makes gives a stage what a local run gives it."""

import pytest

from tests.support.farm import archived_log
from tests.support.parts import require_program
from tests.support.project import Project, read_run

pytestmark = pytest.mark.controller_only("it needs the job that `sync` defines")


@pytest.mark.parametrize("multibranch", [True, False], ids=["multibranch", "plain"])
def test_a_stage_has_the_submodules_and_the_tags(project, make_job, tmp_path, multibranch):
    library = Project(tmp_path / "library")
    library.write("header", "from the submodule\n")
    library.commit()
    project.git("submodule", "add", "../library", "third_party/library")
    project.configure({"show": {"run": "cat third_party/library/header; git describe --tags --abbrev=0"}})
    project.commit()
    project.git("tag", "v1.2")

    build = make_job(project, multibranch=multibranch).build()

    assert build.result == "SUCCESS", build.log
    assert "from the submodule\nv1.2\n" in archived_log(build, "show")


def test_a_stage_has_the_files_in_lfs(project, make_job):
    require_program("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    # The scenario's Git server has no LFS, but the agents are on this machine.
    project.write(".lfsconfig", f"[lfs]\nurl = {project.root.as_uri()}/.git\n")
    project.write("weights.bin", "from LFS\n")
    project.configure({"show": {"run": "cat weights.bin"}})

    build = make_job(project).build()

    assert "git-lfs" in project.git("show", "HEAD:weights.bin")
    assert build.result == "SUCCESS", build.log
    assert "from LFS\n" in archived_log(build, "show")


def test_a_new_tag_gets_a_job_in_which_it_is_a_tag(project, make_job):
    job = make_job(project.configure({"release": {"when": "tag", "run": "git describe --tags"}}))
    project.git("tag", "v2.0")

    build = job.build(tag="v2.0")

    assert (build.result, read_run(build.artifacts)["tag"]) == ("SUCCESS", "v2.0"), build.log
    assert "v2.0\n" in archived_log(build, "release")
