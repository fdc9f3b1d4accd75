"""The `ci-lib` command. This package reads arguments and writes to the terminal; the logic is elsewhere.

Each command imports what it needs only when it runs, so that every command starts quickly.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import NoReturn

import click

from ci_lib import __version__
from ci_lib.cli import (
    agent,
    authoring,
    bisect,
    builds,
    cache,
    debugging,
    jenkins,
    perf,
    publish,
    running,
    streams,
    tests,
    trends,
)
from ci_lib.cli.options import Settings, common_options
from ci_lib.errors import CiLibError, ConfigError, Fault, Interrupted

_COMMANDS = (
    *authoring.COMMANDS,
    *running.COMMANDS,
    *debugging.COMMANDS,
    bisect.bisect,
    publish.publish,
    tests.tests,
    builds.builds,
    perf.perf,
    trends.trends,
    cache.cache,
    jenkins.jenkins,
    agent.agent,
)


@click.group(commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ci-lib")
@common_options
def cli() -> None:
    """Build a GPU library once, then test it in containers, on Jenkins or on this machine.

    The exit status is 0 for a pass; 1 for a failure or a stale Jenkinsfile; 2 for bad usage or configuration;
    3 for a fault of the machine or of a service; and 130 or 143 after an interruption.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit with its status. An error becomes a short message, unless --debug is given."""
    _collect_garbage_rarely()
    streams.open_closed_streams()
    # A program that passes arguments is not this command, and must not be started anew.
    if arguments is None:
        streams.restart_in_utf8_mode()
    streams.escape_unencodable_output()
    exit_code = Fault.exit_code
    # A command may put a spool under the streams. This puts them back.
    with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):
        try:
            exit_code = _run_command(arguments)
        finally:
            exit_code = streams.wait_for_reader(exit_code)
    sys.exit(exit_code)


def _run_command(arguments: Sequence[str] | None) -> int:
    settings = Settings()
    try:
        exit_code = cli.main(arguments, prog_name="ci-lib", standalone_mode=False, obj=settings)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return Interrupted.exit_code
    except Exception as error:
        if settings.debug:
            raise
        streams.print_error(_message_for(error))
        return _exit_code_for(error)
    # A command that returns nothing has succeeded.
    return int(exit_code or 0)


def _collect_garbage_rarely() -> None:
    """Spare a short command the collections during its imports and at its exit, which find next to nothing."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _message_for(error: Exception) -> str:
    if isinstance(error, ConfigError):
        # There is no prefix, so that each line starts with a position that an editor can jump to.
        return str(error)
    if isinstance(error, CiLibError):
        return f"ci-lib: {error}"
    if isinstance(error, OSError) and error.strerror:
        if isinstance(error.filename, str | bytes):
            return f"ci-lib: {os.fsdecode(error.filename)}: {error.strerror}"
        return f"ci-lib: {error.strerror}"
    return (
        f"ci-lib: a bug in ci-lib: {type(error).__name__}: {error}. "
        "Please report it, with the traceback that --debug shows."
    )


def _exit_code_for(error: Exception) -> int:
    if isinstance(error, CiLibError):
        return error.exit_code
    return Fault.exit_code
