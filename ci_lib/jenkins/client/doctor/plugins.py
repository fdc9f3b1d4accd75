"""The plugins that this pipeline needs, against those that the server runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from ci_lib.config import conditions, placeholders
from ci_lib.config.model import Pipeline
from ci_lib.jenkins.client.connection import Connection, NotFound, Refused
from ci_lib.jenkins.client.doctor.credentials import needs_binding
from ci_lib.jenkins.client.doctor.findings import Check, State, could_not_check
from ci_lib.jenkins.client.tags import can_build_tags
from ci_lib.results.base import Record


@dataclass(frozen=True)
class _Need:
    id: str
    title: str
    purpose: str  # completes "it is needed to ..."
    state_if_missing: State = "problem"


class _Plugin(Record):
    shortName: str
    active: bool  # now
    enabled: bool  # after the next restart


class _Plugins(Record):
    plugins: tuple[_Plugin, ...]


_ALWAYS = (
    _Need("workflow-job", "Pipeline: Job", "run a Jenkinsfile"),
    _Need("workflow-cps", "Pipeline: Groovy", "run a Jenkinsfile"),
    _Need("workflow-basic-steps", "Pipeline: Basic Steps", "pass files between stages"),
    _Need("workflow-durable-task-step", "Pipeline: Nodes and Processes", "run stages on agents"),
    _Need("workflow-scm-step", "Pipeline: SCM Step", "check the repository out"),
    _Need("workflow-multibranch", "Pipeline: Multibranch", "set the job's properties and find its repository"),
    _Need("pipeline-stage-step", "Pipeline: Stage Step", "name stages"),
    _Need("pipeline-model-definition", "Pipeline: Declarative", "mark skipped stages"),
    _Need("git", "Git", "check the repository out"),
    _Need("junit", "JUnit", "publish test results"),
)
_TAG_STRATEGIES = "basic-branch-build-strategies"


def examine(connection: Connection, pipeline: Pipeline, *, plain: bool) -> Iterator[Check]:
    needs = list(_needs(pipeline, plain=plain))
    try:
        listing = connection.read(_Plugins, "pluginManager/", "plugins[shortName,active,enabled]")
    except (Refused, NotFound) as error:
        yield from _examine_without_list(connection, needs, error)
        return
    installed = {plugin.shortName: plugin for plugin in listing.plugins}
    for need in needs:
        yield _judge(need, installed.get(need.id))


def _needs(pipeline: Pipeline, *, plain: bool) -> Iterator[_Need]:
    yield from _ALWAYS
    if needs_binding(pipeline):
        yield _Need("credentials-binding", "Credentials Binding", "hand credentials to stages")
    if any(schedule.parameters for schedule in pipeline.schedules):
        yield _Need("parameterized-scheduler", "Parameterized Scheduler", "start schedules that set parameters")
    if pipeline.jenkins.on_fault:
        yield _Need("pipeline-build-step", "Pipeline: Build Step", "start the job in jenkins.on_fault")
    if not plain:
        yield from _multibranch_needs(pipeline)
    yield _Need("pipeline-graph-view", "Pipeline Graph View", "draw the stages as a graph", "warning")


def _multibranch_needs(pipeline: Pipeline) -> Iterator[_Need]:
    if pipeline.github.comment or pipeline.github.cancel_superseded:
        yield _Need("github-branch-source", "GitHub Branch Source", "build pull requests")
    if pipeline.github.comment:
        yield _Need("pipeline-github", "Pipeline: GitHub", "start builds from github.comment")
    state: State = "problem" if _asks_for_tag(pipeline) else "warning"
    yield _Need(_TAG_STRATEGIES, "Basic Branch Build Strategies", "build new tags", state)


def _asks_for_tag(pipeline: Pipeline) -> bool:
    texts = placeholders.walk([pipeline.defaults, pipeline.images, pipeline.stages])
    names = {name for _, kind, text in texts if kind == "when" for name in conditions.names_in(text)}
    return not names.isdisjoint({"tag", "version_tag"})


def _judge(need: _Need, plugin: _Plugin | None) -> Check:
    if plugin is None:
        return _lacking(need, "is not installed", "Install it under Manage Jenkins > Plugins")
    if not plugin.active and not plugin.enabled:
        return _lacking(need, "is disabled", "Enable it under Manage Jenkins > Plugins, restart Jenkins")
    if not plugin.active:
        return _lacking(need, "is installed but not running", "Mend what Manage Jenkins reports, restart Jenkins")
    if not plugin.enabled:
        detail = f"{need.title} will be disabled by the next restart. It is needed to {need.purpose}"
        return Check("plugin", need.id, "warning", detail, "Enable it under Manage Jenkins > Plugins.")
    return Check("plugin", need.id, "ok", need.title)


def _lacking(need: _Need, condition: str, remedy: str) -> Check:
    if need.id == _TAG_STRATEGIES:
        remedy += ", then run: ci-lib jenkins sync"
    else:
        remedy += "."
    if need.state_if_missing == "problem":
        detail = f"{need.title} {condition}. It is needed to {need.purpose}"
    else:
        detail = f"{need.title} {condition}. It is recommended, to {need.purpose}"
    return Check("plugin", need.id, need.state_if_missing, detail, remedy)


def _examine_without_list(connection: Connection, needs: list[_Need], error: Refused | NotFound) -> Iterator[Check]:
    required = ", ".join(need.id for need in needs if need.state_if_missing == "problem")
    remedy = f"Run this as a user with Overall/SystemRead, or ask an administrator for: {required}."
    yield Check("plugin", "", "unknown", could_not_check(error), remedy)
    # Without this plugin nothing fails and tags silently go unbuilt, so it is worth the question that sync asks.
    for need in needs:
        if need.id == _TAG_STRATEGIES and not can_build_tags(connection):
            yield _lacking(need, "is not running", "Ask an administrator to install it")
