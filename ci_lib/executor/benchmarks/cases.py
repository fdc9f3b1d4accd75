"""Runs the cases of one benchmark, and keeps their output in the benchmark's log."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ci_lib.config.benchmarks import CALL_AXIS
from ci_lib.config.root_paths import Root
from ci_lib.executor.benchmarks.axis_commands import AxisCommands
from ci_lib.executor.benchmarks.result_files import ResultFileWatch
from ci_lib.executor.context import StageContext
from ci_lib.logs.escapes import ANSI_ESCAPE
from ci_lib.logs.listener import Listener
from ci_lib.logs.stage_log import StageLog
from ci_lib.perf.cases import CASE_MARK, ERRORS_MARK, EXIT_MARK, HEADER_MARK, Case, case_text, expand_cases, mark_line
from ci_lib.perf.ck.case_names import history_row, naming_axes
from ci_lib.perf.doubts import Doubts
from ci_lib.perf.formats import read_case, reads_streams_apart
from ci_lib.perf.formats.model import Row, with_exit_status
from ci_lib.results.benchmarks import CaseNote
from ci_lib.runtime.base import BASH
from ci_lib.system import files

# How much of the failed cases' output is copied to the stage's log.
_MOST_FAILURES_QUOTED = 5
_MOST_LINES_QUOTED = 10
_LONGEST_QUOTED_LINE = 300
_LONGEST_CASE_IN_HEADING = 200


def case_heading(benchmark: str, purpose: str, case: str) -> str:
    """Return the line of the stage's log that announces a run of a case: "gemm: case 2 of 35: M=64"."""
    heading = f"{benchmark}: {purpose}"
    if case:
        heading += f": {case[:_LONGEST_CASE_IN_HEADING]}"
    return heading


@contextmanager
def open_case_runner(
    context: StageContext, name: str, gpu: str, other_build: "CaseRunner | None" = None, log_path: Path | None = None
) -> Iterator["CaseRunner"]:
    """Start the log of the benchmark `name`, and yield a runner that writes to it.

    If the command of an axis fails, the axis takes the values that it has in `other_build`.
    """
    path = log_path or context.collector.own_artifact(f"perf_{name}.log")
    header = {"stage": context.job.id, "gpu": gpu, "branch": context.plan.facts.branch}
    with closing(StageLog(context.job.id, path, context.secrets.masker(), Listener())) as log:
        log.write(mark_line(HEADER_MARK, header))
        log.forbid(context.job.stage.fail_on)
        stand_ins = other_build.axis_commands.values if other_build else {}
        yield CaseRunner(context, name, log, AxisCommands(context, name, stand_ins))


class CaseRunner:
    """Runs one benchmark's script in the stage's session, for one case at a time.

    `cases` holds each distinct case, under the text that history knows it by. `log` is the benchmark's own log.
    """

    def __init__(self, context: StageContext, name: str, log: StageLog, axis_commands: AxisCommands) -> None:
        self.log = log
        self.axis_commands = axis_commands
        self._context = context
        self._name = name
        self._benchmark = context.job.stage.benchmarks[name]
        workspace_files = context.collector.workspace_files
        self._result_files = ResultFileWatch(workspace_files, self._benchmark.result_files)
        self._doubts = Doubts(self._warn)
        self._failure_count = 0

        self.cases: dict[str, Case] = {}
        find_files = partial(Root(context.job.root).find, find_from_top=workspace_files.find)
        for case in expand_cases(self._benchmark, find_files, axis_commands.list_values):
            self.cases[context.secrets.mask_name(case_text(self._naming_axes(case)))] = case
        self._script = context.session.stage_folder.write_input(f"benchmark-{name}.sh", self._benchmark.run.encode())

    def run(self, text: str) -> list[Row]:
        """Run the case that has this text once, and return its results, with secrets masked."""
        case = self.cases[text]
        self._result_files.before_case()
        self.log.write(mark_line(CASE_MARK, self._naming_axes(case)))
        output_path = self._context.session.stage_folder.root / "case.out"
        errors_path = output_path.with_suffix(".err")
        status = self._run_script(case, output_path, errors_path)

        result_files = self._result_files.after_case(text)
        rows = read_case(self._benchmark, output_path, result_files, errors=errors_path, warn=self._doubts.add)
        rows = with_exit_status(rows, status)
        if self._benchmark.case_names:
            rows = [history_row(self._name, row) for row in rows]
        if any(row.failure for row in rows):
            self._quote_failure()
        if status != 0:
            self.log.write(f"{EXIT_MARK}{status}\n".encode())

        if self._context.secrets.masked_texts:
            return [self._mask_row(row) for row in rows]
        return rows

    def missing_files(self) -> Iterator[CaseNote]:
        """Yield a failure for each result file that is missing. Call it once every case has run."""
        for note in self._result_files.missing_files():
            yield CaseNote(case=note.case, reason=self._mask(note.reason))

    def _naming_axes(self, case: Case) -> Case:
        if self._benchmark.case_names:
            return naming_axes(self._name, case[CALL_AXIS])
        return case

    def _run_script(self, case: Case, output_path: Path, errors_path: Path) -> int:
        """Run the script with the case's axes as variables, and return its exit status.

        Its output goes both to the benchmark's log and, alone and unmasked, to the files that the format reads.
        """
        session = self._context.session
        command = [*BASH, session.path(self._script)]
        try:
            with output_path.open("wb") as output_file, errors_path.open("wb") as errors_file:

                def write_output(data: bytes) -> None:
                    output_file.write(data)
                    self.log.write(data)

                def write_errors(data: bytes) -> None:
                    errors_file.write(data)

                errors = write_errors if reads_streams_apart(self._benchmark) else None
                return session.run(command, write_output, self._context.deadline, case, errors=errors)
        finally:
            self.log.flush()
            self._log_errors(errors_path)

    def _log_errors(self, errors_path: Path) -> None:
        """Add the standard error to the log below a mark, so that `ci-lib perf` can keep it apart too."""
        if not errors_path.exists() or errors_path.stat().st_size == 0:
            return
        self.log.write(f"{ERRORS_MARK}\n".encode())
        for chunk in files.chunks(errors_path):
            self.log.write(chunk)
        self.log.flush()

    def _warn(self, doubt: str) -> None:
        text = self._mask(f"benchmark {self._name}: {doubt}")
        self._context.log.note(f"warning: {text}")
        self._context.run_context.listener.warning(f"{self._context.job.id}: {text}")

    def _quote_failure(self) -> None:
        """Copy the last lines that a failed case printed to the stage's log.

        That log is what people read first, and it is where the signs of a full disk are looked for.
        """
        self._failure_count += 1
        if self._failure_count > _MOST_FAILURES_QUOTED:
            return
        tail = self.log.tail.decode(errors="replace")
        _, mark, after_mark = tail.rpartition(CASE_MARK)
        lines = ANSI_ESCAPE.sub("", after_mark).splitlines()
        if mark:
            # The first line is the rest of the mark, which the case did not print.
            lines = lines[1:]
        lines = [line for line in lines if line != ERRORS_MARK]
        quotation = "".join(f"{line[:_LONGEST_QUOTED_LINE]}\n" for line in lines[-_MOST_LINES_QUOTED:])
        self._context.log.write(quotation.encode())

    def _mask(self, text: str) -> str:
        if self._context.secrets.masked_texts:
            return self._context.secrets.mask(text)
        return text

    def _mask_row(self, row: Row) -> Row:
        row = replace(row, name=self._context.secrets.mask_name(row.name), note=self._mask(row.note))
        if row.skipped:
            row = replace(row, skipped=self._mask(row.skipped))
        if row.failure:
            row = replace(row, failure=self._mask(row.failure))
        return row
