"""The `whisper` template, against a stand-in for ONNX Runtime. Its images are not built."""

import os
import shutil

import pytest

from tests.simulator import Agent, PullRequest
from tests.support.farm import archived_log, make_job, nodes_of
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.parts import require_program
from tests.support.project import read_run, statuses
from tests.support.suites import verdicts
from tests.templates.support import STAND_INS, Adopter, unpinned

STAGES = ["file-modes", "fusion-tests", "export", "rocm", "cuda", "cpu", "compiled"]
SKIPPED = dict.fromkeys(STAGES, "skipped")
TOOLS = "onnxruntime/python/tools/transformers"
# On the host, this stands for the release in the image `rocm`.
OLD_RELEASE_FOR_ROCM = {"stages": {"rocm": {"env": {"RELEASE": "1.22"}}}}


@pytest.fixture
def whisper(tmp_path, monkeypatch):
    project = Adopter(tmp_path / "whisper", "whisper", "whisper/checkout")
    project.overlay(OLD_RELEASE_FOR_ROCM)
    installed = shutil.copytree(STAND_INS / "whisper/installed", tmp_path / "installed")
    shutil.copytree(project.root / TOOLS, installed / "onnxruntime/transformers")
    monkeypatch.setenv("PYTHONPATH", str(installed), prepend=os.pathsep)

    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx90a"))
    fake_tool(tools, "nvidia-smi", "0, GPU-a0, Synthetic GPU, 9.0, 570.1, 30\n")
    shutil.move(installed / "espeak-ng", tools)
    (tools / "espeak-ng").chmod(0o755)
    monkeypatch.setenv("PATH", path_with(tools))
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    project.write("a tool.sh", "echo one\n")
    project.commit()
    return project


def run(project, *stages, **parameters):
    return project.run(*stages, parameters=parameters, runtime="host")


def benchmark_log(folder, stage):
    return (folder / "artifacts" / stage / "perf_transcribe.log").read_text()


def test_jenkins_measures_main_and_a_pull_request_that_breaks_the_optimiser_is_red(whisper):
    # The simulator gives its agents an environment of their own.
    variables = {"PYTHONPATH": os.environ["PYTHONPATH"]}
    agents = [Agent("control"), Agent("builder", ["nogpu"], env=variables), Agent("mi210", ["rocm"], env=variables)]
    job = make_job(whisper, agents)

    build = job.build()

    assert build.result == "SUCCESS", build.log
    assert statuses(read_run(build.artifacts)) == SKIPPED | {"export": "passed", "cpu": "passed"}
    assert "openai/whisper-tiny with fused attention on cpu by 1.32" in benchmark_log(build.artifacts, "cpu")

    whisper.git("switch", "--create", "topic")
    (whisper.root / "a tool.sh").chmod(0o755)
    whisper.write(f"{TOOLS}/optimizer.py", "FUSIONS = 'a mistake'\n")
    whisper.commit()
    whisper.git("switch", "main")
    whisper.commit("so that Jenkins merges")

    build = job.build(pull_request=PullRequest(1, "topic"), cause="comment", comment="/ci run file-modes, rocm")

    expected = {"file-modes": "failed", "export": "passed", "rocm": "failed"}
    assert (build.result, statuses(read_run(build.artifacts))) == ("FAILURE", SKIPPED | expected), build.log
    assert (nodes_of(build, "export"), nodes_of(build, "rocm")) == (["builder"], ["mi210"])
    assert "a tool.sh: mode 100644 became 100755. Undo that" in archived_log(build, "file-modes")
    assert "on rocm by 1.22, tune=True" in benchmark_log(build.artifacts, "rocm")
    assert "The transcript is wrong" in benchmark_log(build.artifacts, "rocm")


def test_one_export_serves_every_device_until_the_model_or_the_tools_change(whisper):
    assert statuses(run(whisper, DEVICE="rocm")) == SKIPPED | {"export": "passed", "rocm": "passed"}

    whisper.write("onnxruntime/core/session.cc", "// The export does not read this.\n")
    assert statuses(run(whisper, DEVICE="cuda")) == SKIPPED | {"export": "cached", "cuda": "passed"}
    assert "on cuda by 1.32, tune=False" in benchmark_log(whisper.latest, "cuda")

    assert statuses(run(whisper, MODEL="openai/whisper-base"))["export"] == "passed"
    assert "openai/whisper-base with fused attention on cpu" in benchmark_log(whisper.latest, "cpu")

    whisper.write(f"{TOOLS}/fusion.py", "")
    assert statuses(run(whisper, "export"))["export"] == "passed"


def test_elsewhere_the_release_is_measured_under_the_names_that_histories_know(whisper):
    whisper.git("rm", "-r", "onnxruntime")

    result = run(whisper)

    assert (result.status, result.pipeline, result.split) == ("passed", "whisper", "MODEL=openai/whisper-tiny")
    keys = [measurement.key for measurement in result.stages["cpu"].benchmarks["transcribe"].measurements]
    phases = ["Load audio", "Feature extraction", "ONNX Runtime"]
    assert keys == [("transcribe", "", phase, "latency", "s") for phase in phases]


def test_the_checkouts_runtime_can_be_compiled_and_its_tests_run(whisper):
    require_program("ccache")

    result = run(whisper, COMPILE=True, FUSION_TESTS=True)

    assert statuses(result) == SKIPPED | dict.fromkeys(["fusion-tests", "export", "cpu", "compiled"], "passed")
    assert "by 1.32" in benchmark_log(whisper.latest, "cpu")
    assert "by 1.33" in benchmark_log(whisper.latest, "compiled")
    passed = [test_id for test_id, verdict in verdicts(whisper, "fusion-tests").items() if verdict == "passed"]
    assert passed == ["onnxruntime/test/python/transformers/test_whisper.py::TestFusion::test_encoder_1_fp32"]


def test_no_package_floats(whisper):
    assert unpinned(whisper) == []


@pytest.mark.parametrize(
    ("flaw", "stage", "message"),
    [
        ("no provider", "cuda", "would use CPUExecutionProvider, not CUDAExecutionProvider"),
        ("falls back", "cuda", "it fell back to another provider"),
        ("no latency", "cuda", "it ended without a latency"),
        ("no model", "export", "_beamsearch.onnx"),
    ],
)
def test_a_tool_that_exits_with_0_still_fails_its_stage(whisper, flaw, stage, message):
    whisper.overlay({"defaults": {"env": {"FLAW": flaw}}})

    assert statuses(run(whisper, DEVICE="cuda"))[stage] == "failed"
    assert message in whisper.log(stage)


def test_a_change_of_mode_passes_once_a_commit_names_that_file(whisper):
    whisper.git("switch", "--create", "topic")
    whisper.git("mv", "a tool.sh", "the tool.sh")
    (whisper.root / "the tool.sh").chmod(0o755)
    whisper.write("new.sh", "echo new\n", 0o755)
    whisper.write("VERSION_NUMBER", "# edited\n")
    whisper.commit("Rename the tool\n\nMode-Change: the tool\nMode-Change: *")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "failed"
    assert "put 'Mode-Change: the tool.sh' in a commit message" in whisper.log("file-modes")

    whisper.commit("It is meant\n\nMode-Change: the tool.sh")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "passed"
    assert "the tool.sh: mode 100644 became 100755, on purpose" in whisper.log("file-modes")


def test_an_uncommitted_change_of_mode_or_to_a_link_counts(whisper):
    whisper.git("switch", "--create", "topic")
    (whisper.root / "VERSION_NUMBER").chmod(0o755)
    (whisper.root / "a tool.sh").unlink()
    (whisper.root / "a tool.sh").symlink_to("VERSION_NUMBER")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "failed"
    assert "a tool.sh: mode 100644 became 120000" in whisper.log("file-modes")
    assert "VERSION_NUMBER: mode 100644 became 100755" in whisper.log("file-modes")


def test_modes_with_nothing_to_compare_them_with_do_not_pass(whisper):
    whisper.git("branch", "--move", "trunk")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "failed"
    assert "There is no commit to compare with" in whisper.log("file-modes")
