"""Fills `Jenkinsfile.j2` with a pipeline's stages and settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ci_lib.config import placeholders
from ci_lib.config.digest import digest
from ci_lib.config.fields import seconds_in
from ci_lib.config.graph import Cell, cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.resolve import as_variables, axis_values
from ci_lib.jenkins import protocol
from ci_lib.jenkins.jenkinsfile import credentials, job_properties
from ci_lib.jenkins.jenkinsfile.groovy import INDENT, Code, Value, Words, literal
from ci_lib.jenkins.jenkinsfile.sparse_paths import sparse_paths
from ci_lib.jenkins.parameters import default_fingerprints
from ci_lib.results.base import Layer

# Jenkins cannot compile a method of over 64 KB, and each literal takes some of that.
_MOST_ROWS_PER_METHOD = 50
_MOST_LITERALS_PER_METHOD = 600


@dataclass(frozen=True)
class _Method:
    """A Groovy method that only returns data."""

    name: str
    value: str


class _DataMethods:
    """The methods at the top of a Jenkinsfile. Adding data to them gives the expression that gets it back."""

    def __init__(self) -> None:
        self.methods: list[_Method] = []

    def add(self, name: str, value: Value) -> str:
        self.methods.append(_Method(name, literal(value, INDENT, len("return "))))
        return f"{name}()"

    def add_list(self, name: str, rows: Sequence[Value]) -> str | None:
        """Add a list, in as many methods as Jenkins needs. An empty list adds nothing, and gives None."""
        groups = _grouped_for_methods([literal(row, 2 * INDENT) for row in rows])
        if not groups:
            return None
        if len(groups) == 1:
            self.methods.append(_Method(name, _list_of(groups[0])))
            return f"{name}()"
        calls = []
        for number, group in enumerate(groups, 1):
            self.methods.append(_Method(f"{name}{number}", _list_of(group)))
            calls.append(Code(f"{name}{number}()"))
        return self.add(name, Code(literal(calls, INDENT, len("return .flatten()")) + ".flatten()"))


def render(pipeline: Pipeline) -> str:
    """Return the Jenkinsfile. The same configuration gives the same text on any machine."""
    cells = cells_of(pipeline).values()
    data = _DataMethods()
    stages = data.add_list("stages", [_stage_row(cell) for cell in cells])
    parameters = data.add_list("parameterList", job_properties.parameter_definitions(pipeline))
    schedules = data.add_list("scheduleTriggers", job_properties.schedule_triggers(pipeline))
    comment_trigger = job_properties.comment_trigger(pipeline)
    comment_triggers = data.add_list("commentTriggers", [comment_trigger] if comment_trigger else [])
    service_logins = data.add_list("serviceLogins", credentials.service_logins(pipeline))
    control_logins = data.add_list("controlLogins", credentials.control_logins(pipeline))
    sparse = data.add_list("sparsePaths", [{"path": path} for path in sparse_paths(pipeline)])
    data.add("settings", _settings(pipeline))

    all_logins = [logins for logins in (service_logins, control_logins) if logins]
    discarder = job_properties.build_discarder(pipeline)
    return _template().render(
        methods=data.methods,
        stages=stages,
        parameters=parameters,
        schedules=schedules,
        comment_triggers=comment_triggers,
        discarder=literal(discarder, INDENT, len("propertyList.add(")) if discarder else None,
        cancel_superseded=pipeline.github.cancel_superseded,
        service_logins=service_logins,
        control_logins=" + ".join(all_logins) or "[]",
        secrets=bool(all_logins) or any(credentials.stage_secrets(cell) for cell in cells),
        publishes=any(cell.stage.publish for cell in cells),
        has_parameters=bool(pipeline.parameters),
        html_description=pipeline.jenkins.html_description,
        bootstrap=pipeline.jenkins.ci_lib is not None,
        on_fault=pipeline.jenkins.on_fault is not None,
        sparse=sparse,
        protocol=_protocol_of(pipeline, cells),
        most_attempts=protocol.MOST_ATTEMPTS,
        shortest_silence=protocol.SHORTEST_SILENCE_SECONDS,
    )


def fixed_label(cell: Cell) -> str:
    """Return the cell's label as far as it is known without parameters."""
    return placeholders.fill(cell.stage.agent or "", as_variables(axis_values(cell)))


def _protocol_of(pipeline: Pipeline, cells: Iterable[Cell]) -> int:
    """Return the earliest protocol that will do, so that agents need an upgrade only for keys that are in use."""
    if pipeline.root or not all(cell.stage.checkout for cell in cells):
        return protocol.MONOREPO_PROTOCOL
    return protocol.TABLE_PROTOCOL


def _template() -> jinja2.Template:
    package_folder = Path(__file__).parent
    # A wheel has the template beside this module, and a source tree has it at its top.
    source_root = package_folder.parents[2]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([package_folder, source_root]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("Jenkinsfile.j2")


def _stage_row(cell: Cell) -> Mapping[str, Value]:
    """Return what the Jenkinsfile itself says of a stage. The driver supplies a key that is left out."""
    row: dict[str, Value] = {"id": cell.id}
    label = fixed_label(cell)
    if label:
        row["agent"] = label
    if cell.stage.allow_failure:
        row["optional"] = True
    if cell.waits_for:
        row["needs"] = Words(cell.waits_for)
    if cell.needs_allowed_to_fail:
        row["mayFail"] = Words(cell.needs_allowed_to_fail)
    secrets = credentials.stage_secrets(cell)
    if secrets:
        row["secrets"] = secrets
    return row


def _settings(pipeline: Pipeline) -> Mapping[str, Value]:
    """Return the Jenkinsfile's `settings`, which hold for the whole build and not for one stage."""
    jenkins = pipeline.jenkins
    layers = pipeline.origin.layers
    embedded_text = "".join(layer.text or "" for layer in layers)
    job_properties.require_embeddable(embedded_text, subject="the overlays from outside the checkout are")
    settings: dict[str, Value] = {
        "configuration": [_layer_entry(layer) for layer in layers],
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


def _layer_entry(layer: Layer) -> Mapping[str, Value]:
    """Name a file of the checkout by its path. Embed the text of any other, which agents could not read."""
    if layer.path:
        return {"path": layer.path}
    return {"text": layer.text or ""}


def _grouped_for_methods(rows: Sequence[str]) -> list[list[str]]:
    """Divide rows of Groovy into groups, each of which is small enough for one method."""
    groups: list[list[str]] = []
    literals_in_group = 0
    for row in rows:
        # This counts strings and keys. It is an estimate, which the limit leaves room for.
        literals = row.count("'") // 2 + row.count(": ")
        is_full = not groups or len(groups[-1]) == _MOST_ROWS_PER_METHOD
        if is_full or literals_in_group + literals > _MOST_LITERALS_PER_METHOD:
            groups.append([])
            literals_in_group = 0
        groups[-1].append(row)
        literals_in_group += literals
    return groups


def _list_of(rows: Sequence[str]) -> str:
    """Return a list with one row on each line, as the value that a method returns."""
    lines = "".join(f"{' ' * 2 * INDENT}{row},\n" for row in rows)
    return f"[\n{lines}{' ' * INDENT}]"
