"""The real engine, which is Docker or Podman, and the base images that .ci/images makes."""

import hashlib
import json
from dataclasses import replace

import docker
import docker.errors
import pytest

from ci_lib.runtime.docker import engine
from tests.support.parts import missing, skip_if_fast


def connect():
    """Return a client of the engine that DOCKER_HOST names."""
    skip_if_fast("Docker")
    try:
        return docker.from_env()
    except docker.errors.DockerException:
        return missing("no Docker engine answers")


def require_image(client, name):
    """Return the name of an image that the test needs, once the engine is known to have it."""
    if not client.images.list(name):
        missing(f"the image {name} is missing; .ci/images makes it")
    return name


def is_podman(client):
    return "Libpod-Api-Version" in client.api.get(f"{client.api.base_url}/_ping").headers


def skip_on_podman(client, reason):
    """Skip a test of something that only Docker has."""
    if is_podman(client):
        pytest.skip(f"Podman {reason}")


def pretend(monkeypatch, **features):
    """Make the engine seem to have these features, for set-ups that the tests' machine cannot have."""
    read_features = engine.read_features
    monkeypatch.setattr(engine, "read_features", lambda *answers: replace(read_features(*answers), **features))


def write_context(settings_folder, name, host):
    """Write a context as `docker context create` does, and return the folder for DOCKER_CONFIG."""
    folder = settings_folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest()
    folder.mkdir(parents=True)
    endpoints = {"docker": {"Host": host, "SkipTLSVerify": False}}
    (folder / "meta.json").write_text(json.dumps({"Name": name, "Metadata": {}, "Endpoints": endpoints}))
    return settings_folder
