"""Images that are pushed to a real registry, pulled from it, and made anew."""

import base64
import functools
import io
import json
import os
import shutil
import tarfile
import uuid
from contextlib import closing, suppress

import pytest
from docker.errors import APIError

from ci_lib.errors import NodeFault, ServiceFault, StageFailed
from ci_lib.runtime import choose_runtime
from ci_lib.runtime.image_spec import image_of, images_pushed_by
from ci_lib.system.cancellation import Deadline
from tests.support import engine
from tests.support.databases import free_port
from tests.support.machine import succeeded
from tests.support.staging import Agent, plan_of

_TOOLS = "/bin/sh /bin/bash /bin/cat /bin/stat /bin/touch /bin/mkdir /bin/chown /bin/grep /bin/cut /bin/sleep"
_PACK = f"tar -ch {_TOOLS} /etc/passwd /etc/group /root $(ldd {_TOOLS} | grep -o '/lib[^ ]*' | sort -u) 2>/dev/null"
DOCKER = choose_runtime("docker")
RANDOM = "RUN cat /proc/sys/kernel/random/uuid > /made"


@functools.cache
def _tiny_system(image):
    with closing(engine.connect()) as docker:
        container = docker.containers.create(image, ["sh", "-c", f"{_PACK} > /tiny.tar"], network_mode="none")
        try:
            container.start()
            container.wait()
            with tarfile.open(fileobj=io.BytesIO(b"".join(container.get_archive("/tiny.tar")[0]))) as outer:
                return outer.extractfile("tiny.tar").read()
        finally:
            container.remove(force=True)


class Farm(Agent):
    """A pipeline with the image `own`, on a base of a few megabytes."""

    def __init__(self, project, docker, registry, image):
        super().__init__(project)
        self.docker, self.registry, self.repository = docker, registry, registry.repository()
        self.name = self.repository.rpartition("/")[2]
        self.base = f"ci-lib-test/{self.name}"
        docker.api.import_image_from_data(_tiny_system(image), self.base)

    def configure(self, lines=RANDOM, base=None, stage=(), **keys):
        self.project.write("Dockerfile", f"ARG BASE={base or self.base}\nFROM ${{BASE}}\n{lines}\n")
        own = {"dockerfile": "Dockerfile", "network": "none", "registry": self.repository}
        own = keys if "ref" in keys else {key: value for key, value in (own | keys).items() if value}
        top = {
            "name": self.name,
            "images": {"own": own | {"rebuild": "FRESH"}},
            "parameters": {"FRESH": {"type": "boolean"}},
        }
        self.project.configure({"a": {"image": "own", "run": "true", **dict(stage)}}, **top)
        return plan_of(self.project)

    def push(self, plan):
        with self.run_context() as (run_context, log):
            images = images_pushed_by(plan.jobs["image-own"], plan, run_context.snapshot)
            return run_context.settings.runtime.push_images(images, run_context.settings.folder, log, Deadline())

    def pushed(self, plan):
        return DOCKER.find_pushed_images(images_pushed_by(plan.jobs["image-own"], plan, self.project.root), Deadline())

    def foreseen(self, plan):
        return DOCKER.expected_image_id(image_of(plan.jobs["a"], plan, self.project.root), Deadline())

    def used_id(self, plan):
        return DOCKER.used_image_id(image_of(plan.jobs["a"], plan, self.project.root), self.used, Deadline())

    def use(self, plan, pushed=None):
        """What tells one build of the image from another."""
        with self.session(plan, pushed=pushed) as (session, _):
            self.used = session.image
            return session.capture("cat /made", Deadline())[1]

    def publish(self):
        """The name of a new private image that the engine does not have."""
        self.push(self.configure(f"RUN echo {uuid.uuid4().hex} > /made"))
        (built,) = self.docker.images.list(self.repository)
        built.tag(self.repository, "latest")
        login = {"username": self.registry.user, "password": self.registry.password}
        self.docker.images.push(self.repository, "latest", auth_config=login)
        self.forget()
        return f"{self.repository}:latest"

    def forget(self):
        """Become an agent that has never seen the image."""
        for name in f"ci-lib/{self.name}-own", self.repository:
            for found in self.docker.api.images(name, quiet=True):
                with suppress(APIError):
                    self.docker.api.remove_image(found, force=True)


@pytest.fixture
def farm(project, docker, registry, image, monkeypatch, tmp_path):
    for name, value in (registry.login("own") | {"DOCKER_CONFIG": str(tmp_path / "docker")}).items():
        monkeypatch.setenv(name, value)
    farm = Farm(project, docker, registry, image)
    yield farm
    farm.forget()
    docker.api.remove_image(farm.base, force=True)


@pytest.fixture
def docker_login(farm, tmp_path, monkeypatch):
    """Moves the login from ci-lib's variables to Docker's own file."""

    def move():
        secret = base64.b64encode(f"{farm.registry.user}:{farm.registry.password}".encode()).decode()
        (tmp_path / "docker").mkdir()
        (tmp_path / "docker/config.json").write_text(json.dumps({"auths": {farm.registry.address: {"auth": secret}}}))
        for name in farm.registry.login("own"):
            monkeypatch.delenv(name)

    return move


def test_an_image_is_pushed_once_and_other_agents_pull_it(farm):
    plan = farm.configure()
    assert farm.pushed(plan) is None
    pushed, made = farm.push(plan), farm.use(plan)
    assert list(pushed) == [farm.foreseen(plan)]
    assert farm.used_id(plan) == farm.foreseen(plan)
    farm.forget()
    assert farm.pushed(plan) == farm.push(plan) == pushed and "building" not in farm.said
    assert farm.use(plan, pushed) == made and [farm.used.digest] == list(pushed.values())
    farm.forget()
    assert farm.use(plan) == made and "building" not in farm.said


def test_a_local_run_pushes_only_when_it_is_asked_to(farm):
    plan = farm.configure()
    succeeded(farm.project.run())
    assert farm.pushed(plan) is None
    stages = succeeded(farm.project.run("image-own", "a")).stages
    assert stages["image-own"].pushed == farm.pushed(plan) == {stages["a"].image.reference: stages["a"].image.digest}


def test_the_pushed_digest_goes_before_an_agents_own_build_of_the_same_tag(farm):
    plan = farm.configure()
    pushed, made = farm.push(plan), farm.use(plan)
    farm.forget()
    assert farm.use(farm.configure(registry=None)) != made
    assert farm.use(plan, pushed) == made


def test_every_form_of_an_image_must_be_in_the_registry(farm):
    def plan(*values):
        return farm.configure("ARG V\nLABEL v=$V", stage={"matrix": {"V": list(values)}}, args={"V": "${V}"})

    one = farm.push(plan("x"))
    assert farm.pushed(plan("x", "y")) is None
    both = farm.push(plan("x", "y"))
    assert len(set(both.values())) == 2 and one.items() < both.items() and farm.said.count("--- building") == 1


def test_a_refused_login_is_a_service_fault_that_keeps_the_password_to_itself(farm, monkeypatch):
    monkeypatch.setenv("CI_LIB_REGISTRY_OWN_PASSWORD", "mistyped")
    plan = farm.configure()
    with pytest.raises(ServiceFault, match="refuses the login of pusher") as fault:
        farm.push(plan)
    assert "mistyped" not in str(fault.value) + farm.said and farm.pushed(plan) is None


def test_a_registry_that_is_down_stops_nothing(farm):
    farm.repository = f"127.0.0.1:{free_port()}/{farm.name}"
    plan = farm.configure()
    assert farm.pushed(plan) is None and farm.push(plan) == {} and "the registry is down" in farm.said
    farm.forget()
    assert farm.use(plan) and "building" in farm.said


@pytest.mark.parametrize(("value", "said"), [("", "WHERE is not set"), ("No Such:name", "must be a repository")])
def test_a_variable_that_names_no_repository_stops_only_the_push(farm, monkeypatch, value, said):
    monkeypatch.setenv("WHERE", value)
    plan = farm.configure(registry={"env": "WHERE"})
    with pytest.raises(ServiceFault, match=said):
        farm.push(plan)
    assert farm.pushed(plan) is None and farm.use(plan) and said in farm.said


def test_the_host_runtime_pushes_nothing(farm):
    plan, farm.runtime = farm.configure(), "host"
    assert farm.push(plan) == {} and "host runtime" in farm.said and farm.pushed(plan) is None


def test_a_rebuild_happens_once_a_run_and_replaces_what_the_registry_has(farm):
    plan = farm.configure()
    old, made = farm.push(plan), farm.use(plan)
    fresh = plan_of(farm.project, FRESH=True)
    assert farm.foreseen(fresh) is None and farm.pushed(fresh) is None
    remade = farm.use(fresh)
    assert remade != made and farm.use(fresh) == remade and farm.pushed(plan) == old
    assert farm.push(fresh) == farm.pushed(plan) != old and "building" not in farm.said
    assert farm.use(plan_of(farm.project, FRESH=True)) != remade


def test_a_rebuild_pulls_a_base_that_came_from_a_registry_again(farm):
    base = farm.publish()
    farm.use(farm.configure("LABEL derived=yes", base))
    farm.use(plan_of(farm.project, FRESH=True))
    assert f"pulling the image {base}" in farm.said and "warning" not in farm.said


def test_a_private_ref_is_known_by_one_digest_before_and_after_it_is_pulled(farm):
    plan = farm.configure(ref=farm.publish())
    foreseen = farm.foreseen(plan)
    assert foreseen.startswith("sha256:") and not farm.docker.images.list(farm.repository)
    farm.use(plan)
    assert farm.used_id(plan) == foreseen == farm.foreseen(plan)
    fresh = plan_of(farm.project, FRESH=True)
    assert [farm.use(fresh) and "pulling" in farm.said for _ in range(2)] == [True, False]


def test_a_ref_that_exists_only_here_is_known_by_its_id_and_survives_a_rebuild(farm):
    assert farm.foreseen(farm.configure(ref=farm.base)) == farm.docker.images.get(farm.base).id
    farm.use(plan_of(farm.project, FRESH=True))
    assert "came from no registry" in farm.said
    assert farm.foreseen(farm.configure(ref=f"{farm.repository}:absent")) is None


def test_dockers_own_login_serves_the_project_and_not_a_fork(farm, docker_login):
    docker_login()
    plan = farm.configure()
    assert farm.push(plan)
    made = farm.use(plan)
    farm.forget()
    forks = farm.use(plan_of(farm.project, fork=True))
    assert forks != made and farm.use(plan_of(farm.project, fork=True, FRESH=True)) == forks


@pytest.mark.parametrize("lines", ["LABEL classic=yes", "RUN --mount=type=tmpfs,target=/t true"])
def test_a_private_base_is_pulled_with_the_login_which_a_fork_does_not_get(farm, docker_login, lines):
    plan = farm.configure(lines, farm.publish())
    assert farm.use(plan)
    farm.forget()
    docker_login()
    with pytest.raises(StageFailed, match="cannot build"):
        farm.use(plan_of(farm.project, fork=True))


def test_a_dockerfile_that_needs_buildkit_gets_it(farm):
    farm.project.write("files/word", farm.name)
    lines = "ARG V\nCOPY --chmod=600 word /\n"
    lines += "RUN --mount=target=/in echo /in/* /in/.[a-z]* $V $(stat -c %a /word) > /made"
    plan = farm.configure(lines, context="files", args={"V": "a b"}, registry=None)
    assert farm.use(plan) == "/in/word /in/.[a-z]* a b 600\n"
    with pytest.raises(StageFailed, match="exit code: 7"):
        farm.use(farm.configure("RUN --mount=type=tmpfs,target=/t exit 7", registry=None))


def test_a_machine_without_buildkit_names_the_line_that_needs_it(farm, tmp_path, monkeypatch):
    plan = farm.configure("RUN --mount=type=tmpfs,target=/t true", registry=None)
    (tmp_path / "bin").mkdir()
    os.symlink(shutil.which("git"), tmp_path / "bin/git")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(NodeFault, match=r"needs BuildKit for `RUN --mount.*buildx"):
        farm.use(plan)
