"""The ck template, against a stand-in for Composable Kernel of 2026."""

import getpass
import itertools
import os
import subprocess

import pytest

import ci_lib
from ci_lib.config.graph import cells_of
from ci_lib.jenkins.jenkinsfile.render import render
from ci_lib.lifecycle.baseline import history_partition
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs, read_parameters
from ci_lib.plan.selection import select
from ci_lib.results.tests import read_results, results_path
from tests.simulator import Agent, Jenkins, PullRequest
from tests.support.apt import client_of
from tests.support.farm import nodes_of
from tests.support.github import TOKEN
from tests.support.gpus import path_with
from tests.support.parts import require_program
from tests.support.project import statuses
from tests.support.releases import check_out_tag
from tests.templates.ck_checkout import FOLDER, TEMPLATE, Checkout, write_tools
from tests.templates.monorepo import copy_stand_in

USUAL_GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1101", "gfx1201")
FMHA_GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1201")
GEMM_HEADER = "include/ck/tensor_operation/gpu/device/impl/device_gemm_impl.hpp"
GEMM_TESTS = {"test_gemm_fp16", "example_gemm_xdl_fp16"}
TESTS_OF_GFX90A = {*GEMM_TESTS, "test_softmax_interface", "unit_sequence"}
TESTS_OF_GFX942 = {*TESTS_OF_GFX90A, "test_multiops_threadwise_fp16"}


def cells(stages, gpus):
    return {f"{stage}.{gpu}" for stage, gpu in itertools.product(stages, gpus)}


def suite(name, *gpus):
    return cells([f"build-{name}", name], gpus)


CODEGEN = suite("codegen", "gfx90a")
TILE_ENGINE = suite("tile-engine", "gfx942")
MAIN_STAGES = {"static", *cells(["build", "test"], USUAL_GPUS)}
PULL_REQUEST = {*MAIN_STAGES, *CODEGEN, *TILE_ENGINE, "inductor"}


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("monorepo"), in_monorepo=True).load()


def planned(pipeline, changes=None, trigger="pull_request", **parameters):
    """Return the jobs that run scripts in a build with these changed files of CK and these parameters."""
    paths = changes and [os.path.normpath(f"{FOLDER}/{name}") for name in changes]
    jobs = plan_jobs(pipeline, read_parameters(pipeline, parameters), BuildContext(trigger=trigger), lambda: paths)
    return {name: job for name, job in jobs.items() if job.action == "run" and not job.images_to_push}


def test_the_template_keeps_the_projects_line_width():
    for path in [TEMPLATE / "ci.yaml", *TEMPLATE.glob("ci/*.yaml")]:
        assert max(map(len, path.read_text().splitlines())) <= 120, path


def test_cks_gitignore_hides_none_of_the_templates_files(tmp_path):
    files = {str(path.relative_to(TEMPLATE)) for path in TEMPLATE.rglob("*") if path.is_file()}
    assert files <= set(Checkout(tmp_path, in_monorepo=False).git("ls-files").splitlines())


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ("RUN_CPPCHECK", PULL_REQUEST),
        ("BUILD_GFX103", PULL_REQUEST | cells(["build", "test"], ["gfx1030"])),
        ("BUILD_PACKAGES", PULL_REQUEST | cells(["client"], USUAL_GPUS) | {"compile-only.gfx1250"}),
        ("RUN_FULL_QA", {"static", "inductor", *TILE_ENGINE, *cells(["build", "test"], ["gfx942", "gfx950"])}),
        ("BUILD_INSTANCES_ONLY", {"static", "instances"}),
        ("RUN_TILE_ENGINE_GEMM_TESTS", PULL_REQUEST | suite("tile-engine", "gfx950")),
        ("RUN_CK_TILE_FMHA_TESTS", PULL_REQUEST | suite("fmha", *FMHA_GPUS) | cells(["perf-fmha"], FMHA_GPUS)),
        ("RUN_GROUPED_CONV_LARGE_CASES_TESTS", PULL_REQUEST | suite("conv-large", "gfx90a")),
        ("RUN_CONV_COMPREHENSIVE_DATASET", PULL_REQUEST | suite("conv-dataset", "gfx90a")),
        ("RUN_FULL_CONV_TILE_TESTS", PULL_REQUEST | suite("conv-tile", "gfx90a")),
        ("RUN_ROCM_CK_TESTS", PULL_REQUEST | {"rocm-ck.gfx90a"}),
    ],
)
def test_each_switch_chooses_its_stages(pipeline, switch, expected):
    assert set(planned(pipeline, **{switch: True})) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (["docs/index.rst", "example/README.md", "LICENSE", ".github/CODEOWNERS"], {"static"}),
        (["../hiptensor/CMakeLists.txt"], {"static"}),
        (["docs/index.rst", "test/gemm/test_gemm.cpp"], MAIN_STAGES),
        ([GEMM_HEADER], MAIN_STAGES | CODEGEN | {"inductor"}),
        (["include/ck_tile/core.hpp"], MAIN_STAGES | TILE_ENGINE),
        (["CMakeLists.txt"], PULL_REQUEST),
    ],
)
def test_a_change_starts_only_the_stages_that_it_can_reach(pipeline, changes, expected):
    assert set(planned(pipeline, changes)) == expected


@pytest.mark.parametrize(
    ("tag", "gpus"), [("rocm-7.2.0", USUAL_GPUS), ("therock-7.13", USUAL_GPUS), ("rocm-cmake-1.0", ()), ("v1.0", ())]
)
def test_only_a_tag_of_rocm_publishes_and_each_gpu_has_its_component(pipeline, tag, gpus):
    jobs = plan_jobs(pipeline, read_parameters(pipeline, {}), BuildContext(trigger="manual", tag=tag))

    components = {name: job.stage.publish.apt.component for name, job in jobs.items() if job.stage.publish}
    assert components == {f"release.{gpu}": gpu for gpu in gpus}


def test_every_gpu_has_a_release_which_waits_for_all_other_stages(pipeline):
    all_cells = cells_of(pipeline)
    releases = {name for name in all_cells if name.startswith("release.")}

    assert releases == {name.replace("build.", "release.") for name in all_cells if name.startswith("build.")}
    for release in releases:
        assert select(all_cells, [release], ()).included == all_cells.keys() - releases | {release}


def test_a_push_builds_everything_and_a_target_need_not_be_the_gpu(pipeline):
    jobs = planned(pipeline, trigger="push", BUILD_GFX103=True)

    compiling_jobs = {name: job for name, job in jobs.items() if name.startswith(("build.", "compile-only."))}
    assert {name: job.variables["TARGET"] for name, job in compiling_jobs.items()} == {
        "build.gfx90a": "gfx90a",
        "build.gfx942": "gfx942",
        "build.gfx950": "gfx950",
        "build.gfx1030": "gfx10-3-generic",
        "build.gfx1101": "gfx11-generic",
        "build.gfx1201": "gfx12-generic",
        "compile-only.gfx1250": "gfx1250",
    }
    assert jobs["build.gfx90a"].variables["OPTIONS"] == "-DCK_CXX_STANDARD=17"
    assert not any(job.stage.gpu for job in compiling_jobs.values())
    assert jobs["test.gfx1201"].stage.gpu.arch == "gfx1201"
    assert not [name for name in jobs if name.startswith("perf")]


@pytest.mark.parametrize(
    ("parameters", "base", "compiler"),
    [
        ({}, "ubuntu:24.04", "release"),
        ({"ROCMVERSION": "7.1.1", "COMPILER_VERSION": "develop"}, "rocm/dev-ubuntu-24.04:7.1.1", "develop"),
        ({"ROCMVERSION": "6.4", "COMPILER_VERSION": "therock"}, "ubuntu:24.04", "therock"),
        ({"USE_CUSTOM_DOCKER": "mine:1", "COMPILER_VERSION": "amd-staging", "COMPILER_COMMIT": "abc"}, "mine:1", "abc"),
    ],
)
def test_the_parameters_choose_the_images_base_and_compiler(pipeline, parameters, base, compiler):
    version = parameters.get("ROCMVERSION", "7.13")
    arguments = planned(pipeline, **parameters)["build.gfx942"].image.args
    assert arguments == {"BASE_IMAGE": base, "ROCM_VERSION": version, "COMPILER": compiler}


def test_the_schedules_try_the_compilers_that_ck_does(pipeline):
    compilers = {schedule.parameters.get("COMPILER_VERSION") for schedule in pipeline.schedules}
    assert compilers == {None, "develop", "amd-staging", "therock"}


def test_the_history_of_the_first_template_carries_on_with_its_rocm(pipeline):
    partition = history_partition(pipeline, read_parameters(pipeline, {"ROCMVERSION": "6.2"}))

    assert pipeline.name == "composable-kernel"
    assert partition == (
        "BUILD_COMPILER=clang COMPILER_COMMIT='' COMPILER_VERSION=release ENFORCE_XNACK_ON=false ROCMVERSION=6.2 "
        "USE_CUSTOM_DOCKER=''"
    )


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    """A machine with a gfx90a and a gfx942, and with none of the variables or logins of the template's services."""
    for program in "cmake", "ninja", "g++", "dpkg-deb":
        require_program(program)
    for name in "CK_STORE", "CK_DOCKERHUB", "CK_CCACHE_REDIS", "dbsship", "dbsshport", "HSA_ENABLE_SDMA":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", path_with(write_tools(tmp_path / "tools")))
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")


@pytest.fixture
def monorepo(tmp_path, laptop):
    return Checkout(tmp_path / "rocm-libraries", in_monorepo=True)


@pytest.fixture
def alone(tmp_path, laptop):
    return Checkout(tmp_path / "ck", in_monorepo=False)


def ran(run):
    """Return the status of each stage that was not skipped."""
    return {name: status for name, status in statuses(run).items() if status != "skipped"}


def ids_with(status, folder, stage):
    return {result.id for result in read_results(folder / results_path(stage)) if result.status == status}


def test_every_entry_of_ctest_runs_from_the_deb_and_a_tag_publishes_the_debs_that_were_tried(
    monorepo, apt_key, tmp_path, monkeypatch
):
    monkeypatch.setenv("CK_APT_REPOSITORY", str(tmp_path / "repository"))
    monorepo.write("projects/rpp/new.cpp", "// This is badly laid out.\n")
    only_gfx942 = dict.fromkeys(["BUILD_GFX90A", "BUILD_GFX950", "BUILD_GFX11", "BUILD_GFX12", "BUILD_GFX1250"], False)
    only_gfx942 |= {"RUN_TILE_ENGINE_BASIC_TESTS": False, "RUN_INDUCTOR_TESTS": False}
    check_out_tag(monorepo, "therock-7.13")

    main = monorepo.run("release", parameters=only_gfx942)

    stages = cells(["build", "test", "client", "perf", "release"], ["gfx942"])
    assert ran(main) == dict.fromkeys(["static", *stages], "passed")
    client = client_of(tmp_path / "repository", "stable-gfx942.sources")
    for package, name in ("dev", "composablekernel-dev"), ("profiler", "composablekernel-ckprofiler"):
        [tried] = main.folder.glob(f"packages/{package}.gfx942/*.deb")
        assert client.download(f"{name}=7.13") == tried.read_bytes()
    assert ids_with("passed", main.folder, "test.gfx942") == TESTS_OF_GFX942
    [tests_deb] = main.folder.glob("packages/tests.gfx942/*.deb")
    contents = subprocess.run(["dpkg-deb", "--contents", tests_deb], capture_output=True, text=True, check=True).stdout
    assert "unit_sequence" in contents and "ckProfiler" not in contents and "_operations.a" not in contents


def test_a_pull_request_compiles_and_runs_only_what_it_reaches(monorepo):
    assert ran(monorepo.run("test.gfx90a"))["test.gfx90a"] == "passed"
    monorepo.git("checkout", "--quiet", "-b", "change")
    monorepo.write(f"{FOLDER}/{GEMM_HEADER}", "inline int device_gemm() { return 1; }\n")
    for name in "docs/index.rst", "script/new.sh", "ci/new.sh", "../hiptensor/new.txt":
        monorepo.write(f"{FOLDER}/{name}", "No test reads this.\n")

    change = monorepo.run("test.gfx90a")

    assert ids_with("failed", change.folder, "test.gfx90a") == GEMM_TESTS
    assert ids_with("unchanged", change.folder, "test.gfx90a") == TESTS_OF_GFX90A - GEMM_TESTS
    assert str(change.stages["build.gfx90a"].selection).startswith("2 of 4 tests, 3 of 6 compilations")


@pytest.mark.parametrize("text", ["// This is badly laid out.\n", "// An em dash: \u2014\n", "int crlf;\r\n"])
def test_a_static_finding_stops_the_build(alone, text):
    (alone.root / "test/new.cpp").write_bytes(text.encode())
    assert ran(alone.run("build.gfx942")) == {"static": "failed", "build.gfx942": "blocked"}


def test_a_warning_or_a_target_that_the_compiler_lacks_fails_the_build(alone):
    alone.write("test/util/unit_sequence.cpp", "int main() { int unused; }\n")

    run = alone.run("build.gfx942", "compile-only", parameters={"BUILD_COMPILER": "hipcc"})

    assert "unused variable" in run.stages["build.gfx942"].reason
    assert "Building CK for the following targets" in run.stages["compile-only.gfx1250"].reason


def test_the_suites_run_what_cks_own_stages_do(alone):
    switches = {"RUN_CK_TILE_FMHA_TESTS": True, "RUN_GROUPED_CONV_LARGE_CASES_TESTS": True}
    stages = ["tile-engine.gfx942", "codegen.gfx90a", "conv-large.gfx90a", "fmha.gfx90a"]

    run = alone.run(*stages, "instances", parameters=switches)

    assert [name for name, status in ran(run).items() if status != "passed"] == ["fmha.gfx90a"]
    assert ids_with("passed", run.folder, "codegen.gfx90a") == {"codegen_test_gemm_multiple_d"}
    assert len(ids_with("passed", run.folder, "conv-large.gfx90a")) == 3
    # Only the forward script's failure is a known one.
    assert ids_with("passed", run.folder, "fmha.gfx90a") == {"smoke_test_fwd.sh"}
    assert ids_with("failed", run.folder, "fmha.gfx90a") == {"smoke_test_bwd.sh"}


def test_hiptensor_comes_from_the_same_monorepo_or_else_from_a_branch(monorepo, alone):
    copy_stand_in("hiptensor/hiptensor", monorepo.root / "projects/hiptensor")
    monorepo.write("shared/ctest/TestCategories.cmake", "# It labels tests.")
    monorepo.commit()
    alone.overlay(stages={"build-hiptensor": {"env": {"MONOREPO": monorepo.root.as_uri()}}})

    for checkout in monorepo, alone:
        run = checkout.run("test-hiptensor", parameters={"hipTensor_test": True})
        assert run.stages["test-hiptensor.gfx90a"].status == "passed", statuses(run)
        assert "The shared CTest modules are there" in (run.folder / "logs/build-hiptensor.gfx90a.log").read_text()


def ck_job(checkout, tmp_path, image, github, database, sshd, redis):
    """Return a simulated job with the template's agents and services, for one GPU.

    Two things differ: the image has no registry, since it is too large to push, and the tests' sshd takes a key.
    """
    write_tools(checkout.folder / "docker")
    dockerfile = f"FROM {image}\nCOPY . /opt/rocm/bin/\nENV PATH=/opt/rocm/bin:$PATH\n"
    checkout.write(f"{FOLDER}/docker/rocm.Dockerfile", dockerfile)
    switches = ["BUILD_GFX90A", "BUILD_GFX950", "BUILD_GFX11", "BUILD_GFX12", "BUILD_GFX1250"]
    switches += ["RUN_TILE_ENGINE_BASIC_TESTS", "RUN_INDUCTOR_TESTS"]
    checkout.overlay(
        parameters={name: {"default": False} for name in switches},
        images={"rocm": {"context": "docker", "registry": None, "credentials": None}},
        fragments={"on-gpu": {"gpu": {"devices": "/dev/null"}}},
        github={"repository": "owner/project", "api": github.url},
        perf={"database": database.url, "ssh": {"credentials": {"kind": "ssh_key"}, "host_key": sshd.host_key()}},
    )
    (tmp_path / "store").mkdir()
    variables = {"CK_STORE": tmp_path / "store", "CK_CCACHE_REDIS": redis.url}
    credentials = {
        "ck-github": TOKEN,
        "ck_ci_errors_webhook_url": f"{github.url}/unused",
        "ck-store": {"kind": "password", "user": "unused", "password": "by-a-folder"},
        "ck-database": {"kind": "password", "user": database.user, "password": database.password},
        "ck-database-ssh": {"kind": "ssh_key", "user": getpass.getuser(), "key": (sshd.folder / "login").read_text()},
    }
    agents = [Agent("mici"), Agent("builder", ["rocmtest", "nogpu"]), Agent("gpu", ["miopen", "gfx942"])]
    env = {**os.environ, **variables, "dbsship": "127.0.0.1", "dbsshport": sshd.port}
    checkout.write(f"{FOLDER}/Jenkinsfile", render(checkout.load()))
    checkout.commit()
    jenkins = Jenkins(tmp_path / "jenkins", agents, env=env, credentials=credentials)
    return jenkins.job("ck", repository=checkout.root, multibranch=True, script_path=f"{FOLDER}/Jenkinsfile")


def test_on_jenkins_a_push_reports_its_statuses_and_spares_a_nightly_and_a_pull_request_their_work(
    tmp_path, image, github, mariadb, sshd, redis
):
    checkout = Checkout(tmp_path / "rocm-libraries", in_monorepo=True)
    job = ck_job(checkout, tmp_path, image, github, mariadb.database(), sshd, redis)

    push = job.build("develop", cause="push")

    assert push.result == "SUCCESS", push.log
    run = ci_lib.RunResult.load(push.artifacts)
    assert ran(run) == dict.fromkeys(["static", "build.gfx942", "test.gfx942", "client.gfx942"], "passed")
    assert github.latest(checkout.git("rev-parse", "HEAD")) == dict.fromkeys(
        [*run.stages, "Math CI Summary"], "success"
    )
    assert ids_with("passed", push.artifacts, "test.gfx942") == TESTS_OF_GFX942
    assert set(run.stages["build.gfx942"].packages) == {"tests.gfx942", "dev.gfx942", "profiler.gfx942"}

    nightly = job.build("develop", cause="timer", parameters={"RUN_FULL_QA": True})

    assert nightly.result == "SUCCESS", nightly.log
    assert (nodes_of(nightly, "build.gfx942"), nodes_of(nightly, "test.gfx942")) == ([], ["gpu"])

    checkout.git("checkout", "--quiet", "-b", "topic")
    checkout.write(f"{FOLDER}/{GEMM_HEADER}", "inline int device_gemm() { return 1 - 1; }\n")
    checkout.commit()

    pull_request = job.build(pull_request=PullRequest(1, source="topic", target="develop"))

    assert pull_request.result == "SUCCESS", pull_request.log
    assert ids_with("passed", pull_request.artifacts, "test.gfx942") == GEMM_TESTS
    assert nodes_of(pull_request, "client.gfx942") == []
