"""What the pages say of a history."""

from urllib.parse import urlsplit

import pytest

from ci_lib.database.model import Database
from ci_lib.outcomes.access import add_outcomes
from ci_lib.perf.history import open_history
from ci_lib.trends.benchmarks import CHARTS_IN_PAGE
from ci_lib.trends.site import read_site
from tests.outcomes.records import outcome
from tests.perf.history.recordings import measured, recording
from tests.report.reading import PIECES
from tests.trends.histories import CHANGED_AT, NOW, History, commit, scope, url, write

FIXED_PAGES = {"index.html", "benchmarks.html", "tests.html", "builds.html", "runs.html", "nodes.html"}
CULPRIT = f"{commit(CHANGED_AT - 1)[:10]}..{commit(CHANGED_AT)[:10]}"


def section(page, start, end):
    return page.text.partition(start)[2].partition(end)[0]


def assert_links_lead_somewhere(pages):
    for name, page in pages.items():
        ids = page.values("id")
        assert len(ids) == len(set(ids)), name
        for link in map(urlsplit, page.values("href")):
            if not link.scheme and link.path != "trends.css":
                target = pages[link.path or name]
                assert not link.fragment or link.fragment in target.values("id"), link


def test_the_first_page_has_what_needs_attention(database, out):
    index = write(out, History(database).with_everything())["index.html"]

    assert "2 open regressions 2 flaky tests 3 sizes and times grew 2 nodes had trouble" in index.text
    regressions = section(index, "Open regressions", "The flakiest tests")
    assert regressions.startswith(" gemm [slowest] time")
    assert f"worse in {CULPRIT}" in regressions
    assert "The same build slowed down 1 more result." in regressions
    assert url(CHANGED_AT) in index.values("href")

    flaky = section(index, "The flakiest tests", "What grew")
    assert flaky.index("3 flakes often") < flaky.index("1 flake once")
    assert "long-ago" not in flaky

    grown = section(index, "What grew", "The sickest nodes")
    assert grown.index("all Test suite") < grown.index("build Compile time") < grown.index("+10.0% lib Package")
    assert "docs" not in grown

    nodes = section(index, "The sickest nodes", "Written on")
    assert nodes.index("2 faults sick the GPU hung Took 10 stages, 4 of them") < nodes.index("1 slow stage sluggish")
    assert "mended" not in nodes
    assert "well" not in nodes


def test_the_other_pages_have_the_details(sqlite, out):
    pages = write(out, History(sqlite).with_everything())

    assert "2 worse, 1 better" in pages["benchmarks.html"].text
    (charts,) = (page for name, page in pages.items() if name not in FIXED_PAGES)
    assert f"better in {CULPRIT}" in section(charts, "gemm [faster]", "Written on")
    assert "in c" not in section(charts, "gemm [M=1]", "gemm [faster]")
    assert "Most often on gpu-1 (3) Its last failure mismatch in 22" in pages["tests.html"].text
    assert pages["tests.html"].text.rpartition("on the main branch.")[2].startswith(" slow 3m 20s")
    assert f"+10.0% in {CULPRIT}" in pages["builds.html"].text
    assert "gemm.cpp build 1m 30s was 1m " in pages["builds.html"].text
    assert "Pull requests 10m 9 in 10 within10m Passed9, in 10m Failed1, in 1m" in pages["runs.html"].text
    assert "test on well: no store" in section(pages["nodes.html"], "no node's", "Without trouble")
    assert section(pages["nodes.html"], "Without trouble", "Written on") == " mended10 stages well10 stages "
    assert_links_lead_somewhere(pages)


def test_more_days_bring_in_older_flakes_and_faults(sqlite, out):
    index = write(out, History(sqlite).with_everything(), days=365)["index.html"]

    assert "4 flakes long-ago" in index.text
    assert "1 fault mended" in index.text


def test_a_large_benchmark_has_a_list_and_pages_of_charts_in_the_order_of_its_numbers(sqlite):
    History(sqlite).add_benchmarks(steady_cases=CHARTS_IN_PAGE)

    (benchmark,) = read_site(scope(), [sqlite]).benchmarks.benchmarks

    assert [len(results) for results in benchmark.chart_pages.values()] == [CHARTS_IN_PAGE, 3]
    cases = ["slowest", "slower", "M=1", "M=2", "M=4", "M=8", "M=16"]
    assert [result.label for result in benchmark.results[:7]] == [f"[{case}] time" for case in cases]


def test_every_link_of_a_large_benchmark_leads_somewhere(sqlite, out):
    History(sqlite).add_benchmarks(steady_cases=CHARTS_IN_PAGE)

    pages = write(out, sqlite)

    assert len(pages.keys() - FIXED_PAGES) == 3
    assert_links_lead_somewhere(pages)


def test_an_accepted_regression_is_no_longer_open_but_keeps_its_step(sqlite, out):
    History(sqlite).add_benchmarks()
    with open_history(sqlite) as history:
        history.accept("project", lambda _finding: True)

    pages = write(out, sqlite)

    assert "0 open regressions" in pages["index.html"].text
    assert "2 worse, 1 better" in pages["benchmarks.html"].text


def test_a_regression_of_the_latest_build_is_marked_at_once_against_its_baseline(sqlite):
    with open_history(sqlite) as history:
        history.record_all(recording(number, measured(10)) for number in range(3))
        history.record(recording(3, measured(12, status="regressed", baseline=9.6), commit="abc"))

    (slowdown,) = read_site(scope("ck"), [sqlite]).benchmarks.slowdowns

    (marker,) = slowdown.worst.result.card.markers
    assert (marker.source.commit, marker.change.amount, marker.percent) == ("abc", "25.0% worse", 100)


def test_a_compile_time_with_cache_hits_blames_no_commit(sqlite):
    History(sqlite).add_builds(cache_hits=5)

    (card,) = read_site(scope(), [sqlite]).builds.compile_times

    assert (card.markers, card.growth, card.build_count) == ((), None, 24)


def test_only_whole_runs_that_passed_or_failed_have_a_time_to_a_verdict(sqlite):
    fields = [
        {"is_main": True, "seconds": 60},
        {"is_main": True, "seconds": 1, "is_partial": True},
        {"is_main": True, "seconds": 2, "status": "aborted"},
        {"is_main": True, "seconds": 3, "status": "fault"},
        {"is_main": True, "seconds": 7200, "trigger": "schedule"},
    ]
    add_outcomes(sqlite, "project", [outcome(number, started=NOW, **each) for number, each in enumerate(fields)])

    kinds = read_site(scope(), [sqlite]).runs.kinds

    assert {kind.card.title: kind.card.figure for kind in kinds} == {"The main branch": "1m", "Scheduled builds": "2h"}


def test_an_empty_history_gives_pages_that_say_so_and_is_not_created(sqlite, out, tmp_path):
    pages = write(out, sqlite)

    assert pages.keys() == FIXED_PAGES
    assert "The history has no run of this pipeline yet" in pages["index.html"].text
    assert "— open regressions — flaky tests" in pages["index.html"].text
    assert not (tmp_path / "history.sqlite").exists()
    assert_links_lead_somewhere(pages)


@pytest.mark.parametrize(
    ("part", "counts"),
    [
        (History.add_benchmarks, "2 open regressions — flaky tests — sizes and times grew — nodes"),
        (History.add_tests, "— open regressions 2 flaky tests 1 size or time grew — nodes"),
        (History.add_builds, "— open regressions — flaky tests 2 sizes and times grew — nodes"),
        (History.add_outcomes, "— open regressions — flaky tests 0 sizes and times grew 2 nodes"),
    ],
)
def test_a_partial_history_does_not_pass_off_what_it_lacks_as_well(sqlite, out, part, counts):
    part(History(sqlite))

    pages = write(out, sqlite)

    assert counts in pages["index.html"].text
    assert_links_lead_somewhere(pages)


def test_another_pipelines_history_is_not_shown(sqlite):
    assert read_site(scope("other"), [History(sqlite).with_everything()]).is_empty


def test_each_part_comes_from_the_first_database_that_has_it(sqlite, out, tmp_path):
    History(sqlite, "-shared").add_tests()
    own = History(Database(f"sqlite:///{tmp_path}/own.sqlite"), "-own").with_everything()

    index = write(out, sqlite, own)["index.html"]

    assert "often-shared" in index.text
    assert "often-own" not in index.text
    assert "sick-own" in index.text


def test_any_text_stays_text_and_names_no_file(sqlite, out, tmp_path):
    text = "/../../" + "".join(PIECES)
    plain = History(Database(f"sqlite:///{tmp_path}/plain.sqlite"), "x", url_of=lambda _number: None)
    plain_pages = write(tmp_path / "plain", plain.with_everything())

    pages = write(out, History(sqlite, text, url_of=lambda _number: "javascript:alert(1)").with_everything())

    assert [page.shape for page in pages.values()] == [page.shape for page in plain_pages.values()]
    assert "often/../../<>&\"'`" in pages["index.html"].text
    assert {path.name for path in tmp_path.iterdir()} == {"history.sqlite", "plain.sqlite", "plain", "site"}
    assert_links_lead_somewhere(pages)
