"""What the first release with paired runs wrote must go on opening. The files in v9/ are never made anew."""

from pathlib import Path

import pytest

import ci_lib
from ci_lib.store import open_store
from ci_lib.system.cancellation import Deadline

V9 = Path(__file__).with_name("v9")


def test_a_run_still_tells_its_slow_node_from_its_regression():
    run = ci_lib.RunResult.load(V9)

    _, regression, _ = run.stages["perf"].benchmarks["gemm"].measurements
    assert [(node.node, node.slowdown) for node in run.sick_nodes] == [("gpu-01", pytest.approx(0.2))]
    assert (regression.status, regression.paired.slow_base) == ("regressed", "node")
    assert (regression.paired.base_samples[0], regression.paired.samples[0]) == (12_000, 12_600)


def test_a_recorded_build_still_says_what_a_usual_node_would_have_measured():
    builds = open_store(ci_lib.Store(url=str(V9 / "store"))).builds("pinned-pairs")
    (commit,) = builds.commits(Deadline())

    (build,) = builds.of_commit(commit, Deadline())

    result = build.stages["perf"].benchmarks["gemm"]
    assert build.stages["perf"].gpu_model == "AMD EPYC"
    assert (result.odd_node.slowdown, result.odd_node.builds_in_a_row) == (pytest.approx(0.2), 1)
    assert [measurement.usual_value for measurement in result.measurements] == pytest.approx([10_000, 10_500, 10_000])
