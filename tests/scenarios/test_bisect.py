"""`ci-lib bisect`, given the address of a red build."""

import re
import shlex

import pytest

from tests.support.controller import LOGIN
from tests.support.suites import write_programs

pytestmark = pytest.mark.controller_only("the command reads the build through the REST API")


def test_the_command_that_a_red_build_of_main_offers_finds_the_culprit(project, make_job, tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    stages = {
        "build": {"run": "mkdir -p tree/opt && cp -r t tree/opt", "packages": {"tests": {"tree": "tree"}}},
        "test": {"install": "tests", "tests": {"all": {"runner": "programs", "path": "/opt/t/*"}}},
    }
    project.configure(stages, store={"url": str(store)}, perf={"database": f"sqlite:///{tmp_path}/history.sqlite"})
    write_programs(project, conv="true", gemm="true")
    job = make_job(project)
    good = project.git("rev-parse", "HEAD")
    assert job.build().result == "SUCCESS"
    project.commit("Change nothing")
    write_programs(project, conv="false")
    culprit = project.commit("Break conv")
    bad = project.commit("Change nothing again")
    red = job.build()
    (offer,) = re.findall(r"ci-lib (bisect .*)", red.log)
    assert shlex.split(offer) == ["bisect", red.url, "--test", "conv"]

    done = project.cli(*shlex.split(offer), CI_LIB_HOME=tmp_path / "developer", **LOGIN)

    assert done.returncode == 0, done.stdout
    assert f"The first bad commit is {culprit} Break conv\n" in done.stdout
    sources = dict(re.findall(r"^([0-9a-f]{10})  (\w+)", done.stdout, re.MULTILINE))
    assert [sources[commit[:10]] for commit in (good, culprit, bad)] == ["stored", "built", "stored"]
