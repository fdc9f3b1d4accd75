"""How likely each commit is to be the culprit, given runs that show the symptom only some of the time.

The model is that a run of a good commit shows the symptom at one rate, and a run of a bad commit at a higher one.
Neither rate is known, so the likelihood is averaged over a grid of both.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ci_lib.bisection.graph import CommitGraph

# Each rate has its prior weight. Most failures are certain, and most good commits never fail. Rates of exactly 0 and 1
# are left out, so that one freak run cannot rule out the truth.
_GOOD_RATES = {0.0005: 12, 0.01: 2, 0.04: 2, 0.1: 1, 0.2: 1, 0.3: 0.5, 0.4: 0.5, 0.55: 0.25}
_BAD_RATES = {0.02: 1, 0.05: 1, 0.1: 1, 0.2: 1, 0.3: 1, 0.45: 1, 0.6: 1, 0.75: 1, 0.9: 1, 0.9995: 9}
# A commit stays a suspect while it is at least this likely, as a share of the likeliest.
_SUSPECT_SHARE = 0.02


class _Rates(NamedTuple):
    """One point of the grid. Every field is a logarithm."""

    weight: float
    good_shows: float
    good_hides: float
    bad_shows: float
    bad_hides: float


_GRID = [
    _Rates(math.log(good_weight * bad_weight), math.log(good), math.log1p(-good), math.log(bad), math.log1p(-bad))
    for good, good_weight in _GOOD_RATES.items()
    for bad, bad_weight in _BAD_RATES.items()
    if bad > good
]


@dataclass
class _Tally:
    """How many runs have shown the symptom, and how many have not."""

    shown: int = 0
    hidden: int = 0


class Posterior:
    """The runs so far, and the chances that follow from them. Before any run, all commits are equally likely."""

    def __init__(self, graph: CommitGraph) -> None:
        self._graph = graph
        self._tallies: dict[str, _Tally] = {}
        # The commits that have run cannot tell the culprits within one of these sets apart.
        self._groups = [graph.everything]
        self._chances: dict[int, float] | None = None

    def add(self, commit: str, shows_symptom: bool) -> None:
        if commit not in self._tallies:
            self._tallies[commit] = _Tally()
            ancestors = self._graph.ancestors_of(commit)
            halves = [half for group in self._groups for half in (group & ancestors, group & ~ancestors)]
            self._groups = [half for half in halves if half]
        tally = self._tallies[commit]
        if shows_symptom:
            tally.shown += 1
        else:
            tally.hidden += 1
        self._chances = None

    def runs_of(self, commit: str) -> int:
        tally = self._tallies.get(commit, _Tally())
        return tally.shown + tally.hidden

    def doubt_about(self, commit: str) -> float:
        """Return the chance of being wrong in calling the commit good or bad. At 0.5, it halves the suspects."""
        ancestors = self._graph.ancestors_of(commit)
        chance_of_bad = sum(chance * (group & ancestors).bit_count() for group, chance in self._chance_by_group.items())
        return min(chance_of_bad, 1 - chance_of_bad)

    def suspects(self) -> list[str]:
        """Return the commits that may well be the culprit, oldest first."""
        chances = self._chance_by_group
        least_chance = _SUSPECT_SHARE * max(chances.values())
        return self._graph.commits_in(sum(group for group, chance in chances.items() if chance >= least_chance))

    @property
    def _chance_by_group(self) -> dict[int, float]:
        """For each group, the chance that any one given commit of it is the culprit."""
        if self._chances is None:
            logarithms = {group: self._log_likelihood(group) for group in self._groups}
            largest = max(logarithms.values())
            likelihoods = {group: math.exp(logarithm - largest) for group, logarithm in logarithms.items()}
            total = sum(likelihood * group.bit_count() for group, likelihood in likelihoods.items())
            self._chances = {group: likelihood / total for group, likelihood in likelihoods.items()}
        return self._chances

    def _log_likelihood(self, group: int) -> float:
        """Return how well a culprit in the group explains the runs."""
        good = _Tally()
        bad = _Tally()
        for commit, tally in self._tallies.items():
            side = bad if group & self._graph.ancestors_of(commit) else good
            side.shown += tally.shown
            side.hidden += tally.hidden
        terms = [
            rates.weight
            + good.shown * rates.good_shows
            + good.hidden * rates.good_hides
            + bad.shown * rates.bad_shows
            + bad.hidden * rates.bad_hides
            for rates in _GRID
        ]
        largest = max(terms)
        return largest + math.log(sum(math.exp(term - largest) for term in terms))
