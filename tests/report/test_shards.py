"""How shards, and stages that `fail_fast` stopped, are shown."""

from ci_lib.report.console import summary_lines
from ci_lib.report.graph import draw_graph
from ci_lib.report.summary import description
from ci_lib.results.run import TestCounts
from tests.report.reading import read, written
from tests.report.runs import URL, run_of, stage


def shard(*arguments, **keys):
    return stage(*arguments, is_shard=True, **keys)


def sharded_run():
    shards = {
        "test.1of3": shard(start=0, seconds=30, tests=TestCounts(total=10, flaky=1)),
        "test.2of3": shard("failed", start=10, seconds=50, tests=TestCounts(total=10, failed=1), reason="why"),
        "test.3of3": shard("failed", start=20, seconds=10, tests=TestCounts(total=10, failed=2)),
    }
    return run_of({**shards, "publish": stage("blocked", None, needs=list(shards))})


def test_the_table_has_a_row_for_the_stage_above_those_of_its_shards(tmp_path):
    lines = list(summary_lines(sharded_run(), tmp_path))
    assert lines[1] == "test         failed   1m    2 of 3 shards failed: 3 of 30 tests failed; 1 flaky"
    assert [line[:11] for line in lines[2:5]] == ["  test.1of3", "  test.2of3", "  test.3of3"]


def test_a_build_reruns_the_whole_stage_and_opens_a_shell_in_the_shard_that_failed(tmp_path):
    assert list(summary_lines(sharded_run(), tmp_path))[-2:] == [
        "To rerun what failed: ci-lib run test",
        f"For a shell where it failed: ci-lib replay {URL} test.2of3 --shell",
    ]


def test_shards_count_as_one_stage_and_share_a_box_and_a_card(tmp_path):
    run = sharded_run()
    page = written(tmp_path, run)

    assert description(run) == "Failed: test; 3 failed tests; 1 flaky test"
    assert "1 failed, 1 blocked in" in read(tmp_path, "summary.md").text
    graph = draw_graph(run.stages)
    assert [box.label for box in graph.boxes] == ["test", "publish"]
    assert len(graph.edges) == 1
    assert [name for name in page.values("id") if name.startswith("failure-")] == ["failure-1"]
    assert [command[3] for command in page.commands[::2]] == ["test.2of3", "test.3of3"]


def test_of_many_failed_shards_the_first_page_shows_some_and_the_page_of_stages_all(tmp_path):
    run = run_of({f"test.{number}of64": shard("failed") for number in range(1, 65)})
    page = written(tmp_path, run)
    assert "61 more shards" in page.text
    assert [tag for tag, _ in page.shape].count("tr") == 1 + 40
    assert len(read(tmp_path, "stages.html").commands) == 64


def test_a_stage_that_fail_fast_stopped_is_neither_a_failure_nor_an_abort(tmp_path):
    stopped = stage("aborted", stopped_by="lint", tail="linking", reason="fail_fast stopped it")
    shards = {"test.1of2": stopped.model_copy(update={"is_shard": True}), "test.2of2": shard()}
    run = run_of({"lint": stage("failed"), "build": stopped, **shards})

    page = written(tmp_path, run)

    terminal = "\n".join(summary_lines(run, tmp_path))
    for text in page.text, read(tmp_path, "summary.md").text, terminal:
        assert "stopped" in text
        assert "aborted" not in text.lower()
        assert "linking" not in text
    assert "2 stopped" in page.text
    assert "To rerun what failed: ci-lib run lint\n" in terminal
    assert description(run) == "Failed: lint"
