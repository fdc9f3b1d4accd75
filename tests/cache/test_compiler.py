"""ccache and sccache with a real compiler and a real Redis."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from ci_lib.cache.compiler import LAUNCHERS, compiler_cache, remote_passwords
from ci_lib.errors import StageFailed
from ci_lib.system import user_dirs
from ci_lib.system.cancellation import Deadline
from tests.support.databases import free_port
from tests.support.gpus import path_with
from tests.support.machine import STRANGER, derived_image
from tests.support.parts import missing, require_program
from tests.support.staging import Agent, plan_of

COMPILE = '$CMAKE_CXX_COMPILER_LAUNCHER g++ -g -c "$PWD/{0}.cpp" -o {0}.o'
BOTH_TOOLS = pytest.mark.parametrize("tool", ["ccache", "sccache"])


class Builder(Agent):
    """An agent whose one stage has a compiler cache, and the sources a.cpp and b.cpp."""

    def configure(self, tool="ccache", remote=None, fork=False, **stage):
        self.runtime = "docker" if "image" in stage else "host"
        if self.runtime == "host":
            require_program(tool)
            require_program("g++")
        for name in "ab":
            self.project.write(f"{name}.cpp", f"int {name}() {{ return 1; }}\n")
        settings = {"tool": tool}
        if remote:
            settings["remote"] = remote
        self.project.configure({"a": {"run": "true", "compiler_cache": settings, **stage}})
        self.plan = plan_of(self.project, fork)
        return self

    @contextmanager
    def steps(self, counts):
        """Yield a function that runs a script in the stage. Afterwards, `counts` gets the hits and the misses."""

        def report(compilations):
            counts.extend([compilations.hits, compilations.misses])

        def run(script):
            status, output = session.capture(script, Deadline())
            assert status == 0, output
            return output

        with (
            self.session(self.plan) as (session, log),
            compiler_cache(self.plan.jobs["a"], self.plan, session, log, Deadline(), report),
        ):
            yield run

    def build(self, script=None):
        """Run the script, which by default compiles a.cpp, and return the hits and the misses."""
        counts = []
        with self.steps(counts) as run:
            run(script or COMPILE.format("a"))
        return counts


@pytest.fixture
def builder(project):
    return Builder(project)


def test_cmake_hits_although_each_run_on_the_host_has_another_workspace(builder, project):
    require_program("cmake")
    lines = ["cmake_minimum_required(VERSION 3.17)", "set(CMAKE_CXX_COMPILER_WORKS ON)", "project(p CXX)"]
    project.write("CMakeLists.txt", "\n".join([*lines, "include_directories(.)", "add_library(p a.cpp b.cpp)"]))
    script = "cmake -B out -DCMAKE_BUILD_TYPE=Debug && cmake --build out"
    script += "".join(f' && test "${name}" = ccache' for name in LAUNCHERS)
    assert builder.configure().build(script)[0] == 0
    assert builder.build(script)[0] >= 2


def test_containers_of_different_users_share_the_machines_cache(builder, image):
    assert builder.configure(image=image, container={"network": "none"}).build() == [0, 1]
    builder.configure(image=image, container={"network": "none", "user": str(STRANGER + 1)})
    assert builder.build(f"{COMPILE.format('a')}; {COMPILE.format('b')}; test $(stat -c %a b.o) = 644") == [1, 1]
    assert builder.configure(image=image, container={"network": "none"}).build(COMPILE.format("b")) == [1, 0]
    assert (user_dirs.cache_folder() / "compilers").stat().st_mode & 0o077 == 0


def test_another_machine_hits_through_redis(builder, image, redis, monkeypatch):
    monkeypatch.setenv("WHERE", redis.url)
    assert builder.configure(remote={"env": "WHERE"}, image=image, container={"network": "host"}).build() == [0, 1]
    shutil.rmtree(user_dirs.cache_folder() / "compilers")
    assert builder.build() == [1, 0]
    assert "warning" not in builder.log_text and redis.password not in builder.log_text
    assert redis.password in remote_passwords(builder.plan.jobs["a"])


@pytest.mark.parametrize("through_redis", [False, True])
def test_sccache_hits_from_the_disk_or_through_redis(builder, redis, tmp_path, monkeypatch, through_redis):
    features = subprocess.run([require_program("sccache"), "--help"], capture_output=True, text=True).stdout
    if through_redis and not re.search(r"Redis:\s+true", features):
        missing("this sccache was built without Redis; conda-forge's has it")
    monkeypatch.setenv("WHERE", redis.url)
    # In a folder that stays the same, as a container's does.
    script = f"cp a.cpp {tmp_path}; cd {tmp_path}; {COMPILE.format('a')}"
    assert builder.configure("sccache", {"env": "WHERE"} if through_redis else None).build(script) == [0, 1]
    if through_redis:
        shutil.rmtree(user_dirs.cache_folder() / "compilers")
    assert builder.build(script) == [1, 0] and "warning" not in builder.log_text


@BOTH_TOOLS
@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("redis://:mistyped@127.0.0.1:{closed}", "cannot be reached"),
        ("redis://default:mistyped@{redis}", "check its address and password"),
        ("redis://:mistyped/@{redis}", "percent-encoded"),
        ("", "WHERE is not set"),
    ],
)
def test_a_redis_that_cannot_be_used_warns_and_the_build_goes_on(builder, redis, monkeypatch, tool, address, message):
    monkeypatch.setenv("WHERE", address.format(closed=free_port(), redis=redis.address))
    assert builder.configure(tool, {"env": "WHERE"}).build() == [0, 1]
    assert message in builder.log_text and "mistyped" not in builder.log_text


@BOTH_TOOLS
def test_the_counts_are_a_stages_own_and_are_reported_after_a_failure(builder, tool):
    first, second = [], []
    with pytest.raises(StageFailed), builder.configure(tool).steps(first) as one, builder.steps(second) as other:
        one(COMPILE.format("a"))
        other(f"{COMPILE.format('b')}; {COMPILE.format('b')}; {COMPILE.format('b')}")
        raise StageFailed("step 2 exited with status 1")
    assert (first, second) == ([0, 1], [2, 1])


def test_an_image_without_the_tool_warns_and_builds(builder, docker, image):
    with derived_image(docker, image, "rm /usr/bin/ccache") as bare:
        assert builder.configure(image=bare, container={"network": "none"}).build() == []
    assert "building without ccache: it is not installed in the image" in builder.log_text


def test_a_forks_build_gets_no_cache(builder, image):
    builder.configure(image=image, container={"network": "none"}, fork=True)
    assert builder.build('test -z "$CMAKE_CXX_COMPILER_LAUNCHER"; test ! -e /ci-lib-compilers') == []


@BOTH_TOOLS
def test_a_wrapper_hits_until_the_compiler_behind_it_changes(builder, tmp_path, monkeypatch, tool):
    wrapper = tmp_path / "bin/mpicxx"
    backend = tmp_path / "backend"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {backend} "$@"\n')
    backend.write_text('#!/bin/sh\nexec g++ "$@"\n')
    for program in wrapper, backend:
        program.chmod(0o755)
    monkeypatch.setenv("PATH", path_with(wrapper.parent))
    script = f"cp a.cpp {tmp_path}; cd {tmp_path}; $CMAKE_CXX_COMPILER_LAUNCHER mpicxx -c a.cpp -o a.o"
    builder.configure(tool)
    assert [builder.build(script), builder.build(script)] == [[0, 1], [1, 0]]

    backend.write_text('#!/bin/sh\nexec g++ -fwrapv "$@"\n')

    assert builder.build(script) == [0, 1]


def test_images_share_the_objects_of_one_compiler_but_not_those_of_one_wrapper(builder, docker, image):
    install_wrapper = r"""printf '#!/bin/sh\nexec /opt/backend "$@"\n' > /usr/bin/hipcc; chmod +x /usr/bin/hipcc"""
    script = f"{COMPILE.format('a')}; $CMAKE_CXX_COMPILER_LAUNCHER hipcc -c b.cpp"
    counts = []
    for backend in "g++", "gcc":
        with derived_image(docker, image, f"{install_wrapper}; ln -s /usr/bin/{backend} /opt/backend") as derived:
            counts.append(builder.configure(image=derived, container={"network": "none"}).build(script))

    assert counts == [[0, 2], [1, 1]]
