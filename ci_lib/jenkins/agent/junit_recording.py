"""Decides which JUnit reports the Jenkinsfile records in a stage, and which in `report`.

Jenkins knows a test by its name together with the stage that recorded it. A test that moved to another shard would
lose its history, so `report` records the tests of all shards. It also records those of an interrupted stage, which
cannot know whether it is going to be tried again, and of a stage that took no agent since no change reached it.
"""

from collections.abc import Callable

from ci_lib.errors import UsageError
from ci_lib.jenkins.protocol import JUNIT, RUN, ReportRequest
from ci_lib.plan.model import Job, Plan
from ci_lib.results.base import name_on_disk
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.results.tests import JUNIT_SUITE, read_results, results_path


def leave_reports_of_stage(plan: Plan, job: Job, result: StageResult) -> bool:
    """Write the reports that the stage itself records. Return whether there are any."""
    if not result.tests or job.shard or result.status is Status.ABORTED:
        return False
    from ci_lib.jenkins.agent.junit_copies import copy_reports
    from ci_lib.jenkins.agent.junit_writer import write_report

    # The stage's own reports are copied, since they say more than its results do.
    own_reports = [RUN / name_on_disk(report) for report in result.tests.reports]
    has_reports = copy_reports(own_reports, job.id, JUNIT)
    if job.stage.tests and result.tests.results:
        results = (test for test in read_results(RUN / result.tests.results) if test.suite != JUNIT_SUITE)
        has_reports |= write_report(JUNIT / "suites.xml", job, results, plan.url)
    return has_reports


def leave_remaining_reports(plan: Plan, run: RunResult, request: ReportRequest, warn: Callable[[str], None]) -> bool:
    """Write the reports that no stage has recorded. Return whether there are any."""
    from ci_lib.jenkins.agent.junit_writer import write_report

    has_reports = False
    for job in plan.jobs.values():
        tests = run.stages[job.id].tests
        if not tests or not tests.results:
            continue
        attempts = request.attempts.get(job.id)
        has_recorded_itself = attempts and not job.shard and attempts[-1].interrupted_result is None
        if has_recorded_itself:
            continue
        report = JUNIT / f"{job.id}.xml"
        try:
            has_reports |= write_report(report, job, read_results(RUN / results_path(job.id)), plan.url)
        except (UsageError, FileNotFoundError) as error:
            # An agent with a later release may have written the results. The stage's verdict stands without them.
            report.unlink()
            warn(f"Jenkins' page of tests lacks those of {job.id}: {error}")
    return has_reports
