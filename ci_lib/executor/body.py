"""A stage that is ready for its work, and the work that it ordinarily does."""

from collections.abc import Callable
from dataclasses import dataclass

from ci_lib.cache.compiler import compiler_cache
from ci_lib.errors import StageFailed
from ci_lib.executor.collect import Collector
from ci_lib.logs.secrets import Secrets
from ci_lib.logs.stage_log import Log
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import Gpu
from ci_lib.runtime.base import BASH, Session
from ci_lib.system.cancellation import Watch


@dataclass(frozen=True)
class Scene:
    """The session is open, the GPUs are leased and checked, and the packages are installed."""

    job: Job
    plan: Plan
    session: Session
    gpus: list[Gpu]
    collector: Collector
    secrets: Secrets
    log: Log
    watch: Watch
    found: dict[str, object]  # fields of the stage's result


Work = Callable[[Scene], None]


def ordinary_work(scene: Scene) -> None:
    run_steps(scene)
    if scene.job.stage.benchmarks:
        from ci_lib.executor.benchmarks.measure import measure

        measure(scene)


def run_steps(scene: Scene) -> None:
    session, log, steps = scene.session, scene.log, scene.job.stage.run
    with compiler_cache(
        scene.job, scene.plan, session, log, scene.watch, lambda hits: scene.found.update(compiler_cache=hits)
    ):
        log.forbid(scene.job.stage.fail_on)
        for number, script in enumerate(steps, 1):
            first, _, rest = script.strip().partition("\n")
            log.begin(f"step {number} of {len(steps)}: {first[:100]}{' ...' if rest or first[100:] else ''}")
            path = session.area.give(f"step-{number}.sh", script.encode())
            status = session.run([*BASH, session.path(path)], log.write, scene.watch)
            log.flush()
            if status:
                killed = " (killed; out of memory?)" if status == 137 else ""
                raise StageFailed(f"step {number} exited with status {status}{killed}")
    if log.forbidden:
        raise StageFailed(log.forbidden)
