"""The command that publishes a finished run's packages."""

import json

import click

from ci_lib.cli import completion
from ci_lib.cli.options import Settings, common_options
from ci_lib.logs.listener import Listener


class _Progress(Listener):
    """Writes to standard error, which leaves standard output to the result."""

    def warning(self, text: str) -> None:
        click.echo(f"Warning: {text}", err=True)

    def output(self, stage: str, lines: str) -> None:
        click.echo(f"[{stage}] {lines}", err=True, nl=False)


@click.command()
@common_options
@click.argument("run")
@click.argument("stage", shell_complete=completion.complete_stages)
@click.option("--json", "as_json", is_flag=True, help="Print what was published as JSON.")
@click.pass_obj
def publish(settings: Settings, run: str, stage: str, as_json: bool) -> None:
    """Publish the packages of a finished run, as STAGE would have. Nothing is compiled or tested.

    RUN is a run's folder or a build's URL. CI_LIB_APT_KEY names the file of the armoured secret key.
    """
    from ci_lib.local.previous_run import open_previous_run
    from ci_lib.local.promote import promote

    publications = promote(settings.load(), open_previous_run(run), stage, _Progress())
    if as_json:
        document = {stage_id: publication.model_dump(mode="json") for stage_id, publication in publications.items()}
        click.echo(json.dumps(document, indent=2))
        return
    for stage_id, publication in publications.items():
        for line in publication.lines():
            click.echo(f"{stage_id}: {line}")
