"""Counts the tests that did not run, by the reason."""

from dataclasses import dataclass, field

from ci_lib.report.test_text import on_one_line
from ci_lib.results.tests import Cause, TestResult, TestStatus

NOT_RUN = "not run"
_SKIPPED = "skipped"
_NOT_CHOSEN = "not chosen"
# What a stage meant to run, and did not, comes first.
_UNCHANGED = "unchanged"
_KINDS = (NOT_RUN, _SKIPPED, _NOT_CHOSEN, _UNCHANGED)

_MOST_EXAMPLES = 3
# Every test may give a reason of its own. Beyond this many for one stage and status, they are counted together.
_MOST_REASONS = 200
_OTHER_REASONS = "for other reasons"


@dataclass
class Absence:
    """The tests of a stage's cells that did not run for one reason."""

    # This is one of `_KINDS`.
    kind: str
    reason: str
    count: int = 0
    cell_ids: dict[str, None] = field(default_factory=dict)
    # The ids of the first few, and whether there are others.
    examples: dict[str, None] = field(default_factory=dict)
    has_more_tests: bool = False


class AbsenceCounter:
    def __init__(self) -> None:
        # For a stage's name and a kind, the absence that goes with each message.
        self._absences: dict[tuple[str, str], dict[str, Absence]] = {}

    def add(self, stage_name: str, cell_id: str, result: TestResult) -> None:
        kind = _kind_of(result)
        absences = self._absences.setdefault((stage_name, kind), {})
        message = result.message or _default_reason(result)
        if message not in absences and len(absences) >= _MOST_REASONS:
            message = _OTHER_REASONS
        if message not in absences:
            absences[message] = Absence(kind, on_one_line(message))

        absence = absences[message]
        absence.count += 1
        absence.cell_ids[cell_id] = None
        if len(absence.examples) < _MOST_EXAMPLES:
            absence.examples[result.id] = None
        elif result.id not in absence.examples:
            absence.has_more_tests = True

    def absences(self) -> list[Absence]:
        """Return the absences by kind, and within a kind the most common first."""
        absences = [absence for by_message in self._absences.values() for absence in by_message.values()]
        return sorted(absences, key=lambda absence: (_KINDS.index(absence.kind), -absence.count))


def _kind_of(result: TestResult) -> str:
    if result.status is TestStatus.SKIPPED:
        return _SKIPPED
    if result.status is TestStatus.UNCHANGED:
        return _UNCHANGED
    if result.cause == Cause.NOT_CHOSEN:
        return _NOT_CHOSEN
    return NOT_RUN


def _default_reason(result: TestResult) -> str:
    if result.cause == Cause.NOT_CHOSEN:
        return "left out by the suite's globs or labels, --test or --failed"
    if result.status is TestStatus.UNCHANGED:
        return f"no change has reached them since they passed in {result.vouched_by}"
    return result.cause or "no reason was given"
