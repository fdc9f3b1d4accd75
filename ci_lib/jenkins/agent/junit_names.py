"""Copies a stage's JUnit reports for Jenkins, with each test named by its cell.

The cells of a matrix run the same tests. Jenkins would list them under one name, and not say which failed.
"""

import xml.sax
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO
from xml.sax.expatreader import create_parser
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from ci_lib.system import files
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
            parser.setContentHandler(_CellPrefixer(target, cell))
            for chunk in without_control_characters(report):
                parser.feed(chunk)
            parser.close()
    except xml.sax.SAXException:
        # Masking a secret can break the markup. Jenkins then shows the report as one that it cannot read.
        copy.unlink()
        files.link_or_copy(report, copy)


class _CellPrefixer(XMLGenerator):
    """Writes a report as it is read, since one may hold all that its tests printed."""

    def __init__(self, target: BinaryIO, cell: str) -> None:
        super().__init__(target, encoding="utf-8")
        self._cell = cell
        self._suite_names: list[str] = []

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        attributes = dict(attrs.items())
        if name == "testsuite":
            self._suite_names.append(attributes.get("name", ""))
        elif name == "testcase":
            attributes["classname"] = f"{self._cell}.{attributes.get('classname') or self._default_class()}"
        super().startElement(name, AttributesImpl(attributes))

    def endElement(self, name: str) -> None:
        if name == "testsuite":
            self._suite_names.pop()
        super().endElement(name)

    def _default_class(self) -> str:
        innermost_named = next(filter(None, reversed(self._suite_names)), None)
        return innermost_named or "tests"
