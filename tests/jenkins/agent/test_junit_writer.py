"""The JUnit report that is written from the results of a stage's tests."""

from xml.etree import ElementTree

import pytest

from ci_lib.config.model import Stage
from ci_lib.jenkins.agent.junit_writer import write_report
from ci_lib.plan.model import Job
from ci_lib.results.tests import JUNIT_SUITE, Cause, TestResult

BUILD_URL = "https://ci.example/job/ck/7/"
SHARD = Job(id="test.gfx942.2of3", action="run", stage=Stage.model_construct(), is_shard=True)


@pytest.fixture
def cases_for(tmp_path):
    def write_and_read(*results):
        path = tmp_path / "junit/report.xml"
        assert write_report(path, SHARD, (TestResult(**{"suite": "all", **keys}) for keys in results), BUILD_URL)
        return list(ElementTree.parse(path).iter("testcase"))

    return write_and_read


def test_a_failed_test_has_its_message_its_output_and_its_command(cases_for):
    (case,) = cases_for({"id": "gemm a", "status": "failed", "seconds": 1.5, "message": "1 < 2", "output": "said"})

    assert case.attrib == {"classname": "test.gfx942.all", "name": "gemm a", "time": "1.500"}
    assert case.find("failure").get("message") == "1 < 2"
    assert case.findtext("failure").endswith(f"\nci-lib replay {BUILD_URL} test.gfx942.2of3 --test 'gemm a'")
    assert case.findtext("system-out") == "said"


def test_flaky_and_quarantined_tests_are_no_failures_but_say_what_happened(cases_for):
    failed_once = {"message": "wrong", "output": "said"}
    flaky, quarantined = cases_for(
        {"id": "a", "status": "flaky", **failed_once}, {"id": "b", "status": "quarantined", **failed_once}
    )

    assert [child.tag for child in flaky] == ["system-out"]
    assert flaky.findtext("system-out").startswith("flaky: it passed on a retry, after this failure: wrong\n")
    assert [child.tag for child in quarantined] == ["skipped", "system-out"]
    assert quarantined.find("skipped").get("message") == "quarantined: wrong"
    assert quarantined.findtext("system-out").endswith("\nsaid")


@pytest.mark.parametrize(("setting", "tag"), [("fail", "failure"), ("warn", "skipped")])
def test_an_inherited_failure_says_so_and_is_a_failure_only_if_it_fails_its_stage(tmp_path, setting, tag):
    stage = Stage.model_validate({"tests": {"all": {"runner": "programs", "path": "t/*", "inherited": setting}}})
    results = [
        TestResult(suite="all", id="old", status="inherited", base="ab" * 20, message="wrong", output="said"),
        TestResult(suite="all", id="new", status="failed", on_base="it passed there"),
    ]
    write_report(tmp_path / "report.xml", SHARD.model_copy(update={"stage": stage}), results, BUILD_URL)

    old, new = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
    assert [child.tag for child in old] == [tag, "system-out"]
    assert old.find(tag).get("message") == "inherited from main (ababababab): wrong"
    assert new.findtext("failure").startswith("Not inherited: it passed there\n")


def test_a_test_that_was_stopped_is_skipped_and_one_that_was_not_chosen_is_left_out(cases_for):
    (case,) = cases_for(
        {"id": "a", "status": "not-run", "cause": Cause.NOT_CHOSEN},
        {"id": "b", "status": "not-run", "cause": Cause.FAIL_FAST},
    )

    assert (case.get("name"), case.find("skipped").get("message")) == ("b", "not run: fail-fast")


def test_without_a_chosen_test_there_is_no_report(tmp_path):
    unchosen = TestResult(suite="all", id="a", status="not-run", cause=Cause.NOT_CHOSEN)

    assert not write_report(tmp_path / "report.xml", SHARD, [unchosen], BUILD_URL)
    assert not (tmp_path / "report.xml").exists()


def test_a_test_of_a_shards_own_report_keeps_its_class(cases_for):
    cases = cases_for(*({"suite": JUNIT_SUITE, "id": name, "status": "passed"} for name in ["Gemm.add", "bare"]))

    assert [(case.get("classname"), case.get("name")) for case in cases] == [
        ("test.gfx942.Gemm", "add"),
        ("test.gfx942.tests", "bare"),
    ]


def test_any_id_gives_a_short_name_of_its_own(cases_for):
    long_ids = ["x" * 5000 + middle + "x" * 5000 for middle in "ab"]
    ids = ["\"'<b>&amp;]]>", "a\nb", "a\\nb", "\x00\x1b[2J\uffff\r", *long_ids]

    cases = cases_for(*({"id": text, "status": "failed", "message": text, "output": text} for text in ids))

    names = [case.get("name") for case in cases]
    assert names[0] == ids[0]
    assert len(set(names)) == len(ids)
    assert all(name.isprintable() and len(name) < 250 for name in names)
    assert long_ids[1] in cases[-1].findtext("failure")
