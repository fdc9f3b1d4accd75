"""A stage's `tests` and `shards`, and `fail_fast`."""

import pytest

from ci_lib.config import conditions


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("{runner: ctets, path: x}", "should be 'ctest', 'gtest', 'pytest' or 'programs'"),
        ("{path: x}", "missing key 'runner'"),
        ("{runner: gtest}", "a suite needs either 'package' or 'path'"),
        ("{runner: gtest, package: p}", "'package' goes with the runner ctest"),
        ("{runner: ctest, package: p}", "unknown package 'p'"),
        ("{runner: ctest, path: [a, b]}", "the runner ctest takes one folder"),
        ("{runner: ctest, path: x, args: [-R, a]}", "'args' cannot hold CTest's -R; use the key 'include'"),
        ("{runner: ctest, path: x, args: -LE slow}", "'args' cannot hold CTest's -LE; use the key 'exclude_labels'"),
        ("{runner: ctest, path: x, args: -j8}", "'args' cannot hold CTest's -j; use the key 'workers'"),
        ("{runner: gtest, path: ../x}", "'../x' is not a path in the workspace"),
        ("{runner: gtest, path: '!x'}", "a glob with '!' only takes files away"),
        ("{runner: gtest, path: x, label: a}", "Did you mean 'labels'?"),
        ("{runner: gtest, path: x, labels: a}", "the tests of gtest have no labels"),
        ("{runner: gtest, path: x, workers: 0}", "'0' is not a number from 1 to 999"),
        ("{runner: gtest, path: x, timeout: 5}", "'5' is not a duration"),
        ("{runner: gtest, path: x, gpus_per_test: 2}", "'gpus_per_test' goes with the stage's 'gpu'"),
        ("{runner: gtest, path: x, when: nightly}", "unknown name 'nightly'"),
        ("{runner: gtest, path: x, quarantine: {test: a, reason: r, until: 2027-3-1}}", "'2027-3-1' is not a date"),
    ],
)
def test_a_wrong_suite_is_refused_at_its_line(config, suite, message):
    problem = config.problem(f"stages:\n  test:\n    tests:\n      all: {suite}")
    assert problem.startswith("ci.yaml:6:")
    assert message in problem


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("run: x, shards: 2", "'shards' splits a stage's 'tests', and this stage has none"),
        ("shards: 2, outputs: x, tests: {all: {runner: gtest, path: x}}", "'outputs' cannot go with 'shards'"),
        (
            "gpu: {vendor: amd, count: 2}, tests: {all: {runner: gtest, path: x, gpus_per_test: 4}}",
            "each test needs 4 GPUs, but gpu.count is 2",
        ),
    ],
)
def test_suites_must_fit_their_stage(config, keys, message):
    assert message in config.problem(f"stages: {{test: {{{keys}}}}}")


@pytest.mark.parametrize(("word", "holds"), [("true", True), ("false", False)])
def test_fail_fast_takes_a_boolean(config, word, holds):
    pipeline = config.load(f"fail_fast: {word}\nstages: {{test: {{run: x}}}}")
    assert conditions.holds(pipeline.fail_fast, {}) is holds


@pytest.mark.parametrize(("word", "boolean"), [("yes", "true"), ("no", "false")])
def test_yes_and_no_are_refused_with_what_to_write(config, word, boolean):
    problem = config.problem(f"fail_fast: {word}\nstages: {{test: {{run: x}}}}")
    assert problem == f"ci.yaml:3:12: a condition does not know '{word}'; write {boolean}"


def test_a_suite_without_a_name_is_one_problem(config):
    assert "needs a name" in config.problem("stages: {test: {tests: {runner: pytest, path: x}}}")
