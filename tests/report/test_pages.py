import html
import math
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ci_lib.report.escaping import file_link
from ci_lib.report.pages import write_report
from ci_lib.report.summary import description
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.skips import NOT_SELECTED_REASON
from tests.report import runs
from tests.report.reading import AWKWARD, read, sizes, written
from tests.report.runs import run_of, stage


@pytest.mark.parametrize("name", ["index.html", "summary.md"])
def test_a_failure_has_its_reason_tests_last_lines_and_replay_command(tmp_path, name):
    write_report(*runs.failing(), tmp_path)
    page = read(tmp_path, name)
    for part in "2 of 1284 tests failed", "split_k.cpp:88: Failure", "gpu-07", "rocminfo found no GPU", "--shell":
        assert part in page.text
    assert "GemmSplitK/BF16.OddK" in page.pieces
    assert page.commands[0] == ["ci-lib", "replay", runs.URL, "test.gfx942"]


def test_logs_and_artifacts_are_linked_though_the_folder_lacks_them(tmp_path):
    links = written(tmp_path, *runs.failing()).values("href")
    assert {"../logs/test.gfx90a.attempt1.log", "../artifacts/test.gfx942/reports/gemm.xml"} < set(links)


@pytest.mark.parametrize(
    "url", [None, "javascript:alert(1)", " JavaScript:x//https://a", "//a/", "--shell", "http://a\n"]
)
def test_without_a_web_address_replay_takes_the_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "it's $HOME"
    page = written(
        folder.relative_to(tmp_path), run_of({"a;b": stage("fault")}, url=url, findings=[runs.finding(url=url)])
    )
    command = ["ci-lib", "replay", str(folder), "a;b"]
    assert page.commands == [command, [*command, "--shell"]]
    assert url not in page.values("href")
    assert read(folder, "summary.md").values("href") == []


def test_an_address_cannot_end_its_markdown_link(tmp_path):
    written(tmp_path, run_of({}, url="https://ci.example.com/a%2Fb/)![x](y"))
    assert read(tmp_path, "summary.md").values("href") == ["https://ci.example.com/a%2Fb/%29%21%5Bx%5D%28y"]


@pytest.mark.parametrize(
    ("path", "link"),
    [("a b/#%.log", "../a%20b/%23%25.log"), ("a\\udce9", "../a%E9"), ("a/../../b", None), ("//a/b", None), ("", None)],
)
def test_a_file_link_is_encoded_and_stays_in_the_folder(path, link):
    assert file_link(path) == link


@settings(max_examples=40)
@given(AWKWARD)
@example("x\n```\n<b>")
def test_no_text_of_a_run_changes_the_structure_of_its_report(tmp_path, text):
    for name, content in ("plain", "x"), ("awkward", text):
        write_report(*runs.with_text_everywhere(content), tmp_path / name)
    for name in "index.html", "summary.md":
        page = read(tmp_path / "awkward", name)
        assert page.shape == read(tmp_path / "plain", name).shape
        assert not re.search("[\0\r\x1b\u202e]", page.source)


@given(AWKWARD | st.text())
def test_the_description_is_one_short_line_that_needs_no_escaping(text):
    line = description(runs.with_text_everywhere(text * 20)[0])
    assert line == html.escape(line)
    assert line.isprintable()
    assert len(line) <= 200


def test_the_description_names_the_cause():
    assert description(runs.passing()[0]) == "Passed: 6 passed, 1 cached"
    assert description(runs.failing()[0]) == "Failed: test.gfx942; 2 failed tests; 1 sick node"
    assert description(runs.regressing()[0]) == "Failed: perf; 2 regressions; 1 lost case; 1 open finding"
    assert description(run_of({name: stage("fault") for name in "abcde"})) == "Fault: a, b, c and 2 more"
    assert description(run_of({"a": stage("failed", allow_failure=True)})) == "Passed: 1 failed; 1 allowed failure"


def test_a_run_that_could_not_be_planned_shows_why(tmp_path):
    run = run_of({}, status="failed", reason="ci.yaml:3:1: unknown key", started=None, seconds=0)
    for text in written(tmp_path, run).text, read(tmp_path, "summary.md").text, description(run):
        assert "ci.yaml:3:1: unknown key" in text


def test_a_partial_run_says_so_and_leaves_out_what_was_not_selected(tmp_path):
    stages = {"unwanted": stage("skipped", None, reason=NOT_SELECTED_REASON), "lint": stage(needs=["unwanted"])}
    run = run_of(stages, selected=["lint"])
    for text in written(tmp_path, run).text, read(tmp_path, "summary.md").text, description(run):
        assert "Passed (partial run)" in text
        assert "unwanted" not in text
        assert "skipped" not in text


def test_an_aborted_stage_shows_its_last_lines_and_no_replay(tmp_path):
    page = written(tmp_path, run_of({"a": stage("aborted", tail="linking"), "b": stage("aborted", None)}))
    assert "linking" in page.text
    assert page.commands == []


def test_an_allowed_failure_comes_after_the_one_that_decided_the_run(tmp_path):
    page = written(tmp_path, run_of({"flaky": stage("failed", allow_failure=True), "real": stage("fault")}))
    assert [command[3] for command in page.commands[::2]] == ["real", "flaky"]


@pytest.mark.parametrize("name", ["index.html", "summary.md"])
def test_changes_come_worst_first_with_the_cases_that_have_no_result(tmp_path, name):
    write_report(*runs.regressing(), tmp_path)
    text = read(tmp_path, name).text.partition("Benchmarks")[2]
    places = [text.index(part) for part in ("M=768]", "M=256]", "M=1024]", "K=64 M=64", "no kernel", "layout=NHWC")]
    assert places == sorted(places)


def test_a_plot_shows_the_history_of_its_own_gpu_only(tmp_path):
    run, baseline = runs.many_cases([0.2])
    [own] = baseline.series["perf"]
    other = own.model_copy(update={"gpu": "gfx90a", "values": (1.0, 2.0)})
    assert "30 earlier runs" in written(tmp_path, run, Baseline(series={"perf": [own, other]})).text


@pytest.mark.parametrize("samples", [(), (0.0,), (math.nan, math.inf), (-1e308, 1e308), (5e-324,)])
def test_odd_samples_leave_the_plot_in_its_frame(tmp_path, samples):
    run, baseline = runs.many_cases([0.2])
    results = run.stages["perf"].benchmarks
    odd = results["gemm"].measurements[0].model_copy(update={"samples": samples})
    results["gemm"] = results["gemm"].model_copy(update={"measurements": (odd,)})
    page = written(tmp_path, run, baseline)
    assert "M=256]" in page.text
    drawing = " ".join(page.values("points") + page.values("d"))
    heights = re.findall(r'(?:,|M\d+ )([^\s"hH]+)', drawing)
    assert all(0 <= float(y) <= 94 for y in heights)


def test_history_that_could_not_be_read_is_named(tmp_path):
    assert "connection refused" in written(tmp_path, runs.passing()[0], Baseline(problem="connection refused")).text


def test_1500_regressions_each_have_a_plot_and_the_first_page_stays_small(tmp_path):
    write_report(*runs.many_cases([0.3] * 1500), tmp_path)
    assert (tmp_path / "report/benchmarks.html").read_text(encoding="utf-8").count("<polyline") == 1500
    assert "first 12 of 1,500 changes" in read(tmp_path).text
    assert "and 1,490 more" in read(tmp_path, "summary.md").text
    size = sizes(tmp_path)
    assert size["index.html"] < 30_000
    assert size["summary.md"] < 10_000
    assert size["benchmarks.html"] < 2_000_000


def test_999_failures_each_have_a_replay_command_and_the_first_page_stays_small(tmp_path):
    write_report(*runs.many_stages(failed=999), tmp_path)
    assert len(read(tmp_path, "stages.html").commands) == 999
    size = sizes(tmp_path)
    assert size["index.html"] < 120_000
    assert size["summary.md"] < 20_000
    assert size["stages.html"] < 600_000


@pytest.mark.parametrize(
    "make",
    [
        runs.regressing,
        lambda: runs.with_text_everywhere("x"),
        lambda: (run_of({f"s{n}": stage(needs=[f"s{n // 8}"], seconds=n) for n in range(80)}), Baseline()),
        lambda: (run_of({}, findings=[runs.finding()] * 20), Baseline()),
    ],
)
def test_every_link_within_the_report_leads_somewhere(tmp_path, make):
    links = [link for link in written(tmp_path, *make()).values("href") if not link.startswith(("../", "https:"))]
    for name, _, anchor in (link.partition("#") for link in set(links)):
        assert anchor in ["", *read(tmp_path, name or "index.html").values("id")]


def test_a_report_replaces_the_pages_of_an_earlier_one(tmp_path):
    write_report(*runs.regressing(), tmp_path)
    assert "benchmarks.html" in sizes(tmp_path)
    write_report(*runs.failing(), tmp_path)
    assert set(sizes(tmp_path)) == {"index.html", "report.css", "summary.md"}
