"""Builds that say whose fault a failed test is: the change's, or the main branch's."""

import pytest

from ci_lib.database.model import Database
from ci_lib.results.run import RunResult
from tests.simulator import Agent, PullRequest
from tests.support.apt import files_in
from tests.support.farm import archived_results, publish, summary_of
from tests.support.github import TOKEN
from tests.support.suites import write_programs
from tests.testing.history.records import past_verdicts

BROKEN = "echo 'the sum is wrong'; exit 1"


@pytest.fixture
def store(tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    return folder


@pytest.fixture
def history(tmp_path):
    return Database(f"sqlite:///{tmp_path}/history.sqlite")


@pytest.fixture
def configure(project, store, history):
    """Write a pipeline that packs the programs in `t` and tests them on two agents, of which one has no checkout."""

    def configure(inherited="fail", **keys):
        suites = {"all": {"runner": "programs", "path": "/opt/t/*", "inherited": inherited}}
        stages = {
            "build": {
                "agent": "control",
                "run": "mkdir -p tree/opt && cp -r t tree/opt",
                "packages": {"tests": {"tree": "tree"}},
            },
            "test": {"agent": "control", "install": "tests", "tests": suites},
            "bare": {"agent": "bare", "install": "tests", "checkout": False, "tests": suites},
        }
        jenkins = {"agent": "control", "fork_host_stages": True}
        project.configure(stages, store={"url": str(store)}, perf={"database": history.url}, jenkins=jenkins, **keys)

    return configure


def agents():
    return [Agent("control", executors=2), Agent("bare")]


def test_a_branch_of_a_red_main_is_told_which_failures_are_its_own(project, make_job, configure, history):
    configure()
    write_programs(project, conv="true", gemm="true", norm="true")
    job = make_job(project, agents=agents())
    good_commit = project.git("rev-parse", "HEAD")
    green = job.build()
    assert green.result == "SUCCESS", green.log

    write_programs(project, conv=BROKEN)
    red_commit = project.commit()
    red = job.build()

    assert (red.result, red.tests) == ("FAILURE", (6, 2, 0)), red.log
    assert red.description.startswith("Failed: test, bare; 2 failed tests")
    quote = f"History: failing on main since {red_commit[:10]} (1 build), last passed at {good_commit[:10]}"
    assert quote in "\n".join(summary_of(red))
    assert f"ci-lib bisect {RunResult.load(red.artifacts).url} --test conv\n" in red.log
    last_passes = [past.last_passed.url for past in RunResult.load(red.artifacts).failure_histories]
    assert last_passes == [RunResult.load(green.artifacts).url] * 2

    project.git("switch", "--create", "breaking")
    write_programs(project, gemm=BROKEN)
    project.commit()
    build = job.build(branch="breaking")

    first_line = f"Failed: 2 new test failures, 2 inherited from main ({red_commit[:10]})"
    assert (build.result, build.tests) == ("FAILURE", (6, 4, 0)), build.log
    assert f"\n{first_line}\n\nSTAGE " in build.log
    assert build.description.startswith(first_line)
    for stage in "test", "bare":
        assert archived_results(build, stage) == {"conv": "inherited", "gemm": "failed", "norm": "passed"}
    assert not (job.jenkins.workspace("bare", job) / "source").exists()

    project.git("switch", "--create", "lenient", "main")
    configure(inherited="warn")
    publish(project)
    build = job.build(branch="lenient")

    assert (build.result, build.tests) == ("SUCCESS", (6, 0, 2)), build.log
    assert set(build.stages.values()) == {"SUCCESS"}
    assert build.description.startswith(f"Passed: no new test failures, 2 inherited from main ({red_commit[:10]})")
    verdicts = [past.verdict for past in past_verdicts(history, "conv")]
    assert [verdict.status for verdict in verdicts] == ["passed", "failed", "inherited", "inherited"]
    assert not any(verdict.is_flake for verdict in verdicts)


@pytest.mark.simulator_only("it needs pull requests and forks")
def test_a_pull_request_hears_of_inherited_failures_and_a_fork_writes_no_record(
    project, make_job, configure, store, history, github
):
    configure(github={"repository": "owner/project", "api": github.url, "status": True, "credentials": "token"})
    write_programs(project, conv=BROKEN, gemm="true")
    job = make_job(project, agents=agents(), credentials={"token": TOKEN})
    red_commit = project.git("rev-parse", "HEAD")
    assert job.build().result == "FAILURE"
    from_main = f"inherited from main ({red_commit[:10]})"

    project.git("switch", "--create", "topic")
    head = project.commit()
    build = job.build(pull_request=PullRequest(1, source="topic"))

    assert (build.result, build.tests) == ("FAILURE", (4, 2, 0)), build.log
    assert build.description.startswith(f"Failed: no new test failures, 2 {from_main}")
    assert github.latest(head)["ci-lib/bare"] == "failure"
    assert github.description(head, "ci-lib/bare") == f"failed: no new test failures, 1 {from_main}: conv"

    # The fork's own branch is called main, so the branch that it is merged into needs another name here.
    project.git("branch", "target", "main")
    project.git("switch", "main")
    write_programs(project, gemm=BROKEN)
    head = project.commit()
    stored_files = files_in(store)
    build = job.build(pull_request=PullRequest(2, source="main", target="target", fork=True))

    assert build.description.startswith(f"Failed: 2 new test failures, 2 {from_main}"), build.log
    assert github.description(head, "ci-lib/test") == f"failed: 1 new test failure, 1 {from_main}; new: gemm"
    assert files_in(store) == stored_files
    assert [past.origin.pull_request for past in past_verdicts(history, "conv")] == [None, 1]
