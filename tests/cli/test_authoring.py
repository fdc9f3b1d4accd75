import json
import re

import pytest

from ci_lib.templates.starters import template_names
from tests.support.project import ROOT, Project

STAGES = {
    "build": {"run": "true", "packages": {"lib": "*.deb"}},
    "test": {"matrix": {"ARCH": ["a", "b"]}, "install": "lib", "run": "true", "when": "ARCH == 'a' or FULL"},
}
PARAMETERS = {"FULL": {"type": "boolean"}}


def test_the_ck_jenkinsfile_is_formatted_and_its_dockerfile_is_the_projects(project):
    assert project.cli("init", "--template", "ck").returncode == project.cli("generate").returncode == 0

    lines = (project.root / "Jenkinsfile").read_text().splitlines()
    assert max(map(len, lines)) <= 120
    assert (project.root / "docker/rocm.Dockerfile").read_text() == (ROOT / "docker/rocm.Dockerfile").read_text()


@pytest.mark.parametrize("name", ["ci.yaml", "docker/ci.Dockerfile"])
def test_init_overwrites_nothing(project, name):
    project.write(name, "mine")

    done = project.cli("init")

    assert (done.returncode, (project.root / name).read_text()) == (2, "mine")
    assert name in done.stdout


def test_init_names_the_pipeline_after_its_folder(tmp_path):
    project = Project(tmp_path / "my kernels: 1")
    project.cli("init")
    assert project.load().name == "my-kernels-1"


def test_an_unknown_template_lists_the_known_ones(project):
    done = project.cli("init", "--template", "../ck")
    assert done.returncode == 2
    assert re.findall(r"'(\w+)'", done.stdout.partition("one of")[2]) == template_names()


def test_check_prints_each_mistake_on_a_line_and_exits_with_2(project):
    project.write("ci.yaml", "version: 1\nname: x\nstages:\n  a: {run: x, instal: b}\n  b: {run: x, needs: c}\n")

    done = project.cli("check")

    assert done.returncode == 2
    assert [line.split(" ")[0] for line in done.stdout.splitlines()] == ["ci.yaml:4:15:", "ci.yaml:5:22:"]


def test_a_missing_configuration_points_to_init(project):
    done = project.cli("run")
    assert done.returncode == 2
    assert "ci-lib init" in done.stdout


def test_generate_gives_the_same_bytes_and_check_shows_what_is_stale(project):
    project.configure(STAGES, parameters=PARAMETERS)
    assert project.cli("generate", "--check").returncode == 1
    project.cli("generate", PYTHONHASHSEED=1)
    written = (project.root / "Jenkinsfile").read_text()
    assert project.cli("generate", "-o", "-", PYTHONHASHSEED=2).stdout == written
    (project.root / "Jenkinsfile").write_text(written, newline="\r\n")
    assert project.cli("generate", "--check").returncode == 0

    project.configure({**STAGES, "extra": {"run": "true"}}, parameters=PARAMETERS)
    stale = project.cli("generate", "--check")

    assert stale.returncode == 1
    assert "+        [id: 'extra']," in stale.stdout
    assert (project.root / "Jenkinsfile").read_text() == written


def test_generate_keeps_a_jenkinsfile_that_someone_wrote(project):
    project.configure({"a": {"run": "true"}}).write("Jenkinsfile", "pipeline {}")

    assert project.cli("generate").returncode == 2
    assert (project.root / "Jenkinsfile").read_text() == "pipeline {}"
    assert project.cli("generate", "--force").returncode == 0


def test_generate_loads_no_heavy_library(project):
    done = project.configure({"a": {"run": "true"}}).cli("generate", PYTHONPROFILEIMPORTTIME=1)

    imported = {line.rpartition("|")[2].strip() for line in done.stdout.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"docker", "sqlalchemy", "requests", "rich", "boto3"}


def test_plan_says_what_would_run_and_why_not(project):
    project.configure(STAGES, parameters=PARAMETERS)

    assert "its condition is false: ARCH == 'a' or FULL" in project.cli("plan").stdout
    assert '"build" -> "test.a" [label="lib"];' in project.cli("plan", "--graph").stdout
    stages = json.loads(project.cli("plan", "--json", "-p", "FULL=yes").stdout)["stages"]
    assert [stage["action"] for stage in stages.values()] == ["run"] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tset"], "Did you mean 'test'?"),
        (["run", "-p", "FULL"], "NAME=VALUE"),
        (["run", "-p", "FUL=1"], "Did you mean 'FULL'?"),
        (["run", "-p", "FULL=maybe"], "neither true nor false"),
        (["run", "-j", "0"], "--jobs"),
        (["-f", "absent.yaml", "check"], "cannot read absent.yaml"),
        (["agent", "stage"], "is for the Jenkinsfile"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(project, arguments, message):
    done = project.configure(STAGES, parameters=PARAMETERS).cli(*arguments)

    assert done.returncode == 2
    assert message in done.stdout


@pytest.mark.parametrize(
    ("template", "branches", "expected"),
    [
        ("cmake", ["master", "topic"], "master"),
        ("whisper", ["2.x"], "2.x"),
        ("ck", ["develop", "master"], "develop"),
        ("ck", ["master"], "master"),
    ],
)
def test_init_finds_the_main_branch(project, template, branches, expected):
    for branch in branches:
        project.git("switch", "--create", branch)
        project.commit()
    project.cli("init", "--template", template)
    assert project.load().main_branch == expected
    assert "'main'" not in str([stage.when for stage in project.load().stages.values()])


def test_init_believes_origin_about_the_main_branch(project):
    project.commit()
    project.git("update-ref", "refs/remotes/origin/amd-staging", "HEAD")
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/amd-staging")
    assert "The main branch seems to be amd-staging" in project.cli("init").stdout
    assert project.load().main_branch == "amd-staging"
