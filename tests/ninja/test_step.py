"""The `ninja` step, with real Ninja: its jobs, its failures and its times."""

import json

import pytest

from ci_lib.database.settings import default_database
from ci_lib.ninja.jobs import parse_resources
from tests.costs.records import times_of
from tests.support.parts import require_program
from tests.support.selection import CONFIGURE, append, record_main, require_build_tools, write_sources

GIGABYTE = 1 << 30


def build_with(project, command, **keys):
    require_program("ninja")
    project.write("build/build.ninja", f"rule make\n  command = {command}\nbuild gemm.o: make\n")
    return project.configure({"build": {"run": [{"ninja": {"folder": "build", **keys}}]}}).run().stages["build"]


@pytest.mark.parametrize(
    ("limits", "jobs"),
    [
        (f"cores 64\nmemory {256 * GIGABYTE}", 64),
        (f"cores 64\nmemory {256 * GIGABYTE}\nmemory {9 * GIGABYTE}", 4),
        (f"cores 64\nquota 250000 100000\nmemory max\nmemory {256 * GIGABYTE}", 3),
        ("cores 64\nquota max 100000\nmemory 1000", 1),
    ],
)
def test_the_tightest_limit_bounds_the_jobs(limits, jobs):
    assert parse_resources(limits).jobs_for(2 * GIGABYTE) == jobs


def test_the_reason_is_the_first_error_of_the_compiler(project):
    project.write(
        "build/cc", "echo 'a.c:1:2: warning: odd'; echo 'a.c:3:4: error: first'; echo 'a.c:5:6: error: x'; exit 1"
    )
    assert build_with(project, "sh cc").reason == "cannot build gemm.o: a.c:3:4: error: first"


def test_a_compiler_that_was_killed_is_named_as_that(project):
    project.write("build/cc", "echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1")
    assert "the compiler of gemm.o ran out of memory" in build_with(project, "sh cc").reason


def test_an_unknown_target_is_named(project):
    assert "unknown target 'absent'" in build_with(project, "true", targets="absent").reason


@pytest.fixture
def sample(project):
    require_build_tools()
    write_sources(project)
    return project


def test_compile_times_are_compared_with_main_and_have_a_trace(sample):
    main = record_main(sample.configure({"build": {"run": [CONFIGURE, {"ninja": {"folder": "build"}}]}}))
    assert {time.main_seconds for time in main.stages["build"].compile_times.slowest} == {None}

    times = sample.run().stages["build"].compile_times
    assert times.count == 6
    (on_main,) = [time for time in main.stages["build"].compile_times.slowest if time.source == "gemm.c"]
    assert [time.main_seconds for time in times.slowest if time.source == "gemm.c"] == [on_main.seconds]
    events = json.loads((sample.latest / times.trace).read_text())["traceEvents"]
    assert {"CMakeFiles/gemm.dir/gemm.c.o", "test_gemm"} <= {event["name"] for event in events}
    page = (sample.latest / "report/index.html").read_text()
    assert "6 files compiled" in page
    assert "main has compiled too changed by" in page
    assert times_of(default_database(), "gemm.c") == {main.id: on_main.seconds}


def test_hits_of_the_compiler_cache_are_no_compile_times(sample):
    require_program("ccache")
    stage = {"compiler_cache": "ccache", "run": [CONFIGURE, {"ninja": {"folder": "build"}}]}
    sample.configure({"build": stage}).commit()
    first = sample.run()
    append(sample, "gemm.c", "int more;\n")
    sample.commit()
    second = sample.run()

    times = second.stages["build"].compile_times
    assert ([time.source for time in times.slowest], times.cache_hits) == (["gemm.c"], 5)
    assert list(times_of(default_database(), "gemm.c")) == [second.id, first.id]
    assert list(times_of(default_database(), "conv.c")) == [first.id]
