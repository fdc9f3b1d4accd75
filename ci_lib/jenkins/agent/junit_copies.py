"""Copies a stage's JUnit reports for Jenkins, with each test named by its cell and judged as ci-lib judges it.

The cells of a matrix run the same tests. Jenkins would list them under one name, and not say which failed.
It also knows no runner's dialect, and would show a test that CTest could not start as skipped.
"""

import xml.sax
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO
from xml.sax.expatreader import create_parser
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from ci_lib.results.tests import TestStatus
from ci_lib.system import files
from ci_lib.testing.excerpt import Excerpt
from ci_lib.testing.junit_dialects import FAILURE_TAGS, CaseElement, SuiteElement, judge
from ci_lib.testing.xml_text import without_control_characters


def copy_reports(reports: Sequence[Path], cell: str, folder: Path) -> bool:
    """Copy those of `reports` that exist into `folder`. Return whether there were any."""
    existing = [report for report in reports if report.is_file()]
    for number, report in enumerate(existing):
        folder.mkdir(exist_ok=True)
        # Jenkins takes a glob, so the copies get plain names.
        _copy_report(report, cell, folder / f"{number}.xml")
    return bool(existing)


def _copy_report(report: Path, cell: str, copy: Path) -> None:
    try:
        with copy.open("wb") as target:
            parser = create_parser()
            parser.setContentHandler(_ReportCopier(target, cell))
            for chunk in without_control_characters(report):
                parser.feed(chunk)
            parser.close()
    except xml.sax.SAXException:
        # Masking a secret can break the markup. Jenkins then shows the report as one that it cannot read.
        copy.unlink()
        files.link_or_copy(report, copy)


class _ReportCopier(XMLGenerator):
    """Writes a report as it is read, since one may hold all that its tests printed."""

    def __init__(self, target: BinaryIO, cell: str) -> None:
        super().__init__(target, encoding="utf-8")
        self._cell = cell
        self._root: SuiteElement | None = None
        self._suite_names: list[str] = []
        self._case: CaseElement | None = None
        # Jenkins lets `<skipped>` outrank a failure. So it is held back, with its text, until the verdict is known.
        self._is_in_skipped = False
        self._skip_text = Excerpt()

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        attributes = dict(attrs.items())
        self._root = self._root or SuiteElement(name, attributes)
        if self._case:
            self._case.add_child(name.lower(), attributes)
            self._is_in_skipped |= name == "skipped"
        elif name == "testsuite":
            self._suite_names.append(attributes.get("name", ""))
        elif name == "testcase":
            self._case = CaseElement(attributes)
            attributes = self._renamed(attributes)
        if not self._is_in_skipped:
            super().startElement(self._tag_for_jenkins(name), AttributesImpl(attributes))

    def characters(self, content: str) -> None:
        if self._is_in_skipped:
            self._skip_text.add(content)
        else:
            super().characters(content)

    def endElement(self, name: str) -> None:
        if self._is_in_skipped:
            self._is_in_skipped = name != "skipped"
            return
        if name == "testcase":
            self._end_case()
        elif name == "testsuite" and not self._case:
            self._suite_names.pop()
        super().endElement(self._tag_for_jenkins(name))

    def _tag_for_jenkins(self, name: str) -> str:
        # Of a suite's own children, Jenkins takes only `<error>` for a failure.
        return "error" if name == "failure" and not self._case else name

    def _renamed(self, attributes: Mapping[str, str]) -> dict[str, str]:
        innermost_suite = next(filter(None, reversed(self._suite_names)), None)
        class_name = attributes.get("classname") or innermost_suite or "tests"
        return {"name": "", **attributes, "classname": f"{self._cell}.{class_name}"}

    def _end_case(self) -> None:
        """Add the element from which Jenkins takes the verdict that ci-lib has reached."""
        if self._case is None or self._root is None:
            return
        status, message = judge(self._case, self._root)
        if status is TestStatus.SKIPPED:
            self._write_verdict("skipped", message)
        elif status is TestStatus.FAILED and self._case.message_of(FAILURE_TAGS) is None:
            self._write_verdict("failure", message)
        self._case = None
        self._skip_text = Excerpt()

    def _write_verdict(self, tag: str, message: str) -> None:
        super().startElement(tag, AttributesImpl({"message": message} if message else {}))
        super().characters(str(self._skip_text))
        super().endElement(tag)
