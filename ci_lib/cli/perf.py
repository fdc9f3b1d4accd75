"""The `perf` commands: benchmark logs made elsewhere, and their history."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ci_lib.cli.compare import compare
from ci_lib.cli.options import F, Settings, common_options, read_assignments
from ci_lib.errors import UsageError

if TYPE_CHECKING:
    from ci_lib.local.perf.catalogue import LogOptions
    from ci_lib.local.perf.logs import Outcome


def _check_format(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    from ci_lib.perf.formats import FORMATS

    if name is not None and name not in FORMATS:
        raise click.BadParameter(f"{name!r} is not one of: {', '.join(FORMATS)}")
    return name


_OPTIONS = {
    "format": click.option("--format", callback=_check_format, help="Default: the benchmark's, or else a guess."),
    "benchmark": click.option("--benchmark", help="Default: NAME of perf_NAME.log."),
    "stage": click.option("--stage", help="A stage or a cell. Default: the one that runs the benchmark on that GPU."),
    "gpu": click.option("--gpu", help="The GPU as history names it, such as 'gfx90a (104 CUs)'. Default: the log's."),
    "branch": click.option("--branch", help="The branch that was measured. Default: the log's."),
    "database": click.option(
        "--database", metavar="URL", help="The history. Default: perf.database, or this machine's."
    ),
    "parameter": click.option(
        "-p", "--parameter", "parameters", multiple=True, metavar="NAME=VALUE", help="A parameter of the build."
    ),
}
_logs = click.argument("logs", nargs=-1, required=True, metavar="LOG...", type=click.Path(path_type=Path))


def _options(*names: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for name in reversed(names):
            command = _OPTIONS[name](command)
        return common_options(command)

    return decorate


def _given(parameters: tuple[str, ...] = (), **said: Any) -> "LogOptions":
    from ci_lib.local.perf.catalogue import LogOptions

    return LogOptions(click.get_current_context().ensure_object(Settings).files, read_assignments(parameters), **said)


def _warn(text: str) -> None:
    click.echo(f"ci-lib: {text}", err=True)


@click.group()
@common_options
def perf() -> None:
    """Benchmark logs and their history."""


@perf.command()
@_logs
@click.option("--json", "as_json", is_flag=True, help="A list of objects, one for each line of the table.")
@click.option("--csv", "as_csv", is_flag=True, help="The table as CSV.")
@_options("format", "benchmark", "stage", "parameter")
def parse(logs: tuple[Path, ...], as_json: bool, as_csv: bool, parameters: tuple[str, ...], **said: str | None) -> int:
    """Show the results in logs. Exits with 1 if one failed, or if there are none."""
    from ci_lib.cli import perf_tables
    from ci_lib.local.perf import logs as perf_logs

    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv")
    parsed = perf_logs.parse(logs, _given(parameters, **said), _warn)
    write = perf_tables.as_json if as_json else perf_tables.as_csv if as_csv else perf_tables.as_table
    click.echo(write(perf_tables.lines_of(parsed)), nl=False)
    return int(any(result.row.failure for each in parsed for result in each.results))


@perf.command()
@_logs
@_options("format", "benchmark", "stage", "gpu", "database", "parameter")
def check(logs: tuple[Path, ...], parameters: tuple[str, ...], **said: str | None) -> int:
    """Judge logs by history. Nothing can be measured again, so a slowdown must be larger to count."""
    from ci_lib.local.perf import logs as perf_logs

    return _show(perf_logs.check(logs, _given(parameters, **said)))


@perf.command()
@click.argument("logs", nargs=-1, required=True, metavar="LOG... | RUN_FOLDER", type=click.Path(path_type=Path))
@_options("format", "benchmark", "stage", "gpu", "branch", "database", "parameter")
def record(logs: tuple[Path, ...], parameters: tuple[str, ...], **said: str | None) -> int:
    """Judge logs, or a run, and add those of the main branch to history. Repeating it adds nothing."""
    from ci_lib.local.perf import logs as perf_logs

    return _show(perf_logs.record(logs, _given(parameters, **said)))


def _show(outcome: "Outcome") -> int:
    from ci_lib.report.benchmarks import benchmark_lines, open_findings

    for judged in outcome.judged:
        click.echo(f"{judged.source}: {judged.stage} on {judged.gpu}")
        for line in benchmark_lines(judged.benchmarks):
            click.echo(f"  {line}")
    for line in *open_findings(outcome.findings), *outcome.notes:
        click.echo(line)
    for line in *outcome.complaints, *filter(None, [outcome.problem]):
        _warn(line)
    return outcome.exit_code


@perf.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--all", "everything", is_flag=True, help="Every open finding.")
@click.option("--stage", help="Those of this stage or cell.")
@click.option("--gpu", help="Those whose GPU's name has these words.")
@click.option("--note", default="", help="Why; it is kept in the history.")
@_options("database")
def accept(words: tuple[str, ...], everything: bool, note: str, **said: str | None) -> None:
    """Take slowdowns on the main branch as the new normal: those whose titles have every WORD.

    With nothing chosen, list them.
    """
    from ci_lib.local.perf import findings as perf_findings
    from ci_lib.report.benchmarks import finding_lines

    given = _given((), **said)
    chosen = bool(words or given.stage or given.gpu)
    if chosen and everything:
        raise UsageError("--all goes without words, --stage and --gpu")
    if chosen or everything:
        findings, heading = perf_findings.accept(given, words, note), "Accepted:"
    else:
        findings, heading = (
            perf_findings.list_open(given),
            "Open; to accept some, give words of their titles, or --all:",
        )
    click.echo("\n".join([heading, *finding_lines(findings)]) if findings else "There are no open findings.")


@perf.command("import-ck")
@click.argument("source", required=False, metavar="[SOURCE_URL]")
@click.option("--host-key", metavar="KEY", help="The public key of the SSH host. Default: ~/.ssh/known_hosts.")
@_options("stage", "database", "parameter")
@click.option("--benchmark", help="Only this benchmark's table.")
def import_ck(source: str | None, host_key: str | None, parameters: tuple[str, ...], **said: str | None) -> None:
    """Copy the main branch's rows of CK's own tables into history. The source is only read.

    Without SOURCE_URL, CK's variables name it: dbsship, dbsshport, dbsshuser, dbsshpassword, dbuser,
    dbpassword and ck_perf_db.
    """
    from ci_lib.local.perf import import_ck

    for line in import_ck.import_ck(source, host_key, _given(parameters, **said)):
        click.echo(line)


perf.add_command(compare)
