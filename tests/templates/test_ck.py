"""The ck template, against a stand-in for Composable Kernel."""

import getpass
import itertools
import os
import subprocess

import pytest
import yaml

import ci_lib
from ci_lib.lifecycle.baseline import record_run
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs, read_parameters
from tests.simulator import Agent
from tests.support.ck_fakes import stored
from tests.support.farm import archived_log, make_job, nodes_of
from tests.support.github import TOKEN
from tests.support.gpus import path_with
from tests.support.project import read_run, statuses
from tests.templates.rocm import TEMPLATES, StandIn, require_host_tools, rocm_tools

TEMPLATE = TEMPLATES / "ck/ci.yaml"
# The parameter that tells the stand-in's programs how to misbehave.
STAND_IN_PARAMETER = {"STAND_IN": {"type": "string"}}
USUAL_ARCHITECTURES = ("gfx90a", "gfx1030", "gfx1101")
SUITES = ("RUN_CK_TILE_FMHA_TESTS", "RUN_CK_TILE_GEMM_TESTS", "RUN_GROUPED_CONV_LARGE_CASES_TESTS")


def cells(*architectures, stages=("build", "test", "client")):
    return {f"{stage}.{arch}" for stage, arch in itertools.product(stages, architectures)}


ORDINARY = {"static", *cells(*USUAL_ARCHITECTURES), "perf.gfx90a"}


def planned(changes=None, **parameters):
    """Return the jobs that run scripts in a build with these changed paths and parameters."""
    pipeline = ci_lib.load(TEMPLATE)
    jobs = plan_jobs(pipeline, read_parameters(pipeline, parameters), BuildContext(), lambda: changes)
    return {name: job for name, job in jobs.items() if job.action == "run" and not job.images_to_push}


def trimmed_stages():
    """Return an overlay of `stages` that needs no GPU, and saves time: one architecture, one case a benchmark."""
    template_stages = yaml.safe_load(TEMPLATE.read_text())["stages"]
    return {name: trimmed_stage(stage) for name, stage in template_stages.items()}


def trimmed_stage(stage):
    overlay = {}
    if "matrix" in stage:
        overlay["matrix"] = {"ARCH": "gfx90a"}
    if "gpu" in stage:
        overlay["gpu"] = {"devices": "/dev/null"}
    if "benchmarks" in stage:
        benchmarks = stage["benchmarks"]
        overlay["benchmarks"] = {name: {"cases": [first_case(benchmarks[name])]} for name in benchmarks}
    return overlay


def first_case(benchmark):
    axes = first_item(benchmark["cases"])
    return {axis: first_item(values) for axis, values in axes.items()}


def first_item(value):
    """Return the first item of a list. In ci.yaml, anything else stands for a list of one."""
    if isinstance(value, list):
        return value[0]
    return value


def ran(run):
    """Return the status of each stage that was not skipped."""
    return {name: status for name, status in statuses(run).items() if status != "skipped"}


def test_the_template_keeps_the_projects_line_width():
    lines = TEMPLATE.read_text().splitlines()
    assert max(map(len, lines)) <= 120


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ("RUN_CPPCHECK", ORDINARY),
        ("RUN_FULL_QA", ORDINARY | cells("gfx908", "gfx942", stages=("build", "test", "client", "perf"))),
        ("BUILD_GFX12", ORDINARY | cells("gfx1201")),
        ("TEST_NODE_PERFORMANCE", {"build.gfx90a", "perf.gfx90a"}),
        ("BUILD_INSTANCES_ONLY", {"static", "instances"}),
        ("hipTensor_test", ORDINARY | {"build-hiptensor.gfx90a", "test-hiptensor.gfx90a"}),
        ("RUN_CK_TILE_FMHA_TESTS", ORDINARY | cells("gfx90a", "gfx942", stages=("build-suites", "suites"))),
        ("RUN_GROUPED_CONV_LARGE_CASES_TESTS", ORDINARY | {"build-suites.gfx90a", "suites.gfx90a"}),
    ],
)
def test_each_switch_chooses_its_stages(switch, expected):
    assert set(planned(**{switch: True})) == expected


def test_a_change_to_documentation_alone_compiles_nothing():
    assert set(planned(["docs/index.rst", "example/README.md"])) == {"static"}
    assert set(planned(["docs/index.rst", "include/ck.hpp"])) == ORDINARY


@pytest.mark.parametrize(
    ("parameters", "base", "compiler"),
    [
        ({}, "rocm/dev-ubuntu-22.04:6.2", "release"),
        ({"ROCMVERSION": "6.10", "COMPILER_VERSION": "amd-staging"}, "rocm/dev-ubuntu-22.04:6.10", "amd-staging"),
        ({"USE_CUSTOM_DOCKER": "mine:1", "COMPILER_VERSION": "amd-staging", "COMPILER_COMMIT": "abc"}, "mine:1", "abc"),
    ],
)
def test_the_parameters_choose_the_images_base_and_compiler(parameters, base, compiler):
    assert planned(**parameters)["build.gfx90a"].image.args == {"BASE_IMAGE": base, "LLVM_REF": compiler}


@pytest.fixture
def ck(tmp_path):
    return StandIn(tmp_path / "ck", "ck")


@pytest.fixture
def laptop(ck, tmp_path, monkeypatch):
    """The stand-in on a machine that has none of the variables or logins of the template's services."""
    require_host_tools()
    for name in "CK_STORE", "CK_DOCKERHUB", "CK_CCACHE_REDIS", "dbsship", "dbsshport", "HSA_XNACK":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", path_with(rocm_tools(tmp_path / "tools")))
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    return ck.overlay(parameters=STAND_IN_PARAMETER, stages=trimmed_stages())


def test_a_laptop_needs_no_service_and_what_passes_in_cks_own_ci_fails(laptop, tmp_path):
    done = laptop.cli("run", "-f", "ci.yaml", "-f", "site.yaml", "-p", "BUILD_COMPILER=clang")
    assert done.returncode == 0, done.stdout
    assert ran(laptop.result()) == dict.fromkeys(["static", *cells("gfx90a"), "perf.gfx90a"], "passed")
    assert "XNACK=unset" in laptop.log("test.gfx90a")

    for trouble, expected in ("help", "nothing ran"), ("no-kernel", "tflops is 0"):
        run = laptop.run("perf", parameters={"STAND_IN": trouble})
        assert (run.exit_code, run.stages["build.gfx90a"].status) == (1, "cached")
        reason = run.stages["perf.gfx90a"].reason
        assert expected in reason and "(and 2 more)" in reason

    run = laptop.run(parameters={"STAND_IN": "wrong", "RUN_FULL_QA": True, "RUN_CK_TILE_FMHA_TESTS": True})
    failed = {name: stage for name, stage in run.stages.items() if stage.status == "failed"}
    assert set(failed) == {"test.gfx90a", "suites.gfx90a", "perf.gfx90a"}
    assert "test_bare" in failed["test.gfx90a"].reason and "test_google" in failed["test.gfx90a"].reason
    assert (laptop.latest / "artifacts/test.gfx90a/core").exists()
    assert "254" in failed["suites.gfx90a"].reason
    assert failed["perf.gfx90a"].reason.startswith("grouped_gemm")

    rocm_tools(tmp_path / "tools", "gfx1030")
    other = laptop.run("test").stages["test.gfx90a"]
    assert other.status == "fault" and "gfx1030" in other.reason


def test_a_static_finding_stops_the_build_and_cppcheck_runs_only_when_asked(laptop):
    laptop.write("new.cpp", "// cppcheck objects\n")
    laptop.commit()
    assert statuses(laptop.run("static"))["static"] == "passed"
    run = laptop.run("build", parameters={"RUN_CPPCHECK": True})
    assert ran(run) == {"static": "failed", "build.gfx90a": "blocked"}

    laptop.write("new.cpp", "// clang-format-12 objects\n")
    assert statuses(laptop.run("static"))["static"] == "failed"


def test_the_instances_alone_build_with_the_chosen_compiler(laptop, tmp_path):
    run = laptop.run(parameters={"BUILD_INSTANCES_ONLY": True, "BUILD_COMPILER": "hipcc"})
    assert ran(run) == {"static": "passed", "instances": "passed"}
    assert str(tmp_path / "tools/hipcc") in laptop.log("instances")


def test_the_image_is_pushed_if_it_is_missing_and_build_docker_makes_it_afresh(ck, docker, registry, monkeypatch):
    repository = registry.repository()
    for name, value in {**registry.login("rocm"), "CK_DOCKERHUB": repository}.items():
        monkeypatch.setenv(name, value)
    ck.write("docker/rocm.Dockerfile", f"FROM scratch\nCOPY rocm.Dockerfile /\nLABEL pushed-to={repository}\n")
    ck.overlay(images={"rocm": {"context": "docker"}})
    try:
        stages = [
            ck.run("image-rocm", parameters={"BUILD_DOCKER": on}).stages["image-rocm"] for on in (False, False, True)
        ]
    finally:
        for built_image in docker.images.list(filters={"label": f"pushed-to={repository}"}):
            docker.images.remove(built_image.id, force=True)
    first, again, afresh = ([*stage.pushed.values()] for stage in stages)
    assert first[0].startswith(f"{repository}@sha256:")
    assert first == again != afresh


def ck_job(ck, tmp_path, image, github, database, sshd, redis):
    """Return a simulated job with the template's agents and services.

    Two things differ: the image has no registry, since it is too large to push, and the tests' sshd takes a key.
    """
    rocm_tools(ck.root / "tools")
    ck.write("tools/Dockerfile", f"FROM {image}\nCOPY . /opt/rocm/bin/\nENV PATH=/opt/rocm/bin:$PATH\n")
    downstream = StandIn(tmp_path / "hipTensor", "hiptensor")
    downstream.commit()
    bundle = tmp_path / "hipTensor.bundle"
    downstream.git("bundle", "create", bundle, "develop")
    stages = trimmed_stages()
    stages["build-hiptensor"] |= {
        "env": {"URL": "/hipTensor.bundle"},
        "container": {"mounts": {"source": str(bundle), "target": "/hipTensor.bundle"}},
    }
    ck.overlay(
        parameters=STAND_IN_PARAMETER,
        images={"rocm": {"dockerfile": "tools/Dockerfile", "context": "tools", "registry": None, "credentials": None}},
        defaults={"container": {"network": "host"}},
        github={"repository": "owner/project", "api": github.url},
        perf={"database": database.url, "ssh": {"credentials": {"kind": "ssh_key"}, "host_key": sshd.host_key()}},
        stages=stages,
    )
    (tmp_path / "store").mkdir()
    variables = {"CK_STORE": tmp_path / "store", "CK_CCACHE_REDIS": redis.url}
    credentials = {
        "ck-github": TOKEN,
        "ck-store": {"kind": "password", "user": "unused", "password": "by-a-folder"},
        "ck-database": {"kind": "password", "user": database.user, "password": database.password},
        "ck-database-ssh": {"kind": "ssh_key", "user": getpass.getuser(), "key": (sshd.folder / "login").read_text()},
    }
    agents = [
        Agent("mici"),
        Agent("builder", ["rocmtest", "nogpu"], executors=3),
        Agent("sick", ["rocmtest", "gfx90a"], env={"CI_LIB_MIN_FREE_DISK": "999999g"}),
        Agent("gpu", ["miopen", "gfx90a"], executors=3),
    ]
    env = {**os.environ, **variables, "dbsship": "127.0.0.1", "dbsshport": sshd.port}
    return make_job(ck, agents, env=env, credentials=credentials, other_jobs=["reboot-slaves"])


def test_on_jenkins_a_push_is_green_and_a_nightly_reuses_it_and_fails_for_a_regression(
    ck, tmp_path, image, github, mariadb, sshd, redis
):
    database = mariadb.database()
    job = ck_job(ck, tmp_path, image, github, database, sshd, redis)
    head = ck.git("rev-parse", "HEAD")

    push = job.build("develop", cause="push")

    assert push.result == "SUCCESS", push.log
    run = ci_lib.RunResult.load(push.artifacts)
    assert ran(run) == dict.fromkeys(["static", *cells("gfx90a"), "perf.gfx90a"], "passed")
    assert github.latest(head) == {f"Jenkins - {stage}": "success" for stage in run.stages}
    assert (push.tests.total, push.tests.failed) == (2, 0)
    assert ("reboot-slaves", {"server": "sick"}) in push.triggered
    assert "gpu: Debian" in archived_log(push, "perf.gfx90a")
    assert "SDMA=0 XNACK=unset core=unlimited" in archived_log(push, "test.gfx90a")
    assert "ccache:" in redis_keys(redis)
    assert "COMPILER_VERSION=release" in run.split
    assert {key[1] for key in stored(database, split=run.split)} == {"gemm", "resnet50_N256", "resnet50_N4"}
    schedules = push.properties["triggers"][0]["spec"].splitlines()
    assert [line[:4] for line in schedules] == ["0 23", "0 21", "0 19", "0 17"]

    for number in range(9):
        record_run(database, run.model_copy(update={"id": f"previous-{number}"}))
    job.jenkins.agents = [agent for agent in job.jenkins.agents if agent.name != "sick"]
    switches = dict.fromkeys(("RUN_FULL_QA", "hipTensor_test", *SUITES), True)
    nightly = job.build(
        "develop", cause="timer", parameters={**switches, "hipTensor_branch": "develop", "STAND_IN": "slow"}
    )

    assert ran(read_run(nightly.artifacts)) == {
        **dict.fromkeys(["build.gfx90a", "client.gfx90a"], "cached"),
        **dict.fromkeys(["static", "test.gfx90a"], "passed"),
        **dict.fromkeys(
            cells("gfx90a", stages=("build-suites", "suites", "build-hiptensor", "test-hiptensor")), "passed"
        ),
        "perf.gfx90a": "failed",
    }, nightly.log
    assert (nightly.result, nodes_of(nightly, "build.gfx90a")) == ("FAILURE", [])
    assert "tflops regressed: 25.0% worse" in read_run(nightly.artifacts)["stages"]["perf.gfx90a"]["reason"]
    assert github.latest(head)["Jenkins - perf.gfx90a"] == "failure"
    assert len(list((nightly.artifacts / "artifacts/perf.gfx90a").glob("perf_*.log"))) == 12


def redis_keys(redis):
    port = redis.address.rpartition(":")[2]
    command = ["redis-cli", "-p", port, "keys", "*"]
    env = {**os.environ, "REDISCLI_AUTH": redis.password}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
