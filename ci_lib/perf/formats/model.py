"""What reading a benchmark's output gives."""

from dataclasses import dataclass

from ci_lib.results.benchmarks import Better


@dataclass(frozen=True)
class Reading:
    """One metric of one result."""

    metric: str
    value: float
    unit: str
    better: Better
    gated: bool = True  # false where it only repeats another metric, as a time does a rate
    tolerance: float | None = None


@dataclass(frozen=True)
class Row:
    """One result. It has readings, or else says why it was skipped or has failed."""

    name: str = ""  # empty where the tool does not name its results
    readings: tuple[Reading, ...] = ()
    skipped: str | None = None
    failure: str | None = None
    note: str = ""
    line: int = 0  # where in the file, if that is known


def with_exit_status(rows: list[Row], status: int) -> list[Row]:
    """A case that ended badly has no results, whatever it printed."""
    said = next((f": {row.failure}" for row in rows if row.failure), "")
    return [Row(failure=f"it exited with status {status}{said}")] if status else rows
