"""Starts each job once its needs have ended, several side by side."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from ci_lib.lifecycle.finish import never_started
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult
from ci_lib.system.cancellation import POLL_SECONDS, StopSignal

Work = Callable[[Job, Mapping[str, StageResult]], StageResult]


def schedule(
    jobs: Mapping[str, Job], work: Work, at_once: int, stop: StopSignal, listener: Listener
) -> dict[str, StageResult]:
    finished_stages: dict[str, StageResult] = {}
    order = TopologicalSorter({job.id: job.waits_for for job in jobs.values()})
    order.prepare()
    position = {id_: number for number, id_ in enumerate(jobs)}
    running: dict[Future[StageResult], str] = {}

    def outcome(job: Job) -> StageResult:
        return never_started(job) if stop.signal else work(job, finished_stages)

    def end(id_: str, result: StageResult) -> None:
        finished_stages[id_] = result
        listener.ended(id_, result)
        order.done(id_)

    with ThreadPoolExecutor(at_once) as pool:
        try:
            while order.is_active():
                ready = sorted(order.get_ready(), key=position.__getitem__)
                for job in map(jobs.__getitem__, ready):
                    if result := never_started(job) if stop.signal else job.result_without_running(finished_stages):
                        end(job.id, result)
                    else:
                        running[pool.submit(outcome, job)] = job.id
                # With a timeout, because only this thread can take a signal.
                for future in () if ready else wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                    end(running.pop(future), future.result())
        except BaseException:
            stop.request()
            raise
    return {id_: finished_stages[id_] for id_ in jobs}
