"""Adds up the recent faults: by node where a node was to blame, and otherwise by what was."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ci_lib.outcomes.model import Incident, Outcome
from ci_lib.trends import cards, charts
from ci_lib.trends.cards import Source
from ci_lib.trends.scope import Scope

_BLAMES_OF_NODE = ("node", "node-or-change")
_MOST_INCIDENTS_LISTED = 5


class PastIncident(NamedTuple):
    source: Source
    incident: Incident


class Health(NamedTuple):
    """What recently went wrong with one node, or with one other cause of faults."""

    anchor: str
    name: str
    attempts: int
    fault_count: int
    slow_count: int
    # The attempts of the runs that came after its latest incident.
    attempts_since: int
    # The latest comes first.
    incidents: list[PastIncident]
    bars: str

    @property
    def incident_count(self) -> int:
        return self.fault_count + self.slow_count


@dataclass
class _Tally:
    attempts: int = 0
    fault_count: int = 0
    slow_count: int = 0
    attempts_since: int = 0
    times: list[datetime] = field(default_factory=list)
    latest: deque[PastIncident] = field(default_factory=lambda: deque(maxlen=_MOST_INCIDENTS_LISTED))

    def note(self, source: Source, incident: Incident) -> None:
        self.attempts_since = 0
        self.times.append(source.started)
        self.latest.appendleft(PastIncident(source, incident))


class FaultTally:
    """Takes the recent outcomes one at a time, oldest first."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._nodes: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._other_causes: defaultdict[str, _Tally] = defaultdict(_Tally)

    def add(self, outcome: Outcome, source: Source) -> None:
        for node, count in outcome.attempts.items():
            self._nodes[node].attempts += count
            self._nodes[node].attempts_since += count
        for fault in outcome.faults:
            if fault.node and fault.blame in _BLAMES_OF_NODE:
                tally = self._nodes[fault.node]
            else:
                tally = self._other_causes[fault.blame]
            tally.fault_count += 1
            tally.note(source, fault)
        for slowness in outcome.slow_nodes:
            if slowness.node:
                tally = self._nodes[slowness.node]
                tally.slow_count += 1
                tally.note(source, slowness)

    def nodes(self) -> list[Health]:
        """Return every node that has made an attempt, the sickest first."""
        return self._worst_first("node", self._nodes)

    def other_causes(self) -> list[Health]:
        return self._worst_first("blame", self._other_causes)

    def _worst_first(self, kind: str, tallies: dict[str, _Tally]) -> list[Health]:
        all_health = [
            Health(
                anchor=cards.anchor_of(kind, name),
                name=name,
                attempts=tally.attempts,
                fault_count=tally.fault_count,
                slow_count=tally.slow_count,
                attempts_since=tally.attempts_since,
                incidents=list(tally.latest),
                bars=charts.draw_bars(tally.times, self._scope),
            )
            for name, tally in tallies.items()
        ]
        return sorted(all_health, key=lambda health: (-health.incident_count, health.attempts, health.name))
