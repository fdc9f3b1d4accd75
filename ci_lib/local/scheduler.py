"""Starts each job once the jobs that it waits for have ended, several side by side."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from ci_lib.lifecycle.finish import result_before_start, result_when_cancelled
from ci_lib.logs.listener import Listener
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult, Status
from ci_lib.system.cancellation import POLL_SECONDS, StopSignal

# Runs one job, given the results of the stages that have finished and the signal that stops it.
JobRunner = Callable[[Job, Mapping[str, StageResult], StopSignal], StageResult]


def schedule(
    jobs: Mapping[str, Job],
    run_job: JobRunner,
    parallel_stages: int,
    stop: StopSignal,
    listener: Listener,
    *,
    fail_fast: bool = False,
) -> dict[str, StageResult]:
    """Run the jobs, at most `parallel_stages` at a time, and return their results in the order of `jobs`."""
    scheduler = _Scheduler(jobs, run_job, stop, listener, fail_fast)
    with ThreadPoolExecutor(parallel_stages) as pool:
        try:
            return scheduler.run_all(pool)
        except BaseException:
            # Leaving the pool waits for the jobs that are running, so they must be told to stop first.
            scheduler.stop_of_jobs.request()
            raise


class _Scheduler:
    """Knows which jobs are waiting, running and finished. Only the calling thread changes that state."""

    def __init__(
        self, jobs: Mapping[str, Job], run_job: JobRunner, stop: StopSignal, listener: Listener, fail_fast: bool
    ) -> None:
        # With `fail_fast` the jobs have a signal of their own, since the run goes on to record and report.
        self.stop_of_jobs = StopSignal() if fail_fast else stop
        self._fail_fast = fail_fast
        self._jobs = jobs
        self._run_job = run_job
        self._stop = stop
        self._listener = listener
        self._graph = TopologicalSorter({job.id: job.waits_for for job in jobs.values()})
        self._positions = {job_id: position for position, job_id in enumerate(jobs)}
        self._running_job_ids: dict[Future[StageResult], str] = {}
        self._finished_stages: dict[str, StageResult] = {}

    def run_all(self, pool: ThreadPoolExecutor) -> dict[str, StageResult]:
        self._graph.prepare()
        while self._graph.is_active():
            ready_jobs = self._newly_ready_jobs()
            for job in ready_jobs:
                self._start(job, pool)
            # A job that ended without running may have made others ready, so wait only if there was none.
            if not ready_jobs:
                self._wait_for_running_jobs()
        return {job_id: self._finished_stages[job_id] for job_id in self._jobs}

    def _newly_ready_jobs(self) -> list[Job]:
        """Return the jobs that have nothing left to wait for, in the order of the plan."""
        job_ids = sorted(self._graph.get_ready(), key=lambda job_id: self._positions[job_id])
        return [self._jobs[job_id] for job_id in job_ids]

    def _start(self, job: Job, pool: ThreadPoolExecutor) -> None:
        """Queue the job, or finish it at once if it is not to run."""
        if self._stop.signal:
            self._finish(job.id, result_before_start(job))
        elif result := job.result_without_running(self._finished_stages):
            self._finish(job.id, result)
        else:
            future = pool.submit(self._run_unless_stopped, job)
            self._running_job_ids[future] = job.id

    def _run_unless_stopped(self, job: Job) -> StageResult:
        # The signal may have come while the job waited for a free thread.
        if self._stop.signal:
            return result_before_start(job)
        if self.stop_of_jobs.failed_stage:
            return result_when_cancelled(job, self.stop_of_jobs.failed_stage)
        result = self._run_job(job, self._finished_stages, self.stop_of_jobs)
        # This thread says so itself, or it would start the next job before the scheduler has heard of the failure.
        if self._fail_fast and result.status is Status.FAILED and not result.allow_failure:
            self.stop_of_jobs.cancel(job.id)
        return result

    def _wait_for_running_jobs(self) -> None:
        # The wait has a timeout because only this thread can handle a signal.
        futures = wait(self._running_job_ids, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED)
        if self._stop.signal:
            self.stop_of_jobs.request(self._stop.signal)
        for future in futures.done:
            job_id = self._running_job_ids.pop(future)
            self._finish(job_id, future.result())

    def _finish(self, job_id: str, result: StageResult) -> None:
        self._finished_stages[job_id] = result
        self._listener.ended(job_id, result)
        self._graph.done(job_id)
