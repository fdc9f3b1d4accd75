"""The `benchmarks` key, through whole runs with a real SQLite history."""

import pytest

from ci_lib import UsageError
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.profiler import Profiler, build_history


@pytest.fixture
def profiler(tmp_path):
    return Profiler(tmp_path / "profiler")


@pytest.fixture
def configure(project):
    """A function that commits a pipeline whose one stage, `perf`, has one benchmark, `gemm`."""

    def write(benchmark, stage_keys=(), **pipeline_keys):
        stage = {"benchmarks": {"gemm": benchmark}, **dict(stage_keys)}
        project.configure({"perf": stage}, **pipeline_keys).commit()

    return write


@pytest.fixture
def project_with_history(project, configure, profiler):
    """A project whose cases `a` and `b` have enough history to be judged."""
    configure(profiler.benchmark("a", "b"))
    build_history(project)
    profiler.take_calls()
    return project


def gemm(run):
    return run.stages["perf"].benchmarks["gemm"]


def verdicts(run):
    return {measurement.case: measurement.status for measurement in gemm(run).measurements}


def test_each_case_runs_once_in_the_container_with_its_axes_as_variables(project, configure, image):
    awkward = 'it\'s $(touch x) "1 2"'
    run = 'test $PWD = /workspace -a -e prepared; echo "got $A|$B"; echo "Best Perf: 1 ms, 2 TFlops, 3 GB/s, k"'
    cases = [{"A": [awkward, "${P}"], "B": "1"}, {"B": "1", "A": awkward}]
    keys = {"parameters": {"P": {"type": "string", "default": "p"}}}
    configure({"format": "ckprofiler", "run": run, "cases": cases}, {"image": image, "run": "touch prepared"}, **keys)

    result = project.run()

    assert (result.status, result.stages["perf"].artifacts) == ("passed", ("artifacts/perf/perf_gemm.log",))
    printed = (result.folder / "artifacts/perf/perf_gemm.log").read_text().splitlines()
    assert [line for line in printed if line.startswith("got")] == [f"got {awkward}|1", "got p|1"]
    assert [(m.metric, m.samples, m.status) for m in gemm(result).measurements] == [("tflops", (2,), "new")] * 2
    assert "gemm: case 2 of 2: A=p B=1" in project.log("perf")


def test_only_a_suspect_is_measured_again_and_one_bad_sample_fails_nothing(project_with_history, profiler):
    profiler.set("b", 70, once=True)

    run = project_with_history.run()

    assert (run.status, verdicts(run)) == ("passed", {"SHAPE=a": "ok", "SHAPE=b": "ok"})
    calls = profiler.take_calls()
    assert (calls.count("a"), calls.count("b") > 1) == (1, True)


def test_a_confirmed_regression_fails_and_is_named(project_with_history, profiler):
    project_with_history.git("switch", "--create", "topic")
    profiler.set("b", 100 / 1.1)

    done = project_with_history.cli("run")

    assert done.returncode == 1
    assert "gemm [SHAPE=b] tflops regressed: 10.0% worse than 100 TFlops in" in done.stdout
    assert "the smallest detectable slowdown is " in done.stdout


def test_a_regression_on_main_fails_once_and_stays_listed_until_it_recovers(project_with_history, profiler):
    profiler.set("b", 80)
    assert project_with_history.run().status == "failed"

    later = project_with_history.run(branch="PR-1")
    assert later.status == "passed"
    assert [(finding.kind, finding.case) for finding in later.findings] == [("regression", "SHAPE=b")]
    assert "regression: gemm [SHAPE=b] tflops on perf" in project_with_history.cli("run").stdout

    profiler.set("b", 100)
    build_history(project_with_history, 4)
    assert project_with_history.run().findings == ()


@pytest.mark.parametrize("how", ["branch", "edit", "posing"])
def test_only_an_unedited_main_sets_the_baseline(project, configure, profiler, how):
    configure(profiler.benchmark("a"))
    if how == "edit":
        project.write("draft", "")
    else:
        project.git("switch", "--create", "topic")
    if how == "posing":
        project.commit()
    build_history(project, 5, branch="main" if how == "posing" else None)

    assert verdicts(project.run()) == {"SHAPE=a": "new"}


def test_a_case_is_known_by_its_axes_not_its_position_and_a_lost_one_is_reported(
    project_with_history, configure, profiler
):
    configure(profiler.benchmark("c", "b"))

    run = project_with_history.run()

    assert (run.status, verdicts(run)) == ("passed", {"SHAPE=c": "new", "SHAPE=b": "ok"})
    assert [metric.case for metric in gemm(run).lost] == ["SHAPE=a"]


def test_another_gpu_model_or_history_partition_has_its_own_history(
    project, configure, profiler, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx90a"))))
    parameters = {"COMPILER": {"type": "choice", "choices": ["old", "new"]}, "NOTE": {"type": "string"}}
    configure(profiler.benchmark("a"), {"gpu": "amd"}, parameters=parameters, perf={"split_by": "COMPILER"})
    build_history(project)
    profiler.set("a", 50)

    assert verdicts(project.run(parameters={"COMPILER": "new"})) == {"SHAPE=a": "new"}
    assert verdicts(project.run(parameters={"NOTE": "x"}, branch="topic")) == {"SHAPE=a": "regressed"}
    fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx908"))
    other = project.run()
    assert (verdicts(other), other.stages["perf"].gpu_model) == ({"SHAPE=a": "new"}, "gfx908 (104 CUs)")


@pytest.mark.parametrize(
    ("identify", "status", "text"),
    [
        ("echo warning >&2; echo ' Arc  ${A770} '; echo warning >&2", "passed", "Arc ${A770}"),
        ("true", "fault", "gpu.identify did not print one line"),
        ("echo one; echo two", "fault", "gpu.identify did not print one line"),
        ("echo no driver >&2; false; echo Arc", "fault", "gpu.identify exited with status 1: no driver"),
    ],
)
def test_another_vendors_card_is_known_by_what_identify_prints(project, configure, profiler, identify, status, text):
    configure(profiler.benchmark("a"), {"gpu": {"vendor": "other", "check": "true", "identify": identify}})

    stage = project.run().stages["perf"]

    assert stage.status == status
    assert (stage.gpu_model or stage.reason).startswith(text)


def test_remeasure_0_judges_by_one_sample(project_with_history, configure, profiler):
    configure(profiler.benchmark("a", "b", remeasure=0))
    profiler.set("b", 50)

    assert verdicts(project_with_history.run()) == {"SHAPE=a": "ok", "SHAPE=b": "regressed"}
    assert profiler.take_calls() == ["a", "b"]


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "echo 'Best Perf: 0 ms, 0 TFlops, 0 GB/s, '",
        "echo 'Best Perf: 1 ms, nan TFlops, 1 GB/s, k'",
        "echo 'Error: Incorrect results!'; echo 'Best Perf: 1 ms, 1 TFlops, 1 GB/s, k'",
        "echo 'Best Perf: 1 ms, 1 TFlops, 1 GB/s, k'; exit 3",
    ],
)
def test_a_bad_case_fails_the_stage_by_name_and_the_rest_still_run(project, configure, script):
    run = f"if [ $N = 1 ]; then {script}; else echo 'Best Perf: 1 ms, 1 TFlops, 1 GB/s, k'; fi"
    configure({"format": "ckprofiler", "run": run, "cases": {"N": [1, 2]}})

    result = project.run()

    assert (result.status, list(verdicts(result)), gemm(result).complete) == ("failed", ["N=2"], False)
    assert result.stages["perf"].reason.startswith("gemm [N=1] failed: ")
    assert project.cli("perf", "check", result.folder / "artifacts/perf/perf_gemm.log").returncode == 1


def test_a_suspect_that_fails_when_measured_again_fails_the_stage(project_with_history, configure, profiler):
    benchmark = profiler.benchmark("a", "b")
    configure({**benchmark, "run": f'test ! -e "ran-$SHAPE"; touch "ran-$SHAPE"\n{benchmark["run"]}'})
    profiler.set("b", 90)

    assert "gemm [SHAPE=b] failed: it exited with status 1" in project_with_history.run().stages["perf"].reason


def test_an_axis_of_files_and_result_files_that_only_the_case_itself_wrote(project, configure):
    for name in "one", "two", "idle":
        project.write(f"configs/{name}.yaml", "")
    run = "case $CONFIG in *idle*) ;; *) printf 'name,ms\\nconv,2\\n' > out.csv ;; esac"
    keys = {"cases": {"CONFIG": {"files": "configs/*.yaml"}}, "result_files": "*.csv", "run": run}
    project.write("out.csv", "name,ms\nstale,1\n")
    configure({"format": "csv", "metrics": {"ms": {"better": "lower"}}, **keys})

    result = project.run()

    assert list(verdicts(result)) == ["CONFIG=configs/one.yaml", "CONFIG=configs/two.yaml"]
    assert [failure.case for failure in gemm(result).failures] == ["CONFIG=configs/idle.yaml"]

    project.git("rm", "-r", "configs")
    assert "nothing matches configs/*.yaml" in project.run().stages["perf"].reason


def test_fail_on_and_masking_cover_a_benchmarks_output(project, configure, monkeypatch):
    monkeypatch.setenv("TOKEN", "very-secret")
    run = 'echo "GPU Hang"; echo "Best Perf: 1 ms, 1 TFlops, 1 GB/s, $TOKEN"'
    configure({"format": "ckprofiler", "run": run}, {"fail_on": "GPU Hang", "secrets": {"TOKEN": "token"}})

    result = project.run()

    assert "fail_on" in result.stages["perf"].reason
    assert not any(b"very-secret" in path.read_bytes() for path in result.folder.rglob("*") if path.is_file())


def test_a_timeout_keeps_what_was_measured(project, configure):
    run = "[ $N = 1 ] || sleep 300; echo 'Best Perf: 1 ms, 1 TFlops, 1 GB/s, k'"
    configure({"format": "ckprofiler", "run": run, "cases": {"N": [1, 2]}}, {"timeout": "3s"})

    result = project.run()

    assert (result.stages["perf"].reason, list(verdicts(result))) == ("timed out after 3s", ["N=1"])


def test_conditions_and_names_choose_benchmarks(project, profiler):
    benchmarks = {"short": profiler.benchmark("a"), "long": profiler.benchmark("b", when="false")}
    stages = {"perf": {"benchmarks": benchmarks}, "nightly": {"benchmarks": {"other": benchmarks["long"]}}}
    project.configure({**stages, "test": {"run": "true"}})

    assert project.run().stages["nightly"].reason == "the conditions of its benchmarks are false"
    assert profiler.take_calls() == ["a"]
    assert project.run(benchmarks="long").stages["test"].reason == "not selected"
    assert profiler.take_calls() == ["b"]
    project.configure({"perf": {"benchmarks": benchmarks, "when": "false"}, "test": {"needs": "perf", "run": "true"}})
    with pytest.raises(UsageError, match="every stage that has long is skipped"):
        project.run(benchmarks="long")
    with pytest.raises(UsageError, match="none of the stages that were asked for can run"):
        project.run("test")
    with pytest.raises(UsageError, match="Did you mean 'long'"):
        project.run(benchmarks="lnog")


def test_a_local_run_reads_a_shared_history_but_never_writes_it(project, configure, profiler, tmp_path, monkeypatch):
    configure(profiler.benchmark("a"), perf={"database": {"env": "SHARED"}})
    unset = project.cli("run")
    assert (unset.returncode, "the variable SHARED is not set" in unset.stdout) == (0, True)

    monkeypatch.setenv("SHARED", f"sqlite:///{tmp_path}/shared.db")
    folders = [project.run().folder for _ in range(5)]
    monkeypatch.setenv("CI_LIB_HOME", str(tmp_path / "another machine"))
    assert verdicts(project.run(branch="topic")) == {"SHAPE=a": "new"}

    assert [project.cli("perf", "record", folder).returncode for folder in folders] == [0] * 5
    assert verdicts(project.run(branch="topic")) == {"SHAPE=a": "ok"}


def test_a_history_that_is_down_is_a_fault_that_loses_no_result(project, profiler):
    stages = {"perf": {"benchmarks": {"gemm": profiler.benchmark("a")}}, "release": {"needs": "perf", "run": "true"}}
    project.configure({**stages, "test": {"run": "true"}}, perf={"database": "postgresql://127.0.0.1:1/perf"}).commit()

    result = project.run()

    assert [stage.status for stage in result.stages.values()] == ["fault", "blocked", "passed"]
    assert (result.exit_code, verdicts(result)) == (3, {"SHAPE=a": "unjudged"})
    assert "measured but not judged" in result.stages["perf"].reason
