"""Which engine the variables and Docker's settings choose. No engine is asked."""

import hashlib
import json

import pytest

from ci_lib.errors import NodeFault
from ci_lib.runtime.docker.endpoint import chosen_endpoint
from tests.support.engine import write_context


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    """Docker's settings, with the contexts `used` and `other`, of which `docker context use` has chosen the first."""
    for name in "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in "used", "other":
        write_context(tmp_path, name, f"unix://{tmp_path}/{name}.sock")
    (tmp_path / "config.json").write_text(json.dumps({"currentContext": "used"}))
    return tmp_path


@pytest.mark.parametrize(
    ("variables", "socket"),
    [
        ({}, "/used.sock"),
        ({"DOCKER_HOST": ""}, "/used.sock"),
        ({"DOCKER_CONTEXT": "other"}, "/other.sock"),
        ({"DOCKER_CONTEXT": "default"}, "/var/run/docker.sock"),
        ({"DOCKER_HOST": "unix:///own.sock", "DOCKER_CONTEXT": "other"}, "/own.sock"),
    ],
)
def test_docker_host_goes_before_docker_context_and_that_before_the_settings(monkeypatch, variables, socket):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert chosen_endpoint().environment()["DOCKER_HOST"].endswith(socket)


def test_a_context_needs_no_settings_file(settings, monkeypatch):
    (settings / "config.json").unlink()
    monkeypatch.setenv("DOCKER_CONTEXT", "other")
    assert chosen_endpoint().host == f"unix://{settings}/other.sock"


def test_a_context_has_its_own_certificates_or_none(settings, monkeypatch):
    monkeypatch.setenv("DOCKER_CERT_PATH", "/of/another/engine")
    assert "DOCKER_CERT_PATH" not in chosen_endpoint().environment()
    certificates = settings / "contexts/tls" / hashlib.sha256(b"used").hexdigest() / "docker"
    certificates.mkdir(parents=True)
    assert chosen_endpoint().tls_variables == {"DOCKER_CERT_PATH": str(certificates), "DOCKER_TLS_VERIFY": "1"}


def test_a_missing_context_is_named_and_no_other_engine_takes_its_place(monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "removed")
    with pytest.raises(NodeFault, match="context 'removed' is chosen"):
        chosen_endpoint()


def test_a_fault_names_the_context_that_chose_the_engine(project, settings):
    stage = project.configure({"a": {"image": "any", "run": "true"}}).run().stages["a"]
    assert f"no Docker engine answers at unix://{settings}/used.sock (context used)" in stage.reason


def test_a_malformed_login_in_dockers_settings_is_named(project, settings):
    (settings / "config.json").write_text(json.dumps({"currentContext": "used", "auths": {"a": {"auth": "cut"}}}))
    stage = project.configure({"a": {"image": "any", "run": "true"}}).run().stages["a"]
    assert stage.status == "fault" and "config.json, is malformed" in stage.reason
