"""Writes the results of a stage's tests as a JUnit report for Jenkins' page of tests."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from ci_lib.plan.model import Job
from ci_lib.report.escaping import shortened, visible, web_link
from ci_lib.report.rerun import Rerun
from ci_lib.results.inherited import inherited_from
from ci_lib.results.tests import JUNIT_SUITE, Cause, TestResult, TestStatus, key_of_test

# Jenkins makes the address of a test's page from its name, and a web server refuses a long one.
_LONGEST_NAME = 200
# XML forbids these two, besides the characters that `visible` spells out.
_NONCHARACTERS = str.maketrans({"\ufffe": "\\ufffe", "\uffff": "\\uffff"})
_LINE_BREAKS_AND_TABS = str.maketrans({"\n": "\\n", "\t": "\\t"})
# Jenkins has no state for a flaky or a quarantined test, so the message starts with these words.
_PREFACES = {
    TestStatus.FLAKY: "flaky: it passed on a retry, after this failure: ",
    TestStatus.QUARANTINED: "quarantined: ",
    TestStatus.NOT_RUN: "not run: ",
}


def write_report(path: Path, job: Job, results: Iterable[TestResult], build_url: str | None) -> bool:
    """Write a report of those tests that were chosen, one at a time. Return whether there were any."""
    chosen_results = (result for result in results if result.cause != Cause.NOT_CHOSEN)
    has_tests = False
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer = _Writer(XMLGenerator(file, encoding="utf-8", short_empty_elements=True), job, build_url)
        with writer.element("testsuites", {}):
            for suite, results_of_suite in groupby(chosen_results, key=lambda result: result.suite):
                writer.write_suite(suite, results_of_suite)
                has_tests = True
    if not has_tests:
        path.unlink()
    return has_tests


class _Writer:
    def __init__(self, xml: XMLGenerator, job: Job, build_url: str | None) -> None:
        self._xml = xml
        self._stage_id = job.id
        # A test keeps its name whichever shard runs it.
        self._cell_id = job.cell_id
        self._suites = job.stage.tests
        self._rerun = Rerun.by_replay(web_link(build_url) or "BUILD_URL")

    @contextmanager
    def element(self, tag: str, attributes: Mapping[str, str]) -> Iterator[None]:
        fit_attributes = {name: _fit_for_xml(value) for name, value in attributes.items()}
        self._xml.startElement(tag, AttributesImpl(fit_attributes))
        yield
        self._xml.endElement(tag)

    def write_suite(self, suite: str, results: Iterable[TestResult]) -> None:
        with self.element("testsuite", {"name": f"{self._cell_id}.{suite}"}):
            for result in results:
                self._write_case(result)

    def _write_case(self, result: TestResult) -> None:
        class_name, name = _class_and_name(result)
        attributes = {"classname": f"{self._cell_id}.{class_name}", "name": name, "time": f"{result.seconds:.3f}"}
        message = _message_of(result)
        with self.element("testcase", attributes):
            if self._fails_stage(result):
                self._write_text("failure", {"message": message}, self._details_of(result))
                if result.output:
                    self._write_text("system-out", {}, result.output)
                return
            if not result.status.has_run or result.status in (TestStatus.QUARANTINED, TestStatus.INHERITED):
                self._write_text("skipped", {"message": message}, "")
            if result.status.has_failed_once:
                self._write_text("system-out", {}, f"{message}\n\n{self._details_of(result)}\n\n{result.output}")

    def _fails_stage(self, result: TestResult) -> bool:
        """Return whether Jenkins is to show a failure, for which it would turn a stage that has passed yellow."""
        if result.status is TestStatus.INHERITED:
            suite = self._suites.get(result.suite)
            return suite is None or suite.inherited == "fail"
        return result.status is TestStatus.FAILED

    def _write_text(self, tag: str, attributes: Mapping[str, str], text: str) -> None:
        with self.element(tag, attributes):
            self._xml.characters(_fit_for_xml(text))

    def _details_of(self, result: TestResult) -> str:
        lines = ["Run it again with:", self._rerun.test_command(self._stage_id, result)]
        if result.on_base:
            lines = [f"Not inherited: {result.on_base}", "", *lines]
        if not _is_fit_as_name(result.id):
            lines += ["", "Its full id is:", result.id]
        return "\n".join(lines)


def _class_and_name(result: TestResult) -> tuple[str, str]:
    if result.suite != JUNIT_SUITE:
        return result.suite, _as_name(result.id)
    # The id joins the class and the name that the stage's own report gave.
    class_name, _, name = result.id.rpartition(".")
    if class_name and name:
        return _as_name(class_name), _as_name(name)
    return "tests", _as_name(result.id)


def _is_fit_as_name(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and text.isprintable()


def _as_name(text: str) -> str:
    """Return the text as one short line. If that changes it, a checksum keeps it apart from other names."""
    if _is_fit_as_name(text):
        return text
    line = _fit_for_xml(text).translate(_LINE_BREAKS_AND_TABS)
    return f"{shortened(line, _LONGEST_NAME)} [{key_of_test(text)}]"


def _message_of(result: TestResult) -> str:
    if result.status is TestStatus.UNCHANGED:
        return f"unchanged: no change has reached it since it passed in {result.vouched_by}"
    message = result.message or result.cause or str(result.status)
    if result.status is TestStatus.INHERITED:
        return f"{inherited_from(result.base)}: {message}"
    return _PREFACES.get(result.status, "") + message


def _fit_for_xml(text: str) -> str:
    return visible(text).translate(_NONCHARACTERS)
