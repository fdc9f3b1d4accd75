"""The rpp template on stand-ins for RPP, MIVisionX and rocAL, with real CMake and debs and a fake rocminfo."""

import hashlib
import json
import shutil
import subprocess

import pytest

from ci_lib import RunResult
from ci_lib.database.settings import default_database
from ci_lib.lifecycle.baseline import record_run
from tests.simulator import Agent
from tests.support.farm import archived_log, make_job, nodes_of
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.parts import require_program
from tests.support.project import Project, statuses
from tests.templates.support import STAND_INS, Adopter

AGENTS = [Agent("control"), Agent("builder", ["nogpu"]), Agent("mi200", ["rocm", "gfx90a"])]
STAGES = ("build", "test", "timings", "mivisionx", "rocal", "train", "release")
RELEASE = {"RELEASE": True}


@pytest.fixture
def rpp(tmp_path, monkeypatch):
    for program in "cmake", "make", "dpkg-deb":
        require_program(program)
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx90a"))))
    project = Adopter(tmp_path / "rpp", "rpp", "rpp/rpp")
    for name in "mivisionx", "rocal":
        shutil.copytree(STAND_INS / "rpp" / name, tmp_path / name)
    for repository in project, Project(tmp_path / "mivisionx"), Project(tmp_path / "rocal"):
        shutil.copy(STAND_INS / "rpp/packaging.cmake", repository.root)
        repository.git("switch", "--create", "develop")
        repository.commit()
    project.overlay(local_overlay(tmp_path))
    project.commit()
    return project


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
    return {"stages": stages}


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


def test_a_tag_ships_the_debs_that_were_trained_on_whatever_apt_offers(rpp, rocm_image, tmp_path, monkeypatch):
    repeat_in_history(rpp.run("mivisionx", "train"))
    monkeypatch.delenv("CI_LIB_RUNTIME")
    rpp.overlay(container_overlay(tmp_path, rocm_image))
    job = make_job(rpp, AGENTS)
    rpp.git("tag", "v1")

    build = job.build(tag="v1")

    run = RunResult.load(build.artifacts)
    assert (build.result, statuses(run)) == ("SUCCESS", dict.fromkeys(STAGES, "passed")), build.log
    assert [stage for stage in STAGES if nodes_of(build, stage) == ["mi200"]] == ["test", "timings", "train"]
    measurements = run.stages["train"].benchmarks["resnet50"].measurements
    assert [(measurement.metric, measurement.status) for measurement in measurements] == [("loader", "ok")]
    assert len(run.stages["timings"].benchmarks["image"].measurements) == 8
    installed = archived_log(build, "train")
    assert "Setting up half (99)" in installed and "rpp (99)" not in installed and "rpp-dev (99)" not in installed
    built = {deb.name: deb.read_bytes() for deb in build.artifacts.glob("packages/rpp*/*.deb")}
    assert sorted(name.partition("_")[0] for name in built) == ["rpp", "rpp-dev", "rpp-test"]
    assert {deb.name: deb.read_bytes() for deb in build.artifacts.glob("artifacts/release/release/*.deb")} == built


def test_on_jenkins_a_change_whose_tests_fail_with_exit_status_0_is_red(rpp):
    rpp.write("behaviour.json", json.dumps({"verdict": "FAILED! 2/3 outputs are matching"}))

    build = make_job(rpp, AGENTS).build("develop")

    run = RunResult.load(build.artifacts)
    expected = {**dict.fromkeys(STAGES, "skipped"), "build": "passed", "test": "failed", "timings": "passed"}
    assert (build.result, statuses(run)) == ("FAILURE", expected)
    assert "FAILED! 2/3 outputs are matching" in run.stages["test"].reason


def failure_reason(rpp, previous_run, stage, monkeypatch, variables):
    """Return why the stage fails with these variables, on the packages of a previous run."""
    with monkeypatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, json.dumps(value))
        result = rpp.run(stage, parameters=RELEASE, packages_from=previous_run.folder, use_cache=False).stages[stage]
    assert result.status == "failed", variables
    return result.reason


def test_a_release_needs_history_and_then_its_accuracy_and_its_speed(rpp, monkeypatch):
    first = rpp.run(parameters=RELEASE)
    assert statuses(first) == {**dict.fromkeys(STAGES, "passed"), "train": "failed", "release": "blocked"}
    assert "loader: too little history to judge" in first.stages["train"].reason
    repeat_in_history(first)

    for behaviour, reason in [
        ({"top1": 39.9}, "top1 is 39.9, below the minimum of 40"),
        ({"loss": "nan"}, "loss is nan"),
        ({"loader": 36}, "loader regressed: 20.0% worse than 30 s in 3 samples"),
        ({"loader": None}, "no value for 'loader'"),
        ({"device": "cpu"}, 'rocal "cpu" variant'),
    ]:
        assert reason in failure_reason(rpp, first, "train", monkeypatch, {"BEHAVE": behaviour})


def test_what_the_chain_leaves_out_in_silence_is_red(rpp, monkeypatch):
    nightly = rpp.run(parameters={"TRAIN": True})
    assert statuses(nightly) == {**dict.fromkeys(STAGES, "passed"), "release": "skipped"}

    for stage, variables, reason in [
        ("mivisionx", {"NO_HIP": 1}, "amd_rpp module excluded"),
        ("rocal", {"NO_HIP": 1}, "rocAL Backend set to CPU"),
        ("test", {"NO_HIP": 1}, "hip failed"),
        ("test", {"NO_NIFTI": 1}, "Skipping RPP-ctest"),
        ("test", {"BEHAVE": {"verdict": "Returned non-zero exit status : 139"}}, "exit status : 139"),
        ("test", {"BEHAVE": {"verdict": ""}}, "no results"),
        ("timings", {"BEHAVE": {"times": False}}, "image measured nothing"),
    ]:
        assert reason in failure_reason(rpp, nightly, stage, monkeypatch, variables)


def test_a_fall_back_to_the_cpu_backend_stops_the_build(rpp, monkeypatch):
    monkeypatch.setenv("NO_HIP", "1")
    assert rpp.run("build").stages["build"].status == "failed"
    assert "\nRPP fell back to its CPU backend" in rpp.log("build")
