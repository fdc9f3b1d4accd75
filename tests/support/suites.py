"""Pipelines that run suites of tests, and what they record."""

import json

from tests.support.gpus import fake_tool, path_with, rocminfo_text


def run_suite(project, *, stage=None, options=None, **suite):
    """Run a pipeline whose only stage, `test`, has this one suite. Return the stage's result."""
    project.configure({"test": {"tests": {"all": suite}, **(stage or {})}})
    return project.run(**(options or {})).stages["test"]


def result_lines(project, pattern="test*"):
    """Return the lines of the last run's files of results, for the stages whose ids match."""
    paths = sorted(project.latest.glob(f"tests/{pattern}.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def results_by_id(project, pattern="test*"):
    lines = result_lines(project, pattern)
    results = {line["id"]: line for line in lines}
    assert len(results) == len(lines), "a test has two results"
    return results


def verdicts(project, pattern="test*"):
    """Return each test's status, followed by its cause if it has one: "failed: timeout"."""
    return {
        test_id: ": ".join(filter(None, [line["status"], line["cause"]]))
        for test_id, line in results_by_id(project, pattern).items()
    }


def write_programs(project, **scripts):
    """Write each script as a program in the folder `t`, and return the keys of a suite that runs them."""
    for name, script in scripts.items():
        project.write(f"t/{name}", f"#!/bin/bash\n{script}\n", mode=0o755)
    return {"runner": "programs", "path": "t/*"}


def write_ctest_programs(project, **scripts):
    """Do the same for the runner `ctest`."""
    write_programs(project, **scripts)
    project.write("t/CTestTestfile.cmake", "".join(f"add_test({name} ./{name})\n" for name in scripts))
    return {"runner": "ctest", "path": "t"}


def fake_gpus(tmp_path, monkeypatch, count):
    """Give this machine `count` AMD cards, and return the folder of the stand-in for rocminfo."""
    folder = fake_tool(tmp_path / "gpu-tools", "rocminfo", rocminfo_text(*["gfx942"] * count))
    monkeypatch.setenv("PATH", path_with(folder))
    return folder
