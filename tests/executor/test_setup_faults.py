"""A mistake in the configuration, or a thing that a healthy machine lacks, makes no node sick."""

import pytest

from ci_lib.gpu import bus
from ci_lib.gpu.amd import Amd
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.machine import our_containers, started, wait_for_line

AMD_CARD = ("0x1002", "0x120000")
AMD_BRIDGE = ("0x1002", "0x060400")
NVIDIA_CARD = ("0x10de", "0x030200")


@pytest.fixture
def tools(tmp_path, monkeypatch):
    folder = fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx90a"))
    monkeypatch.setenv("PATH", path_with(folder))
    return folder


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Give the machine an empty PCI bus, and return a function that adds a device to it."""
    monkeypatch.setattr(bus, "DEVICES_FOLDER", tmp_path / "pci")

    def add(vendor_id, class_id):
        device = tmp_path / "pci" / "0000:03:00.0"
        device.mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor_id}\n")
        (device / "class").write_text(f"{class_id}\n")

    return add


def blames(run):
    return {name: stage.blame for name, stage in run.stages.items()}


@pytest.mark.parametrize("skip", [False, True])
def test_gpus_that_a_healthy_machine_lacks_blame_the_set_up_and_can_be_skipped(project, tools, skip):
    stages = {
        "arch": {"gpu": {"vendor": "amd", "arch": "gfx9a0"}},
        "count": {"gpu": {"vendor": "amd", "count": 11}},
        "device": {"gpu": {"vendor": "amd", "devices": ["/dev/kdf"]}},
        "hidden": {"gpu": "amd", "env": {"HIP_VISIBLE_DEVICES": "3"}},
    }
    run = project.configure({name: {**keys, "run": "true"} for name, keys in stages.items()}).run(skip_missing_gpu=skip)
    endings = {(str(stage.status), stage.blame) for stage in run.stages.values()}
    assert endings == {("skipped", None) if skip else ("fault", "setup")}


def test_a_tool_that_only_the_stages_variables_break_blames_the_set_up(project, tools):
    script = '#!/bin/sh\n[ -z "$HSA_TYPO" ] || echo HSA_STATUS_ERROR\ncat "$0.txt"\n'
    (tools / "rocminfo").write_text(script)
    project.configure({"a": {"gpu": "amd", "env": {"HSA_TYPO": "1"}, "run": "true"}})
    assert blames(project.run()) == {"a": "setup"}

    (tools / "rocminfo.txt").write_text("HSA_STATUS_ERROR")
    assert blames(project.run()) == {"a": "node"}


def test_a_tool_that_cannot_start_blames_the_set_up(project, tools):
    fake_tool(tools, "rocminfo", "rocminfo: error while loading shared libraries: libhsa-runtime64.so.1", 127)
    assert blames(project.configure({"a": {"gpu": "amd", "run": "true"}}).run()) == {"a": "setup"}


def test_a_failed_stage_that_kept_the_tool_from_starting_has_lost_no_gpu(project, tools):
    script = 'echo 127 > "$(command -v rocminfo).status"; exit 1'
    assert project.configure({"a": {"gpu": "amd", "run": script}}).run().stages["a"].status == "failed"


@pytest.mark.parametrize(("card", "blame"), [(AMD_CARD, "node"), (NVIDIA_CARD, "setup")])
def test_a_driver_that_shows_no_card_is_well_where_the_cards_are_another_vendors(project, tools, plug_in, card, blame):
    plug_in(*card)
    fake_tool(tools, "rocminfo", "ROCk module is NOT loaded, possibly no GPU devices", 1)
    assert blames(project.configure({"a": {"gpu": "amd", "run": "true"}}).run()) == {"a": blame}


@pytest.mark.parametrize(("device", "blame"), [(AMD_CARD, "node"), (AMD_BRIDGE, "setup"), (NVIDIA_CARD, "setup")])
def test_a_drivers_missing_file_is_a_sickness_only_beside_its_card(project, plug_in, monkeypatch, device, blame):
    plug_in(*device)
    monkeypatch.setattr(Amd, "device_files", lambda _: ["/dev/no-kfd"])
    project.configure({"a": {"image": "unused", "gpu": "amd", "run": "true"}})
    assert blames(project.run(runtime="docker")) == {"a": blame}


def test_container_options_that_the_machine_cannot_meet_blame_the_set_up(project, image, tmp_path):
    def read_only(target):
        return {"source": str(tmp_path), "target": target, "read_only": True}

    options = {
        "source": {"network": "none", "mounts": [{"source": str(tmp_path / "typo"), "target": "/data"}]},
        "network": {"network": "hots"},
        "nested": {"network": "none", "mounts": [read_only("/data"), read_only("/data/typo")]},
        "files": {"network": "none", "ulimits": {"nofile": 4}},
    }
    stages = {name: {"image": image, "container": container, "run": "true"} for name, container in options.items()}
    run = project.configure(stages).run()
    assert blames(run)["source"] == blames(run)["network"] == "setup"
    # Engines differ in whether they call the other two a bad request.
    assert "node" not in blames(run).values()


def test_a_container_that_its_own_step_ends_is_told_from_one_that_was_stopped(project, docker, image):
    if "Podman" in str(docker.version()):
        pytest.skip("Podman's events cannot be relied on")
    stages = {"own": {"run": "kill 1; sleep 9999"}, "stopped": {"run": "echo ready; sleep 9999"}}
    project.configure(stages, defaults={"image": image})
    assert blames(project.run("own")) == {"own": "setup", "stopped": None}

    with started(project, "run", "stopped") as process:
        wait_for_line(project, process, "stopped", "ready")
        docker.api.stop(our_containers(docker)[0]["Id"])
        assert process.wait() == 3
    assert project.result()["stages"]["stopped"]["blame"] == "node"


@pytest.mark.parametrize(
    ("socket_name", "blame"), [("docker.sock", "node"), ("dokcer.sock", "setup"), ("tools", "setup")]
)
def test_a_missing_socket_is_a_sickness_only_if_an_installed_engine_has_it(
    project, tools, tmp_path, monkeypatch, socket_name, blame
):
    fake_tool(tools, "dockerd", "")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/{socket_name}")
    project.configure({"a": {"image": "unused", "run": "true"}})
    assert blames(project.run(runtime="docker")) == {"a": blame}
