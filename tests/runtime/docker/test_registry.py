"""Images that are pushed to a real registry, pulled from it, and made anew."""

import base64
import functools
import io
import json
import os
import shutil
import socket
import tarfile
import uuid
from contextlib import closing, suppress

import pytest
from docker.errors import APIError

from ci_lib.errors import NodeFault, ServiceFault, StageFailed
from ci_lib.runtime import choose_runtime
from ci_lib.runtime.docker.endpoint import config_folder
from ci_lib.runtime.image_spec import image_of, images_pushed_by
from ci_lib.system.cancellation import Deadline
from tests.support import engine
from tests.support.databases import free_port
from tests.support.gpus import fake_tool, path_with
from tests.support.machine import succeeded
from tests.support.staging import Agent, plan_of

_TOOLS = "/bin/sh /bin/bash /bin/cat /bin/stat /bin/touch /bin/mkdir /bin/chown /bin/grep /bin/cut /bin/sleep"
_PACK = f"tar -ch {_TOOLS} /etc/passwd /etc/group /root $(ldd {_TOOLS} | grep -o '/lib[^ ]*' | sort -u) 2>/dev/null"
DOCKER = choose_runtime("docker")
RANDOM = "RUN cat /proc/sys/kernel/random/uuid > /made"


@functools.cache
def _tiny_system(image):
    """Return a tar archive of the few programs of the image that a stage's container needs."""
    with closing(engine.connect()) as docker:
        container = docker.containers.create(image, ["sh", "-c", f"{_PACK} > /tiny.tar"], network_mode="none")
        try:
            container.start()
            container.wait()
            # The engine sends the file inside another tar archive.
            chunks, _ = container.get_archive("/tiny.tar")
            with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as outer:
                return outer.extractfile("tiny.tar").read()
        finally:
            container.remove(force=True)


class ImageAgent(Agent):
    """An agent whose pipeline has the image `own`, on a base of a few megabytes."""

    def __init__(self, project, docker, registry, image):
        super().__init__(project)
        self.docker = docker
        self.registry = registry
        self.repository = registry.repository()
        self.name = self.repository.rpartition("/")[2]
        self.base = f"ci-lib-test/{self.name}"
        self._tiny_system = _tiny_system(image)
        self._import_base()

    def _import_base(self):
        """Make a base that differs from every earlier one, so that no builder has layers on it in its cache."""
        data = io.BytesIO(self._tiny_system)
        with tarfile.open(fileobj=data, mode="a") as archive:
            archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))
        self.docker.api.import_image_from_data(data.getvalue(), self.base)

    def configure(self, lines=RANDOM, base=None, stage=(), **image_keys):
        """Write the pipeline and return its plan. An image key whose value is None is left out."""
        self.project.write("Dockerfile", f"ARG BASE={base or self.base}\nFROM ${{BASE}}\n{lines}\n")
        if "ref" not in image_keys:
            defaults = {"dockerfile": "Dockerfile", "network": "none", "registry": self.repository}
            image_keys = {key: value for key, value in (defaults | image_keys).items() if value}
        self.project.configure(
            {"a": {"image": "own", "run": "true", **dict(stage)}},
            name=self.name,
            images={"own": image_keys | {"rebuild": "FRESH"}},
            parameters={"FRESH": {"type": "boolean"}},
        )
        return plan_of(self.project)

    def push(self, plan):
        with self.run_context(plan) as (run_context, log):
            images = images_pushed_by(plan.jobs["image-own"], plan, run_context.snapshot)
            return run_context.settings.runtime.push_images(images, run_context.settings.folder, log, Deadline())

    def pushed(self, plan):
        return DOCKER.find_pushed_images(images_pushed_by(plan.jobs["image-own"], plan, self.project.root), Deadline())

    def if_looked_up(self, pushed):
        """Return what `pushed` finds of images that the registry has. Podman cannot ask a registry."""
        return None if engine.is_podman(self.docker) else pushed

    def expected_id(self, plan):
        return DOCKER.expected_image_id(image_of(plan.jobs["a"], plan, self.project.root), Deadline())

    def used_id(self, plan):
        return DOCKER.used_image_id(image_of(plan.jobs["a"], plan, self.project.root), self.used, Deadline())

    def use(self, plan, pushed=None):
        """Run a stage in the image, and return the text that tells one build of the image from another."""
        with self.session(plan, pushed=pushed) as (session, _):
            self.used = session.image
            return session.capture("cat /made", Deadline())[1]

    def publish(self):
        """Return the name of a new private image that the engine does not have."""
        self.push(self.configure(f"RUN echo {uuid.uuid4().hex} > /made"))
        (built,) = self.docker.images.list(self.repository)
        built.tag(self.repository, "latest")
        login = {"username": self.registry.user, "password": self.registry.password}
        self.docker.images.push(self.repository, "latest", auth_config=login)
        self.forget()
        return f"{self.repository}:latest"

    def forget(self):
        """Become an agent that has never seen the image."""
        self.remove_images()
        self._import_base()

    def remove_images(self):
        for name in f"ci-lib/{self.name}-own", self.repository, self.base:
            for image_id in self.docker.api.images(name, quiet=True):
                with suppress(APIError):
                    self.docker.api.remove_image(image_id, force=True)


@pytest.fixture
def agent(project, docker, registry, image, monkeypatch, tmp_path):
    # The docker command finds its buildx plugin beside its settings.
    (tmp_path / "docker").mkdir()
    (tmp_path / "docker/cli-plugins").symlink_to(config_folder() / "cli-plugins")
    for name, value in (registry.login("own") | {"DOCKER_CONFIG": str(tmp_path / "docker")}).items():
        monkeypatch.setenv(name, value)
    agent = ImageAgent(project, docker, registry, image)
    yield agent
    agent.remove_images()


@pytest.fixture
def docker_login(agent, tmp_path, monkeypatch):
    """A function that moves the login from ci-lib's variables to Docker's own file."""

    def move():
        secret = base64.b64encode(f"{agent.registry.user}:{agent.registry.password}".encode()).decode()
        (tmp_path / "docker/config.json").write_text(json.dumps({"auths": {agent.registry.address: {"auth": secret}}}))
        for name in agent.registry.login("own"):
            monkeypatch.delenv(name)

    return move


def test_an_image_is_pushed_once_and_other_agents_pull_it(agent):
    plan = agent.configure()
    assert agent.pushed(plan) is None
    pushed, build_id = agent.push(plan), agent.use(plan)
    assert list(pushed) == [agent.expected_id(plan)]
    assert agent.used_id(plan) == agent.expected_id(plan)
    agent.forget()
    assert agent.pushed(plan) == agent.if_looked_up(pushed)
    assert agent.push(plan) == pushed and "building" not in agent.log_text
    assert agent.use(plan, pushed) == build_id and [agent.used.digest] == list(pushed.values())
    agent.forget()
    assert agent.use(plan) == build_id and "building" not in agent.log_text


def test_a_local_run_pushes_only_when_it_is_asked_to(agent):
    plan = agent.configure()
    succeeded(agent.project.run())
    assert agent.pushed(plan) is None
    stages = succeeded(agent.project.run("image-own", "a")).stages
    pushed = {stages["a"].image.reference: stages["a"].image.digest}
    assert stages["image-own"].pushed == pushed
    assert agent.pushed(plan) == agent.if_looked_up(pushed)


def test_the_pushed_digest_goes_before_an_agents_own_build_of_the_same_tag(agent):
    plan = agent.configure()
    pushed, build_id = agent.push(plan), agent.use(plan)
    agent.forget()
    assert agent.use(agent.configure(registry=None)) != build_id
    assert agent.use(plan, pushed) == build_id


def test_every_form_of_an_image_must_be_in_the_registry(agent):
    def plan(*values):
        return agent.configure("ARG V\nLABEL v=$V", stage={"matrix": {"V": list(values)}}, args={"V": "${V}"})

    one = agent.push(plan("x"))
    assert agent.pushed(plan("x", "y")) is None
    both = agent.push(plan("x", "y"))
    assert len(set(both.values())) == 2 and one.items() < both.items() and agent.log_text.count("--- building") == 1


def test_a_refused_login_is_a_service_fault_that_keeps_the_password_to_itself(agent, monkeypatch):
    monkeypatch.setenv("CI_LIB_REGISTRY_OWN_PASSWORD", "mistyped")
    plan = agent.configure()
    with pytest.raises(ServiceFault, match="refuses the login of pusher") as fault:
        agent.push(plan)
    assert "mistyped" not in str(fault.value) + agent.log_text and agent.pushed(plan) is None


def test_a_registry_that_is_down_stops_nothing(agent):
    agent.repository = f"127.0.0.1:{free_port()}/{agent.name}"
    plan = agent.configure()
    assert agent.pushed(plan) is None and agent.push(plan) == {} and "the registry is down" in agent.log_text
    agent.forget()
    assert agent.use(plan) and "building" in agent.log_text


@pytest.mark.parametrize(("value", "message"), [("", "WHERE is not set"), ("No Such:name", "must be a repository")])
def test_a_variable_that_names_no_repository_stops_only_the_push(agent, monkeypatch, value, message):
    monkeypatch.setenv("WHERE", value)
    plan = agent.configure(registry={"env": "WHERE"})
    with pytest.raises(ServiceFault, match=message):
        agent.push(plan)
    assert agent.pushed(plan) is None and agent.use(plan) and message in agent.log_text


def test_the_host_runtime_pushes_nothing(agent):
    plan, agent.runtime = agent.configure(), "host"
    assert agent.push(plan) == {} and "host runtime" in agent.log_text and agent.pushed(plan) is None


def test_a_rebuild_happens_once_a_run_and_replaces_what_the_registry_has(agent):
    plan = agent.configure()
    old, build_id = agent.push(plan), agent.use(plan)
    fresh = plan_of(agent.project, FRESH=True)
    assert agent.expected_id(fresh) is None and agent.pushed(fresh) is None
    new_build_id = agent.use(fresh)
    assert new_build_id != build_id and agent.use(fresh) == new_build_id
    assert agent.pushed(plan) == agent.if_looked_up(old)
    new = agent.push(fresh)
    assert new != old and "building" not in agent.log_text
    assert agent.pushed(plan) == agent.if_looked_up(new)
    assert agent.use(plan_of(agent.project, FRESH=True)) != new_build_id


def test_a_rebuild_pulls_a_base_that_came_from_a_registry_again(agent):
    base = agent.publish()
    agent.use(agent.configure(ref=base))
    agent.use(agent.configure("LABEL derived=yes", base))
    agent.use(plan_of(agent.project, FRESH=True))
    assert f"pulling the image {base}" in agent.log_text and "warning" not in agent.log_text


def test_a_private_ref_is_known_by_one_digest_before_and_after_it_is_pulled(agent):
    engine.skip_on_podman(agent.docker, "cannot ask a registry for a digest")
    plan = agent.configure(ref=agent.publish())
    expected_id = agent.expected_id(plan)
    assert expected_id.startswith("sha256:") and not agent.docker.images.list(agent.repository)
    agent.use(plan)
    assert agent.used_id(plan) == expected_id == agent.expected_id(plan)
    fresh = plan_of(agent.project, FRESH=True)
    assert [agent.use(fresh) and "pulling" in agent.log_text for _ in range(2)] == [True, False]


def test_a_ref_that_exists_only_here_is_known_by_its_id_and_survives_a_rebuild(agent):
    engine.skip_on_podman(agent.docker, "gives every image a digest, even one that no registry has")
    assert agent.expected_id(agent.configure(ref=agent.base)) == agent.docker.images.get(agent.base).id
    agent.use(plan_of(agent.project, FRESH=True))
    assert "came from no registry" in agent.log_text
    assert agent.expected_id(agent.configure(ref=f"{agent.repository}:absent")) is None


def test_dockers_own_login_serves_the_project_and_not_a_fork(agent, docker_login):
    docker_login()
    plan = agent.configure()
    assert agent.push(plan)
    build_id = agent.use(plan)
    agent.forget()
    forks = agent.use(plan_of(agent.project, fork=True))
    assert forks != build_id and agent.use(plan_of(agent.project, fork=True, FRESH=True)) == forks


@pytest.mark.parametrize("lines", ["LABEL plain=yes", "RUN --mount=type=tmpfs,target=/t true"])
def test_a_private_base_is_pulled_with_the_login_which_a_fork_does_not_get(agent, docker_login, lines):
    plan = agent.configure(lines, agent.publish())
    assert agent.use(plan)
    agent.forget()
    docker_login()
    with pytest.raises(StageFailed, match="cannot build"):
        agent.use(plan_of(agent.project, fork=True))


@pytest.mark.parametrize("helper", ["absent", "expired"])
def test_a_credential_helper_that_fails_stops_neither_a_build_nor_a_push(agent, tmp_path, monkeypatch, helper):
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "bin", "docker-credential-expired", "log in again", 1)))
    settings = {"credsStore": helper, "credHelpers": {"unrelated.invalid": helper}}
    (tmp_path / "docker/config.json").write_text(json.dumps(settings))
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    assert agent.push(agent.configure())
    assert "going on without Docker's own login" in agent.log_text and "unrelated" not in agent.log_text


def test_a_credential_helper_supplies_the_login_for_a_private_base(agent, tmp_path, monkeypatch):
    plan = agent.configure("LABEL derived=yes", agent.publish(), registry=None)
    login = json.dumps({"Username": agent.registry.user, "Secret": agent.registry.password})
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "bin", "docker-credential-own", login)))
    (tmp_path / "docker/config.json").write_text(json.dumps({"credHelpers": {agent.registry.address: "own"}}))
    assert agent.use(plan)


def test_a_registry_that_falls_silent_is_a_service_fault_even_without_a_timeout(agent, monkeypatch):
    monkeypatch.setattr("ci_lib.runtime.docker.registry._LOOKUP_SECONDS", 0.5)
    monkeypatch.setattr("ci_lib.runtime.docker.registry._LONGEST_SILENCE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        plan = agent.configure(ref=f"127.0.0.1:{silent.getsockname()[1]}/ci:1")
        assert agent.expected_id(plan) is None
        with pytest.raises(ServiceFault, match=r"cannot pull .*nothing has moved"):
            agent.use(plan)


def test_a_dockerfile_that_hangs_ends_the_images_stage_at_its_timeout(agent):
    agent.configure("RUN sleep 60", timeout="2s")
    stage = agent.project.run("image-own").stages["image-own"]
    assert (stage.status, stage.reason) == ("failed", "timed out after 2s")


def test_a_dockerfile_that_needs_buildkit_gets_it(agent):
    agent.project.write("files/word", agent.name)
    lines = "ARG V\nCOPY --chmod=600 word /\n"
    lines += "RUN --mount=target=/in echo /in/* $V $(stat -c %a /word) > /made"
    plan = agent.configure(lines, context="files", args={"V": "a b"}, registry=None)
    assert agent.use(plan) == "/in/word a b 600\n"
    with pytest.raises(StageFailed, match=r"exit (code:|status) 7"):
        agent.use(agent.configure("RUN --mount=type=tmpfs,target=/t exit 7", registry=None))


def test_a_machine_without_buildkit_names_the_line_that_needs_it(agent, tmp_path, monkeypatch):
    engine.skip_on_podman(agent.docker, "needs no BuildKit")
    plan = agent.configure("RUN --mount=type=tmpfs,target=/t true", registry=None)
    (tmp_path / "bin").mkdir()
    os.symlink(shutil.which("git"), tmp_path / "bin/git")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(NodeFault, match=r"needs BuildKit for `RUN --mount.*buildx"):
        agent.use(plan)
