"""A shell in a stage: in place of its work, or once that has failed."""

import os
import shlex

from ci_lib.errors import ShellExited, StageFailed, TimedOut
from ci_lib.executor.body import run_scripts_and_benchmarks
from ci_lib.executor.context import StageContext
from ci_lib.runtime.base import BASH


def shell_instead(context: StageContext) -> None:
    _open_shell(context)
    raise ShellExited("a shell was opened in place of its steps")


def shell_on_failure(context: StageContext) -> None:
    try:
        run_scripts_and_benchmarks(context)
    except StageFailed as failure:
        context.deadline.stop.check()
        if isinstance(failure, TimedOut):
            context.session.halt()
        context.log.note(f"failed: {failure}")
        _open_shell(context)
        raise
    if test_failure := context.collector.preview_test_failure():
        context.log.note(f"failed: {test_failure}")
        _open_shell(context)
        raise StageFailed(test_failure)  # whatever was done in the shell


def _open_shell(context: StageContext) -> None:
    session, stage = context.session, context.job.stage
    scripts = {f"step-{number}": script for number, script in enumerate(stage.run, 1)}
    scripts |= {f"benchmark-{name}": benchmark.run for name, benchmark in stage.benchmarks.items()}
    lines = [f"PS1={shlex.quote(f'[{context.job.id}] ')}'\\W\\$ '"]
    for name, script in scripts.items():
        path = session.path(session.stage_folder.write_input(f"{name}.sh", script.encode()))
        lines.append(f"function {name} {{ {shlex.join([*BASH, path])}; }}")
    start = session.path(session.stage_folder.write_input("bashrc", "\n".join(lines).encode(errors="surrogateescape")))
    context.log.begin(f"opening a shell. The stage's scripts are the commands {', '.join(scripts)}. Leave with: exit")
    variables = {"TERM": os.environ.get("TERM") or "xterm", "HISTFILE": os.devnull}
    with context.deadline.paused() as unhurried:
        session.interact([BASH[0], "--noprofile", "--rcfile", start, "-i"], unhurried, variables)
