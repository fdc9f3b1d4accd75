"""Reads how long each edge took from `.ninja_log`."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_FIELD_COUNT = 5
# No step runs as many jobs at a time.
_ROWS_OF_STEP = 10_000


@dataclass(frozen=True, slots=True)
class Timing:
    # The edge's first output, as Ninja spells it.
    output: str
    # These count as if each run of Ninja in a step had begun when the one before ended.
    start_seconds: float
    end_seconds: float

    @property
    def seconds(self) -> float:
        return self.end_seconds - self.start_seconds


def read_log(path: Path) -> list[str]:
    """Return the lines of a log, of which a folder has none before its first build."""
    if path.is_symlink() or not path.is_file():
        return []
    return path.read_text(errors="replace").splitlines()


def new_timings(earlier_lines: Collection[str], lines: Iterable[str], offset_seconds: float) -> list[Timing]:
    """Return the edges of one run of Ninja, which began `offset_seconds` after the first.

    Ninja may rewrite its log in another order, so the new lines are told by their content and not by their place.
    """
    outputs_by_edge: dict[tuple[str, str, str], str] = {}
    for line in lines:
        fields = line.split("\t")
        if len(fields) == _FIELD_COUNT and fields[0].isdigit() and fields[1].isdigit() and line not in earlier_lines:
            start, end, _modified, output, command_hash = fields
            # An edge has a line for each of its outputs.
            outputs_by_edge.setdefault((start, end, command_hash), output)
    return [
        Timing(output, offset_seconds + int(start) / 1000, offset_seconds + int(end) / 1000)
        for (start, end, _), output in outputs_by_edge.items()
    ]


def as_trace(steps: Mapping[str, Sequence[Timing]], cache_hits: Collection[str], mask: Callable[[str], str]) -> str:
    """Return JSON in Chrome's format for traces, which Perfetto opens. `mask` hides the secrets in a name.

    Each step is shown as a process, as if it had begun when the one before ended. Its rows are shown as threads.
    """
    events: list[dict[str, object]] = []
    offset_seconds = 0.0
    for process, (step_name, timings) in enumerate(steps.items(), 1):
        events.append({"name": "process_name", "ph": "M", "pid": process, "args": {"name": mask(step_name)}})
        for row, timing in _in_rows(timings):
            edge: dict[str, object] = {
                "name": mask(timing.output),
                "cat": "cache hit" if timing.output in cache_hits else "build",
                "ph": "X",
                "ts": round((offset_seconds + timing.start_seconds) * 1e6),
                "dur": round(timing.seconds * 1e6),
                "pid": process,
                # Perfetto takes a thread's number to be unique among all processes, and 0 for no thread.
                "tid": process * _ROWS_OF_STEP + row,
            }
            events.append(edge)
        offset_seconds += max((timing.end_seconds for timing in timings), default=0)
    return json.dumps({"traceEvents": events})


def _in_rows(timings: Sequence[Timing]) -> Iterator[tuple[int, Timing]]:
    """Yield each edge with the first row that is free when it starts. Perfetto drops edges that overlap in a row."""
    ends_of_rows: list[float] = []
    for timing in sorted(timings, key=lambda timing: (timing.start_seconds, timing.end_seconds)):
        free_rows = (row for row, end in enumerate(ends_of_rows) if end <= timing.start_seconds)
        row = next(free_rows, len(ends_of_rows))
        # Perfetto would stack an edge that took no time and the next one, if both began at once.
        ends_of_rows[row : row + 1] = [max(timing.end_seconds, math.nextafter(timing.start_seconds, math.inf))]
        yield row, timing
