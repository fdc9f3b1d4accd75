"""The first builds that were recorded by their commits must go on opening. The files in v8/ are never made anew."""

from pathlib import Path

import ci_lib
from ci_lib.store import open_store
from ci_lib.system.cancellation import Deadline

STORE = Path(__file__).with_name("v8") / "store"
COMMIT = "3589063a53eb751d4b436c2d5919788d715e1ad7"


def test_a_recorded_build_still_says_how_to_run_its_stage_and_on_which_debs():
    builds = open_store(ci_lib.Store(url=str(STORE))).builds("project")
    assert builds.commits(Deadline()) == {COMMIT}

    (build,) = builds.of_commit(COMMIT, Deadline())

    job = build.job_of_cell("test")
    assert job.variables == {"MODE": "usual"}
    assert job.stage.tests["all"].path == ["t/*"]
    assert [(deb.size, deb.in_store) for deb in job.inputs(build.stages)] == [(10_660, True)]
