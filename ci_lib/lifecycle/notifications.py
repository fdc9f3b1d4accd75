"""Tells GitHub how each stage stands, and a webhook that main is broken. Neither can fail a build."""

import os
import time
from collections.abc import Callable, Mapping

from ci_lib.config.services import GITHUB_LOGIN, WEBHOOK, address_of
from ci_lib.errors import BadAddress
from ci_lib.plan.model import Plan
from ci_lib.results.run import RunResult, StageResult, Status
from ci_lib.results.skips import SkipCause

Warn = Callable[[str], None]

_STATES = {Status.PASSED: "success", Status.CACHED: "success", Status.SKIPPED: "success", Status.FAILED: "failure"}
_PAUSES = (1, 4)
_LONGEST_PAUSE = 60
_SECONDS = 15
_LONGEST_DESCRIPTION = 140
_STAGES_NAMED = 10


def _post(url: str, data: Mapping[str, str], headers: Mapping[str, str]) -> str | None:
    """What went wrong, if anything did. It never holds the URL, which may be a secret."""
    import requests

    for pause in (*_PAUSES, None):
        try:
            # Without an `auth` of its own, requests would put a login from ~/.netrc in place of the token.
            reply = requests.post(url, json=data, headers=headers, timeout=_SECONDS, auth=lambda request: request)
        except (requests.RequestException, ValueError) as error:
            problem = f"no answer ({type(error).__name__})"
        else:
            # After a 301, as for a renamed repository, the request has become a GET that sets nothing.
            if reply.ok and reply.request.method == "POST":
                return None
            problem = "it has moved" if reply.ok else f"HTTP {reply.status_code} {reply.reason}"
            if pause and (wait := reply.headers.get("Retry-After", "")).isdecimal():  # a rate limit, also as a 403
                pause = min(int(wait), _LONGEST_PAUSE)
            elif reply.status_code < 500 and reply.status_code != 429:
                break
        time.sleep(pause or 0)
    return problem


def _set_status(plan: Plan, id_: str, state: str, description: str, link: str) -> str | None:
    github, token = plan.github, os.environ.get(GITHUB_LOGIN[0], "").strip()
    if not github.status or not token:  # a fork's stage has none; the report speaks for it
        return None
    try:
        url = f"{address_of(github.api).rstrip('/')}/repos/{github.repository}/statuses/{plan.facts.revision.commit}"
    except BadAddress as error:
        return str(error)
    # GitHub refuses a description with a character beyond the basic plane.
    text = "".join(each for each in " ".join(description.split()) if each <= "\uffff")[:_LONGEST_DESCRIPTION]
    data = {"state": state, "context": github.context + id_, "description": text}
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    return _post(url, data | ({"target_url": plan.url + link} if plan.url else {}), headers)


def _set_ended(plan: Plan, id_: str, result: StageResult, link: str) -> str | None:
    description = f"{result.status}{result.reason and ': '}{result.reason}"
    return _set_status(plan, id_, _STATES.get(result.status, "error"), description, link)


def stage_started(plan: Plan, id_: str, warn: Warn) -> None:
    """Not the plan but the stage sets `pending`: once a stage has started, the report is sure to have the plan."""
    if problem := _set_status(plan, id_, "pending", "running", "console"):
        warn(f"GitHub was not told that {id_} is running: {problem}")


def stage_ended(plan: Plan, id_: str, result: StageResult, warn: Warn) -> None:
    """A fault may be tried again, and an abort leaves no time, so both are left to the report."""
    if result.status in _STATES and (problem := _set_ended(plan, id_, result, f"artifact/{result.log}")):
        warn(f"GitHub was not told how {id_} ended: {problem}")


def run_ended(plan: Plan, run: RunResult, warn: Warn) -> None:
    """Every stage's last word. One that this build had no say over keeps the status that it has."""
    spoken = [
        id_ for id_, stage in run.stages.items() if stage.skip_cause not in (SkipCause.NOT_SELECTED, SkipCause.FORK)
    ]
    if run.selected:  # being skipped for a need that was not asked for is no pass
        spoken = [id_ for id_ in spoken if run.stages[id_].status is not Status.SKIPPED]
    for id_ in sorted(spoken, key=lambda id_: run.stages[id_].status in _STATES):  # first those that may be pending
        if problem := _set_ended(plan, id_, run.stages[id_], "artifact/report/index.html"):
            warn(f"GitHub was not told how {id_} and the stages after it ended: {problem}")
            return


def notify(run: RunResult, warn: Warn) -> None:
    """The body suits the incoming webhooks of Slack, Mattermost and Google Chat."""
    if not (url := os.environ.get(WEBHOOK, "").strip()) or run.status not in (Status.FAILED, Status.FAULT):
        return
    bad = [(id_, stage) for id_, stage in run.stages.items() if stage.status in (Status.FAILED, Status.FAULT)]
    commit = f" at {run.commit[:10]}" if run.commit else ""
    lines = [f"{run.pipeline}: {run.status} on {run.branch}{commit}", run.reason]
    lines += [f"{id_}: {stage.status}: {' '.join(stage.reason.split())[:300]}" for id_, stage in bad[:_STAGES_NAMED]]
    # So that a test's name cannot mention a whole channel.
    text = "\n".join(filter(None, lines)).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = text.replace("@", "@\u200b")
    if problem := _post(url, {"text": f"{text}\n{run.url}" if run.url else text}, {}):
        warn(f"the webhook was not told: {problem}")
