"""The copies of JUnit reports that Jenkins is given."""

from xml.etree import ElementTree

import pytest

from ci_lib.jenkins.agent.junit_copies import copy_reports

REPORT = """<?xml version="1.0" encoding="{encoding}"?>
<testsuites>
  <testsuite name="gemm">
    <testcase classname="Gemm/0" name="mül &amp; add" time="1.5">
      <failure message="a &lt; b&#10;&quot;c&quot;"><![CDATA[<not a tag> & é]]></failure>
    </testcase>
    <testsuite><testcase name="nested"/></testsuite>
  </testsuite>
  <testsuite><testcase classname="" name="bare"/></testsuite>
</testsuites>"""


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_each_test_gets_its_cell_before_its_class_and_loses_nothing(tmp_path, encoding):
    report = tmp_path / "a, b*.xml"
    report.write_text(REPORT.format(encoding=encoding), encoding=encoding)

    assert copy_reports([report], "test.gfx942", tmp_path / "junit")

    copy = ElementTree.parse(tmp_path / "junit/0.xml")
    assert [case.attrib for case in copy.iter("testcase")] == [
        {"classname": "test.gfx942.Gemm/0", "name": "mül & add", "time": "1.5"},
        {"classname": "test.gfx942.gemm", "name": "nested"},
        {"classname": "test.gfx942.tests", "name": "bare"},
    ]
    failure = copy.find(".//failure")
    assert (failure.get("message"), failure.text) == ('a < b\n"c"', "<not a tag> & é")


def test_a_report_that_masking_has_broken_is_passed_on_as_it_is(tmp_path):
    report = tmp_path / "report.xml"
    report.write_text("<testsuite><****case name='a'/></testsuite>")

    assert copy_reports([report], "test", tmp_path / "junit")
    assert (tmp_path / "junit/0.xml").read_text() == report.read_text()


def test_without_a_report_there_is_nothing_to_record(tmp_path):
    assert not copy_reports([tmp_path / "absent.xml"], "test", tmp_path / "junit")
    assert not (tmp_path / "junit").exists()


@pytest.mark.parametrize(
    ("case", "children"),
    [
        ("<testcase name='a' status='notrun'><skipped message='Unable to find executable'/></testcase>", ["failure"]),
        ("<testcase name='a' status='notrun'><skipped message='SKIP_RETURN_CODE=4'/></testcase>", ["skipped"]),
        ("<testcase name='a' status='notrun'/>", ["skipped"]),
        ("<testcase name='a' status='crashed'><system-out>x</system-out></testcase>", ["system-out", "failure"]),
        ("<testcase name='a'><skipped/><error/></testcase>", ["error"]),
        ("<testcase/>", ["failure"]),
        ("<testcase name='a'/>", []),
    ],
)
def test_jenkins_is_given_the_verdict_that_ci_lib_reaches(tmp_path, case, children):
    report = tmp_path / "report.xml"
    report.write_text(f"<testsuite>{case}</testsuite>")

    copy_reports([report], "test", tmp_path / "junit")

    assert [child.tag for child in ElementTree.parse(tmp_path / "junit/0.xml").find("testcase")] == children


def test_a_skip_keeps_its_words_and_a_suites_own_failure_becomes_an_error(tmp_path):
    report = tmp_path / "report.xml"
    report.write_text(
        "<testsuite><testcase name='a'><skipped message='m'>why</skipped></testcase><failure/></testsuite>"
    )

    copy_reports([report], "test", tmp_path / "junit")

    case, suite_verdict = ElementTree.parse(tmp_path / "junit/0.xml").getroot()
    assert [(child.tag, child.get("message"), child.text) for child in case] == [("skipped", "m", "why")]
    assert suite_verdict.tag == "error"
