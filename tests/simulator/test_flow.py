import os

import pytest

from tests.simulator import Refused
from tests.support.project import wait_until


def test_stages_keep_their_own_results(run):
    build = run("""
        import org.jenkinsci.plugins.pipeline.modeldefinition.Utils
        stage('good') { timestamps { echo 'hello' } }
        stage('skipped') { Utils.markStageSkippedForConditional('skipped') }
        stage('shaky') { unstable 'shaky' }
        stage('hidden') { catchError { error 'a' } }
        stage('shown') { catchError(stageResult: 'FAILURE') { error 'b' } }
        currentBuild.result = 'SUCCESS'
    """)
    assert build.result == "FAILURE"
    assert list(build.stages.values()) == ["SUCCESS", "SKIPPED", "UNSTABLE", "SUCCESS", "FAILURE"]
    assert build.events[:3] == [("start", "good"), ("end", "good"), ("start", "skipped")]


def test_branches_run_side_by_side(run, tmp_path):
    build = run(f"""parallel(
        a: {{ node {{ sh 'touch {tmp_path}/a; until [ -e {tmp_path}/b ]; do sleep 0.1; done' }} }},
        b: {{ node {{ sh 'touch {tmp_path}/b; until [ -e {tmp_path}/a ]; do sleep 0.1; done' }} }})""")
    assert (build.result, build.nodes) == ("SUCCESS", [(None, "cpu"), (None, "gpu-1")])


RACE = """
    List claimed = []
    def claim = { String name ->
        if (claimed.isEmpty() && [1].every { true }) { claimed.add(name) }
    }
    parallel(a: { claim('a') }, b: { claim('b') }, c: { claim('c') })
    currentBuild.description = claimed.join('')
"""


def test_branches_take_turns_at_a_closure_call(run):
    assert run(RACE).description == "abc"


def test_a_seed_chooses_the_order_of_the_turns(jenkins):
    def order(seed):
        jenkins.seed = seed
        return jenkins.job(f"job-{seed}-{len(orders)}", script=RACE).build().description

    orders = []
    for seed in 1, 1, 2, 3, 4:
        orders.append(order(seed))

    assert orders[0] == orders[1]
    assert len(set(orders)) > 1


def test_only_one_branch_runs_groovy_at_a_time(run):
    build = run("""
        int count = 0
        def add = { for (int i = 0; i < 2000; i++) { count += 1 } }
        parallel(a: add, b: add, c: add)
        currentBuild.description = '' + count
    """)
    assert build.description == "6000"


def test_parallel_waits_for_all_and_throws_the_worst_failure(run):
    build = run("""
        try {
            parallel(
                a: { timeout(time: 1, unit: 'MILLISECONDS') { sleep 9999 } },
                b: { error 'expected' },
                c: { sleep 20; throw new Exception('worst') })
        } catch (Exception e) { currentBuild.description = e.getMessage() }
    """)
    assert build.description == "worst"


def test_fail_fast_interrupts_the_other_branches(run):
    build = run("""parallel(
        a: { stage('a') { node('absent') { } } },
        b: { stage('b') { sleep 1; error 'first' } },
        failFast: true)""")
    assert (build.result, build.stages) == ("FAILURE", {"a": "ABORTED", "b": "FAILURE"})


def test_a_script_that_exits_with_0_swallows_an_abort(start):
    running = start("""node { sh 'trap "exit 0" TERM; echo started; while true; do sleep 1 || true; done' }""")
    running.wait_for("\nstarted")
    running.abort()
    assert running.wait().result == "SUCCESS"


def test_a_caught_timeout_still_aborts_the_build(run):
    build = run("""
        catchError(buildResult: 'FAILURE', catchInterruptions: false) {
            timeout(time: 1, unit: 'SECONDS') { waitUntil(quiet: true) { false } }
        }
        echo 'carried on'
    """)
    assert build.result == "ABORTED"
    assert "carried on" in build.log


@pytest.mark.parametrize(("option", "swallowed"), [("", True), ("catchInterruptions: false", False)])
def test_catch_error_swallows_an_abort_unless_told_not_to(start, option, swallowed):
    running = start(f"catchError({option}) {{ retry(2) {{ sleep 99999 }} }}; echo 'carried on'")
    running.wait_for("Sleeping")
    running.abort()
    build = running.wait()
    assert build.result == "ABORTED"
    assert ("carried on" in build.log) == swallowed


def test_an_abort_sends_sigterm_and_runs_finally(start):
    running = start("""node {
        try {
            sh(returnStatus: true, script: '''#!/bin/sh
                trap 'echo got TERM; exit 1' TERM
                echo ready
                while :; do sleep 0.1; done''')
        } finally { sh 'echo tidied' }
    }""")
    running.wait_for("ready")
    running.abort()
    build = running.wait()
    assert build.result == "ABORTED"
    assert build.log.index("got TERM") < build.log.index("tidied")


@pytest.mark.parametrize("cleanup", ["echo 'no workspace needed'", "deleteDir()"])
def test_a_lost_agent_is_retried_on_another(start, cleanup):
    running = start(f"""retry(count: 2, conditions: [agent(), nonresumable()]) {{
        node('gpu') {{
            try {{ sh '[ $NODE_NAME = gpu-2 ] || sleep 999' }} finally {{ {cleanup} }}
        }}
    }}""")
    running.wait_for("+ sleep")
    running.disconnect("gpu-1")
    build = running.wait()
    assert (build.result, build.nodes) == ("SUCCESS", [(None, "gpu-1"), (None, "gpu-2")])


def test_a_lost_agents_process_lives_on_and_its_step_goes_on_if_the_agent_returns(jenkins, start, tmp_path):
    jenkins.sleep_speedup = 1
    go, done = tmp_path / "go", tmp_path / "done"
    script = f"echo ready; until [ -e {go} ]; do sleep 0.1; done; echo survived; touch {done}"
    running = start(f"node('cpu') {{ sh '#!/bin/sh\\n{script}' }}")
    running.wait_for("ready")
    running.disconnect("cpu")
    running.wait_for("Cannot contact cpu")
    go.touch()
    wait_until(done.exists)
    assert "survived" not in running.log

    running.reconnect("cpu")

    build = running.wait()
    assert (build.result, "survived" in build.log) == ("SUCCESS", True)


def test_a_timeout_on_activity_stops_only_a_silent_step(run):
    build = run("""node {
        timeout(time: 2, unit: 'SECONDS', activity: true) { sh 'for i in 1 2 3 4 5 6; do sleep 0.5; done' }
        echo 'the talkative step lived'
        timeout(time: 2, unit: 'SECONDS', activity: true) { sh 'sleep 999' }
    }""")
    assert (build.result, "the talkative step lived" in build.log) == ("ABORTED", True)


def test_a_stage_that_holds_others_is_only_a_heading(run):
    build = run("stage('test') { parallel(a: { stage('a') { sleep 1 } }, b: { stage('b') { } }) }")
    assert build.stages == {"a": "SUCCESS", "b": "SUCCESS"}
    assert (build.flow_nodes, build.deepest_parallel) == (19, 1)


def test_a_failure_is_retried_only_without_conditions(run):
    build = run("""
        catchError { retry(3) { stage('plain') { node { error 'a' } } } }
        retry(count: 3, conditions: [agent()]) { stage('picky') { node { error 'b' } } }
    """)
    assert [stage for stage, _ in build.nodes] == ["plain"] * 3 + ["picky"]


def test_deeply_nested_parallels_overflow_the_controllers_stack(run):
    with pytest.raises(Refused, match="StackOverflowError"):
        run("""
            def chain(int n) {
                if (n < 100) { parallel(next: { chain(n + 1) }) }
            }
            chain(1)
        """)


def test_a_build_that_never_ends_is_stopped_with_its_processes(start, tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    running = start(f"node {{ sh 'sleep 9999 > {fifo}' }}")
    with fifo.open() as held_by_sleep:
        with pytest.raises(TimeoutError, match="sleep 9999"):
            running.wait(timeout=0.1)
        assert held_by_sleep.read() == ""
