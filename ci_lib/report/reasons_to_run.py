"""Counts the tests that `tests: changed` has selected, by the reason."""

from dataclasses import dataclass, field

from ci_lib.report.test_text import on_one_line

_MOST_EXAMPLES = 3
# Every test may have a reason of its own. Beyond this many, they are counted together.
_MOST_REASONS = 200
_OTHER_REASONS = "there are other reasons"


@dataclass
class ReasonToRun:
    text: str
    # A test counts once in each cell that it ran in.
    count: int = 0
    # The ids of the first few, and whether there are others.
    examples: dict[str, None] = field(default_factory=dict)
    has_more_tests: bool = False


class ReasonCounter:
    def __init__(self) -> None:
        self._reasons: dict[str, ReasonToRun] = {}

    def add(self, test_id: str, text: str) -> None:
        if text not in self._reasons and len(self._reasons) >= _MOST_REASONS:
            text = _OTHER_REASONS
        if text not in self._reasons:
            self._reasons[text] = ReasonToRun(on_one_line(text))

        reason = self._reasons[text]
        reason.count += 1
        if len(reason.examples) < _MOST_EXAMPLES:
            reason.examples[test_id] = None
        elif test_id not in reason.examples:
            reason.has_more_tests = True

    def reasons(self) -> list[ReasonToRun]:
        """Return the reasons, the most common first."""
        return sorted(self._reasons.values(), key=lambda reason: -reason.count)
