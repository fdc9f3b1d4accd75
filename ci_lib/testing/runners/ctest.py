"""The runner `ctest`. One process of CTest runs all the tests, so it keeps their fixtures, locks and order itself."""

import shlex
import uuid
from collections.abc import Sequence

from ci_lib.testing.capture import likely_message
from ci_lib.testing.ctest_entries import by_unique_id, tests_of
from ci_lib.testing.ctest_listing import Entry, Manifest, cmake_string, in_scratch_folder, list_folder, require_ctest
from ci_lib.testing.launcher import Command
from ci_lib.testing.lines import LineSplitter
from ci_lib.testing.model import Test, describe_exit, signal_name
from ci_lib.testing.queries import ask
from ci_lib.testing.runners import ctest_file
from ci_lib.testing.runners.base import Judge, Runner, SuiteContext
from ci_lib.testing.runners.ctest_output import OutputReader

# These only change what CTest prints, which ci-lib must be able to read. Many people pass them out of habit.
_DROPPED_OPTIONS = ("--output-on-failure", "--progress", "-Q", "--quiet")


class CTestRunner(Runner):
    def __init__(self, context: SuiteContext) -> None:
        super().__init__(context)
        self._owner = f"suite {context.name}"
        self._own_arguments = [argument for argument in context.suite.args if argument not in _DROPPED_OPTIONS]
        self._manifest = Manifest(folder="", entries=())
        self._entries: dict[str, Entry] = {}

    def list_tests(self) -> list[Test]:
        context = self.context
        self._manifest = context.manifest or list_folder(
            context.launcher, context.resolve(context.suite.path[0]), self._own_arguments, self._owner
        )
        self._entries = by_unique_id(self._manifest.entries)
        return tests_of(self._entries)

    def script_for_shell(self) -> str:
        context = self.context
        folder = context.manifest.folder if context.manifest else context.resolve(context.suite.path[0])
        # CTest writes into the folder that it runs in, which an installed one does not allow.
        return f"""
            scratch=$(mktemp -d)
            trap 'rm -rf "$scratch"' EXIT
            cd "$scratch"
            printf '%s\\n' {shlex.quote(f"subdirs({cmake_string(folder)})")} >CTestTestfile.cmake
            ctest --output-on-failure {context.quoted_args} "$@"
        """

    def run(self, tests: Sequence[Test], judge: Judge) -> None:
        # No test's output or command can hold these names by chance.
        prefix = f"t{uuid.uuid4().hex[:8]}-"
        names = {test.id: f"{prefix}{number}" for number, test in enumerate(tests, 1)}
        reader = OutputReader({name: test_id for test_id, name in names.items()}, self.context.new_capture, judge)
        lines = LineSplitter(reader.read_line)
        exit_statuses: list[int] = []
        command = Command(self._script(tests, names, judge), exit_statuses.append, lines.feed, kills_daemons=True)
        self.context.launcher.start(command)
        while not exit_statuses:
            self.context.launcher.wait()
            judge.poll()
        lines.flush()

        self._judge_exit(exit_statuses[0], reader, judge)

    def _judge_exit(self, exit_status: int, reader: OutputReader, judge: Judge) -> None:
        """Fail the suite if CTest has ended in a way that its verdicts do not explain."""
        require_ctest(exit_status, self._owner)
        ending = describe_exit(exit_status)[1]
        if signal_name(exit_status):
            judge.fail_suite(f"ctest {ending}")
        elif exit_status != 0 and not reader.failed_ids:
            self.context.note(str(reader.own_output))
            judge.fail_suite(f"ctest {ending}: {likely_message(str(reader.own_output))}")

    def _script(self, tests: Sequence[Test], names: dict[str, str], judge: Judge) -> str:
        launcher = self.context.launcher
        workers = self.context.workers
        arguments = ["ctest", "--verbose", "--parallel", str(workers.count)]
        timeout = self.context.timeout_seconds or self._manifest.default_timeout
        if timeout:
            arguments += ["--timeout", f"{timeout:.0f}"]
        if judge.retries:
            arguments += ["--repeat", f"until-pass:{judge.retries + 1}"]
        gpu_wrapper = None
        if workers.have_gpus:
            bash = ask(launcher, 'echo "$BASH"').output
            gpu_wrapper = launcher.write_file("with-gpus", ctest_file.gpu_wrapper_script(workers, bash), mode=0o755)
            arguments += [
                "--resource-spec-file",
                launcher.write_file("workers.json", ctest_file.resource_file(workers)),
            ]

        entries = [self._numbered_entry(test, names) for test in tests]
        test_file = launcher.write_file("tests.cmake", ctest_file.ctest_file(entries, workers, gpu_wrapper))
        return in_scratch_folder(test_file, self._manifest.folder, shlex.join([*arguments, *self._own_arguments]))

    def _numbered_entry(self, test: Test, names: dict[str, str]) -> ctest_file.NumberedEntry:
        expected_seconds = None
        # One worker takes equally long in any order, and then keeps that of the project.
        if self.context.times and self.context.workers.count > 1:
            expected_seconds = self.context.times.of(test.id)
        return ctest_file.NumberedEntry(
            entry=self._entries[test.id],
            name=names[test.id],
            depends=[names[test_id] for test_id in test.depends if test_id in names],
            expected_seconds=expected_seconds,
        )
