"""Decides which JUnit reports the Jenkinsfile records in a stage, and which in `report`.

Jenkins knows a test by its name together with the stage that recorded it. A test that moved to another shard would
lose its history, so `report` records the tests of all shards. It also records those of an interrupted stage, which
cannot know whether it is going to be tried again.
"""

from ci_lib.jenkins.protocol import JUNIT, RUN, ReportRequest
from ci_lib.plan.model import Job, Plan
from ci_lib.results.base import name_on_disk
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.results.tests import JUNIT_SUITE, read_results, results_path


def leave_reports_of_stage(plan: Plan, job: Job, result: StageResult) -> bool:
    """Write the reports that the stage itself records. Return whether there are any."""
    if not result.tests or _is_left_to_report(job, result):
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


def leave_remaining_reports(plan: Plan, run: RunResult, request: ReportRequest) -> bool:
    """Write the reports that no stage has recorded. Return whether there are any."""
    from ci_lib.jenkins.agent.junit_writer import write_report

    has_reports = False
    for stage_id, stage in run.stages.items():
        if not stage.tests or not stage.tests.results:
            continue
        job = plan.jobs[stage_id]
        # The stage went by its own answer, which Jenkins may have overruled since.
        answer = request.attempts[stage_id][-1].answer()
        if answer and _is_left_to_report(job, answer):
            results = read_results(RUN / results_path(stage_id))
            has_reports |= write_report(JUNIT / f"{stage_id}.xml", job, results, plan.url)
    return has_reports


def _is_left_to_report(job: Job, result: StageResult) -> bool:
    return job.shard is not None or result.status is Status.ABORTED
