"""The statuses that a person sees, and their order."""

from collections import Counter
from collections.abc import Iterable

from ci_lib.results.run import StageResult, Status

# A stage that `fail_fast` stopped is stored as "aborted", which would read as if a person had done it.
STOPPED = "stopped"

# The worst status comes first. Each has a shape of its own, for those who cannot tell the colours apart.
MARKS: dict[str, str] = {
    Status.FAILED: "✕",
    Status.FAULT: "▲",
    Status.ABORTED: "■",
    STOPPED: "□",
    Status.BLOCKED: "⊘",
    Status.PASSED: "✓",
    Status.CACHED: "↺",
    Status.SKIPPED: "○",
}
# A lower rank is a worse status.
RANK = {status: rank for rank, status in enumerate(MARKS)}


def shown_status(stage: StageResult) -> str:
    if stage.stopped_by:
        return STOPPED
    return str(stage.status)


def rank_of(stage: StageResult) -> int:
    return RANK[shown_status(stage)]


def count_statuses(stages: Iterable[StageResult]) -> list[tuple[str, int]]:
    """Return each status that occurs with its number of stages, worst first."""
    counts = Counter(map(shown_status, stages))
    return sorted(counts.items(), key=lambda item: RANK[item[0]])
