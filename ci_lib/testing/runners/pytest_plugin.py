"""A plugin that the runner `pytest` loads into the pytest of a stage. It is never imported by ci-lib itself.

It picks the tests that are asked for, and writes what happens to them as lines of JSON. If it is given a reserve of
further tests, it collects those too, and asks for some of them whenever it runs out. It runs in the stage's own Python,
so it uses nothing newer than Python 3.7 and pytest 6.
"""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.reports import CollectReport

# These are removed, so that a pytest which a test starts does not take them for its own.
_REPORT_PATH = os.environ.pop("CI_LIB_PYTEST_REPORT")
_CHOICE_PATH = os.environ.pop("CI_LIB_PYTEST_CHOICE", None)
_REPLIES_PATH = os.environ.pop("CI_LIB_PYTEST_REPLIES", "")
# Open it once, since a test may change the rules for files, or fill the table of open ones.
_REPORT = open(_REPORT_PATH, "w", encoding="ascii")  # noqa: SIM115
_PROCESS_ID = os.getpid()


def _read_choice(path: str) -> tuple[set[str], list[str], set[Path]]:
    """Return the ids of the chosen tests, those of the reserve, and their files with all the folders above them."""
    choice = json.loads(Path(path).read_text(encoding="ascii"))
    paths = set()
    for file in map(Path, choice["files"]):
        paths.update([file, *file.parents])
    return set(choice["ids"]), choice["reserve"], paths


_CHOSEN_IDS, _RESERVE_IDS, _CHOSEN_PATHS = _read_choice(_CHOICE_PATH) if _CHOICE_PATH else (set(), [], set())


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
    if report.failed:
        _tell("uncollected", id=report.nodeid, failed=True, text=report.longreprtext)
    elif report.skipped:
        # A skip is a file, a line and a reason, of which pytest 6.0 cannot make a `longreprtext`.
        _tell("uncollected", id=report.nodeid, failed=False, text=str(report.longrepr[-1]))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(session: Any, items: list[Any]) -> None:
    if not _CHOICE_PATH:
        return
    kept_ids = _CHOSEN_IDS
    has_chosen_test = any(item.nodeid in _CHOSEN_IDS for item in items)
    if _RESERVE_IDS and has_chosen_test and _can_replace_loop(session):
        # The reserve stays among the session's items, since hooks and fixtures prepare for what they find there.
        kept_ids = _CHOSEN_IDS.union(_RESERVE_IDS)
        session.config.pluginmanager.register(_AskingLoop(session))
    items[:] = [item for item in items if item.nodeid in kept_ids]


def _can_replace_loop(session: Any) -> bool:
    """Return whether pytest is about to run its tests one by one, and no other plugin has a loop of its own."""
    if session.testsfailed or session.config.option.collectonly:
        return False
    for hook in session.config.hook.pytest_runtestloop.get_hookimpls():
        is_wrapper = hook.hookwrapper or getattr(hook, "wrapper", False)
        if not is_wrapper and hook.plugin_name != "main":
            return False
    return True


class _AskingLoop:
    """Runs the chosen tests, and then those of the reserve that the runner hands over.

    A test's teardown must know the next test, to keep the fixtures that both share. To ask any earlier would let that
    test wait behind a long one while other workers are idle. So the loop asks just before the last test's teardown.
    """

    def __init__(self, session: Any) -> None:
        self._session = session
        self._replies = open(_REPLIES_PATH, encoding="ascii")  # noqa: SIM115
        self._waiting_items: deque[Any] = deque()
        self._may_ask = True

    def pytest_runtestloop(self) -> bool:
        session = self._session
        # A hook cannot change the arguments of the other hooks, but a monitor can.
        session.config.pluginmanager.add_hookcall_monitoring(self._before_hook, lambda *_: None)
        self._add_tests(_CHOSEN_IDS)
        while self._waiting_items:
            item = self._waiting_items.popleft()
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self._next_item())
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
        return True

    def _before_hook(self, name: str, _hooks: object, arguments: dict[str, Any]) -> None:
        if name != "pytest_runtest_teardown" or arguments["nextitem"] is not None:
            return
        if self._session.shouldfail or self._session.shouldstop or os.getpid() != _PROCESS_ID:
            return
        # A test that a plugin runs again is torn down again.
        if self._may_ask and not self._waiting_items:
            self._ask()
        arguments["nextitem"] = self._next_item()

    def _ask(self) -> None:
        self._may_ask = False
        _tell("more")
        start, stop = map(int, self._replies.readline().split())
        self._add_tests(set(_RESERVE_IDS[start:stop]))
        self._may_ask = bool(self._waiting_items)

    def _add_tests(self, ids: set[str]) -> None:
        self._waiting_items.extend(item for item in self._session.items if item.nodeid in ids)

    def _next_item(self) -> Any:
        return self._waiting_items[0] if self._waiting_items else None


def pytest_collection_finish(session: Any) -> None:
    if _CHOICE_PATH:
        return
    for item in session.items:
        markers = sorted({marker.name for marker in item.iter_markers()})
        _tell("collected", id=item.nodeid, file=str(_path_of(item)), markers=markers)
    _tell("listed")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, Any, None]:
    _tell("start", id=item.nodeid)
    call = yield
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
