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
from ci_lib.system.wording import plural

# The names are spelt out because listing the folder would load the configuration's modules for every command.
_TEMPLATES = ("ck", "cmake", "dpbench", "hiptensor", "rpp", "whisper")

# Every generated Jenkinsfile has this comment.
_GENERATED_MARKER = "// Written by ci-lib."
_STALE_EXIT_CODE = 1


@click.command()
@click.option(
    "--template", type=click.Choice(_TEMPLATES), default="cmake", show_default=True, help="The kind of project."
)
@debug_option
def init(template: str) -> None:
    """Write a ci.yaml to start from, and the files that it names. No file is ever overwritten."""
    from ci_lib.config.monorepo import projects_in
    from ci_lib.system.git import Repository, find_checkout
    from ci_lib.templates.starters import choose_main_branch, write_template

    checkout = find_checkout(Path("ci.yaml"))
    main_branch = choose_main_branch(template, Repository(checkout))
    root = "/".join(Path.cwd().relative_to(checkout).parts)
    taken_names = {project.name for project in projects_in(checkout)}
    for path in write_template(template, Path.cwd(), main_branch, root, taken_names):
        click.echo(f"Wrote {path}")
    if main_branch:
        click.echo(f"The main branch seems to be {main_branch}. If it is not, change main_branch in ci.yaml.")
    if root:
        click.echo(f"The project's root is {root}. Steps and paths start there.")
    click.echo("Next: `ci-lib run` runs it here, and `ci-lib generate` writes the Jenkinsfile.")


@click.command()
@common_options
@click.option(
    "--print",
    "prints_merged",
    is_flag=True,
    help="Print the configuration as one file, with its includes, fragments and overlays merged.",
)
@click.pass_obj
def check(settings: Settings, prints_merged: bool) -> None:
    """Report every mistake in the configuration."""
    from ci_lib.config.advice import advice_on
    from ci_lib.config.graph import cells_of
    from ci_lib.config.monorepo import advice_on_place
    from ci_lib.lifecycle.project import require_root

    # Loading raises an error that lists every problem.
    pipeline = settings.load()
    require_root(pipeline)
    for sentence in (*advice_on_place(pipeline), *advice_on(pipeline)):
        _warn(sentence)
    if prints_merged:
        # A ci.yaml is UTF-8, whatever the locale is.
        click.echo(pipeline.to_yaml().encode(), nl=False)
        return
    stage_count = len(cells_of(pipeline))
    click.echo(f"{pipeline.name}: {plural(stage_count, 'stage')}, no mistakes")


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
    """Show which stages would run and where, and why the others would not."""
    from ci_lib.lifecycle.start import plan_local_run, warn_of_missing_main_branch
    from ci_lib.lifecycle.version import warn_of_unexpected_version
    from ci_lib.publishing.refusals import refusal_of_plan
    from ci_lib.report import text

    if as_json and graph:
        raise UsageError("choose one of --json and --graph")
    pipeline = settings.load()
    run_plan = plan_local_run(pipeline, read_assignments(parameters), stages, branch)
    warn_of_missing_main_branch(pipeline, run_plan.facts, _warn)
    warn_of_unexpected_version(pipeline, run_plan, _warn)
    for job in run_plan.jobs.values():
        if job.stage.publish and (refusal := refusal_of_plan(run_plan, job)):
            _warn(f"{job.id} cannot publish, since {refusal}")
    if any(job.stage.cache for job in run_plan.jobs.values()):
        from ci_lib.lifecycle.cache import preview_cached_jobs

        run_plan = preview_cached_jobs(run_plan, pipeline.origin.checkout, runtime, _warn)

    if as_json:
        click.echo(text.plan_json(run_plan))
    elif graph:
        click.echo("\n".join(text.plan_graph(run_plan)))
    else:
        click.echo("\n".join(text.plan_table(run_plan)))


def _warn(text: str) -> None:
    click.echo(f"Warning: {text}", err=True)


@click.command()
@common_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="The file to write, or - for standard output. Default: Jenkinsfile, beside ci.yaml.",
)
@click.option(
    "--check", "only_check", is_flag=True, help="Write nothing. If the file is stale, print a diff and exit with 1."
)
@click.option("--force", is_flag=True, help="Replace a Jenkinsfile that ci-lib did not write.")
@click.pass_obj
def generate(settings: Settings, output: str | None, only_check: bool, force: bool) -> int:
    """Write the Jenkinsfile that runs the pipeline."""
    from ci_lib.config.monorepo import advice_on_place
    from ci_lib.jenkins.jenkinsfile.render import render
    from ci_lib.lifecycle.project import require_root

    to_standard_output = output == "-"
    if to_standard_output and only_check:
        raise UsageError("--check needs a file to compare with", hint="Leave out -o, or give it a file.")
    pipeline = settings.load()
    require_root(pipeline)
    for sentence in advice_on_place(pipeline):
        _warn(sentence)
    new_text = render(pipeline)
    if to_standard_output:
        click.echo(new_text, nl=False)
        return 0

    path = Path(output) if output else _default_jenkinsfile_path(settings)
    old_text = _read_jenkinsfile(path)
    if old_text == new_text:
        click.echo(f"{path} is up to date")
        return 0
    if only_check:
        click.echo(_diff(path, old_text, new_text), nl=False)
        click.echo(f"{path} is stale. Run: ci-lib generate")
        return _STALE_EXIT_CODE

    is_handwritten = bool(old_text.strip()) and _GENERATED_MARKER not in old_text
    if is_handwritten and not force:
        raise UsageError(
            f"{path} was not written by ci-lib", hint="Pass --force to replace it, or -o to write another file."
        )
    _write_jenkinsfile(path, new_text)
    click.echo(f"Wrote {path}")
    return 0


def _default_jenkinsfile_path(settings: Settings) -> Path:
    """Return the path of a Jenkinsfile beside the first configuration file."""
    from ci_lib.config.loading import find_default

    config_file = settings.files[0] if settings.files else find_default()
    return Path(config_file).with_name("Jenkinsfile")


def _read_jenkinsfile(path: Path) -> str:
    """Return the file's text, or an empty string if there is no such file."""
    if not path.is_file():
        return ""
    # This drops a byte order mark and reads CRLF as LF. A file that git checked out that way is no less current.
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _diff(path: Path, old_text: str, new_text: str) -> str:
    old_lines = old_text.splitlines(keepends=True)
    new_lines = new_text.splitlines(keepends=True)
    return "".join(difflib.unified_diff(old_lines, new_lines, fromfile=str(path), tofile=f"{path} (generated)"))


def _write_jenkinsfile(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():
        # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
        path.write_text(text)
    else:
        files.write_text(path.resolve(), text)


COMMANDS = (init, check, schema, plan, generate, completion)
