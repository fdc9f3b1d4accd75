"""`ci-lib replay` and `run --packages-from`."""

import json
import shutil

import pytest

import ci_lib
from tests.simulator import PullRequest
from tests.support.farm import make_job
from tests.support.profiler import Profiler, build_history
from tests.support.project import Project, read_run, statuses
from tests.support.terminal import Terminal

STAGES = {
    "lint": {"run": "true"},
    "build": {
        "needs": "lint",
        "run": 'echo compiling; mkdir -p lib/opt big/opt; echo "$FLAVOUR" | tee lib/opt/lib big/opt/big > note',
        "packages": {"lib": {"tree": "lib"}, "big": {"tree": "big"}},
        "outputs": "note",
    },
    "test": {
        "install": "lib",
        "run": 'echo "saw $(cat "$CI_PREFIX/opt/lib" note source* | xargs) on $CI_BRANCH"; ./check',
    },
}
PARAMETERS = {"FLAVOUR": {"type": "string", "default": "plain"}}


@pytest.fixture
def broken(project):
    """Return a project whose stage `test` fails, because its script `check` exits with 7."""
    project.write("source", "old")
    project.write("check", "#!/bin/sh\nexit 7", 0o755)
    return project.configure(STAGES, parameters=PARAMETERS)


@pytest.fixture
def folder(broken, tmp_path):
    """Return the folder of a failed run. The checkout has since moved on to a commit that passes."""
    broken.commit()
    assert broken.run(parameters={"FLAVOUR": "spicy"}, out=tmp_path / "previous").status == "failed"
    broken.write("source", "new")
    broken.write("check", "#!/bin/sh\nexit 0", 0o755)
    broken.commit()
    return tmp_path / "previous"


def edit_run_json(folder, change):
    """Let `change` alter the data of the folder's `run.json` in place."""
    run = read_run(folder)
    change(run)
    (folder / "run.json").write_text(json.dumps(run))


def test_a_jenkins_builds_failure_is_replayed_in_another_clone(broken, tmp_path, image, jenkins_server):
    broken.write("Dockerfile", f"FROM {image}\nENV FROM_THE_IMAGE=yes\n")
    images = {"tools": {"dockerfile": "Dockerfile"}}
    job = make_job(broken.configure(STAGES, parameters=PARAMETERS, images=images, defaults={"image": "tools"}))
    other = Project(tmp_path / "other")
    other.git("remote", "add", "origin", str(broken.root))
    other.git("pull", "origin", "main")
    other.write("source", "a draft")
    broken.git("switch", "--create", "topic")
    broken.write("source-topic", "topic")
    broken.commit()
    broken.git("switch", "main")
    broken.write("source", "base")
    broken.commit()
    build = job.build(pull_request=PullRequest(7, source="topic"))
    url = jenkins_server.publish("team/project/PR-7", build)
    before = other.git("for-each-ref"), other.git("status", "--porcelain")

    done = other.cli("replay", f"{url}console", **jenkins_server.variables)

    recorded = read_run(build.artifacts)["stages"]["test"]
    replayed = other.result()["stages"]["test"]
    assert (done.returncode, replayed["status"], replayed["reason"]) == (1, "failed", recorded["reason"]), done.stdout
    assert "saw plain plain basetopic on PR-7" in other.log("test")
    assert "compiling" not in done.stdout and "not matched" not in done.stdout
    assert [path.parent.name for path in other.latest.glob("packages/*/*")] == ["lib"]
    assert (other.git("for-each-ref"), other.git("status", "--porcelain")) == before

    with Terminal(other, "replay", url, "--shell", **jenkins_server.variables) as terminal:
        terminal.expect("[test] workspace")
        terminal.type('echo "$FROM_THE_IMAGE-$(cat /opt/lib)"; step-1; echo status$?; exit\n')
        assert terminal.wait() == 0
    assert "yes-plain" in terminal.seen and "status7" in terminal.seen


def test_a_runs_folder_is_replayed_on_its_commit_and_parameters(broken, folder):
    done = broken.cli("replay", folder)

    assert (done.returncode, "saw spicy spicy old on main" in done.stdout) == (1, True), done.stdout
    assert broken.result()["sets_baseline"] is False
    assert broken.cli("replay", folder, "lint").returncode == 0


def test_a_matrix_that_passed_is_said_to_have_several_cells(project):
    project.configure({"lint": {"run": "false"}, "test": {"matrix": {"A": [1, 2]}, "run": "true"}}).commit()

    done = project.cli("replay", project.run().folder, "test")

    assert done.returncode == 2
    assert "test has several cells, and none of them failed in that run; name one of test.1, test.2" in done.stdout


def test_packages_come_from_the_store_where_jenkins_archived_none(broken, tmp_path):
    (tmp_path / "store").mkdir()
    build = make_job(broken.configure(STAGES, parameters=PARAMETERS, store={"url": str(tmp_path / "store")})).build()
    assert not (build.artifacts / "packages").exists()

    assert "saw plain plain old" in broken.cli("replay", build.artifacts).stdout


def test_it_says_what_it_could_not_match(broken, folder):
    def change(run):
        run["stages"]["test"] |= {"gpus": [{"index": 0, "arch": "gfx90a"}], "image": {"reference": "a", "id": "b"}}
        run |= {"edited": True, "parameters": {**run["parameters"], "GONE": "x"}}

    edit_run_json(folder, change)

    warnings = [line for line in broken.cli("replay", folder).stdout.splitlines() if "not matched" in line]
    assert [line.split()[4].rstrip(",:") for line in warnings] == ["uncommitted", "parameter", "image", "GPU"]


def test_a_failure_that_an_uncommitted_edit_caused_is_never_replayed_as_green(project, tmp_path):
    project.write("source", "good")
    project.configure({"test": {"run": "grep good source"}}).commit()
    project.write("source", "bad")
    folder = project.run(out=tmp_path / "previous").folder

    assert project.cli("replay", folder).returncode == 1

    project.git("stash")
    done = project.cli("replay", folder)
    assert (done.returncode, "whose uncommitted edits were not recorded" in done.stdout) == (2, True)


def test_an_embedded_overlay_counts_only_if_the_commits_jenkinsfile_has_it(broken, tmp_path):
    overlay = tmp_path / "overlay.yaml"
    overlay.write_text("stages: {test: {run: 'echo overlaid; exit 1'}}")
    broken.commit()
    pipeline = ci_lib.load(broken.root / "ci.yaml", overlay)
    folder = ci_lib.run(pipeline).folder

    unvouched = broken.cli("replay", folder).stdout
    assert ("] overlaid" in unvouched, "not matched: the configuration" in unvouched) == (False, True)
    assert "] overlaid" in broken.cli("replay", folder, "-f", "ci.yaml", "-f", overlay).stdout

    broken.write("Jenkinsfile", ci_lib.render_jenkinsfile(pipeline))
    broken.commit()
    assert "] overlaid" in broken.cli("replay", ci_lib.run(pipeline).folder).stdout


def set_deb(**keys):
    """Return a change to `run.json` that sets these keys in the record of the package `lib`."""

    def change(run):
        deb = run["stages"]["build"]["packages"]["lib"][0]
        deb.update(keys)

    return change


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (set_deb(path="../../escaped.deb"), 2, "outside packages/lib/"),
        (set_deb(path="packages/lib/.."), 2, "outside packages/lib/"),
        (set_deb(sha256="0" * 64), 3, "is damaged"),
        (lambda run: run.update(commit="--upload-pack=touch x"), 2, "recorded no commit"),
        (lambda run: run.update(commit="1" * 40), 2, "fetch it first"),
        (lambda run: run.update(configuration=[{"path": "../ci.yaml"}]), 2, "outside the checkout"),
        (lambda run: run["stages"]["test"].update(status="passed"), 2, "name one of lint, build, test"),
        (lambda run: run["stages"]["build"].update(packages={}), 2, "Replay that stage instead"),
        (lambda run: run.update(format=2), 2, "needs a later ci-lib"),
    ],
)
def test_what_a_run_says_is_checked(broken, folder, change, status, message):
    edit_run_json(folder, change)

    done = broken.cli("replay", folder)

    assert (done.returncode, message in done.stdout, "saw " in done.stdout) == (status, True, False), done.stdout


def test_packages_from_tries_edited_tests_on_a_runs_debs(broken, folder):
    done = broken.cli("run", "test", "--packages-from", folder)

    assert (done.returncode, "saw spicy spicy new" in done.stdout) == (0, True), done.stdout
    assert statuses(broken.result()) == {"lint": "skipped", "build": "cached", "test": "passed"}
    assert statuses(broken.run(packages_from=broken.latest))["build"] == "cached"


def test_packages_from_runs_a_test_that_has_outputs(broken):
    stages = {**STAGES, "test": {"install": "lib", "run": "cp source covered", "outputs": "covered"}}
    broken.configure({**stages, "upload": {"needs": "test", "run": "true"}}, parameters=PARAMETERS)

    assert statuses(broken.run(packages_from=broken.run().folder))["test"] == "passed"


def test_an_uncommitted_overlay_can_be_given_again(broken):
    broken.commit()
    broken.write("local.yaml", "stages: {test: {run: 'echo overlaid; exit 1'}}")
    broken.cli("run", "-f", "ci.yaml", "-f", "local.yaml")

    assert "] overlaid" in broken.cli("replay", broken.latest, "-f", "local.yaml").stdout


def test_a_regression_that_this_machine_has_no_history_for_is_said_to_be_unmatched(project, tmp_path):
    profiler = Profiler(tmp_path / "profiler")
    warm = {"benchmarks": {"other": profiler.benchmark("b")}}
    project.configure(
        {"warm": warm, "perf": {"needs": "warm", "benchmarks": {"gemm": profiler.benchmark("a")}}}
    ).commit()
    build_history(project, 5)
    profiler.set("a", 50)

    done = project.cli("replay", project.run().folder, CI_LIB_HOME=tmp_path / "another machine")

    assert "not matched: the perf history, so nothing here could confirm that gemm [SHAPE=a]" in done.stdout


def test_packages_from_says_what_is_missing(broken, folder):
    assert "would replace the run" in broken.cli("run", "--packages-from", folder, "--out", folder).stdout
    shutil.rmtree(folder / "packages")
    assert "no longer holds packages/lib/" in broken.cli("run", "--packages-from", folder).stdout
    edit_run_json(folder, lambda run: run["stages"].pop("build"))
    assert "has no packages of build" in broken.cli("run", "--packages-from", folder).stdout


def test_a_replay_has_the_local_branches_and_names_a_submodule_that_it_lacks(project, tmp_path):
    project.configure({"a": {"run": "git diff --stat main"}})
    (project.root / "kernels").mkdir()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},kernels")
    project.commit()
    project.run(out=tmp_path / "previous")

    replayed = project.cli("replay", tmp_path / "previous", "a")

    assert replayed.returncode == 0
    assert "not matched: the submodule kernels" in replayed.stdout


def test_a_replay_includes_the_commits_files_and_appends_once(project, tmp_path):
    project.write("ci/stages.yaml", "stages: {test: {run: echo as committed}}")
    overlay = tmp_path / "overlay.yaml"
    overlay.write_text("stages: {test: {run+: echo appended}}")
    project.configure({"test": {}}, include="ci/stages.yaml")
    pipeline = ci_lib.load(project.root / "ci.yaml", overlay)
    project.write("Jenkinsfile", ci_lib.render_jenkinsfile(pipeline))
    project.commit()
    folder = ci_lib.run(pipeline).folder
    project.write("ci/stages.yaml", "stages: {test: {run: echo as edited}}")

    output = project.cli("replay", folder, "test", "-f", "ci.yaml", "-f", overlay).stdout

    assert (output.count("] as committed"), output.count("] appended"), "not matched" in output) == (1, 1, False)
