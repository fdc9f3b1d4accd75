"""Images built from a Dockerfile."""

import uuid
from contextlib import suppress

import pytest
from docker.errors import APIError

from tests.support.machine import succeeded
from tests.support.project import statuses


@pytest.fixture
def configure(project, docker, image):
    """A function that writes a pipeline whose stages use the image `own`. That image is removed afterwards."""
    name = f"p{uuid.uuid4().hex}"

    def configure(lines, stages=None, **keys):
        project.write("ci/Dockerfile", f"FROM {image}\n{lines.replace('UNIQUE', name)}\n")
        images = {"own": {"dockerfile": "ci/Dockerfile", "network": "none", **keys}}
        stages = stages or {"a": {"run": "true"}}
        return project.configure(stages, name=name, images=images, defaults={"image": "own"})

    yield configure
    for built in docker.images.list(f"ci-lib/{name}-own"):
        with suppress(APIError):
            built.remove(force=True)


def builds(project, *stages):
    """Return how many of the stages built the image."""
    return sum("--- building the image" in project.log(stage) for stage in stages)


def test_an_image_is_built_once_and_again_only_when_its_context_changes(project, configure):
    project.write("ci/.dockerignore", "*.md\n")
    project.write(".gitignore", "*.o\n")
    for name in "notes.md", "ignored.o", "setting":
        project.write(f"ci/{name}", uuid.uuid4().hex)
    look = {"run": "cmp /ctx/setting ci/setting; test $(ls -A /ctx | paste -sd,) = Dockerfile,setting"}
    succeeded(configure("COPY . /ctx/", {"a": look, "b": look}, context="ci").run())
    assert builds(project, "a", "b") == 1
    for name in "ci/notes.md", "ci/ignored.o", "elsewhere":
        project.write(name, "edited")
    succeeded(project.run("a"))
    assert builds(project, "a") == 0
    project.write("ci/setting", uuid.uuid4().hex)
    succeeded(project.run("a"))
    assert builds(project, "a") == 1


def test_each_value_of_an_argument_has_its_own_image(project, configure):
    stages = {"a": {"matrix": {"V": ["6.10", "a b"]}, "run": 'test "$(cat /v-*)" = "$V"'}}
    configure('ARG VERSION\nRUN echo "$VERSION" > /v-UNIQUE', stages, args={"VERSION": "${V}"})
    result = succeeded(project.run())
    assert len({stage.image.id for stage in result.stages.values()}) == 2


def test_a_failed_build_fails_the_stage_keeps_its_output_and_leaves_no_container(project, docker, configure):
    mark = uuid.uuid4().hex
    stages = {"a": {"run": "true"}, "b": {"needs": "a", "run": "true"}}
    result = configure(f"RUN echo {mark} | tr a-f A-F; exit 7", stages).run()
    assert statuses(result) == {"a": "failed", "b": "blocked"}
    assert "ci/Dockerfile" in result.stages["a"].reason and mark.upper() in project.log("a")
    assert not [container for container in docker.api.containers(all=True) if mark in container["Command"]]


def test_a_build_that_cannot_reach_its_mirror_blames_no_node(configure):
    stage = configure("RUN echo Temporary failure resolving mirror; exit 100").run().stages["a"]
    assert (stage.status, stage.blame) == ("fault", "service")


@pytest.mark.parametrize(
    ("lines", "keys", "message"),
    [
        ("COPY ci.yaml /", {}, "ci.yaml"),
        ("FLY away", {}, "FLY"),
        ("", {"context": "absent"}, "context absent"),
        ("", {"dockerfile": "absent"}, "Dockerfile absent"),
    ],
    ids=["the default context is empty", "syntax", "no context", "no Dockerfile"],
)
def test_a_wrong_dockerfile_or_context_fails_the_stage_and_is_named(configure, lines, keys, message):
    stage = configure(lines, **keys).run().stages["a"]
    assert stage.status == "failed" and message in stage.reason, stage.reason


def test_the_result_names_the_image_that_was_built(configure, docker):
    stage = succeeded(configure("LABEL test=UNIQUE").run()).stages["a"]
    assert docker.images.get(stage.image.reference).id == stage.image.id
