"""GitHub's statuses and comments, and the webhook's messages, in the Jenkins simulator."""

import pytest

from ci_lib import UsageError
from ci_lib.jenkins.agent.selection import selected_stages
from ci_lib.jenkins.jenkinsfile.groovy import literal
from ci_lib.jenkins.protocol import PlanRequest
from ci_lib.plan.model import BuildContext
from tests.simulator import PullRequest, evaluate
from tests.support.farm import archived_log, make_job, nodes_of
from tests.support.github import TOKEN, secondary_limit
from tests.support.project import read_run, statuses

PULL_REQUEST = PullRequest(1, source="topic")
STAGES = {
    "build": {"run": "true"},
    "test": {"needs": "build", "run": "true"},
    "perf": {"needs": "build", "run": "true", "when": "false"},
    "publish": {"run": "true", "secrets": {"KEY": "github"}, "when": "branch == 'main'"},
}


def github_job(project, github, stages, top_level_keys=None, **github_keys):
    """Return a Jenkins job that reports to the fake GitHub, and the head commit of the branch `topic`."""
    defaults = {"repository": "owner/project", "credentials": "github", "api": github.url, "status": True}
    project.configure(stages, github=defaults | github_keys, **(top_level_keys or {}))
    job = make_job(project, credentials={"github": TOKEN, "hook": f"{github.url}/hook/secret-part"})

    project.git("switch", "--create", "topic")
    head = project.commit()
    project.git("switch", "main")
    project.commit("so that Jenkins merges")
    return job, head


def test_each_stage_gets_a_status_on_the_pull_requests_head(project, github):
    stages = {
        "good": {"run": "env"},
        "bad": {"run": "echo 'no \U0001f600" + "x" * 300 + "'", "fail_on": "^no"},
        "blocked": {"needs": "bad", "run": "true"},
        "skipped": {"run": "true", "when": "false"},
    }
    job, head = github_job(project, github, stages)
    github.outages = [502, secondary_limit(headers={"Retry-After": "1"})]

    build = job.build(pull_request=PULL_REQUEST)

    expected = {"good": "success", "bad": "failure", "blocked": "error", "skipped": "success"}
    assert github.latest(head) == {f"ci-lib/{stage}": state for stage, state in expected.items()}
    assert [state for _, context, state in github.statuses if context == "ci-lib/good"][:2] == ["pending", "success"]
    assert TOKEN not in build.log + archived_log(build, "good")
    assert "bad" in build.description
    assert (build.artifacts / "report/index.html").exists()


def test_a_project_that_a_pull_request_does_not_concern_satisfies_its_own_checks(project, github):
    project.write("projects/gemm/file", "")
    job, _ = github_job(project, github, {"test": {"run": "false"}}, {"root": "projects/gemm"}, summary="gemm")
    project.git("switch", "topic")
    project.write("projects/conv/file", "")
    head = project.commit()

    job.build(pull_request=PULL_REQUEST, cause="push")

    assert github.latest(head) == {"ci-lib/projects/gemm/test": "success", "gemm": "success"}


def test_no_status_stays_pending_after_an_abort_and_a_fork_has_no_token(project, github):
    stages = {"slow": {"run": 'echo "in $CI_STAGE"; [ $CI_BRANCH = PR-2 ] || sleep 300'}}
    stages |= {"secret": {"run": "true", "secrets": {"KEY": "github"}, "when": "branch == 'PR-2'"}}
    stages |= {"untested": {"needs": "secret", "run": "true"}}
    job, head = github_job(project, github, stages, {"jenkins": {"fork_host_stages": True}}, cancel_superseded=True)
    running = job.start(pull_request=PULL_REQUEST)
    running.wait_for("in slow")
    assert github.latest(head) == {"ci-lib/slow": "pending"}
    running.abort()

    assert running.wait().properties["options"] == {"disableConcurrentBuilds": {"abortPrevious": True}}
    assert github.latest(head)["ci-lib/slow"] == "error"
    github.statuses.clear()

    fork = job.build(pull_request=PullRequest(2, source="topic", fork=True))
    assert {stage for stage, _ in fork.credentials} == {"plan", "report"}
    assert github.latest(head) == {"ci-lib/slow": "success"}


def test_a_comment_runs_just_those_stages_and_the_build_is_not_green(project, github, tmp_path):
    job, head = github_job(project, github, STAGES, comment="/ci run")

    build = job.build(pull_request=PULL_REQUEST, cause="comment", comment=" /ci run perf,publish\r\nand then test")

    run = read_run(build.artifacts)
    assert statuses(run) == {"build": "passed", "test": "skipped", "perf": "passed", "publish": "skipped"}
    assert (build.result, run["selected"], run["sets_baseline"]) == ("UNSTABLE", ["perf", "publish"], False)
    assert github.latest(head) == {"ci-lib/build": "success", "ci-lib/perf": "success"}
    pattern = literal(build.properties["triggers"][0]["spec"])
    comments = ["/ci run", "\n/ci run a\nb", "/ci running", "please /ci run"]
    assert evaluate([f"{literal(comment)} ==~ {pattern}" for comment in comments]) == [True, True, False, False]

    comment = f"/ci run test; touch {tmp_path}/a $(touch {tmp_path}/b) ${{sh('touch {tmp_path}/c')}} '''"
    hostile = job.build(pull_request=PULL_REQUEST, cause="comment", comment=comment)
    assert (hostile.result, [stage for stage, _ in hostile.nodes]) == ("FAILURE", ["plan", "report"])
    assert "'test?', which is no stage" in read_run(hostile.artifacts)["reason"]
    assert not list(tmp_path.glob("[abc]"))


@pytest.mark.parametrize(
    ("trigger", "comment", "expected"),
    [
        ("comment", "/ci run", []),
        ("comment", "/ci run\ttest ,, perf test", ["test", "perf"]),
        ("manual", "/ci run test", []),
        ("comment", "/ci run `id`", "'\\?id\\?', which is no stage"),
        ("comment", "/ci run tets", "Did you mean 'test'"),
    ],
)
def test_a_comment_counts_only_for_the_build_that_it_started(project, monkeypatch, trigger, comment, expected):
    monkeypatch.setenv("GITHUB_COMMENT", comment)
    pipeline = project.configure(STAGES, github={"comment": "/ci run"}).load()
    arguments = pipeline, PlanRequest(digest="", configuration=()), BuildContext(trigger=trigger)

    if isinstance(expected, list):
        assert selected_stages(*arguments) == expected
    else:
        with pytest.raises(UsageError, match=expected):
            selected_stages(*arguments)


def test_a_parameter_selects_stages_and_sets_no_baseline(project):
    job = make_job(project.configure(STAGES, jenkins={"stages_parameter": "STAGES"}), credentials={"github": TOKEN})

    whole = job.build()
    part = job.build(parameters={"STAGES": "build"})

    assert (whole.result, read_run(whole.artifacts)["sets_baseline"]) == ("SUCCESS", True)
    assert whole.properties["options"] == {}
    assert (part.result, read_run(part.artifacts)["sets_baseline"], nodes_of(part, "test")) == ("UNSTABLE", False, [])


def test_the_webhook_hears_only_of_a_main_build_that_did_not_pass(project, github):
    stages = {"test": {"run": "echo 'bad <!channel> @all'", "fail_on": "bad"}}
    job, _ = github_job(project, github, stages, {"notify": {"webhook": "hook"}}, status=False)

    job.build(pull_request=PULL_REQUEST)
    assert github.messages == []
    build = job.build()
    project.configure({"stale": {"run": "true"}}).commit()
    job.build()

    failed, stale = github.messages
    assert failed.startswith("project: failed on main") and failed.endswith(read_run(build.artifacts)["url"])
    assert "<!channel>" not in failed and "@all" not in failed
    assert "the Jenkinsfile is stale" in stale
    assert "secret-part" not in build.log
