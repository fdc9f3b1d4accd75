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

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., object])


@dataclass
class Settings:
    """The values of `-f` and `--debug`, which may stand before the command's name as well as after it."""

    files: list[str] = field(default_factory=list)
    debug: bool = False

    def load(self) -> "Pipeline":
        """Load the configuration from the files of `-f`, or else from `ci.yaml`."""
        from ci_lib.config.loading import load

        return load(*self.files)

    def flags_to_repeat(self, assignments: Sequence[str] = ()) -> list[str]:
        """Return the `-f` and `-p` arguments that another command needs for the same configuration and parameters."""
        words = []
        for path in self.files:
            words += ["-f", path]
        for assignment in assignments:
            words += ["-p", assignment]
        return words


def _add_files(context: click.Context, _option: click.Parameter, paths: Sequence[str]) -> None:
    settings = context.ensure_object(Settings)
    settings.files.extend(paths)


def _set_debug(context: click.Context, _option: click.Parameter, debug: bool) -> None:
    settings = context.ensure_object(Settings)
    # This is called for the group and again for the command. The flag counts wherever it stands.
    if debug:
        settings.debug = True


debug_option = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=_set_debug,
    help="Show the traceback of an error.",
)
_file_option = click.option(
    "-f",
    "--file",
    multiple=True,
    type=click.Path(),
    expose_value=False,
    callback=_add_files,
    help="The configuration file. Repeat the option to lay each file over the one before. Default: ci.yaml.",
)
parameter_option = click.option(
    "-p",
    "--parameter",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    shell_complete=completion.complete_assignments,
    help="Set a parameter of the pipeline. Can be repeated.",
)
benchmark_option = click.option(
    "--benchmark",
    "benchmarks",
    multiple=True,
    metavar="NAME",
    shell_complete=completion.complete_benchmarks,
    help="Run only this benchmark. Can be repeated.",
)
out_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for the run's logs and results. Default: a new one in .ci-lib/runs.",
)
packages_from_option = click.option(
    "--packages-from",
    metavar="RUN",
    help="Use the packages of a previous run instead of building them. RUN is a Jenkins build's URL or a run's folder.",
)
runtime_option = click.option(
    "--runtime",
    type=click.Choice(list(RUNTIMES)),
    help="What runs the stages. With host, their images are ignored. Default: $CI_LIB_RUNTIME, or else docker.",
)
_branch_option = click.option("--branch", help="The branch that conditions see. Default: the one that is checked out.")
_stages_argument = click.argument("stages", nargs=-1, metavar="[STAGE]...", shell_complete=completion.complete_stages)


def common_options(command: CommandFunction) -> CommandFunction:
    """Add `-f` and `--debug`, whose values go to the `Settings` in click's context."""
    return _file_option(debug_option(command))


def planning_options(command: CommandFunction) -> CommandFunction:
    """Add all that decides the plan of a local run: the stages, `-p`, `--branch` and the common options."""
    command = common_options(command)
    command = _branch_option(command)
    command = parameter_option(command)
    return _stages_argument(command)


def read_assignments(assignments: Sequence[str]) -> dict[str, str]:
    """Turn the NAME=VALUE arguments of `-p` into values by name."""
    values = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise UsageError(f"-p takes NAME=VALUE, not {assignment!r}")
        name, value = assignment.split("=", 1)
        values[name] = value
    return values


# `--failed` has this value if no run follows it.
LATEST_RUN = "latest"

_test_option = click.option(
    "--test",
    "test_globs",
    multiple=True,
    metavar="GLOB",
    help="Run only the tests whose ids match. It may be given several times.",
)
_repeat_option = click.option(
    "--repeat",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Run each test N times, without retries, and say how often it failed.",
)
_fail_fast_option = click.option("--fail-fast", is_flag=True, help="Stop all stages and tests at the first failure.")


def chosen_tests_options(command: CommandFunction) -> CommandFunction:
    """Add --test, --repeat and --fail-fast. What --failed means depends on the command."""
    return _test_option(_repeat_option(_fail_fast_option(command)))
