"""What happened to each test of a stage. `TestResult` is the format of a line in `tests/<stage>.jsonl`."""

import hashlib
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Literal

from ci_lib.errors import UsageError
from ci_lib.results.base import Printable, Record

# The tests that arrive through a stage's `junit` belong to this suite. No suite in `ci.yaml` can have its name.
JUNIT_SUITE = "(junit)"

_OPTIONAL_KEYS = ("output", "intermittent", "fingerprint", "why", "vouched_by", "base", "on_base", "error_lines")
_KEY_BYTES = 8
_CHECKSUM_MODULUS = 1 << (8 * _KEY_BYTES)


class TestStatus(str, Enum):
    """How a test ended."""

    # Without this, pytest would collect the class from any test module that imports it.
    __test__ = False

    PASSED = "passed"
    FAILED = "failed"
    # It failed, and then passed on a retry.
    FLAKY = "flaky"
    # It is disabled, or it skipped itself.
    SKIPPED = "skipped"
    # It failed, but an entry of `quarantine` excuses that.
    QUARANTINED = "quarantined"
    # It failed, and then failed in the same way on the base of the change.
    INHERITED = "inherited"
    # It was not chosen, or the stage ended before it had a verdict.
    NOT_RUN = "not-run"
    # No change has reached it since it passed on the main branch, so it was neither built nor run.
    UNCHANGED = "unchanged"

    def __str__(self) -> str:
        return str(self.value)

    @property
    def has_run(self) -> bool:
        return self not in (TestStatus.SKIPPED, TestStatus.NOT_RUN, TestStatus.UNCHANGED)

    @property
    def is_failure(self) -> bool:
        """Whether it failed to the end and is not quarantined, whoever is to blame."""
        return self in (TestStatus.FAILED, TestStatus.INHERITED)

    @property
    def has_failed_once(self) -> bool:
        return self in (TestStatus.FAILED, TestStatus.FLAKY, TestStatus.QUARANTINED, TestStatus.INHERITED)


class Cause:
    """The values of a result's `cause`. It is stored as text, so that a later release can add to them."""

    # The test reported a failure, or exited with a status that means one.
    FAILURE = "failure"
    TIMEOUT = "timeout"
    # A signal ended it.
    CRASH = "crash"
    # Its process ended without saying how the test went, as after `exit(0)`.
    NO_RESULT = "no-result"
    # Its program, a file that it needs or its fixture is missing or broken.
    NOT_STARTED = "not-started"
    # A line of its output matches the stage's `fail_on`.
    FAIL_ON = "fail-on"

    # The rest go with the status "not-run".
    NOT_CHOSEN = "not-chosen"
    FAIL_FAST = "fail-fast"
    # The stage timed out or was aborted.
    STOPPED = "stopped"
    # A GPU broke, so the test's failure, if it had one, says nothing about it.
    GPU_FAULT = "gpu-fault"


class TestResult(Record):
    """How one test ended, over all its attempts."""

    __test__ = False

    suite: str
    id: Printable
    status: TestStatus
    # Why it failed, at least once, or why it did not run.
    cause: str | None = None
    attempts: int = 0
    # The time of its last attempt.
    seconds: float = 0
    message: Printable = ""
    # The start and the end of what it printed in the attempt that failed.
    output: Printable = ""
    # If `output` lacks its middle, the first lines of the whole that speak of an error, and how many more there are.
    error_lines: Printable = ""
    # With `--repeat`, it failed in some of its runs and passed in others.
    intermittent: bool = False
    # These three are set only for the tests of a stage with `tests: changed`. A test that is `unchanged` has the build
    # that vouches for it, and any other the reason why it ran.
    fingerprint: str | None = None
    why: Printable | None = None
    vouched_by: Printable | None = None
    # For an inherited failure, the commit on which it failed too.
    base: str | None = None
    # For a failure of a change that is not inherited, what the test did on the base, or why it could not run there.
    on_base: Printable | None = None

    def as_line(self) -> str:
        empty_keys = {key for key in _OPTIONAL_KEYS if not getattr(self, key)}
        return self.model_dump_json(exclude=empty_keys) + "\n"


def describe_all_skipped(count: int) -> str:
    """Return the words for a suite whose tests, which are this many, were all skipped."""
    if count == 1:
        return "its only test was skipped"
    return f"all {count:,} tests were skipped"


def results_path(stage_id: str) -> str:
    """Return where in a run's folder the results of a stage's tests are."""
    return f"tests/{stage_id}.jsonl"


def read_results(path: Path) -> Iterator[TestResult]:
    """Yield the results in a file that `results_path` names."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield TestResult.model_validate_json(line)
            except ValueError:
                raise UsageError(f"{path}:{number}: this line is not a test's result") from None


def key_of_test(test_id: str) -> str:
    """Return a short name for a test, whose own id may be of any length."""
    return hashlib.blake2b(test_id.encode(errors="backslashreplace"), digest_size=_KEY_BYTES).hexdigest()


class TestSet(Record):
    """A set of tests, as their number and a checksum. The checksum of a union is the sum of those of its parts."""

    __test__ = False

    count: int = 0
    checksum: str = "0"

    @classmethod
    def of(cls, test_ids: Iterable[str]) -> "TestSet":
        count = 0
        total = 0
        for test_id in test_ids:
            count += 1
            total += int(key_of_test(test_id), 16)
        return cls(count=count, checksum=f"{total % _CHECKSUM_MODULUS:x}")

    def __add__(self, other: "TestSet") -> "TestSet":
        total = int(self.checksum, 16) + int(other.checksum, 16)
        return TestSet(count=self.count + other.count, checksum=f"{total % _CHECKSUM_MODULUS:x}")


class ShardCoverage(Record):
    """What one shard saw of a suite. The shards' records together show whether each test ran exactly once."""

    # The tests that all shards are to run between them.
    chosen: TestSet
    # The tests on which this shard reached a verdict, and how many of those were not skipped.
    judged: TestSet
    ran: int
    # The number of tests that no shard runs, since they are unchanged.
    unchanged: int = 0


class SuiteTimes(Record):
    """How long a suite's tests have taken on the main branch."""

    # The keys are those of `key_of_test`. Only the slowest tests of a very large suite are listed.
    seconds: dict[str, float] = {}
    # The guess for a test that is not listed.
    default: float = 0

    def of(self, test_id: str) -> float:
        return self.seconds.get(key_of_test(test_id), self.default)


class LostTest(Record):
    """A test that ran in the latest build of the main branch, but not in this run."""

    # The id of its stage or cell, without a shard.
    stage: str
    suite: str
    id: Printable
    # It is either skipped, or no longer among the tests that were chosen.
    now: Literal["skipped", "gone"]
