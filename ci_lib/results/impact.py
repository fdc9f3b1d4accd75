"""What test impact analysis found: in a package of tests, in a stage's result, and in a record of the main branch."""

from datetime import datetime

from ci_lib.results.base import Printable, Record


class UnchangedTests(Record):
    """Tests that need not run, since a build of the main branch has passed them with the same fingerprint."""

    ids: tuple[Printable, ...]
    # That build's address, or else its id.
    vouched_by: str


class Impact(Record):
    """What a package of tests carries from the analysis of its build."""

    # The part of each test's fingerprint that the build decides. A test that has none can never be vouched for.
    fingerprints: dict[str, str] = {}
    # The digest of the files of each package that the same stage made, and that a testing stage installs.
    package_digests: dict[str, str] = {}
    # Why each test is to run, if tests were selected.
    reasons: dict[str, Printable] = {}
    # The tests whose programs were not built. A package that has any is partial.
    left_out_ids: tuple[str, ...] = ()
    # For each cell that tests a partial package, and each of its suites, the tests that it does not run.
    unchanged: dict[str, dict[str, tuple[UnchangedTests, ...]]] = {}


class SelectionSummary(Record):
    """How much of a build's tests a change reached."""

    # The cases of a program count as one test here if CTest discovers them only once it is built.
    selected_tests: int
    all_tests: int
    selected_compilations: int
    all_compilations: int
    # Why every test was taken, if that was not for what has changed.
    reason_for_all: Printable = ""
    # The changed file that reached the most tests, and their number.
    widest_file: Printable | None = None
    widest_file_tests: int = 0

    @property
    def is_partial(self) -> bool:
        return self.selected_tests < self.all_tests

    def __str__(self) -> str:
        tests = f"{self.selected_tests:,} of {self.all_tests:,} tests"
        return f"{tests}, {self.selected_compilations:,} of {self.all_compilations:,} compilations"


class MissedTest(Record):
    """A test that fails on the main branch with a fingerprint for which a pass was on record."""

    stage: str
    suite: str
    id: Printable
    vouched_by: str


class UnitVerdict(Record):
    """How the tests with one fingerprint ended."""

    # "passed" if each that was chosen did, and else the status of one that did not.
    status: str
    test_ids: tuple[Printable, ...] = ()


class RecordedDeb(Record):
    stage: str
    path: str
    sha256: str
    size: int


class MainRecord(Record):
    """What one build of the main branch leaves for later builds."""

    format: int = 1
    pipeline: str
    run: str
    url: str | None = None
    commit: str | None = None
    started: datetime
    status: str
    debs: tuple[RecordedDeb, ...] = ()
    # The keys are whole fingerprints, which include the testing stage.
    verdicts: dict[str, UnitVerdict] = {}

    @property
    def name(self) -> str:
        """What a person knows the build by."""
        return self.url or self.run
