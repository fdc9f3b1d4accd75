"""The checks that span several parts of a pipeline: names, links, and values in their places."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from pydantic import ValidationError

from ci_lib.config import conditions, graph, limits, placeholders
from ci_lib.config.document import KeyPath
from ci_lib.config.graph import Cell
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import UnlocatedProblem, place, suggestion, unknown
from ci_lib.config.resolve import as_variables, axis_values, boolean_axes, resolve
from ci_lib.config.sections import Section
from ci_lib.config.validate_fields import problems_in

_FIXED_KEYS = ("needs", "after", "install", "fetch", "secrets")  # the Jenkinsfile holds these


def validate_references(pipeline: Pipeline) -> list[UnlocatedProblem]:
    cells, mistakes = graph.expand(pipeline)
    if not pipeline.stages:
        mistakes.append(UnlocatedProblem(("stages",), "there are no stages", unless_dropped=("stages",)))
    mistakes += _parameter_mistakes(pipeline)
    mistakes += _schedule_mistakes(pipeline)
    mistakes += _perf_mistakes(pipeline, cells)
    by_stage: dict[str, list[Cell]] = {}
    for cell in cells.values():
        if not cell.image_to_push:
            by_stage.setdefault(cell.name, []).append(cell)
    for name, own in by_stage.items():
        if len(mistakes) <= limits.MISTAKES:
            found = islice(_stage_mistakes(pipeline, name, own), limits.MISTAKES + 1)
            mistakes = list(dict.fromkeys([*mistakes, *(_in_defaults(pipeline, mistake) for mistake in found)]))
    axes = {axis: str for stage in pipeline.stages.values() for axes in stage.matrix for axis in axes}
    used = {name for cell in cells.values() for name in graph.image_names(cell.stage)}
    for name in pipeline.images.keys() - used:
        mistakes += _name_mistakes(pipeline.images[name], ("images", name), _types(pipeline) | axes)
    return list(dict.fromkeys(mistakes))


def _in_defaults(pipeline: Pipeline, mistake: UnlocatedProblem) -> UnlocatedProblem:
    """Move a mistake to `defaults` if the stage has the value from there."""
    if mistake.path[0] != "stages" or len(mistake.path) < 3:
        return mistake
    _, name, key, *rest = mistake.path
    stage = pipeline.stages[str(name)]
    own = getattr(stage, str(key), None)
    has_entry = not rest or rest[0] in (own.model_fields_set if isinstance(own, Section) else own or ())
    if getattr(pipeline.defaults, str(key), None) is None or (own and (has_entry or key == "image")):
        return mistake
    message = mistake.message.replace(place(mistake.path), " in defaults")
    return UnlocatedProblem(("defaults", key, *rest), message, mistake.at_key, mistake.missing)


def _parameter_mistakes(pipeline: Pipeline) -> Iterator[UnlocatedProblem]:
    seen: dict[str, str] = {}
    for name in pipeline.parameters:
        if seen.setdefault(name.lower(), name) != name:
            message = f"Jenkins cannot tell {name} from {seen[name.lower()]}, as it ignores case"
            yield UnlocatedProblem(("parameters", name), message, at_key=True)
    if (selector := pipeline.jenkins.stages_parameter) and selector.lower() in seen:
        yield UnlocatedProblem(
            ("jenkins", "stages_parameter"), f"{selector} is under 'parameters' too; ci-lib adds it itself"
        )


def _schedule_mistakes(pipeline: Pipeline) -> Iterator[UnlocatedProblem]:
    for index, schedule in enumerate(pipeline.schedules):
        for name, value in schedule.parameters.items():
            path = ("schedules", index, "parameters", name)
            if name not in pipeline.parameters:
                yield replace(unknown(path, "parameter", name, pipeline.parameters), at_key=True)
            elif set(value) & set(";%\n\r") or value != value.strip():
                yield UnlocatedProblem(path, "a Jenkins schedule cannot carry ';', '%', a line break or outer spaces")
            else:
                try:
                    pipeline.parameters[name].read(value)
                except ValueError as error:
                    yield UnlocatedProblem(path, str(error))


def _perf_mistakes(pipeline: Pipeline, cells: Mapping[str, Cell]) -> Iterator[UnlocatedProblem]:
    for index, name in enumerate(pipeline.perf.split_by):
        if name not in pipeline.parameters:
            yield unknown(("perf", "split_by", index), "parameter", name, pipeline.parameters)
    total = 0
    for cell in cells.values():
        for name, benchmark in cell.stage.benchmarks.items():
            if (total := total + benchmark.count_cases()) > limits.CASES:
                path = ("stages", cell.name, "benchmarks", name, "cases")
                yield UnlocatedProblem(path, f"the pipeline is over the limit of {limits.CASES:,} benchmark cases")
                return


def _types(pipeline: Pipeline) -> dict[str, type]:
    return {name: type(parameter.default_value) for name, parameter in pipeline.parameters.items()}


def _stage_mistakes(pipeline: Pipeline, name: str, cells: list[Cell]) -> Iterator[UnlocatedProblem]:
    stage, path = cells[0].stage, ("stages", name)
    if not stage.run and not stage.benchmarks:
        yield UnlocatedProblem(
            path, f"stage {name!r} has nothing to do; give it 'run' or 'benchmarks'", unless_dropped=path
        )
    booleans = boolean_axes(stage)
    axes = {axis: bool if axis in booleans else str for axes in stage.matrix for axis in axes}
    for axis in axes.keys() & pipeline.parameters.keys():
        yield UnlocatedProblem((*path, "matrix"), f"{axis} is both a parameter and an axis; rename one")
    yield from _secret_mistakes(pipeline, stage, path, axes)
    yield from _variable_mistakes(pipeline, stage, path, axes)
    sections: list[tuple[KeyPath, Section]] = [(path, stage)]
    for image in graph.image_names(stage):
        if image in pipeline.images:
            sections.append((("images", image), pipeline.images[image]))
        elif not set(image) & set(":/@$") and suggestion(image, pipeline.images):
            hint = suggestion(image, pipeline.images) + f" For an image from a registry write '{image}:latest'."
            yield UnlocatedProblem((*path, "image"), f"unknown image {image!r}.{hint}", missing=image)
    for where, section in sections:
        wrong_names = list(islice(_name_mistakes(section, where, _types(pipeline) | axes, axes), limits.MISTAKES + 1))
        yield from wrong_names or _value_mistakes(pipeline, section, where, cells)


def _variable_mistakes(
    pipeline: Pipeline, stage: Stage, path: KeyPath, axes: Mapping[str, type]
) -> Iterator[UnlocatedProblem]:
    for index, parameter in enumerate((stage.cache and stage.cache.parameters) or ()):
        if parameter not in pipeline.parameters:
            yield unknown((*path, "cache", "parameters", index), "parameter", parameter, pipeline.parameters)
    taken = {*pipeline.parameters, *axes, *(stage.env or ()), *stage.secrets}
    for key, benchmark in stage.benchmarks.items():
        for axis in sorted(taken.intersection(axis for axes in benchmark.cases for axis in axes)):
            yield UnlocatedProblem(
                (*path, "benchmarks", key, "cases"), f"{axis} is set by something else too; rename one"
            )


def _secret_mistakes(
    pipeline: Pipeline, stage: Stage, path: KeyPath, axes: Mapping[str, type]
) -> Iterator[UnlocatedProblem]:
    taken = {name.lower() for name in (*pipeline.parameters, *axes, *(stage.env or ()))}
    for name, secret in stage.secrets.items():
        for variable in secret.variables(name):
            if variable.lower() in taken:
                message = f"the secret's variable {variable} is set by something else too; rename one"
                yield UnlocatedProblem((*path, "secrets", name), message, at_key=True)
            taken.add(variable.lower())


def _name_mistakes(
    section: Section, under: KeyPath, types: Mapping[str, type], axes: Mapping[str, type] | None = None
) -> Iterator[UnlocatedProblem]:
    for path, kind, text in placeholders.walk(section, under):
        if kind == "when":
            known = {**conditions.FACTS, **types}
            hint = " A condition knows parameters, matrix values, " + ", ".join(conditions.FACTS) + "."
            yield from (unknown(path, "name", n, known, hint) for n in conditions.names_in(text) if n not in known)
            yield from (UnlocatedProblem(path, message) for message in conditions.impossible_comparisons(text, known))
            continue
        for name in placeholders.names_in(text):
            if name not in types:
                hint = " ${NAME} takes a parameter or a matrix value; write $${ for a literal ${."
                yield unknown(path, "name", name, types, hint)
            elif path[2] == "credentials":
                yield UnlocatedProblem(path, "'credentials' is fixed in the Jenkinsfile, so it cannot hold ${...}")
            elif path[2] in _FIXED_KEYS and name not in (axes or ()):
                yield UnlocatedProblem(path, f"{path[2]!r} is fixed in the Jenkinsfile, so it cannot use a parameter")
            elif path[2] in _FIXED_KEYS and isinstance(section, Stage) and any(name not in m for m in section.matrix):
                yield UnlocatedProblem(
                    path, f"{path[2]!r} uses {name}, which some cells lack; give it to each of the matrices"
                )


def _value_mistakes(
    pipeline: Pipeline, section: Section, under: KeyPath, cells: list[Cell]
) -> Iterator[UnlocatedProblem]:
    """Try every cell with the default parameters, then each choice, then each side of each condition."""
    texts = list(placeholders.walk(section))
    used = {name for _, kind, text in texts if kind == "template" for name in placeholders.names_in(text)}
    choices = [text for path, kind, text in texts if kind == "when" and len(path) > 1]
    if not used and not choices:
        return
    defaults = as_variables({name: parameter.default_value for name, parameter in pipeline.parameters.items()})
    each_cell = (defaults | as_variables(axis_values(cell)) for cell in cells)
    trials = list({tuple(values.get(name) for name in used): values for values in each_cell}.values())
    for name in sorted(used & pipeline.parameters.keys()):
        trials += [trials[0] | {name: choice} for choice in pipeline.parameters[name].choices]
    # An empty default may be waiting for a value, which only a run can judge.
    open_ended = {name for name in used & pipeline.parameters.keys() if not defaults[name]}
    unjudged = {path for path, _, text in texts if open_ended & set(placeholders.names_in(text))}
    found: dict[KeyPath, UnlocatedProblem] = {}
    for values, holding in [*((values, None) for values in trials), *((trials[0], c) for c in choices[:20])]:
        for mistake in _try(section, under, values, holding):
            path = mistake.path[len(under) :]
            if not any(other[: len(path)] == path for other in unjudged):
                found.setdefault(path, mistake)
    yield from found.values()


def _try(section: Section, under: KeyPath, values: Mapping[str, str], holding: str | None) -> list[UnlocatedProblem]:
    try:
        resolve(section, values, lambda condition: condition == holding)
    except ValidationError as error:
        return problems_in(error, under)
    except ValueError as error:
        return [UnlocatedProblem(under, str(error))]
    return []
