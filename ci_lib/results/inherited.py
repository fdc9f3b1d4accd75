"""The words that tell a change's own failed tests from those that it has inherited from the main branch."""

import re

from ci_lib.results.run import TestCounts
from ci_lib.system.wording import plural

_START_OF_COMMIT = re.compile(r"[0-9a-f]{7,10}")


def describe_blame(tests: TestCounts | None) -> str:
    """Return "2 new test failures, 5 inherited from main (1a2b3c4d5e)", or "" if no failure is inherited.

    It holds no text of the run's own, so it needs no escaping.
    """
    if tests is None or not tests.inherited:
        return ""
    return f"{describe_new(tests)}, {describe_inherited(tests)}"


def describe_new(tests: TestCounts) -> str:
    # The word "test" matters, since the change may well have broken something else.
    if not tests.failed:
        return "no new test failures"
    return plural(tests.failed, "new test failure")


def describe_inherited(tests: TestCounts) -> str:
    return f"{tests.inherited:,} {inherited_from(tests.base)}"


def inherited_from(base: str | None) -> str:
    """Return "inherited from main (1a2b3c4d5e)"."""
    commit = _START_OF_COMMIT.match(base or "")
    if commit is None:
        return "inherited from main"
    return f"inherited from main ({commit.group()})"
