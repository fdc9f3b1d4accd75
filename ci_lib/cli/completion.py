"""Shell completion: the command that prints its script, and the names that it offers."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import click

from ci_lib.errors import CiLibError

if TYPE_CHECKING:
    from ci_lib.config.model import Pipeline

# click calls one of these with what the user has typed of a word, and offers the words that it returns.
Completer = Callable[[click.Context, click.Parameter, str], list[str]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, stages and parameters."""
    from click.shell_completion import get_completion_class

    completion_class = get_completion_class(shell)
    assert completion_class
    root_command = context.find_root().command
    shell_completion = completion_class(root_command, ctx_args={}, prog_name="ci-lib", complete_var="_CI_LIB_COMPLETE")
    click.echo(shell_completion.source())


def _make_completer(list_words: Callable[["Pipeline"], Iterable[str]]) -> Completer:
    """Return a completer that offers the words which `list_words` finds in the configuration."""

    def complete(context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
        settings = context.find_root().obj
        try:
            unique_words = dict.fromkeys(list_words(settings.load()))
        except CiLibError:
            # A message would garble the line that the user is typing.
            return []
        return [word for word in unique_words if word.startswith(prefix)]

    return complete


def _stage_and_cell_names(pipeline: "Pipeline") -> Iterator[str]:
    from ci_lib.config.graph import cells_of

    for cell in cells_of(pipeline).values():
        yield cell.name
        yield cell.id


def _parameter_assignments(pipeline: "Pipeline") -> Iterator[str]:
    for name, parameter in pipeline.parameters.items():
        if parameter.type == "boolean":
            yield f"{name}=true"
            yield f"{name}=false"
        elif parameter.choices:
            for choice in parameter.choices:
                yield f"{name}={choice}"
        else:
            yield f"{name}="


def _benchmark_names(pipeline: "Pipeline") -> Iterator[str]:
    for stage in pipeline.stages.values():
        yield from stage.benchmarks


complete_stages = _make_completer(_stage_and_cell_names)
complete_assignments = _make_completer(_parameter_assignments)
complete_benchmarks = _make_completer(_benchmark_names)
