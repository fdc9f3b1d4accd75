"""Processes of the real pytest that are handed further tests as they go."""

import json
from collections import defaultdict

import pytest

from tests.support.suites import fake_gpus, run_suite, verdicts

SUITE = {"runner": "pytest", "path": "checks", "workers": 2, "timeout": "2m"}
FIVE_TESTS = "import pytest\n@pytest.mark.parametrize('number', range(5))\ndef test(number): pass\n"

# It notes each teardown and each set-up of the session's fixture in a file.
CONFTEST = """
import json, os, pytest

def note(**details):
    with open(os.environ["NOTES"], "a") as notes:
        notes.write(json.dumps({"process": os.getpid(), **details}) + "\\n")

@pytest.fixture(scope="session", autouse=True)
def device():
    note(card=os.environ.get("ROCR_VISIBLE_DEVICES"))

def pytest_runtest_teardown(item, nextitem):
    note(test=item.nodeid, next=None if nextitem is None else nextitem.nodeid)
"""


@pytest.fixture(autouse=True)
def notes(project, tmp_path, monkeypatch):
    """Return a function that reads the notes of `CONFTEST`, as one list for each process."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    project.write("checks/conftest.py", CONFTEST)

    def read():
        notes_by_process = defaultdict(list)
        for note in map(json.loads, (tmp_path / "notes").read_text().splitlines()):
            notes_by_process[note["process"]].append(note)
        return list(notes_by_process.values())

    return read


def failed_ids(project):
    return {test_id for test_id, verdict in verdicts(project).items() if verdict != "passed"}


def test_each_worker_keeps_one_process_with_its_card_and_its_fixtures(project, tmp_path, monkeypatch, notes):
    fake_gpus(tmp_path, monkeypatch, 2)
    for name in "abcdef":
        project.write(f"checks/test_{name}.py", FIVE_TESTS)

    assert run_suite(project, stage={"gpu": {"vendor": "amd", "count": 2}}, **SUITE).status == "passed"

    (first_set_up, *first_teardowns), (second_set_up, *second_teardowns) = notes()
    assert first_set_up["card"] != second_set_up["card"]
    assert sorted(note["test"] for note in first_teardowns + second_teardowns) == sorted(verdicts(project))
    for teardowns in first_teardowns, second_teardowns:
        assert [note["next"] for note in teardowns] == [*(note["test"] for note in teardowns[1:]), None]


def test_no_test_waits_behind_a_long_one(project):
    project.write(
        "checks/test_it.py",
        """
        import glob, pathlib, time, pytest

        def test_ends_after_all_others():
            while len(glob.glob("*.done")) < 9: time.sleep(0.05)

        @pytest.mark.parametrize("number", range(9))
        def test_short(number): pathlib.Path(f"{number}.done").touch()
        """,
    )
    assert run_suite(project, **SUITE).status == "passed"


def test_a_failed_teardown_of_a_module_is_blamed_on_a_test_of_that_module(project):
    leak = "@pytest.fixture(scope='module', autouse=True)\ndef leak():\n    yield\n    raise RuntimeError('leaked')"
    project.write("checks/test_a.py", f"import pytest\ndef test(): pass\n{leak}")
    project.write("checks/test_b.py", FIVE_TESTS)
    run_suite(project, **SUITE)
    assert failed_ids(project) == {"checks/test_a.py::test"}


def test_a_retry_runs_alone_in_a_fresh_process(project, notes):
    project.write("checks/test_a.py", FIVE_TESTS)
    project.write("checks/test_b.py", "import os\ndef test(): assert os.path.exists('tried') or os.mkdir('tried')")
    project.write("checks/test_c.py", FIVE_TESTS)

    assert run_suite(project, **SUITE, retries=1).status == "passed"

    assert verdicts(project)["checks/test_b.py::test"] == "flaky: failure"
    assert ["checks/test_b.py::test"] in [[note["test"] for note in process[1:]] for process in notes()]


def test_a_file_that_is_only_in_the_reserve_gets_no_other_test_blamed(project):
    project.write("checks/test_a.py", "def test_1(): pass\ndef test_2(): pass")
    # It can be imported only for the listing.
    project.write("checks/test_b.py", "import os\nos.mkdir('imported')\ndef test(): pass")
    assert run_suite(project, **SUITE).reason.startswith("1 of 3 tests failed")
    assert failed_ids(project) == {"checks/test_b.py::test"}


def test_a_plugin_with_a_loop_of_its_own_runs_each_test_once(project, notes):
    loop = """
@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    if not session.config.option.collectonly:
        for item in session.items: item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return True
"""
    project.write("checks/conftest.py", CONFTEST + loop)
    project.write("checks/test_it.py", FIVE_TESTS)

    assert run_suite(project, **SUITE).status == "passed"

    assert sorted(note["test"] for process in notes() for note in process if "test" in note) == sorted(
        verdicts(project)
    )
