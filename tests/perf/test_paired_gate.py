"""The paired gate's decisions, on made-up nodes, bases and histories."""

import itertools
import math
import random
from collections import Counter

import pytest

from ci_lib.perf.formats.model import Reading, Row
from ci_lib.perf.judging import SampleCollector, StageBaseline
from ci_lib.perf.nodes import CaseHistory
from ci_lib.perf.paired_gate import GateSettings, PairedGate
from ci_lib.perf.pairs import Pair, was_as_usual
from ci_lib.results.benchmarks import Measurement, Pairing, Series

UNLIKE_NODES = (0.95, 1.05, 1, 0.97, 1.03, 1)


class Bench:
    """Cases with 0.3% noise. `node`, `change` and `main` are factors of time, for all cases or by a case's number."""

    commit = "base"

    def __init__(self, count, past_nodes=(1,), better="lower"):
        self.rng = random.Random(count)
        self.better = better
        self.cases = [str(number) for number in range(count)]
        nodes = list(itertools.islice(itertools.cycle(past_nodes), 30))
        self.series = [
            Series(benchmark="b", case=case, metric="m", gpu="", values=tuple(map(self.value, nodes)))
            for case in self.cases
        ]
        self.earlier = None
        self.earlier = self.build(has_base=False)

    def value(self, factor):
        time = factor * math.exp(self.rng.gauss(0, 0.003))
        return time if self.better == "lower" else 1 / time

    def build(self, node=1, change=1, main=1, *, has_base=True, lacks=(), most_samples=None, on_main=False):
        self.runs = Counter()
        self.factors = {"base": (node, main), "change": (node, main, change)}
        self.lacks = lacks
        collector = SampleCollector("b", StageBaseline.of(self.series, ""))
        settings = GateSettings(len(self.cases), most_samples, excuses_main=not on_main)
        gate = PairedGate(collector, settings, lambda case, _: self.rows("change", case))
        gate.measure(self.cases, self if has_base else None)
        return collector.result()

    def rows(self, build, case):
        self.runs[build] += 1
        factors = [factor.get(int(case), 1) if isinstance(factor, dict) else factor for factor in self.factors[build]]
        return [Row(readings=(Reading("m", self.value(math.prod(factors)), "", self.better),))]

    def run(self, case, purpose):
        return [] if int(case) in self.lacks else self.rows("base", case)

    def earlier_result(self):
        return self.earlier


def regressed(result):
    assert {measurement.status for measurement in result.measurements} <= {"ok", "improved", "noisy", "regressed"}
    return {int(measurement.case) for measurement in result.measurements if measurement.status == "regressed"}


def test_a_healthy_node_takes_one_sample_a_case_and_none_of_the_base():
    bench = Bench(40)

    assert (regressed(bench.build()), bench.runs) == (set(), {"change": 40})


@pytest.mark.parametrize("better", ["lower", "higher"])
@pytest.mark.parametrize("count", [1, 2, 3, 40])
@pytest.mark.parametrize("node", [0.9, 1, 1.1])
def test_only_the_change_is_blamed_on_any_node(better, count, node):
    bench = Bench(count, better=better)

    unchanged = bench.build(node)
    slower = bench.build(node, change={0: 1.05})

    assert (regressed(unchanged), regressed(slower)) == (set(), {0})
    assert (unchanged.odd_node.slowdown if unchanged.odd_node else 0) == pytest.approx(node - 1, abs=0.01)
    assert slower.measurements[0].slowdown == pytest.approx(0.05, abs=0.01)
    assert slower.measurements[0].usual_value == pytest.approx(1.05 if better == "lower" else 1 / 1.05, abs=0.01)


def test_among_unlike_nodes_a_few_probes_are_enough():
    bench = Bench(100, UNLIKE_NODES)

    result = bench.build(node=1.05)

    assert (regressed(result), result.odd_node) == (set(), None)
    assert sum(bench.runs.values()) < 130


@pytest.mark.parametrize("change", [{7: 1.05}, 1.05], ids=["one case", "every case"])
def test_a_fast_node_that_cancels_a_slowdown_out_does_not_hide_it(change):
    result = Bench(40, UNLIKE_NODES).build(node=1 / 1.05, change=change)

    assert regressed(result) == ({7} if isinstance(change, dict) else set(range(40)))


def test_a_slow_node_hides_no_slowdown_of_a_case_that_does_not_feel_it():
    assert regressed(Bench(40).build(node=dict.fromkeys(range(1, 40), 1.1), change={0: 1.05})) == {0}


def test_a_node_that_slows_only_some_cases_is_named():
    result = Bench(40).build(node=dict.fromkeys(range(8), 1.2))

    assert (regressed(result), result.odd_node.results) == (set(), 8)


@pytest.mark.parametrize("main", [{0: 1.1}, 1.1], ids=["one case", "every case"])
def test_a_base_that_was_slow_in_its_own_build_is_not_put_down_to_the_node(main):
    bench = Bench(10)
    bench.earlier = bench.build(change=main)

    change = bench.build(main=main)
    next_of_main = bench.build(main=main, on_main=True)

    assert (regressed(change), change.odd_node, change.measurements[0].paired.slow_base) == (set(), None, "main")
    assert (regressed(next_of_main), next_of_main.odd_node) == (regressed(bench.earlier), None)


def test_an_improvement_of_main_is_not_put_down_to_a_fast_node():
    bench = Bench(10)
    bench.earlier = bench.build(change=0.8)

    result = bench.build(main=0.8, change={3: 1.05})

    assert (bench.earlier.odd_node, result.odd_node, regressed(result)) == (None, None, {3})
    assert result.measurements[3].usual_value == pytest.approx(0.84, abs=0.01)


def test_after_ten_builds_in_a_row_on_slow_nodes_their_speed_is_the_usual_one():
    bench = Bench(5)
    nodes = []
    for _ in range(10):
        bench.earlier = bench.build(node=1.1, on_main=True)
        assert regressed(bench.earlier) == set()
        nodes.append(bench.earlier.odd_node)

    assert [node.is_new_normal for node in nodes] == [False] * 9 + [True]


@pytest.mark.parametrize("lacks", [{4}, set(range(10))], ids=["one case", "every case"])
def test_what_the_base_cannot_run_is_judged_by_the_history_alone(lacks):
    assert regressed(Bench(10).build(node=1.1, lacks=lacks)) == lacks


@pytest.mark.parametrize(("node", "change", "expected"), [(1.3, 1, set()), (1, 1.3, {0}), (1.3, 1.3, {0})])
def test_a_limit_on_samples_limits_the_rounds_too(node, change, expected):
    bench = Bench(1)

    result = bench.build(node, change, most_samples=1)

    assert (regressed(result), bench.runs) == (expected, {"change": 2, "base": 1})


def test_one_lucky_run_of_the_base_does_not_bear_out_the_historys_verdict():
    key = {"benchmark": "b", "case": "c", "metric": "m"}
    suspect = Measurement(**key, better="lower", samples=(115,), status="regressed", baseline=100, slowdown=0.15)
    samples = [100, 140, 103, 145] * 8
    pair = Pair(suspect, is_steady=False, base_samples=[92, *samples[1:]], samples=samples)

    assert pair.status(pairs=1, most_rounds=32, base_slowdown=0) == "noisy"


def test_a_case_with_long_spells_in_two_modes_is_not_steady():
    assert CaseHistory.of([0.0] * 30).is_steady
    assert not CaseHistory.of(([0.0] * 5 + [0.3] * 5) * 3).is_steady


def test_a_base_that_passed_in_spite_of_a_slow_spell_was_as_usual():
    pairing = Pairing(base="b", base_samples=(100, 101), samples=(118, 100), slowdown=0.09)
    figures = {"samples": (118, 100, 119), "baseline": 100, "slowdown": 0.09, "paired": pairing}
    earlier = Measurement(benchmark="b", case="c", metric="m", better="lower", status="ok", **figures)

    assert was_as_usual(earlier, usual_cost=math.log(100), excess_now=0.1)
