"""What the `tests` commands print: tables for people, and JSON whose keys the reference page on tests lists."""

import sys
from collections.abc import Sequence
from datetime import timezone
from typing import TYPE_CHECKING

import click

from ci_lib.cli.display import PlainDisplay
from ci_lib.cli.streams import discard_output, print_error
from ci_lib.cli.tables import print_json, print_table
from ci_lib.report.text import outcome_line
from ci_lib.results.run import RunResult
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import one_line, plural
from ci_lib.testing.history.model import Origin, PastVerdict, SuiteName

if TYPE_CHECKING:
    from ci_lib.local.listed_tests import ListedSuite
    from ci_lib.local.past_tests import FlakyTest, SlowTest

_LONGEST_ID_IN_TABLE = 200
_LONGEST_MESSAGE_IN_TABLE = 100
_SHORT_COMMIT = 10


class ErrorStreamDisplay(PlainDisplay):
    """Shows a run on standard error, which leaves standard output to the command's answer."""

    def write(self, text: str, colour: str | None = None) -> None:
        try:
            with self._lock:
                sys.stderr.write(text)
        except OSError:
            discard_output(sys.stderr)


def show_listing(suites: Sequence["ListedSuite"], *, as_json: bool) -> None:
    """Print one id on each line. The heading of each suite goes to standard error, so that the ids can be piped."""
    if as_json:
        print_json(
            {"stage": suite.stage, "suite": suite.name, "id": test.id, "labels": test.labels, "problem": test.problem}
            for suite in suites
            for test in suite.tests
        )
        return
    for suite in suites:
        print_error(f"{suite.stage}, suite {suite.name}: {plural(len(suite.tests), 'test')}")
        click.echo("".join(f"{_as_glob(test.id)}\n" for test in suite.tests), nl=False)


def _as_glob(test_id: str) -> str:
    """Return the id with a `?` for each character that a terminal cannot show, so that `--test` still finds it."""
    if test_id.isprintable():
        return test_id
    return "".join(character if character.isprintable() else "?" for character in test_id)


def why_not_listed(run: RunResult) -> str:
    """Return what kept the run that was to list tests from passing."""
    for stage_id, stage in run.stages.items():
        if stage.status.is_bad:
            return one_line(outcome_line(stage_id, stage))
    return one_line(run.reason or str(run.status))


def listing_problems(suites: Sequence["ListedSuite"]) -> list[str]:
    problems = []
    for suite in suites:
        for test in suite.tests:
            if test.problem is not None:
                problems.append(f"{suite.stage}, suite {suite.name}: {one_line(test.id)}: {one_line(test.problem)}")
    return problems


def show_flaky(tests: Sequence["FlakyTest"], *, as_json: bool) -> None:
    if as_json:
        print_json(_flaky_as_json(test) for test in tests)
        return
    rows = []
    for test in tests:
        name, origin, verdict = test.latest
        counts = (f"{len(test.flakes):,}", f"{test.count_on_main:,}")
        rows.append(
            (*counts, _time_of(origin), _place_of(name), _short_id(verdict.id), _short_message(verdict.message))
        )
    print_table(("FLAKES", "ON MAIN", "LATEST (UTC)", "SUITE", "TEST", "MESSAGE"), rows)


def _flaky_as_json(test: "FlakyTest") -> dict[str, object]:
    return {
        **_test_as_json(test.latest.name, test.latest.verdict.id),
        "flakes": len(test.flakes),
        "flakes_on_main": test.count_on_main,
        "nodes": sorted({flake.verdict.node for flake in test.flakes if flake.verdict.node}),
        "latest": _verdict_as_json(test.latest),
    }


def show_slowest(tests: Sequence["SlowTest"], *, as_json: bool) -> None:
    if as_json:
        print_json(
            {**_test_as_json(name, durations.id), "seconds": durations.estimate, "passes": durations.passed_seconds}
            for name, durations in tests
        )
        return
    rows = [(format_seconds(durations.estimate), _place_of(name), _short_id(durations.id)) for name, durations in tests]
    print_table(("TIME", "SUITE", "TEST"), rows)


def show_verdicts(verdicts: Sequence[PastVerdict], *, as_json: bool) -> None:
    if as_json:
        print_json(_verdict_as_json(past) for past in verdicts)
        return
    headings = ("STARTED (UTC)", "STATUS", "TIME", "SUITE", "BRANCH", "COMMIT", "NODE", "BUILD", "MESSAGE")
    print_table(headings, [_verdict_as_row(past) for past in verdicts])


def _verdict_as_row(past: PastVerdict) -> tuple[str, ...]:
    name, origin, verdict = past
    commit = (origin.commit or "")[:_SHORT_COMMIT]
    if origin.edited:
        commit += "+edits"
    return (
        _time_of(origin),
        verdict.status,
        format_seconds(verdict.seconds),
        _place_of(name),
        origin.tag or origin.branch,
        commit,
        verdict.node or "",
        origin.url or origin.run,
        _short_message(verdict.message),
    )


def _verdict_as_json(past: PastVerdict) -> dict[str, object]:
    origin = past.origin.model_dump(mode="json")
    return {**_test_as_json(past.name, past.verdict.id), **past.verdict._asdict(), **origin}


def _test_as_json(name: SuiteName, test_id: str) -> dict[str, object]:
    return {"stage": name.stage, "suite": name.suite, "split": name.split, "id": test_id}


def _place_of(name: SuiteName) -> str:
    place = f"{name.stage}/{name.suite}"
    return f"{place} ({name.split})" if name.split else place


def _time_of(origin: Origin) -> str:
    return f"{origin.started.astimezone(timezone.utc):%Y-%m-%d %H:%M}"


def _short_id(test_id: str) -> str:
    return one_line(test_id, _LONGEST_ID_IN_TABLE)


def _short_message(message: str) -> str:
    return one_line(message, _LONGEST_MESSAGE_IN_TABLE)
