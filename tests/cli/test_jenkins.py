import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from ci_lib.jenkins.client import polling, scans
from ci_lib.jenkins.client.connection import Connection
from tests.support.project import wait_until
from tests.support.rest.state import MULTIBRANCH, NOTE, Run

LOG = "".join(f"line {number} ü\n" for number in range(5))
PARAMETERS = """<flow-definition><properties><hudson.model.ParametersDefinitionProperty><parameterDefinitions>
<hudson.model.BooleanParameterDefinition><name>FULL_QA</name></hudson.model.BooleanParameterDefinition>
<hudson.model.ChoiceParameterDefinition><name>ROCM</name><choices><string>6.2</string></choices>
</hudson.model.ChoiceParameterDefinition>
</parameterDefinitions></hudson.model.ParametersDefinitionProperty></properties></flow-definition>"""


@pytest.fixture
def job(fake_jenkins, project):
    """That of the checkout's branch."""
    project.configure({"test": {"run": "true"}}, jenkins={"job": "team/lib"})
    project.git("switch", "--quiet", "--create", "feature/x")
    found = fake_jenkins.job("team/lib/feature%2Fx", PARAMETERS)
    found.script = lambda _: Run(log=LOG, building=True)
    return found


@pytest.mark.parametrize(
    ("result", "archived", "status"),
    [
        ("SUCCESS", "passed", 0),
        ("UNSTABLE", "passed", 0),
        ("FAILURE", "failed", 1),
        ("FAILURE", "fault", 3),
        ("ABORTED", "aborted", 130),
        ("ABORTED", "failed", 1),
        ("FAILURE", "aborted", 130),
        ("SUCCESS", "failed", 1),
        ("UNSTABLE", "fault", 3),
        ("FAILURE", "nonsense", 1),
        ("SUCCESS", None, 0),
        ("UNSTABLE", None, 1),
        ("FAILURE", None, 1),
        ("ABORTED", None, 130),
        ("NOT_BUILT", None, 130),
    ],
)
def test_build_prints_the_log_and_exits_with_the_result(job, jenkins_command, result, archived, status):
    artifacts = {"run.json": json.dumps({"status": archived}).encode()} if archived else {}
    job.script = lambda _: Run(result, LOG, artifacts, building=True)
    code, output, errors = jenkins_command("build")
    assert (code, output) == (status, LOG)
    assert "Waiting for next available executor" in errors and result in errors


@pytest.mark.parametrize("archived", ["passed", "cached", "skipped", "blocked"])
@pytest.mark.parametrize(("result", "status"), [("FAILURE", 1), ("ABORTED", 130), ("NOT_BUILT", 130), ("NEW", 3)])
def test_no_run_json_makes_a_pass_of_a_build_that_jenkins_has_not_passed(
    job, jenkins_command, archived, result, status
):
    job.script = lambda _: Run(result, LOG, {"run.json": json.dumps({"status": archived}).encode()})
    code, _, errors = jenkins_command("build")
    assert code == status
    assert f"{result} on Jenkins, although its run.json says {archived}" in errors


class CutAnywhere(Run):
    """A build whose log grows by a few bytes at a time, so that the replies end in the middle of notes."""

    step = 1

    def stored_log(self):
        whole = b"".join(NOTE + line[:3] + NOTE + line[3:] for line in self.log.encode().splitlines(True))
        return whole[: self.shown] if self.building else whole

    def advance(self):
        self.building = len(self.stored_log()) == self.shown
        self.shown += self.step


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_hidden_notes_are_left_out_wherever_a_reply_ends(job, jenkins_command, step):
    log = "[a] \x1b[31mred\x1b[0m ü\n\x1b[8mha: no note\nthe end \x1b[8m"
    job.add(CutAnywhere(log=log, building=True)).step = step
    assert jenkins_command("logs", "--follow") == (0, log, "")


def test_build_waits_for_the_scan_that_finds_its_branch(fake_jenkins, job, project, jenkins_command):
    project.commit()
    start_scan(fake_jenkins, project)
    status, _, errors = jenkins_command("build")
    assert status == 0
    assert errors.count("Waiting for the scan") == 1


def test_following_the_log_right_after_sync_waits_for_the_scan(fake_jenkins, job, project, jenkins_command):
    project.commit()
    start_scan(fake_jenkins, project)
    status, _, errors = jenkins_command("logs", "--follow")
    assert (status, errors.count("Waiting for the scan")) == (0, 1)


def test_a_branch_that_the_scan_does_not_find_is_a_mistake(fake_jenkins, job, project, jenkins_command):
    start_scan(fake_jenkins, project)
    status, _, errors = jenkins_command("build")
    assert status == 2
    assert "has no branch 'feature/x'" in errors and "job/lib/indexing/console" in errors


def test_the_wait_for_a_scan_has_a_limit(fake_jenkins, job, project, jenkins_command, monkeypatch):
    monkeypatch.setattr(scans, "LIMIT_SECONDS", 0)
    start_scan(fake_jenkins, project)
    status, _, errors = jenkins_command("build")
    assert status == 3 and "waiting for the scan" in errors
    assert not fake_jenkins.queue


def start_scan(fake_jenkins, project):
    """Take the branch's job away, and start a scan of the project that may make it again."""
    del fake_jenkins.jobs["team", "lib", "feature%2Fx"]
    fake_jenkins.job("team/lib", f"<{MULTIBRANCH}><remote>{project.root}</remote></{MULTIBRANCH}>")
    Connection.configured().post("job/team/job/lib/build")


@pytest.mark.parametrize(("arguments", "looks"), [(["-p", "FULL_QA=true"], 6), ([], 1)])
def test_a_first_build_may_define_the_parameters_at_any_moment(
    fake_jenkins, job, project, jenkins_command, arguments, looks
):
    def define(reply):
        job.config = PARAMETERS
        return reply

    parameters = {"FULL_QA": {"type": "boolean"}}
    project.configure({"test": {"run": "true"}}, parameters=parameters, jenkins={"job": "team/lib"})
    job.config = "<flow-definition/>"
    job.add(Run(building=True, held=True))
    fake_jenkins.inject("feature%252Fx/api/json", define, after=looks)
    assert jenkins_command("build", *arguments)[0] == 0
    assert job.runs[2].parameters == ({"FULL_QA": "true"} if arguments else {})


def test_values_travel_in_the_form_as_jenkins_reads_them(fake_jenkins, job, jenkins_command):
    assert jenkins_command("build", "-p", "FULL_QA=yes", "-p", "ROCM=6.2")[0] == 0
    assert job.runs[1].parameters == {"FULL_QA": "true", "ROCM": "6.2"}
    assert not any("ROCM" in request.query for request in fake_jenkins.requests)


def test_a_job_without_parameters_has_another_endpoint(fake_jenkins, job, jenkins_command):
    other = fake_jenkins.job("team/lib/PR-7")
    assert jenkins_command("build", "--branch", "PR-7")[0] == 0
    assert other.runs and not job.runs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "-p", "FULLQA=1"], "Did you mean 'FULL_QA'?"),
        (["build", "-p", "FULL_QA=maybe"], "neither true nor false"),
        (["build", "-p", "ROCM=7"], "not one of the choices: 6.2"),
        (["build", "-p", "ROCM"], "NAME=VALUE"),
        (["build", "--branch", "gone"], "has no branch 'gone'"),
        (["logs"], "has no lastBuild"),
        (["logs", "7"], "there is no build"),
        (["logs", "seven"], "a build's link looks like"),
        (["artifacts", "7"], "there is no build"),
    ],
)
def test_a_mistake_exits_with_2_and_starts_nothing(fake_jenkins, job, jenkins_command, arguments, message):
    status, _, errors = jenkins_command(*arguments)
    assert status == 2 and message in errors and not fake_jenkins.queue


def test_each_obstacle_to_a_build_is_named(fake_jenkins, job, project, jenkins_command, monkeypatch):
    def refusal(*arguments):
        status, _, errors = jenkins_command("build", *arguments)
        assert status == 2
        return errors

    fake_jenkins.read_only = True
    assert "missing the Job/Build permission" in refusal()
    job.config = "<flow-definition><disabled>true</disabled></flow-definition>"
    assert "is disabled" in refusal()
    project.git("switch", "--quiet", "--detach", project.commit())
    assert "on no branch" in refusal()
    fake_jenkins.job("team/lib", "<flow-definition/>")
    assert "not a multibranch job" in refusal("--branch", "other")
    fake_jenkins.jobs.clear()
    assert "ci-lib jenkins sync" in refusal()
    monkeypatch.delenv("JENKINS_URL")
    assert "set JENKINS_URL" in refusal()


def test_a_duplicate_in_the_queue_is_followed(job, jenkins_command):
    assert jenkins_command("build", "--no-wait")[:2] == (0, "")
    status, output, errors = jenkins_command("build")
    assert (status, output, len(job.runs)) == (0, LOG, 1) and "already queued" in errors


def test_an_expired_queue_item_is_found_among_the_builds(fake_jenkins, job, jenkins_command):
    job.add(Run("FAILURE", number=50))
    job.script = lambda _: Run(log=LOG, number=40)
    fake_jenkins.forgets_queue = True
    assert jenkins_command("build")[:2] == (0, LOG)


@pytest.mark.parametrize(("forgets", "status"), [(False, 130), (True, 3)])
def test_a_cancelled_queue_item_ends_the_wait(fake_jenkins, job, jenkins_command, forgets, status):
    def cancel(reply):
        next(iter(fake_jenkins.queue.values())).cancelled = True
        return reply

    fake_jenkins.forgets_queue = forgets
    fake_jenkins.inject("queue/item", cancel)
    code, _, errors = jenkins_command("build")
    assert code == status and "cancelled" in errors


@pytest.mark.parametrize(
    "trouble", [503, lambda reply: replace(reply, headers=reply.headers | {"Content-Length": 999})]
)
def test_trouble_in_the_middle_of_the_log_loses_and_repeats_nothing(fake_jenkins, job, jenkins_command, trouble):
    fake_jenkins.inject("progressiveText", trouble, times=8, after=2)
    status, output, errors = jenkins_command("build")
    assert (status, output, errors.count("Still trying")) == (0, LOG, 1)


def test_a_lasting_outage_is_a_fault_that_says_how_to_go_on(fake_jenkins, job, jenkins_command, monkeypatch):
    monkeypatch.setattr(polling, "OUTAGE_SECONDS", 0)
    fake_jenkins.inject("progressiveText", 503, times=99, after=1)
    status, _, errors = jenkins_command("build")
    assert status == 3 and "ci-lib jenkins logs --follow http" in errors


def test_a_log_that_starts_again_is_announced(fake_jenkins, job, jenkins_command):
    fake_jenkins.inject("progressiveText", lambda reply: replace(reply, headers=reply.headers | {"X-Text-Size": 999}))
    status, output, errors = jenkins_command("build")
    assert status == 0 and output.endswith(LOG) and "starts again" in errors


def test_a_result_counts_only_once_the_build_has_ended(fake_jenkins, job, jenkins_command):
    def end(reply):
        job.runs[1].building, job.runs[1].result = False, "FAILURE"
        return reply

    fake_jenkins.inject("progressiveText", lambda reply: replace(reply, headers={"X-Text-Size": 1}))
    fake_jenkins.inject("/1/api/json", end, after=2)
    assert jenkins_command("build")[0] == 1


@pytest.mark.parametrize(
    ("number", "waits", "path", "message"),
    [(signal.SIGINT, 0, "progressiveText", "logs --follow http"), (signal.SIGTERM, 10**6, "queue/", "cancel it")],
)
def test_a_signal_leaves_the_build_alone_and_says_so(fake_jenkins, job, project, number, waits, path, message):
    job.script, fake_jenkins.queue_polls = lambda _: Run(log=LOG, building=True, held=True), waits
    with project.start("jenkins", "build", stdout=subprocess.PIPE) as process:
        try:
            wait_until(lambda: any(path in request.path for request in fake_jenkins.requests))
        finally:
            process.send_signal(number)
        output = process.communicate()[0].decode()
    assert process.returncode == 128 + number and message in output
    assert [request.method for request in fake_jenkins.requests].count("POST") == 1


def test_a_link_needs_no_configuration(fake_jenkins, jenkins_command):
    fake_jenkins.job("lib", f"<{MULTIBRANCH}/>")
    url = fake_jenkins.add("lib/main", Run(log=LOG, artifacts={"run.json": b"{}"}))
    assert jenkins_command("logs", url + "console") == (0, LOG, "")
    assert jenkins_command("artifacts", f"<{url}>") == (0, "run.json\n", "")


def test_a_running_stages_log_comes_from_the_console(job, jenkins_command):
    log = "[test.a] one\n[testxa] other\n[2030-01-02T03:04:05.678Z] [test.a] two\n"
    job.add(Run(log=log, building=True, shown=1))
    assert jenkins_command("logs", "--stage", "test.a")[:2] == (0, "one\n")
    assert "--follow waits" in jenkins_command("logs", "--stage", "testxa")[2]
    assert jenkins_command("logs", "--stage", "test.a", "--follow")[:2] == (0, "one\ntwo\n")


def test_an_unknown_stage_lists_those_with_a_log(job, jenkins_command):
    job.add(Run(artifacts={"logs/test.a.log": b"", "logs/test.b.log": b""}))
    status, _, errors = jenkins_command("logs", "--stage", "test")
    assert status == 2 and "only of test.a, test.b" in errors


def test_globs_choose_artifacts_and_one_that_matches_nothing_is_an_error(job, jenkins_command):
    job.add(Run(artifacts=dict.fromkeys(["logs/a.log", "packages/a.deb", "odd\x1b[2J"], b"")))
    assert jenkins_command("artifacts", "logs", "*.deb")[1] == "logs/a.log\npackages/a.deb\n"
    assert jenkins_command("artifacts", "!*.deb")[1] == "logs/a.log\nodd?[2J\n"
    status, _, errors = jenkins_command("artifacts", "logs", "*.rpm")
    assert status == 2 and "'*.rpm'" in errors


@pytest.mark.parametrize("path", ["../outside/file", "{outside}/file", "link/file", ".git/config"])
def test_no_artifact_leaves_the_folder(job, jenkins_command, tmp_path, path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    out.mkdir()
    outside.mkdir()
    (out / "link").symlink_to(outside)
    job.add(Run(artifacts={"!first": b"text", path.format(outside=outside): b"text"}))
    assert jenkins_command("artifacts", "--out", out)[0] == 2
    assert [found.name for found in (*out.iterdir(), *outside.iterdir())] == ["link"]


def test_the_commands_load_no_http_library_until_one_runs():
    code = "import sys, ci_lib.cli; print({'requests', 'jenkins', 'urllib3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
