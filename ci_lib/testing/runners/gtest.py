"""The runner `gtest`: each case of a GoogleTest program is one test.

What a program prints shows which case is running, and so which one crashed or hangs. Its XML report has the verdicts.
"""

import re
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

from ci_lib.errors import StageFailed
from ci_lib.results.tests import Cause, TestStatus
from ci_lib.testing import junit
from ci_lib.testing.capture import likely_message
from ci_lib.testing.launcher import REPORT
from ci_lib.testing.model import Outcome, Test, describe_exit, failure
from ci_lib.testing.queries import LISTING_SECONDS, Answer, ask_each
from ci_lib.testing.runners.base import Judge, SuiteContext
from ci_lib.testing.runners.batch import Batch
from ci_lib.testing.runners.batches import BatchRunner
from ci_lib.testing.runners.finding import find_programs, script_to_run_each

# Each of these would drop cases, or the lines that announce them, without a word.
_PREAMBLE = (
    "unset GTEST_FILTER GTEST_TOTAL_SHARDS GTEST_SHARD_INDEX GTEST_SHARD_STATUS_FILE GTEST_REPEAT GTEST_FLAGFILE"
    " GTEST_FAIL_FAST GTEST_BRIEF GTEST_LIST_TESTS TESTBRIDGE_TEST_ONLY TESTBRIDGE_TEST_RUNNER_FAIL_FAST\n"
)
_START = "[ RUN      ] "
_END = re.compile(r"\[(?P<word>       OK |  FAILED  |  SKIPPED )\] (?P<rest>.*)")
_MILLISECONDS = re.compile(r" \((\d+) ms\)\s*$")
_STATUS_BY_WORD = {"OK": TestStatus.PASSED, "FAILED": TestStatus.FAILED, "SKIPPED": TestStatus.SKIPPED}
# A failure is announced like this. Outside a case, it is that of an environment or of a suite's set-up.
_FAILURE_LINE = re.compile(r"(?::\d+|unknown file): Failure\s*$")
# In a filter these characters have a meaning, and nothing escapes them.
_FILTER_SYNTAX = re.compile(r"[:\-\n\r]")
_LEAST_LISTING_SECONDS = 60


class GoogleTestRunner(BatchRunner):
    def __init__(self, context: SuiteContext) -> None:
        super().__init__(context)
        self._paths: dict[str, str] = {}
        self._program_by_test: dict[str, str] = {}

    def list_tests(self) -> list[Test]:
        self._paths = find_programs(self.context)
        programs = list(self._paths)
        # The list is read from the report, since whatever `main` prints would be mixed into the one on the console.
        scripts = [_script(self.context, path, "--gtest_list_tests") for path in self._paths.values()]
        seconds = max(self.context.timeout_seconds or LISTING_SECONDS, _LEAST_LISTING_SECONDS)
        tests_by_program: dict[str, list[Test]] = {program: [] for program in programs}
        for index, answer in ask_each(self.context.launcher, scripts, self.context.workers.preambles, seconds):
            tests_by_program[programs[index]] = self._read_listing(programs[index], answer)
        return [test for tests in tests_by_program.values() for test in tests]

    def script_for_shell(self) -> str:
        return script_to_run_each(self.context)

    def program_of(self, test_id: str) -> str:
        return self._program_by_test[test_id]

    def new_batch(self, test_ids: list[str], judge: Judge) -> Batch:
        program = self.program_of(test_ids[0])
        return _Cases(self.context, test_ids, judge, program, self._paths[program])

    def _read_listing(self, program: str, answer: Answer) -> list[Test]:
        if answer.exit_status:
            ending = "timed out" if answer.has_timed_out else describe_exit(answer.exit_status)[1]
            return [_unlisted_program(program, f"it {ending}", answer.output)]
        try:
            test_ids = dict.fromkeys(_id_of(program, case) for case in junit.read_cases(answer.report, program))
        except StageFailed:
            return [_unlisted_program(program, "it wrote no list, so it may be no GoogleTest program", answer.output)]
        if not test_ids and not self.context.suite.args:
            return [_unlisted_program(program, "it has none", answer.output)]
        self._program_by_test.update(dict.fromkeys(test_ids, program))
        return [Test(test_id) for test_id in test_ids]


def _unlisted_program(program: str, reason: str, output: str) -> Test:
    message = f"its cases cannot be listed: {reason}"
    if output:
        message += f": {likely_message(output)}"
    return Test(program, outcome=failure(Cause.NOT_STARTED, message, output))


def _id_of(program: str, case: junit.Case) -> str:
    return f"{program}:{case.suite}.{case.name}"


def _script(context: SuiteContext, path: str, flag: str) -> str:
    # Our flags come last, so that they override the suite's own.
    flags = f"{flag} --gtest_color=no --gtest_output=xml:{REPORT}"
    return f"{_PREAMBLE}exec {shlex.quote(path)} {context.quoted_args} {flags}"


class _Cases(Batch):
    """One process of a GoogleTest program."""

    def __init__(self, context: SuiteContext, test_ids: list[str], judge: Judge, program: str, path: str) -> None:
        super().__init__(context, test_ids, judge)
        self._program = program
        self._path = path
        self._wanted_ids = set(test_ids)
        self._report_pieces: list[bytes] = []

    def script(self) -> str:
        names = [_FILTER_SYNTAX.sub("?", self._name_of(test_id)) for test_id in self.test_ids]
        # One argument holds only 128 kB.
        flag_file = self.write_file(f"--gtest_filter={':'.join(names)}\n")
        return _script(self.context, self._path, f"--gtest_flagfile={shlex.quote(flag_file)}")

    def read_report(self, data: bytes) -> None:
        self._report_pieces.append(data)

    def read_line(self, line: str) -> None:
        if self.current_id is None:
            self._read_line_between_cases(line)
            return
        ending = _END.search(line)
        if ending and self._is_about_current_case(ending["rest"]):
            # A case whose last line has no newline shares that line with the announcement.
            if ending.start():
                self.output.add_line(line[: ending.start()])
            self._end_case(_STATUS_BY_WORD[ending["word"].strip()], ending["rest"])
        else:
            self.output.add_line(line)

    def finish(self, exit_status: int) -> bool:
        cases = self._read_cases()
        if cases is None:
            return False
        # With a whole report, a case whose end was not announced has ended all the same.
        if self.current_id is not None:
            self.end(Outcome(TestStatus.PASSED))
        has_failure = False
        for case in cases:
            has_failure |= case.status is TestStatus.FAILED
            test_id = _id_of(self._program, case)
            if test_id in self._wanted_ids:
                self.outcomes[test_id] = self._outcome_from_report(test_id, case)
            elif case.status is TestStatus.FAILED:
                self.has_failure_outside_tests = True
        return exit_status == int(has_failure)

    def _name_of(self, test_id: str) -> str:
        return test_id.removeprefix(f"{self._program}:")

    def _read_line_between_cases(self, line: str) -> None:
        _, is_start, name = line.rpartition(_START)
        test_id = f"{self._program}:{name.rstrip()}"
        if is_start and test_id in self._wanted_ids:
            self.begin(test_id)
            return
        self.has_failure_outside_tests |= bool(_FAILURE_LINE.search(line))
        self.output.add_line(line)

    def _is_about_current_case(self, announced: str) -> bool:
        name = self._name_of(self.current_id or "")
        return announced.startswith(name) and announced[len(name) : len(name) + 1] in ("", " ", ",", "\r")

    def _end_case(self, status: TestStatus, announced: str) -> None:
        milliseconds = _MILLISECONDS.search(announced)
        outcome = Outcome(status, seconds=int(milliseconds[1]) / 1000 if milliseconds else 0)
        if status is TestStatus.FAILED:
            outcome = replace(outcome, cause=Cause.FAILURE, message=likely_message(str(self.output)))
        self.end(outcome)

    def _read_cases(self) -> list[junit.Case] | None:
        """Return the cases in the report, or None if there is no whole one."""
        with tempfile.NamedTemporaryFile(prefix="ci-lib-") as file:
            file.writelines(self._report_pieces)
            file.flush()
            try:
                return list(junit.read_cases(Path(file.name), self._program))
            except StageFailed:
                return None

    def _outcome_from_report(self, test_id: str, case: junit.Case) -> Outcome:
        announced = self.outcomes.get(test_id)
        if announced and announced.status is TestStatus.FAILED:
            return announced
        output = announced.output if announced else ""
        if case.status is TestStatus.FAILED:
            return failure(Cause.FAILURE, case.message.strip(), output or case.output, case.seconds)
        return Outcome(case.status, case.seconds, message=case.message.strip(), output=output)
