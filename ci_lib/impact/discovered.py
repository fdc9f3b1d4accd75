"""Matches the tests that CTest lists after a build with the units that were known before it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ci_lib.impact.analysis import UnitImpact
from ci_lib.impact.selection import Selection
from ci_lib.impact.units import Unit
from ci_lib.ninja.paths import Names
from ci_lib.results.impact import Impact
from ci_lib.testing.ctest_entries import by_unique_id
from ci_lib.testing.ctest_listing import Entry, Manifest


@dataclass(frozen=True)
class BuiltTests:
    """What the analysis of a build folder knows, until the tests that were built can be listed."""

    units: Mapping[str, Unit]
    impacts: Mapping[str, UnitImpact]
    selection: Selection
    package_digests: Mapping[str, str]
    names: Names

    def impact_for(self, manifest: Manifest) -> Impact:
        fingerprints = {}
        reasons = {}
        left_out_ids = []
        entries = by_unique_id(manifest.entries)
        unit_ids = _units_of_tests(entries, self.units, self.names)
        for test_id in entries:
            unit_id = unit_ids.get(test_id)
            if unit_id is None:
                reasons[test_id] = "CTest did not know it before the build"
            elif unit_id not in self.selection.reasons:
                left_out_ids.append(test_id)
            else:
                reasons[test_id] = self.selection.reasons[unit_id]
                if fingerprint := self.impacts[unit_id].fingerprint:
                    fingerprints[test_id] = fingerprint
        return Impact(
            fingerprints=fingerprints,
            package_digests=dict(self.package_digests),
            reasons=reasons,
            left_out_ids=tuple(left_out_ids),
            unchanged=self.selection.unchanged,
        )


def _units_of_tests(entries: Mapping[str, Entry], units: Mapping[str, Unit], names: Names) -> dict[str, str]:
    """Return the id of each test's unit. A test that belongs to none is left out, and so always runs."""
    unit_ids_by_identity: dict[object, list[str]] = {}
    unit_ids_by_program: dict[str, list[str]] = {}
    for unit in units.values():
        unit_ids_by_identity.setdefault(_identity_of(unit.entry), []).append(unit.id)
        if unit.discovered_program:
            unit_ids_by_program.setdefault(unit.discovered_program.outputs[0], []).append(unit.id)

    unit_ids = {}
    for test_id, entry in entries.items():
        equal_ids = unit_ids_by_identity.get(_identity_of(entry))
        if equal_ids:
            unit_ids[test_id] = equal_ids.pop(0)
            continue
        # A case may name other programs too, but only after its own.
        programs = [name for name in map(names.of, entry.command) if name in unit_ids_by_program]
        # If a program's cases are discovered twice, nothing tells to which of its two units a case belongs.
        if programs and len(unit_ids_by_program[programs[0]]) == 1:
            unit_ids[test_id] = unit_ids_by_program[programs[0]][0]
    return unit_ids


def _identity_of(entry: Entry) -> object:
    return entry.name, entry.command, str(entry.properties.get("WORKING_DIRECTORY"))
