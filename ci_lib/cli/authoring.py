"""The commands for writing a pipeline: init, check, schema, plan and generate."""

import difflib
from pathlib import Path

import click

from ci_lib.cli.completion import completion
from ci_lib.cli.options import (
    Settings,
    common_options,
    debug_option,
    planning_options,
    read_assignments,
    runtime_option,
)
from ci_lib.errors import UsageError
from ci_lib.system import files

# Spelt out, since listing the folder would load the configuration's modules for every command.
_TEMPLATES = ("ck", "cmake", "dpbench", "hiptensor", "rpp", "whisper")


@click.command()
@click.option(
    "--template", type=click.Choice(_TEMPLATES), default="cmake", show_default=True, help="The kind of project."
)
@debug_option
def init(template: str) -> None:
    """Write a starting ci.yaml and the files it names. Never overwrites."""
    from ci_lib.system.git import find_checkout
    from ci_lib.templates.starters import write_template

    for path in write_template(template, Path.cwd()):
        click.echo(f"Wrote {path}")
    if (top := find_checkout(Path("ci.yaml"))) != Path.cwd():
        click.echo(f"Paths in ci.yaml count from the top of the checkout, {top}: adjust them, or move it there.")
    click.echo("Next: `ci-lib run` runs it here, and `ci-lib generate` writes the Jenkinsfile.")


@click.command()
@common_options
@click.pass_obj
def check(settings: Settings) -> None:
    """Report every mistake in the configuration."""
    from ci_lib.config.graph import cells_of

    pipeline = settings.load()
    count = len(cells_of(pipeline))
    click.echo(f"{pipeline.name}: {count} stage{'s' * (count != 1)}, no mistakes")


@click.command()
@debug_option
def schema() -> None:
    """Print the JSON Schema of ci.yaml, for editors."""
    from ci_lib.config.schema import json_schema

    click.echo(json_schema(), nl=False)


@click.command()
@planning_options
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
@runtime_option
@click.option("--graph", is_flag=True, help="Print the stages as a Graphviz graph.")
@click.pass_obj
def plan(
    settings: Settings,
    stages: tuple[str, ...],
    parameters: tuple[str, ...],
    branch: str | None,
    as_json: bool,
    runtime: str | None,
    graph: bool,
) -> None:
    """Show what would run, where, and why not."""
    from ci_lib.lifecycle.start import plan_local_run
    from ci_lib.report import text

    if as_json and graph:
        raise UsageError("choose one of --json and --graph")
    pipeline = settings.load()
    made = plan_local_run(pipeline, read_assignments(parameters), stages, branch)
    if any(job.stage.cache for job in made.jobs.values()):
        from ci_lib.lifecycle.cache import preview_cached_jobs

        made = preview_cached_jobs(
            made, pipeline.origin.checkout, runtime, lambda text: click.echo(f"Warning: {text}", err=True)
        )
    if as_json:
        click.echo(text.plan_json(made))
    else:
        click.echo("\n".join(text.plan_graph(made) if graph else text.plan_table(made)))


@click.command()
@common_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="A file, or - to print it. Default: Jenkinsfile, beside ci.yaml.",
)
@click.option(
    "--check", "only_check", is_flag=True, help="Write nothing. If the file is stale, print a diff and exit with 1."
)
@click.option("--force", is_flag=True, help="Replace a Jenkinsfile that ci-lib did not write.")
@click.pass_obj
def generate(settings: Settings, output: str | None, only_check: bool, force: bool) -> int:
    """Write the Jenkinsfile."""
    from ci_lib.config.loading import find_default
    from ci_lib.jenkins.jenkinsfile.render import render

    if output == "-" and only_check:
        raise UsageError("--check needs a file to compare with")
    wanted = render(settings.load())
    if output == "-":
        click.echo(wanted, nl=False)
        return 0
    path = (
        Path(output)
        if output
        else Path(settings.files[0] if settings.files else find_default()).with_name("Jenkinsfile")
    )
    # Read as git may have checked it out: with CRLF, it is no less current.
    present = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    if present == wanted:
        click.echo(f"{path} is up to date")
        return 0
    if only_check:
        diff = difflib.unified_diff(present.splitlines(True), wanted.splitlines(True), str(path), f"{path} (generated)")
        click.echo("".join(diff) + f"{path} is stale. Run: ci-lib generate")
        return 1
    if present.strip() and not force and "// Written by ci-lib." not in present:
        raise UsageError(f"{path} was not written by ci-lib. Pass --force to replace it, or -o for another file.")
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(wanted)
    else:
        files.write_text(path.resolve(), wanted)
    click.echo(f"Wrote {path}")
    return 0


COMMANDS = (init, check, schema, plan, generate, completion)
