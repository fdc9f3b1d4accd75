"""The GPU check around a stage, with stand-ins for the vendors' tools."""

import os

import pytest

from tests.support.gpus import breaking_script, fake_tool, path_with, rocminfo_text
from tests.support.project import statuses

DENIED = "Unable to open /dev/kfd read-write: Permission denied\n"


@pytest.fixture
def tools(tmp_path, monkeypatch):
    folder = fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx90a", "gfx942"))
    fake_tool(folder, "nvidia-smi", "0, GPU-aaaa, Card, 8.0, 550.1, 40\n1, GPU-bbbb, Card, 9.0, 550.1, 40\n")
    monkeypatch.setenv("PATH", path_with(folder))
    return folder


@pytest.fixture(params=["host", "container"])
def place(request, tools):
    """The keys that put a stage there, with the fake rocminfo in reach."""
    if request.param == "host":
        return {}
    mount = {"source": str(tools), "target": "/opt/rocm/bin"}
    return {"image": request.getfixturevalue("image"), "container": {"network": "none", "mounts": [mount]}}


def amd(**keys):
    return {"vendor": "amd", "devices": ["/dev/null"], **keys}


def test_a_stage_runs_only_on_enough_cards_of_its_architecture(project, place):
    stages = {
        "features": {"gpu": amd(arch="gfx942:xnack+"), "run": 'echo "sees $ROCR_VISIBLE_DEVICES."'},
        "other": {"gpu": amd(arch="gfx1100"), "run": "echo ran"},
        "many": {"gpu": amd(arch="gfx90a", count=2), "run": "echo ran"},
    }
    run = project.configure(stages, defaults=place).run()
    assert statuses(run) == {"features": "passed", "other": "fault", "many": "fault"}
    assert "sees 1." in project.log("features")
    assert [gpu.arch for gpu in run.stages["features"].gpus] == ["gfx942"]
    assert "needs 2 x gfx90a, but this machine has 1 x gfx90a" in run.stages["many"].reason
    assert "step 1" not in project.log("other") + project.log("many")
    assert (run.exit_code, run.stages["other"].blame) == (3, "setup")


def test_an_nvidia_stage_sees_the_card_of_its_architecture(project, tools):
    script = 'echo "sees $CUDA_VISIBLE_DEVICES by $CUDA_DEVICE_ORDER"'
    stages = {"t": {"matrix": {"A": ["sm_90", "sm_70"]}, "gpu": {"vendor": "nvidia", "arch": "${A}"}, "run": script}}
    run = project.configure(stages).run()
    assert [str(stage.status) for stage in run.stages.values()] == ["passed", "fault"]
    assert "sees 1 by PCI_BUS_ID" in project.log(next(iter(run.stages)))


def test_tools_that_list_cards_without_opening_them_are_not_believed(project, tools):
    fake_tool(tools, "rocminfo", "\x1b[31m" + rocminfo_text())
    fake_tool(tools, "rocm-smi", "GPU[0] : GFX Version: gfx90a\n")
    fake_tool(tools, "clinfo", "Number of devices: 1\n")
    stage = project.configure({"t": {"gpu": "amd", "run": "true"}}).run().stages["t"]
    assert (stage.status, stage.reason) == ("fault", "rocminfo lists no GPU, only CPUs")


def test_a_hanging_tool_is_a_fault_that_cannot_be_skipped(project, tools, place, monkeypatch):
    (tools / "rocminfo").write_text("#!/bin/sh\nexec sleep 1000\n")
    monkeypatch.setenv("CI_LIB_GPU_CHECK_TIMEOUT", "1s")
    run = project.configure({"t": {"gpu": amd(), "run": "true", **place}}).run(skip_missing_gpu=True)
    assert (run.stages["t"].status, run.stages["t"].reason) == ("fault", "rocminfo hangs: it timed out after 1s")


def test_a_bad_time_limit_stops_the_run_before_the_build(project):
    project.configure({"build": {"run": "echo compiled"}, "t": {"gpu": {"vendor": "other", "check": ":"}, "run": ":"}})
    done = project.cli("run", CI_LIB_GPU_CHECK_TIMEOUT="soon")
    assert done.returncode == 2
    assert "CI_LIB_GPU_CHECK_TIMEOUT: 'soon' is not a duration" in done.stdout and "compiled" not in done.stdout


def test_a_failure_is_the_changes_only_while_the_gpu_is_well(project, tools, place):
    breaking = "PATH=$PATH:/opt/rocm/bin; " + breaking_script()
    stages = {
        "well": {"gpu": amd(), "run": "echo 'Memory access fault by GPU node-2'; echo 'GPU Hang'; exit 3"},
        "lost": {"gpu": amd(), "run": breaking},
    }
    run = project.configure(stages, defaults=place).run(jobs=1, skip_missing_gpu=True)
    assert statuses(run) == {"well": "failed", "lost": "fault"}
    assert run.stages["lost"].blame == "node-or-change"
    assert "status 1, and then the GPU check failed" in run.stages["lost"].reason


def test_a_failure_that_only_a_report_shows_gets_the_second_check_too(project, tools):
    report = "echo '<testsuite><testcase name=\"a\"><skipped/></testcase></testsuite>' > junit.xml"
    stage = {"gpu": amd(), "junit": "junit.xml", "run": [report, f"({breaking_script()}) || true"]}
    assert project.configure({"t": stage}).run().stages["t"].blame == "node-or-change"


def test_a_card_that_vanishes_is_noticed_though_others_remain(project, tools):
    project.write("one.txt", rocminfo_text("gfx90a"))
    script = f"cp one.txt {tools}/rocminfo.txt; false"
    stage = project.configure({"t": {"gpu": amd(arch="gfx942"), "run": script}}).run().stages["t"]
    assert stage.status == "fault" and "no longer lists GPU 1 (gfx942)" in stage.reason


def test_the_stages_own_check_runs_on_its_cards_before_the_steps_and_after_a_failure(project, tools):
    stages = {
        "sees": {"gpu": amd(arch="gfx942", check='[ "$ROCR_VISIBLE_DEVICES" = 1 ]'), "run": "true"},
        "sick": {"gpu": amd(check="echo wrong sum; exit 4"), "run": "true"},
        "later": {"gpu": {"vendor": "other", "check": "[ ! -e broken ]"}, "run": "touch broken; false"},
        "absent": {"gpu": {"vendor": "other", "check": "false"}, "run": "true"},
    }
    run = project.configure(stages).run(skip_missing_gpu=True)
    assert statuses(run) == {"sees": "passed", "sick": "fault", "later": "fault", "absent": "skipped"}
    assert run.stages["sick"].reason == "the stage's GPU check exited with status 4: wrong sum"


def test_devices_are_passed_in_with_their_groups(project, image, tmp_path):
    device = tmp_path / "accel0"
    device.symlink_to("/dev/tty")
    stages = {
        "t": {"gpu": {"vendor": "other", "devices": [str(device)], "check": f"[ -c {device} ]"}, "run": "id -G"},
        "gone": {"gpu": amd(devices=[str(tmp_path / "accel1")]), "run": "true"},
    }
    run = project.configure(stages, defaults={"image": image, "container": {"network": "none", "user": "4321"}}).run()
    assert statuses(run) == {"t": "passed", "gone": "fault"}
    assert str(os.stat("/dev/tty").st_gid) in project.log("t").splitlines()[-2].split()
    assert "accel1 does not exist" in run.stages["gone"].reason


def test_an_image_without_rocminfo_blames_no_node(project, image):
    stages = {"t": {"image": image, "container": {"network": "none"}, "gpu": amd(), "run": "true"}}
    stage = project.configure(stages).run(skip_missing_gpu=True).stages["t"]
    assert (stage.status, stage.blame) == ("fault", "configuration")
    assert "has no rocminfo" in stage.reason


@pytest.mark.parametrize(("flags", "status", "fate"), [((), 3, "a fault"), (("--skip-missing-gpu",), 0, "skipped")])
def test_a_missing_gpu_is_announced_before_anything_is_compiled(project, tools, flags, status, fate):
    test = {"needs": "build", "gpu": amd(arch="gfx1100"), "run": "true"}
    project.configure({"build": {"run": "echo compiling"}, "t": test, "off": {**test, "when": "false"}})
    done = project.cli("run", *flags)
    assert done.returncode == status
    assert done.stdout.index(f"Warning: t will be {fate}") < done.stdout.index("compiling")
    assert done.stdout.count("Warning") == 1


def test_a_broken_gpu_is_not_a_missing_one(project, tools):
    fake_tool(tools, "rocminfo", DENIED, status=1)
    stage = project.configure({"t": {"gpu": "amd", "run": "true"}}).run(skip_missing_gpu=True).stages["t"]
    assert stage.status == "fault" and "cannot open /dev/kfd (permission denied)" in stage.reason


def test_a_mistake_in_the_stages_check_blames_no_node_and_is_not_skipped(project, tools):
    mistakes = {
        "typo": "nvidia-smii -L",
        "piped": "nvidia-smii -L 2>/dev/null | grep Card",
        "substituted": '[ "$(nvidia-smii -L)" = Card ]',
        "file": "./ci/check-gpu.sh | grep ok",
        "script": "bash ci/check-gpu.sh",
        "sourced": "source ci/env.sh; nvidia-smi",
        "folder": "cd ci/checks; ./run",
        "mode": "./ci.yaml",
        "syntax": "if nvidia-smi; then true",
        "quote": "nvidia-smi | grep 'Card",
        "option": "nvidia-smi | grep --quite Card",
    }
    checks = {**mistakes, "sick": "nvidia-smi | grep -q ECC", "device": "cat < /dev/nvidia99", "two": "exit 2"}
    stages = {name: {"gpu": {"vendor": "nvidia", "check": check}, "run": "true"} for name, check in checks.items()}
    run = project.configure(stages).run(skip_missing_gpu=True)
    blames = {name: stage.blame for name, stage in run.stages.items()}
    assert blames == dict.fromkeys(checks, "node") | dict.fromkeys(mistakes, "configuration")
    assert "nvidia-smii: command not found. Correct gpu.check" in run.stages["typo"].reason


def test_a_host_without_another_vendors_tool_is_not_blamed_and_can_be_skipped(project):
    project.configure({"t": {"gpu": {"vendor": "other", "check": "acme-smi | grep gpu"}, "run": "true"}})
    assert project.run().stages["t"].blame == "configuration"
    assert project.run(skip_missing_gpu=True).stages["t"].status == "skipped"


def test_a_stage_that_removes_its_check_and_fails_has_failed(project, tools):
    project.write("check.sh", "true")
    stage = {"gpu": amd(check="bash check.sh"), "run": "rm check.sh; false"}
    assert project.configure({"t": stage}).run().stages["t"].status == "failed"


def test_the_tool_is_found_although_the_stage_sets_its_own_path(project, tools):
    stage = {"gpu": "nvidia", "env": {"PATH": "/opt/toolchain/bin"}, "run": "true"}
    assert project.configure({"t": stage}).run().status == "passed"


def test_an_image_must_bring_nvidia_smi_if_no_toolkit_does(project, image):
    gpu = {"vendor": "nvidia", "devices": ["/dev/null"]}
    stages = {"t": {"image": image, "container": {"network": "none"}, "gpu": gpu, "run": "true"}}
    stage = project.configure(stages).run(skip_missing_gpu=True).stages["t"]
    assert (stage.status, stage.blame) == ("fault", "configuration")


def test_a_driver_that_tells_no_compute_capability_still_runs_stages(project, tools):
    (tools / "nvidia-smi").write_text(
        "#!/bin/bash\n"
        """[[ $* == *compute_cap* ]] && echo 'Field "compute_cap" is not a valid field to query.' && exit 2\n"""
        "echo '0, GPU-aaaa, Tesla V100-SXM2-16GB, 470.82, 40'\n"
        "echo '1, GPU-bbbb, Odd card, 470.82, 40'\n"
    )
    requests = {"any": {"count": 2}, "known": {"arch": "sm_70"}, "untold": {"arch": "sm_61"}}
    stages = {name: {"gpu": {"vendor": "nvidia", **keys}, "run": "true"} for name, keys in requests.items()}
    run = project.configure(stages).run()
    assert statuses(run) == {"any": "passed", "known": "passed", "untold": "fault"}
    assert [gpu.arch for gpu in run.stages["any"].gpus] == ["sm_70", "unknown"]
    assert run.stages["untold"].blame == "configuration"


def test_a_count_of_all_takes_every_visible_card_of_the_architecture_and_needs_one(project, tools, monkeypatch):
    fake_tool(tools, "rocminfo", rocminfo_text("gfx90a", "gfx942", "gfx90a", "gfx90a"))
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0,1,2")
    architectures = {"any": "", "some": "gfx90a", "none": "gfx1100"}
    stages = {name: {"gpu": amd(arch=arch, count="all"), "run": "true"} for name, arch in architectures.items()}
    run = project.configure(stages).run()
    indices = {name: [gpu.index for gpu in stage.gpus] for name, stage in run.stages.items()}
    assert indices == {"any": [0, 1, 2], "some": [0, 2], "none": []}
    assert "needs 1 x gfx1100" in run.stages["none"].reason
