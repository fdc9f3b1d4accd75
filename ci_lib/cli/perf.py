"""The `perf` commands, which work with benchmark logs that were made elsewhere, and with their history."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ci_lib.cli.compare import compare
from ci_lib.cli.options import Settings, common_options, read_assignments
from ci_lib.errors import StageFailed, UsageError

if TYPE_CHECKING:
    from ci_lib.local.perf.catalogue import LogOptions
    from ci_lib.local.perf.logs import Outcome


def _check_format(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    # A `click.Choice` would need the formats to be imported at the start of every command.
    from ci_lib.perf.formats import FORMATS

    if name is not None and name not in FORMATS:
        raise click.BadParameter(f"{name!r} is not one of: {', '.join(FORMATS)}")
    return name


_logs_argument = click.argument("logs", nargs=-1, required=True, metavar="LOG...", type=click.Path(path_type=Path))
_format_option = click.option(
    "--format", callback=_check_format, help="The logs' format. Default: the benchmark's, or else a guess."
)
_benchmark_option = click.option(
    "--benchmark", help="The benchmark that wrote the logs. Default: NAME, for a log called perf_NAME.log."
)
_stage_option = click.option(
    "--stage",
    help="The stage or cell that the results belong to. Default: the one that runs the benchmark on that GPU.",
)
_gpu_option = click.option(
    "--gpu", help="The GPU as the history names it, such as 'gfx90a (104 CUs)'. Default: the one that the log names."
)
_branch_option = click.option("--branch", help="The branch that was measured. Default: the one that the log names.")
_database_option = click.option(
    "--database", metavar="URL", help="The history's database. Default: perf.database, or else this machine's own."
)
_parameter_option = click.option(
    "-p",
    "--parameter",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter of the build that was measured. Can be repeated.",
)


def _log_options(parameters: tuple[str, ...] = (), **flags: Any) -> "LogOptions":
    """Gather a command's options. Each of `flags` has the name of a field of `LogOptions`."""
    from ci_lib.local.perf.catalogue import LogOptions

    settings = click.get_current_context().ensure_object(Settings)
    return LogOptions(config_files=settings.files, parameters=read_assignments(parameters), **flags)


def _warn(text: str) -> None:
    click.echo(f"ci-lib: {text}", err=True)


@click.group(commands=[compare])
@common_options
def perf() -> None:
    """Read, judge and record benchmark results, and compare two builds."""


@perf.command()
@_logs_argument
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with an object for each line of the table.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV.")
@common_options
@_format_option
@_benchmark_option
@_stage_option
@_parameter_option
def parse(logs: tuple[Path, ...], as_json: bool, as_csv: bool, parameters: tuple[str, ...], **flags: str | None) -> int:
    """Show the results in benchmark logs.

    The exit status is 1 if a result failed, or if a log has none.
    """
    from ci_lib.cli import perf_tables
    from ci_lib.local.perf.parsing import parse_logs

    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv")
    parsed_logs = parse_logs(logs, _log_options(parameters, **flags), _warn)
    rows = perf_tables.output_rows(parsed_logs)
    if as_json:
        text = perf_tables.as_json(rows)
    elif as_csv:
        text = perf_tables.as_csv(rows)
    else:
        text = perf_tables.as_table(rows)
    click.echo(text, nl=False)

    if any(row.status == "failed" for row in rows):
        return StageFailed.exit_code
    return 0


@perf.command()
@_logs_argument
@common_options
@_format_option
@_benchmark_option
@_stage_option
@_gpu_option
@_database_option
@_parameter_option
def check(logs: tuple[Path, ...], parameters: tuple[str, ...], **flags: str | None) -> int:
    """Judge the results in benchmark logs by the history.

    A run measures a suspected slowdown again. This command cannot, so a slowdown must be larger to count.
    """
    from ci_lib.local.perf.logs import check_logs

    outcome = check_logs(logs, _log_options(parameters, **flags))
    _show_outcome(outcome)
    return outcome.exit_code


@perf.command()
@click.argument("logs", nargs=-1, required=True, metavar="LOG... | RUN_FOLDER", type=click.Path(path_type=Path))
@common_options
@_format_option
@_benchmark_option
@_stage_option
@_gpu_option
@_branch_option
@_database_option
@_parameter_option
def record(logs: tuple[Path, ...], parameters: tuple[str, ...], **flags: str | None) -> int:
    """Judge benchmark logs or a run's folder, and add the main branch's results to the history.

    Recording the same log or run again adds nothing.
    """
    from ci_lib.local.perf.logs import record_logs_or_run

    outcome = record_logs_or_run(logs, _log_options(parameters, **flags))
    _show_outcome(outcome)
    return outcome.exit_code


def _show_outcome(outcome: "Outcome") -> None:
    from ci_lib.report.benchmarks import benchmark_lines, open_finding_lines

    for source in outcome.sources:
        click.echo(f"{source.path}: {source.stage} on {source.gpu}")
        for line in benchmark_lines(source.benchmarks):
            click.echo(f"  {line}")
    for line in open_finding_lines(outcome.findings):
        click.echo(line)
    for note in outcome.notes:
        click.echo(note)
    for warning in outcome.warnings:
        _warn(warning)
    for failure in outcome.failures:
        _warn(failure)
    if outcome.history_problem:
        _warn(outcome.history_problem)


@perf.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("--all", "accept_all", is_flag=True, help="Accept every open finding.")
@click.option("--stage", help="Accept only the findings of this stage or cell.")
@click.option("--gpu", help="Accept only the findings on a GPU whose name has these words.")
@click.option("--note", default="", help="The reason for accepting them, which is kept in the history.")
@common_options
@_database_option
def accept(words: tuple[str, ...], accept_all: bool, note: str, **flags: str | None) -> None:
    """Accept slowdowns on the main branch as the new normal.

    The findings whose titles have every WORD are accepted. Without WORD, --stage, --gpu or --all, the open findings
    are only listed.
    """
    from ci_lib.local.perf.findings import accept_findings, list_open_findings
    from ci_lib.report.benchmarks import finding_lines

    options = _log_options(parameters=(), **flags)
    has_filter = bool(words or options.stage or options.gpu)
    if has_filter and accept_all:
        raise UsageError("--all accepts every finding, so it cannot be combined with words, --stage or --gpu")

    if has_filter or accept_all:
        findings = accept_findings(options, words, note)
        heading = "Accepted:"
    else:
        findings = list_open_findings(options)
        heading = "These findings are open. To accept some, give words from their titles, or --all:"

    if not findings:
        click.echo("There are no open findings.")
        return
    click.echo(heading)
    for line in finding_lines(findings):
        click.echo(line)


@perf.command("import-ck")
@click.argument("source", required=False, metavar="[SOURCE_URL]")
@click.option(
    "--host-key", metavar="KEY", help="The public key of the SSH host. Default: the one in ~/.ssh/known_hosts."
)
@common_options
@_stage_option
@_database_option
@_parameter_option
@click.option("--benchmark", help="Import only this benchmark's table.")
def import_ck(source: str | None, host_key: str | None, parameters: tuple[str, ...], **flags: str | None) -> None:
    """Copy the main branch's results from Composable Kernel's (CK's) own database into the history.

    That database is only read. Without SOURCE_URL, CK's environment variables name it: dbsship, dbsshport,
    dbsshuser, dbsshpassword, dbuser, dbpassword and ck_perf_db.
    """
    from ci_lib.local.perf.import_ck import import_ck

    for line in import_ck(source, host_key, _log_options(parameters, **flags)):
        click.echo(line)
