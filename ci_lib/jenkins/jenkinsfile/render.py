"""A pipeline to its Jenkinsfile."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ci_lib.config import limits, placeholders
from ci_lib.config.digest import digest
from ci_lib.config.fields import seconds_in
from ci_lib.config.graph import Cell, cells_of
from ci_lib.config.model import Parameter, Pipeline, Schedule
from ci_lib.config.resolve import as_variables, axis_values
from ci_lib.config.services import DATABASE_LOGIN, GITHUB_LOGIN, STORE_LOGIN, WEBHOOK, registry_login
from ci_lib.errors import UsageError
from ci_lib.jenkins import protocol
from ci_lib.jenkins.jenkinsfile.groovy import Call, Code, Value, Words, literal
from ci_lib.jenkins.parameters import default_fingerprints

# Jenkins cannot compile a method of over 64 KB, and each literal takes some of that.
_ROWS_PER_METHOD = 50
_LITERALS_PER_METHOD = 600
_BINDINGS = {
    "text": ("string", "variable"),
    "file": ("file", "variable"),
    "password": ("usernamePassword", "passwordVariable", "usernameVariable"),
    "ssh_key": ("sshUserPrivateKey", "keyFileVariable", "usernameVariable"),
}
# A plain job has no BRANCH_NAME.
_IS_MAIN = Code("!env.CHANGE_ID && !env.TAG_NAME && env.BRANCH_NAME in [null, settings().main_branch]")
_SUPERSEDING = " + (env.CHANGE_ID ? [disableConcurrentBuilds(abortPrevious: true)] : [])"


@dataclass(frozen=True)
class _Method:
    name: str
    value: str


def render(pipeline: Pipeline) -> str:
    """The same text for the same configuration, on any machine."""
    cells = cells_of(pipeline)
    stages = _methods("stages", [_row(cell) for cell in cells.values()])
    parameters = _methods("parameterList", [_parameter(*item) for item in pipeline.job_parameters().items()])
    triggers = _methods("triggerList", _triggers(pipeline))
    guard = [_method("isMainBranch", _IS_MAIN)] if triggers else []
    if comment := pipeline.github.comment:
        guard.append(_method("commentTriggers", [Call("issueCommentTrigger", _comment_pattern(comment))]))
    services = _methods("serviceLogins", list(_service_logins(pipeline)))
    logins = services + _methods("controlLogins", list(_control_logins(pipeline)))
    superseding = _SUPERSEDING if pipeline.github.cancel_superseded else ""
    return _template().render(
        methods=[*stages, *parameters, *triggers, *guard, *logins, _method("settings", _settings(pipeline))],
        control_logins=" + ".join(f"{method.name}()" for method in logins) or "[]",
        service_logins=_joined(services, 8) if services else "",
        stages=_joined(stages, 8),
        properties=literal(list(_properties(pipeline, parameters, triggers)), before=12, after=len(superseding) + 1)
        + superseding,
        protocol=protocol.CURRENT_PROTOCOL,
        most_attempts=protocol.MOST_ATTEMPTS,
        shortest_silence=protocol.SHORTEST_SILENCE_SECONDS,
        has_parameters=bool(pipeline.parameters),
        html_description=pipeline.jenkins.html_description,
        secrets=bool(logins) or any(cell.stage.secrets for cell in cells.values()),
        bootstrap=pipeline.jenkins.ci_lib is not None,
        on_fault=pipeline.jenkins.on_fault is not None,
    )


def _template() -> jinja2.Template:
    here = Path(__file__).parent
    # A wheel has it beside this module; a source tree, at its top.
    loader = jinja2.FileSystemLoader([here, here.parents[2]])
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return environment.get_template("Jenkinsfile.j2")


def fixed_label(cell: Cell) -> str:
    """The cell's label as far as it is known without parameters."""
    return placeholders.fill(cell.stage.agent or "", as_variables(axis_values(cell)))


def _row(cell: Cell) -> Mapping[str, Value]:
    row: dict[str, Value] = {"id": cell.id, "agent": fixed_label(cell), "optional": cell.stage.allow_failure}
    row |= {key: Words(ids) for key, ids in (("needs", cell.waits_for), ("mayFail", cell.needs_allowed_to_fail)) if ids}
    row["secrets"] = [
        _binding(secret.kind, placeholders.fill(secret.id, cell.values), *secret.variables(name))
        for name, secret in cell.stage.secrets.items()
    ]
    return {key: value for key, value in row.items() if value}


def _binding(kind: str, id_: str, *variables: str) -> Call:
    step, *keys = _BINDINGS[kind]
    return Call(step, {"credentialsId": id_, **dict(zip(keys, variables, strict=True))})


def _service_logins(pipeline: Pipeline) -> Iterator[Call]:
    """What `ci-lib` itself needs in every stage. It keeps them from the stage's scripts."""
    if pipeline.store and pipeline.store.credentials:
        yield _binding("password", pipeline.store.credentials, *STORE_LOGIN)
    for name, image in pipeline.images.items():
        if image.credentials:
            yield _binding("password", image.credentials, *registry_login(name))
    if (token := pipeline.github.credentials) and pipeline.github.status:
        yield _binding(token.kind, token.id, *GITHUB_LOGIN[: 2 if token.kind == "password" else 1])


def _control_logins(pipeline: Pipeline) -> Iterator[Call]:
    """What only `plan` and `report` get."""
    perf = pipeline.perf
    if pipeline.notify:
        yield _binding("text", pipeline.notify.webhook, WEBHOOK)
    if perf.credentials:
        yield _binding("password", perf.credentials, *DATABASE_LOGIN)
    if login := perf.ssh and perf.ssh.credentials:
        variable = "CI_LIB_SSH_KEY" if login.kind == "ssh_key" else "CI_LIB_SSH_PASSWORD"
        yield _binding(login.kind, login.id, variable, "CI_LIB_SSH_USER")


def _parameter(name: str, parameter: Parameter) -> Call:
    default = parameter.default_value
    arguments: dict[str, Value] = {"name": name}
    if parameter.type == "choice":  # Jenkins takes the first for the default
        arguments["choices"] = list(dict.fromkeys([str(default), *parameter.choices]))
    else:
        arguments["defaultValue"] = default
    if parameter.description:
        arguments["description"] = parameter.description
    # The form's one-line field would drop a default's line breaks.
    kind = "text" if "\n" in str(default) else "booleanParam" if parameter.type == "boolean" else parameter.type
    return Call(kind, arguments)


def _triggers(pipeline: Pipeline) -> list[Value]:
    def line(schedule: Schedule) -> str:
        values = as_variables({n: pipeline.parameters[n].read(v) for n, v in schedule.parameters.items()})
        return f"{schedule.cron} %" + ";".join(f"{name}={value}" for name, value in values.items())

    # A job has one trigger of each kind, so each takes all of its lines.
    plain = "\n".join(schedule.cron for schedule in pipeline.schedules if not schedule.parameters)
    with_values = "\n".join(line(schedule) for schedule in pipeline.schedules if schedule.parameters)
    _require_small(plain + with_values, "the schedules are")
    return [Call(name, text) for name, text in (("cron", plain), ("parameterizedCron", with_values)) if text]


def _comment_pattern(command: str) -> str:
    """A Java regular expression for the whole of a comment that starts with the command."""
    quoted = re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"\\{found[0]}", command.strip())
    return rf"(?s)\s*{quoted}(\s.*)?"


def _properties(pipeline: Pipeline, parameters: list[_Method], triggers: list[_Method]) -> Iterator[Value]:
    if parameters:
        yield Call("parameters", Code(_joined(parameters, 4)))
    others = "(env.CHANGE_ID ? commentTriggers() : [])" if pipeline.github.comment else "[]"
    if triggers:  # or every branch and pull request would get the schedules
        yield Call("pipelineTriggers", Code(f"isMainBranch() ? {_joined(triggers, 8)} : {others}"))
    elif pipeline.github.comment:
        yield Call("pipelineTriggers", Code(others[1:-1]))
    if keep := pipeline.jenkins.keep:
        counts = {"numToKeepStr": keep.builds, "artifactDaysToKeepStr": keep.artifact_days}
        if given := {key: str(count) for key, count in counts.items() if count}:
            yield Call("buildDiscarder", Call("logRotator", given))


def _settings(pipeline: Pipeline) -> Mapping[str, Value]:
    jenkins, layers = pipeline.jenkins, pipeline.origin.layers
    _require_small("".join(layer.text or "" for layer in layers), "the overlays from outside the checkout are")
    settings: dict[str, Value] = {
        "configuration": [{"path": layer.path} if layer.path else {"text": layer.text or ""} for layer in layers],
        "digest": digest(pipeline),
        "main_branch": pipeline.main_branch,
        "agent": jenkins.agent,
        "queue_seconds": seconds_in(jenkins.queue_timeout),
        "retry_seconds": seconds_in(jenkins.retry_wait),
        "parameters": Words(list(pipeline.job_parameters())),
    }
    if pipeline.parameters:
        settings["defaults"] = Words(default_fingerprints(pipeline))
    if jenkins.ci_lib:
        settings["ci_lib"] = jenkins.ci_lib
    if jenkins.on_fault:
        settings["on_fault"] = {"job": jenkins.on_fault.job, "parameter": jenkins.on_fault.parameter}
    return settings


def _require_small(text: str, subject: str) -> None:
    if len(text.encode()) > limits.EMBEDDED_BYTES:
        raise UsageError(f"{subject} over the limit of {limits.EMBEDDED_BYTES:,} bytes that a Jenkinsfile can hold")


def _method(name: str, value: Value) -> _Method:
    return _Method(name, literal(value, 4, len("return ")))


def _methods(name: str, rows: Sequence[Value]) -> list[_Method]:
    groups: list[list[str]] = []
    weight = 0
    for row in rows:
        text = literal(row, 8, after=1)
        literals = text.count("'") // 2 + text.count(": ")
        if not groups or len(groups[-1]) == _ROWS_PER_METHOD or weight + literals > _LITERALS_PER_METHOD:
            groups.append([])
            weight = 0
        groups[-1].append(text)
        weight += literals
    return [
        _Method(f"{name}{number if len(groups) > 1 else ''}", _one_per_line(group))
        for number, group in enumerate(groups, 1)
    ]


def _one_per_line(rows: Sequence[str]) -> str:
    return "[\n" + "".join(f"        {row},\n" for row in rows) + "    ]"


def _joined(methods: list[_Method], indent: int) -> str:
    calls = [Code(f"{method.name}()") for method in methods]
    return calls[0].source if len(calls) == 1 else literal(calls, indent, before=100) + ".flatten()"
