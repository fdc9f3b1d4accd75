"""Runs the cases of one benchmark, and keeps their output in its log."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ci_lib.executor.context import StageContext
from ci_lib.logs.listener import Listener
from ci_lib.logs.stage_log import ANSI, StageLog
from ci_lib.perf.cases import CASE_MARK, EXIT_MARK, HEADER_MARK, Case, case_text, marked, written_cases
from ci_lib.perf.formats import read_case
from ci_lib.perf.formats.model import Row, with_exit_status
from ci_lib.runtime.base import BASH

_CLOCK_TICK = 0.011  # within one, a file written twice keeps its time
_FAILURES_QUOTED = 5


@contextmanager
def open_cases(context: StageContext, name: str, gpu: str) -> Iterator["Cases"]:
    path = context.collector.own_artifact(f"perf_{name}.log")
    with closing(StageLog(context.job.id, path, context.secrets.masker(), Listener())) as output:
        output.write(marked(HEADER_MARK, {"stage": context.job.id, "gpu": gpu, "branch": context.plan.facts.branch}))
        output.forbid(context.job.stage.fail_on)
        yield Cases(context, name, output)


class Cases:
    """`by_text` has each distinct case, under the text that history knows it by."""

    def __init__(self, context: StageContext, name: str, output: StageLog) -> None:
        self.output = output
        self._context, self._benchmark = context, context.job.stage.benchmarks[name]
        written = written_cases(self._benchmark, context.collector.workspace_files.find)
        self.by_text = {self._mask(case_text(case)): case for case in written}
        self._script = context.session.stage_folder.write_input(f"benchmark-{name}.sh", self._benchmark.run.encode())
        self._failures = 0

    def run(self, case: Case) -> list[Row]:
        session, workspace_files = self._context.session, self._context.collector.workspace_files
        if before := workspace_files.stamps(self._benchmark.result_files):
            time.sleep(_CLOCK_TICK)
        self.output.write(marked(CASE_MARK, case))
        printed = session.stage_folder.root / "case.out"
        with printed.open("wb") as file:

            def keep(data: bytes) -> None:
                file.write(data)
                self.output.write(data)

            status = session.run([*BASH, session.path(self._script)], keep, self._context.deadline, case)
        self.output.flush()
        after = workspace_files.stamps(self._benchmark.result_files)
        written = [workspace_files.root / name for name in after if before.get(name) != after[name]]
        rows = with_exit_status(read_case(self._benchmark, printed, written), status)
        if any(row.failure for row in rows):
            self._quote()
        if status:
            self.output.write(f"{EXIT_MARK}{status}\n".encode())
        return list(map(self._masked, rows)) if self._context.secrets.hidden else rows

    def _quote(self) -> None:
        """The stage's log is what people read first, and where a full disk is looked for."""
        self._failures += 1
        if self._failures <= _FAILURES_QUOTED:
            _, mark, own = self.output.tail.decode(errors="replace").rpartition(CASE_MARK)
            lines = ANSI.sub("", own).splitlines()[bool(mark) :]
            self._context.log.write("".join(f"{line[:300]}\n" for line in lines[-10:]).encode())

    def _mask(self, text: str) -> str:
        return self._context.secrets.mask(text) if self._context.secrets.hidden else text

    def _masked(self, row: Row) -> Row:
        skipped, failure = (text and self._mask(text) for text in (row.skipped, row.failure))
        return replace(row, name=self._mask(row.name), note=self._mask(row.note), skipped=skipped, failure=failure)
