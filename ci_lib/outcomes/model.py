"""What the history of outcomes holds. Statuses and blames are plain text, so that a later release can add to them."""

from datetime import datetime

from ci_lib.results.base import Printable, Record


class Incident(Record):
    """One attempt at a stage that ended in a fault, or in which the node was slow."""

    stage: str
    node: Printable | None = None
    # For a fault, a value of `Blame`.
    blame: str = ""
    reason: Printable = ""


class Outcome(Record):
    """How one run ended."""

    run: str
    started: datetime
    # The value of a `Status`.
    status: str
    # The time from the run's plan to its result.
    seconds: float = 0
    url: str | None = None
    commit: str | None = None
    branch: Printable = ""
    tag: Printable | None = None
    pull_request: int | None = None
    trigger: str = ""
    # The values of the parameters in `perf.split_by`.
    split: Printable = ""
    # Whether it is a run of the main branch as committed, by the rule for the benchmarks' baseline.
    is_main: bool = False
    # Whether it was asked for only some of the stages or tests.
    is_partial: bool = False
    # How many attempts at a stage each node made.
    attempts: dict[Printable, int] = {}
    faults: tuple[Incident, ...] = ()
    slow_nodes: tuple[Incident, ...] = ()
