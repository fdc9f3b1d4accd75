"""A project that is one folder of its repository: `root`, `sparse` and `checkout: false` in local runs."""

import os

import pytest
import yaml

import ci_lib
from ci_lib.config.monorepo import advice_on_place
from ci_lib.errors import ConfigError, UsageError
from ci_lib.jenkins.agent.plan import run_id_for
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.local.previous_run import open_previous_run
from ci_lib.local.replay import prepare_replay
from ci_lib.local.runner import plan_run
from tests.support.monorepo import ROOT, Monorepo
from tests.support.project import read_run, statuses


@pytest.fixture
def monorepo(project):
    return Monorepo(project)


@pytest.fixture(params=["host", "container"])
def defaults(request):
    return {"image": request.getfixturevalue("image")} if request.param == "container" else {}


def test_steps_and_paths_start_at_the_root(monorepo, defaults):
    build = {
        "run": [
            "test -f src/a.c && test -f $CI_CHECKOUT/projects/b/src/b.c",
            "mkdir -p tree/opt out && echo 1 >tree/opt/x && echo 2 >out/kept && echo 3 >out/not && echo 4 >../../top",
            "echo '<testsuite><testcase name=\"t\"/></testsuite>' >report.xml",
        ],
        "packages": {"lib": {"tree": "tree"}},
        "outputs": ["out/*", "!out/not"],
        "artifacts": ["out/kept", "//top"],
        "junit": "report.xml",
    }
    use = {"install": "lib", "run": "test -f $CI_PREFIX/opt/x && test -f out/kept && test ! -e out/not"}
    monorepo.configure({"build": build, "use": use}, defaults=defaults)

    run = monorepo.require_pass()

    artifacts = {"artifacts/build/out/kept", "artifacts/build/_checkout/top", "artifacts/build/report.xml"}
    assert set(run.stages["build"].artifacts) == artifacts
    assert run.folder.parent == monorepo.folder / ".ci-lib/runs"


def test_tests_and_cases_have_the_names_that_they_would_have_in_a_repository_of_their_own(monorepo):
    for name in (f"{ROOT}/one/check", f"{ROOT}/two/check", "shared/check"):
        monorepo.project.write(name, "#!/bin/sh\ntest -f src/a.c\n", mode=0o755)
    benchmark = {
        "run": 'test -f "$FILE" && echo 5 >time.txt',
        "cases": {"FILE": {"files": ["src/*.c", "//shared/tool/*"]}},
        "result_files": "time.txt",
        "format": "regex",
        "metrics": {"time": {"pattern": "([0-9]+)", "better": "lower"}},
    }
    suite = {"runner": "programs", "path": ["*/check", "//shared/check"]}
    monorepo.configure({"test": {"tests": {"all": suite}, "benchmarks": {"speed": benchmark}}})

    run = monorepo.require_pass()

    lines = (run.folder / "tests/test.jsonl").read_text().splitlines()
    assert {yaml.safe_load(line)["id"] for line in lines} == {"one/check", "two/check", "//shared/check"}
    cases = {measurement.case for measurement in run.stages["test"].benchmarks["speed"].measurements}
    assert cases == {"FILE=src/a.c", "FILE=../../shared/tool/rules.txt"}


def test_an_image_and_a_mount_are_found_from_the_root(monorepo, image):
    monorepo.project.write(f"{ROOT}/Dockerfile", f"FROM {image}\nCOPY rules.txt /\n")
    container = {"mounts": [{"source": "src", "target": "/own"}, {"source": "//shared", "target": "/shared"}]}
    stage = {"image": "ci", "container": container, "run": "ls /rules.txt /own/a.c /shared/tool"}
    monorepo.configure({"build": stage}, images={"ci": {"dockerfile": "Dockerfile", "context": "//shared/tool"}})

    monorepo.require_pass()


def test_sparse_leaves_out_the_other_folders(monorepo, defaults):
    script = "ls src/a.c src/new.c ../../README.md ../../shared/tool/rules.txt && test ! -e ../b && test ! -e ../../x"
    monorepo.configure({"build": {"run": script}}, sparse=["shared/tool", "missing"], defaults=defaults)
    for name in (f"{ROOT}/src/new.c", "projects/b/new.c", "x/new.c"):
        monorepo.project.write(name, "new\n")

    monorepo.require_pass()


def test_git_in_a_sparse_workspace_has_the_history_and_shows_the_projects_edits_alone(monorepo, defaults):
    script = "git status --porcelain >/tmp/$$ && mv /tmp/$$ status && git show v1:projects/b/src/b.c >other"
    monorepo.project.write(f"{ROOT}/gone", "")
    monorepo.configure({"build": {"run": script, "artifacts": ["status", "other"]}}, sparse=[], defaults=defaults)
    monorepo.project.git("tag", "v1")
    for name in (f"{ROOT}/src/a.c", f"{ROOT}/added", "projects/b/src/b.c"):
        monorepo.project.write(name, "edited\n")
    monorepo.project.git("add", f"{ROOT}/added")
    monorepo.project.git("rm", f"{ROOT}/gone")

    artifacts = monorepo.require_pass().folder / "artifacts/build"

    expected_status = [f"A  {ROOT}/added", f"D  {ROOT}/gone", f" M {ROOT}/src/a.c"]
    assert (artifacts / "status").read_text().splitlines() == expected_status
    assert (artifacts / "other").read_text() == "projects/b/src/b.c\n"


def test_an_edit_that_no_stage_gets_does_not_make_the_run_an_edited_one(monorepo):
    monorepo.configure({"build": {"run": "true"}}, sparse=[])
    monorepo.project.write("projects/b/src/b.c", "edited\n")
    monorepo.project.write("projects/b/new.c", "new\n")
    assert not monorepo.require_pass().edited

    monorepo.project.write(f"{ROOT}/new.c", "new\n")
    assert monorepo.require_pass().edited


def test_a_stage_without_a_checkout_has_only_its_packages_and_is_not_run_again_for_sources(monorepo, defaults):
    build = {"run": "mkdir -p tree/opt && echo 1 >tree/opt/x", "packages": {"lib": {"tree": "tree"}}}
    script = 'test -f $CI_PREFIX/opt/x && test -z "$(find $CI_CHECKOUT -type f)"'
    use = {"checkout": False, "install": "lib", "run": script, "cache": True}
    monorepo.configure({"build": {**build, "cache": {"paths": "src/**"}}, "use": use}, sparse=[], defaults=defaults)
    monorepo.require_pass()

    monorepo.project.write(f"{ROOT}/notes.txt", "new\n")

    assert statuses(monorepo.run()) == {"build": "cached", "use": "cached"}


def test_a_run_without_a_checkout_builds_its_image_from_the_plan(monorepo, image):
    monorepo.project.write(f"{ROOT}/docker/Dockerfile", f"FROM {image}\nENV MARK=here\n")
    stage = {"checkout": False, "image": "ci", "run": "test $MARK = here"}
    monorepo.configure({"use": stage}, images={"ci": {"dockerfile": "docker/Dockerfile"}})

    monorepo.require_pass()


@pytest.mark.parametrize(
    ("stage", "keys", "message"),
    [
        ({}, {"root": "../a"}, "not a folder of the checkout"),
        ({}, {"root": "projects/*"}, "without wildcards"),
        ({}, {"root": None, "sparse": ["shared"]}, "'sparse' goes with 'root'"),
        ({}, {"sparse": [], "images": {"ci": {"dockerfile": "//shared/Dockerfile"}}}, "add its folder to 'sparse'"),
        ({"artifacts": "//../x"}, {}, "not a path inside the checkout"),
        ({"artifacts": "///x"}, {}, "not a path inside the checkout"),
        ({"checkout": False, "cache": {"paths": "src"}}, {}, "needs its checkout, since it sets cache.paths"),
        ({"checkout": False, "container": {"mounts": {"source": "src", "target": "/s"}}}, {}, "since it mounts src"),
        ({"checkout": False, "image": "ci"}, {"images": {"ci": {"dockerfile": "D", "context": "."}}}, "has a context"),
        ({"checkout": False, "run": [{"ninja": {"folder": "b", "tests": "changed"}}]}, {}, "that a change reaches"),
        ({"when": "changed('src/**', '//shared/**')"}, {"sparse": []}, "do not get //shared/"),
        ({"cache": {"paths": "//shared/tool"}}, {"sparse": []}, "do not get //shared/tool"),
        ({"container": {"mounts": {"source": "//shared/tool", "target": "/s"}}}, {"sparse": []}, "do not get"),
    ],
)
def test_a_mistake_is_named_with_its_position(monorepo, stage, keys, message):
    monorepo.configure({"build": {"run": "true", **stage}}, **keys)

    with pytest.raises(ConfigError, match=rf"ci\.yaml:\d+:\d+: .*{message}"):
        monorepo.load()


def test_a_failure_quotes_paths_as_they_are_written(monorepo):
    stages = {
        "outputs": {"run": "true", "outputs": ["out/*", "//top"]},
        "tree": {"run": "true", "packages": {"lib": {"tree": "staging"}}},
        "junit": {"run": "true", "junit": "**/*.xml"},
        "cache": {"run": "true", "cache": {"paths": "*.cpp"}},
    }
    monorepo.configure(stages)

    reasons = {name: stage.reason for name, stage in monorepo.run().stages.items()}

    assert reasons["outputs"].endswith("nothing matches out/*, //top")
    assert "the tree staging is missing" in reasons["tree"]
    assert reasons["junit"].endswith("nothing matches **/*.xml")
    assert "cache.paths' *.cpp, so" in reasons["cache"]


def test_the_builds_of_one_long_branch_in_two_projects_have_ids_of_their_own():
    first, second = (run_id_for(f"jenkins-{project}-users%2F{'x' * 60}-17") for project in ("a", "b"))

    assert first != second
    assert (len(first), first[-3:]) == (60, "-17")


def test_a_root_that_is_not_there_is_refused(monorepo):
    monorepo.configure({"build": {"run": "true"}}, root="projects/c")

    with pytest.raises(UsageError, match=r"root is projects/c, but .* has no such folder"):
        monorepo.run()
    assert "no such folder" in monorepo.project.cli("check", "-f", f"{ROOT}/ci.yaml").stdout


def test_a_copy_of_another_projects_file_gets_warnings_and_the_top_lists_the_projects(monorepo, monkeypatch):
    monorepo.configure({"build": {"run": "true"}})
    assert list(advice_on_place(monorepo.load())) == []
    text = (monorepo.folder / "ci.yaml").read_text()

    copy = monorepo.project.write("projects/b/ci.yaml", text)
    (warning,) = advice_on_place(ci_lib.load(copy))
    assert warning.startswith("root: projects/a has a ci.yaml of its own, and this one is in projects/b")

    copy.write_text(text.replace(ROOT, "projects/b"))
    (warning,) = advice_on_place(ci_lib.load(copy))
    assert warning.startswith("name: projects/a/ci.yaml has this name too")

    monkeypatch.chdir(monorepo.project.root)
    with pytest.raises(UsageError, match=r"-f: projects/a/ci\.yaml.* projects/b/ci\.yaml"):
        ci_lib.load()


def test_a_pipeline_built_in_code_finds_its_root_and_warns_of_another_projects_run(monorepo, monkeypatch):
    build = {"run": "cp src/a.c out", "outputs": "out"}
    stages = {"build": build, "use": {"needs": "build", "run": "test -f out"}}
    pipeline = ci_lib.Pipeline.model_validate({"name": "a", "root": ROOT, "stages": stages})
    monkeypatch.chdir(monorepo.folder)

    run = ci_lib.run(pipeline, "build")

    assert statuses(run)["build"] == "passed"
    assert f"{ROOT}/ci.yaml" in ci_lib.render_jenkinsfile(pipeline)
    warnings = []
    plan_run(pipeline.model_copy(update={"name": "b"}), {}, ["use"], warnings.append, packages_from=run.folder)
    assert "is a run of 'a', not of 'b'" in "".join(warnings)


def test_a_configuration_outside_the_sparse_folders_is_replayed_and_its_edits_count(monorepo):
    data = {"version": 1, "name": "a", "root": ROOT, "sparse": [], "stages": {"build": {"run": "test ! -e ../../ci"}}}
    path = monorepo.project.write("ci/a.yaml", yaml.safe_dump(data))
    monorepo.project.commit()
    run = ci_lib.run(ci_lib.load(path))
    assert (run.status, run.edited) == ("passed", False)

    path.write_text(f"{path.read_text()}# edited\n")

    assert plan_local_run(ci_lib.load(path), {}, (), None).facts.revision.edited
    with prepare_replay(open_previous_run(run.folder), "build", monorepo.project.root, [], pytest.fail) as replay:
        assert replay.job.id == "build"


def test_init_in_a_subfolder_sets_the_root_and_commands_find_the_project_from_below(monorepo):
    monorepo.project.write("tools/a/ci.yaml", "{version: 1, name: a}")
    monorepo.project.commit()
    monorepo.project.root = monorepo.folder

    assert "root is projects/a" in monorepo.project.cli("init").stdout
    assert (monorepo.load().root, monorepo.load().name) == (ROOT, "projects-a")

    (monorepo.folder / "ci.yaml").write_text(f"{{version: 1, name: a, root: {ROOT}, stages: {{s: {{run: ls src}}}}}}")
    monorepo.project.root = monorepo.folder / "src"
    assert monorepo.project.cli("run").returncode == 0
    assert monorepo.project.cli("generate").returncode == 0
    assert statuses(read_run(monorepo.folder / ".ci-lib/latest")) == {"s": "passed"}
    assert (monorepo.folder / "Jenkinsfile").exists()


def test_a_replay_checks_out_only_what_the_run_had(monorepo):
    script = "test -f ../../shared/tool/rules.txt && ! grep -q edited src/a.c && git log --oneline"
    monorepo.configure({"build": {"run": script}}, sparse=["shared"])
    run = monorepo.require_pass()
    monorepo.project.write(f"{ROOT}/src/a.c", "edited\n")
    monorepo.project.commit()

    with prepare_replay(open_previous_run(run.folder), "build", monorepo.project.root, [], print) as replay:
        assert sorted(os.listdir(replay.source / "projects")) == ["a"]
    monorepo.project.root = monorepo.folder
    replayed = monorepo.project.cli("replay", run.folder, "build")
    assert replayed.returncode == 0, replayed.stdout


def test_a_comparison_gives_the_old_revision_the_folders_that_it_asked_for(monorepo):
    metrics = {"time": {"pattern": "([0-9]+)", "better": "lower"}}
    benchmarks = {"speed": {"run": "echo 5", "format": "regex", "metrics": metrics}}
    monorepo.configure({"perf": {"run": "ls ../../shared/tool", "benchmarks": benchmarks}}, sparse=["shared"])
    monorepo.configure({"perf": {"run": "true", "benchmarks": benchmarks}}, sparse=[])
    monorepo.project.root = monorepo.folder

    compared = monorepo.project.cli("perf", "compare", "HEAD~1")

    assert compared.returncode == 0, compared.stdout
