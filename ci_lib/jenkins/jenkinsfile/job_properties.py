"""What a Jenkinsfile sets on its job: parameters, triggers, and which old builds are kept."""

import re

from ci_lib.config import limits
from ci_lib.config.model import Parameter, Pipeline, Schedule
from ci_lib.config.resolve import as_variables
from ci_lib.errors import UsageError
from ci_lib.jenkins.jenkinsfile.groovy import Call, Value

_ASCII_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def parameter_definitions(pipeline: Pipeline) -> list[Call]:
    return [_definition(name, parameter) for name, parameter in pipeline.job_parameters().items()]


def _definition(name: str, parameter: Parameter) -> Call:
    default = parameter.default_value
    arguments: dict[str, Value] = {"name": name}
    if parameter.type == "choice":
        # Jenkins takes the first choice for the default.
        arguments["choices"] = list(dict.fromkeys([str(default), *parameter.choices]))
    else:
        arguments["defaultValue"] = default
    if parameter.description:
        arguments["description"] = parameter.description
    return Call(_definition_name(parameter), arguments)


def _definition_name(parameter: Parameter) -> str:
    if "\n" in str(parameter.default_value):
        # The form's one-line field would drop the default's line breaks.
        return "text"
    if parameter.type == "boolean":
        return "booleanParam"
    return parameter.type


def schedule_triggers(pipeline: Pipeline) -> list[Call]:
    """Return the triggers of the schedules. A job has one trigger of each kind, so each takes all of its lines."""
    plain_lines = []
    lines_with_parameters = []
    for schedule in pipeline.schedules:
        if schedule.parameters:
            lines_with_parameters.append(_parameterized_line(schedule, pipeline))
        else:
            plain_lines.append(schedule.cron)

    specifications = {"cron": "\n".join(plain_lines), "parameterizedCron": "\n".join(lines_with_parameters)}
    require_embeddable("".join(specifications.values()), "the schedules are")
    return [Call(name, specification) for name, specification in specifications.items() if specification]


def _parameterized_line(schedule: Schedule, pipeline: Pipeline) -> str:
    typed_values = {name: pipeline.parameters[name].read(value) for name, value in schedule.parameters.items()}
    assignments = [f"{name}={value}" for name, value in as_variables(typed_values).items()]
    return f"{schedule.cron} %{';'.join(assignments)}"


def comment_trigger(pipeline: Pipeline) -> Call | None:
    """Return the trigger for a comment that starts with the pipeline's command, if it has one."""
    if not pipeline.github.comment:
        return None
    quoted_command = _ASCII_PUNCTUATION.sub(lambda match: f"\\{match[0]}", pipeline.github.comment.strip())
    # This is a Java regular expression, which must match the whole comment.
    return Call("issueCommentTrigger", rf"(?s)\s*{quoted_command}(\s.*)?")


def build_discarder(pipeline: Pipeline) -> Call | None:
    keep = pipeline.jenkins.keep
    if keep is None:
        return None
    counts = {"numToKeepStr": keep.builds, "artifactDaysToKeepStr": keep.artifact_days}
    arguments = {name: str(count) for name, count in counts.items() if count}
    if not arguments:
        return None
    return Call("buildDiscarder", Call("logRotator", arguments))


def require_embeddable(text: str, subject: str) -> None:
    """Refuse a text that is too large for a Jenkinsfile. `subject` starts the error's sentence."""
    if len(text.encode()) > limits.EMBEDDED_BYTES:
        raise UsageError(f"{subject} over the limit of {limits.EMBEDDED_BYTES:,} bytes that a Jenkinsfile can hold")
