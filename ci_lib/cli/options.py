"""Options that several commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from ci_lib.cli import completion
from ci_lib.errors import UsageError
from ci_lib.runtime import RUNTIMES

if TYPE_CHECKING:
    from ci_lib.config.model import Pipeline

F = TypeVar("F", bound=Callable[..., object])


@dataclass
class Settings:
    """What may stand before the command's name as well as after it."""

    files: list[str] = field(default_factory=list)
    debug: bool = False

    def load(self) -> "Pipeline":
        from ci_lib.config.loading import load

        return load(*self.files)

    def flags(self, parameters: Sequence[str] = ()) -> list[str]:
        """For a command that is to repeat this one."""
        pairs = [*(("-f", path) for path in self.files), *(("-p", text) for text in parameters)]
        return [word for pair in pairs for word in pair]


def _add_files(context: click.Context, _: click.Parameter, paths: Sequence[str]) -> None:
    context.ensure_object(Settings).files += paths


def _set_debug(context: click.Context, _: click.Parameter, debug: bool) -> None:
    context.ensure_object(Settings).debug |= debug


debug_option = click.option("--debug", is_flag=True, expose_value=False, callback=_set_debug, help="Show tracebacks.")
_file_option = click.option(
    "-f",
    "--file",
    multiple=True,
    type=click.Path(),
    expose_value=False,
    callback=_add_files,
    help="The configuration (default: ci.yaml). Repeat it to lay each file over the one before.",
)
parameter_option = click.option(
    "-p",
    "--parameter",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    shell_complete=completion.parameters,
    help="Set a parameter.",
)
benchmark_option = click.option(
    "--benchmark",
    "benchmarks",
    multiple=True,
    metavar="NAME",
    shell_complete=completion.benchmarks,
    help="Run only this benchmark. Repeatable.",
)
out_option = click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="The run's folder. Default: one in .ci-lib/runs."
)
packages_from_option = click.option(
    "--packages-from", metavar="RUN", help="Compile nothing: take the debs of a build's URL or of a run's folder."
)
runtime_option = click.option(
    "--runtime", type=click.Choice(list(RUNTIMES)), help="host ignores images. Default: $CI_LIB_RUNTIME, or docker."
)


def common_options(command: F) -> F:
    return _file_option(debug_option(command))


def planning_options(command: F) -> F:
    for option in (
        common_options,
        click.option("--branch", help="The branch that conditions see, in place of the checkout's."),
        parameter_option,
        click.argument("stages", nargs=-1, metavar="[STAGE]...", shell_complete=completion.stages),
    ):
        command = option(command)
    return command


def read_assignments(assignments: Sequence[str]) -> dict[str, str]:
    for text in assignments:
        if "=" not in text:
            raise UsageError(f"-p takes NAME=VALUE, not {text!r}")
    return dict(text.split("=", 1) for text in assignments)
