import pytest

from ci_lib.report.graph import draw_graph
from ci_lib.report.timeline import draw_timeline
from tests.report.runs import run_of, stage


def test_a_stage_stands_right_of_its_needs_and_an_implied_need_has_no_line():
    graph = draw_graph({"a": stage(), "b": stage(needs=["a"]), "c": stage(needs=["a", "b"])})
    a, b, c = graph.boxes
    assert a.x + a.width < b.x < b.x + b.width < c.x
    assert len(graph.edges) == 2


def test_a_stage_stays_level_with_its_need():
    graph = draw_graph({"a": stage(), "b": stage(), "b2": stage(needs=["b"]), "a2": stage(needs=["a"])})
    y = {box.label: box.y for box in graph.boxes}
    assert y["a"] == y["a2"] != y["b"] == y["b2"]


@pytest.mark.parametrize("needs", [lambda n: [], lambda n: [f"s{n - 1}"], lambda n: [f"s{n // 3}", f"s{n // 50}"]])
def test_a_graph_of_1000_stages_is_bounded_and_shows_the_one_that_failed(needs):
    graph = draw_graph({f"s{n}": stage("failed" if n == 700 else "passed", needs=needs(n)) for n in range(1000)})
    assert len(graph.boxes) <= 80
    assert [box.label for box in graph.boxes if box.status == "failed"] == ["s700"]


def bars(stages, **fields):
    """Return the start and the length of each stage's bar, in a run with these fields."""
    timeline = draw_timeline(run_of(stages, **fields), stages)
    return [row.bar for row in timeline.rows]


def test_a_bar_shows_when_its_stage_ran():
    stages = {"a": stage(start=0, seconds=50), "b": stage(start=100, seconds=100), "c": stage("blocked", None)}
    assert bars(stages, seconds=200) == [(0, 25), (50, 50), None]


def test_bars_stay_in_the_frame_when_clocks_differ():
    stages = {"a": stage(start=-50, seconds=50), "b": stage(start=100, seconds=50)}
    assert bars(stages, seconds=60) == [(0, 25), (75, 25)]


def test_a_stage_that_took_no_time_can_be_seen():
    assert bars({"a": stage(seconds=0)}, seconds=0) == [(0, 0.6)]
