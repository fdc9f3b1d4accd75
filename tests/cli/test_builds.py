"""The `builds` commands."""

import json

import pytest
from click.testing import CliRunner

from ci_lib.cli import cli
from ci_lib.cli.options import Settings
from ci_lib.costs.access import add_builds
from ci_lib.database.settings import default_database
from tests.costs.records import STAGE, record


@pytest.fixture
def ask(project, monkeypatch):
    """A function that runs a `builds` command in this process, and returns its output."""
    project.configure({"build": {"matrix": {"ARCH": ["a", "b"]}, "run": "true"}})
    monkeypatch.chdir(project.root)

    def run(*arguments):
        result = CliRunner().invoke(cli, ["builds", *arguments], obj=Settings(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture
def history():
    first, second, removed = (STAGE._replace(stage=stage) for stage in ("build.a", "build.b", "removed"))
    records = [
        record(1, {"gemm.c": 60, "odd\x1b[2J.c": 30}, name=first, **{"lib.a": 1_000, "tests.a": 5}),
        record(2, {"gemm.c": 90, "odd\x1b[2J.c": None}, name=first, **{"lib.a": 1_500}),
        record(3, {"gemm.c": 45}, name=second, **{"lib.b": 7}),
        record(0, {"old.c": 500}, name=removed),
    ]
    add_builds(default_database(), records)


def columns(text, *keys):
    return [tuple(item[key] for key in keys) for item in json.loads(text)]


def test_sizes_come_with_their_changes(ask, history):
    sizes = columns(ask("sizes", "lib", "--json"), "package", "size", "previous_size")
    assert sizes == [("lib.b", 7, None), ("lib.a", 1_500, 1_000), ("lib.a", 1_000, None)]

    _headings, row = ask("sizes", "--stage", "build.a", "--limit", "1").splitlines()
    assert "+50.0% (+500 B)" in row


def test_times_are_totals_or_those_of_one_file(ask, history):
    totals = columns(ask("times", "--stage", "build", "--json"), "run", "seconds", "compiled", "cache_hits")
    assert totals == [("3", 45, 1, 0), ("2", 90, 1, 1), ("1", 90, 2, 0)]
    assert "1m 30s" in ask("times")

    of_file = columns(ask("times", "gemm.c", "--json"), "stage", "seconds")
    assert of_file == [("build.b", 45), ("build.a", 90), ("build.a", 60)]
    assert "gemm.c.o" in ask("times", "gemm.c")


def test_the_slowest_files_are_those_of_todays_stages(ask, history):
    assert columns(ask("slowest", "--json"), "seconds", "run") == [(90, "2"), (45, "3"), (30, "1")]
    assert "\x1b" not in ask("slowest")


@pytest.mark.parametrize("command", [["sizes"], ["times"], ["times", "gemm.c"], ["slowest"]])
def test_an_empty_history_is_said_to_be_so(ask, command):
    assert ask(*command, "--json") == "[]\n"
    assert "recorded" in ask(*command)
