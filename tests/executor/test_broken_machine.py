"""Full disks, and engines that die, hang or cannot see this machine's files."""

import errno
import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack

import docker as sdk
import pytest

import ci_lib
from tests.support.machine import our_containers, scratch, started, succeeded, unique_sleep, wait_for_line
from tests.support.parts import missing, require_program
from tests.support.project import ROOT, Project, statuses
from tests.support.proxy import engine_proxy

FILL = "cat /dev/zero > filler"
PACKAGE = {"packages": {"lib": {"tree": "t"}}}


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "small"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m,nr_inodes=999", "none", folder]).returncode:
        missing("this user may not mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def proxy(docker):
    with engine_proxy() as proxy:
        yield proxy
    for container in our_containers(docker):
        docker.api.remove_container(container["Id"], force=True)


def assert_fault(project, pattern, blame="node"):
    """Assert that the stage `a` has this blame for a reason like this, and left no package or partial file."""
    stage = project.result()["stages"]["a"]
    assert (stage["status"], stage["blame"]) == ("fault", blame), stage["reason"]
    assert re.search(pattern, stage["reason"]), stage["reason"]
    assert not [*project.latest.rglob("*.deb"), *project.latest.rglob("*.partial")]


@pytest.mark.parametrize(
    ("runtime", "stage"),
    [
        ("docker", {"run": FILL}),
        ("host", {"run": FILL}),
        ("host", {"run": "seq 2000 | xargs touch"}),
        ("host", {"run": f"{FILL} || true", "junit": "report.xml"}),
        ("host", {"run": "mkdir t; head -c 9M /dev/urandom > t/big", **PACKAGE}),
        ("host", {"run": "head -c 9M /dev/urandom > big", "artifacts": "big"}),
    ],
    ids=["container", "host", "inodes", "report", "package", "artifact"],
)
def test_a_disk_that_fills_is_a_fault_and_the_next_run_passes(small_disk, image, runtime, stage):
    project = Project(small_disk / "project").configure({"a": stage, "b": {"run": "true"}}, defaults={"image": image})
    assert project.run("a", runtime=runtime).exit_code == 3
    assert_fault(project, "disk.* is full")
    succeeded(project.run("b", runtime=runtime))


@pytest.mark.parametrize(
    "stage", [{"run": "yes $(seq 999)"}, {"run": "mkdir t; head -c 20M /dev/urandom > t/f", **PACKAGE}]
)
def test_a_run_folder_that_fills_is_a_fault_with_a_whole_run_json(project, small_disk, stage):
    assert project.configure({"a": stage}).run(out=small_disk / "out").exit_code == 3
    assert_fault(project, "disk.* is full")


def test_a_disk_that_is_full_from_the_start_is_a_fault(small_disk):
    project = Project(small_disk / "project").configure({"a": {"run": "true"}})
    subprocess.run(FILL, shell=True, cwd=small_disk, capture_output=True)
    done = project.cli("run")
    assert done.returncode == 3 and "is full" in done.stdout
    assert not [*project.root.rglob("run.json"), *project.root.rglob("*.partial")]


def test_too_little_free_space_is_a_fault_before_any_step(project, monkeypatch):
    monkeypatch.setenv("CI_LIB_MIN_FREE_DISK", "999999g")
    project.configure({"a": {"run": "true"}}).run()
    assert_fault(project, "CI_LIB_MIN_FREE_DISK")
    assert "step 1" not in project.log("a")


@pytest.mark.parametrize("complaint", ["", "2>/dev/null"], ids=["with its cause", "without a word"])
def test_a_disk_that_was_full_and_has_room_again_is_a_fault(small_disk, monkeypatch, complaint):
    monkeypatch.setenv("CI_LIB_MIN_FREE_DISK", "2m")
    script = f"{FILL} {complaint} || true; sleep 1; rm filler; false"
    project = Project(small_disk / "project").configure({"a": {"run": script}})
    project.run(out=small_disk.parent / "out")
    assert_fault(project, "disk.* was full while the stage ran")


def test_a_crash_of_ci_lib_blames_nobody_else_and_leaves_a_result(project, monkeypatch):
    monkeypatch.setattr("ci_lib.executor.setup.install_inputs", lambda *_: {}["oops"])
    run = ci_lib.run(project.configure({"a": {"run": "true"}}).load())
    stage = project.result()["stages"]["a"]
    assert (run.exit_code, stage["status"], stage["blame"]) == (3, "fault", "ci-lib")
    assert "a bug in ci-lib: KeyError: 'oops'" in stage["reason"]
    assert "Traceback" in project.log("a")


@pytest.mark.parametrize(("number", "blame"), [(errno.EIO, "node"), (errno.EROFS, "node"), (errno.ENOENT, "setup")])
def test_only_some_refusals_of_the_system_show_a_sick_machine(project, monkeypatch, number, blame):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("ci_lib.executor.setup.install_inputs", refuse)
    assert project.configure({"a": {"run": "true"}}).run().stages["a"].blame == blame


def test_a_step_that_only_talks_of_a_full_disk_has_failed(project):
    assert project.configure({"a": {"run": "echo x > /dev/full"}}).run().exit_code == 1


def test_without_an_engine_a_stage_is_a_fault_and_does_not_fall_back_to_the_host(project, tmp_path):
    project.configure({"a": {"image": "any", "run": "true"}}).cli("run", DOCKER_HOST=f"unix://{tmp_path}/absent")
    assert_fault(project, "no Docker engine answers.*--runtime host", "setup")


@pytest.mark.parametrize("request_", [b"/containers/create", b"/start", b"/exec/", b"DELETE "])
def test_an_engine_lost_at_any_request_is_a_fault_and_the_next_run_clears_up(project, docker, image, proxy, request_):
    def cut_at_request(data):
        if request_ in data:
            proxy.cut()
        return data

    proxy.rewrite = cut_at_request
    project.configure({"a": {"image": image, "run": "mkdir t; touch t/f", **PACKAGE}})
    assert project.cli("run", DOCKER_HOST=proxy.host).returncode == 3
    assert_fault(project, "stopped answering")
    succeeded(project.run())
    assert our_containers(docker) == scratch(project) == []


def test_a_signal_ends_a_run_whose_engine_hangs(project, docker, image, proxy):
    project.configure({"a": {"image": image, "run": "echo ready; sleep 9999"}, "b": {"image": image, "run": "true"}})
    with started(project, "run", "a", DOCKER_HOST=proxy.host) as process:
        wait_for_line(project, process, "a", "ready")
        proxy.frozen = True
        process.terminate()
        assert process.wait(60) == 143
    assert statuses(project.result())["a"] == "aborted"
    succeeded(project.run("b"))
    assert our_containers(docker) == []


def test_a_container_removed_from_outside_is_a_fault(project, docker, image):
    project.configure({"a": {"image": image, "run": "echo ready; sleep 9999"}})
    with started(project, "run") as process:
        wait_for_line(project, process, "a", "ready")
        docker.api.remove_container(our_containers(docker)[0]["Id"], force=True)
        assert process.wait() == 3
    assert_fault(project, "from outside")


@pytest.mark.parametrize("there", ["nothing", "empty folders"])
def test_an_engine_that_cannot_see_the_workspace_is_noticed_and_explained(
    project, image, proxy, tmp_path, monkeypatch, there
):
    def elsewhere(request):
        # "another" is as long as "project", so the request keeps its length.
        request = request.replace(bytes(project.root), bytes(tmp_path / "another"))
        if there == "empty folders":
            for source in re.findall(rb'"Source": "([^"]+)"', request):
                os.makedirs(source, exist_ok=True)
        return request

    proxy.rewrite = elsewhere
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", proxy.host)
        project.configure({"a": {"image": image, "run": "true"}}).run()
    assert_fault(project, "cannot see this machine's files.*--runtime host", "setup")


def tiny_system():
    """Return a tar archive of the few programs that a stage's container needs, with their libraries."""
    names = ["sh", "bash", "cat", "stat", "touch", "grep", "cut", "mkdir", "chown", "sleep"]
    programs = [shutil.which(name) for name in names]
    ldd_output = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = re.findall(r"(/\S+) \(0x", ldd_output)
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        for program in programs:
            archive.add(program, f"bin/{os.path.basename(program)}")
        for library in set(libraries):
            archive.add(library)
    return data.getvalue()


@pytest.fixture
def own_engine():
    """A second engine with the image `tiny`: its address, and the call that shuts it down."""
    require_program("dockerd")
    if os.getuid():
        missing("only root can start an engine")
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True))

        def control(action):
            # The engine gets a network of its own, since one without a bridge deletes the machine's docker0.
            command = ["unshare", "--net", "--mount", ROOT / ".ci/engine", action]
            variables = {**os.environ, "CI_LIB_TEST_ENGINE": home}
            return subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

        stack.callback(control, "stop")
        host = control("start")
        with sdk.APIClient(host) as client:
            client.import_image_from_data(tiny_system(), repository="tiny")
        yield host, lambda: control("stop")


def test_an_engine_that_shuts_down_faults_a_step_and_an_image_build_alike(project, own_engine):
    host, shut_down = own_engine
    wait = f"trap 'exit 1' TERM; echo ready; {unique_sleep()} & wait"
    project.write("Dockerfile", f"FROM tiny\nRUN {wait}\n")
    stages = {"a": {"image": "tiny", "run": wait, **PACKAGE}, "b": {"image": "own", "run": "true"}}
    project.configure(stages, images={"own": {"dockerfile": "Dockerfile", "network": "none"}})
    with started(project, "run", DOCKER_HOST=host) as process:
        for stage in stages:
            wait_for_line(project, process, stage, "ready")
        shut_down()
        process.wait()
    assert statuses(project.result()) == {"a": "fault", "b": "fault"}, project.result()
    assert_fault(project, "Docker engine")


def test_a_crash_while_releasing_the_store_leaves_the_runs_result(project, monkeypatch):
    monkeypatch.setattr("ci_lib.local.runner.release", lambda *_: {}["oops"])
    with pytest.raises(KeyError):
        ci_lib.run(project.configure({"a": {"run": "true"}}).load())
    assert statuses(project.result()) == {"a": "passed"}
