"""Shows a bisect as it goes, and its answer as text and as JSON."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import click

from ci_lib.bisection.model import Evidence
from ci_lib.cli.display import PlainDisplay
from ci_lib.local.bisect.model import Bisection, BisectListener, Question
from ci_lib.report.text import table
from ci_lib.system.wording import one_line, plural, short_commit

# Work that takes long says at most this often how far it is.
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 20
_LONGEST_SUBJECT = 60
_LONGEST_PROBLEM = 300
_MOST_LISTED_CANDIDATES = 30


class WarningsOnly(BisectListener):
    """Shows no progress, and leaves standard output to the answer."""

    def warning(self, text: str) -> None:
        click.echo(f"Warning: {text}", err=True)


class BisectDisplay(BisectListener):
    """Prints a line for each step of the search, and for what it has shown."""

    def __init__(self) -> None:
        self._display = PlainDisplay()
        self._last_line_at = time.monotonic()

    def warning(self, text: str) -> None:
        self._display.warning(text)

    def searching(self, question: Question, commits: int, is_resumed: bool) -> None:
        verb = "Resuming the bisect of" if is_resumed else "Bisecting"
        ends = f"{short_commit(question.good)}..{short_commit(question.bad)}"
        self._print(
            f"{verb} {one_line(str(question.subject))} in {question.cell_id}: {plural(commits, 'commit')}, {ends}"
        )

    def checking_ends(self, attempt: int) -> None:
        self._print("Checking both ends" if attempt == 1 else "That proved nothing. Starting again with both ends")

    def repeating_ends(self) -> None:
        self._print("Running both ends some more")

    def trying(self, commit: str, suspects: int) -> None:
        self._print(f"Trying {short_commit(commit)}, with {plural(suspects, 'suspect')} left")

    def confirming(self, earlier: str, later: str) -> None:
        self._print(f"Confirming that {short_commit(later)} is worse than {short_commit(earlier)}")

    def building(self, commit: str, log: Path) -> None:
        self._print(f"  building {short_commit(commit)}; its log is {log}")

    def activity(self, stage: str, text: str) -> None:
        self._show_sign_of_life(f"{stage}: {one_line(text)}")

    def ran(self, rounds: int) -> None:
        self._show_sign_of_life(f"{plural(rounds, 'round')} so far")

    def learned(self, evidence: Evidence) -> None:
        self._print(f"  {short_commit(evidence.commit)}: {_describe(evidence)}")

    def _show_sign_of_life(self, text: str) -> None:
        if time.monotonic() - self._last_line_at >= _SECONDS_BETWEEN_SIGNS_OF_LIFE:
            self._print(f"    {text}")

    def _print(self, line: str) -> None:
        self._last_line_at = time.monotonic()
        self._display.write(f"{line}\n")


def _describe(evidence: Evidence) -> str:
    runs = plural(evidence.runs, "run")
    if evidence.problem:
        return one_line(evidence.problem, _LONGEST_PROBLEM)
    if evidence.failures is not None:
        return f"failed in {evidence.failures} of {runs}"
    if evidence.slowdown is not None:
        return f"{evidence.slowdown:+.1%} time against the good end, {runs}"
    return runs


def report_lines(bisection: Bisection) -> Iterator[str]:
    rows = [
        (
            short_commit(tried.evidence.commit),
            tried.packages or "-",
            "none, see below" if tried.evidence.problem else _describe(tried.evidence),
            one_line(tried.subject, _LONGEST_SUBJECT),
        )
        for tried in bisection.tried
    ]
    yield ""
    if rows:
        yield f"{bisection.stage}: {one_line(bisection.followed)}"
        yield from table([("COMMIT", "PACKAGES", "EVIDENCE", "SUBJECT"), *rows])
        for evidence in (tried.evidence for tried in bisection.tried if tried.evidence.problem):
            yield f"{short_commit(evidence.commit)}: {_describe(evidence)}"
        yield ""
    yield from _answer_lines(bisection)
    yield f"Logs: {bisection.folder}"


def _answer_lines(bisection: Bisection) -> Iterator[str]:
    if bisection.culprit:
        yield f"The first bad commit is {bisection.culprit} {one_line(bisection.subjects[bisection.culprit])}"
        if bisection.slowdown is not None:
            yield f"It takes {bisection.slowdown:.1%} more time than its parent."
        return
    yield f"No culprit: {one_line(bisection.reason, 1000)}."
    if bisection.candidates:
        yield "The first bad commit is one of these:"
    for commit in bisection.candidates[:_MOST_LISTED_CANDIDATES]:
        yield f"  {commit} {one_line(bisection.subjects[commit], _LONGEST_SUBJECT)}"
    if len(bisection.candidates) > _MOST_LISTED_CANDIDATES:
        yield f"  and {len(bisection.candidates) - _MOST_LISTED_CANDIDATES:,} more, which --json lists"


def as_json_text(bisection: Bisection) -> str:
    return json.dumps({"culprit": bisection.culprit, "candidates": bisection.candidates})
