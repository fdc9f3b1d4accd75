"""The trace of a stage's builds."""

import json
import random
from itertools import pairwise

from ci_lib.ninja.times import Timing, as_trace


def test_no_edges_overlap_in_a_row_and_each_step_follows_the_one_before():
    numbers = random.Random(1)
    starts = [numbers.randrange(50) for _ in range(200)]
    timings = [Timing(f'se"cret{start}.o', start / 1000, (start + numbers.randrange(9)) / 1000) for start in starts]

    trace = as_trace({"first": timings, "second": timings}, (), lambda name: name.replace('se"cret', "****"))

    events = json.loads(trace)["traceEvents"]
    assert [event["args"]["name"] for event in events if event["ph"] == "M"] == ["first", "second"]
    edges = [event for event in events if event["ph"] == "X"]
    assert len(edges) == 400
    assert all(edge["name"].startswith("****") for edge in edges)
    for earlier, later in pairwise(sorted(edges, key=lambda edge: (edge["tid"], edge["ts"], edge["dur"]))):
        assert earlier["tid"] != later["tid"] or earlier["ts"] + max(earlier["dur"], 1) <= later["ts"]
    end_of_first = max(edge["ts"] + edge["dur"] for edge in edges if edge["pid"] == 1)
    assert min(edge["ts"] for edge in edges if edge["pid"] == 2) >= end_of_first
