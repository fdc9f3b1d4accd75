"""Checks the placeholders and conditions of a stage or an image: that their names exist, and that their values suit."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from ci_lib.config import conditions, graph, placeholders
from ci_lib.config.comparisons import impossible_comparisons
from ci_lib.config.condition_words import BUILD_VARIABLES
from ci_lib.config.graph import Cell
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import KeyPath, UnlocatedProblem, unknown_name_problem
from ci_lib.config.resolve import as_variables, axis_values, resolve
from ci_lib.config.sections import Section
from ci_lib.config.validate_fields import problems_in

# The Jenkinsfile holds the values of these keys, so they cannot depend on a build's parameters.
_KEYS_IN_JENKINSFILE = (*graph.DEPENDENCY_KEYS, "secrets")
_PATHS_OF_CREDENTIALS = (("credentials",), ("publish", "apt", "credentials"), ("publish", "apt", "key"))
_MOST_CONDITIONS_TRIED = 20
_BOOLEAN_BY_WORD = {"yes": "true", "on": "true", "no": "false", "off": "false"}

_CONDITION_HINT = f" A condition knows parameters, matrix values, {', '.join(BUILD_VARIABLES)}."
_PLACEHOLDER_HINT = " ${NAME} takes a parameter or a matrix value; write $${ for a literal ${."


def name_problems(
    section: Section, under: KeyPath, types: Mapping[str, type], axes: Collection[str] = ()
) -> Iterator[UnlocatedProblem]:
    """Yield a problem for each name that is unknown, or that cannot be used where it stands.

    `under` is the section's own path. `types` has the type of each parameter and axis, and `axes` says which are axes.
    """
    for path, kind, text in placeholders.walk(section, under):
        if kind == "when":
            yield from condition_problems(text, path, types)
            continue
        for name in placeholders.names_in(text):
            if name not in types:
                yield unknown_name_problem(path, "name", name, types, _placeholder_hint(name, path[len(under) :]))
                continue
            reason = _why_not_usable(name, section, path[len(under) :], is_axis=name in axes)
            if reason:
                yield UnlocatedProblem(path, reason)


def _placeholder_hint(name: str, path_in_section: KeyPath) -> str:
    if path_in_section[:2] == ("env", name):
        return f" To extend the variable, write ${name} without braces."
    return _PLACEHOLDER_HINT


def condition_problems(condition: str, path: KeyPath, types: Mapping[str, type]) -> Iterator[UnlocatedProblem]:
    known_types = {**BUILD_VARIABLES, **types}
    for name in conditions.names_in(condition):
        if name in known_types:
            continue
        if name in _BOOLEAN_BY_WORD:
            yield UnlocatedProblem(path, f"a condition does not know {name!r}; write {_BOOLEAN_BY_WORD[name]}")
        else:
            yield unknown_name_problem(path, "name", name, known_types, _CONDITION_HINT)
    for message in impossible_comparisons(condition, known_types):
        yield UnlocatedProblem(path, message)


def _why_not_usable(name: str, section: Section, path: KeyPath, *, is_axis: bool) -> str | None:
    """Return why `${name}` cannot stand at this path of the section, or None if it can."""
    if path in _PATHS_OF_CREDENTIALS:
        return f"{path[-1]!r} is fixed in the Jenkinsfile, so it cannot hold ${{...}}"
    key = path[0]
    if key not in _KEYS_IN_JENKINSFILE:
        return None
    if not is_axis:
        return f"{key!r} is fixed in the Jenkinsfile, so it cannot use a parameter"
    if isinstance(section, Stage) and any(name not in axes for axes in section.matrix):
        return f"{key!r} uses {name}, which some cells lack; give it to each of the matrices"
    return None


class _Usage(NamedTuple):
    """What a section's values depend on."""

    # The names of the placeholders in each piece of text.
    names_by_path: dict[KeyPath, list[str]]
    # The conditions inside the section's values, such as that of a `{when, then, else}`.
    inner_conditions: list[str]

    @property
    def names(self) -> set[str]:
        return set().union(*self.names_by_path.values())


class _Trial(NamedTuple):
    """One way to resolve a section: with these values, and with every condition false but the one."""

    values: Mapping[str, str]
    true_condition: str | None = None


def value_problems(pipeline: Pipeline, section: Section, under: KeyPath, cells: list[Cell]) -> list[UnlocatedProblem]:
    """Return a problem for each place in the section that some value of a placeholder or a choice would not suit."""
    usage = _usage_in(section)
    if not usage.names and not usage.inner_conditions:
        return []
    defaults = as_variables({name: parameter.default_value for name, parameter in pipeline.parameters.items()})

    # A parameter with an empty default may be waiting for a value, which only a run can judge.
    empty_parameters = {name for name, value in defaults.items() if not value}
    undecided_paths = [path for path, names in usage.names_by_path.items() if empty_parameters.intersection(names)]

    first_problems: dict[KeyPath, UnlocatedProblem] = {}
    for trial in _trials(pipeline, defaults, usage, cells):
        for problem in _problems_of_trial(trial, section, under):
            path = problem.path[len(under) :]
            holds_undecided_text = any(undecided[: len(path)] == path for undecided in undecided_paths)
            if not holds_undecided_text:
                first_problems.setdefault(path, problem)
    return list(first_problems.values())


def _usage_in(section: Section) -> _Usage:
    names_by_path = {}
    inner_conditions = []
    for path, kind, text in placeholders.walk(section):
        if kind == "template":
            names_by_path[path] = placeholders.names_in(text)
        elif len(path) > 1:
            inner_conditions.append(text)
    return _Usage(names_by_path, inner_conditions)


def _trials(pipeline: Pipeline, defaults: dict[str, str], usage: _Usage, cells: list[Cell]) -> Iterator[_Trial]:
    """Yield every cell with the default parameters, then each choice of a parameter, then each condition as true.

    Each trial changes one thing, since all combinations would be too many.
    """
    used_names = sorted(usage.names)
    # Cells that differ only in axes that the section does not use need only one trial.
    distinct_values = {}
    for cell in cells:
        values = defaults | as_variables(axis_values(cell))
        used_values = tuple(values.get(name) for name in used_names)
        distinct_values[used_values] = values
    for values in distinct_values.values():
        yield _Trial(values)

    first_values = next(iter(distinct_values.values()))
    for name in used_names:
        if name in pipeline.parameters:
            for choice in pipeline.parameters[name].choices:
                yield _Trial(first_values | {name: choice})
    for condition in usage.inner_conditions[:_MOST_CONDITIONS_TRIED]:
        yield _Trial(first_values, true_condition=condition)


def _problems_of_trial(trial: _Trial, section: Section, under: KeyPath) -> list[UnlocatedProblem]:
    try:
        resolve(section, trial.values, lambda condition: condition == trial.true_condition)
    except ValidationError as error:
        return problems_in(error, under)
    except ValueError as error:
        return [UnlocatedProblem(under, str(error))]
    return []
