"""What reading a benchmark's output gives: rows, each with its readings."""

from dataclasses import dataclass

from ci_lib.results.benchmarks import Better


@dataclass(frozen=True)
class Reading:
    """The value of one metric of one result."""

    metric: str
    value: float
    unit: str
    better: Better
    # Whether the gate judges it. It does not judge a metric that only repeats another, as a time does a rate.
    gated: bool = True
    tolerance: float | None = None


@dataclass(frozen=True)
class Row:
    """One result. It has readings, or else it says why it was skipped or has failed."""

    # This is empty where the tool does not name its results.
    name: str = ""
    readings: tuple[Reading, ...] = ()
    skipped: str | None = None
    failure: str | None = None
    # Anything else that is worth showing, such as the kernel that won.
    note: str = ""
    # The number of its line in the file, or 0 if that is not known.
    line: int = 0
    # What else the output tells of what was measured, if anything. Rows of one name that differ in it are no repeats.
    identity: str = ""
    # Whether it only sums up other rows, as a total does. The gate then never judges it.
    is_summary: bool = False


def with_exit_status(rows: list[Row], status: int) -> list[Row]:
    """Return the rows of a case that exited with 0. Any other case has one failure, whatever it printed."""
    if status == 0:
        return rows
    reason = f"it exited with status {status}"
    printed_failures = [row.failure for row in rows if row.failure]
    if printed_failures:
        reason += f": {printed_failures[0]}"
    return [Row(failure=reason)]
