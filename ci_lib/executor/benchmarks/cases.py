"""Runs the cases of one benchmark, and keeps their output in its log."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ci_lib.executor.body import Scene
from ci_lib.logs.stage_log import ANSI, Listener, Log
from ci_lib.perf.cases import CASE_MARK, EXIT_MARK, HEADER_MARK, Case, case_text, marked, written_cases
from ci_lib.perf.formats import read_case
from ci_lib.perf.formats.model import Row, with_exit_status
from ci_lib.runtime.base import BASH

_CLOCK_TICK = 0.011  # within one, a file written twice keeps its time
_FAILURES_QUOTED = 5


@contextmanager
def open_cases(scene: Scene, name: str, gpu: str) -> Iterator["Cases"]:
    path = scene.collector.own_artifact(f"perf_{name}.log")
    with closing(Log(scene.job.id, path, scene.secrets.masker(), Listener())) as output:
        output.write(marked(HEADER_MARK, {"stage": scene.job.id, "gpu": gpu, "branch": scene.plan.facts.branch}))
        output.forbid(scene.job.stage.fail_on)
        yield Cases(scene, name, output)


class Cases:
    """`by_text` has each distinct case, under the text that history knows it by."""

    def __init__(self, scene: Scene, name: str, output: Log) -> None:
        self.output = output
        self._scene, self._benchmark = scene, scene.job.stage.benchmarks[name]
        written = written_cases(self._benchmark, scene.collector.products.find)
        self.by_text = {self._mask(case_text(case)): case for case in written}
        self._script = scene.session.area.give(f"benchmark-{name}.sh", self._benchmark.run.encode())
        self._failures = 0

    def run(self, case: Case) -> list[Row]:
        session, products = self._scene.session, self._scene.collector.products
        if before := products.stamps(self._benchmark.result_files):
            time.sleep(_CLOCK_TICK)
        self.output.write(marked(CASE_MARK, case))
        printed = session.area.root / "case.out"
        with printed.open("wb") as file:

            def keep(data: bytes) -> None:
                file.write(data)
                self.output.write(data)

            status = session.run([*BASH, session.path(self._script)], keep, self._scene.watch, case)
        self.output.flush()
        after = products.stamps(self._benchmark.result_files)
        written = [products.root / name for name in after if before.get(name) != after[name]]
        rows = with_exit_status(read_case(self._benchmark, printed, written), status)
        if any(row.failure for row in rows):
            self._quote()
        if status:
            self.output.write(f"{EXIT_MARK}{status}\n".encode())
        return list(map(self._masked, rows)) if self._scene.secrets.hidden else rows

    def _quote(self) -> None:
        """The stage's log is what people read first, and where a full disk is looked for."""
        self._failures += 1
        if self._failures <= _FAILURES_QUOTED:
            _, mark, own = self.output.tail.decode(errors="replace").rpartition(CASE_MARK)
            lines = ANSI.sub("", own).splitlines()[bool(mark) :]
            self._scene.log.write("".join(f"{line[:300]}\n" for line in lines[-10:]).encode())

    def _mask(self, text: str) -> str:
        return self._scene.secrets.mask(text) if self._scene.secrets.hidden else text

    def _masked(self, row: Row) -> Row:
        skipped, failure = (text and self._mask(text) for text in (row.skipped, row.failure))
        return replace(row, name=self._mask(row.name), note=self._mask(row.note), skipped=skipped, failure=failure)
