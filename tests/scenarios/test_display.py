"""What a Jenkins user sees of a build: its stages, its tests, its description and the end of its console."""

import pytest

from tests.simulator import Agent
from tests.support import controller
from tests.support.farm import archived_log, gpu_agent, nodes_of, summary_of
from tests.support.profiler import Profiler
from tests.support.project import read_run

# The test `mul` fails in the cell of BROKEN_ARCH.
WRITE_REPORT = """
[ "$ARCH" != "$BROKEN_ARCH" ] || failure='<failure message="wrong product"/>'
add='<testcase classname="gemm" name="add"/>'
mul='<testcase classname="gemm" name="mul">'"${failure-}"'</testcase>'
echo "<testsuite name='suite'>$add$mul</testsuite>" > junit.xml
"""


@pytest.fixture
def library_job(project, make_job, tmp_path):
    """Make the job of a small library: a deb, tests on two kinds of GPU, and then benchmarks."""

    def make(broken_arch):
        on_gpu = {"agent": "card", "gpu": "amd", "install": "lib"}
        stages = {
            "lint": {"run": "exit 1", "allow_failure": True},
            "docs": {"run": "true", "when": "false"},
            "build": {"run": "mkdir -p tree/opt; touch tree/opt/lib", "packages": {"lib": {"tree": "tree"}}},
            "test": {**on_gpu, "matrix": {"ARCH": ["gfx90a", "gfx942"]}, "run": WRITE_REPORT, "junit": "junit.xml"},
            "perf": {**on_gpu, "needs": "test", "benchmarks": {"gemm": Profiler(tmp_path / "profiler").benchmark("a")}},
        }
        defaults = {"agent": "control", "env": {"BROKEN_ARCH": broken_arch}}
        project.configure(stages, defaults=defaults, jenkins={"agent": "control"})
        agents = [Agent("control", executors=2), gpu_agent(tmp_path, "card-1"), gpu_agent(tmp_path, "card-2")]
        return make_job(project, agents)

    return make


def test_a_green_build_shows_each_stage_once_and_leads_to_its_report(library_job):
    build = library_job(broken_arch="none").build()

    assert build.result == "SUCCESS", build.log
    assert build.stages == {
        "plan": "SUCCESS",
        "lint": "UNSTABLE",
        "docs": "SKIPPED",
        "build": "SUCCESS",
        "test.gfx90a": "SUCCESS",
        "test.gfx942": "SUCCESS",
        "perf": "SUCCESS",
        "report": "SUCCESS",
    }
    assert build.tests == (4, 0, 0)
    assert len(nodes_of(build, "perf")) == 1
    assert "Best Perf" in (build.artifacts / "artifacts/perf/perf_gemm.log").read_text()

    report_url = read_run(build.artifacts)["url"] + "artifact/report/index.html"
    assert (build.artifacts / "report/index.html").exists()
    assert f"Report: {report_url}" in summary_of(build)
    assert report_url in build.description


def test_a_red_build_points_at_the_stage_that_made_it_red(library_job):
    build = library_job(broken_arch="gfx942").build()

    assert build.result == "FAILURE"
    assert build.stages == {
        "plan": "SUCCESS",
        "lint": "UNSTABLE",
        "docs": "SKIPPED",
        "build": "SUCCESS",
        "test.gfx90a": "SUCCESS",
        "test.gfx942": "FAILURE",
        "perf": "SKIPPED",
        "report": "SUCCESS",
    }
    assert build.tests == (4, 1, 0)
    assert "Failed: test.gfx942" in build.description
    assert "ERROR: report" not in build.log
    hints = [line for line in summary_of(build) if "ci-lib replay" in line]
    assert hints
    assert all("test.gfx942" in hint.split() for hint in hints)


@pytest.mark.controller_only("it needs Pipeline Graph View and a page of tests")
def test_a_red_stage_opens_on_its_log_and_its_test_is_named_by_its_cell(library_job):
    build = library_job(broken_arch="gfx942").build()

    reason = read_run(build.artifacts)["stages"]["test.gfx942"]["reason"]
    first_red = next(step for step in build.graph_view.steps("test.gfx942") if step.state == "FAILURE")
    assert "step 1" in first_red.log
    # Graph View adds the message of the step's exception.
    printed = first_red.log.partition("script returned exit code")[0]
    assert reason in printed.strip().splitlines()[-1]
    assert sorted(build.test_cases) == [
        "test.gfx90a.gemm.add",
        "test.gfx90a.gemm.mul",
        "test.gfx942.gemm.add",
        "test.gfx942.gemm.mul",
    ]


def test_a_build_of_some_stages_is_unstable_but_its_report_is_green(project, make_job):
    stages = {"build": {"run": "true"}, "test": {"needs": "build", "run": "true"}}
    job = make_job(project.configure(stages, jenkins={"stages_parameter": "STAGES"}))
    assert job.build().result == "SUCCESS"

    partial = job.build(parameters={"STAGES": "build"})

    assert partial.result == "UNSTABLE"
    assert partial.stages == {"plan": "SUCCESS", "build": "SUCCESS", "test": "SKIPPED", "report": "SUCCESS"}


def test_bytes_that_are_no_text_do_not_cut_a_log_short(project, make_job):
    build = make_job(project.configure({"noisy": {"run": r"printf 'before \377\376 after \303\251\n'"}})).build()

    assert build.result == "SUCCESS"
    assert " after é\n" in build.log
    assert " after é\n" in archived_log(build, "noisy")


@pytest.mark.controller_only("it needs hidden notes in its console")
def test_a_followed_console_is_what_the_web_page_shows(project, make_job):
    build = make_job(project.configure({"work": {"run": "true"}})).build()

    followed = project.cli("jenkins", "logs", build.url, "--follow", **controller.LOGIN)

    assert "ha:////" not in followed.stdout
    assert build.log in followed.stdout.replace("\r\n", "\n")
