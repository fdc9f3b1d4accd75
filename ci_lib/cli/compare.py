"""The command `ci-lib perf compare`, and its output as a table and as JSON."""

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
from ci_lib.errors import StageFailed
from ci_lib.system.wording import short_commit

if TYPE_CHECKING:
    from ci_lib.local.perf.compare import Comparison
    from ci_lib.perf.comparison import Difference

_HEADINGS = ("VERDICT", "TIME", "95% INTERVAL", "BEST OLD", "BEST NEW", "CASE")


@click.command()
@common_options
@click.argument("revision", metavar="REV")
@click.argument("stage", required=False, shell_complete=completion.complete_stages)
@parameter_option
@benchmark_option
@click.option(
    "--rounds",
    type=click.IntRange(5, 1000),
    default=15,
    show_default=True,
    help="How many times each build measures each case.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the differences as JSON, and show no progress.")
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
    """Build the revision REV and the checkout, and measure them in turn on one GPU.

    The exit status is 1 if the checkout is slower.
    """
    from ci_lib.cli.display import PlainDisplay
    from ci_lib.local.perf.compare import ComparisonRequest, compare_builds
    from ci_lib.logs.listener import Listener

    def listener_for(side: str) -> Listener:
        if as_json:
            return Listener()
        return PlainDisplay(stage_prefix=f"{side} ")

    request = ComparisonRequest(
        revision=revision,
        rounds=rounds,
        stage=stage,
        parameters=read_assignments(parameters),
        benchmarks=benchmarks,
        runtime=runtime,
    )
    comparison = compare_builds(settings.load(), request, listener_for)
    if as_json:
        click.echo(_as_json(comparison))
    else:
        click.echo("\n".join(_report_lines(comparison, rounds)))

    if any(difference.status == "slower" for difference in comparison.differences):
        return StageFailed.exit_code
    return 0


def _report_lines(comparison: "Comparison", rounds: int) -> Iterator[str]:
    from ci_lib.report.text import table

    worst_first = sorted(comparison.differences, key=_estimated_slowdown, reverse=True)
    rows = [_table_row(difference) for difference in worst_first]
    yield ""
    yield f"{comparison.stage}: the checkout (new) against {short_commit(comparison.commit)} (old), {rounds} rounds"
    yield from table([_HEADINGS, *rows])
    for key in comparison.only_old:
        yield f"Only in the old build: {key.title}"
    for key in comparison.only_new:
        yield f"Only in the new build: {key.title}"
    yield ""
    yield _count_verdicts(comparison)
    yield f"Logs: {comparison.folder}"


def _estimated_slowdown(difference: "Difference") -> float:
    if difference.slowdown is None:
        return 0
    return difference.slowdown.middle


def _table_row(difference: "Difference") -> tuple[str, ...]:
    from ci_lib.perf.verdicts import quantity

    slowdown = difference.slowdown
    if slowdown is None:
        estimate = "-"
        interval = "too few rounds"
    else:
        estimate = f"{slowdown.middle:+.1%}"
        interval = f"{slowdown.low:+.1%} to {slowdown.high:+.1%}"
    best_old = quantity(difference.old, difference.measured.unit)
    best_new = quantity(difference.new, difference.measured.unit)
    return difference.status, estimate, interval, best_old, best_new, difference.measured.title


def _count_verdicts(comparison: "Comparison") -> str:
    counts = Counter(difference.status for difference in comparison.differences)
    line = ", ".join(f"{count} {status}" for status, count in counts.items())
    if counts["unclear"]:
        line += ". Raise --rounds to narrow the intervals."
    return line


def _as_json(comparison: "Comparison") -> str:
    document = {
        "stage": comparison.stage,
        "commit": comparison.commit,
        "differences": [_json_object(difference) for difference in comparison.differences],
        "only_old": [key.model_dump() for key in comparison.only_old],
        "only_new": [key.model_dump() for key in comparison.only_new],
    }
    return json.dumps(document, indent=2)


def _json_object(difference: "Difference") -> dict[str, object]:
    slowdown = difference.slowdown._asdict() if difference.slowdown else None
    return {
        **difference.measured.model_dump(),
        "status": difference.status,
        "old": difference.old,
        "new": difference.new,
        "slowdown": slowdown,
    }
