"""Settles one result by runs in turn with the base's, and says why the base is slow if it is too.

As in the gate, arithmetic is on costs.
"""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from ci_lib.perf.comparison import difference
from ci_lib.perf.gate import FALSE_ALARMS, TOLERANCE, USUAL_SAMPLES, cost_sign, share_of_time
from ci_lib.perf.nodes import cost_of
from ci_lib.results.benchmarks import Measurement, Pairing

# A slow sample of the base would excuse a slowdown, so no single round clears a case.
_FEWEST_STEADY_ROUNDS = 2
# A case that is not steady needs this many before the best sample of each build says much.
_FEWEST_NOISY_ROUNDS = 16
# The risk for a steady case whose slowdown the history has confirmed already, while the base is as fast as ever.
_CONFIRMING_RISK = 0.04

PairStatus = Literal["regressed", "ok", "improved", "noisy"]


@dataclass
class Pair:
    """The rounds of one result so far. `suspect` carries the history's verdict, and so has a baseline."""

    suspect: Measurement
    is_steady: bool
    base_samples: list[float] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)

    def status(self, pairs: int, most_rounds: int, base_slowdown: float) -> PairStatus | None:
        """Return the verdict, or None if it takes another round.

        `pairs` share the build's risk. `base_slowdown` is what the history makes of the base's samples.
        """
        is_confirmed = self.suspect.status == "regressed"
        is_base_as_usual = base_slowdown < (self.suspect.slowdown or 0) / 2
        risk = FALSE_ALARMS / pairs
        if is_confirmed and is_base_as_usual and self.is_steady:
            risk = _CONFIRMING_RISK
        suspect = self.suspect
        change = difference(
            suspect, self.base_samples, self.samples, suspect.better, tolerance=self._tolerance, risk=risk
        )
        if change.status == "slower":
            return "regressed"

        is_last_round = len(self.samples) >= most_rounds
        if self._best_slowdown() <= self._tolerance and (is_last_round or self._has_best_samples()):
            return "improved" if self._has_improved() else "ok"
        if not is_last_round:
            return None
        # The rounds have proved nothing by themselves, so they can only bear the history out.
        if is_confirmed and is_base_as_usual and self._slowdown() > (suspect.slowdown or 0) / 2:
            return "regressed"
        is_too_short_for_proof = change.slowdown is None
        if is_too_short_for_proof and self._best_slowdown() > (suspect.detectable or 0):
            return "regressed"
        return "noisy"

    def pairing(self, base: str, slow_base: Literal["node", "main"] | None) -> Pairing:
        return Pairing(
            base=base,
            base_samples=tuple(self.base_samples),
            samples=tuple(self.samples),
            slowdown=self._slowdown(),
            slow_base=slow_base,
        )

    def base_cost(self) -> float:
        """Return the level of the base's better samples."""
        return median(self._better_half(self.base_samples))

    def base_value(self) -> float:
        return math.exp(cost_sign(self.suspect.better) * self.base_cost())

    @property
    def _tolerance(self) -> float:
        return TOLERANCE if self.suspect.tolerance is None else self.suspect.tolerance

    def _costs(self, values: list[float]) -> list[float]:
        return sorted(cost_of(self.suspect, value) for value in values)

    def _better_half(self, values: list[float]) -> list[float]:
        return self._costs(values)[: math.ceil(len(values) / 2)]

    def _slowdown(self) -> float:
        return share_of_time(median(self._better_half(self.samples)) - self.base_cost())

    def _best_slowdown(self) -> float:
        return share_of_time(self._costs(self.samples)[0] - self._costs(self.base_samples)[0])

    def _has_best_samples(self) -> bool:
        """Return whether more rounds are unlikely to show that the base can do better."""
        rounds = len(self.samples)
        if not self.is_steady:
            return rounds >= _FEWEST_NOISY_ROUNDS
        if rounds < _FEWEST_STEADY_ROUNDS:
            return False
        best, second_best, *_ = self._costs(self.base_samples)
        return rounds >= USUAL_SAMPLES or share_of_time(second_best - best) <= self._tolerance

    def _has_improved(self) -> bool:
        smallest_gain = self._costs(self.base_samples)[0] - self._costs(self.samples)[-1]
        return smallest_gain > 2 * math.log1p(max(self._tolerance, TOLERANCE))


def was_as_usual(earlier: Measurement | None, usual_cost: float, excess_now: float) -> bool:
    """Return whether the base's own build found it nearer to the history's level than to where it is now.

    If so, the same debs have changed their speed, and the code is not the cause.
    """
    if earlier is None or not earlier.samples:
        return False
    earlier_cost = cost_of(earlier, earlier.usual_value)
    halfway = max(abs(excess_now) / 2, math.log1p(TOLERANCE))
    if excess_now < 0:
        return earlier_cost - usual_cost > -halfway
    if earlier.status == "regressed":
        return earlier_cost - usual_cost < halfway
    # It was its best sample that cleared it, whether it was paired or not.
    best_cost = min(cost_of(earlier, sample) for sample in earlier.samples)
    earlier_cost = min(earlier_cost, best_cost - math.log1p(earlier.node_slowdown or 0))
    # A result that passed may lie anywhere within its margin, and the history's level has moved a little since.
    return earlier_cost - usual_cost < max(halfway, 2 * math.log1p(earlier.detectable or 0))
