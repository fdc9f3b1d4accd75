"""Images built from a Dockerfile."""

import os
import uuid
from contextlib import suppress

import pytest
from docker.errors import APIError

from ci_lib.runtime.docker.endpoint import config_folder
from tests.support.engine import pretend, skip_on_podman, write_context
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
    stages = {"a": {"matrix": {"V": ["6.10", "a b"]}, "run": 'test "$(cat /v-*),$KEPT" = "$V,$V"'}}
    configure('ARG VERSION\nRUN echo "$VERSION" > /v-UNIQUE\nENV KEPT=$VERSION', stages, args={"VERSION": "${V}"})
    result = succeeded(project.run())
    assert len({stage.image.id for stage in result.stages.values()}) == 2


def test_a_layer_that_was_built_for_another_value_of_an_argument_is_not_reused(configure):
    for value in "x", "y":
        stages = {"a": {"run": f"test $KEPT = {value}"}}
        succeeded(configure("LABEL test=UNIQUE\nARG V\nENV KEPT=$V", stages, args={"V": value}).run())


@pytest.mark.parametrize("wants_buildkit", ["", "0"])
def test_targetarch_has_its_value_with_either_builder(configure, docker, monkeypatch, wants_buildkit):
    monkeypatch.setenv("DOCKER_BUILDKIT", wants_buildkit)
    stages = {"a": {"run": f'test "$(cat /platform-*)" = "linux {docker.version()["Arch"]}"'}}
    lines = "ARG TARGETOS\nARG TARGETARCH\nRUN echo $TARGETOS $TARGETARCH > /platform-UNIQUE"
    succeeded(configure(lines, stages).run())


def test_a_stage_of_a_dockerfile_that_the_last_one_does_not_use_is_not_built(configure, image):
    succeeded(configure(f"RUN false UNIQUE\nFROM {image}\nLABEL test=UNIQUE").run())


def test_a_base_may_be_chosen_by_the_platform(configure, image):
    succeeded(configure(f"FROM --platform=$BUILDPLATFORM {image}\nLABEL test=UNIQUE").run())


def test_an_engine_whose_default_is_buildkit_builds_a_plain_dockerfile_with_it(project, configure, docker, monkeypatch):
    skip_on_podman(docker, "has no BuildKit")
    pretend(monkeypatch, builds_with_buildkit=True)
    succeeded(configure("LABEL test=UNIQUE").run())
    assert "exporting to image" in project.log("a")


def test_a_build_without_a_network_does_not_get_the_machines(configure):
    own_network = os.readlink("/proc/self/ns/net")
    succeeded(configure(f'RUN test "$(readlink /proc/self/ns/net)" != "{own_network}" # UNIQUE').run())
    succeeded(configure(f'RUN test "$(readlink /proc/self/ns/net)" = "{own_network}" # UNIQUE', network="host").run())


def test_buildkit_builds_with_the_default_network_even_if_the_engine_has_no_bridge(configure):
    succeeded(configure("RUN --mount=type=tmpfs,target=/t echo UNIQUE", network=None).run())


def test_a_build_goes_to_the_engine_of_the_chosen_context(configure, tmp_path, monkeypatch):
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    settings = write_context(tmp_path / "docker", "chosen", host)
    (settings / "cli-plugins").symlink_to(config_folder() / "cli-plugins")
    monkeypatch.setenv("DOCKER_CONFIG", str(settings))
    monkeypatch.setenv("DOCKER_CONTEXT", "chosen")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    succeeded(configure("RUN --mount=type=tmpfs,target=/t echo UNIQUE").run())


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
        ("USER ghost\nRUN true", {}, "ghost"),
        ('RUN ["/absent"]', {}, "/absent"),
        ("", {"context": "absent"}, "context absent"),
        ("", {"dockerfile": "absent"}, "Dockerfile absent"),
    ],
    ids=["the default context is empty", "syntax", "no user", "no program", "no context", "no Dockerfile"],
)
def test_a_wrong_dockerfile_or_context_fails_the_stage_and_is_named(configure, lines, keys, message):
    stage = configure(lines, **keys).run().stages["a"]
    assert stage.status == "failed" and message in stage.reason, stage.reason


def test_the_result_names_the_image_that_was_built(configure, docker):
    stage = succeeded(configure("LABEL test=UNIQUE").run()).stages["a"]
    assert docker.images.get(stage.image.reference).id == stage.image.id
