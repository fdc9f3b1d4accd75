"""What a bisect has built and measured so far, in a file, so that the same command can resume it.

The search asks the same questions again, and gets the answers from here until they run out.
"""

import os
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from pathlib import Path

from ci_lib.bisection.model import Result, Round
from ci_lib.results.base import Printable, Record
from ci_lib.results.run import StageResult

# The commits of a round, and the cases that they ran.
_RoundKey = tuple[tuple[str, ...], tuple[str, ...] | None]


class _Line(Record):
    """One event. Which of its fields are set says what kind it is."""

    commit: str = ""
    is_stored: bool | None = None
    untestable: Printable | None = None
    # The results of stages whose files are in the commit's folder, and where those came from.
    stages: dict[str, StageResult] | None = None
    origin: str = ""
    # The program of a test that CTest discovers.
    program: Printable | None = None
    # For each commit of a round, each result's case, title and value.
    samples: dict[str, list[tuple[Printable, Printable, float]]] | None = None
    cases: tuple[Printable, ...] | None = None


class Journal:
    """A file with one line of JSON for each event. A line is written only once its work is whole."""

    def __init__(self, path: Path) -> None:
        self.is_stored: dict[str, bool] = {}
        self.untestable: dict[str, str] = {}
        self.stages: dict[str, dict[str, StageResult]] = defaultdict(dict)
        self.origins: dict[str, str] = {}
        self.programs: set[str] = set()
        self._path = path
        self._unused_rounds: dict[_RoundKey, deque[Round]] = defaultdict(deque)
        lines = _read_whole_lines(path)
        self.is_resumed = bool(lines)
        for line in lines:
            self._remember(line)
            if line.samples:
                self._unused_rounds[tuple(line.samples), line.cases].append(_round_in(line))

    def take_round(self, commits: Sequence[str], cases: Collection[str] | None) -> Round | None:
        """Return the next such round that an earlier process has run, if one is left."""
        rounds = self._unused_rounds[tuple(commits), None if cases is None else tuple(cases)]
        return rounds.popleft() if rounds else None

    def add_round(self, round_: Round, cases: Collection[str] | None) -> None:
        samples = {
            commit: [(result.case, result.title, value) for result, value in sample.items()]
            for commit, sample in round_.items()
        }
        self._add(_Line(samples=samples, cases=None if cases is None else tuple(cases)))

    def add_is_stored(self, commit: str, is_stored: bool) -> None:
        self._add(_Line(commit=commit, is_stored=is_stored))

    def add_untestable(self, commit: str, reason: str) -> None:
        self._add(_Line(commit=commit, untestable=reason))

    def add_stages(self, commit: str, stages: dict[str, StageResult], origin: str) -> None:
        self._add(_Line(commit=commit, stages=stages, origin=origin))

    def add_program(self, program: str) -> None:
        if program not in self.programs:
            self._add(_Line(program=program))

    def _add(self, line: _Line) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(line.model_dump_json(exclude_defaults=True) + "\n")
        self._remember(line)

    def _remember(self, line: _Line) -> None:
        if line.is_stored is not None:
            self.is_stored[line.commit] = line.is_stored
        if line.untestable is not None:
            self.untestable[line.commit] = line.untestable
        if line.stages is not None:
            self.stages[line.commit] |= line.stages
            self.origins[line.commit] = line.origin
        if line.program is not None:
            self.programs.add(line.program)


def _round_in(line: _Line) -> Round:
    assert line.samples
    return {
        commit: {Result(case, title): value for case, title, value in values} for commit, values in line.samples.items()
    }


def _read_whole_lines(path: Path) -> list[_Line]:
    """Return the journal's lines, and cut the file off at one that a crash has left unfinished."""
    lines = []
    size = 0
    path.touch()
    with path.open("rb") as file:
        for text in file:
            if not text.endswith(b"\n"):
                break
            try:
                lines.append(_Line.model_validate_json(text))
            except ValueError:
                break
            size += len(text)
    os.truncate(path, size)
    return lines
