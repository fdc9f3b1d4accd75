"""Runs the steps of a stage's `run`."""

from typing import TYPE_CHECKING

from ci_lib.cache.compiler import compiler_cache
from ci_lib.config.steps import Step, builds_in, script_of
from ci_lib.errors import StageFailed
from ci_lib.executor.context import StageContext
from ci_lib.results.run import CompilerHits
from ci_lib.runtime.base import BASH

if TYPE_CHECKING:
    from ci_lib.executor.ninja_step import NinjaSteps

# A command has this exit status if SIGKILL ended it.
_KILLED_STATUS = 137
_TITLE_LENGTH = 100


def run_scripts(context: StageContext) -> None:
    """Run the steps of `run` in order, through the stage's compiler cache."""

    def record_hits(hits: CompilerHits) -> None:
        context.record.compiler_cache = hits

    stage = context.job.stage
    with compiler_cache(context.job, context.plan, context.session, context.log, context.deadline, record_hits):
        context.log.forbid(stage.fail_on)
        ninja_steps = _ninja_steps_of(context)
        for number, step in enumerate(stage.run, 1):
            context.log.begin(f"step {number} of {len(stage.run)}: {_title_of(script_of(step, context.job.root))}")
            if ninja_steps and isinstance(step, Step) and step.ninja:
                ninja_steps.run(step.ninja)
            else:
                _run_step(context, number, script_of(step, context.job.root))
            require_no_forbidden_line(context)
        if ninja_steps:
            ninja_steps.finish()
    require_no_forbidden_line(context)


def _ninja_steps_of(context: StageContext) -> "NinjaSteps | None":
    if not builds_in(context.job.stage.run):
        return None
    # Most stages have none, and are spared this import.
    from ci_lib.executor.ninja_step import NinjaSteps

    return NinjaSteps(context)


def _run_step(context: StageContext, number: int, script: str) -> None:
    session = context.session
    path = session.stage_folder.write_input(f"step-{number}.sh", script.encode())
    status = session.run([*BASH, session.path(path)], context.log.write, context.deadline)
    context.log.flush()
    if status == _KILLED_STATUS:
        raise StageFailed(f"step {number} exited with status {status} (killed; out of memory?)")
    if status:
        raise StageFailed(f"step {number} exited with status {status}")


def require_no_forbidden_line(context: StageContext) -> None:
    context.log.flush()
    if context.log.forbidden:
        raise StageFailed(context.log.forbidden)


def _title_of(script: str) -> str:
    whole = script.strip()
    title = whole.partition("\n")[0][:_TITLE_LENGTH]
    return title if title == whole else f"{title} ..."
