"""The GEMM example, with real compilers."""

import os
import shutil
import subprocess
import tempfile
from itertools import filterfalse
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.support.apt import client_of
from tests.support.parts import require_program
from tests.support.project import ROOT, Project, statuses

EXAMPLE = ("-f", "examples/gemm/ci.yaml")
README = "examples/gemm/README.md"


def is_of_release(block):
    return "trial" in block or "release-cpu" in block


@pytest.fixture
def example(project):
    """A repository that holds a copy of the example."""
    for folder in "examples", "docker":
        shutil.copytree(ROOT / folder, project.root / folder)
    project.commit()
    return project


def test_its_jenkinsfile_is_current(example):
    done = example.cli(*EXAMPLE, "generate", "--check")
    assert done.returncode == 0, done.stdout


@pytest.fixture
def short_folder():
    """The path of the test's own folder is too long for the socket of gpg's agent."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def test_its_readme_leads_from_a_tag_to_apt_install(example, image, short_folder):
    for program in "gpg", "dpkg-deb", "docker":
        require_program(program)
    script = "".join(filter(is_of_release, blocks(README, "sh")))
    script = script.replace("debian:12-slim", image).replace("ci-lib run", f"ci-lib run -p BASE_IMAGE={image}")
    script = script.replace("mktemp -d", f"mktemp -d {short_folder}/trial.XXX")

    done = subprocess.run(["bash", "-e", "-c", script], cwd=example.root, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Setting up gemm-library (1.0.1)" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Best Perf: ")
    [trial] = short_folder.glob("trial.*")
    clone = Project(trial / "checkout")
    stages = clone.result()["stages"]
    assert sum(stages[shard]["tests"]["total"] for shard in ("test-cpu.1of2", "test-cpu.2of2")) == 21
    tested = clone.latest / stages["build"]["packages"]["library"][0]["path"]
    assert client_of(trial / "apt", "stable-cpu.sources").download("gemm-library") == tested.read_bytes()
    assert (clone.git("status", "--porcelain"), example.git("tag")) == ("", "")


def test_make_demo_runs_on_the_host_and_says_so_when_docker_cannot(example, tmp_path):
    for program in "make", "cmake", "ninja", "c++":
        require_program(program)
    # A shallow clone with an edit, of a repository with a tag, has no version. The demo must need none.
    example.git("tag", "gemm-v1.0.0")
    example.commit()
    example.git("clone", "--quiet", "--depth=1", example.root.as_uri(), str(tmp_path / "shallow"))
    example = Project(tmp_path / "shallow")
    shutil.copy(ROOT / "Makefile", example.root)
    ci_lib = f"EXAMPLE={require_program('ci-lib')} {' '.join(EXAMPLE)}"
    variables = {**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/absent.sock", "MAKEFLAGS": "", "ARGS": ""}

    done = subprocess.run(
        ["make", "demo", "--assume-old=.venv/has-ci-lib", "VENV=.venv", ci_lib],
        cwd=example.root,
        env=variables,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "so it runs on the host" in done.stdout
    assert statuses(example.result())["client"] == "passed"
    assert statuses(example.result())["release-cpu"] == "skipped"


def test_hipcc_builds_it_for_gfx90a_and_its_gpu_stage_faults_without_a_gpu(example, rocm_image):
    hip = (*EXAMPLE, "run", "test-hip", "-p", "BACKEND=hip", "-p", f"BASE_IMAGE={rocm_image}")
    # The variable hides any card that this machine has.
    done = example.cli(*hip, ROCR_VISIBLE_DEVICES="none")

    stages = example.result()["stages"]
    assert (done.returncode, stages["build"]["status"], stages["test-hip"]["status"]) == (3, "passed", "fault")
    assert "/dev/kfd" in stages["test-hip"]["reason"] or "ROCR_VISIBLE_DEVICES" in stages["test-hip"]["reason"]
    assert "step 1" not in example.log("test-hip")
    deb = example.latest / stages["build"]["packages"]["library"][0]["path"]
    content = subprocess.run(["dpkg-deb", "--fsys-tarfile", deb], capture_output=True, check=True).stdout
    assert b"amdgcn-amd-amdhsa--gfx90a" in content

    skipping = example.cli(*hip, "--skip-missing-gpu", ROCR_VISIBLE_DEVICES="none")
    assert (skipping.returncode, statuses(example.result())["test-hip"]) == (0, "skipped")


def test_the_commands_of_its_readme_work(example):
    """The tests above run the pipeline; here `plan` stands for `run`."""
    require_program("cmake")
    script = "".join(filterfalse(is_of_release, blocks(README, "sh"))).replace("ci-lib run", "ci-lib plan")

    done = subprocess.run(["bash", "-e", "-c", script], cwd=example.root, capture_output=True, text=True)

    assert (done.returncode, "0 tests failed out of 21" in done.stdout) == (0, True), done.stdout + done.stderr
