"""Decides which units of tests must be built and run, and says why."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ci_lib.impact.analysis import UnitImpact
from ci_lib.impact.conditions_of_testing import whole_fingerprint
from ci_lib.impact.fingerprints import with_companions
from ci_lib.impact.units import Unit
from ci_lib.impact.vouching import LatestVerdict
from ci_lib.results.impact import UnchangedTests
from ci_lib.system.wording import abbreviate_list, one_line

_MOST_NAMED_FILES = 3


@dataclass(frozen=True)
class Consumer:
    """A suite of a cell that would run the package's tests in this run."""

    cell_id: str
    suite: str
    # See `conditions_of_testing`.
    conditions: str
    # The units that the suite's globs and labels choose, or may choose once their cases are known.
    unit_ids: Collection[str]


@dataclass(frozen=True)
class Selection:
    # Why each selected unit is, by its id.
    reasons: dict[str, str]
    # By cell and suite.
    unchanged: dict[str, dict[str, tuple[UnchangedTests, ...]]]


def select(
    units: Mapping[str, Unit],
    impacts: Mapping[str, UnitImpact],
    consumers: Sequence[Consumer],
    look_up: Callable[[Collection[str]], Mapping[str, LatestVerdict]],
) -> Selection:
    """Select every unit, unless the latest verdict on the main branch is a pass in each suite that would run it."""
    fingerprints = {
        (index, unit_id): whole_fingerprint(consumer.conditions, fingerprint)
        for index, consumer in enumerate(consumers)
        for unit_id in consumer.unit_ids
        if (fingerprint := impacts[unit_id].fingerprint)
    }
    verdicts = look_up(fingerprints.values())

    def verdict_on(index: int, unit_id: str) -> LatestVerdict | None:
        return verdicts.get(fingerprints.get((index, unit_id), ""))

    reasons: dict[str, str] = {}
    for index, consumer in enumerate(consumers):
        for unit_id in consumer.unit_ids:
            reason = _reason_to_run(units[unit_id], impacts[unit_id], consumer, verdict_on(index, unit_id))
            if reason:
                reasons.setdefault(unit_id, reason)
    _add_companions(reasons, units)

    unchanged: dict[str, dict[str, tuple[UnchangedTests, ...]]] = {}
    for index, consumer in enumerate(consumers):
        passes = [verdict_on(index, unit_id) for unit_id in consumer.unit_ids if unit_id not in reasons]
        unchanged.setdefault(consumer.cell_id, {})[consumer.suite] = _by_build(filter(None, passes))
    return Selection(reasons, unchanged)


def _reason_to_run(unit: Unit, impact: UnitImpact, consumer: Consumer, latest: LatestVerdict | None) -> str | None:
    if unit.is_disabled:
        return "it is disabled, so nothing is built for it"
    if impact.doubt:
        return impact.doubt
    if latest and latest.is_pass:
        return None
    if latest:
        return f"its status in {consumer.cell_id} was {latest.verdict.status} in {latest.build}"
    if impact.changed_files:
        return f"{abbreviate_list(impact.changed_files, _MOST_NAMED_FILES)} changed"
    other_causes = "it is new, or its flags, its properties, a stage or an installed package has changed"
    if impact.deleted_files:
        return f"{abbreviate_list(impact.deleted_files, _MOST_NAMED_FILES)} went away, or else {other_causes}"
    return f"the main branch has no verdict on it in {consumer.cell_id}: {other_causes}"


def _add_companions(reasons: dict[str, str], units: Mapping[str, Unit]) -> None:
    for unit_id in list(reasons):
        if not units[unit_id].is_disabled:
            for companion_id in with_companions([unit_id], units):
                reasons.setdefault(companion_id, f"{one_line(unit_id)} needs it")


def _by_build(passes: Iterable[LatestVerdict]) -> tuple[UnchangedTests, ...]:
    ids_by_build: dict[str, list[str]] = {}
    for latest in passes:
        ids_by_build.setdefault(latest.build, []).extend(latest.verdict.test_ids)
    return tuple(UnchangedTests(ids=tuple(ids), vouched_by=build) for build, ids in ids_by_build.items() if ids)


def widest_file(impacts: Mapping[str, UnitImpact], selected_ids: Collection[str]) -> tuple[str | None, int]:
    """Return the changed file that reached the most of the selected units, and their number."""
    counts = Counter(name for unit_id in selected_ids for name in impacts[unit_id].changed_files)
    return counts.most_common(1)[0] if counts else (None, 0)
