"""GoogleTest built once in real containers: `ci-lib run` and the simulated Jenkins must agree."""

import io

import pytest
import yaml

from tests.simulator import Agent
from tests.support.farm import archived_log, make_job, nodes_of
from tests.support.googletest import write_pipeline
from tests.support.project import read_run, statuses

AGENTS = [Agent(name) for name in ("control", "builder", "left", "right", "publisher")]


def comparable_parts(run):
    """Return those parts of a run.json that depend on neither the machine nor the moment."""
    stages = {}
    for name, stage in run["stages"].items():
        stages[name] = (stage["status"], stage["reason"], stage["tests"], stage["artifacts"], list(stage["packages"]))
    return run["status"], run["commit"], run["parameters"], stages


@pytest.mark.parametrize(
    ("broken", "expected"),
    [
        ("", ["passed", "passed", "passed", "skipped"]),
        ("build", ["failed", "blocked", "blocked", "skipped"]),
        ("left", ["passed", "failed", "passed", "skipped"]),
    ],
)
def test_jenkins_and_a_local_run_agree(project, image, broken, expected):
    write_pipeline(project, image)
    data = yaml.safe_load((project.root / "ci.yaml").read_text())
    data["parameters"]["BREAK"]["default"] = broken
    project.write("ci.yaml", yaml.safe_dump(data, sort_keys=False))

    build = make_job(project, AGENTS).build(timeout=800)
    local = project.cli("run")

    jenkins_run = read_run(build.artifacts)
    assert list(statuses(jenkins_run).values()) == expected, build.log
    assert comparable_parts(jenkins_run) == comparable_parts(project.result())
    assert (build.result, local.returncode) == (("FAILURE", 1) if broken else ("SUCCESS", 0))
    assert (nodes_of(build, "build"), nodes_of(build, "publish")) == (["builder"], [])
    if broken == "build":
        assert (nodes_of(build, "test.left"), build.tests.total) == ([], 0)
        return
    assert (nodes_of(build, "test.left"), nodes_of(build, "test.right")) == (["left"], ["right"])
    assert build.tests[:2] == (4, 1 if broken else 0)
    assert build.log.count("Building CXX object googletest/CMakeFiles/gtest.dir") == 1
    assert ("[  FAILED  ] left.IsNotBroken" in archived_log(build, "test.left")) == bool(broken)
    if broken:
        assert "To rerun what failed: ci-lib run test.left" in local.stdout


def test_it_is_compiled_again_only_when_an_input_changes(project, image, docker):
    def configure(image=image, **keys):
        cache = {"ignore": ["*.md", "ci.yaml", "*.cpp"], "parameters": "BREAK"}
        write_pipeline(project, image, cache=cache, **keys)

    def build(**parameters):
        run = project.run("build", parameters=parameters)
        assert (run.stages["build"].status == "cached") != ("Building CXX" in project.log("build"))
        return run.stages["build"].status

    def why_missed(*arguments):
        stage_line = project.cli("plan", "build", *arguments).stdout.splitlines()[1]
        return stage_line.partition("stored pass: ")[2]

    project.write("flags.cmake", "")
    configure()
    assert (build(), build()) == ("passed", "cached")
    project.write("README.md", "new")
    assert build(NOTE="outside the key") == "cached"
    assert statuses(project.run())["test.left"] == "passed"

    assert why_missed("-p", "BREAK=left") == "the variable BREAK"
    configure(run="true")
    assert why_missed() == "the stage's definition"
    configure()
    project.write("flags.cmake", "", mode=0o755)
    assert why_missed() == "the source files"
    project.write("flags.cmake", "")
    dockerfile = io.BytesIO(f"FROM {image}\nENV OTHER=1".encode())
    other_image, _ = docker.images.build(fileobj=dockerfile, tag="ci-lib-test/other")
    configure(other_image.tags[0])
    assert (why_missed(), build()) == ("the image", "passed")
