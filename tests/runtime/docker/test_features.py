"""Set-ups of an engine under which stages cannot run."""

import pytest

from ci_lib.runtime.docker.features import read_features
from tests.support.engine import pretend

VERSION = {"Version": "28.5.2", "ApiVersion": "1.51", "Arch": "amd64", "Components": [{"Name": "Engine"}]}


@pytest.mark.parametrize(
    ("option", "feature"),
    [("name=userns", "remaps_users"), ("name=selinux", "enforces_selinux"), ("name=rootless", "is_rootless")],
)
def test_a_set_up_is_read_from_the_engines_security_options(option, feature):
    options = ["name=seccomp,profile=builtin"]
    assert not getattr(read_features(VERSION, {"SecurityOptions": options}), feature)
    assert getattr(read_features(VERSION, {"SecurityOptions": [*options, option]}), feature)


@pytest.mark.parametrize(
    ("version", "builds_with_buildkit"),
    [({}, True), ({"ApiVersion": "1.41"}, False), ({"Components": [{"Name": "Podman Engine"}]}, False)],
)
def test_buildkit_is_the_default_from_docker_23_on(version, builds_with_buildkit):
    assert read_features(VERSION | version, {}).builds_with_buildkit == builds_with_buildkit


def test_an_engine_that_remaps_users_is_refused_before_any_step(project, image, monkeypatch):
    pretend(monkeypatch, remaps_users=True)
    stage = project.configure({"a": {"image": image, "run": "true"}}).run().stages["a"]
    assert (stage.status, stage.blame) == ("fault", "configuration")
    assert "userns-remap" in stage.reason


@pytest.mark.parametrize(("options", "cause"), [([], "SELinux"), (["label=disable"], "cannot see this machine's")])
def test_unreadable_files_are_put_down_to_selinux_where_it_applies(project, image, monkeypatch, options, cause):
    pretend(monkeypatch, enforces_selinux=True)
    container = {"mounts": [{"source": "/dev/null", "target": "/ci-lib/token"}], "security_options": options}
    stage = project.configure({"a": {"image": image, "container": container, "run": "true"}}).run().stages["a"]
    assert stage.status == "fault" and cause in stage.reason, stage.reason
