"""What the elements of a JUnit report mean. There is no standard, so each test runner has ways of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ci_lib.results.tests import TestStatus

FAILURE_TAGS = ("failure", "error")
# Maven and cargo-nextest list under these the attempts that failed before a test passed.
_FLAKY_TAGS = ("flakyfailure", "flakyerror")
# Under these they list the further attempts at a test that never passed.
_RERUN_TAGS = ("rerunfailure", "rerunerror")
_VERDICT_TAGS = (*FAILURE_TAGS, *_FLAKY_TAGS, "skipped")

# Some runners give a verdict in the attribute `status` or `result` alone. Any word that is not listed is a failure.
_WORDS_FOR_PASS = {"", "run", "completed", "pass", "passed", "success", "successful", "ok", "xpass", "xpassed"}
_WORDS_FOR_SKIP = {
    *("notrun", "disabled", "suppressed", "skip", "skipped", "ignored", "pending", "todo", "untested"),
    *("xfail", "xfailed"),
}

_CATCH2_EXPECTED_FAILURE = "TEST_CASE tagged with !mayfail"
# doctest lists an unmet `WARN` or `WARN_EQ` as a failure, although the test passes.
_DOCTEST_WARNING = re.compile(r"WARN(?:_(?:FALSE|EQ|NE|GT|LT|GE|LE|UNARY\w*|THROWS\w*|NOTHROW))?")
_COUNT = re.compile(r"([0-9]{1,18})(?:\.0*)?")
_PYTEST_SUITE_NAMES = ("pytest", "pytest tests")
# The start of Unix time, as GoogleTest writes it in time zones east and west of Greenwich.
_EPOCH_DATES = ("1970-01-01", "1969-12-31")
_LONGEST_MESSAGE = 10_000


@dataclass(slots=True)
class CaseElement:
    """A `<testcase>`, as far as its verdict depends on it."""

    attributes: Mapping[str, str]
    # The message of the first child of each kind, such as "failure".
    messages: dict[str, str] = field(default_factory=dict)
    # These failures do not fail the case, although a header may count them.
    harmless_failures: int = 0
    # Node's runner marks in this way a test whose failure is expected.
    is_todo: bool = False

    def add_child(self, tag: str, attributes: Mapping[str, str]) -> None:
        kind = attributes.get("type", "")
        if tag == "failure" and (self.is_todo or _DOCTEST_WARNING.fullmatch(kind)):
            self.harmless_failures += 1
            return
        if tag in _RERUN_TAGS or (tag == "testcase" and _unknown_words(attributes)):
            tag = "failure"
        if tag in _FLAKY_TAGS:
            self.harmless_failures += 1
        if tag == "skipped" and kind == "todo":
            self.is_todo = True
        if tag in _VERDICT_TAGS:
            self.messages.setdefault(tag, attributes.get("message", "")[:_LONGEST_MESSAGE])

    def message_of(self, tags: tuple[str, ...]) -> str | None:
        """Return the message of a child with one of these tags, or None if the case has no such child."""
        for tag in tags:
            if tag in self.messages:
                return self.messages[tag]
        return None


@dataclass(slots=True)
class SuiteElement:
    """A `<testsuite>` or `<testsuites>`: its header, and what has been found in it at any depth."""

    tag: str
    attributes: Mapping[str, str]
    listed: int = 0
    failed: int = 0
    skipped: int = 0
    harmless_failures: int = 0
    has_case_marked_as_run: bool = False
    # The message of a failure that stands in the suite itself, and in none of its cases.
    own_failure: str | None = None
    holds_suite_that_counts_checks: bool = False

    @property
    def name(self) -> str:
        return self.attributes.get("name") or "a suite"

    def count(self, status: TestStatus) -> None:
        self.listed += 1
        if status is TestStatus.FAILED:
            self.failed += 1
        elif status is TestStatus.SKIPPED:
            self.skipped += 1

    def note_details(self, case: CaseElement) -> None:
        self.harmless_failures += case.harmless_failures
        self.has_case_marked_as_run |= case.attributes.get("status") == "run"

    def include(self, inner: "SuiteElement") -> None:
        self.listed += inner.listed
        self.failed += inner.failed
        self.skipped += inner.skipped
        self.harmless_failures += inner.harmless_failures
        self.has_case_marked_as_run |= inner.has_case_marked_as_run
        self.holds_suite_that_counts_checks |= inner.counts_checks

    def declared(self, *names: str) -> int:
        """Return the sum of the header's counts of these names. One that is missing or no number counts as 0."""
        values = [self.attributes.get(name, "").strip() for name in names]
        return sum(int(count[1]) for count in map(_COUNT.fullmatch, values) if count)

    @property
    def counts_checks(self) -> bool:
        """Whether the header's `tests` counts assertions or subtests, which are not listed as cases."""
        is_catch2 = self.attributes.get("hostname") == "tbd"
        is_doctest = "doctest_version" in self.attributes
        is_pytest = self.attributes.get("name") in _PYTEST_SUITE_NAMES
        return is_catch2 or is_doctest or is_pytest or self.holds_suite_that_counts_checks


def judge(case: CaseElement, root: SuiteElement) -> tuple[TestStatus, str]:
    """Return a case's status, and the message that goes with it."""
    skip_message = case.messages.get("skipped")
    if skip_message == _CATCH2_EXPECTED_FAILURE:
        return TestStatus.SKIPPED, skip_message
    failure = _failure_of(case, root)
    if failure is not None:
        return TestStatus.FAILED, failure
    if skip_message is not None or _verdict_words(case.attributes) & _WORDS_FOR_SKIP:
        return TestStatus.SKIPPED, skip_message or ""
    if _was_never_started(case, root):
        return TestStatus.SKIPPED, "it never started, as when a global GoogleTest environment skips"
    flaky_message = case.message_of(_FLAKY_TAGS)
    if flaky_message is not None:
        return TestStatus.FLAKY, flaky_message
    return TestStatus.PASSED, ""


def _failure_of(case: CaseElement, root: SuiteElement) -> str | None:
    """Return the message of a case that failed, which may be empty, or None if it did not."""
    message = case.message_of(FAILURE_TAGS)
    if message is not None:
        return message
    other_words = _unknown_words(case.attributes)
    if other_words:
        return f"the report gives it the status {min(other_words)!r}"
    if _could_not_be_started_by_ctest(case, root):
        return case.messages["skipped"]
    if not case.attributes.get("name") and not case.attributes.get("classname"):
        # pytest writes this for the test during which it was interrupted or told to exit.
        return "the run ended in the middle of a test, so later tests did not run"
    return None


def _verdict_words(attributes: Mapping[str, str]) -> set[str]:
    return {attributes.get(name, "").strip().lower() for name in ("status", "result")}


def _unknown_words(attributes: Mapping[str, str]) -> set[str]:
    """Return the words of a case's verdict that mean neither a pass nor a skip."""
    return _verdict_words(attributes) - _WORDS_FOR_PASS - _WORDS_FOR_SKIP


def _could_not_be_started_by_ctest(case: CaseElement, root: SuiteElement) -> bool:
    """Return whether CTest counts the case as a failure, although it writes it as skipped.

    It does so for a missing program, file or folder, and for a failed fixture.
    """
    if root.tag != "testsuite" or case.attributes.get("status") != "notrun":
        return False
    message = case.messages.get("skipped")
    return bool(message) and not case.messages["skipped"].startswith(("SKIP_", "Disabled"))


def _was_never_started(case: CaseElement, root: SuiteElement) -> bool:
    """Return whether GoogleTest calls the case completed, but has no time at which it started."""
    if not case.attributes.get("timestamp", "").startswith(_EPOCH_DATES):
        return False
    run_started = root.attributes.get("timestamp", "")
    return bool(run_started) and not run_started.startswith(_EPOCH_DATES)


def contradiction(suite: SuiteElement, root: SuiteElement) -> str | None:
    """Return how a suite's header is worse than the cases that it lists, or None if it is not."""
    if suite.failed:
        # The verdict is a failure anyway, and the failed cases say more than the header does.
        return None
    declared_failures = suite.declared("failures", "errors")
    if declared_failures > suite.harmless_failures:
        return f"{suite.name} counts {declared_failures} failed, but lists no test that failed"
    if suite.name in _PYTEST_SUITE_NAMES and suite.attributes.get("tests") == "0" and suite.listed:
        return f"{suite.name} counts no test as run, as with --setup-only, but lists {suite.listed}"
    if suite.counts_checks or root.counts_checks:
        return None
    if root.name == "Mocha Tests":
        # Mocha also counts the tests that are pending, or that a filter left out.
        return None
    return _missing_tests(suite) or _unmarked_skips(suite)


def _missing_tests(suite: SuiteElement) -> str | None:
    declared_tests = suite.declared("tests")
    # Some runners count the tests that they skipped, but do not list them. Maven counts each attempt as a test.
    unlisted_skips = max(0, suite.declared("skipped", "skips", "disabled") - suite.skipped)
    if suite.listed + unlisted_skips + suite.harmless_failures < declared_tests:
        return f"{suite.name} counts {declared_tests} tests, but lists {suite.listed}"
    return None


def _unmarked_skips(suite: SuiteElement) -> str | None:
    declared_skips = suite.declared("skipped", "skips")
    # GoogleTest counts a test as disabled even if it was told to run such tests.
    if not suite.has_case_marked_as_run:
        declared_skips += suite.declared("disabled")
    if declared_skips >= suite.listed >= suite.declared("tests") > 0 and not suite.skipped:
        return f"{suite.name} counts all its tests as skipped, but lists {suite.listed} that ran"
    return None
