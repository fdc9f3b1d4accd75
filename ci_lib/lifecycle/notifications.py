"""Tells GitHub how each stage stands, and tells a webhook that the main branch is broken.

Neither can fail a build: a notification that cannot be sent is only a warning.
"""

import html
import os
from collections.abc import Callable, Mapping

from ci_lib.config.services import DEFAULT_STATUS_CONTEXT, GITHUB_LOGIN, WEBHOOK, address_of
from ci_lib.errors import BadAddress
from ci_lib.lifecycle.github import CommitStatus, CommitStatuses, StatusRejected
from ci_lib.lifecycle.posting import Outage, Patience, PostFailed, post_json
from ci_lib.plan.model import Plan
from ci_lib.report import summary
from ci_lib.report.failure_history import describe_history
from ci_lib.results.inherited import describe_blame
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.results.skips import SkipCause
from ci_lib.system.wording import short_commit

Warn = Callable[[str], None]

# GitHub's state for each status that a stage reports itself. Any other status is the state "error".
_GITHUB_STATES = {
    Status.PASSED: "success",
    Status.CACHED: "success",
    Status.SKIPPED: "success",
    Status.FAILED: "failure",
}
_REPORT_PAGE = "artifact/report/index.html"
# Warnings call the status of `github.summary` this. No stage can have that name.
_WHOLE_BUILD = "the build"
_LONGEST_DESCRIPTION = 140
_LAST_OF_BASIC_PLANE = "\uffff"

# These are the seconds for which a rate limit is waited out. A stage holds an agent that others need, and the report
# sets its status again. The report has the last chance, so it outlasts the hourly limit, unless it was told to stop.
_STAGE_PATIENCE = 10
_REPORT_PATIENCE = 65 * 60
_ABORTED_REPORT_PATIENCE = 90
_WEBHOOK_PATIENCE = 5 * 60
_MOST_OUTAGES = 3

_BROKEN_STATUSES = (Status.FAILED, Status.FAULT)
_MOST_STAGES_IN_MESSAGE = 10
_MOST_TESTS_IN_MESSAGE = 5
_LONGEST_REASON_IN_MESSAGE = 300
_ZERO_WIDTH_SPACE = "\u200b"


def stage_started(plan: Plan, stage_id: str, warn: Warn) -> None:
    """Set the stage's status on GitHub to "pending".

    Each stage does this as it starts, and planning does not. Once a stage has started, the report is sure to
    have the plan, which it needs to replace that status.
    """
    try:
        _set_from_stage(plan, _commit_status(plan, stage_id, "pending", "running", page="console"))
    except (PostFailed, BadAddress) as error:
        warn(f"GitHub was not told that {stage_id} is running: {error}")


def stage_ended(plan: Plan, stage_id: str, result: StageResult, warn: Warn) -> None:
    """Tell GitHub that the stage passed or failed."""
    # A fault may be tried again, and an abort leaves no time, so both are left to the report.
    if result.status not in _GITHUB_STATES:
        return
    try:
        _set_from_stage(plan, _final_status(plan, stage_id, result, page=f"artifact/{result.log}"))
    except (PostFailed, BadAddress) as error:
        warn(f"GitHub was not told how {stage_id} ended: {error}. The report will tell it.")


def _set_from_stage(plan: Plan, status: CommitStatus) -> None:
    statuses = _statuses_of_commit(plan, Patience(_STAGE_PATIENCE))
    if statuses:
        statuses.set(status)


def run_ended(plan: Plan, run: RunResult, warn: Warn) -> None:
    """Set each final status that GitHub does not have yet. A stage that this build did not decide keeps its status."""
    seconds = _ABORTED_REPORT_PATIENCE if run.status is Status.ABORTED else _REPORT_PATIENCE
    patience = Patience(seconds, on_wait=lambda limit: warn(f"waiting for GitHub, which has answered {limit}"))
    try:
        statuses = _statuses_of_commit(plan, patience)
    except BadAddress as error:
        warn(f"GitHub was not told how the stages ended: {error}")
        return
    if statuses:
        _set_all(statuses, _missing_statuses(plan, run, statuses.latest()), warn)


def _missing_statuses(plan: Plan, run: RunResult, latest: Mapping[str, CommitStatus]) -> dict[str, CommitStatus]:
    """Return the final status of the build and of each stage, unless this build has set it already."""
    stage_ids = [stage_id for stage_id, stage in run.stages.items() if _is_decided_by(run, stage)]
    # The stages that did not report their own end may still be pending, so they go first.
    stage_ids.sort(key=lambda stage_id: run.stages[stage_id].status in _GITHUB_STATES)
    wanted = {stage_id: _final_status(plan, stage_id, run.stages[stage_id], _REPORT_PAGE) for stage_id in stage_ids}
    summary_status = _summary_status(plan, run)
    if summary_status:
        wanted = {_WHOLE_BUILD: summary_status, **wanted}
    return {
        name: status
        for name, status in wanted.items()
        if not _says_the_same(latest.get(status.context), status, plan.url or "")
    }


def _summary_status(plan: Plan, run: RunResult) -> CommitStatus | None:
    """Return the status of the whole build, or None if none is wanted or this build cannot vouch for the commit."""
    if plan.github.summary is None:
        return None
    state = _GITHUB_STATES.get(run.status, "error")
    is_whole = not run.selected and all(_is_decided_by(run, stage) for stage in run.stages.values())
    if state == "success" and not is_whole:
        return None
    broken_ids = [stage_id for stage_id, stage in run.stages.items() if stage.status in _BROKEN_STATUSES]
    broken_stages = "" if state == "success" else ", ".join(broken_ids)
    description = _describe(run.status, summary.blame(run), broken_stages)
    status = _commit_status(plan, _WHOLE_BUILD, state, description, _REPORT_PAGE)
    return status.model_copy(update={"context": plan.github.summary})


def _says_the_same(present: CommitStatus | None, wanted: CommitStatus, build_url: str) -> bool:
    if present is None:
        return False
    links_to_this_build = (present.target_url or "").startswith(build_url)
    return links_to_this_build and (present.state, present.description) == (wanted.state, wanted.description)


def _set_all(statuses: CommitStatuses, statuses_by_stage: Mapping[str, CommitStatus], warn: Warn) -> None:
    """Set the statuses in order, until GitHub's answer shows that it would take none of the rest."""
    outage_count = 0
    for stage_id, status in statuses_by_stage.items():
        try:
            statuses.set(status)
        except PostFailed as error:
            if isinstance(error, Outage):
                outage_count += 1
            may_take_others = isinstance(error, StatusRejected | Outage) and outage_count < _MOST_OUTAGES
            if not may_take_others:
                warn(f"GitHub was not told how {stage_id} and the stages after it ended: {error}")
                return
            warn(f"GitHub was not told how {stage_id} ended: {error}")


def _is_decided_by(run: RunResult, stage: StageResult) -> bool:
    if stage.skip_cause in (SkipCause.NOT_SELECTED, SkipCause.FORK):
        return False
    if run.selected:
        # The stage may be skipped only because what it needs was not asked for, and that is no pass.
        return stage.status is not Status.SKIPPED
    return True


def _final_status(plan: Plan, stage_id: str, result: StageResult, page: str) -> CommitStatus:
    state = _GITHUB_STATES.get(result.status, "error")
    description = _describe(result.status, describe_blame(result.tests), result.reason)
    return _commit_status(plan, stage_id, state, description, page)


def _describe(status: Status, blame: str, reason: str) -> str:
    """Return the description of a status. The blame comes first, since GitHub has room for little."""
    details = reason
    # A stage that failed for its tests has the blame in its reason already.
    if not reason.startswith(blame):
        details = "; ".join(part for part in (blame, reason) if part)
    return f"{status}: {details}" if details else str(status)


def _commit_status(plan: Plan, stage_id: str, state: str, description: str, page: str) -> CommitStatus:
    """Return a status that links to `page`, which is relative to the build's URL."""
    return CommitStatus(
        context=_context_prefix(plan) + stage_id,
        state=state,
        description=_fit_for_github(description),
        target_url=plan.url + page if plan.url else None,
    )


def _context_prefix(plan: Plan) -> str:
    if plan.root and plan.github.context == DEFAULT_STATUS_CONTEXT:
        # The projects of a monorepo set statuses on the same commits, and their stages often have the same names.
        return f"{DEFAULT_STATUS_CONTEXT}{plan.root}/"
    return plan.github.context


def _statuses_of_commit(plan: Plan, patience: Patience) -> CommitStatuses | None:
    """Return the statuses of the build's commit, or None if this process is not to set them."""
    github = plan.github
    token = os.environ.get(GITHUB_LOGIN[0], "").strip()
    # A fork's stage has no token. The report sets its status instead.
    if not github.status or not token:
        return None
    api_url = address_of(github.api).rstrip("/")
    return CommitStatuses(f"{api_url}/repos/{github.repository}", f"{plan.facts.revision.commit}", token, patience)


def _fit_for_github(description: str) -> str:
    # GitHub refuses a description that has a character beyond Unicode's basic plane, such as an emoji.
    characters = [character for character in _on_one_line(description) if character <= _LAST_OF_BASIC_PLANE]
    return "".join(characters[:_LONGEST_DESCRIPTION])


def notify_webhook(run: RunResult, warn: Warn) -> None:
    """Post a message to the webhook, if there is one and the run failed or ended in a fault.

    The body suits the incoming webhooks of Slack, Mattermost and Google Chat.
    """
    webhook_url = os.environ.get(WEBHOOK, "").strip()
    if not webhook_url or run.status not in _BROKEN_STATUSES:
        return

    message = _without_mentions(_describe_broken_run(run))
    if run.url:
        message += f"\n{run.url}"
    try:
        post_json(webhook_url, {"text": message}, headers={}, patience=Patience(_WEBHOOK_PATIENCE))
    except PostFailed as error:
        warn(f"the webhook was not told that this build did not pass: {error}")


def _describe_broken_run(run: RunResult) -> str:
    headline = f"{run.pipeline}: {run.status} on {run.branch}"
    if run.commit:
        headline += f" at {short_commit(run.commit)}"
    if blame := summary.blame(run):
        headline += f": {blame}"
    lines = [headline]
    if run.reason:
        lines.append(run.reason)

    broken_stage_ids = [stage_id for stage_id, stage in run.stages.items() if stage.status in _BROKEN_STATUSES]
    for stage_id in broken_stage_ids[:_MOST_STAGES_IN_MESSAGE]:
        stage = run.stages[stage_id]
        reason = _on_one_line(stage.reason)[:_LONGEST_REASON_IN_MESSAGE]
        lines.append(f"{stage_id}: {stage.status}: {reason}")
    for history in run.failure_histories[:_MOST_TESTS_IN_MESSAGE]:
        name = _on_one_line(history.id)[:_LONGEST_REASON_IN_MESSAGE]
        lines.append(f"{name} in {history.stage}: {describe_history(history)}")
    return "\n".join(lines)


def _without_mentions(text: str) -> str:
    """Escape `<!channel>` and `@all`, so that the name of a test cannot alert a whole channel."""
    escaped = html.escape(text, quote=False)
    return escaped.replace("@", "@" + _ZERO_WIDTH_SPACE)


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
