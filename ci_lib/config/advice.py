"""Finds values that are valid, but do not do what they would in a shell or in other CI systems.

Each could also be meant as it stands, so `ci-lib check` only warns of it.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from ci_lib.config import placeholders
from ci_lib.config.condition_advice import advice_on_condition
from ci_lib.config.extensions import references_in
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import KeyPath

_GLOB_KEYS = ("artifacts", "junit", "outputs")
# Every stage has these variables, so a value that names one most likely wants it expanded.
_KNOWN_VARIABLE = r"HOME|PWD|PATH|WORKSPACE|CI_[A-Z]+"
_SHELL_SYNTAX = r"^~/|^\$\([a-z]"
_JINJA_PLACEHOLDER = r"\{\{\s*(\w+)\s*\}\}"


def advice_on(pipeline: Pipeline) -> list[str]:
    """Return a sentence for each doubtful value in the stages, which starts with the value's place."""
    lines = []
    for name, stage in pipeline.stages.items():
        for path, sentence in _advice_on_stage(stage, pipeline):
            place = ".".join(str(step) for step in ("stages", name, *path) if not isinstance(step, int))
            lines.append(f"{place}: {sentence}.")
    return list(dict.fromkeys(lines))


def _advice_on_stage(stage: Stage, pipeline: Pipeline) -> Iterator[tuple[KeyPath, str]]:
    axes: dict[str, list[str]] = {}
    for matrix in stage.matrix:
        for axis, values in matrix.items():
            axes.setdefault(axis, []).extend(values)
    choices = {name: parameter.choices for name, parameter in pipeline.parameters.items() if parameter.choices}
    placeholder_names = {*pipeline.parameters, *axes}

    yield from _advice_on_axes(axes)
    for path, kind, text in placeholders.walk(stage):
        if kind == "when":
            sentences = advice_on_condition(text, choices | axes)
        else:
            sentences = _advice_on_text(text, path, placeholder_names, stage.env or {})
        for sentence in sentences:
            yield path, sentence


def _advice_on_axes(axes: Mapping[str, list[str]]) -> Iterator[tuple[KeyPath, str]]:
    for axis, values in axes.items():
        if axis in ("include", "exclude"):
            yield (
                ("matrix", axis),
                "this is an axis like any other. Write a list of matrices, or skip cells with 'when'",
            )
        elif len(values) == 1 and ", " in values[0]:
            yield ("matrix", axis), f"{values[0]!r} is one value. For several, write [{values[0]}]"


def _advice_on_text(
    text: str, path: KeyPath, placeholder_names: Collection[str], env_names: Collection[str]
) -> Iterator[str]:
    key = path[0]
    # A placeholder is no reference to a variable, although it looks like one.
    references = references_in(text.replace("${", "{"))
    is_extension = key == "env" and path[1] in references
    if is_extension:
        return

    for name in [*references, *re.findall(_JINJA_PLACEHOLDER, text)]:
        if name in placeholder_names:
            yield f"{name} is not filled in here. Write ${{{name}}}"
        elif name in references and (name in env_names or re.fullmatch(_KNOWN_VARIABLE, name)):
            yield f"${name} stays as it is written. Only a script can expand it"
    if key in ("env", *_GLOB_KEYS) and re.search(_SHELL_SYNTAX, text):
        yield f"no shell reads {text!r}, so it stays as it is written"
    if key in _GLOB_KEYS and re.search(r",|\n.", text):
        yield f"{text!r} is read as one glob. For several, write a list"
    if key == "fail_on" and re.fullmatch(r"/[^/]+/i?", text):
        yield f"the slashes of {text!r} must be in the log too. Leave them out, and write (?i) first to ignore case"
