"""A stage's container: what it is like inside, and its options."""

import json
import os
import socket

import pytest

from tests.support.machine import (
    derived_image,
    our_containers,
    passes,
    processes_with,
    started,
    succeeded,
    unique_sleep,
    wait_for_line,
)
from tests.support.project import statuses, wait_until
from tests.support.proxy import engine_proxy

ANY_GPU = {"vendor": "other", "check": "true", "devices": ["/dev/null"]}
SHM_MB = "$(df -m --output=size /dev/shm | tail -1)"


def run_one(project, image, run, **keys):
    return project.configure({"a": {"image": image, "run": run, **keys}}).run()


def test_names_and_labels_hold_the_run_and_the_cell(project, docker, image):
    project.configure({"t": {"image": image, "matrix": {"A": ["x", "y:z+"]}, "run": "echo ready; sleep 9999"}})
    with started(project, "run") as first:
        wait_for_line(project, first, "t.x", "ready")
        with started(project, "run") as second:
            wait_until(lambda: len(our_containers(docker)) == 4 or second.poll() is not None)
            containers = [(c["Names"][0], c["Labels"]) for c in our_containers(docker)]
    assert len({(labels["ci-lib.run"], labels["ci-lib.stage"]) for _, labels in containers}) == 4
    assert all(labels["ci-lib.run"] in name and labels["ci-lib.stage"] in name for name, labels in containers)
    assert our_containers(docker) == []


def test_an_init_process_reaps_orphans(project, image):
    script = "pid=$(sleep 0.1 >/dev/null & echo $!); while test -e /proc/$pid; do sleep 0.05; done"
    succeeded(run_one(project, image, ["grep init /proc/1/comm", script], timeout="2m"))


def test_a_gpu_stage_gets_more_shared_memory_unless_it_says_how_much(project, image):
    stages = {
        "default": {"gpu": ANY_GPU, "run": f"test {SHM_MB} -eq 8192"},
        "chosen": {"gpu": ANY_GPU, "container": {"shm_size": "100m"}, "run": f"test {SHM_MB} -eq 100"},
    }
    succeeded(project.configure(stages, defaults={"image": image}).run())


def test_the_images_entrypoint_user_and_folder_do_not_get_in_the_way(project, docker, image):
    changes = ['ENTRYPOINT ["/bin/false"]', 'CMD ["x"]', "USER nobody", "WORKDIR /usr", "ENV KEPT=yes HOME=/none"]
    with derived_image(docker, image, changes=changes) as odd:
        script = f'test "$(id -u) $PWD $KEPT" = "{os.getuid()} /workspace yes"; touch file ~/file'
        succeeded(run_one(project, odd, script))


@pytest.mark.parametrize("shells", ["/bin/bash", "/bin/bash /bin/sh"])
def test_an_image_without_bash_fails_saying_so(project, docker, image, shells):
    with derived_image(docker, image, f"rm {shells}") as bare:
        stage = run_one(project, bare, "true").stages["a"]
    assert stage.status == "failed" and "has no bash" in stage.reason


@pytest.mark.parametrize("runtime", ["docker", "host"])
def test_a_failure_piped_to_tee_fails_the_stage_and_status_3_is_no_fault(project, image, runtime):
    project.configure({"a": {"image": image, "run": ["(printf partial; exit 3) | tee out.txt", "echo later"]}})
    result = project.run(runtime=runtime)
    assert (result.exit_code, result.stages["a"].reason) == (1, "step 1 exited with status 3")
    assert "\npartial\n" in project.log("a") and "later" not in project.log("a")


@pytest.mark.parametrize("runtime", ["docker", "host"])
def test_a_server_left_in_the_background_serves_later_steps_and_ends_with_the_stage(project, image, runtime):
    sleep = unique_sleep()
    server = "(until test -e asked; do sleep 0.02; done; seq 500000; touch answered) &"
    steps = [f"setsid {sleep} &\n{server}", "touch asked; until test -e answered; do sleep 0.02; done"]
    project.configure({"a": {"image": image, "run": steps, "timeout": "2m"}})
    succeeded(project.run(runtime=runtime))
    assert "\n1000\n" in project.log("a")
    assert processes_with(sleep.split()[1]) == []


def test_a_steps_status_is_its_own_whatever_it_kills(project, image):
    stages = {
        "tidy": {"run": "trap 'trap \"\" TERM; kill 0' EXIT; sleep 9999 &"},
        "itself": {"run": "kill -9 $$"},
        "parent": {"run": "kill -9 $PPID"},
    }
    result = project.configure(stages, defaults={"image": image}).run()
    assert statuses(result) == {"tidy": "passed", "itself": "failed", "parent": "failed"}


@pytest.mark.parametrize("runtime", ["docker", "host"])
def test_variables_arrive_as_text_and_a_path_without_bash_is_no_obstacle(project, image, runtime):
    text = "a 'b' \"c\" $(d) `e`\n\\ü"
    script = 'printf %s "$TEXT" > text.txt; test "$CI_STAGE $CI_BRANCH $PATH" = "a main /opt/only"'
    stage = {"image": image, "env": {"TEXT": text, "PATH": "/opt/only"}, "run": script, "artifacts": "text.txt"}
    succeeded(project.configure({"a": stage}).run(runtime=runtime))
    assert (project.latest / "artifacts/a/text.txt").read_text() == text


def test_a_stage_whose_tests_all_skip_does_not_pass(project, image):
    report = '<testsuite name="s"><testcase name="t"><skipped message="no GPU"/></testcase></testsuite>'
    stage = run_one(project, image, f"echo '{report}' > r.xml", junit="r.xml").stages["a"]
    assert stage.status == "failed" and "skipped" in stage.reason


def test_a_stage_whose_gpu_is_absent_is_a_fault_before_any_step(project, image, tmp_path):
    result = run_one(project, image, "true", gpu={"vendor": "amd", "devices": [str(tmp_path / "kfd")]})
    assert result.exit_code == 3 and "kfd does not exist" in result.stages["a"].reason
    assert "step 1" not in project.log("a")


def test_a_present_image_runs_while_its_registry_is_down_and_an_absent_one_blames_no_node(project, docker, image):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{deaf.getsockname()[1]}/ci"
        with derived_image(docker, image, repository=name) as present:
            stages = {"present": {"image": present, "run": "true"}, "absent": {"image": f"{name}:1", "run": "true"}}
            result = project.configure(stages).run()
    assert statuses(result) == {"present": "passed", "absent": "fault"}
    assert result.stages["absent"].blame == "service" and "cannot pull" in result.stages["absent"].reason


def test_an_artifact_that_links_out_of_the_workspace_is_not_followed(project, image, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("not for the archive")
    script = f"mkdir out; echo ok > out/real; ln -s {tmp_path}/private/key out/file; ln -s {tmp_path}/private out/dir"
    result = succeeded(run_one(project, image, script, artifacts=["out/**", "out/dir/key"]))
    assert [path.name for path in (result.folder / "artifacts/a/out").iterdir()] == ["real"]


def test_a_secret_shows_in_no_command_line_container_log_or_archived_file(project, docker, image, tmp_path):
    secret = f"s3cret-{os.urandom(8).hex()}"
    script = 'echo "$TOKEN" | tee token.txt; echo ready; sleep 9999'
    project.configure({"a": {"image": image, "secrets": {"TOKEN": "id"}, "run": script, "artifacts": "token.txt"}})
    with (tmp_path / "shown").open("wb") as shown, started(project, "run", stdout=shown, TOKEN=secret) as process:
        wait_for_line(project, process, "a", "ready")
        assert processes_with(secret) == []
        assert secret not in str(docker.api.inspect_container(our_containers(docker)[0]["Id"]))
    written = [tmp_path / "shown", *(path for path in (project.root / ".ci-lib").rglob("*") if path.is_file())]
    assert "token.txt" in [path.name for path in written]
    assert not [path for path in written if secret.encode() in path.read_bytes()]


def test_mounts_network_capabilities_and_security_options_reach_the_container(project, image, tmp_path):
    project.write("data/input", "numbers")
    (tmp_path / "a:b,c").mkdir()
    container = {
        "mounts": [
            {"source": "data", "target": "/data", "read_only": True},
            {"source": str(tmp_path / "a:b,c"), "target": "/cache"},
        ],
        "network": "none",
        "capabilities": ["SYS_PTRACE"],
        "security_options": ["no-new-privileges", "seccomp=unconfined"],
    }
    script = [
        "grep numbers /data/input; if touch /data/new; then false; fi; touch /cache/made",
        "test ! -e /sys/class/net/eth0; grep -P 'NoNewPrivs:\\t1' /proc/self/status",
        "(( 0x$(grep CapBnd /proc/self/status | cut -f2) >> 19 & 1 ))",
    ]
    passes(project.configure({"a": {"image": image, "container": container, "run": script}}))
    assert (tmp_path / "a:b,c/made").exists()


@pytest.mark.parametrize(("core_dumps", "limit"), [(True, "unlimited"), (False, "0")])
def test_core_dumps_set_the_limit_of_every_step(project, image, core_dumps, limit):
    run = run_one(
        project,
        image,
        f'[[ "$(ulimit -Sc) $(ulimit -Hc)" == "{limit} {limit}" ]]',
        container={"core_dumps": core_dumps},
    )
    assert run.status == "passed"


def test_ulimits_reach_every_step_beside_the_limit_on_core_dumps(project, image):
    container = {"ulimits": {"stack": 2**26, "nofile": "512:1024", "fsize": -1}, "core_dumps": False}
    script = 'test "$(ulimit -s) $(ulimit -Sn) $(ulimit -Hn) $(ulimit -f) $(ulimit -Hc)" = "65536 512 1024 unlimited 0"'
    succeeded(run_one(project, image, script, container=container))


def test_a_limit_that_the_engine_may_not_set_blames_no_node(project, image):
    stage = run_one(project, image, "true", container={"ulimits": {"nofile": 2**40}}).stages["a"]
    assert (stage.status, stage.blame) == ("fault", "setup")
    assert "container.ulimits" in stage.reason


def test_only_ipc_host_shares_the_machines_ipc_even_with_a_size_for_shared_memory(project, image):
    is_shared = f'test "$(readlink /proc/self/ns/ipc)" = "{os.readlink("/proc/self/ns/ipc")}"'
    stages = {
        "host": {"container": {"ipc": "host"}, "run": is_shared},
        "private": {"container": {"ipc": "private"}, "run": f"if {is_shared}; then false; fi; test {SHM_MB} -eq 100"},
    }
    succeeded(project.configure(stages, defaults={"image": image, "container": {"shm_size": "100m"}}).run())


def test_a_seccomp_profile_is_given_as_its_text(project, image):
    rule = {"names": ["uname"], "action": "SCMP_ACT_ERRNO"}
    profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    container = {"security_options": [f"seccomp={profile}"]}
    succeeded(run_one(project, image, "if uname; then false; fi", container=container))


def test_a_folder_that_an_engine_makes_for_a_missing_mount_is_removed_and_no_step_runs(
    project, image, tmp_path, monkeypatch
):
    data = tmp_path / "datasets"

    def make_folder(request):
        if bytes(data) in request:
            data.mkdir()
        return request

    with engine_proxy() as proxy:
        proxy.rewrite = make_folder
        monkeypatch.setenv("DOCKER_HOST", proxy.host)
        result = run_one(project, image, "true", container={"mounts": [{"source": str(data), "target": "/data"}]})
    assert result.exit_code == 3 and f"cannot mount {data}" in result.stages["a"].reason
    assert not data.exists() and "step 1" not in project.log("a")


@pytest.mark.parametrize(
    ("container", "status", "message"),
    [
        ({"user": "ghost"}, "failed", "has no user ghost"),
        ({"capabilities": ["FLYING"]}, "failed", "FLYING"),
        ({"security_options": ["nonsense"]}, "failed", "nonsense"),
        ({"security_options": ["seccomp=profile.json"]}, "failed", "seccomp"),
        ({"mounts": [{"source": "data", "target": "/workspace"}]}, "failed", "/workspace"),
        ({"mounts": [{"source": "absent", "target": "/data"}]}, "fault", "absent"),
        ({"network": "no-such-network"}, "fault", "no-such-network"),
    ],
)
def test_a_wrong_option_is_named_and_blames_the_node_only_if_another_could_do(
    project, docker, image, container, status, message
):
    project.write("data/input", "")
    stage = run_one(project, image, "true", container=container).stages["a"]
    assert stage.status == status and message in stage.reason, stage.reason
    assert our_containers(docker) == []
