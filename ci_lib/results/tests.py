"""What happened to each test of a stage."""

from enum import Enum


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

    def __str__(self) -> str:
        return str(self.value)
