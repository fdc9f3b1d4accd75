"""A plugin that the runner `pytest` loads into the pytest of a stage. It is never imported by ci-lib itself.

It picks the tests that are asked for, and writes what happens to them as lines of JSON. It runs in the stage's own
Python, so it uses nothing newer than Python 3.7 and pytest 6.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.reports import CollectReport

# These are removed, so that a pytest which a test starts does not take them for its own.
_REPORT_PATH = os.environ.pop("CI_LIB_PYTEST_REPORT")
_CHOICE_PATH = os.environ.pop("CI_LIB_PYTEST_CHOICE", None)
# Open it once, since a test may change the rules for files, or fill the table of open ones.
_REPORT = open(_REPORT_PATH, "w", encoding="ascii")  # noqa: SIM115
_PROCESS_ID = os.getpid()


def _read_choice(path: str) -> tuple[set[str], set[Path]]:
    """Return the ids of the chosen tests, and their files with all the folders above them."""
    choice = json.loads(Path(path).read_text(encoding="ascii"))
    paths = set()
    for file in map(Path, choice["files"]):
        paths.update([file, *file.parents])
    return set(choice["ids"]), paths


_CHOSEN_IDS, _CHOSEN_PATHS = _read_choice(_CHOICE_PATH) if _CHOICE_PATH else (set(), set())


def _path_of(node: Any) -> Path:
    # pytest 6 has only `fspath`.
    return Path(getattr(node, "path", None) or node.fspath)


def _tell(event: str, **details: object) -> None:
    # A test may fork, and its child may then run on into pytest's own code.
    if os.getpid() == _PROCESS_ID:
        _REPORT.write(json.dumps({"event": event, **details}) + "\n")
        _REPORT.flush()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    """Keep pytest-xdist from starting workers of its own, which would share the GPUs of one of ours."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0
        config.option.dist = "no"


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: Any) -> CollectReport | None:
    """Pass over the files and folders that hold no chosen test. They may be slow to import, or broken."""
    if _CHOICE_PATH and _can_be_passed_over(collector) and _path_of(collector) not in _CHOSEN_PATHS:
        return CollectReport(collector.nodeid, "passed", None, [])
    return None


def _can_be_passed_over(collector: Any) -> bool:
    """Return whether this is a file or a folder in which pytest does not look for one of its arguments."""
    session = collector.session
    # Folders are collectors since pytest 8. Before that, a package passed for a file.
    if isinstance(collector, getattr(pytest, "Directory", ())):
        return not session.isinitpath(_path_of(collector), with_parents=True)
    if isinstance(collector, pytest.Package) or not isinstance(collector, pytest.File):
        return False
    return not any(f"{_path_of(collector).name}::" in argument for argument in session.config.args)


def pytest_collectreport(report: Any) -> None:
    if report.failed or report.skipped:
        _tell("uncollected", id=report.nodeid, failed=report.failed, text=report.longreprtext)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    if _CHOICE_PATH:
        items[:] = [item for item in items if item.nodeid in _CHOSEN_IDS]


def pytest_collection_finish(session: Any) -> None:
    if _CHOICE_PATH:
        return
    for item in session.items:
        markers = sorted({marker.name for marker in item.iter_markers()})
        _tell("collected", id=item.nodeid, file=str(_path_of(item)), markers=markers)
    _tell("listed")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    _tell("start", id=item.nodeid)
    call: Any = yield
    # `pytest.exit` and an interruption arrive as exceptions. The test has then not ended.
    if call.excinfo is None:
        _tell("end")


def pytest_runtest_logreport(report: Any) -> None:
    message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    if report.skipped:
        is_expected_failure = hasattr(report, "wasxfail")
        message = f"expected to fail: {report.wasxfail}" if is_expected_failure else str(report.longrepr[-1])
    # Each phase repeats the output of the phases before it.
    sections = [text for title, text in report.sections if title.endswith(report.when)]
    _tell(
        "phase",
        # A report of a subtest has a context, and its skip is not that of the whole test.
        outcome="passed" if report.skipped and hasattr(report, "context") else report.outcome,
        seconds=report.duration,
        message=message,
        traceback="" if report.passed or report.skipped else report.longreprtext,
        output="".join(sections),
    )


def pytest_sessionfinish() -> None:
    _tell("finish")
