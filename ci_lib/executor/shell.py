"""Stage bodies that open a shell for the user: in place of the stage's scripts, or once those have failed."""

import os
import shlex
from collections.abc import Mapping

from ci_lib.config.steps import script_of
from ci_lib.errors import ShellExited, StageFailed, TimedOut
from ci_lib.executor.body import run_scripts_and_benchmarks
from ci_lib.executor.context import StageContext
from ci_lib.runtime.base import BASH


def shell_instead(context: StageContext) -> None:
    """Open a shell, and run none of the stage's scripts."""
    _open_shell(context)
    raise ShellExited("a shell was opened in place of its steps")


def shell_on_failure(context: StageContext) -> None:
    """Run the stage, and open a shell if it fails. It has then failed, whatever the user does in the shell."""
    try:
        run_scripts_and_benchmarks(context)
    except StageFailed as failure:
        context.deadline.stop.check()
        if isinstance(failure, TimedOut):
            # The command that timed out is still running.
            context.session.halt()
        context.log.note(f"failed: {failure}")
        _open_shell(context)
        raise
    test_failure = context.collector.preview_test_failure()
    if test_failure:
        context.log.note(f"failed: {test_failure}")
        _open_shell(context)
        raise StageFailed(test_failure)


def _open_shell(context: StageContext) -> None:
    scripts = _scripts_by_command(context)
    bashrc = _write_bashrc(context, scripts)
    context.log.begin(f"opening a shell. The stage's scripts are the commands {', '.join(scripts)}. Leave with: exit")
    command = ["bash", "--noprofile", "--rcfile", bashrc, "-i"]
    variables = {"TERM": os.environ.get("TERM") or "xterm", "HISTFILE": os.devnull}
    with context.deadline.paused() as without_time_limit:
        context.session.interact(command, without_time_limit, variables)


def _scripts_by_command(context: StageContext) -> dict[str, str]:
    """Return each of the stage's scripts under the name of the command that runs it in the shell."""
    stage = context.job.stage
    scripts = {}
    for number, step in enumerate(stage.run, 1):
        script = script_of(step, context.job.root)
        scripts[f"step-{number}"] = script
    if stage.tests:
        # The runners are slow to import, and most stages have no tests.
        from ci_lib.executor.tests import scripts_for_shell

        for name, script in scripts_for_shell(context).items():
            scripts[f"tests-{name}"] = script
    for name, benchmark in stage.benchmarks.items():
        scripts[f"benchmark-{name}"] = benchmark.run
    return scripts


def _write_bashrc(context: StageContext, scripts: Mapping[str, str]) -> str:
    """Write the file that sets the shell's prompt and defines its commands. Return its path as the shell sees it."""
    session = context.session
    prompt_start = shlex.quote(f"[{context.job.id}] ")
    lines = [f"PS1={prompt_start}'\\W\\$ '"]
    for name, script in scripts.items():
        script_file = session.stage_folder.write_input(f"{name}.sh", script.encode())
        command = shlex.join([*BASH, session.path(script_file)])
        lines.append(f'function {name} {{ {command} "$@"; }}')
    content = "\n".join(lines).encode(errors="surrogateescape")
    return session.path(session.stage_folder.write_input("bashrc", content))
