"""Reads a JUnit report as a stream of test cases, in constant memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from ci_lib.errors import StageFailed
from ci_lib.results.tests import TestStatus
from ci_lib.testing import junit_dialects
from ci_lib.testing.excerpt import Excerpt
from ci_lib.testing.junit_dialects import CaseElement, SuiteElement
from ci_lib.testing.xml_text import without_control_characters

_SUITE_TAGS = ("testsuites", "testsuite")
_DEEPEST_NESTING = 100


@dataclass(frozen=True, slots=True)
class Case:
    """One test case of a report."""

    # The name of the innermost suite around it.
    suite: str
    classname: str
    name: str
    status: TestStatus
    seconds: float = 0
    message: str = ""
    # What its failures say, and what it printed. It is empty unless the case failed or was flaky.
    output: str = ""

    @property
    def id(self) -> str:
        if not self.classname or self.classname == self.name:
            return self.name
        return f"{self.classname}.{self.name}"


def read_cases(path: Path, name: str) -> Iterator[Case]:
    """Yield a report's cases, and one more failed case for each suite that failed as a whole.

    Raises StageFailed if the report is not whole, or contradicts its own header. Messages call the report `name`.
    """
    reader = _Reader(name)
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = reader.start_element
    parser.EndElementHandler = reader.end_element
    parser.CharacterDataHandler = reader.add_text
    parser.StartDoctypeDeclHandler = reader.refuse_doctype
    try:
        for chunk in without_control_characters(path):
            parser.Parse(chunk)
            yield from reader.take_cases()
        parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise StageFailed(
            f"the JUnit report {name} is not well-formed XML: {error}",
            hint="It may be cut short, or hold other output of the program that wrote it.",
        ) from None
    yield from reader.take_cases()


@dataclass(slots=True)
class _OpenCase:
    element: CaseElement
    depth: int
    text: Excerpt | None = field(default=None)


class _Reader:
    """Turns the parser's events into cases."""

    def __init__(self, report_name: str) -> None:
        self._report_name = report_name
        self._depth = 0
        # The suites around the current element, the outermost first.
        self._suites: list[SuiteElement] = []
        self._case: _OpenCase | None = None
        self._finished_cases: list[Case] = []

    def take_cases(self) -> list[Case]:
        cases = self._finished_cases
        self._finished_cases = []
        return cases

    def refuse_doctype(self, _name: str, system_id: str | None, _public_id: str | None, has_subset: int) -> None:
        if system_id or has_subset:
            name = self._report_name
            raise StageFailed(f"the JUnit report {name} has a DOCTYPE, whose entities could be of any size")

    def start_element(self, qualified_tag: str, attributes: Mapping[str, str]) -> None:
        tag = _local_name(qualified_tag)
        self._depth += 1
        if self._depth == 1 and tag not in _SUITE_TAGS:
            raise StageFailed(f"{self._report_name} is not a JUnit report: it starts with <{qualified_tag}>")
        if self._depth > _DEEPEST_NESTING:
            raise StageFailed(f"the JUnit report {self._report_name} nests more than {_DEEPEST_NESTING} elements")

        if self._case:
            self._case.element.add_child(tag, attributes)
        elif tag == "testcase":
            self._case = _OpenCase(CaseElement(attributes), self._depth)
        elif tag in _SUITE_TAGS:
            self._suites.append(SuiteElement(tag, attributes))
        elif tag in junit_dialects.FAILURE_TAGS:
            # A suite whose set-up failed may hold the error itself, beside cases that passed.
            self._suites[-1].own_failure = attributes.get("message", "the suite failed as a whole")

    def add_text(self, text: str) -> None:
        if self._case and self._depth > self._case.depth:
            self._case.text = self._case.text or Excerpt()
            self._case.text.add(text)

    def end_element(self, qualified_tag: str) -> None:
        if self._case is None:
            if _local_name(qualified_tag) in _SUITE_TAGS:
                self._end_suite()
        elif self._depth == self._case.depth:
            self._end_case(self._case)
        elif self._case.text:
            self._case.text.add("\n")
        self._depth -= 1

    def _end_case(self, case: _OpenCase) -> None:
        self._case = None
        attributes = case.element.attributes
        status, message = junit_dialects.judge(case.element, root=self._suites[0])
        output = str(case.text).strip() if case.text and status.has_failed_once else ""
        name = attributes.get("name") or "(a test without a name)"
        classname = attributes.get("classname", "")
        self._suites[-1].note_details(case.element)
        self._add(Case(self._suites[-1].name, classname, name, status, _seconds(attributes), message, output))

    def _end_suite(self) -> None:
        suite = self._suites[-1]
        if suite.own_failure is not None:
            self._add(Case(suite.name, "", suite.name, TestStatus.FAILED, message=suite.own_failure))
        contradiction = junit_dialects.contradiction(suite, root=self._suites[0])
        if contradiction:
            raise StageFailed(f"the JUnit report {self._report_name} contradicts its own header: {contradiction}")
        self._suites.pop()
        if self._suites:
            self._suites[-1].include(suite)

    def _add(self, case: Case) -> None:
        self._suites[-1].count(case.status)
        self._finished_cases.append(case)


def _local_name(qualified_tag: str) -> str:
    return qualified_tag.rpartition(":")[2].lower()


def _seconds(attributes: Mapping[str, str]) -> float:
    """Return a case's time, or 0 if it gives none that makes sense. No verdict depends on it."""
    try:
        seconds = float(attributes.get("time", "0"))
    except ValueError:
        return 0
    return seconds if 0 <= seconds < float("inf") else 0
