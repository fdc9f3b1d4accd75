"""The `whisper` template, against a stand-in for ONNX Runtime. Its images are not built."""

import shutil

import pytest

from tests.simulator import Agent, PullRequest
from tests.support.farm import archived_log, make_job, nodes_of
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import read_run, statuses
from tests.templates.support import Adopter

SKIPPED = dict.fromkeys(["file-modes", "export", "rocm", "cuda", "cpu"], "skipped")


@pytest.fixture
def whisper(tmp_path, monkeypatch):
    project = Adopter(tmp_path / "whisper", "whisper", "whisper")
    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx90a"))
    fake_tool(tools, "nvidia-smi", "0, GPU-a0, Synthetic GPU, 9.0, 570.1, 30\n")
    shutil.move(project.root / "espeak-ng", tools)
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


def test_jenkins_measures_main_and_a_comment_reruns_a_pull_request_that_is_wrong(whisper):
    agents = [Agent("control", ["control"]), Agent("builder", ["nogpu"]), Agent("mi210", ["rocm"])]
    job = make_job(whisper, agents)

    build = job.build()

    assert build.result == "SUCCESS", build.log
    assert statuses(read_run(build.artifacts)) == SKIPPED | {"export": "passed", "rocm": "passed"}
    assert (nodes_of(build, "export"), nodes_of(build, "rocm")) == (["builder"], ["mi210"])
    assert "openai/whisper-tiny on rocm, tune=True" in benchmark_log(build.artifacts, "rocm")

    whisper.git("switch", "--create", "topic")
    (whisper.root / "a tool.sh").chmod(0o755)
    runtime = whisper.root / "onnxruntime" / "__init__.py"
    runtime.write_text(runtime.read_text() + "FLAW = 'wrong words'\n")
    whisper.commit()
    whisper.git("switch", "main")
    whisper.commit("so that Jenkins merges")

    build = job.build(pull_request=PullRequest(1, "topic"), cause="comment", comment="/ci run file-modes, rocm")

    expected = {"file-modes": "failed", "export": "cached", "rocm": "failed"}
    assert (build.result, statuses(read_run(build.artifacts))) == ("FAILURE", SKIPPED | expected), build.log
    assert "a tool.sh: mode 100644 became 100755. Undo that" in archived_log(build, "file-modes")
    assert "The transcript is wrong" in benchmark_log(build.artifacts, "rocm")


def test_one_export_serves_every_device_until_the_model_changes(whisper):
    assert statuses(run(whisper, DEVICE="cpu")) == SKIPPED | {"export": "passed", "cpu": "passed"}

    assert statuses(run(whisper, DEVICE="cuda")) == SKIPPED | {"export": "cached", "cuda": "passed"}
    assert "openai/whisper-tiny on cuda, tune=False" in benchmark_log(whisper.latest, "cuda")

    assert statuses(run(whisper, DEVICE="cpu", MODEL="openai/whisper-base"))["export"] == "passed"
    assert "openai/whisper-base on cpu" in benchmark_log(whisper.latest, "cpu")


@pytest.mark.parametrize(
    ("flaw", "stage", "message"),
    [
        ("no provider", "rocm", "would use CPUExecutionProvider, not ROCMExecutionProvider"),
        ("falls back", "rocm", "it fell back to another provider"),
        ("no latency", "rocm", "it ended without a latency"),
        ("no model", "export", "_beamsearch.onnx"),
    ],
)
def test_a_tool_that_exits_with_0_still_fails_its_stage(whisper, flaw, stage, message):
    whisper.overlay({"defaults": {"env": {"FLAW": flaw}}})

    assert statuses(run(whisper))[stage] == "failed"
    assert message in whisper.log(stage)


def test_a_change_of_mode_passes_once_a_commit_names_that_file(whisper):
    whisper.git("switch", "--create", "topic")
    whisper.git("mv", "a tool.sh", "the tool.sh")
    (whisper.root / "the tool.sh").chmod(0o755)
    whisper.write("new.sh", "echo new\n", 0o755)
    whisper.write("torch.py", "# edited\n")
    whisper.commit("Rename the tool\n\nMode-Change: the tool\nMode-Change: *")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "failed"
    assert "put 'Mode-Change: the tool.sh' in a commit message" in whisper.log("file-modes")

    whisper.commit("It is meant\n\nMode-Change: the tool.sh")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "passed"
    assert "the tool.sh: mode 100644 became 100755, on purpose" in whisper.log("file-modes")


def test_an_uncommitted_change_of_mode_or_to_a_link_counts(whisper):
    whisper.git("switch", "--create", "topic")
    (whisper.root / "torch.py").chmod(0o755)
    (whisper.root / "a tool.sh").unlink()
    (whisper.root / "a tool.sh").symlink_to("torch.py")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "failed"
    assert "a tool.sh: mode 100644 became 120000" in whisper.log("file-modes")
    assert "torch.py: mode 100644 became 100755" in whisper.log("file-modes")


def test_modes_with_nothing_to_compare_them_with_do_not_pass(whisper):
    whisper.git("branch", "--move", "trunk")

    assert statuses(run(whisper, "file-modes"))["file-modes"] == "failed"
    assert "There is no commit to compare with" in whisper.log("file-modes")
