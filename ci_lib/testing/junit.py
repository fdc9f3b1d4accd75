"""Reads JUnit reports, and decides whether they show a pass."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Error, Failure, Skipped, TestCase

from ci_lib.errors import StageFailed
from ci_lib.results.run import TestCounts

_FAILURES_IN_RESULT = 100
_FAILURES_IN_MESSAGE = 3
_LONGEST_NAME = 500
# GoogleTest and CTest mark some tests that did not run only by one of these values in an attribute.
_NOT_RUN = {"notrun", "disabled", "skipped"}


def count_tests(reports: Mapping[str, Path]) -> TestCounts:
    """Count the test cases in the reports, which are given by their names in the workspace.

    The totals in the reports' headers are not used, since they are often missing or wrong.
    """
    total = 0
    skipped = 0
    failures: list[str] = []
    for name, path in reports.items():
        for element in _read_cases(name, path):
            case = TestCase.fromelem(element)
            outcomes = [type(outcome) for outcome in case.result]
            total += 1
            if Failure in outcomes or Error in outcomes:
                failures.append(_full_name(case)[:_LONGEST_NAME])
            elif Skipped in outcomes or _is_marked_as_not_run(element):
                skipped += 1
    listed_failures = tuple(failures[:_FAILURES_IN_RESULT])
    return TestCounts(total=total, failed=len(failures), skipped=skipped, failures=listed_failures)


def failure_reason(tests: TestCounts) -> str | None:
    """Return the reason why these tests are no pass, or None if they are one."""
    if tests.failed:
        names = ", ".join(tests.failures[:_FAILURES_IN_MESSAGE])
        if tests.failed > _FAILURES_IN_MESSAGE:
            names += ", ..."
        return f"{tests.failed} of {tests.total} tests failed: {names}"
    if tests.total == 0:
        return "the JUnit reports hold no test"
    if tests.skipped == tests.total:
        return f"all {tests.total} tests were skipped"
    return None


def _full_name(case: TestCase) -> str:
    if not case.classname or case.classname == case.name:
        return str(case.name)
    return f"{case.classname}.{case.name}"


def _is_marked_as_not_run(case: ElementTree.Element) -> bool:
    return case.get("status") in _NOT_RUN or case.get("result") in _NOT_RUN


def _read_cases(name: str, path: Path) -> list[ElementTree.Element]:
    """Return the report's test cases, and one more failed case for each suite that failed as a whole."""
    parser = ElementTree.XMLParser(target=_TreeBuilderWithoutText(name))
    try:
        root = ElementTree.parse(path, parser).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise StageFailed(f"the JUnit report {name} is not well-formed XML: {error}") from None
    if root.tag not in ("testsuites", "testsuite"):
        raise StageFailed(f"{name} is not a JUnit report: it starts with <{root.tag}>")

    cases = list(root.iter("testcase"))
    for suite in root.iter("testsuite"):
        # A suite whose set-up failed may hold the error itself, beside cases that passed.
        if any(child.tag in ("error", "failure") for child in suite):
            cases.append(_as_failed_case(suite))
    return cases


def _as_failed_case(suite: ElementTree.Element) -> ElementTree.Element:
    case = ElementTree.Element("testcase", name=suite.get("name", "a suite"))
    ElementTree.SubElement(case, "error")
    return case


class _TreeBuilderWithoutText(ElementTree.TreeBuilder):
    """Builds a report's elements but drops their text, which may be all that the tests printed."""

    def __init__(self, report_name: str) -> None:
        super().__init__()
        self._report_name = report_name

    def data(self, data: str) -> None:
        pass

    def doctype(self, *_: str | None) -> None:
        raise StageFailed(f"the JUnit report {self._report_name} has a DOCTYPE, whose entities could be of any size")
