"""A package's size, and its budget."""

import pytest

from tests.support.project import statuses


def configure(project, budget):
    run = "mkdir -p tree/opt && head -c $(cat size) /dev/urandom > tree/opt/data"
    build = {"run": run, "packages": {"lib": {"tree": "tree", "budget": budget}}}
    return project.configure({"build": build, "test": {"fetch": "lib", "run": "true"}})


@pytest.mark.parametrize(("size", "status"), [(100_000, "passed"), (300_000, "failed")])
def test_a_package_over_its_size_fails_its_stage(project, size, status):
    project.write("size", str(size))
    stage = configure(project, {"size": "200k"}).run().stages["build"]
    assert stage.status == status
    assert stage.package_sizes["lib"].size > size
    assert ("over its budget of 200k" in stage.reason) == (status == "failed")


def test_growth_is_measured_against_main_where_it_never_fails(project):
    def run_with(size):
        project.write("size", str(size))
        project.commit()
        return project.run()

    configure(project, {"growth": "10%"})
    assert run_with(100_000).status == "passed"
    project.git("switch", "--create", "topic")
    assert run_with(105_000).status == "passed"
    run = run_with(200_000)
    assert statuses(run) == {"build": "failed", "test": "blocked"}
    assert "package lib has grown by 9" in run.stages["build"].reason

    project.git("switch", "main")
    assert run_with(200_000).status == "passed"
    project.git("switch", "topic")
    assert project.run().status == "passed"
