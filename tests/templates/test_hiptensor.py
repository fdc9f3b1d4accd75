"""The hiptensor template on stand-ins for hipTensor and Composable Kernel, with real CMake and debs."""

import re
import shutil
import subprocess

import pytest

from ci_lib.database.settings import default_database
from ci_lib.lifecycle.baseline import record_run
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.parts import require_program
from tests.support.project import statuses
from tests.templates.monorepo import STAND_INS, Library, copy_stand_in, log_of, passed_tests

CONFIG = "test/{}/configs/bench/{}.yaml"
PROGRAMS_BY_CONFIG = {
    CONFIG.format("01_contraction", "bilinear_test_params_rank1"): "bilinear_contraction_test_m1n1k1",
    CONFIG.format("02_elementwise", "rank2_test_params"): "rank2_elementwise_permute_test",
    CONFIG.format("02_elementwise", "rank2_binary_op_test_params"): "rank2_elementwise_binary_op_test",
    CONFIG.format("02_elementwise", "rank2_trinary_op_test_params"): "rank2_elementwise_trinary_op_test",
    CONFIG.format("03_reduction", "rank1_test_params"): "rank1_reduction_test",
}
CALL = re.compile(r"Called as (\S+) -y (\S+) -o \S+ --cold_runs 1 --hot_runs 5 -v OFF$", re.MULTILINE)
PERF = "perf.gfx950"
TEST = "test.gfx950"


@pytest.fixture(autouse=True)
def host_with_a_gpu(tmp_path, monkeypatch):
    for program in "cmake", "ninja", "dpkg-deb", "curl":
        require_program(program)
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx950"))))
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")


@pytest.fixture
def monorepo(tmp_path):
    repository = Library(tmp_path / "rocm-libraries", "hiptensor", in_monorepo=True)
    copy_stand_in("hiptensor/composablekernel", repository.root / "projects/composablekernel")
    repository.commit()
    return repository


def ck_deb(folder, targets):
    """Return the stand-in's package of CK, built for these GPUs."""
    options = ["-DHIPTENSOR_REQ_LIBS_ONLY=ON", "-DCMAKE_INSTALL_PREFIX=/opt/rocm", f"-DGPU_ARCHS={targets}"]
    subprocess.run(["cmake", "-GNinja", STAND_INS / "hiptensor/composablekernel", "-B", folder, *options], check=True)
    subprocess.run(["cpack", "-G", "DEB"], cwd=folder, check=True)
    return next(folder.glob("composablekernel-dev_*.deb"))


def benchmark_logs(run):
    return "".join(log.read_text() for log in run.folder.glob(f"artifacts/{PERF}/perf_*.log"))


def statuses_by_case(run):
    """Return the status of each measurement, by its benchmark and its case."""
    found = {}
    for name, result in run.stages[PERF].benchmarks.items():
        for measurement in result.measurements:
            found[name, measurement.case.removeprefix("CONFIG=")] = measurement.status
    return found


def test_in_the_monorepo_every_config_is_measured_by_its_own_program_and_a_new_one_needs_no_edit(monorepo, monkeypatch):
    first = monorepo.run(PERF)

    assert first.stages[PERF].status == "passed", statuses(first)
    assert "CK is built for gfx90a;gfx942;gfx950" in log_of(first, "build")
    assert "The shared CTest modules are there" in log_of(first, "build")
    assert passed_tests(first, TEST) == [f"rank1_reduction_test{tier}" for tier in ("", " quick", " standard")]
    assert {config: program for program, config in CALL.findall(benchmark_logs(first))} == PROGRAMS_BY_CONFIG

    for number in range(9):
        record_run(default_database(), first.model_copy(update={"id": f"night-{number}"}))
    monorepo.git("switch", "--create", "topic")
    new_config = CONFIG.format("01_contraction", "complex_scale_test_params_rank6")
    (monorepo.folder / new_config).write_text("[2 2]")
    monkeypatch.setenv("STAND_IN", "slow")

    second = monorepo.run(PERF, parameters={"LONG_TESTS": True})

    assert [statuses(second)[stage] for stage in ("ck", "build", PERF)] == ["cached", "cached", "failed"]
    assert {"rank1_reduction_test comprehensive", "rank1_reduction_test full"} < set(passed_tests(second, TEST))
    # The first release's template knew contractions and reductions by the same benchmarks and cases.
    assert statuses_by_case(second) == {
        ("contraction", "test/01_contraction/configs/bench/bilinear_test_params_rank1.yaml"): "ok",
        ("contraction", new_config): "new",
        ("elementwise", "test/02_elementwise/configs/bench/rank2_test_params.yaml"): "regressed",
        ("elementwise", "test/02_elementwise/configs/bench/rank2_binary_op_test_params.yaml"): "ok",
        ("elementwise", "test/02_elementwise/configs/bench/rank2_trinary_op_test_params.yaml"): "ok",
        ("reduction", "test/03_reduction/configs/bench/rank1_test_params.yaml"): "ok",
    }


def test_ck_is_compiled_again_only_when_it_changes_and_its_change_alone_builds_nothing(monorepo):
    monorepo.run("ck")
    monorepo.git("switch", "--create", "topic")
    monorepo.write("projects/composablekernel/include/ck.hpp", "// A change to CK.")
    assert set(statuses(monorepo.run()).values()) == {"skipped"}

    monorepo.write("projects/hiptensor/library/src/hiptensor.cpp", "// A change to hipTensor.")
    assert monorepo.run("ck").stages["ck"].status == "passed"

    monorepo.write("projects/hiptensor/library/src/hiptensor.cpp", "// Another change to hipTensor.")
    assert monorepo.run("ck").stages["ck"].status == "cached"


def test_in_a_repository_of_its_own_the_deb_behind_the_address_counts(tmp_path):
    hiptensor = Library(tmp_path / "hiptensor", "hiptensor", in_monorepo=False)
    deb = tmp_path / "latest.deb"

    for targets in "gfx90a", "gfx942":
        shutil.copy(ck_deb(tmp_path / targets, targets), deb)
        run = hiptensor.run("build", parameters={"CK_DEB_URL": deb.as_uri()})
        assert run.stages["build"].status == "passed"
        assert f"CK is built for {targets}\n" in log_of(run, "build")


def test_nothing_that_hiptensor_skips_or_gets_wrong_in_silence_is_green(monorepo, monkeypatch):
    monkeypatch.setenv("STAND_IN", "wrong-gpu")
    run = monorepo.run(PERF)
    assert (run.stages[TEST].status, run.stages[PERF].status) == ("failed", "blocked")
    assert "3 of 3 tests failed" in run.stages[TEST].reason

    monkeypatch.setenv("STAND_IN", "wrong")
    unknown_config = CONFIG.format("04_sorting", "rank2_test_params")
    monorepo.write(f"projects/hiptensor/{unknown_config}", "[2 2]")
    run = monorepo.run(PERF)
    results = run.stages[PERF].benchmarks
    failure_counts = {name: len(result.failures) for name, result in results.items()}
    assert failure_counts == {"contraction": 1, "elementwise": 2, "reduction": 1}
    assert "FAILED" in results["contraction"].failures[0].reason
    for text in (
        "rank2_elementwise_permute_test measured nothing",
        "rank1_reduction_test measured nothing",
        f"No program is known for {unknown_config}",
    ):
        assert text in benchmark_logs(run)
