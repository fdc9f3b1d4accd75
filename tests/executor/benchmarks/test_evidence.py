"""Only what a case itself measured, whole, counts as its results."""

import pytest

MS = {"ms": {"better": "lower"}}


@pytest.fixture
def run(project):
    """A function that runs a pipeline whose one stage has this one benchmark, and returns that stage's result."""

    def run(script, format="csv", stage_keys=(), **keys):
        benchmark = {"run": script, "format": format, "metrics": MS, **keys}
        project.configure({"perf": {"benchmarks": {"bench": benchmark}, **dict(stage_keys)}}).commit()
        return project.run().stages["perf"]

    return run


def samples(stage):
    return {(result.case, result.name): result.samples for result in stage.benchmarks["bench"].measurements}


def test_standard_error_is_kept_apart_in_a_run_and_in_its_log(project, run):
    stage = run("printf 'name,ms\\nfft,1'; echo 'clocks are not locked' >&2; echo 2.5")
    assert (stage.status, samples(stage)) == ("passed", {("", "fft"): (12.5,)})

    log = project.root / ".ci-lib/latest/artifacts/perf/perf_bench.log"
    assert "clocks are not locked" in log.read_text()
    parsed = project.cli("perf", "parse", str(log))
    assert (parsed.returncode, "12.5" in parsed.stdout) == (0, True)


def test_fail_on_still_sees_standard_error(run):
    stage = run("printf 'name,ms\\nfft,1\\n'; printf 'using the CPU' >&2", stage_keys={"fail_on": "the CPU$"})
    assert "matches fail_on" in stage.reason


def test_rows_that_were_in_a_file_before_the_case_added_to_it_do_not_count(project, run):
    stage = run(
        'echo "fft,$MS" >> all.csv',
        stage_keys={"run": "printf 'name,ms\\nold,9\\n' > all.csv"},
        result_files="all.csv",
        cases={"MS": [1, 5]},
    )
    assert samples(stage) == {("MS=1", "fft"): (1,), ("MS=5", "fft"): (5,)}


def test_a_file_of_the_checkout_is_no_result_under_another_name(project, run):
    (project.root / "old.csv").write_text("name,ms\nold,9\n")
    assert "the case wrote nothing" in run("mv old.csv new.csv", result_files="*.csv").reason


def test_a_file_that_the_case_left_alone_is_no_result(run):
    stage = run("true", stage_keys={"run": "printf 'name,ms\\nold,9\\n' > all.csv"}, result_files="all.csv")
    assert "the case wrote nothing that matches all.csv" in stage.reason


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (["a"], "results are missing: it wrote nothing that matches b.csv"),
        (["a b", "b"], "[FILES=b] failed: results are missing: it wrote nothing that matches a.csv"),
        (["a", "b"], None),
    ],
)
def test_every_glob_of_result_files_needs_its_file(run, written, reason):
    script = 'for name in $FILES; do printf "name,ms\\n$name,1\\n" > $name.csv; done'
    stage = run(script, result_files=["a.csv", "b.csv"], cases={"FILES": written})
    assert stage.status == ("failed" if reason else "passed")
    assert reason is None or reason in stage.reason


@pytest.mark.parametrize("timed", [True, False])
def test_a_benchmark_that_skipped_everything_fails_and_so_does_its_log(project, run, timed):
    stage = run("printf 'name,ms,skipped\\nfft,,yes\\n'", timed=timed)
    assert "every result was skipped" in stage.reason
    checked = project.cli("perf", "check", ".ci-lib/latest/artifacts/perf/perf_bench.log")
    assert (checked.returncode, "every result was skipped" in checked.stdout) == (1, True)


def test_a_skip_beside_a_result_that_has_only_bounds_fails_nothing(run):
    script = "printf 'name,ms,skipped\\nfft,,yes\\nsort,2,no\\n'"
    assert run(script, metrics={"ms": {"better": "lower", "max": 5}}).status == "passed"


def test_a_name_that_changes_in_every_run_is_refused_until_name_columns_settle_it(project, run):
    script = "printf 'name,launches,ms\\nfft,{},1\\n'".format
    stages = [run(script(launches)) for launches in (811, 790, 803)]
    assert [stage.status for stage in stages] == ["passed", "passed", "failed"]
    assert "fft launches=803 failed: its name changes from run to run, and was 'fft launches=790'" in stages[2].reason
    assert samples(run(script(799), csv={"name_columns": "name"})) == {("", "fft"): (1,)}


def test_a_doubt_is_told_once_however_many_cases_have_it(project, run):
    run("printf 'name,ms\\nfft,1\\nsort,2\\nTotal,3\\n'", cases={"N": [1, 2]})
    assert project.log("perf").count("warning: benchmark bench: the row 'Total' sums up other rows") == 1


def test_a_result_file_that_cannot_be_read_is_missing_and_its_name_is_masked(run, monkeypatch):
    monkeypatch.setenv("TOKEN", "very-secret-name")
    script = "printf 'name,ms\\nfft,1\\n' > a.csv; ln -s nowhere $TOKEN.csv"
    stage = run(script, result_files="*.csv", stage_keys={"secrets": {"TOKEN": "token"}})
    assert "results are missing: ****.csv is not a readable file" in stage.reason
    assert "very-secret-name" not in stage.model_dump_json()


@pytest.mark.parametrize(("line", "status"), [("best loss: inf", "passed"), ("loss: inf", "failed")])
def test_a_pattern_for_the_start_of_a_line_sees_no_inf_elsewhere(run, line, status):
    metrics = {"loss": {"pattern": r"^loss: ([\d.]+)", "better": "lower"}}
    assert run(f"echo {line}; echo loss: 0.5", format="regex", metrics=metrics).status == status


def test_a_name_that_only_ends_as_a_secret_starts_keeps_its_series(run, monkeypatch):
    monkeypatch.setenv("TOKEN", "conv-7f3a9c1e")
    stage = run('printf "name,ms\\nconv,1\\n$TOKEN,2\\n"', stage_keys={"secrets": {"TOKEN": "token"}})
    assert samples(stage) == {("", "conv"): (1,), ("", "****"): (2,)}


def test_a_link_to_the_latest_folder_of_results_is_no_missing_file(run):
    script = "mkdir -p out/1; printf 'name,ms\\nfft,1\\n' > out/1/a.csv; ln -s 1 out/latest"
    assert run(script, result_files="out").status == "passed"


def test_added_rows_belong_to_the_last_header_of_their_file(run):
    old_lines = "printf 'name,ms\\nold,9\\nms,name\\n8,older\\n' > all.csv"
    stage = run("echo 2,fft >> all.csv", stage_keys={"run": old_lines}, result_files="all.csv")
    assert samples(stage) == {("", "fft"): (2,)}
