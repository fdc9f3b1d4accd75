"""Gives CTest's entries their ids, and tells which of them need each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ci_lib.testing.ctest_listing import Entry
from ci_lib.testing.model import Test


def by_unique_id(entries: Iterable[Entry]) -> dict[str, Entry]:
    """Return the entries by their ids. The second of two with the same name has the id "name#2"."""
    entries_by_id = {}
    name_counts: Counter[str] = Counter()
    for entry in entries:
        test_id = entry.name
        while test_id in entries_by_id:
            name_counts[entry.name] += 1
            test_id = f"{entry.name}#{name_counts[entry.name] + 1}"
        entries_by_id[test_id] = entry
    return entries_by_id


def tests_of(entries: dict[str, Entry]) -> list[Test]:
    ids_by_name = defaultdict(list)
    ids_by_fixture = defaultdict(list)
    for test_id, entry in entries.items():
        ids_by_name[entry.name].append(test_id)
        for fixture in (*_texts(entry, "FIXTURES_SETUP"), *_texts(entry, "FIXTURES_CLEANUP")):
            ids_by_fixture[fixture].append(test_id)

    tests = []
    for test_id, entry in entries.items():
        fixtures = [other for fixture in _texts(entry, "FIXTURES_REQUIRED") for other in ids_by_fixture[fixture]]
        depends = [other for name in _texts(entry, "DEPENDS") for other in ids_by_name[name] if other != test_id]
        tests.append(Test(test_id, _texts(entry, "LABELS"), tuple(fixtures), tuple(depends)))
    return tests


def _texts(entry: Entry, property_name: str) -> tuple[str, ...]:
    values = entry.properties.get(property_name)
    return tuple(map(str, values)) if isinstance(values, list) else ()
