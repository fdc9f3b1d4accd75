"""The Jenkinsfile's records of attempts, merged into the result of the build."""

from collections.abc import Mapping, Sequence

from ci_lib.errors import Cancelled
from ci_lib.jenkins.protocol import AttemptRecord, ReportRequest
from ci_lib.lifecycle.finish import build_run_result, result_before_start, result_when_cancelled
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import Attempt, Blame, RunResult, StageResult, Status

# With these outcomes an attempt ended the stage with ci-lib's own verdict.
_FINAL_OUTCOMES = ("passed", "failed", "fault")
# Any other outcome of a fault blames a service.
_BLAME_BY_OUTCOME: dict[str, Blame] = {
    "node-fault": "node",
    "lost": "node",
    "gpu-lost": "node-or-change",
    "setup-fault": "setup",
    "misconfigured": "configuration",
}
# These are the exit statuses after SIGHUP, SIGKILL and SIGTERM. Jenkins gives a negative one if a process vanished.
_STATUSES_OF_KILLED_PROCESS = (129, 137, 143)
# A Jenkinsfile of protocol 1 passes on only the exit status with which ci-lib failed to start.
_PROBLEM_BY_EXIT_STATUS = {
    75: "pip could not install jenkins.ci_lib; the console says why",
    127: "ci-lib (or, with jenkins.ci_lib, python3) is not on the agent's PATH",
}
_NO_RESULT = StageResult(status=Status.FAULT, reason="the stage left no result", blame="service")


def merge(plan: Plan | None, request: ReportRequest) -> RunResult:
    """Return the result of the build. `plan` is None if planning did not pass."""
    planning = _final_result(request.attempts.get("plan", ()), request.ended.get("plan"))
    if plan is None:
        return build_run_result(None, {}, control={"plan": planning}, aborted=request.aborted)

    stages: dict[str, StageResult] = {}
    for job in plan.jobs.values():
        stages[job.id] = _result_of(job, request, stages)
    # The last attempt at the report is the one that runs this code.
    earlier_report_attempts = request.attempts.get("report", ())[:-1]
    reporting = StageResult(status=Status.PASSED, faults=_faults_in(earlier_report_attempts))
    return build_run_result(plan, stages, control={"plan": planning, "report": reporting}, aborted=request.aborted)


def _result_of(job: Job, request: ReportRequest, finished_stages: Mapping[str, StageResult]) -> StageResult:
    attempts = request.attempts.get(job.id)
    if attempts:
        result = _final_result(attempts, request.ended.get(job.id))
        was_cut_short = job.id not in request.ended and attempts[-1].outcome not in _FINAL_OUTCOMES
        if request.stopped_by and was_cut_short:
            result = _as_stopped(result, request.stopped_by)
        if not attempts[-1].archived_test_results:
            result = _without_file_of_test_results(result)
        return result.model_copy(update={"allow_failure": job.stage.allow_failure})
    if request.aborted and job.id not in request.ended:
        return result_before_start(job)
    result_without_running = job.result_without_running(finished_stages)
    if result_without_running:
        return result_without_running
    return result_when_cancelled(job, request.stopped_by) if request.stopped_by else _NO_RESULT


def _as_stopped(result: StageResult, failed_stage: str) -> StageResult:
    """Return the result of a stage that `fail_fast` stopped in the queue, on an agent or between two attempts."""
    reason = str(Cancelled(failed_stage))
    return result.model_copy(
        update={"status": Status.ABORTED, "reason": reason, "blame": None, "stopped_by": failed_stage}
    )


def _without_file_of_test_results(result: StageResult) -> StageResult:
    """Keep the counts, but name no file: the build's artifacts lack it, or hold that of an earlier attempt."""
    if result.tests is None:
        return result
    return result.model_copy(update={"tests": result.tests.model_copy(update={"results": None})})


def _final_result(attempts: Sequence[AttemptRecord], jenkins_status: Status | None) -> StageResult:
    """Return the last attempt's result, with the faults of all attempts.

    `jenkins_status` is what the Jenkinsfile made of them.
    """
    if not attempts:
        return _NO_RESULT
    last = attempts[-1]
    result = last.answer() or StageResult(status=Status.FAULT, node=last.node)
    result = result.model_copy(update={"faults": _faults_in(attempts)})

    if last.outcome in _FINAL_OUTCOMES:
        return result
    if last.outcome == "aborted":
        return result.model_copy(update={"status": Status.ABORTED, "reason": "the build was aborted", "blame": None})
    if last.outcome == "gpu-lost" and jenkins_status is Status.FAILED:
        reason = f"it took down the GPUs of two nodes: {result.reason}"
        return result.model_copy(update={"status": Status.FAILED, "reason": reason, "blame": None})
    return _as_fault(result, ran_out_of_agents=last.outcome == "no-agent")


def _as_fault(result: StageResult, *, ran_out_of_agents: bool) -> StageResult:
    """Return the result of a stage whose every attempt was a fault."""
    faults = result.faults
    # That no agent was left says less than what was wrong with the one before, so both are named.
    named_faults = faults[-2:] if ran_out_of_agents else faults[-1:]
    logs = [fault.log for fault in faults if fault.log]
    return result.model_copy(
        update={
            "status": Status.FAULT,
            "reason": "; then ".join(fault.reason for fault in named_faults),
            "blame": faults[-1].blame,
            "log": logs[-1] if logs else None,
            # The stage may have passed, and only its stash have failed.
            "packages": {},
            "outputs": None,
            "tests": None,
        }
    )


def _faults_in(attempts: Sequence[AttemptRecord]) -> tuple[Attempt, ...]:
    faults = []
    for attempt in attempts:
        if attempt.outcome in _FINAL_OUTCOMES or attempt.outcome == "aborted":
            continue
        answer = attempt.answer()
        fault = Attempt(
            node=attempt.node,
            blame=_blame_for(attempt, answer),
            reason=_reason_for_fault(attempt, answer),
            log=answer.log if answer else None,
        )
        faults.append(fault)
    return tuple(faults)


def _blame_for(attempt: AttemptRecord, answer: StageResult | None) -> Blame:
    if answer and answer.blame == "setup":
        return "setup"
    status = attempt.status or 0
    ended_by_itself = status > 0 and status not in _STATUSES_OF_KILLED_PROCESS
    if attempt.outcome == "node-fault" and answer is None and ended_by_itself:
        # The Jenkinsfiles of earlier releases blame the node for a ci-lib that is missing or has crashed.
        return "setup"
    return _BLAME_BY_OUTCOME.get(attempt.outcome, "service")


def _reason_for_fault(attempt: AttemptRecord, answer: StageResult | None) -> str:
    if answer and answer.status in (Status.FAULT, Status.ABORTED):
        return answer.reason
    if attempt.outcome == "lost":
        return "the connection to the agent was lost"
    if attempt.problem and attempt.outcome == "checkout-fault":
        return f"the checkout failed: {attempt.problem}"
    if attempt.problem:
        return attempt.problem
    if attempt.status in _PROBLEM_BY_EXIT_STATUS:
        return _PROBLEM_BY_EXIT_STATUS[attempt.status]
    return f"ci-lib exited with status {attempt.status} and left no result"
