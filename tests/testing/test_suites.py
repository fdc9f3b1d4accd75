"""What all runners share: choosing, retries, quarantine, GPUs and `fail_fast`."""

import signal

import pytest

from tests.support.machine import processes_with, unique_sleep
from tests.support.parts import require_program
from tests.support.project import statuses, wait_until
from tests.support.suites import (
    fake_gpus,
    result_lines,
    results_by_id,
    run_suite,
    verdicts,
    write_ctest_programs,
    write_programs,
)

FLAKY = "if mkdir tried; then echo 'error: first time'; exit 1; fi"


@pytest.fixture(params=["programs", "ctest"])
def write(request, project):
    """Write programs as a suite. CTest schedules its tests itself, so it stands beside the runners that we schedule."""
    if request.param == "programs":
        return lambda **scripts: write_programs(project, **scripts)
    require_program("ctest")
    return lambda **scripts: write_ctest_programs(project, **scripts)


def test_a_line_has_the_keys_of_the_format(project, write):
    run_suite(project, **write(a="echo error: no; false"))
    (line,) = result_lines(project)
    assert list(line) == ["suite", "id", "status", "cause", "attempts", "seconds", "message", "output"]
    assert (line["suite"], line["attempts"], line["output"]) == ("all", 1, "error: no")


def test_a_pass_on_a_retry_is_flaky_and_green(project, write):
    result = run_suite(project, **write(steady="true", flaky=FLAKY), retries=2)
    assert (result.status, result.tests.flaky, result.tests.passed) == ("passed", 1, 1)
    flaky = results_by_id(project)["flaky"]
    assert (flaky["status"], flaky["attempts"], flaky["output"]) == ("flaky", 2, "error: first time")


def test_a_test_that_always_fails_has_all_its_attempts(project, write):
    assert run_suite(project, **write(bad="false"), retries=2).reason == "1 of 1 tests failed: bad"
    assert results_by_id(project)["bad"]["attempts"] == 3


def test_quarantine_excuses_a_failure_until_its_date(project, write):
    suite = write(known_1="false", known_2="true", expired="false")
    quarantine = [{"test": "known_*", "reason": "driver bug", "until": "2999-01-01"}]
    assert run_suite(project, **suite, quarantine=quarantine, exclude="expired").status == "passed"
    assert verdicts(project) == {
        "known_1": "quarantined: failure",
        "known_2": "passed",
        "expired": "not-run: not-chosen",
    }

    quarantine.append({"test": "expired", "reason": "old bug", "until": "2020-01-01"})
    assert run_suite(project, **suite, quarantine=quarantine).reason == "1 of 3 tests failed: expired"
    assert results_by_id(project)["expired"]["message"].startswith("its quarantine ended on 2020-01-01 (old bug)")


def test_a_pass_that_quarantine_allowed_is_not_cached(project):
    suite = write_programs(project, known="false") | {"quarantine": {"test": "*", "reason": "r", "until": "2999-01-01"}}
    project.configure({"test": {"tests": {"all": suite}, "cache": True}}).commit()
    assert [statuses(project.run())["test"] for _ in range(2)] == ["passed", "passed"]


def test_a_suite_whose_globs_leave_no_test_fails(project, write):
    result = run_suite(project, **write(a="true"), include="b*")
    assert result.reason == "suite all: its globs and labels leave none of its 1 test"


def test_a_glob_of_the_user_that_chooses_nothing_is_named(project):
    run_suite(project, **write_programs(project, a="true"), options={"tests": ["a", "typo*"]})
    assert "no test of this stage matches --test typo*" in project.log("test")


def test_fail_on_costs_the_test_that_printed_the_line(project, write):
    suite = write(quiet="true", wrong=r"printf 'verification \e[31mFAILED\e[0m\n'")
    assert run_suite(project, stage={"fail_on": "verification FAILED"}, **suite).reason == "1 of 2 tests failed: wrong"
    assert verdicts(project) == {"quiet": "passed", "wrong": "failed: fail-on"}


def test_a_secret_in_a_test_is_masked_everywhere(project, write, monkeypatch):
    monkeypatch.setenv("TOKEN", "tok-7f3a9c1e5b8d")
    suite = write(leaks='echo "error: $TOKEN" | grep --color=always 3a9; false')
    run_suite(project, stage={"secrets": {"TOKEN": "token"}}, **suite)
    assert results_by_id(project)["leaks"]["output"] == "error: ****"
    assert not [path for path in project.latest.rglob("*") if path.is_file() and b"c1e5b8d" in path.read_bytes()]


@pytest.mark.parametrize("gpus_per_test", [1, 2])
def test_no_two_tests_share_a_card_and_every_card_is_used(project, write, tmp_path, monkeypatch, gpus_per_test):
    fake_gpus(tmp_path, monkeypatch, 8)
    cards = tmp_path / "cards"
    cards.mkdir()
    script = f"""
        set -e
        cd {cards}
        own=${{ROCR_VISIBLE_DEVICES//,/ }}
        test $(wc -w <<<$own) = {gpus_per_test}
        mkdir $own
        for card in $own; do touch used-$card; done
        until [ $(ls -d used-* | wc -l) = 8 ]; do sleep 0.05; done
        rmdir $own
    """
    suite = write(**{f"t{number}": script for number in range(24)})
    stage = {"gpu": {"vendor": "amd", "count": "all"}}
    result = run_suite(project, stage=stage, **suite, gpus_per_test=gpus_per_test, timeout="60s")
    assert (result.status, result.tests.passed) == ("passed", 24)


def test_a_ctest_cannot_take_another_workers_card_but_may_ask_for_all(project, tmp_path, monkeypatch):
    require_program("ctest")
    fake_gpus(tmp_path, monkeypatch, 2)
    project.write(
        "t/CTestTestfile.cmake",
        """
        add_test(greedy sh -c [[test ${#ROCR_VISIBLE_DEVICES} = 1 -a -z "$HIP_VISIBLE_DEVICES"]])
        set_tests_properties(greedy PROPERTIES ENVIRONMENT "ROCR_VISIBLE_DEVICES=0,1;HIP_VISIBLE_DEVICES=1")
        add_test(needs_two sh -c [[test $ROCR_VISIBLE_DEVICES = 0,1]])
        set_tests_properties(needs_two PROPERTIES RESOURCE_GROUPS "2,gpus:1")
        """,
    )
    run_suite(project, stage={"gpu": {"vendor": "amd", "count": 2}}, runner="ctest", path="t")
    assert verdicts(project) == {"greedy": "passed", "needs_two": "passed"}


@pytest.mark.parametrize("retries", [0, 1])
def test_a_test_is_not_blamed_for_a_card_that_died(project, write, tmp_path, monkeypatch, retries):
    tools = fake_gpus(tmp_path, monkeypatch, 1)
    dies = (
        f"mkdir tried || exit 0; echo HSA_STATUS_ERROR > {tools}/rocminfo.txt; echo 1 > {tools}/rocminfo.status; false"
    )
    result = run_suite(project, stage={"gpu": "amd"}, **write(a="true", b=dies, c="sleep 60"), retries=retries)
    assert (result.status, result.blame) == ("fault", "node-or-change")
    assert result.reason.startswith("the test b failed, and then the GPU check failed")
    assert verdicts(project) == {"a": "passed", "b": "not-run: gpu-fault", "c": "not-run: gpu-fault"}


def test_fail_fast_stops_the_other_tests_and_stages(project, write, tmp_path):
    started = tmp_path / "started"
    suite = write(a=FLAKY, b=f"until [ -e {started} ]; do sleep 0.05; done; false", c="sleep 999")
    stages = {
        "optional": {"run": "false", "allow_failure": True},
        "test": {"after": "optional", "tests": {"all": suite | {"workers": 1, "retries": 1}}},
        "slow": {"run": f"touch {started}; sleep 999"},
        "queued": {"after": "optional", "run": "true"},
        "release": {"needs": "test", "run": "true"},
    }
    run = project.configure(stages, fail_fast="not pull_request").run(jobs=2)
    assert (run.status, run.exit_code) == ("failed", 1)
    assert verdicts(project) == {"a": "flaky: failure", "b": "failed: failure", "c": "not-run: fail-fast"}
    assert statuses(run) == {
        "optional": "failed",
        "test": "failed",
        "slow": "aborted",
        "queued": "aborted",
        "release": "blocked",
    }
    assert (run.stages["slow"].stopped_by, run.stages["slow"].reason) == (
        "test",
        "fail_fast stopped it, since test failed",
    )


def test_the_tests_of_a_junit_report_get_lines_too(project):
    case = '<testcase classname="A" name="b" time="2"><failure message="no">why</failure></testcase>'
    project.write("report", f"<testsuite>{case}</testsuite>")
    project.configure({"test": {"run": "cp report r.xml", "junit": "r.xml"}}).run()
    line = {"suite": "(junit)", "id": "A.b", "status": "failed", "cause": "failure", "attempts": 1, "seconds": 2}
    assert result_lines(project) == [line | {"message": "no", "output": "why"}]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_behind_when_a_signal_ends_the_run(project, write, tmp_path, number):
    sleep = unique_sleep()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    suite = write(a=f"setsid {sleep} & env -i {sleep} & touch {tmp_path}/started; wait")
    project.configure({"test": {"tests": {"all": suite}, "env": {"TMPDIR": str(temporary)}}})
    process = project.start("run")
    wait_until((tmp_path / "started").exists)
    process.send_signal(number)
    process.wait()
    wait_until(lambda: not processes_with(sleep.split()[1]) and not list(temporary.iterdir()), seconds=30)


@pytest.mark.parametrize("name", ["a \"b\" 'c' <i>&$(d) [e]*;", "two\nlines", "caf\udce9"])
def test_any_name_of_a_program_can_be_asked_for_again(project, name):
    suite = write_programs(project, other="true", **{name: "false"})
    assert run_suite(project, **suite, options={"tests": [name]}).tests.failed == 1
    assert project.cli("run", "--failed").returncode == 1
    assert sorted(verdicts(project).values()) == ["failed: failure", "not-run: not-chosen"]
