"""Decides which of a suite's tests are to run."""

from collections.abc import Callable, Mapping, Sequence

from ci_lib.config.tests import Suite
from ci_lib.plan.model import TestChoice
from ci_lib.system.id_globs import matching_ids
from ci_lib.testing.model import Test


def choose(
    suite_name: str, suite: Suite, tests: Sequence[Test], choice: TestChoice | None, note: Callable[[str], None]
) -> list[Test]:
    """Return the tests that the suite's keys and the user's choice leave, with their fixtures, in listing order."""
    tests_by_id = {test.id: test for test in tests}
    chosen_ids = _ids_by_keys(suite, tests_by_id, note)
    if choice:
        chosen_ids = _narrowed(chosen_ids, tests_by_id, suite_name, choice)
    chosen_ids = _with_fixtures(chosen_ids, tests_by_id)
    return [test for test in tests if test.id in chosen_ids]


def _ids_by_keys(suite: Suite, tests: Mapping[str, Test], note: Callable[[str], None]) -> set[str]:
    chosen_ids = set(tests)
    if suite.include:
        chosen_ids = matching_ids(suite.include, tests)
    if suite.labels:
        chosen_ids &= _ids_with_labels(suite.labels, tests)
    # A program that could not be listed may well have held tests that were asked for.
    chosen_ids.update(test.id for test in tests.values() if test.outcome)
    chosen_ids -= matching_ids(suite.exclude, tests)
    chosen_ids -= _ids_with_labels(suite.exclude_labels, tests)

    for glob in suite.include:
        if not matching_ids([glob], tests):
            note(f"no test matches {glob!r} of 'include'")
    for glob in suite.labels:
        if not _ids_with_labels([glob], tests):
            note(f"no test has the label {glob!r}")
    return chosen_ids


def _ids_with_labels(globs: Sequence[str], tests: Mapping[str, Test]) -> set[str]:
    if not globs:
        return set()
    all_labels = {label for test in tests.values() for label in test.labels}
    labels = matching_ids(globs, all_labels)
    return {test.id for test in tests.values() if not labels.isdisjoint(test.labels)}


def _narrowed(ids: set[str], tests: Mapping[str, Test], suite_name: str, choice: TestChoice) -> set[str]:
    """Return those of the ids that the user asks for, with any unlisted program that the user names."""
    unlisted_ids = {test_id for test_id in ids if tests[test_id].outcome}
    named_ids: Sequence[str] = ()
    if choice.ids is not None:
        named_ids = choice.ids.get(suite_name, ())
        ids = _named(ids, named_ids)
    if choice.globs:
        ids = matching_ids(choice.globs, ids)
    asked_programs = {text.partition(":")[0] for text in (*choice.globs, *named_ids)}
    return ids | (unlisted_ids & asked_programs)


def _named(ids: set[str], named_ids: Sequence[str]) -> set[str]:
    """Return the named tests. A program or a file that could not be listed then stands for all its tests."""
    wanted = set(named_ids)
    # A run's record has escapes in place of the bytes of an id that are not UTF-8.
    ids_by_recorded_id = {test_id.encode(errors="backslashreplace").decode(): test_id for test_id in ids}
    programs = wanted - ids_by_recorded_id.keys()
    return {
        test_id
        for recorded_id, test_id in ids_by_recorded_id.items()
        if recorded_id in wanted or recorded_id.partition(":")[0] in programs
    }


def _with_fixtures(ids: set[str], tests: Mapping[str, Test]) -> set[str]:
    all_ids = set(ids)
    pending = list(ids)
    while pending:
        new_ids = set(tests[pending.pop()].fixtures) - all_ids
        all_ids |= new_ids
        pending += new_ids
    return all_ids
