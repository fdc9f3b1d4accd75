"""ci-lib installed away from its checkout. pip needs its index for the dependencies."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.simulator import Agent
from tests.support.farm import make_job
from tests.support.parts import require_program
from tests.support.project import ROOT, Project, read_run

CMAKE = """
cmake_minimum_required(VERSION 3.21)
project(hello CXX)
add_executable(hello main.cpp)
install(TARGETS hello)
enable_testing()
add_test(NAME runs COMMAND hello)
"""


@pytest.fixture
def source(tmp_path):
    """A repository with what a release of ci_lib holds."""
    repository = Project(tmp_path / "source")
    shutil.copytree(ROOT / "ci_lib", repository.root / "ci_lib", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "Jenkinsfile.j2", "README.md", "LICENSE":
        shutil.copy(ROOT / name, repository.root)
    repository.commit()
    return repository.root


def call(*command, cwd=None):
    """Run a command that must succeed, without the PYTHONPATH through which it could find this checkout."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_generate_and_run_work_once_installed(origin, source, project, tmp_path):
    require_program("cmake")
    requirement = f"git+{source.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", source)
        (requirement,) = (tmp_path / "dist").iterdir()
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-compile", requirement)
    shutil.rmtree(source)
    project.write("CMakeLists.txt", CMAKE)
    project.write("main.cpp", "int main() {}")

    for arguments in ["init"], ["generate"], ["generate", "--check"], ["run", "--runtime", "host"]:
        call(venv / "bin/ci-lib", *arguments, cwd=project.root)

    assert project.result()["stages"]["test-package"]["status"] == "passed"
    assert list(venv.glob("lib/*/site-packages/ci_lib/py.typed"))


def test_a_bare_agent_installs_ci_lib_once_under_concurrent_builds(source, project, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(os.path.realpath(sys.executable))
    project.configure({"work": {"run": "true"}}, jenkins={"ci_lib": f"git+{source.as_uri()}"})
    job = make_job(project, [Agent("bare", executors=2, env={"PATH": f"{tools}:/usr/bin:/bin", "PYTHONPATH": ""})])

    builds = [running.wait() for running in (job.start(timeout=800), job.start(timeout=800))]
    shutil.rmtree(source)
    builds.append(job.build())

    assert [build.result for build in builds] == ["SUCCESS"] * 3, builds[0].log
    assert len(list((tmp_path / "home/environments").glob("*/ready"))) == 1
    assert [read_run(build.artifacts)["sick_nodes"] for build in builds] == [[]] * 3
