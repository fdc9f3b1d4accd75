"""Runs the cases of one benchmark, and keeps their output in the benchmark's log."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ci_lib.executor.context import StageContext
from ci_lib.logs.listener import Listener
from ci_lib.logs.stage_log import ANSI_ESCAPE, StageLog
from ci_lib.perf.cases import CASE_MARK, EXIT_MARK, HEADER_MARK, Case, case_text, expand_cases, mark_line
from ci_lib.perf.formats import read_case
from ci_lib.perf.formats.model import Row, with_exit_status
from ci_lib.runtime.base import BASH

# A file that is written twice within one tick of the file system's clock keeps its modification time.
_CLOCK_TICK_SECONDS = 0.011

# How much of the failed cases' output is copied to the stage's log.
_MOST_FAILURES_QUOTED = 5
_MOST_LINES_QUOTED = 10
_LONGEST_QUOTED_LINE = 300


@contextmanager
def open_case_runner(context: StageContext, name: str, gpu: str) -> Iterator["CaseRunner"]:
    """Start the log of the benchmark `name`, and yield a runner that writes to it."""
    path = context.collector.own_artifact(f"perf_{name}.log")
    header = {"stage": context.job.id, "gpu": gpu, "branch": context.plan.facts.branch}
    with closing(StageLog(context.job.id, path, context.secrets.masker(), Listener())) as log:
        log.write(mark_line(HEADER_MARK, header))
        log.forbid(context.job.stage.fail_on)
        yield CaseRunner(context, name, log)


class CaseRunner:
    """Runs one benchmark's script in the stage's session, for one case at a time.

    `cases` holds each distinct case, under the text that history knows it by. `log` is the benchmark's own log.
    """

    def __init__(self, context: StageContext, name: str, log: StageLog) -> None:
        self.log = log
        self._context = context
        self._benchmark = context.job.stage.benchmarks[name]
        self._workspace_files = context.collector.workspace_files
        self._failure_count = 0

        self.cases: dict[str, Case] = {}
        for case in expand_cases(self._benchmark, self._workspace_files.find):
            self.cases[self._mask(case_text(case))] = case
        self._script = context.session.stage_folder.write_input(f"benchmark-{name}.sh", self._benchmark.run.encode())

    def run(self, text: str) -> list[Row]:
        """Run the case that has this text once, and return its results, with secrets masked."""
        case = self.cases[text]
        stamps_before = self._workspace_files.stamps(self._benchmark.result_files)
        if stamps_before:
            time.sleep(_CLOCK_TICK_SECONDS)

        self.log.write(mark_line(CASE_MARK, case))
        output_path = self._context.session.stage_folder.root / "case.out"
        status = self._run_script(case, output_path)

        rows = read_case(self._benchmark, output_path, self._result_files_written_since(stamps_before))
        rows = with_exit_status(rows, status)
        if any(row.failure for row in rows):
            self._quote_failure()
        if status != 0:
            self.log.write(f"{EXIT_MARK}{status}\n".encode())

        if self._context.secrets.masked_texts:
            return [self._mask_row(row) for row in rows]
        return rows

    def _run_script(self, case: Case, output_path: Path) -> int:
        """Run the script with the case's axes as variables, and return its exit status.

        Its output goes both to the benchmark's log and, alone and unmasked, to the file that the format reads.
        """
        session = self._context.session
        command = [*BASH, session.path(self._script)]
        with output_path.open("wb") as output_file:

            def write_output(data: bytes) -> None:
                output_file.write(data)
                self.log.write(data)

            status = session.run(command, write_output, self._context.deadline, case)
        self.log.flush()
        return status

    def _result_files_written_since(self, stamps_before: dict[str, tuple[int, int, int]]) -> list[Path]:
        """Return the result files that this case wrote, and none that another case or the checkout left behind."""
        stamps = self._workspace_files.stamps(self._benchmark.result_files)
        changed = [name for name, stamp in stamps.items() if stamp != stamps_before.get(name)]
        return [self._workspace_files.root / name for name in changed]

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
        quotation = "".join(f"{line[:_LONGEST_QUOTED_LINE]}\n" for line in lines[-_MOST_LINES_QUOTED:])
        self._context.log.write(quotation.encode())

    def _mask(self, text: str) -> str:
        if self._context.secrets.masked_texts:
            return self._context.secrets.mask(text)
        return text

    def _mask_row(self, row: Row) -> Row:
        row = replace(row, name=self._mask(row.name), note=self._mask(row.note))
        if row.skipped:
            row = replace(row, skipped=self._mask(row.skipped))
        if row.failure:
            row = replace(row, failure=self._mask(row.failure))
        return row
