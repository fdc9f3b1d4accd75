"""The first pass of validation, which checks each value by itself and makes plain data into a Pipeline.

pydantic gives no model while any value is wrong. So each wrong value is reported and dropped, and the rest is tried
again. The second pass, `validate_references`, can then run too, and the author sees all problems at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ci_lib.config import limits
from ci_lib.config.document import Data
from ci_lib.config.field_errors import problem_for
from ci_lib.config.model import Defaults, Pipeline, Stage
from ci_lib.config.model_keys import is_known_key, keys_at
from ci_lib.config.problems import KeyPath, UnlocatedProblem
from ci_lib.config.validators import FROM_FILE

# The mappings in which the author names the entries, at the top of the file and in a stage.
_NAMED_ENTRIES_OF_PIPELINE = ("stages", "parameters", "images")
_NAMED_ENTRIES_OF_STAGE = ("packages", "secrets", "matrix", "tests", "benchmarks")
# These take the place of the required keys if they are missing or wrong, so that the rest can be checked.
_STAND_INS: dict[str, Data] = {"name": "unnamed", "stages": {}}


@dataclass
class PartialPipeline:
    """The valid part of the data, what was wrong, and what was dropped because of it."""

    # None if too much was wrong to go on.
    pipeline: Pipeline | None = None
    problems: list[UnlocatedProblem] = field(default_factory=list)
    dropped_paths: set[KeyPath] = field(default_factory=set)
    # Every key at or under the dropped paths, such as the names of a dropped stage and of its packages.
    dropped_names: set[str] = field(default_factory=set)

    def is_echo(self, problem: UnlocatedProblem) -> bool:
        """Return whether a problem of the second pass may only be due to something that was dropped."""
        if problem.unknown_name in self.dropped_names:
            return True
        if problem.unless_dropped is None:
            return False
        return any(_overlap(problem.unless_dropped, path) for path in self.dropped_paths)


def _overlap(one: KeyPath, other: KeyPath) -> bool:
    """Return whether two paths are the same, or one lies under the other."""
    shared_length = min(len(one), len(other))
    return one[:shared_length] == other[:shared_length]


def validate_fields(data: dict[str, Data]) -> PartialPipeline:
    """Return as much of a pipeline as is valid. This removes from `data` whatever is wrong or has no meaning."""
    partial = PartialPipeline()
    if _count_stages(data) > limits.STAGES:
        message = f"the pipeline is over the limit of {limits.STAGES:,} stages"
        partial.problems.append(UnlocatedProblem(("stages",), message))
        return partial

    _drop_nulls(data, ())
    if "version" not in data:
        hint = "Start the file with 'version: 1'. If it is an overlay, put -f ci.yaml before it."
        partial.problems.append(UnlocatedProblem((), f"missing key 'version'. {hint}"))
    while partial.pipeline is None and len(partial.problems) <= limits.PROBLEMS:
        try:
            partial.pipeline = Pipeline.model_validate(data, context=FROM_FILE)
        except ValidationError as error:
            _report_and_drop(error, data, partial)
    return partial


def validate_partial_stage(data: dict[str, Data], path: KeyPath) -> Iterator[UnlocatedProblem]:
    """Yield the problems of a part of a stage, such as a fragment, which no other part could put right."""
    _drop_nulls(data, path)
    try:
        Stage.model_validate(data, context=FROM_FILE)
    except ValidationError as error:
        for details in error.errors(include_url=False)[: limits.PROBLEMS + 1]:
            problem = problem_for(details, path)
            if not _may_be_incomplete(details, problem.path):
                yield problem


def _may_be_incomplete(details: ErrorDetails, path: KeyPath) -> bool:
    """Return whether an error may only be due to keys that are yet to be merged in."""
    if details["type"] == "extra_forbidden":
        # One key decides which form a package has, and thus which other keys.
        return is_known_key(path)
    is_about_several_keys = details["type"] in ("value_error", "too_short") and isinstance(details["input"], dict)
    return is_about_several_keys or details["type"] == "missing" or details["input"] is None


def problems_in(error: ValidationError, under: KeyPath = ()) -> list[UnlocatedProblem]:
    """Return pydantic's errors as problems. `under` is the path of the section that was validated."""
    return [problem_for(details, under) for details in error.errors()]


def blank_entries(data: dict[str, Data]) -> Iterator[UnlocatedProblem]:
    """Yield a problem for each name with nothing after it.

    Another null counts as a key that is left out, but a stage or an axis must not vanish in silence.
    """
    for key in _NAMED_ENTRIES_OF_PIPELINE:
        yield from _blank_entries_in(data.get(key), (key,))
    for name, stage in _as_mapping(data.get("stages")).items():
        for key in _NAMED_ENTRIES_OF_STAGE:
            yield from _blank_entries_in(_as_mapping(stage).get(key), ("stages", name, key))


def _blank_entries_in(entries: Data, path: KeyPath) -> Iterator[UnlocatedProblem]:
    for name, value in _as_mapping(entries).items():
        if value is None:
            message = f"{name!r} in {path[-1]} has no value; give it one, or remove it"
            yield UnlocatedProblem((*path, name), message, at_key=True)


def _as_mapping(data: Data) -> dict[str, Data]:
    """Return `data` if it is a mapping, and otherwise an empty one. pydantic reports the wrong type."""
    if isinstance(data, dict):
        return data
    return {}


def _count_stages(data: dict[str, Data]) -> int:
    stages = _as_mapping(data.get("stages"))
    return sum(1 for stage in stages.values() if stage)


def _drop_nulls(data: Data, path: KeyPath) -> None:
    """Remove each key whose null only means that it is left out."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            _drop_nulls(item, (*path, index))
    elif isinstance(data, dict):
        for key, value in list(data.items()):
            key_path = (*path, key)
            if value is not None:
                _drop_nulls(value, key_path)
            elif not _must_keep_null(key_path):
                del data[key]


def _must_keep_null(path: KeyPath) -> bool:
    cancels_default = len(path) > 2 and path[0] == "stages" and path[2] in Defaults.model_fields
    is_side_of_choice = path[-1] in ("then", "else")
    if cancels_default or is_side_of_choice:
        return True
    # A misspelt key stays, to be reported.
    known_keys = keys_at(path[:-1])
    return bool(known_keys) and path[-1] not in known_keys


def _report_and_drop(error: ValidationError, data: dict[str, Data], partial: PartialPipeline) -> None:
    """Report the errors of one attempt at validation, and remove their causes from `data` for the next."""
    # A mapping that has lost a key may be wrong only for that reason.
    affected_paths = _with_ancestors(partial.dropped_paths)
    errors_and_paths = []
    for details in error.errors(include_url=False):
        problem = problem_for(details)
        errors_and_paths.append((details, problem.path))
        if problem.path not in affected_paths:
            partial.problems.append(problem)
        if len(partial.problems) > limits.PROBLEMS:
            return

    # The last goes first, so that removing an item does not move those still to be removed.
    for details, path in reversed(errors_and_paths):
        if details["type"] != "missing":
            _drop(data, path, partial)
        elif len(path) > 1:
            # A mapping that lacks a required key goes whole.
            _drop(data, path[:-1], partial)
        else:
            top_key = str(path[0])
            data[top_key] = _STAND_INS[top_key]
            partial.dropped_paths.add(path)


def _with_ancestors(paths: set[KeyPath]) -> set[KeyPath]:
    ancestors = set()
    for path in paths:
        for length in range(len(path)):
            ancestors.add(path[:length])
    return paths | ancestors


def _drop(data: dict[str, Data], path: KeyPath, partial: PartialPipeline) -> None:
    """Remove the value at `path` from `data`, and note in `partial` what went with it."""
    schedules = data.get("schedules")
    if len(path) > 1 and path[0] == "schedules" and isinstance(schedules, list):
        # A stand-in takes the wrong schedule's place, so that the others are still checked.
        schedules[int(path[1])] = {"cron": "@daily"}
        return

    # Any other list goes whole, since its later items would otherwise be reported at the wrong positions.
    keys = _keys_before_first_index(path)
    *parent_keys, key = keys
    parent = data
    for parent_key in parent_keys:
        parent = _as_mapping(parent.get(parent_key))
    if key in parent:
        value = parent.pop(key)
        partial.dropped_paths.add(tuple(keys))
        partial.dropped_names.add(key)
        partial.dropped_names.update(_keys_under(value))


def _keys_before_first_index(path: KeyPath) -> list[str]:
    keys = []
    for step in path:
        if isinstance(step, int):
            break
        keys.append(step)
    return keys


def _keys_under(data: Data) -> Iterator[str]:
    if isinstance(data, dict):
        for key, child in data.items():
            yield key
            yield from _keys_under(child)
    elif isinstance(data, list):
        for item in data:
            yield from _keys_under(item)
