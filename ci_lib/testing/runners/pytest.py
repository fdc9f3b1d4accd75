"""The runner `pytest`. A plugin of ours, `pytest_plugin.py`, picks the tests and reports on them."""

import io
import json
import os
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files as resource_files

from ci_lib.errors import StageFailed
from ci_lib.results.tests import Cause, TestStatus
from ci_lib.testing.capture import likely_message
from ci_lib.testing.launcher import MESSAGES, REPORT
from ci_lib.testing.model import Outcome, Test, describe_exit, failure
from ci_lib.testing.queries import ask
from ci_lib.testing.runners.base import Judge, SuiteContext
from ci_lib.testing.runners.batch import Batch
from ci_lib.testing.runners.batches import BatchRunner

_PLUGIN = "ci_lib_pytest_plugin"
# With these statuses pytest has collected all that it could: it had no trouble, some with a file, or found nothing.
_STATUSES_AFTER_LISTING = (0, 1, 2, 5)
_NOTHING_COLLECTED_STATUS = 5


@dataclass(frozen=True, slots=True)
class _Event:
    """A line from the plugin. Which of the keys it has depends on `event`."""

    event: str
    id: str = ""
    file: str = ""
    markers: Sequence[str] = ()
    failed: bool = False
    text: str = ""
    outcome: str = ""
    seconds: float = 0
    message: str = ""
    traceback: str = ""
    output: str = ""


def _parse_event(line: bytes) -> _Event | None:
    """Return None for a line that a crash has cut short or damaged."""
    try:
        return _Event(**json.loads(line))
    except (ValueError, TypeError):
        return None


class PytestRunner(BatchRunner):
    usual_start_seconds = 0.5
    can_ask_for_more = True

    def __init__(self, context: SuiteContext) -> None:
        super().__init__(context)
        plugin_source = (resource_files(__package__) / "pytest_plugin.py").read_text()
        self._plugin_folder = os.path.dirname(context.launcher.write_file(f"{_PLUGIN}.py", plugin_source))
        self._file_by_test: dict[str, str] = {}

    def list_tests(self) -> list[Test]:
        # With a limit on failures, one file that cannot be imported would hide the tests of all later ones.
        script = self.context.workers.preambles[0] + self._script("--collect-only --maxfail=0")
        reply = ask(self.context.launcher, script)
        tests: dict[str, Test] = {}
        is_whole = False
        has_failed_file = False
        for event in filter(None, map(_parse_event, io.BytesIO(reply.report))):
            if event.event == "collected":
                # The tests of one file share one string.
                self._file_by_test[event.id] = sys.intern(event.file)
                tests[event.id] = Test(event.id, labels=tuple(event.markers))
            elif event.event == "uncollected":
                name = event.id or "pytest"
                tests[name] = Test(name, outcome=_outcome_of_uncollected(event))
                has_failed_file |= event.failed
            elif event.event == "listed":
                is_whole = True

        is_explained = reply.exit_status in (0, _NOTHING_COLLECTED_STATUS) or has_failed_file
        if not is_whole or reply.exit_status not in _STATUSES_AFTER_LISTING or not is_explained:
            ending = "timed out" if reply.exit_status is None else describe_exit(reply.exit_status)[1]
            self.context.note(reply.output)
            raise StageFailed(
                f"suite {self.context.name}: pytest {ending} while it listed the tests: {likely_message(reply.output)}"
            )
        return list(tests.values())

    def script_for_shell(self) -> str:
        return self._command('"$@"')

    def program_of(self, test_id: str) -> str:
        return "pytest"

    def new_batch(self, test_ids: list[str], judge: Judge) -> Batch:
        return _Session(self.context, test_ids, judge, self._file_by_test, self._script())

    def _script(self, options: str = "") -> str:
        """Return a script that starts pytest. Every process gets the same paths, since ids and settings follow them."""
        return f"""
            export CI_LIB_PYTEST_REPORT={REPORT}
            export PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{shlex.quote(self._plugin_folder)}
            # Parameters that come from a set would otherwise get other ids in each process.
            export PYTHONHASHSEED=${{PYTHONHASHSEED:-0}}
            {self._command(f"-p {_PLUGIN} {options}")}
        """

    def _command(self, options: str) -> str:
        """Return the lines of bash that become pytest, with these options after the suite's own."""
        paths = shlex.join(map(self._argument_for, self.context.suite.path))
        return f"""
            # `python3 -m` comes second, since it lets the workspace's sources hide an installed package.
            if command -v pytest >/dev/null; then pytest=(pytest); else pytest=(python3 -m pytest); fi
            exec "${{pytest[@]}}" {self.context.quoted_args} {options} {paths}
        """

    def _argument_for(self, path: str) -> str:
        is_package_name = "--pyargs" in self.context.suite.args and "/" not in path
        return path if is_package_name else self.context.resolve(path)


def _outcome_of_uncollected(event: _Event) -> Outcome:
    last_line = event.text.strip().rpartition("\n")[2]
    if event.failed:
        return failure(Cause.NOT_STARTED, f"it cannot be collected: {last_line.removeprefix('E ').strip()}", event.text)
    return Outcome(TestStatus.SKIPPED, message=last_line)


def _message_of(event: _Event) -> str:
    return event.message or likely_message(event.traceback)


class _Session(Batch):
    """One process of pytest."""

    def __init__(
        self, context: SuiteContext, test_ids: list[str], judge: Judge, file_by_test: Mapping[str, str], script: str
    ) -> None:
        super().__init__(context, test_ids, judge)
        self._file_by_test = file_by_test
        self._script = script
        self._unfinished_event = bytearray()
        self._outcome = Outcome(TestStatus.PASSED)
        self._has_finished = False

    def script(self) -> str:
        files = {self._file_by_test[test_id] for test_id in self.test_ids + self.reserve_ids}
        choice = {"ids": self.test_ids, "reserve": self.reserve_ids, "files": sorted(files)}
        exports = f"export CI_LIB_PYTEST_CHOICE={shlex.quote(self.write_file(json.dumps(choice)))}\n"
        if self.reserve_ids:
            exports += f"export CI_LIB_PYTEST_REPLIES={MESSAGES}\n"
        return exports + self._script

    def read_report(self, data: bytes) -> None:
        self._unfinished_event += data
        if b"\n" not in data:
            return
        *lines, self._unfinished_event = self._unfinished_event.split(b"\n")
        for line in lines:
            event = _parse_event(bytes(line))
            if event:
                self._handle(event)

    def read_line(self, line: str) -> None:
        # The console is a pipe of its own, so which test a line belongs to is not known.
        self.output_outside_tests.add_line(line)

    def finish(self, exit_status: int) -> bool:
        if not self._has_finished or self.current_id is not None:
            if self.current_id is not None:
                # After a crash, Python's dump of the stack is on the console.
                self._add_output(str(self.output_outside_tests))
            return False
        if not self.outcomes:
            return exit_status == _NOTHING_COLLECTED_STATUS
        has_failure = any(outcome.cause == Cause.FAILURE for outcome in self.outcomes.values())
        return exit_status == int(has_failure)

    def _handle(self, event: _Event) -> None:
        if event.event == "start":
            self._outcome = Outcome(TestStatus.PASSED)
            self.begin(event.id)
        elif event.event == "phase" and self.current_id is not None:
            self._add_phase(event)
        elif event.event == "end" and self.current_id is not None:
            self._end_test()
        elif event.event == "more":
            self.is_asking_for_more = True
        elif event.event == "finish":
            self._has_finished = True

    def _add_phase(self, event: _Event) -> None:
        """Add the set-up, the call, the teardown or a subtest to the test's outcome. A failure outranks a skip."""
        self._add_output(event.traceback)
        self._add_output(event.output)
        if event.outcome == "rerun":
            self._start_over(event)
            return
        outcome = replace(self._outcome, seconds=self._outcome.seconds + event.seconds)
        if outcome.status is not TestStatus.FAILED:
            if event.outcome == "failed":
                outcome = replace(outcome, status=TestStatus.FAILED, cause=Cause.FAILURE, message=_message_of(event))
            elif event.outcome == "skipped":
                outcome = replace(outcome, status=TestStatus.SKIPPED, message=event.message)
        self._outcome = outcome

    def _start_over(self, event: _Event) -> None:
        """Note a failure after which pytest-rerunfailures tries the test again."""
        attempt = failure(Cause.FAILURE, _message_of(event), str(self.output))
        self._outcome = Outcome(TestStatus.PASSED, earlier_failures=(*self._outcome.earlier_failures, attempt))
        self.last_change = time.monotonic()

    def _end_test(self) -> None:
        earlier_outcome = self.outcomes.get(self.current_id or "")
        # Two tests can have one id. It has failed if either has.
        if earlier_outcome and earlier_outcome.status is TestStatus.FAILED:
            self.end(earlier_outcome)
        else:
            self.end(self._outcome)

    def _add_output(self, text: str) -> None:
        for line in text.splitlines():
            self.output.add_line(line)
