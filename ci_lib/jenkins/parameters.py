"""Tells the parameter values that somebody chose from those that Jenkins filled in.

Jenkins fills in a build's values before it reads the Jenkinsfile, so it takes them from the
defaults of the previous build's commit. Only a chosen value may overrule this commit's default.
"""

import hashlib
import re
from collections.abc import Callable

from ci_lib.config.fields import as_text
from ci_lib.config.model import Pipeline
from ci_lib.jenkins.protocol import PlanRequest

# None of these can set a parameter.
_CAUSES_WITHOUT_VALUES = {
    "com.cloudbees.jenkins.GitHubPushCause",
    "hudson.triggers.SCMTrigger$SCMTriggerCause",
    "hudson.triggers.TimerTrigger$TimerTriggerCause",
    "jenkins.branch.BranchEventCause",
    "jenkins.branch.BranchIndexingCause",
}
_SCHEDULE_WITH_VALUES = "org.jenkinsci.plugins.parameterizedscheduler.ParameterizedTimerTriggerCause"


def default_fingerprints(pipeline: Pipeline) -> list[str]:
    """Return one word for each parameter, by which a later build can recognise its default."""
    return [_fingerprint(name, parameter.default_value) for name, parameter in pipeline.parameters.items()]


def chosen_parameters(pipeline: Pipeline, request: PlanRequest, warn: Callable[[str], None]) -> dict[str, str | bool]:
    """Return the values that overrule this commit's defaults."""
    causes = set(re.findall(r'"_class": ?"([^"]*)"', request.causes))
    if causes and causes <= _CAUSES_WITHOUT_VALUES:
        return {}

    outdated_defaults = set((request.previous_defaults or "").split()) - set(default_fingerprints(pipeline))
    if _SCHEDULE_WITH_VALUES in causes:
        outdated_defaults -= _scheduled_fingerprints(pipeline)

    chosen = {}
    for name, value in request.parameters.items():
        if value is None or name not in pipeline.parameters:
            continue
        if _fingerprint(name, value) in outdated_defaults:
            default = pipeline.parameters[name].default_value
            warn(
                f"this commit changes the default of {name} from {as_text(value)!r} to {as_text(default)!r}. "
                "Jenkins filled in the old default, and this build uses the new one. "
                "To build with the old value, choose it in the next build."
            )
        else:
            chosen[name] = value
    return chosen


def _scheduled_fingerprints(pipeline: Pipeline) -> set[str]:
    return {
        _fingerprint(name, pipeline.parameters[name].read(value))
        for schedule in pipeline.schedules
        for name, value in schedule.parameters.items()
    }


def _fingerprint(name: str, value: str | bool) -> str:
    # A hash keeps the record short enough for one environment variable. A form sends line breaks as CRLF.
    text = str(as_text(value)).replace("\r\n", "\n")
    return f"{name}={hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:8]}"
