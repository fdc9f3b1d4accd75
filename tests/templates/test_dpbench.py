"""The dpbench template on a stand-in project. The stages run on the host, with the real pip."""

import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest
import yaml

from ci_lib import RunResult
from ci_lib.database.settings import default_database
from ci_lib.perf import history
from tests.simulator import Agent
from tests.support.farm import make_job, nodes_of
from tests.support.project import statuses
from tests.templates.support import Adopter

CPU = "bench.opencl-cpu-0"
# The stand-in's time for each device, with the default preset.
TIMES = {"bench.level_zero-gpu-0": 1001, "bench.opencl-gpu-0": 2001, CPU: 3001}


@pytest.fixture
def dpbench(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    project = Adopter(tmp_path / "dpbench", "dpbench", "dpbench")
    project.overlay({"stages": {"bench": {"gpu": {"devices": ["/dev/null"]}}}})
    project.commit()
    return project


def stored_times(folder, stage):
    with closing(sqlite3.connect(folder / "artifacts" / stage / "ci-results.db")) as database:
        return [time for (time,) in database.execute("SELECT median_exec_time FROM results")]


def test_on_jenkins_each_device_has_a_stage_and_a_database_and_a_missing_framework_is_red(dpbench):
    agents = [Agent("control"), Agent("builder", ["nogpu"]), Agent("intel", ["sycl"], executors=3)]
    job = make_job(dpbench, agents)

    build = job.build()
    assert build.result == "SUCCESS", build.log
    assert (nodes_of(build, "build"), nodes_of(build, CPU)) == (["builder"], ["intel"])
    for stage, time in TIMES.items():
        assert stored_times(build.artifacts, stage) == [time] * 6

    build = job.build(parameters={"IMPLEMENTATIONS": "dpnp,numba_mlir_k"})
    run = RunResult.load(build.artifacts)
    assert (build.result, statuses(run)) == ("FAILURE", {"build": "cached", **dict.fromkeys(TIMES, "failed")})
    assert "Could not find framework for numba_mlir_k" in run.stages[CPU].reason


def test_runs_with_overlays_from_elsewhere_share_a_checkout_at_once(dpbench, tmp_path):
    jobs = [("level_zero:gpu:1", "S", 4001), ("opencl:cpu:0", "S", 3001), ("opencl:cpu:0", "L", 3003)]
    # Jobs that share a device file take turns, and then they would never meet.
    device_files = ["/dev/null", "/dev/zero", "/dev/full"]
    (tmp_path / "meeting").mkdir()
    meeting = {"MEETING": tmp_path / "meeting", "MEETING_SIZE": len(jobs)}
    with ExitStack() as stack:
        processes = []
        for number, (device, preset, _) in enumerate(jobs):
            gpu = {"devices": [device_files[number]]}
            overlay = {
                "parameters": {"PRESET": {"default": preset}, "BENCHMARKS": {"default": "l2_norm"}},
                "stages": {"bench": {"matrix": {"DEVICE": device}, "gpu": gpu, "timeout": "2m"}},
            }
            path = tmp_path / f"job{number}.yaml"
            path.write_text(yaml.safe_dump(overlay))
            process = dpbench.start("run", "-f", "ci.yaml", "-f", path, stdout=subprocess.PIPE, **meeting)
            processes.append(stack.enter_context(process))
        for process in processes:
            output = process.communicate()[0].decode()
            assert process.returncode == 0, output

    outcomes = []
    for folder in (dpbench.root / ".ci-lib/runs").iterdir():
        if folder.is_dir():
            run = RunResult.load(folder)
            (stage,) = run.stages.keys() - {"build"}
            measurements = run.stages[stage].benchmarks["suite"].measurements
            (time,) = {measurement.samples[0] for measurement in measurements}
            assert stored_times(folder, stage) == [time] * 3
            with history.open_history(default_database()) as opened:
                all_series = opened.baseline("dpbench", [stage], run.split).series[stage]
            assert [series.values for series in all_series] == [(time,)] * 3
            outcomes.append((stage, run.parameters["PRESET"], time))
    expected = [(f"bench.{device.replace(':', '-')}", preset, time) for device, preset, time in jobs]
    assert sorted(outcomes) == sorted(expected)
    assert dpbench.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("Failed Validation", "black_scholes/sycl failed: dpbench says: Failed Validation"),
        ("Unimplemented", "suite measured nothing: every result was skipped"),
    ],
)
def test_exit_status_0_without_good_results_is_red(dpbench, monkeypatch, state, reason):
    monkeypatch.setenv("STATE_OF_SYCL", state)
    stage = dpbench.run(CPU, parameters={"IMPLEMENTATIONS": "sycl"}).stages[CPU]
    assert stage.status == "failed" and reason in stage.reason


def test_an_unimplemented_benchmark_is_listed_but_one_that_cannot_be_imported_is_red(dpbench, monkeypatch):
    monkeypatch.setenv("STATE_OF_SYCL", "Unimplemented")
    stage = dpbench.run(CPU).stages[CPU]
    assert (stage.status, len(stage.benchmarks["suite"].skipped)) == ("passed", 2)

    monkeypatch.setenv("STATE_OF_SYCL", "Unimportable")
    stage = dpbench.run(CPU).stages[CPU]
    assert stage.status == "failed" and "Could not import module" in stage.reason


def test_a_device_that_the_machine_lacks_is_a_fault(dpbench):
    dpbench.overlay({"stages": {"bench": {"matrix": {"DEVICE": "cuda:gpu:0"}, "gpu": {"devices": ["/dev/null"]}}}})
    stage = dpbench.run().stages["bench.cuda-gpu-0"]
    assert stage.status == "fault" and "Could not create a SyclDevice" in stage.reason
