"""The hiptensor template, against stand-ins for hipTensor and for Composable Kernel's package."""

import subprocess

import pytest

import ci_lib
from ci_lib.database.settings import default_database
from ci_lib.lifecycle.baseline import record_run
from tests.simulator import Agent, PullRequest
from tests.support.farm import make_job, nodes_of
from tests.support.gpus import path_with
from tests.support.parts import require_program
from tests.support.project import statuses
from tests.templates.rocm import STAND_INS, StandIn, require_host_tools, rocm_tools

BENCH_CONFIG = "test/{}/configs/bench/{}.yaml"


@pytest.fixture(scope="module")
def ck_deb(tmp_path_factory):
    """The development package of the stand-in for Composable Kernel."""
    require_host_tools()
    build = tmp_path_factory.mktemp("ck-build")
    options = ["-DCPACK_GENERATOR=DEB", "-DCMAKE_INSTALL_PREFIX=/opt/rocm", "-DGPU_TARGETS=gfx90a"]
    subprocess.run(["cmake", "-S", STAND_INS / "ck", "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "package"], check=True)
    return next(build.glob("composablekernel-dev_*.deb"))


@pytest.fixture
def hiptensor(tmp_path, monkeypatch, ck_deb):
    require_program("curl")
    monkeypatch.setenv("PATH", path_with(rocm_tools(tmp_path / "tools")))
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    one_gpu = {"matrix": {"ARCH": "gfx90a"}}
    return StandIn(tmp_path / "hiptensor", "hiptensor").overlay(
        parameters={"CK_DEB_URL": {"default": ck_deb.as_uri()}}, stages={"test": one_gpu, "perf": one_gpu}
    )


def measured(run):
    """Return the status of each measurement, by its benchmark and the name of its config file."""
    statuses_by_config = {}
    for name, result in run.stages["perf.gfx90a"].benchmarks.items():
        for measurement in result.measurements:
            config_name = measurement.case.rpartition("/")[2]
            statuses_by_config[name, config_name] = measurement.status
    return statuses_by_config


def test_on_jenkins_a_new_config_is_measured_without_an_edit_and_a_regression_fails(hiptensor):
    agents = [Agent("control"), Agent("builder", ["nogpu"]), Agent("gpu", ["rocmtest", "gfx90a"])]
    job = make_job(hiptensor, agents)

    first = job.build("develop")

    assert (first.result, first.tests.total) == ("SUCCESS", 5), first.log
    assert (nodes_of(first, "build"), nodes_of(first, "perf.gfx90a")) == (["builder"], ["gpu"])
    run = ci_lib.RunResult.load(first.artifacts)
    for number in range(9):
        record_run(default_database(), run.model_copy(update={"id": f"previous-{number}"}))
    hiptensor.git("switch", "--create", "topic")
    hiptensor.write(BENCH_CONFIG.format("01_contraction", "complex_scale_test_params_rank6"), "[2, 2]")
    hiptensor.commit()
    job.jenkins.env["STAND_IN"] = "slow"

    second = job.build(pull_request=PullRequest(1, source="topic", target="develop"))

    run = ci_lib.RunResult.load(second.artifacts)
    assert statuses(run) == {"ck": "passed", "build": "cached", "test.gfx90a": "passed", "perf.gfx90a": "failed"}
    assert second.result == "FAILURE"
    assert measured(run) == {
        ("contraction", "bilinear_test_params_rank1.yaml"): "ok",
        ("contraction", "complex_scale_test_params_rank6.yaml"): "new",
        ("permutation", "rank2_test_params.yaml"): "regressed",
        ("reduction", "rank2_test_params.yaml"): "ok",
    }


def test_nothing_that_hiptensor_skips_or_gets_wrong_with_status_0_is_green(hiptensor, monkeypatch):
    monkeypatch.setenv("STAND_IN", "wrong-gpu")
    run = hiptensor.run()
    assert (run.stages["test.gfx90a"].status, run.stages["perf.gfx90a"].status) == ("failed", "blocked")
    assert "Skipped" in run.stages["test.gfx90a"].reason

    monkeypatch.setenv("STAND_IN", "wrong")
    hiptensor.write(BENCH_CONFIG.format("03_reduction", "misnamed"), "[2, 2]")
    run = hiptensor.run()
    results = run.stages["perf.gfx90a"].benchmarks
    assert run.exit_code == 1
    assert {name: len({failure.case for failure in results[name].failures}) for name in results} == {
        "contraction": 1,
        "permutation": 1,
        "reduction": 2,
    }
    assert "FAILED" in results["contraction"].failures[0].reason
    for text in "rank2_permutation_test measured nothing", "misnamed.yaml has no rank<N>", "result.csv: No such file":
        assert text in hiptensor.log("perf.gfx90a")

    monkeypatch.delenv("STAND_IN")
    hiptensor.git("rm", "-r", "test/02_permutation")
    gone = hiptensor.run(benchmarks="permutation").stages["perf.gfx90a"]
    assert gone.status == "failed" and "test/02_permutation" in gone.reason
