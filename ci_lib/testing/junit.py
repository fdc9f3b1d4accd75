"""Reads JUnit reports, and decides whether they show a pass."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Error, Failure, Skipped, TestCase

from ci_lib.errors import StageFailed
from ci_lib.results.run import TestCounts

_LISTED_FAILURES = 100
_NOT_RUN = {"notrun", "disabled", "skipped"}


class _Outline(ElementTree.TreeBuilder):
    """Builds a report without its text, which may be all that the tests printed."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def data(self, data: str) -> None:
        pass

    def doctype(self, *_: str | None) -> None:
        raise StageFailed(f"the JUnit report {self._name} has a DOCTYPE, whose entities could be of any size")


def count_tests(reports: Mapping[str, Path]) -> TestCounts:
    """Counts the cases themselves, since the totals in the headers are often missing or wrong."""
    total = skipped = 0
    failures: list[str] = []
    for name, path in reports.items():
        for element in _cases(name, path):
            case = TestCase.fromelem(element)
            outcomes = [type(outcome) for outcome in case.result]
            total += 1
            if Failure in outcomes or Error in outcomes:
                same = case.classname in (None, "", case.name)
                failures.append((str(case.name) if same else f"{case.classname}.{case.name}")[:500])
            # GoogleTest and CTest mark some tests that did not run by an attribute alone.
            elif Skipped in outcomes or {element.get("status"), element.get("result")} & _NOT_RUN:
                skipped += 1
    return TestCounts(total=total, failed=len(failures), skipped=skipped, failures=tuple(failures[:_LISTED_FAILURES]))


def _cases(name: str, path: Path) -> list[ElementTree.Element]:
    try:
        root = ElementTree.parse(path, ElementTree.XMLParser(target=_Outline(name))).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise StageFailed(f"the JUnit report {name} is not well-formed XML: {error}") from None
    if root.tag not in ("testsuites", "testsuite"):
        raise StageFailed(f"{name} is not a JUnit report: it starts with <{root.tag}>")
    # A suite whose set-up failed may hold the error itself, beside cases that passed.
    broken = [suite for suite in root.iter("testsuite") if any(child.tag in ("error", "failure") for child in suite)]
    return [*root.iter("testcase"), *map(_as_failed_case, broken)]


def _as_failed_case(suite: ElementTree.Element) -> ElementTree.Element:
    case = ElementTree.Element("testcase", name=suite.get("name", "a suite"))
    ElementTree.SubElement(case, "error")
    return case


def verdict(tests: TestCounts) -> str | None:
    """Why these tests are no pass."""
    if tests.failed:
        more = ", ..." if tests.failed > 3 else ""
        return f"{tests.failed} of {tests.total} tests failed: {', '.join(tests.failures[:3])}{more}"
    if not tests.total:
        return "the JUnit reports hold no test"
    return f"all {tests.total} tests were skipped" if tests.skipped == tests.total else None
