"""The digest, the pinned tree, forks and secrets."""

import pytest

from tests.simulator import Agent, PullRequest
from tests.support.farm import archived_log, nodes_of, publish
from tests.support.project import read_run, statuses

CREDENTIALS = {
    "token": "t0ken-$ecret",
    "login": {"kind": "password", "user": "deployer", "password": "pa55-word"},
    "config": {"kind": "file", "content": "first secret line\nsecond secret line\n"},
    "key": {"kind": "ssh_key", "user": "git", "key": "not-a-real-private-key\n"},
}


def open_pull_request(project, change, **options):
    """A branch with `change`, and a later commit on main, so that Jenkins has to merge."""
    project.git("switch", "--create", "topic")
    change()
    head = project.commit()
    project.git("switch", "main")
    project.write("from-main", "one")
    return PullRequest(number=7, source="topic", target="main", **options), head, project.commit()


def test_a_stale_jenkinsfile_is_refused_but_a_comment_or_another_layout_is_no_change(project, make_job):
    job = make_job(project.configure({"work": {"run": "true"}}))
    project.write("ci.yaml", "# A comment.\ninclude: ci/stages.yaml\nname: project\nversion: 1\n")
    project.write("ci/stages.yaml", "fragments: {idle: {run: ['true']}}\nstages: {work: {extends: idle}}")
    project.commit()
    assert job.build().result == "SUCCESS"

    project.write("ci/stages.yaml", "stages: {work: {run: 'false'}}")
    project.commit()
    build = job.build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], nodes_of(build, "work")) == ("FAILURE", "failed", [])
    assert "Run `ci-lib generate`" in run["reason"]


@pytest.mark.simulator_only("it needs pull requests")
def test_every_stage_of_a_pull_request_builds_one_tree_and_names_its_head(project, make_job):
    show = 'echo "at $CI_BRANCH $CI_COMMIT $(git rev-parse $CI_BASE HEAD^{tree} | xargs)"; cat from-main from-topic'
    job = make_job(project.configure({"a": {"run": show}, "b": {"run": show, "needs": "a"}}))
    pull_request, head, base = open_pull_request(project, lambda: project.write("from-topic", "two"))

    build = job.build(pull_request=pull_request, cause="push")

    run = read_run(build.artifacts)
    assert (run["commit"], run["base"], run["pull_request"], run["trigger"]) == (head, base, 7, "pull_request")
    for stage in "ab":
        assert f"at PR-7 {head} {base} {run['tree']}\nonetwo" in archived_log(build, stage)


def test_a_push_during_a_plain_jobs_build_does_not_reach_its_later_stages(project, make_job, tmp_path):
    flag = tmp_path / "flag"
    first = {"run": f"echo $CI_STAGE waits; until [ -e {flag} ]; do sleep 0.1; done"}
    project.write("version", "old")
    project.configure({"first": first, "second": {"needs": "first", "run": 'cat version; echo " on $CI_BRANCH"'}})
    running = make_job(project, multibranch=False).start()
    running.wait_for("first waits")
    project.write("version", "new")
    project.commit()
    flag.touch()

    assert "old on main" in archived_log(running.wait(), "second")


@pytest.mark.simulator_only("it needs forks")
def test_a_fork_cannot_change_the_configuration(project, make_job):
    job = make_job(project.configure({"work": {"run": "true"}}, jenkins={"fork_host_stages": True}))

    def change():
        publish(project.configure({"work": {"run": "id", "secrets": {"TOKEN": "token"}}}))

    build = job.build(pull_request=open_pull_request(project, change, fork=True)[0])

    assert (build.result, nodes_of(build, "work")) == ("FAILURE", [])
    assert "must be pushed by a maintainer" in read_run(build.artifacts)["reason"]


@pytest.mark.simulator_only("it needs forks")
def test_a_fork_gets_no_secret_and_no_host_and_its_main_is_not_main(project, make_job, image):
    stages = {
        "boxed": {"image": image, "run": "echo branch $CI_BRANCH"},
        "secret": {"image": image, "run": "true", "secrets": {"TOKEN": "token"}},
        "host": {"run": "true"},
        "release": {"image": image, "run": "true", "when": "branch == 'develop'"},
    }
    job = make_job(project.configure(stages, main_branch="develop"), credentials=CREDENTIALS)
    project.git("switch", "--create", "develop")
    # Files that would be run or believed if the plan stage took anything from the checkout.
    project.write("ci_lib/__init__.py", "raise SystemExit(9)")
    project.write("run/outcome", "failed")
    project.commit()

    build = job.build(pull_request=PullRequest(number=8, source="develop", target="main", fork=True))

    assert statuses(read_run(build.artifacts)) == dict.fromkeys(stages, "skipped") | {"boxed": "passed"}
    assert "branch PR-8" in archived_log(build, "boxed")
    assert build.credentials == []


@pytest.mark.parametrize(("allowed", "result"), [(False, "FAILURE"), (True, "SUCCESS")])
@pytest.mark.simulator_only("it needs forks")
def test_a_fork_that_nothing_may_test_is_not_green(project, make_job, allowed, result):
    job = make_job(project.configure({"work": {"run": "true"}}, jenkins={"fork_host_stages": allowed}))

    build = job.build(pull_request=open_pull_request(project, lambda: None, fork=True)[0])

    assert (build.result, bool(nodes_of(build, "work"))) == (result, allowed)


@pytest.mark.simulator_only("it needs forks")
def test_an_agent_without_containers_does_not_run_a_forks_stage(project, make_job, tmp_path):
    project.configure({"work": {"image": "debian:12", "run": f"touch {tmp_path}/ran"}})
    job = make_job(project, [Agent("bare", env={"CI_LIB_RUNTIME": "host"})])

    build = job.build(pull_request=open_pull_request(project, lambda: None, fork=True)[0])

    assert read_run(build.artifacts)["status"] == "fault"
    assert not (tmp_path / "ran").exists()


def test_secrets_reach_only_the_stage_that_names_them_and_show_nowhere(project, make_job):
    secrets = {
        "TOKEN": "token",
        "LOGIN": {"id": "login", "kind": "password"},
        "CONFIG": {"id": "config", "kind": "file"},
        "KEY": {"id": "key", "kind": "ssh_key"},
    }
    script = """echo "$TOKEN $LOGIN_USER $LOGIN $KEY_USER ${#TOKEN}" | tee told; cat "$CONFIG" "$KEY" """
    stages = {"deploy": {"secrets": secrets, "run": script, "artifacts": "told"}, "other": {"run": "env"}}

    build = make_job(project.configure(stages), credentials=CREDENTIALS).build()

    assert "**** deployer **** git 12\n" in archived_log(build, "deploy")
    assert {stage for stage, _ in build.credentials} == {"deploy"}
    everything = build.log + "".join(path.read_text() for path in build.artifacts.rglob("*") if path.is_file())
    for secret in "t0ken-$ecret", "pa55-word", "secret line", "private-key":
        assert secret not in everything


def test_a_missing_credential_is_a_fault_that_blames_no_node(project, make_job):
    build = make_job(project.configure({"deploy": {"run": "true", "secrets": {"TOKEN": "absent"}}})).build()

    run = read_run(build.artifacts)
    assert (run["status"], run["sick_nodes"]) == ("fault", [])
    assert "absent" in run["stages"]["deploy"]["reason"]
