"""The rpp template on stand-ins for RPP, MIVisionX and rocAL, with real CMake and debs and a fake rocminfo."""

import hashlib
import json
import re
import shutil
import subprocess

import pytest

from ci_lib.database.settings import default_database
from ci_lib.lifecycle.baseline import record_run
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs, read_parameters
from tests.support.apt import client_of
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.parts import require_program
from tests.support.project import Project, statuses
from tests.support.releases import check_out_tag
from tests.templates.monorepo import STAND_INS, Library, copy_stand_in, log_of, passed_tests

STAGES = ("build", "test", "timings", "mivisionx", "rocal", "train", "release")
ALL_PASSED = {**dict.fromkeys(STAGES, "passed"), "test-cpu": "skipped"}
RELEASE = {"RELEASE": True}


@pytest.fixture(autouse=True)
def host_with_a_gpu(tmp_path, monkeypatch):
    for program in "cmake", "make", "ninja", "dpkg-deb":
        require_program(program)
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx90a"))))


def adopt(folder, in_monorepo):
    """Return RPP's repository. Those of MIVisionX and rocAL lie beside it."""
    rpp = Library(folder / "rpp", "rpp", in_monorepo)
    shutil.copy(STAND_INS / "rpp/packaging.cmake", rpp.folder)
    for name in "mivisionx", "rocal":
        copy_stand_in(f"rpp/{name}", folder / name)
        shutil.copy(STAND_INS / "rpp/packaging.cmake", folder / name)
        Project(folder / name).commit()
    rpp.overlay(local_overlay(folder))
    return rpp


def mount(source, target=None):
    return {"source": str(source), "target": str(target or source), "read_only": True}


def local_overlay(folder, mounts=()):
    """Return an overlay in which the repositories and the data set are under `folder`, and the GPU is /dev/null."""
    gpu = {"devices": ["/dev/null"]}
    stages = {
        "mivisionx": {"env": {"REPOSITORY": str(folder / "mivisionx")}},
        "rocal": {"env": {"REPOSITORY": str(folder / "rocal")}},
        "test": {"gpu": gpu},
        "timings": {"gpu": gpu},
        "train": {"gpu": gpu, "env": {"DATA": str(folder / "tools")}, "container": {"mounts": list(mounts)}},
    }
    parameters = {"MIVISIONX_REF": {"default": "main"}, "ROCAL_REF": {"default": "main"}}
    return {"parameters": parameters, "stages": stages}


def container_overlay(folder, image):
    """Return an overlay like `local_overlay` whose stages run in containers, with one apt repository."""
    apt = folder / "apt"
    # rpp-dev depends on `half`. The other two are newer than those under test, so apt would prefer them.
    write_apt_repository(apt, ["half", "rpp", "rpp-dev"])
    mounts = [
        mount(folder / "mivisionx"),
        mount(folder / "rocal"),
        mount(folder / "tools"),
        mount(folder / "tools", "/usr/local/bin"),
        mount(apt, "/etc/apt/sources.list.d"),
    ]
    overlay = local_overlay(folder, mounts)
    overlay["defaults"] = {"image": image, "container": {"network": "none", "mounts": mounts}}
    return overlay


def write_apt_repository(folder, packages):
    """Write empty packages of version 99, their index, and a list of sources for /etc/apt/sources.list.d."""
    index = []
    for name in packages:
        control = f"Package: {name}\nVersion: 99\nArchitecture: all\nMaintainer: test\nDescription: released\n"
        (folder / name / "DEBIAN").mkdir(parents=True)
        (folder / name / "DEBIAN/control").write_text(control)
        subprocess.run(["dpkg-deb", "--build", "--nocheck", name], cwd=folder, check=True, capture_output=True)
        deb = (folder / f"{name}.deb").read_bytes()
        index.append(f"{control}Filename: ./{name}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n")
    (folder / "Packages").write_text("\n".join(index))
    (folder / "local.list").write_text("deb [trusted=yes] file:/etc/apt/sources.list.d ./\n")


def repeat_in_history(run):
    """Record the run often enough for later runs to be judged by it."""
    for number in range(9):
        record_run(default_database(), run.model_copy(update={"id": f"night-{number}"}))


def test_a_tag_ships_the_debs_that_were_trained_on_whatever_apt_offers(rocm_image, apt_key, tmp_path, monkeypatch):
    monkeypatch.setenv("RPP_APT_REPOSITORY", str(tmp_path / "repository"))
    rpp = adopt(tmp_path, in_monorepo=False)
    monkeypatch.delenv("CI_LIB_RUNTIME")
    overlay = container_overlay(tmp_path, rocm_image)
    overlay["stages"]["train"]["benchmarks"] = {"loader": {"strict": None}}
    overlay["stages"]["timings"]["benchmarks"] = {"image": {"cases": {"CASE": 0}}}
    rpp.overlay(overlay)
    check_out_tag(rpp, "rocm-7.0.0")

    run = rpp.run("release")

    assert statuses(run) == ALL_PASSED
    installed = log_of(run, "train")
    assert "Setting up half (99)" in installed
    assert "rpp (99)" not in installed and "rpp-dev (99)" not in installed
    built = {deb.name: deb.read_bytes() for deb in run.folder.glob("packages/rpp*/*.deb")}
    assert sorted(name.partition("_")[0] for name in built) == ["rpp", "rpp-dev", "rpp-test"]
    client = client_of(tmp_path / "repository", "stable-gfx90a.sources")
    for name in "rpp", "rpp-dev", "rpp-test":
        assert client.download(f"{name}=3.2.0.7.0.0-1") == built[f"{name}_3.2.0.7.0.0-1_amd64.deb"]


@pytest.mark.parametrize(
    ("tag", "is_release"),
    [("therock-7.13", True), ("rocm-test-09212024", False), ("hipblas-v3.0", False), (None, False)],
)
def test_only_a_tag_of_rocm_trains_and_publishes_and_other_builds_take_no_version(tmp_path, tag, is_release):
    pipeline = Library(tmp_path / "rpp", "rpp", in_monorepo=True).load()

    jobs = plan_jobs(pipeline, read_parameters(pipeline, {}), BuildContext(trigger="push", tag=tag))

    assert (jobs["train"].action == "run", jobs["release"].action == "run") == (is_release, is_release)
    assert ("CI_VERSION" in jobs["build"].model_dump_json()) == is_release


def failure_reason(rpp, previous_run, stage, monkeypatch, variables):
    """Return why the stage fails with these variables, on the packages of a previous run."""
    with monkeypatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, json.dumps(value))
        result = rpp.run(stage, parameters=RELEASE, packages_from=previous_run.folder, use_cache=False).stages[stage]
    assert result.status == "failed", variables
    return result.reason


def test_in_the_monorepo_a_release_needs_history_and_nothing_that_fails_in_silence_is_green(
    apt_key, tmp_path, monkeypatch
):
    rpp = adopt(tmp_path, in_monorepo=True)
    monkeypatch.setenv("RPP_APT_REPOSITORY", str(tmp_path / "repository"))

    first = rpp.run("release", parameters=RELEASE)

    assert statuses(first) == {**ALL_PASSED, "train": "failed", "release": "blocked"}
    assert not (tmp_path / "repository").exists()
    assert "epoch: too little history to judge" in first.stages["train"].reason
    assert not any(result.failures for result in first.stages["train"].benchmarks.values())
    assert passed_tests(first, "test") == [
        "rpp_qa_tests_tensor_image_hip_all",
        "rpp_qa_tests_tensor_image_host_all",
        "rpp_sanity_test_brightness_hip_f32",
        "rpp_sanity_test_brightness_host_f32",
    ]
    # The first release's template stored its series under the same cases and names.
    timed = [(result.case, result.name) for result in first.stages["timings"].benchmarks["image"].measurements]
    assert len(timed) == 7
    assert ("CASE=37", "crop_f32_Tensor_HIP_PKD3_toPKD3") in timed
    [test_deb] = first.folder.glob("packages/rpp-test/*.deb")
    assert b"shared/ctest/TestCategories.cmake" in subprocess.check_output(["dpkg-deb", "--contents", test_deb])

    repeat_in_history(first)
    for stage, variables, reason in [
        ("test", {"NO_HIP": 1}, "hip"),
        ("test", {"NO_NIFTI": 1}, "since libniftiio is not found"),
        ("test", {"BEHAVE": {"outcome": "FAILED"}}, "2 of 4 tests failed"),
        ("test", {"BEHAVE": {"outcome": "crash"}}, "2 of 4 tests failed"),
        ("test", {"BEHAVE": {"outcome": "no reference"}}, "2 of 4 tests failed"),
        ("test", {"BEHAVE": {"outcome": "nothing"}}, "verdicts"),
        ("mivisionx", {"NO_HIP": 1}, "amd_rpp module excluded"),
        ("rocal", {"NO_HIP": 1}, "rocAL Backend set to CPU"),
        ("rocal", {"NO_PYBIND11": 1}, "rocAL PyBind Module excluded"),
        ("train", {"BEHAVE": {"top1": 39.9}}, "top1 is 39.9, below the minimum of 40"),
        ("train", {"BEHAVE": {"loss": "nan"}}, "loss is nan"),
        ("train", {"BEHAVE": {"loader": 36}}, "epoch regressed: 20.0% worse than 30 s in 3 samples"),
        ("train", {"BEHAVE": {"device": "cpu"}}, 'rocal "cpu" variant'),
    ]:
        assert reason in failure_reason(rpp, first, stage, monkeypatch, variables)


def test_the_cpu_backend_needs_no_gpu_and_is_built_only_if_it_is_asked_for(tmp_path, monkeypatch):
    rpp = adopt(tmp_path, in_monorepo=False)
    fake_tool(tmp_path / "tools", "rocminfo", "ROCk module is NOT loaded", 1)
    monkeypatch.setenv("NO_HIP", "1")

    fallen_back = rpp.run("build")
    assert fallen_back.stages["build"].status == "failed"
    assert "\nRPP fell back to its CPU backend" in log_of(fallen_back, "build")

    run = rpp.run(parameters={"BACKEND": "CPU", **RELEASE})
    assert statuses(run) == {**dict.fromkeys(STAGES, "skipped"), "build": "passed", "test-cpu": "passed"}


def test_all_that_the_chain_downloads_is_pinned(tmp_path):
    rpp = Library(tmp_path / "rpp", "rpp", in_monorepo=False)
    parameters = rpp.load().parameters
    dockerfile = (rpp.folder / "docker/rocm.Dockerfile").read_text()

    assert re.fullmatch(r"rocm/pytorch:rocm\d.*", parameters["BASE_IMAGE"].default)
    assert re.fullmatch("[0-9a-f]{40}", parameters["MIVISIONX_REF"].default)
    assert re.fullmatch("[0-9a-f]{40}", parameters["ROCAL_REF"].default)
    assert re.findall(r"^ARG (\w+)_REF=[0-9a-f]{40}$", dockerfile, re.MULTILINE) == ["NIFTI", "RAPIDJSON"]
    # The distribution's packages of these two do not work.
    assert not re.search("^[^#\n]*(libnifti-dev|rapidjson-dev)", dockerfile, re.MULTILINE)
