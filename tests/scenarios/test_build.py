"""Ordinary builds."""

import random

import pytest

import ci_lib
from tests.simulator import Agent
from tests.support.farm import archived_log, nodes_of, publish
from tests.support.project import read_run, statuses

TREE = {"run": "mkdir -p tree/usr/share; echo $CI_STAGE > tree/usr/share/maker", "packages": {"lib": {"tree": "tree"}}}
AWKWARD = 'it\'s "quoted" $HOME ${x} `id` C:\\users\\u0041 \\\nsecond line é \U0001f600'


def test_packages_and_outputs_travel_by_stash_and_are_archived(project, make_job):
    build = {**TREE, "agent": "builder", "matrix": {"ARCH": ["gfx90a:xnack+", "gfx942"]}, "outputs": ".gitignore"}
    build["run"] += "; echo made > .gitignore"
    test = {"agent": "other", "matrix": build["matrix"], "install": "lib", "when": "ARCH != 'gfx942'"}
    test["run"] = 'cat "$CI_PREFIX/usr/share/maker" .gitignore'
    project.configure({"build": build, "test": test})

    done = make_job(project, [Agent("a", ["builder"]), Agent("b", ["other"])]).build()

    assert done.result == "SUCCESS", done.log
    assert "build.gfx90a-xnack-\nmade\n" in archived_log(done, "test.gfx90a-xnack-")
    assert {"packages-lib.gfx90a-xnack-", "packages-lib.gfx942", "outputs-build.gfx942"} < set(done.stashes)
    (deb,) = read_run(done.artifacts)["stages"]["build.gfx942"]["packages"]["lib.gfx942"]
    assert (done.artifacts / deb["path"]).stat().st_size == deb["size"]
    assert {path.name for path in done.artifacts.iterdir()} == {"run.json", "logs", "packages", "outputs", "report"}


def test_outputs_keep_their_links_modes_and_odd_names(project, make_job):
    odd_name = "a b, [c] *é$#%.txt"
    make = f"""
        mkdir out
        echo content > 'out/{odd_name}'
        echo hidden > out/.hidden~
        printf '#!/bin/sh\\necho ran\\n' > out/tool; chmod +x out/tool
        ln -s '{odd_name}' out/link
    """
    stages = {
        "make": {"agent": "a", "run": make, "outputs": "out/**", "artifacts": "out/*.txt"},
        "use": {"agent": "b", "needs": "make", "run": "readlink out/link; cat out/link out/.hidden~; out/tool"},
    }

    build = make_job(project.configure(stages), [Agent("a"), Agent("b")]).build()

    assert build.result == "SUCCESS", build.log
    assert f"{odd_name}\ncontent\nhidden\nran\n" in archived_log(build, "use")
    assert (build.artifacts / "artifacts/make/out" / odd_name).read_text() == "content\n"


def test_a_deb_is_built_in_one_container_and_installed_in_another_with_a_file_secret(project, make_job, image):
    test = {"agent": "b", "install": "lib", "secrets": {"CONFIG": {"id": "config", "kind": "file"}}}
    test["run"] = 'dpkg --search /usr/share/maker; cat /usr/share/maker; wc --bytes < "$CONFIG"'
    project.configure({"build": {**TREE, "agent": "a"}, "test": test}, defaults={"image": image})
    credentials = {"config": {"kind": "file", "content": "twelve bytes"}}

    build = make_job(project, [Agent("a"), Agent("b")], credentials=credentials).build()

    assert build.result == "SUCCESS", build.log
    assert ": /usr/share/maker\nbuild\n12\n" in archived_log(build, "test")


def test_a_stage_starts_when_its_own_needs_pass_not_when_all_others_do(project, make_job, tmp_path):
    flag = tmp_path / "flag"
    slow = {"run": f"until [ -e {flag} ]; do sleep 0.1; done", "timeout": "2m"}
    project.configure({"slow": slow, "quick": {"run": "true"}, "next": {"needs": "quick", "run": f"touch {flag}"}})

    assert make_job(project).build().result == "SUCCESS"


def test_parameters_arrive_intact_from_the_first_build_on(project, make_job):
    parameters = {
        "TEXT": {"type": "string", "default": AWKWARD, "description": AWKWARD * 8},
        "EMPTY": {"type": "string"},
        "FLAG": {"type": "boolean"},
        "ROCM": {"type": "choice", "choices": ["6.2", "6.10"], "default": "6.10"},
    }
    show = {"run": 'printf "%s|" "$TEXT" "${EMPTY?}" "$FLAG" "$ROCM" > seen', "artifacts": "seen"}
    job = make_job(project.configure({"show": show}, parameters=parameters))

    first = job.build()
    second = job.build(parameters={"TEXT": "$FLAG" + AWKWARD, "FLAG": True, "ROCM": "6.2"})

    assert (first.artifacts / "artifacts/show/seen").read_text() == f"{AWKWARD}||false|6.10|"
    assert (second.artifacts / "artifacts/show/seen").read_text() == f"$FLAG{AWKWARD}||true|6.2|"
    assert first.properties["parameters"]["TEXT"]["description"] == AWKWARD * 8


@pytest.mark.parametrize("multibranch", [True, False], ids=["multibranch", "plain"])
def test_the_commit_that_changes_a_default_is_built_with_the_new_one(project, make_job, multibranch):
    def configure(default):
        parameters = {"WHO": {"type": "string", "default": default}}
        return project.configure({"greet": {"run": 'echo "hello $WHO"'}}, parameters=parameters)

    job = make_job(configure("world"), multibranch=multibranch)
    assert "hello world\n" in archived_log(job.build(), "greet")

    publish(configure("mars"))
    assert "hello mars\n" in archived_log(job.build(), "greet")
    assert "hello world\n" in archived_log(job.build(parameters={"WHO": "world"}), "greet")


@pytest.mark.controller_only("it needs the job that `sync` defines")
def test_a_plain_job_takes_a_parameter_in_its_first_build(project, make_job):
    project.configure({"greet": {"run": 'echo "hello $WHO"'}}, parameters={"WHO": {"type": "string"}})

    build = make_job(project, multibranch=False).build(parameters={"WHO": "venus"})

    assert "hello venus\n" in archived_log(build, "greet")


def test_a_parameter_can_choose_the_agent_but_not_break_its_label(project, make_job):
    parameters = {"WHERE": {"type": "string", "default": "b"}}
    project.configure({"work": {"agent": "${WHERE}", "run": "true"}}, parameters=parameters)
    job = make_job(project, [Agent("a"), Agent("b")])

    assert nodes_of(job.build(), "work") == ["b"]
    assert nodes_of(job.build(parameters={"WHERE": ""}), "work") == ["a"]
    broken = job.build(parameters={"WHERE": "a &&"})
    assert broken.result == "FAILURE"
    assert "bad label expression" in read_run(broken.artifacts)["reason"]


def test_only_the_main_branch_gets_the_schedules(project, make_job):
    stages = {"show": {"run": 'echo "on $CI_BRANCH"'}}
    job = make_job(project.configure(stages, schedules=[{"cron": "@weekly"}], jenkins={"keep": {"builds": 30}}))
    project.git("branch", "feature/x")

    main = job.build()
    feature = job.build("feature/x")

    assert [trigger["spec"] for trigger in main.properties["triggers"]] == ["@weekly"]
    assert main.properties["discarder"]["numToKeepStr"] == "30"
    assert feature.properties["triggers"] == []
    assert "on feature/x\n" in archived_log(feature, "show")


@pytest.mark.simulator_only("it needs builds that a timer starts on demand")
def test_a_schedule_starts_a_build_with_its_parameters(project, make_job):
    schedules = [{"cron": "H 23 * * *", "parameters": {"FULL": "yes"}}, {"cron": "@weekly"}]
    stages = {"nightly": {"run": "true", "when": "trigger == 'schedule' and FULL"}}
    job = make_job(project.configure(stages, schedules=schedules, parameters={"FULL": {"type": "boolean"}}))
    project.git("branch", "feature")

    main = job.build()
    feature = job.build("feature")
    nightly = job.build(cause="timer", parameters={"FULL": True})

    assert [trigger["spec"] for trigger in main.properties["triggers"]] == ["@weekly", "H 23 * * * %FULL=true"]
    assert feature.properties["triggers"] == []
    assert (main.stages["nightly"], nightly.stages["nightly"]) == ("SKIPPED", "SUCCESS")


def test_changes_count_from_the_last_success_on_main_and_from_the_fork_point_elsewhere(project, make_job):
    job = make_job(project.configure({"code": {"run": "true", "when": "not only_changed('docs/**')"}}))
    assert job.build().stages["code"] == "SUCCESS"

    project.write("docs/a.md", "a")
    project.commit()
    assert job.build().stages["code"] == "SKIPPED"

    project.git("switch", "--create", "feature")
    project.write("docs/b.md", "b")
    project.commit()
    assert job.build("feature").stages["code"] == "SKIPPED"

    project.write("main.c", "")
    project.commit()
    assert job.build("feature").stages["code"] == "SUCCESS"


def test_an_allowed_failure_keeps_the_build_green_unless_it_had_to_deliver(project, make_job):
    stages = {"lint": {"run": "exit 1", "allow_failure": True}, "next": {"needs": "lint", "run": "true"}}
    job = make_job(project.configure(stages))
    green = job.build()
    assert (green.result, green.stages["lint"], green.stages["next"]) == ("SUCCESS", "UNSTABLE", "SUCCESS")

    stages["lint"]["outputs"] = "report"
    publish(project.configure(stages))
    red = job.build()
    assert red.result == "FAILURE"
    assert statuses(read_run(red.artifacts)) == statuses(project.run()) == {"lint": "failed", "next": "blocked"}


def test_a_dirty_workspace_gives_nothing_to_the_next_build(project, make_job):
    report = "<testsuite><testcase name='a'/></testsuite>"
    test = {"run": f'test ! -e stray; [ ! -e write ] || echo "{report}" > junit.xml', "junit": "junit.xml"}
    project.write("write", "")
    job = make_job(project.configure({"test": test}), [Agent("one")])
    assert job.build().tests.total == 1

    (job.jenkins.workspace("one", job) / "source" / "stray").touch()
    project.git("rm", "write")
    project.commit()
    second = job.build()

    assert (second.result, second.tests.total) == ("FAILURE", 0)
    assert "no JUnit report" in read_run(second.artifacts)["stages"]["test"]["reason"]


def test_an_overlay_from_outside_the_checkout_is_embedded(project, make_job, tmp_path):
    project.configure({"show": {"run": 'echo "device $DEVICE, ${GONE-gone}"', "env": {"DEVICE": "cpu", "GONE": "x"}}})
    job = make_job(project)
    overlay = tmp_path / "overlay.yaml"
    overlay.write_text(f"stages: {{show: {{env: {{DEVICE: '010 \\u00e9 {'x' * 300}', GONE: null}}}}}}")
    project.write("Jenkinsfile", ci_lib.render_jenkinsfile(ci_lib.load(project.root / "ci.yaml", overlay)))
    project.commit()
    overlay.unlink()

    assert f"device 010 \\u00e9 {'x' * 300}, gone" in archived_log(job.build(), "show")


@pytest.mark.parametrize("seed", range(4))
def test_any_graph_runs_each_stage_once_after_its_needs_here_and_on_jenkins(project, make_job, tmp_path, seed):
    dice, record = random.Random(seed), tmp_path / "record"
    stages = {}
    for number in range(8):
        earlier = dice.sample(list(stages), dice.randint(0, min(3, number)))
        stages[f"s{number}"] = {
            "run": f"echo +$CI_STAGE >> {record}; echo -$CI_STAGE >> {record}; exit {int(dice.random() < 0.2)}",
            "needs": earlier[:1],
            "after": earlier[1:],
            "when": "true" if dice.random() < 0.85 else "false",
            "allow_failure": dice.random() < 0.4,
        }
    project.configure(dict(dice.sample(list(stages.items()), len(stages))))

    def check_record(ended):
        events = record.read_text().split()
        record.unlink()
        ran = [name for name, status in ended.items() if status in ("passed", "failed")]
        assert sorted(events) == sorted(sign + name for name in ran for sign in "+-")
        for name in ran:
            for need in set(stages[name]["needs"] + stages[name]["after"]) & set(ran):
                assert events.index(f"-{need}") < events.index(f"+{name}")

    here = project.run()
    check_record(statuses(here))
    build = make_job(project).build()
    there = read_run(build.artifacts)
    check_record(statuses(there))
    assert (statuses(there), there["status"]) == (statuses(here), here.status)
    assert build.result == ("SUCCESS" if here.status == "passed" else "FAILURE")


def test_the_largest_pipeline_stays_within_jenkins_limits(project, make_job):
    cells = {"matrix": {"N": list(range(998))}, "run": "true", "when": "false", "agent": "card && ${N}"}
    stages = {"first": {"run": "true"}, "cell": {**cells, "needs": "first"}, "last": {"run": "true", "after": "cell"}}
    choices = {"type": "choice", "choices": list(range(200)), "description": "é" * 900}
    project.configure(stages, parameters={f"P{number}": dict(choices) for number in range(100)})

    build = make_job(project).build(timeout=800)

    assert build.result == "SUCCESS", build.log[-3000:]
    assert [stage for stage, _ in build.nodes] == ["plan", "first", "last", "report"]
    assert len(read_run(build.artifacts)["stages"]) == 1000
