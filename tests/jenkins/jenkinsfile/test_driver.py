"""The Jenkinsfile's scheduling, under conditions that only the simulator can set up."""

import random
import re
from collections import Counter

import pytest

from ci_lib.config.digest import digest
from ci_lib.config.graph import cells_of
from ci_lib.jenkins.agent.layout import MOST_POLLING_STAGES
from ci_lib.jenkins.jenkinsfile.groovy import literal
from tests.simulator import Agent
from tests.support.farm import make_job, nodes_of
from tests.support.project import ROOT, read_run, statuses, wait_until

FOUR_HOURS = 4 * 3600


def use_first_releases_driver(project):
    """Commit the first release's Jenkinsfile, with this project's stages and digest in place of its own."""
    pipeline = project.load()
    rows = [{"id": cell.id, "needs": cell.waits_for} for cell in cells_of(pipeline).values()]
    text = (ROOT / "tests/compatibility/v1/project/Jenkinsfile").read_text()
    text = re.sub(r"(?s)(def stages\(\) \{).*?\n\}", lambda found: f"{found[1]} return {literal(rows)} }}", text)
    text = re.sub(r"digest: '\w+'", f"digest: '{digest(pipeline)}'", text)
    (project.root / "Jenkinsfile").write_text(text)
    project.commit()


def times_started(build):
    return Counter(name for event, name in build.events if event == "start")


def test_the_first_releases_driver_runs_a_stage_once_for_each_need_that_ends_with_the_others(project):
    stages = {name: {"when": "false", "run": "true"} for name in "abc"}
    stages["publish"] = {"after": list("abc"), "run": "true"}
    job = make_job(project.configure(stages))
    assert len(nodes_of(job.build(), "publish")) == 1

    use_first_releases_driver(project)

    assert len(nodes_of(job.build(), "publish")) == 3


def random_stages(dice, record):
    stages = {}
    for number in range(24):
        earlier = dice.sample(list(stages), dice.randint(0, min(4, number)))
        stages[f"s{number}"] = {
            "run": f"echo +$CI_STAGE >> {record}; echo -$CI_STAGE >> {record}; exit {int(dice.random() < 0.15)}",
            "after": earlier,
            # Skipped stages cost no time, and end together, which is what made stages run twice.
            "when": "true" if number == 0 or dice.random() < 0.35 else "false",
            "allow_failure": dice.random() < 0.5,
        }
    return stages


def ancestors_of(name, stages):
    return {found for need in stages[name]["after"] for found in (need, *ancestors_of(need, stages))}


@pytest.mark.parametrize("seed", range(6))
def test_on_a_random_graph_and_schedule_each_stage_runs_once_and_after_its_needs(project, tmp_path, seed):
    record = tmp_path / "record"
    stages = random_stages(random.Random(seed), record)
    project.configure(stages)
    expected = statuses(project.run())
    record.unlink()

    build = make_job(project, seed=seed).build()

    assert statuses(read_run(build.artifacts)) == expected
    assert set(build.stages) == {"plan", *stages, "report"}
    assert {times_started(build)[name] for name in build.stages} == {1}
    assert build.deepest_parallel <= 1
    events = record.read_text().split()
    ran = {name for name, status in expected.items() if status in ("passed", "failed")}
    assert sorted(events) == sorted(sign + name for name in ran for sign in "+-")
    for name in ran:
        for need in ancestors_of(name, stages) & ran:
            assert events.index(f"-{need}") < events.index(f"+{name}")


@pytest.mark.parametrize("seed", range(3))
def test_on_a_random_schedule_fail_fast_shows_each_stage_once_and_is_no_abort(project, seed):
    stages = {
        "broken": {"run": "exit 1"},
        "queued": {"agent": "nobody", "run": "true"},
        # These wake up just as they are interrupted.
        "polling": {"matrix": {"N": list(range(12))}, "needs": "broken", "run": "true"},
    }
    build = make_job(project.configure(stages, fail_fast=True), seed=seed, sleep_speedup=5000).build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], run["stages"]["queued"]["stopped_by"]) == ("FAILURE", "failed", "broken")
    assert {times_started(build)[name] for name in run["stages"]} == {1}
    assert {build.stages[f"polling.{number}"] for number in range(12)} == {"SKIPPED"}


def test_fail_fast_in_a_shared_lane_stops_the_other_lanes(project):
    stages = {"queued": {"agent": "nobody", "run": "true"}, "s0": {"run": "false"}}
    for number in range(1, MOST_POLLING_STAGES + 2):
        stages[f"s{number}"] = {"needs": f"s{number - 1}", "run": "true"}

    build = make_job(project.configure(stages, fail_fast=True)).build()

    expected = dict.fromkeys(stages, "blocked") | {"queued": "aborted", "s0": "failed"}
    assert (build.result, statuses(read_run(build.artifacts))) == ("FAILURE", expected)


def test_stages_that_share_a_lane_are_blocked_one_after_the_other(project):
    stages = {"lint": {"run": "true"}, "s0": {"run": "true"}, "s1": {"needs": "s0", "run": "false"}}
    for number in range(2, MOST_POLLING_STAGES + 2):
        stages[f"s{number}"] = {"needs": f"s{number - 1}", "run": "true"}

    build = make_job(project.configure(stages)).build()

    expected = dict.fromkeys(stages, "blocked") | {"lint": "passed", "s0": "passed", "s1": "failed"}
    assert statuses(read_run(build.artifacts)) == expected
    assert "Sleeping" not in build.log


def pauses_in(log):
    return [int(milliseconds) / 1000 for milliseconds in re.findall(r"Sleeping for (\d+) ms", log)]


@pytest.mark.parametrize("missing_steps", [["hideFromView"], []])
def test_a_wait_of_four_hours_is_cheap_and_never_makes_the_stage_much_later(project, tmp_path, missing_steps):
    flag = tmp_path / "flag"
    stages = {
        "lint": {"run": "true"},
        "build": {"run": f"until [ -e {flag} ]; do sleep 0.1; done"},
        "test": {"needs": "build", "run": "true"},
    }
    running = make_job(project.configure(stages), sleep_speedup=5000, missing_steps=missing_steps).start()
    wait_until(lambda: sum(pauses_in(running.log)) > FOUR_HOURS)
    flag.touch()
    build = running.wait()

    assert (build.result, build.log.count("test waits for build")) == ("SUCCESS", 1)
    waited = 0
    pauses_in_four_hours = 0
    for pause in pauses_in(build.log):
        assert pause < min(120, max(5, 0.05 * waited))
        pauses_in_four_hours += waited < FOUR_HOURS
        waited += pause
    # Each pause is one flow node.
    assert 20 * pauses_in_four_hours < 4500


def test_a_stage_that_is_queued_adds_no_flow_nodes_while_it_waits(project):
    project.configure(
        {"cell": {"matrix": {"N": [1, 2]}, "run": 'sleep "$PAUSE"'}},
        parameters={"PAUSE": {"type": "string", "default": "0"}},
    )
    job = make_job(project, [Agent("one")])

    short, long = job.build(), job.build(parameters={"PAUSE": "2"})

    assert (long.result, long.flow_nodes) == ("SUCCESS", short.flow_nodes)


@pytest.mark.parametrize("seed", range(2))
def test_an_abort_ends_the_stages_that_wait_and_shows_each_of_them(project, seed):
    stages = {
        "lint": {"run": "true"},
        "build": {"run": "echo $CI_STAGE started; sleep 300"},
        "test": {"matrix": {"N": [1, 2]}, "needs": "build", "run": "true"},
        "release": {"needs": ["test", "lint"], "run": "true"},
    }
    running = make_job(project.configure(stages), seed=seed, sleep_speedup=1).start()
    running.wait_for("build started")
    running.wait_for("[lint] --- passed")
    running.abort()
    build = running.wait()

    never_started = ["test.1", "test.2", "release"]
    assert (build.result, build.stages["build"], build.stages["report"]) == ("ABORTED", "ABORTED", "SUCCESS")
    assert [build.stages[name] for name in never_started] == ["SKIPPED"] * 3
    assert [statuses(read_run(build.artifacts))[name] for name in never_started] == ["aborted"] * 3


def test_the_heartbeat_keeps_a_silent_stage_within_the_limit_on_silence(project):
    # The limit of 10 minutes becomes 6 seconds, and the heartbeat comes every 2.
    project.configure({"quiet": {"run": "sleep 9"}}, jenkins={"queue_timeout": "10m"})
    agent = Agent("one", env={"CI_LIB_ORPHAN_TIMEOUT": "6s"})

    build = make_job(project, [agent], silence_speedup=100).build()

    assert (build.result, nodes_of(build, "quiet")) == ("SUCCESS", ["one"])
    assert "quiet is still running after" in build.log


def test_a_stage_of_which_jenkins_hears_nothing_is_tried_again_and_blames_no_node(project, tmp_path):
    flag = tmp_path / "flag"
    stages = {"quiet": {"run": f"[ -e {flag} ] || {{ touch {flag}; sleep 300; }}"}}

    build = make_job(project.configure(stages, jenkins={"queue_timeout": "10m"}), silence_speedup=100).build()

    run = read_run(build.artifacts)
    assert (build.result, run["sick_nodes"]) == ("SUCCESS", [])
    assert "heard nothing" in run["stages"]["quiet"]["faults"][0]["reason"]


def test_a_missing_plugin_is_named_and_does_not_run_the_stage_again(project):
    report = "<testsuite><testcase name='a'/></testsuite>"
    project.configure({"test": {"run": f'echo "{report}" > junit.xml', "junit": "junit.xml"}})

    build = make_job(project, missing_steps=["junit"]).build()

    run = read_run(build.artifacts)
    assert (build.result, run["status"], run["sick_nodes"], nodes_of(build, "test")) == (
        "FAILURE",
        "fault",
        [],
        ["one"],
    )
    assert (
        run["stages"]["test"]["reason"]
        == "No such DSL method 'junit': `ci-lib jenkins doctor` names the missing plugin"
    )


def test_a_red_stages_last_step_repeats_the_end_of_its_log(project):
    build = make_job(project.configure({"test": {"run": r"printf 'one\ttab\ntwo é\n'; exit 4"}})).build()

    assert "ERROR: test: failed: step 1 exited with status 4\nThe log ends with:\none tab\ntwo é\n" in build.log


def test_the_log_of_a_stage_with_secrets_is_not_repeated_where_jenkins_would_not_mask_it(project):
    stage = {"secrets": {"TOKEN": "token"}, "run": 'printf %s "$TOKEN" | tr a-z A-Z; exit 1'}

    build = make_job(project.configure({"deploy": stage}), credentials={"token": "made-up-value"}).build()

    assert build.log.count("MADE-UP-VALUE") == 1
    assert "ERROR: deploy: failed: step 1 exited with status 1\n" in build.log


def test_the_description_can_link_to_the_report_in_html(project):
    build = make_job(project.configure({"work": {"run": "true"}}, jenkins={"html_description": True})).build()

    url = read_run(build.artifacts)["url"]
    assert build.description == f'Passed: 1 passed<br><a href="{url}artifact/report/index.html">Report</a>'
