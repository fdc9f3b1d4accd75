"""GPUs that the engine passes in. A CDI specification that mounts a fake nvidia-smi stands in for a card."""

import json
import os
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from ci_lib.runtime.docker.engine import connect
from tests.support.engine import pretend
from tests.support.gpus import fake_tool, path_with
from tests.support.machine import our_containers, succeeded
from tests.support.project import wait_until

CARD = "0, GPU-aaaa, Card, 9.0, 550.1, 40\n"


@contextmanager
def cdi_device(kind, edits):
    """Let the engine know the device `kind`=all during the block."""
    folder = os.environ.get("TEST_ENGINE_CDI_FOLDER")
    if not folder:
        pytest.skip("only the engines of .ci/current-engine take CDI devices from a test")
    path = Path(folder, f"{uuid.uuid4().hex}.json")
    specification = {"cdiVersion": "0.5.0", "kind": kind, "devices": [{"name": "all", "containerEdits": edits}]}
    path.write_text(json.dumps(specification))
    try:
        wait_until(lambda: _is_known(f"{kind}=all"))
        yield
    finally:
        path.unlink()


def _is_known(device):
    with connect() as engine:
        return engine.features.is_podman or device in engine.features.listed_cdi_devices


def test_a_cdi_name_and_a_device_file_reach_the_container_together(project, image):
    gpu = {"vendor": "other", "devices": ["example.com/npu=all", "/dev/fuse"], "check": "test -c /dev/npu0"}
    with cdi_device("example.com/npu", {"deviceNodes": [{"path": "/dev/npu0", "hostPath": "/dev/null"}]}):
        succeeded(project.configure({"a": {"image": image, "gpu": gpu, "run": "test -c /dev/fuse"}}).run())


def test_a_cdi_device_that_the_machine_lacks_is_a_missing_gpu(project, image):
    gpu = {"vendor": "other", "devices": ["example.com/absent=all"], "check": "true"}
    stage = project.configure({"a": {"image": image, "gpu": gpu, "run": "true"}}).run(skip_missing_gpu=True).stages["a"]
    assert stage.status == "skipped" and "cannot pass the GPU in" in stage.reason


def test_nvidias_cards_come_through_cdi_where_the_engine_has_no_hook(project, docker, image, tmp_path, monkeypatch):
    project.configure({"a": {"image": image, "gpu": "nvidia", "run": "test $CUDA_VISIBLE_DEVICES = 0"}})
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f"#!/bin/sh\nprintf '{CARD}'\n")
    tool.chmod(0o755)
    mount = {"hostPath": str(tool), "containerPath": "/usr/bin/nvidia-smi", "options": ["ro", "bind"]}
    # Other tests, which may be running, must find no NVIDIA card.
    monkeypatch.setattr("ci_lib.runtime.docker.gpus.ALL_NVIDIA_GPUS", "example.com/nvidia=all")
    with cdi_device("example.com/nvidia", {"mounts": [mount]}):
        succeeded(project.run())
    assert our_containers(docker) == []


@pytest.mark.parametrize(
    ("listing", "exit_status", "status"), [(CARD, 0, "fault"), ("No devices were found", 6, "skipped")]
)
def test_a_card_that_the_engine_cannot_pass_in_is_not_skipped_as_missing(
    project, image, tmp_path, monkeypatch, listing, exit_status, status
):
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "nvidia-smi", listing, exit_status)))
    project.configure({"a": {"image": image, "gpu": "nvidia", "run": "true"}})
    stage = project.run(skip_missing_gpu=True).stages["a"]
    assert stage.status == status and "NVIDIA Container Toolkit" in stage.reason, stage.reason


def test_a_device_that_a_rootless_engine_cannot_open_is_no_broken_gpu(project, image, tmp_path, monkeypatch):
    pretend(monkeypatch, is_rootless=True)
    closed = tmp_path / "closed"
    try:
        os.mknod(closed, 0o020600, os.stat("/dev/null").st_rdev)
    except PermissionError:
        pytest.skip("only root can make a device file")
    stages = {
        name: {"gpu": {"vendor": "other", "devices": [device], "check": "true"}, "run": "true"}
        for name, device in {"open": "/dev/null", "closed": str(closed)}.items()
    }
    result = project.configure(stages, defaults={"image": image, "container": {"user": "nobody"}}).run()
    assert result.stages["open"].status == "passed"
    assert result.stages["closed"].blame == "configuration" and "rootless" in result.stages["closed"].reason
