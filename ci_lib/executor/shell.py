"""A shell in a stage: in place of its work, or once that has failed."""

import os
import shlex

from ci_lib.errors import ShellLeft, StageFailed, TimedOut
from ci_lib.executor.body import Scene, ordinary_work
from ci_lib.runtime.base import BASH


def shell_instead(scene: Scene) -> None:
    _open_shell(scene)
    raise ShellLeft("a shell was opened in place of its steps")


def shell_on_failure(scene: Scene) -> None:
    try:
        ordinary_work(scene)
    except StageFailed as failure:
        scene.watch.stop.check()
        if isinstance(failure, TimedOut):
            scene.session.halt()
        scene.log.note(f"failed: {failure}")
        _open_shell(scene)
        raise
    if complaint := scene.collector.preview_complaint():
        scene.log.note(f"failed: {complaint}")
        _open_shell(scene)
        raise StageFailed(complaint)  # whatever was done in the shell


def _open_shell(scene: Scene) -> None:
    session, stage = scene.session, scene.job.stage
    scripts = {f"step-{number}": script for number, script in enumerate(stage.run, 1)}
    scripts |= {f"benchmark-{name}": benchmark.run for name, benchmark in stage.benchmarks.items()}
    lines = [f"PS1={shlex.quote(f'[{scene.job.id}] ')}'\\W\\$ '"]
    for name, script in scripts.items():
        path = session.path(session.area.give(f"{name}.sh", script.encode()))
        lines.append(f"function {name} {{ {shlex.join([*BASH, path])}; }}")
    start = session.path(session.area.give("bashrc", "\n".join(lines).encode(errors="surrogateescape")))
    scene.log.begin(f"opening a shell. The stage's scripts are the commands {', '.join(scripts)}. Leave with: exit")
    variables = {"TERM": os.environ.get("TERM") or "xterm", "HISTFILE": os.devnull}
    with scene.watch.aside() as unhurried:
        session.interact([BASH[0], "--noprofile", "--rcfile", start, "-i"], unhurried, variables)
