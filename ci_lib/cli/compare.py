"""`ci-lib perf compare`."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ci_lib.cli import completion
from ci_lib.cli.options import (
    Settings,
    benchmark_option,
    common_options,
    parameter_option,
    read_assignments,
    runtime_option,
)

if TYPE_CHECKING:
    from ci_lib.local.perf.compare import Comparison


@click.command()
@common_options
@click.argument("revision", metavar="REV")
@click.argument("stage", required=False, shell_complete=completion.stages)
@parameter_option
@benchmark_option
@click.option("--rounds", type=click.IntRange(5, 1000), default=15, show_default=True, help="Samples of each case.")
@click.option("--json", "as_json", is_flag=True, help="Print the differences as JSON, and no progress.")
@runtime_option
@click.pass_obj
def compare(
    settings: Settings,
    revision: str,
    stage: str | None,
    parameters: tuple[str, ...],
    benchmarks: tuple[str, ...],
    rounds: int,
    as_json: bool,
    runtime: str | None,
) -> int:
    """Measure REV and the checkout in turn on one GPU. Exits with 1 if the checkout is slower."""
    from ci_lib.cli.display import PlainDisplay
    from ci_lib.local.perf import compare as local
    from ci_lib.logs.listener import Listener

    request = local.Request(revision, rounds, stage, read_assignments(parameters), benchmarks, runtime)
    found = local.compare(settings.load(), request, lambda side: Listener() if as_json else PlainDisplay(f"{side} "))
    click.echo(_as_json(found) if as_json else "\n".join(_lines(found, rounds)))
    return int(any(each.status == "slower" for each in found.differences))


def _lines(found: "Comparison", rounds: int) -> Iterator[str]:
    from ci_lib.perf.verdicts import quantity
    from ci_lib.report.text import table

    rows = [("VERDICT", "TIME", "95% INTERVAL", "BEST OLD", "BEST NEW", "CASE")]
    for each in sorted(found.differences, key=lambda each: -each.slowdown.middle if each.slowdown else 0):
        share, unit = each.slowdown, each.measured.unit
        figures = (
            (f"{share.middle:+.1%}", f"{share.low:+.1%} to {share.high:+.1%}") if share else ("-", "too few rounds")
        )
        rows.append((each.status, *figures, quantity(each.old, unit), quantity(each.new, unit), each.measured.title))
    yield from (
        "",
        f"{found.stage}: the checkout (new) against {found.commit[:10]} (old), {rounds} rounds",
        *table(rows),
    )
    yield from (f"Only in the old build: {each.title}" for each in found.only_old)
    yield from (f"Only in the new build: {each.title}" for each in found.only_new)
    counts = Counter(each.status for each in found.differences)
    hint = ". More --rounds narrow the intervals." if counts["unclear"] else ""
    yield from ("", ", ".join(f"{count} {status}" for status, count in counts.items()) + hint, f"Logs: {found.folder}")


def _as_json(found: "Comparison") -> str:
    differences = [
        {
            **each.measured.model_dump(),
            "status": each.status,
            "old": each.old,
            "new": each.new,
            "slowdown": each.slowdown and each.slowdown._asdict(),
        }
        for each in found.differences
    ]
    unpaired = {key: [each.model_dump() for each in getattr(found, key)] for key in ("only_old", "only_new")}
    return json.dumps({"stage": found.stage, "commit": found.commit, "differences": differences, **unpaired}, indent=2)
