"""The second pass of validation, which checks that the parts of a pipeline fit together."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from ci_lib.config import graph, limits
from ci_lib.config.graph import Cell
from ci_lib.config.model import Parameter, Pipeline, Stage
from ci_lib.config.problems import KeyPath, UnlocatedProblem, in_section, suggestion, unknown_name_problem
from ci_lib.config.resolve import axis_types
from ci_lib.config.sections import Section
from ci_lib.config.validate_paths import checkout_problems, sparse_problems, stage_sparse_problems
from ci_lib.config.validate_placeholders import condition_problems, name_problems, value_problems
from ci_lib.config.validate_publishing import publishing_problems
from ci_lib.config.validate_tests import suite_problems

# Jenkins writes a schedule as one line, "cron % NAME=value;NAME=value", and has no way to escape these.
_SCHEDULE_SEPARATORS = ";%\n\r"


def validate_references(pipeline: Pipeline) -> list[UnlocatedProblem]:
    """Return the problems that span several parts of a pipeline, each once."""
    expanded = graph.expand(pipeline)
    cells = expanded.cells.values()
    problems = list(expanded.problems)
    if not pipeline.stages:
        problems.append(UnlocatedProblem(("stages",), "there are no stages", unless_dropped=("stages",)))
    problems += _parameter_problems(pipeline)
    problems += _schedule_problems(pipeline)
    problems += _unknown_parameters(pipeline, pipeline.perf.split_by, ("perf", "split_by"))
    if pipeline.fail_fast:
        problems += condition_problems(pipeline.fail_fast, ("fail_fast",), _parameter_types(pipeline))
    problems += sparse_problems(pipeline)
    problems += _case_count_problems(cells)

    for name, stage_cells in _group_by_stage(cells).items():
        if len(problems) > limits.PROBLEMS:
            break
        for problem in _up_to_limit(_stage_problems(pipeline, name, stage_cells)):
            problems.append(_moved_to_defaults(pipeline, problem))
        # A problem in `defaults` comes up for each stage, and must count only once towards the limit.
        problems = _without_repeats(problems)

    problems += _unused_image_problems(pipeline, cells)
    return _without_repeats(problems)


def _without_repeats(problems: list[UnlocatedProblem]) -> list[UnlocatedProblem]:
    return list(dict.fromkeys(problems))


def _up_to_limit(problems: Iterable[UnlocatedProblem]) -> list[UnlocatedProblem]:
    """Stop looking after one problem more than is reported, which shows that there are more."""
    return list(islice(problems, limits.PROBLEMS + 1))


def _group_by_stage(cells: Iterable[Cell]) -> dict[str, list[Cell]]:
    """Return the cells of each stage that is written in the file."""
    cells_by_stage: dict[str, list[Cell]] = {}
    for cell in cells:
        if not cell.image_to_push:
            cells_by_stage.setdefault(cell.name, []).append(cell)
    return cells_by_stage


def _moved_to_defaults(pipeline: Pipeline, problem: UnlocatedProblem) -> UnlocatedProblem:
    """Return the problem as one of `defaults` if the stage has the wrong value from there, and otherwise as it is."""
    if not _comes_from_defaults(pipeline, problem.path):
        return problem
    path_in_stage = problem.path[2:]
    message = problem.message.replace(in_section(problem.path), " in defaults")
    return replace(problem, path=("defaults", *path_in_stage), message=message, unless_dropped=None)


def _comes_from_defaults(pipeline: Pipeline, path: KeyPath) -> bool:
    is_inside_stage = path[0] == "stages" and len(path) > 2
    if not is_inside_stage:
        return False
    _, stage_name, key, *inner_path = path
    default = getattr(pipeline.defaults, str(key), None)
    if default is None:
        return False
    own_value = getattr(pipeline.stages[str(stage_name)], str(key), None)
    if not own_value:
        return True
    if not inner_path or key == "image":
        return False
    # The stage's mapping is merged with the default one, so it depends on which of them has this entry.
    if isinstance(own_value, Section):
        return inner_path[0] not in own_value.model_fields_set
    return inner_path[0] not in own_value


def _parameter_problems(pipeline: Pipeline) -> Iterator[UnlocatedProblem]:
    first_spellings: dict[str, str] = {}
    for name in pipeline.parameters:
        first_spelling = first_spellings.setdefault(name.lower(), name)
        if first_spelling != name:
            message = f"Jenkins cannot tell {name} from {first_spelling}, as it ignores case"
            yield UnlocatedProblem(("parameters", name), message, at_key=True)

    stages_parameter = pipeline.jenkins.stages_parameter
    if stages_parameter and stages_parameter.lower() in first_spellings:
        message = f"{stages_parameter} is under 'parameters' too; ci-lib adds it itself"
        yield UnlocatedProblem(("jenkins", "stages_parameter"), message)


def _schedule_problems(pipeline: Pipeline) -> Iterator[UnlocatedProblem]:
    for index, schedule in enumerate(pipeline.schedules):
        for name, value in schedule.parameters.items():
            path = ("schedules", index, "parameters", name)
            if name not in pipeline.parameters:
                problem = unknown_name_problem(path, "parameter", name, pipeline.parameters)
                yield replace(problem, at_key=True)
                continue
            try:
                _check_scheduled_value(pipeline.parameters[name], value)
            except ValueError as error:
                yield UnlocatedProblem(path, str(error))


def _check_scheduled_value(parameter: Parameter, value: str) -> None:
    has_separator = any(separator in value for separator in _SCHEDULE_SEPARATORS)
    if has_separator or value != value.strip():
        raise ValueError("a Jenkins schedule cannot carry ';', '%', a line break or outer spaces")
    parameter.read(value)


def _unknown_parameters(pipeline: Pipeline, names: Iterable[str], path: KeyPath) -> Iterator[UnlocatedProblem]:
    """Yield a problem for each name in the list at `path` that is not a parameter."""
    for index, name in enumerate(names):
        if name not in pipeline.parameters:
            yield unknown_name_problem((*path, index), "parameter", name, pipeline.parameters)


def _case_count_problems(cells: Iterable[Cell]) -> Iterator[UnlocatedProblem]:
    """Yield a problem for the benchmark that takes the pipeline over the limit on cases, if one does."""
    total_cases = 0
    for cell in cells:
        for name, benchmark in cell.stage.benchmarks.items():
            total_cases += benchmark.count_cases()
            if total_cases > limits.CASES:
                path = ("stages", cell.name, "benchmarks", name, "cases")
                yield UnlocatedProblem(path, f"the pipeline is over the limit of {limits.CASES:,} benchmark cases")
                return


def _unused_image_problems(pipeline: Pipeline, cells: Iterable[Cell]) -> Iterator[UnlocatedProblem]:
    """Check the images that no stage names outright. A placeholder may still choose one, so any axis may apply."""
    types = _parameter_types(pipeline)
    for stage in pipeline.stages.values():
        for axes in stage.matrix:
            types.update(dict.fromkeys(axes, str))
    used_images = set()
    for cell in cells:
        used_images.update(graph.image_names(cell.stage))
    for name, image in pipeline.images.items():
        if name not in used_images:
            yield from name_problems(image, ("images", name), types)


def _parameter_types(pipeline: Pipeline) -> dict[str, type]:
    return {name: type(parameter.default_value) for name, parameter in pipeline.parameters.items()}


def _stage_problems(pipeline: Pipeline, name: str, cells: list[Cell]) -> Iterator[UnlocatedProblem]:
    """Yield the problems of one stage, and those of the images that it uses."""
    stage = cells[0].stage
    path = ("stages", name)
    axes = axis_types(stage)

    if not stage.run and not stage.tests and not stage.benchmarks and not stage.publish:
        message = f"stage {name!r} has nothing to do; give it 'run', 'tests', 'benchmarks' or 'publish'"
        yield UnlocatedProblem(path, message, unless_dropped=path)
    for axis in axes:
        if axis in pipeline.parameters:
            yield UnlocatedProblem((*path, "matrix"), f"{axis} is both a parameter and an axis; rename one")

    variables = {*pipeline.parameters, *axes, *(stage.env or ())}
    yield from _secret_clashes(stage, path, variables)
    if stage.cache and stage.cache.parameters:
        yield from _unknown_parameters(pipeline, stage.cache.parameters, (*path, "cache", "parameters"))
    yield from _case_axis_clashes(stage, path, variables.union(stage.secrets))

    yield from suite_problems(pipeline, stage, path)
    yield from publishing_problems(pipeline, stage, path)
    yield from checkout_problems(pipeline, stage, path)
    yield from stage_sparse_problems(pipeline, stage, path)

    images = graph.image_names(stage)
    yield from _misspelt_images(pipeline, images, (*path, "image"))
    yield from _placeholder_problems(pipeline, stage, path, cells, axes)
    for image in images:
        if image in pipeline.images:
            yield from _placeholder_problems(pipeline, pipeline.images[image], ("images", image), cells, axes)


def _secret_clashes(stage: Stage, path: KeyPath, other_variables: Collection[str]) -> Iterator[UnlocatedProblem]:
    # Jenkins binds the secrets, and it ignores the case of variables.
    names_in_use = {variable.lower() for variable in other_variables}
    for name, secret in stage.secrets.items():
        for variable in secret.variables(name):
            if variable.lower() in names_in_use:
                message = f"the secret's variable {variable} is set by something else too; rename one"
                yield UnlocatedProblem((*path, "secrets", name), message, at_key=True)
            names_in_use.add(variable.lower())


def _case_axis_clashes(stage: Stage, path: KeyPath, other_variables: set[str]) -> Iterator[UnlocatedProblem]:
    for name, benchmark in stage.benchmarks.items():
        case_axes: set[str] = set()
        for axes in benchmark.cases:
            case_axes.update(axes)
        for axis in sorted(case_axes & other_variables):
            message = f"{axis} is set by something else too; rename one"
            yield UnlocatedProblem((*path, "benchmarks", name, "cases"), message)


def _misspelt_images(pipeline: Pipeline, images: list[str], path: KeyPath) -> Iterator[UnlocatedProblem]:
    """Yield a problem for each bare name that is close to one under `images`. Any other is pulled from a registry."""
    for image in images:
        is_reference_or_template = any(sign in image for sign in ":/@$")
        if image in pipeline.images or is_reference_or_template:
            continue
        hint = suggestion(image, pipeline.images)
        if hint:
            message = f"unknown image {image!r}.{hint} For an image from a registry write '{image}:latest'."
            yield UnlocatedProblem(path, message, unknown_name=image)


def _placeholder_problems(
    pipeline: Pipeline, section: Section, path: KeyPath, cells: list[Cell], axes: Mapping[str, type]
) -> list[UnlocatedProblem]:
    """Return the problems of a section's names or, if all of them are known, the problems of their values."""
    types = {**_parameter_types(pipeline), **axes}
    problems = _up_to_limit(name_problems(section, path, types, axes))
    if problems:
        return problems
    return value_problems(pipeline, section, path, cells)
