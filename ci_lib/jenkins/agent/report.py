"""`ci-lib agent report`. It needs no checkout, and runs whether or not there was a plan."""

import html
import os
from collections.abc import Callable

from ci_lib.jenkins import protocol
from ci_lib.jenkins.agent import junit_recording
from ci_lib.jenkins.agent.answering import AgentCall, Answer
from ci_lib.jenkins.agent.attempts import merge
from ci_lib.jenkins.protocol import ARCHIVED, FIRST_PROTOCOL, PLAN, RUN, ReportRequest
from ci_lib.lifecycle import notifications
from ci_lib.lifecycle.baseline import database_locator, record_if_baseline
from ci_lib.lifecycle.builds import record_builds
from ci_lib.lifecycle.cache import agent_store_access, release
from ci_lib.lifecycle.finish import save_report
from ci_lib.lifecycle.outcomes import record_outcome
from ci_lib.lifecycle.records import agent_record_access, record_main_build
from ci_lib.lifecycle.tests import Databases, record_tests
from ci_lib.plan.model import Plan
from ci_lib.report.console import summary_lines
from ci_lib.report.summary import description, first_line, report_url
from ci_lib.results.benchmarks import Baseline
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline


def report(call: AgentCall) -> StageResult:
    request = protocol.read(ReportRequest)
    warn = call.listener.warning

    def work() -> Answer:
        _take_archived_test_results()
        plan = protocol.read(Plan, PLAN) if PLAN.exists() else None
        run = _write_report(plan, request, warn)
        summary_text = "\n".join(summary_lines(run, RUN))
        if call.protocol == FIRST_PROTOCOL:
            call.say(f"\n{summary_text}")
            return _answer_in_first_protocol(run)
        has_junit = plan is not None and junit_recording.leave_remaining_reports(plan, run, request, warn)
        details = {
            "build_result": _build_result(run),
            "description": _description(run, request.html_description),
            # The Jenkinsfile prints it last, so that the console ends with it.
            "summary": f"{first_line(run)}\n\n{summary_text}",
            "shard_problems": _shard_problems(run, request),
            "has_junit": protocol.as_column(has_junit),
        }
        return Answer(StageResult(status=Status.PASSED), details)

    return call.run_and_write_outcome("report", work)


def _take_archived_test_results() -> None:
    """Move the results of the stages' tests into place, which no abandoned stage can write to any more."""
    if (ARCHIVED / "tests").exists():
        (ARCHIVED / "tests").rename(RUN / "tests")


def _write_report(plan: Plan | None, request: ReportRequest, warn: Callable[[str], None]) -> RunResult:
    run = merge(plan, request)
    if plan and plan.why_nothing_is_built:
        # An empty record of the main branch would only take the place of one that says something.
        run = run.model_copy(update={"reason": run.reason or plan.why_nothing_is_built})
    elif plan:
        run = _tell_services(run, plan, warn)
    else:
        run = _with_jenkins_facts(run, request)
    run.save(RUN)
    save_report(run, plan.baseline if plan else Baseline(), RUN, warn)
    is_main = run.branch == request.main_branch and not os.environ.get("CHANGE_ID")
    if run.trigger == "schedule" or is_main:
        notifications.notify_webhook(run, warn)
    # GitHub comes last, because its rate limit can keep the report waiting for an hour.
    if plan:
        notifications.run_ended(plan, run, warn)
    return run


def _shard_problems(run: RunResult, request: ReportRequest) -> str:
    """Return why the build fails for shards that Jenkins has seen pass one by one, or nothing if it does not."""
    reasons = []
    for stage_id, jenkins_status in request.ended.items():
        stage = run.stages.get(stage_id)
        if stage and jenkins_status.succeeded and stage.status is Status.FAILED and not stage.allow_failure:
            reasons.append(stage.reason)
    return "\n".join(reasons)


def _description(run: RunResult, as_html: bool) -> str:
    url = report_url(run)
    if url is None:
        return description(run)
    if as_html:
        return f'{description(run)}<br><a href="{html.escape(url)}">Report</a>'
    return f"{description(run)}\nReport: {url}"


def _build_result(run: RunResult) -> str:
    """Return Jenkins' word for the run. An abort outranks it, since the Jenkinsfile throws that on."""
    if run.status is not Status.PASSED:
        return "FAILURE"
    # Only some stages ran, so the build as a whole is not green.
    return "UNSTABLE" if run.selected else "SUCCESS"


def _answer_in_first_protocol(run: RunResult) -> Answer:
    files.write_text(RUN / "description", _description(run, as_html=False))
    if run.selected and run.status is Status.PASSED:
        files.write_text(RUN / "partial", "")
    # That Jenkinsfile has no other way to turn red for what no stage has marked, such as a blocked stage.
    is_red = run.status not in (Status.PASSED, Status.ABORTED)
    return Answer(StageResult(status=Status.FAILED if is_red else Status.PASSED))


def _tell_services(run: RunResult, plan: Plan, warn: Callable[[str], None]) -> RunResult:
    """Tell the store and the history that the build has ended. Return the run with what they add."""
    # The result is saved first, in case one of them hangs.
    run.save(RUN)
    # The record takes over the hold on the build's debs, so it comes before their release.
    run = record_main_build(run, plan, agent_record_access(plan), RUN, warn, Deadline())
    if plan.store:
        store_access = agent_store_access(plan)
        release(store_access, plan)
        if store_access.transfers_files:
            run = run.model_copy(update={"store": store_access.store.location})
    run = record_if_baseline(run, database_locator(plan))
    databases = Databases.of_build(plan)
    run = record_tests(run, plan, RUN, warn, databases)
    run = record_builds(run, plan, ARCHIVED, warn, databases)
    record_outcome(run, plan, warn, databases)
    return run


def _with_jenkins_facts(run: RunResult, request: ReportRequest) -> RunResult:
    """Add what Jenkins itself says of a build that has no plan."""
    if os.environ.get("TAG_NAME"):
        branch = ""
    else:
        # A plain job has no BRANCH_NAME, and builds the main branch.
        branch = os.environ.get("BRANCH_NAME") or request.main_branch or ""
    facts = {"pipeline": os.environ.get("JOB_NAME", ""), "url": os.environ.get("BUILD_URL"), "branch": branch}
    return run.model_copy(update=facts)
