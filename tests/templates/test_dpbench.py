"""The dpbench template on a stand-in project. The stages run on the host, with the real pip."""

import sqlite3
import subprocess
import tarfile
from contextlib import ExitStack, closing
from io import BytesIO
from zipfile import ZipFile

import pytest
import yaml

from ci_lib import RunResult
from ci_lib.database.settings import default_database
from ci_lib.executor.benchmarks.measure import processor_name
from ci_lib.perf import history
from tests.simulator import Agent
from tests.support.farm import make_job, nodes_of
from tests.support.project import statuses
from tests.templates.support import Adopter, unpinned

CPU = "bench.opencl-cpu-0"
IMPLEMENTATION = "dpbench/benchmarks/default/black_scholes/black_scholes_dpnp.py"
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
        return [time for (time,) in database.execute("SELECT median_exec_time FROM results WHERE median_exec_time > 0")]


def test_on_jenkins_each_device_has_a_stage_and_a_database_and_a_missing_framework_is_red(dpbench):
    agents = [Agent("control"), Agent("builder", ["nogpu"]), Agent("intel", ["sycl"], executors=3)]
    job = make_job(dpbench, agents)

    build = job.build()
    assert build.result == "SUCCESS", build.log
    assert (nodes_of(build, "build"), nodes_of(build, CPU)) == (["builder"], ["intel"])
    for stage, time in TIMES.items():
        assert stored_times(build.artifacts, stage) == [time] * 3

    build = job.build(parameters={"IMPLEMENTATIONS": "sycl,numba_mlir_k"})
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
                "parameters": {"PRESET": {"default": preset}, "BENCHMARKS": {"default": "black_scholes"}},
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


def test_expected_failures_are_only_listed_and_a_cpu_keeps_the_names_that_histories_know(dpbench):
    run = dpbench.run(CPU)

    stage = run.stages[CPU]
    assert stage.status == "passed", stage.reason
    assert {note.name: note.reason for note in stage.benchmarks["suite"].skipped} == {
        "kmeans/dpnp": "not implemented",
        "kmeans/numba_dpex_k": "not run, since dpbench expects it to fail",
        "kmeans/sycl": "not run, since dpbench expects it to fail",
    }
    assert run.split == "BENCHMARKS='' IMPLEMENTATIONS=dpnp,numba_dpex_k,sycl PRESET=S REPEATS=10"
    assert stage.gpu_model == processor_name()
    assert stage.benchmarks["suite"].measurements[0].key == ("suite", "", "black_scholes/dpnp", "median", "ns")


def test_a_card_names_its_history_and_only_sycl_is_compiled(dpbench, monkeypatch):
    monkeypatch.setenv("CARD", "Arc A770")

    run = dpbench.run("bench.opencl-gpu-0", parameters={"IMPLEMENTATIONS": "dpnp"})

    assert (run.status, run.stages["bench.opencl-gpu-0"].gpu_model) == ("passed", "Arc A770")
    (wheel,) = wheels_in(run)
    assert [name for name in wheel.namelist() if name.endswith("compiled.py")] == []


def wheels_in(run):
    with tarfile.open(run.folder / run.stages["build"].outputs.path) as outputs:
        return [ZipFile(BytesIO(outputs.extractfile(member).read())) for member in outputs if member.isfile()]


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        (IMPLEMENTATION, "def black_scholes(): 1 / 0", "black_scholes/dpnp failed: dpbench says: Failed Execution"),
        (IMPLEMENTATION, "def black_scholes(): pass", "black_scholes/dpnp failed: dpbench says: Failed Validation"),
        (IMPLEMENTATION, "import absent", "Could not import module"),
        ("dpbench/configs/bench_info/lost.toml", "", "Module not found: dpbench.benchmarks.default.lost"),
    ],
)
def test_a_broken_benchmark_is_red_although_dpbench_exits_with_0(dpbench, path, content, reason):
    dpbench.write(path, content)
    stage = dpbench.run(CPU).stages[CPU]
    assert stage.status == "failed" and reason in stage.reason


def test_a_choice_of_benchmarks_must_exist_and_measure_something(dpbench):
    stage = dpbench.run(CPU, parameters={"BENCHMARKS": "kmeans"}).stages[CPU]
    assert stage.status == "failed" and "measured nothing: every result was skipped" in stage.reason

    assert dpbench.run(CPU, parameters={"BENCHMARKS": "black_scholes,l2"}).status == "failed"
    assert "BENCHMARKS names 'l2', but there is no" in dpbench.log(CPU)


def test_no_package_floats(dpbench):
    assert unpinned(dpbench) == []


def test_a_device_that_the_machine_lacks_is_a_fault(dpbench):
    dpbench.overlay({"stages": {"bench": {"matrix": {"DEVICE": "cuda:gpu:0"}, "gpu": {"devices": ["/dev/null"]}}}})
    stage = dpbench.run().stages["bench.cuda-gpu-0"]
    assert stage.status == "fault" and "Could not create a SyclDevice" in stage.reason
