"""The Jenkinsfile's records of attempts, merged into the result of the build."""

from collections.abc import Sequence

from ci_lib.jenkins.protocol import AttemptRecord, ReportRequest
from ci_lib.lifecycle.finish import build_run_result, never_started
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import Attempt, Blame, RunResult, StageResult, Status

_BLAME: dict[str, Blame] = {"node-fault": "node", "lost": "node", "gpu-lost": "node-or-change"}
_FINAL = ("passed", "failed", "fault")
_NO_INSTALL = 75
_NO_RESULT = StageResult(status=Status.FAULT, reason="the stage left no result", blame="service")


def merge(plan: Plan | None, request: ReportRequest) -> RunResult:
    planning = _final(request.attempts.get("plan", ()), request.ended.get("plan"))
    if plan is None:
        return build_run_result(None, {}, control={"plan": planning}, aborted=request.aborted)
    stages: dict[str, StageResult] = {}
    for job in plan.jobs.values():
        stages[job.id] = _stage(job, request, stages)
    reporting = StageResult(status=Status.PASSED, faults=_faults(request.attempts.get("report", ())[:-1]))
    return build_run_result(plan, stages, control={"plan": planning, "report": reporting}, aborted=request.aborted)


def _stage(job: Job, request: ReportRequest, earlier: dict[str, StageResult]) -> StageResult:
    if tries := request.attempts.get(job.id):
        result = _final(tries, request.ended.get(job.id))
        return result.model_copy(update={"allow_failure": job.stage.allow_failure})
    if request.aborted and job.id not in request.ended:
        return never_started(job)
    return job.result_without_running(earlier) or _NO_RESULT


def _final(tries: Sequence[AttemptRecord], status: Status | None) -> StageResult:
    if not tries:
        return _NO_RESULT
    last, faults = tries[-1], _faults(tries)
    result = last.answer() or StageResult(status=Status.FAULT, node=last.node)
    update: dict[str, object] = {"faults": faults}
    if last.outcome == "aborted":
        update |= {"status": Status.ABORTED, "reason": "the build was aborted", "blame": None}
    elif last.outcome == "gpu-lost" and status is Status.FAILED:
        update |= {"status": status, "reason": f"it took down the GPUs of two nodes: {result.reason}", "blame": None}
    elif last.outcome not in _FINAL:
        # Running out of agents says less than what was wrong with the one before.
        reason = "; then ".join(fault.reason for fault in faults[-2 if last.outcome == "no-agent" else -1 :])
        update |= {"status": Status.FAULT, "reason": reason, "blame": faults[-1].blame, "packages": {}, "outputs": None}
        update["log"] = next((fault.log for fault in reversed(faults) if fault.log), None)
    return result.model_copy(update=update)


def _faults(tries: Sequence[AttemptRecord]) -> tuple[Attempt, ...]:
    return tuple(_fault(try_) for try_ in tries if try_.outcome not in (*_FINAL, "aborted"))


def _fault(try_: AttemptRecord) -> Attempt:
    answer = try_.answer()
    if answer and answer.status in (Status.FAULT, Status.ABORTED):
        reason = answer.reason
    elif try_.outcome == "lost":
        reason = "the connection to the agent was lost"
    elif try_.problem:
        reason = f"the checkout failed: {try_.problem}" if try_.outcome == "checkout-fault" else try_.problem
    elif try_.status == _NO_INSTALL:
        reason = "pip could not install jenkins.ci_lib; the console says why"
    elif try_.status == 127:
        reason = "ci-lib (or, with jenkins.ci_lib, python3) is not on the agent's PATH"
    else:
        reason = f"ci-lib exited with status {try_.status} and left no result"
    return Attempt(
        node=try_.node, blame=_BLAME.get(try_.outcome, "service"), reason=reason, log=answer.log if answer else None
    )
