"""A stage that is ready for its work, and the work that it ordinarily does."""

from collections.abc import Callable
from dataclasses import dataclass

from ci_lib.cache.compiler import compiler_cache
from ci_lib.errors import StageFailed
from ci_lib.executor.collect import Collector
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import GpuInfo
from ci_lib.runtime.base import BASH, Session
from ci_lib.system.cancellation import Deadline


@dataclass(frozen=True)
class StageContext:
    """The session is open, the GPUs are leased and checked, and the packages are installed."""

    job: Job
    plan: Plan
    session: Session
    gpus: list[GpuInfo]
    collector: Collector
    secrets: Secrets
    log: StageLog
    deadline: Deadline
    found: dict[str, object]  # fields of the stage's result


StageBody = Callable[[StageContext], None]


def run_scripts_and_benchmarks(context: StageContext) -> None:
    run_scripts(context)
    if context.job.stage.benchmarks:
        from ci_lib.executor.benchmarks.measure import measure

        measure(context)


def run_scripts(context: StageContext) -> None:
    session, log, steps = context.session, context.log, context.job.stage.run
    with compiler_cache(
        context.job,
        context.plan,
        session,
        log,
        context.deadline,
        lambda hits: context.found.update(compiler_cache=hits),
    ):
        log.forbid(context.job.stage.fail_on)
        for number, script in enumerate(steps, 1):
            first, _, rest = script.strip().partition("\n")
            log.begin(f"step {number} of {len(steps)}: {first[:100]}{' ...' if rest or first[100:] else ''}")
            path = session.stage_folder.write_input(f"step-{number}.sh", script.encode())
            status = session.run([*BASH, session.path(path)], log.write, context.deadline)
            log.flush()
            if status:
                killed = " (killed; out of memory?)" if status == 137 else ""
                raise StageFailed(f"step {number} exited with status {status}{killed}")
    if log.forbidden:
        raise StageFailed(log.forbidden)
