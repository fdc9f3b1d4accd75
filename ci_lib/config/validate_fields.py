"""Plain data to a Pipeline, going on past each wrong value so that all are reported at once."""

import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ci_lib.config import limits
from ci_lib.config.document import Data, KeyPath
from ci_lib.config.fields import WRITTEN
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import UnlocatedProblem, place, suggestion
from ci_lib.config.sections import Conditional

_CANCELLABLE = ("image", "agent", "timeout", "env", "container", "compiler_cache")
_EXPECTED = {
    "string_type": "text",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "model_attributes_type": "a mapping",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
}
_STAND_INS: dict[str, Data] = {"name": "unnamed", "stages": {}}


@dataclass
class PartialPipeline:
    """The valid part of the data, what was wrong, and what was left out because of it.

    There is no pipeline if too much was wrong to go on.
    """

    pipeline: Pipeline | None = None
    mistakes: list[UnlocatedProblem] = field(default_factory=list)
    dropped_paths: set[KeyPath] = field(default_factory=set)
    dropped_names: set[str] = field(default_factory=set)

    def explains(self, mistake: UnlocatedProblem) -> bool:
        if mistake.missing in self.dropped_names:
            return True
        cause = mistake.unless_dropped
        return cause is not None and any(cause[: len(p)] == p[: len(cause)] for p in self.dropped_paths)


def validate_fields(data: dict[str, Data]) -> PartialPipeline:
    """Validate `data`, which is used up."""
    shaped = PartialPipeline()
    for key in [key for key in data if key.startswith("x-")]:
        del data[key]
    if isinstance(stages := data.get("stages"), dict) and sum(map(bool, stages.values())) > limits.STAGES:
        return PartialPipeline(
            mistakes=[UnlocatedProblem(("stages",), f"the pipeline is over the limit of {limits.STAGES:,} stages")]
        )
    _drop_nulls(data, ())
    if "version" not in data:
        hint = "Start the file with 'version: 1'. If it is an overlay, put -f ci.yaml before it."
        shaped.mistakes.append(UnlocatedProblem((), f"missing key 'version'. {hint}"))
    while shaped.pipeline is None and len(shaped.mistakes) <= limits.MISTAKES:
        try:
            shaped.pipeline = Pipeline.model_validate(data, context=WRITTEN)
        except ValidationError as error:
            _drop_wrong(data, error, shaped)
    return shaped


def _drop_nulls(data: Data, path: KeyPath) -> None:
    """A null is a key left out, except where it cancels a default or is the value of a choice."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            _drop_nulls(item, (*path, index))
    elif isinstance(data, dict):
        for key, value in list(data.items()):
            here = (*path, key)
            cancels = here[0] == "stages" and len(here) > 2 and here[2] in _CANCELLABLE
            if value is None and not cancels and key not in ("then", "else") and _is_known(here):
                del data[key]
            _drop_nulls(value, here)


def blank_entries(data: dict[str, Data]) -> Iterator[UnlocatedProblem]:
    """Names with nothing after them. Taken as left out, a stage or an axis would vanish in silence."""
    stages = data.get("stages")
    paths: list[tuple[KeyPath, Data]] = [((key,), data.get(key)) for key in ("stages", "parameters", "images")]
    for name, stage in stages.items() if isinstance(stages, dict) else ():
        if isinstance(stage, dict):
            paths += [
                (("stages", name, key), stage.get(key)) for key in ("packages", "secrets", "matrix", "benchmarks")
            ]
    for path, entries in paths:
        for name, value in entries.items() if isinstance(entries, dict) else ():
            if value is None:
                message = f"{name!r} in {path[-1]} has no value; give it one, or remove it"
                yield UnlocatedProblem((*path, name), message, at_key=True)


def _is_known(path: KeyPath) -> bool:
    keys = _keys_at(path[:-1])
    return not keys or path[-1] in keys


def _drop_wrong(data: dict[str, Data], error: ValidationError, shaped: PartialPipeline) -> None:
    emptied = {path[:end] for path in shaped.dropped_paths for end in range(len(path) + 1)}
    found = []
    for details in error.errors(include_url=False):
        found.append((details, mistake := _mistake(details, ())))
        if mistake.path not in emptied:
            shaped.mistakes.append(mistake)
        if len(shaped.mistakes) > limits.MISTAKES:
            return
    # The last first, so that removing an item does not move those still to be removed.
    for details, mistake in reversed(found):
        path = mistake.path
        if details["type"] == "missing" and len(path) == 1:
            data[str(path[0])] = _STAND_INS[str(path[0])]
            shaped.dropped_paths.add(path)
        else:
            _drop(data, path[:-1] if details["type"] == "missing" else path, shaped)


def _drop(data: Any, path: KeyPath, shaped: PartialPipeline) -> None:
    """Remove what `path` names. A list goes whole, so that its other items keep their positions."""
    if len(path) > 1 and path[0] == "schedules" and isinstance(schedules := data.get("schedules"), list):
        schedules[int(path[1])] = {"cron": "@daily"}  # a stand-in, so that the other schedules are still checked
        return
    path = next((path[:index] for index, step in enumerate(path) if isinstance(step, int)), path)
    for step in path[:-1]:
        data = data.get(step) if isinstance(data, dict) else None
    if isinstance(data, dict) and path[-1] in data:
        shaped.dropped_paths.add(path)
        shaped.dropped_names.update(_keys_in({path[-1]: data.pop(path[-1])}))


def _keys_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        yield from data
    if isinstance(data, dict | list):
        for child in data.values() if isinstance(data, dict) else data:
            yield from _keys_in(child)


def problems_in(error: ValidationError, under: KeyPath = ()) -> list[UnlocatedProblem]:
    return [_mistake(details, under) for details in error.errors()]


def _mistake(details: ErrorDetails, under: KeyPath) -> UnlocatedProblem:
    location = details["loc"]
    steps = [step for index, step in enumerate(location) if not _is_marker(details, index)]
    path, kind = (*under, *steps), details["type"]
    if kind == "extra_forbidden":
        keys = _keys_at(path[:-1])
        hint = suggestion(str(path[-1]), keys) or f" The keys are {', '.join(keys)}."
        return UnlocatedProblem(path, f"unknown key {path[-1]!r}{place(path)}.{hint}", at_key=True)
    if kind == "missing":
        return UnlocatedProblem(path, f"missing key {path[-1]!r}{place(path)}", at_key=True)
    if kind == "value_error":
        return UnlocatedProblem(path, str(details["ctx"]["error"]), at_key=location[-1:] == ("[key]",))
    key = next(step for step in reversed(path) if isinstance(step, str))
    return UnlocatedProblem(path, f"{key!r}{place(path)} {_complaint(details)}")


def _is_marker(details: ErrorDetails, index: int) -> bool:
    """Whether a step of pydantic's location is its own, and not a key of the file."""
    is_the_key = details["type"] == "extra_forbidden" and index == len(details["loc"]) - 1
    followed_by_key = details["loc"][index + 1 :] == ("[key]",)
    return details["loc"][index] in ("<text>", "<mapping>", "[key]") and not (is_the_key or followed_by_key)


def _complaint(details: ErrorDetails) -> str:
    kind, value = details["type"], details["input"]
    if kind == "too_short":
        return "is empty"
    if kind == "too_long":
        return f"is over the limit of {details['ctx']['max_length']} entries"
    if kind not in _EXPECTED:
        return details["msg"].removeprefix("Input ")
    given = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(value), repr(value)[:100])
    hint = ". Put quotes around text that holds ': '." if (kind, given) == ("string_type", "a mapping") else ""
    return f"must be {_EXPECTED[kind]}, not {given}{hint}"


def _keys_at(path: KeyPath) -> list[str]:
    """The keys that the mapping at `path` may have; none if its author chooses them."""
    annotation: object = Pipeline
    for step in path:
        model, entry = _contents(annotation)
        if isinstance(step, int):
            continue
        if model is None or model is Conditional:
            annotation = model or entry
        else:
            annotation = model.model_fields[step].annotation if step in model.model_fields else None
    model, _ = _contents(annotation)
    return [info.alias or name for name, info in model.model_fields.items()] if model else []


def _contents(annotation: object) -> tuple[type[BaseModel] | None, object]:
    """The model that an annotation holds, or else the type of its mapping's values."""
    if typing.get_origin(annotation) is dict:
        return None, typing.get_args(annotation)[1]
    if typing.get_origin(annotation) is None and isinstance(annotation, type):
        return (annotation, None) if issubclass(annotation, BaseModel) else (None, None)
    found = map(_contents, typing.get_args(annotation))
    return next((pair for pair in found if pair != (None, None)), (None, None))
