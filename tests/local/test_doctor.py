import errno
import fcntl
import grp
import os
import shutil

import pytest

from ci_lib.gpu.amd import Amd
from ci_lib.local import doctor
from ci_lib.system import locks
from tests.support.engine import pretend
from tests.support.gpus import fake_tool, path_with, rocminfo_text


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """Put fake tools on PATH that show one AMD card and no NVIDIA card, and return their folder."""
    folder = fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx90a"))
    fake_tool(folder, "nvidia-smi", "No devices were found", 6)
    monkeypatch.setenv("PATH", path_with(folder))
    monkeypatch.setattr(Amd, "device_files", lambda _: [str(tmp_path / "kfd")])
    return folder


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")


def run_checks(runtime="host"):
    """Examine this machine, and return the checks by topic."""
    return {check.topic: check for check in doctor.examine(runtime)}


def assert_check(check, state, detail, remedy):
    assert check.state == state, check
    assert detail in check.detail, check
    assert remedy in check.remedy, check


def keep_on_path(folder, monkeypatch, *programs):
    """Leave nothing on PATH but these programs and what `folder` already holds."""
    for program in programs:
        (folder / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(folder))


def test_a_healthy_machine_has_no_problem(docker):
    checks = run_checks("docker")
    assert [check for check in checks.values() if check.state == "problem"] == []
    assert checks["nvidia GPUs"].state == "absent"
    assert docker.version()["Version"] in checks["engine"].detail
    assert checks["amd GPUs"].detail == "1 x gfx90a (Synthetic GPU)"


def test_the_command_prints_a_problem_with_its_remedy_and_exits_with_3(project, no_engine):
    done = project.cli("doctor")
    assert done.returncode == 3
    assert "problem  engine: no Docker engine answers at unix://" in done.stdout
    assert "Start Docker" in done.stdout and "--runtime host" in done.stdout


def test_the_host_runtime_needs_no_engine(no_engine):
    assert run_checks("host")["engine"].state == "absent"


def test_a_closed_engine_asks_for_its_group(no_engine, monkeypatch):
    # The refusal is simulated, because root may open any socket.
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("socket.socket.connect", refuse)
    assert_check(run_checks("docker")["engine"], "problem", "Permission denied", "usermod -aG docker")


@pytest.mark.parametrize(
    ("tool", "text", "state", "detail", "remedy"),
    [
        ("rocminfo", "ROCk module is NOT loaded", "absent", "driver is not loaded", "--skip-missing-gpu"),
        ("rocminfo", "Unable to open /dev/kfd read-write: Permission denied", "problem", "/dev/kfd", "usermod -aG"),
        ("rocminfo", "HSA_STATUS_ERROR_OUT_OF_RESOURCES", "problem", "OUT_OF_RESOURCES", "reload the driver"),
        ("nvidia-smi", "Failed to initialize NVML: version mismatch", "problem", "mismatch", "reload the driver"),
    ],
)
def test_a_gpu_problem_comes_with_its_remedy(tools, no_engine, tool, text, state, detail, remedy):
    fake_tool(tools, tool, text, 1)
    assert_check(run_checks()["amd GPUs" if tool == "rocminfo" else "nvidia GPUs"], state, detail, remedy)


def test_cards_that_a_variable_hides_are_pointed_out(no_engine, monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    assert_check(run_checks()["amd GPUs"], "absent", "ROCR_VISIBLE_DEVICES hides 1", "Unset ROCR_VISIBLE_DEVICES")


def test_a_closed_device_file_names_the_group_to_join(tmp_path, no_engine, monkeypatch):
    device = tmp_path / "kfd"
    access = os.access
    device.touch()
    assert run_checks()["groups"].state == "ok"
    monkeypatch.setattr(os, "access", lambda path, mode: path != device and access(path, mode))
    gid = device.stat().st_gid
    name = {group.gr_gid: group.gr_name for group in grp.getgrall()}.get(gid, gid)
    assert_check(run_checks()["groups"], "problem", f"not in {name}", f"usermod -aG {name} ")


def test_nvidia_cards_need_a_way_into_containers_which_nvidia_ctk_alone_is_not(tools, docker, monkeypatch):
    fake_tool(tools, "nvidia-smi", "0, GPU-aaaa, Card, 9.0, 550.1, 40\n")
    fake_tool(tools, "nvidia-ctk", "")
    keep_on_path(tools, monkeypatch, "bash", "cat")
    monkeypatch.setattr("ci_lib.runtime.docker.gpus._CDI_FOLDERS", ())
    pretend(monkeypatch, is_podman=False, has_cdi=True, listed_cdi_devices=())
    assert_check(run_checks()["GPU runtime"], "problem", "cannot pass", "nvidia-ctk cdi generate")
    pretend(monkeypatch, listed_cdi_devices=("nvidia.com/gpu=all",))
    assert_check(run_checks()["GPU runtime"], "ok", "the CDI device nvidia.com/gpu=all", "")
    fake_tool(tools, "nvidia-container-runtime-hook", "")
    assert_check(run_checks()["GPU runtime"], "ok", "nvidia-container-runtime-hook", "")


@pytest.mark.parametrize(
    ("feature", "topic", "state", "remedy"),
    [
        ("remaps_users", "user namespaces", "problem", "without userns-remap"),
        ("enforces_selinux", "SELinux", "problem", "label=disable"),
        ("is_rootless", "device groups", "absent", "ACL"),
        ("is_podman", "registry lookup", "absent", "pushes in every build"),
    ],
)
def test_what_an_engine_cannot_do_is_explained(docker, monkeypatch, feature, topic, state, remedy):
    pretend(monkeypatch, **{feature: True})
    assert_check(run_checks("docker")[topic], state, "", remedy)


def test_missing_programs_are_not_taken_for_broken_gpus(tools, no_engine, monkeypatch):
    keep_on_path(tools, monkeypatch, "tar")
    assert [check.remedy for check in run_checks().values() if check.state == "problem"] == [
        "Install git.",
        "Install bash.",
    ]


def test_an_unusable_lock_folder_is_a_problem(tmp_path, no_engine, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CI_LIB_LOCK_DIR", str(tmp_path / "file/locks"))
    assert_check(run_checks()["locks"], "problem", "Not a directory", "CI_LIB_LOCK_DIR")


def test_a_full_disk_is_a_problem(no_engine, monkeypatch):
    monkeypatch.setenv("CI_LIB_MIN_FREE_DISK", "999999999g")
    assert_check(run_checks()["disk"], "problem", "GB free", "Remove old runs")


def test_a_lock_folder_whose_file_system_refuses_locks_is_a_problem(no_engine, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert_check(run_checks()["locks"], "problem", "No locks available", "local disk")
    assert not list(locks.machine_folder().glob("trial-*"))


def test_a_machine_that_cannot_publish_has_no_problem(tools, monkeypatch):
    keep_on_path(tools, monkeypatch, "git", "bash", "tar", "dpkg-deb")
    assert_check(run_checks()["publishing"], "absent", "not on PATH: gpg, gpg-agent", "Install gpg")
