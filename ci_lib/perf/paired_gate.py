"""Decides which cases of a benchmark to run, in this build and in its base, until each has a verdict.

1. Every case runs once.
2. If the node may be slower or faster than usual, a few cases, the *probes*, run on the base. That gives the node's
   shift, and the history is moved by as much (`nodes.py`).
3. A suspect is measured again until the history clears it or cannot (`gate.py`).
4. What the history has not cleared is settled by runs in turn with the base (`pairs.py`). On an odd node every steady
   case is, because the history cannot say how much each of them feels such a node.

Whatever the base cannot settle is judged by the history alone. This module does no I/O: its caller runs the cases.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, Protocol

from ci_lib.perf.comparison import in_turn
from ci_lib.perf.formats.model import Row
from ci_lib.perf.gate import LEVEL_RUNS, MOST_SAMPLES, TOLERANCE, USUAL_SAMPLES, share_of_time
from ci_lib.perf.judging import SampleCollector, StageBaseline, measurements_in
from ci_lib.perf.nodes import ODD_SHIFT, Key, NodeSurvey, cost_of
from ci_lib.perf.pairs import Pair, PairStatus, was_as_usual
from ci_lib.results.benchmarks import BenchmarkResult, Measurement, OddNode

# The probes run this often, and up to `USUAL_SAMPLES` times for as long as the node seems odd.
_FEWEST_PROBE_ROUNDS = 3
# A node is named as slow if at least this share of the results show it.
_SLOW_SHARE = 0.05

# Runs one case once. It gets the case's text, and a few words that tell a log's reader why.
RunCase = Callable[[str, str], Sequence[Row]]


class BaseBuild(Protocol):
    """One benchmark of the base. Setting it up is costly, and waits until a case must run."""

    @property
    def commit(self) -> str: ...

    def run(self, case: str, purpose: str) -> Sequence[Row]:
        """Run one case. Return nothing if the base lacks it, or cannot run it."""

    def earlier_result(self) -> BenchmarkResult | None:
        """Return what the base's own build measured, if that was on the same GPU model and in the same image."""


@dataclass(frozen=True)
class GateSettings:
    # The number of results that the whole build is expected to judge.
    expected_results: int
    most_samples: int | None
    # Whether a slowdown that the base has too passes. On the main branch it must not, or no finding would open.
    excuses_main: bool


class PairedGate:
    """Measures and judges one benchmark. The verdicts end up in `collector`."""

    def __init__(self, collector: SampleCollector, settings: GateSettings, run_case: RunCase) -> None:
        self._collector = collector
        self._baseline = collector.baseline
        self._settings = settings
        self._run_case = run_case

    def measure(self, cases: Sequence[str], base: BaseBuild | None) -> None:
        productive_cases = self._run_round(cases, "case")
        if base is None:
            self._remeasure(self._baseline, productive_cases)
            return

        survey = NodeSurvey(self._baseline, self._collector.measurements)
        comparison = _BaseComparison(base, survey, self._collector, self._settings)
        if survey.needs_probes():
            comparison.probe()
        if comparison.is_node_odd:
            steady_keys = [key for key, history in survey.histories.items() if history.is_steady]
            unsettled = comparison.settle(steady_keys, self._run_and_collect)
            self._judge_by_history_alone(unsettled, productive_cases)
        self._remeasure(comparison.baseline, productive_cases)
        unsettled = comparison.settle(comparison.doubtful_keys(), self._run_and_collect)
        self._judge_by_history_alone(unsettled, productive_cases)
        self._collector.odd_node = comparison.odd_node()

    def _judge_by_history_alone(self, keys: Collection[Key], cases: Sequence[str]) -> None:
        for key in keys:
            self._collector.reopen(key)
        self._remeasure(self._baseline, cases, set(keys))

    def _remeasure(self, baseline: StageBaseline, cases: Sequence[str], keys: Collection[Key] | None = None) -> None:
        """Run the suspects in rounds, until the history has cleared or confirmed each. `keys` narrows them down."""
        while cases:
            result_count = _result_count(self._collector, self._settings)
            suspects = self._collector.judge(baseline, result_count, self._settings.most_samples, keys)
            suspect_cases = {measurement.case for measurement in suspects}
            pending = [case for case in cases if case in suspect_cases]
            # A case that gave no usable sample is dropped, or it would be asked for again and again.
            cases = self._run_round(pending, "measuring again, suspected slowdown", keys)
        self._collector.judge_final(baseline, _result_count(self._collector, self._settings), keys)

    def _run_round(self, cases: Sequence[str], purpose: str, keys: Collection[Key] | None = None) -> list[str]:
        """Run each of these cases once, and return those that gave a sample that the collector could use."""
        productive_cases = []
        for number, case in enumerate(cases, 1):
            rows = self._run_case(case, f"{purpose} {number} of {len(cases)}")
            if self._collector.add(case, rows, keys):
                productive_cases.append(case)
        return productive_cases

    def _run_and_collect(self, case: str, purpose: str) -> Sequence[Row]:
        rows = self._run_case(case, purpose)
        self._collector.add(case, rows)
        return rows


class _BaseComparison:
    """All that one benchmark learns from its base. `baseline` is the history, moved to this node once it is probed."""

    def __init__(self, base: BaseBuild, survey: NodeSurvey, collector: SampleCollector, settings: GateSettings) -> None:
        self.baseline = collector.baseline
        self.is_node_odd = False
        self._base = base
        self._survey = survey
        self._collector = collector
        self._settings = settings
        self._most_rounds = min(MOST_SAMPLES, settings.most_samples or MOST_SAMPLES)
        self._tried_keys: set[Key] = set()
        # The excess over the history's level of each result that the node has made slower or faster.
        self._node_excesses: dict[Key, float] = {}
        self._earlier_measurements: dict[Key, Measurement] | None = None

    def probe(self) -> None:
        """Find the node's shift from the base, and move the history by it."""
        probes = self._survey.probes()
        shifts: list[float] = []
        while self._needs_probe_round(shifts):
            values = self._run_probes(probes)
            if len(values) <= len(probes) / 2:
                return
            shifts.append(self._survey.shift_of(values))

        shift = median(shifts)
        usual_probes = [key for key in probes if self._was_as_usual(key, self._survey.histories[key].level, shift)]
        is_the_nodes = len(usual_probes) > len(probes) / 2
        # Moving the history to a base that is slow by itself would hide the main branch's regression.
        if is_the_nodes or shift < 0:
            self.baseline = self._survey.baseline_at(shift)
        self.is_node_odd = is_the_nodes and all(map(self._survey.is_odd, shifts))

    def doubtful_keys(self) -> list[Key]:
        """Return the results whose verdict by the history is not to be relied on."""
        return [
            key
            for key in self._survey.histories
            if key not in self._tried_keys and self._is_doubtful(self._collector.measurements[key])
        ]

    def settle(self, keys: Collection[Key], run_case: RunCase) -> list[Key]:
        """Give these results their verdicts by paired runs. Return those that are left to the history."""
        self._tried_keys.update(keys)
        pairs = {key: self._new_pair(key) for key in keys}
        left_to_history = []
        round_index = 0
        while pairs:
            left_to_history += self._run_paired_round(pairs, run_case, round_index)
            for key, pair in list(pairs.items()):
                base_slowdown = self._slowdown_of_base(pair)
                if status := pair.status(len(keys), self._most_rounds, base_slowdown):
                    del pairs[key]
                    if not self._conclude(pair, status, base_slowdown):
                        left_to_history.append(key)
            round_index += 1
        return left_to_history

    def odd_node(self) -> OddNode | None:
        """Return what is odd about the node's speed, if enough results show anything."""
        histories = self._survey.histories
        fastest, slowest = self._survey.usual_shifts
        slow = []
        fast = []
        for key, excess in self._node_excesses.items():
            if excess > histories[key].sensitivity * slowest + ODD_SHIFT:
                slow.append(excess)
            elif excess < histories[key].sensitivity * fastest - ODD_SHIFT:
                fast.append(excess)
        excesses = max(slow, fast, key=len)
        if not excesses or len(excesses) < _SLOW_SHARE * len(histories):
            return None

        slowdown = share_of_time(median(excesses))
        builds_in_a_row = 1
        earlier_result = self._base.earlier_result()
        if earlier_result and earlier_result.odd_node and earlier_result.odd_node.slowdown * slowdown > 0:
            builds_in_a_row += earlier_result.odd_node.builds_in_a_row
        # After a new driver every node may be odd, and the baseline would stand still for ever.
        is_new_normal = builds_in_a_row >= LEVEL_RUNS
        return OddNode(
            slowdown=slowdown, results=len(excesses), builds_in_a_row=builds_in_a_row, is_new_normal=is_new_normal
        )

    def _needs_probe_round(self, shifts: Sequence[float]) -> bool:
        if len(shifts) >= min(USUAL_SAMPLES, self._most_rounds):
            return False
        return len(shifts) < _FEWEST_PROBE_ROUNDS or all(map(self._survey.is_odd, shifts))

    def _run_probes(self, probes: Sequence[Key]) -> dict[Key, float]:
        values: dict[Key, float] = {}
        for case, keys in self._keys_by_case(probes).items():
            values |= self._values_in(case, self._base.run(case, "checking the node's speed"), keys)
        return values

    def _is_doubtful(self, measurement: Measurement) -> bool:
        if measurement.status == "regressed":
            return True
        if measurement.status == "noisy":
            result_count = _result_count(self._collector, self._settings)
            if self.baseline.verdict(measurement, result_count, self._settings.most_samples).unconfirmed:
                return True
        # Without gauges, a result that is too good is the only sign of a fast node, which may hide a slowdown.
        history = self._survey.histories[measurement.key]
        first_cost = cost_of(measurement, measurement.samples[0])
        return not self._survey.has_gauges and history.is_clearly_beaten_by(first_cost)

    def _new_pair(self, key: Key) -> Pair:
        suspect = self._collector.measurements[key]
        if suspect.status == "unjudged":
            suspect = self._judged(suspect)
        return Pair(suspect, self._survey.histories[key].is_steady)

    def _run_paired_round(self, pairs: dict[Key, Pair], run_case: RunCase, round_index: int) -> list[Key]:
        """Add a round to each pair. Remove those for which a build gave no value, and return their keys."""
        broken_keys = []
        keys_by_case = self._keys_by_case(pairs)
        for number, (case, keys) in enumerate(keys_by_case.items(), 1):
            purpose = f"paired round {round_index + 1}, case {number} of {len(keys_by_case)}"
            values: dict[str, dict[Key, float]] = {"base": {}, "change": {}}
            for build, run in in_turn(("base", self._base.run), ("change", run_case), round_index):
                values[build] = self._values_in(case, run(case, purpose), keys)
                if not values[build]:
                    break
            for key in keys:
                if key in values["base"] and key in values["change"]:
                    pairs[key].base_samples.append(values["base"][key])
                    pairs[key].samples.append(values["change"][key])
                else:
                    del pairs[key]
                    broken_keys.append(key)
        return broken_keys

    def _slowdown_of_base(self, pair: Pair) -> float:
        """Return the share of time that the base takes beyond the suspect's baseline."""
        if pair.is_steady and pair.suspect.baseline:
            return share_of_time(pair.base_cost() - cost_of(pair.suspect, pair.suspect.baseline))
        base_measurement = pair.suspect.model_copy(update={"samples": tuple(pair.base_samples)})
        return self._judged(base_measurement).slowdown or 0

    def _conclude(self, pair: Pair, status: PairStatus, base_slowdown: float) -> bool:
        """Give a result its verdict. Return False if the history must, since the main branch has slowed down."""
        suspect = pair.suspect
        base_excess = math.log1p(base_slowdown) + math.log1p(suspect.node_slowdown or 0)
        slow_base = self._cause_of_slow_base(pair, base_excess)
        pairing = pair.pairing(self._base.commit, slow_base)
        update: dict[str, object] = {"paired": pairing}
        is_final = slow_base != "main" or status == "regressed" or self._settings.excuses_main
        if slow_base == "main":
            slowdown = share_of_time(base_excess + math.log1p(pairing.slowdown))
            update |= {"baseline": suspect.usual_baseline, "slowdown": slowdown, "node_slowdown": None}
        elif pair.is_steady or slow_base == "node" or status != suspect.status:
            node_slowdown: float | None = share_of_time(pair.base_cost() - _usual_cost(suspect))
            if base_excess < 0 and not self._was_as_usual(suspect.key, _usual_cost(suspect), base_excess):
                # The base is faster by itself, and the history has yet to follow.
                node_slowdown = None
            update |= {"baseline": pair.base_value(), "slowdown": pairing.slowdown, "node_slowdown": node_slowdown}
        samples = self._collector.measurements[suspect.key].samples
        update |= {"status": status, "samples": samples}
        self._collector.measurements[suspect.key] = suspect.model_copy(update=update)
        return is_final

    def _cause_of_slow_base(self, pair: Pair, base_excess: float) -> Literal["node", "main"] | None:
        """Return why the base is slower than the history, or None if it is not. Note what the node has caused."""
        suspect = pair.suspect
        least_excess = math.log1p(max(TOLERANCE, suspect.tolerance or 0, suspect.detectable or 0))
        if not pair.is_steady:
            # A noisy case becomes a suspect at about its margin, so its base may lie somewhat below that.
            least_excess = max(math.log1p(TOLERANCE), least_excess / 2)
        if abs(base_excess) <= least_excess:
            return None
        if self._was_as_usual(suspect.key, _usual_cost(suspect), base_excess):
            self._node_excesses[suspect.key] = base_excess
            return "node" if base_excess > 0 else None
        return "main" if base_excess > 0 else None

    def _was_as_usual(self, key: Key, usual_cost: float, excess_now: float) -> bool:
        if self._earlier_measurements is None:
            earlier_result = self._base.earlier_result() or BenchmarkResult()
            self._earlier_measurements = {measurement.key: measurement for measurement in earlier_result.measurements}
        return was_as_usual(self._earlier_measurements.get(key), usual_cost, excess_now)

    def _judged(self, measurement: Measurement) -> Measurement:
        result_count = _result_count(self._collector, self._settings)
        return self.baseline.judged(measurement, result_count, self._settings.most_samples)

    def _keys_by_case(self, keys: Iterable[Key]) -> Mapping[str, list[Key]]:
        keys_by_case: dict[str, list[Key]] = {}
        for key in keys:
            keys_by_case.setdefault(self._collector.measurements[key].case, []).append(key)
        return keys_by_case

    def _values_in(self, case: str, rows: Sequence[Row], keys: Collection[Key]) -> dict[Key, float]:
        """Return the values that one run of a case has for these results."""
        wanted = {key: self._collector.measurements[key].better for key in keys}
        return {
            measurement.key: measurement.samples[0]
            for measurement in measurements_in(self._collector.benchmark, case, rows)
            if wanted.get(measurement.key) == measurement.better
        }


def _usual_cost(judged: Measurement) -> float:
    assert judged.usual_baseline is not None
    return cost_of(judged, judged.usual_baseline)


def _result_count(collector: SampleCollector, settings: GateSettings) -> int:
    """Return the number of results that could each raise a false alarm."""
    return max(settings.expected_results, len(collector.measurements))
